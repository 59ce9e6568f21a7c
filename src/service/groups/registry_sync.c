/* The two groups of `sync`, which keeps its own state. */
#include <sys/stat.h>

#include "service/groups/registry_parts.h"
#include "service/state.h"
#include "trail/files.h"

/* The home's lock file is made once and never written. */
static uint64_t modified_at(const Home *home, const char *name)
{
    g_autofree char *path = home_file(home, name);
    struct stat file;
    return stat(path, &file) == 0 ? file.st_mtime * G_USEC_PER_SEC : 0;
}

static char *trail_path(const Home *home)
{
    g_autoptr(Home) own = home_new(home->path);
    const char *named = home_read_plan(own, NULL) ? own->plan->extract->trail : NULL;
    return g_strdup(named ?: HOME_DEFAULT_TRAIL);
}

void sync_group_fill(const Home *home, GroupKind kind, GroupRecord *group)
{
    bool extract = kind == GROUP_EXTRACT;
    g_autoptr(State) state = state_open(home, NULL);
    *group = (GroupRecord){
        .name = g_strdup(extract ? SYNC_EXTRACT : SYNC_REPLICAT),
        .kind = kind,
        .input = extract ? INPUT_LOG : INPUT_TRAIL,
        .path = extract ? NULL : trail_path(home),
        .pipeline = g_strdup(state ? state->pipeline.name : NULL),
        .added_at = modified_at(home, HOME_LOCK),
        .of_sync = true,
    };
}

bool sync_group_trail(const Home *home, TrailRecord *trail, GError **error)
{
    trail->path = trail_path(home);
    trail->extract = g_strdup(SYNC_EXTRACT);
    g_autofree char *prefix = home_file(home, trail->path);
    g_autoptr(GArray) files = trail_file_list(prefix, error);
    if (!files || !files->len)
        return files != NULL;
    trail->file = trail_file_newest(files);
    g_autofree char *path = trail_file_path(prefix, trail->file);
    struct stat file;
    if (stat(path, &file) == 0) {
        trail->rba = file.st_size;
        trail->written_at = file.st_mtime * G_USEC_PER_SEC;
    }
    return true;
}

bool sync_group_status(const Home *home, const GroupRecord *group, GroupStatus *status,
                       GError **error)
{
    pid_t process = group_process(home, group);
    g_autoptr(State) state = state_open(home, error);
    if (!state)
        return false;
    const PipelineRecord *record = &state->pipeline;
    process = process ?: group_process(home, group);
    if (process)
        status->state = record->run_state < RUN_STOPPED ? GROUP_RUNNING : GROUP_STARTING;
    else
        status->state = record->run_state == RUN_STOPPED ? GROUP_STOPPED : GROUP_ABENDED;
    status->pid = process;
    status->started_at = modified_at(home, "dirchk/control.sock") ?: record->saved_at;
    state_set_text(&status->error, process ? NULL : record->error);
    state_set_text(&status->trouble, process ? record->warnings : NULL);
    status->checkpoint_at = record->saved_at;
    if (group->kind == GROUP_EXTRACT && record->captured >= record->settled)
        status->csn = record->captured;
    else
        status->csn = MAX(record->settled, record->counted_csn);
    if (record->behind_since)
        status->lag = record->saved_at - MIN(record->behind_since, record->saved_at);
    status->time = record->saved_at - status->lag;
    if (group->kind == GROUP_REPLICAT) {
        status->file = record->counted_file;
        status->rba = record->counted_rba;
        status->needed_file = state_needed_file(state);
    }
    return true;
}

bool sync_group_statistics(const Home *home, const GroupRecord *group, GArray *statistics,
                           GError **error)
{
    g_autoptr(State) state = state_open(home, error);
    g_autofree char *trail = group->kind == GROUP_EXTRACT ? trail_path(home) : NULL;
    for (unsigned i = 0; state && i < state->tables->len; i++) {
        const TableRecord *record = &g_array_index(state->tables, TableRecord, i);
        if (!record->has_rows)
            continue;
        TableStatistics table = {.source = g_strdup(record->name),
                                 .target = g_strdup(record->name),
                                 .output = g_strdup(trail)};
        Tally *total = &table.tallies[PERIOD_TOTAL];
        table.since[PERIOD_TOTAL] = group->added_at;
        memcpy(total->changes, record->counts.changes, sizeof total->changes);
        total->discards = trail ? 0 : record->counts.discards;
        g_array_append_val(statistics, table);
    }
    return state != NULL;
}
