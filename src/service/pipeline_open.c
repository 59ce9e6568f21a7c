#include "service/pipeline.h"

#include "base/log.h"
#include "engine/preflight.h"
#include "service/cutover/cutover_record.h"
#include "service/failover.h"
#include "service/instantiation.h"
#include "service/recover.h"
#include "service/run/keeper.h"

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

TrailWriter *pipeline_open_trail(const Pipeline *pipeline, GError **error)
{
    return trail_writer_open(pipeline->home->trail, pipeline->job->source_identity, NULL,
                             pipeline->request->trail_limits, error);
}

bool pipeline_restart_trail(const Pipeline *pipeline, const LogPosition *start, GError **error)
{
    const char *prefix = pipeline->home->trail;
    if (!trail_remove(prefix, error))
        return false;
    g_autoptr(TrailWriter) trail = trail_writer_open(prefix, pipeline->job->source_identity, start,
                                                     pipeline->request->trail_limits, error);
    return trail && trail_writer_sync(trail, error);
}

void pipeline_explain(GError **error)
{
    if (error_is(*error, ERROR_GAP))
        error_hint(error, "changes may be missing, so the target must be loaded again: run "
                          "`lockstep sync --recover`, which keeps it readable meanwhile");
    if (error_is(*error, ERROR_SCHEMA))
        error_hint(error, "`lockstep sync` follows schema changes; if it cannot follow this one, "
                          "run `lockstep reload TABLE`");
}

void pipeline_record_end(Pipeline *pipeline, const GError *failure)
{
    State *state = pipeline->state;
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

static bool follow_changes(Pipeline *pipeline, GError **error)
{
    g_autoptr(Connection) source = job_open_source(pipeline->job, pipeline->job->stop, error);
    g_autoptr(GPtrArray) news = strings_new();
    g_autoptr(GError) cause = NULL;
    if (!source || pipeline_revise(pipeline, source, NULL, NULL, news, &cause))
        return source != NULL;
    if (error_is(cause, ERROR_FAILED))
        pipeline_record_end(pipeline, cause);
    return error_pass(error, &cause);
}

static bool try_preflight(Pipeline *pipeline, GError **error)
{
    Job *job = pipeline->job;
    bool prepared = pipeline->state && pipeline->state->pipeline.prepared;
    for (;;) {
        if (!prepared)
            g_clear_pointer(&job->baseline, g_hash_table_unref);
        if (job->options.recovers && !recover_source(job, error))
            return false;
        g_autoptr(Report) report = report_new();
        g_autoptr(GError) cause = NULL;
        if (instantiation_start(pipeline, &cause) && preflight_run(job, report, &cause) &&
            preflight_passed(report, &cause)) {
            for (unsigned i = 0; i < report->notes->len; i++)
                log_info("note: %s", (const char *)report->notes->pdata[i]);
            return true;
        }
        bool moved = prepared && failover_is_due(job, cause);
        if (!moved && (!prepared || !error_is(cause, ERROR_SCHEMA)))
            return error_pass(error, &cause);
        if (!(moved ? failover_run : follow_changes)(pipeline, error))
            return false;
    }
}

/* A server that is away is waited for only at an address that has worked before. */
bool pipeline_pass_preflight(Pipeline *pipeline, bool patient, GError **error)
{
    g_autoptr(GError) cause = NULL;
    Backoff backoff = {0};
    while (!try_preflight(pipeline, &cause)) {
        if (patient && error_is(cause, ERROR_RETRY))
            keeper_note(pipeline->home, cause);
        if (!patient || !backoff_retry(&backoff, pipeline->job->stop, &cause))
            return error_pass(error, &cause);
    }
    return true;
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
                             .if_exists = job->options.if_exists,
                             .on_schema_change = ON_SCHEMA_CHANGE_FOLLOW};
    if (home_write_plan(pipeline->home, error) &&
        (pipeline->state = state_create(pipeline->home, &record, error)))
        return true;
    home_remove(pipeline->home, NULL);
    return false;
}

static bool make_job(Pipeline *pipeline, Stop *stop, GError **error)
{
    Home *home = pipeline->home;
    const State *state = pipeline->state;
    Job *job = pipeline->job = state ? state_job(state, home, stop)
                                     : job_new(home->source, home->target, home->plan, stop);
    job->pipeline = job->pipeline ?: pipeline_new_name();
    g_autofree char *discards = home_file(home, HOME_DISCARDS);
    job->discard_path = intern(discards);
    job->options = pipeline->request->options;
    g_autofree char *exported = home_file(home, HOME_EXPORTED);
    job->options.export_record = intern(exported);
    job->options.trail = intern(home->trail);
    if (!state)
        return true;
    if (job->options.if_exists == IF_EXISTS_FAIL)
        job->options.if_exists = state->pipeline.if_exists;
    LoadVia via = job->options.load_via ? VIA_UNSAID : state->pipeline.load_via;
    job->options.awaits_files = via == VIA_EXPORT;
    if (via > VIA_EXPORT) {
        job->options.load_via = via;
        job->options.dump_dir = intern(state->pipeline.dump_dir);
    }
    job->options.recovers = state->pipeline.recovering;
    keeper_restore(state, job);
    return (job->source_driver = driver_for_endpoint(home->source, error)) &&
           (job->target_driver = driver_for_database(home->target, job->target_identity, error)) &&
           instantiation_tune(pipeline, error) &&
           (!state->pipeline.prepared || state_read_layout(state, job, error));
}

bool pipeline_edit(Home *home, const Edit *edit, GPtrArray *news, Stop *stop, GError **error)
{
    SyncRequest request = {.selection = &(Selection){0}};
    g_autoptr(Pipeline) pipeline = g_new0(Pipeline, 1);
    *pipeline = (Pipeline){.home = home, .request = &request};
    if (!cutover_allows_pipeline(home, error) || !home_lock(home, error) ||
        !read_home(pipeline, error) || !make_job(pipeline, stop, error))
        return false;
    if (!pipeline->state->pipeline.prepared) {
        error_set(error, ERROR_FAILED, "the pipeline in %s has not started yet", home->path);
        return error_hint(error, "run `lockstep sync` first");
    }
    Job *job = pipeline->job;
    g_autoptr(Connection) source = job_open_source(job, stop, error);
    if (!source || !pipeline_revise(pipeline, source, edit, NULL, news, error))
        return false;
    /* The next run does this too; until then, a removed table would go on being logged. */
    if (edit->kind == EDIT_REMOVE && source->driver->source->publish)
        source->driver->source->publish(source, job->pipeline, job->routes, NULL);
    return true;
}

Pipeline *pipeline_open(Home *home, const SyncRequest *request, Stop *stop, GError **error)
{
    g_autoptr(Pipeline) pipeline = g_new0(Pipeline, 1);
    *pipeline = (Pipeline){.home = home, .request = request};
    if (!cutover_allows_pipeline(home, error) ||
        (!request->source && !home_require_pipeline(home, error)) || !home_lock(home, error))
        return NULL;
    bool resuming = home_has_pipeline(home), moved = false;
    if (resuming ? !read_home(pipeline, error)
                 : !(home->plan = plan_from_selection(request->selection, error)))
        return NULL;
    if (request->source) {
        moved = replace_endpoint(&home->source, request->source);
        moved |= replace_endpoint(&home->target, request->target);
    }

    if ((request->recovers && !recover_begin(home, pipeline->state, stop, error)) ||
        !make_job(pipeline, stop, error) || !pipeline_pass_preflight(pipeline, !moved, error) ||
        !write_home(pipeline, error) || !instantiation_note_started(pipeline, error)) {
        pipeline_explain(error);
        if (resuming && !moved && !request->awaits_hold && pipeline->state->pipeline.prepared)
            keeper_note(home, *error);
        return NULL;
    }
    pipeline->job->options.trail = intern(home->trail);
    /* An export step has left it unknown. */
    state_set_text(&pipeline->state->pipeline.target_identity, pipeline->job->target_identity);
    if (request->options.load_via) {
        g_autofree char *folder = g_canonicalize_filename(request->options.dump_dir ?: "", NULL);
        pipeline->state->pipeline.load_via = request->options.load_via;
        state_set_text(&pipeline->state->pipeline.dump_dir, folder);
    }
    OnSchemaChange choice = request->options.on_schema_change;
    if (choice != ON_SCHEMA_CHANGE_UNSAID)
        pipeline->state->pipeline.on_schema_change =
            choice == ON_SCHEMA_CHANGE_ONCE ? ON_SCHEMA_CHANGE_STOP : choice;
    return g_steal_pointer(&pipeline);
}
