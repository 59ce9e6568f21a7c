#include "engine/load/transfer.h"

#include "engine/load/transfer_worker.h"

enum {
    GUARD_MICROSECONDS = 500000
};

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

static bool run_task(Worker *worker, const Task *task, GError **error)
{
    Transfer *transfer = worker->transfer;
    if (task->indexes)
        return worker_build_indexes(worker, task->tables, error);
    const TableWork *first = task->tables->pdata[0];
    g_autoptr(GPtrArray) finished = g_ptr_array_new();
    g_mutex_lock(&transfer->lock);
    worker->reading = first->stored ? 0 : worker->source->session;
    g_mutex_unlock(&transfer->lock);
    bool ok = worker_copy(worker, task, finished, error);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&transfer->lock);
    worker->reading = 0;
    if (stop_triggered(worker->stop) && !stop_triggered(transfer->stop)) {
        g_clear_error(error);
        g_clear_pointer(&worker->source, connection_close);
        g_clear_pointer(&worker->target, connection_close);
        worker->table->given_up = true;
    } else if (!ok) {
        return false;
    }
    for (unsigned i = 0; i < task->tables->len; i++)
        if (((TableWork *)task->tables->pdata[i])->given_up)
            transfer->given_up = task->tables->pdata[i];
    if (finished->len)
        g_queue_push_head(&transfer->tasks, task_new(finished, true, (Chunk){0}));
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
         task_free(task))
        if (!run_task(worker, task, &error))
            error_context(&error, "%s %s",
                          transfer->outlet && !transfer->outlet->loads ? "exporting" : "loading",
                          worker->table ? worker->table->route->whole->label : "small tables");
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
        if (worker->source)
            worker->source->yields = true;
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
    g_queue_clear_full(&transfer->tasks, (GDestroyNotify)task_free);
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
