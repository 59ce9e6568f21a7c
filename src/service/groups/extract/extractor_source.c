/* What an Extract has on its source: making it, keeping it in line with the plan, taking it back.
 */
#include <unistd.h>

#include "base/file.h"
#include "engine/preflight.h"
#include "engine/preflight_columns.h"
#include "engine/revise/newcomers.h"
#include "engine/revise/watch.h"
#include "service/failover.h"
#include "service/groups/extract/extractor.h"
#include "service/run/keeper.h"

bool extractor_read_captured(Extractor *extractor, GError **error)
{
    g_autoptr(TrailWriter) trail = pipeline_open_trail(&extractor->pipeline, error);
    if (!trail)
        return false;
    extractor->captured = trail_writer_durable(trail)->csn;
    PipelineRecord *record = &extractor->pipeline.state->pipeline;
    record->flushed_csn = record->counted_csn = extractor->captured;
    return true;
}

/* Starts the trail there, or takes one that exists on to there. */
static bool continue_trail(const Extractor *extractor, const char *prefix, const LogPosition *start,
                           GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(TrailWriter) writer =
        trail_writer_open(prefix, extractor->pipeline.job->source_identity, start,
                          extractor->request.trail_limits, &cause);
    if (writer && trail_writer_durable(writer)->csn <= start->csn) {
        Event idle = {.kind = EVENT_IDLE, .log = *start, .time = extractor->record.prepared_at};
        return trail_writer_append(writer, &idle, error) && trail_writer_sync(writer, error);
    }
    if (cause && !error_is(cause, ERROR_GAP))
        return error_pass(error, &cause);
    if (cause)
        error_set(error, ERROR_FAILED, "%s", cause->message);
    else
        error_set(error, ERROR_FAILED,
                  "the trail %s has changes up to CSN %" G_GUINT64_FORMAT
                  ", so it cannot go on from CSN %" G_GUINT64_FORMAT,
                  prefix, trail_writer_durable(writer)->csn, start->csn);
    return error_hint(error, "DELETE EXTRACT %s, and add it again with a new trail",
                      extractor->name);
}

bool extractor_move_trail(Extractor *extractor, const char *path, GError **error)
{
    g_autofree char *old = g_strdup(extractor->own->trail), *new = home_file(extractor->home, path);
    if (g_str_equal(old, new))
        return true;
    bool private = extractor->record.trail == extractor_private_trail(extractor);
    g_autoptr(TrailWriter) trail = pipeline_open_trail(&extractor->pipeline, error);
    if (!trail || !continue_trail(extractor, new, trail_writer_durable(trail), error))
        return false;
    g_clear_pointer(&trail, trail_writer_free);
    extractor_set_trail(extractor, path);
    return extractor_save_record(extractor, error) && (!private || trail_remove(old, error));
}

static bool preflight(Extractor *extractor, Connection *source, GError **error)
{
    Job *job = extractor->pipeline.job;
    if (!extractor_plan(extractor, source, error) ||
        !job_resolve(job, source, source->driver, error) ||
        !extractor_check_names(extractor, job->catalog, error) ||
        !extractor_mark_whole(extractor, error))
        return false;
    job->source_identity = g_strdup(source->identity);
    g_autoptr(Report) report = report_new();
    if (source->driver->omits_cascades)
        preflight_cascades(job, report);
    Intent intent = {.routes = job->routes,
                     .pipeline = job->pipeline,
                     .catalog = job->catalog,
                     .source = source};
    if (!source->driver->source->check(source, &intent, report, error) ||
        !preflight_passed(report, error))
        return false;
    for (unsigned i = 0; i < report->notes->len; i++) {
        g_autofree char *note = extractor_reword(report->notes->pdata[i]);
        log_info("note: %s", note);
    }
    return true;
}

/* The state names the pipeline before the source has anything of it. */
static bool begin_state(Extractor *extractor, GError **error)
{
    Pipeline *pipeline = &extractor->pipeline;
    const Job *job = pipeline->job;
    g_autofree char *folder = home_file(extractor->own, "dirchk");
    extractor->record.url = intern(job->source->url);
    if (!file_make_folder(folder, error) || !extractor_save_record(extractor, error) ||
        (!pipeline->state &&
         !(pipeline->state = state_create(
               extractor->own, &(PipelineRecord){.name = (char *)job->pipeline}, error))))
        return false;
    PipelineRecord *record = &pipeline->state->pipeline;
    if (record->source_identity && !g_str_equal(record->source_identity, job->source_identity))
        log_warning("EXTRACT %s had another database before; `lockstep teardown SOURCE` removes "
                    "what it left there",
                    extractor->name);
    record->prepared = record->source_epoch = 0;
    state_set_text(&record->source_identity, job->source_identity);
    state_set_text(&record->source_successor, NULL);
    state_set_text(&record->dropped, NULL);
    return state_save(pipeline->state, NULL, error);
}

static bool finish_state(Extractor *extractor, Csn known_at, GError **error)
{
    Job *job = extractor->pipeline.job;
    State *state = extractor->pipeline.state;
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        bool captured = route->source && extractor_wish(extractor, route->whole).rule;
        route->if_exists = baseline_find(job->baseline, route->whole->id)->if_exists =
            (IfExists)(captured ? ROWS_CAPTURED : ROWS_PASSED_OVER);
    }
    state->pipeline.prepared = true;
    state->pipeline.known_at = job->known_at = known_at;
    state->pipeline.last_number = job->routes->len;
    newcomers_note_excluded(job);
    state_set_layout(state, job);
    extractor_record_plan(extractor);
    return extractor_save_record(extractor, error) && keeper_save(state, job, true, error);
}

/* Starts afresh on the source: now, or with `back` at that CSN, or failing one at that time. */
static bool try_prepare(Extractor *extractor, const GroupRecord *back, GError **error)
{
    ExtractRecord *record = &extractor->record;
    extractor_forget(extractor);
    Job *job = extractor->pipeline.job;
    g_autoptr(Connection) source = job_open_source(job, extractor->stop, error);
    if (!source || !preflight(extractor, source, error))
        return false;
    if (record->started) {
        g_autoptr(GError) cause = NULL;
        if (!extractor_read_captured(extractor, &cause)) {
            error_set(error, ERROR_FAILED, "%s", cause->message);
            return error_hint(error, "DELETE EXTRACT %s, and add it again with a new trail",
                              extractor->name);
        }
        source->known_at = extractor->captured;
    }
    const SourceOps *ops = source->driver->source;
    g_auto(Arena) arena = {0};
    LogPosition start;
    if (!begin_state(extractor, error) ||
        !ops->prepare(source, job->pipeline, job->routes, &arena, &start, error) ||
        !watch_check(job, source, error))
        return false;
    Csn known_at = start.csn;
    record->prepared_at = g_get_real_time();
    if (back) {
        bool by_time = back->begin == BEGIN_TIME;
        record->prepared_at = by_time ? (json_int_t)back->begin_time : 0;
        if (!ops->go_back(source, by_time ? 0 : MIN(back->begin_csn - 1, start.csn),
                          record->prepared_at, &arena, &start, error))
            return false;
    }
    record->skip_to = (json_int_t)start.csn;
    record->skip_before = 0;
    if (!record->started)
        extractor_set_trail(extractor, extractor_private_trail(extractor));
    return (record->started || trail_remove(extractor->own->trail, error)) &&
           continue_trail(extractor, extractor->own->trail, &start, error) &&
           finish_state(extractor, known_at, error);
}

static bool prepare(Extractor *extractor, const GroupRecord *back, GError **error)
{
    enum {
        ATTEMPTS = 5 /* against locks and changes of schema; a console must not wait for ever */
    };
    g_autoptr(GError) cause = NULL;
    Backoff backoff = {0};
    for (int attempt = 1; !try_prepare(extractor, back, &cause); attempt++) {
        bool connected = extractor->pipeline.job->routes != NULL;
        if (error_is(cause, ERROR_SCHEMA))
            cause->code = ERROR_RETRY;
        if (error_is(cause, ERROR_GAP))
            cause->code = ERROR_FAILED;
        if (!connected || attempt == ATTEMPTS || !backoff_retry(&backoff, extractor->stop, &cause))
            return error_pass(error, &cause);
    }
    return true;
}

static bool fail_too_late(const Extractor *extractor, const GroupRecord *group, GError **error)
{
    g_autofree char *place = group->begin == BEGIN_TIME
                                 ? g_strdup(local_time((int64_t)group->begin_time).text)
                                 : g_strdup_printf("SCN %" G_GUINT64_FORMAT, group->begin_csn);
    error_set(error, ERROR_FAILED, "EXTRACT %s cannot begin at %s: %s", extractor->name, place,
              extractor->record.started
                  ? "its trail already has later changes"
                  : "the source keeps changes for it only from when it is registered or added");
    return error_hint(error, "ALTER EXTRACT %s, BEGIN NOW begins it without the changes in between",
                      extractor->name);
}

/* Whether what the source keeps for it includes that place. */
static bool reaches(Extractor *extractor, const GroupRecord *group, const GroupStatus *last,
                    bool *reached, GError **error)
{
    const ExtractRecord *record = &extractor->record;
    *reached = false;
    if (!extractor_is_prepared(extractor))
        return true;
    if (!extractor_read_captured(extractor, error))
        return false;
    *reached = group->begin == BEGIN_CSN
                   ? group->begin_csn >= extractor->captured
                   : record->prepared_at &&
                         group->begin_time >=
                             MAX((uint64_t)record->prepared_at, record->started ? last->time : 0);
    return true;
}

bool extractor_place(Extractor *extractor, const GroupRecord *group, const GroupStatus *last,
                     GError **error)
{
    ExtractRecord *record = &extractor->record;
    if (extractor_is_prepared(extractor) && record->placed == (json_int_t)group->placed + 1)
        return true;
    if (record->started && !extractor_is_prepared(extractor)) {
        error_set(error, ERROR_FAILED, "EXTRACT %s is no longer registered with its source",
                  extractor->name);
        return error_hint(error, "ALTER EXTRACT %s, BEGIN NOW goes on without the changes since",
                          extractor->name);
    }
    bool reached = false, named = group->begin == BEGIN_TIME || group->begin == BEGIN_CSN;
    if (named && !reaches(extractor, group, last, &reached, error))
        return false;
    bool future = group->begin == BEGIN_TIME && (int64_t)group->begin_time > g_get_real_time();
    bool goes_back = named && !future && !record->started &&
                     extractor->pipeline.job->source_driver->source->go_back;
    if (named && !reached && !future && !goes_back)
        return fail_too_late(extractor, group, error);
    bool prepares = !extractor_is_prepared(extractor) || (goes_back && !reached);
    if ((prepares && !prepare(extractor, goes_back ? group : NULL, error)) ||
        !extractor_read_captured(extractor, error))
        return false;
    record->skip_to = (json_int_t)MAX(extractor->captured,
                                      group->begin == BEGIN_CSN ? MAX(group->begin_csn, 1) - 1 : 0);
    record->skip_before = group->begin == BEGIN_TIME ? (json_int_t)group->begin_time : 0;
    record->placed = (json_int_t)group->placed + 1;
    return extractor_save_record(extractor, error);
}

static bool place_now(Extractor *extractor, const GroupRecord *group, GError **error)
{
    bool registered = extractor_is_prepared(extractor) && !extractor->record.placed;
    if ((!registered || group->placed) && !prepare(extractor, NULL, error))
        return false;
    extractor->record.placed = (json_int_t)group->placed + 1;
    return extractor_save_record(extractor, error);
}

bool extract_place(const Home *home, const GroupRecord *group, bool now, const Endpoint *login,
                   Stop *stop, GError **error)
{
    g_autoptr(Extractor) extractor = extractor_open_stopped(home, group->name, login, stop, error);
    g_autoptr(Registry) registry = extractor ? registry_open(home, error) : NULL;
    g_auto(GroupStatus) last = {0};
    return registry && registry_status(registry, group, &last, error) &&
           ((now ? place_now(extractor, group, error)
                 : extractor_place(extractor, group, &last, error)) ||
            extractor_explain(extractor, error));
}

bool extract_register(const Home *home, const char *name, const Endpoint *login, Csn *csn,
                      Stop *stop, GError **error)
{
    g_autoptr(Extractor) extractor = extractor_open_stopped(home, name, login, stop, error);
    if (!extractor)
        return false;
    if (!extractor_is_prepared(extractor)) {
        extractor->record.placed = 0;
        if (!prepare(extractor, NULL, error))
            return extractor_explain(extractor, error);
    }
    *csn = extractor->record.skip_to;
    return true;
}

bool extractor_settle(Extractor *extractor, GError **error)
{
    Job *job = extractor->pipeline.job;
    g_autoptr(Connection) source = job_open_source(job, extractor->stop, error);
    if (!source || !extractor_read_captured(extractor, error) ||
        !extractor_plan(extractor, source, error))
        return false;
    g_autoptr(GHashTable) published = NULL;
    do {
        g_autoptr(GPtrArray) news = strings_new();
        if (!pipeline_revise(&extractor->pipeline, source, NULL, published, news, error))
            return false;
        extractor_record_plan(extractor);
        if (!extractor_save_record(extractor, error) || !extractor_mark_whole(extractor, error))
            return false;
        extractor->pipeline.checked = true;
        g_clear_pointer(&published, g_hash_table_unref);
        if (source->driver->source->publish && !(published = newcomers_publish(job, source, error)))
            return false;
    } while (newcomers_await_publishing(job));

    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (g_hash_table_remove(extractor->added, route->whole->label) && extractor->runs)
            log_warning("table %s is captured from CSN %" G_GUINT64_FORMAT
                        " on: load its targets as of that or later",
                        route->whole->label, route->valid_from);
    }
    return true;
}

bool extractor_fail_over(Extractor *extractor, GError **error)
{
    g_autoptr(Connection) source =
        connection_open(extractor->own->source, OPEN_READ, extractor->stop, error);
    return source && extractor_read_captured(extractor, error) &&
           extractor_plan(extractor, source, error) && failover_run(&extractor->pipeline, error);
}

static bool tear_down(Extractor *extractor, GError **error)
{
    enum {
        ATTEMPTS = 6 /* the server takes a moment to notice that a reader has gone */
    };
    const PipelineRecord *record = &extractor->pipeline.state->pipeline;
    g_autoptr(GPtrArray) actions = strings_new();
    g_autoptr(GError) cause = NULL;
    Backoff backoff = {0};
    for (int attempt = 1;; attempt++) {
        g_autoptr(Connection) source =
            connection_open(extractor->own->source, OPEN_READ, extractor->stop, error);
        if (!source)
            return error_hint(error, "if that database is gone for good, remove the folder %s",
                              extractor->own->path);
        if (source->driver->source->teardown(source, record->name, false, actions, &cause)) {
            if (g_strcmp0(record->source_successor ?: record->source_identity, source->identity))
                log_warning("EXTRACT %s began with another database than %s; `lockstep teardown "
                            "SOURCE` removes what it left there",
                            extractor->name, source->endpoint->url);
            return true;
        }
        if (attempt == ATTEMPTS || !backoff_retry(&backoff, extractor->stop, &cause))
            return error_pass(error, &cause);
    }
}

bool extract_unregister(const Home *home, const char *name, const Endpoint *login, Stop *stop,
                        GError **error)
{
    g_autoptr(Extractor) extractor = extractor_open_stopped(home, name, login, stop, error);
    if (!extractor)
        return false;
    State *state = extractor->pipeline.state;
    if (!state || !state->pipeline.source_identity)
        return true;
    state->pipeline.prepared = false;
    if (!tear_down(extractor, error))
        return extractor_explain(extractor, error);
    state_set_text(&state->pipeline.source_identity, NULL);
    return state_save(state, NULL, error);
}

static void remove_folder(const char *path)
{
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *entry = g_build_filename(path, name, NULL);
        if (unlink(entry) != 0)
            remove_folder(entry);
    }
    rmdir(path);
}

bool extractor_remove(const Home *home, const GroupRecord *group, Stop *stop, GError **error)
{
    g_autoptr(Extractor) known = extractor_read(home, group->name, stop, error);
    if (!known)
        return false;
    if (known->pipeline.state && known->pipeline.state->pipeline.source_identity) {
        g_autoptr(Extractor) extractor = extractor_open_held(home, group, stop, error);
        if (!extractor || !tear_down(extractor, error))
            return extractor_explain(known, error);
    }
    g_autofree char *trail = home_file(home, extractor_private_trail(known));
    g_autofree char *folder = g_path_get_dirname(trail);
    remove_folder(folder);
    remove_folder(known->own->path);
    return true;
}
