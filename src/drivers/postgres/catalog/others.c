/* Names what a database has besides its tables, which another engine will lack. */
#include "drivers/postgres/parts.h"

#define USER_RELATION PG_USER_SCHEMA " AND " PG_NOT_IN_EXTENSION("pg_class", "c.oid")

/* Both take the tables' OIDs. The first field says that it is data which no log carries. */
// clang-format off
static const char objects_sql[] =
    "SELECT c.relkind <> 'v', CASE c.relkind WHEN 'v' THEN 'view ' WHEN 'm' THEN"
    " 'materialized view ' ELSE 'foreign table ' END || n.nspname || '.' || c.relname"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE c.relkind IN ('v', 'm', 'f') AND " USER_RELATION
    " UNION ALL SELECT true, 'large objects' WHERE EXISTS (SELECT FROM pg_largeobject_metadata)"
    " UNION ALL SELECT true, 'the rows of table ' || t::regclass || ' of extension ' || extname"
    " FROM pg_extension, unnest(extconfig) t"
    " UNION ALL SELECT false, 'routine ' || n.nspname || '.' || p.proname"
    " FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace"
    " WHERE " PG_USER_SCHEMA " AND " PG_NOT_IN_EXTENSION("pg_proc", "p.oid")
    " UNION ALL SELECT false, 'trigger ' || tgname || ' on ' || tgrelid::regclass"
    " FROM pg_trigger WHERE tgrelid = ANY ($1::oid[]) AND NOT tgisinternal AND tgparentid = 0"
    " UNION ALL SELECT false, 'rule ' || rulename || ' on ' || ev_class::regclass"
    " FROM pg_rewrite WHERE ev_class = ANY ($1::oid[])"
    " UNION ALL SELECT false, 'policy ' || polname || ' on ' || polrelid::regclass"
    " FROM pg_policy WHERE polrelid = ANY ($1::oid[]) ORDER BY 2";
// clang-format on

/* What the other engines' counters, indexes and foreign keys lack. */
static const char options_sql[] =
    "WITH s AS (SELECT q.*, n.nspname || '.' || c.relname AS name, c.oid IN ("
    "  SELECT refobjid FROM pg_depend WHERE classid = 'pg_attrdef'::regclass"
    "  UNION ALL SELECT objid FROM pg_depend WHERE deptype = 'i' AND classid = refclassid"
    "   AND classid = 'pg_class'::regclass) AS used"
    " FROM pg_sequence q JOIN pg_class c ON c.oid = seqrelid"
    " JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE " USER_RELATION ")"
    "SELECT false, 'sequence ' || name || ', which no column uses' FROM s WHERE NOT used"
    " UNION ALL SELECT false, 'INCREMENT BY ' || seqincrement || ' of sequence ' || name"
    " FROM s WHERE used AND seqincrement > 1"
    " UNION ALL SELECT false, 'CYCLE of sequence ' || name FROM s WHERE used AND seqcycle"
    " UNION ALL SELECT false, 'NULLS NOT DISTINCT of index ' || indexrelid::regclass"
    " FROM pg_index i WHERE indrelid = ANY ($1::oid[]) AND indisunique AND NOT indisprimary"
    "  AND to_jsonb(i) -> 'indnullsnotdistinct' = 'true'"
    " UNION ALL SELECT false, o || ' of foreign key ' || conname || ' on ' || conrelid::regclass"
    " FROM pg_constraint, LATERAL (VALUES"
    "  ('MATCH FULL', confmatchtype = 'f' AND cardinality(conkey) > 1),"
    "  ('DEFERRABLE', condeferrable AND NOT condeferred)) v (o, has)"
    " WHERE conrelid = ANY ($1::oid[]) AND contype = 'f' AND has ORDER BY 2";

static bool list(PgConnection *pg, const char *sql, const char *ids, Catalog *catalog,
                 GError **error)
{
    g_autoptr(PGresult) result = pg_query(pg, sql, PG_PARAMETERS(ids), error);
    for (int row = 0; row < PQntuples(result); row++)
        strings_add(pg_bool(result, row, 0) ? catalog->unlogged_data : catalog->other_objects, "%s",
                    PQgetvalue(result, row, 1));
    return result || error_context(error, "cannot read the catalog of %s", pg->base.endpoint->url);
}

bool pg_read_others(PgConnection *pg, const char *ids, Catalog *catalog, GError **error)
{
    return list(pg, objects_sql, ids, catalog, error) && list(pg, options_sql, ids, catalog, error);
}
