/* Divides a transfer into tasks. */
#pragma once

#include "drivers/export/export.h"
#include "engine/adapt/adapt_log.h"
#include "engine/ledger/ledger.h"

typedef struct {
    const Route *route;
    TableProgress *progress;
    const ExportTable *stored; /* its rows come from these files; NULL: from the snapshot */
    GPtrArray *index_steps;
    unsigned chunk_count, chunks_left;
    atomic_bool given_up; /* for the application's sake; it must be loaded under a later snapshot */
    Adapter *adapter;     /* NULL if rows go as they are */
    LoadLog coerced;
} TableWork;

typedef struct {
    GPtrArray *tables; /* TableWork: one, or several small ones that share their transactions */
    bool indexes;      /* build the indexes; otherwise copy the chunk */
    Chunk chunk;
} Task;

/* It takes a reference to `tables`. */
Task *task_new(GPtrArray *tables, bool indexes, Chunk chunk);
void task_free(Task *task);
/* A TableWork for each route with rows, largest first. The rest may be NULL. */
GPtrArray *transfer_list_work(const GPtrArray *routes, const Export *files, const Script *script,
                              const Ledger *ledger);
bool transfer_is_loaded(const Ledger *ledger, const TableWork *table);
/* Queues the chunks of tables that are not loaded, behind the indexes of those that are. Returns
 * the number of tasks that copy. `files` reads the stored tables. `ledger` is NULL for an export.
 */
unsigned transfer_queue_tasks(const Job *job, Connection *leader, Connection *files,
                              GPtrArray *tables, const Ledger *ledger, unsigned jobs,
                              GQueue *tasks);
