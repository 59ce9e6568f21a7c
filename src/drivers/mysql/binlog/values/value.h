/* One column of a row image: how it is stored, and its canonical value. */
#pragma once

#include "drivers/mysql/binlog/values/charset.h"

/* What becomes of a string's bytes. */
typedef enum {
    STRING_BYTES,
    STRING_TEXT,
    STRING_UUID,
    STRING_INET4,
    STRING_INET6,
} StringForm;

typedef struct {
    /* From the table map */
    BinlogFieldType type;
    unsigned size;   /* the stored bytes of a value that has a fixed size; otherwise 0 */
    unsigned prefix; /* the bytes of a stored length; otherwise 0 */
    unsigned length; /* a string's greatest, in bytes; a decimal's digits */
    unsigned scale;
    /* From the catalog */
    const Column *column; /* NULL for one that the server hides */
    const Charset *charset;
    StringForm form;
    unsigned label_count;
    int slot; /* its place in a decoded row, or -1 if nobody needs it */
} Field;

/* Fills in the first part. False if the type is unknown or its metadata impossible. */
bool field_describe(Field *field, BinlogFieldType type, Cursor *metadata);
/* Fills in the second part but for `slot`. False if the column is not stored that way. */
bool field_bind(Field *field, const Column *column, const Charset *charset);
/* False if the log's form of such a column cannot be read. */
bool field_is_readable(const Column *column);

/* Takes the bytes of a value that is not NULL. */
static inline Cursor field_take(const Field *field, Cursor *row)
{
    return cursor_part(row, field->prefix ? cursor_le(row, field->prefix) : field->size);
}

/* These return false if the bytes are malformed. They use `scratch` as they like. */
bool field_decode(const Field *field, Cursor stored, GString *scratch, Arena *arena, Value *value);
bool field_decode_json(Cursor document, Cursor diffs, GString *scratch, Arena *arena, Value *value);

/* What an INSERT that does not name the column stores; absent if only the server knows. */
Value field_default(const Column *column, Arena *arena);
