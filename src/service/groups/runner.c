/* A group's process from its lock to its last words. */
#include <unistd.h>

#include "service/groups/load/load.h"
#include "service/groups/runner.h"

enum {
    SAVE_MS = 1000
};

/* The threads beside the role. */
typedef struct {
    Runner *runner;
    int listener;
    GError *failure;
} Crew;

static gpointer serve(gpointer data)
{
    Crew *crew = data;
    runner_serve(crew->runner, crew->listener);
    return NULL;
}

static gpointer repeat_sql(gpointer data)
{
    Crew *crew = data;
    if (!chores_repeat_sql(crew->runner, &crew->failure))
        stop_trigger(crew->runner->run.stop);
    return NULL;
}

static gpointer keep(gpointer data)
{
    Runner *runner = ((Crew *)data)->runner;
    Timetable timetable = timetable_new(runner);
    bool failing = false;
    while (stop_sleep(runner->ending, SAVE_MS, NULL)) {
        g_autoptr(GError) error = NULL;
        if (!notes_save(runner, STORE_LAZY, &error) && !failing)
            log_warning("%s", error->message);
        failing = error != NULL;
        chores_keep_time(runner, &timetable);
    }
    return NULL;
}

static bool play_with_crew(Runner *runner, GError **error)
{
    GroupRun *run = &runner->run;
    Crew crew = {runner, channel_listen(run->home, run->record->name, error), NULL};
    if (crew.listener < 0)
        return false;
    GThread *threads[] = {g_thread_new("control", serve, &crew),
                          g_thread_new("keeper", keep, &crew),
                          g_thread_new("sqlexec", repeat_sql, &crew)};
    g_autoptr(GError) cause = NULL;
    if (!runner->role->run(run, &cause) && error_is(cause, ERROR_STOPPED))
        g_clear_error(&cause);
    group_set_role_data(run, NULL);
    stop_trigger(runner->ending);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        g_thread_join(threads[i]);
    channel_unlink(run->home, run->record->name);
    close(crew.listener);
    report_statistics(runner);
    g_autoptr(GError) failure = crew.failure;
    return cause ? error_pass(error, &cause) : !failure || error_pass(error, &failure);
}

static bool play_role(Runner *runner, GError **error)
{
    GroupRun *run = &runner->run;
    if (run->record->of_sync)
        return runner->role->run(run, error);
    g_autoptr(GroupSetup) setup = group_setup_read(run->home, run->record, error);
    if (!setup)
        return false;
    run->parameters = setup->parameters;
    run->database = setup->database;
    chores_announce(runner);
    if (!load_check_parameters(run, error))
        return false;
    if (run->parameters->settings->checks_only) {
        log_info("the parameters are valid; remove CHECKPARAMS to run the group");
        return true;
    }
    chores_set_variables(runner);
    return chores_execute(runner, false, error) && play_with_crew(runner, error) &&
           chores_execute(runner, true, error);
}

static void tell(const Runner *runner, LogLevel level, const char *what)
{
    const GroupRecord *record = runner->run.record;
    g_autofree char *text =
        g_strdup_printf("%s %s %s", group_kind_name(record), record->name, what);
    g_autofree char *line = event_line(level, text);
    group_report((GroupRun *)&runner->run, "%s", line);
    event_log_write(runner->run.home, level, record->name, "%s", text);
}

static bool begin(Runner *runner, GError **error)
{
    GroupStatus *status = &runner->status;
    status->state = GROUP_STARTING;
    status->pid = getpid();
    status->started_at = g_get_real_time();
    state_set_text(&status->error, NULL);
    state_set_text(&status->trouble, NULL);
    if (!report_open(runner->run.home, status->name, LOG_LEVEL_WARNING, error))
        return false;
    report_banner(runner);
    if (!notes_save(runner, STORE_DURABLE, error))
        return false;
    event_log_write(runner->run.home, LOG_LEVEL_INFO, status->name, "%s %s starting",
                    group_kind_name(runner->run.record), status->name);
    report_take_standard_error();
    return true;
}

static GroupState end(Runner *runner, const GError *failure)
{
    GroupStatus *status = &runner->status;
    status->state = failure ? GROUP_ABENDED : GROUP_STOPPED;
    state_set_text(&status->error, failure ? failure->message : NULL);
    state_set_text(&status->trouble, NULL);
    if (failure)
        log_error("%s", failure->message);
    tell(runner, failure ? LOG_LEVEL_ERROR : LOG_LEVEL_INFO,
         failure ? "abended" : "stopped normally");
    g_autoptr(GError) error = NULL;
    if (!notes_save(runner, STORE_DURABLE, &error))
        log_error("%s", error->message);
    return status->state;
}

/* What was read before the lock was taken may be out of date, so all is read here. */
static bool run_locked(Runner *runner, const char *name, GroupState *ended, GError **error)
{
    GroupRun *run = &runner->run;
    GroupRecord *record = &runner->record;
    run->record = record;
    run->last = &runner->last;
    if (!registry_find(runner->registry, name, record, error) ||
        !registry_status(runner->registry, record, &runner->last, error))
        return false;
    if (!(runner->role = role_of(record)))
        return error_set(error, ERROR_FAILED, "this lockstep cannot run a group like %s",
                         record->name);
    g_autoptr(GArray) trails = registry_trails(runner->registry, record->name, error);
    run->trails = trails;
    bool ok = trails && notes_open(runner, error) && begin(runner, error);
    g_autoptr(GError) failure = NULL;
    if (ok && !play_role(runner, &failure) && error_is(failure, ERROR_STOPPED))
        g_clear_error(&failure);
    if (ok)
        *ended = end(runner, failure);
    report_close();
    notes_close(runner);
    return ok;
}

bool group_run(Home *home, const char *name, const StartOptions *start, Stop *stop,
               GroupState *ended, GError **error)
{
    g_autoptr(Registry) registry = registry_open(home, error);
    g_auto(GroupRecord) record = {0};
    if (!registry || !registry_find(registry, name, &record, error))
        return false;
    if (chdir(home->path) != 0)
        return error_set_errno(error, "cannot enter %s", home->path);
    int lock = group_take_lock(home, &record, getpid(), error);
    if (lock < 0)
        return false;
    g_autoptr(Stop) own = stop_new(stop), ending = stop_new(NULL);
    Runner runner = {
        .run = {.home = home, .start = *start, .stop = own},
        .ending = ending,
        .registry = registry,
    };
    g_rec_mutex_init(&runner.notes);
    bool ok = run_locked(&runner, name, ended, error);
    g_rec_mutex_clear(&runner.notes);
    group_record_clear(&runner.record);
    group_status_clear(&runner.last);
    close(lock);
    return ok;
}
