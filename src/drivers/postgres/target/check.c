/* Preflight on a target. Nothing here changes anything. */
#include "drivers/postgres/parts.h"

/* A row for each schema that will get tables: the fields of a PgTableCheck result. */
static const char schemas_sql[] =
    "SELECT quote_ident(current_database()), quote_ident(current_user), quote_ident(wanted),"
    " n.oid IS NULL AND NOT has_database_privilege(current_database(), 'CREATE'),"
    " NOT (has_schema_privilege(n.oid, 'CREATE') AND has_schema_privilege(n.oid, 'USAGE'))"
    " FROM unnest($1::text[]) wanted LEFT JOIN pg_namespace n ON n.nspname = wanted";

static const PgTableCheck schema_checks[] = {
    {"role %2 may not create schema %3 on the target", "GRANT CREATE ON DATABASE %1 TO %2;"},
    {"role %2 may not create tables in schema %3 on the target",
     "GRANT USAGE, CREATE ON SCHEMA %3 TO %2;"},
};

/* $2: the session bypasses triggers. Deferrable unique constraints have triggers too, which do no
 * harm. */
static const char tables_sql[] =
    "SELECT c.oid::regclass, quote_ident(current_user), c.relnamespace::regnamespace,"
    " EXISTS (SELECT FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE', 'TRUNCATE']) p"
    "  WHERE NOT has_table_privilege(c.oid, p)),"
    " row_security_active(c.oid), NOT $2::bool AND 'O' = ANY (firing), firing && CASE WHEN $2"
    "  THEN '{A,R}'::\"char\"[] ELSE '{A}' END"
    " FROM pg_class c, LATERAL (SELECT ARRAY(SELECT tgenabled FROM pg_trigger"
    "  WHERE tgrelid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)"
    "   WHERE c.relkind = 'p') || c.oid)"
    "  AND tgfoid <> 'unique_key_recheck'::regproc"
    "  UNION SELECT ev_enabled FROM pg_rewrite WHERE ev_class = c.oid)) f(firing)"
    " WHERE c.oid = ANY ($1::oid[]) ORDER BY 1";

enum {
    TRIGGER_CHECKS = 2 /* the last of these */
};

static const PgTableCheck table_checks[] = {
    {"role %2 may not write %1 on the target",
     "GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON %1 TO %2;"},
    {"row-level security would keep role %2 from rows of %1 on the target",
     "ALTER ROLE %2 BYPASSRLS;"},
    {"%1 on the target has triggers, rules or foreign keys, which would fire again for every "
     "copied row",
     "GRANT SET ON PARAMETER session_replication_role TO %2; (before PostgreSQL 15 that takes a "
     "superuser), or drop them until the migration ends"},
    {"%1 on the target has triggers or rules set to ENABLE ALWAYS or ENABLE REPLICA, which would "
     "fire for every copied row",
     "ALTER TABLE %1 DISABLE TRIGGER or DISABLE RULE for each, until the migration ends"},
};

static void add_schema(GString *array, GHashTable *seen, const char *schema)
{
    if (g_hash_table_add(seen, (char *)schema))
        pg_append_element(array, schema);
}

/* Partitions are replicated one to one, so a parent that is there already must have them. */
static void check_partition(const Route *route, GHashTable *kept_parents, Report *report)
{
    const Table *table = route->whole;
    if (route->create && g_hash_table_contains(kept_parents, table_partitioned_parent(table)))
        problem_fix(report_problem(report,
                                   "the target has the parent of partition %s, but not the "
                                   "partition itself",
                                   table->label),
                    "create the partition, or let lockstep make the whole table with --if-exists "
                    "replace");
}

bool pg_check_target(Connection *connection, const Intent *intent, Report *report, GError **error)
{
    PgConnection *pg = pg_of(connection);
    g_autoptr(PGresult) mode =
        pg_query(pg, "SELECT current_setting('transaction_read_only')::bool", NULL, error);
    if (!mode)
        return false;
    if (pg_bool(mode, 0, 0))
        problem_fix(report_problem(report, "the target is read-only"),
                    "connect to a primary, and turn off default_transaction_read_only");

    g_autoptr(GString) schemas = g_string_new("{");
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) existing = g_ptr_array_new();
    if (intent->pipeline)
        add_schema(schemas, seen, PG_OWN_SCHEMA);
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const Route *route = intent->routes->pdata[i];
        if (route->create && (!route->existing || intent->clears))
            add_schema(schemas, seen, route->target_schema);
        else if (route->existing && route->structure_only && !route->create)
            g_hash_table_add(kept, route->whole);
        else if (route->existing && !route->structure_only && intent->with_data)
            g_ptr_array_add(existing, route->existing);
    }
    for (unsigned i = 0; i < intent->routes->len; i++)
        check_partition(intent->routes->pdata[i], kept, report);
    g_string_append_c(schemas, '}');

    g_autofree char *ids = pg_table_ids(existing);
    g_autoptr(PGresult) by_schema = pg_query(pg, schemas_sql, PG_PARAMETERS(schemas->str), error);
    g_autoptr(PGresult) by_table =
        by_schema ? pg_query(pg, tables_sql,
                             PG_PARAMETERS(ids, connection->bypasses_triggers ? "t" : "f"), error)
                  : NULL;
    if (!by_table)
        return false;
    pg_report_table_checks(by_schema, schema_checks, G_N_ELEMENTS(schema_checks), report);
    pg_report_table_checks(
        by_table, table_checks,
        G_N_ELEMENTS(table_checks) - (intent->fires_triggers ? TRIGGER_CHECKS : 0), report);
    return !intent->first || !intent->native_schema ||
           pg_check_namesakes(pg, intent, report, error);
}
