/* Adoption: a pipeline takes the target's tables as they are, with no load. */
#pragma once

#include "engine/job.h"

/* Makes the job's tables, which have passed preflight with IF_EXISTS_ADOPT, the pipeline's. The
 * caller vouches that they hold exactly the source's transactions up to `cut`; with 0 they take
 * every change in the trail. Apply will begin at `start`. One durable transaction does it all. */
bool adopt_tables(const Job *job, Connection *target, Position start, Csn cut, GError **error);
/* The same for a pipeline that has just been prepared and will run later, unless it was done. Its
 * tables count as streaming, so that they follow the schema changes in between. */
bool adopt_now(Job *job, GError **error);
