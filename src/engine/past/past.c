#include "engine/filter/filter.h"
#include "engine/load/snapshot.h"
#include "engine/past/past_parts.h"
#include "engine/revise/watch.h"
#include "plan/row_filter.h"
#include "trail/trail.h"

struct Past {
    GHashTable *tables; /* PastTable, by label */
    Undo *undo;
};

static void table_free(gpointer data)
{
    PastTable *table = data;
    g_clear_pointer(&table->filter, formula_free);
    g_free(table);
}

void past_free(Past *past)
{
    g_hash_table_unref(past->tables);
    undo_free(past->undo);
    g_free(past);
}

static bool check_source(const Driver *driver, GError **error)
{
    if (driver->source && (driver->source->look_back || driver->snapshot->flashes_back))
        return true;
    error_set(error, ERROR_FAILED, "this source keeps no log from which its past can be read");
    return error_hint(error, "only PostgreSQL, MySQL, MariaDB and Oracle can be read as of an SCN");
}

static bool gather(Past *past, Stretch *stretch, const GPtrArray *routes, const Job *historian,
                   GError **error)
{
    if (!check_source(stretch->job->source_driver, error))
        return false;
    /* A job's own pipeline is running, and has made sure of that. */
    if (historian && historian != stretch->job && historian->progress->captured > stretch->cut) {
        error_set(error, ERROR_FAILED,
                  "the source lacks changes that the home's pipeline has captured: it has had a "
                  "failover, or its log was reset or restored");
        return error_hint(error, "run `lockstep sync --recover`, and take an SCN from then on");
    }
    if (stretch->scn > stretch->cut) {
        error_set(error, ERROR_FAILED,
                  "that is in the future: the source is at SCN %" G_GUINT64_FORMAT, stretch->cut);
        return error_hint(error, "check the number, and that it is this source's");
    }
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (!route->source)
            continue;
        if (route->whole->unlogged)
            return past_refuse(route->whole, "is unlogged", error);
        PastTable *table = g_new(PastTable, 1);
        g_hash_table_insert(stretch->tables, (char *)route->whole->label, table);
        *table = (PastTable){.route = route, .scn = stretch->scn};
        g_hash_table_insert(past->tables, (char *)route->whole->label, table);
        if (route->source->filter && !(table->filter = table_filter(route->source, error)))
            return false;
    }
    return stretch->job->source_driver->snapshot->flashes_back ||
           past_read_log(stretch, historian, error);
}

/* A gap or a schema change here is not one that a pipeline could mend. */
static bool fail_as_of(Csn scn, GError **cause, GError **error)
{
    if (error_is(*cause, ERROR_GAP) || error_is(*cause, ERROR_SCHEMA))
        (*cause)->code = ERROR_FAILED;
    if (!error_is(*cause, ERROR_STOPPED))
        error_context(cause, "cannot read the source as of SCN %" G_GUINT64_FORMAT, scn);
    return error_pass(error, cause);
}

/* Takes the changes to some of the job's routes, under a snapshot with that cut. `historian` is a
 * pipeline with its `options.trail`, or NULL. Other routes may follow, with another SCN. */
static bool past_gather(Job *job, const Job *historian, const GPtrArray *routes, Csn scn, Csn cut,
                        Stop *stop, GError **error)
{
    if (!job->past) {
        job->past = g_new(Past, 1);
        *job->past = (Past){g_hash_table_new_full(NULL, NULL, NULL, table_free), undo_new()};
    }
    g_autoptr(GHashTable) tables = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) watched = past_watch(job, routes);
    g_autoptr(GHashTable) moved = g_hash_table_new(NULL, NULL);
    g_autoptr(Catalog) seen = catalog_new();
    Stretch stretch = {job, scn, cut, stop, job->past->undo, tables, watched, seen, moved};
    g_autoptr(GError) cause = NULL;
    if (!gather(job->past, &stretch, routes, historian, &cause))
        return fail_as_of(scn, &cause, error);
    if (job->options.scn && !job->source_driver->snapshot->flashes_back)
        past_warn_of_dropped(&stretch, historian);
    return true;
}

static gint by_scn(gconstpointer a, gconstpointer b)
{
    Csn first = past_asked(*(Route *const *)a), second = past_asked(*(Route *const *)b);
    return (first > second) - (first < second);
}

static bool gather_asked(Job *job, const Job *historian, const GPtrArray *routes, Csn reach,
                         Csn cut, Stop *stop, GError **error)
{
    g_autoptr(GPtrArray) sorted = g_ptr_array_new(), alike = g_ptr_array_new();
    for (unsigned i = 0; i < routes->len; i++)
        if (past_asked(routes->pdata[i]))
            g_ptr_array_add(sorted, routes->pdata[i]);
    g_ptr_array_sort(sorted, by_scn);
    Position oldest = {0};
    if (sorted->len && historian == job && !trail_start(job->options.trail, 0, &oldest, error))
        return false;
    reach = MAX(reach, oldest.csn);
    for (unsigned i = 0; i < sorted->len; i++) {
        const Route *route = sorted->pdata[i];
        if (route->as_of < reach) {
            error_set(
                error, ERROR_FAILED,
                "table %s cannot be loaded as of SCN %" G_GUINT64_FORMAT
                " and followed from there: the trail has changes only from SCN %" G_GUINT64_FORMAT
                " on",
                route->whole->label, route->as_of, reach);
            return error_hint(error, "give its SQLPREDICATE a later SCN, or take that out");
        }
        g_ptr_array_add(alike, (Route *)route);
        if (i + 1 < sorted->len && past_asked(sorted->pdata[i + 1]) == route->as_of)
            continue;
        if (!past_gather(job, historian, alike, route->as_of, cut, stop, error))
            return false;
        g_ptr_array_set_size(alike, 0);
    }
    return true;
}

bool past_gather_asked(Job *job, const GPtrArray *routes, Csn reach, Csn cut, Stop *stop,
                       GError **error)
{
    return gather_asked(job, job, routes, reach, cut, stop, error);
}

bool past_gather_once(Job *job, Csn cut, Stop *stop, GError **error)
{
    return gather_asked(job, job->historian, job->routes, 0, cut, stop, error);
}

Connection *past_open(Job *job, Stop *stop, GError **error)
{
    Csn scn = job->options.scn, cut;
    g_autoptr(GError) cause = NULL;
    g_autoptr(Connection) leader =
        check_source(job->source_driver, &cause) ? snapshot_open(job, stop, &cut, &cause) : NULL;
    if (!leader) {
        (void)(scn ? fail_as_of(scn, &cause, error) : error_pass(error, &cause));
        return NULL;
    }
    g_autoptr(Connection) now = job_open_source(job, stop, error);
    return now && watch_check(job, now, error) &&
                   (scn ? past_gather(job, job->historian, job->routes, scn, cut, stop, error)
                        : past_gather_once(job, cut, stop, error))
               ? g_steal_pointer(&leader)
               : NULL;
}

static PastTable *find_table(const Past *past, const Route *route)
{
    return past ? g_hash_table_lookup(past->tables, route->whole->label) : NULL;
}

Csn past_scn(const Past *past, const Route *route)
{
    const PastTable *table = find_table(past, route);
    return table ? table->scn : 0;
}

bool past_touches(const Past *past, const Route *route)
{
    const PastTable *table = find_table(past, route);
    return table && table->undo;
}

bool past_read(Past *past, Connection *connection, const Route *route, Chunk chunk,
               unsigned chunk_count, RowSink *sink, GError **error)
{
    PastTable *table = find_table(past, route);
    chunk.as_of = table && connection->driver->snapshot->flashes_back ? table->scn : 0;
    if (!table || !table->undo)
        return filter_read(connection, route->source, chunk, sink, error);
    g_auto(UndoSink) undoing;
    undo_sink_init(&undoing, table->undo, sink);
    return filter_read(connection, route->source, chunk, &undoing.sink, error) &&
           (++table->chunks_read < chunk_count ||
            undo_finish(table->undo, sink, connection->stop, error));
}
