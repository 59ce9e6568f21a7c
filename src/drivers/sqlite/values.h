/* Values and types, between the model and SQLite. */
#pragma once

#include "drivers/sqlite/connection.h"

/* How a column converts what is stored in it. The catalog keeps it in a Column's `native.id`. */
typedef enum {
    AFFINITY_NONE,
    AFFINITY_TEXT,
    AFFINITY_NUMERIC,
    AFFINITY_INTEGER,
    AFFINITY_REAL,
} Affinity;

enum {
    DIGITS_IN_AN_INTEGER = 18,
    DIGITS_IN_A_DOUBLE = 15
};

Affinity sqlite_affinity(const char *declared_type);
const char *sqlite_affinity_name(Affinity affinity);
/* The declared type under which every value of the kind is kept. */
const char *sqlite_type_name(ValueKind kind);
ValueCheck sqlite_value_check(const Column *source, const Column *target);
const char *sqlite_accepts(const Column *source, const Column *target);

/* SQLite has no negative zero in a REAL column, so none is ever written. */
static inline double sqlite_stored_float(Value value)
{
    double number = value_float(value);
    return number == 0 ? 0 : number;
}

/* The statement borrows the value's bytes. */
bool sqlite_bind(SqliteConnection *sqlite, sqlite3_stmt *statement, int index, const Column *column,
                 Value value, GError **error);
/* A result column as a value of the column's kind, or else as a misfit, in `arena`. Binding it to a
 * column of the same type stores exactly what was there. So a date in any but the canonical form is
 * a misfit, which the engine converts for targets that want dates. */
Value sqlite_column_value(sqlite3_stmt *statement, int index, const Column *column, Arena *arena);
