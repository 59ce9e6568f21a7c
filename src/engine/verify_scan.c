#include "engine/verify_scan.h"

#include <stdatomic.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    CHUNK_BYTES = 16 * 1024 * 1024,
    CHUNKS_A_JOB = 4,
    LARGE_VALUE_BYTES = 512, /* above this, a value's hash stands in for it */
};

typedef struct {
    unsigned comparison;
    const Table *table;
    Chunk chunk;
    uint64_t bytes;
    const Adapter *adapter;
    const Table *shape; /* of the rows that are hashed */
} Task;

typedef struct {
    GArray *tasks; /* largest first */
    atomic_uint next_task;
    GPtrArray *connections; /* the first took the snapshot */
} Database;

struct Scanner {
    Database sides[SIDE_COUNT];
    Stop *stop;
    /* Not every engine can store the sign of a zero, so it counts only within one engine. */
    bool unsigned_zero;

    const ScanPass *pass;
    void *context;
    GMutex lock; /* over visits and `failure` */
    GError *failure;
};

typedef struct {
    RowSink sink;
    Scanner *scanner;
    Side side;
    Connection *connection;
    const Task *task;
    GString *encoded;
    GArray *digests, *bad;
    Arena arena;
    GThread *thread;
} Worker;

static const char *const side_names[] = {"source", "target"};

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

static bool take_rows(RowSink *sink, const Value *values, size_t count, size_t bytes,
                      GError **error)
{
    Worker *worker = (Worker *)sink;
    const Table *table = worker->task->table;
    Scanner *scanner = worker->scanner;
    arena_reset(&worker->arena);
    g_array_set_size(worker->bad, 0);
    if (worker->task->adapter)
        values = adapter_rows(worker->task->adapter, values, count, &worker->arena, worker->bad);
    RowDigest *digests = (RowDigest *)g_array_set_size(worker->digests, count)->data;
    for (size_t i = 0; !scanner->pass->without_digests && i < count; i++) {
        const Value *row = values + i * table->column_count;
        digests[i].row = hash_columns(worker, row, NULL, table->column_count);
        digests[i].key = table->key_count ? hash_columns(worker, row, table->key, table->key_count)
                                          : digests[i].row;
    }
    ScanBatch batch = {
        worker->task->comparison, worker->side, values, digests, count, bytes, worker->bad};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&scanner->lock);
    return scanner->pass->visit(scanner->context, &batch, error);
}

static gpointer work(gpointer data)
{
    Worker *worker = data;
    Scanner *scanner = worker->scanner;
    Database *database = &scanner->sides[worker->side];
    const SnapshotOps *snapshot = worker->connection->driver->snapshot;
    for (unsigned i; (i = database->next_task++) < database->tasks->len;) {
        const Task *task = worker->task = &g_array_index(database->tasks, Task, i);
        if (!scanner->pass->wants(scanner->context, task->comparison, worker->side))
            continue;
        g_autoptr(GError) error = NULL;
        if (stop_check(scanner->stop, &error) &&
            snapshot->read(worker->connection, task->table, task->chunk, &worker->sink, &error))
            continue;
        error_context(&error, "cannot %s the %s's %s",
                      scanner->pass->without_digests ? "read" : "compare", side_names[worker->side],
                      task->table->label);
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&scanner->lock);
        if (!scanner->failure)
            scanner->failure = g_steal_pointer(&error);
        stop_trigger(scanner->stop);
        break;
    }
    return NULL;
}

bool scanner_run(Scanner *scanner, const ScanPass *pass, void *context, GError **error)
{
    scanner->pass = pass;
    scanner->context = context;
    g_autoptr(GPtrArray) workers = g_ptr_array_new_with_free_func(g_free);
    for (Side side = 0; side < SIDE_COUNT; side++) {
        Database *database = &scanner->sides[side];
        database->next_task = 0;
        for (unsigned i = 0; i < database->connections->len; i++) {
            Worker *worker = g_new(Worker, 1);
            *worker = (Worker){.sink = {.rows = take_rows},
                               .scanner = scanner,
                               .side = side,
                               .connection = database->connections->pdata[i],
                               .encoded = g_string_new(NULL),
                               .digests = g_array_new(FALSE, FALSE, sizeof(RowDigest)),
                               .bad = g_array_new(FALSE, FALSE, sizeof(BadValue))};
            worker->thread = g_thread_new("verify", work, worker);
            g_ptr_array_add(workers, worker);
        }
    }
    for (unsigned i = 0; i < workers->len; i++) {
        Worker *worker = workers->pdata[i];
        g_thread_join(worker->thread);
        g_string_free(worker->encoded, TRUE);
        g_array_unref(worker->digests);
        g_array_unref(worker->bad);
        arena_clear(&worker->arena);
    }
    return !scanner->failure || error_pass(error, &scanner->failure);
}

static void add_tasks(Database *database, const SnapshotOps *snapshot, Task task, unsigned jobs)
{
    const Table *table = task.table;
    unsigned count = MIN(table->bytes / CHUNK_BYTES, jobs * (uint64_t)CHUNKS_A_JOB);
    g_autofree Chunk *chunks = g_new0(Chunk, count + 1);
    count = jobs > 1 && count > 1 && snapshot->split
                ? snapshot->split(database->connections->pdata[0], table, chunks, count)
                : 1;
    for (unsigned i = 0; i < count; i++) {
        task.chunk = chunks[i];
        task.bytes = table->bytes / count;
        g_array_append_val(database->tasks, task);
    }
}

static gint larger_first(gconstpointer first, gconstpointer second)
{
    const Task *a = first, *b = second;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static bool open_side(Scanner *scanner, Side side, const Endpoint *endpoint,
                      const GPtrArray *comparisons, unsigned jobs, GError **error)
{
    Database *database = &scanner->sides[side];
    Connection *leader = connection_open(endpoint, OPEN_READ, scanner->stop, error);
    if (!leader)
        return false;
    g_ptr_array_add(database->connections, leader);
    const SnapshotOps *snapshot = leader->driver->snapshot;
    if (!snapshot)
        return error_set(error, ERROR_USAGE, "lockstep cannot read rows from %s", endpoint->url);

    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned i = 0; i < comparisons->len; i++) {
        const Comparison *comparison = comparisons->pdata[i];
        Table *table = side == SIDE_SOURCE ? comparison->source : comparison->target;
        if (table) {
            g_ptr_array_add(tables, table);
            Task task = {i, table, .adapter = side == SIDE_SOURCE ? comparison->adapter : NULL,
                         .shape = comparison->target ?: table};
            add_tasks(database, snapshot, task, snapshot->join ? jobs : 1);
        }
    }
    g_array_sort(database->tasks, larger_first);
    leader->readers = CLAMP(database->tasks->len, 1, jobs);
    if (!snapshot->begin(leader, tables, NULL, error))
        return error_context(error, "cannot take a snapshot of the %s", side_names[side]);

    while (snapshot->join && database->connections->len < leader->readers) {
        Connection *follower = connection_open(endpoint, OPEN_READ, scanner->stop, error);
        if (!follower)
            return false;
        g_ptr_array_add(database->connections, follower);
        if (!snapshot->join(follower, leader, error))
            return error_context(error, "cannot share the %s's snapshot", side_names[side]);
    }
    return true;
}

static const Driver *driver_of(const Scanner *scanner, Side side)
{
    return ((const Connection *)scanner->sides[side].connections->pdata[0])->driver;
}

Scanner *scanner_open(const Endpoint *source, const Endpoint *target, const GPtrArray *comparisons,
                      unsigned jobs, Stop *stop, GError **error)
{
    g_autoptr(Scanner) scanner = g_new0(Scanner, 1);
    scanner->stop = stop_new(stop);
    g_mutex_init(&scanner->lock);
    for (Side side = 0; side < SIDE_COUNT; side++) {
        scanner->sides[side].tasks = g_array_new(FALSE, FALSE, sizeof(Task));
        scanner->sides[side].connections =
            g_ptr_array_new_with_free_func((GDestroyNotify)connection_close);
    }
    if (!open_side(scanner, SIDE_SOURCE, source, comparisons, jobs, error) ||
        (target && !open_side(scanner, SIDE_TARGET, target, comparisons, jobs, error)))
        return NULL;
    scanner->unsigned_zero =
        target && driver_of(scanner, SIDE_SOURCE) != driver_of(scanner, SIDE_TARGET);
    return g_steal_pointer(&scanner);
}

void scanner_free(Scanner *scanner)
{
    for (Side side = 0; side < SIDE_COUNT; side++) {
        g_array_unref(scanner->sides[side].tasks);
        g_ptr_array_unref(scanner->sides[side].connections);
    }
    g_mutex_clear(&scanner->lock);
    stop_free(scanner->stop);
    g_free(scanner);
}
