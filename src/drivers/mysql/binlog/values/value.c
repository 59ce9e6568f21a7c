#include "drivers/mysql/binlog/values/value.h"

#include "drivers/mysql/binlog/compression.h"
#include "drivers/mysql/binlog/values/json.h"
#include "drivers/mysql/binlog/values/scalar.h"

enum {
    BINARY_LIMIT = 255
};

static const struct {
    unsigned size;
    const char *bases; /* the catalog's names for what is stored this way */
} types[256] = {
    [FIELD_TINY] = {1, " tinyint "},
    [FIELD_SHORT] = {2, " smallint "},
    [FIELD_INT24] = {3, " mediumint "},
    [FIELD_LONG] = {4, " int "},
    [FIELD_LONGLONG] = {8, " bigint "},
    [FIELD_FLOAT] = {4, " float "},
    [FIELD_DOUBLE] = {8, " double "},
    [FIELD_DECIMAL] = {0, " decimal "},
    [FIELD_BIT] = {0, " bit "},
    [FIELD_YEAR] = {1, " year "},
    [FIELD_DATE] = {3, " date "},
    [FIELD_TIME] = {3, " time "},
    [FIELD_OLD_TIME] = {3, " time "},
    [FIELD_DATETIME] = {5, " datetime "},
    [FIELD_OLD_DATETIME] = {8, " datetime "},
    [FIELD_TIMESTAMP] = {4, " timestamp "},
    [FIELD_OLD_TIMESTAMP] = {4, " timestamp "},
    [FIELD_STRING] = {0, " char binary uuid inet4 inet6 "},
    [FIELD_ENUM] = {0, " enum "},
    [FIELD_SET] = {0, " set "},
    [FIELD_VARCHAR] = {0, " varchar varbinary vector "},
    [FIELD_COMPRESSED_VARCHAR] = {0, " varchar varbinary "},
    [FIELD_BLOB] = {0,
                    " tinytext text mediumtext longtext tinyblob blob mediumblob longblob json "},
    [FIELD_COMPRESSED_BLOB] =
        {0, " tinytext text mediumtext longtext tinyblob blob mediumblob longblob json "},
    [FIELD_JSON] = {0, " json "},
    [FIELD_VECTOR] = {0, " vector "},
    [FIELD_GEOMETRY] = {0, " geometry point linestring polygon multipoint multilinestring"
                           " multipolygon geometrycollection geomcollection "},
};

static unsigned decimal_part_size(unsigned digits)
{
    return (digits * 4 + 8) / 9;
}

/* CHAR, ENUM and SET share a type. The real one hides two more bits of the length. */
static bool describe_string(Field *field, Cursor *metadata)
{
    unsigned real = cursor_le(metadata, 1);
    field->length = cursor_le(metadata, 1) | (~real & 0x30) << 4;
    field->type = real | 0x30;
    if (field->type == FIELD_STRING)
        field->prefix = field->length > 255 ? 2 : 1;
    else
        field->size = field->length;
    return field->type == FIELD_STRING ||
           ((field->type == FIELD_ENUM || field->type == FIELD_SET) && field->size <= 8);
}

bool field_describe(Field *field, BinlogFieldType type, Cursor *metadata)
{
    *field = (Field){.type = type, .size = types[type].size, .slot = -1};
    switch (type) {
    case FIELD_FLOAT:
    case FIELD_DOUBLE:
        return cursor_le(metadata, 1) == field->size;
    case FIELD_DECIMAL:
        field->length = cursor_le(metadata, 1);
        field->scale = cursor_le(metadata, 1);
        field->size =
            decimal_part_size(field->length - field->scale) + decimal_part_size(field->scale);
        return field->scale <= field->length;
    case FIELD_BIT:
        field->length = cursor_le(metadata, 1);
        field->length += 8 * cursor_le(metadata, 1);
        field->size = (field->length + 7) / 8;
        return field->size <= 8;
    case FIELD_TIME:
    case FIELD_DATETIME:
    case FIELD_TIMESTAMP:
        field->scale = cursor_le(metadata, 1);
        field->size += (field->scale + 1) / 2;
        return field->scale <= FRACTION_DIGITS;
    case FIELD_STRING:
    case FIELD_ENUM:
    case FIELD_SET:
        return describe_string(field, metadata);
    case FIELD_VARCHAR:
    case FIELD_COMPRESSED_VARCHAR:
        field->length = cursor_le(metadata, 2);
        field->prefix = field->length > 255 ? 2 : 1;
        return true;
    case FIELD_BLOB:
    case FIELD_COMPRESSED_BLOB:
    case FIELD_JSON:
    case FIELD_VECTOR:
    case FIELD_GEOMETRY:
        field->prefix = cursor_le(metadata, 1);
        return field->prefix >= 1 && field->prefix <= 4;
    default:
        return field->size != 0;
    }
}

static bool stores(BinlogFieldType type, const Column *column)
{
    g_autofree char *word = g_strdup_printf(" %s ", column->native.base);
    return types[type].bases && strstr(types[type].bases, word);
}

/* The log does not say how long the fractions of MariaDB 5.3's temporal types are. */
bool field_is_readable(const Column *column)
{
    bool known = false;
    for (unsigned type = 0; type < G_N_ELEMENTS(types); type++)
        known = known || (types[type].bases && stores(type, column));
    return known && !(column->scale > 0 && strstr(column->type, "mariadb-5.3"));
}

bool field_bind(Field *field, const Column *column, const Charset *charset)
{
    const char *base = column->native.base;
    field->column = column;
    field->charset = charset;
    field->label_count = column->labels ? g_strv_length((char **)column->labels) : 0;
    field->form = strcmp(base, "uuid") == 0    ? STRING_UUID
                  : strcmp(base, "inet4") == 0 ? STRING_INET4
                  : strcmp(base, "inet6") == 0 ? STRING_INET6
                  : charset                    ? STRING_TEXT
                                               : STRING_BYTES;
    if (!stores(field->type, column))
        return false;
    switch (field->type) {
    case FIELD_DECIMAL:
        return (int)field->length == column->size && (int)field->scale == column->scale;
    case FIELD_TIME:
    case FIELD_OLD_TIME:
    case FIELD_DATETIME:
    case FIELD_OLD_DATETIME:
    case FIELD_TIMESTAMP:
    case FIELD_OLD_TIMESTAMP:
        return column->scale < 0 || (int)field->scale == column->scale;
    case FIELD_BIT:
        return (int)field->length == column->native.modifier;
    case FIELD_STRING:
        return strcmp(base, "binary") != 0 || (int)field->length == column->native.modifier;
    default:
        return true;
    }
}

static Value copy_text(Arena *arena, const char *text, const char *end)
{
    return value_of(arena_copy(arena, text, end - text), end - text);
}

static Value unsigned_value(const Field *field, uint64_t number, Arena *arena)
{
    char text[SCALAR_TEXT_LIMIT];
    return field->column->kind == KIND_DECIMAL
               ? copy_text(arena, text, print_unsigned(text, number))
               : value_of_integer(arena, (int64_t)number);
}

static Value integer_value(const Field *field, Cursor *stored, Arena *arena)
{
    uint64_t number = cursor_le(stored, field->size), sign = 1ULL << (8 * field->size - 1) % 64;
    return field->column->is_unsigned ? unsigned_value(field, number, arena)
                                      : value_of_integer(arena, (int64_t)((number ^ sign) - sign));
}

static Value float_value(const Field *field, Cursor *stored, Arena *arena)
{
    union {
        uint64_t bits;
        double number;
    } wide = {cursor_le(stored, field->size)};
    union {
        uint32_t bits;
        float number;
    } narrow = {(uint32_t)wide.bits};
    return value_of_float(arena, field->type == FIELD_FLOAT ? narrow.number : wide.number);
}

/* Ordinal 0 is the empty text that stands for a value which was refused. */
static bool decode_enum(const Field *field, uint64_t ordinal, Value *value)
{
    if (ordinal > field->label_count)
        return false;
    const char *label = ordinal ? field->column->labels[ordinal - 1] : "";
    *value = value_of_text(label);
    return true;
}

static bool decode_set(const Field *field, uint64_t members, GString *text, Arena *arena,
                       Value *value)
{
    for (unsigned i = 0; members && i < field->label_count; i++, members >>= 1) {
        if (members & 1 && text->len)
            g_string_append_c(text, ',');
        if (members & 1)
            g_string_append(text, field->column->labels[i]);
    }
    *value = copy_text(arena, text->str, text->str + text->len);
    return !members;
}

/* The log leaves out the padding of CHAR and BINARY, and so the last zero bytes of an address. */
static bool decode_string(const Field *field, Cursor stored, Arena *arena, Value *value)
{
    size_t size = cursor_left(&stored);
    bool fixed = field->type == FIELD_STRING;
    if (field->form == STRING_TEXT) {
        *value = charset_convert(field->charset, stored.next, size, arena);
        while (fixed && value->size && value->data[value->size - 1] == ' ')
            value->size--;
        return value->state == VALUE_SET;
    }
    if (!fixed) {
        *value = copy_text(arena, stored.next, stored.end);
        return true;
    }
    uint8_t bytes[BINARY_LIMIT] = {0};
    if (size > field->length || field->length > BINARY_LIMIT)
        return false;
    memcpy(bytes, stored.next, size);
    char text[SCALAR_TEXT_LIMIT];
    if (field->form == STRING_BYTES)
        *value = value_of(arena_copy(arena, bytes, field->length), field->length);
    else
        *value = copy_text(arena, text,
                           (field->form == STRING_UUID    ? print_uuid
                            : field->form == STRING_INET4 ? print_inet4
                                                          : print_inet6)(text, bytes));
    return true;
}

/* A first byte of zero says that the rest was not worth compressing. */
static bool decode_compressed(const Field *field, Cursor stored, GString *scratch, Arena *arena,
                              Value *value)
{
    if (!cursor_left(&stored) || !*stored.next) {
        cursor_take(&stored, 1);
        return decode_string(field, stored, arena, value);
    }
    return binlog_inflate(stored, scratch) &&
           decode_string(field, cursor_over(scratch->str, scratch->len), arena, value);
}

bool field_decode_json(Cursor document, Cursor diffs, GString *scratch, Arena *arena, Value *value)
{
    g_auto(JsonNode) root = json_root(document);
    scratch->len = 0;
    if (!json_apply_diffs(&root, diffs, arena) ||
        !json_print(&root, cursor_left(&document) + cursor_left(&diffs), scratch))
        return false;
    *value = copy_text(arena, scratch->str, scratch->str + scratch->len);
    return true;
}

/* The end of the text, or NULL if the field is not of a type that is printed. */
static char *print_scalar(const Field *field, Cursor *stored, char *text)
{
    switch (field->type) {
    case FIELD_DECIMAL:
        return print_decimal(text, stored, field->length, field->scale);
    case FIELD_DATE:
        return print_date(text, read_date(stored));
    case FIELD_TIME:
        return print_time(text, read_time(stored, field->scale), false);
    case FIELD_OLD_TIME:
        return print_time(text, read_old_time(stored), false);
    case FIELD_DATETIME:
        return print_datetime(text, read_datetime(stored, field->scale), false);
    case FIELD_OLD_DATETIME:
        return print_datetime(text, read_old_datetime(stored), false);
    case FIELD_TIMESTAMP:
        return print_datetime(text, read_timestamp(stored, field->scale), false);
    case FIELD_OLD_TIMESTAMP:
        return print_datetime(text, read_old_timestamp(stored), false);
    default:
        return NULL;
    }
}

bool field_decode(const Field *field, Cursor stored, GString *scratch, Arena *arena, Value *value)
{
    scratch->len = 0;
    switch (field->type) {
    case FIELD_TINY:
    case FIELD_SHORT:
    case FIELD_INT24:
    case FIELD_LONG:
    case FIELD_LONGLONG:
        *value = integer_value(field, &stored, arena);
        return true;
    case FIELD_BIT:
        *value = unsigned_value(field, cursor_be(&stored, field->size), arena);
        return true;
    case FIELD_YEAR: {
        int64_t year = (int64_t)cursor_le(&stored, 1);
        *value = value_of_integer(arena, year ? 1900 + year : 0);
        return true;
    }
    case FIELD_FLOAT:
    case FIELD_DOUBLE:
        *value = float_value(field, &stored, arena);
        return true;
    case FIELD_ENUM:
        return decode_enum(field, cursor_le(&stored, field->size), value);
    case FIELD_SET:
        return decode_set(field, cursor_le(&stored, field->size), scratch, arena, value);
    case FIELD_JSON:
        return field_decode_json(stored, cursor_over("", 0), scratch, arena, value);
    case FIELD_COMPRESSED_BLOB:
    case FIELD_COMPRESSED_VARCHAR:
        return decode_compressed(field, stored, scratch, arena, value);
    default: {
        char text[SCALAR_TEXT_LIMIT], *end = print_scalar(field, &stored, text);
        if (!end)
            return decode_string(field, stored, arena, value);
        *value = copy_text(arena, text, end);
        return !stored.overrun;
    }
    }
}

/* The catalog may have rounded a FLOAT's default, or garbled bytes or characters beyond U+FFFF. */
Value field_default(const Column *column, Arena *arena)
{
    const char *text = column->default_text;
    if (column->default_kind == DEFAULT_NONE && !column->not_null && !column->generated)
        return NULL_VALUE;
    if (column->default_kind != DEFAULT_CONSTANT || column->kind == KIND_BYTES || strchr(text, '?'))
        return ABSENT_VALUE;
    if (column->kind == KIND_INTEGER)
        return value_of_integer(arena, g_ascii_strtoll(text, NULL, 10));
    if (column->kind != KIND_FLOAT)
        return kind_is_text(column->kind) ? value_of_text(text) : ABSENT_VALUE;
    double number = g_ascii_strtod(text, NULL);
    return column->size == sizeof number || number == 0 ? value_of_float(arena, number)
                                                        : ABSENT_VALUE;
}
