/* The pipeline whose trail may hold a source's past. */
#pragma once

#include "engine/job.h"

/* For a job that has passed preflight: sets its `historian`, and its source's epoch, if the home
 * has a pipeline on the same source. `home` is as for home_new; one that is named must be such a
 * home. It takes no lock and changes nothing, so the pipeline may be running. */
bool historian_find(Job *job, const char *home, GError **error);
