#include "model/json.h"

#include <math.h>

#include "model/decimal.h"

enum {
    DEPTH_LIMIT = 1000,
    DOUBLES_DEPTH_LIMIT = 100,
    DECIMAL_SCALE_LIMIT = 16383,
    DECIMAL_DIGITS_LIMIT = 131072,
    REPLACEMENT = 0xfffd,
};

typedef struct {
    const char *at, *end;
    JsonForm form;
    Arena *arena;
    GString *out, *string; /* `string` holds the last one that was read, without its escapes */
    const char *loss;
} Parser;

typedef struct {
    Value key;
    size_t start, size; /* of its text, key and all, in the output */
} Member;

static const char escapes[] = "\"\\bfnrt/", escaped[] = "\"\\\b\f\n\r\t/";

static bool parse_value(Parser *parser, unsigned depth);

static void skip_spaces(Parser *parser)
{
    while (parser->at < parser->end && *parser->at && strchr(" \t\n\r", *parser->at))
        parser->at++;
}

static bool accept(Parser *parser, const char *text)
{
    size_t size = strlen(text);
    if ((size_t)(parser->end - parser->at) < size || memcmp(parser->at, text, size) != 0)
        return false;
    parser->at += size;
    return true;
}

static bool accept_token(Parser *parser, const char *text)
{
    skip_spaces(parser);
    return accept(parser, text);
}

static bool take_hex(Parser *parser, gunichar *unit)
{
    *unit = 0;
    for (int i = 0; i < 4; i++) {
        if (parser->at == parser->end || !g_ascii_isxdigit(*parser->at))
            return false;
        *unit = *unit * 16 + g_ascii_xdigit_value(*parser->at++);
    }
    return true;
}

static bool take_code_point(Parser *parser)
{
    gunichar point, low;
    if (!take_hex(parser, &point))
        return false;
    const char *after = parser->at;
    if (point >> 10 == 0x36 && accept(parser, "\\u") && take_hex(parser, &low) && low >> 10 == 0x37)
        point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
    else
        parser->at = after;
    if (point >> 11 == 0x1b || (!point && parser->form == JSON_DECIMALS)) {
        parser->loss = point ? "it has half of a surrogate pair" : "it has the escape \\u0000";
        point = REPLACEMENT;
    }
    g_string_append_unichar(parser->string, point);
    return true;
}

static void put_string(GString *out, const GString *string)
{
    g_string_append_c(out, '"');
    for (size_t i = 0; i < string->len; i++) {
        char character = string->str[i];
        if ((uint8_t)character >= ' ' && character != '"' && character != '\\') {
            g_string_append_c(out, character);
            continue;
        }
        const char *known = character ? strchr(escaped, character) : NULL;
        if (known)
            bytes_put(out, (char[]){'\\', escapes[known - escaped]}, 2);
        else
            g_string_append_printf(out, "\\u%04x", character);
    }
    g_string_append_c(out, '"');
}

/* What follows the opening quote. */
static bool parse_string(Parser *parser)
{
    g_string_truncate(parser->string, 0);
    while (parser->at < parser->end && (uint8_t)*parser->at >= ' ') {
        char character = *parser->at++;
        if (character == '"') {
            put_string(parser->out, parser->string);
            return true;
        }
        if (character != '\\') {
            g_string_append_c(parser->string, character);
        } else if (accept(parser, "u")) {
            if (!take_code_point(parser))
                return false;
        } else {
            const char *known =
                parser->at < parser->end && *parser->at ? strchr(escapes, *parser->at++) : NULL;
            if (!known)
                return false;
            g_string_append_c(parser->string, escaped[known - escapes]);
        }
    }
    return false;
}

static bool take_digits(Parser *parser)
{
    const char *start = parser->at;
    while (parser->at < parser->end && g_ascii_isdigit(*parser->at))
        parser->at++;
    return parser->at != start;
}

static void put_decimal(Parser *parser, Decimal number)
{
    Value text = decimal_format(number, parser->arena);
    bytes_put(parser->out, text.data, text.size);
}

static bool is_64_bits(Decimal number, Value text)
{
    const char *limit = number.negative ? "-9223372036854775808" : "18446744073709551615";
    return text.size < strlen(limit) ||
           (text.size == strlen(limit) && memcmp(text.data, limit, text.size) <= 0);
}

static bool put_double(Parser *parser, Decimal written)
{
    double number = decimal_to_float(written, false);
    if (isinf(number))
        return false;
    Decimal kept = decimal_of_float(number, false, parser->arena);
    if (!decimal_equal(kept, written))
        parser->loss = "it has a number that a double would round";
    if (kept.point >= -14 && (kept.point <= 15 || kept.count > kept.point)) {
        kept.scale = MAX(kept.count - kept.point, 1);
        put_decimal(parser, kept);
    } else {
        put_decimal(parser, (Decimal){kept.negative, kept.digits, kept.count, 1, kept.count - 1});
        g_string_append_printf(parser->out, "e%d", kept.point - 1);
    }
    return true;
}

static bool parse_number(Parser *parser)
{
    const char *start = parser->at;
    accept(parser, "-");
    if (!accept(parser, "0") && !take_digits(parser))
        return false;
    const char *integer_end = parser->at;
    if (accept(parser, ".") && !take_digits(parser))
        return false;
    if (accept(parser, "e") || accept(parser, "E")) {
        if (!accept(parser, "+"))
            accept(parser, "-");
        if (!take_digits(parser))
            return false;
    }
    Value text = value_of(start, parser->at - start);
    Decimal number;
    if (parser->form == JSON_AS_WRITTEN)
        return true;
    if (!decimal_parse(text, parser->arena, &number))
        return false;
    if (parser->form == JSON_DOUBLES && (parser->at != integer_end || !is_64_bits(number, text)))
        return put_double(parser, number);
    put_decimal(parser, number);
    return number.scale <= DECIMAL_SCALE_LIMIT && number.point <= DECIMAL_DIGITS_LIMIT;
}

static bool parse_array(Parser *parser, unsigned depth)
{
    g_string_append_c(parser->out, '[');
    for (bool first = true; !accept_token(parser, "]"); first = false) {
        g_string_append(parser->out, first ? "" : ", ");
        if ((!first && !accept(parser, ",")) || !parse_value(parser, depth))
            return false;
    }
    g_string_append_c(parser->out, ']');
    return true;
}

/* Shorter keys come first. */
static gint compare_members(gconstpointer first, gconstpointer second)
{
    Value a = ((const Member *)first)->key, b = ((const Member *)second)->key;
    return a.size != b.size ? (a.size > b.size) - (a.size < b.size)
                            : memcmp(a.data, b.data, a.size);
}

/* Writes the members again from `start`, sorted. Of those with one key, the last counts. */
static void put_members(Parser *parser, GArray *members, size_t start)
{
    GString *out = parser->out;
    g_autofree char *written = g_memdup2(out->str + start, out->len - start);
    g_string_append_c(g_string_truncate(out, start), '{');
    g_array_sort(members, compare_members);
    for (unsigned i = 0; i < members->len; i++) {
        const Member *member = &g_array_index(members, Member, i);
        if (i + 1 < members->len && value_equal(member->key, member[1].key)) {
            parser->loss = "it has the same key twice in one object";
            continue;
        }
        g_string_append(out, out->len > start + 1 ? ", " : "");
        bytes_put(out, written + member->start - start, member->size);
    }
    g_string_append_c(out, '}');
}

static bool parse_object(Parser *parser, unsigned depth)
{
    g_autoptr(GArray) members = g_array_new(FALSE, FALSE, sizeof(Member));
    size_t start = parser->out->len;
    while (!accept_token(parser, "}")) {
        Member member = {.start = parser->out->len};
        if ((members->len && !accept(parser, ",")) || !accept_token(parser, "\"") ||
            !parse_string(parser) || !accept_token(parser, ":"))
            return false;
        member.key = value_copy(parser->arena, value_of(parser->string->str, parser->string->len));
        g_string_append(parser->out, ": ");
        if (!parse_value(parser, depth))
            return false;
        member.size = parser->out->len - member.start;
        g_array_append_val(members, member);
    }
    put_members(parser, members, start);
    return true;
}

static bool parse_value(Parser *parser, unsigned depth)
{
    static const char *const words[] = {"true", "false", "null"};
    bool has_room = depth < (parser->form == JSON_DOUBLES ? DOUBLES_DEPTH_LIMIT : DEPTH_LIMIT);
    if (accept_token(parser, "\""))
        return parse_string(parser);
    if (accept(parser, "["))
        return has_room && parse_array(parser, depth + 1);
    if (accept(parser, "{"))
        return has_room && parse_object(parser, depth + 1);
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (accept(parser, words[i]))
            return g_string_append(parser->out, words[i]);
    return parse_number(parser);
}

const char *json_rewrite(Value text, JsonForm form, Arena *arena, Value *result)
{
    g_autoptr(GString) out = g_string_sized_new(text.size), string = g_string_new(NULL);
    Parser parser = {text.data, text.data + text.size, form, arena, out, string, NULL};
    bool valid = parse_value(&parser, 0);
    skip_spaces(&parser);
    if (!valid || parser.at != parser.end) {
        *result = NULL_VALUE;
        return "it is not JSON, or is beyond the limits of the column's JSON";
    }
    *result = form == JSON_AS_WRITTEN ? text : value_copy(arena, value_of(out->str, out->len));
    return form == JSON_AS_WRITTEN ? NULL : parser.loss;
}
