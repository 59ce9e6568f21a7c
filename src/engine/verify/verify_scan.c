/* No table is locked for longer than one chunk takes, and a reader whose lock someone's DDL is
 * waiting for is stopped. Either may cost a table its comparison, which the caller then repeats. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "engine/filter/filter.h"
#include "engine/verify/verify_scan_parts.h"

enum {
    LARGE_VALUE_BYTES = 512, /* above this, a value's hash stands in for it */
    GUARD_MICROSECONDS = 500000,
};

static Hash hash_bytes(const char *data, size_t size)
{
    XXH128_hash_t hash = XXH3_128bits(data, size);
    return (Hash){hash.high64, hash.low64};
}

/* The length comes first, so that ('ab','c') is not ('a','bc'). */
static inline void encode(const Scanner *scanner, GString *out, ValueKind kind, Value value)
{
    static const char zero[NUMBER_SIZE], negative_zero[NUMBER_SIZE] = {(char)0x80};
    uint32_t length = value.state == VALUE_SET ? value.size : UINT32_MAX;
    Hash hash;
    if (value.size > LARGE_VALUE_BYTES) {
        hash = hash_bytes(value.data, value.size);
        value = value_of(&hash, sizeof hash);
    } else if (kind == KIND_FLOAT && scanner->unsigned_zero &&
               value_equal(value, value_of(negative_zero, NUMBER_SIZE))) {
        value.data = zero;
    }
    char *to = bytes_extend(out, sizeof length + value.size);
    memcpy(to, &length, sizeof length);
    if (value.size)
        memcpy(to + sizeof length, value.data, value.size);
}

Hash scanner_hash_value(const Scanner *scanner, ValueKind kind, Value value)
{
    g_autoptr(GString) encoded = g_string_new(NULL);
    encode(scanner, encoded, kind, value);
    return hash_bytes(encoded->str, encoded->len);
}

/* Hashes the listed columns, or with NULL the first `count`. */
static Hash hash_columns(Worker *worker, const Value *row, const unsigned *columns, unsigned count)
{
    const Table *table = worker->task->shape;
    worker->encoded->len = 0;
    for (unsigned i = 0; i < count; i++) {
        unsigned column = columns ? columns[i] : i;
        encode(worker->scanner, worker->encoded, table->columns[column].kind, row[column]);
    }
    return hash_bytes(worker->encoded->str, worker->encoded->len);
}

bool scanner_take_rows(RowSink *sink, const Value *rows, size_t count, size_t bytes, GError **error)
{
    Worker *worker = (Worker *)sink;
    const Table *table = worker->task->table;
    Scanner *scanner = worker->scanner;
    arena_reset(&worker->arena);
    g_array_set_size(worker->bad, 0);
    const Adapter *adapter = worker->task->adapter;
    const Value *values =
        adapter ? adapter_rows(adapter, rows, count, &worker->arena, worker->bad) : rows;
    RowDigest *digests = (RowDigest *)g_array_set_size(worker->digests, count)->data;
    for (size_t i = 0; !scanner->pass->without_digests && i < count; i++) {
        const Value *row = values + i * table->column_count;
        digests[i].row = hash_columns(worker, row, NULL, table->column_count);
        digests[i].key = table->key_count ? hash_columns(worker, row, table->key, table->key_count)
                                          : digests[i].row;
    }
    ScanBatch batch = {
        worker->task->comparison, worker->side, values, digests, count, bytes, worker->bad, rows};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&scanner->lock);
    return scanner->pass->visit(scanner->context, &batch, &worker->visit_failure) ||
           error_set(error, ERROR_FAILED, "%s", worker->visit_failure->message);
}

static bool read_chunk(Worker *worker, GError **error)
{
    Scanner *scanner = worker->scanner;
    const SnapshotOps *ops = worker->connection->driver->snapshot;
    const Task *task = worker->task;
    const Buckets *buckets = &scanner->buckets[task->comparison];
    bool summing = buckets->count && scanner->pass->visit_sums;
    Chunk chunk = task->chunk;
    chunk.buckets = summing || buckets->wanted ? buckets : NULL;
    if (!summing)
        return (worker->side == SIDE_SOURCE ? filter_read : ops->read)(
            worker->connection, task->table, chunk, &worker->sink, error);
    g_autofree BucketSum *sums = g_new0(BucketSum, buckets->count);
    if (!ops->sum(worker->connection, task->table, chunk, sums, error))
        return false;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&scanner->lock);
    scanner->pass->visit_sums(scanner->context, task->comparison, worker->side, sums, task->bytes);
    return true;
}

static bool run_task(Worker *worker, GError **error)
{
    Connection *connection = worker->connection;
    const SnapshotOps *ops = connection->driver->snapshot;
    if (!connection->yields)
        return read_chunk(worker, error);
    bool held = false, ok = ops->hold(connection, worker->task->table, &held, error);
    if (ok && !held)
        return error_set(error, ERROR_RETRY, "it was rewritten or locked meanwhile");
    ok = ok && read_chunk(worker, error);
    if (!ok && (!error_is(*error, ERROR_FAILED) || !ops->release(connection, NULL)))
        g_clear_pointer(&worker->connection, connection_close);
    return ok;
}

/* Under the lock. */
static void fail_task(Worker *worker, const Task *task, GError **error)
{
    Scanner *scanner = worker->scanner;
    Comparison *comparison = scanner->comparisons->pdata[task->comparison];
    bool all = scanner->source_only || worker->visit_failure || stop_triggered(scanner->stop);
    if (worker->visit_failure) {
        g_clear_error(error);
        error_pass(error, &worker->visit_failure);
    } else if (!all && error_is(*error, ERROR_STOPPED)) {
        g_clear_error(error);
        error_set(error, ERROR_RETRY, "lockstep gave way to a change of a table's definition");
    }
    error_context(error, "cannot %s the %s's %s", scanner->source_only ? "read" : "compare",
                  side_name(worker->side), task->table->label);
    GError **failure = all ? &scanner->failure : &comparison->failure;
    if (!*failure)
        *failure = g_steal_pointer(error);
    if (all)
        stop_trigger(scanner->stop);
}

/* Under the lock. NULL at the end. */
static const Task *next_task(Scanner *scanner, Side side)
{
    Database *database = &scanner->sides[side];
    while (database->next_task < database->tasks->len && !scanner->failure) {
        const Task *task = &g_array_index(database->tasks, Task, database->next_task++);
        const Comparison *comparison = scanner->comparisons->pdata[task->comparison];
        if (!comparison->failure && scanner->pass->wants(scanner->context, task->comparison, side))
            return task;
    }
    return NULL;
}

/* Under the lock. */
static void release_last(Worker *worker, const Task *last)
{
    Connection *connection = worker->connection;
    g_autoptr(GError) error = NULL;
    g_mutex_unlock(&worker->scanner->lock);
    if (!connection->driver->snapshot->release(connection, &error))
        g_clear_pointer(&worker->connection, connection_close);
    g_mutex_lock(&worker->scanner->lock);
    if (error)
        fail_task(worker, last, &error);
}

static gpointer work(gpointer data)
{
    Worker *worker = data;
    Scanner *scanner = worker->scanner;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&scanner->lock);
    const Task *last = NULL;
    while (worker->connection && (worker->task = next_task(scanner, worker->side))) {
        last = worker->task;
        g_autoptr(GError) error = NULL;
        worker->reading = worker->connection->session;
        g_mutex_unlock(&scanner->lock);
        bool ok = stop_check(worker->stop, &error) && run_task(worker, &error);
        g_mutex_lock(&scanner->lock);
        worker->reading = 0;
        if (!ok)
            fail_task(worker, worker->task, &error);
        if (stop_triggered(worker->stop))
            g_clear_pointer(&worker->connection, connection_close);
    }
    if (last && worker->connection && worker->connection->yields)
        release_last(worker, last);
    scanner->working--;
    g_cond_signal(&scanner->finished);
    return NULL;
}

/* A failure to look is left for the workers to notice. */
static void give_way(Scanner *scanner, Database *database)
{
    if (scanner->source_only || !database->driver->snapshot->blockers)
        return;
    g_autoptr(GArray) sessions = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    if (!database->lookout)
        database->lookout = connection_open(database->endpoint, OPEN_READ, scanner->stop, NULL);
    if (database->lookout &&
        !database->driver->snapshot->blockers(database->lookout, sessions, NULL))
        g_clear_pointer(&database->lookout, connection_close);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&scanner->lock);
    for (unsigned i = 0; i < database->workers->len; i++) {
        Worker *worker = database->workers->pdata[i];
        for (unsigned j = 0; worker->reading && j < sessions->len; j++)
            if (worker->reading == g_array_index(sessions, uint64_t, j))
                stop_trigger(worker->stop);
    }
}

static void guard_workers(Scanner *scanner)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&scanner->lock);
    for (gint64 next = g_get_monotonic_time() + GUARD_MICROSECONDS; scanner->working;) {
        if (g_cond_wait_until(&scanner->finished, &scanner->lock, next))
            continue;
        g_mutex_unlock(&scanner->lock);
        for (Side side = 0; side < SIDE_COUNT; side++)
            give_way(scanner, &scanner->sides[side]);
        next = g_get_monotonic_time() + GUARD_MICROSECONDS;
        g_mutex_lock(&scanner->lock);
    }
}

bool scanner_run(Scanner *scanner, const ScanPass *pass, void *context, GError **error)
{
    scanner->pass = pass;
    scanner->context = context;
    for (Side side = 0; side < SIDE_COUNT; side++) {
        Database *database = &scanner->sides[side];
        database->tasks = database->tasks ?: scanner_list_tasks(scanner, side);
        database->next_task = 0;
        scanner->working += database->workers->len;
    }
    for (Side side = 0; side < SIDE_COUNT; side++) {
        for (unsigned i = 0; i < scanner->sides[side].workers->len; i++) {
            Worker *worker = scanner->sides[side].workers->pdata[i];
            worker->thread = g_thread_new("verify", work, worker);
        }
    }
    guard_workers(scanner);
    for (Side side = 0; side < SIDE_COUNT; side++) {
        const GPtrArray *workers = scanner->sides[side].workers;
        for (unsigned i = 0; i < workers->len; i++)
            g_thread_join(((Worker *)workers->pdata[i])->thread);
        for (const Task *task; (task = next_task(scanner, side));) {
            g_autoptr(GError) cause = NULL;
            if (stop_check(scanner->stop, &cause))
                error_set(&cause, ERROR_RETRY, "no connection with the snapshot is left");
            fail_task(workers->pdata[0], task, &cause);
        }
    }
    return !scanner->failure || error_pass(error, &scanner->failure);
}
