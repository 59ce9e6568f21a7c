/* What `copy` shares with `import`. */
#pragma once

#include "engine/job.h"

/* Fails with ERROR_USAGE if --schema-only, --data-only and --if-exists do not agree. */
bool copy_check_parts(const JobOptions *options, GError **error);
/* Unless the report has problems: loads, with progress and a summary. `done` is its past tense, and
 * `start` the monotonic time at which the command began. */
bool copy_load(Job *job, const Report *report, const char *done, gint64 start, GError **error);
