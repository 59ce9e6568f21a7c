/* Dates, times and intervals, as Debezium writes them. */
#include "engine/publish/encoding.h"
#include "model/moment.h"

#define TIME "io.debezium.time."
/* What Debezium takes from PostgreSQL's JDBC driver for infinite timestamps. */
#define LATEST G_GINT64_CONSTANT(9223372036825200000)
#define EARLIEST G_GINT64_CONSTANT(-9223372036832400000)
#define MICROSECONDS_A_MONTH G_GINT64_CONSTANT(2629800000000) /* a twelfth of 365.25 days */

enum {
    SECOND = 1000000,
    MILLISECOND_DIGITS = 3,
};

static bool read_moment(Value value, Moment *moment)
{
    return moment_parse(value, moment) && !moment->finer && moment_mend(moment);
}

/* Since 1970. Years are counted from March, in eras of 400. */
static int64_t days_of(const Moment *moment)
{
    int64_t year = moment->year + (moment->year < 0) - (moment->month <= 2);
    int64_t era = (year >= 0 ? year : year - 399) / 400;
    int64_t years = year - era * 400;
    int days = (153 * ((moment->month + 9) % 12) + 2) / 5 + moment->day - 1;
    return era * 146097 + years * 365 + years / 4 - years / 100 + days - 719468;
}

static bool put_days(GString *out, G_GNUC_UNUSED const JsonField *field, Value value)
{
    Moment moment;
    if (!read_moment(value, &moment) || moment.infinite)
        return false;
    put_integer(out, days_of(&moment));
    return true;
}

static bool is_coarse(const Column *column)
{
    return column->kind != KIND_INTERVAL && column->scale >= 0 &&
           column->scale <= MILLISECOND_DIGITS;
}

/* Appends `count` periods and `time`, both in microseconds, in the column's unit. */
static bool put_elapsed(GString *out, const JsonField *field, int64_t count, int64_t period,
                        int64_t time)
{
    int64_t unit = is_coarse(field->column) ? 1000 : 1, total;
    if (time % unit || __builtin_mul_overflow(count, period / unit, &total) ||
        __builtin_add_overflow(total, time / unit, &total))
        return false;
    put_integer(out, total);
    return true;
}

static bool put_timestamp(GString *out, const JsonField *field, Value value)
{
    Moment moment;
    if (!read_moment(value, &moment))
        return false;
    if (!moment.infinite)
        return put_elapsed(out, field, days_of(&moment), MICROSECONDS_A_DAY, moment.time);
    put_integer(out, moment.infinite > 0 ? LATEST : EARLIEST);
    return true;
}

static bool put_span(GString *out, const JsonField *field, Value value)
{
    Span span;
    int64_t time;
    return span_parse(value, &span) && !span.finer &&
           !__builtin_mul_overflow(span.days, MICROSECONDS_A_DAY, &time) &&
           !__builtin_add_overflow(time, span.time, &time) &&
           put_elapsed(out, field, span.months, MICROSECONDS_A_MONTH, time);
}

/* Infinities and dates that do not exist keep their own spelling. */
static bool put_iso(GString *out, const JsonField *field, Value value)
{
    Moment moment;
    size_t start = out->len;
    if (field->column->kind != KIND_TIME) {
        const char *hyphen = memchr(value.data, '-', value.size);
        if (!hyphen || !read_moment(value, &moment) || moment.infinite || moment.zoned)
            return put_text(out, NULL, value);
        bool early = moment.year < 0;
        if (early || moment.year > 9999) {
            g_string_append_printf(out, moment.year == -1 ? "\"%04d" : "\"%+05d",
                                   moment.year + early);
            start = out->len;
            value =
                value_of(hyphen, value.data + value.size - hyphen - (early ? strlen(" BC") : 0));
            bytes_put(out, value.data, value.size);
            value.size = 0;
        }
    }
    bytes_put(out, "\"", value.size != 0);
    bytes_put(out, value.data, value.size);
    char *space = memchr(out->str + start, ' ', out->len - start);
    if (space)
        *space = 'T';
    put_literal(out, "Z\"");
    return true;
}

static bool put_period(GString *out, G_GNUC_UNUSED const JsonField *field, Value value)
{
    Span span;
    if (!span_parse(value, &span) || span.finer)
        return put_text(out, NULL, value);
    long long minutes = span.time / SECOND / 60, rest = llabs(span.time % (60LL * SECOND));
    g_string_append_printf(out, "\"P%lldY%lldM%lldDT%lldH%lldM%s%lld.%06lld",
                           (long long)span.months / 12, (long long)span.months % 12,
                           (long long)span.days, minutes / 60, minutes % 60,
                           span.time < 0 && rest ? "-" : "", rest / SECOND, rest % SECOND);
    while (out->str[out->len - 1] == '0')
        out->len--;
    out->len -= out->str[out->len - 1] == '.';
    put_literal(out, "S\"");
    return true;
}

const Encoding *temporal_encoding(const Column *column, const Notation *notation)
{
    bool iso = notation->iso_times, coarse = is_coarse(column);
    switch (column->kind) {
    case KIND_DATE:
        return iso ? ENCODING("string", TIME "IsoDate", put_iso)
                   : ENCODING("int32", TIME "Date", put_days);
    case KIND_TIME:
        return iso      ? ENCODING("string", TIME "IsoTime", put_iso)
               : coarse ? ENCODING("int32", TIME "Time", put_span)
                        : ENCODING("int64", TIME "MicroTime", put_span);
    case KIND_TIMESTAMP:
        return iso      ? ENCODING("string", TIME "IsoTimestamp", put_iso)
               : coarse ? ENCODING("int64", TIME "Timestamp", put_timestamp)
                        : ENCODING("int64", TIME "MicroTimestamp", put_timestamp);
    case KIND_INSTANT:
        return ENCODING("string", TIME "ZonedTimestamp", put_iso);
    default:
        if (column->type && g_str_has_prefix(column->type, "time")) /* it may pass 24 hours */
            return ENCODING("int64", TIME "MicroTime", put_span);
        return notation->iso_intervals ? ENCODING("string", TIME "Interval", put_period)
                                       : ENCODING("int64", TIME "MicroDuration", put_span);
    }
}
