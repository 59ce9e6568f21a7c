/* The values that MySQL's and MariaDB's types hold. */
#include <float.h>
#include <math.h>

#include "drivers/mysql/target/target.h"
#include "model/decimal.h"

static const char too_long[] = "it is too long for the column";

static const char *check_year(const Column *column G_GNUC_UNUSED, Arena *arena, Value *value)
{
    return value_integer(*value) ? fit_range(1901, 2155, arena, value) : NULL;
}

static const char *check_bits(const Column *column, Arena *arena, Value *value)
{
    int bits = column->native.modifier;
    return fit_range(0, bits >= 63 ? INT64_MAX : ((int64_t)1 << bits) - 1, arena, value);
}

/* FLOAT(M,D) and DOUBLE(M,D) round as a DECIMAL(M,D) would. */
static const char *check_float_digits(const Column *column, Arena *arena, Value *value)
{
    char *comma = NULL;
    const char *bracket = strchr(column->type, '(');
    Column digits = {.size = bracket ? (int)g_ascii_strtoull(bracket + 1, &comma, 10) : 0};
    if (!comma || !(comma = strchr(comma, ',')))
        return NULL;
    digits.scale = (int)g_ascii_strtoull(comma + 1, NULL, 10);
    bool single = column->size == 4;
    Value text = decimal_format(decimal_of_float(value_float(*value), single, arena), arena);
    const char *reason = fit_decimal(&digits, arena, &text);
    Decimal kept;
    if (reason && decimal_parse(text, arena, &kept))
        *value = value_of_float(arena, decimal_to_float(kept, single));
    return reason;
}

static const char *check_float(const Column *column, Arena *arena, Value *value)
{
    double number = value_float(*value);
    const char *infinite = isfinite(number) ? NULL : "it is not a finite number";
    if (infinite)
        *value = isnan(number) ? NULL_VALUE : value_of_float(arena, copysign(DBL_MAX, number));
    if (isnan(number))
        return infinite;
    const char *precision = fit_float(column, arena, value);
    const char *digits = check_float_digits(column, arena, value);
    return infinite ?: precision ?: digits;
}

static const char *check_unsigned_64(const Column *column G_GNUC_UNUSED, Arena *arena, Value *value)
{
    static const char most[] = "18446744073709551615";
    Column digits = {.size = sizeof most - 1, .is_unsigned = true};
    const char *reason = fit_decimal(&digits, arena, value);
    if (value->size < sizeof most - 1 || memcmp(value->data, most, value->size) <= 0)
        return reason;
    *value = value_of(most, sizeof most - 1);
    return "it is out of the column's range";
}

/* TEXT and BLOB types are limited in bytes; 0 for all others, and for those that hold any value. */
static uint32_t byte_limit(const Column *column)
{
    uint32_t capacity = my_type_capacity(column);
    return capacity == UINT32_MAX ? 0 : capacity;
}

static const char *check_bytes(const Column *column, Arena *arena, Value *value)
{
    uint32_t limit = column->size ? (uint32_t)column->size : byte_limit(column);
    if (value->size > limit) {
        value->size = limit;
        return too_long;
    }
    if (value->size == limit || !my_type_is(column, "binary"))
        return NULL;
    char *padded = memset(arena_alloc(arena, limit), 0, limit);
    if (value->size)
        memcpy(padded, value->data, value->size);
    *value = value_of(padded, limit);
    return "the column would pad it with zero bytes";
}

static bool in_ascii(gunichar character)
{
    return character < 0x80;
}

static bool in_basic_plane(gunichar character)
{
    return character < 0x10000;
}

/* MySQL's latin1 is Windows-1252, with that one's five gaps standing for themselves. */
static bool in_latin1(gunichar character)
{
    static const char others[] =
        "€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ\xc2\x81\xc2\x8d\xc2\x8f\xc2\x90\xc2\x9d";
    return character < 0x80 || (character >= 0xa0 && character <= 0xff) ||
           g_utf8_strchr(others, -1, character);
}

typedef bool (*Repertoire)(gunichar character);

/* NULL for a character set that has every character, or that is left to the server to judge. */
static Repertoire repertoire_of(const char *charset)
{
    static const struct {
        const char *name;
        Repertoire has;
    } known[] = {{"utf8mb4", NULL},        {"utf8mb3", in_basic_plane}, {"utf8", in_basic_plane},
                 {"ucs2", in_basic_plane}, {"latin1", in_latin1},       {"ascii", in_ascii}};
    for (size_t i = 0; charset && i < G_N_ELEMENTS(known); i++)
        if (strcmp(charset, known[i].name) == 0)
            return known[i].has;
    return NULL;
}

static const char *check_characters(Repertoire has, Arena *arena, Value *value)
{
    const char *end = value->data + value->size;
    char *mended = NULL, *to = NULL;
    for (const char *at = value->data; at < end; at = g_utf8_next_char(at)) {
        bool known = (int8_t)*at >= 0 || has(g_utf8_get_char(at));
        if (!known && !mended) {
            mended = arena_copy(arena, value->data, value->size);
            to = mended + (at - value->data);
        }
        if (mended)
            to = known ? mempcpy(to, at, g_utf8_next_char(at) - at) : mempcpy(to, "?", 1);
    }
    if (mended)
        *value = value_of(mended, to - mended);
    return mended ? "it has a character that the column's character set lacks" : NULL;
}

static const char *check_text_bytes(const Column *column, Value *value)
{
    uint32_t limit = byte_limit(column);
    if (!limit || value->size <= limit)
        return NULL;
    if (!g_str_has_prefix(column->charset ?: "utf8", "utf8"))
        return fit_length(&(Column){.size = (int)limit}, NULL, value);
    for (value->size = limit; (value->data[value->size] & 0xc0) == 0x80;)
        value->size--;
    return too_long;
}

static const char *check_text(const Column *column, Arena *arena, Value *value)
{
    Repertoire has = repertoire_of(column->charset);
    const char *encoding = fit_utf8(true, arena, value);
    const char *characters = has ? check_characters(has, arena, value) : NULL;
    const char *length = fit_length(column, arena, value), *bytes = check_text_bytes(column, value);
    return encoding ?: characters ?: length ?: bytes;
}

/* CHAR gives its values back without trailing spaces. */
static const char *check_padded(const Column *column, Arena *arena, Value *value)
{
    while (value->size && value->data[value->size - 1] == ' ')
        value->size--;
    const char *reason = check_text(column, arena, value);
    while (value->size && value->data[value->size - 1] == ' ')
        value->size--;
    return reason;
}

static const char *check_char(const Column *column, Arena *arena, Value *value)
{
    bool spaced = value->size && value->data[value->size - 1] == ' ';
    return check_padded(column, arena, value)
               ?: spaced ? "the column would drop its trailing spaces"
                         : NULL;
}

/* A SET gives its members back in the order of its labels. */
static const char *check_set(const Column *column, Arena *arena, Value *value)
{
    g_autofree char *text = g_strndup(value->size ? value->data : "", value->size);
    g_auto(GStrv) members = g_strsplit(text, ",", -1);
    g_autoptr(GString) kept = g_string_new(NULL);
    for (const char *const *label = column->labels; *label; label++)
        if (g_strv_contains((const char *const *)members, *label))
            g_string_append_printf(kept, "%s%s", kept->len ? "," : "", *label);
    bool whole = kept->len == value->size;
    *value = value_copy(arena, value_of(kept->str, kept->len));
    return whole ? NULL : "the column lacks one of its members";
}

static const char *check_moment(const Column *column, Arena *arena, Value *value)
{
    static const Moment dates[] = {{.year = 1, 1, 1},
                                   {.year = 9999, 12, 31, MICROSECONDS_A_DAY - 1}};
    static const Moment instants[] = {{.year = 1970, 1, 1, G_USEC_PER_SEC},
                                      {.year = 2038, 1, 19, G_GINT64_CONSTANT(11647999999)}};
    return fit_moment(column, column->kind == KIND_INSTANT ? instants : dates, false, arena, value);
}

static const char *check_own_moment(const Column *column, Arena *arena, Value *value)
{
    Moment moment;
    bool unreal = moment_parse(*value, &moment) && time_truncate(&moment.time, column->scale) &&
                  (column->kind != KIND_INSTANT || (!moment.year && !moment.month)) &&
                  !moment_mend(&moment);
    return unreal ? NULL : check_moment(column, arena, value);
}

static const char *check_time(const Column *column, Arena *arena, Value *value)
{
    return fit_span(column, (int64_t)(839 * 3600 - 1) * G_USEC_PER_SEC, arena, value);
}

/* MariaDB's JSON is text. */
static const char *check_json(const Column *column, Arena *arena, Value *value)
{
    return fit_json(my_type_is(column, "json") ? JSON_DOUBLES : JSON_AS_WRITTEN, arena, value);
}

static ValueCheck check_for_text(const Column *source, const Column *target)
{
    return target->labels                ? check_set
           : !my_type_is(target, "char") ? check_text
           : source->padded              ? check_padded
                                         : check_char;
}

ValueCheck my_value_check(const Column *source, const Column *target)
{
    bool own = source->native.base != NULL, certain = fit_is_certain(source, target);
    if (own && certain && my_type_is(target, source->native.base) &&
        source->charset == target->charset &&
        (target->kind != KIND_FLOAT || g_str_equal(source->type, target->type)) &&
        (target->kind == KIND_TEXT ? g_str_equal(source->type, target->type) || !target->labels
                                   : source->native.modifier == target->native.modifier))
        return NULL;
    switch (target->kind) {
    case KIND_INTEGER:
        return my_type_is(target, "year")  ? check_year
               : my_type_is(target, "bit") ? check_bits
               : certain                   ? NULL
                                           : fit_integer;
    case KIND_FLOAT:
        return check_float;
    case KIND_DECIMAL:
        return my_type_is(target, "bigint") || my_type_is(target, "bit") ? check_unsigned_64
                                                                         : fit_decimal;
    case KIND_BYTES:
        return target->size || byte_limit(target) ? check_bytes : NULL;
    case KIND_TEXT:
        return check_for_text(source, target);
    case KIND_DATE:
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
        return own ? check_own_moment : check_moment;
    case KIND_INTERVAL:
        return check_time;
    case KIND_JSON:
        return check_json;
    case KIND_ENUM:
        return certain || !target->labels ? NULL : fit_label;
    default:
        return NULL;
    }
}
