#include "drivers/mysql/binlog/values/scalar.h"

#include <time.h>

enum {
    GROUP_DIGITS = 9, /* a decimal keeps nine digits in four bytes */
    MICROSECOND_BITS = 24,
    CLOCK_BITS = 17,
};

static char *print_digits(char *out, uint64_t number, unsigned count)
{
    for (unsigned i = count; i-- > 0; number /= 10)
        out[i] = (char)('0' + number % 10);
    return out + count;
}

char *print_unsigned(char *out, uint64_t number)
{
    unsigned count = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        count++;
    return print_digits(out, number, count);
}

/* The first bit is set unless the number is negative, in which case all bits are inverted. */
typedef struct {
    Cursor *stored;
    bool started, negative;
} Groups;

static char *print_group(char *out, Groups *groups, unsigned digits)
{
    static const uint8_t sizes[GROUP_DIGITS + 1] = {0, 1, 1, 2, 2, 3, 3, 4, 4, 4};
    if (!digits)
        return out;
    uint64_t group = cursor_be(groups->stored, sizes[digits]),
             top = 1ULL << (8 * sizes[digits] - 1);
    if (!groups->started) {
        groups->negative = !(group & top);
        groups->started = true;
        group ^= top;
    }
    return print_digits(out, groups->negative ? group ^ (2 * top - 1) : group, digits);
}

char *print_decimal(char *out, Cursor *stored, unsigned precision, unsigned scale)
{
    if (scale > precision || precision > DECIMAL_DIGITS_LIMIT) {
        stored->overrun = true;
        return out;
    }
    Groups groups = {.stored = stored};
    unsigned whole = precision - scale;
    char digits[SCALAR_TEXT_LIMIT] = "0", *first = digits;
    char *end = print_group(digits + 1, &groups, whole % GROUP_DIGITS);
    for (unsigned i = 0; i < whole / GROUP_DIGITS; i++)
        end = print_group(end, &groups, GROUP_DIGITS);
    while (first + 1 < end && *first == '0')
        first++;
    if (scale)
        *end++ = '.';
    for (unsigned i = 0; i < scale / GROUP_DIGITS; i++)
        end = print_group(end, &groups, GROUP_DIGITS);
    end = print_group(end, &groups, scale % GROUP_DIGITS);
    if (groups.negative)
        *out++ = '-';
    return mempcpy(out, first, end - first);
}

static int64_t pack_clock(uint64_t hour, uint64_t minute, uint64_t second)
{
    return (int64_t)((hour << 12 | minute << 6 | second) << MICROSECOND_BITS);
}

static int64_t pack_date(uint64_t year, uint64_t month, uint64_t day)
{
    return (int64_t)(((year * 13 + month) << 5 | day) << (CLOCK_BITS + MICROSECOND_BITS));
}

/* A fraction takes a byte for every two digits. */
static const unsigned fraction_units[] = {0, 10000, 100, 1};

static int64_t read_fraction(Cursor *stored, unsigned digits)
{
    unsigned size = (digits + 1) / 2;
    return (int64_t)(cursor_be(stored, size) * fraction_units[size] % (1 << MICROSECOND_BITS));
}

int64_t read_datetime(Cursor *stored, unsigned digits)
{
    int64_t seconds = (int64_t)(cursor_be(stored, 5) % (1ULL << 39) << MICROSECOND_BITS);
    return seconds | read_fraction(stored, digits);
}

/* The very first instant stands for the zero timestamp. */
static int64_t pack_instant(time_t seconds, int64_t microseconds)
{
    struct tm utc;
    if ((!seconds && !microseconds) || !gmtime_r(&seconds, &utc))
        return 0;
    return pack_date(utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday) |
           pack_clock(utc.tm_hour, utc.tm_min, utc.tm_sec) | microseconds;
}

int64_t read_timestamp(Cursor *stored, unsigned digits)
{
    time_t seconds = (time_t)cursor_be(stored, 4);
    return pack_instant(seconds, read_fraction(stored, digits));
}

/* Seconds and fraction are one signed number, with an offset that makes it sort. */
int64_t read_time(Cursor *stored, unsigned digits)
{
    unsigned size = (digits + 1) / 2, bits = 8 * size;
    int64_t number = (int64_t)cursor_be(stored, 3 + size) - (0x800000LL << bits);
    int64_t length = ABS(number);
    int64_t packed =
        length >> bits << MICROSECOND_BITS | length % (1 << bits) * fraction_units[size];
    return number < 0 ? -packed : packed;
}

int64_t read_date(Cursor *stored)
{
    uint64_t date = cursor_le(stored, 3);
    return pack_date(date >> 9, date >> 5 & 15, date & 31);
}

int64_t read_old_datetime(Cursor *stored)
{
    uint64_t digits = cursor_le(stored, 8), date = digits / 1000000;
    return pack_date(date / 10000 % 10000, date / 100 % 100, date % 100) |
           pack_clock(digits / 10000 % 100, digits / 100 % 100, digits % 100);
}

int64_t read_old_timestamp(Cursor *stored)
{
    return pack_instant((time_t)cursor_le(stored, 4), 0);
}

int64_t read_old_time(Cursor *stored)
{
    int64_t number = (int64_t)(cursor_le(stored, 3) ^ 0x800000) - 0x800000, digits = ABS(number);
    int64_t packed = pack_clock(digits / 10000, digits / 100 % 100, digits % 100);
    return number < 0 ? -packed : packed;
}

char *print_date(char *out, int64_t packed)
{
    uint64_t date = (uint64_t)packed >> (CLOCK_BITS + MICROSECOND_BITS);
    out = print_digits(out, (date >> 5) / 13, 4);
    *out++ = '-';
    out = print_digits(out, (date >> 5) % 13, 2);
    *out++ = '-';
    return print_digits(out, date & 31, 2);
}

char *print_time(char *out, int64_t packed, bool padded)
{
    uint64_t length = packed < 0 ? -(uint64_t)packed : (uint64_t)packed;
    uint64_t clock = length >> MICROSECOND_BITS, fraction = length % (1 << MICROSECOND_BITS);
    if (packed < 0)
        *out++ = '-';
    out = print_digits(out, clock >> 12, clock >> 12 < 100 ? 2 : 3);
    *out++ = ':';
    out = print_digits(out, clock >> 6 & 63, 2);
    *out++ = ':';
    out = print_digits(out, clock & 63, 2);
    if (!fraction && !padded)
        return out;
    *out++ = '.';
    out = print_digits(out, fraction, FRACTION_DIGITS);
    while (!padded && out[-1] == '0')
        out--;
    return out;
}

char *print_datetime(char *out, int64_t packed, bool padded)
{
    out = print_date(out, packed);
    *out++ = ' ';
    return print_time(out, packed & ((1LL << (CLOCK_BITS + MICROSECOND_BITS)) - 1), padded);
}

static char *print_hex(char *out, unsigned number, unsigned count)
{
    while (count--)
        *out++ = "0123456789abcdef"[number >> 4 * count & 15];
    return out;
}

char *print_uuid(char *out, const uint8_t *bytes)
{
    for (unsigned i = 0; i < 16; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *out++ = '-';
        out = print_hex(out, bytes[i], 2);
    }
    return out;
}

char *print_inet4(char *out, const uint8_t *bytes)
{
    for (unsigned i = 0; i < 4; i++) {
        out = print_unsigned(out, bytes[i]);
        *out++ = '.';
    }
    return out - 1;
}

/* Unlike inet_ntop, MariaDB shortens even a single zero group. */
char *print_inet6(char *out, const uint8_t *bytes)
{
    unsigned words[8], gap = G_N_ELEMENTS(words), gap_size = 0;
    for (size_t i = 0, run = 0; i < G_N_ELEMENTS(words); i++) {
        words[i] = load_be(bytes + 2 * i, 2);
        run = words[i] ? 0 : run + 1;
        if (run > gap_size) {
            gap = i + 1 - run;
            gap_size = run;
        }
    }
    bool holds_inet4 = gap == 0 && (gap_size == 6 || (gap_size == 5 && words[5] == 0xffff));
    for (unsigned i = 0; i < G_N_ELEMENTS(words); i++) {
        if (i == gap) {
            out = mempcpy(out, "::", i ? 1 : 2);
            i += gap_size - 1;
        } else if (i == 6 && holds_inet4) {
            return print_inet4(out, bytes + 12);
        } else {
            out = print_hex(out, words[i], (g_bit_storage(words[i]) + 3) / 4);
            if (i + 1 < G_N_ELEMENTS(words))
                *out++ = ':';
        }
    }
    return out;
}
