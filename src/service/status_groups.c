/* The part of a home's status that comes from the console's groups. */
#include "base/endpoint.h"
#include "model/text_json.h"
#include "service/groups/registry.h"
#include "service/status.h"
#include "trail/trail.h"

static gint compare_names(gconstpointer a, gconstpointer b, G_GNUC_UNUSED gpointer data)
{
    return strcmp(a, b);
}

/* A table that goes to several places has one entry, with the sum. */
static bool add_tables(Status *status, Registry *registry, const GroupRecord *group,
                       const char *state, json_t *json, GError **error)
{
    g_autoptr(GArray) statistics = registry_statistics(registry, group, error);
    if (!statistics)
        return false;
    g_autoptr(GTree) sums = g_tree_new_full(compare_names, NULL, NULL, g_free);
    Tally total = {0};
    for (unsigned i = 0; i < statistics->len; i++) {
        const TableStatistics *table = &g_array_index(statistics, TableStatistics, i);
        Tally *sum = g_tree_lookup(sums, table->source);
        if (!sum)
            g_tree_insert(sums, table->source, sum = g_new0(Tally, 1));
        tally_add(sum, &table->tallies[PERIOD_TOTAL]);
        tally_add(&total, &table->tallies[PERIOD_TOTAL]);
    }
    status_put_changes(json, total.changes, total.discards);
    for (GTreeNode *node = g_tree_node_first(sums); node; node = g_tree_node_next(node)) {
        const Tally *sum = g_tree_node_value(node);
        json_t *table = json_pack("{so so ss}", "name", text_shown_in_json(g_tree_node_key(node)),
                                  "group", text_shown_in_json(group->name), "state", state);
        status_put_changes(table, sum->changes, sum->discards);
        json_array_append_new(status->group_tables, table);
    }
    return true;
}

static void add_message(char **messages, const GroupRecord *group, const char *text)
{
    g_autofree char *before = *messages;
    *messages = g_strdup_printf("%s%s%s %s: %s", before ?: "", before ? "\n" : "",
                                group_kind_name(group), group->name, text);
}

/* A load that has failed or ended says nothing of how replication is doing. */
static void add_to_whole(Status *status, const GroupRecord *group, const GroupStatus *now,
                         double lag)
{
    bool task = group_is_task(group);
    bool runs = group_status_is_alive(now);
    if (now->state == GROUP_ABENDED)
        add_message(task ? &status->warnings : &status->error, group, now->error ?: "abended");
    if (runs && now->trouble)
        add_message(&status->warnings, group, now->trouble);
    if (status->error)
        status->run_state = RUN_FAILED;
    else if (runs && status->run_state != RUN_STREAMING)
        status->run_state = task ? RUN_LOADING : RUN_STREAMING;
    status->lag = MAX(status->lag, lag);
    status->retained = MAX(status->retained, now->retained);
}

static const char *role_name(const GroupRecord *group)
{
    return group->kind == GROUP_REPLICAT ? "replicat"
           : group->input == INPUT_TRAIL ? "pump"
                                         : "extract";
}

static bool add_group(Status *status, Registry *registry, const GroupRecord *group, GError **error)
{
    g_auto(GroupStatus) now = {0};
    if (!registry_status(registry, group, &now, error))
        return false;
    bool task = group_is_task(group), active = now.state != GROUP_STOPPED;
    double lag = task ? 0 : (double)group_status_lag(&now) / G_USEC_PER_SEC;
    g_autofree char *state = g_ascii_strdown(group_state_name(now.state), -1);
    json_t *json = json_pack(
        "{so ss sb ss so sI sI so so}", "name", text_shown_in_json(group->name), "kind",
        role_name(group), "task", task, "state", state, "lag_seconds", status_rounded(lag), "csn",
        (json_int_t)now.csn, "retained_bytes", (json_int_t)now.retained, "error",
        text_shown_in_json(now.state == GROUP_ABENDED ? now.error : NULL), "warning",
        text_shown_in_json(active ? now.trouble : NULL));
    json_array_append_new(status->groups, json);
    if (!status->state)
        add_to_whole(status, group, &now, lag);
    return add_tables(status, registry, group, state, json, error);
}

static void count_trail(Status *status, GHashTable *counted, const char *path)
{
    char *prefix = text_is_url(path) ? NULL : home_file(status->home, path);
    if (prefix && !status->state && g_hash_table_add(counted, g_strdup(prefix)))
        status->trail_bytes += trail_size(prefix);
    g_free(prefix);
}

bool status_read_groups(Status *status, GError **error)
{
    status->groups = json_array();
    status->group_tables = json_array();
    if (!home_has_groups(status->home))
        return true;
    g_autoptr(Registry) registry = registry_open(status->home, error);
    g_autoptr(GArray) groups = registry ? registry_groups(registry, error) : NULL;
    g_autoptr(GArray) trails = groups ? registry_trails(registry, NULL, error) : NULL;
    if (!trails)
        return false;
    g_autoptr(GHashTable) counted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < trails->len; i++)
        if (!g_array_index(trails, TrailRecord, i).remote)
            count_trail(status, counted, g_array_index(trails, TrailRecord, i).path);
    for (unsigned i = 0; i < groups->len; i++) {
        const GroupRecord *group = &g_array_index(groups, GroupRecord, i);
        if (group->input == INPUT_TRAIL)
            count_trail(status, counted, group->path);
        if (!group->of_sync && !add_group(status, registry, group, error))
            return false;
    }
    return true;
}
