/* Keeps a running pipeline's home up to date: saves its progress, and purges the trail. */
#pragma once

#include "service/state.h"

/* Gives a job that has been resolved the counts and positions that the state has. */
void keeper_restore(const State *state, Job *job);
/* For a run whose keeper has not begun, since the home still says what the last one did: records
 * why it waits (ERROR_RETRY) or has failed. A stop or wrong usage is neither. */
void keeper_note(const Home *home, const GError *cause);
/* Saves what has changed; with `all`, everything, durably. */
bool keeper_save(State *state, Job *job, bool all, GError **error);
/* Removes the trail's files that neither the pipeline nor an added group needs, if that is more
 * than the `purged` that are gone, and raises that. */
bool keeper_purge(const State *state, const Home *home, uint64_t *purged, GError **error);
/* Saves and purges until the Stop is triggered. A failure to save is logged, and no more. */
void keeper_run(State *state, Job *job, const Home *home, Stop *stop);
