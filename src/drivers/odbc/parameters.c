/* Binding parameters, singly or as arrays. Binding costs some drivers more than the statement does,
 * so where a dialect allows it, a buffer stays bound for as long as the values fit it. */
#include <math.h>

#include "drivers/odbc/parts.h"

enum {
    SHORT_BYTES = 4000, /* more must be bound as long data */
    LEAST_BYTES = 30,
    NUMBER_TEXT_SIZE = 32,
    DOUBLE_DIGITS = 15,
};

struct OdbcBuffer {
    SQLSMALLINT form, type;
    size_t count, room, stride; /* elements, the bytes that each holds, and those that it takes */
    char *data;
    SQLLEN *sizes;
};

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
    return (OdbcParameters){columns, count, values, .count = 1};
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

static OdbcBuffer buffer_new(SQLSMALLINT form, SQLSMALLINT type, size_t count, size_t room,
                             Arena *arena)
{
    /* Some drivers look for a NUL even so. */
    size_t stride = form == SQL_C_DOUBLE ? sizeof(double) : room + sizeof(SQLWCHAR);
    return (OdbcBuffer){form,
                        type,
                        count,
                        room,
                        stride,
                        arena_alloc(arena, stride * count),
                        arena_new(arena, SQLLEN, count)};
}

static void buffer_fill(OdbcBuffer *buffer, const Value *values)
{
    memset(buffer->data, 0, buffer->stride * buffer->count);
    for (size_t i = 0; i < buffer->count; i++) {
        buffer->sizes[i] = values[i].state == VALUE_SET ? (SQLLEN)values[i].size : SQL_NULL_DATA;
        if (values[i].size)
            memcpy(buffer->data + i * buffer->stride, values[i].data, values[i].size);
    }
}

static bool buffer_bind(const OdbcBuffer *buffer, SQLHSTMT statement, unsigned position)
{
    size_t size = buffer->form == SQL_C_DOUBLE  ? DOUBLE_DIGITS
                  : buffer->form == SQL_C_WCHAR ? buffer->room / sizeof(SQLWCHAR)
                                                : buffer->room;
    return SQL_SUCCEEDED(SQLBindParameter(statement, position + 1, SQL_PARAM_INPUT, buffer->form,
                                          buffer->type, size, 0, buffer->data,
                                          (SQLLEN)buffer->stride, buffer->sizes));
}

/* An array's elements are as wide as its longest value. A buffer that stays has room to spare. */
static bool bind_column(const OdbcConnection *odbc, SQLHSTMT statement, OdbcParameters parameters,
                        unsigned position, OdbcBindings *bindings, Arena *scratch)
{
    const Column *column = parameters.columns[position % parameters.width];
    SQLSMALLINT form = form_of(odbc, column);
    size_t count = parameters.listed ? 1 : parameters.count, widest = sizeof(SQLWCHAR);
    Value *values = arena_new(scratch, Value, count);
    for (size_t i = 0; i < count; i++) {
        values[i] = encode(odbc->dialect, column, form,
                           parameters.values[i * parameters.width + position], scratch);
        widest = MAX(widest, values[i].size);
    }
    SQLSMALLINT type =
        sql_type_of(form, widest > SHORT_BYTES || column->native.modifier & TRAIT_LONG);
    OdbcBuffer *buffer = &bindings->buffers[position];
    bool bound = buffer->form == form && buffer->type == type && buffer->count == count &&
                 buffer->room >= widest;
    if (odbc->dialect->keeps_bindings && count == 1 && widest < SHORT_BYTES / 2)
        widest = MAX(2 * widest, LEAST_BYTES);
    if (!bound)
        *buffer = buffer_new(form, type, count, widest, &bindings->arena);
    buffer_fill(buffer, values);
    return bound || buffer_bind(buffer, statement, position);
}

bool odbc_bind(OdbcConnection *odbc, SQLHSTMT statement, OdbcParameters parameters,
               OdbcBindings *bindings, GError **error)
{
    g_auto(Arena) scratch = {0};
    unsigned places = parameters.width * (parameters.listed ? parameters.count : 1);
    bindings->buffers = bindings->buffers ?: g_new0(OdbcBuffer, places);
    for (unsigned i = 0; i < places; i++)
        if (!bind_column(odbc, statement, parameters, i, bindings, &scratch))
            return odbc_fail(odbc, SQL_HANDLE_STMT, statement, error);
    return true;
}

void odbc_bindings_clear(OdbcBindings *bindings)
{
    arena_clear(&bindings->arena);
    g_clear_pointer(&bindings->buffers, g_free);
}
