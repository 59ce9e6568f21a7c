/* Prepared statements with arrays or lists of parameters, and the load. */
#include "drivers/odbc/parts.h"

enum {
    ARRAY_ROWS = 1000,
    ARRAY_BYTES = 1024 * 1024,
    PARAMETER_LIMIT = 990, /* in one list */
    STATEMENT_LIMIT = 100,
    KEPT_BYTES = 256 * 1024, /* of one statement's bindings */
};

typedef struct {
    SQLHSTMT statement;
    OdbcBindings bindings;
} Writer;

void odbc_writer_free(gpointer writer)
{
    odbc_statement_free(((Writer *)writer)->statement);
    odbc_bindings_clear(&((Writer *)writer)->bindings);
    g_free(writer);
}

static Writer *prepare(OdbcConnection *odbc, const char *sql, GError **error)
{
    Writer *writer = g_hash_table_lookup(odbc->writers, sql);
    if (writer)
        return writer;
    if (g_hash_table_size(odbc->writers) >= STATEMENT_LIMIT)
        g_hash_table_remove_all(odbc->writers);
    g_auto(SQLHSTMT) statement = odbc_statement_new(odbc, error);
    if (!statement ||
        !odbc_check(odbc, statement,
                    ODBC_WATCHED(odbc, statement, SQLPrepare(statement, (SQLCHAR *)sql, SQL_NTS)),
                    error))
        return NULL;
    writer = g_new0(Writer, 1);
    writer->statement = g_steal_pointer(&statement);
    g_hash_table_insert(odbc->writers, g_strdup(sql), writer);
    return writer;
}

/* How many of the first rows fit an array whose elements are as wide as its widest. */
static size_t array_rows(const Value *values, unsigned width, size_t count)
{
    g_autofree uint32_t *widest = g_new0(uint32_t, width + 1);
    size_t row_bytes = 0, rows = 0;
    for (; rows < MIN(count, ARRAY_ROWS); rows++) {
        for (unsigned i = 0; i < width; i++, values++) {
            row_bytes += MAX(values->size, widest[i]) - widest[i];
            widest[i] = MAX(values->size, widest[i]);
        }
        if (rows && (rows + 1) * row_bytes > ARRAY_BYTES)
            break;
    }
    return rows;
}

/* A driver gives one count for an array, or one for each of its elements. */
static bool count_rows(OdbcConnection *odbc, SQLHSTMT statement, bool array, int64_t *touched,
                       GError **error)
{
    for (;;) {
        SQLLEN count = 0;
        SQLRowCount(statement, &count);
        *touched += MAX(count, 0);
        SQLRETURN more =
            array ? ODBC_WATCHED(odbc, statement, SQLMoreResults(statement)) : SQL_NO_DATA;
        if (more == SQL_NO_DATA || !odbc_check(odbc, statement, more, error))
            return more == SQL_NO_DATA;
    }
}

static bool has_state(const SQLUSMALLINT *states, size_t count, SQLUSMALLINT state)
{
    for (size_t i = 0; states && i < count; i++)
        if (states[i] == state)
            return true;
    return false;
}

/* An array in which only some elements fail counts as a success. Their states are final only after
 * the last result, by when the reason is gone. Where a driver does not know them, the count must
 * show that none failed. */
static bool run_array(OdbcConnection *odbc, Writer *writer, OdbcParameters parameters,
                      SQLUSMALLINT *states, int64_t *touched, GError **error)
{
    SQLHSTMT statement = writer->statement;
    size_t count = parameters.count;
    int64_t before = *touched;
    if (!odbc_statement_run(odbc, statement, NULL, parameters, &writer->bindings, error))
        return false;
    if (has_state(states, count, SQL_PARAM_ERROR))
        return odbc_fail(odbc, SQL_HANDLE_STMT, statement, error);
    if (!count_rows(odbc, statement, states != NULL, touched, error))
        return false;
    if (has_state(states, count, SQL_PARAM_ERROR) || has_state(states, count, SQL_PARAM_UNUSED) ||
        (has_state(states, count, SQL_PARAM_DIAG_UNAVAILABLE) &&
         *touched - before < (int64_t)count))
        return error_set(error, ERROR_REJECTED, "the target took only some of the rows");
    return true;
}

static bool set_array(SQLHSTMT statement, size_t count, SQLUSMALLINT *states)
{
    return SQLSetStmtAttr(statement, SQL_ATTR_PARAMSET_SIZE, GSIZE_TO_POINTER(count), 0) ==
               SQL_SUCCESS &&
           SQLSetStmtAttr(statement, SQL_ATTR_PARAM_STATUS_PTR, states, 0) == SQL_SUCCESS;
}

/* Runs the first sets, as many as go in one array, and leaves their number in `part`. */
static bool run_part(OdbcConnection *odbc, Writer *writer, OdbcParameters *part, int64_t *touched,
                     GError **error)
{
    bool array = part->count > 1 && !part->listed;
    part->count = array ? array_rows(part->values, part->width, part->count) : part->count;
    g_autofree SQLUSMALLINT *states =
        array && part->count > 1 ? g_new0(SQLUSMALLINT, part->count) : NULL;
    if (states && !set_array(writer->statement, part->count, states))
        set_array(writer->statement, part->count = 1, NULL);
    bool ok = run_array(odbc, writer, *part, states, touched, error);
    SQLFreeStmt(writer->statement, SQL_CLOSE);
    if (states)
        set_array(writer->statement, 1, NULL);
    if (states || !odbc->dialect->keeps_bindings || writer->bindings.arena.size > KEPT_BYTES)
        odbc_bindings_clear(&writer->bindings);
    return ok;
}

bool odbc_write(OdbcConnection *odbc, const char *sql, OdbcParameters parameters, int64_t *touched,
                GError **error)
{
    Writer *writer = prepare(odbc, sql, error);
    while (writer && parameters.count) {
        OdbcParameters part = parameters;
        if (!run_part(odbc, writer, &part, touched, error)) {
            g_hash_table_remove(odbc->writers, sql);
            return false;
        }
        parameters.values += part.count * part.width;
        parameters.count -= part.count;
    }
    return writer != NULL;
}

static void append_value(GString *sql, const OdbcConnection *odbc, const Table *table,
                         unsigned column)
{
    const char *write = odbc_family(odbc->dialect, &table->columns[column])->write;
    odbc_append_column(sql, odbc, write ?: "?", table, column);
}

void odbc_append_comparison(GString *sql, const OdbcConnection *odbc, const Table *table,
                            unsigned column, const char *symbol)
{
    odbc_append_column(sql, odbc, "@", table, column);
    g_string_append_printf(sql, " %s ", symbol);
    append_value(sql, odbc, table, column);
}

static char *insert_sql(const OdbcConnection *odbc, const Table *table, size_t rows)
{
    const OdbcDialect *dialect = odbc->dialect;
    GString *sql = g_string_new(NULL);
    g_autoptr(GString) row = g_string_new(NULL);
    g_string_printf(sql, "INSERT %s INTO ", dialect->conflict_clause ?: "");
    odbc_append_table(sql, odbc, table);
    for (unsigned i = 0; i < table->column_count; i++) {
        odbc_append_column(sql, odbc, i ? ", @" : " (@", table, i);
        append_value(g_string_append(row, i ? "," : ""), odbc, table, i);
    }
    g_string_append_printf(sql, ") %s VALUES ", dialect->insert_clause ?: "");
    for (size_t i = 0; i < rows; i++)
        g_string_append_printf(sql, "%s(%s)", i ? "," : "", row->str);
    return g_string_free(sql, FALSE);
}

static bool blame_rows(const Table *table, const Value *rows, size_t count, GError **error)
{
    if (!error || !error_is(*error, ERROR_REJECTED))
        return false;
    g_autoptr(GString) keys = g_string_new(count > 1 ? "one of the rows from (" : "the row (");
    table_append_key(keys, table, rows);
    if (count > 1)
        table_append_key(g_string_append(keys, ") to ("), table,
                         rows + (count - 1) * table->column_count);
    return error_context(error, "%s)", keys->str);
}

/* Lists come in a few lengths, so that few statements are prepared. */
size_t odbc_list_rows(const OdbcConnection *odbc, OdbcParameters parameters)
{
    size_t rows = CLAMP(PARAMETER_LIMIT / parameters.width, 1, odbc->dialect->list_rows);
    size_t most = array_rows(parameters.values, parameters.width, MIN(rows, parameters.count));
    while (rows > most)
        rows = (rows + 7) / 8;
    return rows;
}

bool odbc_insert(OdbcConnection *odbc, const Table *table, const Value *rows, size_t count,
                 GError **error)
{
    unsigned width = table->column_count;
    g_autofree const Column **columns = g_new(const Column *, width);
    for (unsigned i = 0; i < width; i++)
        columns[i] = &table->columns[i];
    OdbcParameters part = {columns, width, .listed = odbc->dialect->list_rows};
    g_autofree char *sql = NULL;
    for (size_t done = 0, spelt = 0; done < count; done += part.count) {
        part.values = rows + done * width;
        part.count = count - done;
        part.count =
            part.listed ? odbc_list_rows(odbc, part) : array_rows(part.values, width, part.count);
        if (!sql || (part.listed && part.count != spelt)) {
            g_free(sql);
            sql = insert_sql(odbc, table, spelt = part.listed ? part.count : 1);
        }
        int64_t touched = 0;
        if (!odbc_write(odbc, sql, part, &touched, error) ||
            (part.count == spelt && touched != (int64_t)part.count &&
             !error_set(error, ERROR_REJECTED, "the target did not insert it")))
            return blame_rows(table, part.values, part.count, error);
    }
    return true;
}

struct OdbcLoad {
    RowSink sink;
    OdbcConnection *odbc;
    const Table *table;
};

static bool load_rows(RowSink *sink, const Value *values, size_t count, size_t bytes G_GNUC_UNUSED,
                      GError **error)
{
    OdbcLoad *load = (OdbcLoad *)sink;
    return odbc_insert(load->odbc, load->table, values, count, error);
}

RowSink *odbc_load_begin(Connection *connection, const Table *table, bool whole G_GNUC_UNUSED,
                         bool native G_GNUC_UNUSED, GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    if (!odbc_load_end(connection, error) || !odbc_begin(odbc, error))
        return NULL;
    odbc->load = g_new(OdbcLoad, 1);
    *odbc->load = (OdbcLoad){{.rows = load_rows}, odbc, table};
    return &odbc->load->sink;
}

bool odbc_load_end(Connection *connection, GError **error G_GNUC_UNUSED)
{
    g_clear_pointer(&odbc_connection(connection)->load, g_free);
    return true;
}
