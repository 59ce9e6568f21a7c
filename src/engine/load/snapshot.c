#include "engine/load/snapshot.h"

enum {
    ATTEMPTS = 5
};

/* A snapshot with a cut has not locked its tables. */
static bool hold_all(Connection *leader, const GPtrArray *tables, GError **error)
{
    const SnapshotOps *ops = leader->driver->snapshot;
    for (unsigned i = 0; ops->hold && i < tables->len; i++) {
        const Table *table = tables->pdata[i];
        bool held;
        if (!ops->hold(leader, table, &held, error))
            return false;
        if (!held)
            return error_set(error, ERROR_RETRY, "the application has locked or rewritten table %s",
                             table->label);
    }
    return true;
}

static Connection *try_snapshot(const Job *job, Stop *stop, Csn *cut, GError **error)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned i = 0; i < job->routes->len; i++)
        if (((Route *)job->routes->pdata[i])->source)
            g_ptr_array_add(tables, ((Route *)job->routes->pdata[i])->source);
    g_autoptr(Connection) leader = job_open_source(job, stop, error);
    if (!leader)
        return NULL;
    const SnapshotOps *ops = leader->driver->snapshot;
    leader->readers = job->options.jobs;
    if (cut && ops->gives_cuts && !ops->gives_cuts(leader)) {
        error_set(error, ERROR_FAILED, "the source keeps no log of all changes that can be read");
        return NULL;
    }
    return ops->begin(leader, tables, cut, error) && (!cut || hold_all(leader, tables, error))
               ? g_steal_pointer(&leader)
               : NULL;
}

Connection *snapshot_open(const Job *job, Stop *stop, Csn *cut, GError **error)
{
    for (int attempt = 1;; attempt++) {
        g_autoptr(GError) cause = NULL;
        Connection *leader = try_snapshot(job, stop, cut, &cause);
        if (leader)
            return leader;
        if (!cut || attempt == ATTEMPTS || !error_is(cause, ERROR_RETRY)) {
            error_pass(error, &cause);
            return NULL;
        }
    }
}
