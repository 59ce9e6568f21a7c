/* Splits a parameter file into statements of tokens, expanding macros on the way. The reader asks
 * for the keyword first, because the keyword decides where its statement ends. */
#pragma once

#include "plan/parameters/macro.h"

/* A token is one of , ; ( ) or a word. A word keeps its quotes and escapes: "a b".c is one. */
typedef struct {
    const char *text;
    unsigned line;
    bool spaced; /* a blank stands before it */
} Token;

typedef struct {
    Input *input;
    Macros macros;
    GStringChunk *words;
    GArray *tokens; /* of the statement, after its keyword */
    unsigned taken;
    /* What an error would be about: the keyword, the token last taken, or a fault in the text. */
    const char *path;
    unsigned line;
} Lexer;

Lexer *lexer_open(const char *path, GError **error);
void lexer_free(Lexer *lexer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lexer, lexer_free)

/* Starts the next statement. *keyword is NULL when there are no more. */
bool lexer_read_keyword(Lexer *lexer, const char **keyword, GError **error);
/* Reads the rest of it: to the end of the line, or over any lines to a semicolon. */
bool lexer_read_line(Lexer *lexer, GError **error);
bool lexer_read_to_semicolon(Lexer *lexer, GError **error);
/* Passes over the rest of a statement that could not be read. */
void lexer_skip(Lexer *lexer, bool to_semicolon);

/* The statement's next token, or NULL. Commas are optional, so these pass over them. */
const char *lexer_take(Lexer *lexer);
const char *lexer_peek(Lexer *lexer);
/* Takes all the tokens that are left, as text. */
char *lexer_take_rest(Lexer *lexer);
/* Takes the next token if it is this one, whatever its case. */
bool lexer_accept(Lexer *lexer, const char *text);

bool token_is_word(const char *token);
/* The start of a token, as far as it could be a keyword. */
char *token_keyword(const char *token);
/* What a word says as a value: 'it''s', "it's" and E'it\047s' lose their quotes. NULL if its
 * quotes do not surround all of it. */
char *token_value(const char *word);
