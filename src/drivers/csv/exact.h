/* Fields as the writer spells them in standard CSV, from which every value is read back exactly. */
#pragma once

#include "model/table.h"

#define CSV_ZONE "+00"
#define CSV_ERA " BC"
#define CSV_PLAIN_TAG "\\value:" /* before text that would otherwise look tagged */

/* What stands before a misfit, by the kind that it really has. */
extern const char *const csv_tags[KIND_TEXT + 1];
/* 0 if it has no tag. */
ValueKind csv_tagged_kind(Value text);

/* The value that a field's text stands for in standard CSV with `tags_misfits`. It may borrow from
 * `text`. False if the writer would not have written that. */
bool csv_value_read(const Column *column, Value text, Arena *arena, Value *value);

static inline bool csv_starts_with(Value text, const char *prefix)
{
    return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

static inline bool csv_ends_with(Value text, const char *suffix)
{
    size_t size = strlen(suffix);
    return text.size >= size && memcmp(text.data + text.size - size, suffix, size) == 0;
}
