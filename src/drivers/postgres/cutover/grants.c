/* The rights that login roles have on tables, read in the terms of every engine, and given. */
#include <jansson.h>

#include "drivers/postgres/cutover/cutover.h"

/* Role, table, privilege, column, and whether row security limits it. A superuser counts only for
 * the tables that it owns, and the one that every server has does not. */
static const char RIGHTS[] =
    "SELECT r.rolname, c.oid, privilege, name, c.relrowsecurity AND NOT (r.rolsuper OR"
    "  r.rolbypassrls OR NOT c.relforcerowsecurity AND pg_has_role(r.oid, c.relowner, 'USAGE'))"
    " FROM pg_roles r, pg_class c, unnest('{SELECT,INSERT,UPDATE,DELETE,OWNER}'::text[])"
    "  WITH ORDINALITY p (privilege, place), LATERAL (SELECT CASE privilege"
    "   WHEN 'OWNER' THEN pg_has_role(r.oid, c.relowner, 'USAGE')"
    "   ELSE has_table_privilege(r.oid, c.oid, privilege) END) w (whole),"
    "  LATERAL (SELECT '' WHERE whole UNION ALL SELECT attname FROM pg_attribute"
    "   WHERE attrelid = c.oid AND attacl IS NOT NULL AND NOT attisdropped AND attnum > 0 AND CASE"
    "    WHEN NOT whole AND place <= 3 THEN has_column_privilege(r.oid, c.oid, attnum, privilege)"
    "   END) n (name)"
    " WHERE c.oid = ANY ($1::oid[]) AND r.rolcanlogin AND r.oid >= 16384"
    "  AND (NOT r.rolsuper OR r.oid = c.relowner)"
    "  AND has_database_privilege(r.oid, current_database(), 'CONNECT')"
    "  AND has_schema_privilege(r.oid, c.relnamespace, 'USAGE') ORDER BY 1, 2, place, 4";

bool pg_read_grants(Connection *source, Handover *handover, GArray *grants, GError **error)
{
    g_autoptr(GHashTable) routes = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < handover->routes->len; i++) {
        Route *route = handover->routes->pdata[i];
        g_hash_table_insert(routes, GUINT_TO_POINTER(route->whole->id), route);
    }
    g_autofree char *ids = pg_route_ids(handover->routes);
    g_autoptr(PGresult) found = pg_query(pg_of(source), RIGHTS, PG_PARAMETERS(ids), error);
    for (int row = 0; found && row < PQntuples(found); row++) {
        const char *column = PQgetvalue(found, row, 3);
        Grant grant = {
            .account = intern(PQgetvalue(found, row, 0)),
            .route = g_hash_table_lookup(routes, GUINT_TO_POINTER(pg_integer(found, row, 1))),
            .privilege = intern(PQgetvalue(found, row, 2)),
            .column = *column ? intern(column) : NULL,
        };
        if (pg_bool(found, row, 4) && !handover->same_engine)
            strings_add(handover->not_carried,
                        "the rights of %s on %s, which would show it the rows that policies hide",
                        grant.account, grant.route->whole->label);
        else if (!grant.column || table_find_column(grant.route->selected, column) >= 0)
            g_array_append_val(grants, grant);
    }
    return found != NULL;
}

/* Takes rows of role, table, privilege and column, and whether identities' sequences count. Gives
 * each role, whether it exists, and the statements for what it lacks. */
static const char LACKING[] =
    "WITH wanted AS (SELECT e->>0 AS role, c.oid, c.relnamespace, e->>2 AS privilege, e->>3 AS col"
    "  FROM json_array_elements($1::json) e JOIN pg_class c ON c.oid = to_regclass(e->>1)),"
    " needs (role, kind, id, name, privilege, col) AS ("
    "  SELECT role, 'TABLE', oid, oid::regclass::text, privilege, col FROM wanted"
    "  UNION SELECT role, 'SCHEMA', relnamespace, relnamespace::regnamespace::text, 'USAGE', NULL"
    "   FROM wanted"
    "  UNION SELECT role, 'DATABASE', d.oid, quote_ident(datname), 'CONNECT', NULL"
    "   FROM wanted, pg_database d WHERE datname = current_database()"
    "  UNION SELECT role, 'SEQUENCE', id, id::regclass::text, 'USAGE', NULL FROM wanted w JOIN ("
    "    SELECT f.adrelid, d.refobjid FROM pg_attrdef f JOIN pg_depend d"
    "     ON (d.classid, d.objid, d.refclassid) = (f.tableoid, f.oid, 'pg_class'::regclass)"
    "    UNION ALL SELECT refobjid, objid FROM pg_depend WHERE $2::bool AND deptype = 'i'"
    "     AND classid = 'pg_class'::regclass AND refclassid = classid) u (relation, id)"
    "   ON relation = w.oid JOIN pg_sequence ON seqrelid = id WHERE privilege = 'INSERT'),"
    " lacks AS (SELECT role, r.oid IS NOT NULL AS present, kind, name, string_agg(privilege ||"
    "   coalesce(' (' || quote_ident(col) || ')', ''), ', ' ORDER BY privilege, col) AS privileges"
    "  FROM needs LEFT JOIN pg_roles r ON rolname = role WHERE NOT coalesce(CASE"
    "   WHEN kind = 'DATABASE' THEN has_database_privilege(coalesce(rolname, 'public'), id,"
    "    privilege)"
    "   WHEN kind = 'SCHEMA' THEN has_schema_privilege(coalesce(rolname, 'public'), id, privilege)"
    "   WHEN kind = 'SEQUENCE' THEN has_sequence_privilege(r.oid, id, 'USAGE, UPDATE')"
    "   WHEN col IS NULL THEN has_table_privilege(r.oid, id, privilege)"
    "   ELSE has_column_privilege(r.oid, id, col, privilege) END, false) GROUP BY 1, 2, 3, 4)"
    " SELECT role, present, string_agg(statement, E'\\n' ORDER BY kind, statement) FROM ("
    "  SELECT role, present, kind, format('GRANT %s ON %s %s TO %I;', privileges, kind,"
    "   string_agg(name, ', ' ORDER BY name), role) AS statement"
    "  FROM lacks GROUP BY role, present, kind, privileges) s GROUP BY 1, 2 ORDER BY 1";

static char *list_wanted(const Handover *handover, const GArray *grants)
{
    static const char *const portable[] = {"SELECT", "INSERT", "UPDATE", "DELETE", NULL};
    json_t *rows = json_array();
    for (unsigned i = 0; i < grants->len; i++) {
        const Grant *grant = &g_array_index(grants, Grant, i);
        bool known = !grant->object && g_strv_contains(portable, grant->privilege);
        for (unsigned j = 0; known && j < (grant->route ? 1 : handover->routes->len); j++) {
            const Route *route = grant->route ?: handover->routes->pdata[j];
            json_array_append_new(rows, json_pack("[ssss?]", grant->account, pg_quote_target(route),
                                                  grant->privilege, grant->column));
        }
    }
    char *text = json_dumps(rows, JSON_COMPACT);
    json_decref(rows);
    return text;
}

bool pg_grant(Connection *target, Handover *handover, const GArray *grants, GError **error)
{
    g_autofree char *wanted = list_wanted(handover, grants);
    g_autoptr(PGresult) found = pg_query(
        pg_of(target), LACKING, PG_PARAMETERS(wanted, handover->same_engine ? "f" : "t"), error);
    for (int row = 0; found && row < PQntuples(found); row++) {
        const char *role = PQgetvalue(found, row, 0), *sql = PQgetvalue(found, row, 2);
        if (pg_bool(found, row, 1))
            handover_add_grant(handover, role, sql)->manual = intern(sql);
        else
            strings_add(handover->statements, "CREATE ROLE %s LOGIN PASSWORD '...';\n%s",
                        pg_quote_name(role), sql);
    }
    return found != NULL;
}
