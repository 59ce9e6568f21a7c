/* The PostgreSQL driver's function tables, and its plain SQL. */
#include "drivers/postgres/alter/alter.h"
#include "drivers/postgres/cutover/cutover.h"
#include "drivers/postgres/source/source.h"

static bool sql_query(Connection *connection, const char *sql, const char *const *parameters,
                      GPtrArray *rows, GError **error)
{
    g_autoptr(PGresult) result = pg_query(pg_of(connection), sql, parameters, error);
    for (int row = 0; result && rows && row < PQntuples(result); row++) {
        char **fields = g_new0(char *, PQnfields(result) + 1);
        for (int field = 0; field < PQnfields(result); field++)
            fields[field] = g_strdup(PQgetvalue(result, row, field));
        g_ptr_array_add(rows, fields);
    }
    return result != NULL;
}

static bool sql_begin(Connection *connection, GError **error)
{
    return pg_run(pg_of(connection), error, "BEGIN");
}

/* A commit waits for the disk only if its transaction wrote WAL, hence the message. */
static bool sql_commit(Connection *connection, CommitMode mode, GError **error)
{
    PgConnection *pg = pg_of(connection);
    if (mode == COMMIT_DURABLE)
        return pg_run(pg, error,
                      "SET LOCAL synchronous_commit = %s;"
                      "SELECT pg_logical_emit_message(true, 'lockstep-flush', ''); COMMIT",
                      pg->durable_commit);
    return mode == COMMIT_NOT || pg_run(pg, error, "COMMIT");
}

static bool sql_rollback(Connection *connection, GError **error)
{
    PgConnection *pg = pg_of(connection);
    return PQtransactionStatus(pg->handle) == PQTRANS_IDLE || pg_run(pg, error, "ROLLBACK");
}

static bool has_own_table(Connection *connection, const char *name, bool *has, GError **error)
{
    g_autoptr(PGresult) result =
        pg_query(pg_of(connection),
                 "SELECT FROM pg_tables WHERE schemaname = '" PG_OWN_SCHEMA "' AND tablename = $1",
                 PG_PARAMETERS(name), error);
    *has = result && PQntuples(result);
    return result != NULL;
}

static bool create_own_space(Connection *connection, GError **error)
{
    return pg_run(pg_of(connection), error, "%s",
                  "CREATE SCHEMA IF NOT EXISTS " PG_OWN_SCHEMA ";"
                  "CREATE OR REPLACE FUNCTION " PG_ROW_COUNT_FUNCTION "(touched int8) RETURNS void"
                  " LANGUAGE plpgsql AS $$ BEGIN RAISE SQLSTATE '" PG_ROW_COUNT_SQLSTATE "'"
                  " USING MESSAGE = CASE touched WHEN 0 THEN '" NO_SUCH_ROW "'"
                  " ELSE '" PG_MANY_SUCH_ROWS "' END; END $$");
}

static bool drop_own_space(Connection *connection, GError **error)
{
    return pg_run(pg_of(connection), error,
                  "DROP FUNCTION IF EXISTS " PG_ROW_COUNT_FUNCTION ";"
                  "DO $$ BEGIN DROP SCHEMA IF EXISTS " PG_OWN_SCHEMA ";"
                  " EXCEPTION WHEN dependent_objects_still_exist THEN NULL; END $$");
}

static const SqlOps sql_ops = {
    .query = sql_query,
    .begin = sql_begin,
    .commit = sql_commit,
    .rollback = sql_rollback,
    .own_prefix = PG_OWN_SCHEMA ".",
    .has_own_table = has_own_table,
    .create_own_space = create_own_space,
    .drop_own_space = drop_own_space,
};

static const CatalogOps catalog_ops = {
    .read = pg_catalog_read,
    .holds_rows = pg_holds_rows,
    .dependents = pg_dependents,
};

static const SourceOps source_ops = {
    .while_stopped = "The source is holding its log for this pipeline, and that will grow.",
    .check = pg_check_source,
    .prepare = pg_prepare,
    .find_fork = pg_find_fork,
    .publish = pg_publish,
    .log_whole_rows = pg_log_whole_rows,
    .logs_whole_rows = pg_logs_whole_rows,
    .teardown = pg_teardown,
    .list = pg_list_pipelines,
    .open = pg_stream_open,
    .open_briefly = pg_open_briefly,
    .look_back = pg_look_back,
    .branch = pg_branch,
    .barrier = pg_barrier,
    .status = pg_log_status,
    .fingerprints = pg_fingerprints,
    .compare = pg_fingerprint_compare,
    .trace = pg_trace,
    .protect = pg_protect,
};

static const TargetOps target_ops = {
    .check = pg_check_target,
    .accepts = pg_accepts,
    .value_check = pg_value_check,
    .clear = pg_clear,
    .load_begin = pg_load_begin,
    .load_end = pg_load_end,
    .analyze = pg_analyze,
    .apply = pg_apply,
    .find = pg_find,
    .diagnose = pg_diagnose,
};

const Driver postgres_driver = {
    .dialect = "postgres",
    .schemes = (const char *const[]){"postgres", "postgresql", NULL},
    .default_schema = "public",
    .name_limit = PG_NAME_LIMIT,
    .native_bulk = true,
    .connect = pg_connect,
    .close = pg_close,
    .sql = &sql_ops,
    .catalog = &catalog_ops,
    .snapshot = &pg_snapshot_ops,
    .schema = &pg_schema_ops,
    .alter = &pg_alter_ops,
    .source = &source_ops,
    .target = &target_ops,
    .stage = &pg_stage_ops,
    .cutover = &pg_cutover_ops,
};
