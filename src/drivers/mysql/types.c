#include "drivers/mysql/types.h"

#include <stdlib.h>

#include "drivers/mysql/sql_text.h"
#include "model/misfit.h"

enum {
    UNSIGNED_64_DIGITS = 20,
    SIGNED_64_DIGITS = 19,
};

static const struct {
    const char *base;
    ValueKind kind;
    int size; /* -1: the declared length */
} known_types[] = {
    {"tinyint", KIND_INTEGER, 1},   {"smallint", KIND_INTEGER, 2}, {"mediumint", KIND_INTEGER, 3},
    {"int", KIND_INTEGER, 4},       {"bigint", KIND_INTEGER, 8},   {"year", KIND_INTEGER, 2},
    {"bit", KIND_INTEGER, 8},       {"float", KIND_FLOAT, 4},      {"double", KIND_FLOAT, 8},
    {"decimal", KIND_DECIMAL, 0},   {"date", KIND_DATE, 0},        {"datetime", KIND_TIMESTAMP, 0},
    {"timestamp", KIND_INSTANT, 0}, {"time", KIND_INTERVAL, 0},    {"char", KIND_TEXT, -1},
    {"varchar", KIND_TEXT, -1},     {"tinytext", KIND_TEXT, 0},    {"text", KIND_TEXT, 0},
    {"mediumtext", KIND_TEXT, 0},   {"longtext", KIND_TEXT, 0},    {"set", KIND_TEXT, -1},
    {"enum", KIND_ENUM, 0},         {"json", KIND_JSON, 0},        {"uuid", KIND_UUID, 0},
    {"binary", KIND_BYTES, -1},     {"varbinary", KIND_BYTES, -1}, {"tinyblob", KIND_BYTES, 0},
    {"blob", KIND_BYTES, 0},        {"mediumblob", KIND_BYTES, 0}, {"longblob", KIND_BYTES, 0},
    {"vector", KIND_BYTES, 0},
};

bool my_type_is(const Column *column, const char *base)
{
    return g_strcmp0(column->native.base, base) == 0;
}

bool my_type_is_geometry(const Column *column)
{
    static const char *const names[] = {
        "geometry",        "point",        "linestring",         "polygon",        "multipoint",
        "multilinestring", "multipolygon", "geometrycollection", "geomcollection", NULL};
    return column->native.base && g_strv_contains(names, column->native.base);
}

const char *my_type_base(const char *word)
{
    static const char *const synonyms[][2] = {{"integer", "int"},     {"bool", "tinyint"},
                                              {"boolean", "tinyint"}, {"numeric", "decimal"},
                                              {"dec", "decimal"},     {"character", "char"}};
    for (size_t i = 0; i < G_N_ELEMENTS(synonyms); i++)
        if (strcmp(word, synonyms[i][0]) == 0)
            return intern(synonyms[i][1]);
    return intern(word);
}

uint32_t my_type_capacity(const Column *column)
{
    const char *base = column->native.base ?: "";
    if (!g_str_has_suffix(base, "text") && !g_str_has_suffix(base, "blob"))
        return 0;
    return *base == 'l'                     ? UINT32_MAX
           : *base == 'm'                   ? 0xffffff
           : g_str_has_prefix(base, "tiny") ? UINT8_MAX
                                            : UINT16_MAX;
}

bool my_collation_is_loose(const char *collation)
{
    return collation && !g_str_has_suffix(collation, "_nopad_bin") &&
           !g_str_has_suffix(collation, "_0900_bin") && strcmp(collation, "binary") != 0;
}

/* A label that information_schema cannot show as text comes as x'...'. */
static const char *const *parse_labels(const char *type)
{
    g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
    for (const char *at = type; (at = strchr(at, '\''));) {
        GString *bytes = at[-1] == 'x' ? my_unhex(at + 1) : NULL;
        GString *label = my_unquote(&at);
        if (bytes) {
            g_string_free(label, TRUE);
            label = bytes;
        }
        g_ptr_array_add(labels, g_string_free(label, FALSE));
    }
    unsigned count = labels->len;
    g_ptr_array_add(labels, NULL);
    return intern_list((const char *const *)labels->pdata, count);
}

void my_type_describe(Column *column, uint64_t length, unsigned precision, int scale)
{
    column->kind = my_type_is_geometry(column) ? KIND_BYTES : KIND_NATIVE;
    for (size_t i = 0; i < G_N_ELEMENTS(known_types); i++) {
        if (my_type_is(column, known_types[i].base)) {
            column->kind = known_types[i].kind;
            column->size = known_types[i].size < 0 ? (int)length : known_types[i].size;
            column->native.modifier = known_types[i].size < 0 ? (int)length : 0;
        }
    }
    ValueKind kind = column->kind;
    bool number = kind == KIND_INTEGER || kind == KIND_DECIMAL;
    bool scaled = kind == KIND_DECIMAL || kind == KIND_TIMESTAMP || kind == KIND_INSTANT ||
                  kind == KIND_INTERVAL;
    column->scale = scaled ? MAX(scale, 0) : -1;
    column->is_unsigned = number && strstr(column->type, " unsigned");
    if (kind == KIND_DECIMAL)
        column->size = (int)precision;
    if (my_type_is(column, "enum") || my_type_is(column, "set"))
        column->labels = parse_labels(column->type);
    if (my_type_is(column, "bit")) {
        column->native.modifier = (int)precision;
        column->size = precision <= 8 ? 1 : precision <= 16 ? 2 : precision <= 32 ? 4 : 8;
        column->is_unsigned = column->size < 8; /* or it would seem to need all 64 bits */
    }
    if ((my_type_is(column, "bigint") && column->is_unsigned) ||
        (my_type_is(column, "bit") && precision == 64)) {
        column->kind = KIND_DECIMAL;
        column->size = UNSIGNED_64_DIGITS;
        column->scale = 0;
        column->is_unsigned = true;
    }
}

/* The size of a time or timestamp without the zeros that end its fraction. */
static size_t trim_fraction(const char *text, size_t size)
{
    size_t end = size;
    while (end && text[end - 1] == '0')
        end--;
    if (end == size || !memchr(text, '.', end))
        return size;
    return end - (text[end - 1] == '.');
}

/* Passes over the zeros of ZEROFILL. */
static const char *first_digit(const char *text)
{
    while (*text == '0' && g_ascii_isdigit(text[1]))
        text++;
    return text;
}

/* A decimal column may hold the integer, with zeros after its point. */
static bool parse_integer(const char *text, size_t size, int64_t *integer)
{
    bool negative = *text == '-';
    const char *first = first_digit(text + negative), *at = first;
    uint64_t number = 0;
    for (; (unsigned)(*at - '0') < 10; at++)
        number = number * 10 + (*at - '0');
    size_t digits = at - first;
    if (*at == '.')
        at += 1 + strspn(at + 1, "0");
    *integer = (int64_t)(negative ? -number : number);
    return at == text + size && digits && digits <= SIGNED_64_DIGITS &&
           number <= (uint64_t)INT64_MAX + negative;
}

Value my_value_parse(const Column *column, const char *text, size_t size, Arena *arena)
{
    int64_t integer;
    char *end;
    switch (column->kind) {
    case KIND_BOOLEAN:
    case KIND_INTEGER:
        if (parse_integer(text, size, &integer))
            return value_of_integer(arena, integer);
        return misfit_wrap(arena, KIND_TEXT, value_of(text, size));
    case KIND_FLOAT: {
        double number = g_ascii_strtod(text, &end);
        if (size && end == text + size)
            return value_of_float(arena, number);
        return misfit_wrap(arena, KIND_TEXT, value_of(text, size));
    }
    case KIND_DECIMAL: {
        const char *first = first_digit(text);
        size -= first - text;
        text = first;
        break;
    }
    case KIND_TIME:
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
    case KIND_INTERVAL:
        size = trim_fraction(text, size);
        break;
    default:
        break;
    }
    return value_of(arena_copy(arena, text, size), size);
}
