#include <unistd.h>

#include "base/file.h"
#include "base/lock.h"
#include "plan/suggest.h"
#include "service/channel.h"
#include "service/groups/registry_tables.h"
#include "service/pipeline.h"

#define LEGAL_NAME "^(?!(MGR|MANAGER|ALL|ER|EXTRACT|REPLICAT)\\z)[A-Z0-9_][A-Z0-9_$#-]{0,31}\\z"

bool group_is_task(const GroupRecord *group)
{
    return group->input == INPUT_TABLES || group->input == INPUT_TASK;
}

const char *group_kind_name(const GroupRecord *group)
{
    return group->kind == GROUP_EXTRACT ? "EXTRACT" : "REPLICAT";
}

const char *group_state_name(GroupState state)
{
    static const char *const names[] = {"STOPPED", "STARTING", "RUNNING", "ABENDED"};
    return names[MIN(state, GROUP_ABENDED)];
}

bool group_status_is_alive(const GroupStatus *status)
{
    return status->state == GROUP_STARTING || status->state == GROUP_RUNNING;
}

bool group_has_checkpoint(const GroupRecord *group, const GroupStatus *status)
{
    return status->checkpoint_at && status->placed == group->placed;
}

int64_t group_status_lag(const GroupStatus *status)
{
    int64_t age = MAX(g_get_real_time() - (int64_t)status->checkpoint_at, 0);
    return status->checkpoint_at ? (int64_t)status->lag + age : 0;
}

void group_record_clear(GroupRecord *group)
{
    store_clear_record(&groups_table, group);
}

void group_status_clear(GroupStatus *status)
{
    store_clear_record(&statuses_table, status);
}

static void clear_tally(gpointer tally)
{
    store_clear_record(&tallies_table, tally);
}

int group_take_lock(const Home *home, const GroupRecord *group, pid_t holder, GError **error)
{
    g_autofree char *path = channel_lock_path(home, group->of_sync ? SYNC_EXTRACT : group->name);
    g_autoptr(GError) cause = NULL;
    int fd = lock_take(path, holder, &cause);
    if (error_is(cause, ERROR_RETRY))
        error_set(error, ERROR_FAILED, "%s %s is already running", group_kind_name(group),
                  group->name);
    else if (cause)
        error_pass(error, &cause);
    return fd;
}

pid_t group_process(const Home *home, const GroupRecord *group)
{
    if (!group->of_sync)
        return channel_process(home, group->name);
    return channel_process(home, SYNC_EXTRACT) ?: channel_process(home, CHANNEL_PIPELINE);
}

/* Opens the file if it has appeared, or with `makes` makes it. */
static bool attach(Registry *registry, bool makes, GError **error)
{
    static const StoreTable *const tables[] = {&groups_table,  &trails_table,   &statuses_table,
                                               &tallies_table, &trandata_table, NULL};
    if (registry->store)
        return true;
    g_autofree char *path = home_file(registry->home, HOME_REGISTRY);
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *draft = g_strdup_printf("%s.%08x", path, g_random_int());
    bool exists = g_file_test(path, G_FILE_TEST_EXISTS);
    if (!exists && !makes)
        return true;
    return (exists || (file_make_folder(folder, error) &&
                       store_create(path, draft, REGISTRY_FORMAT, tables, NULL, NULL, error))) &&
           (registry->store = store_open(path, REGISTRY_FORMAT, error));
}

Registry *registry_open(const Home *home, GError **error)
{
    g_autoptr(Registry) registry = g_new0(Registry, 1);
    registry->home = home;
    return attach(registry, false, error) ? g_steal_pointer(&registry) : NULL;
}

void registry_close(Registry *registry)
{
    if (registry)
        store_close(registry->store);
    g_free(registry);
}

GArray *registry_read(Registry *registry, const StoreTable *table, GDestroyNotify clear,
                      const char *column, const char *value, GError **error)
{
    g_autoptr(GArray) records = store_records_new(table, clear);
    bool ok = attach(registry, false, error) &&
              (!registry->store ||
               store_read(registry->store, table, value ? column : NULL, value, records, error));
    return ok ? g_steal_pointer(&records) : NULL;
}

bool registry_begin(Registry *registry, StoreAccess access, GError **error)
{
    return attach(registry, true, error) && store_begin(registry->store, access, error);
}

static int compare_groups(gconstpointer first, gconstpointer second)
{
    const GroupRecord *a = first, *b = second;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->name, b->name);
}

GArray *registry_groups(Registry *registry, GError **error)
{
    GArray *groups = registry_read(registry, &groups_table, (GDestroyNotify)group_record_clear,
                                   NULL, NULL, error);
    if (!groups || !home_has_pipeline(registry->home))
        return groups;
    for (GroupKind kind = GROUP_EXTRACT; kind <= GROUP_REPLICAT; kind++) {
        g_array_set_size(groups, groups->len + 1);
        sync_group_fill(registry->home, kind, &g_array_index(groups, GroupRecord, groups->len - 1));
    }
    g_array_sort(groups, compare_groups);
    return groups;
}

bool registry_find(Registry *registry, const char *name, GroupRecord *group, GError **error)
{
    g_autoptr(GArray) groups = registry_groups(registry, error);
    if (!groups)
        return false;
    Nearest nearest = {.typed = name};
    for (unsigned i = 0; i < groups->len; i++) {
        GroupRecord *candidate = &g_array_index(groups, GroupRecord, i);
        if (g_ascii_strcasecmp(candidate->name, name) == 0) {
            *group = *candidate;
            *candidate = (GroupRecord){0};
            return true;
        }
        nearest_offer(&nearest, candidate->name, i, candidate->name);
    }
    g_autofree char *upper = g_ascii_strup(name, -1);
    error_set(error, ERROR_FAILED, "there is no group %s in %s", upper, registry->home->path);
    if (nearest.best)
        error_hint(error, "did you mean %s?", (const char *)nearest.best);
    else
        error_hint(error, "ADD EXTRACT or ADD REPLICAT defines a group");
    return false;
}

static bool check_free(Registry *registry, const char *name, GError **error)
{
    g_auto(GroupRecord) other = {0};
    bool found;
    return store_read_one(registry->store, &groups_table, "name", name, &other, &found, error) &&
           (!found ||
            error_set(error, ERROR_FAILED, "%s %s already exists", group_kind_name(&other), name));
}

bool group_check_name(const char *name, GError **error)
{
    if (g_str_is_ascii(name) && text_matches(LEGAL_NAME, name, 0))
        return true;
    error_set(error, ERROR_FAILED, "a group cannot be named \"%s\"", name);
    return error_hint(error, "use up to 32 letters, digits and underscores, other than ALL, ER, "
                             "EXTRACT, MANAGER, MGR and REPLICAT");
}

bool registry_add(Registry *registry, GroupRecord *group, GError **error)
{
    for (char *at = group->name; *at; at++)
        *at = g_ascii_toupper(*at);
    if (!group_check_name(group->name, error))
        return false;
    state_set_text(&group->pipeline, pipeline_new_name());
    group->added_at = g_get_real_time();
    return registry_begin(registry, STORE_DURABLE, error) &&
           store_end(registry->store,
                     check_free(registry, group->name, error) &&
                         store_write(registry->store, &groups_table, 0, group, error),
                     error);
}

bool group_check_not_of_sync(const GroupRecord *group, GError **error)
{
    if (!group->of_sync)
        return true;
    error_set(error, ERROR_FAILED, "%s belongs to the pipeline that `lockstep sync` made",
              group->name);
    return error_hint(error, "change it with `lockstep add-table`, `reload` or `remove-table`, "
                             "and remove it with `lockstep teardown`");
}

int registry_hold(Registry *registry, const GroupRecord *group, GError **error)
{
    if (!group_check_not_of_sync(group, error))
        return -1;
    int lock = group_take_lock(registry->home, group, 0, error);
    if (lock < 0)
        error_hint(error, "STOP %s first", group->name);
    return lock;
}

bool registry_alter(Registry *registry, const GroupRecord *group, GError **error)
{
    int lock = registry_hold(registry, group, error);
    if (lock < 0)
        return false;
    bool ok = registry_begin(registry, STORE_DURABLE, error) &&
              store_end(registry->store,
                        store_write(registry->store, &groups_table, 0, group, error), error);
    close(lock);
    return ok;
}

bool registry_erase(Registry *registry, const GroupRecord *group, GError **error)
{
    if (!registry_begin(registry, STORE_DURABLE, error))
        return false;
    Store *store = registry->store;
    return store_end(store,
                     store_delete(store, &groups_table, "name", group->name, error) &&
                         store_delete(store, &trails_table, "extract", group->name, error) &&
                         store_delete(store, &statuses_table, "name", group->name, error) &&
                         store_delete(store, &tallies_table, "name", group->name, error),
                     error);
}

bool registry_status(Registry *registry, const GroupRecord *group, GroupStatus *status,
                     GError **error)
{
    state_set_text(&status->name, group->name);
    if (group->of_sync)
        return sync_group_status(registry->home, group, status, error);
    /* The row must be read while the same process, or none, holds the lock. */
    pid_t process = group_process(registry->home, group), before;
    bool found;
    do {
        before = process;
        if (!attach(registry, false, error) ||
            (registry->store && !store_read_one(registry->store, &statuses_table, "name",
                                                group->name, status, &found, error)))
            return false;
    } while ((process = group_process(registry->home, group)) != before);

    bool active = group_status_is_alive(status);
    if (process && !active) {
        status->state = (uint64_t)process == status->pid ? GROUP_RUNNING : GROUP_STARTING;
        status->pid = process;
    } else if (!process && active) {
        status->state = GROUP_ABENDED;
        state_set_text(&status->error, "its process was killed, or its machine went down");
        state_set_text(&status->trouble, NULL);
    }
    return true;
}

GArray *registry_statistics(Registry *registry, const GroupRecord *group, GError **error)
{
    g_autoptr(GArray) statistics = statistics_new();
    if (group->of_sync)
        return sync_group_statistics(registry->home, group, statistics, error)
                   ? g_steal_pointer(&statistics)
                   : NULL;
    g_autoptr(GArray) tallies =
        registry_read(registry, &tallies_table, clear_tally, "name", group->name, error);
    if (!tallies)
        return NULL;
    g_array_set_size(statistics, tallies->len / PERIOD_COUNT);
    for (unsigned i = 0; i < statistics->len; i++) {
        TableStatistics *table = &g_array_index(statistics, TableStatistics, i);
        TallyRecord *rows = &g_array_index(tallies, TallyRecord, (size_t)i * PERIOD_COUNT);
        table->source = g_steal_pointer(&rows->source);
        table->target = g_steal_pointer(&rows->target);
        table->output = g_steal_pointer(&rows->output);
        for (Period period = 0; period < PERIOD_COUNT; period++) {
            table->since[period] = rows[period].since;
            table->tallies[period] = rows[period].tally;
        }
        statistics_age(table, g_get_real_time());
    }
    return g_steal_pointer(&statistics);
}

bool registry_save(Registry *registry, const GroupStatus *status, const GArray *trails,
                   const GArray *statistics, const GArray *changed, StoreAccess access,
                   GError **error)
{
    if (!registry_begin(registry, access, error))
        return false;
    bool ok = store_write(registry->store, &statuses_table, 0, status, error) &&
              registry_save_trails(registry, status->name, trails, error);
    for (unsigned i = 0; i < changed->len; i++) {
        unsigned number = g_array_index(changed, unsigned, i);
        const TableStatistics *table = &g_array_index(statistics, TableStatistics, number);
        for (Period period = 0; ok && period < PERIOD_COUNT; period++)
            ok = store_write(registry->store, &tallies_table, 0,
                             &(TallyRecord){status->name, number, period, table->source,
                                            table->target, table->output, table->since[period],
                                            table->tallies[period]},
                             error);
    }
    return store_end(registry->store, ok, error);
}

static void clear_trandata(gpointer record)
{
    store_clear_record(&trandata_table, record);
}

GPtrArray *registry_trandata(Registry *registry, const char *source, GError **error)
{
    g_autoptr(GArray) records =
        registry_read(registry, &trandata_table, clear_trandata, "source", source, error);
    GPtrArray *patterns = records ? strings_new() : NULL;
    for (unsigned i = 0; records && i < records->len; i++)
        strings_add(patterns, "%s", g_array_index(records, TrandataRecord, i).pattern);
    return patterns;
}

bool registry_change_trandata(Registry *registry, const char *source, const GPtrArray *patterns,
                              bool adds, GError **error)
{
    if (!registry_begin(registry, STORE_DURABLE, error))
        return false;
    bool ok = true;
    for (unsigned i = 0; ok && i < patterns->len; i++) {
        g_autofree char *key = g_strconcat(source, "\n", patterns->pdata[i], NULL);
        TrandataRecord record = {key, (char *)source, patterns->pdata[i]};
        ok = adds ? store_write(registry->store, &trandata_table, 0, &record, error)
                  : store_delete(registry->store, &trandata_table, "id", key, error);
    }
    return store_end(registry->store, ok, error);
}
