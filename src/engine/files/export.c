#include "engine/files/export.h"

#include "base/log.h"
#include "engine/filter/filter.h"
#include "engine/load/snapshot.h"
#include "engine/load/transfer.h"
#include "engine/past/past.h"
#include "engine/preflight_columns.h"
#include "engine/revise/watch.h"

enum {
    FILE_BYTES = 64 << 20, /* of rows, so that an import can share out a large table */
    NAMES_SHOWN = 10,
};

bool export_preflight(Job *job, Report *report, GError **error)
{
    bool prepared = job->baseline != NULL;
    g_autoptr(Connection) source = job_open_source(job, job->stop, error);
    const Driver *to = !source       ? NULL
                       : job->target ? driver_for_database(job->target, job->target_identity, error)
                                     : source->driver;
    if (!to || !job_resolve(job, source, to, error))
        return false;
    job->source_identity = job->source_identity ?: g_strdup(source->identity);
    if (prepared)
        return true;
    if (job->pipeline && source->driver->omits_cascades)
        preflight_cascades(job, report);
    filters_check(job, report);
    Intent intent = {.routes = job->routes,
                     .pipeline = job->pipeline,
                     .with_schema = true,
                     .with_data = true,
                     .native_schema = true,
                     .catalog = job->catalog,
                     .source = source};
    g_autofree char *unread = strings_summary(job->catalog->unlogged_data, NAMES_SHOWN);
    if (job->catalog->unlogged_data->len)
        strings_add(report->notes, "the contents of these are not read from the source: %s",
                    unread);
    return source->driver->source->check(source, &intent, report, error);
}

/* Routes that lead to the export's tables. Names for another engine mean nothing in this one. */
static GPtrArray *own_routes(const Job *job, const GPtrArray *routes, bool renamed)
{
    renamed &= job->source_driver == job->target_driver;
    GPtrArray *own = routes_new();
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        Route *copy = route_new(route->whole);
        copy->selected = table_ref(route->selected);
        copy->edition = route->edition;
        copy->structure_only = route->structure_only;
        copy->target_schema = renamed ? route->target_schema : route->whole->schema;
        copy->target_name = renamed ? route->target_name : route->whole->name;
        g_ptr_array_add(own, copy);
    }
    return own;
}

static const char *label_of(const char *schema, const char *name)
{
    g_autoptr(Table) table = table_new(schema, name, 0);
    return table->label;
}

/* The route's table under its new name, with counters that are not behind its rows, and
 * without foreign keys to rows that a filter leaves out. */
static Table *describe(const Route *route, GHashTable *by_label, const Table *latest)
{
    g_autoptr(json_t) json = table_to_json(route->selected);
    Table *table = table_from_json(json, NULL);
    table->schema = route->target_schema;
    table->name = route->target_name;
    table->label = label_of(table->schema, table->name);
    table->filter = route->selected->filter;
    for (unsigned i = table->foreign_keys->len; i-- > 0;) {
        ForeignKey *key = table->foreign_keys->pdata[i];
        const Route *parent =
            g_hash_table_lookup(by_label, label_of(key->parent_schema, key->parent_name));
        key->parent_schema = parent ? parent->target_schema : key->parent_schema;
        key->parent_name = parent ? parent->target_name : key->parent_name;
        if (parent && parent->selected->filter)
            g_ptr_array_remove_index(table->foreign_keys, i);
    }
    for (unsigned i = 0; latest && i < table->column_count; i++) {
        int position = table_find_column(latest, table->columns[i].name);
        if (position >= 0)
            table->columns[i].next_value = latest->columns[position].next_value;
    }
    return table;
}

Export *export_plan(const Job *job, const GPtrArray *routes, Connection *leader, Csn cut,
                    const char *folder, ExportFormat format, bool with_schema, GError **error)
{
    g_autoptr(Connection) now = job_open_source(job, leader->stop, error);
    g_autoptr(Catalog) latest = now ? now->driver->catalog->read(now, error) : NULL;
    if (!latest)
        return NULL;
    g_autoptr(GPtrArray) own = own_routes(job, routes, with_schema);
    g_autoptr(GHashTable) by_label = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (unsigned i = 0; i < own->len; i++)
        g_hash_table_insert(by_label, (char *)((Route *)own->pdata[i])->whole->label,
                            own->pdata[i]);
    for (unsigned i = 0; i < latest->tables->len; i++)
        g_hash_table_insert(by_id, &((Table *)latest->tables->pdata[i])->id,
                            latest->tables->pdata[i]);
    g_autoptr(Export) export = export_new(folder, format, leader);
    for (unsigned i = 0; i < own->len; i++) {
        const Route *route = own->pdata[i];
        g_autoptr(Table) table =
            describe(route, by_label, g_hash_table_lookup(by_id, &route->whole->id));
        export_add_table(export, table, !route->structure_only, past_scn(job->past, route) ?: cut)
            ->edition = route->edition;
    }
    return export_describe_schema(export, leader, job->catalog, with_schema ? own : NULL, error)
               ? g_steal_pointer(&export)
               : NULL;
}

/* Other programs expect a table in one CSV file. */
bool export_write(Job *job, const GPtrArray *routes, Connection *leader, Export *export,
                  ExportWriter *writer, GError **error)
{
    g_autoptr(Connection) taken = leader;
    uint64_t file_bytes = job->options.chunk_size ?: export->format == FORMAT_CSV ? 0 : FILE_BYTES;
    return export_writer_begin(writer, export, file_bytes, error) &&
           transfer_export(job, routes, g_steal_pointer(&taken), writer, file_bytes != 0, error) &&
           export_writer_commit(writer, error);
}

/* With a cut if the source will give one. */
static Connection *open_best_snapshot(const Job *job, Stop *stop, Csn *cut, GError **error)
{
    g_autoptr(GError) cause = NULL;
    Connection *leader = snapshot_open(job, stop, cut, &cause);
    if (leader)
        return leader;
    *cut = 0;
    leader = stop_check(stop, error) ? snapshot_open(job, stop, NULL, error) : NULL;
    if (leader)
        log_info("note: the export is consistent, but has no SCN: %.*s",
                 (int)strcspn(cause->message, "\n"), cause->message);
    return leader;
}

bool export_run(Job *job, const char *folder, ExportFormat format, Csn *cut, GError **error)
{
    g_autoptr(ExportWriter) writer = export_writer_new(folder, error);
    if (!writer)
        return false;
    if (export_writer_earlier(writer) && job->options.if_exists != IF_EXISTS_REPLACE) {
        error_set(error, ERROR_FAILED, "%s holds an export already", folder);
        return error_hint(error, "choose another folder, or add --if-exists replace");
    }
    g_autoptr(Stop) stop = stop_new(job->stop);
    *cut = job->options.scn;
    g_autoptr(Connection) leader =
        *cut ? past_open(job, stop, error) : open_best_snapshot(job, stop, cut, error);
    g_autoptr(Export) export =
        leader ? export_plan(job, job->routes, leader, *cut, folder, format, true, error) : NULL;
    g_autoptr(Connection) now = export ? job_open_source(job, stop, error) : NULL;
    return now && watch_check(job, now, error) &&
           export_write(job, job->routes, g_steal_pointer(&leader), export, writer, error);
}
