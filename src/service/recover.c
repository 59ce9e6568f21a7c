#include "service/recover.h"

#include "base/log.h"
#include "engine/adapt/adapt_log.h"
#include "engine/late/late.h"
#include "engine/publish/publish.h"
#include "service/teardown.h"

bool recover_is_due(const Home *home, const GError *failure, Stop *stop)
{
    if (!error_is(failure, ERROR_FAILED))
        return error_is(failure, ERROR_GAP);
    g_autoptr(State) state = home->source ? state_open(home, NULL) : NULL;
    g_autoptr(Connection) source =
        state ? connection_open(home->source, OPEN_READ, stop, NULL) : NULL;
    return source && strcmp(source->identity, state->pipeline.source_successor
                                                  ?: state->pipeline.source_identity) != 0;
}

/* A wrong URL must not retire the whole target. */
static bool check_kinship(const State *state, Connection *source, GError **error)
{
    g_autoptr(Catalog) catalog = source->driver->catalog->read(source, error);
    if (!catalog || !state->tables->len)
        return catalog != NULL;
    g_autoptr(GHashTable) labels = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < catalog->tables->len; i++)
        g_hash_table_add(labels, (char *)((const Table *)catalog->tables->pdata[i])->label);
    for (unsigned i = 0; i < state->tables->len; i++)
        if (g_hash_table_contains(labels, g_array_index(state->tables, TableRecord, i).name))
            return true;
    error_set(error, ERROR_FAILED, "%s has none of the pipeline's tables", source->endpoint->url);
    return error_hint(error, "check the URL; for another database, use another --home");
}

static bool check_target(const Job *job, const Connection *source, GError **error)
{
    g_autoptr(Connection) target = job_open_target(job, job->stop, error);
    g_autoptr(Ledger) ledger = target ? ledger_read(target, job->pipeline, error) : NULL;
    return ledger &&
           (strcmp(source->instance, target->instance) != 0 ||
            error_set(error, ERROR_FAILED, "the source and the target are the same database"));
}

bool recover_begin(Home *home, State *state, Stop *stop, GError **error)
{
    PipelineRecord *record = &state->pipeline;
    g_autoptr(Job) job = state_job(state, home, stop);
    g_autoptr(Connection) source = connection_open(home->source, OPEN_READ, stop, error);
    if (!source || (!job_publishes(job) && !check_target(job, source, error)) ||
        !check_kinship(state, source, error) || !home_write_plan(home, error))
        return false;
    if (state_set_text(&record->source_identity, source->identity))
        log_warning("the source is another server now; if the old one still runs, remove what is "
                    "left there with `lockstep teardown OLD_SOURCE`");
    g_free(record->source_successor);
    g_free(record->error);
    g_free(record->warnings);
    *record = (PipelineRecord){
        .name = record->name,
        .source_identity = record->source_identity,
        .target_identity = record->target_identity,
        .dropped = record->dropped,
        .on_schema_change = record->on_schema_change,
        .recovering = true,
        .unfinished = true,
    };
    g_array_set_size(state->tables, 0);
    return state_save(state, NULL, error);
}

bool recover_source(const Job *job, GError **error)
{
    g_autoptr(Connection) source = job_open_source(job, job->stop, error);
    g_autoptr(GPtrArray) actions = strings_new();
    return source && teardown_source(source, job->pipeline, false, actions, error);
}

/* The names are all that still ties the target's tables to the source's. */
static bool renumber(const Job *job, Connection *target, const Ledger *ledger, GError **error)
{
    g_autoptr(GHashTable) routes = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        g_hash_table_insert(routes, (LedgerTable *)ledger_table(ledger, route), route);
    }
    g_autoptr(GList) entries = g_hash_table_get_values(ledger->followed);
    for (const GList *item = entries; item; item = item->next) {
        const LedgerTable *entry = item->data;
        if (g_hash_table_contains(routes, entry))
            continue;
        log_info("the source no longer has a table for %s, which stays on the target", entry->name);
        if (!ledger_retire(target, entry, RETIRED_DROPPED, error))
            return false;
    }
    for (const GList *item = entries; item; item = item->next) {
        const LedgerTable *old = item->data;
        const Route *route = g_hash_table_lookup(routes, old);
        LedgerTable entry = {old->pipeline,
                             old->schema,
                             old->name,
                             route ? route->number : 0,
                             .created = old->created,
                             .adopted = old->adopted};
        if (route && (!ledger_release(target, old, error) || !ledger_enter(target, &entry, error)))
            return false;
    }
    return true;
}

bool recover_target(const Job *job, Stop *stop, GError **error)
{
    if (!apply_log_restart(job, error))
        return false;
    if (job_publishes(job))
        return publish_restart(job, stop, error);
    const SqlOps *sql = job->target_driver->sql;
    g_autoptr(Connection) target = job_open_target(job, stop, error);
    g_autoptr(Ledger) ledger = target && late_abandon(target, job->pipeline, error)
                                   ? ledger_read(target, job->pipeline, error)
                                   : NULL;
    if (!ledger || !ledger->claimed)
        return ledger != NULL;
    return sql->begin(target, error) &&
           ledger_restart(target, job->pipeline, job->source_identity, error) &&
           renumber(job, target, ledger, error) && sql->commit(target, COMMIT_DURABLE, error);
}
