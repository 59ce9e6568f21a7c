/* Reading the SQL that the server prints: names in backticks, strings with backslash escapes. */
#pragma once

#include <glib.h>
#include <stdbool.h>

static inline bool my_in_word(char character)
{
    return g_ascii_isalnum(character) || character == '_' || character == '$' || character & 0x80;
}

/* The end of what starts at `text`: a quoted string or name, a comment, a word, or else one
 * character. */
const char *my_token_end(const char *text);
/* The content of the quoted string or name at `*text`, which is moved past it. */
GString *my_unquote(const char **text);
/* The bytes that the hex digits at the start of `text` spell. */
GString *my_unhex(const char *text);
/* As my_unquote, for a name, interned. */
const char *my_take_name(const char **text);
/* The first place outside quotes and parentheses where `words` begin a token, or NULL. */
const char *my_find_words(const char *text, const char *words);
/* The name that the token at `text` spells, quoted or not; NULL if it is none. The caller frees it.
 */
char *my_token_name(const char *text);
/* Whether any token spells the name, in whatever case. */
bool my_mentions(const char *text, const char *name);

/* SHOW CREATE TABLE, taken apart. */
typedef struct {
    GPtrArray *items; /* strings: columns, indexes and constraints */
    char *options;    /* all after the closing parenthesis */
} MyDefinition;

void my_definition_parse(MyDefinition *definition, const char *text);
/* The item that starts with `words` and then the quoted name, or NULL. */
const char *my_definition_find(const MyDefinition *definition, const char *words, const char *name);
void my_definition_clear(MyDefinition *definition);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(MyDefinition, my_definition_clear)
