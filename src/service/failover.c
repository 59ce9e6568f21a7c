#include "service/failover.h"

#include "base/log.h"
#include "engine/baseline.h"
#include "engine/ledger/ledger.h"
#include "engine/publish/publish.h"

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

/* The latest place in the old server's log on which the table's rows or definition depend. */
static Csn depends_on(const Followed *followed, const LedgerTable *entry)
{
    Csn csn = followed->valid_from == CSN_NEVER ? 0 : followed->valid_from;
    csn = MAX(csn, entry && entry->loaded ? entry->cut : 0);
    for (unsigned i = 0; i < followed->revisions->len; i++)
        csn = MAX(csn, ((const Revision *)followed->revisions->pdata[i])->until);
    return csn;
}

/* What lies past `shared` will come again under other CSNs, or not at all. A table that is being
 * loaded has a cut that the ledger does not know; without a ledger, that is all of them. Raises
 * `latest` to the last CSN that any depends on. */
static bool void_what_is_ahead(const Job *job, const Ledger *ledger, bool may_be_loading,
                               Csn shared, Csn *latest, GError **error)
{
    g_autoptr(GPtrArray) routes = job_plan_routes(job, job->catalog, false, error);
    for (unsigned i = 0; routes && i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        const Followed *followed = baseline_find(job->baseline, route->whole->id);
        if (!followed)
            continue;
        const LedgerTable *entry = ledger ? ledger_numbered(ledger, followed->number) : NULL;
        bool loaded = entry && entry->loaded && entry->edition == followed->edition;
        Csn csn = depends_on(followed, entry);
        *latest = MAX(*latest, csn);
        if (csn > shared || (may_be_loading && !loaded && !route->structure_only))
            progress_table(job->progress, followed->number)->stale = true;
    }
    return routes != NULL;
}

/* A broker has no connection, and its ledger is never `claimed`. */
static Ledger *read_ledger(const Job *job, Stop *stop, Connection **target, GError **error)
{
    if (job_publishes(job))
        return publish_read_ledger(job, stop, error);
    *target = job_open_target(job, stop, error);
    return *target ? ledger_read(*target, job->pipeline, error) : NULL;
}

bool failover_check_branch(Job *job, Connection *source, const LogPosition *captured, Csn *epoch,
                           GError **error)
{
    const SourceOps *ops = source->driver->source;
    Csn branch = 0, fork = CSN_NEVER, latest = 0;
    *epoch = job->source_epoch;
    if (ops->branch && !ops->branch(source, captured, &branch, &fork, error))
        return false;
    if (fork == CSN_NEVER || branch == *epoch)
        return true;
    g_autoptr(Ledger) ledger = NULL;
    if (job->target_identity && job->options.load_via != VIA_EXPORT) {
        g_autoptr(Connection) target = NULL;
        if (!(ledger = read_ledger(job, source->stop, &target, error)))
            return false;
    }
    log_warning("the source has failed over; any table that was read past the point where its log "
                "branches must be read anew");
    *epoch = branch;
    job->known_at = MIN(job->known_at, fork);
    return void_what_is_ahead(job, ledger, !job->options.captures_only, fork, &latest, error);
}

static bool check_successor(const Pipeline *pipeline, Connection *source, Csn *captured,
                            GError **error)
{
    const Job *job = pipeline->job;
    g_autoptr(TrailWriter) trail = pipeline_open_trail(pipeline, error);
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
    g_autoptr(Connection) target = NULL;
    g_autoptr(Ledger) ledger = NULL;
    source->epoch = MAX(captured, job->known_at);
    if ((!job->options.captures_only && !(ledger = read_ledger(job, job->stop, &target, error))) ||
        !void_what_is_ahead(job, ledger, ledger && ledger->loaded, captured, &source->epoch,
                            error) ||
        (ledger && ledger->claimed &&
         !ledger_record_source(target, job->pipeline, source->identity, error)))
        return false;

    const char *old_successor = job->source_successor;
    Csn old_epoch = job->source_epoch;
    unsigned generation = job->generation;
    log_warning("another server has taken the source's place, and has all that was captured; going "
                "on with it");
    source->pipeline = job->pipeline;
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
