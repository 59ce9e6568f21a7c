/* Reads a formula by precedence climbing. Its operators, and the operands that begin with a word,
 * are those of its syntax. */
#include "plan/formula/parser.h"
#include "model/decimal.h"

enum {
    SHOWN_CHARACTERS = 24
};

bool formula_fail(const Formula *formula, const char *place, GError **error, const char *format,
                  ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (!*place)
        return error_set(error, ERROR_USAGE, "at the end of the %s: %s",
                         formula->loose ? "expression" : "condition", reason);
    bool cut = g_utf8_strlen(place, -1) > SHOWN_CHARACTERS;
    g_autofree char *shown = cut ? g_utf8_substring(place, 0, SHOWN_CHARACTERS) : g_strdup(place);
    return error_set(error, ERROR_USAGE, "at character %ld (%s%s): %s",
                     g_utf8_pointer_to_offset(formula->text, place) + 1,
                     g_strdelimit(shown, "\r\n", ' '), cut ? "..." : "", reason);
}

Term *parser_fail(const Parser *parser, const char *place, const char *reason)
{
    formula_fail(parser->formula, place, parser->error, "%s", reason);
    return NULL;
}

static Term *fail_too_deep(const Parser *parser)
{
    formula_fail(parser->formula, parser->next.start, parser->error, "it nests more than %d deep",
                 FORMULA_DEPTH_LIMIT);
    return NULL;
}

Lexeme parser_take(Parser *parser)
{
    Lexeme taken = parser->next;
    parser->end = taken.end;
    parser->next = lexeme_next(taken);
    return taken;
}

bool parser_accept(Parser *parser, const char *phrase)
{
    Lexeme after = parser->next;
    if (!lexeme_take(&after, phrase))
        return false;
    while (parser->next.start < after.start)
        parser_take(parser);
    return true;
}

bool parser_expect(Parser *parser, const char *phrase)
{
    return parser_accept(parser, phrase) ||
           formula_fail(parser->formula, parser->next.start, parser->error, "expected %s", phrase);
}

/* NULL if an argument is. */
Term *parser_build(Parser *parser, const Operation *operation, const char *start,
                   Term *const *arguments, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        if (!arguments[i])
            return NULL;
    Term *term = term_new(parser->formula, operation, arguments, count);
    term->start = start;
    term->end = parser->end;
    return term->height > FORMULA_DEPTH_LIMIT ? fail_too_deep(parser) : term;
}

static Term *wrap(Parser *parser, const char *name, const char *start, Term *argument)
{
    return parser_build(parser, find_operation(name), start, &argument, 1);
}

Term *parser_constant(Parser *parser, const char *start, ValueKind kind, Value value)
{
    Term *term = parser_build(parser, &operation_constant, start, NULL, 0);
    term->kind = kind;
    term->value = value;
    return term;
}

/* NUL-terminated, without quotes. */
Value parser_unquote(Parser *parser, Lexeme lexeme)
{
    bool quoted = lexeme.kind == LEXEME_STRING || lexeme.kind == LEXEME_NAME;
    char *text = arena_alloc(&parser->formula->arena, lexeme.end - lexeme.start + 1), *to = text;
    for (const char *at = lexeme.start + quoted; at < lexeme.end - quoted; at++) {
        *to++ = *at;
        at += quoted && *at == *lexeme.start;
    }
    *to = '\0';
    return value_of(text, to - text);
}

Term *parse_string(Parser *parser)
{
    Lexeme string = parser_take(parser);
    Term *term = parser_constant(parser, string.start, KIND_TEXT, parser_unquote(parser, string));
    term->untyped = true;
    return term;
}

static Term *parse_number(Parser *parser)
{
    Arena *arena = &parser->formula->arena;
    Lexeme number = parser_take(parser);
    Value text = parser_unquote(parser, number);
    gint64 whole;
    Decimal decimal;
    if (parser->next.kind == LEXEME_WORD && parser->next.start == number.end)
        return parser_fail(parser, number.start, "this is not a number");
    if (g_ascii_string_to_signed(text.data, 10, 0, G_MAXINT64, &whole, NULL))
        return parser_constant(parser, number.start, KIND_INTEGER, value_of_integer(arena, whole));
    if (!decimal_parse(text, arena, &decimal) || ABS(decimal.point) + decimal.scale > DIGIT_LIMIT)
        return parser_fail(parser, number.start, "this number is too long");
    return parser_constant(parser, number.start, KIND_DECIMAL, decimal_format(decimal, arena));
}

bool parse_list(Parser *parser, GPtrArray *terms)
{
    do {
        Term *term = parse_level(parser, LEVEL_OR);
        if (!term)
            return false;
        g_ptr_array_add(terms, term);
    } while (parser_accept(parser, ","));
    return parser_expect(parser, ")");
}

Term *parse_column(Parser *parser, Lexeme name)
{
    if (lexeme_is(parser->next, "."))
        return parser_fail(parser, name.start, "a column is named without its table");
    Term *term = parser_build(parser, &operation_column, name.start, NULL, 0);
    term->name = parser_unquote(parser, name).data;
    term->quoted = name.kind == LEXEME_NAME;
    g_ptr_array_add(parser->formula->columns, term);
    return term;
}

static Term *parse_primary(Parser *parser)
{
    const char *start = parser->next.start;
    if (parser->formula->loose && (parser->next.kind == LEXEME_WORD || *start == '@'))
        return parse_clause_operand(parser);
    switch (parser->next.kind) {
    case LEXEME_STRING:
        return parse_string(parser);
    case LEXEME_NUMBER:
        return parse_number(parser);
    case LEXEME_NAME:
        return parse_column(parser, parser_take(parser));
    case LEXEME_WORD:
        return parse_sql_operand(parser);
    default:
        if (!parser_accept(parser, "("))
            return parser_fail(parser, start,
                               *start && strchr("'\"`", *start) ? "the quote is not closed"
                                                                : "expected a column or a value");
        Term *term = parse_level(parser, LEVEL_OR);
        return term && parser_expect(parser, ")") ? term : NULL;
    }
}

static Term *parse_operand(Parser *parser)
{
    const char *start = parser->next.start;
    if (parser_accept(parser, "NOT"))
        return wrap(parser, "NOT", start, parse_level(parser, LEVEL_NOT));
    bool minus = parser_accept(parser, "-");
    if (minus || parser_accept(parser, "+")) {
        Term *both[] = {parser_constant(parser, start, KIND_INTEGER, outcome_truth(false).value),
                        parse_level(parser, LEVEL_SIGN)};
        return parser_build(parser, find_operation(minus ? "-" : "+"), start, both, 2);
    }
    Term *term = parse_primary(parser);
    while (term && !parser->formula->loose && parser_accept(parser, "::"))
        term = parse_cast(parser, start, term);
    return term;
}

static const Infix *take_infix(Parser *parser, Level level)
{
    for (const Infix *infix = parser->formula->loose ? clause_infixes : sql_infixes; infix->phrase;
         infix++) {
        Lexeme ahead = parser->next;
        if (lexeme_take(&ahead, infix->phrase))
            return infix->level >= level && parser_accept(parser, infix->phrase) ? infix : NULL;
    }
    return NULL;
}

static bool add_operand(Parser *parser, const Infix *infix, GPtrArray *arguments)
{
    Term *term = parse_level(parser, infix->level + 1);
    g_ptr_array_add(arguments, term);
    return term;
}

static bool parse_operands(Parser *parser, const Infix *infix, GPtrArray *arguments)
{
    if (infix->form == FORM_POSTFIX)
        return true;
    if (infix->form == FORM_LIST)
        return parser_expect(parser, "(") && parse_list(parser, arguments);
    do {
        if (!add_operand(parser, infix, arguments))
            return false;
    } while (infix->form == FORM_CHAIN && parser_accept(parser, infix->phrase));
    if (infix->form == FORM_RANGE)
        return parser_expect(parser, "AND") && add_operand(parser, infix, arguments);
    return infix->form != FORM_PATTERN || !parser_accept(parser, "ESCAPE") ||
           add_operand(parser, infix, arguments);
}

Term *parse_level(Parser *parser, Level level)
{
    if (++parser->depth > FORMULA_DEPTH_LIMIT)
        return fail_too_deep(parser);
    const char *start = parser->next.start, *place;
    Term *term = parse_operand(parser);
    Level last = 0;
    for (const Infix *infix;
         place = parser->next.start, term && (infix = take_infix(parser, level));
         last = infix->level) {
        if (last == LEVEL_COMPARISON && infix->level == last)
            return parser_fail(parser, place, "comparisons do not chain; use AND or BETWEEN");
        g_autoptr(GPtrArray) arguments = g_ptr_array_new();
        g_ptr_array_add(arguments, term);
        if (!parse_operands(parser, infix, arguments))
            return NULL;
        term = parser_build(parser, find_operation(infix->operation), start,
                            (Term **)arguments->pdata, arguments->len);
        term = infix->negated ? wrap(parser, "NOT", start, term) : term;
    }
    parser->depth--;
    return term;
}

/* Engines disagree on what `a --1` is, and a comment could swallow what is joined to the text. */
static bool check_no_comment(const Formula *formula, GError **error)
{
    for (const char *at = formula->text; *at; at = lexeme_first(at, SYNTAX_POSTGRES).end) {
        while (g_ascii_isspace(*at))
            at++;
        if ((at[0] == '-' && at[1] == '-') || (at[0] == '/' && at[1] == '*'))
            return formula_fail(formula, at, error, "a condition cannot have a comment");
    }
    return true;
}

Formula *formula_parse(const char *text, bool loose, GError **error)
{
    if (strlen(text) > FORMULA_SIZE_LIMIT || !g_utf8_validate(text, -1, NULL)) {
        error_set(error, ERROR_USAGE, "%s is UTF-8 text of at most %d MiB",
                  loose ? "an expression" : "a condition", FORMULA_SIZE_LIMIT >> 20);
        return NULL;
    }
    g_autoptr(Formula) formula = g_new0(Formula, 1);
    formula->text = g_strdup(text);
    formula->loose = loose;
    formula->columns = g_ptr_array_new();
    Parser parser = {formula, lexeme_first(formula->text, SYNTAX_POSTGRES), .error = error};
    if (!check_no_comment(formula, error) || !(formula->root = parse_level(&parser, LEVEL_OR)))
        return NULL;
    if (parser.next.kind == LEXEME_END)
        return g_steal_pointer(&formula);
    parser_fail(&parser, parser.next.start,
                lexeme_is(parser.next, ")") ? "this bracket closes nothing"
                                            : "expected AND, OR or an operator that lockstep has");
    return NULL;
}
