/* A container is: count, size, an entry for each key (offset, length), an entry for each value
 * (type, and its offset or the value itself if that fits), the keys, the values. Counts and offsets
 * take two bytes in a small container and four in a large one. */
#include "drivers/mysql/binlog/values/json.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "drivers/mysql/binlog/values/scalar.h"

enum {
    GROWTH_LIMIT = 8,  /* no stored byte prints as more */
    PLAIN_DIGITS = 15, /* a double further than this from 1 gets an exponent */
    BASE64_LINE = 76,
};

typedef struct {
    Cursor stored;
    unsigned width, count;
    bool object;
} Container;

static bool container_read(const JsonNode *node, Container *container)
{
    Cursor header = node->stored;
    unsigned width = node->type == JSON_LARGE_OBJECT || node->type == JSON_LARGE_ARRAY ? 4 : 2;
    *container = (Container){node->stored, width, cursor_le(&header, width), json_is_object(node)};
    cursor_take(&header, width);
    return cursor_take(&header,
                       (size_t)container->count * (container->object ? 2 * width + 3 : width + 1));
}

static Cursor container_at(const Container *container, size_t offset)
{
    Cursor cursor = container->stored;
    cursor_take(&cursor, offset);
    return cursor;
}

static JsonNode container_member(const Container *container, size_t index)
{
    size_t width = container->width, key_size = container->object ? width + 2 : 0;
    Cursor entry =
        container_at(container, 2 * width + container->count * key_size + index * (width + 1));
    JsonNode member = {.type = cursor_le(&entry, 1)};
    bool inlined =
        member.type >= JSON_LITERAL && member.type <= (width == 4 ? JSON_UINT32 : JSON_UINT16);
    member.stored = inlined ? entry : container_at(container, cursor_le(&entry, width));
    if (container->object) {
        entry = container_at(container, 2 * width + index * key_size);
        Cursor rest = container_at(container, cursor_le(&entry, width));
        Cursor key = cursor_part(&rest, cursor_le(&entry, 2));
        member.key = value_of(key.next, cursor_left(&key));
        member.stored.overrun |= rest.overrun;
    }
    return member;
}

/* A column that was given no value at all reads as JSON's null. */
JsonNode json_root(Cursor document)
{
    if (!cursor_left(&document))
        return (JsonNode){.type = JSON_LITERAL, .stored = cursor_over("", 1)};
    JsonType type = cursor_le(&document, 1);
    return (JsonNode){.type = type, .stored = document};
}

void json_node_clear(JsonNode *node)
{
    g_clear_pointer(&node->members, g_array_unref);
}

bool json_open(JsonNode *node)
{
    Container container;
    if (node->members || !container_read(node, &container))
        return node->members != NULL;
    node->members = g_array_sized_new(FALSE, FALSE, sizeof(JsonNode), container.count);
    g_array_set_clear_func(node->members, (GDestroyNotify)json_node_clear);
    for (unsigned i = 0; i < container.count; i++) {
        JsonNode member = container_member(&container, i);
        g_array_append_val(node->members, member);
    }
    return true;
}

static void append_string(GString *out, const char *text, size_t size)
{
    static const char escapes[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                   ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
    g_string_append_c(out, '"');
    size_t start = 0;
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = text[i];
        if (byte >= ' ' && byte != '"' && byte != '\\')
            continue;
        bytes_put(out, text + start, i - start);
        start = i + 1;
        if (escapes[byte])
            bytes_put(out, (char[]){'\\', escapes[byte]}, 2);
        else
            g_string_append_printf(out, "\\u%04x", byte);
    }
    bytes_put(out, text + start, size - start);
    g_string_append_c(out, '"');
}

/* The fewest digits that read back as the positive number, in the form "d.ddde+dd". */
static void shortest_digits(char text[static G_ASCII_DTOSTR_BUF_SIZE], double number)
{
    for (int decimals = isnormal(number) ? DBL_DIG - 1 : 0; decimals < DBL_DECIMAL_DIG;
         decimals++) {
        char format[] = {'%', '.', (char)('0' + decimals / 10), (char)('0' + decimals % 10),
                         'e', 0};
        double read =
            g_ascii_strtod(g_ascii_formatd(text, G_ASCII_DTOSTR_BUF_SIZE, format, number), NULL);
        if (read == number)
            return;
        /* Above a power of two the gap is wider, so digits that are not the nearest may do. */
        char *last = strchr(text, 'e') - 1;
        int exponent;
        if (read < number && frexp(number, &exponent) == 0.5 && (*last)++ < '9' &&
            g_ascii_strtod(text, NULL) == number)
            return;
    }
}

static void append_zeros(GString *out, int count)
{
    memset(bytes_extend(out, count), '0', count);
}

static void append_double(GString *out, double number)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    shortest_digits(text, fabs(number));
    char *end = strchr(text, 'e'), *digits = text + (text[1] == '.');
    int point = (int)strtol(end + 1, NULL, 10) + 1;
    *digits = *text;
    while (end > digits + 1 && end[-1] == '0')
        end--;
    int count = (int)(end - digits);
    *end = '\0';
    if (signbit(number))
        g_string_append_c(out, '-');
    if (point <= -PLAIN_DIGITS || (point > PLAIN_DIGITS && count <= point)) {
        g_string_append_printf(out, "%c%s%se%d", *digits, count > 1 ? "." : "", digits + 1,
                               point - 1);
    } else if (point <= 0) {
        g_string_append(out, "0.");
        append_zeros(out, -point);
        g_string_append(out, digits);
    } else {
        bytes_put(out, digits, MIN(point, count));
        append_zeros(out, MAX(point - count, 0));
        g_string_append_c(out, '.');
        g_string_append(out, count > point ? digits + point : "0");
    }
}

/* Seven bits of the length to a byte, then the bytes. */
static Cursor take_counted(Cursor *stored)
{
    uint64_t size = 0, byte = 0x80;
    for (unsigned shift = 0; byte & 0x80 && shift < 35; shift += 7) {
        byte = cursor_le(stored, 1);
        size |= (byte & 0x7f) << shift;
    }
    return cursor_part(stored, size);
}

static void append_base64(GString *out, unsigned type, Cursor data)
{
    g_autofree char *text = g_base64_encode((const guchar *)data.next, cursor_left(&data));
    g_string_append_printf(out, "\"base64:type%u:", type);
    for (size_t at = 0, size = strlen(text); at < size; at += BASE64_LINE) {
        g_string_append(out, at ? "\\n" : "");
        bytes_put(out, text + at, MIN(size - at, BASE64_LINE));
    }
    g_string_append_c(out, '"');
}

/* A value of one of SQL's types. */
static void append_opaque(GString *out, Cursor *stored)
{
    unsigned type = cursor_le(stored, 1);
    Cursor data = take_counted(stored);
    char text[SCALAR_TEXT_LIMIT];
    if (type == FIELD_DECIMAL) {
        unsigned precision = cursor_le(&data, 1), scale = cursor_le(&data, 1);
        bytes_put(out, text, print_decimal(text, &data, precision, scale) - text);
    } else if (type == FIELD_DATE || type == FIELD_OLD_TIME || type == FIELD_OLD_DATETIME ||
               type == FIELD_OLD_TIMESTAMP) {
        int64_t packed = (int64_t)cursor_le(&data, 8);
        char *end = type == FIELD_DATE       ? print_date(text, packed)
                    : type == FIELD_OLD_TIME ? print_time(text, packed, true)
                                             : print_datetime(text, packed, true);
        append_string(out, text, end - text);
    } else {
        append_base64(out, type, data);
    }
    stored->overrun |= data.overrun;
}

static void append_integer(GString *out, JsonType type, Cursor *stored)
{
    unsigned size = 2 << (type - JSON_INT16) / 2;
    uint64_t number = cursor_le(stored, size), sign = 1ULL << (8 * size - 1);
    if ((type - JSON_INT16) % 2 == 0 && number & sign) {
        g_string_append_c(out, '-');
        number = 2 * sign - number;
    }
    char text[SCALAR_TEXT_LIMIT];
    bytes_put(out, text, print_unsigned(text, number) - text);
}

static bool append_scalar(GString *out, JsonType type, Cursor stored)
{
    if (type == JSON_LITERAL) {
        unsigned literal = cursor_le(&stored, 1);
        g_string_append(out, literal == 0 ? "null" : literal == 1 ? "true" : "false");
    } else if (type <= JSON_UINT64) {
        append_integer(out, type, &stored);
    } else if (type == JSON_DOUBLE) {
        uint64_t bits = cursor_le(&stored, 8);
        double number;
        memcpy(&number, &bits, sizeof number);
        if (!isfinite(number))
            return false;
        append_double(out, number);
    } else if (type == JSON_STRING) {
        Cursor text = take_counted(&stored);
        append_string(out, text.next, cursor_left(&text));
    } else if (type == JSON_OPAQUE) {
        append_opaque(out, &stored);
    } else {
        return false;
    }
    return !stored.overrun;
}

static bool append_node(GString *out, const JsonNode *node, unsigned depth, size_t limit)
{
    if (depth > JSON_DEPTH_LIMIT || out->len > limit)
        return false;
    if (!json_is_container(node))
        return append_scalar(out, node->type, node->stored);
    Container container;
    if (node->stored.overrun || !container_read(node, &container))
        return false;
    g_string_append_c(out, container.object ? '{' : '[');
    for (unsigned i = 0; i < (node->members ? node->members->len : container.count); i++) {
        JsonNode member = node->members ? g_array_index(node->members, JsonNode, i)
                                        : container_member(&container, i);
        if (i)
            bytes_put(out, ", ", 2);
        if (container.object) {
            append_string(out, member.key.data, member.key.size);
            bytes_put(out, ": ", 2);
        }
        if (!append_node(out, &member, depth + 1, limit))
            return false;
    }
    g_string_append_c(out, container.object ? '}' : ']');
    return true;
}

bool json_print(const JsonNode *node, size_t stored_size, GString *out)
{
    size_t limit = out->len + SCALAR_TEXT_LIMIT + stored_size * GROWTH_LIMIT;
    return append_node(out, node, 0, limit) && out->len <= UINT32_MAX;
}
