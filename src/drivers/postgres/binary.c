#include "drivers/postgres/binary.h"

#include <math.h>

#include "drivers/postgres/types.h"
#include "model/moment.h"

enum {
    GROUP_DIGITS = 4, /* a numeric is in base 10,000 */
    NUMERIC_DIGIT_LIMIT = 1000,
    NUMERIC_NEGATIVE = 0x4000,
    UUID_BYTES = 16,
    UUID_TEXT = 36,
    DATE_TEXT = 10,
    TIME_TEXT = 8,
    DAYS_TO_2000 = 730120, /* in GLib's count */
};

static bool put_number(GString *out, uint64_t number, size_t width)
{
    char *to = bytes_extend(out, 4 + width);
    store_be(to, width, 4);
    store_be(to + 4, number, width);
    return true;
}

static bool encode_bool(GString *out, Value value)
{
    return put_number(out, value_integer(value) != 0, 1);
}

static bool encode_int2(GString *out, Value value)
{
    int64_t number = value_integer(value);
    return number == (int16_t)number && put_number(out, number, 2);
}

static bool encode_int4(GString *out, Value value)
{
    int64_t number = value_integer(value);
    return number == (int32_t)number && put_number(out, number, 4);
}

static bool encode_int8(GString *out, Value value)
{
    return put_number(out, value_integer(value), 8);
}

static bool encode_float4(GString *out, Value value)
{
    double number = value_float(value);
    float single = (float)number;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    return (single == number || isnan(number)) && put_number(out, bits, 4);
}

/* The server checks text's encoding and length, JSON and labels just as it does in text format. */
static bool encode_as_is(GString *out, Value value)
{
    char *to = bytes_extend(out, 4 + (size_t)value.size);
    store_be(to, value.size, 4);
    if (value.size)
        memcpy(to + 4, value.data, value.size);
    return true;
}

static bool encode_jsonb(GString *out, Value value)
{
    bytes_put_be(out, value.size + 1, 4);
    bytes_put_be(out, 1, 1); /* the format's version */
    bytes_put(out, value.data, value.size);
    return true;
}

static bool encode_uuid(GString *out, Value value)
{
    if (value.size != UUID_TEXT)
        return false;
    bytes_put_be(out, UUID_BYTES, 4);
    char *to = bytes_extend(out, UUID_BYTES);
    const char *at = value.data;
    for (int i = 0; i < UUID_BYTES; i++, at += 2) {
        if (i >= 4 && i <= 10 && i % 2 == 0 && *at++ != '-')
            return false;
        int high = g_ascii_xdigit_value(at[0]), low = g_ascii_xdigit_value(at[1]);
        if (high < 0 || low < 0)
            return false;
        to[i] = (char)(high << 4 | low);
    }
    return true;
}

/* -1 unless all are digits. */
static int read_digits(const char *text, size_t count)
{
    int number = 0;
    for (size_t i = 0; i < count; i++) {
        if ((unsigned)(text[i] - '0') > 9)
            return -1;
        number = number * 10 + (text[i] - '0');
    }
    return number;
}

static int scale_up(int number, size_t digits, size_t wanted)
{
    for (; digits < wanted; digits++)
        number *= 10;
    return number;
}

/* Groups of four digits, counted from the point. The server strips groups of zeros. */
static bool encode_numeric(GString *out, Value value)
{
    bool negative = value.size && *value.data == '-';
    const char *at = value.data + negative, *end = value.data + value.size;
    const char *point = memchr(at, '.', end - at) ?: end;
    size_t whole = point - at, scale = point < end ? (size_t)(end - point - 1) : 0;
    if (!whole || value.size > NUMERIC_DIGIT_LIMIT)
        return false;
    size_t before = (whole + GROUP_DIGITS - 1) / GROUP_DIGITS;
    size_t groups = before + (scale + GROUP_DIGITS - 1) / GROUP_DIGITS;
    char *to = bytes_extend(out, 12 + 2 * groups);
    store_be(to, 8 + 2 * groups, 4);
    store_be(to + 4, groups, 2);
    store_be(to + 6, before - 1, 2);
    store_be(to + 8, negative ? NUMERIC_NEGATIVE : 0, 2);
    store_be(to + 10, scale, 2);
    for (size_t i = 0; i < groups; i++) {
        at += i == before;
        size_t count = i ? MIN(GROUP_DIGITS, (size_t)(end - at)) : (whole - 1) % GROUP_DIGITS + 1;
        int group = read_digits(at, count);
        if (group < 0)
            return false;
        store_be(to + 12 + 2 * i, i ? scale_up(group, count, GROUP_DIGITS) : group, 2);
        at += count;
    }
    return true;
}

/* Days since 2000, from the ten bytes of a date in the years 1 to 9999. */
static bool read_date(const char *text, int64_t *days)
{
    int year = read_digits(text, 4), month = read_digits(text + 5, 2),
        day = read_digits(text + 8, 2);
    if (text[4] != '-' || text[7] != '-' || year < 0 || month < 0 || day < 0 ||
        !g_date_valid_dmy(day, month, year))
        return false;
    GDate date;
    g_date_clear(&date, 1);
    g_date_set_dmy(&date, day, month, year);
    *days = (int64_t)g_date_get_julian(&date) - DAYS_TO_2000;
    return true;
}

static bool read_time(const char *text, size_t size, int64_t *microseconds)
{
    size_t digits = size > TIME_TEXT ? size - TIME_TEXT - 1 : 0;
    if (size < TIME_TEXT || digits > MICROSECOND_DIGITS || text[2] != ':' || text[5] != ':' ||
        (size > TIME_TEXT && text[TIME_TEXT] != '.'))
        return false;
    unsigned hour = read_digits(text, 2), minute = read_digits(text + 3, 2),
             second = read_digits(text + 6, 2);
    int fraction = read_digits(text + size - digits, digits);
    *microseconds = (int64_t)((hour * 60 + minute) * 60 + second) * G_USEC_PER_SEC +
                    scale_up(fraction, digits, MICROSECOND_DIGITS);
    return hour < 24 && minute < 60 && second < 60 && fraction >= 0;
}

static bool encode_date(GString *out, Value value)
{
    int64_t days;
    return value.size == DATE_TEXT && read_date(value.data, &days) && put_number(out, days, 4);
}

static bool encode_time(GString *out, Value value)
{
    int64_t time;
    return read_time(value.data, value.size, &time) && put_number(out, time, 8);
}

static bool encode_timestamp(GString *out, Value value)
{
    int64_t days, time;
    return value.size > DATE_TEXT && value.data[DATE_TEXT] == ' ' && read_date(value.data, &days) &&
           read_time(value.data + DATE_TEXT + 1, value.size - DATE_TEXT - 1, &time) &&
           put_number(out, days * MICROSECONDS_A_DAY + time, 8);
}

PgEncoder pg_binary_encoder(const Column *column)
{
    static const struct {
        uint32_t id;
        ValueKind kind;
        PgEncoder encode;
    } encoders[] = {
        {OID_BOOL, KIND_BOOLEAN, encode_bool},
        {OID_INT2, KIND_INTEGER, encode_int2},
        {OID_INT4, KIND_INTEGER, encode_int4},
        {OID_INT8, KIND_INTEGER, encode_int8},
        {OID_FLOAT4, KIND_FLOAT, encode_float4},
        {OID_FLOAT8, KIND_FLOAT, encode_as_is},
        {OID_BYTEA, KIND_BYTES, encode_as_is},
        {OID_TEXT, KIND_TEXT, encode_as_is},
        {OID_VARCHAR, KIND_TEXT, encode_as_is},
        {OID_BPCHAR, KIND_TEXT, encode_as_is},
        {OID_NUMERIC, KIND_DECIMAL, encode_numeric},
        {OID_DATE, KIND_DATE, encode_date},
        {OID_TIME, KIND_TIME, encode_time},
        {OID_TIMESTAMP, KIND_TIMESTAMP, encode_timestamp},
        {OID_TIMESTAMPTZ, KIND_INSTANT, encode_timestamp},
        {OID_UUID, KIND_UUID, encode_uuid},
        {OID_JSON, KIND_JSON, encode_as_is},
        {OID_JSONB, KIND_JSON, encode_jsonb},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(encoders); i++)
        if (encoders[i].id == column->native.id && encoders[i].kind == column->kind)
            return encoders[i].encode;
    return column->kind == KIND_ENUM && column->labels ? encode_as_is : NULL;
}

bool pg_binary_can_decode(const Table *table)
{
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        PgEncoder encode = pg_binary_encoder(column);
        if (!encode || (encode != encode_as_is && column->kind != KIND_INTEGER &&
                        column->kind != KIND_BOOLEAN))
            return false;
    }
    return true;
}

bool pg_binary_decode(const Table *table, Cursor *cursor, Arena *arena, Value *row)
{
    if (cursor_be(cursor, 2) != table->column_count)
        return false;
    for (unsigned i = 0; i < table->column_count; i++) {
        ValueKind kind = table->columns[i].kind;
        uint32_t size = cursor_be(cursor, 4);
        if (size == UINT32_MAX) {
            row[i] = NULL_VALUE;
        } else if (kind != KIND_INTEGER && kind != KIND_BOOLEAN) {
            row[i] = value_of(cursor_take(cursor, size), size);
        } else if (size && size <= NUMBER_SIZE) {
            unsigned spare = 64 - 8 * size;
            row[i] = value_of_integer(arena, (int64_t)(cursor_be(cursor, size) << spare) >> spare);
        } else {
            return false;
        }
    }
    return !cursor->overrun;
}
