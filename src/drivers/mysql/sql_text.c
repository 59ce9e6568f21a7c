#include "drivers/mysql/sql_text.h"

#include <string.h>

#include "base/intern.h"

const char *my_token_end(const char *text)
{
    if (*text == '#' || (text[0] == '-' && text[1] == '-' && g_ascii_isspace(text[2])))
        return strchrnul(text, '\n');
    bool comment =
        text[0] == '/' && text[1] == '*' && text[2] != '!' && strncmp(text + 2, "M!", 2) != 0;
    if (comment && strstr(text + 2, "*/"))
        return strstr(text + 2, "*/") + 2;
    char first = *text++;
    if (first == '\'' || first == '"' || first == '`') {
        for (; *text; text++) {
            if (*text == first && text[1] != first)
                return text + 1;
            text += *text == first || (*text == '\\' && first != '`' && text[1]);
        }
    }
    while (my_in_word(first) && my_in_word(*text))
        text++;
    return first ? text : text - 1;
}

GString *my_unquote(const char **text)
{
    static const char letters[] = "0bnrtZ", characters[] = "\0\b\n\r\t\032";
    const char *from = *text, *end = *text = my_token_end(from);
    char quote = *from++;
    GString *content = g_string_new(NULL);
    for (; from < end - 1; from++) {
        bool escape = *from == '\\' && quote != '`';
        from += escape || *from == quote;
        const char *letter = escape ? strchr(letters, *from) : NULL;
        g_string_append_c(content, *(letter ? &characters[letter - letters] : from));
    }
    return content;
}

GString *my_unhex(const char *text)
{
    GString *bytes = g_string_new(NULL);
    for (; g_ascii_isxdigit(text[0]) && g_ascii_isxdigit(text[1]); text += 2)
        g_string_append_c(
            bytes, (char)(g_ascii_xdigit_value(text[0]) * 16 + g_ascii_xdigit_value(text[1])));
    return bytes;
}

const char *my_take_name(const char **text)
{
    g_autoptr(GString) name = my_unquote(text);
    return intern(name->str);
}

const char *my_find_words(const char *text, const char *words)
{
    size_t size = strlen(words);
    for (int depth = 0; *text; text = my_token_end(text)) {
        if (!depth && strncmp(text, words, size) == 0)
            return text;
        depth += (*text == '(') - (*text == ')');
    }
    return NULL;
}

char *my_token_name(const char *text)
{
    if (*text == '`')
        return g_string_free(my_unquote(&text), FALSE);
    return my_in_word(*text) ? g_strndup(text, my_token_end(text) - text) : NULL;
}

bool my_mentions(const char *text, const char *name)
{
    for (; *text; text = my_token_end(text)) {
        g_autofree char *found = my_token_name(text);
        if (found && g_ascii_strcasecmp(found, name) == 0)
            return true;
    }
    return false;
}

void my_definition_parse(MyDefinition *definition, const char *text)
{
    definition->items = g_ptr_array_new_with_free_func(g_free);
    const char *at = my_find_words(text, "(") ?: "";
    const char *end = *at ? my_find_words(at + 1, ")") : NULL;
    while (end && at < end) {
        const char *start = at + 1;
        at = my_find_words(start, ",");
        at = at && at < end ? at : end;
        g_ptr_array_add(definition->items, g_strstrip(g_strndup(start, at - start)));
    }
    definition->options = g_strdup(end ? end + 1 : "");
}

const char *my_definition_find(const MyDefinition *definition, const char *words, const char *name)
{
    g_autofree char *start = g_strconcat(words, name, " ", NULL);
    for (unsigned i = 0; i < definition->items->len; i++)
        if (g_str_has_prefix(definition->items->pdata[i], start))
            return definition->items->pdata[i];
    return NULL;
}

void my_definition_clear(MyDefinition *definition)
{
    g_clear_pointer(&definition->items, g_ptr_array_unref);
    g_free(definition->options);
}
