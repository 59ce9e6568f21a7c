/* A pipeline goes on from the cuts that `import` has recorded, if its trail reaches them. */
#include "base/log.h"
#include "engine/baseline.h"
#include "engine/import.h"
#include "trail/trail.h"

/* An import applies no revisions, so it keeps this in their place in the ledger. */
static uint64_t signature(const Route *route, const char *filter)
{
    uint64_t hash = route->whole->id;
    for (unsigned i = 0; i < route->source->column_count; i++) {
        const Column *column = &route->source->columns[i];
        hash = value_hash(value_of(column->name, strlen(column->name)), hash);
    }
    return value_hash(filter ? value_of(filter, strlen(filter)) : NULL_VALUE, hash);
}

bool import_sign_tables(const Job *job, Connection *target, GError **error)
{
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        const char *exported = export_find(job->options.import, route->whole)->table->filter;
        if (!route->source)
            continue;
        LedgerTable entry = {.pipeline = job->pipeline, .number = route->number};
        bool twice = exported && route->source->filter;
        if (!ledger_record_revised(target, &entry,
                                   twice ? 0 : signature(route, exported ?: route->source->filter),
                                   error))
            return false;
    }
    return true;
}

/* The names of the imports from the job's source that have finished. */
static GHashTable *list_finished(const Job *job, Connection *target, GError **error)
{
    g_autoptr(GPtrArray) names = strings_new();
    g_autoptr(GHashTable) finished = g_hash_table_new(NULL, NULL);
    if (!ledger_list(target, job->source_identity, names, error))
        return NULL;
    for (unsigned i = 0; i < names->len; i++) {
        LedgerStage stage;
        if (!ledger_read_stage(target, names->pdata[i], &stage, error))
            return NULL;
        if (stage == LEDGER_FOLLOWING && g_str_has_prefix(names->pdata[i], LEDGER_IMPORT))
            g_hash_table_add(finished, (char *)intern(names->pdata[i]));
    }
    return g_steal_pointer(&finished);
}

static const LedgerTable *entry_of(const Ledger *ledger, const Route *route)
{
    return ledger_named(ledger, route->target_schema, route->target_name);
}

/* A table that has changed since is taken too, and loaded again. */
GHashTable *import_find_adoptable(const Job *job, Connection *target, const Ledger *ledger,
                                  Report *report, GError **error)
{
    g_autoptr(GHashTable) routes = g_hash_table_new(NULL, NULL);
    if (!job_is_pipeline(job) || ledger->claimed || job->options.if_exists != IF_EXISTS_FAIL)
        return g_steal_pointer(&routes);
    g_autoptr(GHashTable) finished = list_finished(job, target, error);
    Position oldest = {.csn = CSN_NEVER};
    if (!finished || (g_hash_table_size(finished) && job->known_at &&
                      !trail_start(job->options.trail, 0, &oldest, error)))
        return NULL;
    const char *early = NULL;
    for (unsigned i = 0; g_hash_table_size(finished) && i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        const LedgerTable *entry = entry_of(ledger, route);
        if (!entry || !route->existing || !g_hash_table_contains(finished, entry->pipeline))
            continue;
        if (route->source && entry->cut < oldest.csn)
            early = entry->rows ? route->whole->label : early;
        else if (!route->source || (entry->created && entry->cut < route->valid_from) ||
                 entry->revised == signature(route, route->source->filter))
            g_hash_table_add(routes, route);
    }
    if (early && report)
        problem_fix(report_problem(report,
                                   "table %s was imported as of a moment that this home's trail "
                                   "does not reach back to, so changes since then are unknown",
                                   early),
                    "load it again with --if-exists replace; to go on from an import, start the "
                    "pipeline before the export, with --load-via export");
    return g_steal_pointer(&routes);
}

/* The pipeline's other tables are then late. */
bool import_adopt(Job *job, Connection *target, const Ledger *ledger, Position start, bool *adopted,
                  GError **error)
{
    const SqlOps *sql = target->driver->sql;
    g_autoptr(GHashTable) routes = import_find_adoptable(job, target, ledger, NULL, error);
    *adopted = routes && g_hash_table_size(routes);
    if (!*adopted)
        return routes != NULL;
    if (!sql->begin(target, error) ||
        !ledger_start(target, job->pipeline, job->source_identity, start, error))
        return false;
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        bool taken = g_hash_table_contains(routes, route);
        LedgerTable entry = taken ? *entry_of(ledger, route)
                                  : (LedgerTable){.schema = route->target_schema,
                                                  .name = route->target_name,
                                                  .created = route->create};
        entry.pipeline = job->pipeline;
        entry.number = route->number;
        entry.edition = route->edition;
        entry.retired = RETIRED_NOT;
        entry.revised = 0;
        entry.loaded &= entry.cut >= route->valid_from;
        route->create = entry.created;
        if ((route->source || entry.created) && !ledger_enter(target, &entry, error))
            return false;
    }
    log_info("going on from the tables that were imported");
    return ledger_record_loaded(target, job->pipeline, error) &&
           ledger_drop_spent_imports(target, error) && sql->commit(target, COMMIT_DURABLE, error);
}
