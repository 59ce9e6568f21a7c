/* PostgreSQL does not let a column that a view reads be dropped or given another type. So such
 * views are dropped first, and then made again if they still can be. */
#include "drivers/postgres/alter/alter.h"

/* For each view that depends on column $2 of table $1 or of its heirs, in an order in which they
 * can be made: a description, the statement that drops it, its query, and what makes it again. */
static const char VIEWS[] =
    "WITH RECURSIVE tables(id) AS (SELECT $1::regclass::oid"
    "  UNION SELECT inhrelid FROM pg_inherits JOIN tables ON inhparent = id),"
    " reads(id, relation, number) AS (SELECT DISTINCT ev_class, refobjid, refobjsubid"
    "  FROM pg_depend JOIN pg_rewrite r ON (classid, objid) = (r.tableoid, r.oid)"
    "  WHERE refclassid = 'pg_class'::regclass AND rulename = '_RETURN' AND ev_class <> refobjid),"
    " views(id, depth) AS (SELECT reads.id, 1 FROM reads JOIN tables ON relation = tables.id"
    "  JOIN pg_attribute ON (attrelid, attnum) = (relation, number) WHERE attname = $2"
    "  UNION SELECT reads.id, depth + 1 FROM reads JOIN views ON relation = views.id"
    "  WHERE depth < 100)"
    "SELECT lower(kind) || ' ' || name, format('DROP %s %s', kind, name), query, concat("
    " format('CREATE %s %s %s AS %s %s;', kind, name,"
    "  'WITH (' || array_to_string(reloptions, ', ') || ')', query,"
    "  CASE WHEN NOT relispopulated THEN 'WITH NO DATA' END),"
    " format('COMMENT ON %s %s IS %L;', kind, name, obj_description(id, 'pg_class')),"
    " (SELECT string_agg(part, ';') || ';' FROM ("
    "  SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = id"
    "  UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = id"
    "  UNION ALL SELECT pg_get_ruledef(oid) FROM pg_rewrite"
    "   WHERE ev_class = id AND rulename <> '_RETURN'"
    "  UNION ALL SELECT format('ALTER VIEW %s ALTER %I SET DEFAULT %s', name, attname,"
    "   pg_get_expr(adbin, id)) FROM pg_attrdef"
    "   JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = id"
    "  UNION ALL SELECT format('REVOKE ALL ON %s FROM %s', name, CASE grantee WHEN 0 THEN 'PUBLIC'"
    "   ELSE grantee::regrole::text END) FROM pg_default_acl, aclexplode(defaclacl)"
    "   WHERE defaclobjtype = 'r' AND grantee <> defaclrole"
    "  UNION ALL SELECT format('GRANT %s %s ON %s TO %s %s', privilege_type,"
    "   '(' || attribute || ')', name, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE "
    "grantee::regrole::text END,"
    "   CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END) FROM (SELECT NULL, relacl UNION ALL"
    "   SELECT quote_ident(attname), attacl FROM pg_attribute WHERE attrelid = id)"
    "   l(attribute, acl), aclexplode(acl) WHERE grantee <> relowner) p(part)),"
    " format('ALTER %s %s OWNER TO %s', kind, name, relowner::regrole))"
    " FROM (SELECT id, max(depth) FROM views GROUP BY id) v(id, depth) JOIN pg_class ON oid = id,"
    " LATERAL (SELECT CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END,"
    "  id::regclass::text, rtrim(pg_get_viewdef(id), ';')) w(kind, name, query) ORDER BY depth, id";

enum {
    VIEW_LABEL,
    VIEW_DROP,
    VIEW_QUERY,
    VIEW_CREATE,
};

static bool make_again(PgConnection *pg, const PGresult *views, int row, GPtrArray *not_carried,
                       GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (pg_run(pg, &cause, "SAVEPOINT view; %s; RELEASE view", PQgetvalue(views, row, VIEW_CREATE)))
        return true;
    if (error_is(cause, ERROR_RETRY) || error_is(cause, ERROR_STOPPED))
        return error_pass(error, &cause);
    g_autofree char *query = g_strdup(PQgetvalue(views, row, VIEW_QUERY));
    strings_add(not_carried, "%s (%.*s), which was:%s", PQgetvalue(views, row, VIEW_LABEL),
                (int)strcspn(cause->message, "\n"), cause->message, g_strdelimit(query, "\n", ' '));
    return pg_run(pg, error, "ROLLBACK TO view; RELEASE view");
}

bool pg_run_without_views(PgConnection *pg, const char *table, const char *column, const char *sql,
                          GPtrArray *not_carried, GError **error)
{
    g_autoptr(PGresult) views = pg_query(pg, VIEWS, PG_PARAMETERS(table, column), error);
    bool ok = views != NULL;
    for (int row = PQntuples(views); ok && row-- > 0;)
        ok = pg_run(pg, error, "%s", PQgetvalue(views, row, VIEW_DROP));
    ok = ok && pg_run(pg, error, "%s", sql);
    for (int row = 0; ok && row < PQntuples(views); row++)
        ok = make_again(pg, views, row, not_carried, error);
    return ok;
}
