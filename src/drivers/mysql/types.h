/* MySQL's column types in the model's terms, and their values as the server prints them. */
#pragma once

#include "model/table.h"

/* Sets the kind, size, scale and labels from `type`, `native.base` and information_schema's
 * numbers. `scale` is a decimal's or a time's, or -1. */
void my_type_describe(Column *column, uint64_t length, unsigned precision, int scale);
bool my_type_is(const Column *column, const char *base);
bool my_type_is_geometry(const Column *column);

/* The catalog's name for a type that is written so in lower case, interned. REAL is not resolved,
 * since it depends on sql_mode. */
const char *my_type_base(const char *word);
/* The bytes that a TEXT or a BLOB holds; 0 for another type. */
uint32_t my_type_capacity(const Column *column);
/* Whether it equates different texts. Nearly all at least ignore trailing spaces. */
bool my_collation_is_loose(const char *collation);

/* A value of the column's kind from the server's text, which must be followed by a NUL. It is
 * copied into the arena. Text that is no value of that kind gives a misfit. */
Value my_value_parse(const Column *column, const char *text, size_t size, Arena *arena);
