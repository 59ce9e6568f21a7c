/* Each table goes from step to step, and each round takes the tables that need one step.
 *
 * A comparison holds a pipeline only while the snapshots are taken. A repair holds it again, reads
 * the suspect rows once more at the new cut, and writes before it lets go; then the table is
 * compared again. If the target refuses a transaction, it cannot reach the cut. Then the tables are
 * made equal to the source's snapshot and given its cut in one transaction, as a load would, and
 * apply passes over what they already have. */
#include "service/audit/audit.h"

#include "base/log.h"
#include "engine/verify/backlog.h"
#include "engine/verify/repair.h"
#include "engine/verify/repair_lookup.h"
#include "service/audit/audit_record.h"
#include "service/audit/audit_round.h"
#include "service/pipeline.h"

enum {
    FIRST_PATIENCE_SECONDS = 4,
    MOST_SETBACKS = 20,
    MOST_LOOKS = 4,
    MOST_MENDINGS = 2, /* the second reads the whole table */
    MOST_RESCUES = 3,
    PAUSE_MS = 50,
};

static void table_free(gpointer data)
{
    AuditedTable *table = data;
    comparison_free(table->found);
    g_clear_pointer(&table->suspects, g_hash_table_unref);
    g_free(table->obstacle);
    g_free(table);
}

void audit_free(Audit *audit)
{
    g_ptr_array_unref(audit->tables);
    g_free(audit->refusal);
    g_free(audit);
}

static bool take_setback(unsigned *setbacks, GError **cause, GError **error)
{
    if (++*setbacks <= MOST_SETBACKS) {
        log_info("%.*s; trying again", (int)strcspn((*cause)->message, "\n"), (*cause)->message);
        return true;
    }
    (*cause)->code = ERROR_FAILED;
    error_context(cause, "gave up after %d tries", MOST_SETBACKS);
    return error_pass(error, cause);
}

static void keep_finding(Round *round, unsigned index)
{
    AuditedTable *table = round->tables->pdata[index];
    comparison_free(table->found);
    table->found = g_steal_pointer(&round->comparisons->pdata[index]);
    table->found->lookup = NULL;
    table->found->progress = NULL;
}

/* Where tables are known only by their names, a snapshot reads one that was swapped in after it as
 * it then was, and nothing tells. So a difference there counts once it has been seen twice. */
static bool needs_another_look(const Round *round, const Comparison *now, AuditedTable *table)
{
    const Table *sides[] = {now->source, now->target};
    const Driver *drivers[] = {round->source->driver, round->target->driver};
    bool blind = false;
    for (Side side = 0; now->target && side < SIDE_COUNT; side++)
        blind |=
            drivers[side]->snapshot->hold && sides[side]->id == table_name_id(sides[side]->name);
    const Comparison *before = table->found;
    return blind && round->cut && !round->refused && ++table->looks < MOST_LOOKS &&
           (now->missing != before->missing || now->extra != before->extra ||
            now->different != before->different);
}

static void judge(Round *round, unsigned index, const Locator *locator)
{
    AuditedTable *table = round->tables->pdata[index];
    const Comparison *now = round->comparisons->pdata[index];
    table->equal = comparison_equal(now);
    table->next = STEP_DONE;
    g_clear_pointer(&table->suspects, g_hash_table_unref);
    if (!table->equal && !locator && needs_another_look(round, now, table)) {
        table->next = STEP_COMPARE;
    } else if (!table->equal && locator && now->target && table->mendings < MOST_MENDINGS) {
        table->next = STEP_MEND;
        table->suspects = table->mendings ? NULL : locator_values(locator, index);
    } else if (!table->equal && locator && !table->obstacle) {
        table->obstacle = g_strdup(
            !now->target ? "the target has no such table; `lockstep copy --table` makes one"
                         : "the target does not keep the values that it is given, computes a "
                           "generated column differently, or has another writer");
    }
    if (!table->mendings)
        keep_finding(round, index);
}

/* Marks the tables whose differences may be lag. */
static void mark_behind(const Round *round)
{
    g_autoptr(GHashTable) current = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; !round->refused && i < round->tables->len; i++) {
        const AuditedTable *table = round->tables->pdata[i];
        if (table->next == STEP_DONE && !table->equal && !((Route *)round->routes->pdata[i])->late)
            g_hash_table_add(current, (char *)table->found->source->label);
    }
    if (g_hash_table_size(current))
        backlog_keep_current(round->job, round->ledger, round->auditor->request->home->trail,
                             current);
    for (unsigned i = 0; i < round->tables->len; i++) {
        AuditedTable *table = round->tables->pdata[i];
        table->behind = table->next == STEP_DONE && !table->equal &&
                        !g_hash_table_contains(current, table->found->source->label);
    }
}

static bool compare(Round *round, GError **error)
{
    Auditor *auditor = round->auditor;
    g_clear_pointer(&auditor->hold, hold_free);
    g_autoptr(Locator) locator = auditor->request->repair ? locator_new(round->comparisons) : NULL;
    if (!round_compare(round, locator ? locator_taker(locator) : NULL, error))
        return false;
    for (unsigned i = 0; i < round->tables->len; i++) {
        Comparison *comparison = round->comparisons->pdata[i];
        if (!comparison->failure)
            judge(round, i, locator);
        else if (!take_setback(&((AuditedTable *)round->tables->pdata[i])->setbacks,
                               &comparison->failure, error))
            return false;
    }
    if (round->job->pipeline && (!round->cut || round->refused))
        mark_behind(round);
    return true;
}

static bool refuse_owned_tables(const Round *round, GError **error)
{
    for (unsigned i = 0; i < round->routes->len; i++) {
        const Route *route = round->routes->pdata[i];
        const LedgerTable *entry = ledger_table(round->ledger, route);
        if (!entry)
            continue;
        error_set(error, ERROR_FAILED, "table %s on the target belongs to the pipeline %s",
                  route->target_name, entry->pipeline);
        return error_hint(error, "run `lockstep verify --repair` in that pipeline's home, without "
                                 "SOURCE and TARGET");
    }
    return true;
}

/* A pipeline's target has passed this in preflight, but may have gained a foreign key since. */
static bool check_target(const Round *round, GError **error)
{
    if (round->job->pipeline && round->target->bypasses_triggers)
        return true;
    g_autoptr(Report) report = report_new();
    Intent intent = {round->routes, round->job->pipeline, .with_data = true,
                     .catalog = round->job->catalog, .source = round->source};
    if (!round->target->driver->target->check(round->target, &intent, report, error))
        return false;
    const Problem *problem = report->problems->len ? report->problems->pdata[0] : NULL;
    return !problem || error_set(error, ERROR_FAILED, "%s", problem->text) ||
           error_hint(error, "%s", problem->fix);
}

/* The position is written as it is, which fails if a pipeline has started again and moved it. */
static bool commit(const Round *round, const Table *positions, GError **error)
{
    Connection *target = round->target;
    const char *pipeline = round->job->pipeline;
    if (pipeline) {
        g_auto(Arena) arena = {0};
        Position at = round->ledger->position;
        ChangeSet fence = ledger_move(positions, pipeline, at, at, &arena);
        size_t failed;
        if (!target->driver->target->apply(target, &fence, 1, COMMIT_NOT, &failed, error)) {
            (*error)->code = error_is(*error, ERROR_REJECTED) ? ERROR_RETRY : (*error)->code;
            return error_context(error, "the pipeline has moved during the repair");
        }
    }
    for (unsigned i = 0; round->refused && i < round->routes->len; i++) {
        unsigned number = ((Route *)round->routes->pdata[i])->number;
        const LedgerTable *entry = ledger_numbered(round->ledger, number);
        if (!ledger_record_cut(target, pipeline, number, round->cut, entry ? entry->rows : 0,
                               error))
            return false;
    }
    return target->driver->sql->commit(target, COMMIT_DURABLE, error);
}

static void note_mended(const Round *round, const Repair *repair, unsigned index)
{
    AuditedTable *table = round->tables->pdata[index];
    for (DifferenceKind kind = 0; kind < DIFFERENCE_KINDS; kind++)
        table->mended[kind] += repair_counts(repair, index)[kind];
}

static bool mend_each(Round *round, Repair *repair, const Table *positions, GError **error)
{
    for (unsigned i = 0; i < round->tables->len; i++) {
        AuditedTable *table = round->tables->pdata[i];
        Comparison *comparison = round->comparisons->pdata[i];
        if (comparison->failure) {
            if (!take_setback(&table->setbacks, &comparison->failure, error))
                return false;
            continue;
        }
        const uint64_t *counts = repair_counts(repair, i);
        bool writes =
            counts[DIFFERENCE_MISSING] || counts[DIFFERENCE_EXTRA] || counts[DIFFERENCE_DIFFERENT];
        g_autoptr(GError) cause = NULL;
        if (!writes ||
            (repair_write(repair, round->target, i, 1, &cause) && commit(round, positions, &cause)))
            note_mended(round, repair, i);
        else if (!error_is(cause, ERROR_REJECTED))
            return error_pass(error, &cause);
        g_free(table->obstacle);
        table->obstacle = cause ? g_strdup(cause->message) : NULL;
        table->mendings++;
        table->next = cause && !comparison->lookup ? STEP_DONE : STEP_COMPARE;
        if (!table->found->target)
            keep_finding(round, i);
    }
    return true;
}

static bool rescue(Round *round, Repair *repair, const Table *positions, GError **error)
{
    Auditor *auditor = round->auditor;
    for (unsigned i = 0; i < round->tables->len; i++) {
        Comparison *comparison = round->comparisons->pdata[i];
        if (comparison->failure)
            return error_pass(error, &comparison->failure);
    }
    if (!repair_write(repair, round->target, 0, round->tables->len, error) ||
        !commit(round, positions, error))
        return false;
    auditor->rescuing = false;
    for (unsigned i = 0; i < round->tables->len; i++) {
        AuditedTable *table = round->tables->pdata[i];
        note_mended(round, repair, i);
        table->next = STEP_COMPARE;
        table->behind |= !comparison_equal(round->comparisons->pdata[i]);
        if (!table->mendings++)
            keep_finding(round, i);
    }
    if (hold_advance(auditor->hold, round->cut, error))
        return true;
    return error_is(*error, ERROR_REJECTED) &&
           error_hint(error, "the selected tables are mended; run `lockstep verify --repair` for "
                             "this one too");
}

static bool mend(Round *round, GError **error)
{
    if (!check_target(round, error))
        return false;
    g_autoptr(Table) positions = ledger_position_table(round->target->driver);
    g_autoptr(Repair) repair = repair_new(round->job, round->comparisons);
    bool ok = round_compare(round, repair_taker(repair), error) &&
              (round->refused ? rescue : mend_each)(round, repair, positions, error);
    g_clear_pointer(&round->target, connection_close);
    return ok;
}

static bool run_round(Auditor *auditor, AuditStep step, GError **error)
{
    const AuditRequest *request = auditor->request;
    g_autoptr(Round) round = round_open(auditor, step, error);
    if (!round || (request->repair && request->source && !refuse_owned_tables(round, error)))
        return false;
    if (round->refused && request->repair && !auditor->rescuing) {
        if (++auditor->rescues > MOST_RESCUES) {
            error_set(error, ERROR_FAILED, "the target keeps refusing changes: %s",
                      auditor->audit->refusal);
            return error_hint(error, "see what else writes to it, and what constraints it has");
        }
        log_info("%s; bringing the tables up to date from the source", auditor->audit->refusal);
        auditor->rescuing = true;
        return true;
    }
    auditor->rescuing = round->refused && request->repair;
    return (step == STEP_COMPARE ? compare : mend)(round, error);
}

static AuditStep next_step(const Auditor *auditor)
{
    AuditStep step = auditor->listed ? STEP_DONE : STEP_COMPARE;
    for (unsigned i = 0; i < auditor->audit->tables->len && step != STEP_MEND; i++) {
        AuditStep next = ((AuditedTable *)auditor->audit->tables->pdata[i])->next;
        step = next == STEP_DONE ? step : next;
    }
    return auditor->rescuing ? STEP_MEND : step;
}

/* A pipeline that was let go at a refused transaction would stop, so a rescue keeps the hold. */
static bool run_rounds(Auditor *auditor, GError **error)
{
    unsigned setbacks = 0;
    for (AuditStep step; (step = next_step(auditor)) != STEP_DONE;) {
        g_autoptr(GError) cause = NULL;
        bool ok = run_round(auditor, step, &cause);
        bool has_begun = auditor->listed || auditor->hold;
        if (!ok || !auditor->rescuing)
            g_clear_pointer(&auditor->hold, hold_free);
        if (ok)
            continue;
        if (!error_is(cause, ERROR_RETRY) || !has_begun)
            return error_pass(error, &cause);
        if (!take_setback(&setbacks, &cause, error) ||
            !stop_sleep(auditor->stop, PAUSE_MS * (int)setbacks, error))
            return false;
    }
    return true;
}

Audit *audit_run(const AuditRequest *request, GError **error)
{
    g_autoptr(Audit) audit = g_new0(Audit, 1);
    audit->tables = g_ptr_array_new_with_free_func(table_free);
    g_autoptr(Plan) given = plan_from_selection(request->selection, error);
    g_autoptr(Stop) stop = stop_new(request->stop);
    Auditor auditor = {request, audit, given, stop, .patience = FIRST_PATIENCE_SECONDS};
    if (!given || !run_rounds(&auditor, error)) {
        if (!request->source)
            pipeline_explain(error);
        return NULL;
    }
    audit->stopped = !request->source && !home_is_locked(request->home);
    g_autoptr(GError) cause = NULL;
    if (!request->source && !audit_record_save(request, audit, &cause))
        log_warning("the result is not recorded: %s", cause->message);
    return g_steal_pointer(&audit);
}
