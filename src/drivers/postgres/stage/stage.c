/* Staged tables on PostgreSQL. Each waits under its own name in a schema that stands in for its
 * own, so that its indexes, constraints and sequences have their names from the start. */
#include "drivers/postgres/stage/stage.h"

#include "drivers/postgres/alter/alter.h"

/* A staged heir must not show in its parent. */
static const char DISINHERIT[] =
    "DECLARE heir regclass := %s; parent regclass; BEGIN"
    " FOR parent IN SELECT inhparent FROM pg_inherits WHERE inhrelid = heir LOOP"
    " EXECUTE format('ALTER TABLE %%s NO INHERIT %%s', heir, parent); END LOOP; END";

static const char READERS[] =
    "SELECT DISTINCT format('that of process %s (%s)', pid, virtualtransaction)"
    " FROM pg_stat_activity JOIN pg_locks USING (pid)"
    " WHERE datname = current_database() AND backend_xmin IS NOT NULL AND usesysid IS NOT NULL"
    " AND locktype = 'virtualxid' AND pid <> pg_backend_pid()"
    " AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)";

/* Without CASCADE: what something has come to use stays. */
static const char VACATE[] =
    "DECLARE area text := %s; statement text; BEGIN FOR statement IN"
    " WITH n AS (SELECT oid FROM pg_namespace WHERE starts_with(nspname, area))"
    " SELECT sql FROM (SELECT 1, 'DROP TYPE ' || t.oid::regtype FROM n JOIN pg_type t"
    "  ON typnamespace = n.oid AND typtype = 'e'"
    "  UNION ALL SELECT 1, 'DROP TYPE ' || oid::regtype FROM pg_type"
    "  WHERE typtype = 'e' AND typname ~ ('" PG_RETIRED "' || oid || '$')"
    "  UNION ALL SELECT 2, 'DROP SCHEMA ' || oid::regnamespace FROM n) s (rank, sql) ORDER BY rank"
    " LOOP BEGIN EXECUTE statement; EXCEPTION WHEN dependent_objects_still_exist THEN NULL; END;"
    " END LOOP; END";

static Arrival place(const char *area, const Route *route)
{
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_MD5, route->target_schema, -1);
    g_autofree char *schema = g_strdup_printf("%s_%.8s", area, hash);
    return (Arrival){route, intern(schema), route->target_name};
}

static char *redirect(const Step *step, const Arrival *arrival)
{
    if (!arrival)
        return sql_find(step->sql, "CREATE VIEW") || sql_find(step->sql, "CREATE MATERIALIZED VIEW")
                   ? NULL
                   : g_strdup(step->sql);
    if (sql_find(step->sql, "ATTACH PARTITION"))
        return NULL;
    g_autofree char *name = pg_quote_literal(pg_quote_qualified(arrival->schema, arrival->name));
    g_autofree char *after = step->makes_table ? pg_do_block(DISINHERIT, name) : g_strdup("");
    return g_strconcat(step->sql, "\n", after, NULL);
}

static bool prepare(Connection *target, const Arrival *arrival, const Table *old G_GNUC_UNUSED,
                    GError **error)
{
    return pg_run(pg_of(target), error, "CREATE SCHEMA IF NOT EXISTS %s", arrival->schema);
}

static bool empty(Connection *target, const Table *table, GError **error)
{
    return pg_run(pg_of(target), error, "DELETE FROM %s%s", pg_only(table), pg_quote_table(table));
}

static bool readers(Connection *target, GPtrArray *names, GError **error)
{
    return pg_list(pg_of(target), READERS, NULL, names, error);
}

static bool settle(Connection *target, const char *area, GPtrArray *not_carried, GError **error)
{
    PgConnection *pg = pg_of(target);
    g_autofree char *table = g_strdup_printf(PG_PENDING, area);
    g_autofree char *sql = g_strconcat("TABLE ", table, NULL);
    g_autoptr(PGresult) there =
        pg_query(pg, "SELECT WHERE to_regclass($1) IS NOT NULL", PG_PARAMETERS(table), error);
    if (!there || !PQntuples(there))
        return there != NULL;
    g_autoptr(PGresult) pending = pg_query(pg, sql, NULL, error);
    for (int row = 0; pending && row < PQntuples(pending); row++) {
        g_autoptr(GError) cause = NULL;
        if (pg_run(pg, &cause, "%s", PQgetvalue(pending, row, 0)))
            continue;
        if (error_is(cause, ERROR_RETRY) || error_is(cause, ERROR_STOPPED))
            return error_pass(error, &cause);
        strings_add(not_carried, "%s (%s)", PQgetvalue(pending, row, 0), cause->message);
    }
    return pending && pg_run(pg, error, "DROP TABLE %s", table);
}

static bool vacate(Connection *target, const char *area, GError **error)
{
    g_autofree char *literal = pg_quote_literal(area);
    g_autofree char *sql = pg_do_block(VACATE, literal);
    return pg_run(pg_of(target), error, "%s", sql);
}

const StageOps pg_stage_ops = {
    .place = place,
    .redirect = redirect,
    .retire_type = pg_retire_type,
    .prepare = prepare,
    .empty = empty,
    .readers = readers,
    .swap = pg_swap,
    .settle = settle,
    .vacate = vacate,
};
