#include "base/strings.h"

GPtrArray *strings_new(void)
{
    return g_ptr_array_new_with_free_func(g_free);
}

void strings_add(GPtrArray *strings, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(strings, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

void strings_extend(GPtrArray *strings, const GPtrArray *more)
{
    for (unsigned i = 0; i < more->len; i++)
        g_ptr_array_add(strings, g_strdup(more->pdata[i]));
}

char *strings_summary(const GPtrArray *strings, unsigned limit)
{
    GString *out = g_string_new(NULL);
    for (unsigned i = 0; i < MIN(strings->len, limit); i++)
        g_string_append_printf(out, "%s%s", i ? ", " : "", (const char *)strings->pdata[i]);
    if (strings->len > limit)
        g_string_append_printf(out, " and %u more", strings->len - limit);
    return g_string_free(out, FALSE);
}

bool strings_contain(const GPtrArray *strings, const char *text)
{
    return g_ptr_array_find_with_equal_func((GPtrArray *)strings, text, g_str_equal, NULL);
}

static gint compare(gconstpointer a, gconstpointer b)
{
    return g_strcmp0(*(const char *const *)a, *(const char *const *)b);
}

void strings_sort(GPtrArray *strings)
{
    g_ptr_array_sort(strings, compare);
}

char *text_enclosed(const char *text, char mark)
{
    GString *out = g_string_append_c(g_string_new(NULL), mark);
    for (; *text; text++) {
        if (*text == mark)
            g_string_append_c(out, mark);
        g_string_append_c(out, *text);
    }
    return g_string_free(g_string_append_c(out, mark), FALSE);
}

const GRegex *regex_of(const char *pattern, GRegexCompileFlags flags)
{
    static GMutex lock;
    static GHashTable *compiled;
    g_autofree char *key = g_strdup_printf("%d %s", flags, pattern);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    compiled = compiled ?: g_hash_table_new(g_str_hash, g_str_equal);
    GRegex *regex = g_hash_table_lookup(compiled, key);
    if (!regex) {
        regex = g_regex_new(pattern, flags, 0, NULL);
        g_hash_table_insert(compiled, g_steal_pointer(&key), regex);
    }
    return regex;
}

bool text_matches(const char *pattern, const char *text, GRegexCompileFlags flags)
{
    return g_regex_match(regex_of(pattern, flags), text, 0, NULL);
}

GStrv text_split(const char *pattern, const char *text, GRegexCompileFlags flags)
{
    return g_regex_split(regex_of(pattern, flags), text, 0);
}
