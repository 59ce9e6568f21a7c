/* Keeps the target's enums and domains from refusing what the source's take. */
#include "drivers/postgres/alter.h"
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

/* The statements that drop the conditions which $1 lacks. */
static const char LOOSEN_DOMAINS[] =
    "SELECT format('ALTER DOMAIN %s DROP CONSTRAINT %I', key, conname)"
    " FROM jsonb_each($1) JOIN pg_constraint ON contypid = to_regtype(key)"
    " WHERE contype = 'c' AND NOT value ? pg_get_expr(conbin, 0)"
    " UNION ALL SELECT format('ALTER DOMAIN %s DROP NOT NULL', key)"
    " FROM jsonb_each($1) JOIN pg_type ON oid = to_regtype(key) WHERE typnotnull AND value ? "
    "'false'";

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

static bool widen_enums(PgConnection *source, PgConnection *target, GError **error)
{
    g_autoptr(PGresult) found = pg_query(source, ENUMS, NULL, error);
    for (int first = 0, end = 0; first < PQntuples(found); first = end) {
        const char *type = PQgetvalue(found, first, 0);
        g_autoptr(GPtrArray) labels = g_ptr_array_new();
        for (; end < PQntuples(found) && g_str_equal(PQgetvalue(found, end, 0), type); end++)
            g_ptr_array_add(labels, PQgetvalue(found, end, 1));
        g_ptr_array_add(labels, NULL);
        if (!pg_add_labels(target, type, (const char *const *)labels->pdata, error))
            return false;
    }
    return found != NULL;
}

static bool loosen_domains(PgConnection *source, PgConnection *target, GError **error)
{
    g_autoptr(PGresult) domains = pg_query(source, DOMAINS, NULL, error);
    g_autoptr(PGresult) statements =
        domains ? pg_query(target, LOOSEN_DOMAINS, PG_PARAMETERS(PQgetvalue(domains, 0, 0)), error)
                : NULL;
    for (int row = 0; row < PQntuples(statements); row++)
        if (!pg_run(target, error, "%s", PQgetvalue(statements, row, 0)))
            return false;
    return statements != NULL;
}

bool pg_widen_types(Connection *source, Connection *target, GError **error)
{
    return (widen_enums(pg_of(source), pg_of(target), error) &&
            loosen_domains(pg_of(source), pg_of(target), error)) ||
           error_context(error, "cannot alter the target's types");
}
