#include "service/hold.h"

#include <unistd.h>

#include "base/log.h"
#include "engine/revise/watch.h"
#include "service/channel.h"
#include "service/pipeline.h"

enum {
    POLL_MS = 10
};

struct Hold {
    Home *home;
    Stop *stop;
    int channel;

    /* A pipeline in this process. */
    GThread *runner;
    Stop *runner_stop;
    atomic_bool runner_ended;
    atomic_bool outrun; /* another command has started the pipeline first */
    GError *runner_failure;
};

static gpointer run_pipeline(gpointer data)
{
    Hold *hold = data;
    SyncRequest request = {.selection = &(Selection){0}, .options.jobs = 1, .awaits_hold = true};
    Home *home = home_new(hold->home->path);
    Pipeline *pipeline = pipeline_open(home, &request, hold->runner_stop, &hold->runner_failure);
    if (pipeline) {
        pipeline_run(pipeline, &hold->runner_failure);
        pipeline_free(pipeline);
    }
    home_free(home);
    hold->outrun = !pipeline && home_is_locked(hold->home);
    if (hold->outrun)
        g_clear_error(&hold->runner_failure);
    hold->runner_ended = true;
    return NULL;
}

static void let_go(Hold *hold)
{
    /* Its pipeline stops first, so that it applies nothing more. */
    if (hold->runner) {
        stop_trigger(hold->runner_stop);
        g_thread_join(g_steal_pointer(&hold->runner));
        g_clear_pointer(&hold->runner_stop, stop_free);
    }
    if (hold->channel >= 0)
        close(hold->channel);
    hold->channel = -1;
}

/* A lost connection to a pipeline in this process has a better explanation. */
static bool call(Hold *hold, json_t *request, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) answer = channel_call(hold->channel, request, hold->stop, &cause);
    if (answer || !error_is(cause, ERROR_RETRY))
        return answer || error_pass(error, &cause);
    let_go(hold);
    return error_pass(error, hold->runner_failure ? &hold->runner_failure : &cause);
}

static bool connect_or_run(Hold *hold, GError **error)
{
    for (;;) {
        g_autoptr(GError) cause = NULL;
        if ((hold->channel = channel_connect(hold->home, CHANNEL_PIPELINE, &cause)) >= 0)
            return true;
        if (!error_is(cause, ERROR_RETRY))
            return error_pass(error, &cause);
        if (hold->runner && hold->runner_ended) {
            let_go(hold);
            if (!hold->outrun)
                return error_pass(error, hold->runner_failure ? &hold->runner_failure : &cause);
        }
        if (!hold->runner && !home_is_locked(hold->home)) {
            if (!home_require_pipeline(hold->home, error))
                return false;
            hold->runner_ended = hold->outrun = false;
            hold->runner_stop = stop_new(hold->stop);
            hold->runner = g_thread_new("pipeline", run_pipeline, hold);
        }
        if (!stop_sleep(hold->stop, POLL_MS, error))
            return false;
    }
}

static bool take_hold(Hold *hold, GError **error)
{
    for (;;) {
        g_autoptr(GError) cause = NULL;
        bool connects = hold->channel < 0;
        if (connects && !connect_or_run(hold, error))
            return false;
        bool ours = connects && hold->runner;
        if (call(hold, json_pack("{ss}", "ask", "hold"), &cause))
            return true;
        if ((ours && !hold->outrun) || hold->channel >= 0)
            return error_pass(error, &cause);
    }
}

Hold *hold_open(Home *home, Stop *stop, GError **error)
{
    g_autoptr(Hold) hold = g_new0(Hold, 1);
    *hold = (Hold){home, stop, .channel = -1};
    return take_hold(hold, error) ? g_steal_pointer(&hold) : NULL;
}

void hold_free(Hold *hold)
{
    let_go(hold);
    g_clear_error(&hold->runner_failure);
    g_free(hold);
}

bool hold_advance(Hold *hold, Csn csn, GError **error)
{
    if (hold->channel < 0)
        return error_set(error, ERROR_RETRY, "the hold on the pipeline has ended");
    return call(hold, json_pack("{ss sI}", "ask", "advance", "csn", (json_int_t)csn), error);
}

bool hold_stop_pipeline(Hold *hold, GError **error)
{
    if (hold->channel >= 0)
        call(hold, json_pack("{ss}", "ask", "stop"), NULL);
    while (home_is_locked(hold->home))
        if (!stop_sleep(hold->stop, POLL_MS, error))
            return false;
    return home_lock(hold->home, error);
}

Job *hold_job(Hold *hold, GError **error)
{
    Home *home = hold->home;
    g_autoptr(Home) fresh = home_new(home->path);
    g_autoptr(State) state = state_open(home, error);
    if (!state || !home_read_plan(fresh, error) || (!home->plan && !home_read_plan(home, error)))
        return NULL;
    g_autoptr(Job) job = state_job(state, home, hold->stop);
    job->plan = job->own_plan = g_steal_pointer(&fresh->plan);
    g_autofree char *discards = home_file(home, HOME_DISCARDS);
    job->discard_path = intern(discards);
    const Driver *target = driver_for_database(home->target, job->target_identity, error);
    g_autoptr(Connection) source = target ? job_open_source(job, hold->stop, error) : NULL;
    g_autoptr(GError) cause = NULL;
    if (!source || job_resolve(job, source, target, &cause))
        return source ? g_steal_pointer(&job) : NULL;
    /* If neither the source nor the pipeline has changed the tables, then the files were edited. */
    if (error_is(cause, ERROR_SCHEMA) && watch_check(job, source, NULL)) {
        if (!hold_advance(hold, 0, error))
            return NULL;
        cause->code = ERROR_FAILED;
    }
    error_pass(error, &cause);
    return NULL;
}
