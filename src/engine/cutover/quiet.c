#include "engine/cutover/quiet.h"

#include "engine/ledger/ledger.h"
#include "engine/revise/watch.h"

enum {
    POLL_MS = 20,
    CAPTURE_PATIENCE_SECONDS = 20
};

Script *quiet_read_counters(const Job *job, Connection *source, GError **error)
{
    if (!source->driver->schema->extract)
        return script_new();
    g_autoptr(GPtrArray) in_place = routes_new();
    for (unsigned i = 0; i < job->routes->len; i++)
        g_ptr_array_add(in_place, route_in_place(((const Route *)job->routes->pdata[i])->whole));
    Script *script = source->driver->schema->extract(source, job->catalog, in_place, true, error);
    for (unsigned i = 0; script && i < script->steps->len; i++)
        ((Step *)script->steps->pdata[i])->route = NULL;
    return script;
}

static bool hash_counters(const Listener *listener, uint64_t *hash, GError **error)
{
    g_autoptr(Script) script = quiet_read_counters(listener->job, listener->source, error);
    *hash = 0;
    for (unsigned i = 0; script && i < script->steps->len; i++) {
        const char *sql = ((const Step *)script->steps->pdata[i])->sql;
        *hash = value_hash(value_of_text(sql), *hash);
    }
    return script != NULL;
}

bool quiet_begin(const Listener *listener, Connection *target, Stillness *since, GError **error)
{
    g_autoptr(Ledger) ledger = ledger_read(target, listener->job->pipeline, error);
    if (ledger)
        since->position = ledger->position;
    return ledger && hash_counters(listener, &since->counters, error);
}

/* Reads on from `reached` until a change, the goal, or the time. */
static bool read_trail(const Listener *listener, Csn *reached, Csn goal, double seconds,
                       char **noise, GError **error)
{
    ChangeReader *trail = listener->trail;
    gint64 deadline = g_get_monotonic_time() + (gint64)(MIN(seconds, G_MAXINT) * G_USEC_PER_SEC);
    while (*reached < goal && !*noise) {
        g_auto(Arena) arena = {0};
        Event event;
        if (!trail->next(trail, &arena, &event, error))
            return false;
        if (event.kind == EVENT_CHANGE)
            *noise = g_strdup_printf("table %s was written", event.change.table->label);
        if (event_is_boundary(&event))
            *reached = event.log.csn;
        if (event.kind == EVENT_NONE && g_get_monotonic_time() >= deadline)
            return goal == CSN_NEVER ||
                   error_set(error, ERROR_RETRY, "capture does not reach the end of the log");
        if (event.kind == EVENT_NONE && !trail->wait(trail, POLL_MS, error))
            return false;
    }
    return true;
}

bool quiet_find_writer(const Listener *listener, char **noise, GError **error)
{
    const Job *job = listener->job;
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned i = 0; i < job->routes->len; i++)
        g_ptr_array_add(tables, ((Route *)job->routes->pdata[i])->whole);
    g_autoptr(GError) cause = NULL;
    *noise = NULL;
    if (job->source_driver->cutover->find_writer(listener->source, tables, noise, &cause))
        return true;
    if (!error_is(cause, ERROR_FAILED))
        return error_pass(error, &cause);
    error_hint(&cause, "grant that, or make sure yourself that none is open and add --yes");
    return listener->trusting || error_pass(error, &cause);
}

/* A transaction that is no longer open has committed before the barrier, which comes last. */
bool quiet_listen(const Listener *listener, const Stillness *since, double seconds, char **noise,
                  GError **error)
{
    Csn reached = since->position.csn, barrier;
    uint64_t counters;
    *noise = NULL;
    if (!listener->trail->rewind(listener->trail, since->position, error) ||
        !read_trail(listener, &reached, CSN_NEVER, seconds, noise, error) ||
        (!*noise && !quiet_find_writer(listener, noise, error)))
        return false;
    if (*noise)
        return true;
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    if (!hash_counters(listener, &counters, error) ||
        !watch_check_all(listener->job, listener->source, known, error) ||
        !watch_barrier(listener->source, since->position.csn, &barrier, error) ||
        !read_trail(listener, &reached, barrier, CAPTURE_PATIENCE_SECONDS, noise, error))
        return false;
    if (!*noise && counters != since->counters)
        *noise = g_strdup("a sequence or an auto-increment counter moved");
    return true;
}
