#include "engine/filter.h"
#include "engine/past_parts.h"
#include "engine/snapshot.h"
#include "engine/watch.h"
#include "plan/row_filter.h"

struct Past {
    GHashTable *tables; /* PastTable, by the route's number */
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
    if (driver->source && driver->source->look_back)
        return true;
    error_set(error, ERROR_FAILED, "this source keeps no log from which its past can be read");
    return error_hint(error, "only PostgreSQL, MySQL and MariaDB can be read as of an SCN");
}

static bool gather(Past *past, Stretch *stretch, const Job *historian, GError **error)
{
    if (!check_source(stretch->job->source_driver, error))
        return false;
    if (stretch->scn > stretch->cut) {
        error_set(error, ERROR_FAILED,
                  "that is in the future: the source is at SCN %" G_GUINT64_FORMAT, stretch->cut);
        return error_hint(error, "check the number, and that it is this source's");
    }
    for (unsigned i = 0; i < stretch->routes->len; i++) {
        const Route *route = stretch->routes->pdata[i];
        if (!route->source)
            continue;
        if (route->whole->unlogged)
            return past_refuse(route->whole, "is unlogged", error);
        PastTable *table = g_new(PastTable, 1);
        *table = (PastTable){.route = route, .scn = stretch->scn};
        g_hash_table_insert(past->tables, GUINT_TO_POINTER(route->number), table);
        g_hash_table_insert(stretch->tables, (char *)route->whole->label, table);
        if (route->source->filter && !(table->filter = table_filter(route->source, error)))
            return false;
    }
    return stretch->scn == stretch->cut || past_read_log(stretch, historian, error);
}

static bool fail_as_of(Csn scn, GError **error)
{
    return error_is(*error, ERROR_STOPPED)
               ? false
               : error_context(error, "cannot read the source as of SCN %" G_GUINT64_FORMAT, scn);
}

bool past_gather(Job *job, const Job *historian, const GPtrArray *routes, Csn scn, Csn cut,
                 Stop *stop, GError **error)
{
    if (!job->past) {
        job->past = g_new(Past, 1);
        *job->past = (Past){g_hash_table_new_full(NULL, NULL, NULL, table_free), undo_new()};
    }
    g_autoptr(GHashTable) tables = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) watched = past_watch(job, routes);
    Stretch stretch = {job, routes, scn, cut, stop, job->past->undo, tables, watched};
    return gather(job->past, &stretch, historian, error) || fail_as_of(scn, error);
}

Connection *past_open(Job *job, Stop *stop, GError **error)
{
    Csn scn = job->options.scn, cut;
    g_autoptr(GError) cause = NULL;
    g_autoptr(Connection) leader =
        check_source(job->source_driver, &cause) ? snapshot_open(job, stop, &cut, &cause) : NULL;
    if (!leader) {
        fail_as_of(scn, &cause);
        error_pass(error, &cause);
        return NULL;
    }
    g_autoptr(Connection) now = job_open_source(job, stop, error);
    return now && watch_check(job, now, error) &&
                   past_gather(job, job->historian, job->routes, scn, cut, stop, error)
               ? g_steal_pointer(&leader)
               : NULL;
}

static PastTable *find_table(const Past *past, const Route *route)
{
    return past ? g_hash_table_lookup(past->tables, GUINT_TO_POINTER(route->number)) : NULL;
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
    if (!table || !table->undo)
        return filter_read(connection, route->source, chunk, sink, error);
    g_auto(UndoSink) undoing;
    undo_sink_init(&undoing, table->undo, sink);
    return filter_read(connection, route->source, chunk, &undoing.sink, error) &&
           (++table->chunks_read < chunk_count ||
            undo_finish(table->undo, sink, connection->stop, error));
}
