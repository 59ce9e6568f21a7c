/* Whether a value is within a column's limits: the parts of the drivers' value checks that do not
 * depend on the engine. */
#pragma once

#include "model/json.h"
#include "model/moment.h"
#include "model/table.h"

/* Judges a set value of the column's kind. If the column holds it, this returns NULL, and leaves
 * *value as the column gives it back: padded, say. Otherwise it returns why not, as a static
 * string, and leaves the closest value that the column holds, or NULL_VALUE if none is close. */
typedef const char *(*ValueCheck)(const Column *column, Arena *arena, Value *value);

/* True if `source` has the kind of `target` and keeps within its size, scale, sign and labels. */
bool fit_is_certain(const Column *source, const Column *target);

/* These are ValueChecks, which go by the column's size, scale, sign and labels. */
const char *fit_integer(const Column *column, Arena *arena, Value *value);
const char *fit_float(const Column *column, Arena *arena, Value *value);
const char *fit_decimal(const Column *column, Arena *arena, Value *value);
const char *fit_length(const Column *column, Arena *arena, Value *value); /* of valid UTF-8 */
const char *fit_label(const Column *column, Arena *arena, Value *value);

/* These answer in the same way. */
const char *fit_range(int64_t least, int64_t most, Arena *arena, Value *value);
const char *fit_utf8(bool allows_nul, Arena *arena, Value *value);
const char *fit_json(JsonForm form, Arena *arena, Value *value);
/* A date or timestamp that exists, between the two limits. */
const char *fit_moment(const Column *column, const Moment limits[2], bool allows_infinity,
                       Arena *arena, Value *value);
/* A time or interval. With a `limit`, it is a count of microseconds no further from zero. */
const char *fit_span(const Column *column, int64_t limit, Arena *arena, Value *value);

/* Adds spaces up to the column's size, if it is padded. */
Value fit_padding(const Column *column, Arena *arena, Value value);
