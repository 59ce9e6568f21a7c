/* What the two syntaxes of formulas share. Functions that give a term give NULL on an error. */
#pragma once

#include "model/sql_token.h"
#include "plan/formula/term.h"

typedef enum {
    LEVEL_OR = 1,
    LEVEL_AND,
    LEVEL_NOT,
    LEVEL_IS,
    LEVEL_COMPARISON,
    LEVEL_LIKE,
    LEVEL_JOIN,
    LEVEL_SUM,
    LEVEL_PRODUCT,
    LEVEL_SIGN,
} Level;

typedef struct {
    Formula *formula;
    Lexeme next;
    const char *end; /* of the last lexeme taken */
    unsigned depth;
    GError **error;
} Parser;

/* How an operator goes on after its words. */
typedef enum {
    FORM_POSTFIX,
    FORM_BINARY,
    FORM_CHAIN,
    FORM_LIST,
    FORM_RANGE,
    FORM_PATTERN,
} Form;

typedef struct {
    const char *phrase, *operation;
    Level level;
    Form form;
    bool negated;
} Infix;

/* parser.c */
Term *parser_fail(const Parser *parser, const char *place, const char *reason);
Lexeme parser_take(Parser *parser);
bool parser_accept(Parser *parser, const char *phrase);
bool parser_expect(Parser *parser, const char *phrase);
Term *parser_build(Parser *parser, const Operation *operation, const char *start,
                   Term *const *arguments, unsigned count);
Term *parser_constant(Parser *parser, const char *start, ValueKind kind, Value value);
Value parser_unquote(Parser *parser, Lexeme lexeme);
Term *parse_level(Parser *parser, Level level);
Term *parse_column(Parser *parser, Lexeme name);
Term *parse_string(Parser *parser);
/* Appends the terms up to and including the closing bracket. */
bool parse_list(Parser *parser, GPtrArray *terms);

/* syntax_sql.c */
extern const Infix sql_infixes[];
/* One that begins with a word. */
Term *parse_sql_operand(Parser *parser);
/* Reads the type that `argument` is cast to. */
Term *parse_cast(Parser *parser, const char *start, Term *argument);

/* syntax_clauses.c */
extern const Infix clause_infixes[];
/* One that begins with a word or an @. */
Term *parse_clause_operand(Parser *parser);
