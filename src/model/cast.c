/* Most conversions go by way of the value's text, which reads back exactly. */
#include "model/cast.h"

#include <float.h>
#include <math.h>

#include "model/decimal.h"
#include "model/json.h"
#include "model/moment.h"

enum {
    UUID_BYTES = 16,
    UUID_LENGTH = 36,
    INTEGER_DIGITS = 19
};

static bool is_span(ValueKind kind)
{
    return kind == KIND_TIME || kind == KIND_INTERVAL;
}

static bool is_free_text(ValueKind kind)
{
    return kind == KIND_TEXT || kind == KIND_ENUM || kind == KIND_NATIVE;
}

bool cast_exists(ValueKind from, ValueKind to)
{
    return from == to || is_free_text(from) || is_free_text(to) || to == KIND_BYTES ||
           (from == KIND_BYTES && (to == KIND_UUID || to == KIND_JSON)) ||
           (kind_is_number(from) && (kind_is_number(to) || to == KIND_JSON)) ||
           (kind_is_moment(from) && kind_is_moment(to)) || (is_span(from) && is_span(to));
}

bool cast_is_lossless(const Column *from, const Column *to)
{
    switch (to->kind) {
    case KIND_TEXT:
        return from->kind != KIND_TEXT && from->kind != KIND_BYTES && !to->padded;
    case KIND_BYTES:
        return from->kind == KIND_TEXT;
    case KIND_INTEGER:
        return from->kind == KIND_BOOLEAN || (from->kind == KIND_DECIMAL && from->scale == 0);
    case KIND_FLOAT:
        return from->kind == KIND_INTEGER && from->size && from->size <= to->size / 2;
    case KIND_DECIMAL:
        return from->kind < KIND_FLOAT ||
               (from->kind == KIND_DECIMAL && from->scale >= 0 && to->scale > from->scale);
    case KIND_TIMESTAMP:
        return from->kind == KIND_DATE;
    case KIND_INTERVAL:
        return from->kind == KIND_TIME && (to->scale < 0 || to->scale >= from->scale);
    default:
        return false;
    }
}

static const char *fail(Value *value, const char *reason)
{
    *value = NULL_VALUE;
    return reason;
}

static bool spells(Value text, const char *word)
{
    return text.size == strlen(word) && g_ascii_strncasecmp(text.data, word, text.size) == 0;
}

static Value as_text(ValueKind kind, int size, Value value, Arena *arena)
{
    if (kind >= KIND_BYTES)
        return value;
    if (kind == KIND_FLOAT && size == 4 && isfinite(value_float(value)))
        return decimal_format(decimal_of_float(value_float(value), true, arena), arena);
    g_autoptr(GString) text = g_string_new(NULL);
    value_append_text(text, kind, value);
    return value_copy(arena, value_of(text->str, text->len));
}

static const char *to_boolean(Decimal number, Arena *arena, Value *value)
{
    *value = value_of_integer(arena, number.count != 0);
    return !number.count || decimal_equal(number, (Decimal){false, "1", 1, 1, 0})
               ? NULL
               : "it is neither 0 nor 1";
}

static const char *to_integer(Decimal number, Arena *arena, Value *value)
{
    bool whole = decimal_round(&number, 0, arena), fits = number.point <= INTEGER_DIGITS;
    uint64_t size = 0, limit = (uint64_t)INT64_MAX + number.negative;
    for (int i = 0; fits && i < number.point; i++)
        size = size * 10 + (i < number.count ? number.digits[i] - '0' : 0);
    fits &= size <= limit;
    size = fits ? size : limit;
    *value = value_of_integer(arena, (int64_t)(number.negative ? -size : size));
    return !fits ? "it is out of the column's range" : whole ? NULL : "it is not a whole number";
}

static const char *to_float(Decimal number, bool single, Arena *arena, Value *value)
{
    double nearest = decimal_to_float(number, single), limit = single ? FLT_MAX : DBL_MAX;
    *value = value_of_float(arena, CLAMP(nearest, -limit, limit));
    if (isinf(nearest))
        return "it is out of the column's range";
    return decimal_equal(decimal_of_float(nearest, single, arena), number) ? NULL
                                                                           : "it would be rounded";
}

static const char *to_special_number(Value text, const Column *to, Arena *arena, Value *value)
{
    double number = spells(text, "Infinity") ? INFINITY : spells(text, "-Infinity") ? -INFINITY : 0;
    if (!number && !spells(text, "NaN"))
        return fail(value, "it is not a number");
    *value = value_of_float(arena, number ? number : NAN);
    if (to->kind == KIND_DECIMAL)
        *value = as_text(KIND_FLOAT, 0, *value, arena);
    if (to->kind >= KIND_FLOAT)
        return NULL;
    *value = number && to->kind == KIND_INTEGER
                 ? value_of_integer(arena, number > 0 ? INT64_MAX : INT64_MIN)
                 : NULL_VALUE;
    return "it is not a finite number";
}

/* In text, the zeros of '007' may well mean something. */
static bool has_leading_zero(Value text)
{
    size_t first = text.data[0] == '-' || text.data[0] == '+';
    return text.size > first + 1 && text.data[first] == '0' &&
           g_ascii_isdigit(text.data[first + 1]);
}

static const char *to_number(Value text, const Column *to, Arena *arena, Value *value)
{
    static const char *const truths[] = {"false", "true", "f", "t",   "no",
                                         "yes",   "n",    "y", "off", "on"};
    for (size_t i = 0; to->kind == KIND_BOOLEAN && i < G_N_ELEMENTS(truths); i++) {
        if (spells(text, truths[i])) {
            *value = value_of_integer(arena, (int64_t)(i % 2));
            return NULL;
        }
    }
    Decimal number;
    if (!decimal_parse(text, arena, &number))
        return to_special_number(text, to, arena, value);
    if (to->kind == KIND_DECIMAL)
        *value = decimal_format(number, arena);
    const char *loss = to->kind == KIND_BOOLEAN   ? to_boolean(number, arena, value)
                       : to->kind == KIND_INTEGER ? to_integer(number, arena, value)
                       : to->kind == KIND_FLOAT   ? to_float(number, to->size == 4, arena, value)
                                                  : NULL;
    return loss ?: has_leading_zero(text) ? "it would lose its leading zeros" : NULL;
}

static const char *to_moment(ValueKind kind, Arena *arena, Value *value)
{
    Moment moment;
    if (!moment_parse(*value, &moment))
        return fail(value, "it is not a date in the form 2024-02-29 23:59:59");
    *value = moment_format(moment, kind, arena);
    return kind == KIND_DATE && moment.time ? "it would lose its time of day"
           : moment.finer                   ? "it would lose digits of its seconds"
                                            : NULL;
}

static const char *to_span(ValueKind kind, Arena *arena, Value *value)
{
    Span span;
    if (!span_parse(*value, &span) || (kind == KIND_TIME && (span.months || span.days)))
        return fail(value, "it is not a time in the form 23:59:59");
    int64_t time = span.time;
    if (kind == KIND_TIME)
        span.time = CLAMP(time, 0, MICROSECONDS_A_DAY);
    *value = span_format(span, arena);
    return time != span.time ? "it is not a time of day"
           : span.finer      ? "it would lose digits of its seconds"
                             : NULL;
}

static const char *to_uuid(bool binary, Arena *arena, Value *value)
{
    const char *at = value->data, *end = at + value->size;
    char *text = arena_alloc(arena, UUID_LENGTH);
    for (unsigned i = 0, nibble = 0; i < UUID_LENGTH; i++) {
        if (i == 8 || i == 13 || i == 18 || i == 23) {
            text[i] = '-';
            at += !binary && at < end && *at == '-';
        } else if (binary) {
            text[i] = "0123456789abcdef"[nibble++ % 2 ? *at++ & 15 : (uint8_t)*at >> 4];
        } else if (at < end && g_ascii_isxdigit(*at)) {
            text[i] = g_ascii_tolower(*at++);
        } else {
            return fail(value, "it is not a UUID");
        }
    }
    *value = value_of(text, UUID_LENGTH);
    return at == end ? NULL : fail(value, "it is not a UUID");
}

static Value uuid_as_bytes(Value text, Arena *arena)
{
    char *bytes = arena_alloc(arena, UUID_BYTES);
    const char *at = text.data;
    for (unsigned i = 0; i < UUID_BYTES; i++, at += 2) {
        at += *at == '-';
        bytes[i] = (char)(g_ascii_xdigit_value(at[0]) * 16 + g_ascii_xdigit_value(at[1]));
    }
    return value_of(bytes, UUID_BYTES);
}

const char *value_cast(ValueKind from, int from_size, const Column *to, Arena *arena, Value *value)
{
    if (from == to->kind)
        return NULL;
    if (!cast_exists(from, to->kind))
        return fail(value, "it is of another kind");
    if (from == KIND_BOOLEAN && kind_is_number(to->kind))
        from = KIND_INTEGER;
    if (from == KIND_INTEGER && (to->kind == KIND_INTEGER || to->kind == KIND_BOOLEAN) &&
        (uint64_t)value_integer(*value) <= 1)
        return NULL;
    if (from == KIND_UUID && to->kind == KIND_BYTES && value->size == UUID_LENGTH &&
        !to_uuid(false, arena, value)) {
        *value = uuid_as_bytes(*value, arena);
        return NULL;
    }
    *value = as_text(from, from_size, *value, arena);
    if (kind_is_number(to->kind))
        return to_number(*value, to, arena, value);
    if (kind_is_moment(to->kind))
        return to_moment(to->kind, arena, value);
    if (is_span(to->kind))
        return to_span(to->kind, arena, value);
    if (to->kind == KIND_UUID)
        return to_uuid(from == KIND_BYTES && value->size == UUID_BYTES, arena, value);
    return to->kind == KIND_JSON ? json_rewrite(*value, JSON_AS_WRITTEN, arena, value) : NULL;
}
