#include "drivers/postgres/types.h"

#include <stdlib.h>

static const struct {
    uint32_t id;
    ValueKind kind;
    int size;
} known_types[] = {
    {OID_BOOL, KIND_BOOLEAN, 1},        {OID_INT2, KIND_INTEGER, 2},
    {OID_INT4, KIND_INTEGER, 4},        {OID_INT8, KIND_INTEGER, 8},
    {OID_FLOAT4, KIND_FLOAT, 4},        {OID_FLOAT8, KIND_FLOAT, 8},
    {OID_BYTEA, KIND_BYTES, 0},         {OID_TEXT, KIND_TEXT, 0},
    {OID_VARCHAR, KIND_TEXT, 0},        {OID_BPCHAR, KIND_TEXT, 0},
    {OID_NUMERIC, KIND_DECIMAL, 0},     {OID_DATE, KIND_DATE, 0},
    {OID_TIME, KIND_TIME, 0},           {OID_TIMESTAMP, KIND_TIMESTAMP, 0},
    {OID_TIMESTAMPTZ, KIND_INSTANT, 0}, {OID_INTERVAL, KIND_INTERVAL, 0},
    {OID_UUID, KIND_UUID, 0},           {OID_JSON, KIND_JSON, 0},
    {OID_JSONB, KIND_JSON, 0},
};

void pg_type_describe(Column *column, int32_t modifier, bool is_enum)
{
    column->kind = is_enum ? KIND_ENUM : KIND_NATIVE;
    column->scale = -1;
    for (size_t i = 0; i < G_N_ELEMENTS(known_types); i++) {
        if (known_types[i].id == column->native.id) {
            column->kind = known_types[i].kind;
            column->size = known_types[i].size;
        }
    }
    ValueKind kind = column->kind;
    if (kind == KIND_TEXT && modifier >= VARIABLE_HEADER) {
        column->size = modifier - VARIABLE_HEADER;
        column->padded = column->native.id == OID_BPCHAR;
    } else if (kind == KIND_DECIMAL && modifier >= VARIABLE_HEADER) {
        /* The scale is 11 bits and may be negative, which rounds before the point. */
        int scale = (((modifier - VARIABLE_HEADER) & 0x7ff) ^ 1024) - 1024;
        column->size = ((modifier - VARIABLE_HEADER) >> 16) - MIN(scale, 0);
        column->scale = MAX(scale, 0);
    } else if (kind == KIND_TIME || kind == KIND_TIMESTAMP || kind == KIND_INSTANT) {
        column->scale = modifier >= 0 ? modifier : MICROSECOND_DIGITS;
    }
}

static bool parse_integer(const char *text, size_t size, Arena *arena, Value *value)
{
    bool negative = size && *text == '-';
    uint64_t number = 0;
    if (size == negative || size > 19U + negative)
        return false;
    for (size_t i = negative; i < size; i++) {
        if (!g_ascii_isdigit(text[i]))
            return false;
        number = number * 10 + (text[i] - '0');
    }
    *value = value_of_integer(arena, (int64_t)(negative ? -number : number));
    return number <= (uint64_t)INT64_MAX + negative;
}

static bool parse_float(const char *text, size_t size, bool single, Arena *arena, Value *value)
{
    char copy[64], *end;
    if (!size || size >= sizeof copy)
        return false;
    memcpy(copy, text, size);
    copy[size] = '\0';
    *value = value_of_float(arena, single ? strtof(copy, &end) : strtod(copy, &end));
    return !*end;
}

static bool parse_hex(const char *text, size_t size, Arena *arena, Value *value)
{
    if (size < 2 || size % 2 || text[0] != '\\' || text[1] != 'x')
        return false;
    size_t count = size / 2 - 1;
    uint8_t *bytes = arena_alloc(arena, count);
    const uint8_t *digits = (const uint8_t *)text + 2;
    for (size_t i = 0; i < count; i++) {
        unsigned high = digits[2 * i], low = digits[2 * i + 1];
        bytes[i] = ((high & 15) + 9 * (high >> 6)) << 4 | ((low & 15) + 9 * (low >> 6));
    }
    *value = value_of(bytes, count);
    return true;
}

/* Sessions are in UTC, so the zone is always "+00". */
static Value without_zone(const char *text, size_t size, Arena *arena)
{
    if (size > 3 && memcmp(text + size - 3, "+00", 3) == 0)
        return value_of(text, size - 3);
    if (size <= 6 || memcmp(text + size - 6, "+00 BC", 6) != 0)
        return value_of(text, size);
    char *copy = arena_copy(arena, text, size - 3);
    memcpy(copy + size - 6, text + size - 3, 3);
    return value_of(copy, size - 3);
}

bool pg_value_parse(const Column *column, const char *text, size_t size, Arena *arena, Value *value)
{
    switch (column->kind) {
    case KIND_INTEGER:
        return parse_integer(text, size, arena, value);
    case KIND_BOOLEAN:
        *value = value_of_integer(arena, size == 1 && *text == 't');
        return size == 1 && (*text == 't' || *text == 'f');
    case KIND_FLOAT:
        return parse_float(text, size, column->native.id == OID_FLOAT4, arena, value);
    case KIND_BYTES:
        return parse_hex(text, size, arena, value);
    case KIND_INSTANT:
        *value = without_zone(text, size, arena);
        return true;
    default:
        *value = value_of(text, size);
        return true;
    }
}

const PgWireType *pg_wire_type(const Column *column)
{
    static const PgWireType boolean = {OID_BOOL, "bool"}, integer = {OID_INT8, "int8"},
                            real = {OID_FLOAT8, "float8"}, bytes = {OID_BYTEA, "bytea"},
                            text = {OID_TEXT, "text"};
    switch (column->kind) {
    case KIND_BOOLEAN:
        return &boolean;
    case KIND_INTEGER:
        return &integer;
    case KIND_FLOAT:
        return &real;
    case KIND_BYTES:
        return &bytes;
    default:
        return &text;
    }
}

void pg_wire_append(GString *out, const PgWireType *type, Value value)
{
    if (type->id == OID_INT8)
        bytes_put_be(out, value_integer(value), 8);
    else if (type->id == OID_BOOL)
        bytes_put_be(out, value_integer(value), 1);
    else
        bytes_put(out, value.data, value.size);
}

bool pg_binary_is_portable(const Table *table)
{
    for (unsigned i = 0; i < table->column_count; i++)
        if (!table->columns[i].native.portable)
            return false;
    return true;
}
