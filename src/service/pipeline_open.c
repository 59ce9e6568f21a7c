#include "service/pipeline.h"

#include "base/log.h"
#include "engine/preflight.h"
#include "service/keeper.h"

const char *pipeline_new_name(void)
{
    g_autofree char *name = g_strdup_printf("lockstep_%08x%04x", g_random_int(),
                                            (unsigned)g_random_int_range(0, 0x10000));
    return intern(name);
}

void pipeline_free(Pipeline *pipeline)
{
    g_clear_pointer(&pipeline->job, job_free);
    state_free(pipeline->state);
    home_abandon(pipeline->home);
    g_free(pipeline);
}

void pipeline_explain(GError **error)
{
    if (error_is(*error, ERROR_GAP))
        error_hint(error,
                   "changes may be missing, so the target must be loaded again: run "
                   "`lockstep teardown`, then `lockstep sync SOURCE TARGET --if-exists replace`");
    if (error_is(*error, ERROR_SCHEMA))
        error_hint(error, "lockstep does not follow schema changes: run `lockstep teardown`, then "
                          "`lockstep sync SOURCE TARGET --if-exists replace`");
}

/* A published table that has lost its replica identity needs another, or the application cannot
 * update it. */
static void protect_source(const Pipeline *pipeline)
{
    const Job *job = pipeline->job;
    g_autoptr(GError) error = NULL;
    g_autoptr(Connection) source = job_open_source(job, job->stop, &error);
    if (!source || !source->driver->source->protect(source, job->pipeline, &error))
        log_warning("%s\nthe application's updates of a table that has lost its key fail until "
                    "`lockstep teardown`",
                    error->message);
}

void pipeline_record_end(Pipeline *pipeline, const GError *failure)
{
    State *state = pipeline->state;
    if (error_is(failure, ERROR_SCHEMA))
        protect_source(pipeline);
    state->pipeline.run_state = failure ? RUN_FAILED : RUN_STOPPED;
    state_set_text(&state->pipeline.error, failure ? failure->message : NULL);
    g_autoptr(GError) error = NULL;
    if (!(pipeline->job->routes && state->pipeline.prepared
              ? keeper_save(state, pipeline->job, true, &error)
              : state_save(state, NULL, &error)))
        log_warning("%s", error->message);
}

/* The same URL without a password keeps the stored one. Returns whether anything is different. */
static bool replace_endpoint(Endpoint **stored, const Endpoint *given)
{
    bool same = *stored && strcmp((*stored)->url, given->url) == 0;
    if (same && !given->password && !given->key_password)
        return false;
    endpoint_free(*stored);
    *stored = endpoint_copy(given);
    return !same;
}

static bool read_home(Pipeline *pipeline, GError **error)
{
    Home *home = pipeline->home;
    const Selection *selection = pipeline->request->selection;
    if (!(pipeline->state = state_open(home, error)) || !home_read_plan(home, error))
        return false;
    g_autoptr(Plan) given = plan_from_selection(selection, error);
    if (!given)
        return false;
    plan_take_choices(home->plan, given);
    if (selection_is_empty(selection) || plan_same_selection(given, home->plan))
        return true;
    error_set(error, ERROR_FAILED, "the pipeline in %s began with another selection of tables",
              home->path);
    return error_hint(error, "leave out the selection flags to resume it, or use another --home");
}

/* A server that is away is waited for only at an address that has worked before. */
static bool pass_preflight(Job *job, bool patient, GError **error)
{
    g_autoptr(GError) cause = NULL;
    Backoff backoff = {0};
    bool prepared = job->baseline != NULL;
    do {
        if (!prepared)
            g_clear_pointer(&job->baseline, g_hash_table_unref);
        g_autoptr(Report) report = report_new();
        if (preflight_run(job, report, &cause) && preflight_passed(report, &cause)) {
            for (unsigned i = 0; i < report->notes->len; i++)
                log_info("note: %s", (const char *)report->notes->pdata[i]);
            return true;
        }
    } while (patient && backoff_retry(&backoff, job->stop, &cause));
    return error_pass(error, &cause);
}

static bool write_home(Pipeline *pipeline, GError **error)
{
    const Job *job = pipeline->job;
    if (pipeline->state)
        return home_write_plan(pipeline->home, error);
    if (!home_begin(pipeline->home, error))
        return false;
    PipelineRecord record = {.name = (char *)job->pipeline,
                             .source_identity = job->source_identity,
                             .target_identity = job->target_identity,
                             .if_exists = job->options.if_exists};
    if (home_write_plan(pipeline->home, error) &&
        (pipeline->state = state_create(pipeline->home, &record, error)))
        return true;
    home_remove(pipeline->home, NULL);
    return false;
}

Pipeline *pipeline_open(Home *home, const SyncRequest *request, Stop *stop, GError **error)
{
    g_autoptr(Pipeline) pipeline = g_new0(Pipeline, 1);
    *pipeline = (Pipeline){.home = home, .request = request};
    if ((!request->source && !home_require_pipeline(home, error)) || !home_lock(home, error))
        return NULL;
    bool resuming = home_has_pipeline(home), moved = false;
    if (resuming ? !read_home(pipeline, error)
                 : !(home->plan = plan_from_selection(request->selection, error)))
        return NULL;
    if (request->source) {
        moved = replace_endpoint(&home->source, request->source);
        moved |= replace_endpoint(&home->target, request->target);
    }

    Job *job = pipeline->job = resuming ? state_job(pipeline->state, home, stop)
                                        : job_new(home->source, home->target, home->plan, stop);
    job->pipeline = job->pipeline ?: pipeline_new_name();
    g_autofree char *discards = home_file(home, HOME_DISCARDS);
    job->discard_path = intern(discards);
    job->options = request->options;
    if (resuming && job->options.if_exists == IF_EXISTS_FAIL)
        job->options.if_exists = pipeline->state->pipeline.if_exists;
    if (!pass_preflight(job, !moved, error)) {
        pipeline_explain(error);
        g_clear_pointer(&job->routes, g_ptr_array_unref);
        if (resuming && error_is(*error, ERROR_SCHEMA))
            pipeline_record_end(pipeline, *error);
        return NULL;
    }
    if (!write_home(pipeline, error))
        return NULL;
    if (resuming)
        keeper_restore(pipeline->state, job);
    return g_steal_pointer(&pipeline);
}
