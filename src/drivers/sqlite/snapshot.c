/* Reading whole tables within one read transaction. */
#include "drivers/sqlite/source/source.h"
#include "drivers/sqlite/values.h"
#include "model/sql_token.h"

enum {
    BATCH_BYTES = 128 * 1024,
    BATCH_VALUES = 8192
};

static bool begin(Connection *connection, const GPtrArray *tables G_GNUC_UNUSED, Csn *cut,
                  GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    if (cut)
        return sqlite_log_cut(sqlite, cut, error);
    /* The snapshot is taken by the first read, not by BEGIN. */
    return sqlite_ensure_transaction(sqlite, error) &&
           sqlite_execute(sqlite, "SELECT 1 FROM sqlite_schema LIMIT 1", error);
}

static char *quote_literal(const char *text)
{
    return sqlite_format("%Q", text);
}

static bool stream_rows(SqliteConnection *sqlite, sqlite3_stmt *statement, const Table *table,
                        RowSink *sink, GError **error)
{
    size_t width = table->column_count, capacity = BATCH_VALUES / (width + 1) + 1, count = 0;
    g_autofree Value *values = g_new(Value, capacity * width + 1);
    g_auto(Arena) arena = {0};
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        Value *row = values + count++ * width;
        for (size_t i = 0; i < width; i++)
            row[i] = sqlite_column_value(statement, (int)i, &table->columns[i], &arena);
        if (count < capacity && arena.size < BATCH_BYTES)
            continue;
        if (!stop_check(sqlite->base.stop, error) ||
            !sink->rows(sink, values, count, arena.size, error))
            return false;
        arena_reset(&arena);
        count = 0;
    }
    if (code != SQLITE_DONE)
        return sqlite_fail(sqlite, error);
    return sqlite_check_frozen(sqlite, error) &&
           (!count || sink->rows(sink, values, count, arena.size, error));
}

static bool read_table(Connection *connection, const Table *table, Chunk chunk, RowSink *sink,
                       GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    g_autoptr(GString) sql = g_string_new(table->column_count ? "SELECT " : "SELECT 1");
    sqlite_append_columns(sql, table);
    sqlite_append(sql, " FROM \"%w\"%s", table->name, chunk.lookup ? "" : " NOT INDEXED");
    if (chunk.lookup) {
        sqlite_append(sql, " WHERE \"%w\"", table->columns[chunk.lookup->column].name);
        lookup_append(sql, chunk.lookup, table, quote_literal);
    }
    g_autoptr(sqlite3_stmt) statement = sqlite_prepare(sqlite, sql->str, error);
    return statement && stream_rows(sqlite, statement, table, sink, error);
}

static bool select_rows(Connection *connection, const char *sql, Table **shape, RowSink *sink,
                        GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    g_autoptr(sqlite3_stmt) statement = NULL;
    const char *rest;
    if (sqlite3_prepare_v2(sqlite->db, sql, -1, &statement, &rest) != SQLITE_OK)
        return sqlite_fail(sqlite, error);
    if (!sqlite3_column_count(statement) || !sqlite3_stmt_readonly(statement) ||
        lexeme_first(rest, SYNTAX_SQLITE).kind != LEXEME_END)
        return error_set(error, ERROR_FAILED, NOT_A_QUERY);
    *shape = table_new(NULL, "query", sqlite3_column_count(statement));
    for (unsigned i = 0; i < (*shape)->column_count; i++)
        (*shape)->columns[i] = (Column){.name = intern(sqlite3_column_name(statement, (int)i)),
                                        .kind = KIND_TEXT,
                                        .may_misfit = true};
    return stream_rows(sqlite, statement, *shape, sink, error);
}

/* Only a pipeline has a log. */
static bool gives_cuts(Connection *connection)
{
    return connection->pipeline;
}

const SnapshotOps sqlite_snapshot_ops = {
    .gives_cuts = gives_cuts, .begin = begin, .read = read_table, .select = select_rows};
