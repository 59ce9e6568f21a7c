#include "service/teardown.h"

#include <unistd.h>

#include "base/log.h"
#include "engine/late/late.h"
#include "engine/publish/bulletin.h"
#include "engine/publish/field.h"
#include "service/cutover/reverse.h"
#include "service/groups/readers.h"
#include "service/state.h"

/* A server takes a moment to notice that a lockstep has ended. */
enum {
    ATTEMPTS = 10,
    PAUSE_MS = 100
};

bool teardown_source(Connection *source, const char *pipeline, bool dry_run, GPtrArray *actions,
                     GError **error)
{
    g_autoptr(GPtrArray) statements = strings_new();
    g_autoptr(GError) cause = NULL;
    for (int attempt = 1;
         !source->driver->source->teardown(source, pipeline, dry_run, statements, &cause);
         attempt++) {
        if (attempt == ATTEMPTS || !error_is(cause, ERROR_RETRY))
            return error_pass(error, &cause);
        g_clear_error(&cause);
        if (!stop_sleep(source->stop, PAUSE_MS, error))
            return false;
    }
    for (unsigned i = 0; i < statements->len; i++)
        strings_add(actions, "on the source: %s", (const char *)statements->pdata[i]);
    return true;
}

static bool is_broker(const Endpoint *endpoint)
{
    const Driver *driver = driver_for_endpoint(endpoint, NULL);
    return driver && driver->broker;
}

static bool clean_broker(const Endpoint *endpoint, const char *pipeline, bool dry_run,
                         GPtrArray *actions, Stop *stop, GError **error)
{
    g_autoptr(Bulletin) bulletin = bulletin_open(endpoint, notation_settings, stop, error);
    if (!bulletin || bulletin->owner != intern(pipeline))
        return bulletin != NULL;
    if (!dry_run && !bulletin_withdraw(bulletin, error))
        return false;
    strings_add(actions, "on the target: withdraw lockstep's records of %s", pipeline);
    return true;
}

static bool clean_target(const Endpoint *endpoint, const char *pipeline, bool dry_run,
                         GPtrArray *actions, Stop *stop, GError **error)
{
    if (is_broker(endpoint))
        return clean_broker(endpoint, pipeline, dry_run, actions, stop, error);
    g_autoptr(Connection) reader = connection_open(endpoint, OPEN_INSPECT, stop, error);
    LedgerStage stage;
    if (!reader || !ledger_read_stage(reader, pipeline, &stage, error))
        return false;
    if (stage == LEDGER_ABSENT)
        return true;
    g_clear_pointer(&reader, connection_close);
    g_autoptr(Connection) writer =
        dry_run ? NULL : connection_open(endpoint, OPEN_WRITE, stop, error);
    if (!dry_run && (!writer || !late_abandon(writer, pipeline, error) ||
                     !ledger_remove(writer, pipeline, error)))
        return false;
    strings_add(actions, "on the target: remove lockstep's records of %s", pipeline);
    return true;
}

bool teardown_home(Home *home, bool dry_run, GPtrArray *actions, Stop *stop, GError **error)
{
    g_autoptr(State) state = state_open(home, error);
    if (!state || !readers_of_sync_are_gone(home, error) ||
        !reverse_abandon(home, dry_run, actions, stop, error))
        return false;
    g_autoptr(Job) job = state_job(state, home, stop);
    g_clear_pointer(&state, state_free);
    g_autoptr(GError) on_source = NULL, on_target = NULL;
    g_auto(CutoverRecord) cutover = {0};
    bool released = cutover_record_read(home, &cutover, NULL) && cutover.state == CUTOVER_DONE;
    g_autoptr(Connection) source = released ? NULL : job_open_source(job, stop, &on_source);
    if (source)
        teardown_source(source, job->pipeline, dry_run, actions, &on_source);
    if (job->target_identity &&
        clean_target(home->target, job->pipeline, dry_run, actions, stop, &on_target) &&
        cutover.state < CUTOVER_MOVED)
        reverse_restore(job, cutover.handover, dry_run, actions, &on_target);
    if (on_source && on_target)
        log_error("%s", on_target->message);
    if (on_source || on_target) {
        error_pass(error, on_source ? &on_source : &on_target);
        return error_hint(error,
                          "run `lockstep teardown` again when that is mended; if that "
                          "database is gone for good, delete %s afterwards",
                          home->path);
    }
    strings_add(actions, "in %s: remove the pipeline's files", home->path);
    g_autofree char *record = home_file(home, HOME_CUTOVER);
    if (!dry_run)
        unlink(record);
    return dry_run || home_remove(home, error);
}

static bool list_on_target(const Connection *source, const Endpoint *target, GPtrArray *pipelines,
                           GError **error)
{
    if (!is_broker(target)) {
        g_autoptr(Connection) reader = connection_open(target, OPEN_INSPECT, source->stop, error);
        return reader && ledger_list(reader, source->identity, pipelines, error);
    }
    g_autoptr(Bulletin) bulletin = bulletin_open(target, notation_settings, source->stop, error);
    if (bulletin && bulletin->owner && g_str_equal(bulletin->source, source->identity))
        strings_add(pipelines, "%s", bulletin->owner);
    return bulletin != NULL;
}

static bool list_leftovers(Connection *source, const Endpoint *target, GPtrArray *pipelines,
                           GError **error)
{
    if (!source->driver->source->list(source, pipelines, error))
        return false;
    if (!target)
        return true;
    g_autoptr(GPtrArray) known = strings_new();
    if (!list_on_target(source, target, known, error))
        return false;
    for (unsigned i = 0; i < known->len; i++)
        if (!strings_contain(pipelines, known->pdata[i]))
            strings_add(pipelines, "%s", (const char *)known->pdata[i]);
    return true;
}

bool teardown_leftovers(const Endpoint *source, const Endpoint *target, bool dry_run,
                        GPtrArray *actions, Stop *stop, GError **error)
{
    g_autoptr(Connection) connection = connection_open(source, OPEN_READ, stop, error);
    if (connection && !connection->driver->source)
        return error_set(error, ERROR_FAILED, "%s cannot be a source", connection->version);
    g_autoptr(GPtrArray) pipelines = strings_new();
    if (!connection || !list_leftovers(connection, target, pipelines, error))
        return false;
    g_autoptr(GError) in_use = NULL;
    for (unsigned i = 0; i < pipelines->len; i++) {
        const char *pipeline = pipelines->pdata[i];
        g_autoptr(GError) cause = NULL;
        if (teardown_source(connection, pipeline, dry_run, actions, &cause) &&
            (!target || clean_target(target, pipeline, dry_run, actions, stop, &cause)))
            continue;
        if (!error_is(cause, ERROR_RETRY))
            return error_pass(error, &cause);
        g_clear_error(&in_use);
        in_use = g_steal_pointer(&cause);
    }
    return !in_use || error_pass(error, &in_use);
}
