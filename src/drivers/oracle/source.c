/* Oracle as a source that is followed. Nothing on the server keeps log for a pipeline. */
#include "drivers/oracle/logs.h"
#include "drivers/oracle/miner.h"
#include "drivers/oracle/parts.h"
#include "drivers/oracle/transactions.h"

static bool publish(Connection *connection, const char *pipeline, const GPtrArray *routes,
                    GError **error)
{
    return oracle_log_tables(connection, pipeline, routes, NULL, error);
}

/* A transaction that commits after the start was open when V$TRANSACTION was read, or began after
 * the SCN that was taken before that. */
static bool prepare(Connection *connection, const char *pipeline, const GPtrArray *routes,
                    Arena *arena, LogPosition *start, GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    Csn before, oldest, now;
    uint32_t incarnation;
    if (!publish(connection, pipeline, routes, error) ||
        !oracle_current_scn(odbc, &before, error) ||
        !oracle_number(odbc,
                       "SELECT TO_CHAR(MIN(START_SCN)) FROM V$TRANSACTION WHERE START_SCN > 0",
                       &oldest, error) ||
        !oracle_current_scn(odbc, &now, error) || !oracle_incarnation(odbc, &incarnation, error))
        return false;
    *start = oracle_position(now, incarnation, MIN(before, oldest ?: before), arena);
    return true;
}

static bool barrier(Connection *connection, Csn *csn, GError **error)
{
    return oracle_current_scn(odbc_connection(connection), csn, error);
}

static bool status(Connection *connection, const char *pipeline G_GNUC_UNUSED, LogStatus *status,
                   GError **error)
{
    *status = (LogStatus){0};
    return logs_flushed(odbc_connection(connection), &status->end, error);
}

/* Logging never keeps the application from writing. */
static bool protect(Connection *connection G_GNUC_UNUSED, const char *pipeline G_GNUC_UNUSED,
                    GError **error G_GNUC_UNUSED)
{
    return true;
}

bool oracle_find_writer(Connection *source, const GPtrArray *tables, char **writer, GError **error)
{
    g_autoptr(GPtrArray) rows = odbc_select(odbc_connection(source),
                                            "SELECT TO_CHAR(OBJECT_ID), TO_CHAR(SESSION_ID) FROM "
                                            "V$LOCKED_OBJECT WHERE LOCKED_MODE >= 3",
                                            NULL, error);
    for (unsigned i = 0; rows && i < rows->len; i++) {
        char **row = rows->pdata[i];
        for (unsigned k = 0; k < tables->len && !*writer; k++) {
            const Table *table = tables->pdata[k];
            if (table->id == g_ascii_strtoull(row[0], NULL, 10))
                *writer = g_strdup_printf("session %s has written %s in an open transaction",
                                          row[1], table->label);
        }
    }
    return rows != NULL;
}

const SourceOps oracle_source_ops = {
    .check = oracle_check_source,
    .prepare = prepare,
    .publish = publish,
    .log_whole_rows = oracle_log_whole_rows,
    .logs_whole_rows = oracle_logs_whole_rows,
    .teardown = oracle_teardown,
    .list = oracle_list_pipelines,
    .open = oracle_mine,
    .barrier = barrier,
    .status = status,
    .fingerprints = oracle_fingerprints,
    .compare = oracle_compare_fingerprints,
    .trace = oracle_trace,
    .protect = protect,
    .while_stopped = "Oracle does not hold its archived logs for lockstep: keep those from now on "
                     "until it runs again.",
};
