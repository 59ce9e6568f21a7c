#include "engine/load/transfer_worker.h"

#include "drivers/stage.h"
#include "engine/filter/filter.h"
#include "engine/load/schema.h"
#include "engine/past/past.h"

enum {
    TURN_MICROSECONDS = 150000, /* at the one lock of a target that apply writes too */
    YIELD_MS = 25,
    ANALYZE_ROWS = 1000,    /* the planner does well enough on smaller tables without */
    SHARED_BYTES = 1 << 20, /* after which tables that share a transaction are committed */
};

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

static bool record_cuts(const Worker *worker, const GPtrArray *tables, GError **error)
{
    const Transfer *transfer = worker->transfer;
    Job *job = transfer->job;
    g_autofree LedgerTable *entries = g_new(LedgerTable, tables->len);
    for (unsigned i = 0; i < tables->len; i++) {
        TableWork *table = tables->pdata[i];
        if (table->coerced.spool)
            progress_hurry(job->progress);
        if (!load_log_commit(&table->coerced, job, error))
            return false;
        Csn cut = table->stored ? table->stored->cut : past_scn(job->past, table->route) ?: transfer->cut;
        entries[i] = (LedgerTable){job->pipeline, .number = table->route->number, .cut = cut,
                                   .rows = table->progress->rows};
    }
    return !job->pipeline || ledger_record_cuts(worker->target, entries, tables->len, error);
}

/* Stored rows that have passed the filter may lack the columns that it reads. */
static bool read_chunk(Worker *worker, Chunk chunk, GError **error)
{
    const ExportTable *stored = worker->table->stored;
    const Table *table = worker->table->route->source;
    Connection *files = worker->transfer->files;
    if (!stored)
        return past_read(worker->transfer->job->past, worker->source, worker->table->route, chunk,
                         worker->table->chunk_count, &worker->sink, error);
    return (stored->table->filter == table->filter ? files->driver->snapshot->read : filter_read)(
        files, table, chunk, &worker->sink, error);
}

static bool export_chunk(Worker *worker, Chunk chunk, GError **error)
{
    Outlet *outlet = worker->transfer->outlet;
    worker->output = outlet->open(outlet, worker->table->route, error);
    bool native = worker->output && worker->output->native;
    worker->sink = (RowSink){pass_rows, native ? pass_native : NULL};
    if (!worker->output ||
        !outlet->close(worker->output, read_chunk(worker, chunk, error), error) ||
        !load_log_commit(&worker->table->coerced, worker->transfer->job, error))
        return false;
    if (finish_chunk(worker->transfer, worker->table))
        worker->table->progress->state = TABLE_EXPORTED;
    return true;
}

static bool copy_in_turn(Worker *worker, Chunk chunk, GPtrArray *finished, GError **error)
{
    worker->output = NULL;
    worker->sink = (RowSink){pass_rows, NULL};
    g_ptr_array_add(finished, worker->table);
    return read_chunk(worker, chunk, error) && record_cuts(worker, finished, error);
}

/* `written` has the tables of the open transaction, which this begins if there are none. */
static bool write_chunk(Worker *worker, Chunk chunk, GPtrArray *written, GError **error)
{
    const Job *job = worker->transfer->job;
    const Driver *driver = job->target_driver;
    TableWork *table = worker->table;
    const Route *route = table->route;
    if ((!written->len && !driver->sql->begin(worker->target, error)) ||
        (route->beside && !route->create &&
         !driver->stage->empty(worker->target, route->target, error)))
        return false;
    worker->output = driver->target->load_begin(
        worker->target, route->target, table->chunk_count == 1 && route->create,
        !table->adapter && !table->stored && can_pass_through(job, route), error);
    if (!worker->output)
        return false;
    worker->sink = (RowSink){pass_rows, worker->output->native ? pass_native : NULL};
    g_ptr_array_add(written, table);
    return read_chunk(worker, chunk, error) && driver->target->load_end(worker->target, error);
}

/* Chunks commit lazily, and the cut after them all, so a crash that keeps the cut keeps them too.
 * No worker reconnects, so none can record a cut for chunks that a crash has lost. */
static bool commit_written(Worker *worker, GPtrArray *written, GPtrArray *finished, GError **error)
{
    if (!written->len)
        return true;
    TableWork *first = written->pdata[0];
    bool whole = first->chunk_count == 1;
    if ((whole && !record_cuts(worker, written, error)) ||
        !worker->transfer->job->target_driver->sql->commit(worker->target, COMMIT_LAZY, error))
        return false;
    bool done = whole || finish_chunk(worker->transfer, first);
    if (done)
        g_ptr_array_extend(finished, written, NULL, NULL);
    bool ok = whole || !done || record_cuts(worker, written, error);
    g_ptr_array_set_size(written, 0);
    return ok;
}

static bool copy_chunk(Worker *worker, Chunk chunk, GPtrArray *written, GPtrArray *finished,
                       GError **error)
{
    const Route *route = worker->table->route;
    worker->table->progress->state = TABLE_LOADING;
    if (worker->transfer->outlet)
        return export_chunk(worker, chunk, error);
    if (route->beside && route->create && worker->transfer->job->target_driver->single_writer)
        return copy_in_turn(worker, chunk, finished, error);
    if (!write_chunk(worker, chunk, written, error))
        return false;
    /* An estimate of its size may have been far too low. */
    uint64_t bytes = 0;
    for (unsigned i = 0; i < written->len; i++)
        bytes += ((TableWork *)written->pdata[i])->progress->bytes;
    return bytes < SHARED_BYTES || commit_written(worker, written, finished, error);
}

bool worker_copy(Worker *worker, const Task *task, GPtrArray *finished, GError **error)
{
    const Job *job = worker->transfer->job;
    const SnapshotOps *ops = job->source_driver->snapshot;
    g_autoptr(GPtrArray) written = g_ptr_array_new();
    bool held = false;
    for (unsigned i = 0; i < task->tables->len; i++) {
        TableWork *table = worker->table = task->tables->pdata[i];
        if (job->pipeline && ops->hold && !table->stored && !table->given_up) {
            if (!ops->hold(worker->source, table->route->source, &held, error))
                return false;
            if (!held)
                table->given_up = true;
        }
        if (!table->given_up && !copy_chunk(worker, task->chunk, written, finished, error))
            return false;
    }
    return commit_written(worker, written, finished, error) &&
           (!held || ops->release(worker->source, error));
}

bool worker_build_indexes(Worker *worker, const GPtrArray *tables, GError **error)
{
    Job *job = worker->transfer->job;
    g_autoptr(GPtrArray) steps = g_ptr_array_new();
    for (unsigned i = 0; i < tables->len; i++) {
        TableWork *table = tables->pdata[i];
        table->progress->state = TABLE_INDEXING;
        g_ptr_array_extend(steps, table->index_steps, NULL, NULL);
    }
    worker->table = tables->len == 1 ? tables->pdata[0] : NULL;
    if (!schema_run_steps(job, worker->target, steps, error))
        return false;
    for (unsigned i = 0; i < tables->len; i++) {
        TableWork *table = worker->table = tables->pdata[i];
        if (table->progress->rows >= ANALYZE_ROWS &&
            !job->target_driver->target->analyze(worker->target, table->route->target, error))
            return false;
        table->progress->state = TABLE_LOADED;
    }
    return true;
}
