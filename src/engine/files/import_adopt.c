/* A pipeline goes on from the cuts that `import` has recorded, if its trail reaches them. So does
 * another import of the same export. */
#include "base/log.h"
#include "engine/baseline.h"
#include "engine/files/import.h"
#include "trail/trail.h"

/* An import applies no revisions, so it keeps this in their place in the ledger. */
static uint64_t signature(const Route *route, const char *filter)
{
    uint64_t hash = route->whole->id;
    for (unsigned i = 0; i < route->source->column_count; i++) {
        const Column *column = &route->source->columns[i];
        hash = value_hash(value_of_text(column->name), hash);
    }
    return value_hash(value_of_text(filter), hash);
}

/* 0 if it has passed two filters. */
static uint64_t imported_signature(const Job *job, const Route *route)
{
    const char *exported = export_find(job->options.import, route->whole)->table->filter;
    return exported && route->source->filter ? 0
                                             : signature(route, exported ?: route->source->filter);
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

static bool find_kept(const Job *job, Connection *target, const Ledger *ledger, GHashTable *routes,
                      GError **error)
{
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        const LedgerTable *entry = entry_of(ledger, route);
        bool kept = entry && route->existing &&
                    !strncmp(entry->pipeline, job->pipeline,
                             strlen(LEDGER_IMPORT) + IMPORT_EXPORT_DIGITS) &&
                    (!route->source ||
                     (entry->revised && entry->revised == imported_signature(job, route)));
        if (kept && entry->rows &&
            !target->driver->catalog->holds_rows(target, route->existing, &kept, error))
            return false;
        if (kept)
            g_hash_table_add(routes, route);
    }
    return true;
}

/* Records for this import the steps that earlier ones have run for the kept routes. */
static bool keep_steps(const Job *job, Connection *target, const Ledger *ledger,
                       const Script *script, GHashTable *kept, GError **error)
{
    g_autoptr(GHashTable) ledgers =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)ledger_free);
    g_autoptr(GPtrArray) steps = g_ptr_array_new();
    for (unsigned i = 0; i < script->steps->len; i++) {
        Step *step = script->steps->pdata[i];
        if (!g_hash_table_contains(kept, step->route))
            continue;
        const char *name = entry_of(ledger, step->route)->pipeline;
        Ledger *earlier = g_hash_table_lookup(ledgers, name);
        if (!earlier) {
            if (!(earlier = ledger_read(target, name, error)))
                return false;
            g_hash_table_insert(ledgers, (char *)name, earlier);
            if (!ledger_read_steps(target, name, earlier, error))
                return false;
        }
        if (ledger_has_step(earlier, step))
            g_ptr_array_add(steps, step);
    }
    /* A narrower selection lacks foreign keys that a later, wider one must not make again. */
    g_autoptr(GList) all = g_hash_table_get_values(ledgers);
    for (GList *earlier = all; earlier; earlier = earlier->next)
        if (!ledger_carry_steps(target, job->pipeline, earlier->data, script, error))
            return false;
    return !steps->len || ledger_record_steps(target, job->pipeline,
                                              (const Step *const *)steps->pdata, steps->len, error);
}

bool import_claim(Job *job, Connection *target, const Ledger *ledger, const Script *script,
                  bool *resumes, GError **error)
{
    g_autoptr(GHashTable) kept = import_find_adoptable(job, target, ledger, NULL, error);
    for (unsigned i = 0; kept && i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        if (g_hash_table_contains(kept, route))
            route->create = entry_of(ledger, route)->created;
    }
    if (!kept || !ledger_claim(target, job, (Position){0}, error))
        return false;
    g_autofree LedgerTable *entries = g_new(LedgerTable, job->routes->len);
    size_t count = 0;
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (!route->source)
            continue;
        const LedgerTable *old =
            g_hash_table_contains(kept, route) ? entry_of(ledger, route) : NULL;
        entries[count++] = (LedgerTable){job->pipeline, .number = route->number,
                                         .revised = imported_signature(job, route)};
        *resumes |= old && !old->loaded && !job->options.without_data;
        if (old && old->loaded &&
            !ledger_record_cut(target, job->pipeline, route->number, old->cut, old->rows, error))
            return false;
    }
    return ledger_record_all_revised(target, entries, count, error) &&
           keep_steps(job, target, ledger, script, kept, error) &&
           ledger_drop_spent_imports(target, error);
}

/* A table that has changed since is taken too, and loaded again. */
GHashTable *import_find_adoptable(const Job *job, Connection *target, const Ledger *ledger,
                                  Report *report, GError **error)
{
    g_autoptr(GHashTable) routes = g_hash_table_new(NULL, NULL);
    if (!job->pipeline || ledger->claimed || job->options.if_exists != IF_EXISTS_FAIL)
        return g_steal_pointer(&routes);
    if (job->options.import)
        return find_kept(job, target, ledger, routes, error) ? g_steal_pointer(&routes) : NULL;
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
