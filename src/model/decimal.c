#include "model/decimal.h"

enum {
    EXPONENT_LIMIT = 131072,
    TEXT_LIMIT = 1 << 20,
    DOUBLE_DIGITS = 17
};

Decimal decimal_trimmed(Decimal number)
{
    for (; number.count && *number.digits == '0'; number.count--, number.point--)
        number.digits++;
    while (number.count && number.digits[number.count - 1] == '0')
        number.count--;
    return number.count ? number : (Decimal){.digits = "", .scale = number.scale};
}

static bool parse_exponent(const char *at, const char *end, int *exponent)
{
    bool negative = at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    if (at == end)
        return false;
    for (; at < end; at++)
        if (!g_ascii_isdigit(*at) || (*exponent = *exponent * 10 + (*at - '0')) > EXPONENT_LIMIT)
            return false;
    *exponent = negative ? -*exponent : *exponent;
    return true;
}

bool decimal_parse(Value text, Arena *arena, Decimal *decimal)
{
    if (!text.size || text.size > TEXT_LIMIT)
        return false;
    const char *at = text.data, *end = at + text.size;
    char *digits = arena_alloc(arena, text.size);
    *decimal = (Decimal){.negative = *at == '-', .digits = digits, .point = -1};
    for (at += *at == '-' || *at == '+'; at < end; at++) {
        if (g_ascii_isdigit(*at))
            digits[decimal->count++] = *at;
        else if (*at == '.' && decimal->point < 0)
            decimal->point = decimal->count;
        else
            break;
    }
    int exponent = 0;
    if (!decimal->count ||
        (at < end && ((*at | 0x20) != 'e' || !parse_exponent(at + 1, end, &exponent))))
        return false;
    decimal->point = (decimal->point < 0 ? decimal->count : decimal->point) + exponent;
    decimal->scale = MAX(decimal->count - decimal->point, 0);
    *decimal = decimal_trimmed(*decimal);
    return true;
}

Decimal decimal_of_float(double number, bool single, Arena *arena)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE], format[8];
    for (int digits = single ? 6 : 15; digits <= DOUBLE_DIGITS; digits++) {
        g_snprintf(format, sizeof format, "%%.%dg", digits);
        double back = g_ascii_strtod(g_ascii_formatd(text, sizeof text, format, number), NULL);
        if ((single ? (float)back : back) == number)
            break;
    }
    Decimal decimal = {0};
    decimal_parse(value_of_text(text), arena, &decimal);
    return decimal;
}

double decimal_to_float(Decimal decimal, bool single)
{
    g_autofree char *text = g_strdup_printf("%s0.%.*se%d", decimal.negative ? "-" : "",
                                            decimal.count, decimal.digits, decimal.point);
    double number = g_ascii_strtod(text, NULL);
    return single ? (float)number : number;
}

bool decimal_equal(Decimal a, Decimal b)
{
    return a.negative == b.negative && a.count == b.count && a.point == b.point &&
           memcmp(a.digits, b.digits, a.count) == 0;
}

bool decimal_round(Decimal *decimal, int scale, Arena *arena)
{
    int kept = decimal->point + scale;
    decimal->scale = scale;
    if (decimal->count <= kept || !decimal->count)
        return true;
    bool up = kept >= 0 && decimal->digits[kept] >= '5';
    kept = MAX(kept, 0);
    char *digits = arena_alloc(arena, kept + 1);
    digits[0] = '0';
    memcpy(digits + 1, decimal->digits, kept);
    for (int i = kept; up && ++digits[i] > '9'; i--)
        digits[i] = '0';
    *decimal =
        decimal_trimmed((Decimal){decimal->negative, digits, kept + 1, decimal->point + 1, scale});
    return false;
}

Value decimal_format(Decimal decimal, Arena *arena)
{
    int whole = MAX(decimal.point, 1);
    char *text = arena_alloc(arena, whole + decimal.scale + 2), *to = text;
    if (decimal.negative)
        *to++ = '-';
    for (int i = decimal.point - whole; i < decimal.point + decimal.scale; i++) {
        if (i == decimal.point)
            *to++ = '.';
        *to++ = (char)(i >= 0 && i < decimal.count ? decimal.digits[i] : '0');
    }
    return value_of(text, to - text);
}
