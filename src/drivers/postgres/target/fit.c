/* The values that PostgreSQL's types hold. */
#include "drivers/postgres/parts.h"
#include "drivers/postgres/types.h"
#include "model/decimal.h"

static const char *check_text(const Column *column, Arena *arena, Value *value)
{
    const char *encoding = fit_utf8(false, arena, value),
               *length = fit_length(column, arena, value);
    *value = fit_padding(column, arena, *value);
    return encoding ?: length;
}

/* The scale of numeric(5,-2), which a Column gives as 0. */
static int negative_scale(const Column *column)
{
    const char *minus =
        g_str_has_prefix(column->type, "numeric(") ? strchr(column->type, '-') : NULL;
    return minus ? (int)g_ascii_strtoll(minus, NULL, 10) : 0;
}

static const char *check_coarse_numeric(const Column *column, Arena *arena, Value *value)
{
    Decimal number;
    bool exact = true;
    if (decimal_parse(*value, arena, &number)) {
        exact = decimal_round(&number, negative_scale(column), arena);
        number.scale = 0;
        *value = decimal_format(number, arena);
    }
    const char *range = *value->data == 'N' ? NULL : fit_decimal(column, arena, value);
    if (range)
        *value = NULL_VALUE;
    return range ?: exact ? NULL : "the column would round it";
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

/* An interval with a precision or with fields, such as "interval day to minute". */
static const char *check_cut_interval(const Column *column, Arena *arena, Value *value)
{
    static const struct {
        const char *last_field;
        int64_t months, days, time; /* what is kept is a multiple of these */
    } units[] = {{"year", 12, INT64_MAX, INT64_MAX},
                 {"month", 1, INT64_MAX, INT64_MAX},
                 {"day", 1, 1, INT64_MAX},
                 {"hour", 1, 1, MICROSECONDS_A_DAY / 24},
                 {"minute", 1, 1, MICROSECONDS_A_DAY / 24 / 60}};
    Span span;
    if (!span_parse(*value, &span))
        return NULL;
    Span kept = span;
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (g_str_has_suffix(column->type, units[i].last_field))
            kept = (Span){span.months - span.months % units[i].months,
                          span.days - span.days % units[i].days,
                          span.time - span.time % units[i].time, false};
    const char *bracket = strchr(column->type, '(');
    time_truncate(&kept.time, bracket ? g_ascii_digit_value(bracket[1]) : -1);
    *value = span_format(kept, arena);
    return kept.months == span.months && kept.days == span.days && kept.time == span.time &&
                   !span.finer
               ? NULL
               : "the column would round it";
}

/* The digits after the point that an array of numbers or times keeps, or -1 for any other type. */
static int array_scale(const Column *column)
{
    static const char *const elements[] = {"numeric(", "time", "interval"};
    const char *type = column->type, *bracket = strchr(type, '(');
    for (size_t i = 0; bracket && i < G_N_ELEMENTS(elements); i++)
        if (g_str_has_prefix(type, elements[i]) && g_str_has_suffix(type, "[]"))
            return (int)MAX(0, g_ascii_strtoll((strchr(bracket, ',') ?: bracket) + 1, NULL, 10));
    return -1;
}

/* The server rounds the elements without a word, which also gives the nearest value. */
static const char *check_cut_array(const Column *column, Arena *arena, Value *value)
{
    int scale = array_scale(column), place = -1;
    const char *encoding = check_text(column, arena, value);
    for (uint32_t i = 0; !encoding && i < value->size; i++) {
        char c = value->data[i];
        place = c == '.' ? 0 : place >= 0 && g_ascii_isdigit(c) ? place + 1 : -1;
        if (place > scale && c != '0')
            return "the column would round an element";
    }
    return encoding;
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
        if (negative_scale(target) && !(own && g_str_equal(source->type, target->type)))
            return check_coarse_numeric;
        return certain || !target->size ? NULL : check_numeric;
    case KIND_TEXT:
        return own ? NULL : check_text;
    case KIND_DATE:
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
        return own ? NULL : check_moment;
    case KIND_TIME:
        return certain ? NULL : check_span;
    case KIND_INTERVAL:
        if (source->scale > MICROSECOND_DIGITS && g_ascii_strcasecmp(target->type, "interval") == 0)
            return check_span;
        return g_ascii_strcasecmp(target->type, "interval") == 0 ||
                       (own && g_str_equal(source->type, target->type))
                   ? NULL
                   : check_cut_interval;
    case KIND_JSON:
        return own && (source->native.id == OID_JSONB || target->native.id == OID_JSON)
                   ? NULL
                   : check_json;
    case KIND_ENUM:
        return own || !target->labels ? NULL : fit_label;
    case KIND_NATIVE:
        if (array_scale(target) >= 0 && !(own && g_str_equal(source->type, target->type)))
            return check_cut_array;
        return own ? NULL : check_text;
    default:
        return NULL;
    }
}

/* Other engines have fewer types, and use one for another. What does not fit stops the pipeline. */
static bool stands_for(const Column *source, const Column *target)
{
    ValueKind from = source->kind;
    bool whole = from == KIND_INTEGER || (from == KIND_DECIMAL && source->scale == 0);
    bool as_fine = target->scale >= source->scale && source->scale >= 0;
    switch (target->kind) {
    case KIND_BOOLEAN:
    case KIND_INTEGER:
        return whole;
    case KIND_TEXT:
        return g_strcmp0(source->native.base, "char") == 0 && source->size == target->size;
    case KIND_ENUM:
        return from == KIND_TEXT;
    case KIND_TIME:
        return from == KIND_INTERVAL && as_fine;
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
        return (from == KIND_TIMESTAMP || from == KIND_INSTANT) && as_fine;
    case KIND_INTERVAL:
        return from == KIND_INTERVAL && target->native.modifier < 0;
    default:
        return false;
    }
}

const char *pg_accepts(const Column *source, const Column *target)
{
    if (!source->native.equals && stands_for(source, target))
        return NULL;
    bool same_base = g_strcmp0(source->native.base, target->native.base) == 0;
    if (target->kind == KIND_TEXT) {
        if (!kind_is_text(source->kind))
            return "it is of another kind";
        return target->padded && (!source->padded || source->size != target->size)
                   ? "it would pad values"
                   : NULL;
    }
    if (source->kind == KIND_INTEGER && target->kind == KIND_DECIMAL && target->scale <= 0)
        return NULL;
    if (source->kind != target->kind)
        return "it is of another kind";
    switch (source->kind) {
    case KIND_FLOAT:
        return target->size < source->size ? "it would round values" : NULL;
    case KIND_DECIMAL:
        return target->scale >= 0 && target->scale != source->scale
                   ? "it would round values or change their scale"
                   : NULL;
    case KIND_TIME:
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
        return target->scale < (source->scale < 0 ? MICROSECOND_DIGITS : source->scale)
                   ? "it would round values"
                   : NULL;
    case KIND_JSON:
        return same_base || target->native.id == OID_JSON ? NULL : "it would rewrite values";
    case KIND_INTERVAL:
    case KIND_NATIVE:
        return !same_base ? "it is of another type"
               : target->native.modifier >= 0 && target->native.modifier != source->native.modifier
                   ? "it would round values"
                   : NULL;
    default:
        return NULL;
    }
}
