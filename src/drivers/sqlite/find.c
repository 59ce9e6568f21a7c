/* Finds the rows that a cascade would reach. */
#include "drivers/sqlite/parts.h"
#include "drivers/sqlite/values.h"

static sqlite3_stmt *prepare_search(SqliteConnection *sqlite, const Table *table,
                                    const Value *match, GError **error)
{
    g_autoptr(GString) sql = g_string_new("SELECT ");
    sqlite_append_columns(sql, table);
    sqlite_append(sql, " FROM \"%w\" WHERE 1", table->name);
    for (unsigned i = 0; i < table->column_count; i++)
        if (match[i].state != VALUE_ABSENT)
            sqlite_append(sql, " AND \"%w\" = ?%u", table->columns[i].name, i + 1);
    g_autoptr(sqlite3_stmt) statement = sqlite_prepare(sqlite, sql->str, error);
    for (unsigned i = 0; statement && i < table->column_count; i++)
        if (match[i].state != VALUE_ABSENT &&
            !sqlite_bind(sqlite, statement, (int)i + 1, &table->columns[i], match[i], error))
            return NULL;
    return g_steal_pointer(&statement);
}

bool sqlite_find(Connection *connection, const Table *table, const Value *match, RowSink *sink,
                 GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    g_autoptr(sqlite3_stmt) statement = prepare_search(sqlite, table, match, error);
    if (!statement)
        return false;
    g_auto(Arena) arena = {0};
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        Value *row = arena_new(&arena, Value, table->column_count);
        for (unsigned i = 0; i < table->column_count; i++)
            row[i] = sqlite_column_value(statement, (int)i, &table->columns[i], &arena);
        if (!sink->rows(sink, row, 1, arena.size, error))
            return false;
        arena_reset(&arena);
    }
    return code == SQLITE_DONE || sqlite_fail(sqlite, error);
}
