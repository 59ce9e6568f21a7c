#include "model/fit.h"

#include <float.h>
#include <math.h>

#include "model/decimal.h"

enum {
    MICROSECOND_DIGITS = 6
};

static const char out_of_range[] = "it is out of the column's range";
static const char too_fine[] = "the column keeps fewer digits of a second";

static bool within_size(const Column *source, const Column *target)
{
    return !target->size || (source->size && source->size <= target->size);
}

static bool has_all_labels(const Column *source, const Column *target)
{
    if (!target->labels || !source->labels)
        return !target->labels;
    for (const char *const *label = source->labels; *label; label++)
        if (!g_strv_contains(target->labels, *label))
            return false;
    return true;
}

bool fit_is_certain(const Column *source, const Column *target)
{
    if (source->kind != target->kind || source->may_misfit || !has_all_labels(source, target) ||
        (target->is_unsigned && !source->is_unsigned))
        return false;
    switch (target->kind) {
    case KIND_BOOLEAN:
        return true;
    case KIND_INTEGER:
        return source->size &&
               source->size + (source->is_unsigned && !target->is_unsigned) <= target->size;
    case KIND_DECIMAL:
        return within_size(source, target) && (target->scale < 0 || target->scale == source->scale);
    case KIND_TEXT:
        return target->padded ? source->padded && source->size == target->size
                              : within_size(source, target);
    case KIND_TIME:
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
    case KIND_INTERVAL:
        return target->scale < 0 ? source->scale <= MICROSECOND_DIGITS
                                 : source->scale >= 0 && source->scale <= target->scale;
    default:
        return within_size(source, target);
    }
}

const char *fit_range(int64_t least, int64_t most, Arena *arena, Value *value)
{
    int64_t number = value_integer(*value);
    if (number >= least && number <= most)
        return NULL;
    *value = value_of_integer(arena, CLAMP(number, least, most));
    return out_of_range;
}

const char *fit_integer(const Column *column, Arena *arena, Value *value)
{
    int bits = column->size * 8 - !column->is_unsigned;
    int64_t most = bits <= 0 || bits >= 63 ? INT64_MAX : ((int64_t)1 << bits) - 1;
    return fit_range(column->is_unsigned ? 0 : -most - 1, most, arena, value);
}

const char *fit_float(const Column *column, Arena *arena, Value *value)
{
    double number = value_float(*value), kept = number;
    if (column->size == 4 && isfinite(number))
        kept = (float)CLAMP(number, -FLT_MAX, FLT_MAX);
    if (column->is_unsigned && number < 0)
        kept = 0;
    if (kept == number || isnan(number))
        return NULL;
    *value = value_of_float(arena, kept);
    return fabs(number) > FLT_MAX || (column->is_unsigned && number < 0)
               ? out_of_range
               : "the column would round it to single precision";
}

/* The usual case, which needs no arithmetic. */
static bool is_written_to_fit(const Column *column, Value value)
{
    bool negative = value.size && value.data[0] == '-';
    if (!value.size || !g_ascii_isdigit(value.data[value.size - 1]) ||
        (negative && column->is_unsigned))
        return false;
    const char *point = memchr(value.data, '.', value.size);
    ptrdiff_t scale = point ? value.data + value.size - point - 1 : 0;
    return (column->scale < 0 || scale == column->scale) &&
           (!column->size || value.size - negative - (point != NULL) <= (size_t)column->size);
}

const char *fit_decimal(const Column *column, Arena *arena, Value *value)
{
    if (is_written_to_fit(column, *value))
        return NULL;
    Decimal number;
    bool finite = decimal_parse(*value, arena, &number),
         negative = value->size && *value->data == '-';
    bool infinite = !finite && value->size && value->data[value->size - 1] == 'y';
    if (!finite && (!infinite || !column->size)) {
        *value = NULL_VALUE;
        return "it is not a finite number";
    }
    bool exact = !finite || column->scale < 0 || decimal_round(&number, column->scale, arena);
    int scale = MAX(column->scale, 0);
    const char *reason = out_of_range;
    if (negative && column->is_unsigned)
        number = (Decimal){.digits = "", .scale = scale};
    else if (infinite || (column->size && number.count && number.point > column->size - scale))
        number = (Decimal){negative, memset(arena_alloc(arena, column->size), '9', column->size),
                           column->size, column->size - scale, scale};
    else
        reason = exact ? NULL : "the column keeps fewer digits after the point";
    *value = decimal_format(number, arena);
    return reason;
}

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

const char *fit_length(const Column *column, Arena *arena G_GNUC_UNUSED, Value *value)
{
    if (!column->size || value->size <= (unsigned)column->size)
        return NULL;
    int characters = 0;
    for (uint32_t i = 0; i < value->size; i++) {
        if (starts_character(value->data[i]) && ++characters > column->size) {
            value->size = i;
            return "it is too long for the column";
        }
    }
    return NULL;
}

Value fit_padding(const Column *column, Arena *arena, Value value)
{
    int missing = column->padded ? column->size : 0;
    for (uint32_t i = 0; missing > 0 && i < value.size; i++)
        missing -= starts_character(value.data[i]);
    if (missing <= 0)
        return value;
    char *text = memset(arena_alloc(arena, value.size + missing), ' ', value.size + missing);
    if (value.size)
        memcpy(text, value.data, value.size);
    return value_of(text, value.size + missing);
}

const char *fit_label(const Column *column, Arena *arena G_GNUC_UNUSED, Value *value)
{
    for (const char *const *label = column->labels; *label; label++)
        if (value_equal(*value, value_of_text(*label)))
            return NULL;
    *value = NULL_VALUE;
    return "the column has no such label";
}

/* How many bytes at the start are ASCII other than NUL. */
static size_t plain_length(Value value)
{
    const uint64_t ones = 0x0101010101010101;
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= value.size; at += sizeof word) {
        memcpy(&word, value.data + at, sizeof word);
        if ((word | (word - ones)) & ones << 7)
            break;
    }
    while (at < value.size && (int8_t)value.data[at] > 0)
        at++;
    return at;
}

const char *fit_utf8(bool allows_nul, Arena *arena, Value *value)
{
    size_t plain = plain_length(*value);
    if (plain == value->size)
        return NULL;
    const char *reason = NULL, *end = value->data + value->size, *copied = value->data, *bad;
    g_autoptr(GString) mended = NULL;
    for (const char *at = value->data + plain; !g_utf8_validate_len(at, end - at, &bad);
         at = bad + 1) {
        if (!*bad && allows_nul)
            continue;
        reason = reason ?: *bad ? "it is not valid UTF-8" : "it has a NUL character";
        mended = g_string_append_len(mended ?: g_string_new(NULL), copied, bad - copied);
        g_string_append(mended, "\xef\xbf\xbd");
        copied = bad + 1;
    }
    if (mended) {
        g_string_append_len(mended, copied, end - copied);
        *value = value_copy(arena, value_of(mended->str, mended->len));
    }
    return reason;
}

const char *fit_json(JsonForm form, Arena *arena, Value *value)
{
    const char *encoding = fit_utf8(false, arena, value);
    const char *syntax = json_rewrite(*value, form, arena, value);
    return encoding ?: syntax;
}

/* Only Oracle has digits beyond microseconds. `text` is canonical. */
static bool keeps_finer_digits(const Column *column, Value text)
{
    const char *point = memchr(text.data, '.', text.size), *end = point;
    while (end && ++end < text.data + text.size && g_ascii_isdigit(*end))
        ;
    return end - point - 1 <= column->scale;
}

const char *fit_moment(const Column *column, const Moment limits[2], bool allows_infinity,
                       Arena *arena, Value *value)
{
    Moment moment;
    if (!moment_parse(*value, &moment)) {
        *value = NULL_VALUE;
        return "it is not a date";
    }
    if (moment.infinite && allows_infinity)
        return NULL;
    const char *reason = moment_mend(&moment) ? NULL : "there is no such date";
    bool early = moment_compare(&moment, &limits[0]) < 0;
    if (early || moment_compare(&moment, &limits[1]) > 0) {
        moment = limits[!early];
        reason = reason ?: out_of_range;
    }
    if (!time_truncate(&moment.time, column->scale) ||
        (moment.finer && !keeps_finer_digits(column, *value)))
        reason = reason ?: too_fine;
    if (reason)
        *value = moment_format(moment, column->kind, arena);
    return reason;
}

const char *fit_span(const Column *column, int64_t limit, Arena *arena, Value *value)
{
    Span span;
    if (!span_parse(*value, &span)) {
        *value = NULL_VALUE;
        return out_of_range;
    }
    const char *reason = NULL;
    if (limit && (span.months || span.days || ABS(span.time) > limit)) {
        reason = span.months || span.days ? "the column has no days or months" : out_of_range;
        double time =
            (double)(span.months * 30 + span.days) * MICROSECONDS_A_DAY + (double)span.time;
        span = (Span){.time = (int64_t)CLAMP(time, (double)-limit, (double)limit)};
    }
    if (!time_truncate(&span.time, column->scale) ||
        (span.finer && !keeps_finer_digits(column, *value)))
        reason = reason ?: too_fine;
    if (reason)
        *value = span_format(span, arena);
    return reason;
}
