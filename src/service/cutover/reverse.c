#include "service/cutover/reverse.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "engine/cutover/switch.h"
#include "engine/preflight.h"
#include "plan/pattern.h"
#include "service/credentials.h"
#include "service/groups/readers.h"
#include "service/pipeline.h"
#include "service/teardown.h"

static const JobOptions adopting = {
    .jobs = 1, .if_exists = IF_EXISTS_ADOPT, .parks_triggers = true};

static char **finish_flag(GPtrArray *values)
{
    g_ptr_array_add(values, NULL);
    return (char **)g_ptr_array_free(values, FALSE);
}

static bool is_routed(const Job *job, const Table *table)
{
    for (unsigned i = 0; i < job->routes->len; i++)
        if (((const Route *)job->routes->pdata[i])->existing == table)
            return true;
    return false;
}

static void map_back(const Job *job, const Route *route, GPtrArray *renames, GPtrArray *columns,
                     GPtrArray *not_carried)
{
    const Table *old = route->whole, *moved = route->existing;
    const char *name = moved ? moved->name : route->target_name;
    g_autofree char *from = name_spell(route->target_schema, name);
    g_autofree char *to = name_spell(old->schema, old->name);
    const char *old_default = job->source_driver->default_schema;
    const char *new_default = job->target_driver->default_schema;
    bool same_schema =
        old_default && new_default
            ? old->schema == route->target_schema
            : !g_strcmp0(old->schema, old_default) && !g_strcmp0(route->target_schema, new_default);
    if (!same_schema || name != old->name)
        strings_add(renames, "%s=%s", from, to);
    for (unsigned i = 0; moved && i < moved->column_count; i++) {
        const Column *column = &moved->columns[i];
        if (column->generated || job_find_column(job, route->selected, column->name) >= 0)
            continue;
        g_autofree char *spelt = name_spell(NULL, column->name);
        strings_add(columns, "%s.%s", from, spelt);
        strings_add(not_carried, "on the way back, column %s.%s", moved->label, column->name);
    }
}

/* It names what stays behind, so that tables which are created later go back too. */
bool reverse_select(const Job *job, const GPtrArray *routes, Selection *selection,
                    GPtrArray *not_carried, GError **error)
{
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (route->selected->filter) {
            error_set(error, ERROR_FAILED,
                      "there is no way back for %s, whose rows --where has filtered",
                      route->whole->label);
            return error_hint(error, "leave out --reverse");
        }
        if (route->existing && route->existing->partitioned && !route->whole->partitioned) {
            error_set(error, ERROR_FAILED,
                      "there is no way back for %s, which only the target has in partitions",
                      route->existing->label);
            return error_hint(error, "leave out --reverse");
        }
    }
    GPtrArray *tables = strings_new(), *renames = strings_new(), *columns = strings_new();
    for (unsigned i = 0; i < job->target_catalog->tables->len; i++) {
        const Table *table = job->target_catalog->tables->pdata[i];
        if (!table->partitioned && !is_routed(job, table))
            g_ptr_array_add(tables, name_spell(table->schema, table->name));
    }
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (route->existing || !route->structure_only)
            map_back(job, route, renames, columns, not_carried);
    }
    selection_clear(selection);
    selection->excluded_tables = finish_flag(tables);
    selection->excluded_columns = finish_flag(columns);
    selection->renames = finish_flag(renames);
    return true;
}

static bool blame(GError **error)
{
    return error_context(error, "the way back, from the new database as source to the old as "
                                "target");
}

bool reverse_check(const Job *job, Connection *old, GError **error)
{
    g_auto(Selection) selection = {0};
    g_autoptr(GPtrArray) unused = strings_new();
    g_autoptr(Plan) plan = reverse_select(job, job->routes, &selection, unused, error)
                               ? plan_from_selection(&selection, error)
                               : NULL;
    if (!plan)
        return false;
    g_autoptr(Job) back = job_new(job->target, job->source, plan, job->stop);
    back->pipeline = pipeline_new_name();
    back->options = adopting;
    g_autoptr(Report) report = report_new();
    const CutoverOps *ops = old->driver->cutover;
    return (preflight_run(back, report, error) &&
            (!ops->check_retired || ops->check_retired(old, report, error)) &&
            preflight_passed(report, error)) ||
           blame(error);
}

static Home *inner_home(const Home *home)
{
    g_autofree char *path = home_file(home, HOME_REVERSE);
    return home_new(path);
}

bool reverse_prepare(const Home *home, const Selection *selection, Stop *stop, GError **error)
{
    if (!readers_of_sync_are_gone(home, error))
        return false;
    g_autoptr(Home) inner = inner_home(home);
    SyncRequest request = {.source = home->target,
                           .target = home->source,
                           .selection = selection,
                           .options = adopting,
                           .only_prepares = true};
    g_autoptr(Pipeline) pipeline = pipeline_open(inner, &request, stop, error);
    return (pipeline && pipeline_run(pipeline, error) && stop_check(stop, error)) || blame(error);
}

bool reverse_abandon(const Home *home, bool dry_run, GPtrArray *actions, Stop *stop, GError **error)
{
    g_autoptr(Home) inner = inner_home(home);
    if (!g_file_test(inner->path, G_FILE_TEST_IS_DIR))
        return true;
    if (!home_has_pipeline(inner))
        return dry_run || home_remove(inner, error);
    return (home_lock(inner, error) && home_read_plan(inner, error) &&
            teardown_home(inner, dry_run, actions, stop, error)) ||
           blame(error);
}

bool reverse_retire(const Job *job, Handover *handover, GError **error)
{
    g_autoptr(Job) back = job_new(job->target, job->source, job->plan, job->stop);
    back->target_identity = g_strdup(job_source_server(job));
    return switch_run_each(back, handover, WHEN_RETIRE, error);
}

bool reverse_restore(const Job *job, Handover *handover, bool dry_run, GPtrArray *actions,
                     GError **error)
{
    const GArray *chores = handover->chores[WHEN_RETURN];
    unsigned known = handover->not_carried->len;
    if (!dry_run && !switch_run_each(job, handover, WHEN_RETURN, error))
        return false;
    if (handover->not_carried->len > known) {
        error_set(error, ERROR_FAILED, "cannot restore %s",
                  (const char *)handover->not_carried->pdata[known]);
        return error_hint(error, "its statement is in the home's " HOME_CUTOVER);
    }
    for (unsigned i = 0; i < chores->len; i++)
        strings_add(actions, "on the target: %s", g_array_index(chores, Chore, i).action);
    return true;
}

static bool move_folder(const Home *inner, const Home *home, const char *folder, GError **error)
{
    g_autofree char *path = home_file(inner, folder);
    g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);
    for (const char *entry; entries && (entry = g_dir_read_name(entries));) {
        g_autofree char *name = g_build_filename(folder, entry, NULL);
        g_autofree char *from = home_file(inner, name), *to = home_file(home, name);
        if (g_str_equal(entry, "lock"))
            continue;
        if (g_str_equal(name, HOME_CREDENTIALS) && !credentials_add_missing(from, to, error))
            return false;
        if (rename(from, to) != 0)
            return error_set_errno(error, "cannot move %s", from);
        if (!file_sync_parent(to, error))
            return false;
    }
    return true;
}

bool reverse_turn(Home *home, CutoverRecord *record, GError **error)
{
    if (record->state == CUTOVER_CLEARING) {
        state_set_text(&home->trail, record->trail);
        if (!home_remove(home, error))
            return false;
        close(home->lock); /* its file has gone with the rest */
        home->lock = -1;
        record->state = CUTOVER_TURNING;
        if (!home_lock(home, error) || !cutover_record_save(home, record, error))
            return false;
    }
    g_autoptr(Home) inner = inner_home(home);
    g_autoptr(GDir) folders = g_dir_open(inner->path, 0, NULL);
    for (const char *folder; folders && (folder = g_dir_read_name(folders));)
        if (!move_folder(inner, home, folder, error))
            return false;
    record->state = CUTOVER_NONE;
    record->returns = true;
    g_array_set_size(record->handover->chores[WHEN_RETURN], 0);
    handover_copy(record->handover, WHEN_RETURN, record->handover, WHEN_RESTORE);
    return home_remove(inner, error) && cutover_record_save(home, record, error);
}
