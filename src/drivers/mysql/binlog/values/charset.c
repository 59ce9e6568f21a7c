#include "drivers/mysql/binlog/values/charset.h"

enum {
    EUC_THIRD_PLANE = 0x8f,
    GB18030_FIRST_SUPPLEMENTARY = 189000, /* the index of the four bytes of U+10000 */
    NO_CHARACTER = 0x110000,
    TABLE_SIZE = 1 << 16,
};

/* In the tables, 0 is no character. */
struct Charset {
    Encoding encoding;
    bool keeps_ascii;
    bool leads[256];
    gunichar *narrow; /* by a code of one or two bytes */
    gunichar *wide;   /* by the last two bytes of three, or by the index of four */
};

bool charset_encoding(const char *name, Encoding *encoding)
{
    static const char *const names[] = {
        [ENCODING_UTF8] = " utf8 utf8mb3 utf8mb4 ",
        [ENCODING_UCS2] = " ucs2 ",
        [ENCODING_UTF16] = " utf16 ",
        [ENCODING_UTF16LE] = " utf16le ",
        [ENCODING_UTF32] = " utf32 ",
        [ENCODING_SINGLE] = (" armscii8 ascii cp1250 cp1251 cp1256 cp1257 cp850 cp852 cp866 dec8"
                             " geostd8 greek hebrew hp8 keybcs2 koi8r koi8u latin1 latin2 latin5"
                             " latin7 macce macroman swe7 tis620 "),
        [ENCODING_DOUBLE] = " big5 cp932 euckr gb2312 gbk sjis ",
        [ENCODING_EUC_JP] = " eucjpms ujis ",
        [ENCODING_GB18030] = " gb18030 ",
    };
    g_autofree char *word = g_strdup_printf(" %s ", name);
    for (*encoding = 0; *encoding < G_N_ELEMENTS(names); ++*encoding)
        if (strstr(names[*encoding], word))
            return true;
    return false;
}

Charset *charset_new(Encoding encoding)
{
    Charset *charset = g_new0(Charset, 1);
    charset->encoding = encoding;
    charset->keeps_ascii = encoding >= ENCODING_SINGLE;
    if (encoding >= ENCODING_SINGLE) {
        charset->narrow = g_new0(gunichar, TABLE_SIZE);
        charset->wide = g_new0(gunichar, TABLE_SIZE);
    }
    return charset;
}

void charset_free(Charset *charset)
{
    g_free(charset->narrow);
    g_free(charset->wide);
    g_free(charset);
}

static uint32_t gb18030_index(uint32_t code)
{
    code -= 0x81308130;
    return (((code >> 24) * 10 + (code >> 16 & 0xff)) * 126 + (code >> 8 & 0xff)) * 10 +
           (code & 0xff);
}

void charset_define(Charset *charset, uint32_t code, gunichar character)
{
    uint32_t index = code >> 24 ? gb18030_index(code) : code % TABLE_SIZE;
    if (index < TABLE_SIZE)
        (code < TABLE_SIZE ? charset->narrow : charset->wide)[index] = character;
    if (code >> 8 && code < TABLE_SIZE)
        charset->leads[code >> 8] = true;
    charset->keeps_ascii &= code >= 0x80 || character == code;
}

static gunichar next_mapped(const Charset *charset, Cursor *text)
{
    uint32_t code = cursor_be(text, 1);
    if (charset->encoding == ENCODING_EUC_JP && code == EUC_THIRD_PLANE)
        return charset->wide[cursor_be(text, 2)] ?: NO_CHARACTER;
    if (!charset->leads[code])
        return charset->narrow[code] ?: code ? NO_CHARACTER : 0;
    code = code << 8 | cursor_be(text, 1);
    if (charset->encoding != ENCODING_GB18030 || !g_ascii_isdigit(code & 0xff))
        return charset->narrow[code] ?: NO_CHARACTER;
    uint32_t index = gb18030_index(code << 16 | cursor_be(text, 2));
    if (index >= GB18030_FIRST_SUPPLEMENTARY)
        return index - GB18030_FIRST_SUPPLEMENTARY + 0x10000;
    return index < TABLE_SIZE && charset->wide[index] ? charset->wide[index] : NO_CHARACTER;
}

static gunichar next_unicode(Encoding encoding, Cursor *text)
{
    if (encoding == ENCODING_UTF32)
        return cursor_be(text, 4);
    bool little = encoding == ENCODING_UTF16LE;
    gunichar unit = little ? cursor_le(text, 2) : cursor_be(text, 2);
    if (encoding == ENCODING_UCS2 || (unit & 0xfc00) != 0xd800)
        return unit;
    gunichar low = little ? cursor_le(text, 2) : cursor_be(text, 2);
    return 0x10000 + ((unit & 0x3ff) << 10 | (low & 0x3ff));
}

static bool is_ascii(const char *text, size_t size)
{
    uint64_t bits = 0, word;
    size_t at = 0;
    for (; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, text + at, sizeof word);
        bits |= word;
    }
    for (; at < size; at++)
        bits |= (uint8_t)text[at];
    return !(bits & 0x8080808080808080);
}

/* With no `out`, it only counts the bytes. 0 if the text cannot be converted. */
static size_t convert(const Charset *charset, Cursor text, char *out)
{
    size_t size = 0;
    while (cursor_left(&text)) {
        gunichar character =
            charset->narrow ? next_mapped(charset, &text) : next_unicode(charset->encoding, &text);
        if (character >= NO_CHARACTER || text.overrun)
            return 0;
        size += g_unichar_to_utf8(character, out ? out + size : NULL);
    }
    return size;
}

Value charset_convert(const Charset *charset, const char *text, size_t size, Arena *arena)
{
    if (charset->encoding == ENCODING_UTF8 || (charset->keeps_ascii && is_ascii(text, size)))
        return value_of(arena_copy(arena, text, size), size);
    size_t converted = convert(charset, cursor_over(text, size), NULL);
    if (size && !converted)
        return ABSENT_VALUE;
    char *out = arena_alloc(arena, converted);
    return value_of(out, convert(charset, cursor_over(text, size), out));
}
