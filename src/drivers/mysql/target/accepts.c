/* Whether a column that exists on the target could change the source's values silently. */
#include "drivers/mysql/target/target.h"

enum {
    MICROSECOND_DIGITS = 6
};

#define OTHER_KIND "it is of another kind"
#define ROUNDS "it would round values"

/* A text that is no label may still be taken for one: by its number, or under the collation. */
static const char *accepts_labels(const Column *source, const Column *target)
{
    bool set = my_type_is(target, "set");
    if (!source->labels || set != my_type_is(source, "set"))
        return "it would take some values for other labels";
    const char *const *place = target->labels;
    for (const char *const *label = source->labels; *label; label++) {
        place = set ? place : target->labels;
        while (*place && strcmp(*place, *label) != 0)
            place++;
        if (!*place)
            return set ? "it lacks some of the members, or has them in another order"
                       : "it lacks some of the labels";
    }
    return NULL;
}

static const char *accepts_as_text(const Column *source, const Column *target)
{
    if (!kind_is_text(source->kind))
        return OTHER_KIND;
    if (target->labels)
        return accepts_labels(source, target);
    if (!my_type_is(target, "char") || source->kind != KIND_TEXT)
        return NULL;
    if (source->padded)
        return source->size == target->size ? NULL : "it would change the padding of values";
    return my_type_is(source, "char") ? NULL : "it would trim trailing spaces";
}

static const char *accepts_as_bytes(const Column *source, const Column *target)
{
    if (source->kind != KIND_BYTES && source->kind != KIND_TEXT)
        return OTHER_KIND;
    bool same_width = my_type_is(source, "binary") && source->size == target->size;
    return my_type_is(target, "binary") && !same_width ? "it would pad values" : NULL;
}

static const char *accepts_as_number(const Column *source, const Column *target)
{
    bool whole = source->kind == KIND_INTEGER || source->kind == KIND_BOOLEAN;
    if (my_type_is(target, "year"))
        return my_type_is(source, "year") ? NULL : "it would take small numbers for recent years";
    if (!whole && source->kind != KIND_DECIMAL)
        return OTHER_KIND;
    return MAX(target->scale, 0) == (whole ? 0 : source->scale)
               ? NULL
               : "it would round values or change their scale";
}

static const char *accepts_as_time(const Column *source, const Column *target)
{
    bool of_day = source->kind == KIND_TIME || source->kind == KIND_INTERVAL;
    bool dated = source->kind == KIND_TIMESTAMP || source->kind == KIND_INSTANT;
    if (target->kind == KIND_INTERVAL ? !of_day : !dated)
        return OTHER_KIND;
    return target->scale < (source->scale < 0 ? MICROSECOND_DIGITS : source->scale) ? ROUNDS : NULL;
}

const char *my_accepts(const Column *source, const Column *target)
{
    switch (target->kind) {
    case KIND_TEXT:
    case KIND_ENUM:
        return accepts_as_text(source, target);
    case KIND_BYTES:
        return accepts_as_bytes(source, target);
    case KIND_INTEGER:
    case KIND_DECIMAL:
        return accepts_as_number(source, target);
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
    case KIND_INTERVAL:
        return accepts_as_time(source, target);
    case KIND_FLOAT: {
        bool has_decimals = strchr(target->type, '(') && strcmp(source->type, target->type) != 0;
        return source->kind != KIND_FLOAT                    ? OTHER_KIND
               : target->size < source->size || has_decimals ? ROUNDS
                                                             : NULL;
    }
    case KIND_JSON:
        /* MariaDB's is text. MySQL's keeps only what MySQL has rewritten already. */
        if (!my_type_is(target, "json"))
            return kind_is_text(source->kind) ? NULL : OTHER_KIND;
        return my_type_is(source, "json") && !source->native.id ? NULL : "it would rewrite values";
    case KIND_NATIVE:
        return my_type_is(source, target->native.base) ? NULL : "it is of another type";
    default:
        return source->kind == target->kind ? NULL : OTHER_KIND;
    }
}
