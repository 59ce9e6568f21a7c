/* Sends a Replicat's batch. If the target refuses it and the parameters allow for that, it is sent
 * again in stretches, each folded and under a savepoint. A stretch that fails is halved, and one
 * that passes is followed by a longer one, so each failing row costs about as much as the rows
 * since the last. Only a row that has failed alone is judged. */
#include "base/log.h"
#include "engine/apply/fold.h"
#include "engine/replicat/delivery_parts.h"
#include "engine/replicat/probe.h"

#define SAVEPOINT "SAVEPOINT lockstep"
#define DUPLICATE "1"
#define MISSING "1403"

enum {
    PROBE_ROWS = 1000, /* the longest list that Oracle takes */
    FEWEST_PROBE_ROWS = 8,
};

typedef struct {
    Delivery *delivery;
    Connection *target;
    Batch *batch;
    const Change *changes;
    const Provenance *provenances;

    bool marked, moved; /* there is a savepoint; something was written after it */
    bool misled;        /* a probe has failed or been of no use */
    Arena scratch;
    GArray *sets;
    GError *refusal; /* of the last attempt, or NULL if that passed */
    Diagnosis diagnosis;
} Mender;

static bool run_sql(const Mender *mender, const char *sql, GError **error)
{
    return mender->target->driver->sql->query(mender->target, sql, NULL, NULL, error);
}

static bool release(const Mender *mender, GError **error)
{
    return mender->target->own_syntax.keeps_savepoints ||
           run_sql(mender, "RELEASE " SAVEPOINT, error);
}

static bool is_refusal(const GError *error)
{
    return error_is(error, ERROR_REJECTED) || error_is(error, ERROR_FAILED);
}

static void diagnose(Mender *mender)
{
    const TargetOps *ops = mender->target->driver->target;
    mender->diagnosis =
        ops->diagnose ? ops->diagnose(mender->target, mender->refusal) : (Diagnosis){0};
}

static bool mark(Mender *mender, GError **error)
{
    g_clear_error(&mender->refusal);
    if ((mender->moved && !release(mender, error)) ||
        ((mender->moved || !mender->marked) && !run_sql(mender, SAVEPOINT, error)))
        return false;
    mender->marked = true;
    mender->moved = false;
    return true;
}

/* These apply all or nothing, and set `refusal`. False means that nothing more can be tried. */
static bool attempt_sets(Mender *mender, const ChangeSet *sets, size_t count, GError **error)
{
    if (!mark(mender, error))
        return false;
    size_t failed;
    mender->moved = cascades_apply(mender->delivery->cascades, mender->target, sets, count,
                                   COMMIT_NOT, &failed, &mender->refusal);
    if (mender->moved)
        return true;
    if (!is_refusal(mender->refusal))
        return error_pass(error, &mender->refusal);
    diagnose(mender);
    /* Some errors end the whole transaction. */
    g_autoptr(GError) cause = NULL;
    return run_sql(mender, "ROLLBACK TO " SAVEPOINT, &cause) ||
           error_pass(error, is_refusal(cause) ? &mender->refusal : &cause);
}

static bool attempt(Mender *mender, const Change *changes, size_t count, GError **error)
{
    bool ordered = count == 1 || mender->batch->ordered || mender->delivery->job->options.ordered;
    arena_reset(&mender->scratch);
    fold_changes(changes, count, (FoldRules){ordered, .wary = true}, &mender->scratch,
                 g_array_set_size(mender->sets, 0));
    return attempt_sets(mender, (const ChangeSet *)mender->sets->data, mender->sets->len, error);
}

static bool found_duplicate(const Mender *mender)
{
    return mender->refusal && mender->diagnosis.duplicate;
}

static bool found_nothing(const Mender *mender)
{
    return mender->refusal && g_str_has_prefix(mender->refusal->message, NO_SUCH_ROW);
}

/* An update's whole new row, as far as the trail has it. */
static const Value *new_row(const Change *change, Arena *arena, bool *complete)
{
    Value *row = arena_new(arena, Value, change->table->column_count);
    *complete = true;
    for (unsigned i = 0; i < change->table->column_count; i++) {
        row[i] = change->after[i].state == VALUE_ABSENT ? change->before[i] : change->after[i];
        *complete &= row[i].state != VALUE_ABSENT;
    }
    return row;
}

static Change overwriting(const Table *table, const Value *row)
{
    return (Change){table, row, row, CHANGE_UPDATE, false};
}

static Change inserting(Mender *mender, Outlet *outlet, const Value *row)
{
    const Table *table = outlet_narrow(outlet, &row, &mender->batch->arena);
    return (Change){table, NULL, row, CHANGE_INSERT, false};
}

/* What an insert of a key that is there comes to, or an update of one that is not. Either fails
 * unless that is so. False if the change has no such counterpart. */
static bool find_counterpart(Mender *mender, size_t index, Change *counterpart)
{
    const Change *change = &mender->changes[index];
    const Provenance *from = &mender->provenances[index];
    bool expected = delivery_expects_collisions(mender->delivery, from->outlet, from->csn) &&
                    change->table->key_count;
    if (change->kind == CHANGE_INSERT) {
        *counterpart = overwriting(change->table, change->after);
        return expected;
    }
    if (change->kind != CHANGE_UPDATE || change->cascade || !change->table->key_count ||
        change_moves_key(change))
        return false;
    bool complete, always = from->outlet->mapping->rule->conduct.inserts_missing_updates;
    *counterpart =
        inserting(mender, from->outlet, new_row(change, &mender->batch->arena, &complete));
    return complete && (always || expected);
}

static void count_collision(Mender *mender, size_t index)
{
    const Provenance *from = &mender->provenances[index];
    if (from->csn > mender->delivery->counted)
        batch_count(mender->batch,
                    (Tally){from->outlet->index, mender->changes[index].kind, FATE_COLLIDED, 1, 0});
}

/* That is harmless if the row is deleted later, and nothing here can tell. */
static void report_gaps(Mender *mender, size_t index, const Change *insert)
{
    const Provenance *from = &mender->provenances[index];
    g_autofree char *what = g_strdup_printf("an update on %s found no row, and was inserted "
                                            "without the columns that the trail lacks",
                                            insert->table->label);
    discards_describe(mender->batch->notes,
                      from->original ? &from->original->facts : &(Facts){.csn = from->csn}, what,
                      "they took their defaults", insert);
    if (!from->outlet->has_gaps)
        log_warning("%s; the discard file lists such rows, and ADD TRANDATA prevents them", what);
    from->outlet->has_gaps = true;
}

static void report_dropped(Mender *mender, size_t index)
{
    const Provenance *from = &mender->provenances[index];
    const Change *change = &mender->changes[index];
    g_autofree char *what = g_strconcat("dropped an update on ", change->table->label, NULL);
    discards_describe(
        mender->batch->notes, from->original ? &from->original->facts : &(Facts){.csn = from->csn},
        what, "it found no row, and without a key and all columns cannot be inserted", change);
}

/* A key update whose old row is gone, or whose new key is taken. */
static bool move_anyway(Mender *mender, size_t index, GError **error)
{
    const Change *change = &mender->changes[index];
    bool complete, missing = found_nothing(mender);
    const Value *row = new_row(change, &mender->batch->arena, &complete);
    Change steps[] = {{change->table, change->before, NULL, CHANGE_DELETE, false},
                      overwriting(change->table, row)};
    if (!attempt(mender, steps + missing, 2 - missing, error))
        return false;
    Change insert = inserting(mender, mender->provenances[index].outlet, row);
    if (!missing || !found_nothing(mender))
        return true;
    if (!attempt(mender, &insert, 1, error))
        return false;
    if (!complete && !mender->refusal)
        report_gaps(mender, index, &insert);
    return true;
}

/* Leaves a refusal unless the collision is settled: the first, if it was no collision after all. */
static bool settle_collision(Mender *mender, size_t index, bool *turned, GError **error)
{
    const Change *change = &mender->changes[index];
    const Provenance *from = &mender->provenances[index];
    bool missing = found_nothing(mender), duplicate = found_duplicate(mender);
    if (change->cascade || !(missing || duplicate))
        return true;
    bool expected = delivery_expects_collisions(mender->delivery, from->outlet, from->csn);
    Diagnosis diagnosis = mender->diagnosis;
    g_autoptr(GError) first = g_error_copy(mender->refusal);
    Change other;
    bool ok = true, complete;
    if (duplicate == (change->kind == CHANGE_INSERT) && find_counterpart(mender, index, &other)) {
        ok = attempt(mender, &other, 1, error);
        *turned = !mender->refusal;
    } else if (expected && change_moves_key(change)) {
        ok = move_anyway(mender, index, error);
    } else if (missing && change->kind == CHANGE_UPDATE &&
               from->outlet->mapping->rule->conduct.inserts_missing_updates) {
        other = inserting(mender, from->outlet, new_row(change, &mender->batch->arena, &complete));
        ok = attempt(mender, &other, 1, error);
        if (ok && !complete && !mender->refusal)
            report_gaps(mender, index, &other);
    } else if (missing && expected) {
        if (change->kind == CHANGE_UPDATE)
            report_dropped(mender, index);
        g_clear_error(&mender->refusal);
    }
    if (ok && !mender->refusal) {
        count_collision(mender, index);
    } else if (ok && duplicate && found_nothing(mender)) {
        g_error_free(mender->refusal);
        mender->refusal = g_steal_pointer(&first);
        mender->diagnosis = diagnosis;
    }
    return ok;
}

static Fault describe_fault(const Mender *mender)
{
    return (Fault){
        .message = mender->refusal->message,
        .code = *mender->diagnosis.code ? mender->diagnosis.code : NULL,
        .alias = found_duplicate(mender) ? DUPLICATE
                 : found_nothing(mender) ? MISSING
                                         : NULL,
        .general = !error_is(mender->refusal, ERROR_REJECTED),
    };
}

static bool concerns_transaction(const ErrorRule *rule)
{
    return rule && (rule->action == ACTION_TRANSABORT || rule->action == ACTION_TRANSDISCARD ||
                    rule->action == ACTION_TRANSEXCEPTION);
}

static bool dispose(Mender *mender, const Provenance *from, const Fault *fault, ErrorAction action,
                    GError **error)
{
    bool counts = from->csn > mender->delivery->counted;
    Mapped excepted;
    if (!delivery_dispose(mender->batch, from->outlet, from->original, fault, action, counts,
                          &excepted, error))
        return false;
    if (counts) /* it was taken for applied when it was read */
        batch_count(mender->batch, (Tally){from->outlet->index, from->original->change.kind,
                                           FATE_APPLIED, (uint64_t)-1, 0});
    if (!excepted.count)
        return true;
    return attempt(mender, excepted.changes, excepted.count, error) &&
           (!mender->refusal || error_pass(error, &mender->refusal) ||
            error_context(error, "the exception table %s does not take it either",
                          excepted.changes[0].table->label));
}

/* For a change that has just failed alone. Sets `turned` if its counterpart was applied. */
static bool settle(Mender *mender, size_t index, bool *turned, GError **error)
{
    const Provenance *from = &mender->provenances[index];
    for (int64_t retries = 0;; retries++) {
        if (mender->refusal && !settle_collision(mender, index, turned, error))
            return false;
        if (!mender->refusal)
            return true;
        Fault fault = describe_fault(mender);
        const ErrorRule *rule = from->original ? fault_find_rule(from->outlet, &fault) : NULL;
        ErrorAction action = rule ? rule->action : ACTION_ABEND;
        if (action == ACTION_DISCARD || action == ACTION_IGNORE || action == ACTION_EXCEPTION)
            return dispose(mender, from, &fault, action, error);
        if (concerns_transaction(rule))
            ruling_propose(&mender->delivery->proposed_in_sending, mender->refusal, from->csn, rule,
                           &fault);
        /* It waits only once the transactions before this one are committed. */
        if (action != ACTION_RETRYOP || !mender->batch->single || retries >= rule->retries)
            return error_pass(error, &mender->refusal);
        if (!stop_sleep(mender->target->stop, (int)(rule->delay / 1000) ?: RETRY_MS, error) ||
            !attempt(mender, &mender->changes[index], 1, error))
            return false;
    }
}

/* Only a unique key makes the insert of a row that is there fail. */
static bool has_unique_key(const Route *route)
{
    const Table *target = route->target, *existing = route->existing;
    for (unsigned i = 0; i < existing->key_count; i++) {
        int column = table_find_column(target, existing->columns[existing->key[i]].name);
        if (column < 0 || !table_is_key(target, column))
            return false;
    }
    return existing->key_count > 0;
}

static bool continues_run(Mender *mender, size_t first, size_t index, Change *counterpart)
{
    return index < mender->batch->changes->len &&
           mender->changes[index].kind == mender->changes[first].kind &&
           mender->provenances[index].outlet == mender->provenances[first].outlet &&
           find_counterpart(mender, index, counterpart);
}

/* Collisions come in runs, as where a load has brought a whole bulk insert. This applies the
 * counterparts of the next changes for as long as that passes. */
static bool ride_run(Mender *mender, size_t *next, GError **error)
{
    g_autoptr(GArray) run = g_array_new(FALSE, FALSE, sizeof(Change));
    size_t first = *next - 1;
    if (!has_unique_key(mender->provenances[first].outlet->route))
        return true;
    for (size_t size = 1;; size *= 2) {
        g_array_set_size(run, 0);
        Change other;
        while (run->len < size && continues_run(mender, first, *next + run->len, &other))
            g_array_append_val(run, other);
        if (!run->len)
            return true;
        if (!attempt(mender, (const Change *)run->data, run->len, error))
            return false;
        if (mender->refusal)
            return true;
        for (unsigned i = 0; i < run->len; i++)
            count_collision(mender, (*next)++);
    }
}

/* Where colliding inserts are scattered, this asks the target which of the next ones they are, and
 * sends those as updates, for as long as there are any. */
static bool ride_probes(Mender *mender, size_t *next, GError **error)
{
    size_t first = *next - 1;
    const Table *table = mender->changes[first].table;
    if (mender->misled || mender->changes[first].kind != CHANGE_INSERT ||
        !has_unique_key(mender->provenances[first].outlet->route) || !probe_suits(table))
        return true;
    g_autofree Change *run = g_new(Change, PROBE_ROWS);
    for (bool present[PROBE_ROWS], any = true; any;) {
        const Change *inserts = &mender->changes[*next];
        size_t size = 0;
        while (size < PROBE_ROWS && continues_run(mender, first, *next + size, &run[size]) &&
               inserts[size].table == table)
            size++;
        if (size < FEWEST_PROBE_ROWS)
            return true;
        g_autoptr(GError) cause = NULL;
        if (!mark(mender, error))
            return false;
        if ((mender->misled = !probe_inserts(mender->target, inserts, size, present, &cause)))
            return is_refusal(cause) ? run_sql(mender, "ROLLBACK TO " SAVEPOINT, error)
                                     : error_pass(error, &cause);
        for (size_t i = 0; i < size; i++)
            run[i] = present[i] ? run[i] : inserts[i];
        if (!attempt(mender, run, size, error))
            return false;
        if ((mender->misled = mender->refusal))
            return true;
        any = false;
        for (size_t i = 0; i < size; i++, (*next)++) {
            any |= present[i];
            if (present[i])
                count_collision(mender, *next);
        }
    }
    return true;
}

/* The whole has failed. Leaves `next` at the change that is to blame for an error. */
static bool mend(Mender *mender, size_t *next, GError **error)
{
    size_t count = mender->batch->changes->len, suspect_end = count, size = 1, last_failure = 0;
    while (*next < count) {
        size = *next < suspect_end ? MAX((suspect_end - *next) / 2, 1) : MIN(size, count - *next);
        if (!attempt(mender, &mender->changes[*next], size, error))
            return false;
        if (!mender->refusal) {
            *next += size;
            size *= 2;
        } else if (size > 1) {
            suspect_end = *next + size;
        } else {
            bool turned = false;
            if (!settle(mender, *next, &turned, error))
                return false;
            size = MAX((*next - last_failure) / 2, 1);
            bool adjacent = (*next)++ == last_failure;
            if (turned &&
                ((adjacent && !ride_run(mender, next, error)) || !ride_probes(mender, next, error)))
                return false;
            suspect_end = last_failure = *next;
        }
    }
    return true;
}

/* A deferred constraint is no one row's, so only a rule for whole transactions can help. */
static bool blame_commit(Mender *mender, GError **error)
{
    diagnose(mender);
    Fault fault = describe_fault(mender);
    for (unsigned i = 0; !found_nothing(mender) && i < mender->batch->changes->len; i++) {
        const Provenance *from = &mender->provenances[i];
        const ErrorRule *rule = from->original ? fault_find_rule(from->outlet, &fault) : NULL;
        if (!concerns_transaction(rule))
            continue;
        ruling_propose(&mender->delivery->proposed_in_sending, mender->refusal, from->csn, rule,
                       &fault);
        break;
    }
    return error_pass(error, &mender->refusal);
}

/* `noted` bytes of the batch's notes are in the discard file. */
static bool send_carefully(Mender *mender, CommitMode mode, bool continues, size_t noted,
                           size_t *failed, GError **error)
{
    Batch *batch = mender->batch;
    Connection *target = mender->target;
    const ChangeSet *sets = (const ChangeSet *)batch->sets->data;
    size_t body = batch->sets->len - (mode != COMMIT_NOT), next = 0, ignored;
    *failed = batch->sets->len;
    if (!target->driver->target->apply(target, NULL, 0, COMMIT_NOT, &ignored, error) ||
        (continues && !attempt_sets(mender, sets, body, error)))
        return false;
    if (mender->refusal && !mend(mender, &next, error)) {
        if (next < batch->changes->len)
            fold_nothing(&mender->changes[next], 1, &batch->arena, batch->sets);
        return false;
    }
    g_clear_error(&mender->refusal);
    if (!discards_write(mender->delivery->discards, batch->notes->str + noted,
                        batch->notes->len - noted, error) ||
        (mender->marked && !release(mender, error)))
        return false;
    return mode == COMMIT_NOT ||
           target->driver->target->apply(target, sets + body, 1, mode, &ignored,
                                         &mender->refusal) ||
           blame_commit(mender, error);
}

static bool send(Mender *mender, CommitMode mode, bool continues, size_t *failed, GError **error)
{
    Batch *batch = mender->batch;
    Connection *target = mender->target;
    size_t noted = batch->notes->len;
    if (!discards_write(mender->delivery->discards, batch->notes->str, noted, error))
        return false;
    if (!batch->tolerant || !continues) {
        if (cascades_apply(mender->delivery->cascades, target, (const ChangeSet *)batch->sets->data,
                           batch->sets->len, mode, failed, &mender->refusal))
            return true;
        if (!batch->tolerant || !is_refusal(mender->refusal))
            return error_pass(error, &mender->refusal);
        if (!target->driver->sql->rollback(target, error))
            return false;
    }
    return send_carefully(mender, mode, continues, noted, failed, error);
}

bool delivery_send(Delivery *delivery, Connection *target, Batch *batch, CommitMode mode,
                   bool continues, size_t *failed, GError **error)
{
    g_autoptr(GArray) sets = g_array_new(FALSE, FALSE, sizeof(ChangeSet));
    Mender mender = {delivery,
                     target,
                     batch,
                     (const Change *)batch->changes->data,
                     (const Provenance *)batch->provenances->data,
                     .sets = sets};
    bool ok = send(&mender, mode, continues, failed, error);
    g_clear_error(&mender.refusal);
    arena_clear(&mender.scratch);
    /* Then apply finds the transaction at fault, and SKIPTRANSACTION cannot take another for it. */
    if (error_is(*error, ERROR_FAILED))
        (*error)->code = ERROR_REJECTED;
    return ok;
}
