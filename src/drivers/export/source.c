/* An export as a source. It answers for the database that it was taken from, with what that said at
 * the time. Its connections keep no state, so threads may share one. */
#include "drivers/export/parts.h"

static json_t *strings_to_json(const GPtrArray *strings)
{
    return texts_to_json((const char *const *)strings->pdata, strings->len);
}

static void strings_from_json(const json_t *object, const char *key, GPtrArray *strings)
{
    const json_t *array = json_object_get(object, key);
    for (size_t i = 0; i < json_array_size(array); i++)
        strings_add(strings, "%s", text_from_json(json_array_get(array, i)) ?: "");
}

static const char *const phase_names[] = {"tables",    "indexes", "finish", "triggers",
                                          "sequences", "cutover", "refresh"};

static json_t *script_to_json(const Script *script)
{
    json_t *steps = json_array();
    for (unsigned i = 0; i < script->steps->len; i++) {
        const Step *step = script->steps->pdata[i];
        json_t *table = step->route ? json_integer((json_int_t)step->route->whole->id) : NULL;
        json_array_append_new(
            steps, json_pack("{ss so* so so so}", "phase", phase_names[step->phase], "table", table,
                             "label", text_to_json(step->label), "sql", text_to_json(step->sql),
                             "extras", strings_to_json(step->extras)));
    }
    return steps;
}

static bool describe_script(json_t *schema, Connection *source, const Catalog *catalog,
                            const GPtrArray *routes, GError **error)
{
    const Driver *driver = source->driver;
    g_autoptr(Script) script = driver->schema->extract(source, catalog, routes, false, error);
    g_autoptr(Connection) beside =
        script ? connection_open(source->endpoint, OPEN_READ, source->stop, error) : NULL;
    g_autoptr(GPtrArray) tables = g_ptr_array_new(), dependents = strings_new(), rows = rows_new();
    for (unsigned i = 0; i < routes->len; i++)
        g_ptr_array_add(tables, ((const Route *)routes->pdata[i])->whole);
    if (!beside || !driver->catalog->dependents(beside, tables, dependents, error) ||
        (driver->schema->facts && !driver->schema->facts(beside, routes, rows, error)))
        return false;
    json_t *facts = json_array();
    for (unsigned i = 0; i < rows->len; i++)
        json_array_append_new(facts, texts_to_json(rows->pdata[i], g_strv_length(rows->pdata[i])));
    json_object_set_new(schema, "steps", script_to_json(script));
    json_object_set_new(schema, "not_carried", strings_to_json(script->not_carried));
    json_object_set_new(schema, "dependents", strings_to_json(dependents));
    json_object_set_new(schema, "facts", facts);
    return true;
}

bool export_describe_schema(Export *export, Connection *source, const Catalog *catalog,
                            const GPtrArray *routes, GError **error)
{
    export->schema = json_pack("{so so}", "unlogged_data", strings_to_json(catalog->unlogged_data),
                               "other_objects", strings_to_json(catalog->other_objects));
    return !routes || !source->driver->schema->extract ||
           describe_script(export->schema, source, catalog, routes, error);
}

static Catalog *read_catalog(Connection *connection, GError **error)
{
    const Export *export = export_of(connection);
    json_t *tables = json_array();
    for (unsigned i = 0; i < export->tables->len; i++)
        json_array_append_new(tables,
                              table_to_json(((ExportTable *)export->tables->pdata[i])->table));
    g_autoptr(json_t) json = json_pack("{so}", "tables", tables);
    json_object_update_missing(json, export->schema);
    Catalog *catalog = catalog_from_json(json, error);
    if (!catalog)
        return NULL;
    tables_sort(catalog->tables);
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        Table *table = catalog->tables->pdata[i];
        table->rows = export_table_rows(export_find(export, table));
    }
    return catalog;
}

static bool read_dependents(Connection *connection, const GPtrArray *tables G_GNUC_UNUSED,
                            GPtrArray *descriptions, GError **error G_GNUC_UNUSED)
{
    strings_from_json(export_of(connection)->schema, "dependents", descriptions);
    return true;
}

static bool read_facts(Connection *connection, const GPtrArray *routes G_GNUC_UNUSED,
                       GPtrArray *rows, GError **error G_GNUC_UNUSED)
{
    const json_t *facts = json_object_get(export_of(connection)->schema, "facts");
    for (size_t i = 0; i < json_array_size(facts); i++) {
        char **row = g_new0(char *, FACT_FIELDS + 1);
        for (size_t j = 0; j < FACT_FIELDS; j++)
            row[j] = g_strdup(text_from_json(json_array_get(json_array_get(facts, i), j)) ?: "");
        g_ptr_array_add(rows, row);
    }
    return true;
}

static bool is_referenced(const Table *table)
{
    for (unsigned i = 0; i < table->column_count; i++)
        if (table->columns[i].referenced)
            return true;
    return false;
}

/* The stored statements cannot be rewritten without the source's catalog. */
static bool can_extract(const Connection *connection, const GPtrArray *routes)
{
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (route_renames(route) || (route->selected->filter && is_referenced(route->whole)) ||
            route->selected->column_count != route->whole->column_count)
            return false;
    }
    return json_object_get(export_of(connection)->schema, "steps") != NULL;
}

static Script *extract(Connection *connection, const Catalog *catalog, const GPtrArray *routes,
                       bool sequences_only, GError **error G_GNUC_UNUSED)
{
    const Export *export = export_of(connection);
    g_autoptr(GHashTable) by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (unsigned i = 0; i < routes->len; i++)
        g_hash_table_insert(by_id, &((Route *)routes->pdata[i])->whole->id, routes->pdata[i]);
    Script *script = script_new();
    const json_t *steps = json_object_get(export->schema, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *json = json_array_get(steps, i), *table = json_object_get(json, "table");
        const Route *route = g_hash_table_lookup(by_id, &(uint64_t){json_integer_value(table)});
        const char *name = json_string_value(json_object_get(json, "phase"));
        Phase phase = PHASE_TABLES;
        while (phase < PHASE_REFRESH && g_strcmp0(phase_names[phase], name) != 0)
            phase++;
        if ((table && !route) || (sequences_only && phase != PHASE_SEQUENCES))
            continue;
        Step *step =
            script_add(script, phase, route, text_from_json(json_object_get(json, "label")) ?: "",
                       text_from_json(json_object_get(json, "sql")) ?: "");
        strings_from_json(json, "extras", step->extras);
    }
    g_autoptr(GHashTable) absent = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        const Table *table = catalog->tables->pdata[i];
        if (!g_hash_table_contains(by_id, &table->id))
            g_hash_table_add(absent, (char *)table->label);
    }
    export_prune_script(script, export->origin, absent);
    if (sequences_only)
        g_ptr_array_set_size(script->not_carried, 0);
    else
        strings_from_json(export->schema, "not_carried", script->not_carried);
    return script;
}

static bool check(Connection *connection, const Intent *intent, Report *report,
                  GError **error G_GNUC_UNUSED)
{
    const Export *export = export_of(connection);
    Csn earliest = CSN_NEVER, latest = 0;
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const Route *route = intent->routes->pdata[i];
        Csn cut = export_find(export, route->whole)->cut;
        earliest = route->source ? MIN(earliest, cut) : earliest;
        latest = route->source ? MAX(latest, cut) : latest;
    }
    if (earliest < latest)
        problem_fix(report_problem(report, "the export's tables are of different moments"),
                    "load it with its pipeline's `lockstep sync --load-via import`, or choose "
                    "tables of one scn with --table");
    if (intent->with_schema && intent->native_schema && !can_extract(connection, intent->routes))
        strings_add(report->notes,
                    "the export lacks statements for these tables as they are selected, so they "
                    "are made as for another engine; `lockstep export` takes the same "
                    "selection flags");
    return true;
}

/* Nothing in an export changes. */
static bool read_fingerprints(Connection *connection, const char *pipeline G_GNUC_UNUSED,
                              GPtrArray *fingerprints, GError **error G_GNUC_UNUSED)
{
    const GPtrArray *tables = export_of(connection)->tables;
    for (unsigned i = 0; i < tables->len; i++) {
        const Table *table = ((const ExportTable *)tables->pdata[i])->table;
        Fingerprint print = {
            .id = table->id, .label = g_strdup(table->label), .text = g_strdup("")};
        g_ptr_array_add(fingerprints, g_memdup2(&print, sizeof print));
    }
    return true;
}

static bool begin(Connection *connection, const GPtrArray *tables G_GNUC_UNUSED, Csn *cut,
                  GError **error G_GNUC_UNUSED)
{
    if (cut)
        *cut = export_cut(export_of(connection));
    return true;
}

static Connection *open_export(const Endpoint *endpoint, OpenMode mode G_GNUC_UNUSED,
                               Stop *stop G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    const Export *export = (const Export *)endpoint;
    Connection connection = {.origin = export->origin,
                             .identity = g_strdup(export->identity),
                             .instance = g_strdup(export->id),
                             .version = g_strdup(export->version)};
    return g_memdup2(&connection, sizeof connection);
}

static void close_export(Connection *connection)
{
    g_free(connection);
}

const Driver export_driver = {
    .dialect = "export",
    .connect = open_export,
    .close = close_export,
    .catalog = &(const CatalogOps){.read = read_catalog, .dependents = read_dependents},
    .snapshot =
        &(const SnapshotOps){.begin = begin, .split = export_split, .read = export_read_rows},
    .schema =
        &(const SchemaOps){.extract = extract, .can_extract = can_extract, .facts = read_facts},
    .source = &(const SourceOps){.check = check, .fingerprints = read_fingerprints},
};
