/* Finds the changes of a stretch. The source's log alone comes first, if its driver can prove that
 * it reaches. Otherwise a pipeline vouches for the tables, its trail gives what it has, and the log
 * the rest. */
#include "base/file.h"
#include "engine/baseline.h"
#include "engine/past/past_parts.h"
#include "trail/trail.h"

#define NOT_FOLLOWED "is not followed by the home's pipeline"

typedef struct {
    const Stretch *stretch;
    Connection *source;
    Event reached;
    Arena token;
} Reading;

static ChangeReader *open_log(Reading *reading, const char *pipeline, GError **error)
{
    LogPosition from = reading->reached.log;
    from.csn = MAX(from.csn, reading->stretch->scn);
    return reading->source->driver->source->look_back(reading->source, pipeline,
                                                      reading->stretch->watched, &from, error);
}

static bool read_log(Reading *reading, ChangeReader *log, GError **error)
{
    if (past_take_changes(reading->stretch, log, &reading->reached, &reading->token, error))
        return true;
    if (error_is(*error, ERROR_SCHEMA))
        error_hint(error, "take an SCN after that change, or leave the table out");
    return false;
}

static bool check_unchanged(const Stretch *stretch, const Job *historian, const Route *route,
                            GHashTable *prints, GError **error)
{
    const Table *table = route->whole;
    const Followed *followed = baseline_find(historian->baseline, table->id);
    if (!followed)
        return past_refuse(table, NOT_FOLLOWED, error);
    if (followed->valid_from > stretch->scn)
        return past_refuse(table, "was added to the pipeline or reloaded since", error);
    if (followed_reshaped_at(followed) > stretch->scn)
        return past_refuse(table, "has had its columns, name or partitions changed since", error);
    const char *change = followed_change(followed, g_hash_table_lookup(prints, &table->id),
                                         stretch->job->source_driver->source);
    if (!change)
        return true;
    error_set(error, ERROR_FAILED, "table %s changed on the source: %s", table->label, change);
    return error_hint(error, "take an SCN after that change, or leave the table out; if only its "
                             "indexes changed, let `lockstep sync` follow that first");
}

static bool check_filter(PastTable *table, const Table *captured, GError **error)
{
    table->prefiltered = captured->filter != NULL;
    if (!captured->filter || table->route->source->filter == captured->filter)
        return true;
    error_set(error, ERROR_FAILED, "the trail has only the rows of table %s where %s",
              captured->label, captured->filter);
    return error_hint(error, "give the same condition, or leave the table out");
}

static bool check_historian(const Reading *reading, const Job *historian, GError **error)
{
    const Stretch *stretch = reading->stretch;
    g_autoptr(GPtrArray) fingerprints = fingerprints_new();
    if (!reading->source->driver->source->fingerprints(reading->source, historian->pipeline,
                                                       fingerprints, error))
        return false;
    g_autoptr(GHashTable) prints = fingerprints_index(fingerprints);
    g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < historian->routes->len; i++) {
        const Route *route = historian->routes->pdata[i];
        g_hash_table_insert(kept, (char *)route->whole->label, route->source);
    }
    for (unsigned i = 0; i < stretch->watched->len; i++) {
        const Route *route = stretch->watched->pdata[i];
        const Table *captured = g_hash_table_lookup(kept, route->whole->label);
        if (!captured && route->source)
            return past_refuse(route->whole, NOT_FOLLOWED, error);
        PastTable *table = g_hash_table_lookup(stretch->tables, route->whole->label);
        if (!check_unchanged(stretch, historian, route, prints, error) ||
            (table && !check_filter(table, captured, error)))
            return false;
    }
    return true;
}

/* A capture that runs moves the log on, but only past what it has put in the trail. */
static bool read_with_trail(Reading *reading, const Job *historian, GError **error)
{
    const Stretch *stretch = reading->stretch;
    const char *prefix = historian->options.trail;
    Event *reached = &reading->reached;
    if (!trail_find(prefix, stretch->scn, &reading->token, reached, error))
        return false;
    if (reached->log.csn > stretch->scn) {
        error_set(error, ERROR_FAILED,
                  "the source's log no longer reaches back to it, and the trail begins at SCN "
                  "%" G_GUINT64_FORMAT,
                  reached->log.csn);
        return error_hint(error, "take a later SCN");
    }
    g_autoptr(ChangeReader) trail = trail_reader_open(prefix, stretch->stop, error);
    if (!trail || !check_historian(reading, historian, error))
        return false;
    g_autoptr(GError) cause = NULL;
    for (Csn tried = 0;; tried = reached->log.csn) {
        if (!trail->rewind(trail, reached->next, error) ||
            !past_take_changes(stretch, trail, reached, &reading->token, error))
            return false;
        if (reached->log.csn >= stretch->cut)
            return true;
        if (cause && reached->log.csn == tried)
            return error_pass(error, &cause);
        g_clear_error(&cause);
        g_autoptr(ChangeReader) log = open_log(reading, historian->pipeline, &cause);
        if (log)
            return read_log(reading, log, error);
    }
}

bool past_read_log(const Stretch *stretch, const Job *historian, GError **error)
{
    g_autoptr(Connection) source = job_open_source(stretch->job, stretch->stop, error);
    if (!source)
        return false;
    source->spool = scratch_folder();
    source->known_at = stretch->scn;
    source->moved = stretch->moved;
    Reading reading = {stretch, source, {0}, {0}};
    g_autoptr(GError) cause = NULL;
    g_autoptr(ChangeReader) log = open_log(&reading, NULL, &cause);
    bool ok = log         ? read_log(&reading, log, error)
              : historian ? read_with_trail(&reading, historian, error)
                          : error_pass(error, &cause);
    arena_clear(&reading.token);
    return ok;
}
