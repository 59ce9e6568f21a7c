/* What other commands do to a home's pipeline. */
#pragma once

#include "service/state.h"

/* The state as it stands: a pipeline whose process has gone is stopped, whatever it last said. */
RunState control_run_state(const Home *home, const State *state);
/* How far behind the target may be, in seconds. */
double control_lag(const State *state, RunState run_state);

/* Returns once the target durably holds all that the source had committed before the call. A
 * negative timeout is none. It reads the home's plan. */
bool control_wait(Home *home, double timeout_seconds, Stop *stop, GError **error);

/* Passes over the transaction that stopped the pipeline, and says how many changes it had. */
bool control_skip(Home *home, Csn *csn, uint64_t *changes, Stop *stop, GError **error);
