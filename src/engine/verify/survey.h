/* Finds, before a load, the source's values that the target will not hold. */
#pragma once

#include "engine/job.h"

/* Of one column. */
typedef struct {
    const Table *table;
    const Column *column;
    const char *target_type;
    uint64_t stopping, coerced; /* values that no rule deals with, and that one does */
    GPtrArray *samples;         /* strings; of stopping values if there are any */
    char *advice;               /* NULL unless a value would stop the load */
} Finding;

/* Reads the source under one snapshot, in the columns that could hold such values, and returns an
 * array of Finding. The job has been through preflight. */
GPtrArray *survey_run(Job *job, GError **error);
