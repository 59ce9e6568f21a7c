/* Text in a column's character set, converted to UTF-8 as the server converts it. */
#pragma once

#include "drivers/mysql/binlog/binlog.h"

typedef enum {
    ENCODING_UTF8,
    ENCODING_UCS2,
    ENCODING_UTF16,
    ENCODING_UTF16LE,
    ENCODING_UTF32,
    /* The rest need the server's table. */
    ENCODING_SINGLE,
    ENCODING_DOUBLE,  /* one or two bytes */
    ENCODING_EUC_JP,  /* or three, after 0x8f */
    ENCODING_GB18030, /* or four */
} Encoding;

typedef struct Charset Charset;

/* False if lockstep does not know how that character set is laid out. */
bool charset_encoding(const char *name, Encoding *encoding);

Charset *charset_new(Encoding encoding);
void charset_free(Charset *charset);
/* Records that the bytes of `code`, big-endian, are one character. */
void charset_define(Charset *charset, uint32_t code, gunichar character);
/* A copy of the text in UTF-8. Absent if some of it has no Unicode character. */
Value charset_convert(const Charset *charset, const char *text, size_t size, Arena *arena);
