/* Coerced values, on their way to the job's discard file: a line for each, written once however
 * often the work is repeated. */
#pragma once

#include <stdio.h>

#include "engine/adapt/adapt.h"
#include "engine/job.h"

/* A table's load may start again, so its lines wait in a file without a name until it is complete.
 * A zeroed one is empty. Threads may share it. */
typedef struct {
    GMutex lock;
    FILE *spool;
    const char *occasion; /* NULL for "the load" */
} LoadLog;

bool load_log_add(LoadLog *log, const Job *job, const Adapter *adapter, const GArray *bad,
                  GError **error);
/* Moves the lines to the discard file, durably. */
bool load_log_commit(LoadLog *log, const Job *job, GError **error);
void load_log_clear(LoadLog *log);

/* Apply writes its lines before it commits. Each says where its change lies in the trail, so the
 * file itself shows what has been written. A zeroed one is empty. */
typedef struct {
    GString *pending; /* NULL until the file has been read */
    Csn csn;          /* of the last change that has its lines */
    uint64_t change;
} ApplyLog;

/* `change` counts from 1 within the transaction. */
void apply_log_add(ApplyLog *log, const Job *job, const Adapter *adapter, const GArray *bad,
                   Csn csn, uint64_t change);
/* Writes what has been added, durably. */
bool apply_log_flush(ApplyLog *log, const Job *job, GError **error);
/* Notes in the file that the job's CSNs begin anew, so that its earlier lines vouch for none. */
bool apply_log_restart(const Job *job, GError **error);
void apply_log_clear(ApplyLog *log);
