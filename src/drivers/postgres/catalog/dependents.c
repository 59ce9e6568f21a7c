/* What DROP ... CASCADE would take along, found by following pg_depend as the server does. */
#include "drivers/postgres/schema/schema.h"

/* From each object the walk goes down to what depends on it, and up to what it is an internal part
 * of: a view goes when its rule does. `implied` says that an object was reached as a mere part of
 * another, as a table's index is. A partition is no mere part, nor an index of a dropped column. */
static const char DEPENDENTS[] =
    "WITH RECURSIVE walk (class, id, number, implied) AS ((%s) UNION"
    " SELECT next.* FROM walk w, LATERAL ("
    "  SELECT d.classid, d.objid, d.objsubid, CASE"
    "    WHEN d.deptype <> 'a' THEN d.deptype <> 'n'"
    "    WHEN w.number <> 0 THEN d.classid = 'pg_attrdef'::regclass"
    "     OR d.classid = 'pg_constraint'::regclass"
    "      AND (SELECT contype = 'n' FROM pg_constraint WHERE oid = d.objid)"
    "    ELSE d.classid <> 'pg_class'::regclass"
    "     OR (SELECT relkind NOT IN ('r', 'p', 'f') FROM pg_class WHERE oid = d.objid) END"
    "  FROM pg_depend d WHERE d.refclassid = w.class AND d.refobjid = w.id"
    "   AND w.number IN (0, d.refobjsubid)"
    "   AND NOT (d.classid = 'pg_class'::regclass AND d.objid IN (%s))"
    "  UNION ALL"
    "  SELECT d.refclassid, d.refobjid, d.refobjsubid, false FROM pg_depend d"
    "  WHERE d.classid = w.class AND d.objid = w.id AND d.objsubid = w.number"
    "   AND d.deptype = 'i') next)"
    " SELECT class, id,"
    "  (SELECT attname FROM pg_attribute WHERE number <> 0 AND attrelid = id AND attnum = number),"
    "  CASE WHEN NOT implied THEN"
    "   (SELECT type || ' ' || identity FROM pg_identify_object(class, id, number)) END"
    " FROM (SELECT class, id, number, bool_or(implied) AS implied,"
    "        min(number) OVER (PARTITION BY class, id) AS least"
    "       FROM walk GROUP BY class, id, number) found"
    " WHERE number = 0 OR least <> 0 ORDER BY 4";

PGresult *pg_query_dependents(PgConnection *pg, const char *seeds, const char *spared,
                              const char *const *parameters, GError **error)
{
    g_autofree char *sql = g_strdup_printf(DEPENDENTS, seeds, spared);
    return pg_query(pg, sql, parameters, error);
}

bool pg_dependents(Connection *connection, const GPtrArray *tables, GPtrArray *descriptions,
                   GError **error)
{
    g_autofree char *ids = pg_table_ids(tables);
    g_autoptr(PGresult) found = pg_query_dependents(
        pg_of(connection), "SELECT 'pg_class'::regclass::oid, unnest($1::oid[]), 0, true", "0",
        PG_PARAMETERS(ids), error);
    for (int row = 0; found && row < PQntuples(found); row++)
        if (!PQgetisnull(found, row, DEPENDENT_DESCRIPTION))
            strings_add(descriptions, "%s", PQgetvalue(found, row, DEPENDENT_DESCRIPTION));
    return found != NULL;
}
