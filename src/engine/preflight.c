#include "engine/preflight.h"

#include "engine/files/export.h"
#include "engine/files/import.h"
#include "engine/files/transport.h"
#include "engine/filter/filter.h"
#include "engine/preflight_columns.h"
#include "engine/publish/publish.h"

enum {
    NAMES_SHOWN = 10
};

typedef struct {
    Job *job;
    Connection *source, *target;
    Report *report;
    GPtrArray *written; /* the routes, but for those that another import has dealt with */
} Preflight;

/* Without an index on the key, each change would read the whole table. */
static void check_key(const Preflight *preflight, const Route *route)
{
    const Table *source = route->source, *existing = route->existing;
    for (unsigned i = 0; i < existing->indexes->len; i++) {
        const Index *index = existing->indexes->pdata[i];
        unsigned covered = 0;
        for (unsigned j = 0; j < index->columns->len; j++) {
            int column = job_find_column(preflight->job, source, index->columns->pdata[j]);
            covered += column >= 0 && table_is_key(source, column);
        }
        if (index->plain && index->unique && covered == index->columns->len)
            return;
    }
    bool rowid_key = existing->key_count == 1 && source->key_count == 1 &&
                     job_find_column(preflight->job, existing,
                                     source->columns[source->key[0]].name) == (int)existing->key[0];
    if (source->key_count && job_is_pipeline(preflight->job) && !rowid_key)
        strings_add(preflight->report->notes,
                    "table %s on the target has no unique index on the source's key: updates and "
                    "deletes may be slow",
                    existing->label);
}

/* Dropping may take along only what the source's schema will bring back. */
static bool check_dependents(const Preflight *preflight, GError **error)
{
    const Job *job = preflight->job;
    g_autoptr(GPtrArray) dropped = g_ptr_array_new(), originals = g_ptr_array_new();
    bool whole_schema =
        job->source_driver == job->target_driver && job->routes->len == job->catalog->tables->len;
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        whole_schema &= route->create && !route_renames(route) &&
                        route->selected->column_count == route->whole->column_count &&
                        (!route->structure_only || route->whole->partitioned);
        if (route->create && route->existing) {
            g_ptr_array_add(dropped, route->existing);
            g_ptr_array_add(originals, route->whole);
        }
    }
    g_autoptr(GPtrArray) lost = strings_new(), restored = strings_new();
    if (dropped->len &&
        (!job->target_driver->catalog->dependents(preflight->target, dropped, lost, error) ||
         (whole_schema && !preflight->source->driver->catalog->dependents(
                              preflight->source, originals, restored, error))))
        return false;
    for (unsigned i = 0; i < lost->len; i++)
        if (!strings_contain(restored, lost->pdata[i]))
            problem_fix(report_problem(preflight->report,
                                       "replacing the target's tables would also drop %s",
                                       (const char *)lost->pdata[i]),
                        "drop it yourself first, or use --if-exists truncate");
    return true;
}

static bool decide_route(const Preflight *preflight, Route *route, GPtrArray *full, GError **error)
{
    const JobOptions *options = &preflight->job->options;
    bool replace = options->if_exists == IF_EXISTS_REPLACE &&
                   (!route->structure_only || route->whole->partitioned);
    bool adopt = options->if_exists == IF_EXISTS_ADOPT;
    route->create = !options->without_schema && !adopt && (!route->existing || replace);
    if (route->create && !route->structure_only)
        preflight_new_columns(preflight->job, preflight->report, route);
    if (route->create || route->structure_only || options->without_data)
        return true;
    if (!route->existing) {
        problem_fix(report_problem(preflight->report, "the target has no table %s for %s",
                                   route->target_name, route->whole->label),
                    "create it first%s", adopt ? "" : ", or leave out --data-only");
        return true;
    }
    preflight_existing_columns(preflight->job, preflight->report, route);
    check_key(preflight, route);
    bool holds = false;
    if (options->if_exists == IF_EXISTS_FAIL && !options->trusts_rows &&
        !preflight->target->driver->catalog->holds_rows(preflight->target, route->existing, &holds,
                                                        error))
        return false;
    if (holds)
        strings_add(full, "%s", route->existing->label);
    return true;
}

/* For a pipeline that has taken the target over. `entry` may be NULL. */
static void check_claimed_route(const Preflight *preflight, const Route *route,
                                const LedgerTable *entry)
{
    const Job *job = preflight->job;
    if (job->plan->replicat->amended && !route->structure_only && entry && route->existing) {
        preflight_new_columns(job, preflight->report, route);
        if (!route->create || entry->loaded || !job->target_driver->schema->alter_column)
            preflight_new_types(job, preflight->report, route);
    }
    if (!entry && !route->structure_only && !route->edition)
        problem_fix(report_problem(preflight->report,
                                   "the pipeline did not begin with a target table %s",
                                   route->target_name),
                    "undo the edit to the parameter files");
}

static bool decide_routes(const Preflight *preflight, const Ledger *ledger, GError **error)
{
    const Job *job = preflight->job;
    g_autoptr(GPtrArray) full = strings_new(), taken = strings_new();
    const char *rival = NULL;
    g_autoptr(GHashTable) imported =
        import_find_adoptable(job, preflight->target, ledger, preflight->report, error);
    if (!imported)
        return false;
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        const LedgerTable *entry =
            ledger_numbered(ledger, route->number) ?: ledger_table(ledger, route);
        if (!job->options.import || !route->source || !g_hash_table_contains(imported, route))
            g_ptr_array_add(preflight->written, route);
        bool ours = entry && g_strcmp0(entry->pipeline, job->pipeline) == 0;
        if (entry && !ours && !route->structure_only) {
            strings_add(taken, "%s", route->target_name);
            rival = entry->pipeline;
        } else if (ledger->claimed) {
            route->create = ours && entry->created;
            check_claimed_route(preflight, route, entry);
        } else if (g_hash_table_contains(imported, route)) {
            route->create = false;
        } else if (!decide_route(preflight, route, full, error)) {
            return false;
        }
    }
    g_autofree char *full_names = strings_summary(full, NAMES_SHOWN);
    g_autofree char *taken_names = strings_summary(taken, NAMES_SHOWN);
    if (full->len)
        problem_fix(
            report_problem(preflight->report, "the target already holds rows in %s", full_names),
            "add --if-exists truncate or --if-exists replace to overwrite them, or choose "
            "another target");
    if (taken->len)
        problem_fix(report_problem(preflight->report,
                                   "another pipeline (%s) already writes these target tables: %s",
                                   rival, taken_names),
                    "use that pipeline's --home, or run `lockstep teardown` there; if the home is "
                    "lost, run `lockstep teardown SOURCE TARGET`");
    return ledger->claimed || check_dependents(preflight, error);
}

void preflight_note_limits(const Job *job, bool native, Report *report)
{
    GPtrArray *notes = report->notes;
    g_autoptr(GPtrArray) unlogged = strings_new(), generated = strings_new();
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (route->source && route->whole->unlogged)
            strings_add(unlogged, "%s", route->whole->label);
        for (unsigned j = 0; route->source && j < route->selected->column_count; j++)
            if (route->selected->columns[j].generated)
                strings_add(generated, "%s.%s", route->whole->label,
                            route->selected->columns[j].name);
    }
    const struct {
        const GPtrArray *names;
        bool applies;
        const char *text;
    } lists[] = {
        {unlogged, job_is_pipeline(job), "unlogged tables are loaded once and not followed"},
        {generated, !native, "generated columns are computed by the target, or else left out"},
        {job->catalog->unlogged_data, !job->options.without_data,
         "the contents of these are not read from the source"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        g_autofree char *names = strings_summary(lists[i].names, NAMES_SHOWN);
        if (lists[i].applies && lists[i].names->len)
            strings_add(notes, "%s: %s", lists[i].text, names);
    }
    if (job_is_pipeline(job) && !job->bypasses_triggers)
        strings_add(notes, "lockstep cannot bypass triggers on the target (on PostgreSQL, that "
                           "takes the right to set session_replication_role), so "
                           "foreign keys, triggers and rules are left out there");
}

bool preflight_check_pair(const Job *job, const Connection *source, const Connection *target,
                          GError **error)
{
    if (!source->driver->source) {
        error_set(error, ERROR_FAILED, "%s cannot be a source", source->version);
        return error_hint(error, "the source comes first: SOURCE TARGET");
    }
    if (strcmp(source->instance, target->instance) == 0) {
        error_set(error, ERROR_FAILED, "the source and the target are the same database");
        return error_hint(error, "give another database as the target");
    }
    if (job->target_identity && strcmp(job->target_identity, target->identity) != 0) {
        error_set(error, ERROR_FAILED, "%s is not the target that this pipeline began with",
                  job->target->url);
        return error_hint(error, "check the URL; for another database, use another --home");
    }
    return true;
}

static Intent intent_of(const Preflight *preflight, const Ledger *ledger)
{
    const Job *job = preflight->job;
    return (Intent){
        .routes = job->routes,
        .pipeline = job_is_pipeline(job) ? job->pipeline : NULL,
        .with_schema = !job->options.without_schema && job->options.if_exists != IF_EXISTS_ADOPT,
        .with_data = !job->options.without_data,
        .native_schema = preflight->source->origin == preflight->target->driver,
        .catalog = job->catalog,
        .source = preflight->source,
        .first = !ledger->claimed,
        .parks_triggers = job->options.parks_triggers,
        .replaces = job->options.if_exists == IF_EXISTS_REPLACE,
        .clears = !ledger->claimed && (job->options.if_exists == IF_EXISTS_TRUNCATE ||
                                       job->options.if_exists == IF_EXISTS_REPLACE),
    };
}

bool preflight_run(Job *job, Report *report, GError **error)
{
    if (job_publishes(job))
        return publish_preflight(job, report, error);
    if (job->options.load_via == VIA_EXPORT)
        transport_check(job, job->baseline, report);
    if (job->options.load_via == VIA_EXPORT || job->options.without_target)
        return export_preflight(job, report, error);
    g_autoptr(Connection) source = job_open_source(job, job->stop, error);
    g_autoptr(Connection) target =
        source ? connection_open(job->target, OPEN_INSPECT, job->stop, error) : NULL;
    g_autoptr(GPtrArray) written = g_ptr_array_new();
    Preflight preflight = {job, source, target, report, written};
    bool prepared = job->baseline != NULL;
    if (!target || !preflight_check_pair(job, source, target, error) ||
        !job_resolve(job, source, target->driver, error) || !job_find_targets(job, target, error))
        return false;
    job->source_identity = job->source_identity ?: g_strdup(source->identity);
    job->target_identity = job->target_identity ?: g_strdup(target->identity);
    job->bypasses_triggers = target->bypasses_triggers;

    g_autoptr(Ledger) ledger = ledger_read(target, job->pipeline, error);
    if (!ledger || !decide_routes(&preflight, ledger, error))
        return false;
    if (job->pipeline && source->driver->omits_cascades)
        preflight_cascades(job, report);
    if (!ledger->loaded)
        transport_check(job, prepared, report);
    Intent intent = intent_of(&preflight, ledger);
    g_clear_pointer(&job->replacing, g_ptr_array_unref);
    job->replacing = g_ptr_array_ref(report->replacing);
    if (!prepared) {
        preflight_note_limits(job, intent.native_schema, report);
        filters_check(job, report);
    }
    if (!prepared && !source->driver->source->check(source, &intent, report, error))
        return false;
    intent.routes = written;
    return target->driver->target->check(target, &intent, report, error);
}

bool preflight_passed(const Report *report, GError **error)
{
    unsigned count = report->problems->len;
    if (!count)
        return true;
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "preflight found %u problem%s, and nothing was changed", count,
                    count == 1 ? "" : "s");
    for (unsigned i = 0; i < count; i++) {
        const Problem *problem = report->problems->pdata[i];
        g_string_append_printf(text, "\n  - %s\n    fix: %s", problem->text, problem->fix);
    }
    return error_set_text(error, ERROR_FAILED, text->str);
}
