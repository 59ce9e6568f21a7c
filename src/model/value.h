/* The value model. A column of a row is absent, NULL or a value, and a value is a string of bytes
 * in the canonical form of its column's kind. Two values are equal when those bytes are, so the
 * trail, folding and verify need no knowledge of types. Drivers convert to and from this form. */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"

/* The numbers are stored in trails. */
typedef enum {
    KIND_BOOLEAN = 1,   /* as the integer 0 or 1 */
    KIND_INTEGER = 2,   /* 8 bytes big-endian, sign bit flipped so that bytes sort as numbers */
    KIND_FLOAT = 3,     /* IEEE double, 8 bytes big-endian; singles are widened; one NaN */
    KIND_BYTES = 4,     /* as they are */
    KIND_TEXT = 5,      /* UTF-8, with any padding. This kind and all below are text. */
    KIND_DECIMAL = 6,   /* -12.50: no exponent, scale kept; NaN, Infinity, -Infinity */
    KIND_DATE = 7,      /* 2024-02-29, 0044-03-15 BC, infinity, -infinity */
    KIND_TIME = 8,      /* 23:59:59.25: the fraction has no trailing zeros */
    KIND_TIMESTAMP = 9, /* 2024-02-29 23:59:59.25, in no zone; BC and infinities as for dates */
    KIND_INSTANT = 10,  /* the same, in UTC */
    KIND_INTERVAL = 11, /* 1 year 2 mons -3 days +04:05:06.7 */
    KIND_UUID = 12,     /* lower case, with hyphens */
    KIND_JSON = 13,     /* as the source prints it */
    KIND_ENUM = 14,     /* the label */
    KIND_NATIVE = 15,   /* any other type, as the source's engine prints it */
} ValueKind;

typedef enum {
    VALUE_ABSENT, /* the log did not say: leave the column as it is */
    VALUE_NULL,
    VALUE_SET,
} ValueState;

/* A borrowed view, not NUL-terminated. Unless it is VALUE_SET, `size` is 0 and `data` is unused. */
typedef struct {
    const char *data;
    uint32_t size;
    ValueState state;
} Value;

#define NULL_VALUE ((Value){NULL, 0, VALUE_NULL})
#define ABSENT_VALUE ((Value){NULL, 0, VALUE_ABSENT})
#define NUMBER_SIZE 8

static inline bool kind_is_text(ValueKind kind)
{
    return kind >= KIND_TEXT;
}

/* A boolean counts. */
static inline bool kind_is_number(ValueKind kind)
{
    return (kind && kind <= KIND_FLOAT) || kind == KIND_DECIMAL;
}

static inline bool kind_is_moment(ValueKind kind)
{
    return kind == KIND_DATE || kind == KIND_TIMESTAMP || kind == KIND_INSTANT;
}

static inline bool kind_is_temporal(ValueKind kind)
{
    return kind_is_moment(kind) || kind == KIND_TIME;
}

static inline Value value_of(const void *data, size_t size)
{
    return (Value){data, (uint32_t)size, VALUE_SET};
}

/* NULL_VALUE for NULL. */
static inline Value value_of_text(const char *text)
{
    return text ? value_of(text, strlen(text)) : NULL_VALUE;
}

static inline Value value_of_integer(Arena *arena, int64_t number)
{
    char *data = arena_alloc(arena, NUMBER_SIZE);
    store_be(data, (uint64_t)number ^ (1ULL << 63), NUMBER_SIZE);
    return value_of(data, NUMBER_SIZE);
}

static inline int64_t value_integer(Value value)
{
    return (int64_t)(load_be(value.data, NUMBER_SIZE) ^ (1ULL << 63));
}

static inline bool value_equal(Value a, Value b)
{
    return a.state == b.state && a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
}

Value value_of_float(Arena *arena, double number);
double value_float(Value value);
Value value_copy(Arena *arena, Value value);
/* NUL counts as a character. */
bool value_is_utf8(Value text);
/* Replaces hex digits with their bytes. False if they are not pairs of those. */
bool value_decode_hex(Arena *arena, Value *value);

/* Appends a set value as text that reads back exactly: true, -5, 0.1, NaN, \x00ff, or itself. */
void value_append_text(GString *out, ValueKind kind, Value value);
/* Appends a set value's bytes as a field of tab-separated text, with backslash escapes. */
void value_append_escaped(GString *out, Value value);
/* Appends any value or misfit for a message, like an SQL literal, cut off after `limit` bytes. */
void value_append_literal(GString *out, ValueKind kind, Value value, size_t limit);

/* Adds the value to a running hash. Its state and length count, so ('ab','c') is not ('a','bc'). */
uint64_t value_hash(Value value, uint64_t seed);
