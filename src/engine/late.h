/* Late tables: those that are added or loaded again while the others keep flowing. They are loaded
 * beside the live tables under a cut of their own, catch up from the trail at a position of their
 * own, and are swapped in when that is the others' position. */
#pragma once

#include "engine/ledger.h"

/* Sets each route's `late`, from the ledger. Returns how many are. */
unsigned late_mark(Job *job, const Ledger *ledger);

/* `job` is a fork that this takes for its own, with its late routes marked. Loads them, or what is
 * left of that, and applies the trail from `start` until they are close behind the pipeline, at
 * `reached`. It keeps `late_file` in the progress at the oldest trail file that it needs. After
 * ERROR_RETRY or ERROR_SCHEMA, call it again with a new fork. */
bool late_load(Job *job, ChangeReader *trail, Position start, Csn *reached, Stop *stop,
               GError **error);
/* With the pipeline's apply held at `position`, which is not before `reached`: brings the same
 * job's late tables there too, and makes them the pipeline's with that cut. */
bool late_join(Job *job, ChangeReader *trail, Csn position, Stop *stop, GError **error);
/* Removes from the target what is left of late tables that did not join, when there are none. */
bool late_abandon(const Job *job, Connection *target, GError **error);
