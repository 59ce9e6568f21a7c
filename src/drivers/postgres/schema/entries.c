/* Cuts the output of `pg_dump --verbose` into entries. Each starts with comments like these:
 *
 *   -- TOC entry 3713 (class 0 OID 0)
 *   -- Dependencies: 224
 *   -- Name: TABLE customer; Type: COMMENT; Schema: shop; Owner: postgres
 *
 * Only comments between statements count, so no function body or string can pose as one. Names in
 * the last line are not quoted, so nothing but the label is taken from it. */
#include "drivers/postgres/schema/schema.h"

static void entry_free(gpointer data)
{
    Entry *entry = data;
    g_free(entry->label);
    g_ptr_array_unref(entry->statements);
    g_free(entry);
}

/* The number after `words` in the line, or 0. */
static uint32_t number_after(const char *line, const char *words)
{
    const char *at = strstr(line, words);
    return at ? (uint32_t)g_ascii_strtoull(at + strlen(words), NULL, 10) : 0;
}

/* Ends the text at the last `separator`, and returns what followed it. */
static const char *cut_last(char *text, const char *separator)
{
    char *at = g_strrstr(text, separator);
    if (!at)
        return "";
    *at = '\0';
    return at + strlen(separator);
}

static char *make_label(char *names)
{
    cut_last(names, "; Owner: ");
    const char *schema = cut_last(names, "; Schema: ");
    g_autofree char *type = g_ascii_strdown(cut_last(names, "; Type: "), -1);
    if (g_str_equal(schema, "-"))
        return g_strdup_printf("%s %s", type, names);
    return g_strdup_printf("%s %s.%s", type, schema, names);
}

static void read_comment(GPtrArray *entries, const Entry *settings, char *line)
{
    Entry *entry = entries->len ? entries->pdata[entries->len - 1] : NULL;
    if (g_str_has_prefix(line, "-- TOC entry ")) {
        entry = g_memdup2(settings, sizeof *settings);
        entry->number = number_after(line, "entry ");
        entry->class = number_after(line, "class ");
        entry->id = number_after(line, "OID ");
        entry->statements = strings_new();
        g_ptr_array_add(entries, entry);
    } else if (entry && g_str_has_prefix(line, "-- Dependencies: ")) {
        entry->parent = number_after(line, ": ");
    } else if (entry && !entry->label && g_str_has_prefix(line, "-- Name: ")) {
        entry->label = make_label(line + strlen("-- Name: "));
    }
}

/* True if the statement starts with `words`, and so sets `setting`. */
static bool read_setting(const char *sql, const char *words, const char *usual,
                         const char **setting)
{
    const char *rest = sql_skip(sql, words);
    if (!rest)
        return false;
    g_autofree char *value = token_text(sql_token(rest));
    *setting = g_str_equal(value, usual) ? NULL : intern(value);
    return true;
}

GPtrArray *entries_parse(const char *dump)
{
    GPtrArray *entries = g_ptr_array_new_with_free_func(entry_free);
    Entry settings = {0};
    for (Token token = sql_token(dump); token.kind != TOKEN_END; token = sql_token(token.end)) {
        if (token.kind != TOKEN_LINE)
            token.end = sql_statement_end(token.start);
        g_autofree char *text = token_text(token);
        if (token.kind == TOKEN_LINE) {
            read_comment(entries, &settings, text);
        } else if (!read_setting(text, "SET default_tablespace =", "''", &settings.tablespace) &&
                   !read_setting(text, "SET default_table_access_method =", "heap",
                                 &settings.access_method) &&
                   entries->len) {
            Entry *entry = entries->pdata[entries->len - 1];
            g_ptr_array_add(entry->statements, g_steal_pointer(&text));
        }
    }
    return entries;
}
