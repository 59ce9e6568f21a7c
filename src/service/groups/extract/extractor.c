#include "service/groups/extract/extractor.h"

#include <unistd.h>

#include "base/file.h"
#include "base/format.h"
#include "service/groups/registry_parts.h"
#include "service/login.h"
#include "service/run/keeper.h"

#define RECORD_FILE "extract.json"
#define RECORD_FORMAT 1
#define RECORD_SHAPE "{ss ss sI sI sI sI sI sI sI sI sb sO sO}"
/* clang-format off */
#define RECORD_FIELDS(of, record) \
    "trail", of(record)->trail, "url", of(record)->url, "placed", of(record)->placed, \
    "rollovers", of(record)->rollovers, "prepared_at", of(record)->prepared_at, \
    "skip_to", of(record)->skip_to, "skip_before", of(record)->skip_before, \
    "told", of(record)->told, "telling", of(record)->telling, \
    "telling_after", of(record)->telling_after, \
    "started", of(record)->started, "tables", of(record)->tables, \
    "exclusions", of(record)->exclusions
/* clang-format on */

bool extractor_save_record(const Extractor *extractor, GError **error)
{
    g_autoptr(json_t) json = json_pack(RECORD_SHAPE, RECORD_FIELDS(, &extractor->record));
    json_object_set_new(json, "format", json_integer(RECORD_FORMAT));
    g_autofree char *path = home_file(extractor->own, RECORD_FILE);
    g_autofree char *text = json ? json_dumps(json, JSON_INDENT(1)) : NULL;
    return text ? file_replace(path, text, error)
                : error_set(error, ERROR_FAILED, "the trail's path and the URL must be UTF-8");
}

static bool read_record(Extractor *extractor, GError **error)
{
    ExtractRecord *record = &extractor->record;
    g_autofree char *path = home_file(extractor->own, RECORD_FILE);
    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        *record = (ExtractRecord){extractor_private_trail(extractor), "", .tables = json_array(),
                                  .exclusions = json_array()};
        return true;
    }
    json_error_t fault;
    g_autoptr(json_t) json = json_load_file(path, 0, &fault);
    if (!format_check(path, json_integer_value(json_object_get(json, "format")), RECORD_FORMAT,
                      error))
        return false;
    if (!json || json_unpack_ex(json, &fault, 0, RECORD_SHAPE, RECORD_FIELDS(&, record)) != 0)
        return error_set(error, ERROR_FAILED, "cannot read %s: %s", path, fault.text);
    record->trail = intern(record->trail);
    record->url = intern(record->url);
    return true;
}

const char *extractor_private_trail(const Extractor *extractor)
{
    g_autofree char *path = g_strdup_printf("dirdat/%s.capture/lt", extractor->name);
    return intern(path);
}

void extractor_set_trail(Extractor *extractor, const char *path)
{
    extractor->record.trail = intern(path);
    g_free(extractor->own->trail);
    extractor->own->trail = home_file(extractor->home, path);
}

bool extractor_is_prepared(const Extractor *extractor)
{
    return extractor->pipeline.state && extractor->pipeline.state->pipeline.prepared;
}

static void take_job(Extractor *extractor, Job *job)
{
    g_clear_pointer(&extractor->pipeline.job, job_free);
    extractor->pipeline.job = job;
    job->options.captures_only = true;
    if (job->source)
        job->source_driver = job->target_driver = driver_for_endpoint(job->source, NULL);
}

void extractor_forget(Extractor *extractor)
{
    const State *state = extractor->pipeline.state;
    Job *job = job_new(extractor->own->source, NULL, NULL, extractor->stop);
    job->pipeline = state ? intern(state->pipeline.name) : pipeline_new_name();
    take_job(extractor, job);
}

static Extractor *extractor_new(const Home *home, const char *name, Stop *stop)
{
    Extractor *extractor = g_new(Extractor, 1);
    g_autofree char *upper = g_ascii_strup(name, -1);
    g_autofree char *folder = g_build_filename(home->path, "dirchk", upper, NULL);
    *extractor =
        (Extractor){home,       intern(upper),           .stop = stop,
                    .lock = -1, .own = home_new(folder), .added = g_hash_table_new(NULL, NULL)};
    extractor->pipeline = (Pipeline){.home = extractor->own,
                                     .request = &extractor->request,
                                     .review = extractor_review,
                                     .reviewer = extractor};
    return extractor;
}

static bool read_home(Extractor *extractor, GError **error)
{
    Pipeline *pipeline = &extractor->pipeline;
    if (!read_record(extractor, error))
        return false;
    extractor_set_trail(extractor, extractor->record.trail);
    return !home_has_pipeline(extractor->own) ||
           (pipeline->state = state_open(extractor->own, error));
}

static bool make_job(Extractor *extractor, GError **error)
{
    const State *state = extractor->pipeline.state;
    if (!extractor_is_prepared(extractor)) {
        extractor_forget(extractor);
        return true;
    }
    take_job(extractor, state_job(state, extractor->own, extractor->stop));
    keeper_restore(state, extractor->pipeline.job);
    return state_read_layout(state, extractor->pipeline.job, error);
}

static bool set_source(Extractor *extractor, const Endpoint *database, GError **error)
{
    if (!database) {
        error_set(error, ERROR_FAILED, "nothing names the database of EXTRACT %s", extractor->name);
        return error_hint(error, "put SOURCEDB and a URL in its parameter file, or DATABASE and a "
                                 "URL in GLOBALS");
    }
    const Driver *driver = driver_for_endpoint(database, error);
    extractor->own->source = endpoint_copy(database);
    return driver &&
           (driver->source || error_set(error, ERROR_FAILED,
                                        "%s has no log that an Extract can read", database->url));
}

Extractor *extractor_open(const GroupRun *run, GError **error)
{
    g_autoptr(Extractor) extractor = extractor_new(run->home, run->record->name, run->stop);
    extractor->parameters = run->parameters;
    extractor->runs = true;
    return read_home(extractor, error) && set_source(extractor, run->database, error) &&
                   make_job(extractor, error)
               ? g_steal_pointer(&extractor)
               : NULL;
}

static bool find_source(Extractor *extractor, const Endpoint *login, GError **error)
{
    const Endpoint *named = extractor->own_setup ? extractor->own_setup->database : NULL;
    g_autoptr(Endpoint) other = NULL;
    if (!named && !login && !login_find(extractor->home, &(Login){0}, &other, error))
        return false;
    if (!named && !login && !other && *extractor->record.url)
        other = endpoint_parse(extractor->record.url, NULL);
    return set_source(extractor, named ?: login ?: other, error);
}

static Extractor *open_held(const Home *home, const GroupRecord *group, int lock,
                            const Endpoint *login, Stop *stop, GError **error)
{
    g_autoptr(Extractor) extractor = extractor_new(home, group->name, stop);
    extractor->lock = lock;
    if ((extractor->own_setup = group_setup_read(home, group, NULL)))
        extractor->parameters = extractor->own_setup->parameters;
    return read_home(extractor, error) && find_source(extractor, login, error) &&
                   make_job(extractor, error)
               ? g_steal_pointer(&extractor)
               : NULL;
}

Extractor *extractor_open_held(const Home *home, const GroupRecord *group, Stop *stop,
                               GError **error)
{
    return open_held(home, group, -1, NULL, stop, error);
}

Extractor *extractor_open_stopped(const Home *home, const char *name, const Endpoint *login,
                                  Stop *stop, GError **error)
{
    g_autoptr(Registry) registry = registry_open(home, error);
    g_auto(GroupRecord) group = {0};
    if (!registry)
        return NULL;
    if (!registry_find(registry, name, &group, NULL))
        group.name = g_ascii_strup(name, -1);
    if (group.kind != GROUP_EXTRACT || group.input != INPUT_LOG) {
        error_set(error, ERROR_FAILED, "%s %s does not read a database's log",
                  group_kind_name(&group), group.name);
        return NULL;
    }
    g_autofree char *folder = home_file(home, "dirchk");
    int lock =
        (group.of_sync || group_check_name(group.name, error)) && file_make_folder(folder, error)
            ? registry_hold(registry, &group, error)
            : -1;
    return lock < 0 ? NULL : open_held(home, &group, lock, login, stop, error);
}

Extractor *extractor_read(const Home *home, const char *name, Stop *stop, GError **error)
{
    g_autoptr(Extractor) extractor = extractor_new(home, name, stop);
    return read_home(extractor, error) && make_job(extractor, error) ? g_steal_pointer(&extractor)
                                                                     : NULL;
}

void extractor_free(Extractor *extractor)
{
    if (!extractor)
        return;
    g_clear_pointer(&extractor->pipeline.job, job_free);
    g_clear_pointer(&extractor->rules, matcher_free);
    state_free(extractor->pipeline.state);
    json_decref(extractor->record.tables);
    json_decref(extractor->record.exclusions);
    g_hash_table_unref(extractor->added);
    group_setup_free(extractor->own_setup);
    home_free(extractor->own);
    if (extractor->lock >= 0)
        close(extractor->lock);
    g_free(extractor);
}

char *extractor_reword(const char *message)
{
    static const char *const words[][2] = {
        {"--exclude-table", "TABLEEXCLUDE"},
        {"`lockstep remove-table`", "TABLEEXCLUDE"},
        {"`lockstep teardown`", "DELETE EXTRACT"},
        {"`sync` or `teardown` runs", "it is started or deleted"},
        {"`lockstep sync --recover` must load again", "the targets must be loaded again"},
        {"the pipeline may have to load again", "the targets may have to be loaded again"},
        {"run `lockstep sync`", "START it"},
        {"`lockstep sync`", "the Extract"},
        {"this pipeline", "this Extract"},
        {"the pipeline", "the Extract"},
    };
    g_autoptr(GRegex) foreign = g_regex_new("\nhint: .*(--home|--recover).*", G_REGEX_RAW, 0, NULL);
    g_autofree char *kept = g_regex_replace_literal(foreign, message, -1, 0, "", 0, NULL);
    GString *text = g_string_new(kept);
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        g_string_replace(text, words[i][0], words[i][1], 0);
    return g_string_free(text, FALSE);
}

bool extractor_explain(const Extractor *extractor, GError **error)
{
    g_autofree char *message = (*error)->message;
    (*error)->message = extractor_reword(message);
    if (error_is(*error, ERROR_GAP) || strstr((*error)->message, "is not the database that"))
        error_hint(error,
                   "if the database is the right one, changes are gone for good: run ALTER "
                   "EXTRACT %s, BEGIN NOW, start it, and load the targets again",
                   extractor->name);
    return false;
}
