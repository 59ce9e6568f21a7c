/* Objects refer to a table by its OID, so what depends on an old table is dropped with it and made
 * again from its definition. */
#include "drivers/postgres/alter/alter.h"
#include "drivers/postgres/stage/stage.h"

#define IN_GONE(alias) "(" alias ".tableoid, " alias ".oid) IN (TABLE gone)"
#define GONE "WITH RECURSIVE gone AS (SELECT * FROM unnest($2::oid[], $3::oid[]) g (class, id))"
/* Partitions and heirs of $1 that are not leaving themselves. */
#define CHILDREN                                                                                   \
    "SELECT inhrelid FROM pg_inherits WHERE inhparent = ANY ($1::oid[])"                           \
    " AND inhrelid <> ALL ($1::oid[])"

/* In the order in which a query takes them, or its reader would wait for the table while the swap
 * waits for the view. No order suits all joins, so each attempt has another. An owner that is set
 * again locks a view alone, and proves that it can be given back. */
// clang-format off
static const char LOCKS[] = GONE
    ", above (id, depth) AS (SELECT unnest($1::oid[] || $4::oid[]), 0 UNION"
    " SELECT inhparent, depth + 1 FROM above JOIN pg_inherits ON inhrelid = id) SELECT sql FROM ("
    " SELECT 1, -c.oid::int8,"
    "  format('ALTER TABLE %s OWNER TO %s', c.oid::regclass, relowner::regrole)"
    "  FROM pg_class c WHERE relkind IN ('v', 'm') AND " IN_GONE("c")
    " UNION ALL SELECT 2, -depth, 'LOCK ONLY ' || id::regclass FROM above WHERE depth > 0"
    " UNION ALL SELECT 3, 0, 'LOCK ' || string_agg(id::regclass::text, ', ' ORDER BY random())"
    "  FROM (SELECT id FROM above WHERE depth = 0 UNION SELECT unnest(ARRAY[conrelid, confrelid])"
    "   FROM pg_constraint k WHERE contype = 'f' AND " IN_GONE("k") ") t (id)"
    "  WHERE has_table_privilege(id, 'UPDATE')) s (rank, place, sql) ORDER BY rank, place";
// clang-format on

enum {
    FIELD_RANK,
    FIELD_LABEL, /* empty if a failure goes without saying */
    FIELD_SQL,
};

enum {
    RANK_FREE,  /* runs before the tables go */
    RANK_EARLY, /* what the source's steps may need */
    RANK_PART,  /* of a table or a view */
    RANK_RIGHTS,
    RANK_REFRESH,
    RANK_PENDING,
};

#define GRANTEE "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
#define GRANT_OPTION "CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END"

/* $1: the tables that go; $2 and $3: all that goes with them; $4: the tables that are set aside. */
// clang-format off
static const char *const DEFINITIONS[] = {
    /* Foreign keys of the tables that stay. A partitioned table's cannot wait for its check. */
    "SELECT rank, label, sql FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid, LATERAL"
    " (SELECT format('ALTER TABLE %s ', conrelid::regclass), convalidated AND relkind = 'r')"
    " a (head, later), LATERAL (VALUES"
    "  (0, '', head || format('DROP CONSTRAINT %I', conname)),"
    "  (2, format('constraint %s on %s', conname, conrelid::regclass), head ||"
    "   format('ADD CONSTRAINT %I %s', conname, pg_get_constraintdef(k.oid)) ||"
    "   CASE WHEN later THEN ' NOT VALID' ELSE '' END),"
    "  (5, '', CASE WHEN later THEN head || format('VALIDATE CONSTRAINT %I', conname) END))"
    " v (rank, label, sql) WHERE contype IN ('f', 'c') AND conparentid = 0 AND conislocal"
    " AND conrelid <> ALL ($1::oid[] || $4::oid[])"
    " AND (" IN_GONE("k") " OR confrelid = ANY ($4::oid[]))",

    "SELECT rank, c.oid::regclass::text || ' as a part of ' || inhparent::regclass, sql"
    " FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid, LATERAL (VALUES"
    "  (0, 'ALTER TABLE %2$s DETACH PARTITION %1$s', 'ALTER TABLE %1$s NO INHERIT %2$s'),"
    "  (2, 'ALTER TABLE %2$s ATTACH PARTITION %1$s %3$s', 'ALTER TABLE %1$s INHERIT %2$s'))"
    " v (rank, part, heir), format(CASE WHEN relispartition THEN part ELSE heir END,"
    "  c.oid::regclass, inhparent::regclass, pg_get_expr(relpartbound, c.oid)) sql"
    " WHERE inhparent = ANY ($1::oid[]) AND inhrelid <> ALL ($1::oid[])"
    " AND (rank = 0 OR inhrelid <> ALL ($4::oid[]))",

    "SELECT 0, '',"
    " format('ALTER TABLE %s DETACH PARTITION %s', inhparent::regclass, inhrelid::regclass)"
    " FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid AND relispartition"
    " WHERE inhrelid = ANY ($4::oid[]) AND inhparent <> ALL ($1::oid[] || $4::oid[])",

    "SELECT 1, 'function ' || p.oid::regprocedure, pg_get_functiondef(p.oid) FROM pg_proc p"
    " WHERE prokind <> 'a' AND " IN_GONE("p"),

    "SELECT 1, 'view ' || c.oid::regclass, format('CREATE %s %s%s AS %s%s',"
    "  CASE WHEN relkind = 'm' THEN 'MATERIALIZED VIEW' WHEN " IN_GONE("c") " THEN 'VIEW'"
    "  ELSE 'OR REPLACE VIEW' END, c.oid::regclass,"
    "  ' WITH (' || array_to_string(reloptions, ', ') || ')',"
    "  rtrim(pg_get_viewdef(c.oid), ';'), CASE relkind WHEN 'm' THEN ' WITH NO DATA' END)"
    " FROM pg_class c WHERE relkind IN ('v', 'm') AND " IN_GONE("c")
    " OR relkind = 'v' AND c.oid IN (SELECT ev_class FROM pg_rewrite r"
    "  JOIN pg_depend ON (classid, objid) = (r.tableoid, r.oid)"
    "  WHERE refclassid = 1259 AND refobjid = ANY ($4::oid[]))",

    "SELECT 2, 'index ' || c.oid::regclass, pg_get_indexdef(c.oid) FROM pg_class c"
    " JOIN pg_index ON indexrelid = c.oid "
    " WHERE (SELECT relkind = 'm' FROM pg_class WHERE oid = indrelid) AND " IN_GONE("c"),

    "SELECT 2, format('the default of %s.%s', adrelid::regclass, attname),"
    " format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT %s', adrelid::regclass, attname,"
    "  pg_get_expr(adbin, adrelid)) FROM pg_attrdef d"
    " JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)"
    " WHERE adrelid <> ALL ($1::oid[]) AND " IN_GONE("d"),

    "SELECT 2, format('trigger %s on %s', tgname, tgrelid::regclass),"
    " concat(pg_get_triggerdef(t.oid),"
    " '; ALTER TABLE ' || tgrelid::regclass || CASE tgenabled WHEN 'D' THEN ' DISABLE'"
    "  WHEN 'R' THEN ' ENABLE REPLICA' WHEN 'A' THEN ' ENABLE ALWAYS' END || ' TRIGGER ' ||"
    "  quote_ident(tgname)) FROM pg_trigger t"
    " WHERE NOT tgisinternal AND tgparentid = 0 AND " IN_GONE("t"),

    "SELECT 2, format('rule %s on %s', rulename, ev_class::regclass), pg_get_ruledef(r.oid)"
    " FROM pg_rewrite r WHERE rulename <> '_RETURN' AND " IN_GONE("r"),

    "SELECT 2, format('policy %s on %s', polname, polrelid::regclass),"
    " format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, polrelid::regclass,"
    "  permissive, cmd, (SELECT string_agg(quote_ident(r), ', ') FROM unnest(roles) r),"
    "  ' USING (' || qual || ')', ' WITH CHECK (' || with_check || ')')"
    " FROM pg_policy p JOIN pg_policies ON policyname = polname"
    "  AND format('%I.%I', schemaname, tablename)::regclass = polrelid WHERE " IN_GONE("p"),

    "SELECT rank, '', sql FROM pg_class c, LATERAL (VALUES"
    "  (3, CASE WHEN relrowsecurity"
    "   THEN format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', c.oid::regclass) END),"
    "  (3, format('ALTER TABLE %s OWNER TO %s', c.oid::regclass, relowner::regrole)),"
    "  (3, CASE relkind WHEN 'v' THEN 'COMMENT ON VIEW '"
    "   WHEN 'm' THEN 'COMMENT ON MATERIALIZED VIEW '"
    "   END || c.oid::regclass || ' IS ' || quote_literal(obj_description(c.oid, 'pg_class'))),"
    "  (4, CASE WHEN relkind = 'm' AND relispopulated"
    "   THEN 'REFRESH MATERIALIZED VIEW ' || c.oid::regclass END))"
    " v (rank, sql) WHERE relkind IN ('r', 'p', 'v', 'm') AND " IN_GONE("c"),

    "SELECT 3, '', format('GRANT %s%s ON %s TO %s%s', privilege_type,"
    "  ' (' || quote_ident(name) || ')', c.oid::regclass, " GRANTEE ", " GRANT_OPTION ")"
    " FROM pg_class c, LATERAL (SELECT NULL, relacl UNION ALL"
    "  SELECT attname, attacl FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped)"
    " a (name, acl), aclexplode(acl) WHERE grantee <> relowner AND " IN_GONE("c"),

    /* All at once, so that a function is never open to more roles than it was. */
    "SELECT 3, '', concat("
    " format('ALTER ROUTINE %s OWNER TO %s;', p.oid::regprocedure, proowner::regrole),"
    " CASE WHEN proacl IS NOT NULL"
    "  THEN format('REVOKE ALL ON ROUTINE %s FROM PUBLIC;', p.oid::regprocedure) END,"
    " (SELECT string_agg(format('GRANT EXECUTE ON ROUTINE %s TO %s%s;', p.oid::regprocedure,"
    "  " GRANTEE ", " GRANT_OPTION "), '') FROM aclexplode(proacl)))"
    " FROM pg_proc p WHERE " IN_GONE("p"),
};
// clang-format on

struct Heritage {
    GPtrArray *rows;   /* still to run, by rank */
    GPtrArray *losses; /* descriptions of what has no definition to make it from */
};

void heritage_free(Heritage *heritage)
{
    g_ptr_array_unref(heritage->rows);
    g_ptr_array_unref(heritage->losses);
    g_free(heritage);
}

static char *departing_ids(const Swap *swap, bool aside)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned i = 0; i < swap->departures->len; i++)
        if (!g_array_index(swap->departures, Departure, i).aside == !aside)
            g_ptr_array_add(tables, (Table *)g_array_index(swap->departures, Departure, i).table);
    return pg_table_ids(tables);
}

static bool has_definition(int64_t class)
{
    enum {
        CLASS_ROUTINE = 1255,
        CLASS_DEFAULT = 2604
    };
    return class == CLASS_RELATION || class == CLASS_CONSTRAINT || class == CLASS_RULE ||
           class == CLASS_TRIGGER || class == CLASS_POLICY || class == CLASS_ROUTINE ||
           class == CLASS_DEFAULT;
}

/* The parameters of DEFINITIONS. */
static GStrv find_dependents(PgConnection *pg, const Swap *swap, GPtrArray *losses, GError **error)
{
    g_autofree char *ids = departing_ids(swap, false);
    g_autoptr(PGresult) found =
        pg_query_dependents(pg, "SELECT 'pg_class'::regclass::oid, unnest($1::oid[]), 0, true",
                            CHILDREN, PG_PARAMETERS(ids), error);
    if (!found)
        return NULL;
    g_autoptr(GString) classes = g_string_new("{0"), objects = g_string_new("{0");
    for (int row = 0; row < PQntuples(found); row++) {
        const char *description = PQgetvalue(found, row, DEPENDENT_DESCRIPTION);
        if (*PQgetvalue(found, row, DEPENDENT_COLUMN)) {
            error_set(error, ERROR_FAILED, "replacing it on the target would also drop %s",
                      description);
            error_hint(error, "give that another type there, and run `lockstep sync` again");
            return NULL;
        }
        if (losses && *description && !has_definition(pg_integer(found, row, DEPENDENT_CLASS)))
            strings_add(losses, "%s, which depended on the old table", description);
        g_string_append_printf(classes, ",%s", PQgetvalue(found, row, DEPENDENT_CLASS));
        g_string_append_printf(objects, ",%s", PQgetvalue(found, row, DEPENDENT_ID));
    }
    GStrv parameters = g_new0(char *, 5);
    parameters[0] = g_steal_pointer(&ids);
    parameters[1] = g_strconcat(classes->str, "}", NULL);
    parameters[2] = g_strconcat(objects->str, "}", NULL);
    parameters[3] = departing_ids(swap, true);
    return parameters;
}

bool heritage_lock(PgConnection *pg, const Swap *swap, GError **error)
{
    g_auto(GStrv) parameters = find_dependents(pg, swap, NULL, error);
    g_autoptr(PGresult) locks =
        parameters ? pg_query(pg, LOCKS, (const char *const *)parameters, error) : NULL;
    g_autoptr(GString) sql = g_string_new("SELECT");
    for (int row = 0; locks && row < PQntuples(locks); row++)
        g_string_append_printf(sql, "; %s", PQgetvalue(locks, row, 0));
    return locks && pg_run(pg, error, "%s", sql->str);
}

static int rank_of(char *const *row)
{
    return row[FIELD_RANK][0] - '0';
}

Heritage *heritage_take(PgConnection *pg, const Swap *swap, GError **error)
{
    g_autoptr(Heritage) heritage = g_new(Heritage, 1);
    *heritage = (Heritage){rows_new(), strings_new()};
    g_auto(GStrv) parameters = find_dependents(pg, swap, heritage->losses, error);
    /* What named a retired enum is to name its successor. */
    g_autoptr(GString) sql = g_string_new(
        GONE " SELECT rank, label, coalesce(regexp_replace(sql, (SELECT string_agg('" PG_RETIRED
             "' || oid || '\\M', '|') FROM pg_type WHERE typname ~ ('" PG_RETIRED
             "' || oid || '$')), '', 'g'), sql) FROM (");
    for (size_t i = 0; i < G_N_ELEMENTS(DEFINITIONS); i++)
        g_string_append_printf(sql, "%s%s", i ? " UNION ALL " : "", DEFINITIONS[i]);
    g_string_append(sql,
                    ") d (rank, label, sql) WHERE sql IS NOT NULL ORDER BY rank, label = '' DESC");
    if (!parameters ||
        !pg->base.driver->sql->query(&pg->base, sql->str, (const char *const *)parameters,
                                     heritage->rows, error))
        return NULL;
    unsigned freed = 0;
    for (; freed < heritage->rows->len && rank_of(heritage->rows->pdata[freed]) == RANK_FREE;
         freed++)
        if (!pg_run(pg, error, "%s", ((char **)heritage->rows->pdata[freed])[FIELD_SQL]))
            return NULL;
    g_ptr_array_remove_range(heritage->rows, 0, freed);
    return g_steal_pointer(&heritage);
}

/* Sets `refusal` unless it worked, or its object is there already. */
static bool attempt(PgConnection *pg, const char *sql, GError **refusal, GError **error)
{
    if (pg_run(pg, refusal, "SAVEPOINT heritage; %s; RELEASE heritage", sql))
        return true;
    if (error_is(*refusal, ERROR_RETRY) || error_is(*refusal, ERROR_STOPPED))
        return error_pass(error, refusal);
    if (pg_error_is(*refusal, "42710") || pg_error_is(*refusal, "42P07") ||
        strstr((*refusal)->message, "is already a partition"))
        g_clear_error(refusal);
    return pg_run(pg, error, "ROLLBACK TO heritage; RELEASE heritage");
}

/* Objects need each other in no known order, so this goes round until nothing more works. With
 * `failures`, it then lists what is left. */
static bool give(PgConnection *pg, Heritage *heritage, int last, GPtrArray *failures,
                 GError **error)
{
    GPtrArray *rows = heritage->rows;
    unsigned listed = failures ? failures->len : 0;
    for (unsigned before = 0; before != rows->len;) {
        before = rows->len;
        if (failures)
            g_ptr_array_set_size(failures, (gint)listed);
        for (unsigned i = 0; i < rows->len && rank_of(rows->pdata[i]) <= last;) {
            char **row = rows->pdata[i];
            g_autoptr(GError) refusal = NULL;
            if (!attempt(pg, row[FIELD_SQL], &refusal, error))
                return false;
            if (refusal && failures && *row[FIELD_LABEL])
                strings_add(failures, "%s (%.*s), which was: %s", row[FIELD_LABEL],
                            (int)strcspn(refusal->message, "\n"), refusal->message, row[FIELD_SQL]);
            if (refusal)
                i++;
            else
                g_ptr_array_remove_index(rows, i);
        }
    }
    return true;
}

void heritage_defer(Heritage *heritage, const char *sql)
{
    char rank[] = {'0' + RANK_PENDING, 0};
    g_ptr_array_add(heritage->rows, g_strdupv((char *[]){rank, "", (char *)sql, NULL}));
}

bool heritage_give_early(PgConnection *pg, Heritage *heritage, GError **error)
{
    return give(pg, heritage, RANK_EARLY, NULL, error);
}

bool heritage_give(PgConnection *pg, Heritage *heritage, const char *area, GPtrArray *not_carried,
                   GError **error)
{
    if (!give(pg, heritage, RANK_REFRESH, not_carried, error))
        return false;
    g_ptr_array_extend_and_steal(not_carried, g_steal_pointer(&heritage->losses));
    heritage->losses = strings_new();
    g_autoptr(GString) sql = g_string_new(NULL);
    for (unsigned i = 0; i < heritage->rows->len; i++) {
        if (rank_of(heritage->rows->pdata[i]) != RANK_PENDING)
            continue;
        g_string_append_printf(sql, "INSERT INTO " PG_PENDING " VALUES (", area);
        pg_append_literal(sql, ((char **)heritage->rows->pdata[i])[FIELD_SQL]);
        g_string_append(sql, ");");
    }
    return pg_run(pg, error, "CREATE TABLE IF NOT EXISTS " PG_PENDING " (statement text); %s", area,
                  sql->str);
}
