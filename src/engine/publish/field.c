#include "engine/publish/field.h"

#include <math.h>

#include "model/misfit.h"
#include "model/moment.h"

#define UNAVAILABLE "__debezium_unavailable_value"
/* What Debezium takes from PostgreSQL's JDBC driver for infinite timestamps. */
#define LATEST G_GINT64_CONSTANT(9223372036825200000)
#define EARLIEST G_GINT64_CONSTANT(-9223372036832400000)
#define MICROSECONDS_A_MONTH G_GINT64_CONSTANT(2629800000000) /* a twelfth of 365.25 days */

enum {
    SECOND = 1000000,
    MILLISECOND_DIGITS = 3,
};

struct Encoding {
    const char *type, *name;
    /* False, perhaps with a part appended, if there is no such form for the value. */
    bool (*put)(GString *out, const JsonField *field, Value value);
};

void put_integer(GString *out, int64_t number)
{
    char data[NUMBER_SIZE];
    store_be(data, (uint64_t)number ^ (1ULL << 63), NUMBER_SIZE);
    value_append_text(out, KIND_INTEGER, value_of(data, NUMBER_SIZE));
}

static bool put_text(GString *out, G_GNUC_UNUSED const JsonField *field, Value value)
{
    static const char escapes[] = {
        ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    const char *run = value.size ? value.data : "", *end = run + value.size;
    uint8_t seen = 0;
    put_literal(out, "\"");
    for (const char *at = run; at < end; at++) {
        uint8_t byte = *at;
        seen |= byte;
        if (G_LIKELY(byte >= ' ' && byte != '"' && byte != '\\'))
            continue;
        bytes_put(out, run, at - run);
        if (escapes[byte])
            bytes_put(out, (char[]){'\\', escapes[byte]}, 2);
        else
            g_string_append_printf(out, "\\u%04X", byte);
        run = at + 1;
    }
    bytes_put(out, run, end - run);
    put_literal(out, "\"");
    return seen < 0x80 || value_is_utf8(value);
}

void put_quoted(GString *out, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    put_text(out, NULL, value_of_text(valid));
}

static bool put_bytes(GString *out, G_GNUC_UNUSED const JsonField *field, Value value)
{
    g_autofree char *text = g_base64_encode((const guchar *)value.data, value.size);
    put_literal(out, "\"");
    g_string_append(out, text);
    put_literal(out, "\"");
    return true;
}

/* Numbers. */

static bool put_whole(GString *out, const JsonField *field, Value value)
{
    value_append_text(out, field->column->kind, value);
    return true;
}

/* JSON has no numbers for NaN and the infinities, so Debezium's converter quotes them. */
static bool put_numeral(GString *out, G_GNUC_UNUSED const JsonField *field, Value text)
{
    if (!text.size || !g_ascii_isdigit(text.data[text.size - 1]))
        return put_text(out, NULL, text);
    bytes_put(out, text.data, text.size);
    return true;
}

static bool put_float(GString *out, const JsonField *field, Value value)
{
    static const char *const formats[] = {"%.6g", "%.7g", "%.8g", "%.9g"};
    double number = value_float(value);
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    for (size_t i = 0; field->column->size == 4 && isfinite(number) && i < G_N_ELEMENTS(formats);
         i++) {
        g_ascii_formatd(text, sizeof text, formats[i], number);
        if ((float)g_ascii_strtod(text, NULL) == number)
            return put_numeral(out, NULL, value_of_text(text));
    }
    bytes_put(out, "\"", !isfinite(number));
    value_append_text(out, KIND_FLOAT, value);
    bytes_put(out, "\"", !isfinite(number));
    return true;
}

static int scale_of(Value decimal)
{
    const char *point = memchr(decimal.data, '.', decimal.size);
    return point ? (int)(decimal.data + decimal.size - point - 1) : 0;
}

/* The number times ten to the power of `scale`, in two's complement, as Java's BigInteger has it.
 */
static bool put_unscaled(GString *out, Value decimal, int scale)
{
    int padding = scale - scale_of(decimal);
    if (padding < 0 || !decimal.size || !g_ascii_isdigit(decimal.data[decimal.size - 1]))
        return false;
    bool negative = *decimal.data == '-';
    size_t digits = decimal.size + (size_t)padding, count = digits / 9 + 2, used = 0;
    g_autofree uint32_t *limbs = g_new0(uint32_t, count); /* the highest first */
    for (size_t at = negative; at < digits;) {
        uint64_t carry = 0, factor = 1;
        for (; at < digits && factor < 1000000000; at++) {
            char digit = (char)(at < decimal.size ? decimal.data[at] : '0');
            carry = digit == '.' ? carry : carry * 10 + (digit - '0');
            factor *= digit == '.' ? 1 : 10;
        }
        for (size_t i = count, last = count - ++used; i-- > last; carry >>= 32)
            limbs[i] = (uint32_t)(carry += limbs[i] * factor);
    }
    uint64_t carry = negative;
    for (size_t i = count; i-- > 0; carry >>= 32)
        store_be(&limbs[i], carry += negative ? ~limbs[i] : limbs[i], sizeof *limbs);
    const int8_t *first = (int8_t *)limbs, *end = (int8_t *)(limbs + count);
    while (first + 1 < end && first[0] == (first[1] < 0 ? -1 : 0))
        first++;
    return put_bytes(out, NULL, value_of(first, end - first));
}

static bool put_fixed(GString *out, const JsonField *field, Value value)
{
    return put_unscaled(out, value, field->column->scale);
}

static bool put_variable(GString *out, G_GNUC_UNUSED const JsonField *field, Value value)
{
    g_string_append_printf(out, "{\"scale\":%d,\"value\":", scale_of(value));
    return put_unscaled(out, value, scale_of(value)) && g_string_append_c(out, '}');
}

/* Dates and times. */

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

/* Arrays of one dimension, from their text: {1,NULL,"a \"b\""}. */

static bool put_flag(GString *out, G_GNUC_UNUSED const JsonField *field, Value text)
{
    return g_string_append(out, text.size && *text.data == 't' ? "true" : "false");
}

static bool put_array(GString *out, const JsonField *field, Value value)
{
    if (value.size < 2 || *value.data != '{' || value.data[1] == '{')
        return false;
    g_autoptr(GString) item = g_string_new(NULL);
    put_literal(out, "[");
    for (const char *at = value.data + 1, *end = value.data + value.size - 1; at < end;) {
        bool quoted = *at == '"';
        g_string_truncate(item, 0);
        for (at += quoted; at < end && *at != (quoted ? '"' : ','); at++) {
            at += *at == '\\';
            g_string_append_c(item, *at);
        }
        if (!quoted && g_str_equal(item->str, "NULL"))
            put_literal(out, "null");
        else if (!field->element->put(out, field, value_of(item->str, item->len)))
            return false;
        at += quoted + 1;
        bytes_put(out, ",", at < end);
    }
    put_literal(out, "]");
    return true;
}

#define TIME "io.debezium.time."
#define DATA "io.debezium.data."

static const Encoding as_text = {"string", NULL, put_text}, as_bytes = {"bytes", NULL, put_bytes},
                      as_double = {"double", NULL, put_numeral},
                      as_array = {"array", NULL, put_array},
                      as_fixed = {"bytes", "org.apache.kafka.connect.data.Decimal", put_fixed},
                      as_variable = {"struct", DATA "VariableScaleDecimal", put_variable};

#define ENCODING(...)                                                                              \
    ({                                                                                             \
        static const Encoding encoding = {__VA_ARGS__};                                            \
        &encoding;                                                                                 \
    })

static const Encoding *element_encoding(const char *type)
{
    static const struct {
        const char *type;
        Encoding encoding;
    } known[] = {
        {"smallint[]", {"int16", NULL, put_numeral}},
        {"integer[]", {"int32", NULL, put_numeral}},
        {"bigint[]", {"int64", NULL, put_numeral}},
        {"real[]", {"float", NULL, put_numeral}},
        {"double precision[]", {"double", NULL, put_numeral}},
        {"boolean[]", {"boolean", NULL, put_flag}},
    };
    for (size_t i = 0; type && i < G_N_ELEMENTS(known); i++)
        if (g_str_equal(type, known[i].type))
            return &known[i].encoding;
    /* Boxes are set apart by semicolons. */
    return type && g_str_has_suffix(type, "[]") && !g_str_equal(type, "box[]") ? &as_text : NULL;
}

static const Encoding *integer_encoding(const Column *column)
{
    int size = column->size ? column->size + column->is_unsigned : 8;
    return size <= 2   ? ENCODING("int16", NULL, put_whole)
           : size <= 4 ? ENCODING("int32", NULL, put_whole)
                       : ENCODING("int64", NULL, put_whole);
}

static const Encoding *temporal_encoding(const Column *column, const Notation *notation)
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

static const Encoding *choose_encoding(const Column *column, const Notation *notation)
{
    switch (column->kind) {
    case KIND_BOOLEAN:
        return ENCODING("boolean", NULL, put_whole);
    case KIND_INTEGER:
        return integer_encoding(column);
    case KIND_FLOAT:
        return column->size == 4 ? ENCODING("float", NULL, put_float)
                                 : ENCODING("double", NULL, put_float);
    case KIND_BYTES:
        return &as_bytes;
    case KIND_DECIMAL:
        return notation->decimals == DECIMALS_STRING   ? &as_text
               : notation->decimals == DECIMALS_DOUBLE ? &as_double
               : column->scale >= 0                    ? &as_fixed
                                                       : &as_variable;
    case KIND_DATE ... KIND_INTERVAL:
        return temporal_encoding(column, notation);
    case KIND_UUID:
        return ENCODING("string", DATA "Uuid", put_text);
    case KIND_JSON:
        return ENCODING("string", DATA "Json", put_text);
    case KIND_ENUM:
        return ENCODING("string", DATA "Enum", put_text);
    default:
        return &as_text;
    }
}

JsonField field_for(const Column *column, const Notation *notation)
{
    const Encoding *element = column->kind == KIND_NATIVE ? element_encoding(column->type) : NULL;
    return (JsonField){column, element ? &as_array : choose_encoding(column, notation), element};
}

void field_put_schema(GString *out, const JsonField *field)
{
    const Encoding *encoding = field->encoding;
    g_string_append_printf(out, "\"type\":\"%s\"", encoding->type);
    if (field->element)
        g_string_append_printf(out, ",\"items\":{\"type\":\"%s\",\"optional\":true}",
                               field->element->type);
    if (encoding == &as_variable)
        put_literal(out, ",\"fields\":[{\"type\":\"int32\",\"optional\":false,\"field\":\"scale\"},"
                         "{\"type\":\"bytes\",\"optional\":false,\"field\":\"value\"}]");
    if (encoding->name)
        g_string_append_printf(out, ",\"name\":\"%s\",\"version\":1", encoding->name);
    if (encoding == &as_fixed)
        g_string_append_printf(
            out, ",\"parameters\":{\"scale\":\"%d\",\"connect.decimal.precision\":\"%d\"}",
            field->column->scale, field->column->size);
}

static bool put_unavailable(GString *out, const JsonField *field)
{
    Value placeholder = value_of(UNAVAILABLE, sizeof UNAVAILABLE - 1);
    if (field->encoding == &as_bytes)
        return put_bytes(out, NULL, placeholder);
    bytes_put(out, "[", field->element != NULL);
    put_text(out, NULL, placeholder);
    bytes_put(out, "]", field->element != NULL);
    return g_str_equal((field->element ?: field->encoding)->type, "string");
}

bool field_put(GString *out, const JsonField *field, Value value)
{
    if (value.state == VALUE_ABSENT)
        return put_unavailable(out, field);
    if (value.state == VALUE_NULL) {
        put_literal(out, "null");
        return true;
    }
    size_t start = out->len;
    ValueKind kind = field->column->kind;
    Value own = value;
    misfit_unwrap(&kind, &own);
    if (G_LIKELY(own.size == value.size && field->encoding->put(out, field, value)))
        return true;
    out->len = start;
    if (kind < KIND_BYTES) {
        JsonField stray = {.column = &(Column){.kind = kind}};
        (kind == KIND_FLOAT ? put_float : put_whole)(out, &stray, own);
    } else {
        (kind == KIND_BYTES || !value_is_utf8(own) ? put_bytes : put_text)(out, NULL, own);
    }
    return false;
}

const char *const notation_settings[] = {"schemas.enable",      "decimal.handling.mode",
                                         "time.precision.mode", "interval.handling.mode",
                                         "skipped.operations",  NULL};

bool notation_parse(GHashTable *settings, Notation *notation, GError **error)
{
    static const char *const choices[][4] = {
        {"false", "true"},
        {"string", "precise", "double"},
        {"adaptive", "isostring"},
        {"string", "numeric"},
        {"none", "t"},
    };
    /* With schemas the defaults are Debezium's. Without, they are the forms that need none. */
    unsigned chosen[G_N_ELEMENTS(choices)] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(choices); i++) {
        const char *given = settings ? g_hash_table_lookup(settings, notation_settings[i]) : NULL;
        while (given && choices[i][chosen[i]] && !g_str_equal(given, choices[i][chosen[i]]))
            chosen[i]++;
        if (!choices[i][chosen[i]]) {
            g_autofree char *known = g_strjoinv(", ", (char **)choices[i]);
            return error_set(error, ERROR_USAGE, "%s must be one of: %s", notation_settings[i],
                             known);
        }
        chosen[i] = given || (i != 1 && i != 3) ? chosen[i] : chosen[0];
    }
    *notation = (Notation){chosen[0], chosen[1], chosen[2], !chosen[3], chosen[4]};
    return true;
}
