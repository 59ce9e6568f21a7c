#include "service/groups/readers.h"

#include "service/net/peer.h"

bool readers_need(const Home *home, Registry *registry, const char *prefix, bool with_sync,
                  uint32_t *needed, char **reason, GError **error)
{
    g_autoptr(GArray) groups = registry_groups(registry, error);
    for (unsigned i = 0; groups && i < groups->len; i++) {
        const GroupRecord *group = &g_array_index(groups, GroupRecord, i);
        g_autofree char *path =
            group->input == INPUT_TRAIL ? home_real_path(home, group->path) : NULL;
        g_auto(GroupStatus) status = {0};
        if (g_strcmp0(path, prefix) != 0 || (group->of_sync && !with_sync))
            continue;
        if (!registry_status(registry, group, &status, error))
            return false;
        uint32_t file = group_has_checkpoint(group, &status) ? status.needed_file
                        : group->begin == BEGIN_PLACE        ? group->begin_file
                                                             : 0;
        if (*reason && file >= *needed)
            continue;
        *needed = file;
        g_free(*reason);
        *reason = g_strdup_printf("%s %s needs it", group_kind_name(group), group->name);
    }
    return groups != NULL;
}

static bool added_readers_need(const Home *home, uint32_t *needed, char **reason, GError **error)
{
    if (!home_has_groups(home))
        return true;
    g_autofree char *prefix = home_real_path(home, home->trail);
    g_autoptr(Registry) registry = registry_open(home, error);
    return registry && readers_need(home, registry, prefix, false, needed, reason, error);
}

uint32_t readers_of_sync_need(const Home *home)
{
    uint32_t needed = UINT32_MAX;
    g_autofree char *reason = NULL;
    g_autoptr(GError) error = NULL;
    return added_readers_need(home, &needed, &reason, &error) ? needed : 0;
}

bool readers_of_sync_are_gone(const Home *home, GError **error)
{
    uint32_t needed = UINT32_MAX;
    g_autofree char *reason = NULL;
    if (!added_readers_need(home, &needed, &reason, error))
        return false;
    if (!reason)
        return true;
    error_set(error, ERROR_FAILED, "this would remove the trail %s, and %s", home->trail, reason);
    return error_hint(error,
                      "in `lockstep console`, let that group catch up, then STOP and DELETE it");
}
