/* SQLite holds any value, but a column's affinity rewrites some. The types that lockstep chooses
 * never do. */
#include "drivers/sqlite/values.h"
#include "model/decimal.h"

enum {
    DIGITS_IN_AN_INTEGER = 18,
    DIGITS_IN_A_DOUBLE = 15
};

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
