/* The supervisor: each time something has happened, it works out what every lane should be doing.
 */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "engine/adopt.h"
#include "engine/newcomers.h"
#include "engine/watch.h"
#include "service/failover.h"
#include "service/keeper.h"
#include "service/recover.h"
#include "service/run.h"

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
    if (!writer || !trail_writer_sync(writer, error) ||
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
        bool changed = error_is(*error, ERROR_SCHEMA);
        if (changed)
            g_clear_error(error);
        if (!(changed ? pipeline_pass_preflight(run->pipeline, true, error)
                      : backoff_retry(&backoff, run->stop, error)))
            return false;
    }
    return true;
}

static void give_fork(Lane *lane, const Job *job)
{
    lane_cancel(lane);
    g_clear_pointer(&lane->job, job_free);
    lane->job = job_fork(job);
}

static void take_ready(Run *run, const Lane *lane)
{
    run->ready = true;
    run->reached = MAX(run->reached, lane->csn);
    run->late_count = 0;
    for (unsigned i = 0; i < lane->job->routes->len; i++) {
        const Route *route = lane->job->routes->pdata[i];
        run->late_count += route->late;
        if (!route->late)
            route->progress->state = TABLE_STREAMING;
        else if (route->progress->state == TABLE_STREAMING)
            route->progress->state = TABLE_WAITING;
    }
    run->unfinished |= run->late_count != 0;
    run->untidy |= run->late_count != 0;
    Progress *progress = run->job->progress;
    PROGRESS_LOCKED(progress);
    progress->streaming = true;
    progress->late_file = run->late_count ? progress->late_file ?: progress->flushed.file + 1 : 0;
}

static void take_success(Run *run, const Lane *lane, LaneTask task)
{
    if (task == task_get_ready || task == task_get_ready_again) {
        take_ready(run, lane);
    } else if (task == task_apply) {
        run->reached = MAX(run->reached, lane->csn);
    } else if (task == task_finish) {
        run->unfinished = false;
    } else if (task == task_load_late) {
        run->late_is_close = true;
    } else if (task == task_join_late) {
        run->unfinished = true;
    } else if (task == task_tidy_late) {
        run->untidy = false;
    } else if (task == task_export) {
        run->pipeline->exported = true;
    } else if (task == task_set_sequences) {
        run_end(run, NULL);
    }
}

static void reap(Run *run, LaneName name)
{
    Lane *lane = &run->lanes[name];
    g_autoptr(GError) failure = NULL;
    LaneTask task = lane_reap(lane, &failure);
    if (task == task_join_late) {
        run->late_is_close = run->ready = lane->holds_others = false;
        lane_cancel(lane);
    }
    if (error_is(failure, ERROR_GAP)) {
        run_end(run, &failure);
    } else if (!task || job_is_superseded(lane->job) || error_is(failure, ERROR_RETRY)) {
        return;
    } else if (failure) {
        g_clear_error(&run->suspects[name]);
        run->ready &= name != LANE_TARGET || !error_is(failure, ERROR_SCHEMA);
        run->suspects[name] = g_steal_pointer(&failure);
        run->must_check = true;
    } else {
        take_success(run, lane, task);
    }
}

static bool is_in_step(const Run *run)
{
    return run->ready && !run->late_count && !run->untidy && !run->unfinished && !run->must_publish;
}

/* Capture speaks first: a target that has reached the barrier proves nothing if the log is another.
 * Returns false while that is awaited. */
static bool take_barrier(Run *run)
{
    Progress *progress = run->job->progress;
    if (!run->pipeline->request->until_caught_up || run->goal || !run->ready)
        return true;
    g_mutex_lock(&progress->lock);
    bool capturing = progress->capturing;
    Csn settled = progress->settled;
    g_mutex_unlock(&progress->lock);
    if (!capturing || g_get_monotonic_time() < run->check_after)
        return false;
    g_autoptr(GError) error = NULL;
    g_autoptr(Connection) source = job_open_source(run->job, run->stop, &error);
    if (source && watch_barrier(source, settled, &run->goal, &error))
        return run->must_check = true;
    run->goal = 0;
    if (!backoff_retry(&run->barrier_backoff, run->stop, &error))
        run_end(run, &error);
    return false;
}

/* What the target's lane should be doing; NULL if nothing. */
static LaneTask target_task(const Run *run, Csn *goal)
{
    const Client *holder = run->holder;
    *goal = CSN_NEVER;
    if (run->suspects[LANE_TARGET] || run->refused || run->lanes[LANE_LATE].task == task_join_late)
        return NULL;
    if (holder) {
        *goal = holder->goal;
        return holder->want == WANT_ADVANCE && run->ready ? task_apply : NULL;
    }
    if (!run->ready)
        return run->unfinished ? task_get_ready_again : task_get_ready;
    if (run->late_is_close) {
        *goal = run->lanes[LANE_LATE].csn;
        return run->reached < *goal ? task_apply : NULL;
    }
    if (run->unfinished && (run->late_count || !run->untidy)) {
        *goal = run->job->known_at;
        return run->reached < *goal ? task_apply : task_finish;
    }
    if (!is_in_step(run))
        return task_apply;
    if (run->awaits_hold || run_wanting(run, WANT_HOLD))
        return NULL;
    if (!run->pipeline->request->until_caught_up)
        return task_apply;
    *goal = run->goal;
    return !run->goal             ? NULL
           : run->reached < *goal ? task_apply
           : run->must_check      ? NULL
                                  : task_set_sequences;
}

static void tend_holds(Run *run)
{
    Client *holder = run->holder, *waiting = run_wanting(run, WANT_HOLD);
    if (run->lanes[LANE_TARGET].task || run->suspects[LANE_TARGET])
        return;
    if (!holder && waiting && !run->must_check && (is_in_step(run) || run->refused)) {
        run->holder = waiting;
        run->held_generation = run->job->generation;
        run->awaits_hold = false;
        client_answer(waiting, NULL, NULL);
    } else if (holder && holder->want == WANT_ADVANCE &&
               (!run->ready || run->held_generation != run->job->generation)) {
        g_autoptr(GError) error = NULL;
        error_set(&error, ERROR_RETRY, "the pipeline's tables have changed");
        run->holder = NULL;
        client_answer(holder, NULL, error);
    } else if (holder && holder->want == WANT_ADVANCE && run->reached >= holder->goal) {
        client_answer(holder, NULL, NULL);
    }
}

static void tend_target(Run *run)
{
    Lane *lane = &run->lanes[LANE_TARGET];
    Csn goal;
    LaneTask task = target_task(run, &goal);
    if (lane->task == task_apply && (task != task_apply || goal != run->applying_to))
        lane->job->paused = true;
    if (lane->task || !task)
        return;
    if (!run->ready)
        give_fork(lane, run->job);
    lane->job->paused = false;
    lane->csn = run->applying_to = goal;
    lane_start(lane, task);
}

static void tend_late(Run *run)
{
    Lane *lane = &run->lanes[LANE_LATE], *target = &run->lanes[LANE_TARGET];
    if (lane->task || !run->ready || !run->untidy || run->suspects[LANE_LATE] ||
        newcomers_await_publishing(run->job))
        return;
    if (!run->late_count) {
        give_fork(lane, run->job);
        lane_start(lane, task_tidy_late);
    } else if (!run->late_is_close) {
        give_fork(lane, run->job);
        g_array_set_size(run->late_routes, 0);
        for (unsigned i = 0; i < lane->job->routes->len; i++) {
            Route *route = lane->job->routes->pdata[i];
            const Route *marked = target->job->routes->pdata[i];
            route->create = marked->create;
            if ((route->late = marked->late))
                g_array_append_vals(run->late_routes, &(LateRoute){route->number, route->edition},
                                    1);
        }
        lane_start(lane, task_load_late);
    } else if (!target->task && !run->holder && !run->suspects[LANE_TARGET] &&
               run->reached >= lane->csn) {
        lane->csn = run->reached;
        lane->holds_others = true;
        lane_start(lane, task_join_late);
    }
}

static void tend_lanes(Run *run)
{
    static const LaneTask tasks[] = {task_capture, task_watch, task_keep};
    for (LaneName lane = LANE_CAPTURE; lane <= LANE_KEEPER; lane++)
        if (!run->lanes[lane].task && (lane == LANE_KEEPER || !run->suspects[lane]))
            lane_start(&run->lanes[lane], tasks[lane]);
    Progress *progress = run->job->progress;
    g_mutex_lock(&progress->lock);
    progress->in_step = is_in_step(run);
    g_mutex_unlock(&progress->lock);
    progress_hurry(progress);
    if (run->job->options.load_via == VIA_EXPORT) {
        run_tend_export(run);
        return;
    }
    tend_holds(run);
    tend_late(run);
    tend_target(run);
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
            reap(run, lane);
        bool has_barrier = take_barrier(run);
        run_tend_schema(run);
        if (stop_triggered(run->stop))
            return;
        tend_lanes(run);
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
        trail_purge(pipeline->home->trail, state_needed_file(state), NULL);
    return !failure || error_pass(error, &failure);
}
