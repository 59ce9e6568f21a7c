/* Builds the target's schema from a script, a phase at a time. A pipeline records each step in the
 * ledger with the step itself, so a load that resumes runs only what is left. */
#pragma once

#include "engine/ledger/ledger.h"

/* The script for the job's target. `source` should hold a snapshot. */
Script *schema_script(const Job *job, Connection *source, const Connection *target,
                      bool sequences_only, GError **error);
/* The steps of a phase that are still to run, as an array of borrowed Step. */
GPtrArray *schema_pending(const Script *script, const Ledger *ledger, Phase phase);
/* The script up to a phase, as a file for that dialect's own client, without sequences' values.
 * `pending` leaves out the tables that lockstep is not to make. */
char *schema_format(const Driver *dialect, const Script *script, Phase last, bool pending);
/* Runs an array of Step, in transactions of its own. */
bool schema_run_steps(Job *job, Connection *target, const GPtrArray *steps, GError **error);
bool schema_run_phase(Job *job, Connection *target, const Script *script, const Ledger *ledger,
                      Phase phase, GError **error);
/* Moves the target's sequences up to the source's. */
bool schema_update_sequences(Job *job, Connection *source, GError **error);
