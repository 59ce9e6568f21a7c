/* Text functions and LIKE. They count characters, and bear text that is not valid UTF-8. */
#include "plan/formula/term.h"

enum {
    TRIM_LEFT = 1,
    TRIM_RIGHT = 2,
};

size_t text_skip(Value text, size_t offset, int64_t count)
{
    for (; count > 0 && offset < text.size; count--)
        do
            offset++;
        while (offset < text.size && (text.data[offset] & 0xc0) == 0x80);
    return offset;
}

int64_t text_length(Value text)
{
    int64_t count = 0;
    for (size_t offset = 0; offset < text.size; offset = text_skip(text, offset, 1))
        count++;
    return count;
}

Value text_slice(Value text, size_t start, size_t end)
{
    return start < end ? value_of(text.data + start, end - start) : value_of("", 0);
}

/* One character for one, whatever the locale. None grows by more than half. */
static Value change_case(Value text, bool upper, Arena *arena)
{
    char *out = arena_alloc(arena, (size_t)text.size * 2), *to = out;
    for (size_t at = 0; at < text.size;) {
        char byte = text.data[at];
        gunichar character =
            byte & 0x80 ? g_utf8_get_char_validated(text.data + at, (gssize)(text.size - at)) : 0;
        if (character && g_unichar_validate(character)) {
            to += g_unichar_to_utf8(
                upper ? g_unichar_toupper(character) : g_unichar_tolower(character), to);
            at += g_utf8_skip[(guchar)byte];
        } else {
            *to++ = (char)(upper ? g_ascii_toupper(byte) : g_ascii_tolower(byte));
            at++;
        }
    }
    return value_of(out, to - out);
}

static Outcome apply_case(const Term *term, const Value *arguments, Arena *arena)
{
    return outcome_of(change_case(arguments[0], term->operation->detail, arena));
}

static Outcome apply_length(const Term *term G_GNUC_UNUSED, const Value *arguments, Arena *arena)
{
    return outcome_of(value_of_integer(arena, text_length(arguments[0])));
}

static Outcome apply_trim(const Term *term, const Value *arguments, Arena *arena G_GNUC_UNUSED)
{
    int sides = term->operation->detail;
    Value text = sides & TRIM_RIGHT ? value_without_padding(arguments[0]) : arguments[0];
    size_t start = 0;
    while (sides & TRIM_LEFT && start < text.size && text.data[start] == ' ')
        start++;
    return outcome_of(text_slice(text, start, text.size));
}

static Outcome apply_substr(const Term *term, const Value *arguments, Arena *arena G_GNUC_UNUSED)
{
    Value text = arguments[0];
    size_t start = text_skip(text, 0, value_integer(arguments[1]) - 1);
    return outcome_of(text_slice(
        text, start,
        term->count == 3 ? text_skip(text, start, value_integer(arguments[2])) : text.size));
}

/* `detail` is true for the right end. */
static Outcome apply_end(const Term *term, const Value *arguments, Arena *arena G_GNUC_UNUSED)
{
    Value text = arguments[0];
    int64_t count = value_integer(arguments[1]);
    return outcome_of(
        term->operation->detail
            ? text_slice(text, text_skip(text, 0, text_length(text) - count), text.size)
            : text_slice(text, 0, text_skip(text, 0, count)));
}

/* Engines disagree on what zero and negative places mean. */
static bool bind_places(Formula *formula, Term *term, GError **error)
{
    for (unsigned i = 1; i < term->count; i++)
        if (term->arguments[i]->value.state != VALUE_SET ||
            value_integer(term->arguments[i]->value) < 1)
            return formula_fail(formula, term->arguments[i]->start, error,
                                "this must be a number from 1 up");
    return true;
}

/* With `detail`, each text is followed by how many of its characters count. */
static Outcome apply_join(const Term *term, const Value *arguments, Arena *arena)
{
    unsigned step = 1 + term->operation->detail;
    size_t most = 0;
    for (unsigned i = 0; i < term->count; i += step)
        most += arguments[i].size;
    if (most > G_MAXINT32)
        return outcome_invalid("joined text is longer than 2 GiB");
    char *text = arena_alloc(arena, most), *to = text;
    for (const Value *part = arguments; part < arguments + term->count; part += step)
        if (part->size)
            to = mempcpy(to, part->data,
                         step > 1 ? text_skip(*part, 0, value_integer(part[1])) : part->size);
    return outcome_of(value_of(text, to - text));
}

/* Goes back only to the last %, so no pattern takes exponential time. `escape` is a byte, or -1. */
static bool is_like(Value text, Value pattern, int escape)
{
    size_t at = 0, next = 0, after_star = 0, tried = 0;
    while (at < text.size) {
        int sign = next < pattern.size ? (guchar)pattern.data[next] : -2;
        bool escaped = sign == escape && next + 1 < pattern.size;
        if (sign == '%' && !escaped) {
            after_star = ++next;
            tried = at;
        } else if (sign == '_' && !escaped) {
            next++;
            at = text_skip(text, at, 1);
        } else if (sign >= 0 && pattern.data[next + escaped] == text.data[at]) {
            next += 1 + escaped;
            at++;
        } else if (after_star) {
            next = after_star;
            at = tried = text_skip(text, tried, 1);
        } else {
            return false;
        }
    }
    while (next < pattern.size && pattern.data[next] == '%')
        next++;
    return next == pattern.size;
}

/* `detail` is true if case does not count. */
static Outcome apply_like(const Term *term, const Value *arguments, Arena *arena)
{
    Value text = arguments[0], pattern = arguments[1];
    int escape = term->count < 3 ? '\\' : arguments[2].size ? *arguments[2].data : -1;
    if (term->operation->detail) {
        text = change_case(text, false, arena);
        pattern = change_case(pattern, false, arena);
    }
    return outcome_truth(is_like(text, pattern, escape));
}

static bool bind_like(Formula *formula, Term *term, GError **error)
{
    if (term->count < 3)
        return true;
    Value escape = term->arguments[2]->value;
    return (escape.state == VALUE_SET &&
            (!escape.size ||
             (escape.size == 1 && g_ascii_ispunct(*escape.data) && !strchr("%_", *escape.data)))) ||
           formula_fail(formula, term->arguments[2]->start, error,
                        "the escape must be one punctuation mark, and not %% or _");
}

const Operation text_operations[] = {
    {"LIKE", "tt?t", KIND_BOOLEAN, apply_like, NULL, bind_like, false},
    {"ILIKE", "tt?t", KIND_BOOLEAN, apply_like, NULL, bind_like, true},
    {"||", "tt", KIND_TEXT, apply_join, NULL, NULL, 0},
    {"lower", "t", KIND_TEXT, apply_case, NULL, NULL, false},
    {"upper", "t", KIND_TEXT, apply_case, NULL, NULL, true},
    {"length", "t", KIND_INTEGER, apply_length, NULL, NULL, 0},
    {"char_length", "t", KIND_INTEGER, apply_length, NULL, NULL, 0},
    {"trim", "t", KIND_TEXT, apply_trim, NULL, NULL, TRIM_LEFT | TRIM_RIGHT},
    {"ltrim", "t", KIND_TEXT, apply_trim, NULL, NULL, TRIM_LEFT},
    {"rtrim", "t", KIND_TEXT, apply_trim, NULL, NULL, TRIM_RIGHT},
    {"substr", "ti?i", KIND_TEXT, apply_substr, NULL, bind_places, 0},
    {"substring", "ti?i", KIND_TEXT, apply_substr, NULL, bind_places, 0},
    {"left", "ti", KIND_TEXT, apply_end, NULL, bind_places, false},
    {"right", "ti", KIND_TEXT, apply_end, NULL, bind_places, true},
    {"@STRCAT", "t+", KIND_TEXT, apply_join, NULL, NULL, false},
    {"@STRNCAT", "ti*", KIND_TEXT, apply_join, NULL, NULL, true},
    {"@STRUP", "t", KIND_TEXT, apply_case, NULL, NULL, true},
    {"@STRLEN", "t", KIND_INTEGER, apply_length, NULL, NULL, 0},
    {"@STRTRIM", "t", KIND_TEXT, apply_trim, NULL, NULL, TRIM_LEFT | TRIM_RIGHT},
    {"@STRLTRIM", "t", KIND_TEXT, apply_trim, NULL, NULL, TRIM_LEFT},
    {"@STRRTRIM", "t", KIND_TEXT, apply_trim, NULL, NULL, TRIM_RIGHT},
    {0},
};
