#include "service/audit/audit_round.h"

#include "engine/apply/cascade.h"
#include "engine/late/late.h"
#include "engine/revise/watch.h"
#include "engine/verify/repair_lookup.h"
#include "engine/verify/verify_plan.h"
#include "service/cutover/cutover_record.h"
#include "service/state.h"

enum {
    LONGEST_PATIENCE_SECONDS = 64
};

static Job *job_of_stopped_pipeline(const Auditor *auditor, GError **error)
{
    Home *home = auditor->request->home;
    g_autoptr(State) state = home_require_pipeline(home, error) && home_read_plan(home, error)
                                 ? state_open(home, error)
                                 : NULL;
    if (state && !cutover_allows_pipeline(home, NULL)) /* they are just two databases now */
        return job_new(home->source, home->target, home->plan, auditor->stop);
    return state ? state_job(state, home, auditor->stop) : NULL;
}

static Job *open_job(Auditor *auditor, GError **error)
{
    const AuditRequest *request = auditor->request;
    if (request->source) {
        Job *job = job_new(request->source, request->target, auditor->given, auditor->stop);
        job->discard_path = "lockstep-repair.dsc";
        return job;
    }
    if (!request->repair && !home_is_locked(request->home))
        return job_of_stopped_pipeline(auditor, error);
    auditor->hold = auditor->hold ?: hold_open(request->home, auditor->stop, error);
    return auditor->hold ? hold_job(auditor->hold, error) : NULL;
}

/* Rules given as flags hold for this comparison only. */
static bool resolve(Round *round, GError **error)
{
    const Auditor *auditor = round->auditor;
    const Selection *selection = auditor->request->selection;
    Job *job = round->job;
    if (job->routes && !selection->value_rules && !selection->column_types)
        return true;
    if (job->pipeline) {
        g_autoptr(Plan) given = plan_from_selection(selection, error);
        if (!given)
            return false;
        plan_take_choices((Plan *)job->plan, given);
    }
    return job_resolve(job, round->source, round->target->driver, error);
}

static bool open_databases(Round *round, GError **error)
{
    Job *job = round->job = open_job(round->auditor, error);
    if (!job || !(round->source = job_open_source(job, job->stop, error)))
        return false;
    round->target = round->step == STEP_MEND
                        ? job_open_target(job, job->stop, error)
                        : connection_open(job->target, OPEN_READ, job->stop, error);
    if (!round->target ||
        !(round->definitions[SIDE_SOURCE] = verify_definitions_read(round->source, error)) ||
        !(round->definitions[SIDE_TARGET] = verify_definitions_read(round->target, error)) ||
        !resolve(round, error) || !job_find_targets(job, round->target, error))
        return false;
    if (!job->pipeline && !round->auditor->request->repair)
        return true;
    if (!(round->ledger = ledger_read(round->target, job->pipeline, error)))
        return false;
    if (job->pipeline && round->ledger->loaded)
        late_mark(job, round->ledger);
    return true;
}

static AuditedTable *add_table(Audit *audit, const Route *route)
{
    AuditedTable *table = g_new0(AuditedTable, 1);
    table->number = route->number;
    table->found = comparison_new(route->source, NULL);
    g_ptr_array_add(audit->tables, table);
    return table;
}

static bool list_tables(Round *round, GError **error)
{
    const AuditRequest *request = round->auditor->request;
    const Job *job = round->job;
    g_autoptr(GHashTable) wanted = NULL;
    if (job->pipeline && (request->selection->tables || request->selection->excluded_tables) &&
        !(wanted = verify_select(job, request->selection, error)))
        return false;
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (route->source && (!wanted || g_hash_table_contains(wanted, route->whole)))
            add_table(round->auditor->audit, route);
    }
    round->auditor->listed = true;
    return !wanted || round->auditor->audit->tables->len ||
           error_set(error, ERROR_FAILED, "the selection matches none of the pipeline's tables");
}

/* A pipeline's tables keep their numbers through renames. Other tables have only their names. */
static gconstpointer identity_of(const Round *round, unsigned number, const Table *table)
{
    return round->job->pipeline ? GUINT_TO_POINTER(number) : table->label;
}

/* The AuditedTable of each route, or NULL. Tables that are no route's any more are dropped. */
static AuditedTable **match_tables(const Round *round)
{
    const GPtrArray *routes = round->job->routes;
    GPtrArray *tables = round->auditor->audit->tables;
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    AuditedTable **matches = g_new0(AuditedTable *, routes->len + 1);
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (route->source)
            g_hash_table_insert(places, (gpointer)identity_of(round, route->number, route->whole),
                                &matches[i]);
    }
    for (unsigned i = tables->len; i-- > 0;) {
        AuditedTable *table = tables->pdata[i];
        AuditedTable **place =
            g_hash_table_lookup(places, identity_of(round, table->number, table->found->source));
        if (place)
            *place = table;
        else
            g_ptr_array_remove_index(tables, i);
    }
    return matches;
}

/* Tables that cascades tie together must get their cut together. */
static void enlist_for_rescue(Round *round, AuditedTable **matches)
{
    const GPtrArray *routes = round->job->routes;
    for (unsigned i = 0; i < routes->len; i++) {
        const LedgerTable *entry =
            ledger_numbered(round->ledger, ((Route *)routes->pdata[i])->number);
        if (entry && matches[i])
            ((LedgerTable *)entry)->loaded = false;
    }
    cascades_unload_tied(round->job, round->ledger);
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        const LedgerTable *entry = ledger_numbered(round->ledger, route->number);
        if (!route->source || route->late || !entry || entry->loaded)
            continue;
        matches[i] = matches[i] ?: add_table(round->auditor->audit, route);
        matches[i]->next = STEP_MEND;
        g_clear_pointer(&matches[i]->suspects, g_hash_table_unref);
    }
}

/* The table may have been altered since its suspects were noted. */
static bool is_suspect_column(const AuditedTable *table, const Column *column)
{
    const Column *noted = &table->found->source->columns[locator_column(table->found)];
    return noted->name == column->name && noted->kind == column->kind;
}

static bool choose_tables(Round *round, GError **error)
{
    const Job *job = round->job;
    if (!round->auditor->listed && !list_tables(round, error))
        return false;
    g_autofree AuditedTable **matches = match_tables(round);
    if (round->auditor->rescuing)
        enlist_for_rescue(round, matches);
    round->lookups = g_new(Lookup, job->routes->len + 1);
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        AuditedTable *table = matches[i];
        if (table && table->next == STEP_MEND && (route->late || !route->existing))
            table->next = STEP_COMPARE;
        if (!table || table->next != round->step) {
            route->progress->name = NULL;
            continue;
        }
        Comparison *comparison = comparison_of_route(job, route, round->step == STEP_MEND, error);
        if (!comparison)
            return false;
        int column = round->step == STEP_MEND && table->suspects ? locator_column(comparison) : -1;
        round->lookups[i] = (Lookup){column, table->suspects};
        if (column >= 0 && is_suspect_column(table, &comparison->source->columns[column]))
            comparison->lookup = &round->lookups[i];
        g_ptr_array_add(round->comparisons, comparison);
        g_ptr_array_add(round->routes, route);
        g_ptr_array_add(round->tables, table);
    }
    return true;
}

static bool advance(Round *round, GError **error)
{
    Auditor *auditor = round->auditor;
    g_autoptr(GError) cause = NULL;
    round->refused = !hold_advance(auditor->hold, round->cut, &cause);
    if (cause && !error_is(cause, ERROR_REJECTED))
        return error_pass(error, &cause);
    if (cause) {
        g_free(auditor->audit->refusal);
        auditor->audit->refusal = g_strndup(cause->message, strcspn(cause->message, "\n"));
    }
    return true;
}

/* MySQL logs a commit before it shows, so a snapshot can lack what the target has. */
static bool check_not_past(const Round *round, GError **error)
{
    Csn reached = round->ledger->position.csn;
    for (unsigned i = 0; i < round->routes->len; i++) {
        const LedgerTable *entry =
            ledger_numbered(round->ledger, ((Route *)round->routes->pdata[i])->number);
        reached = MAX(reached, entry && entry->loaded ? entry->cut : 0);
    }
    return reached <= round->cut ||
           error_set(error, ERROR_RETRY,
                     "the target has commits that the source does not show yet");
}

/* The last call proves that the hold has lasted, so the target's snapshot and the ledger are of one
 * position. */
static bool meet_at_cut(Round *round, GError **error)
{
    Auditor *auditor = round->auditor;
    Job *job = round->job;
    if (!scanner_begin(round->scanner, SIDE_SOURCE, job->source, round->source, &round->cut,
                       auditor->patience, error)) {
        auditor->patience = MIN(auditor->patience * 2, LONGEST_PATIENCE_SECONDS);
        return false;
    }
    Csn barrier;
    if (!watch_barrier(round->source, round->ledger->position.csn, &barrier, error) ||
        !check_not_past(round, error) || !watch_check(job, round->source, error) ||
        !advance(round, error) ||
        !scanner_begin(round->scanner, SIDE_TARGET, job->target, NULL, NULL, 0, error))
        return false;
    ledger_free(round->ledger);
    bool refused = round->refused;
    if (!(round->ledger = ledger_read(round->target, job->pipeline, error)) ||
        !advance(round, error))
        return false;
    return refused == round->refused ||
           error_set(error, ERROR_RETRY, "the target has taken a transaction that it had refused");
}

static bool take_snapshots(Round *round, GError **error)
{
    const Job *job = round->job;
    round->scanner = scanner_new(round->comparisons, round->auditor->request->jobs, job->stop);
    if (round->auditor->hold)
        return meet_at_cut(round, error);
    return scanner_begin(round->scanner, SIDE_SOURCE, job->source, NULL, NULL, 0, error) &&
           scanner_begin(round->scanner, SIDE_TARGET, job->target, NULL, NULL, 0, error);
}

static void free_comparison(gpointer comparison)
{
    if (comparison)
        comparison_free(comparison);
}

Round *round_open(Auditor *auditor, AuditStep step, GError **error)
{
    g_autoptr(Round) round = g_new(Round, 1);
    *round = (Round){auditor, step, .comparisons = g_ptr_array_new_with_free_func(free_comparison),
                     .routes = g_ptr_array_new(), .tables = g_ptr_array_new()};
    const AuditRequest *request = auditor->request;
    StopTimer *timer = stop_timer_start(auditor->stop, request->source ? -1 : request->timeout);
    bool ok =
        open_databases(round, error) && choose_tables(round, error) && take_snapshots(round, error);
    if (stop_timer_cancel(timer)) {
        g_clear_error(error);
        error_set(error, ERROR_FAILED, "timed out: the target has not caught up after %g s",
                  request->timeout);
        ok = error_hint(error, "`lockstep status` shows how far it has come");
    }
    if (!ok && auditor->hold && error_is(*error, ERROR_SCHEMA))
        (*error)->code = ERROR_RETRY;
    return ok ? g_steal_pointer(&round) : NULL;
}

void round_free(Round *round)
{
    g_clear_pointer(&round->scanner, scanner_free);
    connection_close(round->source);
    connection_close(round->target);
    for (Side side = 0; side < SIDE_COUNT; side++)
        g_clear_pointer(&round->definitions[side], g_hash_table_unref);
    g_ptr_array_unref(round->comparisons);
    g_ptr_array_unref(round->routes);
    g_ptr_array_unref(round->tables);
    g_free(round->lookups);
    ledger_free(round->ledger);
    g_clear_pointer(&round->job, job_free);
    g_free(round);
}

static bool void_changed_tables(Round *round, Side side, GError **error)
{
    Connection *connection = side == SIDE_SOURCE ? round->source : round->target;
    g_autoptr(GHashTable) now = NULL;
    for (unsigned i = 0; i < round->comparisons->len; i++) {
        Comparison *comparison = round->comparisons->pdata[i];
        const Table *table = side == SIDE_SOURCE ? comparison->source : comparison->target;
        if (!table || (!comparison->failure && comparison_equal(comparison)))
            continue;
        if (!now && !(now = verify_definitions_read(connection, error)))
            return false;
        if (definition_changed(connection->driver, round->definitions[side], now, table)) {
            g_clear_error(&comparison->failure);
            error_set(&comparison->failure, ERROR_RETRY, "%s was altered while it was compared",
                      table->label);
        }
    }
    return true;
}

bool round_compare(Round *round, RowTaker *taker, GError **error)
{
    const AuditRequest *request = round->auditor->request;
    request->show(request->context, round->job);
    bool ok =
        verify_run(round->scanner, taker, round->step == STEP_COMPARE || round->refused, error);
    request->show(request->context, NULL);
    g_clear_pointer(&round->scanner, scanner_free);
    if (!ok || !void_changed_tables(round, SIDE_SOURCE, error) ||
        !void_changed_tables(round, SIDE_TARGET, error))
        return false;
    for (unsigned i = 0; i < round->comparisons->len; i++) {
        Comparison *comparison = round->comparisons->pdata[i];
        if (comparison->failure && !error_is(comparison->failure, ERROR_RETRY))
            return error_pass(error, &comparison->failure);
    }
    return true;
}
