#include "plan/pattern.h"

#include <string.h>

#include "base/strings.h"

/* Character by character, so that `?` counts the same before and after. */
static char *fold(const char *text)
{
    if (g_str_is_ascii(text) || !g_utf8_validate(text, -1, NULL))
        return g_ascii_strdown(text, -1);
    GString *out = g_string_new(NULL);
    for (; *text; text = g_utf8_next_char(text))
        g_string_append_unichar(out, g_unichar_tolower(g_unichar_toupper(g_utf8_get_char(text))));
    return g_string_free(out, FALSE);
}

Subject subject_of(const char *text)
{
    return (Subject){text ?: "", fold(text ?: "")};
}

void subject_clear(Subject *subject)
{
    g_free(subject->folded);
}

bool name_has_wildcard(const Name *name, char wildcard)
{
    for (const char *at = name->glob; at && *at; at += *at == '\\' ? 2 : 1)
        if (*at == wildcard)
            return true;
    return false;
}

static Name name_of(const char *glob, bool exact)
{
    if (!glob)
        return (Name){0};
    Name name = {g_strdup(glob), exact ? g_strdup(glob) : fold(glob), exact, false};
    name.wild = name_has_wildcard(&name, '*') || name_has_wildcard(&name, '?');
    return name;
}

static void name_clear(gpointer data)
{
    Name *name = data;
    g_free(name->glob);
    g_free(name->key);
}

static void append_literal(GString *glob, char character)
{
    if (strchr("*?\\", character))
        g_string_append_c(glob, '\\');
    g_string_append_c(glob, character);
}

/* Takes one character or escape. A backslash that escapes nothing is itself. */
static const char *take_character(GString *glob, const char *at, bool quoted)
{
    if (*at != '\\') {
        g_string_append_c(glob, *at);
        return at + 1;
    }
    if (at[1] == 'x' && g_ascii_isxdigit(at[2]) && g_ascii_isxdigit(at[3])) {
        int byte = g_ascii_xdigit_value(at[2]) * 16 + g_ascii_xdigit_value(at[3]);
        if (byte) {
            append_literal(glob, (char)byte);
            return at + 4;
        }
    }
    bool escapes = quoted ? at[1] && strchr("*?\\", at[1]) : at[1] == ' ' || g_ascii_ispunct(at[1]);
    append_literal(glob, at[escapes]);
    return at + 1 + escapes;
}

static const char *skip_spaces(const char *at)
{
    while (g_ascii_isspace(*at))
        at++;
    return at;
}

/* These two return what is wrong with the name, or NULL. */
static const char *take_quoted(GString *glob, const char **text, NameSyntax syntax)
{
    const char *at = *text + 1;
    while (at[0] != '"' || at[1] == '"') {
        if (!*at)
            return "a double quote is not closed";
        if (*at == '"' || syntax == SYNTAX_FLAG) {
            append_literal(glob, *at);
            at += *at == '"' ? 2 : 1;
        } else {
            at = take_character(glob, at, true);
        }
    }
    *text = skip_spaces(at + 1);
    return NULL;
}

static const char *take_unquoted(GString *glob, const char **text, char stop, NameSyntax syntax)
{
    size_t length = 0;
    while (**text && **text != '.' && **text != stop) {
        if (syntax == SYNTAX_FILE && strchr("\"'", **text))
            return "a name takes double quotes, around the whole of it";
        bool space = g_ascii_isspace(**text);
        *text = take_character(glob, *text, false);
        length = space ? length : glob->len;
    }
    g_string_truncate(glob, length);
    return length ? NULL : "a name is missing";
}

GArray *names_parse(const char **text, char stop, NameSyntax syntax, GError **error)
{
    g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof(Name));
    g_array_set_clear_func(names, name_clear);
    for (;; ++*text) {
        g_autoptr(GString) glob = g_string_new(NULL);
        *text = skip_spaces(*text);
        bool quoted = **text == '"';
        const char *fault =
            quoted ? take_quoted(glob, text, syntax) : take_unquoted(glob, text, stop, syntax);
        if (!fault && **text && **text != '.' && **text != stop)
            fault = "text follows a closing quote; a quote inside a quoted name is written \"\"";
        if (!fault && !g_utf8_validate(glob->str, -1, NULL))
            fault = "a name is not valid UTF-8";
        if (!fault && names->len == 3)
            fault = "too many dots; a name that holds a dot goes in double quotes";
        if (fault) {
            error_set(error, syntax == SYNTAX_FLAG ? ERROR_USAGE : ERROR_FAILED, "%s", fault);
            return NULL;
        }
        Name name = name_of(glob->str, quoted);
        g_array_append_val(names, name);
        if (**text != '.')
            return g_steal_pointer(&names);
    }
}

static const char *next_character(const char *at)
{
    do
        at++;
    while ((*at & 0xc0) == 0x80);
    return at;
}

/* Goes back only to the last star, so no pattern takes exponential time. */
static bool glob_matches(const char *glob, const char *text)
{
    const char *after_star = NULL, *tried = NULL;
    while (*text) {
        bool escaped = *glob == '\\';
        if (*glob == '*') {
            after_star = ++glob;
            tried = text;
        } else if (*glob == '?') {
            glob++;
            text = next_character(text);
        } else if (glob[escaped] == *text) {
            glob += 1 + escaped;
            text++;
        } else if (after_star) {
            glob = after_star;
            text = tried = next_character(tried);
        } else {
            return false;
        }
    }
    return !glob[strspn(glob, "*")];
}

bool name_matches(const Name *name, const Subject *subject)
{
    return !name->key || glob_matches(name->key, name->exact ? subject->text : subject->folded);
}

bool name_is_literal(const Name *name)
{
    return name->glob && !name->wild;
}

bool name_is_any(const Name *name)
{
    return !name->glob || strcmp(name->glob, "*") == 0;
}

char *name_expand(const Name *name, const char *source)
{
    GString *out = g_string_new(NULL);
    for (const char *at = name->glob; *at; at++) {
        if (*at == '*') {
            g_string_append(out, source);
        } else {
            at += *at == '\\';
            g_string_append_c(out, *at);
        }
    }
    return g_string_free(out, FALSE);
}

/* True if, outside quotes, the lexer would take the character at `at` for more than a letter. */
static bool needs_escape(const char *at, bool first)
{
    if (*at == '-')
        return at[1] == '-';
    if (*at == '#')
        return first;
    return *at == ' ' || (g_ascii_ispunct(*at) && !strchr("_$*?", *at));
}

/* As a parameter file spells it. */
static void name_append(GString *out, const Name *name)
{
    const char *quote = name->exact ? "\"" : "";
    g_string_append(out, quote);
    for (const char *at = name->glob, *next; *at; at = next) {
        next = at + (*at == '\\' ? 2 : g_utf8_skip[(guchar)*at]);
        gunichar character = g_utf8_get_char(at);
        if (character != ' ' && (!g_unichar_isprint(character) || g_unichar_isspace(character))) {
            for (; at < next; at++)
                g_string_append_printf(out, "\\x%02x", (guchar)*at);
            continue;
        }
        if (name->exact && *at == '"')
            g_string_append_c(out, '"');
        else if (!name->exact && *at != '\\' && needs_escape(at, at == name->glob))
            g_string_append_c(out, '\\');
        g_string_append_len(out, at, next - at);
    }
    g_string_append(out, quote);
}

static void append_spelling(GString *out, const char *name)
{
    bool plain = *name && !name[strspn(name, G_CSET_a_2_z G_CSET_DIGITS "_")];
    g_autofree char *quoted = text_enclosed(name, '"');
    g_string_append(out, plain ? name : quoted);
}

char *name_spell(const char *schema, const char *name)
{
    GString *out = g_string_new(NULL);
    if (schema) {
        append_spelling(out, schema);
        g_string_append_c(out, '.');
    }
    append_spelling(out, name);
    return g_string_free(out, FALSE);
}

Pattern *pattern_new(const Name *schema, const Name *name, const char *origin, NameSyntax syntax)
{
    Pattern *pattern = g_new0(Pattern, 1);
    if (schema)
        pattern->schema = name_of(schema->glob, schema->exact);
    pattern->name = name_of(name->glob, name->exact);
    pattern->origin = g_strdup(origin);
    pattern->from_flag = syntax == SYNTAX_FLAG;
    return pattern;
}

Pattern *pattern_copy(const Pattern *pattern)
{
    Pattern *copy = g_memdup2(pattern, sizeof *pattern);
    copy->schema = name_of(pattern->schema.glob, pattern->schema.exact);
    copy->name = name_of(pattern->name.glob, pattern->name.exact);
    copy->origin = g_strdup(pattern->origin);
    return copy;
}

static Name exact_name(const char *text)
{
    g_autoptr(GString) glob = g_string_new(NULL);
    for (const char *at = text; at && *at; at++)
        append_literal(glob, *at);
    return name_of(text ? glob->str : NULL, true);
}

Pattern *pattern_new_exact(const char *schema, const char *name)
{
    Pattern pattern = {exact_name(schema), exact_name(name), .origin = name_spell(schema, name)};
    return g_memdup2(&pattern, sizeof pattern);
}

Pattern *pattern_new_any(void)
{
    const Name any = {.glob = "*"};
    return pattern_new(&any, &any, "*.*", SYNTAX_FILE);
}

void pattern_free(Pattern *pattern)
{
    if (!pattern)
        return;
    name_clear(&pattern->schema);
    name_clear(&pattern->name);
    g_free(pattern->origin);
    g_free(pattern);
}

GPtrArray *patterns_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)pattern_free);
}

bool pattern_matches(const Pattern *pattern, const char *schema, const char *name)
{
    g_auto(Subject) first = subject_of(schema), second = subject_of(name);
    return name_matches(&pattern->schema, &first) && name_matches(&pattern->name, &second);
}

bool patterns_match_column(const GPtrArray *patterns, const char *column)
{
    for (unsigned i = 0; i < patterns->len; i++)
        if (pattern_matches(patterns->pdata[i], NULL, column))
            return true;
    return false;
}

static bool name_equal(const Name *a, const Name *b)
{
    if (name_is_any(a) || name_is_any(b))
        return name_is_any(a) == name_is_any(b);
    return a->exact == b->exact && strcmp(a->key, b->key) == 0;
}

bool pattern_equal(const Pattern *a, const Pattern *b)
{
    return name_equal(&a->name, &b->name) && name_equal(&a->schema, &b->schema);
}

bool pattern_is_any(const Pattern *pattern)
{
    return name_is_any(&pattern->schema) && name_is_any(&pattern->name);
}

static bool name_covers(const Name *outer, const Name *inner)
{
    if (name_is_any(outer))
        return true;
    if (!inner->glob || (outer->exact && !inner->exact))
        return false;
    if (outer->exact == inner->exact && (!outer->wild || inner->wild))
        return strcmp(outer->key, inner->key) == 0;
    if (inner->wild)
        return false;
    g_autofree char *text = name_expand(inner, "");
    g_auto(Subject) subject = subject_of(text);
    return name_matches(outer, &subject);
}

bool pattern_covers(const Pattern *outer, const Pattern *inner)
{
    return name_covers(&outer->name, &inner->name) && name_covers(&outer->schema, &inner->schema);
}

static void append_key(GString *out, const Name *name)
{
    bool any = name_is_any(name);
    name_append(out, &(Name){.glob = any ? "*" : name->key, .exact = !any && name->exact});
}

char *pattern_key(const Pattern *pattern)
{
    GString *out = g_string_new(NULL);
    append_key(out, &pattern->schema);
    g_string_append_c(out, '.');
    append_key(out, &pattern->name);
    return g_string_free(out, FALSE);
}

void pattern_append(GString *out, const Pattern *pattern)
{
    if (pattern->schema.glob) {
        name_append(out, &pattern->schema);
        g_string_append_c(out, '.');
    }
    name_append(out, &pattern->name);
}
