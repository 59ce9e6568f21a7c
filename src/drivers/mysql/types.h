/* MySQL's column types in the model's terms, and their values as the server prints them. */
#pragma once

#include "model/table.h"

/* Sets the kind, size, scale and labels from `type`, `native.base` and information_schema's
 * numbers. `scale` is a decimal's or a time's, or -1. */
void my_type_describe(Column *column, uint64_t length, unsigned precision, int scale);
bool my_type_is(const Column *column, const char *base);
bool my_type_is_geometry(const Column *column);

/* The size of a time or timestamp without the zeros that end its fraction. */
size_t my_trim_fraction(const char *text, size_t size);
/* A value of the column's kind from the server's text, which must be followed by a NUL. It is
 * copied into the arena. Text that is no value of that kind gives a misfit. */
Value my_value_parse(const Column *column, const char *text, size_t size, Arena *arena);
