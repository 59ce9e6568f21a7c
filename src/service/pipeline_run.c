#include "service/pipeline.h"

#include "base/log.h"
#include "engine/apply.h"
#include "engine/capture.h"
#include "engine/load.h"
#include "engine/schema.h"
#include "engine/watch.h"
#include "service/keeper.h"

typedef struct {
    Pipeline *pipeline;
    Job *job;
    Stop *stop; /* triggered by the user's, or by the first thread to fail */
    GMutex lock;
    GError *failure;
} Run;

static void end_run(Run *run, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);
    if (!stop_triggered(run->stop))
        run->failure = g_steal_pointer(error);
    stop_trigger(run->stop);
    progress_hurry(run->job->progress);
}

static gpointer capture_thread(gpointer data)
{
    Run *run = data;
    g_autoptr(GError) error = NULL;
    capture_run(run->job, run->pipeline->home->trail, run->pipeline->request->trail_limits,
                run->stop, &error);
    end_run(run, &error);
    return NULL;
}

static gpointer watch_thread(gpointer data)
{
    Run *run = data;
    g_autoptr(GError) error = NULL;
    watch_run(run->job, run->stop, &error);
    end_run(run, &error);
    return NULL;
}

static gpointer keeper_thread(gpointer data)
{
    Run *run = data;
    keeper_run(run->pipeline->state, run->job, run->pipeline->home->trail, run->stop);
    return NULL;
}

/* Until `prepared` is saved, all of this is done again from the start. */
static bool prepare(Run *run, GError **error)
{
    Job *job = run->job;
    const char *trail = run->pipeline->home->trail;
    g_auto(Arena) arena = {0};
    LogPosition start;
    g_autoptr(Connection) source = job_open_source(job, run->stop, error);
    if (!source ||
        !source->driver->source->prepare(source, job->pipeline, job->routes, &arena, &start,
                                         error) ||
        !watch_check(job, source, error) || !trail_remove(trail, error))
        return false;
    g_autoptr(TrailWriter) writer = trail_writer_open(trail, job->source_identity, &start,
                                                      run->pipeline->request->trail_limits, error);
    run->pipeline->state->pipeline.prepared = writer && trail_writer_sync(writer, error);
    return run->pipeline->state->pipeline.prepared;
}

/* Capture speaks first: a target that has reached the barrier proves nothing if the log is another.
 */
static bool take_barrier(Run *run, Csn *goal, GError **error)
{
    Progress *progress = run->job->progress;
    Csn settled = 0;
    for (bool capturing = false; !capturing;) {
        g_mutex_lock(&progress->lock);
        capturing = progress->capturing;
        settled = progress->settled;
        g_mutex_unlock(&progress->lock);
        if (!capturing && !stop_sleep(run->stop, 2, error))
            return false;
    }
    g_autoptr(Connection) source = job_open_source(run->job, run->stop, error);
    return source && watch_barrier(source, settled, goal, error);
}

static bool finish_catching_up(Run *run, GError **error)
{
    g_autoptr(Connection) source = job_open_source(run->job, run->stop, error);
    return source && watch_check(run->job, source, error) &&
           schema_update_sequences(run->job, source, error);
}

static bool load_and_apply(Run *run, ChangeReader *trail, GError **error)
{
    Job *job = run->job;
    Progress *progress = job->progress;
    g_mutex_lock(&progress->lock);
    Position start = progress->flushed;
    g_mutex_unlock(&progress->lock);
    Csn goal = CSN_NEVER;
    if (!load_pipeline(job, trail, start, run->stop, error) ||
        (run->pipeline->request->until_caught_up && !take_barrier(run, &goal, error)))
        return false;
    g_mutex_lock(&progress->lock);
    progress->streaming = true;
    g_mutex_unlock(&progress->lock);
    progress_hurry(progress);
    return apply_run(job, trail, goal, run->stop, error) && finish_catching_up(run, error);
}

static bool retry(Run *run, Backoff *backoff, Trouble who, GError **error)
{
    progress_set_trouble(run->job->progress, who, error_is(*error, ERROR_RETRY) ? *error : NULL);
    return backoff_retry(backoff, run->stop, error);
}

static void run_threads(Run *run)
{
    GThread *threads[] = {g_thread_new("capture", capture_thread, run),
                          g_thread_new("watch", watch_thread, run),
                          g_thread_new("keeper", keeper_thread, run)};
    g_autoptr(GError) error = NULL;
    g_autoptr(ChangeReader) trail =
        trail_reader_open(run->pipeline->home->trail, run->stop, &error);
    Backoff backoff = {0};
    while (trail && !load_and_apply(run, trail, &error) &&
           retry(run, &backoff, TROUBLE_TARGET, &error))
        ;
    end_run(run, &error);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        g_thread_join(threads[i]);
}

/* A schema change can reach apply before the watch sees it, and is then the better explanation. */
static void examine_failure(Run *run)
{
    Job *job = run->job;
    if (!error_is(run->failure, ERROR_REJECTED))
        return;
    g_autoptr(GError) change = NULL;
    g_autoptr(Connection) source = job_open_source(job, job->stop, NULL);
    if (source && !watch_check(job, source, &change) && error_is(change, ERROR_SCHEMA)) {
        g_error_free(run->failure);
        run->failure = g_steal_pointer(&change);
        job->progress->refused_after = 0;
    }
    if (job->progress->refused_after)
        error_hint(&run->failure,
                   "mend the target and run `lockstep sync` again, or pass over this "
                   "transaction with `lockstep skip`");
}

bool pipeline_run(Pipeline *pipeline, GError **error)
{
    Job *job = pipeline->job;
    State *state = pipeline->state;
    g_autoptr(Stop) stop = stop_new(job->stop);
    Run run = {.pipeline = pipeline, .job = job, .stop = stop};
    g_autoptr(GError) cause = NULL;
    Backoff backoff = {0};
    while (!state->pipeline.prepared && !prepare(&run, &cause) &&
           retry(&run, &backoff, TROUBLE_CAPTURE, &cause))
        ;
    state->pipeline.run_state = RUN_LOADING;
    state_set_text(&state->pipeline.error, NULL);
    if (!cause && keeper_save(state, job, true, &cause))
        run_threads(&run);
    else
        end_run(&run, &cause);

    for (Trouble who = 0; who < TROUBLE_COUNT; who++)
        progress_set_trouble(job->progress, who, NULL);
    examine_failure(&run);
    pipeline_explain(&run.failure);
    pipeline_record_end(pipeline, run.failure);
    if (state->pipeline.prepared)
        trail_purge(pipeline->home->trail,
                    MIN(state->pipeline.flushed_file, state->pipeline.counted_file), NULL);
    return !run.failure || error_pass(error, &run.failure);
}
