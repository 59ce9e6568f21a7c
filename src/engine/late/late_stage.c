/* The staged tables. They are a pipeline of their own in the ledger, where each has the number and
 * the edition of its route. An entry is written before its table is made and loses its cut before
 * that is dropped, so only a swap can leave a cut without a table. */
#include "base/log.h"
#include "engine/alter/alter.h"
#include "engine/late/late_parts.h"
#include "engine/load/load.h"
#include "engine/load/schema.h"

enum {
    NAMES_SHOWN = 10
};

const char *late_area(const char *pipeline)
{
    const char *own = strchr(pipeline, '_');
    g_autofree char *area = g_strconcat(STAGE_PREFIX, own ? own + 1 : pipeline, NULL);
    return intern(area);
}

bool late_is_staged(const Job *job, const Route *route)
{
    return route->late && route->create &&
           (route->source ||
            (job->source_driver == job->target_driver && job->target_driver->default_schema));
}

static bool discard(Connection *target, const LedgerTable *entry, GError **error)
{
    const Driver *driver = target->driver;
    g_autoptr(GPtrArray) one = tables_new();
    g_ptr_array_add(one, table_new(entry->schema, entry->name, 0));
    return ledger_forget_cut(target, entry->pipeline, entry->number, error) &&
           driver->sql->begin(target, error) &&
           (!entry->created || driver->schema->drop(target, one, error)) &&
           ledger_release(target, entry, error) && driver->sql->commit(target, COMMIT_LAZY, error);
}

static bool settle(Connection *target, const char *area, GError **error)
{
    const StageOps *ops = target->driver->stage;
    g_autoptr(GPtrArray) not_carried = strings_new();
    bool ok = !ops->settle || ops->settle(target, area, not_carried, error);
    for (unsigned i = 0; i < not_carried->len; i++)
        log_warning("not carried: %s", (const char *)not_carried->pdata[i]);
    return ok;
}

bool late_abandon(Connection *target, const char *pipeline, GError **error)
{
    const char *area = late_area(pipeline);
    const StageOps *ops = target->driver->stage;
    g_autoptr(Ledger) staged = ledger_read(target, area, error);
    if (!staged || !staged->claimed)
        return staged != NULL;
    if (!settle(target, area, error))
        return false;
    g_autoptr(GList) entries = g_hash_table_get_values(staged->followed);
    for (const GList *item = entries; item; item = item->next)
        if (!discard(target, item->data, error))
            return false;
    return (!ops->vacate || ops->vacate(target, area, error)) && ledger_remove(target, area, error);
}

static bool read_ledger(Late *late, GError **error)
{
    ledger_free(late->ledger);
    late->ledger = ledger_read(late->target, late->job->pipeline, error);
    return late->ledger != NULL;
}

/* Makes the table under the route's name the pipeline's, with rows that are void. */
static bool claim(Late *late, const Route *route, bool created, GError **error)
{
    const LedgerTable *own = ledger_numbered(late->ledger, route->number);
    const LedgerTable *occupant = ledger_table(late->ledger, route);
    LedgerTable entry = {.pipeline = late->job->pipeline,
                         .schema = route->target_schema,
                         .name = route->target_name,
                         .number = route->number,
                         .revised = own && own == occupant ? own->revised : 0,
                         .created = created};
    return (!own || own == occupant ||
            (created ? ledger_release(late->target, own, error)
                     : ledger_retire(late->target, own, RETIRED_DROPPED, error))) &&
           (!occupant || ledger_release(late->target, occupant, error)) &&
           ledger_enter(late->target, &entry, error) && read_ledger(late, error);
}

/* Where DDL commits by itself, a kill can come between a swap and its record. Apply has gone on
 * without those tables since, so they are loaded again. */
static bool adopt_swapped(Late *late, const Ledger *staged, GError **error)
{
    const SqlOps *sql = late->target->driver->sql;
    g_autoptr(GPtrArray) routes = late_routes(late->job);
    if (!late->target->driver->ddl_commits || !staged->claimed)
        return true;
    if (!settle(late->target, late->area, error) || !sql->begin(late->target, error))
        return false;
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        const LedgerTable *entry = ledger_numbered(staged, route->number);
        bool there = true;
        if (entry && entry->created && entry->loaded &&
            !sql->has_own_table(late->target, entry->name + strlen(sql->own_prefix), &there, error))
            return false;
        if (!there &&
            (!claim(late, route, true, error) || !ledger_release(late->target, entry, error)))
            return false;
    }
    return sql->commit(late->target, COMMIT_DURABLE, error);
}

static bool is_current(const Late *late, const LedgerTable *entry, const Route *route)
{
    if (!entry || !route || entry->edition != route->edition ||
        entry->created != late_is_staged(late->job, route))
        return false;
    Arrival place = late->target->driver->stage->place(late->area, route);
    return place.schema == entry->schema && place.name == entry->name;
}

/* Sets `kept` if finished tables remain, and the trail still has what they need. */
static bool weed(Late *late, bool *kept, GError **error)
{
    g_autoptr(Ledger) staged = ledger_read(late->target, late->area, error);
    if (!staged)
        return false;
    g_autoptr(GPtrArray) routes = late_routes(late->job);
    g_autoptr(GHashTable) current = g_hash_table_new(NULL, NULL);
    *kept = false;
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        const LedgerTable *entry = ledger_numbered(staged, route->number);
        if (is_current(late, entry, route)) {
            g_hash_table_add(current, (LedgerTable *)entry);
            *kept |= entry->loaded;
        }
    }
    if (*kept)
        late->job->progress->late_file = staged->position.file + 1;
    *kept = *kept && late->trail->rewind(late->trail, staged->position, NULL);
    if (!*kept)
        return late_abandon(late->target, late->job->pipeline, error);
    g_autoptr(GList) entries = g_hash_table_get_values(staged->followed);
    for (const GList *item = entries; item; item = item->next)
        if (!g_hash_table_contains(current, item->data) &&
            !discard(late->target, item->data, error))
            return false;
    return true;
}

static bool enter_route(Late *late, const Ledger *staged, const Route *route, GError **error)
{
    const LedgerTable *occupant = ledger_table(late->ledger, route);
    Arrival place = late->target->driver->stage->place(late->area, route);
    LedgerTable entry = {.pipeline = late->area,
                         .schema = place.schema,
                         .name = place.name,
                         .number = route->number,
                         .edition = route->edition,
                         .created = late_is_staged(late->job, route)};
    if (!route->create && route->source && (!occupant || occupant->number != route->number) &&
        !claim(late, route, false, error))
        return false;
    return ledger_numbered(staged, route->number) || ledger_enter(late->target, &entry, error);
}

static bool enter_routes(Late *late, Position start, GError **error)
{
    const Driver *driver = late->target->driver;
    g_autoptr(GPtrArray) routes = late_routes(late->job);
    g_autoptr(Ledger) staged = ledger_read(late->target, late->area, error);
    if (!staged || !driver->sql->begin(late->target, error) ||
        (!staged->claimed &&
         !ledger_start(late->target, late->area, late->job->pipeline, start, error)))
        return false;
    for (unsigned i = 0; i < routes->len; i++)
        if (!enter_route(late, staged, routes->pdata[i], error))
            return false;
    if (!driver->sql->commit(late->target, COMMIT_DURABLE, error))
        return false;
    for (unsigned i = 0; driver->stage->prepare && i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        const Table *old = late_predecessor(late->job, late->ledger, route);
        Arrival arrival = driver->stage->place(late->area, route);
        if (late_is_staged(late->job, route) &&
            !driver->stage->prepare(late->target, &arrival, old ?: route->existing, error))
            return false;
    }
    return true;
}

/* Each of its routes still matches the job's at the same index. */
static Job *fork_staged(const Late *late)
{
    Job *fork = job_fork(late->job);
    for (unsigned i = 0; i < fork->routes->len; i++) {
        const Route *route = late->job->routes->pdata[i];
        Route *copy = fork->routes->pdata[i];
        copy->late = false;
        copy->create = route->late ? late_is_staged(late->job, route) : route->create;
        copy->beside = route->late;
        table_unref(copy->existing);
        copy->existing = route->existing ? table_ref(route->existing) : NULL;
        if (late_is_staged(late->job, route)) {
            Arrival place = late->target->driver->stage->place(late->area, route);
            copy->target_schema = place.schema;
            copy->target_name = place.name;
        }
    }
    return fork;
}

bool late_open_stage(Late *late, Position start, GError **error)
{
    Job *job = late->job;
    g_autoptr(Ledger) staged = ledger_read(late->target, late->area, error);
    bool kept;
    if (!staged || !read_ledger(late, error) || !adopt_swapped(late, staged, error) ||
        !late_decide(job, late->target, late->ledger, error) ||
        !alter_types(job, late->target, error) || !weed(late, &kept, error))
        return false;
    if (!kept)
        job->progress->late_file = start.file + 1;
    late->side = fork_staged(late);
    late->side->pipeline = late->area;
    g_autoptr(GPtrArray) names = strings_new();
    for (unsigned i = job->routes->len; i-- > 0;) {
        const Route *route = job->routes->pdata[i];
        if (!route->late)
            g_ptr_array_remove_index(late->side->routes, i);
        else if (route->source)
            g_ptr_array_insert(names, 0, g_strdup(route->whole->label));
    }
    g_autofree char *summary = strings_summary(names, NAMES_SHOWN);
    if (names->len)
        log_info("loading %s beside the other tables", summary);
    return enter_routes(late, start, error);
}

static bool read_scripts(Late *late, Connection *leader, GError **error)
{
    Job *job = late->job;
    if (!(late->script = schema_script(job, leader, late->target, false, error)))
        return false;
    g_autoptr(GPtrArray) routes = late_routes(job);
    GPtrArray *all = g_steal_pointer(&job->routes);
    job->routes = routes;
    late->counters = schema_script(job, leader, late->target, true, error);
    job->routes = all;
    return late->counters != NULL;
}

/* What the tables need goes to its final place. Much of that is there already. */
static bool make_prerequisites(Late *late, GError **error)
{
    g_autoptr(GPtrArray) steps = g_ptr_array_new();
    for (unsigned i = 0; i < late->script->steps->len; i++) {
        Step *step = late->script->steps->pdata[i];
        g_autofree char *sql = !step->route && step->phase == PHASE_TABLES && *step->sql
                                   ? late->target->driver->stage->redirect(step, NULL)
                                   : NULL;
        if (sql)
            g_ptr_array_add(steps, step);
    }
    /* Without a pipeline nothing is recorded. What fails for want of a table runs at the swap. */
    g_autoptr(Job) bare = job_new(NULL, NULL, NULL, NULL);
    return schema_run_steps(bare, late->target, steps, error);
}

static Script *staged_script(Connection *leader, void *data, GError **error)
{
    Late *late = data;
    const StageOps *ops = late->target->driver->stage;
    if (!read_scripts(late, leader, error) || !make_prerequisites(late, error))
        return NULL;
    g_autoptr(GHashTable) finals = g_hash_table_new(NULL, NULL),
                          sides = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) routes = late_routes(late->job);
    bool moves = false;
    for (unsigned i = 0; i < routes->len; i++) {
        Route *route = routes->pdata[i], *side = late->side->routes->pdata[i];
        if (!side->create)
            continue;
        moves |= side->target_name == route->target_name;
        g_hash_table_insert(finals, GUINT_TO_POINTER(route->number), route);
        g_hash_table_insert(sides, GUINT_TO_POINTER(route->number), side);
    }
    g_autoptr(Job) moved = moves ? fork_staged(late) : NULL;
    g_autoptr(Script) own = moved ? schema_script(moved, leader, late->target, false, error) : NULL;
    if (moved && !own)
        return NULL;
    Script *script = script_new();
    for (unsigned i = 0; i < (own ?: late->script)->steps->len; i++) {
        const Step *step = (own ?: late->script)->steps->pdata[i];
        gpointer number = GUINT_TO_POINTER(step->route ? step->route->number : 0);
        const Route *side = g_hash_table_lookup(sides, number);
        if (!side || step->phase > PHASE_INDEXES)
            continue;
        Arrival arrival = {g_hash_table_lookup(finals, number), side->target_schema,
                           side->target_name};
        g_autofree char *sql = ops->redirect(step, &arrival);
        if (sql)
            script_add(script, step->phase, side, step->label, sql)->makes_table =
                step->makes_table;
    }
    return script;
}

bool late_fill_stage(Late *late, GError **error)
{
    return load_staged(late->side, late->job, staged_script, late, late->stop, error);
}
