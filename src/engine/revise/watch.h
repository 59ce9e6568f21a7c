/* Watches the source: for schema changes that its log does not show, for a lost log, and for how
 * far behind the target is. */
#pragma once

#include "engine/job.h"

/* ERROR_SCHEMA if a table of the baseline has changed. Harmless differences move the baseline. */
bool watch_check(Job *job, Connection *source, GError **error);
/* The same, and if there is a new table to follow. `known` is as for newcomers_check. */
bool watch_check_all(Job *job, Connection *source, GHashTable *known, GError **error);
/* A CSN past every commit so far. ERROR_GAP if that is before `reached`, which the target has. */
bool watch_barrier(Connection *source, Csn reached, Csn *barrier, GError **error);
/* Polls until the Stop is triggered or something is wrong. */
bool watch_run(Job *job, Stop *stop, GError **error);
