/* A type or routine that the target has already is kept. If it is defined otherwise than the
 * source's, a type could round or refuse values, and a routine is not what the user expects. */
#include "drivers/postgres/parts.h"

/* The name, what it is, its definition, and for a type whether the tables in $1 use it. */
// clang-format off
static const char definitions_sql[] =
    "WITH RECURSIVE " PG_TYPE_PARTS("a.attrelid = ANY ($1::oid[])")
    "SELECT t.oid::regtype::text, CASE t.typtype WHEN 'd' THEN 'DOMAIN' ELSE 'TYPE' END,"
    " " PG_TYPE_DEFINITION ", t.oid IN (SELECT part FROM parts)"
    " FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace"
    " LEFT JOIN pg_class c ON c.oid = t.typrelid WHERE " PG_USER_SCHEMA
    " AND (t.typtype IN ('d', 'e', 'r') OR c.relkind = 'c')"
    " AND " PG_NOT_IN_EXTENSION("pg_type", "t.oid")
    " UNION ALL SELECT p.oid::regprocedure::text, 'routine', p.prosrc, false"
    " FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace WHERE " PG_USER_SCHEMA
    " AND " PG_NOT_IN_EXTENSION("pg_proc", "p.oid");
// clang-format on

static void report_type(const Intent *intent, const char *name, const char *kind, Report *report,
                        GString *dropped)
{
    if (intent->replaces) {
        g_string_append_printf(dropped, "%s%s", dropped->len ? ", " : "", name);
        return;
    }
    problem_fix(
        report_problem(
            report, "the target has a type %s that is defined otherwise than the source's", name),
        "ALTER %s or DROP %s %s there, or use --if-exists replace", kind, kind, name);
}

/* An enum with more labels holds all the source's values. */
static bool has_all_labels(const char *source, const char *target)
{
    g_auto(GStrv) wanted = g_strsplit(source, "\n", -1), known = g_strsplit(target, "\n", -1);
    for (char **label = wanted; *label; label++)
        if (!g_strv_contains((const char *const *)known, *label))
            return false;
    return g_str_has_prefix(source, "enum\n");
}

bool pg_schema_facts(Connection *source, const GPtrArray *routes, GPtrArray *rows, GError **error)
{
    g_autofree char *ids = pg_route_ids(routes);
    return source->driver->sql->query(source, definitions_sql, PG_PARAMETERS(ids), rows, error);
}

bool pg_check_namesakes(PgConnection *target, const Intent *intent, Report *report, GError **error)
{
    g_autoptr(PGresult) theirs = pg_query(target, definitions_sql, PG_PARAMETERS("{}"), error);
    if (!theirs || !PQntuples(theirs))
        return theirs != NULL;
    g_autoptr(GHashTable) definitions = g_hash_table_new(g_str_hash, g_str_equal);
    for (int row = 0; row < PQntuples(theirs); row++)
        g_hash_table_insert(definitions, PQgetvalue(theirs, row, 0), PQgetvalue(theirs, row, 2));

    g_autoptr(GPtrArray) ours = rows_new();
    if (!intent->source->driver->schema->facts(intent->source, intent->routes, ours, error))
        return false;
    g_autoptr(GString) dropped = g_string_new(NULL);
    for (unsigned i = 0; i < ours->len; i++) {
        char **row = ours->pdata[i];
        const char *name = row[0], *definition = row[2];
        const char *other = g_hash_table_lookup(definitions, name);
        if (!other || strcmp(definition, other) == 0)
            continue;
        if (*row[3] != 't')
            strings_add(report->notes,
                        "the target keeps its own %s, which differs from the source's", name);
        else if (intent->replaces || !has_all_labels(definition, other))
            report_type(intent, name, row[1], report, dropped);
    }
    /* Without CASCADE, so that it fails, and undoes the rest, if anything else uses them. */
    if (dropped->len)
        strings_add(report->replacing, "DROP TYPE %s", dropped->str);
    return true;
}
