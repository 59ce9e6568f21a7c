#include "engine/baseline.h"

static void followed_free(gpointer data)
{
    Followed *followed = data;
    g_free(followed->fingerprint);
    g_ptr_array_unref(followed->revisions);
    g_ptr_array_unref(followed->voided);
    g_free(followed);
}

GHashTable *baseline_new(void)
{
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, followed_free);
}

Followed *baseline_add(GHashTable *baseline, const Followed *followed)
{
    Followed *copy = g_memdup2(followed, sizeof *followed);
    copy->fingerprint = g_strdup(followed->fingerprint ?: "");
    copy->revisions = revisions_new();
    copy->voided = revisions_new();
    revisions_append(copy->revisions, followed->revisions, 0);
    revisions_append(copy->voided, followed->voided, 0);
    g_hash_table_replace(baseline, &copy->id, copy);
    return copy;
}

GHashTable *baseline_copy(GHashTable *baseline)
{
    GHashTable *copy = baseline_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, baseline);
    for (gpointer followed; g_hash_table_iter_next(&iterator, NULL, &followed);)
        baseline_add(copy, followed);
    return copy;
}

Followed *baseline_add_route(GHashTable *baseline, const Route *route, const char *fingerprint,
                             unsigned number)
{
    return baseline_add(baseline,
                        &(Followed){route->whole->id, route->whole->label, (char *)fingerprint,
                                    baseline_mapping(route), .number = number});
}

Followed *baseline_find(GHashTable *baseline, uint64_t id)
{
    return g_hash_table_lookup(baseline, &id);
}

static bool same_labels(const Column *a, const Column *b)
{
    return a->labels && b->labels ? g_strv_equal(a->labels, b->labels) : a->labels == b->labels;
}

/* A revision does not say whether it was about partitions. */
static bool reshapes(const Revision *revision)
{
    const Table *before = revision->before, *after = revision->after;
    if (!after || after->partitioned || before->label != after->label ||
        before->partition != after->partition || before->column_count != after->column_count)
        return true;
    for (unsigned i = 0; i < after->column_count; i++) {
        const Column *old = &before->columns[i], *new = &after->columns[i];
        if (revision->origins[i].position != (int)i || old->name != new->name ||
            old->type != new->type || !same_labels(old, new))
            return true;
    }
    return false;
}

Csn followed_reshaped_at(const Followed *followed)
{
    Csn csn = followed->reshaped_at;
    for (unsigned i = 0; i < followed->revisions->len; i++) {
        const Revision *revision = followed->revisions->pdata[i];
        csn = reshapes(revision) ? MAX(csn, revision->until) : csn;
    }
    return csn;
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return value_hash(value_of_text(text), seed);
}

uint64_t baseline_mapping(const Route *route)
{
    uint64_t hash =
        hash_text(route->target_name, hash_text(route->target_schema, route->structure_only));
    for (unsigned i = 0; i < route->selected->column_count; i++)
        hash = hash_text(route->selected->columns[i].name, hash);
    return route->selected->filter ? hash_text(route->selected->filter, ~hash) : hash;
}

GHashTable *fingerprints_index(const GPtrArray *fingerprints)
{
    GHashTable *index = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (unsigned i = 0; i < fingerprints->len; i++) {
        Fingerprint *fingerprint = fingerprints->pdata[i];
        g_hash_table_insert(index, &fingerprint->id, fingerprint);
    }
    return index;
}

const char *followed_change(const Followed *followed, const Fingerprint *now, const SourceOps *ops)
{
    if (!now)
        return "it was dropped or replaced";
    if (strcmp(followed->label, now->label) != 0)
        return "it was renamed";
    return strcmp(followed->fingerprint, now->text) != 0
               ? ops->compare(followed->fingerprint, now->text)
               : NULL;
}
