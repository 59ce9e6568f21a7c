/* Streams a table's rows, and gives way to the application's DDL. */
#include <mysqld_error.h>

#include "drivers/mysql/snapshot/snapshot.h"
#include "drivers/mysql/sql_text.h"
#include "drivers/mysql/types.h"

enum {
    BATCH_BYTES = 256 * 1024,
    BATCH_VALUES = 16 * 1024,
    /* These begin no UTF-8. */
    UNREADABLE = 0xff,
    TOO_LARGE = 0xfe,
};

/* Every byte of latin1 is a character, and UTF-8 comes as it is stored. */
static bool may_be_unreadable(const Column *column)
{
    return column->charset && !column->labels && !g_str_has_prefix(column->charset, "utf8") &&
           strcmp(column->charset, "latin1") != 0;
}

/* The server turns bytes that are no character into question marks without a word, so those are
 * counted. And a function whose result outgrows max_allowed_packet gives NULL. */
static void append_checked_text(GString *sql, const char *name)
{
    g_string_append_printf(sql,
                           "IFNULL(CASE CHAR_LENGTH(REPLACE(CONVERT(%s USING utf8mb4), '?', ''))"
                           " = CHAR_LENGTH(REPLACE(%s, '?', '')) WHEN 0 THEN x'%x'"
                           " WHEN 1 THEN CAST(CONVERT(%s USING utf8mb4) AS BINARY) END,"
                           " IF(%s IS NULL, NULL, x'%x'))",
                           name, name, UNREADABLE, name, name, TOO_LARGE);
}

/* A float is printed in full only as the result of arithmetic, and MariaDB's YEAR(2) by YEAR(). */
void my_append_reading(GString *sql, const Column *column)
{
    const char *name = my_quote_name(column->name);
    if (may_be_unreadable(column))
        append_checked_text(sql, name);
    else if (g_strcmp0(column->type, "year(2)") == 0)
        g_string_append_printf(sql, "IF(YEAR(%s) = 1900, 0, YEAR(%s))", name, name);
    else if (my_type_is(column, "float") || my_type_is(column, "double"))
        g_string_append_printf(sql, "%s * 1e0", name);
    else if (my_type_is(column, "bit") && column->kind != KIND_BYTES)
        g_string_append_printf(sql, "CAST(%s AS UNSIGNED)", name);
    else
        g_string_append(sql, name);
}

static GString *select_statement(const Table *table, const char *condition)
{
    GString *sql = g_string_new(MY_READ_MARK);
    for (unsigned i = 0; i < table->column_count; i++) {
        g_string_append(sql, i ? ", " : "");
        my_append_reading(sql, &table->columns[i]);
    }
    g_string_append_printf(sql, "%s FROM %s", table->column_count ? "" : "1",
                           my_quote_name(table->name));
    if (condition)
        g_string_append_printf(sql, " WHERE %s", condition);
    return sql;
}

static bool fail_unreadable(const Table *table, const Value *row, unsigned position, GError **error)
{
    const Column *column = &table->columns[position];
    g_autoptr(GString) key = g_string_new(NULL);
    table_append_key(key, table, row);
    if ((uint8_t)*row[position].data == TOO_LARGE) {
        error_set(
            error, ERROR_FAILED,
            "column %s.%s holds more text than the server will convert from %s, in the row with %s",
            table->label, column->name, column->charset, key->str);
        return error_hint(error, "on that server, run " MY_RAISE_PACKET);
    }
    error_set(error, ERROR_FAILED,
              "column %s.%s holds bytes that are no characters of %s, in the row with %s",
              table->label, column->name, column->charset, key->str);
    return error_hint(error, "mend the value, give the column its true character set, or "
                             "leave it out with --exclude-column");
}

static bool check_readable(const Table *table, const GArray *doubtful, const Value *row,
                           GError **error)
{
    for (unsigned i = 0; i < doubtful->len; i++) {
        unsigned position = g_array_index(doubtful, unsigned, i);
        if (row[position].size == 1 && (uint8_t)*row[position].data >= TOO_LARGE)
            return fail_unreadable(table, row, position, error);
    }
    return true;
}

static bool stream_rows(MyConnection *my, MYSQL_RES *result, const Table *table, RowSink *sink,
                        GError **error)
{
    size_t width = table->column_count, capacity = BATCH_VALUES / (width + 1) + 1, count = 0;
    g_autoptr(GArray) doubtful = g_array_new(FALSE, FALSE, sizeof(unsigned));
    for (unsigned i = 0; i < width; i++)
        if (may_be_unreadable(&table->columns[i]))
            g_array_append_val(doubtful, i);
    g_autofree Value *values = g_new0(Value, capacity * width + 1);
    g_auto(Arena) arena = {0};
    for (MYSQL_ROW fields; (fields = mysql_fetch_row(result));) {
        const unsigned long *sizes = mysql_fetch_lengths(result);
        Value *row = values + count++ * width;
        for (size_t i = 0; i < width; i++)
            row[i] = fields[i] ? my_value_parse(&table->columns[i], fields[i], sizes[i], &arena)
                               : NULL_VALUE;
        if (!check_readable(table, doubtful, row, error))
            return false;
        if (count < capacity && arena.size < BATCH_BYTES)
            continue;
        if (!sink->rows(sink, values, count, arena.size, error))
            return false;
        arena_reset(&arena);
        count = 0;
    }
    if (mysql_errno(my->handle))
        return my_fail(my, error);
    return !count || sink->rows(sink, values, count, arena.size, error);
}

bool my_read_where(MyConnection *my, const Table *table, const char *condition, RowSink *sink,
                   GError **error)
{
    g_autoptr(GString) sql = select_statement(table, condition);
    MYSQL_RES *result =
        mysql_real_query(my->handle, sql->str, sql->len) == 0 ? mysql_use_result(my->handle) : NULL;
    return result ? my_read_result(my, result, table, sink, error) : my_fail(my, error);
}

bool my_read_result(MyConnection *my, MYSQL_RES *result, const Table *table, RowSink *sink,
                    GError **error)
{
    bool ok = stream_rows(my, result, table, sink, error);
    /* Freeing the result would first read all the rest of it. */
    if (!ok && !mysql_errno(my->handle))
        socket_abort(mysql_get_socket(my->handle));
    mysql_free_result(result);
    return ok;
}

bool my_snapshot_read(Connection *connection, const Table *table, Chunk chunk, RowSink *sink,
                      GError **error)
{
    MyConnection *my = my_of(connection);
    my_watch(my);
    g_autoptr(GString) condition = g_string_new(chunk.condition);
    if (chunk.lookup)
        lookup_append(
            g_string_append(condition, my_quote_name(table->columns[chunk.lookup->column].name)),
            chunk.lookup, table, my_quote_literal);
    if (chunk.buckets)
        my_append_wanted(g_string_append(condition, condition->len ? " AND " : ""), table,
                         chunk.buckets);
    if (my_read_where(my, table, condition->len ? condition->str : NULL, sink, error))
        return my_snapshot_release(connection, error);
    if (chunk.lookup || chunk.buckets)
        my_end_query(my);
    return false;
}

bool my_snapshot_hold(Connection *connection, const Table *table, bool *held, GError **error)
{
    g_autoptr(GError) cause = NULL;
    *held = my_run(my_of(connection), &cause, "%sSELECT 1 FROM %s LIMIT 1",
                   connection->yields ? "ROLLBACK TO SAVEPOINT " MY_SAVEPOINT "; " : "",
                   my_quote_name(table->name));
    return *held || my_error_is(cause, ER_TABLE_DEF_CHANGED) ||
           my_error_is(cause, ER_LOCK_WAIT_TIMEOUT) || error_pass(error, &cause);
}

/* It fails if the transaction has ended, so no row is ever taken from outside the snapshot. */
bool my_snapshot_release(Connection *connection, GError **error)
{
    return my_run(my_of(connection), error, "ROLLBACK TO SAVEPOINT " MY_SAVEPOINT);
}

/* Only performance_schema knows who waits for whom, and it is often off. A waiting statement that
 * names the table being read is evidence enough. */
bool my_snapshot_blockers(Connection *connection, GArray *sessions, GError **error)
{
    g_autoptr(MYSQL_RES) result =
        my_select(my_of(connection), error,
                  "SELECT reader.id, reader.info, waiter.info FROM information_schema.processlist"
                  " reader, information_schema.processlist waiter WHERE reader.db = DATABASE()"
                  " AND reader.info LIKE '" MY_READ_MARK "%%' AND waiter.time >= 1"
                  " AND waiter.state = 'Waiting for table metadata lock'"
                  " AND (waiter.db = reader.db OR LOCATE(reader.db, waiter.info))");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));) {
        const char *from = my_find_words(row[1], "FROM `");
        from = from ? strchr(from, '`') : NULL;
        uint64_t session = my_number(row[0]);
        if (from && row[2] && my_mentions(row[2], my_take_name(&from)))
            g_array_append_val(sessions, session);
    }
    return result != NULL;
}
