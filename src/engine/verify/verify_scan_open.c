/* A scanner's connections, snapshots and chunks. */
#include "engine/verify/verify_scan_parts.h"

enum {
    CHUNK_BYTES = 16 * 1024 * 1024,
    CHUNKS_A_JOB = 4,
};

static const Table *table_on(const Comparison *comparison, Side side)
{
    return side == SIDE_SOURCE ? comparison->source : comparison->target;
}

static unsigned chunks_wanted(const Comparison *comparison, const Table *table, unsigned jobs)
{
    if (jobs == 1 || comparison->lookup)
        return 1;
    return CLAMP(table->bytes / CHUNK_BYTES, 1, jobs * (uint64_t)CHUNKS_A_JOB);
}

static gint larger_first(gconstpointer first, gconstpointer second)
{
    const Task *a = first, *b = second;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* Splitting may take queries, so it waits until a pipeline is no longer held for the snapshots. */
GArray *scanner_list_tasks(const Scanner *scanner, Side side)
{
    const GPtrArray *workers = scanner->sides[side].workers;
    GArray *tasks = g_array_new(FALSE, FALSE, sizeof(Task));
    for (unsigned i = 0; workers->len && i < scanner->comparisons->len; i++) {
        const Comparison *comparison = scanner->comparisons->pdata[i];
        const Table *table = table_on(comparison, side);
        if (!table)
            continue;
        Connection *leader = ((Worker *)workers->pdata[0])->connection;
        const SnapshotOps *ops = leader->driver->snapshot;
        unsigned count = chunks_wanted(comparison, table, workers->len);
        g_autofree Chunk *chunks = g_new0(Chunk, count + 1);
        chunks->lookup = comparison->lookup;
        count = count > 1 && ops->split ? ops->split(leader, table, chunks, count) : 1;
        for (unsigned j = 0; j < count; j++) {
            Task task = {i,
                         table,
                         chunks[j],
                         table->bytes / count,
                         side == SIDE_SOURCE ? comparison->adapter : NULL,
                         comparison->target ?: table};
            g_array_append_val(tasks, task);
        }
    }
    g_array_sort(tasks, larger_first);
    return tasks;
}

static void worker_free(gpointer data)
{
    Worker *worker = data;
    connection_close(worker->connection);
    stop_free(worker->stop);
    g_string_free(worker->encoded, TRUE);
    g_array_unref(worker->digests);
    g_array_unref(worker->bad);
    arena_clear(&worker->arena);
    g_free(worker);
}

static Connection *add_worker(Scanner *scanner, Side side, GError **error)
{
    Database *database = &scanner->sides[side];
    Worker *worker = g_new(Worker, 1);
    *worker = (Worker){.sink = {.rows = scanner_take_rows},
                       .scanner = scanner,
                       .side = side,
                       .stop = stop_new(scanner->stop),
                       .encoded = g_string_new(NULL),
                       .digests = g_array_new(FALSE, FALSE, sizeof(RowDigest)),
                       .bad = g_array_new(FALSE, FALSE, sizeof(BadValue))};
    g_ptr_array_add(database->workers, worker);
    Connection *connection = worker->connection =
        connection_open(database->endpoint, OPEN_READ, worker->stop, error);
    if (connection && connection->driver->snapshot)
        connection->yields = !scanner->source_only && connection->driver->snapshot->hold;
    return connection;
}

bool scanner_begin(Scanner *scanner, Side side, const Endpoint *endpoint, const Connection *like,
                   Csn *cut, double patience, GError **error)
{
    Database *database = &scanner->sides[side];
    database->endpoint = endpoint;
    Connection *leader = add_worker(scanner, side, error);
    if (!leader)
        return false;
    database->driver = leader->driver;
    scanner->unsigned_zero = side == SIDE_TARGET && scanner->sides->driver != leader->driver;
    const SnapshotOps *snapshot = leader->driver->snapshot;
    if (!snapshot)
        return error_set(error, ERROR_USAGE, "lockstep cannot read rows from %s", endpoint->url);

    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    unsigned chunks = 0;
    for (unsigned i = 0; i < scanner->comparisons->len; i++) {
        const Comparison *comparison = scanner->comparisons->pdata[i];
        const Table *table = table_on(comparison, side);
        if (table) {
            g_ptr_array_add(tables, (Table *)table);
            chunks += chunks_wanted(comparison, table, scanner->jobs);
        }
    }
    leader->readers = CLAMP(chunks, 1, scanner->jobs);
    if (like && strcmp(like->identity, leader->identity) != 0)
        return error_set(error, ERROR_RETRY, "a second connection to %s reached another server",
                         endpoint->url);
    leader->pipeline = like ? like->pipeline : NULL;
    leader->epoch = like ? like->epoch : 0;
    StopTimer *timer = stop_timer_start(leader->stop, cut ? patience : -1);
    bool ok = snapshot->begin(leader, tables, cut, error);
    if (stop_timer_cancel(timer)) {
        g_clear_error(error);
        ok = error_set(error, ERROR_RETRY, "a transaction there has been open for %g s", patience);
    }
    if (!ok)
        return error_context(error, "cannot take a snapshot of the %s", side_name(side));

    while (snapshot->join && database->workers->len < leader->readers) {
        Connection *follower = add_worker(scanner, side, error);
        if (!follower)
            return false;
        if (!snapshot->join(follower, leader, error))
            return error_context(error, "cannot share the %s's snapshot", side_name(side));
    }
    return true;
}

Scanner *scanner_new(const GPtrArray *comparisons, unsigned jobs, Stop *stop)
{
    Scanner *scanner = g_new0(Scanner, 1);
    scanner->comparisons = comparisons;
    scanner->buckets = g_new0(Buckets, comparisons->len);
    scanner->jobs = jobs;
    scanner->stop = stop_new(stop);
    g_mutex_init(&scanner->lock);
    g_cond_init(&scanner->finished);
    for (Side side = 0; side < SIDE_COUNT; side++)
        scanner->sides[side].workers = g_ptr_array_new_with_free_func(worker_free);
    return scanner;
}

Scanner *scanner_open(const Endpoint *source, const Endpoint *target, const GPtrArray *comparisons,
                      unsigned jobs, Stop *stop, GError **error)
{
    g_autoptr(Scanner) scanner = scanner_new(comparisons, jobs, stop);
    scanner->source_only = !target;
    if (!scanner_begin(scanner, SIDE_SOURCE, source, NULL, NULL, 0, error) ||
        (target && !scanner_begin(scanner, SIDE_TARGET, target, NULL, NULL, 0, error)))
        return NULL;
    return g_steal_pointer(&scanner);
}

void scanner_free(Scanner *scanner)
{
    for (Side side = 0; side < SIDE_COUNT; side++) {
        g_clear_pointer(&scanner->sides[side].tasks, g_array_unref);
        g_ptr_array_unref(scanner->sides[side].workers);
        connection_close(scanner->sides[side].lookout);
    }
    g_mutex_clear(&scanner->lock);
    g_cond_clear(&scanner->finished);
    stop_free(scanner->stop);
    g_free(scanner->buckets);
    g_free(scanner);
}

const GPtrArray *scanner_comparisons(const Scanner *scanner)
{
    return scanner->comparisons;
}

const Stop *scanner_stop(const Scanner *scanner)
{
    return scanner->stop;
}

Buckets *scanner_buckets(Scanner *scanner, unsigned comparison)
{
    const Comparison *pair = scanner->comparisons->pdata[comparison];
    const Driver *driver = scanner->sides[SIDE_SOURCE].driver;
    bool alike = driver == scanner->sides[SIDE_TARGET].driver && driver->snapshot->sum &&
                 pair->target && !pair->lookup && !pair->source->filter &&
                 pair->source->column_count;
    for (unsigned i = 0; alike && i < pair->source->column_count; i++) {
        const Column *from = &pair->source->columns[i], *to = &pair->target->columns[i];
        alike = from->type == to->type && from->native.base == to->native.base &&
                from->kind == to->kind && from->charset == to->charset;
    }
    return alike ? &scanner->buckets[comparison] : NULL;
}
