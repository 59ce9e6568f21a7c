/* Conversions between kinds of value. */
#pragma once

#include "model/table.h"

/* True if some values of one kind can become values of the other. */
bool cast_exists(ValueKind from, ValueKind to);
/* True if `to`, a column of another kind or scale, has a value of its own for each of `from`'s, but
 * for those that it refuses. */
bool cast_is_lossless(const Column *from, const Column *to);
/* Makes a set value of kind `from`, whose size as a float is `from_size`, a value of the column's
 * kind. Returns NULL if that means the same; otherwise why not, as a static string, with *value
 * the closest one or NULL_VALUE. The column's own limits are left to its driver. */
const char *value_cast(ValueKind from, int from_size, const Column *to, Arena *arena, Value *value);
