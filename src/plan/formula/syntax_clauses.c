/* Where the syntax of a clause's expressions differs from SQL's. */
#include "plan/formula/parser.h"

const Infix clause_infixes[] = {
    {",", NULL, 0, FORM_POSTFIX, false},
    {"OR", "OR", LEVEL_OR, FORM_CHAIN, false},
    {"AND", "AND", LEVEL_AND, FORM_CHAIN, false},
    {"= @NULL", "IS NULL", LEVEL_COMPARISON, FORM_POSTFIX, false},
    {"<> @NULL", "IS NULL", LEVEL_COMPARISON, FORM_POSTFIX, true},
    {"= @PRESENT", "a test for presence", LEVEL_COMPARISON, FORM_POSTFIX, false},
    {"<> @PRESENT", "a test for presence", LEVEL_COMPARISON, FORM_POSTFIX, true},
    {"= @ABSENT", "a test for presence", LEVEL_COMPARISON, FORM_POSTFIX, true},
    {"<> @ABSENT", "a test for presence", LEVEL_COMPARISON, FORM_POSTFIX, false},
    {"=", "=", LEVEL_COMPARISON, FORM_BINARY, false},
    {"<>", "<>", LEVEL_COMPARISON, FORM_BINARY, false},
    {"!=", "<>", LEVEL_COMPARISON, FORM_BINARY, false},
    {"<", "<", LEVEL_COMPARISON, FORM_BINARY, false},
    {"<=", "<=", LEVEL_COMPARISON, FORM_BINARY, false},
    {">", ">", LEVEL_COMPARISON, FORM_BINARY, false},
    {">=", ">=", LEVEL_COMPARISON, FORM_BINARY, false},
    {"+", "+", LEVEL_SUM, FORM_BINARY, false},
    {"-", "-", LEVEL_SUM, FORM_BINARY, false},
    {"*", "*", LEVEL_PRODUCT, FORM_BINARY, false},
    {"/", "a quotient", LEVEL_PRODUCT, FORM_BINARY, false},
    {"\\", "a remainder", LEVEL_PRODUCT, FORM_BINARY, false},
    {0},
};

/* A name may have # in it. */
static Lexeme take_name(Parser *parser)
{
    Lexeme name = parser_take(parser);
    while (name.kind == LEXEME_WORD && parser->next.start == name.end &&
           (*name.end == '#' || parser->next.kind == LEXEME_WORD || g_ascii_isdigit(*name.end)))
        name.end = parser_take(parser).end;
    return name;
}

static Term *parse_keyword(Parser *parser)
{
    LexemeKind kind = parser->next.kind;
    if (kind != LEXEME_WORD && kind != LEXEME_NAME && kind != LEXEME_STRING)
        return parser_fail(parser, parser->next.start, "expected a keyword or text in quotes");
    Lexeme word = take_name(parser);
    return parser_constant(parser, word.start, KIND_TEXT, parser_unquote(parser, word));
}

static Term *fail_on_function(const Parser *parser, const char *start, const char *name)
{
    if (g_str_equal(name, "@GETVAL"))
        return parser_fail(parser, start, "@GETVAL and SQLEXEC look-ups are not supported");
    if (g_str_equal(name, "@PRESENT") || g_str_equal(name, "@ABSENT"))
        return parser_fail(parser, start, "this goes after a column and = or <>");
    formula_fail(parser->formula, start, parser->error, "the function %s is not supported", name);
    const char *nearest = suggest_function(name);
    if (nearest)
        error_hint(parser->error, "did you mean %s?", nearest);
    return NULL;
}

static Term *parse_function(Parser *parser)
{
    const char *start = parser_take(parser).start;
    if (parser->next.kind != LEXEME_WORD)
        return parser_fail(parser, start, "expected the name of a function");
    Lexeme word = parser_take(parser);
    g_autofree char *upper = g_ascii_strup(word.start, MIN(word.end - word.start, 64));
    g_autofree char *name = g_strconcat("@", upper, NULL);
    if (g_str_equal(name, "@NULL"))
        return parser_constant(parser, start, 0, NULL_VALUE);
    const Operation *function = find_operation(name);
    if (!function)
        return fail_on_function(parser, start, name);
    if (!parser_expect(parser, "("))
        return NULL;
    g_autoptr(GPtrArray) arguments = g_ptr_array_new();
    while (!parser_accept(parser, ")")) {
        if (arguments->len && !parser_accept(parser, ","))
            return parser_fail(parser, parser->next.start, "expected , or )");
        Term *argument = operation_wants(function, arguments->len) == 'k'
                             ? parse_keyword(parser)
                             : parse_level(parser, LEVEL_OR);
        if (!argument)
            return NULL;
        g_ptr_array_add(arguments, argument);
    }
    return parser_build(parser, function, start, (Term **)arguments->pdata, arguments->len);
}

Term *parse_clause_operand(Parser *parser)
{
    const char *start = parser->next.start;
    if (*start == '@')
        return parse_function(parser);
    if (lexeme_is(parser->next, "AND") || lexeme_is(parser->next, "OR"))
        return parser_fail(parser, start, "expected a column or a value");
    if (parser_accept(parser, "NULL"))
        return parser_constant(parser, start, 0, NULL_VALUE);
    bool before = parser_accept(parser, "BEFORE.");
    if (parser->next.kind != LEXEME_WORD && parser->next.kind != LEXEME_NAME)
        return parser_fail(parser, parser->next.start, "expected a column");
    Lexeme name = take_name(parser);
    if (lexeme_is(parser->next, "("))
        return parser_fail(parser, start, "the name of a function begins with @");
    Term *column = parse_column(parser, name);
    return before ? parser_build(parser, find_operation("@BEFORE"), start, &column, 1) : column;
}
