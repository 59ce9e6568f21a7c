/* How a running pipeline meets a schema change. Any lane's failure may be the first sign of one, so
 * it stands only if a look at the source's catalog finds nothing. */
#include "base/log.h"
#include "engine/revise/newcomers.h"
#include "engine/revise/watch.h"
#include "service/run/run.h"

enum {
    FALSE_ALARM_LIMIT = 5,
    FIRST_PAUSE_MS = 20,
    LONGEST_PAUSE_MS = 2000,
};

static void drop_suspects(Run *run)
{
    for (LaneName lane = 0; lane < LANE_COUNT; lane++)
        g_clear_error(&run->suspects[lane]);
    PROGRESS_LOCKED(run->job->progress);
    run->job->progress->refused_after = 0;
}

static bool has_stale_table(const Job *job)
{
    for (unsigned i = 0; i < job->routes->len; i++)
        if (((const Route *)job->routes->pdata[i])->progress->stale)
            return true;
    return false;
}

/* A late load is of no use once one of its tables is void again, or gone. */
static bool late_load_is_wasted(const Run *run)
{
    const Lane *lane = &run->lanes[LANE_LATE];
    g_autoptr(GHashTable) routes = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < run->job->routes->len; i++) {
        Route *route = run->job->routes->pdata[i];
        g_hash_table_insert(routes, GUINT_TO_POINTER(route->number), route);
    }
    for (unsigned i = 0; lane->task == task_load_late && i < run->late_routes->len; i++) {
        const LateRoute *late = &g_array_index(run->late_routes, LateRoute, i);
        const Route *now = g_hash_table_lookup(routes, GUINT_TO_POINTER(late->number));
        if (!now || now->edition != late->edition)
            return true;
    }
    return false;
}

static bool revise(Run *run, Connection *source, const Edit *edit, GPtrArray *news, GError **error)
{
    for (LaneName lane = LANE_CAPTURE; lane <= LANE_KEEPER; lane++)
        lane_cancel(&run->lanes[lane]);
    unsigned generation = run->job->generation;
    g_autoptr(GError) cause = NULL;
    if (!pipeline_revise(run->pipeline, source, edit, run->published, news, &cause)) {
        /* Nothing may be captured under routes that the home does not have. */
        if (run->job->generation != generation)
            run_end(run, &(GError *){g_error_copy(cause)});
        return error_pass(error, &cause);
    }
    g_clear_pointer(&run->published, g_hash_table_unref);
    run->must_publish = news->len || newcomers_await_publishing(run->job);
    run->unfinished = true;
    run->ready = run->late_is_close = run->refused = false;
    if (late_load_is_wasted(run))
        lane_cancel(&run->lanes[LANE_LATE]);
    drop_suspects(run);
    return true;
}

/* Counts the alarms that came to nothing with capture at one place. */
static bool is_stuck(Run *run)
{
    PROGRESS_LOCKED(run->job->progress);
    Csn settled = run->job->progress->settled;
    run->false_alarms = settled == run->alarmed_at ? run->false_alarms + 1 : 0;
    run->alarmed_at = settled;
    return run->false_alarms >= FALSE_ALARM_LIMIT;
}

/* A command that holds apply, or is about to, may mend what the target refuses. */
static void confirm_suspects(Run *run)
{
    for (LaneName lane = 0; lane < LANE_COUNT; lane++) {
        g_autoptr(GError) failure = g_steal_pointer(&run->suspects[lane]);
        if (!failure || (error_is(failure, ERROR_SCHEMA) && !is_stuck(run)))
            continue;
        if (lane != LANE_TARGET || !error_is(failure, ERROR_REJECTED) ||
            !(run->holder || run->awaits_hold || run_wanting(run, WANT_HOLD))) {
            run_end(run, &failure);
            return;
        }
        run->refused = true;
        if (run->holder && run->holder->want == WANT_ADVANCE)
            client_answer(run->holder, NULL, failure);
    }
}

static bool check(Run *run, Connection *source, GError **error)
{
    Job *job = run->job;
    g_autoptr(GError) change = NULL;
    if (!watch_check_all(job, source, run->known, &change) && !error_is(change, ERROR_SCHEMA))
        return error_pass(error, &change);
    bool at_ddl = error_is(run->suspects[LANE_CAPTURE], ERROR_SCHEMA);
    if (!change && !at_ddl && !run->published && !has_stale_table(job)) {
        confirm_suspects(run);
        return true;
    }
    g_autoptr(GError) alarm = at_ddl ? g_error_copy(run->suspects[LANE_CAPTURE]) : NULL;
    g_autoptr(GPtrArray) news = strings_new();
    if (!revise(run, source, NULL, news, error))
        return false;
    return news->len || !alarm || !is_stuck(run) || error_pass(error, &alarm);
}

static bool publish(Run *run, Connection *source, GError **error)
{
    if (source->driver->source->publish) {
        /* The watch may move the baseline, and the fork's stays still. */
        g_autoptr(Job) job = job_fork(run->job);
        g_autoptr(GHashTable) published = newcomers_publish(job, source, error);
        if (!published)
            return false;
        if (newcomers_await_publishing(job))
            run->published = g_steal_pointer(&published);
    }
    run->must_publish = false;
    run->must_check |= run->published != NULL;
    return true;
}

/* An edit waits for a hold to end: a cutover would go on without it. */
static Client *next_edit(const Run *run)
{
    return run->holder ? NULL : run_wanting(run, WANT_EDIT);
}

static void serve_edits(Run *run, Connection *source, const GError *unreachable)
{
    for (Client *client; (client = next_edit(run));) {
        g_autoptr(GPtrArray) news = strings_new();
        g_autoptr(GError) error = NULL;
        if (source)
            revise(run, source, &client->edit, news, &error);
        client_answer(client, news, source ? error : unreachable);
    }
}

static bool tend(Run *run, GError **error)
{
    g_autoptr(Connection) source = job_open_source(run->job, run->stop, error);
    serve_edits(run, source, *error);
    while (source && (run->must_check || run->must_publish) && !stop_triggered(run->stop)) {
        g_autoptr(GError) cause = NULL;
        if (run->must_check) {
            if (!check(run, source, error))
                return false;
            run->must_check = false;
            run->pipeline->checked = true;
            for (Client *client; !run->failure && (client = run_wanting(run, WANT_CHECK));)
                client_answer(client, NULL, NULL);
        } else if (!publish(run, source, &cause)) {
            run->must_check = true;
            if (error_is(cause, ERROR_RETRY) || error_is(cause, ERROR_STOPPED))
                return error_pass(error, &cause);
            /* Its tables may have changed again. */
            run->suspects[LANE_KEEPER] = g_steal_pointer(&cause);
        }
    }
    return source != NULL;
}

static bool has_definite_failure(const Run *run)
{
    return run->suspects[LANE_TARGET] && !error_is(run->suspects[LANE_TARGET], ERROR_SCHEMA);
}

void run_tend_schema(Run *run)
{
    gint64 now = g_get_monotonic_time();
    bool due = (run->must_check || run->must_publish) && now >= run->check_after;
    /* A table that joins must be the one that the home describes. */
    if (run->lanes[LANE_LATE].task == task_join_late || (!due && !next_edit(run)))
        return;
    g_autoptr(GError) error = NULL;
    bool passing =
        !tend(run, &error) && (error_is(error, ERROR_RETRY) || error_is(error, ERROR_NO_SPACE));
    if (!passing) {
        run->pause_ms = 0;
        if (error)
            run_end(run, &error);
        return;
    }
    if (run->pause_ms == LONGEST_PAUSE_MS && has_definite_failure(run))
        confirm_suspects(run);
    if (run->pause_ms >= LONGEST_PAUSE_MS / 2)
        log_warning("%s; trying again", error->message);
    run->pause_ms = CLAMP(run->pause_ms * 2, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    run->check_after = g_get_monotonic_time() + run->pause_ms * G_TIME_SPAN_MILLISECOND;
}
