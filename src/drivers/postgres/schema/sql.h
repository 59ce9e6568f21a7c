/* A scanner for the SQL that pg_dump writes. There, keywords are in capitals and a name with
 * capitals is quoted, so a bare word in capitals is never a user's. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum {
    TOKEN_END,
    TOKEN_KEYWORD,
    TOKEN_NAME, /* bare or quoted */
    TOKEN_STRING,
    TOKEN_LINE, /* a comment or a psql command, without its newline */
    TOKEN_OTHER,
} TokenKind;

typedef struct {
    TokenKind kind;
    const char *start, *end;
} Token;

/* The first token of `sql`. The next one is `sql_token(token.end)`. */
Token sql_token(const char *sql);
bool token_is(Token token, const char *text);
char *token_text(Token token);
/* What a name or a plain string stands for. */
char *token_unquote(Token token);

/* Just past the semicolon that ends the first statement. */
const char *sql_statement_end(const char *sql);
/* Just past the tokens of `words` if `sql` starts with them, or NULL. */
const char *sql_skip(const char *sql, const char *words);
/* The same, wherever they first occur. */
const char *sql_find(const char *sql, const char *words);
