#include "base/intern.h"

static GMutex lock;
static GHashTable *strings, *lists;

const char *intern(const char *text)
{
    if (!text)
        return NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (!strings)
        strings = g_hash_table_new(g_str_hash, g_str_equal);
    char *known = g_hash_table_lookup(strings, text);
    if (!known)
        g_hash_table_add(strings, known = g_strdup(text));
    return known;
}

const char *const *intern_list(const char *const *texts, size_t count)
{
    const char **list = g_new0(const char *, count + 1);
    for (size_t i = 0; i < count; i++)
        list[i] = intern(texts[i]);
    g_autoptr(GBytes) bytes = g_bytes_new_take(list, (count + 1) * sizeof *list);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (!lists)
        lists = g_hash_table_new(g_bytes_hash, g_bytes_equal);
    GBytes *known = g_hash_table_lookup(lists, bytes);
    if (!known)
        g_hash_table_add(lists, known = g_bytes_ref(bytes));
    return g_bytes_get_data(known, NULL);
}

const char *spell(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return intern(text);
}

bool interned_lists_equal(const GPtrArray *a, const GPtrArray *b)
{
    return a->len == b->len && (!a->len || !memcmp(a->pdata, b->pdata, a->len * sizeof *a->pdata));
}
