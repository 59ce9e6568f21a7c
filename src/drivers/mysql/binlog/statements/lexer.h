/* Splits a logged statement into tokens. The text of a versioned comment counts as SQL. */
#pragma once

#include "drivers/mysql/binlog/binlog.h"

/* Bits of sql_mode */
#define MODE_ANSI_QUOTES (1ULL << 2)
#define MODE_NO_BACKSLASH_ESCAPES (1ULL << 20)
#define MODE_STRICT_TRANS_TABLES (1ULL << 21)
#define MODE_STRICT_ALL_TABLES (1ULL << 22)
#define MODE_PAD_CHAR_TO_FULL_LENGTH (1ULL << 31)
#define MODE_EMPTY_STRING_IS_NULL (1ULL << 32) /* MariaDB's */

typedef enum {
    TOKEN_END,
    TOKEN_WORD,   /* a keyword, a bare name or a number */
    TOKEN_QUOTED, /* a name in quotes */
    TOKEN_STRING,
    TOKEN_SYMBOL,
} TokenKind;

typedef struct {
    Cursor rest;
    uint64_t sql_mode;
    TokenKind kind;
    GString *text; /* of the current token, unquoted */
    int depth;     /* of the parentheses around it */
} SqlLexer;

/* Stands on the first token. */
void sql_lexer_start(SqlLexer *lexer, Cursor sql, uint64_t sql_mode);
void sql_lexer_clear(SqlLexer *lexer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SqlLexer, sql_lexer_clear)

void sql_lexer_advance(SqlLexer *lexer);
/* Advances, and returns the text that it passed. */
char *sql_lexer_take(SqlLexer *lexer, Arena *arena);
/* Whether the token is one of these keywords or symbols, which are separated by spaces. */
bool sql_lexer_is(const SqlLexer *lexer, const char *choices);
/* The same, and if so it advances. */
bool sql_lexer_accept(SqlLexer *lexer, const char *choices);

static inline bool sql_lexer_at_name(const SqlLexer *lexer)
{
    return lexer->kind == TOKEN_WORD || lexer->kind == TOKEN_QUOTED;
}
