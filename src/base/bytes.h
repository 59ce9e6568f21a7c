/* Big-endian fields: appended to a GString, and read back through a bounds-checked cursor. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/pages.h"

static inline void store_be(void *to, uint64_t number, size_t width)
{
    number = GUINT64_TO_BE(number);
    memcpy(to, (char *)&number + 8 - width, width);
}

static inline uint64_t load_be(const void *from, size_t width)
{
    uint64_t number = 0;
    memcpy((char *)&number + 8 - width, from, width);
    return GUINT64_FROM_BE(number);
}

/* Lengthens the buffer and returns the new bytes, which the caller fills. */
static inline char *bytes_extend(GString *buffer, size_t size)
{
    size_t start = buffer->len;
    if (G_UNLIKELY(start + size >= buffer->allocated_len))
        pages_enlarge(g_string_set_size(buffer, start + size)->str);
    buffer->len = start + size;
    buffer->str[buffer->len] = '\0';
    return buffer->str + start;
}

static inline void bytes_put(GString *buffer, const void *data, size_t size)
{
    memcpy(bytes_extend(buffer, size), data, size);
}

static inline void bytes_put_be(GString *buffer, uint64_t number, size_t width)
{
    store_be(bytes_extend(buffer, width), number, width);
}

/* Reading past the end sets `overrun` and yields zeros, so a decoder checks once per message. */
typedef struct {
    const char *next, *end;
    bool overrun;
} Cursor;

static inline Cursor cursor_over(const void *data, size_t size)
{
    return (Cursor){data, (const char *)data + size, false};
}

/* NULL on overrun. */
static inline const char *cursor_take(Cursor *cursor, size_t size)
{
    if (G_UNLIKELY(size > (size_t)(cursor->end - cursor->next))) {
        cursor->overrun = true;
        cursor->next = cursor->end;
        return NULL;
    }
    cursor->next += size;
    return cursor->next - size;
}

static inline uint64_t cursor_be(Cursor *cursor, size_t width)
{
    const char *data = cursor_take(cursor, width);
    return data ? load_be(data, width) : 0;
}

/* A NUL-terminated string; "" on overrun. */
static inline const char *cursor_string(Cursor *cursor)
{
    const char *text = cursor_take(cursor, strnlen(cursor->next, cursor->end - cursor->next) + 1);
    return text ? text : "";
}
