#include "engine/job.h"

#include "engine/adapt.h"
#include "engine/adapt_schema.h"
#include "engine/watch.h"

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

static void forget_routes(Job *job)
{
    g_clear_pointer(&job->routes, g_ptr_array_unref);
    g_clear_pointer(&job->catalog, catalog_free);
}

void job_free(Job *job)
{
    forget_routes(job);
    g_clear_pointer(&job->baseline, g_hash_table_unref);
    catalog_free(job->target_catalog);
    g_clear_pointer(&job->replacing, g_ptr_array_unref);
    progress_free(job->progress);
    g_hash_table_unref(job->not_carried);
    g_mutex_clear(&job->lock);
    g_free(job->source_identity);
    g_free(job->target_identity);
    g_free(job);
}

static bool keep_baseline_routes(Job *job, GError **error)
{
    for (unsigned i = job->routes->len; i-- > 0;) {
        const Route *route = job->routes->pdata[i];
        if (!g_hash_table_contains(job->baseline, GUINT_TO_POINTER(route->whole->id)))
            g_ptr_array_remove_index(job->routes, i);
    }
    if (job->routes->len == g_hash_table_size(job->baseline))
        return true;
    error_set(error, ERROR_FAILED,
              "the parameter files no longer select all the pipeline's tables");
    return error_hint(error, "undo the edit, or run `lockstep teardown` and start again");
}

static void list_tables(Job *job)
{
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        route->number = i + 1;
        TableProgress *table = route->progress = progress_table(job->progress, route->number);
        table->name = route->structure_only ? NULL : route->whole->label;
        table->expected_rows = route->whole->rows;
        table->expected_bytes = route->structure_only ? 0 : route->whole->bytes;
    }
}

bool job_resolve(Job *job, Connection *source, const Driver *target_driver, GError **error)
{
    forget_routes(job);
    job->source_driver = source->driver;
    job->target_driver = target_driver;
    bool resuming = job->baseline != NULL;

    /* Fingerprints come before the catalog, so that a later check proves it was not read amid a
     * change. A baseline is checked after it for the same reason. */
    g_autoptr(GPtrArray) fingerprints = fingerprints_new();
    const SourceOps *ops = source->driver->source;
    if (!resuming && ops && !ops->fingerprints(source, NULL, fingerprints, error))
        return false;
    job->catalog = source->driver->catalog->read(source, error);
    if (!job->catalog || (resuming && !watch_check(job, source, error)))
        return false;

    job->catalog->dialect = source->driver->dialect;
    Naming naming = {
        .source_default_schema = source->driver->default_schema,
        .target_default_schema = target_driver->default_schema,
        .target_name_limit = target_driver->name_limit,
        .target_counts_characters = target_driver->counts_characters,
        .target_folds_names = target_driver->folds_names,
        .strict = !resuming,
    };
    job->routes = plan_resolve(job->plan, job->catalog, &naming, error);
    if (!job->routes || (resuming && !keep_baseline_routes(job, error)))
        return false;
    if (!resuming)
        watch_take_baseline(job, fingerprints);
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        adapt_allow_nulls(job, route);
        route->source = route->structure_only ? NULL : table_stored(route->selected);
    }
    list_tables(job);
    return true;
}

static char *lookup_key(const Driver *driver, const char *schema, const char *name)
{
    g_autofree char *key = g_strdup_printf("%zu:%s%s", strlen(schema ?: ""), schema ?: "", name);
    return driver->folds_names ? g_ascii_strdown(key, -1) : g_steal_pointer(&key);
}

bool job_find_targets(Job *job, Connection *target, GError **error)
{
    catalog_free(job->target_catalog);
    job->target_catalog = target->driver->catalog->read(target, error);
    if (!job->target_catalog)
        return false;
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < job->target_catalog->tables->len; i++) {
        Table *table = job->target_catalog->tables->pdata[i];
        g_hash_table_insert(by_name, lookup_key(target->driver, table->schema, table->name), table);
    }
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        g_autofree char *key = lookup_key(target->driver, route->target_schema, route->target_name);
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
    for (unsigned i = 0; i < source->column_count; i++)
        target->columns[i].kind =
            adapter_kind(job->target_driver, &source->columns[i], &target->columns[i]);
    /* Such a column holds what the source's does, whatever it declares. */
    for (unsigned i = 0; job->target_driver->holds_misfits && i < source->column_count; i++) {
        target->columns[i].may_misfit = source->columns[i].may_misfit;
        if (!source->columns[i].target_type)
            target->columns[i].scale = source->columns[i].scale;
    }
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
        if (!route->source)
            continue;
        g_clear_pointer(&route->target, table_unref);
        if (route->existing)
            route->target = job_match_columns(job, route->source, route->existing, error);
        else
            error_set(error, ERROR_FAILED, "table %s is gone from the target", route->target_name);
        if (!route->target)
            return error_hint(error, "put it back, or run `lockstep teardown` and start again");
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
    error_hint(error, "check the URL; for another database, use another --home");
    return NULL;
}

Connection *job_open_source(const Job *job, Stop *stop, GError **error)
{
    Connection *source = open_same(job->source, job->source_identity, OPEN_READ, stop, error);
    if (source)
        source->pipeline = job->pipeline;
    return source;
}

Connection *job_open_target(const Job *job, Stop *stop, GError **error)
{
    g_autoptr(Connection) target =
        open_same(job->target, job->target_identity, OPEN_WRITE, stop, error);
    if (!target || target->bypasses_triggers || !job->bypasses_triggers)
        return g_steal_pointer(&target);
    error_set(error, ERROR_FAILED, "lockstep has lost the right to bypass triggers on the target");
    error_hint(error, "grant it again; `lockstep check` shows how");
    return NULL;
}

void job_note_not_carried(Job *job, const GPtrArray *descriptions)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);
    for (unsigned i = 0; i < descriptions->len; i++)
        g_hash_table_add(job->not_carried, g_strdup(descriptions->pdata[i]));
}
