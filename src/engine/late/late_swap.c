/* Puts the staged tables in their places, in the transaction that makes them the pipeline's. */
#include "base/log.h"
#include "engine/late/late_parts.h"

typedef struct {
    Swap swap;
    GPtrArray *routes; /* the late ones */
    Script *extras;    /* the owners, grants and comments of what was staged */
} Work;

static void work_clear(Work *work)
{
    g_array_unref(work->swap.arrivals);
    g_array_unref(work->swap.departures);
    g_ptr_array_unref(work->swap.steps);
    g_ptr_array_unref(work->routes);
    script_free(work->extras);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Work, work_clear)

/* "orders_dropped", "orders_dropped_2" */
static const char *name_aside(const Job *job, const Table *table, const char *word)
{
    size_t limit = job->target_driver->name_limit ?: G_MAXUINT;
    for (unsigned n = 1;; n++) {
        g_autofree char *suffix =
            n == 1 ? g_strdup_printf("_%s", word) : g_strdup_printf("_%s_%u", word, n);
        const char *end;
        g_utf8_validate(table->name, (gssize)MIN(strlen(table->name), limit - strlen(suffix)),
                        &end);
        g_autofree char *name =
            g_strdup_printf("%.*s%s", (int)(end - table->name), table->name, suffix);
        bool taken = false;
        for (unsigned i = 0; i < job->target_catalog->tables->len; i++) {
            const Table *other = job->target_catalog->tables->pdata[i];
            taken |= other->schema == table->schema && !g_ascii_strcasecmp(other->name, name);
        }
        if (!taken)
            return intern(name);
    }
}

static const Route *route_numbered(const Job *job, unsigned number)
{
    for (unsigned i = 0; i < job->routes->len; i++)
        if (((const Route *)job->routes->pdata[i])->number == number)
            return job->routes->pdata[i];
    return NULL;
}

/* For a table that lockstep made. */
static const char *name_kept(const Late *late, const Table *old, const Route *route)
{
    return late_own_column(late, old, route) ? name_aside(late->job, old, "replaced") : NULL;
}

/* `decided` is what had the route's name when preflight passed. */
static bool add_departures(const Late *late, Swap *swap, const Route *route, bool decided,
                           GError **error)
{
    const Table *old = late_predecessor(late->job, late->ledger, route);
    if (old)
        g_array_append_vals(swap->departures,
                            (&(Departure){old, route, NULL, name_kept(late, old, route)}), 1);
    if (!route->existing || route->existing == old)
        return true;
    const LedgerTable *entry = late_occupant(late->ledger, route);
    bool followed = entry && entry == ledger_numbered(late->ledger, entry->number);
    const Route *owner = followed ? route_numbered(late->job, entry->number) : NULL;
    if (owner && owner != route && entry->created && late_is_staged(late->job, owner))
        return true;
    if (!decided || (owner && owner != route))
        return error_set(error, ERROR_RETRY, "another table has the name %s on the target",
                         route->existing->label);
    bool precious = entry && entry->created && entry->retired != RETIRED_REMOVED;
    Departure departure = {route->existing, route, NULL, NULL};
    if (precious)
        departure.aside = name_aside(late->job, route->existing, "dropped");
    else if (entry && entry->created)
        departure.kept = name_kept(late, route->existing, route);
    g_array_append_val(swap->departures, departure);
    return true;
}

static bool list_tables(Late *late, Work *work, GError **error)
{
    Job *job = late->job;
    g_autoptr(GHashTable) decided = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < work->routes->len; i++)
        if (((Route *)work->routes->pdata[i])->existing)
            g_hash_table_add(decided, work->routes->pdata[i]);
    ledger_free(late->ledger);
    if (!(late->ledger = ledger_read(late->target, job->pipeline, error)) ||
        !job_find_targets(job, late->target, error))
        return false;
    for (unsigned i = 0; i < work->routes->len; i++) {
        const Route *route = work->routes->pdata[i];
        Arrival arrival = job->target_driver->stage->place(late->area, route);
        /* One that is a view here takes the name of a table too. */
        if (late_is_staged(job, route))
            g_array_append_val(work->swap.arrivals, arrival);
        else if (!route->create || !route->whole->partitioned)
            continue;
        if (!add_departures(late, &work->swap, route, g_hash_table_contains(decided, route), error))
            return false;
    }
    return true;
}

/* The labels of the tables that a late one is a partition of. */
static GHashTable *list_ancestors(const GPtrArray *routes)
{
    GHashTable *labels = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < routes->len; i++)
        for (const Table *table = ((const Route *)routes->pdata[i])->whole;
             (table = table_partitioned_parent(table));)
            g_hash_table_add(labels, (char *)table->label);
    return labels;
}

static Phase last_phase(const Job *job)
{
    return job->bypasses_triggers ? PHASE_TRIGGERS : PHASE_FINISH;
}

/* Steps of no table run again, since they may need a late one, or have gone with the old. */
static void list_steps(const Late *late, Work *work)
{
    const Job *job = late->job;
    const StageOps *ops = job->target_driver->stage;
    g_autoptr(GHashTable) ancestors = list_ancestors(work->routes);
    for (Phase phase = PHASE_TABLES; phase <= last_phase(job); phase++) {
        for (unsigned i = 0; i < late->script->steps->len; i++) {
            Step *step = late->script->steps->pdata[i];
            const Route *route = step->route;
            if (step->phase != phase || (route ? !route->create : !*step->sql))
                continue;
            if (route && !route->late &&
                !(g_str_has_prefix(step->label, "view ") &&
                  g_hash_table_contains(ancestors, route->whole->label)))
                continue;
            bool early = route && phase <= PHASE_INDEXES && late_is_staged(job, route);
            Arrival arrival = early ? ops->place(late->area, route) : (Arrival){0};
            g_autofree char *done = early ? ops->redirect(step, &arrival) : NULL;
            if (done && step->extras->len) {
                Step *rest = script_add(work->extras, phase, route, step->label, "");
                g_ptr_array_unref(rest->extras);
                rest->extras = g_ptr_array_ref(step->extras);
                g_ptr_array_add(work->swap.steps, rest);
            } else if (!done) {
                g_ptr_array_add(work->swap.steps, step);
            }
        }
    }
    g_ptr_array_extend(work->swap.steps, late->counters->steps, NULL, NULL);
}

static bool record_tables(const Late *late, const Work *work, Csn position, GError **error)
{
    Connection *target = late->target;
    g_autoptr(Ledger) staged = ledger_read(target, late->area, error);
    for (unsigned i = 0; staged && i < work->routes->len; i++) {
        const Route *route = work->routes->pdata[i];
        const LedgerTable *own = ledger_numbered(late->ledger, route->number);
        const LedgerTable *occupant = late_occupant(late->ledger, route);
        if (occupant && !occupant->retired && !g_str_equal(occupant->pipeline, late->job->pipeline))
            return error_set(error, ERROR_RETRY, "another pipeline has taken %s", occupant->name);
        if ((own && !ledger_release(target, own, error)) ||
            (occupant && !ledger_release(target, occupant, error)) ||
            !ledger_release(target, ledger_numbered(staged, route->number), error))
            return false;
    }
    for (unsigned i = 0; staged && i < work->routes->len; i++) {
        const Route *route = work->routes->pdata[i];
        const GPtrArray *revisions = route->revisions;
        LedgerTable entry = {
            .pipeline = late->job->pipeline,
            .schema = route->target_schema,
            .name = route->target_name,
            .number = route->number,
            .edition = route->edition,
            .revised =
                revisions->len ? ((Revision *)revisions->pdata[revisions->len - 1])->until : 0,
            .created = route->create,
            .loaded = true,
            .cut = position,
            .rows = ledger_numbered(staged, route->number)->rows,
        };
        if (!ledger_enter(target, &entry, error))
            return false;
    }
    return staged != NULL;
}

/* The ledger's steps say what a cutover has left to do. */
static bool record_steps(const Late *late, GError **error)
{
    g_autoptr(GPtrArray) steps = g_ptr_array_new();
    for (unsigned i = 0; i < late->script->steps->len; i++) {
        Step *step = late->script->steps->pdata[i];
        if (step->route && step->route->late && step->phase <= last_phase(late->job))
            g_ptr_array_add(steps, step);
    }
    return !steps->len || ledger_record_steps(late->target, late->job->pipeline,
                                              (const Step *const *)steps->pdata, steps->len, error);
}

bool late_swap(Late *late, Csn position, GError **error)
{
    const Driver *driver = late->target->driver;
    g_auto(Work) work = {
        {late->area, late->job->routes, g_array_new(FALSE, FALSE, sizeof(Arrival)),
         g_array_new(FALSE, FALSE, sizeof(Departure)), g_ptr_array_new()},
        late_routes(late->job),
        script_new(),
    };
    g_autoptr(GPtrArray) not_carried = strings_new();
    if (!list_tables(late, &work, error))
        return false;
    list_steps(late, &work);
    if (!driver->sql->begin(late->target, error) || !record_tables(late, &work, position, error) ||
        !record_steps(late, error) ||
        !driver->stage->swap(late->target, &work.swap, not_carried, error) ||
        !driver->sql->commit(late->target, COMMIT_DURABLE, error)) {
        g_clear_pointer(&late->target, connection_close);
        if (error_is(*error, ERROR_FAILED))
            error_hint(error, "mend that on the target and run `lockstep sync`, or give the table "
                              "up with `lockstep remove-table`");
        return error_context(error, "cannot swap in table %s",
                             ((Route *)work.routes->pdata[0])->whole->label);
    }
    job_note_not_carried(late->job, late->script->not_carried);
    for (unsigned i = 0; i < work.swap.departures->len; i++)
        late_tell_losses(late, &g_array_index(work.swap.departures, Departure, i));
    for (unsigned i = 0; i < not_carried->len; i++)
        log_warning("not carried: %s", (const char *)not_carried->pdata[i]);
    return true;
}
