#include "engine/files/transport.h"

#include "base/log.h"
#include "engine/apply/cascade.h"
#include "engine/files/export.h"
#include "engine/past/past.h"
#include "engine/revise/watch.h"
#include "trail/trail.h"

enum {
    NAMES_SHOWN = 10
};

#define EXPORT_FIRST "run `lockstep sync --load-via export` first, and import what that writes"

/* The export's entry, if it has the route's rows as they are wanted now. */
static const ExportTable *find_current(const Export *export, const char *pipeline,
                                       const Route *route)
{
    const ExportTable *entry = export ? export_find(export, route->whole) : NULL;
    if (!entry || !entry->stored || entry->cut < route->valid_from ||
        entry->table->filter != route->source->filter ||
        (past_asked(route) && entry->cut != route->as_of) ||
        (export->pipeline == intern(pipeline) && entry->edition != route->edition))
        return NULL;
    for (unsigned i = 0; i < route->source->column_count; i++) {
        const Column *column = &route->source->columns[i];
        int position = table_find_column(entry->stored, column->name);
        if (position < 0 || entry->stored->columns[position].type != column->type)
            return NULL;
    }
    return entry;
}

/* NULL if the pipeline has exported nothing. */
static Export *read_remembered(const Job *origin)
{
    Export *export = export_read_manifest(origin->options.export_record, "", NULL);
    if (export && export->pipeline != intern(origin->pipeline))
        g_clear_pointer(&export, export_free);
    return export;
}

/* Adds to the set of routes those that cascades tie to them, which must share their cut. */
static void add_tied(Job *job, GHashTable *routes)
{
    g_autofree bool *late = g_new0(bool, job->routes->len + 1);
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        late[i] = route->late;
        route->late = g_hash_table_contains(routes, route);
    }
    cascades_spread_lateness(job);
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        if (route->late)
            g_hash_table_add(routes, route);
        route->late = late[i];
    }
}

/* Keeps in the new manifest the earlier tables that are still there, or still awaited. */
static void carry_over(Export *export, const Export *earlier, GHashTable *awaited)
{
    g_autoptr(GHashTable) labels = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < export->tables->len; i++)
        g_hash_table_add(labels, (char *)((ExportTable *)export->tables->pdata[i])->table->label);
    for (unsigned i = 0; earlier && i < earlier->tables->len; i++) {
        const ExportTable *old = earlier->tables->pdata[i];
        if (!old->stored || export_find(export, old->table) ||
            g_hash_table_contains(labels, old->table->label) ||
            !(g_hash_table_contains(awaited, old) || export_has_files(export, old)))
            continue;
        ExportTable *entry = export_add_table(export, old->table, true, old->cut);
        entry->edition = old->edition;
        g_array_append_vals(entry->files, old->files->data, old->files->len);
    }
}

static bool write_missing(Job *job, Job *origin, GHashTable *missing, const Export *earlier,
                          GHashTable *awaited, ExportWriter *writer, Csn reach, Stop *parent,
                          GError **error)
{
    g_autoptr(GPtrArray) routes = g_ptr_array_new(), tables = g_ptr_array_new();
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        if (g_hash_table_contains(missing, route))
            g_ptr_array_add(tables, route->source);
        if (g_hash_table_contains(missing, route) || route->structure_only)
            g_ptr_array_add(routes, route);
    }
    g_autoptr(Stop) stop = stop_new(parent);
    g_autoptr(Connection) leader = job_open_source(origin, stop, error);
    Csn cut;
    if (leader)
        leader->readers = job->options.jobs;
    if (!leader || !leader->driver->snapshot->begin(leader, tables, &cut, error) ||
        (job == origin && !past_gather_asked(job, routes, reach, cut, stop, error)))
        return false;
    /* Statements are kept for a plain `import`, which needs all tables of one moment. */
    bool whole = job == origin && routes->len == job->routes->len && !job->past;
    g_autoptr(Export) export =
        export_plan(origin, routes, leader, cut, job->options.dump_dir, FORMAT_DUMP, whole, error);
    g_autoptr(Connection) now = export ? job_open_source(origin, stop, error) : NULL;
    if (!now || !watch_check(origin, now, error))
        return false;
    g_clear_pointer(&now, connection_close);
    if (!whole)
        carry_over(export, earlier, awaited);
    if (!export_write(job, routes, g_steal_pointer(&leader), export, writer, error) ||
        !export_write_manifest(export, job->options.export_record, error))
        return false;
    log_info("exported %u table%s to %s at SCN %" G_GUINT64_FORMAT, tables->len,
             tables->len == 1 ? "" : "s", job->options.dump_dir, cut);
    return true;
}

/* `reach` is the CSN after which the trail has all changes. */
static bool export_routes(Job *job, Job *origin, const GPtrArray *routes, Csn reach, Stop *stop,
                          GError **error)
{
    const char *folder = job->options.dump_dir;
    g_autoptr(ExportWriter) writer = export_writer_new(folder, error);
    if (!writer)
        return false;
    const Export *earlier = export_writer_earlier(writer);
    if (earlier && earlier->pipeline != intern(origin->pipeline)) {
        error_set(error, ERROR_FAILED, "%s holds an export that is not this pipeline's", folder);
        return error_hint(error, "empty it, or give another --dump-dir");
    }
    g_autoptr(Export) remembered = read_remembered(origin);
    if (!earlier || (remembered && export_cut(remembered) > export_cut(earlier)))
        earlier = remembered;
    else if ((!remembered || remembered->id != earlier->id) &&
             !export_write_manifest(earlier, job->options.export_record, error))
        return false;

    bool shared = job->options.load_via == VIA_SHARED;
    g_autoptr(GHashTable) missing = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) awaited = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < routes->len; i++) {
        Route *route = routes->pdata[i];
        const ExportTable *entry = find_current(earlier, origin->pipeline, route);
        if (!entry || entry->cut < reach ||
            (shared && (earlier == remembered || !export_has_files(earlier, entry)))) {
            g_hash_table_add(missing, route);
            continue;
        }
        g_hash_table_add(awaited, (ExportTable *)entry);
        route->progress->rows = export_table_rows(entry);
        route->progress->state = TABLE_EXPORTED;
    }
    add_tied(job, missing);
    unsigned count = g_hash_table_size(awaited);
    if (count && !shared)
        log_info("%u table%s exported earlier; `lockstep reload` has one exported again", count,
                 count == 1 ? " was" : "s were");
    bool ok = !g_hash_table_size(missing) ||
              write_missing(job, origin, missing, earlier, awaited, writer, reach, stop, error);
    g_clear_pointer(&job->past, past_free);
    return ok;
}

bool transport_export(Job *job, Stop *stop, GError **error)
{
    g_autoptr(GPtrArray) routes = g_ptr_array_new();
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        if (route->source && route->progress->state < TABLE_LOADED)
            g_ptr_array_add(routes, route);
    }
    if (!routes->len) {
        log_info("the target has every table, so there is nothing to export");
        return true;
    }
    /* The trail is kept for these tables, however far the others are applied. */
    g_mutex_lock(&job->progress->lock);
    job->progress->late_file = job->progress->late_file ?: job->progress->flushed.file + 1;
    g_mutex_unlock(&job->progress->lock);
    Position oldest;
    return trail_start(job->options.trail, 0, &oldest, error) &&
           export_routes(job, job, routes, oldest.csn, stop, error);
}

static bool check_source(const Job *job, const Export *export, GError **error)
{
    if (strcmp(export->identity, job->source_identity) == 0)
        return true;
    error_set(error, ERROR_FAILED, "the export in %s is of another source than %s", export->folder,
              job->source->url);
    return error_hint(error, "give the --dump-dir with this pipeline's export");
}

void transport_check(const Job *job, bool prepared, Report *report)
{
    const JobOptions *options = &job->options;
    g_autoptr(GError) fault = NULL;
    g_autoptr(Export) export =
        options->load_via > VIA_LINK ? export_open(options->dump_dir, &fault) : NULL;
    if (options->load_via != VIA_IMPORT) {
        if (export && export->pipeline != intern(job->pipeline))
            problem_fix(report_problem(report, "%s holds an export that is not this pipeline's",
                                       export->folder),
                        "empty it, or give another --dump-dir");
    } else if (!export || !check_source(job, export, &fault)) {
        g_auto(GStrv) parts = g_strsplit(fault->message, "\nhint: ", 2);
        problem_fix(report_problem(report, "%s", parts[0]), "%s", parts[1] ?: EXPORT_FIRST);
    } else if (!prepared) {
        problem_fix(report_problem(report,
                                   "this home has no trail that reaches back to the export in %s",
                                   export->folder),
                    "use the --home that exported it; or " EXPORT_FIRST);
    }
}

/* Fills the set with the routes that the export cannot serve. */
static bool find_unserved(const Job *origin, const GPtrArray *routes, const Export *export,
                          const Export *remembered, Csn reach, GHashTable *unserved, GError **error)
{
    for (unsigned i = 0; i < routes->len; i++) {
        Route *route = routes->pdata[i];
        const ExportTable *entry = find_current(export, origin->pipeline, route);
        const ExportTable *known = find_current(remembered, origin->pipeline, route);
        if (entry && entry->cut >= reach)
            continue;
        if (entry) {
            error_set(error, ERROR_FAILED,
                      "table %s was exported %s, and the trail does not reach back to that",
                      route->whole->label, entry->cut ? "too early" : "without an SCN");
            return error_hint(error, EXPORT_FIRST);
        }
        if (known && known->cut >= reach) {
            error_set(error, ERROR_FAILED, "%s lacks the last export of table %s",
                      origin->options.dump_dir, route->whole->label);
            return error_hint(error, "bring its files there, with their " EXPORT_MANIFEST);
        }
        g_hash_table_add(unserved, route);
    }
    return true;
}

bool transport_fetch(Job *job, Job *origin, const GPtrArray *routes, const Ledger *ledger,
                     Export **files, Stop *stop, GError **error)
{
    const JobOptions *options = &job->options;
    if (options->awaits_files && routes->len) {
        error_set(error, ERROR_FAILED,
                  "this pipeline loads through files, and table %s awaits them",
                  ((const Route *)routes->pdata[0])->whole->label);
        return error_hint(error, "run `lockstep sync` with `--load-via import --dump-dir DIR` once "
                                 "they are there, with `--load-via export --dump-dir DIR` to go on "
                                 "capturing, or with `--load-via link` to do without them");
    }
    if (options->load_via <= VIA_LINK || !routes->len)
        return true;
    Position oldest;
    if (!trail_start(options->trail, ledger->position.file, &oldest, error))
        return false;
    Csn reach = MAX(oldest.csn, ledger->position.csn);
    if (options->load_via == VIA_SHARED && !export_routes(job, origin, routes, reach, stop, error))
        return false;

    /* A table that is new to a running pipeline does not stop it for want of an old folder. */
    g_autofree char *manifest = g_build_filename(options->dump_dir, EXPORT_MANIFEST, NULL);
    bool opens = job == origin || g_file_test(manifest, G_FILE_TEST_EXISTS);
    g_autoptr(Export) export = opens ? export_open(options->dump_dir, error) : NULL;
    g_autoptr(Export) remembered = read_remembered(origin);
    g_autoptr(GHashTable) unserved = g_hash_table_new(NULL, NULL);
    if ((opens && (!export || !check_source(origin, export, error))) ||
        !find_unserved(origin, routes, export, remembered, reach, unserved, error))
        return false;
    add_tied(job, unserved);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        route->progress->rows = route->progress->bytes = 0;
        route->progress->state = TABLE_WAITING;
        if (!g_hash_table_contains(unserved, route)) {
            if (!export_check_files(export, export_find(export, route->whole), stop, error))
                return false;
            continue;
        }
        g_ptr_array_add(names, (char *)route->whole->label);
        if (export)
            g_hash_table_remove(export->by_id, &route->whole->id);
    }
    g_autofree char *summary = strings_summary(names, NAMES_SHOWN);
    if (names->len)
        log_warning("loading straight from the source what is new or has changed since the "
                    "export: %s",
                    summary);
    *files = g_steal_pointer(&export);
    return true;
}

Position transport_late_start(const Job *job, Position applied)
{
    uint32_t kept = job->progress->late_file;
    bool imports = job->options.load_via == VIA_IMPORT;
    Position start;
    if (!trail_start(job->options.trail, imports && kept ? kept - 1 : applied.file, &start, NULL))
        return applied;
    /* A power cut can take back the home's record of `applied`, but not the purge that it allowed.
     */
    return imports || start.file > applied.file ? start : applied;
}
