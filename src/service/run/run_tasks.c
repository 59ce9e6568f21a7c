/* What a running pipeline's lanes do. */
#include "engine/adapt/adapt_schema.h"
#include "engine/alter/alter.h"
#include "engine/apply/apply.h"
#include "engine/capture.h"
#include "engine/files/transport.h"
#include "engine/late/late.h"
#include "engine/load/load.h"
#include "engine/load/schema.h"
#include "engine/publish/publish.h"
#include "engine/revise/watch.h"
#include "service/run/keeper.h"
#include "service/run/run.h"

static Pipeline *pipeline_of(const Lane *lane)
{
    return ((const Run *)lane->context)->pipeline;
}

static ChangeReader *open_trail(const Lane *lane, GError **error)
{
    return trail_reader_open(pipeline_of(lane)->home->trail, lane->stop, error);
}

static Position flushed_position(Progress *progress)
{
    PROGRESS_LOCKED(progress);
    return progress->flushed;
}

bool task_capture(Lane *lane, GError **error)
{
    const Pipeline *pipeline = pipeline_of(lane);
    return capture_run(lane->job, pipeline->home->trail, pipeline->request->trail_limits,
                       lane->stop, error);
}

bool task_watch(Lane *lane, GError **error)
{
    return watch_run(lane->job, lane->stop, error);
}

bool task_keep(Lane *lane, G_GNUC_UNUSED GError **error)
{
    const Pipeline *pipeline = pipeline_of(lane);
    keeper_run(pipeline->state, lane->job, pipeline->home, lane->stop);
    return true;
}

/* Returns how many routes are late. */
static unsigned read_routes(Job *job, const Ledger *ledger)
{
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        const LedgerTable *entry = ledger_numbered(ledger, route->number);
        if (ledger->claimed)
            route->create = entry && entry->created;
    }
    return late_mark(job, ledger);
}

static bool load_first(Lane *lane, GError **error)
{
    g_autoptr(ChangeReader) trail = open_trail(lane, error);
    return trail && load_pipeline(lane->job, trail, flushed_position(lane->job->progress),
                                  lane->stop, error);
}

/* One task leaves its connection to the next, unless it fails. */
static bool publish(Lane *lane, bool loads, GError **error)
{
    lane->free_kept = (GDestroyNotify)publisher_free;
    lane->kept = lane->kept ?: publisher_open(lane->job, lane->stop, error);
    g_autoptr(ChangeReader) trail = lane->kept ? open_trail(lane, error) : NULL;
    if (trail && (loads ? publisher_load(lane->kept, trail, &lane->csn, error)
                        : publisher_follow(lane->kept, trail, lane->csn, error)))
        return true;
    g_clear_pointer(&lane->kept, publisher_free);
    return false;
}

static bool get_ready(Lane *lane, bool revised, GError **error)
{
    Job *job = lane->job;
    if (job_publishes(job))
        return publish(lane, true, error);
    g_autoptr(Connection) target = job_open_target(job, lane->stop, error);
    g_autoptr(Ledger) ledger = target ? ledger_read(target, job->pipeline, error) : NULL;
    if (!ledger)
        return false;
    progress_set_trouble(job->progress, TROUBLE_TARGET, NULL);
    unsigned late = read_routes(job, ledger);
    lane->csn = ledger->position.csn;
    if (!ledger->loaded) {
        g_clear_pointer(&target, connection_close);
        return load_first(lane, error) && (!revised || get_ready(lane, true, error));
    }
    if (revised && !alter_begin(job, target, error))
        return false;
    /* With nothing left to load, that voids the tables that are tied to late ones, and binds. */
    if (revised || late)
        return load_first(lane, error);
    return job_bind_targets(job, target, error) && adapt_targets(job, target, ledger, error);
}

bool task_get_ready(Lane *lane, GError **error)
{
    return get_ready(lane, false, error);
}

bool task_get_ready_again(Lane *lane, GError **error)
{
    return get_ready(lane, true, error);
}

static bool apply(Lane *lane, GError **error)
{
    g_autoptr(ChangeReader) trail = open_trail(lane, error);
    return trail && apply_run(lane->job, trail, lane->csn, lane->stop, error);
}

bool task_apply(Lane *lane, GError **error)
{
    Job *job = lane->job;
    if (!(job_publishes(job) ? publish(lane, false, error) : apply(lane, error)))
        return false;
    lane->csn = MAX(job->paused ? 0 : lane->csn, flushed_position(job->progress).csn);
    return true;
}

bool task_finish(Lane *lane, GError **error)
{
    return job_publishes(lane->job) || alter_finish(lane->job, lane->stop, error);
}

bool task_set_sequences(Lane *lane, GError **error)
{
    if (job_publishes(lane->job))
        return true;
    g_autoptr(Connection) source = job_open_source(lane->job, lane->stop, error);
    return source && schema_update_sequences(lane->job, source, error);
}

typedef struct {
    ChangeReader *trail;
    Late *late;
} Staged;

static void staged_free(gpointer data)
{
    Staged *staged = data;
    g_clear_pointer(&staged->late, late_free);
    g_clear_pointer(&staged->trail, change_reader_free);
    g_free(staged);
}

bool task_load_late(Lane *lane, GError **error)
{
    Staged *staged = lane->kept = g_new0(Staged, 1);
    lane->free_kept = staged_free;
    return (staged->trail = open_trail(lane, error)) &&
           (staged->late =
                late_load(lane->job, staged->trail,
                          transport_late_start(lane->job, flushed_position(lane->job->progress)),
                          &lane->csn, lane->stop, error));
}

bool task_join_late(Lane *lane, GError **error)
{
    return late_join(((Staged *)lane->kept)->late, lane->csn, error);
}

bool task_tidy_late(Lane *lane, GError **error)
{
    if (job_publishes(lane->job))
        return true;
    g_autoptr(Connection) target = job_open_target(lane->job, lane->stop, error);
    return target && late_abandon(target, lane->job->pipeline, error);
}
