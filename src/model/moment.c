#include "model/moment.h"

enum {
    SECOND = 1000000,
    FRACTION_DIGITS = 6,
    TEXT_SIZE = 112
};

typedef struct {
    const char *at, *end;
} Scan;

static inline bool accept(Scan *scan, const char *text)
{
    size_t size = strlen(text);
    if ((size_t)(scan->end - scan->at) < size || memcmp(scan->at, text, size) != 0)
        return false;
    scan->at += size;
    return true;
}

static inline bool at_digit(const Scan *scan)
{
    return scan->at < scan->end && (unsigned)(*scan->at - '0') < 10;
}

static inline bool take_number(Scan *scan, int least, int most, int *number)
{
    int count = 0;
    for (*number = 0; count < most && at_digit(scan); count++)
        *number = *number * 10 + (*scan->at++ - '0');
    return count >= least;
}

/* What follows the hours. */
static bool take_clock(Scan *scan, int hours, int64_t *time, bool *finer)
{
    int minutes, seconds = 0, fraction = 0;
    if (!accept(scan, ":") || !take_number(scan, 2, 2, &minutes) || minutes > 59)
        return false;
    bool has_seconds = accept(scan, ":");
    if (has_seconds && (!take_number(scan, 2, 2, &seconds) || seconds > 59))
        return false;
    if (has_seconds && accept(scan, ".")) {
        for (int i = 0; i < FRACTION_DIGITS; i++)
            fraction = fraction * 10 + (at_digit(scan) ? *scan->at++ - '0' : 0);
        while (at_digit(scan))
            *finer |= *scan->at++ != '0';
    }
    *time = (((int64_t)hours * 60 + minutes) * 60 + seconds) * SECOND + fraction;
    return true;
}

static int days_in_month(int year, int month)
{
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    year += year < 0;
    return days[month - 1] + (month == 2 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

bool moment_mend(Moment *moment)
{
    if (moment->infinite)
        return true;
    Moment was = *moment;
    moment->year = moment->year ?: 1;
    moment->month = CLAMP(moment->month, 1, 12);
    moment->day = CLAMP(moment->day, 1, days_in_month(moment->year, moment->month));
    return was.year && was.month == moment->month && was.day == moment->day;
}

static void step_day(Moment *moment, int step)
{
    moment->time -= step * MICROSECONDS_A_DAY;
    moment->day += step;
    if (moment->day >= 1 && moment->day <= days_in_month(moment->year, moment->month))
        return;
    moment->month += step;
    if (moment->month < 1 || moment->month > 12) {
        moment->month -= 12 * step;
        moment->year = moment->year + step ?: step;
    }
    moment->day = step > 0 ? 1 : days_in_month(moment->year, moment->month);
}

static bool take_zone(Scan *scan, Moment *moment)
{
    moment->zoned = accept(scan, "Z") || accept(scan, " UTC");
    int sign = moment->zoned                             ? 0
               : accept(scan, "+") || accept(scan, " +") ? 1
               : accept(scan, "-") || accept(scan, " -") ? -1
                                                         : 0;
    int hours, minutes = 0;
    if (!sign)
        return true;
    if (!take_number(scan, 2, 2, &hours) ||
        ((accept(scan, ":") || at_digit(scan)) && !take_number(scan, 2, 2, &minutes)))
        return false;
    moment->zoned = true;
    moment->time -= (int64_t)sign * (hours * 60 + minutes) * 60 * SECOND;
    return hours < 24 && minutes < 60;
}

bool moment_parse(Value text, Moment *moment)
{
    Scan scan = {text.data, text.data + text.size};
    *moment = (Moment){0};
    if (!at_digit(&scan)) {
        moment->infinite = accept(&scan, "-") ? -1 : 1;
        return accept(&scan, "infinity") && scan.at == scan.end;
    }
    bool before_christ = text.size > 3 && memcmp(scan.end - 3, " BC", 3) == 0;
    scan.end -= before_christ ? 3 : 0;
    if (!take_number(&scan, 4, 7, &moment->year) || !accept(&scan, "-") ||
        !take_number(&scan, 2, 2, &moment->month) || !accept(&scan, "-") ||
        !take_number(&scan, 2, 2, &moment->day))
        return false;
    moment->year *= before_christ ? -1 : 1;
    int hours;
    if ((accept(&scan, " ") || accept(&scan, "T")) &&
        (!take_number(&scan, 2, 2, &hours) ||
         !take_clock(&scan, hours, &moment->time, &moment->finer) ||
         moment->time > MICROSECONDS_A_DAY || !take_zone(&scan, moment)))
        return false;
    if (moment->time < 0 || moment->time >= MICROSECONDS_A_DAY) {
        if (!moment_mend(moment))
            return false;
        step_day(moment, moment->time < 0 ? -1 : 1);
    }
    return scan.at == scan.end;
}

static char *put_number(char *to, uint64_t number, int width)
{
    for (uint64_t rest = number, digits = 1; (rest /= 10);)
        if (++digits > (uint64_t)width)
            width++;
    for (int i = width; i-- > 0; number /= 10)
        to[i] = (char)('0' + number % 10);
    return to + width;
}

static char *put_clock(char *to, uint64_t time)
{
    uint64_t seconds = time / SECOND;
    to = put_number(to, seconds / 3600, 2);
    to = put_number(g_stpcpy(to, ":"), seconds / 60 % 60, 2);
    to = put_number(g_stpcpy(to, ":"), seconds % 60, 2);
    if (time % SECOND)
        for (to = put_number(g_stpcpy(to, "."), time % SECOND, FRACTION_DIGITS); to[-1] == '0';)
            to--;
    return to;
}

Value moment_format(Moment moment, ValueKind kind, Arena *arena)
{
    char text[TEXT_SIZE], *to = text;
    if (moment.infinite) {
        to = g_stpcpy(to, moment.infinite > 0 ? "infinity" : "-infinity");
    } else {
        to = put_number(to, ABS(moment.year), 4);
        to = put_number(g_stpcpy(to, "-"), moment.month, 2);
        to = put_number(g_stpcpy(to, "-"), moment.day, 2);
        if (kind != KIND_DATE)
            to = put_clock(g_stpcpy(to, " "), moment.time);
        if (moment.year < 0)
            to = g_stpcpy(to, " BC");
    }
    return value_copy(arena, value_of(text, to - text));
}

int moment_compare(const Moment *a, const Moment *b)
{
    int order = a->infinite - b->infinite ?: a->year - b->year ?: a->month - b->month;
    return order ?: a->day - b->day ?: (a->time > b->time) - (a->time < b->time);
}

bool span_parse(Value text, Span *span)
{
    Scan scan = {text.data, text.data + text.size};
    *span = (Span){0};
    do {
        int64_t sign = accept(&scan, "-") ? -1 : 1;
        int number;
        if (sign > 0)
            accept(&scan, "+");
        if (!take_number(&scan, 1, 9, &number))
            return false;
        if (accept(&scan, " year")) {
            span->months += sign * number * 12;
        } else if (accept(&scan, " month") || accept(&scan, " mon")) {
            span->months += sign * number;
        } else if (accept(&scan, " day")) {
            span->days += sign * number;
        } else {
            bool ok = take_clock(&scan, number, &span->time, &span->finer);
            span->time *= sign;
            return ok && scan.at == scan.end;
        }
        accept(&scan, "s");
    } while (accept(&scan, " ") && ABS(span->months) + ABS(span->days) < G_MAXINT32);
    return scan.at == scan.end;
}

Value span_format(Span span, Arena *arena)
{
    static const char *const units[] = {" year", " mon", " day", NULL};
    const int64_t parts[] = {span.months / 12, span.months % 12, span.days, span.time};
    char text[TEXT_SIZE], *to = text;
    bool after_negative = false;
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (!parts[i] && (units[i] || to != text))
            continue;
        to = g_stpcpy(to, to == text ? "" : " ");
        to = g_stpcpy(to, parts[i] < 0 ? "-" : after_negative ? "+" : "");
        if (units[i])
            to = g_stpcpy(g_stpcpy(put_number(to, ABS(parts[i]), 1), units[i]),
                          parts[i] == 1 ? "" : "s");
        else
            to = put_clock(to, ABS(parts[i]));
        after_negative = parts[i] < 0;
    }
    return value_copy(arena, value_of(text, to - text));
}

bool time_truncate(int64_t *time, int scale)
{
    int64_t unit = 1;
    for (int digits = scale; digits >= 0 && digits < FRACTION_DIGITS; digits++)
        unit *= 10;
    int64_t rest = *time % unit;
    *time -= rest;
    return !rest;
}
