/* What a pipeline adds to its source: a publication of leaf tables by name, the replica identities
 * that those need, and a slot. */
#include "drivers/postgres/source/source.h"

#include "model/sql_token.h"

/* Keeps a statement's locks within the server's lock table. */
enum {
    TABLES_PER_STATEMENT = 500
};

/* A condition on pg_class c: however it is published, the application's updates fail. */
#define UNPUBLISHABLE(filtered)                                                                    \
    "c.oid IN (SELECT attrelid FROM pg_attribute WHERE attgenerated = 'v' AND NOT attisdropped) "  \
    "AND (c.relreplident = 'f' OR " PG_WANTS_FULL_IDENTITY(filtered) ")"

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

/* Whether the pipeline has a publication, whether it has a slot, and the process using that. */
static PGresult *find_leftovers(PgConnection *pg, const char *pipeline, GError **error)
{
    return pg_query(pg,
                    "SELECT EXISTS (SELECT FROM pg_publication WHERE pubname = $1), count(*) > 0,"
                    " max(active_pid) FROM pg_replication_slots"
                    " WHERE slot_name = $1 AND database = current_database()",
                    PG_PARAMETERS(pipeline), error);
}

/* From 18, updates fail if a generated column is in the identity but is not published. */
#define WITH_GENERATED "publish_generated_columns = stored"

static void create_statement(const PgConnection *pg, const char *pipeline, GPtrArray *statements)
{
    strings_add(statements, "CREATE PUBLICATION %s%s", pg_quote_name(pipeline),
                pg->version >= 180000 ? " WITH (" WITH_GENERATED ")" : "");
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
    if (!pg_bool(leftovers, 0, 0))
        create_statement(pg, pipeline, statements);

    g_autoptr(GPtrArray) tables = pg_published_tables(routes);
    g_autofree char *ids = pg_table_ids(tables), *filtered = pg_filtered_ids(routes);
    if (!pg_borrow_identities(pg, pipeline, ids, filtered, statements, error))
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
    g_ptr_array_add(statements, pg_slot_statement(pg, pipeline, false));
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
    g_autofree char *description = pg_describe_start(pg, pipeline, error);
    g_autoptr(PgConnection) replication = description ? pg_connect_replication(pg, error) : NULL;
    SlotState state;
    Lsn consistent;
    if (!replication || !pg_identify_system(replication, &state, error) ||
        !pg_slot_create(replication, pipeline, &consistent, NULL, error) ||
        !pg_mark_start(pg, description, error))
        return false;
    *start = pg_log_position(arena, consistent, state.timeline, consistent);
    return true;
}

#define DROP_TABLES                                                                                \
    "SELECT format('ALTER PUBLICATION %I DROP TABLE ONLY %s', $1::text, c.oid::regclass)"          \
    " FROM pg_class c WHERE c.oid IN (" PG_PUBLISHED("$1") ") AND "

bool pg_protect(Connection *connection, const char *pipeline, GError **error)
{
    PgConnection *pg = pg_of(connection);
    g_autoptr(GPtrArray) drops = strings_new(), statements = strings_new();
    return (pg->version < 180000 || pg_list(pg, DROP_TABLES UNPUBLISHABLE("$2"),
                                            PG_PARAMETERS(pipeline, "{}"), drops, error)) &&
           run_all(pg, drops, error) &&
           pg_borrow_identities(pg, pipeline, "{}", "{}", statements, error) &&
           run_all(pg, statements, error);
}

/* Makes the publication if it is gone, and puts its options back. */
static bool mend_statements(PgConnection *pg, const char *pipeline, GPtrArray *statements,
                            GError **error)
{
    g_autoptr(PGresult) result =
        pg_query(pg,
                 "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot"
                 " AND coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's'"
                 " FROM pg_publication p WHERE pubname = $1",
                 PG_PARAMETERS(pipeline), error);
    if (result && !PQntuples(result))
        create_statement(pg, pipeline, statements);
    else if (result && !pg_bool(result, 0, 0))
        strings_add(statements,
                    "ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate',"
                    " publish_via_partition_root = false%s)",
                    pg_quote_name(pipeline), pg->version >= 180000 ? ", " WITH_GENERATED : "");
    return result != NULL;
}

static bool check_publishable(PgConnection *pg, const char *ids, const char *filtered,
                              GError **error)
{
    static const char sql[] = "SELECT c.oid::regclass FROM pg_class c"
                              " WHERE c.oid = ANY ($1::oid[]) AND " UNPUBLISHABLE("$2");
    g_autoptr(PGresult) result = pg_query(pg, sql, PG_PARAMETERS(ids, filtered), error);
    if (!result || !PQntuples(result))
        return result != NULL;
    error_set(error, ERROR_FAILED,
              "%s has a virtual generated column and needs REPLICA IDENTITY FULL: "
              "if it were published, the application's updates would fail",
              PQgetvalue(result, 0, 0));
    return error_hint(error, "give it a primary key and REPLICA IDENTITY DEFAULT, or leave it out "
                             "with `lockstep remove-table`");
}

static bool check_owners(PgConnection *pg, const char *pipeline, const char *ids, GError **error)
{
    static const char sql[] =
        "SELECT oid::regclass, relowner::regrole, quote_ident(current_user) FROM pg_class"
        " WHERE oid = ANY ($2::oid[]) AND NOT pg_has_role(relowner, 'USAGE')"
        " AND oid NOT IN (" PG_PUBLISHED("$1") ")";
    g_autoptr(PGresult) result = pg_query(pg, sql, PG_PARAMETERS(pipeline, ids), error);
    if (!result || !PQntuples(result))
        return result != NULL;
    const char *table = PQgetvalue(result, 0, 0), *owner = PQgetvalue(result, 0, 1);
    error_set(error, ERROR_FAILED, "cannot follow table %s: only its owner, %s, may publish it",
              table, owner);
    return error_hint(error,
                      "run GRANT %s TO %s on the source, or leave the table out with `lockstep "
                      "remove-table`; then run `lockstep sync`",
                      owner, PQgetvalue(result, 0, 2));
}

/* Those that are not wanted, or that someone has given a row filter or a column list. */
// clang-format off
static const char surplus_sql[] =
    DROP_TABLES "(c.oid <> ALL ($2::oid[]) OR c.oid IN (" PG_PUBLISHED("$1")
    " AND jsonb_strip_nulls(to_jsonb(r)) ?| '{prqual,prattrs}'))";
// clang-format on

/* What a transaction wrote before its table was added is never streamed, so open writers must end
 * first. One lock outwaits autovacuum and holds up no writer; the next does, but briefly. */
static const char missing_sql[] =
    "SELECT format('LOCK ONLY %2$s IN SHARE UPDATE EXCLUSIVE MODE; SET LOCAL lock_timeout = 250;"
    " LOCK ONLY %2$s IN SHARE ROW EXCLUSIVE MODE; ALTER PUBLICATION %1$I ADD TABLE ONLY %2$s',"
    " $1::text, c.oid::regclass) FROM pg_class c"
    " WHERE c.oid = ANY ($2::oid[]) AND c.oid NOT IN (" PG_PUBLISHED("$1") ")";

/* An identity is set in the same way, or each attempt behind a long reader would stall the
 * application for the whole of the usual timeout. */
static bool run_and_clear(PgConnection *pg, GPtrArray *statements, GError **error)
{
    static const char alter[] = "ALTER TABLE ONLY ";
    for (unsigned i = 0; i < statements->len; i++) {
        if (!g_str_has_prefix(statements->pdata[i], alter))
            continue;
        g_autofree char *sql = statements->pdata[i];
        const char *table = sql + strlen(alter);
        Lexeme name = lexeme_first(table, SYNTAX_POSTGRES);
        if (lexeme_is(lexeme_next(name), "."))
            name = lexeme_next(lexeme_next(name));
        int size = (int)(name.end - table);
        statements->pdata[i] = g_strdup_printf(
            "LOCK ONLY %.*s IN SHARE UPDATE EXCLUSIVE MODE; SET LOCAL lock_timeout = 250; %s", size,
            table, sql);
    }
    bool ok = run_all(pg, statements, error);
    g_ptr_array_set_size(statements, 0);
    return ok;
}

/* Whether another role owns the publication; if so, `error` says what to do. */
static bool blame_owner(PgConnection *pg, const char *pipeline, GError **error)
{
    static const char sql[] = "SELECT pubowner::regrole, quote_ident(current_user)"
                              " FROM pg_publication"
                              " WHERE pubname = $1 AND NOT pg_has_role(pubowner, 'USAGE')";
    g_autoptr(PGresult) result = pg_query(pg, sql, PG_PARAMETERS(pipeline), NULL);
    if (!result || !PQntuples(result))
        return false;
    error_set(error, ERROR_FAILED,
              "cannot bring lockstep's publication %s up to date: it now belongs to %s", pipeline,
              PQgetvalue(result, 0, 0));
    error_hint(error,
               "run ALTER PUBLICATION %s OWNER TO %s on the source; then run `lockstep sync`, or "
               "`lockstep sync --recover` if it was dropped and made again",
               pipeline, PQgetvalue(result, 0, 1));
    return true;
}

static bool publish(PgConnection *pg, const char *pipeline, const char *ids, const char *filtered,
                    GError **error)
{
    g_autoptr(GPtrArray) statements = strings_new();
    g_autoptr(GError) cause = NULL;
    if (check_publishable(pg, ids, filtered, &cause) && check_owners(pg, pipeline, ids, &cause) &&
        mend_statements(pg, pipeline, statements, &cause) &&
        pg_restore_identities(pg, pipeline, ids, statements, &cause) &&
        run_and_clear(pg, statements, &cause) &&
        pg_list(pg, surplus_sql, PG_PARAMETERS(pipeline, ids), statements, &cause) &&
        pg_spare_identities(pg, pipeline, filtered, statements, &cause) &&
        run_and_clear(pg, statements, &cause) &&
        pg_borrow_identities(pg, pipeline, ids, filtered, statements, &cause) &&
        pg_list(pg, missing_sql, PG_PARAMETERS(pipeline, ids), statements, &cause) &&
        run_and_clear(pg, statements, &cause))
        return true;
    if (pg_error_is(cause, "42501") && blame_owner(pg, pipeline, error))
        return false;
    if (pg_error_is(cause, "42P01")) /* a table was dropped or renamed meanwhile */
        cause->code = ERROR_RETRY;
    return error_pass(error, &cause);
}

bool pg_publish(Connection *connection, const char *pipeline, const GPtrArray *routes,
                GError **error)
{
    g_autoptr(GPtrArray) tables = pg_published_tables(routes);
    g_autofree char *ids = pg_table_ids(tables), *filtered = pg_filtered_ids(routes);
    return publish(pg_of(connection), pipeline, ids, filtered, error);
}

/* A publication without a slot borrows these identities as a pipeline would, so that none of those
 * gives them back. */
#define WHOLE_ROWS "lockstep_da7a"

bool pg_log_whole_rows(Connection *connection, const GPtrArray *routes, bool whole, GError **error)
{
    PgConnection *pg = pg_of(connection);
    g_autoptr(GPtrArray) tables = pg_published_tables(routes), actions = strings_new();
    g_autofree char *named = pg_table_ids(tables);
    g_autofree char *sql =
        g_strdup_printf("SELECT ARRAY(" PG_PUBLISHED("$1") " %s SELECT unnest($2::oid[]))",
                        whole ? "UNION" : "EXCEPT");
    g_autoptr(PGresult) result = pg_query(pg, sql, PG_PARAMETERS(WHOLE_ROWS, named), error);
    if (!result)
        return false;
    const char *ids = PQgetvalue(result, 0, 0);
    return g_str_equal(ids, "{}") ? pg_teardown(connection, WHOLE_ROWS, false, actions, error)
                                  : publish(pg, WHOLE_ROWS, ids, ids, error);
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
    if (!pg_restore_identities(pg, pipeline, "{}", statements, error))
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
    return pg_list(
        pg_of(connection),
        "SELECT pubname FROM pg_publication WHERE pubname ~ " PG_OWN_NAME
        " UNION SELECT slot_name FROM pg_replication_slots WHERE slot_name ~ " PG_OWN_NAME
        " AND database = current_database() ORDER BY 1",
        NULL, pipelines, error);
}
