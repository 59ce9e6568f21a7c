#include "service/failover.h"

#include "base/log.h"
#include "engine/baseline.h"
#include "engine/ledger.h"

bool failover_is_due(const Job *job, const GError *failure)
{
    if (!job->baseline || (!error_is(failure, ERROR_FAILED) && !error_is(failure, ERROR_GAP)))
        return false;
    const Driver *driver = driver_for_endpoint(job->source, NULL);
    g_autoptr(Connection) source = driver && driver->source && driver->source->succeeds
                                       ? connection_open(job->source, OPEN_READ, job->stop, NULL)
                                       : NULL;
    return source && strcmp(source->identity, job_source_server(job)) != 0;
}

/* The latest place in the old server's log on which the table's rows or definition depend. One that
 * is being loaded late has a cut that only its own ledger knows. */
static Csn depends_on(const Followed *followed, const Ledger *ledger, bool *late)
{
    const LedgerTable *entry = ledger_numbered(ledger, followed->number);
    bool loaded = entry && entry->loaded;
    *late = ledger->loaded && !(loaded && entry->edition == followed->edition);
    Csn csn = MAX(followed->valid_from, loaded ? entry->cut : 0);
    for (unsigned i = 0; i < followed->revisions->len; i++)
        csn = MAX(csn, ((const Revision *)followed->revisions->pdata[i])->until);
    return csn;
}

/* What lies past the trail's end will come again under other CSNs, or not at all. Returns an epoch
 * above all that the pipeline has recorded. */
static Csn void_what_is_ahead(const Job *job, const Ledger *ledger, Csn captured)
{
    Csn epoch = MAX(captured, job->known_at);
    g_autoptr(GList) tables = g_hash_table_get_values(job->baseline);
    for (const GList *item = tables; item; item = item->next) {
        const Followed *followed = item->data;
        bool late;
        Csn csn = depends_on(followed, ledger, &late);
        epoch = MAX(epoch, csn);
        if (late || csn > captured)
            progress_table(job->progress, followed->number)->stale = true;
    }
    return epoch;
}

static bool check_successor(const Pipeline *pipeline, Connection *source, Csn *captured,
                            GError **error)
{
    const Job *job = pipeline->job;
    g_autoptr(TrailWriter) trail = trail_writer_open(pipeline->home->trail, job->source_identity,
                                                     NULL, pipeline->request->trail_limits, error);
    if (!trail)
        return false;
    *captured = trail_writer_durable(trail)->csn;
    source->epoch = job->source_epoch;
    g_autoptr(GError) cause = NULL;
    if (source->driver->source->succeeds(source, job_source_server(job),
                                         trail_writer_durable(trail), &cause))
        return true;
    if (error_is(cause, ERROR_GAP)) {
        error_context(
            &cause,
            "%s is not the database that this pipeline began with, and cannot take its place",
            job->source->url);
        error_hint(&cause, "check the URL; for another database, use another --home");
    }
    return error_pass(error, &cause);
}

static void set_server(Pipeline *pipeline, const char *successor, Csn epoch)
{
    PipelineRecord *record = &pipeline->state->pipeline;
    pipeline->job->source_successor = intern(successor);
    state_set_text(&record->source_successor, successor);
    record->source_epoch = pipeline->job->source_epoch = epoch;
}

/* The revision stores the server, its epoch and the tables that are void, in one transaction. */
bool failover_run(Pipeline *pipeline, GError **error)
{
    Job *job = pipeline->job;
    Csn captured;
    g_autoptr(Connection) source = connection_open(job->source, OPEN_READ, job->stop, error);
    if (!source || !check_successor(pipeline, source, &captured, error))
        return false;
    g_autoptr(Connection) target = job_open_target(job, job->stop, error);
    g_autoptr(Ledger) ledger = target ? ledger_read(target, job->pipeline, error) : NULL;
    if (!ledger)
        return false;

    const char *old_successor = job->source_successor;
    Csn old_epoch = job->source_epoch;
    unsigned generation = job->generation;
    log_warning("another server has taken the source's place, and has all that was captured; going "
                "on with it");
    source->pipeline = job->pipeline;
    source->epoch = void_what_is_ahead(job, ledger, captured);
    set_server(pipeline, source->identity, source->epoch);
    g_mutex_lock(&job->progress->lock);
    job->progress->capturing = false;
    g_mutex_unlock(&job->progress->lock);
    g_autoptr(GPtrArray) news = strings_new();
    bool ok = pipeline_revise(pipeline, source, NULL, NULL, news, error);
    if (job->generation == generation)
        set_server(pipeline, old_successor, old_epoch);
    return ok;
}
