/* The values that PostgreSQL's types hold. */
#include "drivers/postgres/parts.h"
#include "drivers/postgres/types.h"

static const char *check_text(const Column *column, Arena *arena, Value *value)
{
    const char *encoding = fit_utf8(false, arena, value),
               *length = fit_length(column, arena, value);
    *value = fit_padding(column, arena, *value);
    return encoding ?: length;
}

/* NaN fits any numeric, and the infinities one without a precision. */
static const char *check_numeric(const Column *column, Arena *arena, Value *value)
{
    bool special = value->size && !g_ascii_isdigit(value->data[value->size - 1]);
    return special && (!column->size || *value->data == 'N') ? NULL
                                                             : fit_decimal(column, arena, value);
}

static const char *check_moment(const Column *column, Arena *arena, Value *value)
{
    static const Moment dates[] = {{.year = -4714, 11, 24}, {.year = 5874897, 12, 31}};
    static const Moment timestamps[] = {{.year = -4714, 11, 24},
                                        {.year = 294276, 12, 31, MICROSECONDS_A_DAY - 1}};
    return fit_moment(column, column->kind == KIND_DATE ? dates : timestamps, true, arena, value);
}

static const char *check_span(const Column *column, Arena *arena, Value *value)
{
    return fit_span(column, 0, arena, value);
}

static const char *check_json(const Column *column, Arena *arena, Value *value)
{
    return fit_json(column->native.id == OID_JSONB ? JSON_DECIMALS : JSON_AS_WRITTEN, arena, value);
}

ValueCheck pg_value_check(const Column *source, const Column *target)
{
    bool certain = fit_is_certain(source, target);
    bool own = certain && source->native.base; /* only what PostgreSQL has held already */
    switch (target->kind) {
    case KIND_INTEGER:
        return certain ? NULL : fit_integer;
    case KIND_FLOAT:
        return certain || target->size != 4 ? NULL : fit_float;
    case KIND_DECIMAL:
        return certain || !target->size ? NULL : check_numeric;
    case KIND_TEXT:
        return own ? NULL : check_text;
    case KIND_DATE:
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
        return own ? NULL : check_moment;
    case KIND_TIME:
    case KIND_INTERVAL:
        return certain || target->scale < 0 ? NULL : check_span;
    case KIND_JSON:
        return own && (source->native.id == OID_JSONB || target->native.id == OID_JSON)
                   ? NULL
                   : check_json;
    case KIND_ENUM:
        return own || !target->labels ? NULL : fit_label;
    case KIND_NATIVE:
        return own ? NULL : check_text;
    default:
        return NULL;
    }
}
