#include "model/onsets.h"

#include "model/tokens.h"

enum {
    DEPTH_LIMIT = 65 /* a table, and as many ancestors as a trail keeps */
};

typedef struct {
    const char *key; /* interned */
    Csn since;
    bool told;
} Onset;

struct Onsets {
    GArray *waiting;
    Arena arena;
};

char *onset_key(const Table *table)
{
    GString *key = g_string_new(NULL);
    for (unsigned depth = 0; table && depth < DEPTH_LIMIT; depth++) {
        g_string_append_uri_escaped(g_string_append(key, depth ? "/" : ""), table->schema ?: "",
                                    NULL, FALSE);
        g_string_append_uri_escaped(g_string_append_c(key, ':'), table->name, NULL, FALSE);
        table = table_partitioned_parent(table);
    }
    return g_string_free(key, FALSE);
}

Table *onset_table(const char *key)
{
    g_auto(GStrv) parts = g_strsplit(key, "/", DEPTH_LIMIT);
    g_autoptr(Table) table = NULL;
    for (unsigned i = g_strv_length(parts); i-- > 0;) {
        const char *colon = strchr(parts[i], ':');
        g_autofree char *schema = colon ? g_uri_unescape_segment(parts[i], colon, NULL) : NULL;
        g_autofree char *name = colon ? g_uri_unescape_string(colon + 1, NULL) : NULL;
        if (!schema || !name)
            return NULL;
        Table *parent = table;
        table = table_new(*schema ? schema : NULL, name, 0);
        if (parent) {
            table->partition = parent->partitioned = true;
            g_ptr_array_add(table->parents, parent);
        }
    }
    return g_steal_pointer(&table);
}

Table *onset_next(Value *tokens, Csn *since)
{
    for (UserToken token; tokens_next(tokens, &token);) {
        Table *table = token.text.size ? onset_table(token.name) : NULL;
        if (!table)
            continue;
        g_autofree char *digits = g_strndup(token.text.data, token.text.size);
        *since = g_ascii_strtoull(digits, NULL, 10);
        return table;
    }
    return NULL;
}

Onsets *onsets_new(void)
{
    return g_memdup2(&(Onsets){.waiting = g_array_new(FALSE, FALSE, sizeof(Onset))},
                     sizeof(Onsets));
}

void onsets_free(Onsets *onsets)
{
    g_array_unref(onsets->waiting);
    arena_clear(&onsets->arena);
    g_free(onsets);
}

void onsets_add(Onsets *onsets, const Table *table, Csn since)
{
    g_autofree char *key = onset_key(table);
    g_array_append_val(onsets->waiting, ((Onset){intern(key), since, false}));
}

Value onsets_take(Onsets *onsets, Csn boundary)
{
    GArray *waiting = onsets->waiting;
    if (G_LIKELY(!waiting->len))
        return ABSENT_VALUE;
    arena_reset(&onsets->arena);
    UserToken *due = arena_new(&onsets->arena, UserToken, waiting->len);
    unsigned count = 0;
    for (unsigned i = waiting->len; i-- > 0;) {
        Onset *onset = &g_array_index(waiting, Onset, i);
        if (boundary < onset->since || (boundary == onset->since && onset->told))
            continue;
        g_autofree char *digits = g_strdup_printf("%" G_GUINT64_FORMAT, onset->since);
        due[count++] = (UserToken){onset->key, value_copy(&onsets->arena, value_of_text(digits))};
        onset->told = true;
        if (boundary > onset->since)
            g_array_remove_index_fast(waiting, i);
    }
    return count ? tokens_extend(ABSENT_VALUE, due, count, &onsets->arena) : ABSENT_VALUE;
}
