/* SQL's syntax: its operators, with PostgreSQL's precedence, and its casts, calls and literals. */
#include "plan/formula/parser.h"

const Infix sql_infixes[] = {
    {",", NULL, 0, FORM_POSTFIX, false}, /* first, so that a long list is read quickly */
    {"OR", "OR", LEVEL_OR, FORM_CHAIN, false},
    {"AND", "AND", LEVEL_AND, FORM_CHAIN, false},
    {"IS NULL", "IS NULL", LEVEL_IS, FORM_POSTFIX, false},
    {"IS NOT NULL", "IS NULL", LEVEL_IS, FORM_POSTFIX, true},
    {"IS TRUE", "IS TRUE", LEVEL_IS, FORM_POSTFIX, false},
    {"IS NOT TRUE", "IS TRUE", LEVEL_IS, FORM_POSTFIX, true},
    {"IS FALSE", "IS FALSE", LEVEL_IS, FORM_POSTFIX, false},
    {"IS NOT FALSE", "IS FALSE", LEVEL_IS, FORM_POSTFIX, true},
    {"IS DISTINCT FROM", "<=>", LEVEL_IS, FORM_BINARY, true},
    {"IS NOT DISTINCT FROM", "<=>", LEVEL_IS, FORM_BINARY, false},
    {"<= >", "<=>", LEVEL_COMPARISON, FORM_BINARY, false},
    {"=", "=", LEVEL_COMPARISON, FORM_BINARY, false},
    {"==", "=", LEVEL_COMPARISON, FORM_BINARY, false},
    {"<>", "<>", LEVEL_COMPARISON, FORM_BINARY, false},
    {"!=", "<>", LEVEL_COMPARISON, FORM_BINARY, false},
    {"<", "<", LEVEL_COMPARISON, FORM_BINARY, false},
    {"<=", "<=", LEVEL_COMPARISON, FORM_BINARY, false},
    {">", ">", LEVEL_COMPARISON, FORM_BINARY, false},
    {">=", ">=", LEVEL_COMPARISON, FORM_BINARY, false},
    {"IN", "IN", LEVEL_LIKE, FORM_LIST, false},
    {"NOT IN", "IN", LEVEL_LIKE, FORM_LIST, true},
    {"BETWEEN", "BETWEEN", LEVEL_LIKE, FORM_RANGE, false},
    {"NOT BETWEEN", "BETWEEN", LEVEL_LIKE, FORM_RANGE, true},
    {"LIKE", "LIKE", LEVEL_LIKE, FORM_PATTERN, false},
    {"NOT LIKE", "LIKE", LEVEL_LIKE, FORM_PATTERN, true},
    {"ILIKE", "ILIKE", LEVEL_LIKE, FORM_PATTERN, false},
    {"NOT ILIKE", "ILIKE", LEVEL_LIKE, FORM_PATTERN, true},
    {"||", "||", LEVEL_JOIN, FORM_BINARY, false},
    {"+", "+", LEVEL_SUM, FORM_BINARY, false},
    {"-", "-", LEVEL_SUM, FORM_BINARY, false},
    {"*", "*", LEVEL_PRODUCT, FORM_BINARY, false},
    {"/", "/", LEVEL_PRODUCT, FORM_BINARY, false},
    {"%", "mod", LEVEL_PRODUCT, FORM_BINARY, false},
    {"MOD", "mod", LEVEL_PRODUCT, FORM_BINARY, false},
    {"DIV", "div", LEVEL_PRODUCT, FORM_BINARY, false},
    {0},
};

static Term *parse_bytes(Parser *parser, const char *start)
{
    Value digits = parser_unquote(parser, parser_take(parser));
    if (!value_decode_hex(&parser->formula->arena, &digits))
        return parser_fail(parser, start, "expected pairs of hexadecimal digits");
    return parser_constant(parser, start, KIND_BYTES, digits);
}

static const char *lower_word(Parser *parser, Lexeme word)
{
    char *text = (char *)parser_unquote(parser, word).data;
    for (char *at = text; *at; at++)
        *at = g_ascii_tolower(*at);
    return word.kind == LEXEME_WORD ? text : "";
}

Term *parse_cast(Parser *parser, const char *start, Term *argument)
{
    Lexeme type = parser_take(parser);
    const Operation *cast = find_cast(lower_word(parser, type));
    if (cast && !lexeme_is(parser->next, "("))
        return parser_build(parser, cast, start, &argument, 1);
    return parser_fail(
        parser, type.start,
        "a cast is to text, integer, numeric, boolean, date, time, timestamp, timestamptz "
        "or uuid, with no length");
}

static Term *fail_on_clock(const Parser *parser, const char *place)
{
    return parser_fail(
        parser, place,
        "a condition must give the same answer for a row at any time; write the value out");
}

static Term *parse_call(Parser *parser, const char *start, const char *name)
{
    static const char *const changing[] = {
        "now", "curdate", "curtime",        "sysdate",       "random",   "rand",
        "age", "getdate", "unix_timestamp", "utc_timestamp", "datetime", NULL};
    if (g_str_equal(name, "cast")) {
        Term *term = parse_level(parser, LEVEL_OR);
        term = term && parser_expect(parser, "AS") ? parse_cast(parser, start, term) : NULL;
        return term && parser_expect(parser, ")") ? term : NULL;
    }
    if (g_str_equal(name, "extract")) {
        Lexeme field = parser_take(parser);
        name = lower_word(parser, field);
        if (!g_strv_contains((const char *[]){"year", "month", "day", NULL}, name))
            return parser_fail(parser, field.start, "expected YEAR, MONTH or DAY");
        if (!parser_expect(parser, "FROM"))
            return NULL;
    }
    const Operation *function = g_str_equal(name, "date") ? find_cast(name) : find_operation(name);
    if (!function && g_strv_contains(changing, name))
        return fail_on_clock(parser, start);
    if (!function)
        return parser_fail(
            parser, start,
            "lockstep has no such function; it has abs, char_length, coalesce, date, day, "
            "div, left, length, lower, ltrim, mod, month, nullif, right, rtrim, substr, "
            "trim, upper and year");
    g_autoptr(GPtrArray) arguments = g_ptr_array_new();
    return parse_list(parser, arguments)
               ? parser_build(parser, function, start, (Term **)arguments->pdata, arguments->len)
               : NULL;
}

Term *parse_sql_operand(Parser *parser)
{
    static const char *const reserved[] = {"and", "or", "not", "in", "is", "like", "between", NULL};
    static const char *const clocks[] = {"current_date",
                                         "current_time",
                                         "current_timestamp",
                                         "localtime",
                                         "localtimestamp",
                                         "current_user",
                                         NULL};
    Lexeme lexeme = parser_take(parser);
    const char *word = lower_word(parser, lexeme), *start = lexeme.start;
    if (g_str_equal(word, "null"))
        return parser_constant(parser, start, 0, NULL_VALUE);
    if (g_str_equal(word, "true") || g_str_equal(word, "false"))
        return parser_constant(parser, start, KIND_BOOLEAN, outcome_truth(*word == 't').value);
    if (g_strv_contains((const char *[]){"select", "exists", NULL}, word))
        return parser_fail(parser, start,
                           "a condition sees only its own row, so it cannot have a subquery");
    if (g_str_equal(word, "case"))
        return parser_fail(parser, start, "CASE is not supported; use AND and OR");
    if (g_str_equal(word, "where"))
        return parser_fail(parser, start, "write the condition without WHERE");
    if (g_strv_contains(reserved, word))
        return parser_fail(parser, start, "expected a column or a value");
    if (g_strv_contains(clocks, word))
        return fail_on_clock(parser, start);
    if (parser_accept(parser, "("))
        return parse_call(parser, start, word);
    if (parser->next.kind != LEXEME_STRING)
        return parse_column(parser, lexeme);
    if (g_str_equal(word, "x"))
        return parse_bytes(parser, start);
    Term *text = parse_string(parser);
    return find_cast(word) ? parser_build(parser, find_cast(word), start, &text, 1)
                           : parser_fail(parser, start, "lockstep has no literals of this type");
}
