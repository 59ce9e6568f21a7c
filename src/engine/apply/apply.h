/* Apply: takes the trail's changes to the target, each exactly once. */
#pragma once

#include "engine/job.h"

/* Applies from the target's own position until it durably holds every transaction up to `goal`
 * and none after; with CSN_NEVER, until the Stop is triggered. It returns sooner, at a commit, if
 * the job is paused. It reconnects by itself. It fails with ERROR_REJECTED just before a
 * transaction that the target refuses. The routes must be bound.
 */
bool apply_run(Job *job, ChangeReader *trail, Csn goal, Stop *stop, GError **error);
