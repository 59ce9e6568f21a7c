#include "drivers/oracle/values.h"

#include <math.h>

#include "drivers/oracle/types.h"
#include "model/decimal.h"
#include "model/moment.h"

enum {
    SECOND = 1000000,
    MICRO_DIGITS = 6,
    TEXT_SIZE = 64
};

static bool copy_text(Value value, char text[TEXT_SIZE])
{
    if (value.size >= TEXT_SIZE || memchr(value.data, 0, value.size))
        return false;
    *(char *)mempcpy(text, value.data, value.size) = '\0';
    return true;
}

static bool parse_integer(Arena *arena, Value *value)
{
    char text[TEXT_SIZE];
    gint64 number;
    if (!copy_text(*value, text) ||
        !g_ascii_string_to_signed(text, 10, G_MININT64, G_MAXINT64, &number, NULL))
        return false;
    *value = value_of_integer(arena, number);
    return true;
}

static bool parse_float(const Column *column, Arena *arena, Value *value)
{
    char text[TEXT_SIZE], *end;
    if (!copy_text(*value, text))
        return false;
    double number = g_ascii_strtod(text, &end);
    *value = value_of_float(arena, column->size == 4 ? (float)number : number);
    return end != text && !*end;
}

/* Oracle keeps no trailing zeros, so a value has the column's scale, or else the least. */
static bool parse_decimal(const Column *column, Arena *arena, Value *value)
{
    Decimal number;
    if (!decimal_parse(*value, arena, &number))
        return false;
    number.scale = MAX(MAX(number.count - number.point, column->scale), 0);
    *value = decimal_format(number, arena);
    return true;
}

/* Puts the fraction of `original` in the place of the six digits that `canonical` has. */
static Value with_fraction(Value canonical, const char *original, Arena *arena)
{
    const char *digits = strchr(original, '.'),
               *point = memchr(canonical.data, '.', canonical.size);
    size_t count = 1 + strspn(digits + 1, "0123456789"), head = point - canonical.data;
    while (digits[count - 1] == '0')
        count--;
    size_t tail = canonical.size - head - 1 - MICRO_DIGITS;
    char *text = arena_alloc(arena, head + count + tail);
    memcpy(mempcpy(mempcpy(text, canonical.data, head), digits, count), point + 1 + MICRO_DIGITS,
           tail);
    return value_of(text, head + count + tail);
}

static bool parse_moment(const Column *column, Arena *arena, Value *value)
{
    char text[TEXT_SIZE + sizeof " BC"];
    if (!copy_text(*value, text))
        return false;
    char *start = text + (*text == ' ' || *text == '-');
    if (*text == '-')
        g_strlcat(text, " BC", sizeof text);
    Moment moment;
    if (!moment_parse(value_of_text(start), &moment) || moment.infinite ||
        (column->kind == KIND_DATE && moment.time))
        return false;
    moment.time += moment.finer ? 1 - moment.time % SECOND : 0;
    *value = moment_format(moment, column->kind, arena);
    if (moment.finer)
        *value = with_fraction(*value, text, arena);
    return true;
}

/* +01-02, or -03 04:05:06.700000. The sign is of the whole. */
static bool parse_interval(Arena *arena, Value *value)
{
    char text[TEXT_SIZE], *rest;
    if (!copy_text(*value, text))
        return false;
    const char *start = text + (*text == '+' || *text == '-');
    int64_t sign = *text == '-' ? -1 : 1, leading = g_ascii_strtoll(start, &rest, 10);
    gint64 months;
    Span span = {0};
    if (!g_ascii_isdigit(*start) || leading > G_MAXINT32)
        return false;
    if (*rest == '-' && g_ascii_string_to_signed(rest + 1, 10, 0, 11, &months, NULL)) {
        span.months = sign * (leading * 12 + months);
    } else if (*rest == ' ' && g_ascii_isdigit(rest[1]) && !strchr(rest + 1, ' ') &&
               span_parse(value_of_text(rest + 1), &span)) {
        span.time = sign * (span.time + (span.finer ? 1 - span.time % SECOND : 0));
        span.days = sign * leading;
    } else {
        return false;
    }
    *value = span_format(span, arena);
    if (span.finer)
        *value = with_fraction(*value, text, arena);
    return true;
}

bool oracle_value_parse(const Column *column, Arena *arena, Value *value)
{
    switch (column->kind) {
    case KIND_BOOLEAN:
    case KIND_INTEGER:
        return parse_integer(arena, value);
    case KIND_FLOAT:
        return parse_float(column, arena, value);
    case KIND_DECIMAL:
        return parse_decimal(column, arena, value);
    case KIND_DATE:
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
        return parse_moment(column, arena, value);
    case KIND_INTERVAL:
        return oracle_family(column) == ORACLE_VARCHAR || parse_interval(arena, value);
    default:
        return true;
    }
}

static void print_float(GString *text, double number)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append(text, isnan(number)   ? "NaN"
                          : isinf(number) ? (number < 0 ? "-INF" : "INF")
                                          : g_ascii_dtostr(digits, sizeof digits, number));
}

static void print_moment(GString *text, const Column *column, Value value)
{
    bool before_christ = value.size > 3 && !memcmp(value.data + value.size - 3, " BC", 3);
    g_string_append(text, before_christ ? "-" : "");
    g_string_append_len(text, value.data, value.size - (before_christ ? 3 : 0));
    if (column->kind == KIND_DATE)
        g_string_append(text, " 00:00:00");
    if (oracle_family(column) != ORACLE_DATE && !strchr(text->str, '.'))
        g_string_append(text, ".0");
    if (oracle_family(column) == ORACLE_TIMESTAMP_ZONED ||
        oracle_family(column) == ORACLE_TIMESTAMP_LOCAL)
        g_string_append(text, " +00:00");
}

static void print_interval(GString *text, const Column *column, Value value)
{
    Span span = {0};
    span_parse(value, &span);
    g_string_append_c(text, span.months < 0 || span.days < 0 || span.time < 0 ? '-' : '+');
    int64_t seconds = ABS(span.time) / SECOND;
    const char *point = memchr(value.data, '.', value.size);
    if (oracle_family(column) == ORACLE_YEARS)
        g_string_append_printf(text, "%" G_GINT64_FORMAT "-%d", ABS(span.months) / 12,
                               (int)(ABS(span.months) % 12));
    else
        g_string_append_printf(text, "%" G_GINT64_FORMAT " %02d:%02d:%02d%.*s", ABS(span.days),
                               (int)(seconds / 3600), (int)(seconds / 60 % 60), (int)(seconds % 60),
                               point ? (int)(value.data + value.size - point) : 0, point ?: "");
}

Value oracle_value_print(const Column *column, Arena *arena, Value value)
{
    if (column->kind > KIND_FLOAT && oracle_family(column) < ORACLE_DATE)
        return value;
    g_autoptr(GString) text = g_string_sized_new(TEXT_SIZE);
    if (column->kind == KIND_FLOAT)
        print_float(text, value_float(value));
    else if (column->kind < KIND_FLOAT)
        g_string_append_printf(text, "%" G_GINT64_FORMAT, value_integer(value));
    else if (column->kind == KIND_INTERVAL)
        print_interval(text, column, value);
    else
        print_moment(text, column, value);
    return value_copy(arena, value_of(text->str, text->len));
}
