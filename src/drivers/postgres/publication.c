/* What a pipeline adds to its source: a publication of leaf tables by name, REPLICA IDENTITY FULL
 * where the stream could not otherwise identify rows, and a slot.
 *
 * The identities to put back are listed in the publication's comment, as "TABLE=LETTERINDEX" with
 * OIDs, before any is changed. So teardown needs no home, and a second pipeline on the same table
 * takes over the duty. */
#include "drivers/postgres/parts.h"

#include "base/log.h"

/* Keeps a statement's locks within the server's lock table. */
enum {
    TABLES_PER_STATEMENT = 500
};

#define OWN_NAME "'^lockstep_[0-9a-f]+$'"
#define BORROWED                                                                                   \
    "(SELECT p.pubname, m[1]::oid relid, m[2] letter, m[3]::oid index FROM pg_publication p,"      \
    " regexp_matches(obj_description(p.oid, 'pg_publication'),"                                    \
    " '(\\d{1,10})=([dni])(\\d{1,10})', 'g') m WHERE p.pubname ~ " OWN_NAME ")"

bool pg_borrowed_identities(PgConnection *pg, GArray *ids, GString *identities, GError **error)
{
    g_autoptr(PGresult) result =
        pg_query(pg, "SELECT DISTINCT relid, letter FROM " BORROWED " b", NULL, error);
    for (int row = 0; result && row < PQntuples(result); row++) {
        uint32_t id = pg_integer(result, row, 0);
        g_array_append_val(ids, id);
        g_string_append(identities, PQgetvalue(result, row, 1));
    }
    return result != NULL;
}

GPtrArray *pg_published_tables(const GPtrArray *routes)
{
    GPtrArray *tables = g_ptr_array_new();
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (!route->structure_only && !route->whole->unlogged)
            g_ptr_array_add(tables, route->whole);
    }
    return tables;
}

/* For the tables in `ids` and those that the publication has already. */
static bool identity_statements(PgConnection *pg, const char *pipeline, const char *ids,
                                GPtrArray *statements, GError **error)
{
    g_autoptr(PGresult) result = pg_query(
        pg,
        "SELECT DISTINCT ON (c.oid) c.oid::regclass, " PG_NEEDS_FULL_IDENTITY ","
        " c.oid || '=' || coalesce(b.letter || b.index, c.relreplident::text || coalesce((SELECT"
        "  min(indexrelid) FROM pg_index WHERE indrelid = c.oid AND indisreplident), 0)),"
        " b.pubname = $2 FROM pg_class c LEFT JOIN " BORROWED " b ON b.relid = c.oid"
        " WHERE c.oid IN (SELECT unnest($1::oid[]) UNION SELECT prrelid FROM pg_publication_rel r"
        "  JOIN pg_publication p ON p.oid = r.prpubid WHERE p.pubname = $2)"
        " AND (b.relid IS NOT NULL OR " PG_NEEDS_FULL_IDENTITY ") ORDER BY c.oid, 4 DESC",
        PG_PARAMETERS(ids, pipeline), error);
    if (!result)
        return false;
    g_autoptr(GString) record = g_string_new("lockstep teardown restores these identities:");
    bool recorded = true;
    for (int row = 0; row < PQntuples(result); row++) {
        g_string_append_printf(record, " %s", PQgetvalue(result, row, 2));
        recorded &= pg_bool(result, row, 3);
    }
    if (!recorded)
        strings_add(statements, "COMMENT ON PUBLICATION %s IS '%s'", pg_quote_name(pipeline),
                    record->str);
    for (int row = 0; row < PQntuples(result); row++)
        if (pg_bool(result, row, 1))
            strings_add(statements, "ALTER TABLE ONLY %s REPLICA IDENTITY FULL",
                        PQgetvalue(result, row, 0));
    return true;
}

/* Whether the pipeline has a publication, whether it has a slot, and the process using that. */
static PGresult *find_leftovers(PgConnection *pg, const char *pipeline, GError **error)
{
    return pg_query(pg,
                    "SELECT EXISTS (SELECT FROM pg_publication WHERE pubname = $1), count(*) > 0,"
                    " max(active_pid) FROM pg_replication_slots"
                    " WHERE slot_name = $1 AND database = current_database()",
                    PG_PARAMETERS(pipeline), error);
}

static bool publication_statements(PgConnection *pg, const char *pipeline, const GPtrArray *routes,
                                   GPtrArray *statements, GError **error)
{
    g_autoptr(PGresult) leftovers = find_leftovers(pg, pipeline, error);
    if (!leftovers)
        return false;
    /* A slot must be younger than its publication. */
    g_autofree char *literal = pg_quote_literal(pipeline);
    if (pg_bool(leftovers, 0, 1))
        strings_add(statements, "SELECT pg_drop_replication_slot(%s)", literal);
    /* From 18, updates fail if a generated column is in the identity but is not published. */
    if (!pg_bool(leftovers, 0, 0))
        strings_add(statements, "CREATE PUBLICATION %s%s", pg_quote_name(pipeline),
                    pg->version >= 180000 ? " WITH (publish_generated_columns = stored)" : "");

    g_autoptr(GPtrArray) tables = pg_published_tables(routes);
    g_autofree char *ids = pg_table_ids(tables);
    if (!identity_statements(pg, pipeline, ids, statements, error))
        return false;
    for (unsigned first = 0; first < tables->len; first += TABLES_PER_STATEMENT) {
        g_autoptr(GString) list = g_string_new(NULL);
        pg_append_tables(list, (const Table *const *)tables->pdata + first,
                         MIN(TABLES_PER_STATEMENT, tables->len - first));
        strings_add(statements, "ALTER PUBLICATION %s %s TABLE %s", pg_quote_name(pipeline),
                    !first && pg_bool(leftovers, 0, 0) ? "SET" : "ADD", list->str);
    }
    return true;
}

bool pg_prepare_statements(PgConnection *pg, const char *pipeline, const GPtrArray *routes,
                           GPtrArray *statements, GError **error)
{
    if (!publication_statements(pg, pipeline, routes, statements, error))
        return false;
    strings_add(statements, "CREATE_REPLICATION_SLOT %s LOGICAL pgoutput", pg_quote_name(pipeline));
    return true;
}

/* Each in a transaction of its own, so that no lock is held while another is waited for. */
static bool run_all(PgConnection *pg, const GPtrArray *statements, GError **error)
{
    for (unsigned i = 0; i < statements->len; i++)
        if (!pg_run(pg, error, "%s", (const char *)statements->pdata[i]))
            return error_context(error, "on the source, %.100s", (char *)statements->pdata[i]);
    return true;
}

bool pg_prepare(Connection *connection, const char *pipeline, const GPtrArray *routes, Arena *arena,
                LogPosition *start, GError **error)
{
    PgConnection *pg = pg_of(connection);
    g_autoptr(GPtrArray) statements = strings_new();
    if (!publication_statements(pg, pipeline, routes, statements, error) ||
        !run_all(pg, statements, error))
        return false;
    g_autoptr(PgConnection) replication = pg_connect_replication(pg, error);
    SlotState state;
    Lsn consistent;
    if (!replication || !pg_identify_system(replication, &state, error) ||
        !pg_slot_create(replication, pipeline, &consistent, NULL, error))
        return false;
    *start = pg_log_position(arena, consistent, state.timeline, consistent);
    return true;
}

bool pg_protect(Connection *connection, const char *pipeline, GError **error)
{
    g_autoptr(GPtrArray) statements = strings_new();
    return identity_statements(pg_of(connection), pipeline, "{}", statements, error) &&
           run_all(pg_of(connection), statements, error);
}

/* A table leaves the publication in the transaction that takes its identity away, or the
 * application's updates would fail. One that is published elsewhere too must keep it. */
static bool restore_statements(PgConnection *pg, const char *pipeline, GPtrArray *statements,
                               GError **error)
{
    g_autoptr(PGresult) result = pg_query(
        pg,
        "WITH published AS MATERIALIZED (SELECT pubname, schemaname, tablename"
        " FROM pg_publication_tables JOIN pg_publication USING (pubname)"
        " WHERE pubname = $1 OR pubupdate OR pubdelete)"
        "SELECT c.oid::regclass, CASE WHEN b.letter = 'd' THEN 'DEFAULT' ELSE coalesce("
        "  'USING INDEX ' || (SELECT quote_ident(relname) FROM pg_class WHERE oid = b.index),"
        "  'NOTHING') END,"
        " (n.nspname, c.relname) IN (SELECT schemaname, tablename FROM published WHERE pubname = "
        "$1),"
        " (n.nspname, c.relname) IN (SELECT schemaname, tablename FROM published WHERE pubname <> "
        "$1)"
        " FROM " BORROWED " b JOIN pg_class c ON c.oid = b.relid"
        " JOIN pg_namespace n ON n.oid = c.relnamespace"
        " WHERE b.pubname = $1 AND c.relreplident = 'f' ORDER BY c.oid",
        PG_PARAMETERS(pipeline), error);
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

bool pg_teardown(Connection *connection, const char *pipeline, bool dry_run, GPtrArray *actions,
                 GError **error)
{
    PgConnection *pg = pg_of(connection);
    g_autoptr(PGresult) leftovers = find_leftovers(pg, pipeline, error);
    if (!leftovers)
        return false;
    if (!PQgetisnull(leftovers, 0, 2)) {
        error_set(error, ERROR_RETRY, "the replication slot %s is in use by server process %s",
                  pipeline, PQgetvalue(leftovers, 0, 2));
        return error_hint(error, "stop the `lockstep sync` that reads it");
    }
    g_autoptr(GPtrArray) statements = strings_new();
    g_autofree char *literal = pg_quote_literal(pipeline);
    if (pg_bool(leftovers, 0, 1))
        strings_add(statements, "SELECT pg_drop_replication_slot(%s)", literal);
    if (!restore_statements(pg, pipeline, statements, error))
        return false;
    if (pg_bool(leftovers, 0, 0))
        strings_add(statements, "DROP PUBLICATION %s", pg_quote_name(pipeline));
    if (!dry_run && !run_all(pg, statements, error))
        return false;
    g_ptr_array_extend_and_steal(actions, g_steal_pointer(&statements));
    return true;
}

bool pg_list_pipelines(Connection *connection, GPtrArray *pipelines, GError **error)
{
    g_autoptr(PGresult) result =
        pg_query(pg_of(connection),
                 "SELECT pubname FROM pg_publication WHERE pubname ~ " OWN_NAME
                 " UNION SELECT slot_name FROM pg_replication_slots WHERE slot_name ~ " OWN_NAME
                 " AND database = current_database() ORDER BY 1",
                 NULL, error);
    for (int row = 0; result && row < PQntuples(result); row++)
        strings_add(pipelines, "%s", PQgetvalue(result, row, 0));
    return result != NULL;
}
