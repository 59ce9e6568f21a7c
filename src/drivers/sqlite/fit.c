/* SQLite holds any value, but a column's affinity rewrites some. The types that lockstep chooses
 * never do. */
#include "drivers/sqlite/values.h"
#include "model/decimal.h"

static bool converts_to_integers(Affinity affinity)
{
    return affinity == AFFINITY_INTEGER || affinity == AFFINITY_NUMERIC;
}

const char *sqlite_accepts(const Column *source, const Column *target)
{
    Affinity affinity = target->native.id;
    if (target->default_kind == DEFAULT_SEQUENCE && !source->not_null)
        return "an INTEGER PRIMARY KEY turns NULL into a new number";
    if (source->may_misfit && affinity != AFFINITY_NONE) {
        bool same = affinity == source->native.id ||
                    (converts_to_integers(affinity) && converts_to_integers(source->native.id));
        return same ? NULL : "SQLite would convert some values; declare it as on the source";
    }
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

static const char *check_text(const Column *column G_GNUC_UNUSED, Arena *arena, Value *value)
{
    Value bare = *value;
    for (; bare.size && g_ascii_isspace(*bare.data); bare.size--)
        bare.data++;
    while (bare.size && g_ascii_isspace(bare.data[bare.size - 1]))
        bare.size--;
    Decimal number;
    if (!decimal_parse(bare, arena, &number))
        return NULL;
    *value = NULL_VALUE;
    return "SQLite would turn it into a number";
}

/* It comes back without the zeros that the column's scale does not ask for. */
static const char *check_decimal(const Column *column, Arena *arena, Value *value)
{
    Decimal number;
    if (!decimal_parse(*value, arena, &number))
        return NULL;
    bool integer = number.count <= number.point && number.point <= DIGITS_IN_AN_INTEGER &&
                   column->native.id != AFFINITY_REAL;
    if (!integer && (number.count > DIGITS_IN_A_DOUBLE || ABS(number.point) > DIGITS_IN_A_DOUBLE)) {
        *value = NULL_VALUE;
        return "SQLite would round it to a double";
    }
    number.scale = MAX(MAX(number.count - number.point, column->scale), 0);
    *value = decimal_format(number, arena);
    return fit_decimal(column, arena, value);
}

ValueCheck sqlite_value_check(const Column *source, const Column *target)
{
    Column converted = *source;
    converted.kind = target->kind;
    if (source->may_misfit || !kind_is_text(target->kind) || target->native.id < AFFINITY_NUMERIC ||
        !source->target_type || !sqlite_accepts(&converted, target))
        return NULL;
    return target->kind == KIND_DECIMAL ? check_decimal : check_text;
}
