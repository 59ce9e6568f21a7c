/* The Replicat of a load, wherever its rows come from. */
#include "service/groups/load/parts.h"
#include "service/groups/replicat.h"

void receiver_add_table(Receiver *receiver, const Table *table)
{
    if (!g_hash_table_contains(receiver->definitions, table))
        g_hash_table_add(receiver->definitions, table_ref(table));
    g_array_append_vals(receiver->cargo, &(Cargo){.table = table}, 1);
}

bool receiver_open(Receiver *receiver, const char *source, GError **error)
{
    GroupRun *run = receiver->run;
    Job *job = receiver->job;
    if (!group_require_database(run, error))
        return false;
    job->source_identity = g_strdup(source);
    job->source_driver = driver_for_identity(source);
    if (!(receiver->discards = replicat_open_discards(run, CSN_NEVER, error)) ||
        !(receiver->landing = landing_open(job, run->parameters, receiver->discards,
                                           receiver->cargo, run->record->pipeline, error)))
        return false;
    group_note_running(run);
    return true;
}

void receiver_report(Receiver *receiver)
{
    PROGRESS_LOCKED(receiver->job->progress);
    replicat_report_counts(receiver->run, receiver->job->routes, receiver->reported);
}

static bool find_file(const GroupRun *run, const char **path, GError **error)
{
    const char *added = run->record->input == INPUT_FILE ? run->record->path : NULL;
    const char *named = run->parameters->settings->input_file;
    *path = added ?: named;
    if (!added || !named || trail_paths_equal(run->home, added, named))
        return true;
    error_set(error, ERROR_FAILED, "the parameters name the file %s, but %s was added with %s",
              named, run->record->name, added);
    return error_hint(error, "remove EXTFILE from the parameters");
}

static bool run_replicat(GroupRun *run, GError **error)
{
    const char *path;
    if (!find_file(run, &path, error))
        return false;
    g_autoptr(Stop) stop = stop_new(run->stop);
    g_autoptr(GHashTable) definitions =
        g_hash_table_new_full(NULL, NULL, (GDestroyNotify)table_unref, NULL);
    g_autoptr(Job) job = job_new(NULL, run->database, NULL, stop);
    g_autoptr(GArray) cargo = g_array_new(FALSE, FALSE, sizeof(Cargo));
    g_autoptr(GArray) reported = g_array_new(FALSE, TRUE, sizeof(Counts));
    job->pipeline = run->record->pipeline;
    Receiver receiver = {run, job, cargo, definitions, .reported = reported};
    bool ok = path ? receive_file(&receiver, path, error) : receive_streams(&receiver, error);
    load_explain_stop(run, error);
    g_clear_pointer(&receiver.landing, landing_free);
    g_clear_pointer(&receiver.discards, discards_free);
    return ok;
}

/* The group goes even if its target has gone before it. */
static bool remove_replicat(const Home *home, const GroupRecord *group, Stop *stop, GError **error)
{
    g_autoptr(Registry) registry = registry_open(home, error);
    g_auto(GroupStatus) status = {0};
    if (!registry || !registry_status(registry, group, &status, error))
        return false;
    g_autoptr(GError) cause = NULL;
    g_autoptr(GroupSetup) setup = status.started_at ? group_setup_read(home, group, &cause) : NULL;
    g_autoptr(Connection) target = setup && setup->database
                                       ? connection_open(setup->database, OPEN_WRITE, stop, &cause)
                                       : NULL;
    if (target)
        landing_forget(target, group->pipeline, &cause);
    if (cause && status.state == GROUP_ABENDED)
        log_warning("the target may still have the tables of %s marked as not loaded: %s",
                    group->name, cause->message);
    return true;
}

const Role load_replicat_role = {
    .title = "Replicat, initial load",
    .run = run_replicat,
    .remove = remove_replicat,
};
