/* The values that identity and serial columns will take next. A sequence is found through the
 * column's default too, since the column need not own it. */
#include "drivers/postgres/parts.h"

enum {
    SEQUENCES_PER_QUERY = 200
};

enum {
    TABLE,
    COLUMN,
    SEQUENCE,
    STEP,
    READABLE
};

static const char counters_sql[] =
    "SELECT a.attrelid, a.attname, seqrelid::regclass, seqincrement,"
    " has_sequence_privilege(seqrelid, 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE')"
    "  AND NOT (c.relpersistence = 'u' AND pg_is_in_recovery())"
    " FROM (SELECT f.adrelid, f.adnum, d.refobjid FROM pg_attrdef f JOIN pg_depend d"
    "   ON (d.classid, d.objid, d.refclassid) = (f.tableoid, f.oid, 'pg_class'::regclass)"
    "  UNION ALL SELECT refobjid, refobjsubid, objid FROM pg_depend WHERE deptype = 'i'"
    "   AND classid = 'pg_class'::regclass AND refclassid = classid) u (relation, number, id)"
    " JOIN pg_sequence ON seqrelid = id JOIN pg_class c ON c.oid = id"
    " JOIN pg_attribute a ON (a.attrelid, a.attnum) = (relation, number)"
    " WHERE relation = ANY ($1::oid[])";

static Column *column_at(GHashTable *tables, const PGresult *counters, int row)
{
    Table *table = g_hash_table_lookup(tables, GUINT_TO_POINTER(pg_integer(counters, row, TABLE)));
    return &table->columns[table_find_column(table, PQgetvalue(counters, row, COLUMN))];
}

/* Going back to the savepoint frees the locks. If a sequence was dropped meanwhile, the values stay
 * unknown. */
static bool read_values(PgConnection *pg, const char *sql, const PGresult *counters,
                        GHashTable *tables, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(PGresult) values = pg_query(pg, sql, NULL, &failure);
    if (!values && !pg_error_is(failure, "42P01"))
        return error_pass(error, &failure);
    for (int row = 0; values && row < PQntuples(values); row++)
        column_at(tables, counters, (int)pg_integer(values, row, 0))->next_value =
            pg_integer(values, row, 1);
    return pg_run(pg, error, "ROLLBACK TO counters; RELEASE counters");
}

bool pg_read_counters(PgConnection *pg, const char *ids, GHashTable *tables, GError **error)
{
    g_autoptr(PGresult) counters = pg_query(pg, counters_sql, PG_PARAMETERS(ids), error);
    for (int row = 0; counters && row < PQntuples(counters);) {
        g_autoptr(GString) sql = g_string_new("SAVEPOINT counters; SET LOCAL lock_timeout = "
                                              "'" PG_LOCK_TIMEOUT "'; ");
        unsigned count = 0;
        for (; row < PQntuples(counters) && count < SEQUENCES_PER_QUERY; row++) {
            Column *column = column_at(tables, counters, row);
            if (pg_integer(counters, row, STEP) < 0) { /* no other engine counts down */
                column->default_kind = DEFAULT_OTHER;
                column->default_text = column->default_text ?: intern("nextval()");
            } else if (pg_bool(counters, row, READABLE) && !pg->base.spares_counters) {
                g_string_append_printf(sql,
                                       "%sSELECT %d, least(last_value + %s::numeric * "
                                       "is_called::int, %" G_GINT64_FORMAT ") FROM %s",
                                       count++ ? " UNION ALL " : "", row,
                                       PQgetvalue(counters, row, STEP), INT64_MAX,
                                       PQgetvalue(counters, row, SEQUENCE));
            }
        }
        if (count && !read_values(pg, sql->str, counters, tables, error))
            return error_context(error, "cannot read the sequences of %s", pg->base.endpoint->url);
    }
    return counters != NULL;
}
