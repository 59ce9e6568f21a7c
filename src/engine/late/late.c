/* Which tables are late, and how they catch up. */
#include "base/log.h"
#include "engine/apply/apply.h"
#include "engine/apply/cascade.h"
#include "engine/late/late_parts.h"

enum {
    CLOSE_MICROSECONDS = 250000, /* the pipeline can be held for about a round this short */
    READERS_PAUSE_MS = 150,
    READERS_PATIENCE_MICROSECONDS = 5000000,
};

static bool is_late(const Route *route, const Ledger *ledger)
{
    const LedgerTable *entry = ledger_numbered(ledger, route->number);
    if (entry && entry->loaded)
        return entry->cut < route->valid_from || entry->edition != route->edition;
    if (!route->structure_only)
        return ledger->loaded || route->edition;
    /* A parent may be another pipeline's. */
    const LedgerTable *named = ledger_table(ledger, route);
    return route->edition && (entry || !named || named == ledger_numbered(ledger, named->number));
}

GPtrArray *late_routes(const Job *job)
{
    GPtrArray *routes = g_ptr_array_new();
    for (unsigned i = 0; i < job->routes->len; i++)
        if (((Route *)job->routes->pdata[i])->late)
            g_ptr_array_add(routes, job->routes->pdata[i]);
    return routes;
}

unsigned late_mark(Job *job, const Ledger *ledger)
{
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        route->late = is_late(route, ledger);
    }
    cascades_spread_lateness(job);
    g_autoptr(GPtrArray) routes = late_routes(job);
    return routes->len;
}

void late_free(Late *late)
{
    connection_close(late->target);
    ledger_free(late->ledger);
    g_clear_pointer(&late->script, script_free);
    g_clear_pointer(&late->counters, script_free);
    g_clear_pointer(&late->side, job_free);
    g_free(late);
}

/* The pipeline's progress has the pipeline's positions. */
static bool apply_side(Late *late, Csn goal, Position *reached, GError **error)
{
    g_autoptr(Ledger) before = ledger_read(late->target, late->area, error);
    if (!before)
        return false;
    Progress *shared = late->side->progress, *own = late->side->progress = progress_new();
    own->counted = own->flushed = before->position;
    bool ok = apply_run(late->side, late->trail, goal, late->stop, error);
    *reached = own->flushed;
    late->side->progress = shared;
    progress_free(own);
    return ok;
}

/* The earliest position at which all may join. The barrier makes the trail get there. */
static bool first_goal(Late *late, Csn *goal, GError **error)
{
    g_autoptr(Ledger) staged = ledger_read(late->target, late->area, error);
    if (!staged)
        return false;
    *goal = staged->position.csn;
    for (unsigned i = 0; i < late->side->routes->len; i++) {
        const Route *route = late->side->routes->pdata[i];
        const LedgerTable *entry = ledger_numbered(staged, route->number);
        *goal = MAX(*goal, MAX(entry->cut, route->valid_from));
    }
    g_autoptr(Connection) source = job_open_source(late->job, late->stop, error);
    Csn barrier;
    return source && source->driver->source->barrier(source, &barrier, error);
}

static bool list_readers(Late *late, GPtrArray *names, GError **error)
{
    const StageOps *ops = late->target->driver->stage;
    bool replaces = false;
    for (unsigned i = 0; i < late->job->routes->len; i++) {
        const Route *route = late->job->routes->pdata[i];
        replaces |= route->late && route->create && route->existing;
    }
    return !replaces || !ops->readers || ops->readers(late->target, names, error);
}

/* A transaction that began before the staged tables were full would find them empty. */
static bool drop_ended_readers(Late *late, GPtrArray *old, gint64 since, GError **error)
{
    g_autoptr(GPtrArray) present = strings_new();
    if (old->len &&
        (!stop_sleep(late->stop, READERS_PAUSE_MS, error) || !list_readers(late, present, error)))
        return false;
    for (unsigned i = old->len; i-- > 0;)
        if (!strings_contain(present, old->pdata[i]))
            g_ptr_array_remove_index_fast(old, i);
    g_autoptr(GError) trouble = NULL;
    if (old->len && g_get_monotonic_time() - since > READERS_PATIENCE_MICROSECONDS)
        error_set(&trouble, ERROR_RETRY,
                  "the reloaded tables wait for an older transaction on the target to end: %s",
                  (const char *)old->pdata[0]);
    progress_set_trouble(late->job->progress, TROUBLE_LATE, trouble);
    return true;
}

static bool catch_up(Late *late, Csn *reached, GError **error)
{
    Progress *progress = late->job->progress;
    g_autoptr(GPtrArray) readers = strings_new();
    gint64 began = g_get_monotonic_time();
    if (!first_goal(late, reached, error) || !list_readers(late, readers, error))
        return false;
    for (;;) {
        g_mutex_lock(&progress->lock);
        *reached = MAX(*reached, progress->settled);
        g_mutex_unlock(&progress->lock);
        gint64 round = g_get_monotonic_time();
        Position position;
        if (!apply_side(late, *reached, &position, error))
            return false;
        *reached = MAX(*reached, position.csn);
        progress->late_file = position.file + 1;
        g_mutex_lock(&progress->lock);
        bool close =
            g_get_monotonic_time() - round < CLOSE_MICROSECONDS || progress->settled <= *reached;
        g_mutex_unlock(&progress->lock);
        if (close && !readers->len)
            return true;
        if (!drop_ended_readers(late, readers, began, error))
            return false;
    }
}

Late *late_load(Job *job, ChangeReader *trail, Position start, Csn *reached, Stop *stop,
                GError **error)
{
    g_autoptr(Late) late = g_new(Late, 1);
    *late = (Late){.job = job, .trail = trail, .stop = stop, .area = late_area(job->pipeline)};
    if (!(late->target = job_open_target(job, stop, error)))
        return NULL;
    late->target->sees_staged = true;
    return late_open_stage(late, start, error) && late_fill_stage(late, error) &&
                   catch_up(late, reached, error)
               ? g_steal_pointer(&late)
               : NULL;
}

bool late_join(Late *late, Csn position, GError **error)
{
    Position reached;
    return apply_side(late, position, &reached, error) && late_swap(late, position, error);
}
