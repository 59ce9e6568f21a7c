/* The registry's trails. */
#include "service/groups/registry_tables.h"

static void clear_trail(gpointer trail)
{
    store_clear_record(&trails_table, trail);
}

GArray *registry_trails(Registry *registry, const char *extract, GError **error)
{
    g_autofree char *name = extract ? g_ascii_strup(extract, -1) : NULL;
    g_autoptr(GArray) trails =
        registry_read(registry, &trails_table, clear_trail, "extract", name, error);
    if (trails && home_has_pipeline(registry->home) && (!name || g_str_equal(name, SYNC_EXTRACT))) {
        g_array_set_size(trails, trails->len + 1);
        if (!sync_group_trail(registry->home, &g_array_index(trails, TrailRecord, trails->len - 1),
                              error))
            return NULL;
    }
    return g_steal_pointer(&trails);
}

bool trail_paths_equal(const Home *home, const char *a, const char *b)
{
    g_autofree char *first = home_file(home, a), *second = home_file(home, b);
    return g_str_equal(first, second);
}

static bool is_same_trail(const Home *home, const TrailRecord *a, const TrailRecord *b)
{
    return a->remote == b->remote && trail_paths_equal(home, a->path, b->path) &&
           (!a->remote || g_str_equal(a->extract, b->extract));
}

/* Writes the trails again without that one, or if it `stays`, with it in its new form. */
static bool rewrite_trails(Registry *registry, const TrailRecord *trail, bool stays, GError **error)
{
    g_autoptr(GArray) trails = registry_trails(registry, NULL, error);
    bool ok = trails && store_delete(registry->store, &trails_table, NULL, NULL, error);
    for (unsigned i = 0; ok && i < trails->len; i++) {
        const TrailRecord *other = &g_array_index(trails, TrailRecord, i);
        if (!is_same_trail(registry->home, other, trail))
            ok = g_str_equal(other->extract, SYNC_EXTRACT) ||
                 store_write(registry->store, &trails_table, 0, other, error);
        else if (!g_str_equal(other->extract, trail->extract))
            ok = error_set(error, ERROR_FAILED, "EXTRACT %s already writes the trail %s",
                           other->extract, other->path);
    }
    return ok && (!stays || store_write(registry->store, &trails_table, 0, trail, error));
}

static bool change_trail(Registry *registry, const TrailRecord *trail, bool stays, GError **error)
{
    g_auto(GroupRecord) group = {0};
    if (!registry_find(registry, trail->extract, &group, error) ||
        !group_check_not_of_sync(&group, error))
        return false;
    if (group.kind != GROUP_EXTRACT)
        return error_set(error, ERROR_FAILED, "%s is a Replicat, and writes no trail", group.name);
    TrailRecord named = *trail;
    named.extract = group.name;
    return registry_begin(registry, STORE_DURABLE, error) &&
           store_end(registry->store, rewrite_trails(registry, &named, stays, error), error);
}

bool registry_put_trail(Registry *registry, const TrailRecord *trail, GError **error)
{
    return change_trail(registry, trail, true, error);
}

bool registry_delete_trail(Registry *registry, const TrailRecord *trail, GError **error)
{
    return change_trail(registry, trail, false, error);
}

/* The console may have altered or deleted a trail meanwhile. */
bool registry_save_trails(Registry *registry, const char *name, const GArray *trails,
                          GError **error)
{
    g_autoptr(GArray) stored = registry_trails(registry, name, error);
    bool ok = stored != NULL;
    for (unsigned i = 0; ok && i < stored->len; i++) {
        TrailRecord *row = &g_array_index(stored, TrailRecord, i);
        for (unsigned j = 0; ok && j < trails->len; j++) {
            const TrailRecord *trail = &g_array_index(trails, TrailRecord, j);
            if (!is_same_trail(registry->home, row, trail))
                continue;
            row->file = trail->file;
            row->rba = trail->rba;
            row->written_at = trail->written_at;
            ok = store_write(registry->store, &trails_table, 0, row, error);
        }
    }
    return ok;
}
