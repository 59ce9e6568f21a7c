#include "plan/parameters/lexer.h"

#include <string.h>

Lexer *lexer_open(const char *path, GError **error)
{
    Input *input = input_open(path, error);
    if (!input)
        return NULL;
    Lexer *lexer = g_new0(Lexer, 1);
    lexer->input = input;
    macros_init(&lexer->macros);
    lexer->words = g_string_chunk_new(4096);
    lexer->tokens = g_array_new(FALSE, FALSE, sizeof(Token));
    return lexer;
}

void lexer_free(Lexer *lexer)
{
    input_free(lexer->input);
    macros_clear(&lexer->macros);
    g_string_chunk_free(lexer->words);
    g_array_unref(lexer->tokens);
    g_free(lexer);
}

static void point_here(Lexer *lexer)
{
    lexer->path = input_path(lexer->input);
    lexer->line = input_line(lexer->input);
}

static bool is_continuation(const char *at)
{
    return *at == '&' && *skip_blanks(at + 1) == '\n';
}

static bool ends_word(const char *at)
{
    return !*at || strchr("\n,;()", *at) || skip_blanks(at) > at || is_continuation(at);
}

static bool follows_password(const Lexer *lexer)
{
    const GArray *tokens = lexer->tokens;
    return tokens->len &&
           g_ascii_strcasecmp(g_array_index(tokens, Token, tokens->len - 1).text, "PASSWORD") == 0;
}

/* A word may begin with a call, or have one after a dot. Elsewhere the mark is a letter. */
static bool is_call(const Lexer *lexer, const GString *word, const char *at)
{
    if (!word->len && !follows_password(lexer))
        return macros_look_like_call(&lexer->macros, at);
    return (!word->len || word->str[word->len - 1] == '.') && macros_is_call(&lexer->macros, at);
}

/* Leaves `word` empty if there was only a macro call, whose body begins with something else. */
static bool read_word(Lexer *lexer, GString *word, GError **error)
{
    const char *at;
    while (at = input_peek(lexer->input), !ends_word(at)) {
        if (is_call(lexer, word, at)) {
            if (!macros_expand(&lexer->macros, lexer->input, error))
                return false;
            continue;
        }
        const char *end = *at == '"' || *at == '\'' ? skip_quoted(at) : skip_character(at);
        if (!end)
            return error_set(error, ERROR_FAILED, "the quote %c is not closed on this line", *at);
        g_string_append_len(word, at, end - at);
        input_advance(lexer->input, end);
    }
    /* Cutting a URL short could name another database. */
    if (at[0] == '-' && strpbrk(word->str, ":/") && !strpbrk(word->str, "\"'\\")) {
        error_set(error, ERROR_FAILED, "cannot tell whether -- is part of the value or a comment");
        return error_hint(error, "put the value in single quotes, or a space before the comment");
    }
    return true;
}

/* Beside the tokens there are "\n" for the end of a line and "" for the end of a file. */
static bool read_token(Lexer *lexer, Token *token, GError **error)
{
    static const char *const signs[] = {"", "\n", ",", ";", "(", ")"};
    for (token->spaced = false;;) {
        const char *at = input_peek(lexer->input);
        const char *next = is_continuation(at) ? skip_blanks(at + 1) + 1 : skip_blanks(at);
        if (next > at) {
            input_advance(lexer->input, next);
            token->spaced = true;
            continue;
        }
        token->line = input_line(lexer->input);
        for (size_t i = 0; i < G_N_ELEMENTS(signs); i++) {
            if (*at == *signs[i]) {
                token->text = signs[i];
                input_advance(lexer->input, at + strlen(signs[i]));
                return true;
            }
        }
        g_autoptr(GString) word = g_string_new(NULL);
        if (!read_word(lexer, word, error)) {
            point_here(lexer);
            return false;
        }
        if (word->len) {
            token->text = g_string_chunk_insert(lexer->words, word->str);
            return true;
        }
    }
}

bool lexer_read_keyword(Lexer *lexer, const char **keyword, GError **error)
{
    g_array_set_size(lexer->tokens, 0);
    g_string_chunk_clear(lexer->words);
    lexer->taken = 0;
    Token token;
    do {
        if (!read_token(lexer, &token, error))
            return false;
    } while (*token.text ? *token.text == '\n' || *token.text == ';'
                         : input_leave_file(lexer->input));
    point_here(lexer);
    *keyword = *token.text ? token.text : NULL;
    return true;
}

bool lexer_read_line(Lexer *lexer, GError **error)
{
    GArray *tokens = lexer->tokens;
    for (Token token; read_token(lexer, &token, error); g_array_append_val(tokens, token)) {
        if (!*token.text || *token.text == '\n') {
            while (tokens->len && *g_array_index(tokens, Token, tokens->len - 1).text == ';')
                g_array_set_size(tokens, tokens->len - 1);
            return true;
        }
    }
    return false;
}

bool lexer_read_to_semicolon(Lexer *lexer, GError **error)
{
    for (Token token; read_token(lexer, &token, error);) {
        if (*token.text == ';')
            return true;
        if (!*token.text)
            return error_set(error, ERROR_FAILED, "this statement has no ; at its end");
        if (*token.text != '\n')
            g_array_append_val(lexer->tokens, token);
    }
    return false;
}

void lexer_skip(Lexer *lexer, bool to_semicolon)
{
    for (const char *at; *(at = input_peek(lexer->input));) {
        const char *next = is_continuation(at) ? skip_blanks(at + 1) + 1 : skip_blanks(at);
        if (next == at)
            next = (*at == '"' || *at == '\'' ? skip_quoted(at) : NULL) ?: at + 1;
        input_advance(lexer->input, next);
        if (*at == (to_semicolon ? ';' : '\n'))
            return;
    }
}

static const Token *peek(Lexer *lexer)
{
    for (; lexer->taken < lexer->tokens->len; lexer->taken++) {
        const Token *token = &g_array_index(lexer->tokens, Token, lexer->taken);
        if (*token->text != ',')
            return token;
    }
    return NULL;
}

const char *lexer_take(Lexer *lexer)
{
    const Token *token = peek(lexer);
    if (!token)
        return NULL;
    lexer->taken++;
    lexer->line = token->line;
    return token->text;
}

const char *lexer_peek(Lexer *lexer)
{
    const Token *token = peek(lexer);
    return token ? token->text : NULL;
}

char *lexer_take_rest(Lexer *lexer)
{
    GString *text = g_string_new(NULL);
    for (peek(lexer); lexer->taken < lexer->tokens->len; lexer->taken++) {
        const Token *token = &g_array_index(lexer->tokens, Token, lexer->taken);
        g_string_append(text, text->len && token->spaced ? " " : "");
        g_string_append(text, token->text);
    }
    return g_string_free(text, FALSE);
}

bool lexer_accept(Lexer *lexer, const char *text)
{
    const Token *token = peek(lexer);
    return token && g_ascii_strcasecmp(token->text, text) == 0 && lexer_take(lexer);
}

bool token_is_word(const char *token)
{
    return token && !strchr(",;()", *token);
}

char *token_keyword(const char *token)
{
    size_t length = strspn(token, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
    return length ? g_strndup(token, MIN(length, 64)) : g_utf8_substring(token, 0, 1);
}

/* As a word processor or a web page writes them. */
static bool has_curly_quote(const char *word)
{
    return g_str_has_prefix(word, "\u2018") || g_str_has_prefix(word, "\u201c");
}

char *token_value(const char *word)
{
    bool escaped = g_ascii_toupper(word[0]) == 'E' && word[1] == '\'';
    const char *at = word + escaped;
    char quote = *at;
    if (quote != '\'' && quote != '"')
        return strpbrk(word, "\"'") || has_curly_quote(word) ? NULL : g_strdup(word);

    g_autoptr(GString) value = g_string_new(NULL);
    for (at++; *at && (at[0] != quote || at[1] == quote); at += *at == quote ? 2 : 1)
        g_string_append_c(value, *at);
    if (!at[0] || at[1])
        return NULL;
    if (!escaped)
        return g_strdup(value->str);
    size_t backslashes = 0;
    while (backslashes < value->len && value->str[value->len - 1 - backslashes] == '\\')
        backslashes++;
    return backslashes % 2 ? NULL : g_strcompress(value->str);
}
