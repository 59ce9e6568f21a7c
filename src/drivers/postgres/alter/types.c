/* Keeps the target's enums, domains and composite types from refusing what the source's take. */
#include "base/log.h"
#include "drivers/postgres/alter/alter.h"
#include "drivers/postgres/parts.h"

#define OWN_TYPES                                                                                  \
    " FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace WHERE " PG_USER_SCHEMA          \
    " AND " PG_NOT_IN_EXTENSION("pg_type", "t.oid")

static const char ENUMS[] = "SELECT enumtypid::regtype, enumlabel FROM pg_enum"
                            " WHERE enumtypid IN (SELECT t.oid" OWN_TYPES ")"
                            " ORDER BY enumtypid, enumsortorder";

/* An object of each domain's conditions. */
static const char DOMAINS[] =
    "SELECT coalesce(jsonb_object_agg(t.oid::regtype::text, (SELECT"
    " array_agg(pg_get_expr(conbin, 0)) || t.typnotnull::text FROM pg_constraint"
    " WHERE contypid = t.oid AND contype = 'c')), '{}')" OWN_TYPES " AND t.typtype = 'd'";

/* `uses` has each type within a table's columns, and whether that table is one of $2. A type is
 * `theirs` if only other tables use it. */
#define WITH_USES                                                                                  \
    "WITH RECURSIVE uses(id, own) AS (SELECT atttypid, c.oid = ANY ($2::oid[]) FROM pg_attribute"  \
    "  JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace"            \
    "  WHERE relkind = 'r' AND atttypid >= 16384 AND " PG_USER_SCHEMA                              \
    " UNION SELECT part, own FROM uses JOIN pg_type t ON t.oid = id, LATERAL (SELECT typelem"      \
    "  UNION ALL SELECT typbasetype UNION ALL SELECT atttypid FROM pg_attribute"                   \
    "  WHERE attrelid = typrelid) p(part) WHERE part >= 16384),"                                   \
    " theirs AS (SELECT id FROM uses GROUP BY id HAVING NOT bool_or(own))"

/* The statements that drop the conditions which $1 lacks. */
static const char LOOSEN_DOMAINS[] =
    WITH_USES ", domains AS (SELECT key, value, oid AS id, typnotnull FROM jsonb_each($1)"
              "  JOIN pg_type ON oid = to_regtype(key) WHERE oid NOT IN (TABLE theirs))"
              "SELECT format('ALTER DOMAIN %s DROP CONSTRAINT %I', key, conname)"
              " FROM domains JOIN pg_constraint ON contypid = id"
              " WHERE contype = 'c' AND NOT value ? pg_get_expr(conbin, 0)"
              " UNION ALL SELECT format('ALTER DOMAIN %s DROP NOT NULL', key)"
              " FROM domains WHERE typnotnull AND value ? 'false'";

#define ATTRIBUTES_OF(relation)                                                                    \
    "(SELECT attname, format_type(atttypid, atttypmod), row_number() OVER (ORDER BY attnum)"       \
    " FROM pg_attribute WHERE attrelid = " relation " AND NOT attisdropped)"

static const char COMPOSITES[] =
    "SELECT coalesce(jsonb_agg(to_jsonb(a) || jsonb_build_object('owner', t.oid::regtype::text)),"
    " '[]') FROM (SELECT t.*" OWN_TYPES ") t JOIN pg_class c ON c.oid = typrelid AND relkind = 'c',"
    " LATERAL " ATTRIBUTES_OF("c.oid") " a(name, type, place)";

/* The statements that give composite types the attributes in $1. An attribute counts as renamed if
 * each list has a name of its own, in the same place and with the same type. None is
 * dropped from under another table. */
// clang-format off
static const char MATCH_COMPOSITES[] = WITH_USES
    ", wanted AS (SELECT w.*, typrelid FROM jsonb_to_recordset($1)"
    "  w(owner text, name name, type text, place int) JOIN pg_type ON oid = to_regtype(owner)"
    "  WHERE oid NOT IN (TABLE theirs)),"
    " had AS (SELECT * FROM (SELECT DISTINCT owner, typrelid FROM wanted) o,"
    "  LATERAL " ATTRIBUTES_OF("typrelid") " a(name, type, place))"
    "SELECT 'ALTER TYPE ' || owner || CASE"
    " WHEN w.name IS NULL THEN format(' DROP ATTRIBUTE %I', h.name)"
    " WHEN h.name IS NULL THEN format(' ADD ATTRIBUTE %I %s', w.name, type)"
    " ELSE format(' RENAME ATTRIBUTE %I TO %I', h.name, w.name) END || ' CASCADE'"
    " FROM (SELECT * FROM wanted WHERE (owner, name) NOT IN (SELECT owner, name FROM had)) w"
    " FULL JOIN (SELECT * FROM had WHERE (owner, name) NOT IN (SELECT owner, name FROM wanted)) h"
    " USING (owner, place, type) WHERE w.name IS NOT NULL"
    "  OR to_regtype(owner) NOT IN (SELECT id FROM uses WHERE NOT own) ORDER BY place";
// clang-format on

/* Takes the OID of an enum, or of an array of one. */
static const char ONE_ENUM[] =
    "SELECT (SELECT jsonb_build_object('type', min(enumtypid::regtype::text), 'labels',"
    " array_agg(enumlabel ORDER BY enumsortorder)) FROM pg_enum"
    " WHERE enumtypid IN (%u, (SELECT typelem FROM pg_type WHERE oid = %u)))";

/* The statement that renames the enum in $1, unless new labels would make it the source's. It keeps
 * its name if a routine, another type or a table that is not in $2 would be left with it. */
static const char RETIRE_ENUM[] =
    "SELECT format('ALTER TYPE %s RENAME TO %I', t.oid::regtype, (SELECT name"
    "  FROM generate_series(63, 1, -1) n, concat(left(typname, n), '" PG_RETIRED "', t.oid) name"
    "  WHERE octet_length(name) < 64 LIMIT 1))"
    " FROM jsonb_to_record($1) w(type text, labels name[])"
    " JOIN pg_type t ON t.oid = to_regtype(w.type) AND typtype = 'e', LATERAL (SELECT ARRAY("
    "  SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)) h(labels)"
    " WHERE h.labels <> ARRAY(SELECT label FROM unnest(w.labels) WITH ORDINALITY l(label, place)"
    "  WHERE label = ANY (h.labels) ORDER BY place)"
    " AND NOT EXISTS (SELECT FROM pg_depend"
    "  LEFT JOIN pg_class c ON classid = 1259 AND c.oid = objid"
    "  WHERE refclassid = 1247 AND refobjid IN (t.oid, typarray) AND deptype = 'n' AND"
    "  (classid IN (1247, 1255) OR relkind IN ('r', 'p', 'c', 'f') AND c.oid <> ALL ($2::oid[])))";

bool pg_add_labels(PgConnection *pg, const char *type, const char *const *labels, GError **error)
{
    g_autoptr(PGresult) present = pg_query(
        pg, "SELECT enumlabel FROM pg_enum WHERE enumtypid = to_regtype($1) ORDER BY enumsortorder",
        PG_PARAMETERS(type), error);
    g_autoptr(GHashTable) has = g_hash_table_new(g_str_hash, g_str_equal);
    for (int row = 0; row < PQntuples(present); row++)
        g_hash_table_add(has, PQgetvalue(present, row, 0));
    for (unsigned i = 0; PQntuples(present) && labels && labels[i]; i++) {
        if (g_hash_table_contains(has, labels[i]))
            continue;
        g_autofree char *label = pg_quote_literal(labels[i]);
        g_autofree char *next_to = pg_quote_literal(i ? labels[i - 1] : PQgetvalue(present, 0, 0));
        if (!pg_run(pg, error, "ALTER TYPE %s ADD VALUE IF NOT EXISTS %s %s %s", type, label,
                    i ? "AFTER" : "BEFORE", next_to))
            return false;
    }
    return present != NULL;
}

/* No table may need a type that lockstep cannot alter, and one that does says so itself. */
static bool bear(GError **cause, const char *what, GError **error)
{
    if (!error_is(*cause, ERROR_FAILED))
        return error_pass(error, cause);
    log_warning("not carried: %s: %.*s", what, (int)strcspn((*cause)->message, "\n"),
                (*cause)->message);
    return true;
}

static bool widen_enums(PgConnection *source, PgConnection *target, GError **error)
{
    g_autoptr(PGresult) found = pg_query(source, ENUMS, NULL, error);
    for (int first = 0, end = 0; first < PQntuples(found); first = end) {
        const char *type = PQgetvalue(found, first, 0);
        g_autoptr(GPtrArray) labels = g_ptr_array_new();
        for (; end < PQntuples(found) && g_str_equal(PQgetvalue(found, end, 0), type); end++)
            g_ptr_array_add(labels, PQgetvalue(found, end, 1));
        g_ptr_array_add(labels, NULL);
        g_autoptr(GError) cause = NULL;
        if (!pg_add_labels(target, type, (const char *const *)labels->pdata, &cause) &&
            !bear(&cause, type, error))
            return false;
    }
    return found != NULL;
}

/* Runs on the target the statements that `plan` makes of what `survey` finds on the source. */
static bool follow(PgConnection *source, PgConnection *target, const char *survey, const char *plan,
                   const char *own, GError **error)
{
    g_autoptr(PGresult) found = pg_query(source, survey, NULL, error);
    g_autoptr(PGresult) statements =
        found ? pg_query(target, plan, PG_PARAMETERS(PQgetvalue(found, 0, 0), own), error) : NULL;
    for (int row = 0; row < PQntuples(statements); row++) {
        const char *sql = PQgetvalue(statements, row, 0);
        g_autoptr(GError) cause = NULL;
        if (pg_run(target, &cause, "%s", sql))
            log_info("ran %s", sql);
        else if (!bear(&cause, sql, error))
            return false;
    }
    return statements != NULL;
}

bool pg_retire_type(Connection *source, Connection *target, uint32_t id, const GPtrArray *own,
                    GError **error)
{
    g_autofree char *ids = pg_table_ids(own), *survey = g_strdup_printf(ONE_ENUM, id, id);
    return follow(pg_of(source), pg_of(target), survey, RETIRE_ENUM, ids, error) ||
           error_context(error, "cannot alter the target's types");
}

bool pg_widen_types(Connection *source, Connection *target, const GPtrArray *own, GError **error)
{
    g_autofree char *ids = pg_table_ids(own);
    PgConnection *from = pg_of(source), *to = pg_of(target);
    return (widen_enums(from, to, error) && follow(from, to, DOMAINS, LOOSEN_DOMAINS, ids, error) &&
            follow(from, to, COMPOSITES, MATCH_COMPOSITES, ids, error)) ||
           error_context(error, "cannot alter the target's types");
}
