#include "engine/job.h"

#include "engine/adapt/adapt.h"
#include "engine/adapt/adapt_schema.h"
#include "engine/apply/cascade.h"
#include "engine/baseline.h"
#include "engine/past/past.h"
#include "engine/revise/watch.h"
#include "plan/edit.h"

Job *job_new(const Endpoint *source, const Endpoint *target, const Plan *plan, Stop *stop)
{
    Job *job = g_new0(Job, 1);
    job->source = source;
    job->target = target;
    job->plan = plan;
    job->stop = stop;
    job->options.jobs = 1;
    job->progress = progress_new();
    job->not_carried = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_mutex_init(&job->lock);
    return job;
}

Job *job_fork_bare(const Job *job)
{
    Job *fork = g_new0(Job, 1);
    fork->root = job->root ?: (Job *)job;
    fork->source = job->source;
    fork->target = job->target;
    fork->plan = fork->own_plan = plan_copy(job->plan);
    fork->pipeline = job->pipeline;
    fork->discard_path = job->discard_path;
    fork->options = job->options;
    fork->stop = job->stop;
    fork->progress = job->progress;
    fork->known_at = job->known_at;
    fork->generation = job->generation;
    fork->source_driver = job->source_driver;
    fork->target_driver = job->target_driver;
    fork->source_identity = g_strdup(job->source_identity);
    fork->source_successor = job->source_successor;
    fork->source_epoch = job->source_epoch;
    fork->target_identity = g_strdup(job->target_identity);
    fork->bypasses_triggers = job->bypasses_triggers;
    fork->replacing = job->replacing ? g_ptr_array_ref(job->replacing) : NULL;
    g_mutex_init(&fork->lock);
    return fork;
}

void job_inherit_targets(Job *job, const Job *from)
{
    g_autoptr(GHashTable) by_number = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; from->routes && i < from->routes->len; i++) {
        Route *route = from->routes->pdata[i];
        g_hash_table_insert(by_number, GUINT_TO_POINTER(route->number), route);
    }
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        const Route *old = g_hash_table_lookup(by_number, GUINT_TO_POINTER(route->number));
        route->create = old && old->create;
        route->existing = old && old->existing ? table_ref(old->existing) : NULL;
    }
}

Job *job_fork(const Job *job)
{
    Job *fork = job_fork_bare(job);
    g_mutex_lock((GMutex *)&job->lock);
    fork->baseline = baseline_copy(job->baseline);
    g_mutex_unlock((GMutex *)&job->lock);
    if (!job_take_catalog(fork, catalog_ref(job->catalog), NULL))
        g_assert_not_reached(); /* the same plan and catalog have given routes before */
    job_inherit_targets(fork, job);
    return fork;
}

bool job_is_superseded(const Job *job)
{
    return job->root && job->root->generation != job->generation;
}

void job_free(Job *job)
{
    g_clear_pointer(&job->past, past_free);
    g_clear_pointer(&job->historian, job_free);
    g_clear_pointer(&job->routes, g_ptr_array_unref);
    catalog_free(job->catalog);
    g_clear_pointer(&job->baseline, g_hash_table_unref);
    g_clear_pointer(&job->replacing, g_ptr_array_unref);
    g_clear_pointer(&job->own_plan, plan_free);
    catalog_free(job->target_catalog);
    catalog_free(job->excluded);
    if (!job->root) {
        progress_free(job->progress);
        g_hash_table_unref(job->not_carried);
    }
    g_mutex_clear(&job->lock);
    g_free(job->source_identity);
    g_free(job->target_identity);
    g_free(job);
}

Naming job_naming(const Job *job, bool strict)
{
    return (Naming){
        .source_default_schema = job->source_driver->default_schema,
        .target_default_schema = job->target_driver->default_schema,
        .target_name_limit = job->target_driver->name_limit,
        .target_counts_characters = job->target_driver->counts_characters,
        .moves_default_schema =
            job->target_driver->schemas_are_users && !job->source_driver->schemas_are_users,
        .target_folds_names = job->target_driver->folds_names,
        .strict = strict && !job->options.captures_only,
        .may_be_empty = job->options.captures_only,
    };
}

GPtrArray *job_plan_routes(const Job *job, const Catalog *catalog, bool strict, GError **error)
{
    Naming naming = job_naming(job, strict);
    GPtrArray *routes = plan_resolve(job->plan, catalog, &naming, error);
    for (unsigned i = 0; routes && i < routes->len; i++) {
        Route *route = routes->pdata[i];
        adapt_allow_nulls(job, route);
        route->selected->needs_old_rows |= job->options.keeps_old_rows;
        route->source = route->structure_only ? NULL : table_stored(route->selected);
    }
    return routes;
}

/* Keeps the routes of the baseline's tables, and gives them what it knows. */
static bool take_routes(Job *job, Catalog *catalog, GPtrArray *routes, GError **error)
{
    g_autoptr(Catalog) taken = catalog;
    g_autoptr(GPtrArray) kept = routes;
    for (unsigned i = kept->len; i-- > 0;) {
        Route *route = kept->pdata[i];
        const Followed *followed = baseline_find(job->baseline, route->whole->id);
        if (!followed || followed->mapping != baseline_mapping(route)) {
            g_ptr_array_remove_index(kept, i);
            continue;
        }
        route->number = followed->number;
        route->progress = progress_table(job->progress, route->number);
        route->valid_from = followed->valid_from;
        route->edition = followed->edition;
        route->if_exists = followed->if_exists;
        revisions_append(route->revisions, followed->revisions, 0);
        revisions_append(route->voided, followed->voided, 0);
    }
    if (kept->len != g_hash_table_size(job->baseline))
        return error_set(error, ERROR_SCHEMA,
                         "the parameter files now map the tables in another way: undo that "
                         "edit, or start `lockstep sync` again to take it up");
    g_clear_pointer(&job->routes, g_ptr_array_unref);
    catalog_free(job->catalog);
    job->routes = g_steal_pointer(&kept);
    job->catalog = g_steal_pointer(&taken);
    cascades_note_dependents(job);
    return true;
}

bool job_take_catalog(Job *job, Catalog *catalog, GError **error)
{
    g_autoptr(Catalog) taken = catalog;
    GPtrArray *routes = job_plan_routes(job, catalog, false, error);
    return routes && take_routes(job, g_steal_pointer(&taken), routes, error);
}

void job_list_tables(Job *job)
{
    Progress *progress = job->progress;
    PROGRESS_LOCKED(progress);
    for (unsigned i = 0; i < progress->tables->len; i++)
        ((TableProgress *)progress->tables->pdata[i])->name = NULL;
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        route->progress->name = route->structure_only ? NULL : route->whole->label;
        route->progress->expected_rows = route->whole->rows;
        route->progress->expected_bytes = route->structure_only ? 0 : route->whole->bytes;
    }
}

static void take_baseline(Job *job, const GPtrArray *routes, const GPtrArray *fingerprints)
{
    g_autoptr(GHashTable) prints = fingerprints_index(fingerprints);
    job->baseline = baseline_new();
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        const Fingerprint *print = g_hash_table_lookup(prints, &route->whole->id);
        Followed *followed =
            baseline_add_route(job->baseline, route, print ? print->text : NULL, i + 1);
        followed->edition = job->options.recovers;
        followed->if_exists = job->options.recovers ? job->options.if_exists : IF_EXISTS_FAIL;
    }
}

Catalog *job_read_catalog(const Job *job, Connection *source, GError **error)
{
    return job->target_driver == source->driver ? connection_read_definitions(source, error)
                                                : source->driver->catalog->read(source, error);
}

bool job_resolve(Job *job, Connection *source, const Driver *target_driver, GError **error)
{
    job->source_driver = source->origin;
    job->target_driver = target_driver;
    bool resuming = job->baseline != NULL;

    /* Fingerprints come before the catalog, so that a later check proves it was not read amid a
     * change. A baseline is checked after it for the same reason. */
    g_autoptr(GPtrArray) fingerprints = fingerprints_new();
    const SourceOps *ops = source->driver->source;
    if (!resuming && ops && !ops->fingerprints(source, NULL, fingerprints, error))
        return false;
    g_autoptr(Catalog) catalog = job_read_catalog(job, source, error);
    if (!catalog || (resuming && !watch_check(job, source, error)))
        return false;
    catalog->dialect = source->origin->dialect;
    GPtrArray *routes = job_plan_routes(job, catalog, !resuming && !job->options.recovers, error);
    if (routes && !resuming)
        take_baseline(job, routes, fingerprints);
    if (!routes || !take_routes(job, g_steal_pointer(&catalog), routes, error))
        return false;
    if (!job->root)
        job_list_tables(job);
    return true;
}

bool job_find_targets(Job *job, Connection *target, GError **error)
{
    catalog_free(job->target_catalog);
    job->target_catalog = connection_read_definitions(target, error);
    if (!job->target_catalog)
        return false;
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < job->target_catalog->tables->len; i++) {
        Table *table = job->target_catalog->tables->pdata[i];
        g_hash_table_insert(by_name,
                            table_name_key(table->schema, table->name, target->driver->folds_names),
                            table);
    }
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        g_autofree char *key =
            table_name_key(route->target_schema, route->target_name, target->driver->folds_names);
        const Table *existing = g_hash_table_lookup(by_name, key);
        table_unref(route->existing);
        route->existing = existing ? table_ref(existing) : NULL;
    }
    return true;
}

int job_find_column(const Job *job, const Table *existing, const char *name)
{
    for (unsigned i = 0; job->target_driver->folds_names && i < existing->column_count; i++)
        if (g_ascii_strcasecmp(existing->columns[i].name, name) == 0)
            return (int)i;
    return table_find_column(existing, name);
}

void job_choose_kinds(const Driver *driver, const Table *source, Table *target)
{
    for (unsigned i = 0; i < source->column_count; i++)
        target->columns[i].kind = adapter_kind(driver, &source->columns[i], &target->columns[i]);
    /* Such a column holds what the source's does, whatever it declares. */
    for (unsigned i = 0; driver->holds_misfits && i < source->column_count; i++) {
        target->columns[i].may_misfit = source->columns[i].may_misfit;
        if (!source->columns[i].target_type)
            target->columns[i].scale = source->columns[i].scale;
    }
}

Table *job_match_columns(const Job *job, const Table *source, const Table *existing, GError **error)
{
    g_autofree unsigned *positions = g_new(unsigned, source->column_count + 1);
    for (unsigned i = 0; i < source->column_count; i++) {
        int position = job_find_column(job, existing, source->columns[i].name);
        if (position < 0) {
            error_set(error, ERROR_FAILED, "table %s on the target has no column %s",
                      existing->label, source->columns[i].name);
            return NULL;
        }
        positions[i] = position;
    }
    Table *target = table_project(existing, positions, source->column_count);
    job_choose_kinds(job->target_driver, source, target);
    target->key_count = source->key_count;
    memcpy(target->key, source->key, source->key_count * sizeof *source->key);
    target->bytes = source->bytes;
    return target;
}

bool job_bind_targets(Job *job, Connection *target, GError **error)
{
    if (!job_find_targets(job, target, error))
        return false;
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        if (!route->source || route->late)
            continue;
        g_clear_pointer(&route->target, table_unref);
        if (route->existing)
            route->target = job_match_columns(job, route->source, route->existing, error);
        else
            error_set(error, ERROR_FAILED, "table %s is gone from the target", route->target_name);
        if (!route->target)
            return error_hint(error, "put it back, or run `lockstep reload %s`",
                              route->whole->label);
    }
    return true;
}

static Connection *open_same(const Endpoint *endpoint, const char *identity, OpenMode mode,
                             Stop *stop, GError **error)
{
    g_autoptr(Connection) connection = connection_open(endpoint, mode, stop, error);
    if (!connection || !identity || strcmp(identity, connection->identity) == 0)
        return g_steal_pointer(&connection);
    error_set(error, ERROR_FAILED, "%s is not the database that this pipeline began with",
              endpoint->url);
    error_hint(
        error, "check the URL; for another database, use another --home%s",
        mode == OPEN_READ
            ? "; if it has taken the source's place, run `lockstep sync`, if need be with --recover"
            : "");
    return NULL;
}

Connection *job_open_source(const Job *job, Stop *stop, GError **error)
{
    Connection *source = open_same(job->source, job_source_server(job), OPEN_READ, stop, error);
    if (source) {
        source->pipeline = job->pipeline;
        source->epoch = job->source_epoch;
    }
    return source;
}

Connection *job_open_target(const Job *job, Stop *stop, GError **error)
{
    g_autoptr(Connection) target =
        open_same(job->target, job->target_identity,
                  job->options.fires_triggers ? OPEN_CLIENT : OPEN_WRITE, stop, error);
    if (!target || target->bypasses_triggers || !job->bypasses_triggers)
        return g_steal_pointer(&target);
    error_set(error, ERROR_FAILED, "lockstep has lost the right to bypass triggers on the target");
    error_hint(error, "grant it again; `lockstep check` shows how");
    return NULL;
}

void job_note_not_carried(Job *job, const GPtrArray *descriptions)
{
    job = job->root ?: job;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);
    for (unsigned i = 0; i < descriptions->len; i++)
        g_hash_table_add(job->not_carried, g_strdup(descriptions->pdata[i]));
}
