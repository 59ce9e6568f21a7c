/* What the supervisor makes of a task that has ended, and which task each lane gets next. */
#include "engine/revise/newcomers.h"
#include "engine/revise/watch.h"
#include "service/run/run.h"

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

void run_reap(Run *run, LaneName name)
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
bool run_take_barrier(Run *run)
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
        lane_give_fork(lane, run->job);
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
        lane_give_fork(lane, run->job);
        lane_start(lane, task_tidy_late);
    } else if (!run->late_is_close) {
        lane_give_fork(lane, run->job);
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

void run_tend_lanes(Run *run)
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
