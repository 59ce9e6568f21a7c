/* REPLICA IDENTITY FULL, where the stream could not otherwise identify rows.
 *
 * The identities to put back are listed in the publication's comment, as "TABLE=LETTERINDEX" with
 * OIDs, before any is changed. So teardown needs no home, and a second pipeline on the same table
 * takes over the duty. */
#include "base/log.h"
#include "drivers/postgres/source/source.h"

// clang-format off
/* $1: tables; $2: the pipeline; $3: tables with filters. Gives a table, whether it must become
 * FULL, and its entry in the comment. */
static const char borrow_sql[] =
    "SELECT DISTINCT ON (c.oid) c.oid::regclass, " PG_WANTS_FULL_IDENTITY("$3") ","
    " c.oid || '=' || coalesce(b.letter || b.index, c.relreplident::text || coalesce((SELECT"
    "  min(indexrelid) FROM pg_index WHERE indrelid = c.oid AND indisreplident), 0)),"
    " b.pubname = $2 FROM pg_class c LEFT JOIN " PG_BORROWED " b ON b.relid = c.oid"
    " WHERE b.pubname = $2 AND c.relreplident = 'f'"
    " OR c.oid IN (SELECT unnest($1::oid[]) UNION " PG_PUBLISHED("$2") ")"
    " AND (b.relid IS NOT NULL AND c.relreplident = 'f' OR " PG_WANTS_FULL_IDENTITY("$3") ")"
    " ORDER BY c.oid, 4 DESC";

/* $1: the pipeline; $2: tables to pass over. Gives a table, its own identity, and whether this
 * publication has it, and another. */
static const char restore_sql[] =
    "WITH published AS MATERIALIZED (SELECT pubname, schemaname, tablename"
    " FROM pg_publication_tables JOIN pg_publication USING (pubname)"
    " WHERE pubname = $1 OR pubupdate OR pubdelete)"
    "SELECT c.oid::regclass, CASE WHEN b.letter = 'd' THEN 'DEFAULT' ELSE coalesce("
    "  'USING INDEX ' || (SELECT quote_ident(relname) FROM pg_class WHERE oid = b.index),"
    "  'NOTHING') END,"
    " (n.nspname, c.relname) IN (SELECT schemaname, tablename FROM published WHERE pubname = $1),"
    " (n.nspname, c.relname) IN (SELECT schemaname, tablename FROM published WHERE pubname <> $1)"
    " FROM " PG_BORROWED " b JOIN pg_class c ON c.oid = b.relid"
    " JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE b.pubname = $1 AND c.relreplident = 'f' AND c.oid <> ALL ($2::oid[]) ORDER BY c.oid";

/* Another pipeline, or the row filter of another publication, may count on FULL. */
static const char spare_sql[] =
    "SELECT format('ALTER TABLE ONLY %s REPLICA IDENTITY %s', c.oid::regclass, CASE b.letter"
    "  WHEN 'd' THEN 'DEFAULT' ELSE 'USING INDEX ' || quote_ident(x.relname) END)"
    " FROM " PG_BORROWED " b JOIN pg_class c ON c.oid = b.relid"
    " JOIN pg_index i ON i.indrelid = c.oid"
    " AND (b.letter = 'd' AND i.indisprimary OR i.indexrelid = b.index)"
    " JOIN pg_class x ON x.oid = i.indexrelid"
    " WHERE b.pubname = $1 AND c.relreplident = 'f' AND c.oid <> ALL ($2::oid[]) AND " PG_USABLE_KEY
    " AND c.oid NOT IN (SELECT relid FROM " PG_BORROWED " o WHERE pubname <> $1"
    "  UNION SELECT prrelid FROM pg_publication_rel r WHERE to_jsonb(r) ->> 'prqual' IS NOT NULL)";

static const char keyless_sql[] =
    "SELECT c.oid::regclass FROM pg_class c WHERE relreplident <> 'f'"
    " AND c.oid IN (" PG_PUBLISHED("$1") " AND prrelid NOT IN ("
    "  SELECT indrelid FROM pg_index WHERE indisprimary OR indisreplident)) LIMIT 1";
// clang-format on

bool pg_borrowed_identities(PgConnection *pg, GArray *ids, GString *identities, GError **error)
{
    g_autoptr(PGresult) result =
        pg_query(pg, "SELECT DISTINCT relid, letter FROM " PG_BORROWED " b", NULL, error);
    for (int row = 0; result && row < PQntuples(result); row++) {
        uint32_t id = pg_integer(result, row, 0);
        g_array_append_val(ids, id);
        g_string_append(identities, PQgetvalue(result, row, 1));
    }
    return result != NULL;
}

char *pg_filtered_ids(const GPtrArray *routes)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (route->selected->needs_old_rows)
            g_ptr_array_add(tables, route->whole);
    }
    return pg_table_ids(tables);
}

bool pg_borrow_identities(PgConnection *pg, const char *pipeline, const char *ids,
                          const char *filtered, GPtrArray *statements, GError **error)
{
    g_autoptr(PGresult) comment = pg_query(
        pg, "SELECT obj_description(oid, 'pg_publication') FROM pg_publication WHERE pubname = $1",
        PG_PARAMETERS(pipeline), error);
    g_autoptr(PGresult) result =
        comment ? pg_query(pg, borrow_sql, PG_PARAMETERS(ids, pipeline, filtered), error) : NULL;
    if (!result)
        return false;
    g_autoptr(GString) record = g_string_new(NULL);
    for (int row = 0; row < PQntuples(result); row++)
        g_string_append_printf(
            record, "%s %s",
            row ? "" : "lockstep teardown restores these identities:", PQgetvalue(result, row, 2));
    if (strcmp(record->str, PQntuples(comment) ? PQgetvalue(comment, 0, 0) : "") != 0)
        strings_add(statements, "COMMENT ON PUBLICATION %s IS '%s'", pg_quote_name(pipeline),
                    record->str);
    for (int row = 0; row < PQntuples(result); row++)
        if (pg_bool(result, row, 1))
            strings_add(statements, "ALTER TABLE ONLY %s REPLICA IDENTITY FULL",
                        PQgetvalue(result, row, 0));
    return true;
}

/* A table leaves the publication in the transaction that takes its identity away, or the
 * application's updates would fail. One that is published elsewhere too must keep it. */
bool pg_restore_identities(PgConnection *pg, const char *pipeline, const char *kept,
                           GPtrArray *statements, GError **error)
{
    g_autoptr(PGresult) result = pg_query(pg, restore_sql, PG_PARAMETERS(pipeline, kept), error);
    for (int row = 0; result && row < PQntuples(result); row++) {
        const char *table = PQgetvalue(result, row, 0);
        if (pg_bool(result, row, 3)) {
            log_info("note: %s keeps REPLICA IDENTITY FULL, which another publication needs",
                     table);
            continue;
        }
        g_autofree char *unpublish = g_strdup_printf("; ALTER PUBLICATION %s DROP TABLE ONLY %s",
                                                     pg_quote_name(pipeline), table);
        strings_add(statements, "ALTER TABLE ONLY %s REPLICA IDENTITY %s%s", table,
                    PQgetvalue(result, row, 1), pg_bool(result, row, 2) ? unpublish : "");
    }
    return result != NULL;
}

bool pg_spare_identities(PgConnection *pg, const char *pipeline, const char *filtered,
                         GPtrArray *statements, GError **error)
{
    return pg_list(pg, spare_sql, PG_PARAMETERS(pipeline, filtered), statements, error);
}

bool pg_check_identities(PgConnection *pg, const char *pipeline, GError **error)
{
    g_autoptr(PGresult) result = pg_query(pg, keyless_sql, PG_PARAMETERS(pipeline), error);
    if (!result || !PQntuples(result))
        return result != NULL;
    return error_set(error, ERROR_SCHEMA,
                     "table %s has lost its key on the source, and the application's updates of it "
                     "fail until `lockstep sync` mends that",
                     PQgetvalue(result, 0, 0));
}

bool pg_logs_whole_rows(Connection *connection, const Table *table, bool *whole, GError **error)
{
    g_autofree char *id = g_strdup_printf("%u", (unsigned)table->id);
    g_autoptr(PGresult) result =
        pg_query(pg_of(connection), "SELECT FROM pg_class WHERE oid = $1 AND relreplident = 'f'",
                 PG_PARAMETERS(id), error);
    *whole = result && PQntuples(result);
    return result != NULL;
}
