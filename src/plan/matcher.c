#include "plan/matcher.h"

typedef struct {
    const Pattern *pattern;
    const void *item;
} Entry;

struct Matcher {
    GHashTable *buckets; /* bucket_key to an array of Entry */
};

Matcher *matcher_new(void)
{
    Matcher *matcher = g_new(Matcher, 1);
    matcher->buckets =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
    return matcher;
}

void matcher_free(Matcher *matcher)
{
    g_hash_table_unref(matcher->buckets);
    g_free(matcher);
}

/* A part is a folded name, or NULL for a wildcard. Folded names have no capitals, so capitals keep
 * the parts apart. */
static char *bucket_key(const char *schema, const char *name)
{
    return g_strconcat(schema ?: "W", "X", name ?: "W", NULL);
}

static char *folded_literal(const Name *name)
{
    if (!name_is_literal(name))
        return NULL;
    g_autofree char *text = name_expand(name, "");
    return subject_of(text).folded;
}

void matcher_add(Matcher *matcher, const Pattern *pattern, const void *item)
{
    g_autofree char *schema = folded_literal(&pattern->schema);
    g_autofree char *name = folded_literal(&pattern->name);
    g_autofree char *key = bucket_key(schema, name);
    GArray *bucket = g_hash_table_lookup(matcher->buckets, key);
    if (!bucket) {
        bucket = g_array_new(FALSE, FALSE, sizeof(Entry));
        g_hash_table_insert(matcher->buckets, g_steal_pointer(&key), bucket);
    }
    Entry entry = {pattern, item};
    g_array_append_val(bucket, entry);
}

GPtrArray *matcher_find(const Matcher *matcher, const Subject *schema, const Subject *name)
{
    GPtrArray *items = g_ptr_array_new();
    for (unsigned wild = 0; wild < 4; wild++) {
        g_autofree char *key =
            bucket_key(wild & 1 ? NULL : schema->folded, wild & 2 ? NULL : name->folded);
        const GArray *bucket = g_hash_table_lookup(matcher->buckets, key);
        for (unsigned i = 0; bucket && i < bucket->len; i++) {
            const Entry *entry = &g_array_index(bucket, Entry, i);
            if (name_matches(&entry->pattern->name, name) &&
                name_matches(&entry->pattern->schema, schema))
                g_ptr_array_add(items, (gpointer)entry->item);
        }
    }
    return items;
}
