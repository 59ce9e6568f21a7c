/* Prepares the source, and runs the supervisor's loop until the pipeline ends. */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "engine/load/adopt.h"
#include "engine/revise/newcomers.h"
#include "engine/revise/watch.h"
#include "service/failover.h"
#include "service/recover.h"
#include "service/run/keeper.h"
#include "service/run/run.h"

enum {
    SOON_MS = 2,
    EVENTS_AT_ONCE = 16,
};

void run_end(Run *run, GError **failure)
{
    if (failure && !stop_triggered(run->stop))
        run->failure = g_steal_pointer(failure);
    if (failure)
        g_clear_error(failure);
    stop_trigger(run->stop);
}

/* Until `prepared` is saved, all of this is done again from the start. */
static bool prepare(Run *run, GError **error)
{
    Job *job = run->job;
    g_auto(Arena) arena = {0};
    LogPosition start;
    g_autoptr(Connection) source = job_open_source(job, run->stop, error);
    if (!source ||
        !source->driver->source->prepare(source, job->pipeline, job->routes, &arena, &start,
                                         error) ||
        !watch_check(job, source, error) || !pipeline_restart_trail(run->pipeline, &start, error) ||
        (job->options.recovers && !recover_target(job, run->stop, error)))
        return false;
    PipelineRecord *record = &run->pipeline->state->pipeline;
    record->prepared = true;
    record->recovering = job->options.recovers = false;
    record->known_at = job->known_at = start.csn;
    record->last_number = job->routes->len;
    newcomers_note_excluded(job);
    state_set_layout(run->pipeline->state, job);
    return true;
}

static bool prepare_patiently(Run *run, GError **error)
{
    Backoff backoff = {0};
    while (!run->pipeline->state->pipeline.prepared && !prepare(run, error)) {
        progress_set_trouble(run->job->progress, TROUBLE_CAPTURE,
                             error_is(*error, ERROR_RETRY) ? *error : NULL);
        if (error_is(*error, ERROR_RETRY))
            keeper_note(run->pipeline->home, *error);
        bool changed = error_is(*error, ERROR_SCHEMA);
        if (changed)
            g_clear_error(error);
        if (!(changed ? pipeline_pass_preflight(run->pipeline, true, error)
                      : backoff_retry(&backoff, run->stop, error)))
            return false;
    }
    return true;
}

static void await_events(Run *run, int wake, int milliseconds)
{
    stop_poll(run->stop, run->events, POLLIN, milliseconds, NULL, NULL);
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(run->events, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        if (events[i].data.fd == wake)
            eventfd_read(wake, &(eventfd_t){0});
        else
            run_serve(run, events[i].data.fd);
    }
}

static void supervise(Run *run, int wake)
{
    while (!stop_triggered(run->stop)) {
        for (LaneName lane = 0; lane < LANE_COUNT; lane++)
            run_reap(run, lane);
        bool has_barrier = run_take_barrier(run);
        run_tend_schema(run);
        if (stop_triggered(run->stop))
            return;
        run_tend_lanes(run);
        gint64 pause = (run->check_after - g_get_monotonic_time()) / G_TIME_SPAN_MILLISECOND;
        await_events(run, wake,
                     !has_barrier || run->must_check || run->must_publish ? (int)MAX(pause, SOON_MS)
                                                                          : -1);
    }
}

static void run_lanes(Run *run)
{
    static const Trouble troubles[LANE_COUNT] = {TROUBLE_CAPTURE, TROUBLE_WATCH, TROUBLE_WATCH,
                                                 TROUBLE_TARGET, TROUBLE_LATE};
    int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    run->events = epoll_create1(EPOLL_CLOEXEC);
    epoll_ctl(run->events, EPOLL_CTL_ADD, wake, &(struct epoll_event){EPOLLIN, {.fd = wake}});
    for (LaneName lane = 0; lane < LANE_COUNT; lane++)
        run->lanes[lane] = (Lane){run, run->stop, wake, troubles[lane],
                                  .job = lane <= LANE_KEEPER ? run->job : NULL};
    g_autoptr(GError) error = NULL;
    if (run_listen(run, &error))
        supervise(run, wake);
    run_end(run, &error);
    for (LaneName lane = 0; lane < LANE_COUNT; lane++) {
        lane_cancel(&run->lanes[lane]);
        g_clear_error(&run->suspects[lane]);
        if (lane > LANE_KEEPER)
            g_clear_pointer(&run->lanes[lane].job, job_free);
    }
    run_hang_up(run);
    g_clear_pointer(&run->published, g_hash_table_unref);
    close(run->events);
    close(wake);
}

/* Returns its failure, if any. */
static GError *run_with_one_server(Pipeline *pipeline)
{
    Job *job = pipeline->job;
    State *state = pipeline->state;
    g_autoptr(Stop) stop = stop_new(job->stop);
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) late_routes = g_array_new(FALSE, FALSE, sizeof(LateRoute));
    Run run = {
        .pipeline = pipeline,
        .job = job,
        .stop = stop,
        .known = known,
        .late_routes = late_routes,
        .must_check = state->pipeline.prepared,
        .must_publish = state->pipeline.unfinished,
        .unfinished = state->pipeline.unfinished,
        .untidy = state->pipeline.unfinished,
        .awaits_hold = pipeline->request->awaits_hold,
    };
    g_autoptr(GError) cause = NULL;
    state->pipeline.run_state = RUN_LOADING;
    state_set_text(&state->pipeline.error, NULL);
    if (prepare_patiently(&run, &cause) &&
        (!pipeline->request->only_prepares || job->options.if_exists != IF_EXISTS_ADOPT ||
         adopt_now(job, &cause)) &&
        keeper_save(state, job, true, &cause) && !pipeline->request->only_prepares)
        run_lanes(&run);
    else
        run_end(&run, &cause);
    return run.failure;
}

bool pipeline_run(Pipeline *pipeline, GError **error)
{
    Job *job = pipeline->job;
    State *state = pipeline->state;
    GError *failure;
    while ((failure = run_with_one_server(pipeline)) && state->pipeline.prepared &&
           failover_is_due(job, failure)) {
        g_clear_error(&failure);
        if (!pipeline_pass_preflight(pipeline, true, &failure))
            break;
    }
    if (error_is(failure, ERROR_STOPPED) && stop_triggered(job->stop))
        g_clear_error(&failure);

    for (Trouble who = 0; who < TROUBLE_COUNT; who++)
        progress_set_trouble(job->progress, who, NULL);
    if (error_is(failure, ERROR_REJECTED) && job->progress->refused_after)
        error_hint(&failure, "run `lockstep verify --repair` and then `lockstep sync`, or pass "
                             "over this transaction with `lockstep skip`");
    else
        job->progress->refused_after = 0;
    pipeline_explain(&failure);
    pipeline_record_end(pipeline, failure);
    if (state->pipeline.prepared)
        keeper_purge(state, pipeline->home, &(uint64_t){0}, NULL);
    return !failure || error_pass(error, &failure);
}
