/* The source's schema as a script: pg_dump's statements, and what selection and renaming add. */
#include "drivers/postgres/schema/schema.h"
#include "drivers/postgres/source/source.h"

static const char SUBSCRIPTIONS[] =
    "SELECT 'subscription ' || subname FROM pg_subscription"
    " WHERE subdbid = (SELECT oid FROM pg_database WHERE datname = current_database()) ORDER BY 1";

/* Relations, and the roles to which default privileges would open them. */
static const char DEFAULT_GRANTEES[] =
    "SELECT DISTINCT c.oid,"
    " CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END"
    " FROM pg_default_acl d, aclexplode(d.defaclacl) g, pg_class c"
    " WHERE d.defaclnamespace IN (0, c.relnamespace) AND c.oid >= 16384"
    "  AND g.grantee NOT IN (d.defaclrole, c.relowner) AND CASE d.defaclobjtype"
    "   WHEN 'r' THEN c.relkind IN ('r', 'p', 'v', 'm', 'f') WHEN 'S' THEN c.relkind = 'S' END"
    " ORDER BY 1, 2";

static void adjustments_clear(Adjustments *adjustments)
{
    g_hash_table_unref(adjustments->identities);
    g_hash_table_unref(adjustments->grantees);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Adjustments, adjustments_clear)

static bool read_adjustments(PgConnection *pg, Adjustments *adjustments, GError **error)
{
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GString) letters = g_string_new(NULL);
    if (!pg_borrowed_identities(pg, ids, letters, error))
        return false;
    for (unsigned i = 0; i < ids->len; i++)
        g_hash_table_insert(adjustments->identities,
                            GUINT_TO_POINTER(g_array_index(ids, uint32_t, i)),
                            GINT_TO_POINTER(letters->str[i]));

    g_autoptr(PGresult) found = pg_query(pg, DEFAULT_GRANTEES, NULL, error);
    for (int row = 0; found && row < PQntuples(found); row++) {
        gpointer id = GUINT_TO_POINTER(pg_integer(found, row, 0));
        if (!g_hash_table_contains(adjustments->grantees, id))
            g_hash_table_insert(adjustments->grantees, id, strings_new());
        strings_add(g_hash_table_lookup(adjustments->grantees, id), "%s",
                    PQgetvalue(found, row, 1));
    }
    return found != NULL;
}

/* The schemas that tables move to. One that the dump creates comes with its owner and grants, and
 * before any table. */
static void add_new_schemas(Script *script, const GPtrArray *routes, const GPtrArray *entries)
{
    g_autoptr(GHashTable) created = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < entries->len; i++) {
        const Entry *entry = entries->pdata[i];
        const char *name =
            entry->statements->len ? sql_skip(entry->statements->pdata[0], "CREATE SCHEMA") : NULL;
        if (name)
            g_hash_table_add(created, token_unquote(sql_token(name)));
    }
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (route->target_schema == route->whole->schema ||
            !g_hash_table_add(created, g_strdup(route->target_schema)))
            continue;
        g_autofree char *label = g_strconcat("schema ", route->target_schema, NULL);
        g_autofree char *sql = g_strdup_printf("CREATE SCHEMA IF NOT EXISTS %s;\n",
                                               pg_quote_name(route->target_schema));
        script_add(script, PHASE_TABLES, NULL, label, sql);
    }
}

/* Excluded columns are created and then dropped, from parents before their heirs. */
static void add_column_drops(Script *script, const Objects *objects, const Route *route,
                             GHashTable *visited)
{
    const Table *table = route->whole;
    if (route->selected->column_count == table->column_count ||
        !g_hash_table_add(visited, (gpointer)route))
        return;
    for (unsigned i = 0; i < table->parents->len; i++) {
        const Table *parent = table->parents->pdata[i];
        const Route *its = g_hash_table_lookup(objects->routes, GUINT_TO_POINTER(parent->id));
        if (its)
            add_column_drops(script, objects, its, visited);
    }
    g_autoptr(GString) sql = g_string_new(NULL);
    for (unsigned i = 0; i < table->column_count; i++)
        if (table_find_column(route->selected, table->columns[i].name) < 0)
            g_string_append_printf(sql, "ALTER TABLE %s%s DROP COLUMN IF EXISTS %s CASCADE;\n",
                                   pg_only(table), pg_quote_target(route),
                                   pg_quote_name(table->columns[i].name));
    g_autofree char *label = g_strdup_printf("table %s without its excluded columns", table->label);
    script_add(script, PHASE_TABLES, route, label, sql->str);
}

/* Queries in a snapshot keep their locks on the catalogs. A VACUUM FULL would wait for those, and
 * pg_dump behind it, in a cycle that the server cannot see. */
static bool release_catalogs(PgConnection *pg, GError **error)
{
    return !pg->snapshot || pg_run(pg, error, "ROLLBACK TO catalogs");
}

/* A snapshot's schema does not change, and pg_dump takes a round trip or more for each table. */
static const char *dump_schema(PgConnection *pg, const GPtrArray *excluded, GError **error)
{
    g_autofree char *ids = pg_table_ids(excluded);
    if (pg->snapshot && pg->dump && g_str_equal(pg->dump_excludes, ids))
        return pg->dump;
    g_free(pg->dump);
    g_free(pg->dump_excludes);
    pg->dump_excludes = g_steal_pointer(&ids);
    return pg->dump = pg_dump_schema(pg, excluded, error);
}

static bool add_schema_steps(PgConnection *pg, const GPtrArray *routes, const GPtrArray *excluded,
                             const Objects *objects, Script *script, GError **error)
{
    g_auto(Adjustments) adjustments = {
        g_hash_table_new(NULL, NULL),
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
    };
    if (!read_adjustments(pg, &adjustments, error) ||
        !pg_list(pg, SUBSCRIPTIONS, NULL, script->not_carried, error))
        return false;
    const char *dump = release_catalogs(pg, error) ? dump_schema(pg, excluded, error) : NULL;
    if (!dump)
        return false;
    g_autoptr(GPtrArray) entries = entries_parse(dump);
    add_new_schemas(script, routes, entries);
    add_entry_steps(script, entries, objects, &adjustments);
    g_autoptr(GHashTable) visited = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < routes->len; i++)
        add_column_drops(script, objects, routes->pdata[i], visited);
    return pg_add_refresh_steps(pg, objects, script, error);
}

/* Sorts the steps, and tells apart those that consist of extras and have one label. */
static void finish_script(Script *script)
{
    script_sort(script);
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < script->steps->len; i++) {
        Step *step = script->steps->pdata[i];
        if (*step->sql)
            continue;
        unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, step->label)) + 1;
        g_hash_table_insert(counts, g_strdup(step->label), GUINT_TO_POINTER(count));
        if (count > 1) {
            g_autofree char *label = step->label;
            step->label = g_strdup_printf("%s (%u)", label, count);
        }
    }
}

static GPtrArray *tables_without_route(const Catalog *catalog, const GPtrArray *routes)
{
    g_autoptr(GHashTable) routed = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < routes->len; i++)
        g_hash_table_add(routed, GUINT_TO_POINTER(((const Route *)routes->pdata[i])->whole->id));
    GPtrArray *tables = g_ptr_array_new();
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        Table *table = catalog->tables->pdata[i];
        if (!g_hash_table_contains(routed, GUINT_TO_POINTER(table->id)))
            g_ptr_array_add(tables, table);
    }
    return tables;
}

static Script *extract(Connection *source, const Catalog *catalog, const GPtrArray *routes,
                       bool sequences_only, GError **error)
{
    PgConnection *pg = pg_of(source);
    if (pg->snapshot && !pg_run(pg, error, "SAVEPOINT catalogs"))
        return NULL;
    g_autoptr(Script) script = script_new();
    g_autoptr(GPtrArray) excluded = tables_without_route(catalog, routes);
    g_autoptr(Objects) objects =
        objects_read(pg, routes, excluded, sequences_only ? NULL : script->not_carried, error);
    if (!objects ||
        (!sequences_only && !add_schema_steps(pg, routes, excluded, objects, script, error)) ||
        !pg_add_sequence_steps(pg, objects, script, error) || !release_catalogs(pg, error) ||
        (pg->snapshot && !pg_run(pg, error, "RELEASE catalogs")))
        return NULL;
    finish_script(script);
    return g_steal_pointer(&script);
}

const SchemaOps pg_schema_ops = {
    .extract = extract,
    .facts = pg_schema_facts,
    .convert = pg_convert,
    .map_column = pg_map_column,
    .alter_column = pg_alter_column,
    .preamble = "SET client_encoding = 'UTF8';\n"
                "SET standard_conforming_strings = on;\n"
                "SET search_path = '';\n"
                "SET TimeZone = 'UTC';\n"
                "SET check_function_bodies = off;\n"
                "SET xmloption = content;\n"
                "SET client_min_messages = warning;\n" PG_STORAGE_DEFAULTS("SET"),
    .run = pg_schema_run,
    .drop = pg_schema_drop,
};
