/* The @functions for text that SQL has no twin of. Places count characters, from 1. */
#include "model/cast.h"
#include "model/decimal.h"
#include "plan/formula/term.h"

enum {
    GROWTH_LIMIT = 16 << 20, /* bytes that @STRSUB may add */
    WIDTH_LIMIT = 4000,      /* of @STRNUM */
};

static Outcome apply_extract(const Term *term G_GNUC_UNUSED, const Value *arguments,
                             Arena *arena G_GNUC_UNUSED)
{
    Value text = arguments[0];
    int64_t first = MAX(value_integer(arguments[1]), 1), last = value_integer(arguments[2]);
    size_t start = text_skip(text, 0, first - 1);
    return outcome_of(
        text_slice(text, start, last < first ? start : text_skip(text, start, last - first + 1)));
}

/* `detail` is true if only equality is asked. */
static Outcome apply_compare(const Term *term, const Value *arguments, Arena *arena)
{
    Value a = arguments[0], b = arguments[1];
    if (term->count == 3) {
        a.size = text_skip(a, 0, value_integer(arguments[2]));
        b.size = text_skip(b, 0, value_integer(arguments[2]));
    }
    if (term->operation->detail)
        return outcome_truth(value_equal(a, b));
    int order = value_order(KIND_TEXT, a, b, arena);
    return outcome_of(value_of_integer(arena, (order > 0) - (order < 0)));
}

static const char *find(Value text, size_t from, Value wanted)
{
    return wanted.size && from < text.size
               ? memmem(text.data + from, text.size - from, wanted.data, wanted.size)
               : NULL;
}

static Outcome apply_find(const Term *term, const Value *arguments, Arena *arena)
{
    Value text = arguments[0];
    int64_t first = term->count == 3 ? MAX(value_integer(arguments[2]), 1) : 1;
    const char *found = find(text, text_skip(text, 0, first - 1), arguments[1]);
    return outcome_of(value_of_integer(
        arena, found ? text_length(value_of(text.data, found - text.data)) + 1 : 0));
}

/* Each pair works on what the one before it has made. */
static Outcome apply_replace(const Term *term, const Value *arguments, Arena *arena)
{
    Value text = arguments[0];
    size_t grown = 0;
    for (unsigned i = 1; i < term->count; i += 2) {
        Value old = arguments[i], new = arguments[i + 1];
        size_t count = 0, from = 0;
        for (const char *at; (at = find(text, from, old)); from = at - text.data + old.size)
            count++;
        if (!count)
            continue;
        size_t size = text.size - count * old.size + count * new.size;
        grown += size - MIN(size, arguments[0].size);
        if (grown > GROWTH_LIMIT || size > G_MAXINT32)
            return outcome_invalid("@STRSUB would add more than 16 MiB");
        char *out = arena_alloc(arena, size), *to = out;
        from = 0;
        for (const char *at; (at = find(text, from, old)); from = at - text.data + old.size) {
            to = mempcpy(to, text.data + from, at - text.data - from);
            to = new.size ? mempcpy(to, new.data, new.size) : to;
        }
        memcpy(to, text.data + from, text.size - from);
        text = value_of(out, size);
    }
    return outcome_of(text);
}

static Outcome apply_number(const Term *term G_GNUC_UNUSED, const Value *arguments, Arena *arena)
{
    Value text = value_without_padding(arguments[0]);
    while (text.size && *text.data == ' ')
        text = text_slice(text, 1, text.size);
    Decimal number;
    return text.size <= DIGIT_LIMIT && decimal_parse(text, arena, &number) &&
                   ABS(number.point) + number.scale <= DIGIT_LIMIT
               ? outcome_of(decimal_format(number, arena))
               : outcome_invalid("the text is not a number");
}

typedef enum {
    ALIGN_LEFT,
    ALIGN_LEFT_SPACE,
    ALIGN_RIGHT,
    ALIGN_RIGHT_ZERO,
} Alignment;

static Outcome apply_aligned(const Term *term, const Value *arguments, Arena *arena)
{
    Value digits = arguments[0];
    value_cast(term->arguments[0]->kind == KIND_BOOLEAN ? KIND_INTEGER : term->arguments[0]->kind,
               0, &(Column){.kind = KIND_TEXT}, arena, &digits);
    size_t width = term->position;
    if (width && digits.size > width)
        return outcome_invalid("the number is longer than the length that @STRNUM has");
    if (!width || term->choice == ALIGN_LEFT)
        return outcome_of(digits);
    bool zeros = term->choice == ALIGN_RIGHT_ZERO;
    char *text = memset(arena_alloc(arena, width), zeros ? '0' : ' ', width);
    char *place = term->choice == ALIGN_LEFT_SPACE ? text : text + width - digits.size;
    memcpy(place, digits.data, digits.size);
    if (zeros && *place == '-') {
        *place = '0';
        *text = '-';
    }
    return outcome_of(value_of(text, width));
}

/* Without a length, it fills the column that it goes to. */
static bool bind_aligned(Formula *formula, Term *term, GError **error)
{
    static const char *const alignments[] = {"LEFT", "LEFTSPACE", "RIGHT", "RIGHTZERO", NULL};
    if ((term->choice = term_keyword(formula, term->arguments[1], alignments, error)) < 0)
        return false;
    const Column *target = formula->root == term ? formula->expected.target : NULL;
    if (term->count < 3) {
        term->position =
            target && target->kind == KIND_TEXT && target->size <= WIDTH_LIMIT ? target->size : 0;
        return true;
    }
    Value length = term->arguments[2]->value;
    if (length.state != VALUE_SET || value_integer(length) < 1 ||
        value_integer(length) > WIDTH_LIMIT)
        return formula_fail(formula, term->arguments[2]->start, error,
                            "this must be a number from 1 to %d", WIDTH_LIMIT);
    term->position = value_integer(length);
    return true;
}

static Outcome apply_to_hex(const Term *term G_GNUC_UNUSED, const Value *arguments, Arena *arena)
{
    Value bytes = arguments[0];
    if (bytes.size > G_MAXINT32 / 2)
        return outcome_invalid("the digits would be longer than 2 GiB");
    char *text = arena_alloc(arena, (size_t)bytes.size * 2), *to = text;
    for (size_t i = 0; i < bytes.size; i++) {
        *to++ = "0123456789ABCDEF"[(uint8_t)bytes.data[i] >> 4];
        *to++ = "0123456789ABCDEF"[bytes.data[i] & 15];
    }
    return outcome_of(value_of(text, to - text));
}

static bool bind_to_hex(Formula *formula, Term *term, GError **error)
{
    ValueKind kind = term->arguments[0]->kind;
    return (kind >= KIND_BYTES && kind != KIND_UUID) ||
           term_convert(formula, term->arguments, KIND_BYTES, error);
}

static Outcome apply_from_hex(const Term *term G_GNUC_UNUSED, const Value *arguments, Arena *arena)
{
    Value value = arguments[0];
    return value_decode_hex(arena, &value)
               ? outcome_of(value)
               : outcome_invalid("the text is not pairs of hexadecimal digits");
}

const Operation string_operations[] = {
    {"@STREXT", "tii", KIND_TEXT, apply_extract, NULL, NULL, 0},
    {"@STREQ", "tt", KIND_BOOLEAN, apply_compare, NULL, NULL, true},
    {"@STRCMP", "tt", KIND_INTEGER, apply_compare, NULL, NULL, false},
    {"@STRNCMP", "tti", KIND_INTEGER, apply_compare, NULL, NULL, false},
    {"@STRFIND", "tt?i", KIND_INTEGER, apply_find, NULL, NULL, 0},
    {"@STRSUB", "ttt*", KIND_TEXT, apply_replace, NULL, NULL, 0},
    {"@NUMSTR", "t", KIND_DECIMAL, apply_number, NULL, NULL, 0},
    {"@STRNUM", "nk?i", KIND_TEXT, apply_aligned, NULL, bind_aligned, 0},
    {"@BINTOHEX", "x", KIND_TEXT, apply_to_hex, NULL, bind_to_hex, 0},
    {"@HEXTOBIN", "t", KIND_BYTES, apply_from_hex, NULL, NULL, 0},
    {0},
};
