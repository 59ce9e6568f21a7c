/* JSON as the engines that parse it give it back. JSON libraries will not do for this: they read
 * numbers as doubles. */
#pragma once

#include "model/value.h"

typedef enum {
    JSON_AS_WRITTEN, /* only its syntax is checked */
    JSON_DECIMALS,   /* keys are sorted and spacing is fixed; numbers are exact; no \u0000 */
    JSON_DOUBLES,    /* the same, but numbers are 64-bit integers or doubles; \u0000 is kept */
} JsonForm;

/* Sets `result` to the document, which is valid UTF-8, in that form. Returns NULL, or else what the
 * form loses of it; then `result` is the closest document, or NULL_VALUE. */
const char *json_rewrite(Value text, JsonForm form, Arena *arena, Value *result);
