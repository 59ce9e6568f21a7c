#include "service/control.h"

#include "engine/apply/discard.h"
#include "engine/ledger/ledger.h"
#include "engine/revise/watch.h"
#include "service/channel.h"
#include "service/failover.h"
#include "service/pipeline.h"

enum {
    POLL_MS = 5,
    SILENT_MICROSECONDS = 30000000,  /* three of the keeper's heartbeats */
    STARTING_MICROSECONDS = 5000000, /* `sync &` may be slower off the mark than `wait` */
};

RunState control_run_state(const Home *home, const State *state)
{
    RunState said = state->pipeline.run_state;
    if (home_is_locked(home))
        return said < RUN_STOPPED ? said : RUN_LOADING;
    return said == RUN_FAILED ? RUN_FAILED : RUN_STOPPED;
}

double control_lag(const State *state, RunState run_state)
{
    uint64_t since = state->pipeline.behind_since;
    int64_t now = g_get_real_time();
    bool frozen = now - (int64_t)state->pipeline.saved_at > SILENT_MICROSECONDS;
    if (!since && (run_state != RUN_STREAMING || frozen))
        since = state->pipeline.saved_at;
    return since ? (double)MAX(now - (int64_t)since, 0) / G_USEC_PER_SEC : 0;
}

typedef struct {
    Home *home;
    Stop *stop;
    State *state;
    gint64 patient_until;
    Csn epoch; /* of the server that gave the goal */
} Wait;

static bool fail_not_running(const Wait *wait, GError **error)
{
    if (!home_require_pipeline(wait->home, error))
        return false;
    if (wait->state && wait->state->pipeline.run_state == RUN_FAILED) {
        error_set(error, ERROR_FAILED, "%s", wait->state->pipeline.error);
        return error_context(error, "the pipeline has failed");
    }
    error_set(error, ERROR_FAILED, "the pipeline in %s is not running", wait->home->path);
    return error_hint(error, "start it with `lockstep sync`");
}

static bool fail_moved(GError **error)
{
    return error_set(error, ERROR_RETRY, "another server has taken the source's place");
}

/* Waits until the source is prepared and, with a goal, until the target has flushed that. */
static bool wait_for_state(Wait *wait, Csn goal, GError **error)
{
    for (;;) {
        bool running = home_is_locked(wait->home);
        if (!wait->state && home_has_pipeline(wait->home) &&
            !(wait->state = state_open(wait->home, error)))
            return false;
        if (wait->state && !state_refresh(wait->state, error))
            return false;
        const PipelineRecord *record = wait->state ? &wait->state->pipeline : NULL;
        if (goal && record && record->source_epoch != wait->epoch)
            return fail_moved(error);
        if (record && record->prepared &&
            (goal ? record->settled >= goal && record->loaded : running))
            return true;
        if (running)
            wait->patient_until = 0;
        if (!running && g_get_monotonic_time() > wait->patient_until)
            return fail_not_running(wait, error);
        if (!stop_sleep(wait->stop, POLL_MS, error))
            return false;
    }
}

/* The plan is read each time, since `sync` may have been given another address for the source. */
static bool wait_once(Wait *wait, GError **error)
{
    g_autoptr(Home) home = home_new(wait->home->path);
    g_autoptr(State) start = state_open(home, error);
    if (!start || !home_read_plan(home, error))
        return false;
    g_autoptr(Job) job = state_job(start, home, wait->stop);
    g_autoptr(GError) cause = NULL;
    g_autoptr(Connection) source = job_open_source(job, wait->stop, &cause);
    if (!source && !failover_is_due(job, cause))
        return error_pass(error, &cause);
    g_clear_error(&cause);
    Csn goal = 0;
    wait->epoch = job->source_epoch;
    if (source && !watch_barrier(source, start->pipeline.settled, &goal, error))
        return false;
    /* Some schema changes show only in the catalog. A pipeline that has just ended cannot look. */
    g_autoptr(json_t) reply = channel_ask(wait->home, CHANNEL_PIPELINE,
                                          json_pack("{ss}", "ask", "check"), wait->stop, &cause);
    if (!source)
        return fail_moved(error);
    if (cause && !error_is(cause, ERROR_RETRY))
        return error_pass(error, &cause);
    return wait_for_state(wait, goal, error) && (reply || watch_check(job, source, error));
}

bool control_wait(Home *home, double timeout_seconds, Stop *stop, GError **error)
{
    g_autoptr(Stop) limited = stop_new(stop);
    StopTimer *timer = stop_timer_start(limited, timeout_seconds);
    Wait wait = {home, limited, .patient_until = g_get_monotonic_time() + STARTING_MICROSECONDS};
    g_autoptr(GError) cause = NULL;
    Backoff backoff = {0};
    if (wait_for_state(&wait, 0, &cause))
        while (!wait_once(&wait, &cause) && backoff_retry(&backoff, limited, &cause) &&
               wait_for_state(&wait, 0, &cause))
            ;
    if (stop_timer_cancel(timer) && error_is(cause, ERROR_STOPPED)) {
        g_clear_error(&cause);
        if (!home_is_locked(home)) {
            fail_not_running(&wait, &cause);
        } else {
            error_set(&cause, ERROR_FAILED, "timed out: the target has not caught up after %g s",
                      timeout_seconds);
            error_hint(&cause, "`lockstep status` shows how far it has come");
        }
    }
    state_free(wait.state);
    pipeline_explain(&cause);
    return !cause || error_pass(error, &cause);
}

/* The counts pass the transaction too, so that apply does not take it for its own. */
static bool record_skip(State *state, const Discarded *discarded, uint64_t *changes, GError **error)
{
    *changes = 0;
    for (unsigned i = 0; i < state->tables->len; i++) {
        TableRecord *table = &g_array_index(state->tables, TableRecord, i);
        size_t count =
            GPOINTER_TO_SIZE(g_hash_table_lookup(discarded->counts, intern(table->name)));
        table->counts.discards += count;
        *changes += count;
    }
    PipelineRecord *record = &state->pipeline;
    record->counted_csn = discarded->after.csn;
    record->counted_file = discarded->after.file;
    record->counted_rba = discarded->after.rba;
    record->refused_after = 0;
    record->run_state = RUN_STOPPED;
    state_set_text(&record->error, NULL);
    return state_save(state, NULL, error);
}

static bool fail_nothing_to_skip(GError **error)
{
    error_set(error, ERROR_FAILED,
              "no transaction has stopped the pipeline: there is nothing to skip");
    return error_hint(error, "`lockstep status` shows its state, and `lockstep sync` resumes it");
}

bool control_skip(Home *home, Csn *csn, uint64_t *changes, Stop *stop, GError **error)
{
    g_autoptr(State) state = home_require_pipeline(home, error) && home_lock(home, error)
                                 ? state_open(home, error)
                                 : NULL;
    if (!state || !home_read_plan(home, error))
        return false;
    if (!state->pipeline.refused_after)
        return fail_nothing_to_skip(error);
    g_autoptr(Job) job = state_job(state, home, stop);
    g_autoptr(Connection) target = job_open_target(job, stop, error);
    g_autoptr(Ledger) ledger = target ? ledger_read(target, job->pipeline, error) : NULL;
    if (!ledger)
        return false;
    if (!ledger->claimed || ledger->position.csn + 1 != state->pipeline.refused_after)
        return fail_nothing_to_skip(error);

    g_autoptr(ChangeReader) trail = trail_reader_open(home->trail, stop, error);
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    g_autofree char *path = home_file(home, HOME_DISCARDS);
    Discarded discarded = {.before = ledger->position, .counts = counts};
    if (!trail || !discard_next(target, job->pipeline, trail, path, &discarded, error))
        return false;
    *csn = discarded.after.csn;
    return record_skip(state, &discarded, changes, error);
}
