/* Watches the source: for schema changes that its log does not show, for a lost log, and for how
 * far behind the target is. */
#pragma once

#include "engine/job.h"

/* An empty baseline, which owns its Fingerprint values. */
GHashTable *baseline_new(void);
/* Makes the baseline from the routed tables' fingerprints, taking them out of the array. */
void watch_take_baseline(Job *job, GPtrArray *fingerprints);
/* ERROR_SCHEMA if a table of the baseline has changed. Harmless differences move the baseline. */
bool watch_check(Job *job, Connection *source, GError **error);
/* A CSN past every commit so far. ERROR_GAP if that is before `reached`, which the target has. */
bool watch_barrier(Connection *source, Csn reached, Csn *barrier, GError **error);
/* Polls until the Stop is triggered or something is wrong. */
bool watch_run(Job *job, Stop *stop, GError **error);
