#include "engine/transfer.h"

#include "drivers/stage.h"
#include "engine/filter/filter.h"
#include "engine/past/past.h"
#include "engine/schema.h"
#include "engine/transfer_tasks.h"

enum {
    GUARD_MICROSECONDS = 500000,
    TURN_MICROSECONDS = 150000, /* at the one lock of a target that apply writes too */
    YIELD_MS = 25,
    ANALYZE_ROWS = 1000, /* the planner does well enough on smaller tables without */
};

typedef struct {
    Job *job;
    Stop *stop;
    struct Worker *workers; /* the first has the leader for its source */
    unsigned worker_count;
    Csn cut;
    Connection *files;   /* reads the stored tables, for all workers */
    bool reads_snapshot; /* some table is not stored */
    Outlet *outlet;      /* takes the rows in place of a target */

    GMutex lock;
    GCond changed;
    GQueue tasks;
    unsigned working;
    const TableWork *given_up; /* one of them */
    unsigned copies_left;      /* queued or running */
    gint64 rate_clock;         /* when the bytes so far will have been paid for */
    GError *failure;
} Transfer;

typedef struct Worker {
    RowSink sink;    /* counts and throttles on the way to `output` */
    RowSink *output; /* NULL while it takes turns with apply */
    gint64 turn_began;
    TableWork *table;
    Arena arena;

    Transfer *transfer;
    Connection *source, *target;
    GThread *thread;
    Stop *stop;       /* its connections'; triggered alone when it blocks the application */
    uint64_t reading; /* its source's session while it copies, under the lock */
} Worker;

static bool account(Worker *worker, size_t rows, size_t bytes, GError **error)
{
    Transfer *transfer = worker->transfer;
    worker->table->progress->rows += rows;
    worker->table->progress->bytes += bytes;
    uint64_t rate = transfer->job->options.max_rate;
    if (!rate)
        return stop_check(worker->stop, error);
    gint64 now = g_get_monotonic_time();
    g_mutex_lock(&transfer->lock);
    transfer->rate_clock = MAX(transfer->rate_clock, now - G_USEC_PER_SEC / 10) +
                           (gint64)(bytes * G_USEC_PER_SEC / rate);
    gint64 pause = (transfer->rate_clock - now) / 1000;
    g_mutex_unlock(&transfer->lock);
    return stop_sleep(worker->stop, (int)CLAMP(pause, 0, G_MAXINT), error);
}

static bool adapt_rows(Worker *worker, const Value **values, size_t count, GError **error)
{
    Job *job = worker->transfer->job;
    TableWork *table = worker->table;
    g_autoptr(GArray) bad = g_array_new(FALSE, FALSE, sizeof(BadValue));
    arena_reset(&worker->arena);
    *values = adapter_rows(table->adapter, *values, count, &worker->arena, bad);
    if (!bad->len)
        return true;
    if (!adapter_passes(table->adapter, bad, false, error) ||
        !load_log_add(&table->coerced, job, table->adapter, bad, error))
        return false;
    PROGRESS_LOCKED(job->progress);
    table->progress->counts.coerced += bad->len;
    return true;
}

/* Each batch has a transaction of its own, and now and then the lock is left free for longer than
 * apply takes to try again. */
static bool write_in_turn(Worker *worker, const Value *values, size_t count, size_t bytes,
                          GError **error)
{
    Connection *target = worker->target;
    const Driver *driver = target->driver;
    if (g_get_monotonic_time() - worker->turn_began > TURN_MICROSECONDS) {
        if (!stop_sleep(worker->stop, YIELD_MS, error))
            return false;
        worker->turn_began = g_get_monotonic_time();
    }
    RowSink *output =
        driver->sql->begin(target, error)
            ? driver->target->load_begin(target, worker->table->route->target, false, false, error)
            : NULL;
    return output && output->rows(output, values, count, bytes, error) &&
           driver->target->load_end(target, error) &&
           driver->sql->commit(target, COMMIT_LAZY, error);
}

static bool pass_rows(RowSink *sink, const Value *values, size_t count, size_t bytes,
                      GError **error)
{
    Worker *worker = (Worker *)sink;
    return (!worker->table->adapter || adapt_rows(worker, &values, count, error)) &&
           (worker->output ? worker->output->rows(worker->output, values, count, bytes, error)
                           : write_in_turn(worker, values, count, bytes, error)) &&
           account(worker, count, bytes, error);
}

static bool pass_native(RowSink *sink, const char *data, size_t count, size_t bytes, GError **error)
{
    Worker *worker = (Worker *)sink;
    return worker->output->native(worker->output, data, count, bytes, error) &&
           account(worker, count, bytes, error);
}

static bool can_pass_through(const Job *job, const Route *route)
{
    if (job->source_driver != job->target_driver || !job->source_driver->native_bulk ||
        route->source->filter || past_touches(job->past, route))
        return false;
    for (unsigned i = 0; i < route->source->column_count; i++) {
        const Column *from = &route->source->columns[i], *to = &route->target->columns[i];
        if (from->native.base != to->native.base || from->native.portable != to->native.portable)
            return false;
    }
    return true;
}

/* Returns true for the table's last chunk to finish. */
static bool finish_chunk(Transfer *transfer, TableWork *table)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&transfer->lock);
    return --table->chunks_left == 0;
}

static bool record_cut(const Worker *worker, TableWork *table, GError **error)
{
    const Transfer *transfer = worker->transfer;
    if (table->coerced.spool)
        progress_hurry(transfer->job->progress);
    if (!load_log_commit(&table->coerced, transfer->job, error))
        return false;
    return !transfer->job->pipeline ||
           ledger_record_cut(worker->target, transfer->job->pipeline, table->route->number,
                             table->stored ? table->stored->cut : past_scn(transfer->job->past, table->route) ?: transfer->cut,
                             table->progress->rows, error);
}

/* Stored rows that have passed the filter may lack the columns that it reads. */
static bool read_chunk(Worker *worker, const Task *task, GError **error)
{
    const ExportTable *stored = task->table->stored;
    const Table *table = task->table->route->source;
    Connection *files = worker->transfer->files;
    if (!stored)
        return past_read(worker->transfer->job->past, worker->source, task->table->route,
                         task->chunk, task->table->chunk_count, &worker->sink, error);
    return (stored->table->filter == table->filter ? files->driver->snapshot->read : filter_read)(
        files, table, task->chunk, &worker->sink, error);
}

static bool export_chunk(Worker *worker, const Task *task, GError **error)
{
    Outlet *outlet = worker->transfer->outlet;
    worker->output = outlet->open(outlet, task->table->route, error);
    bool native = worker->output && worker->output->native;
    worker->sink = (RowSink){pass_rows, native ? pass_native : NULL};
    if (!worker->output || !outlet->close(worker->output, read_chunk(worker, task, error), error) ||
        !load_log_commit(&task->table->coerced, worker->transfer->job, error))
        return false;
    if (finish_chunk(worker->transfer, task->table))
        task->table->progress->state = TABLE_EXPORTED;
    return true;
}

/* Chunks commit lazily, and the cut after them all, so a crash that keeps the cut keeps them too.
 * No worker reconnects, so none can record a cut for chunks that a crash has lost. */
static bool copy_chunk(Worker *worker, const Task *task, bool *table_done, GError **error)
{
    const Job *job = worker->transfer->job;
    TableWork *table = task->table;
    const Route *route = table->route;
    const SqlOps *sql = job->target_driver->sql;
    const TargetOps *ops = job->target_driver->target;
    bool whole = table->chunk_count == 1;
    worker->table = table;
    table->progress->state = TABLE_LOADING;
    if (worker->transfer->outlet)
        return export_chunk(worker, task, error);
    if (route->beside && route->create && job->target_driver->single_writer) {
        worker->output = NULL;
        worker->sink = (RowSink){pass_rows, NULL};
        *table_done = true;
        return read_chunk(worker, task, error) && record_cut(worker, table, error);
    }
    if (!sql->begin(worker->target, error) ||
        (route->beside && !route->create &&
         !job->target_driver->stage->empty(worker->target, route->target, error)))
        return false;
    worker->output =
        ops->load_begin(worker->target, route->target, whole && route->create,
                        !table->adapter && !table->stored && can_pass_through(job, route), error);
    if (!worker->output)
        return false;
    worker->sink = (RowSink){pass_rows, worker->output->native ? pass_native : NULL};
    if (!read_chunk(worker, task, error) || !ops->load_end(worker->target, error) ||
        (whole && !record_cut(worker, table, error)) ||
        !sql->commit(worker->target, COMMIT_LAZY, error))
        return false;
    *table_done = finish_chunk(worker->transfer, table);
    return whole || !*table_done || record_cut(worker, table, error);
}

static bool build_indexes(Worker *worker, TableWork *table, GError **error)
{
    Job *job = worker->transfer->job;
    table->progress->state = TABLE_INDEXING;
    if (!schema_run_steps(job, worker->target, table->index_steps, error) ||
        (table->progress->rows >= ANALYZE_ROWS &&
         !job->target_driver->target->analyze(worker->target, table->route->target, error)))
        return false;
    table->progress->state = TABLE_LOADED;
    return true;
}

/* NULL when nothing is left, or will be. */
static Task *next_task(Transfer *transfer)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&transfer->lock);
    while (!transfer->failure && !transfer->tasks.length && transfer->copies_left)
        g_cond_wait(&transfer->changed, &transfer->lock);
    return transfer->failure ? NULL : g_queue_pop_head(&transfer->tasks);
}

static void release_sources(Worker *workers, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        g_clear_pointer(&workers[i].source, connection_close);
}

static bool copy_politely(Worker *worker, const Task *task, bool *table_done, GError **error)
{
    const Job *job = worker->transfer->job;
    const SnapshotOps *ops = job->source_driver->snapshot;
    if (!job->pipeline || !ops->hold || task->table->stored)
        return copy_chunk(worker, task, table_done, error);
    bool held = false;
    if (!task->table->given_up &&
        !ops->hold(worker->source, task->table->route->source, &held, error))
        return false;
    if (!held)
        task->table->given_up = true;
    return !held ||
           (copy_chunk(worker, task, table_done, error) && ops->release(worker->source, error));
}

static bool run_task(Worker *worker, const Task *task, GError **error)
{
    Transfer *transfer = worker->transfer;
    if (task->indexes)
        return build_indexes(worker, task->table, error);
    bool table_done = false;
    g_mutex_lock(&transfer->lock);
    worker->reading = task->table->stored ? 0 : worker->source->session;
    g_mutex_unlock(&transfer->lock);
    bool ok = copy_politely(worker, task, &table_done, error);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&transfer->lock);
    worker->reading = 0;
    if (stop_triggered(worker->stop) && !stop_triggered(transfer->stop)) {
        g_clear_error(error);
        g_clear_pointer(&worker->source, connection_close);
        g_clear_pointer(&worker->target, connection_close);
        task->table->given_up = true;
    } else if (!ok) {
        return false;
    }
    if (task->table->given_up)
        transfer->given_up = task->table;
    if (table_done)
        g_queue_push_head(&transfer->tasks, task_new(task->table, true, (Chunk){0}));
    if (--transfer->copies_left == 0)
        release_sources(transfer->workers, transfer->worker_count);
    g_cond_broadcast(&transfer->changed);
    return true;
}

static gpointer work(gpointer data)
{
    Worker *worker = data;
    Transfer *transfer = worker->transfer;
    g_autoptr(GError) error = NULL;
    for (Task *task; !error && !stop_triggered(worker->stop) && (task = next_task(transfer));
         g_free(task))
        if (!run_task(worker, task, &error))
            error_context(&error, "%s %s",
                          transfer->outlet && !transfer->outlet->loads ? "exporting" : "loading",
                          task->table->route->whole->label);
    if (!error)
        stop_check(transfer->stop, &error);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&transfer->lock);
    if (error && !transfer->failure) {
        transfer->failure = g_steal_pointer(&error);
        stop_trigger(transfer->stop);
    }
    arena_clear(&worker->arena);
    transfer->working--;
    g_cond_broadcast(&transfer->changed);
    return NULL;
}

/* Until the workers are done, stops any whose lock the application's DDL is waiting for, since all
 * its other queries queue behind that. A failure to look is left for the workers to notice. */
static void guard_application(Transfer *transfer)
{
    const Job *job = transfer->job;
    const SnapshotOps *ops = job->source_driver->snapshot;
    g_autoptr(Connection) lookout = NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&transfer->lock);
    gint64 next_look = g_get_monotonic_time() + GUARD_MICROSECONDS;
    while (transfer->working && transfer->copies_left && transfer->reads_snapshot &&
           job->pipeline && ops->blockers) {
        if (g_get_monotonic_time() < next_look) {
            g_cond_wait_until(&transfer->changed, &transfer->lock, next_look);
            continue;
        }
        g_mutex_unlock(&transfer->lock);
        g_autoptr(GArray) sessions = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        lookout = lookout ?: job_open_source(job, transfer->stop, NULL);
        if (lookout && !ops->blockers(lookout, sessions, NULL))
            g_clear_pointer(&lookout, connection_close);
        next_look = g_get_monotonic_time() + GUARD_MICROSECONDS;
        g_mutex_lock(&transfer->lock);
        for (unsigned i = 0; i < sessions->len; i++)
            for (unsigned j = 0; j < transfer->worker_count; j++)
                if (transfer->workers[j].reading &&
                    transfer->workers[j].reading == g_array_index(sessions, uint64_t, i))
                    stop_trigger(transfer->workers[j].stop);
    }
}

static bool connect_workers(Transfer *transfer, GError **error)
{
    const Job *job = transfer->job;
    for (unsigned i = 0; i < transfer->worker_count; i++) {
        Worker *worker = &transfer->workers[i];
        worker->transfer = transfer;
        worker->stop = stop_new(transfer->stop);
        if (worker->source)
            worker->source->stop = worker->stop;
        if (!transfer->outlet && !(worker->target = job_open_target(job, worker->stop, error)))
            return false;
        if (i && transfer->reads_snapshot &&
            (!(worker->source = job_open_source(job, worker->stop, error)) ||
             !job->source_driver->snapshot->join(worker->source, transfer->workers[0].source,
                                                 error)))
            return false;
    }
    if (!transfer->reads_snapshot)
        release_sources(transfer->workers, 1);
    return true;
}

static bool run_workers(Transfer *transfer, Connection *leader, unsigned jobs, GError **error)
{
    unsigned count = transfer->worker_count = CLAMP(transfer->tasks.length, 1, jobs);
    g_autofree Worker *workers = transfer->workers = g_new0(Worker, count);
    workers[0].source = leader;
    if (connect_workers(transfer, &transfer->failure)) {
        transfer->working = count;
        for (unsigned i = 0; i < count; i++)
            workers[i].thread = g_thread_new("load", work, &workers[i]);
        guard_application(transfer);
        for (unsigned i = 0; i < count; i++)
            g_thread_join(workers[i].thread);
    }
    release_sources(workers, count);
    for (unsigned i = 0; i < count; i++) {
        connection_close(workers[i].target);
        g_clear_pointer(&workers[i].stop, stop_free);
    }
    if (!transfer->failure && transfer->given_up)
        error_set(
            &transfer->failure, ERROR_RETRY,
            "the application locked or rewrote table %s during its load, which must start again",
            transfer->given_up->route->whole->label);
    g_queue_clear_full(&transfer->tasks, g_free);
    return !transfer->failure || error_pass(error, &transfer->failure);
}

static unsigned count_readers(const Connection *leader)
{
    return leader->driver->snapshot->join ? leader->readers : 1;
}

bool transfer_run(Job *job, Connection *leader, Csn cut, const Export *files, const Script *script,
                  const Ledger *ledger, Stop *stop, GError **error)
{
    g_autoptr(Connection) reader =
        files ? connection_open(&files->endpoint, OPEN_READ, stop, NULL) : NULL;
    Transfer transfer = {.job = job, .stop = stop, .cut = cut, .files = reader};
    g_autoptr(GPtrArray) tables = transfer_list_work(job->routes, files, script, ledger);
    for (unsigned i = 0; i < tables->len; i++) {
        const TableWork *table = tables->pdata[i];
        transfer.reads_snapshot |= !table->stored && !transfer_is_loaded(ledger, table);
    }
    unsigned jobs = transfer.reads_snapshot             ? count_readers(leader)
                    : job->target_driver->single_writer ? 1
                                                        : job->options.jobs;
    transfer.copies_left =
        transfer_queue_tasks(job, leader, reader, tables, ledger, jobs, &transfer.tasks);
    return run_workers(&transfer, leader, jobs, error);
}

bool transfer_out(Job *job, const GPtrArray *routes, Connection *leader, Outlet *outlet,
                  GError **error)
{
    Transfer transfer = {
        .job = job, .stop = leader->stop, .reads_snapshot = true, .outlet = outlet};
    g_autoptr(GPtrArray) tables = transfer_list_work(routes, NULL, NULL, NULL);
    for (unsigned i = 0; outlet->adapts && i < tables->len; i++) {
        TableWork *table = tables->pdata[i];
        table->adapter = adapter_new(job->source_driver, job->target_driver, table->route->source,
                                     table->route->target);
    }
    unsigned jobs = count_readers(leader);
    transfer.copies_left = transfer_queue_tasks(job, leader, NULL, tables, NULL,
                                                outlet->splits ? jobs : 1, &transfer.tasks);
    return run_workers(&transfer, leader, jobs, error);
}

typedef struct {
    Outlet outlet;
    ExportWriter *writer;
} ExportOutlet;

static RowSink *open_export(Outlet *outlet, const Route *route, GError **error G_GNUC_UNUSED)
{
    return export_sink_new(((ExportOutlet *)outlet)->writer, route->whole);
}

bool transfer_export(Job *job, const GPtrArray *routes, Connection *leader, ExportWriter *writer,
                     bool splits, GError **error)
{
    ExportOutlet files = {{open_export, export_sink_end, .splits = splits}, writer};
    return transfer_out(job, routes, leader, &files.outlet, error);
}
