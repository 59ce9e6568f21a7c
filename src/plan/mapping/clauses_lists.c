/* The clauses that hold expressions. The file's lexer has expanded macros and dropped comments;
 * what is in a clause's brackets is put together again, and cut up by the rules of expressions. */
#include "model/sql_token.h"
#include "plan/formula/formula.h"
#include "plan/mapping/clauses.h"

enum {
    SHOWN_BYTES = 40,
    ROW_CHANGES = 1 << CHANGE_INSERT | 1 << CHANGE_UPDATE | 1 << CHANGE_DELETE
};

char *clauses_take_bracketed(Reader *reader, GError **error)
{
    Lexer *lexer = reader->lexer;
    if (!lexer_accept(lexer, "(")) {
        error_set(error, ERROR_FAILED, "%s needs brackets after it", reader->keyword);
        return NULL;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t depth = 1; lexer->taken < lexer->tokens->len;) {
        const char *token = g_array_index(lexer->tokens, Token, lexer->taken++).text;
        depth = depth + (*token == '(') - (*token == ')');
        if (!depth)
            return g_string_free(g_steal_pointer(&text), FALSE);
        if (text->len && !strchr(",)", *token) && text->str[text->len - 1] != '(')
            g_string_append_c(text, ' ');
        g_string_append(text, token);
    }
    error_set(error, ERROR_FAILED, "the bracket after %s is not closed", reader->keyword);
    return NULL;
}

/* Returns it interned, or NULL. */
static const char *check_expression(const char *start, const char *end, bool condition,
                                    GError **error)
{
    g_autofree char *text = g_strchomp(g_strndup(start, end - start));
    g_autoptr(Formula) formula =
        formula_new_expression(text, NULL, &(Expectation){.condition = condition}, error);
    if (!formula && error && *error)
        (*error)->code = ERROR_FAILED;
    return formula ? intern(text) : NULL;
}

static bool is_connective(Lexeme lexeme)
{
    return lexeme_is(lexeme, "AND") || lexeme_is(lexeme, "OR") || lexeme_is(lexeme, "NOT");
}

/* Commas are optional, so an item also ends where a name follows an operand. */
static Lexeme item_end(Lexeme at)
{
    for (const char *operand_end = NULL; at.kind != LEXEME_END && !lexeme_is(at, ",");
         at = lexeme_next(at)) {
        bool named = at.kind == LEXEME_WORD || at.kind == LEXEME_NAME;
        if (named && operand_end && operand_end < at.start && !is_connective(at))
            break;
        if (lexeme_is(at, "("))
            at = lexeme_closing(at);
        bool operand =
            at.kind == LEXEME_SYMBOL ? strchr(")#", *at.start) != NULL : !is_connective(at);
        operand_end = operand ? at.end : NULL;
    }
    return at;
}

static Lexeme skip_commas(Lexeme at)
{
    while (lexeme_is(at, ","))
        at = lexeme_next(at);
    return at;
}

static bool check_room(const Reader *reader, const GArray *items, GError **error)
{
    return items->len < CLAUSE_ITEM_LIMIT ||
           error_set(error, ERROR_FAILED, "a statement has at most %d entries of %s",
                     CLAUSE_ITEM_LIMIT, reader->keyword);
}

/* A token's name may have - in it, and a column's #. */
static bool take_assignment(const Reader *reader, Lexeme *at, GArray *items, GError **error)
{
    Assignment item = {.quoted = at->kind == LEXEME_NAME};
    const char *start = at->start, *end = at->end;
    if (item.quoted || at->kind == LEXEME_STRING) {
        item.name = lexeme_text(*at);
    } else {
        end = start + strcspn(start, " =,()'\"@");
        g_autofree char *name = g_strndup(start, end - start);
        item.name = intern(name);
    }
    Lexeme sign = lexeme_first(end, at->syntax);
    if (!*item.name || !lexeme_is(sign, "=")) {
        g_autofree char *shown = g_utf8_make_valid(start, (gssize)strnlen(start, SHOWN_BYTES));
        return error_set(error, ERROR_FAILED, "%s: expected NAME = EXPRESSION at: %s",
                         reader->keyword, shown);
    }
    Lexeme first = lexeme_next(sign);
    *at = item_end(first);
    if (!(item.expression = check_expression(first.start, at->start, false, error)))
        return error_context(error, "%s %s", reader->keyword, item.name);
    g_array_append_val(items, item);
    return true;
}

static bool read_assignments(Reader *reader, GArray *items, bool *uses_defaults, GError **error)
{
    g_autofree char *text = clauses_take_bracketed(reader, error);
    if (!text)
        return false;
    Lexeme at = skip_commas(lexeme_first(text, SYNTAX_POSTGRES));
    if (at.kind == LEXEME_END)
        return error_set(error, ERROR_FAILED, "%s is empty", reader->keyword);
    for (; at.kind != LEXEME_END; at = skip_commas(at)) {
        if (uses_defaults && !lexeme_is(lexeme_next(at), "=") && lexeme_take(&at, "USEDEFAULTS"))
            *uses_defaults = true;
        else if (!check_room(reader, items, error) || !take_assignment(reader, &at, items, error))
            return false;
    }
    return true;
}

bool clauses_read_colmap(Reader *reader, Rule *rule, GError **error)
{
    Clauses *clauses = rule->clauses;
    clauses->has_colmap = true;
    return read_assignments(reader, clauses->assignments, &clauses->uses_defaults, error);
}

bool clauses_read_tokens(Reader *reader, Rule *rule, GError **error)
{
    return read_assignments(reader, rule->clauses->tokens, NULL, error);
}

static bool add_test(const Reader *reader, Rule *rule, RowTest test, GError **error)
{
    test.keyword = reader->keyword;
    g_array_append_val(rule->clauses->tests, test);
    return test.expression || error_context(error, "%s", reader->keyword);
}

bool clauses_read_where(Reader *reader, Rule *rule, GError **error)
{
    g_autofree char *text = clauses_take_bracketed(reader, error);
    return text && check_room(reader, rule->clauses->tests, error) &&
           add_test(reader, rule,
                    (RowTest){.expression = check_expression(text, strchr(text, 0), true, error)},
                    error);
}

/* Adds the operation after `word` to a set of them. */
static bool take_operation(Lexeme *at, const char *word, unsigned *kinds)
{
    for (ChangeKind kind = CHANGE_INSERT; lexeme_is(*at, word) && kind <= CHANGE_DELETE; kind++) {
        if (lexeme_is(lexeme_next(*at), change_kind_name(kind))) {
            *at = lexeme_next(lexeme_next(*at));
            *kinds |= 1 << kind;
            return true;
        }
    }
    return false;
}

static bool take_raised(Lexeme *at, const Rule *rule, RowTest *test, GError **error)
{
    if (rule->kind != RULE_MAP)
        return error_set(error, ERROR_FAILED, "RAISEERROR belongs in a MAP");
    lexeme_take(at, "-");
    gint64 code;
    if (!g_ascii_string_to_signed(lexeme_text(*at), 10, 0, G_MAXINT, &code, NULL))
        return error_set(error, ERROR_FAILED, "RAISEERROR needs a number");
    *at = lexeme_next(*at);
    test->raises = true;
    test->code = (int)code;
    return true;
}

bool clauses_read_filter(Reader *reader, Rule *rule, GError **error)
{
    g_autofree char *text = clauses_take_bracketed(reader, error);
    if (!text || !check_room(reader, rule->clauses->tests, error))
        return false;
    RowTest test = {0};
    unsigned tested = 0;
    for (Lexeme at = lexeme_first(text, SYNTAX_POSTGRES); (at = skip_commas(at)).kind;) {
        if (take_operation(&at, "ON", &tested) || take_operation(&at, "IGNORE", &test.passed))
            continue;
        if (lexeme_take(&at, "RAISEERROR")) {
            if (!take_raised(&at, rule, &test, error))
                return false;
            continue;
        }
        if (test.expression)
            return error_set(error, ERROR_FAILED,
                             "FILTER has one condition; join its parts with AND or OR");
        const char *start = at.start;
        at = item_end(at);
        if (!(test.expression = check_expression(start, at.start, true, error)))
            return error_context(error, "FILTER");
    }
    test.passed |= tested ? ROW_CHANGES & ~tested : 0;
    return test.expression ? add_test(reader, rule, test, error)
                           : error_set(error, ERROR_FAILED, "FILTER needs a condition");
}
