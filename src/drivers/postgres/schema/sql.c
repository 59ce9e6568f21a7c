#include "drivers/postgres/schema/sql.h"

#include <string.h>

static bool is_word_part(char letter)
{
    return g_ascii_isalnum(letter) || letter == '_' || (letter & 0x80);
}

static const char *word_end(const char *at)
{
    while (is_word_part(*at))
        at++;
    return at;
}

static const char *quoted_end(const char *at, bool backslashes)
{
    char quote = *at++;
    for (; *at; at++) {
        if ((*at == quote && at[1] == quote) || (backslashes && *at == '\\' && at[1]))
            at++;
        else if (*at == quote)
            return at + 1;
    }
    return at;
}

/* NULL unless a dollar-quoted string starts here. */
static const char *dollar_quoted_end(const char *at)
{
    const char *tag_end = word_end(at + 1);
    if (*tag_end != '$' || g_ascii_isdigit(at[1]))
        return NULL;
    size_t size = (size_t)(tag_end + 1 - at);
    const char *next = strchrnul(tag_end + 1, '$');
    while (*next && strncmp(next, at, size) != 0)
        next = strchrnul(next + 1, '$');
    return *next ? next + size : next;
}

Token sql_token(const char *sql)
{
    while (g_ascii_isspace(*sql))
        sql++;
    if (!*sql)
        return (Token){TOKEN_END, sql, sql};
    if (*sql == '\\' || (*sql == '-' && sql[1] == '-'))
        return (Token){TOKEN_LINE, sql, strchrnul(sql, '\n')};
    if (*sql == '"' || *sql == '\'')
        return (Token){*sql == '"' ? TOKEN_NAME : TOKEN_STRING, sql, quoted_end(sql, false)};
    if (*sql == 'E' && sql[1] == '\'')
        return (Token){TOKEN_STRING, sql, quoted_end(sql + 1, true)};
    if (is_word_part(*sql))
        return (Token){g_ascii_isupper(*sql) ? TOKEN_KEYWORD : TOKEN_NAME, sql, word_end(sql)};
    const char *end = *sql == '$' ? dollar_quoted_end(sql) : NULL;
    return end ? (Token){TOKEN_STRING, sql, end} : (Token){TOKEN_OTHER, sql, sql + 1};
}

static bool token_equal(Token a, Token b)
{
    return a.end - a.start == b.end - b.start && !memcmp(a.start, b.start, a.end - a.start);
}

bool token_is(Token token, const char *text)
{
    return token_equal(token, (Token){TOKEN_OTHER, text, text + strlen(text)});
}

char *token_text(Token token)
{
    return g_strndup(token.start, token.end - token.start);
}

char *token_unquote(Token token)
{
    char quote = *token.start;
    if (quote != '"' && quote != '\'')
        return token_text(token);
    GString *text = g_string_new(NULL);
    for (const char *at = token.start + 1; at < token.end - 1; at += *at == quote ? 2 : 1)
        g_string_append_c(text, *at);
    return g_string_free(text, FALSE);
}

const char *sql_statement_end(const char *sql)
{
    /* A rule's actions and a BEGIN ATOMIC body have semicolons of their own. */
    int depth = 0;
    Token token = sql_token(sql);
    for (; token.kind != TOKEN_END; token = sql_token(token.end)) {
        if (token_is(token, "(") || token_is(token, "CASE") || token_is(token, "ATOMIC"))
            depth++;
        else if (token_is(token, ")") || token_is(token, "END"))
            depth--;
        else if (depth <= 0 && token_is(token, ";"))
            break;
    }
    return token.end;
}

const char *sql_skip(const char *sql, const char *words)
{
    for (Token word = sql_token(words); word.kind != TOKEN_END; word = sql_token(word.end)) {
        Token token = sql_token(sql);
        if (!token_equal(token, word))
            return NULL;
        sql = token.end;
    }
    return sql;
}

const char *sql_find(const char *sql, const char *words)
{
    Token first = sql_token(words);
    for (Token token = sql_token(sql); token.kind != TOKEN_END; token = sql_token(token.end)) {
        const char *end = token_equal(token, first) ? sql_skip(token.end, first.end) : NULL;
        if (end)
            return end;
    }
    return NULL;
}
