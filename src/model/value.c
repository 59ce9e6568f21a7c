#include "model/value.h"

#include <math.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "model/misfit.h"

Value value_of_float(Arena *arena, double number)
{
    uint64_t bits = 0x7ff8000000000000;
    if (!isnan(number))
        memcpy(&bits, &number, sizeof bits);
    char *data = arena_alloc(arena, NUMBER_SIZE);
    store_be(data, bits, NUMBER_SIZE);
    return value_of(data, NUMBER_SIZE);
}

double value_float(Value value)
{
    uint64_t bits = load_be(value.data, NUMBER_SIZE);
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

Value value_copy(Arena *arena, Value value)
{
    if (value.state == VALUE_SET)
        value.data = arena_copy(arena, value.data, value.size);
    return value;
}

bool value_is_utf8(Value text)
{
    for (const char *at = text.data, *end = at + text.size; at < end; at++)
        if (!g_utf8_validate_len(at, end - at, &at) && *at)
            return false;
    return true;
}

bool value_decode_hex(Arena *arena, Value *value)
{
    if (value->size % 2)
        return false;
    char *bytes = arena_alloc(arena, value->size / 2);
    for (size_t i = 0; i < value->size; i += 2) {
        int high = g_ascii_xdigit_value(value->data[i]),
            low = g_ascii_xdigit_value(value->data[i + 1]);
        if (high < 0 || low < 0)
            return false;
        bytes[i / 2] = (char)(high << 4 | low);
    }
    *value = value_of(bytes, value->size / 2);
    return true;
}

static void append_integer(GString *out, int64_t number)
{
    char digits[20], *first = digits + sizeof digits;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do {
        *--first = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (number < 0)
        *--first = '-';
    bytes_put(out, first, digits + sizeof digits - first);
}

static void append_float(GString *out, double number)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    if (!isfinite(number)) {
        g_string_append(out, isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
        return;
    }
    /* Seventeen digits always read back exactly, but show 0.1 as 0.10000000000000001. */
    if (g_ascii_strtod(g_ascii_formatd(text, sizeof text, "%.15g", number), NULL) != number)
        g_ascii_formatd(text, sizeof text, "%.17g", number);
    g_string_append(out, text);
}

static void append_hex(GString *out, Value value)
{
    bytes_put(out, "\\x", 2);
    char *to = bytes_extend(out, (size_t)value.size * 2);
    for (size_t i = 0; i < value.size; i++) {
        *to++ = "0123456789abcdef"[(uint8_t)value.data[i] >> 4];
        *to++ = "0123456789abcdef"[value.data[i] & 15];
    }
}

void value_append_text(GString *out, ValueKind kind, Value value)
{
    if (kind_is_text(kind))
        bytes_put(out, value.data, value.size);
    else if (kind == KIND_INTEGER)
        append_integer(out, value_integer(value));
    else if (kind == KIND_BOOLEAN)
        g_string_append(out, value_integer(value) ? "true" : "false");
    else if (kind == KIND_FLOAT)
        append_float(out, value_float(value));
    else
        append_hex(out, value);
}

/* Doubles quotes, and writes NUL and bytes that are not UTF-8 as \x00. */
static void append_quotable(GString *out, Value text)
{
    for (const char *at = text.data, *end = at + text.size, *bad; at < end;) {
        g_utf8_validate_len(at, end - at, &bad);
        for (; at < bad; at++)
            bytes_put(out, *at == '\'' ? "''" : at, *at == '\'' ? 2 : 1);
        if (at < end)
            g_string_append_printf(out, "\\x%02x", (uint8_t)*at++);
    }
}

void value_append_literal(GString *out, ValueKind kind, Value value, size_t limit)
{
    misfit_unwrap(&kind, &value);
    if (value.state != VALUE_SET) {
        g_string_append(out, value.state == VALUE_NULL ? "NULL" : "(unchanged)");
        return;
    }
    if (kind < KIND_BYTES) {
        value_append_text(out, kind, value);
        return;
    }
    Value shown = value_of(value.data, MIN(value.size, limit));
    while (kind_is_text(kind) && shown.size && shown.size < value.size &&
           (value.data[shown.size] & 0xc0) == 0x80)
        shown.size--;
    g_string_append_c(out, '\'');
    if (kind == KIND_BYTES)
        append_hex(out, shown);
    else
        append_quotable(out, shown);
    g_string_append(out, shown.size < value.size ? "'..." : "'");
}

uint64_t value_hash(Value value, uint64_t seed)
{
    return XXH3_64bits_withSeed(value.size ? value.data : "", value.size, seed + value.state);
}

void value_append_escaped(GString *out, Value value)
{
    static const char escapes[256] = {['\\'] = '\\', ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r'};
    const char *run = value.data, *end = run + value.size;
    for (const char *at = run; at < end; at++) {
        if (G_LIKELY(!escapes[(uint8_t)*at]))
            continue;
        bytes_put(out, run, at - run);
        bytes_put(out, (char[]){'\\', escapes[(uint8_t)*at]}, 2);
        run = at + 1;
    }
    bytes_put(out, run, end - run);
}
