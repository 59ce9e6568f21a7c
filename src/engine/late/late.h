/* Late tables: those that are added or loaded again while the others keep flowing. They are loaded
 * beside the live tables under a cut of their own, catch up from the trail at a position of their
 * own, and are swapped in when that is the others' position. */
#pragma once

#include "engine/ledger/ledger.h"

/* Sets each route's `late`, from the ledger. Returns how many are. */
unsigned late_mark(Job *job, const Ledger *ledger);
/* Preflight for the routes that are marked late, in a fork. Changes nothing on either side. */
bool late_check(Job *job, GError **error);

typedef struct Late Late;

/* `job` is a fork with its late routes marked, of a pipeline whose first load is complete. Loads
 * them, or what is left of that, and applies the trail from `start` until they are close behind the
 * pipeline, at `reached`. It keeps `late_file` in the progress at the oldest trail file that it
 * needs. After ERROR_RETRY or ERROR_SCHEMA, here or in late_join, call it again with a new fork. */
Late *late_load(Job *job, ChangeReader *trail, Position start, Csn *reached, Stop *stop,
                GError **error);
/* With the pipeline's apply held at `position`, which is not before `reached`: brings the late
 * tables there too, and makes them the pipeline's with that cut. */
bool late_join(Late *late, Csn position, GError **error);
void late_free(Late *late);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Late, late_free)

/* When no table is late: does what a join left for after the hold, and removes from the target what
 * is left of tables that did not join. Quick if there is nothing to do. */
bool late_abandon(Connection *target, const char *pipeline, GError **error);
