/* Keeps passwords out of a parameter file's text. That goes by the look of the text, so as to cover
 * comments too. A password that has no such look, because a macro brought it to its place, is
 * starred wherever it stands. */
#include "plan/parameters/readers.h"

#define STARS "*********"
#define QUOTED "\"[^\"\\n]*+\"|'[^'\\n]*+'"

enum {
    SECRET_LIMIT = 20, /* each costs a pass over the text */
};

static const GRegex *secret_forms(void)
{
    static const char pattern[] =
        "\\b\\w{0,40}(?:PASSWORD|PASSWD|PWD|SECRET)\\w{0,40}+\"?[ \\t]*+=[ \\t]*+"
        "\\K(?:" QUOTED "|\\{[^}\\n]{0,256}\\}|[^\\s;&)'\"]+)"
        "|(?<![.\\w])(?:\\w{0,40}PASSWORD|IDENTIFIED[ \\t]++BY)"
        "(?:[ \\t]|\\xc2\\xa0|,?[ \\t]?&[ \\t\\r]*+\\n)++\\K(?:E?(?:" QUOTED ")++|[^\\s,;]+)"
        "|://[^\\s:/@]*+:\\K[^\\s/]+(?=@)"
        "|USER(?:ID)?[ \\t]++[^\\s/@,]++/\\K(?:[^\\s,]+(?=@)|[^\\s,]+)";
    return regex_of(pattern, G_REGEX_CASELESS | G_REGEX_RAW);
}

static char *star(const GRegex *regex, const char *text, const char *stars)
{
    return g_regex_replace_literal(regex, text, -1, 0, stars, 0, NULL) ?: g_strdup(stars);
}

char *parameters_star(const char *text, const char *stars)
{
    return star(secret_forms(), text, stars);
}

void reader_note_secret(Reader *reader, const char *secret)
{
    if (secret[strspn(secret, "*")])
        g_hash_table_add(reader->secrets, (gpointer)intern(secret));
}

/* A set of what looks like a password in the text. */
static GHashTable *find_by_look(const char *text)
{
    g_autoptr(GMatchInfo) match = NULL;
    GHashTable *found = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (g_regex_match(secret_forms(), text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL))
        g_hash_table_add(found, g_match_info_fetch(match, 0));
    return found;
}

/* A set of the passwords that may stand in the text without their look. */
static GHashTable *find_loose(const Reader *reader, const char *text)
{
    const char *expansions = reader->lexer ? input_expansions(reader->lexer->input) : "";
    g_autoptr(GHashTable) evident = find_by_look(text);
    GHashTable *loose = find_by_look(expansions);
    GHashTableIter iterator;
    char *secret;
    for (g_hash_table_iter_init(&iterator, loose);
         g_hash_table_iter_next(&iterator, (gpointer *)&secret, NULL);)
        if (macros_is_call(&reader->lexer->macros, secret))
            g_hash_table_iter_remove(&iterator);
    for (g_hash_table_iter_init(&iterator, reader->secrets);
         g_hash_table_iter_next(&iterator, (gpointer *)&secret, NULL);)
        if (!g_hash_table_contains(evident, secret) || strstr(expansions, secret))
            g_hash_table_add(loose, g_strdup(secret));
    return loose;
}

/* After a fault there is no telling which argument of a macro is a password. */
static char *star_arguments(const char *text, char mark)
{
    g_autofree char *pattern = g_strdup_printf(
        "(?<!\\w)[#\\%c]\\w++[ \\t]*+\\(\\K(?:" QUOTED "|\\([^()]*+\\)|[^)])++", mark);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    return star(regex, text, STARS);
}

/* One password may hold another. */
static gint longest_first(gconstpointer a, gconstpointer b)
{
    return (int)strlen(b) - (int)strlen(a);
}

void reader_hide_secrets(const Reader *reader, GString *text)
{
    g_autoptr(GHashTable) loose = find_loose(reader, text->str);
    if (g_hash_table_size(loose) > SECRET_LIMIT) {
        g_string_assign(text, "-- not shown, since it has so many passwords\n");
        return;
    }
    const Lexer *lexer = reader->lexer; /* NULL if the file is no text */
    g_autofree char *shown = lexer && !reader->faults->len
                                 ? g_strdup(text->str)
                                 : star_arguments(text->str, lexer ? lexer->macros.mark : '#');
    g_autoptr(GList) secrets = g_list_sort(g_hash_table_get_keys(loose), longest_first);
    for (const GList *secret = secrets; secret; secret = secret->next) {
        g_auto(GStrv) pieces = g_strsplit(shown, secret->data, -1);
        g_free(shown);
        shown = g_strjoinv(STARS, pieces);
    }
    g_autofree char *starred = parameters_star(shown, STARS);
    g_string_assign(text, starred);
}
