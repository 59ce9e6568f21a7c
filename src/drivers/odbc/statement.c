/* Binding parameters, singly or as arrays, and running a statement. */
#include <math.h>

#include "drivers/odbc/parts.h"

enum {
    SHORT_BYTES = 4000, /* more must be bound as long data */
    NUMBER_TEXT_SIZE = 32,
    DOUBLE_DIGITS = 15,
};

/* The mode is changed only when a statement needs it, since that may cost a round trip. */
static bool settle_mode(OdbcConnection *odbc, GError **error)
{
    if (odbc->commits_itself != odbc->in_transaction)
        return true;
    SQLPOINTER mode =
        odbc->in_transaction ? (SQLPOINTER)SQL_AUTOCOMMIT_OFF : (SQLPOINTER)SQL_AUTOCOMMIT_ON;
    if (SQLSetConnectAttr(odbc->handle, SQL_ATTR_AUTOCOMMIT, mode, 0) != SQL_SUCCESS)
        return odbc_fail(odbc, SQL_HANDLE_DBC, odbc->handle, error);
    odbc->commits_itself = !odbc->in_transaction;
    return true;
}

bool odbc_begin(OdbcConnection *odbc, GError **error)
{
    odbc->in_transaction = true;
    return settle_mode(odbc, error);
}

SQLHSTMT odbc_statement_new(OdbcConnection *odbc, GError **error)
{
    SQLHSTMT statement = NULL;
    if (!stop_check(odbc->base.stop, error) || !settle_mode(odbc, error))
        return NULL;
    if (SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_STMT, odbc->handle, &statement)))
        return statement;
    odbc_fail(odbc, SQL_HANDLE_DBC, odbc->handle, error);
    return NULL;
}

void odbc_statement_free(SQLHSTMT statement)
{
    SQLFreeHandle(SQL_HANDLE_STMT, statement);
}

OdbcParameters odbc_text_parameters(const char *const *texts, Arena *arena)
{
    static const Column text = {.kind = KIND_TEXT};
    unsigned count = texts ? g_strv_length((char **)texts) : 0;
    const Column **columns = arena_new(arena, const Column *, count);
    Value *values = arena_new(arena, Value, count);
    for (unsigned i = 0; i < count; i++) {
        columns[i] = &text;
        values[i] = value_copy(arena, value_of_text(texts[i]));
    }
    return (OdbcParameters){columns, count, values, 1};
}

static Value integer_text(int64_t number, Arena *arena)
{
    char *end = (char *)arena_alloc(arena, NUMBER_TEXT_SIZE) + NUMBER_TEXT_SIZE, *at = end;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--at = '-';
    return value_of(at, end - at);
}

static Value float_text(double number, Arena *arena)
{
    const char *text = isnan(number)   ? "NaN"
                       : isinf(number) ? &"-Infinity"[number > 0]
                                       : g_ascii_formatd(arena_alloc(arena, NUMBER_TEXT_SIZE),
                                                         NUMBER_TEXT_SIZE, "%.17g", number);
    return value_of_text(text);
}

/* Its value check has seen to it that the text is valid. */
static Value widen(Value text, Arena *arena)
{
    SQLWCHAR *units = arena_new(arena, SQLWCHAR, text.size), *next = units;
    for (const char *at = text.data; at < text.data + text.size; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (character > 0xffff) {
            *next++ = 0xd800 | (character - 0x10000) >> 10;
            character = 0xdc00 | (character & 0x3ff);
        }
        *next++ = character;
    }
    return value_of(units, (next - units) * sizeof *units);
}

static Value as_double(ValueKind kind, Value value, Arena *arena)
{
    g_autofree char *text = kind == KIND_FLOAT ? NULL : g_strndup(value.data, value.size);
    double number = text ? g_ascii_strtod(text, NULL) : value_float(value);
    return value_of(arena_copy(arena, &number, sizeof number), sizeof number);
}

static Value encode(const OdbcDialect *dialect, const Column *column, SQLSMALLINT form, Value value,
                    Arena *arena)
{
    if (value.state != VALUE_SET)
        return value;
    if (form == SQL_C_DOUBLE)
        return as_double(column->kind, value, arena);
    if (form == SQL_C_WCHAR)
        return widen(value, arena);
    if (dialect->encode)
        return dialect->encode(column, arena, value);
    return column->kind < KIND_FLOAT    ? integer_text(value_integer(value), arena)
           : column->kind == KIND_FLOAT ? float_text(value_float(value), arena)
                                        : value;
}

static SQLSMALLINT form_of(const OdbcConnection *odbc, const Column *column)
{
    ValueKind kind = column->kind;
    if (column->native.modifier & TRAIT_DOUBLE)
        return SQL_C_DOUBLE;
    if (kind == KIND_BYTES)
        return SQL_C_BINARY;
    if (column->native.modifier & TRAIT_NARROW)
        return SQL_C_CHAR;
    return odbc->dialect->wide && (kind == KIND_TEXT || kind >= KIND_JSON) ? SQL_C_WCHAR
                                                                           : SQL_C_CHAR;
}

static SQLSMALLINT sql_type_of(SQLSMALLINT form, bool is_long)
{
    switch (form) {
    case SQL_C_DOUBLE:
        return SQL_DOUBLE;
    case SQL_C_BINARY:
        return is_long ? SQL_LONGVARBINARY : SQL_VARBINARY;
    case SQL_C_WCHAR:
        return is_long ? SQL_WLONGVARCHAR : SQL_WVARCHAR;
    default:
        return is_long ? SQL_LONGVARCHAR : SQL_VARCHAR;
    }
}

/* An array's elements are as wide as its longest value. */
static bool bind_column(const OdbcConnection *odbc, SQLHSTMT statement, OdbcParameters parameters,
                        unsigned position, Arena *arena)
{
    const Column *column = parameters.columns[position];
    SQLSMALLINT form = form_of(odbc, column);
    size_t count = parameters.count, widest = form == SQL_C_DOUBLE ? sizeof(double) : 2;
    Value *values = arena_new(arena, Value, count);
    SQLLEN *sizes = arena_new(arena, SQLLEN, count);
    for (size_t i = 0; i < count; i++) {
        values[i] = encode(odbc->dialect, column, form,
                           parameters.values[i * parameters.width + position], arena);
        sizes[i] = values[i].state == VALUE_SET ? (SQLLEN)values[i].size : SQL_NULL_DATA;
        widest = MAX(widest, values[i].size);
    }
    /* Some drivers look for a NUL even so. */
    size_t stride = form == SQL_C_DOUBLE ? widest : widest + sizeof(SQLWCHAR);
    char *buffer = memset(arena_alloc(arena, stride * count), 0, stride * count);
    for (size_t i = 0; i < count; i++)
        if (values[i].size)
            memcpy(buffer + i * stride, values[i].data, values[i].size);
    bool is_long = widest > SHORT_BYTES || column->native.modifier & TRAIT_LONG;
    size_t size = form == SQL_C_DOUBLE  ? DOUBLE_DIGITS
                  : form == SQL_C_WCHAR ? widest / sizeof(SQLWCHAR)
                                        : widest;
    return SQL_SUCCEEDED(SQLBindParameter(statement, position + 1, SQL_PARAM_INPUT, form,
                                          sql_type_of(form, is_long), size, 0, buffer,
                                          (SQLLEN)stride, sizes));
}

bool odbc_statement_run(OdbcConnection *odbc, SQLHSTMT statement, const char *sql,
                        OdbcParameters parameters, Arena *arena, GError **error)
{
    if (!stop_check(odbc->base.stop, error) || !settle_mode(odbc, error))
        return false;
    for (unsigned i = 0; i < parameters.width; i++)
        if (!bind_column(odbc, statement, parameters, i, arena))
            return odbc_fail(odbc, SQL_HANDLE_STMT, statement, error);
    odbc_watch_enter(odbc->watch, statement);
    SQLRETURN code;
    if (sql)
        code = SQLExecDirect(statement, (SQLCHAR *)sql, SQL_NTS);
    else
        code = SQLExecute(statement);
    odbc_watch_leave(odbc->watch);
    if (code == SQL_SUCCESS_WITH_INFO)
        return odbc_check_warnings(odbc, statement, error);
    return code == SQL_SUCCESS || code == SQL_NO_DATA ||
           odbc_fail(odbc, SQL_HANDLE_STMT, statement, error);
}

GPtrArray *odbc_select(OdbcConnection *odbc, const char *sql, const char *const *parameters,
                       GError **error)
{
    g_auto(Arena) arena = {0};
    g_auto(SQLHSTMT) statement = odbc_statement_new(odbc, error);
    return statement && odbc_statement_run(odbc, statement, sql,
                                           odbc_text_parameters(parameters, &arena), &arena, error)
               ? odbc_collect(odbc, statement, error)
               : NULL;
}

bool odbc_execute(OdbcConnection *odbc, const char *sql, const char *const *parameters,
                  GError **error)
{
    g_autoptr(GPtrArray) rows = odbc_select(odbc, sql, parameters, error);
    return rows != NULL;
}
