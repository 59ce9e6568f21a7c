#include "engine/load/transfer_tasks.h"

#include "engine/load/schema.h"

enum {
    DEFAULT_CHUNK_SIZE = 16 << 20,
    CHUNKS_PER_JOB = 4,
    SMALL_TABLE_BYTES = 64 << 10,
    GROUPS_PER_JOB = 16, /* at least, so that the workers end together */
    LARGEST_GROUP = 50,
};

Task *task_new(GPtrArray *tables, bool indexes, Chunk chunk)
{
    Task task = {g_ptr_array_ref(tables), indexes, chunk};
    return g_memdup2(&task, sizeof task);
}

void task_free(Task *task)
{
    g_ptr_array_unref(task->tables);
    g_free(task);
}

static Task *task_for(TableWork *table, bool indexes, Chunk chunk)
{
    g_autoptr(GPtrArray) one = g_ptr_array_new();
    g_ptr_array_add(one, table);
    return task_new(one, indexes, chunk);
}

/* A table is split only if it would otherwise keep one worker busy after the rest are done: in one
 * piece it loads with less work. */
static unsigned queue_copies(const Job *job, Connection *reader, TableWork *table, unsigned jobs,
                             uint64_t total_bytes, GQueue *tasks)
{
    const Table *source = table->route->source;
    uint64_t wanted = source->bytes / (job->options.chunk_size ?: DEFAULT_CHUNK_SIZE);
    bool split = reader->driver->snapshot->split && jobs > 1 && wanted > 1 &&
                 (table->route->create || !table->route->beside) &&
                 (job->options.chunk_size || source->bytes * jobs > total_bytes);
    unsigned count = split ? MIN(wanted, (uint64_t)jobs * CHUNKS_PER_JOB) : 1;
    g_autofree Chunk *chunks = g_new0(Chunk, count);
    if (split)
        count = reader->driver->snapshot->split(reader, source, chunks, count);
    g_mutex_lock(&job->progress->lock);
    table->progress->counts.coerced = 0;
    g_mutex_unlock(&job->progress->lock);
    table->chunk_count = table->chunks_left = count;
    for (unsigned i = 0; i < count; i++)
        g_queue_push_tail(tasks, task_for(table, false, chunks[i]));
    return count;
}

static void table_work_free(gpointer data)
{
    TableWork *table = data;
    g_ptr_array_unref(table->index_steps);
    adapter_free(table->adapter);
    load_log_clear(&table->coerced);
    g_free(table);
}

static int larger_first(gconstpointer a, gconstpointer b)
{
    uint64_t first = (*(TableWork *const *)a)->route->source->bytes;
    uint64_t second = (*(TableWork *const *)b)->route->source->bytes;
    return (first < second) - (first > second);
}

GPtrArray *transfer_list_work(const GPtrArray *routes, const Export *files, const Script *script,
                              const Ledger *ledger)
{
    GPtrArray *tables = g_ptr_array_new_with_free_func(table_work_free);
    g_autoptr(GHashTable) by_route = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < routes->len; i++) {
        Route *route = routes->pdata[i];
        if (!route->source)
            continue;
        TableWork *table = g_new(TableWork, 1);
        *table =
            (TableWork){route, route->progress, files ? export_find(files, route->whole) : NULL,
                        .index_steps = g_ptr_array_new()};
        g_ptr_array_add(tables, table);
        g_hash_table_insert(by_route, route, table);
    }
    g_autoptr(GPtrArray) steps =
        script ? schema_pending(script, ledger, PHASE_INDEXES) : g_ptr_array_new();
    for (unsigned i = 0; i < steps->len; i++) {
        TableWork *table = g_hash_table_lookup(by_route, ((Step *)steps->pdata[i])->route);
        if (table)
            g_ptr_array_add(table->index_steps, steps->pdata[i]);
    }
    g_ptr_array_sort(tables, larger_first);
    return tables;
}

bool transfer_is_loaded(const Ledger *ledger, const TableWork *table)
{
    const LedgerTable *entry = ledger ? ledger_numbered(ledger, table->route->number) : NULL;
    return entry && entry->loaded;
}

/* Where a transaction would keep apply waiting, none is made longer. */
static bool is_small(const Job *job, const Task *task)
{
    const TableWork *table = task->tables->pdata[0];
    const Route *route = table->route;
    return !task->indexes && table->chunk_count == 1 && route->source->bytes <= SMALL_TABLE_BYTES &&
           (!route->beside || (route->create && !job->target_driver->single_writer));
}

static bool is_stored(const Task *task)
{
    return ((const TableWork *)task->tables->pdata[0])->stored;
}

/* A small table's transactions and entry in the ledger cost more than its rows, so where there are
 * many, neighbours become one task. Returns how many tasks that has saved. */
static unsigned group_small_tables(const Job *job, GQueue *tasks, unsigned jobs)
{
    unsigned before = tasks->length, small = 0;
    for (GList *link = tasks->head; link; link = link->next)
        small += is_small(job, link->data);
    unsigned size = MIN(small / (jobs * GROUPS_PER_JOB), LARGEST_GROUP);
    for (GList *link = tasks->head; link && link->next;) {
        Task *group = link->data, *next = link->next->data;
        if (group->tables->len < size && is_small(job, group) && is_small(job, next) &&
            is_stored(group) == is_stored(next)) {
            g_ptr_array_add(group->tables, next->tables->pdata[0]);
            task_free(next);
            g_queue_delete_link(tasks, link->next);
        } else {
            link = link->next;
        }
    }
    return before - tasks->length;
}

unsigned transfer_queue_tasks(const Job *job, Connection *leader, Connection *files,
                              GPtrArray *tables, const Ledger *ledger, unsigned jobs, GQueue *tasks)
{
    unsigned copies = 0;
    uint64_t total_bytes = 0;
    for (unsigned i = 0; i < tables->len; i++)
        if (!transfer_is_loaded(ledger, tables->pdata[i]))
            total_bytes += ((TableWork *)tables->pdata[i])->route->source->bytes;
    for (unsigned i = 0; i < tables->len; i++) {
        TableWork *table = tables->pdata[i];
        const Route *route = table->route;
        if (transfer_is_loaded(ledger, table)) {
            g_queue_push_head(tasks, task_for(table, true, (Chunk){0}));
            continue;
        }
        if (ledger)
            table->adapter =
                adapter_new(job->source_driver, job->target_driver, route->source, route->target);
        else
            table->progress->rows = table->progress->bytes = 0;
        copies +=
            queue_copies(job, table->stored ? files : leader, table, jobs, total_bytes, tasks);
    }
    return copies - (ledger ? group_small_tables(job, tasks, jobs) : 0);
}
