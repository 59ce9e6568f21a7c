/* Nothing is captured before the cuts are stored, so until then every step can be done again. */
#include "service/instantiation.h"

#include "base/log.h"
#include "engine/load/load.h"
#include "engine/load/schema.h"

static bool save_state(const Pipeline *pipeline, GError **error)
{
    pipeline->state->pipeline.run_state = RUN_STOPPED;
    return state_save(pipeline->state, NULL, error);
}

Pipeline *instantiation_open(Home *home, SyncRequest *request, const Instantiation *record,
                             bool source_only, Stop *stop, GError **error)
{
    g_autoptr(Home) stored = home_new(home->path);
    if (!request->source && !(home_require_pipeline(home, error) && home_read_plan(stored, error)))
        return NULL;
    const Driver *source = driver_for_endpoint(request->source ?: stored->source, error);
    if (!source)
        return NULL;
    approach_tune(record->approach, source, source_only, &request->options);
    request->instantiates = true;
    g_autoptr(Pipeline) pipeline = pipeline_open(home, request, stop, error);
    if (!pipeline)
        return NULL;
    if (record->stage != INSTANTIATION_PLANNED)
        return g_steal_pointer(&pipeline);
    /* Until lockstep writes to it, the target may be made anew. */
    if (record->approach.method != METHOD_LOAD)
        state_set_text(&pipeline->state->pipeline.target_identity, NULL);
    return instantiation_write(home, record, error) && save_state(pipeline, error)
               ? g_steal_pointer(&pipeline)
               : NULL;
}

bool instantiation_prepare(Pipeline *pipeline, GError **error)
{
    const SyncRequest *request = pipeline->request;
    SyncRequest preparing = *request;
    preparing.only_prepares = true;
    pipeline->request = &preparing;
    bool ok = pipeline_run(pipeline, error) && stop_check(pipeline->job->stop, error);
    pipeline->request = request;
    return ok;
}

/* `whole` includes what a load must come before. */
static bool read_ddl(Job *job, bool whole, Instantiation *record, GError **error)
{
    bool native = job->source_driver == job->target_driver;
    g_autoptr(Connection) source = job_open_source(job, job->stop, error);
    g_autoptr(Connection) target =
        source && native ? connection_open(job->target, OPEN_INSPECT, job->stop, error) : NULL;
    g_autoptr(Script) script =
        source && (target || !native) ? schema_script(job, source, target, false, error) : NULL;
    if (!script)
        return false;
    record->built = ledger_list_built(script);
    if (record->approach.method != METHOD_DDL_FILE)
        return true;
    g_autofree char *statements =
        schema_format(job->target_driver, script, whole ? PHASE_CUTOVER : PHASE_INDEXES, true);
    record->ddl = g_strconcat(whole ? ""
                                    : "-- Foreign keys, triggers and the values of sequences are "
                                      "not here: lockstep\n-- adds them after your load.\n",
                              statements, NULL);
    job_note_not_carried(job, script->not_carried);
    return true;
}

static bool note_target(const Pipeline *pipeline, GError **error)
{
    state_set_text(&pipeline->state->pipeline.target_identity, pipeline->job->target_identity);
    return save_state(pipeline, error);
}

static bool release_target(const Job *job, GError **error)
{
    g_autoptr(Connection) target = job_open_target(job, job->stop, error);
    return target && ledger_remove(target, job->pipeline, error);
}

/* The ledger lets an interrupted run go on. With ddl-only it is of no use afterwards. */
static bool run_ddl(const Pipeline *pipeline, bool whole, GError **error)
{
    Job *job = pipeline->job;
    job->options.without_data = true;
    if (!note_target(pipeline, error) || !(whole ? load_copy : load_schema)(job, error))
        return false;
    return !whole || release_target(job, error);
}

static bool find_fork(const Pipeline *pipeline, Csn *fork, GError **error)
{
    Job *job = pipeline->job;
    g_auto(Arena) arena = {0};
    g_autoptr(TrailWriter) trail = pipeline_open_trail(pipeline, error);
    if (!trail)
        return false;
    LogPosition position = *trail_writer_durable(trail);
    if (!cuts_find_fork(job, &arena, &position, error))
        return false;
    g_clear_pointer(&trail, trail_writer_free);
    *fork = position.csn;
    return !position.token.size || pipeline_restart_trail(pipeline, &position, error);
}

/* A physical copy has what the pipeline had added to the source. */
static bool clean_copy(const Job *job, GError **error)
{
    g_autoptr(Connection) copy = connection_open(job->target, OPEN_READ, job->stop, error);
    g_autoptr(GPtrArray) actions = strings_new();
    return copy && copy->driver->source->teardown(copy, job->pipeline, false, actions, error);
}

/* Where preparing leaves nothing on the source, it is done anew for each attempt. */
static GArray *cut_at_fork(const Pipeline *pipeline, GError **error)
{
    Job *job = pipeline->job;
    PipelineRecord *state = &pipeline->state->pipeline;
    Csn fork;
    state->prepared = job->source_driver->source->publish != NULL;
    if (!save_state(pipeline, error) || !find_fork(pipeline, &fork, error) ||
        !clean_copy(job, error))
        return NULL;
    state->prepared = true;
    return note_target(pipeline, error) ? cuts_at(job, fork, error) : NULL;
}

/* A table that changes meanwhile is left for the pipeline to load. */
static GArray *take_cuts(Pipeline *pipeline, StartPoint start, GError **error)
{
    CutMode mode = start == START_ONE_BY_ONE   ? CUT_EACH
                   : start == START_SINGLE_SCN ? CUT_TOGETHER
                                               : CUT_UNLOCKED;
    for (Backoff backoff = {0};;) {
        GArray *cuts = cuts_take(pipeline->job, mode, error);
        if (cuts)
            return cuts;
        bool changed = error_is(*error, ERROR_SCHEMA);
        if (changed)
            g_clear_error(error);
        if (!(changed ? pipeline_pass_preflight(pipeline, true, error)
                      : backoff_retry(&backoff, pipeline->job->stop, error)))
            return NULL;
    }
}

bool instantiation_cut(Pipeline *pipeline, Instantiation *record, GError **error)
{
    Approach approach = record->approach;
    bool ddl_only = approach.start == START_DDL_ONLY;
    instantiation_clear(record);
    if (!ddl_only && (!instantiation_prepare(pipeline, error) ||
                      !(record->cuts = approach.start == START_RESETLOGS
                                           ? cut_at_fork(pipeline, error)
                                           : take_cuts(pipeline, approach.start, error))))
        return false;
    if ((approach.method != METHOD_NONE && !read_ddl(pipeline->job, ddl_only, record, error)) ||
        (approach.method == METHOD_DDL_RUN && !run_ddl(pipeline, ddl_only, error)))
        return false;
    /* The first run then publishes again, which gives the source its identities back. */
    pipeline->state->pipeline.unfinished |= pipeline->job->options.keeps_old_rows;
    record->stage = INSTANTIATION_CUT;
    return save_state(pipeline, error) && instantiation_write(pipeline->home, record, error);
}

bool instantiation_tune(const Pipeline *pipeline, GError **error)
{
    g_auto(Instantiation) record = {0};
    if (pipeline->request->instantiates || !instantiation_read(pipeline->home, &record, error))
        return pipeline->request->instantiates;
    JobOptions tuned = {0}, *options = &pipeline->job->options;
    approach_tune(record.approach, pipeline->job->source_driver, false, &tuned);
    options->one_by_one = tuned.one_by_one && record.approach.method == METHOD_LOAD;
    options->keeps_old_rows = tuned.keeps_old_rows && record.stage != INSTANTIATION_STARTED;
    return true;
}

bool instantiation_start(const Pipeline *pipeline, GError **error)
{
    Job *job = pipeline->job;
    g_auto(Instantiation) record = {0};
    if (pipeline->request->instantiates || !instantiation_read(pipeline->home, &record, error))
        return pipeline->request->instantiates;
    if (!approach_is_manual(record.approach) || record.stage == INSTANTIATION_STARTED)
        return true;
    if (record.stage == INSTANTIATION_PLANNED) {
        error_set(error, ERROR_FAILED, "the pipeline in %s has not been instantiated yet",
                  pipeline->home->path);
        return error_hint(error, "run the scripts that `lockstep setup` wrote, or `lockstep "
                                 "instantiate`");
    }
    job->options.keeps_old_rows = false;
    if (job->options.recovers)
        return true;
    if (job->options.if_exists == IF_EXISTS_REPLACE)
        return record.approach.method != METHOD_DDL_RUN || release_target(job, error);
    if (job->source_successor && job->options.if_exists == IF_EXISTS_FAIL) {
        error_set(error, ERROR_FAILED,
                  "the tables' SCNs are those of a server that has since been replaced");
        return error_hint(error, "have lockstep load them, with --if-exists truncate");
    }
    return cuts_adopt(job, record.cuts, record.built, job->options.if_exists == IF_EXISTS_FAIL,
                      error);
}

bool instantiation_note_started(const Pipeline *pipeline, GError **error)
{
    g_auto(Instantiation) record = {0};
    if (pipeline->request->instantiates || !instantiation_read(pipeline->home, &record, error))
        return pipeline->request->instantiates;
    if (!record.approach.start || record.stage == INSTANTIATION_STARTED)
        return true;
    if (approach_is_manual(record.approach) && pipeline->job->options.if_exists == IF_EXISTS_FAIL)
        log_info("going on from the tables that the target has, at their SCNs");
    record.stage = INSTANTIATION_STARTED;
    return instantiation_write(pipeline->home, &record, error);
}
