/* A cutover up to the moment when the application may move. */
#include "base/log.h"
#include "engine/capture.h"
#include "engine/revise/watch.h"
#include "service/cutover/cutover_parts.h"
#include "service/cutover/reverse.h"
#include "service/pipeline.h"
#include "service/state.h"

enum {
    NOISE_PATIENCE_SECONDS = 30, /* without --timeout */
    GRACE_SECONDS = 5,           /* for the attempt that is under way when the time is up */
    PAUSE_MS = 200,
};

bool cutover_retract(const Cutover *cutover, Stop *stop, bool *switched, GError **error)
{
    Handover *handover = cutover->record->handover;
    g_autoptr(Job) job = cutover_job(cutover, error);
    g_autoptr(Connection) target = job ? job_open_target(job, stop, error) : NULL;
    LedgerStage stage;
    if (!target || !ledger_read_stage(target, job->pipeline, &stage, error))
        return false;
    *switched = stage == LEDGER_SWITCHED && handover->final;
    if (*switched || stage < LEDGER_SWITCHING)
        return true;
    g_autoptr(GPtrArray) unused = strings_new();
    return reverse_abandon(cutover->home, false, unused, stop, error) &&
           switch_undo(target, job->pipeline, handover, error);
}

/* Everything that an attempt has open. */
typedef struct {
    Hold *hold;
    Listener listener;
    Connection *target;
    SwitchPlan plan;
} Attempt;

static void attempt_clear(Attempt *attempt)
{
    switch_plan_clear(&attempt->plan);
    g_clear_pointer(&attempt->target, connection_close);
    g_clear_pointer(&attempt->listener.source, connection_close);
    g_clear_pointer(&attempt->listener.trail, change_reader_free);
    g_clear_pointer(&attempt->listener.job, job_free);
    g_clear_pointer(&attempt->hold, hold_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Attempt, attempt_clear)

/* Takes the job, which may be NULL after a failure. */
static bool open_source(const Cutover *cutover, Attempt *attempt, Job *job, GError **error)
{
    Listener *listener = &attempt->listener;
    *listener = (Listener){job, .trusting = cutover->request->trusting};
    return job && (listener->source = job_open_source(job, job->stop, error)) &&
           (job->routes || job_resolve(job, listener->source, job->target_driver, error)) &&
           (listener->trail = trail_reader_open(cutover->home->trail, job->stop, error));
}

static bool inspect(const Cutover *cutover, Attempt *attempt, GError **error)
{
    Job *job = attempt->listener.job;
    return (attempt->target = switch_open(job, job->stop, error)) &&
           switch_inspect(job, attempt->target, error) &&
           (!cutover->request->reverse || reverse_check(job, attempt->listener.source, error));
}

/* The record takes the handover. */
static bool plan(const Cutover *cutover, Attempt *attempt, GError **error)
{
    CutoverRecord *record = cutover->record;
    const Job *job = attempt->listener.job;
    SwitchPlan *made = &attempt->plan;
    if (!switch_plan(made, job, attempt->listener.source, attempt->target, record->returns,
                     cutover->request->trusting, error) ||
        (cutover->request->reverse &&
         !reverse_select(job, made->routes, &record->way_back, made->handover->not_carried, error)))
        return false;
    const CutoverOps *old = job->source_driver->cutover;
    if (cutover->request->reverse && old->retire &&
        !old->retire(attempt->listener.source, job->catalog, made->handover, error))
        return false;
    handover_copy(made->handover, WHEN_RETURN, record->handover, WHEN_RETURN);
    handover_copy(made->handover, WHEN_SETTLE, record->handover, WHEN_RETURN);
    made->handover->final |= record->handover->chores[WHEN_RETURN]->len != 0;
    handover_free(record->handover);
    record->handover = g_steal_pointer(&made->handover);
    record->reverse = cutover->request->reverse;
    record->trail = intern(cutover->home->trail);
    return true;
}

static bool check_log(const Listener *listener, GError **error)
{
    LogStatus status;
    if (listener->job->source_driver->source->status(listener->source, listener->job->pipeline,
                                                     &status, error))
        return true;
    if (error_is(*error, ERROR_GAP))
        pipeline_explain(error);
    return false;
}

bool cutover_rehearse(const Cutover *cutover, GError **error)
{
    g_auto(Attempt) attempt = {0};
    g_autofree char *writer = NULL;
    if (open_source(cutover, &attempt, cutover_job(cutover, error), error) &&
        check_log(&attempt.listener, error) && inspect(cutover, &attempt, error) &&
        quiet_find_writer(&attempt.listener, &writer, error) && plan(cutover, &attempt, error) &&
        switch_plan_grants(&attempt.plan, cutover->record->handover, attempt.target, error))
        return true;
    return error_is(*error, ERROR_SCHEMA) &&
           error_hint(error, "let `lockstep sync` follow that first");
}

/* What comes between the switch and the last look at the source. */
static bool settle(const Cutover *cutover, const Job *job, GError **error)
{
    const CutoverRecord *record = cutover->record;
    g_autoptr(GPtrArray) unused = strings_new();
    return switch_run_each(job, record->handover, WHEN_SETTLE, error) &&
           (record->reverse ? reverse_prepare(cutover->home, &record->way_back, job->stop, error)
                            : reverse_abandon(cutover->home, false, unused, job->stop, error));
}

static bool listen_again(const Cutover *cutover, const Attempt *attempt, char **noise,
                         GError **error)
{
    return quiet_listen(&attempt->listener, &cutover->record->since, 0, noise, error) && !*noise;
}

/* Fails without an error if there is `noise`. */
static bool make_switch(const Cutover *cutover, Attempt *attempt, char **noise, GError **error)
{
    CutoverRecord *record = cutover->record;
    const Job *job = attempt->listener.job;
    record->state = CUTOVER_PLANNED;
    return cutover_record_save(cutover->home, record, error) &&
           switch_begin(attempt->target, job->pipeline, record->handover, error) &&
           switch_plan_grants(&attempt->plan, record->handover, attempt->target, error) &&
           cutover_record_save(cutover->home, record, error) &&
           listen_again(cutover, attempt, noise, error) &&
           switch_commit(attempt->target, job->pipeline, error) && settle(cutover, job, error) &&
           listen_again(cutover, attempt, noise, error);
}

static bool fail_too_late(const Cutover *cutover, const char *noise, GError **error)
{
    const Home *home = cutover->home;
    error_set(error, ERROR_FAILED, "%s", noise);
    error_context(error,
                  "the source changed after the target was switched, and the target lacks that");
    return error_hint(
        error,
        "do not move the application yet. Stop its writes, mend what `lockstep verify "
        "%s %s` shows, and run `lockstep cutover --yes`; or run `lockstep teardown` "
        "and sync again with --if-exists replace",
        home->source->url, home->target->url);
}

/* ERROR_RETRY, or `noise` without an error, if it can be tried again. */
static bool switch_or_retract(const Cutover *cutover, Attempt *attempt, char **noise,
                              GError **error)
{
    g_autoptr(GError) cause = NULL, stuck = NULL;
    if (make_switch(cutover, attempt, noise, &cause))
        return true;
    g_clear_pointer(&attempt->target, connection_close);
    bool switched = false;
    if (cutover_retract(cutover, NULL, &switched, &stuck) && !switched) {
        if (*noise)
            log_warning("%s while the target was being switched, so that was undone", *noise);
        return cause && error_pass(error, &cause);
    }
    if (switched && (*noise || error_is(cause, ERROR_SCHEMA)))
        return fail_too_late(cutover, *noise ?: cause->message, error);
    error_set(error, ERROR_FAILED, "%s", cause ? cause->message : stuck->message);
    return error_hint(error, "do not move the application yet: run `lockstep cutover` again");
}

typedef struct {
    Stop *stop; /* triggered when the time is up */
    StopTimer *timer;
    gint64 deadline; /* 0 until the first write, unless there is a timeout */
    char *noise;     /* the last */
} Patience;

static void patience_clear(Patience *patience)
{
    g_clear_pointer(&patience->timer, stop_timer_cancel);
    g_free(patience->noise);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Patience, patience_clear)

static double seconds_left(const Patience *patience)
{
    return (double)(patience->deadline - g_get_monotonic_time()) / G_USEC_PER_SEC;
}

static bool is_spent(const Patience *patience)
{
    return (patience->deadline && seconds_left(patience) <= 0) || stop_triggered(patience->stop);
}

static void allow(Patience *patience, double seconds)
{
    patience->deadline = g_get_monotonic_time() + (gint64)(MIN(seconds, G_MAXINT) * G_USEC_PER_SEC);
}

/* Takes the phrase. False if the time is up. */
static bool bear(Patience *patience, char *noise)
{
    if (!patience->noise)
        log_info("waiting for the source to be quiet: %s", noise);
    g_free(patience->noise);
    patience->noise = noise;
    if (!patience->deadline)
        allow(patience, NOISE_PATIENCE_SECONDS);
    return seconds_left(patience) > 0 && stop_sleep(patience->stop, PAUSE_MS, NULL);
}

/* Where only one can write, a barrier would wait for an open transaction. */
static bool listen_once(const Cutover *cutover, Attempt *attempt, char **noise, GError **error)
{
    const Listener *listener = &attempt->listener;
    Stillness *since = &cutover->record->since;
    Csn barrier;
    if (listener->source->driver->single_writer && !quiet_find_writer(listener, noise, error))
        return false;
    return *noise || (watch_barrier(listener->source, 0, &barrier, error) &&
                      hold_advance(attempt->hold, barrier, error) &&
                      quiet_begin(listener, attempt->target, since, error) &&
                      quiet_listen(listener, since, cutover->request->quiet, noise, error));
}

/* Fails without an error if writes go on. */
static bool try_switch(const Cutover *cutover, Patience *patience, GError **error)
{
    g_auto(Attempt) attempt = {.hold = hold_open(cutover->home, patience->stop, error)};
    if (!attempt.hold || !open_source(cutover, &attempt, hold_job(attempt.hold, error), error) ||
        !inspect(cutover, &attempt, error))
        return false;
    for (;;) {
        g_autofree char *noise = NULL;
        if (!listen_once(cutover, &attempt, &noise, error))
            return error_is(*error, ERROR_REJECTED) &&
                   error_hint(error, "run `lockstep verify --repair`, and then this again");
        if (!noise)
            break;
        if (!bear(patience, g_steal_pointer(&noise)))
            return false;
    }
    stop_timer_cancel(g_steal_pointer(&patience->timer));
    g_autofree char *noise = NULL;
    if (plan(cutover, &attempt, error) && switch_or_retract(cutover, &attempt, &noise, error))
        return hold_stop_pipeline(attempt.hold, error);
    if (noise && !*error)
        bear(patience, g_steal_pointer(&noise));
    return false;
}

static bool fail_waiting(const Patience *patience, GError **error)
{
    if (!patience->noise) {
        error_set(error, ERROR_FAILED, "timed out: the target has not caught up");
        return error_hint(error,
                          "nothing was changed; `lockstep status` shows how far it has come");
    }
    error_set(error, ERROR_FAILED, "writes go on at the source: %s", patience->noise);
    return error_hint(error, "nothing was changed. Stop the application, and run this again");
}

bool cutover_switch(const Cutover *cutover, GError **error)
{
    const CutoverRequest *request = cutover->request;
    g_autoptr(Stop) stop = stop_new(cutover->stop);
    g_auto(Patience) patience = {.stop = stop};
    if (request->timeout >= 0)
        allow(&patience, request->timeout);
    g_autoptr(GError) cause = NULL;
    Backoff backoff = {0};
    do {
        double left = MAX(seconds_left(&patience), 0) + request->quiet + GRACE_SECONDS;
        patience.timer = stop_timer_start(stop, request->timeout >= 0 ? left : -1);
        if (try_switch(cutover, &patience, &cause))
            return true;
        g_clear_pointer(&patience.timer, stop_timer_cancel);
        if (error_is(cause, ERROR_SCHEMA)) /* which the pipeline follows before the next hold */
            cause->code = ERROR_RETRY;
    } while (!is_spent(&patience) && (!cause || backoff_retry(&backoff, stop, &cause)));
    if (cause && !error_is(cause, ERROR_STOPPED))
        return error_pass(error, &cause);
    return stop_check(cutover->stop, error) && fail_waiting(&patience, error);
}

typedef struct {
    const Cutover *cutover;
    Job *job;
    GError *failure;
} Capture;

static gpointer run_capture(gpointer data)
{
    Capture *capture = data;
    Job *job = capture->job;
    capture_run(job, capture->cutover->home->trail, (TrailLimits){0}, job->stop, &capture->failure);
    stop_trigger(job->stop);
    return NULL;
}

/* The pipeline cannot run any more, so this captures by itself. */
static bool check_still_quiet(const Cutover *cutover, GError **error)
{
    g_autoptr(Stop) stop = stop_new(cutover->stop);
    g_auto(Attempt) attempt = {0};
    g_autoptr(GError) cause = NULL;
    g_autofree char *noise = NULL;
    Job *job = cutover_job(cutover, &cause);
    if (job)
        job->stop = stop;
    if (open_source(cutover, &attempt, job, &cause)) {
        g_autoptr(Job) fork = job_fork(job);
        Capture capture = {cutover, fork, NULL};
        GThread *thread = g_thread_new("capture", run_capture, &capture);
        listen_again(cutover, &attempt, &noise, &cause);
        stop_trigger(stop);
        g_thread_join(thread);
        if (error_is(cause, ERROR_STOPPED)) {
            g_clear_error(&cause);
            cause = g_steal_pointer(&capture.failure);
        }
        g_clear_error(&capture.failure);
    }
    if (noise || error_is(cause, ERROR_SCHEMA))
        return fail_too_late(cutover, noise ?: cause->message, error);
    if (cause)
        error_hint(&cause, "if the source has not been written since the last cutover, add --yes");
    return !cause || error_pass(error, &cause);
}

bool cutover_resume(const Cutover *cutover, GError **error)
{
    CutoverRecord *record = cutover->record;
    if (cutover->request->reverse && !record->reverse) {
        error_set(error, ERROR_FAILED, "this cutover began without --reverse");
        return error_hint(error, "finish it without");
    }
    record->reverse = cutover->request->reverse;
    /* A pipeline that was held ends by itself, on finding the target switched. */
    while (home_is_locked(cutover->home))
        if (!stop_sleep(cutover->stop, PAUSE_MS, error))
            return false;
    g_autoptr(Job) job = home_lock(cutover->home, error) ? cutover_job(cutover, error) : NULL;
    return job && settle(cutover, job, error) &&
           (cutover->request->trusting || check_still_quiet(cutover, error));
}
