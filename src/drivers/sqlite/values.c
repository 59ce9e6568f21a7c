#include "drivers/sqlite/values.h"

#include <errno.h>
#include <math.h>

#include "model/decimal.h"
#include "model/misfit.h"
#include "model/moment.h"

enum {
    INTEGER_TEXT_SIZE = 24
};

/* SQLite would store NaN as NULL. */
static const char not_a_number[] = "NaN";

Affinity sqlite_affinity(const char *declared_type)
{
    /* The first that matches decides: https://sqlite.org/datatype3.html, section 3.1. */
    static const struct {
        const char *pattern;
        Affinity affinity;
    } rules[] = {
        {"%INT%", AFFINITY_INTEGER}, {"%CHAR%", AFFINITY_TEXT}, {"%CLOB%", AFFINITY_TEXT},
        {"%TEXT%", AFFINITY_TEXT},   {"%BLOB%", AFFINITY_NONE}, {"", AFFINITY_NONE},
        {"%REAL%", AFFINITY_REAL},   {"%FLOA%", AFFINITY_REAL}, {"%DOUB%", AFFINITY_REAL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        if (sqlite3_strlike(rules[i].pattern, declared_type ?: "", 0) == 0)
            return rules[i].affinity;
    return AFFINITY_NUMERIC;
}

const char *sqlite_affinity_name(Affinity affinity)
{
    static const char *const names[] = {"", "TEXT", "NUMERIC", "INTEGER", "REAL"};
    return names[affinity];
}

const char *sqlite_type_name(ValueKind kind)
{
    if (kind_is_text(kind))
        return "TEXT";
    return kind == KIND_BYTES ? "BLOB" : kind == KIND_FLOAT ? "REAL" : "INTEGER";
}

static int bind_value(sqlite3_stmt *statement, int index, ValueKind kind, Value value)
{
    if (value.state != VALUE_SET)
        return sqlite3_bind_null(statement, index);
    if (kind < KIND_FLOAT)
        return sqlite3_bind_int64(statement, index, value_integer(value));
    if (kind == KIND_FLOAT) {
        double number = sqlite_stored_float(value);
        return isnan(number) ? sqlite3_bind_text(statement, index, not_a_number, -1, SQLITE_STATIC)
                             : sqlite3_bind_double(statement, index, number);
    }
    const char *data = value.size ? value.data : ""; /* a null pointer would bind NULL */
    if (kind == KIND_BYTES)
        return sqlite3_bind_blob64(statement, index, data, value.size, SQLITE_STATIC);
    return sqlite3_bind_text64(statement, index, data, value.size, SQLITE_STATIC, SQLITE_UTF8);
}

/* SQLite's own reading of a decimal is not always the nearest double. */
static int bind_decimal(sqlite3_stmt *statement, int index, Value value)
{
    g_autofree char *text = g_strndup(value.data, value.size);
    if (!g_ascii_isdigit(text[*text == '-']))
        return bind_value(statement, index, KIND_TEXT, value);
    char *rest;
    errno = 0;
    int64_t whole = g_ascii_strtoll(text, &rest, 10);
    return !errno && !rest[strspn(rest, ".0")]
               ? sqlite3_bind_int64(statement, index, whole)
               : sqlite3_bind_double(statement, index, g_ascii_strtod(text, NULL));
}

static int bind_column(sqlite3_stmt *statement, int index, const Column *column, Value value)
{
    ValueKind kind = column->kind;
    if (column->may_misfit)
        misfit_unwrap(&kind, &value);
    if (kind == KIND_FLOAT && column->kind != KIND_FLOAT) /* -0.0 stays, where a column lets it */
        return sqlite3_bind_double(statement, index, value_float(value));
    if (kind == KIND_DECIMAL && value.size && column->native.id >= AFFINITY_NUMERIC)
        return bind_decimal(statement, index, value);
    return bind_value(statement, index, kind, value);
}

/* SQLite would put U+FFFD for U+FFFE, U+FFFF, and bytes that are not UTF-8. */
static bool survives_utf16(const Column *column, Value value)
{
    ValueKind kind = column->kind;
    if (column->may_misfit)
        misfit_unwrap(&kind, &value);
    return !kind_is_text(kind) || !value.size ||
           (value_is_utf8(value) && !memmem(value.data, value.size, "\xef\xbf\xbe", 3) &&
            !memmem(value.data, value.size, "\xef\xbf\xbf", 3));
}

bool sqlite_bind(SqliteConnection *sqlite, sqlite3_stmt *statement, int index, const Column *column,
                 Value value, GError **error)
{
    if (G_UNLIKELY(sqlite->is_utf16) && !survives_utf16(column, value)) {
        error_set(error, ERROR_REJECTED,
                  "column %s has text that SQLite would change in a UTF-16 file", column->name);
        return error_hint(error, "load into a new file, which will be UTF-8");
    }
    int code = bind_column(statement, index, column, value);
    if (G_LIKELY(code == SQLITE_OK))
        return true;
    if (code != SQLITE_TOOBIG)
        return error_set(error, ERROR_FAILED, "column %s: %s", column->name, sqlite3_errstr(code));
    return error_set(error, ERROR_REJECTED, "column %s has %u bytes, and SQLite holds at most %d",
                     column->name, value.size, sqlite3_limit(sqlite->db, SQLITE_LIMIT_LENGTH, -1));
}

/* With at least the column's scale, and never rounded. */
static Value as_decimal(Arena *arena, const Column *column, Decimal number)
{
    number.scale = MAX(MAX(number.count - number.point, column->scale), 0);
    return decimal_format(number, arena);
}

static Value from_integer(Arena *arena, const Column *column, int64_t number)
{
    ValueKind kind = column->kind;
    if (kind == KIND_FLOAT && (double)number < 0x1p63 && (int64_t)(double)number == number)
        return value_of_float(arena, (double)number);
    if (kind == KIND_DECIMAL) {
        char *text = arena_alloc(arena, INTEGER_TEXT_SIZE);
        int size = g_snprintf(text, INTEGER_TEXT_SIZE, "%" G_GINT64_FORMAT, number);
        Decimal decimal;
        decimal_parse(value_of(text, size), arena, &decimal);
        return as_decimal(arena, column, decimal);
    }
    Value value = value_of_integer(arena, number);
    bool fits = kind == KIND_INTEGER || (kind == KIND_BOOLEAN && (number == 0 || number == 1));
    return fits ? value : misfit_wrap(arena, KIND_INTEGER, value);
}

static Value from_real(Arena *arena, const Column *column, double number)
{
    ValueKind kind = column->kind;
    if (kind < KIND_FLOAT && fabs(number) < 0x1p63 && number == trunc(number))
        return from_integer(arena, column, (int64_t)number);
    if (kind == KIND_DECIMAL && isfinite(number))
        return as_decimal(arena, column, decimal_of_float(number, false, arena));
    Value value = value_of_float(arena, number);
    return kind == KIND_FLOAT ? value : misfit_wrap(arena, KIND_FLOAT, value);
}

/* True if the text is an integer exactly as a TEXT column spells one. */
static bool spells_integer(Value text, int64_t *number)
{
    char spelt[INTEGER_TEXT_SIZE];
    *number = g_ascii_strtoll(text.data, NULL, 10);
    int size = g_snprintf(spelt, sizeof spelt, "%" G_GINT64_FORMAT, *number);
    return value_equal(text, value_of(spelt, size));
}

/* Whether text is a canonical value of the column's kind. A TEXT column has a kind other than text
 * only on a target, where it holds what lockstep wrote. */
static bool is_canonical(const Column *column, Value text, Arena *arena)
{
    Moment moment;
    Span span;
    switch (column->native.id < AFFINITY_NUMERIC ? KIND_TEXT : column->kind) {
    case KIND_DECIMAL:
        return value_equal(text, value_of_text(not_a_number));
    case KIND_DATE:
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
        return moment_parse(text, &moment) &&
               value_equal(text, moment_format(moment, column->kind, arena));
    case KIND_TIME:
        return span_parse(text, &span) && !span.months && !span.days && span.time >= 0 &&
               span.time <= MICROSECONDS_A_DAY && value_equal(text, span_format(span, arena));
    default:
        return !column->may_misfit || value_is_utf8(text);
    }
}

static Value from_text(Arena *arena, const Column *column, Value text)
{
    ValueKind kind = column->kind;
    if (kind_is_text(kind) && is_canonical(column, text, arena))
        return value_copy(arena, text);
    if (kind == KIND_FLOAT && value_equal(text, value_of_text(not_a_number)))
        return value_of_float(arena, NAN);
    int64_t number;
    if (kind < KIND_FLOAT && column->native.id == AFFINITY_TEXT && spells_integer(text, &number))
        return from_integer(arena, column, number);
    return misfit_wrap(arena, KIND_TEXT, text);
}

static Value from_blob(Arena *arena, const Column *column, Value blob)
{
    ValueKind kind = KIND_BYTES;
    Value content = blob;
    if (column->may_misfit)
        misfit_unwrap(&kind, &content);
    return column->kind == KIND_BYTES && content.size == blob.size
               ? value_copy(arena, blob)
               : misfit_wrap(arena, KIND_BYTES, blob);
}

Value sqlite_column_value(sqlite3_stmt *statement, int index, const Column *column, Arena *arena)
{
    sqlite3_value *stored = sqlite3_column_value(statement, index);
    int type = sqlite3_value_type(stored);
    if (type == SQLITE_NULL)
        return NULL_VALUE;
    if (type == SQLITE_INTEGER)
        return from_integer(arena, column, sqlite3_value_int64(stored));
    if (type == SQLITE_FLOAT)
        return from_real(arena, column, sqlite3_value_double(stored));
    const void *data =
        type == SQLITE_TEXT ? sqlite3_value_text(stored) : sqlite3_value_blob(stored);
    Value value = value_of(data ?: "", sqlite3_value_bytes(stored));
    return type == SQLITE_TEXT ? from_text(arena, column, value) : from_blob(arena, column, value);
}
