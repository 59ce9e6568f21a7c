#include "model/decimal_math.h"

/* The digit that counts ten to the power of `place`. */
static int digit_at(Decimal number, int place)
{
    int index = number.point - 1 - place;
    return index >= 0 && index < number.count ? number.digits[index] - '0' : 0;
}

static int compare_sizes(Decimal a, Decimal b)
{
    if (!a.count || !b.count)
        return a.count - b.count;
    return a.point - b.point ?: memcmp(a.digits, b.digits, MIN(a.count, b.count)) ?: a.count - b.count;
}

int decimal_compare(Decimal a, Decimal b)
{
    if (a.negative != b.negative)
        return a.negative ? -1 : 1;
    return a.negative ? compare_sizes(b, a) : compare_sizes(a, b);
}

Decimal decimal_negate(Decimal a)
{
    a.negative = a.count && !a.negative;
    return a;
}

Decimal decimal_add(Decimal a, Decimal b, Arena *arena)
{
    if (compare_sizes(a, b) < 0)
        return decimal_add(b, a, arena);
    int point = MAX(a.point, b.point) + 1, sign = a.negative == b.negative ? 1 : -1;
    int count = point - MIN(a.point - a.count, b.point - b.count);
    char *digits = arena_alloc(arena, count);
    for (int i = count - 1, carry = 0; i >= 0; i--) {
        int sum = digit_at(a, point - 1 - i) + sign * digit_at(b, point - 1 - i) + carry;
        carry = sum < 0 ? -1 : sum / 10;
        digits[i] = (char)('0' + sum - 10 * carry);
    }
    return decimal_trimmed((Decimal){a.negative, digits, count, point, MAX(a.scale, b.scale)});
}

Decimal decimal_multiply(Decimal a, Decimal b, Arena *arena)
{
    int count = a.count + b.count;
    char *digits = arena_alloc(arena, count);
    for (int i = 0; i < count; i++)
        digits[i] = '0';
    for (int i = a.count - 1; i >= 0; i--) {
        int carry = 0;
        for (int j = b.count - 1; j >= 0; j--, carry /= 10) {
            carry += (a.digits[i] - '0') * (b.digits[j] - '0') + digits[i + j + 1] - '0';
            digits[i + j + 1] = (char)('0' + carry % 10);
        }
        digits[i] = (char)('0' + carry);
    }
    return decimal_trimmed(
        (Decimal){a.negative != b.negative, digits, count, a.point + b.point, a.scale + b.scale});
}

/* Both have `width` digits, as numbers from 0 to 9. */
static void subtract_digits(char *from, const char *amount, int width)
{
    for (int i = width - 1, borrow = 0; i >= 0; i--) {
        int difference = from[i] - amount[i] - borrow;
        borrow = difference < 0;
        from[i] = (char)(difference + 10 * borrow);
    }
}

/* Long division of a's digits, followed by zeros, by b's. */
Decimal decimal_divide(Decimal a, Decimal b, int scale, Arena *arena)
{
    int point = a.point - b.point + b.count, count = MAX(point + scale, 0), width = b.count + 1;
    char *digits = arena_alloc(arena, count), *divisor = arena_alloc(arena, width);
    char *rest = memset(arena_alloc(arena, width), 0, width);
    for (int i = 0; i < width; i++)
        divisor[i] = (char)digit_at(b, b.point - i);
    for (int i = 0; i < count; i++) {
        memmove(rest, rest + 1, width - 1);
        rest[width - 1] = (char)digit_at(a, a.point - 1 - i);
        for (digits[i] = '0'; memcmp(rest, divisor, width) >= 0; digits[i]++)
            subtract_digits(rest, divisor, width);
    }
    return decimal_trimmed((Decimal){a.negative != b.negative, digits, count, point, scale});
}
