/* A snapshot is an SCN, as of which any number of connections read by flashback queries. A login
 * without the rights for that reads alone, in a read-only transaction. */
#include "drivers/oracle/names.h"
#include "drivers/oracle/parts.h"

enum {
    SAMPLED_BLOCKS_A_CHUNK = 50,
    SETTLING_ATTEMPTS = 6,
    SETTLING_MS = 1000,
    DEFINITION_CHANGED = 1466,
};

static Csn *snapshot_scn(const Connection *connection)
{
    OdbcConnection *odbc = odbc_connection((Connection *)connection);
    return odbc->data = odbc->data ?: g_new0(Csn, 1);
}

static bool probe(OdbcConnection *odbc, const GPtrArray *tables, Csn scn, GError **error)
{
    for (unsigned i = 0; i < tables->len; i++) {
        g_autofree char *sql = g_strdup_printf("SELECT 1 FROM %s AS OF SCN %s WHERE ROWNUM = 1",
                                               oracle_quote_table(tables->pdata[i]), DECIMAL(scn));
        uint64_t one;
        if (!oracle_number(odbc, sql, &one, error))
            return false;
    }
    return true;
}

/* Oracle dates DDL only to within a few seconds, and refuses an SCN from so soon after. */
static bool take_scn(OdbcConnection *odbc, const GPtrArray *tables, Csn *scn, GError **error)
{
    for (int attempt = 1;; attempt++) {
        g_autoptr(GError) cause = NULL;
        if (oracle_current_scn(odbc, scn, &cause) && probe(odbc, tables, *scn, &cause))
            return true;
        if (odbc->native != DEFINITION_CHANGED || attempt == SETTLING_ATTEMPTS)
            return error_pass(error, &cause);
        if (!stop_sleep(odbc->base.stop, SETTLING_MS, error))
            return false;
    }
}

static bool begin(Connection *connection, const GPtrArray *tables, Csn *cut, GError **error)
{
    g_autoptr(GError) cause = NULL;
    Csn scn;
    if (take_scn(odbc_connection(connection), tables, &scn, &cause)) {
        *snapshot_scn(connection) = *(cut ?: &scn) = scn;
        return true;
    }
    if (!error_is(cause, ERROR_FAILED))
        return error_pass(error, &cause);
    if (cut)
        return error_pass(error, &cause) ||
               error_hint(error, "reading as of an SCN needs SELECT on V_$DATABASE, and FLASHBACK "
                                 "on other users' tables");
    connection->readers = 1;
    return odbc_snapshot_begin(connection, tables, NULL, error);
}

static bool gives_cuts(Connection *connection)
{
    Csn scn;
    return oracle_current_scn(odbc_connection(connection), &scn, NULL);
}

static bool join(Connection *connection, const Connection *leader, GError **error)
{
    return (*snapshot_scn(connection) = *snapshot_scn(leader)) ||
           error_set(error, ERROR_FAILED, "a read-only transaction cannot be shared");
}

/* The bounds come from a sample of blocks. Wherever they lie, the chunks hold each row once. */
static unsigned split(Connection *connection, const Table *table, Chunk *chunks, unsigned count)
{
    char percent[G_ASCII_DTOSTR_BUF_SIZE];
    g_ascii_formatd(percent, sizeof percent, "%.6f",
                    CLAMP(100.0 * SAMPLED_BLOCKS_A_CHUNK * count / (double)MAX(table->blocks, 1),
                          0.000001, 99));
    g_autofree char *sql = g_strdup_printf(
        "SELECT ROWIDTOCHAR(MIN(r)) FROM (SELECT ROWID AS r, NTILE(%u) OVER (ORDER BY ROWID) tile"
        " FROM %s SAMPLE BLOCK (%s)) s GROUP BY tile ORDER BY tile",
        count, oracle_quote_table(table), percent);
    g_autoptr(GPtrArray) rows = table->blocks && *snapshot_scn(connection)
                                    ? odbc_select(odbc_connection(connection), sql, NULL, NULL)
                                    : NULL;
    count = rows ? CLAMP(rows->len, 1, count) : 1;
    for (unsigned i = 0; i < count; i++) {
        const char *from =
            i ? spell("ROWID >= CHARTOROWID(%s)", oracle_quote_text(*(char **)rows->pdata[i]))
              : NULL;
        const char *to = i + 1 < count ? spell("ROWID < CHARTOROWID(%s)",
                                               oracle_quote_text(*(char **)rows->pdata[i + 1]))
                                       : NULL;
        chunks[i] = (Chunk){.condition = from && to ? spell("%s AND %s", from, to) : from ?: to};
    }
    return count;
}

static bool read_chunk(Connection *connection, const Table *table, Chunk chunk, RowSink *sink,
                       GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    Csn scn = chunk.as_of ?: *snapshot_scn(connection);
    g_free(odbc->as_of);
    odbc->as_of = scn ? g_strconcat(" AS OF SCN ", DECIMAL(scn), NULL) : NULL;
    g_autoptr(GError) cause = NULL;
    if (odbc_read(connection, table, chunk, sink, &cause))
        return true;
    if (odbc->native == 1555)
        error_hint(&cause, "Oracle no longer has the undo for SCN %s: raise UNDO_RETENTION",
                   DECIMAL(scn));
    if (chunk.as_of && (odbc->native == 1555 || odbc->native == DEFINITION_CHANGED))
        cause->code = ERROR_FAILED;
    return error_pass(error, &cause);
}

const SnapshotOps oracle_snapshot_ops = {
    .begin = begin,
    .gives_cuts = gives_cuts,
    .join = join,
    .split = split,
    .read = read_chunk,
    .select = odbc_select_rows,
    .flashes_back = true,
};
