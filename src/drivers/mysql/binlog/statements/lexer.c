#include "drivers/mysql/binlog/statements/lexer.h"

#include "drivers/mysql/sql_text.h"

void sql_lexer_start(SqlLexer *lexer, Cursor sql, uint64_t sql_mode)
{
    *lexer = (SqlLexer){.rest = sql, .sql_mode = sql_mode, .text = g_string_new(NULL)};
    sql_lexer_advance(lexer);
}

void sql_lexer_clear(SqlLexer *lexer)
{
    if (lexer->text)
        g_string_free(lexer->text, TRUE);
}

static bool skip(Cursor *rest, const char *text)
{
    size_t size = strlen(text);
    return cursor_left(rest) >= size && !memcmp(rest->next, text, size) && cursor_take(rest, size);
}

static void skip_past(Cursor *rest, const char *text)
{
    const char *found = memmem(rest->next, cursor_left(rest), text, strlen(text));
    rest->next = found ? found + strlen(text) : rest->end;
}

/* The server logs a versioned comment that it did not run as a plain one. */
static void skip_space(Cursor *rest)
{
    while (cursor_left(rest)) {
        if ((uint8_t)*rest->next <= ' ') {
            rest->next++;
        } else if (skip(rest, "/*!") || skip(rest, "/*M!")) {
            while (cursor_left(rest) && g_ascii_isdigit(*rest->next))
                rest->next++;
        } else if (skip(rest, "/*")) {
            skip_past(rest, "*/");
        } else if (skip(rest, "#") ||
                   (cursor_left(rest) > 2 && (uint8_t)rest->next[2] <= ' ' && skip(rest, "--"))) {
            skip_past(rest, "\n");
        } else if (!skip(rest, "*/")) {
            return;
        }
    }
}

static void read_escape(SqlLexer *lexer)
{
    static const char letters[] = "0bnrtZ", meanings[] = "\0\b\n\r\t\x1a";
    char letter = (char)cursor_le(&lexer->rest, 1);
    const char *known = letter ? strchr(letters, letter) : NULL;
    if (letter == '%' || letter == '_')
        g_string_append_c(lexer->text, '\\');
    bytes_put(lexer->text, known ? &meanings[known - letters] : &letter, 1);
}

static void read_quoted(SqlLexer *lexer)
{
    Cursor *rest = &lexer->rest;
    const char quote[2] = {*rest->next++};
    bool name = *quote == '`' || (*quote == '"' && lexer->sql_mode & MODE_ANSI_QUOTES);
    lexer->kind = name ? TOKEN_QUOTED : TOKEN_STRING;
    while (cursor_left(rest)) {
        char byte = *rest->next++;
        if (byte == *quote && !skip(rest, quote))
            return;
        if (!name && byte == '\\' && !(lexer->sql_mode & MODE_NO_BACKSLASH_ESCAPES))
            read_escape(lexer);
        else
            g_string_append_c(lexer->text, byte);
    }
}

void sql_lexer_advance(SqlLexer *lexer)
{
    Cursor *rest = &lexer->rest;
    lexer->depth += sql_lexer_is(lexer, "(");
    g_string_truncate(lexer->text, 0);
    skip_space(rest);
    const char *start = rest->next;
    if (!cursor_left(rest)) {
        lexer->kind = TOKEN_END;
    } else if (*start == '`' || *start == '"' || *start == '\'') {
        read_quoted(lexer);
    } else {
        lexer->kind = my_in_word(*rest->next++) ? TOKEN_WORD : TOKEN_SYMBOL;
        while (lexer->kind == TOKEN_WORD && cursor_left(rest) && my_in_word(*rest->next))
            rest->next++;
        bytes_put(lexer->text, start, rest->next - start);
        lexer->depth -= *start == ')';
    }
}

char *sql_lexer_take(SqlLexer *lexer, Arena *arena)
{
    char *text = arena_copy(arena, lexer->text->str, lexer->text->len + 1);
    sql_lexer_advance(lexer);
    return text;
}

bool sql_lexer_is(const SqlLexer *lexer, const char *choices)
{
    if (lexer->kind != TOKEN_WORD && lexer->kind != TOKEN_SYMBOL)
        return false;
    for (size_t size; *choices; choices += size + (choices[size] == ' ')) {
        size = strcspn(choices, " ");
        if (size == lexer->text->len && !g_ascii_strncasecmp(choices, lexer->text->str, size))
            return true;
    }
    return false;
}

bool sql_lexer_accept(SqlLexer *lexer, const char *choices)
{
    bool found = sql_lexer_is(lexer, choices);
    if (found)
        sql_lexer_advance(lexer);
    return found;
}
