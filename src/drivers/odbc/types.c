/* What a type's name says of a column, and how the text of its values is read. */
#include <errno.h>

#include "drivers/odbc/parts.h"
#include "model/cast.h"
#include "model/convert.h"
#include "model/decimal.h"

enum {
    MICROSECOND_DIGITS = 6,
};

static const OdbcType unknown = {.kind = KIND_NATIVE};

/* Statements ask for each of their columns, so the answers are kept. */
const OdbcType *odbc_family(const OdbcDialect *dialect, const Column *column)
{
    static GMutex lock;
    static GHashTable *by_dialect;
    if (!dialect->types)
        return &unknown;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    by_dialect = by_dialect ?: g_hash_table_new(NULL, NULL);
    GHashTable *families = g_hash_table_lookup(by_dialect, dialect->types);
    if (!families)
        g_hash_table_insert(by_dialect, (gpointer)dialect->types,
                            families = g_hash_table_new(g_str_hash, g_str_equal));
    const OdbcType *family = g_hash_table_lookup(families, column->type);
    if (family)
        return family;
    TypeName type = type_name_parse(column->type, SYNTAX_POSTGRES);
    const char *words = type.rest.kind == LEXEME_END ? type.words : spell("%s ...", type.words);
    for (family = dialect->types; family->pattern; family++)
        if (text_matches(spell("^(?:%s)$", family->pattern), words, G_REGEX_RAW))
            break;
    family = family->pattern ? family : &unknown;
    g_hash_table_insert(families, (char *)intern(column->type), (gpointer)family);
    return family;
}

static void describe_as(const OdbcType *family, Column *column)
{
    TypeName type = type_name_parse(column->type, SYNTAX_POSTGRES);
    int first = type.numbers[0];
    ValueKind kind = column->kind = family->kind;
    column->native.modifier = (int32_t)family->traits;
    column->size = family->size;
    column->scale = -1;
    column->is_unsigned = strstr(type.words, "unsigned") != NULL;
    column->padded = kind == KIND_TEXT && family->traits & TRAIT_PADS;
    if (kind == KIND_DECIMAL && (type.count || family->size)) {
        column->size = family->size ?: first;
        column->scale = type.numbers[1];
    } else if ((kind == KIND_TEXT || kind == KIND_BYTES) && type.count) {
        column->size = first;
    } else if (kind >= KIND_TIME && kind <= KIND_INTERVAL) {
        column->scale = type.count                             ? first
                        : family->traits & TRAIT_WHOLE_SECONDS ? 0
                                                               : MICROSECOND_DIGITS;
    }
}

bool odbc_describe(const OdbcDialect *dialect, Column *column)
{
    const OdbcType *family = odbc_family(dialect, column);
    describe_as(family, column);
    if (dialect->describe)
        dialect->describe(column);
    return family != &unknown;
}

void odbc_describe_standard(int type, Column *column)
{
    /* TINYINT is unsigned in some databases and signed in others. */
    static const struct {
        int types[2];
        OdbcType family;
    } standard[] = {
        {{SQL_BIT}, {.kind = KIND_BOOLEAN}},
        {{SQL_TINYINT, SQL_SMALLINT}, {.kind = KIND_INTEGER, .size = 2}},
        {{SQL_INTEGER}, {.kind = KIND_INTEGER, .size = 4}},
        {{SQL_BIGINT}, {.kind = KIND_INTEGER, .size = 8}},
        {{SQL_REAL}, {.kind = KIND_FLOAT, .size = 4, .traits = TRAIT_DOUBLE}},
        {{SQL_FLOAT, SQL_DOUBLE}, {.kind = KIND_FLOAT, .size = 8, .traits = TRAIT_DOUBLE}},
        {{SQL_DECIMAL, SQL_NUMERIC}, {.kind = KIND_DECIMAL}},
        {{SQL_CHAR, SQL_WCHAR}, {.kind = KIND_TEXT, .traits = TRAIT_PADS}},
        {{SQL_VARCHAR, SQL_WVARCHAR}, {.kind = KIND_TEXT}},
        {{SQL_LONGVARCHAR, SQL_WLONGVARCHAR}, {.kind = KIND_TEXT, .traits = TRAIT_LONG}},
        {{SQL_BINARY}, {.kind = KIND_BYTES, .traits = TRAIT_PADS}},
        {{SQL_VARBINARY}, {.kind = KIND_BYTES}},
        {{SQL_LONGVARBINARY}, {.kind = KIND_BYTES, .traits = TRAIT_LONG}},
        {{SQL_TYPE_DATE, SQL_DATE}, {.kind = KIND_DATE}},
        {{SQL_TYPE_TIME, SQL_TIME}, {.kind = KIND_TIME}},
        {{SQL_TYPE_TIMESTAMP, SQL_TIMESTAMP}, {.kind = KIND_TIMESTAMP}},
        {{SQL_GUID}, {.kind = KIND_UUID}},
    };
    const OdbcType *family = &unknown;
    for (size_t i = 0; type && i < G_N_ELEMENTS(standard); i++)
        if (standard[i].types[0] == type || standard[i].types[1] == type)
            family = &standard[i].family;
    describe_as(family, column);
    /* Only as text does a time keep its zone, or more digits. */
    if (column->kind > KIND_DECIMAL && (column->scale > MICROSECOND_DIGITS ||
                                        text_matches("tz|with (local )?time zone|offset",
                                                     column->type, G_REGEX_CASELESS | G_REGEX_RAW)))
        describe_as(&unknown, column);
}

/* The text is followed by a NUL. */
static const char *decode_integer(const Column *column, Arena *arena, Value *value)
{
    char *rest;
    errno = 0;
    int64_t number = g_ascii_strtoll(value->data, &rest, 10);
    if (!value->size || *rest || errno)
        return "it is not a 64-bit integer";
    *value = value_of_integer(arena, number);
    return column->kind == KIND_BOOLEAN && (uint64_t)number > 1 ? "it is neither 0 nor 1" : NULL;
}

static const char *decode_float(const Column *column, Arena *arena, Value *value)
{
    char *rest;
    double number = g_ascii_strtod(value->data, &rest);
    Decimal digits;
    if (!value->size || *rest)
        return "it is not a number";
    if (column->size == 4 && decimal_parse(*value, arena, &digits) && digits.count)
        number = decimal_to_float(digits, true);
    *value = value_of_float(arena, number);
    return NULL;
}

/* A target would round, unasked, a value that breaks the limits which its column is said to have.
 */
static const char *decode_decimal(const Column *column, Arena *arena, Value *value)
{
    Decimal number;
    if (!decimal_parse(*value, arena, &number))
        return column->native.modifier & TRAIT_SPECIALS ? NULL : "it is not a number";
    if (column->scale >= 0 && number.count - number.point > column->scale)
        return "it has more digits than the driver says that its column has";
    number.scale = column->scale < 0 ? number.scale : column->scale;
    *value = decimal_format(number, arena);
    return NULL;
}

static const char *decode_time(const Column *column, Arena *arena, Value *value)
{
    Moment moment = {0};
    Span span = {0};
    if (column->kind == KIND_TIME || column->kind == KIND_INTERVAL) {
        if (!span_parse(*value, &span))
            return "it is not a time";
        *value = span_format(span, arena);
    } else {
        if (!moment_parse(*value, &moment) || (column->kind == KIND_DATE && moment.time))
            return "it is not a date";
        *value = moment_format(moment, column->kind, arena);
    }
    return moment.finer || span.finer ? "it has digits beyond microseconds" : NULL;
}

const char *odbc_decode(const Column *column, Arena *arena, Value *value)
{
    switch (column->kind) {
    case KIND_BOOLEAN:
    case KIND_INTEGER:
        return decode_integer(column, arena, value);
    case KIND_FLOAT:
        return decode_float(column, arena, value);
    case KIND_DECIMAL:
        return decode_decimal(column, arena, value);
    case KIND_DATE ... KIND_INTERVAL:
        return decode_time(column, arena, value);
    case KIND_UUID:
        return value_cast(KIND_TEXT, 0, column, arena, value);
    default:
        return NULL;
    }
}
