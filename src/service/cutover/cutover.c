/* A cutover from start to end, and what follows the move. */
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "service/cutover/cutover_parts.h"
#include "service/cutover/reverse.h"
#include "service/state.h"
#include "service/teardown.h"

Job *cutover_job(const Cutover *cutover, GError **error)
{
    Home *home = cutover->home;
    g_autoptr(State) state = state_open(home, error);
    if (!state || (!home->plan && !home_read_plan(home, error)))
        return NULL;
    g_autoptr(Job) job = state_job(state, home, cutover->stop);
    job->target_driver = driver_for_endpoint(home->target, error);
    if (job->target_driver && job->target_driver->broker) {
        connection_open(home->target, OPEN_WRITE, NULL, error); /* which says why not */
        return NULL;
    }
    if (job->target_driver && !job->target_driver->cutover) {
        error_set(
            error, ERROR_FAILED,
            "lockstep cannot cut over to a target that it reaches by %s:", home->target->scheme);
        error_hint(error,
                   "stop the application, run `lockstep wait` and `lockstep verify`, add what "
                   "`sync` listed as not carried, and run `lockstep teardown`");
        return NULL;
    }
    return job->target_driver ? g_steal_pointer(&job) : NULL;
}

static bool save_state(const Cutover *cutover, CutoverState state, GError **error)
{
    cutover->record->state = state;
    return cutover_record_save(cutover->home, cutover->record, error);
}

/* Materialized views are locked before the application can come, so that it waits for their rows.
 * Nothing else would be gained by making it wait for a lock that is hard to get. */
static bool announce_and_refresh(const Cutover *cutover, const Job *job, GError **error)
{
    Handover *handover = cutover->record->handover;
    const SqlOps *sql = job->target_driver->sql;
    g_autoptr(Connection) target =
        handover->chores[WHEN_REFRESH]->len ? switch_open(job, job->stop, NULL) : NULL;
    bool locked =
        target && sql->begin(target, NULL) && switch_run(target, handover, WHEN_LOCK, NULL);
    if (!save_state(cutover, CUTOVER_MOVED, error))
        return false;
    cutover->request->announce(cutover->home, cutover->record, cutover->request->data);
    if (locked && switch_run(target, handover, WHEN_REFRESH, NULL) &&
        sql->commit(target, COMMIT_DURABLE, NULL))
        return true;
    g_clear_pointer(&target, connection_close);
    return switch_run_each(job, handover, WHEN_REFRESH, error);
}

/* Without its records, the new database can be a target again. */
static bool forget_pipeline(const Job *job, GError **error)
{
    g_autoptr(Connection) target = job_open_target(job, job->stop, error);
    return target && ledger_remove(target, job->pipeline, error);
}

static bool finish(const Cutover *cutover, GError **error)
{
    CutoverRecord *record = cutover->record;
    g_autoptr(Job) job = cutover_job(cutover, error);
    g_autoptr(GPtrArray) unused = strings_new();
    if (!job || !announce_and_refresh(cutover, job, error) ||
        !switch_run_each(job, record->handover, WHEN_AFTER, error))
        return false;
    g_autoptr(Connection) source = job_open_source(job, job->stop, error);
    if (!source || !teardown_source(source, job->pipeline, false, unused, error))
        return error_context(error,
                             "cannot release the old database, which may be holding its log");
    return record->reverse
               ? forget_pipeline(job, error) && reverse_retire(job, record->handover, error) &&
                     save_state(cutover, CUTOVER_CLEARING, error)
               : save_state(cutover, CUTOVER_DONE, error);
}

/* Until the way back has run, another `cutover` is taken for a repeat of the last. */
static bool is_repeat(const Cutover *cutover, bool *repeat, GError **error)
{
    const CutoverRecord *record = cutover->record;
    *repeat = record->state == CUTOVER_DONE;
    if (record->state != CUTOVER_NONE || !record->returns || home_is_locked(cutover->home))
        return true;
    g_autoptr(State) state = state_open(cutover->home, error);
    *repeat = state && !state->pipeline.captured && !state->pipeline.settled;
    return state != NULL;
}

static bool reach_move(const Cutover *cutover, GError **error)
{
    CutoverRecord *record = cutover->record;
    if (record->state >= CUTOVER_MOVED)
        return home_lock(cutover->home, error);
    bool switched = false;
    if ((record->state == CUTOVER_PLANNED &&
         !cutover_retract(cutover, cutover->stop, &switched, error)) ||
        !(switched ? cutover_resume : cutover_switch)(cutover, error))
        return false;
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%FT%TZ");
    record->time = intern(time);
    g_autoptr(State) state = state_open(cutover->home, error);
    if (!state)
        return false;
    state->pipeline.run_state = RUN_STOPPED; /* even if it ended on finding the target switched */
    state_set_text(&state->pipeline.error, NULL);
    return state_save(state, NULL, error);
}

static bool run_alone(const Cutover *cutover, GError **error)
{
    CutoverRecord *record = cutover->record;
    bool repeat;
    if (!cutover_record_read(cutover->home, record, error) ||
        (record->state < CUTOVER_CLEARING && !home_require_pipeline(cutover->home, error)) ||
        !is_repeat(cutover, &repeat, error))
        return false;
    if (cutover->request->reverse && record->state >= CUTOVER_MOVED && !record->reverse) {
        error_set(error, ERROR_FAILED,
                  "it is too late for --reverse: the application may have written since %s",
                  record->time);
        return error_hint(error, "for a way back, sync the new database into an empty one");
    }
    if (repeat) {
        record->state = CUTOVER_DONE;
        return true;
    }
    g_autoptr(Job) possible = record->state == CUTOVER_NONE ? cutover_job(cutover, error) : NULL;
    if (record->state == CUTOVER_NONE && !possible)
        return false;
    if (cutover->request->dry_run)
        return record->state >= CUTOVER_MOVED || cutover_rehearse(cutover, error);
    if (!reach_move(cutover, error))
        return false;
    if ((record->state > CUTOVER_MOVED || finish(cutover, error)) &&
        (!record->reverse || reverse_turn(cutover->home, record, error)))
        return true;
    return error_hint(error, "run `lockstep cutover` again to finish");
}

bool cutover_run(Home *home, const CutoverRequest *request, CutoverRecord *record, Stop *stop,
                 GError **error)
{
    int folder = open(home->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return home_require_pipeline(home, error) &&
               error_set_errno(error, "cannot open %s", home->path);
    Cutover cutover = {home, request, record, stop};
    bool ok = flock(folder, LOCK_EX | LOCK_NB) == 0
                  ? run_alone(&cutover, error)
                  : error_set(error, ERROR_FAILED, "another cutover is running in %s", home->path);
    close(folder);
    return ok;
}
