#include "plan/parameters/macro.h"

#include <string.h>

#include "base/strings.h"
#include "plan/suggest.h"

enum {
    PARAMETER_LIMIT = 99
};

typedef struct {
    GPtrArray *parameters; /* lower case, without the mark */
    GString *body;         /* without comments */
} Macro;

static void macro_free(Macro *macro)
{
    g_ptr_array_unref(macro->parameters);
    g_string_free(macro->body, TRUE);
    g_free(macro);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Macro, macro_free)

void macros_init(Macros *macros)
{
    macros->by_name =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)macro_free);
    macros->mark = '#';
}

void macros_clear(Macros *macros)
{
    g_hash_table_unref(macros->by_name);
}

static const char *skip_name(const char *at)
{
    while (g_ascii_isalnum(*at) || *at == '_')
        at++;
    return at;
}

static const char *skip_lines(const char *at)
{
    for (at = skip_blanks(at); *at == '\n' || *at == '&';)
        at = skip_blanks(at + 1);
    return at;
}

bool macros_look_like_call(const Macros *macros, const char *at)
{
    return *at == macros->mark && skip_name(at + 1) > at + 1;
}

/* The name after the mark at *at, in lower case; NULL if there is none. */
static char *take_name(const Macros *macros, const char **at)
{
    if (!macros_look_like_call(macros, *at))
        return NULL;
    const char *start = *at + 1;
    *at = skip_name(start);
    return g_ascii_strdown(start, *at - start);
}

bool macros_is_call(const Macros *macros, const char *at)
{
    g_autofree char *name = take_name(macros, &at);
    return name && g_hash_table_contains(macros->by_name, name);
}

static bool take_keyword(const char **at, const char *keyword)
{
    size_t length = strlen(keyword);
    if (g_ascii_strncasecmp(*at, keyword, length) != 0 || skip_name(*at) != *at + length)
        return false;
    *at = skip_lines(*at + length);
    return true;
}

/* Copies a quoted text, a name or one character. A run of blanks or a comment becomes a space. */
static const char *copy_piece(GString *out, const char *at)
{
    const char *end = skip_blanks(at);
    if (end > at) {
        g_string_append_c(out, ' ');
        return end;
    }
    if (*at == '"' || *at == '\'')
        end = skip_quoted(at) ?: strchrnul(at, '\n');
    else
        end = MAX(skip_name(at), skip_character(at));
    g_string_append_len(out, at, end - at);
    return end;
}

static bool take_parameters(const Macros *macros, Macro *macro, const char **at, GError **error)
{
    if (**at != '(')
        return error_set(error, ERROR_FAILED, "PARAMS needs a list in brackets");
    for (*at = skip_lines(*at + 1); **at != ')'; *at = skip_lines(*at + (**at == ','))) {
        g_autofree char *name = take_name(macros, at);
        if (!name)
            return error_set(error, ERROR_FAILED, "PARAMS takes names that begin with %c",
                             macros->mark);
        if (strings_contain(macro->parameters, name))
            return error_set(error, ERROR_FAILED, "PARAMS has %c%s twice", macros->mark, name);
        if (macro->parameters->len == PARAMETER_LIMIT)
            return error_set(error, ERROR_FAILED, "a macro is limited to %d parameters",
                             PARAMETER_LIMIT);
        g_ptr_array_add(macro->parameters, g_steal_pointer(&name));
        *at = skip_lines(*at);
    }
    *at = skip_lines(*at + 1);
    return true;
}

static bool take_body(Macro *macro, const char **at, GError **error)
{
    /* END must stand apart: `TABLE s.end;` does not close the macro. */
    for (bool apart = true; **at; *at = copy_piece(macro->body, *at)) {
        const char *after = *at;
        if (apart && take_keyword(&after, "END") && *after == ';') {
            g_string_truncate(macro->body, strlen(g_strchomp(macro->body->str)));
            *at = after + 1;
            return true;
        }
        apart = skip_blanks(*at) > *at || strchr("\n;)", **at);
    }
    return error_set(error, ERROR_FAILED, "this macro has no END;");
}

bool macros_define(Macros *macros, Input *input, GError **error)
{
    const char *at = skip_lines(input_peek(input));
    g_autofree char *name = take_name(macros, &at);
    if (!name)
        return error_set(error, ERROR_FAILED, "MACRO needs a name that begins with %c",
                         macros->mark);
    if (g_hash_table_contains(macros->by_name, name))
        return error_set(error, ERROR_FAILED, "macro %c%s is defined twice", macros->mark, name);

    g_autoptr(Macro) macro = g_new(Macro, 1);
    *macro = (Macro){strings_new(), g_string_new(NULL)};
    at = skip_lines(at);
    if (take_keyword(&at, "PARAMS") && !take_parameters(macros, macro, &at, error))
        return false;
    if (!take_keyword(&at, "BEGIN"))
        return error_set(error, ERROR_FAILED, "macro %c%s needs BEGIN before its body",
                         macros->mark, name);
    if (!take_body(macro, &at, error))
        return false;
    input_advance(input, at);
    g_hash_table_insert(macros->by_name, g_steal_pointer(&name), g_steal_pointer(&macro));
    return true;
}

/* Without the blanks around it, or the braces that protect its commas. */
static void add_argument(GPtrArray *arguments, GString *text)
{
    char *argument = g_strstrip(text->str);
    if (*argument == '{' && g_str_has_suffix(argument, "}")) {
        argument[strlen(argument) - 1] = '\0';
        argument = g_strstrip(argument + 1);
    }
    g_ptr_array_add(arguments, g_strdup(argument));
    g_string_truncate(text, 0);
}

/* Reads the list that opens at *at. */
static bool take_arguments(GPtrArray *arguments, const char **at, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    int depth = 0;
    for (++*at; **at && arguments->len <= PARAMETER_LIMIT;) {
        if (depth == 0 && (**at == ',' || **at == ')')) {
            add_argument(arguments, text);
            if (*(*at)++ == ')')
                return true;
            continue;
        }
        depth += (**at == '(' || **at == '{') - (**at == ')' || **at == '}');
        *at = copy_piece(text, *at);
    }
    return error_set(error, ERROR_FAILED, "the macro's arguments have no closing bracket");
}

static bool insert_body(const Macros *macros, const Macro *macro, const GPtrArray *arguments,
                        Input *input, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (const char *at = macro->body->str; *at;) {
        const char *after = at;
        bool doubled = at > macro->body->str && at[-1] == macros->mark; /* as in c##admin */
        g_autofree char *name = doubled ? NULL : take_name(macros, &after);
        unsigned index;
        if (name &&
            g_ptr_array_find_with_equal_func(macro->parameters, name, g_str_equal, &index)) {
            g_string_append(text, arguments->pdata[index]);
            at = after;
        } else {
            at = copy_piece(text, at);
        }
        if (!input_check_room(input, text->len, error))
            return false;
    }
    return input_insert(input, text->str, macro->body->len, error);
}

static bool fail_on_unknown(const Macros *macros, const char *name, GError **error)
{
    Nearest nearest = {.typed = name};
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, macros->by_name);
    for (gpointer known; g_hash_table_iter_next(&iterator, &known, NULL);)
        nearest_offer(&nearest, known, 0, known);
    error_set(error, ERROR_FAILED, "macro %c%s is not defined", macros->mark, name);
    if (nearest.best)
        return error_hint(error, "did you mean %c%s?", macros->mark, (const char *)nearest.best);
    return error_hint(error, "define a macro before its first use; a comment begins with --");
}

bool macros_expand(const Macros *macros, Input *input, GError **error)
{
    const char *at = input_peek(input);
    g_autofree char *name = take_name(macros, &at);
    const Macro *macro = g_hash_table_lookup(macros->by_name, name);
    if (!macro)
        return fail_on_unknown(macros, name, error);

    g_autoptr(GPtrArray) arguments = strings_new();
    const char *list = skip_blanks(at);
    if (*list == '(' && *skip_lines(list + 1) == ')') {
        at = skip_lines(list + 1) + 1;
    } else if (*list == '(' && (macro->parameters->len || list == at)) {
        at = list;
        if (!take_arguments(arguments, &at, error))
            return false;
    }
    if (arguments->len != macro->parameters->len)
        return error_set(error, ERROR_FAILED, "macro %c%s has %u parameter%s, and is given %u",
                         macros->mark, name, macro->parameters->len,
                         macro->parameters->len == 1 ? "" : "s", arguments->len);
    input_advance(input, at);
    return insert_body(macros, macro, arguments, input, error);
}
