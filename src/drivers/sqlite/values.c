#include "drivers/sqlite/values.h"

#include <math.h>

#include "model/misfit.h"

enum {
    DIGITS_IN_AN_INTEGER = 18,
    DIGITS_IN_A_DOUBLE = 15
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

const char *sqlite_type_name(ValueKind kind)
{
    if (kind_is_text(kind))
        return "TEXT";
    return kind == KIND_BYTES ? "BLOB" : kind == KIND_FLOAT ? "REAL" : "INTEGER";
}

const char *sqlite_accepts(const Column *source, const Column *target)
{
    Affinity affinity = target->native.id;
    if (target->default_kind == DEFAULT_SEQUENCE && !source->not_null)
        return "an INTEGER PRIMARY KEY turns NULL into a new number";
    if (affinity == AFFINITY_NONE || (affinity == AFFINITY_TEXT && source->kind != KIND_FLOAT))
        return NULL;
    switch (source->kind) {
    case KIND_INTEGER:
        if (affinity == AFFINITY_REAL && (source->size == 0 || source->size > 4))
            return "a REAL column rounds large integers; declare it INTEGER";
        return NULL;
    case KIND_FLOAT:
        return affinity == AFFINITY_TEXT ? "a TEXT column rounds floats; declare it REAL" : NULL;
    case KIND_DECIMAL:
        if (source->scale == 0 && source->size > 0 &&
            source->size <= (affinity == AFFINITY_REAL ? DIGITS_IN_A_DOUBLE : DIGITS_IN_AN_INTEGER))
            return NULL;
        return "SQLite rounds decimals and drops their trailing zeros there; declare it TEXT";
    case KIND_TEXT:
    case KIND_JSON:
    case KIND_ENUM:
    case KIND_NATIVE:
        return "SQLite turns text such as '007' into a number there; declare it TEXT";
    default: /* bytes, booleans, and text that never looks like a number */
        return NULL;
    }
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

bool sqlite_bind(SqliteConnection *sqlite, sqlite3_stmt *statement, int index, const Column *column,
                 Value value, GError **error)
{
    int code = bind_value(statement, index, column->kind, value);
    if (G_LIKELY(code == SQLITE_OK))
        return true;
    if (code != SQLITE_TOOBIG)
        return error_set(error, ERROR_FAILED, "column %s: %s", column->name, sqlite3_errstr(code));
    return error_set(error, ERROR_REJECTED, "column %s has %u bytes, and SQLite holds at most %d",
                     column->name, value.size, sqlite3_limit(sqlite->db, SQLITE_LIMIT_LENGTH, -1));
}

static Value number_as_decimal(Arena *arena, ValueKind kind, Value number)
{
    g_autoptr(GString) text = g_string_new(NULL);
    value_append_text(text, kind, number);
    return value_copy(arena, value_of(text->str, text->len));
}

static bool integer_fits(ValueKind kind, int64_t number)
{
    return kind == KIND_INTEGER || (kind == KIND_BOOLEAN && (number == 0 || number == 1));
}

static Value from_integer(Arena *arena, ValueKind kind, int64_t number)
{
    if (kind == KIND_FLOAT && (double)number < 0x1p63 && (int64_t)(double)number == number)
        return value_of_float(arena, (double)number);
    Value value = value_of_integer(arena, number);
    if (integer_fits(kind, number))
        return value;
    return kind == KIND_DECIMAL ? number_as_decimal(arena, KIND_INTEGER, value)
                                : misfit_wrap(arena, KIND_INTEGER, value);
}

static Value from_real(Arena *arena, ValueKind kind, double number)
{
    if (kind < KIND_FLOAT && number >= -0x1p63 && number < 0x1p63 && number == trunc(number))
        return from_integer(arena, kind, (int64_t)number);
    Value value = value_of_float(arena, number);
    if (kind == KIND_FLOAT)
        return value;
    return kind == KIND_DECIMAL ? number_as_decimal(arena, KIND_FLOAT, value)
                                : misfit_wrap(arena, KIND_FLOAT, value);
}

/* True if the text is an integer exactly as a TEXT column spells one. */
static bool spells_integer(Value text, int64_t *number)
{
    char spelt[24];
    *number = g_ascii_strtoll(text.data, NULL, 10);
    int size = g_snprintf(spelt, sizeof spelt, "%" G_GINT64_FORMAT, *number);
    return value_equal(text, value_of(spelt, size));
}

Value sqlite_column_value(sqlite3_stmt *statement, int index, ValueKind kind, Arena *arena)
{
    sqlite3_value *stored = sqlite3_column_value(statement, index);
    int type = sqlite3_value_type(stored);
    if (type == SQLITE_NULL)
        return NULL_VALUE;
    if (type == SQLITE_INTEGER)
        return from_integer(arena, kind, sqlite3_value_int64(stored));
    if (type == SQLITE_FLOAT)
        return from_real(arena, kind, sqlite3_value_double(stored));

    const void *data =
        type == SQLITE_TEXT ? sqlite3_value_text(stored) : sqlite3_value_blob(stored);
    Value value = value_of(data ?: "", sqlite3_value_bytes(stored));
    if (type == SQLITE_BLOB)
        return kind == KIND_BYTES ? value_copy(arena, value)
                                  : misfit_wrap(arena, KIND_BYTES, value);
    if (kind_is_text(kind))
        return value_copy(arena, value);
    if (kind == KIND_FLOAT && value_equal(value, value_of(not_a_number, strlen(not_a_number))))
        return value_of_float(arena, NAN);
    int64_t number;
    if (kind < KIND_FLOAT && spells_integer(value, &number) &&
        sqlite_affinity(sqlite3_column_decltype(statement, index)) == AFFINITY_TEXT)
        return from_integer(arena, kind, number);
    return misfit_wrap(arena, KIND_TEXT, value);
}

int sqlite_compare_keys(const Table *table, const Value *a, const Value *b)
{
    for (unsigned i = 0; i < table->key_count; i++) {
        Value x = a[table->key[i]], y = b[table->key[i]];
        int order = x.size && y.size ? memcmp(x.data, y.data, MIN(x.size, y.size)) : 0;
        if (order || x.size != y.size)
            return order ?: x.size < y.size ? -1 : 1;
    }
    return 0;
}
