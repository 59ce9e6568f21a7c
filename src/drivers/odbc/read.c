/* Reading tables within one transaction. */
#include "drivers/odbc/parts.h"
#include "model/sql_token.h"

enum {
    SQL_SERVER_SNAPSHOT = 32,
    SCALAR_WIDTH = 24,  /* characters, each of which gets four bytes */
    PRINTED_WIDTH = 64, /* of a number or a time in a dialect's own format */
    FIRST_PAGE_ROWS = 100,
    PAGE_BYTES = 8 * 1024 * 1024,
    SHOWN_BYTES = 60,
};

/* The level at which a transaction reads one state, or 0. REPEATABLE READ will not do: by the
 * standard it admits new rows. */
static unsigned consistent_isolation(const OdbcConnection *odbc)
{
    unsigned levels = odbc_info_mask(odbc, SQL_TXN_ISOLATION_OPTION);
    if (odbc_info_short(odbc, SQL_TXN_CAPABLE) == SQL_TC_NONE)
        return 0;
    return levels & SQL_TXN_SERIALIZABLE ?: levels & SQL_SERVER_SNAPSHOT;
}

static bool isolate(OdbcConnection *odbc, GError **error)
{
    unsigned level = consistent_isolation(odbc);
    if (!level) {
        error_set(error, ERROR_FAILED, "%s offers no transaction that reads one state of it",
                  odbc->base.version);
        return error_hint(error, "write its tables to CSV files with its own tools, and use "
                                 "`lockstep import`");
    }
    return SQLSetConnectAttr(odbc->handle, SQL_ATTR_TXN_ISOLATION, GUINT_TO_POINTER(level), 0) ==
               SQL_SUCCESS ||
           odbc_fail(odbc, SQL_HANDLE_DBC, odbc->handle, error);
}

bool odbc_snapshot_begin(Connection *connection, const GPtrArray *tables, Csn *cut, GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    const OdbcDialect *dialect = odbc->dialect;
    if (cut)
        return error_set(error, ERROR_FAILED, "ODBC gives no position in a database's log");
    if ((!dialect->snapshot && !isolate(odbc, error)) || !odbc_begin(odbc, error))
        return false;
    for (unsigned i = 0; dialect->lock && tables && i < tables->len; i++)
        if (!odbc_execute_on(odbc, dialect->lock, tables->pdata[i], error))
            return false;
    for (const char *const *sql = dialect->snapshot; sql && *sql; sql++)
        if (!odbc_execute(odbc, *sql, NULL, error))
            return false;
    return true;
}

static OdbcField field_of(const OdbcDialect *dialect, const Column *column, const char *read)
{
    unsigned traits = column->native.modifier;
    size_t size = traits & TRAIT_LONG ? 0 : column->size;
    if (dialect->decode && read)
        return (OdbcField){FORM_TEXT, traits & TRAIT_LONG ? 0 : PRINTED_WIDTH};
    switch (column->kind) {
    case KIND_BYTES:
        return (OdbcField){FORM_BYTES, size};
    case KIND_FLOAT:
        return (OdbcField){traits & TRAIT_DOUBLE ? FORM_DOUBLE : FORM_TEXT, SCALAR_WIDTH};
    case KIND_DECIMAL:
        return (OdbcField){FORM_TEXT, size ? size + MAX(column->scale, 0) + 1 : 0};
    case KIND_TEXT:
    case KIND_JSON ... KIND_NATIVE:
        return (OdbcField){FORM_TEXT, size};
    default:
        return (OdbcField){FORM_TEXT, SCALAR_WIDTH};
    }
}

typedef struct {
    OdbcConnection *odbc;
    const Table *table;
    RowSink *sink;
    OdbcField *fields;
    GString *select;
    Arena arena;
    /* Of the last query. */
    size_t rows, bytes;
    GArray *key;
    Value *last; /* its last row's key columns */
    Arena kept;
} Reading;

static void reading_clear(Reading *reading)
{
    g_free(reading->fields);
    g_string_free(reading->select, TRUE);
    g_clear_pointer(&reading->key, g_array_unref);
    arena_clear(&reading->arena);
    arena_clear(&reading->kept);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reading, reading_clear)

static Reading reading_of(OdbcConnection *odbc, const Table *table, RowSink *sink)
{
    const OdbcDialect *dialect = odbc->dialect;
    Reading reading = {odbc, table, sink, g_new0(OdbcField, table->column_count + 1),
                       .select = g_string_new(table->column_count ? "SELECT " : "SELECT 1")};
    for (unsigned i = 0; i < table->column_count; i++) {
        const char *read = odbc_family(dialect, &table->columns[i])->read;
        reading.fields[i] = field_of(dialect, &table->columns[i], read);
        g_string_append(reading.select, i ? ", " : "");
        odbc_append_column(reading.select, odbc, read ?: "@", table, i);
    }
    g_string_append_printf(reading.select, " FROM %s", dialect->only ?: "");
    odbc_append_table(reading.select, odbc, table);
    g_string_append(reading.select, odbc->as_of ?: "");
    return reading;
}

static bool decode_row(Reading *reading, Value *row, GError **error)
{
    const Table *table = reading->table;
    const OdbcDialect *dialect = reading->odbc->dialect;
    for (unsigned i = 0; i < table->column_count; i++) {
        Value text = row[i];
        reading->bytes += text.size + sizeof text;
        if (text.state != VALUE_SET || reading->fields[i].form != FORM_TEXT)
            continue;
        const Column *column = &table->columns[i];
        const char *fault = (dialect->decode ?: odbc_decode)(column, &reading->arena, &row[i]);
        if (fault) {
            g_autoptr(GString) shown = g_string_new(NULL);
            value_append_literal(shown, KIND_TEXT, text, SHOWN_BYTES);
            error_set(error, ERROR_FAILED, "the ODBC driver gave %s for column %s.%s (%s), but %s",
                      shown->str, table->label, column->name, column->type, fault);
            return error_hint(error, "change the column's type, or leave it out with "
                                     "--exclude-column");
        }
    }
    return true;
}

static void keep_key(Reading *reading, const Value *row)
{
    arena_reset(&reading->kept);
    reading->last = arena_new(&reading->kept, Value, reading->key->len);
    for (unsigned i = 0; i < reading->key->len; i++)
        reading->last[i] = value_copy(&reading->kept, row[g_array_index(reading->key, int, i)]);
}

static bool pass_rows(Reading *reading, OdbcCursor *cursor, GError **error)
{
    size_t width = reading->table->column_count, count;
    for (Value *rows; odbc_cursor_fetch(cursor, &rows, &count, error); reading->rows += count) {
        if (!count)
            return true;
        size_t before = reading->bytes;
        arena_reset(&reading->arena);
        for (size_t i = 0; i < count; i++)
            if (!decode_row(reading, rows + i * width, error))
                return false;
        if (reading->key)
            keep_key(reading, rows + (count - 1) * width);
        size_t bytes = reading->bytes - before - count * width * sizeof *rows;
        if (!reading->sink->rows(reading->sink, rows, count, bytes, error))
            return false;
    }
    return false;
}

static bool run_query(Reading *reading, const char *clauses, OdbcParameters parameters,
                      GError **error)
{
    g_autofree char *sql = g_strconcat(reading->select->str, clauses, NULL);
    g_autoptr(OdbcCursor) cursor =
        odbc_cursor_start(reading->odbc, sql, parameters, reading->fields, error);
    reading->rows = reading->bytes = 0;
    return cursor && pass_rows(reading, cursor, error);
}

bool odbc_read_where(OdbcConnection *odbc, const Table *table, const char *condition,
                     OdbcParameters parameters, RowSink *sink, GError **error)
{
    g_auto(Reading) reading = reading_of(odbc, table, sink);
    g_autofree char *clause = condition ? g_strconcat(" WHERE ", condition, NULL) : NULL;
    return run_query(&reading, clause, parameters, error);
}

/* Its columns must compare with a value as they sort, which an enum does not. */
GArray *odbc_paging_key(const Table *table)
{
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        g_autoptr(GArray) key = g_array_new(FALSE, FALSE, sizeof(int));
        for (unsigned j = 0; index->unique && index->plain && j < index->columns->len; j++) {
            int position = table_find_column(table, index->columns->pdata[j]);
            const Column *column = position < 0 ? NULL : &table->columns[position];
            if (column && column->not_null && column->kind <= KIND_INSTANT &&
                (column->size || (column->kind != KIND_TEXT && column->kind != KIND_BYTES)))
                g_array_append_val(key, position);
        }
        if (key->len && key->len == index->columns->len)
            return g_steal_pointer(&key);
    }
    return NULL;
}

/* a > ? OR a = ? AND b > ?, for which databases use an index more readily than for (a, b) > ... */
static OdbcParameters append_onward(GString *sql, const Reading *reading, Arena *arena)
{
    unsigned count = reading->key->len, used = 0;
    const Column **columns = arena_new(arena, const Column *, (size_t)count *count);
    Value *values = arena_new(arena, Value, (size_t)count * count);
    for (unsigned term = 0; reading->last && term < count; term++) {
        for (unsigned i = 0; i <= term; i++) {
            int position = g_array_index(reading->key, int, i);
            g_string_append(sql, i ? " AND " : term ? " OR " : " WHERE ");
            odbc_append_comparison(sql, reading->odbc, reading->table, position,
                                   i == term ? ">" : "=");
            columns[used] = &reading->table->columns[position];
            values[used++] = value_copy(arena, reading->last[i]);
        }
    }
    return (OdbcParameters){columns, used, values, .count = 1};
}

static bool read_pages(Reading *reading, GError **error)
{
    for (size_t limit = FIRST_PAGE_ROWS;;) {
        g_auto(Arena) arena = {0};
        g_autoptr(GString) clauses = g_string_new(NULL);
        OdbcParameters parameters = append_onward(clauses, reading, &arena);
        for (unsigned i = 0; i < reading->key->len; i++)
            odbc_append_column(clauses, reading->odbc, i ? ", @" : " ORDER BY @", reading->table,
                               g_array_index(reading->key, int, i));
        g_string_append_printf(clauses, " LIMIT %zu", limit);
        if (!run_query(reading, clauses->str, parameters, error))
            return false;
        if (reading->rows < limit)
            return true;
        limit = CLAMP(limit * PAGE_BYTES / reading->bytes, 1, limit * 10);
    }
}

/* The values are ASCII. */
static char *quote_literal(const char *text)
{
    return text_enclosed(text, '\'');
}

bool odbc_read(Connection *connection, const Table *table, Chunk chunk, RowSink *sink,
               GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    g_autoptr(GString) condition = g_string_new(chunk.condition);
    if (chunk.lookup) {
        odbc_append_column(condition, odbc, condition->len ? " AND @" : "@", table,
                           chunk.lookup->column);
        lookup_append(condition, chunk.lookup, table, quote_literal);
    }
    if (condition->len)
        return odbc_read_where(odbc, table, condition->str, (OdbcParameters){0}, sink, error);
    g_auto(Reading) reading = reading_of(odbc, table, sink);
    reading.key = odbc->dialect->holds_results ? odbc_paging_key(table) : NULL;
    return reading.key ? read_pages(&reading, error)
                       : run_query(&reading, NULL, (OdbcParameters){0}, error);
}

bool odbc_select_rows(Connection *connection, const char *sql, Table **shape, RowSink *sink,
                      GError **error)
{
    Lexeme first = lexeme_first(sql, SYNTAX_POSTGRES);
    while (lexeme_take(&first, "("))
        ;
    bool one = lexeme_is(first, "SELECT") || lexeme_is(first, "WITH");
    for (Lexeme at = first; at.kind != LEXEME_END; at = lexeme_next(at))
        one &= !lexeme_is(at, ";");
    if (!one)
        return error_set(error, ERROR_FAILED, NOT_A_QUERY);
    g_autoptr(OdbcCursor) cursor =
        odbc_snapshot_begin(connection, NULL, NULL, error)
            ? odbc_cursor_open(odbc_connection(connection), sql, NULL, NULL, error)
            : NULL;
    if (!cursor)
        return false;
    size_t width = odbc_cursor_width(cursor), count;
    *shape = table_new(NULL, "query", width);
    for (unsigned i = 0; i < width; i++)
        (*shape)->columns[i] =
            (Column){.name = intern(odbc_cursor_name(cursor, i)),
                     .kind = odbc_cursor_form(cursor, i) == FORM_BYTES ? KIND_BYTES : KIND_TEXT};
    for (Value *rows; odbc_cursor_fetch(cursor, &rows, &count, error);) {
        size_t bytes = 0;
        for (size_t i = 0; i < count * width; i++)
            bytes += rows[i].size;
        if (!count || !sink->rows(sink, rows, count, bytes, error))
            return !count;
    }
    return false;
}
