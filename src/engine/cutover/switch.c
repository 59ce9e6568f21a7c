#include "engine/cutover/switch.h"

#include "engine/cutover/merge.h"
#include "engine/cutover/quiet.h"
#include "engine/load/schema.h"
#include "model/convert.h"

enum {
    CHORES_PER_CALL = 100
};

void switch_plan_clear(SwitchPlan *plan)
{
    g_clear_pointer(&plan->handover, handover_free);
    g_clear_pointer(&plan->script, script_free);
    g_clear_pointer(&plan->routes, g_ptr_array_unref);
    g_clear_pointer(&plan->grants, g_array_unref);
}

bool switch_inspect(Job *job, Connection *target, GError **error)
{
    g_autoptr(Ledger) ledger = ledger_read(target, job->pipeline, error);
    if (!ledger || !job_find_targets(job, target, error))
        return false;
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        const LedgerTable *entry = ledger_numbered(ledger, route->number);
        route->create = entry && entry->created;
        if (!route->structure_only && !(ledger->loaded && entry && route->existing)) {
            error_set(error, ERROR_FAILED, "table %s is not on the target yet",
                      route->whole->label);
            return error_hint(error, "run `lockstep sync` until `lockstep status` says streaming");
        }
    }
    return true;
}

/* Materialized views are among the data that no log carries, but are refreshed where they come. */
static void list_unlogged(const Job *job, Handover *handover)
{
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (route->source && route->whole->unlogged)
            strings_add(handover->not_carried,
                        "what was written to unlogged table %s since its load",
                        route->whole->label);
    }
    for (unsigned i = 0; i < job->catalog->unlogged_data->len; i++) {
        const char *what = job->catalog->unlogged_data->pdata[i];
        if (!handover->same_engine || !g_str_has_prefix(what, "materialized view "))
            strings_add(handover->not_carried, "%s", what);
    }
}

static bool plan_sequences(Handover *handover, const Job *job, Connection *source, bool trusting,
                           GError **error)
{
    g_autoptr(Script) script = schema_script(job, source, NULL, true, error);
    g_autoptr(Script) own = script ? quiet_read_counters(job, source, error) : NULL;
    if (!own)
        return false;
    if (own->not_carried->len && !trusting) {
        error_set(error, ERROR_FAILED, "the target would lack %s",
                  (char *)*own->not_carried->pdata);
        return error_hint(error, "grant SELECT on it, or add --yes to go on without");
    }
    for (unsigned i = 0; i < script->steps->len; i++)
        handover_add_step(handover, WHEN_SWITCH, script->steps->pdata[i], NULL)->action =
            i ? NULL : "set the sequences and auto-increment counters";
    return true;
}

/* A source without accounts cannot say which the application will have. */
static bool read_grants(SwitchPlan *plan, Connection *source, GError **error)
{
    static const char *const privileges[] = {"SELECT", "INSERT", "UPDATE", "DELETE"};
    const CutoverOps *ops = source->driver->cutover;
    for (size_t i = 0; !ops->read_grants && i < G_N_ELEMENTS(privileges); i++) {
        Grant grant = {.account = intern(HANDOVER_UNKNOWN_ACCOUNT), .privilege = privileges[i]};
        g_array_append_val(plan->grants, grant);
    }
    return !ops->read_grants || ops->read_grants(source, plan->handover, plan->grants, error);
}

/* What the source has changed since lockstep copied it is copied again. The rest stays as it is,
 * with any edit that it was given on the target. */
static bool plan_objects(const Job *job, Connection *target, Handover *handover, GError **error)
{
    g_autoptr(Ledger) ledger = ledger_read(target, job->pipeline, error);
    if (!ledger || !ledger_read_steps(target, job->pipeline, ledger, error))
        return false;
    bool copied = false;
    for (unsigned i = 0; i < job->routes->len; i++)
        copied |= handover->same_engine && !handover->returns &&
                  ((const Route *)job->routes->pdata[i])->create;
    for (unsigned i = 0; copied && i < handover->script->steps->len; i++) {
        Step *step = handover->script->steps->pdata[i];
        step->changed = !ledger_has_step(ledger, step);
    }
    if (!target->driver->cutover->plan(target, handover, error))
        return false;
    GArray *chores = handover->chores[WHEN_SWITCH];
    for (unsigned i = chores->len; i-- > 0;) {
        const Chore *chore = &g_array_index(chores, Chore, i);
        if (!chore->surplus || ledger_has_label(ledger, chore->label))
            continue;
        strings_add(handover->statements, "%s -- the source has none", chore->sql);
        g_array_remove_index(chores, i);
    }
    return true;
}

/* Without a target to look at, another engine's steps come as plain statements. */
bool switch_plan(SwitchPlan *plan, const Job *job, Connection *source, Connection *target,
                 bool returns, bool trusting, GError **error)
{
    const CutoverOps *ops = target->driver->cutover;
    Handover *handover = plan->handover = handover_new();
    handover->same_engine = source->driver == target->driver;
    handover->returns = returns;
    handover->routes = plan->routes = merge_routes(job, handover->not_carried);
    plan->grants = g_array_new(FALSE, FALSE, sizeof(Grant));
    handover->script = plan->script =
        schema_script(job, source, handover->same_engine ? target : NULL, false, error);
    if (!plan->script)
        return false;
    strings_extend(handover->not_carried, plan->script->not_carried);
    list_unlogged(job, handover);
    if (!plan_objects(job, target, handover, error) ||
        !plan_sequences(handover, job, source, trusting, error) ||
        (ops->grant && !returns && !read_grants(plan, source, error)))
        return false;
    g_autoptr(Catalog) latest = job_read_catalog(job, source, error);
    if (latest)
        latest->dialect = job->catalog->dialect;
    return latest && merge_plan(job, target, latest, handover, error);
}

bool switch_plan_grants(const SwitchPlan *plan, Handover *handover, Connection *target,
                        GError **error)
{
    return !plan->grants->len ||
           target->driver->cutover->grant(target, handover, plan->grants, error);
}

Connection *switch_open(const Job *job, Stop *stop, GError **error)
{
    g_autoptr(Connection) target = job_open_target(job, stop, error);
    const char *settings = target ? target->driver->cutover->settings : NULL;
    return !settings || target->driver->sql->query(target, settings, NULL, NULL, error)
               ? g_steal_pointer(&target)
               : NULL;
}

static bool run_chores(Connection *target, Handover *handover, const Chore *chores, size_t count,
                       GError **error)
{
    g_autofree Route *routes = g_new0(Route, count);
    g_autofree Step *steps = g_new0(Step, count);
    const Step *list[CHORES_PER_CALL];
    for (size_t i = 0; i < count; i++) {
        routes[i].target_name = chores[i].table;
        steps[i] = (Step){.phase = chores[i].phase,
                          .route = chores[i].table ? &routes[i] : NULL,
                          .label = (char *)chores[i].label,
                          .sql = (char *)chores[i].sql,
                          .extras = chores[i].extras};
        list[i] = &steps[i];
    }
    return target->driver->schema->run(target, list, count, handover->not_carried, error);
}

bool switch_run(Connection *target, Handover *handover, When when, GError **error)
{
    const GArray *chores = handover->chores[when];
    for (unsigned first = 0; first < chores->len; first += CHORES_PER_CALL)
        if (!run_chores(target, handover, &g_array_index(chores, Chore, first),
                        MIN(CHORES_PER_CALL, chores->len - first), error))
            return false;
    return true;
}

static bool commit_stage(Connection *target, const char *pipeline, LedgerStage stage,
                         GError **error)
{
    return ledger_record_stage(target, pipeline, stage, error) &&
           target->driver->sql->commit(target, COMMIT_DURABLE, error);
}

bool switch_begin(Connection *target, const char *pipeline, Handover *handover, GError **error)
{
    return target->driver->sql->begin(target, error) &&
           ledger_record_stage(target, pipeline, LEDGER_SWITCHING, error) &&
           switch_run(target, handover, WHEN_SWITCH, error);
}

bool switch_commit(Connection *target, const char *pipeline, GError **error)
{
    return commit_stage(target, pipeline, LEDGER_SWITCHED, error);
}

/* The first stage says to a later run that the undoing is not complete. */
bool switch_undo(Connection *target, const char *pipeline, Handover *handover, GError **error)
{
    return target->driver->sql->begin(target, error) &&
           ledger_record_stage(target, pipeline, LEDGER_SWITCHING, error) &&
           switch_run(target, handover, WHEN_UNDO, error) &&
           commit_stage(target, pipeline, LEDGER_FOLLOWING, error);
}

static bool run_alone(Connection *target, Handover *handover, Chore *chore, GError **error)
{
    const SqlOps *sql = target->driver->sql;
    unsigned listed = handover->not_carried->len;
    g_autoptr(GError) cause = NULL;
    if (!sql->begin(target, &cause) || !run_chores(target, handover, chore, 1, &cause) ||
        !sql->commit(target, COMMIT_DURABLE, &cause)) {
        if (error_is(cause, ERROR_RETRY) || error_is(cause, ERROR_STOPPED))
            return error_pass(error, &cause);
        const char *reason = strstr(cause->message, chore->label);
        reason = reason ? strstr(reason + strlen(chore->label), ": ") : NULL;
        reason = reason ? reason + 2 : cause->message;
        strings_add(handover->not_carried, "%s: %.*s", chore->label, (int)strcspn(reason, "\n"),
                    reason);
    }
    if (handover->not_carried->len > listed) {
        chore->action = NULL;
        if (chore->manual)
            strings_add(handover->statements, "%s", chore->manual);
    }
    return sql->rollback(target, error);
}

bool switch_run_each(const Job *job, Handover *handover, When when, GError **error)
{
    GArray *chores = handover->chores[when];
    g_autoptr(GError) cause = NULL;
    Backoff backoff = {0};
    for (unsigned next = 0; next < chores->len;) {
        g_autoptr(Connection) target = switch_open(job, job->stop, &cause);
        while (target && next < chores->len &&
               run_alone(target, handover, &g_array_index(chores, Chore, next), &cause))
            next++;
        if (cause && !backoff_retry(&backoff, job->stop, &cause))
            return error_pass(error, &cause);
    }
    return true;
}
