/* While there is a backlog, one thread reads and folds a batch and another sends the one before.
 * Otherwise a batch is whatever has arrived, and the reading thread sends it itself.
 *
 * After any failure the target's transaction is rolled back and its position is read again. If it
 * refused something, the same stretch is tried again more carefully. */
#include "engine/apply/apply.h"

#include "base/log.h"
#include "engine/apply/batch.h"
#include "engine/apply/cascade.h"
#include "engine/apply/fold.h"
#include "engine/replicat/delivery_parts.h"

enum {
    FLUSH_MICROSECONDS = 1000000,
    LULL_MICROSECONDS = 100000, /* this long without a change, flush sooner */
    /* Saving an idle position makes another when source and target share a server. */
    IDLE_SAVE_MICROSECONDS = 10000000,
    WAIT_MS = 110,
    TANGLED_BATCHES = 16,
    MOST_UNTANGLINGS = 4, /* of one stretch: each finds one table, and sends the stretch again */
};

typedef enum {
    CARE_FOLDED,
    CARE_ORDERED, /* row by row */
    CARE_SINGLE,  /* and a transaction at a time, so that a failure stops just before its cause */
} Care;

typedef struct {
    Job *job;
    ChangeReader *trail;
    Csn goal;
    Stop *stop;
    Table *positions;
    Cascades *cascades;

    Care care; /* until `careful_until` is passed */
    Csn careful_until;
    unsigned refusals;    /* of the stretch before that */
    GHashTable *tangled;  /* as in FoldRules */
    unsigned tangled_for; /* batches after `careful_until`, since it will likely happen again */

    /* The sending thread's while it has a batch. */
    Connection *target;
    Position saved;   /* the target's position */
    Position reached; /* the same, or further by idle stretches */
    bool in_transaction, unflushed;
    gint64 saved_at, flushed_at;
    GArray *tallies; /* of the open transaction's earlier pieces */
    Csn failed_at;
    const char *clashed; /* the label of the table in which that found a duplicate, or NULL */
    Care sending_care;

    GThread *sender;
    Batch *sending;
    GError *send_failure;
} Applier;

static void publish(Applier *applier, const Batch *batch, bool flushed)
{
    Progress *progress = applier->job->progress;
    PROGRESS_LOCKED(progress);
    /* Late tables have positions of their own, but their counts are the pipeline's. */
    Progress *owner = (applier->job->root ?: applier->job)->progress;
    g_autoptr(GMutexLocker) counts = owner == progress ? NULL : g_mutex_locker_new(&owner->lock);
    tallies_count(applier->tallies, applier->job->routes);
    tallies_count(batch->tallies, applier->job->routes);
    g_array_set_size(applier->tallies, 0);
    if (position_is_before(progress->counted, batch->end))
        progress->counted = batch->end;
    progress->applied_time = MAX(progress->applied_time, batch->time);
    if (flushed)
        progress->flushed = applier->saved;
    if (!applier->unflushed)
        progress->settled = MAX(applier->saved.csn, batch->end.csn);
}

/* Keeps the tallies of a large transaction as small as its set of tables. */
static void carry_tallies(Applier *applier, const Batch *batch)
{
    GArray *totals = applier->tallies;
    for (unsigned i = 0; i < batch->tallies->len; i++) {
        Tally tally = g_array_index(batch->tallies, Tally, i);
        unsigned at = (tally.route * (CHANGE_TRUNCATE + 1) + tally.kind) * FATE_COUNT + tally.fate;
        g_array_set_size(totals, MAX(totals->len, at + 1));
        tally.count += g_array_index(totals, Tally, at).count;
        tally.coerced += g_array_index(totals, Tally, at).coerced;
        g_array_index(totals, Tally, at) = tally;
    }
}

/* `set` is NULL if the commit failed. */
static bool describe_failure(const Applier *applier, const Batch *batch, const ChangeSet *set,
                             GError **error)
{
    if (!set || set->table == applier->positions)
        return error_context(error, "cannot commit the transaction with CSN %" G_GUINT64_FORMAT,
                             batch->last_csn);
    const Change *change = set->changes[0];
    g_autoptr(GString) key = g_string_new(NULL);
    if (set->count == 1 && change->kind != CHANGE_TRUNCATE) {
        g_string_append(key, " (");
        table_append_key(key, set->table, change->before ?: change->after);
        g_string_append_c(key, ')');
    }
    return error_context(error, "cannot apply the %s on %s%s at CSN %" G_GUINT64_FORMAT,
                         change_kind_name(change->kind), set->table->label, key->str,
                         batch->last_csn);
}

static bool note_failure(Applier *applier, const Batch *batch, size_t failed, GError **error)
{
    const ChangeSet *set =
        failed < batch->sets->len ? &g_array_index(batch->sets, ChangeSet, failed) : NULL;
    const TargetOps *ops = applier->target->driver->target;
    applier->failed_at = batch->last_csn;
    if (batch->tolerant) /* its rows have been tried in order */
        applier->sending_care = MAX(applier->sending_care, CARE_ORDERED);
    if (error_is(*error, ERROR_RETRY) || error_is(*error, ERROR_STOPPED))
        return false;
    if (set && ops->diagnose && ops->diagnose(applier->target, *error).duplicate)
        applier->clashed = set->table->label;
    return describe_failure(applier, batch, set, error);
}

static bool has_work(const Batch *batch)
{
    return batch->sets->len || batch->notes->len;
}

/* COMMIT_NOT for a whole batch means that there is nothing worth writing. */
static CommitMode choose_commit(const Applier *applier, const Batch *batch, gint64 now)
{
    if (!batch->whole)
        return COMMIT_NOT;
    bool writes = has_work(batch) || applier->in_transaction;
    bool idle_is_due = position_is_before(applier->saved, batch->end) &&
                       (batch->end.file != applier->saved.file ||
                        now - applier->saved_at >= IDLE_SAVE_MICROSECONDS);
    bool flush_is_due = writes ? now - applier->flushed_at >= FLUSH_MICROSECONDS
                               : applier->unflushed && now - applier->saved_at >= LULL_MICROSECONDS;
    if (batch->barrier || batch->reaches_goal || flush_is_due || (idle_is_due && !writes))
        return COMMIT_DURABLE;
    return writes ? COMMIT_LAZY : COMMIT_NOT;
}

static bool send_batch(Applier *applier, Batch *batch, GError **error)
{
    Connection *target = applier->target;
    Delivery *delivery = applier->job->delivery;
    if (batch->abandons) {
        g_array_set_size(applier->tallies, 0);
        applier->in_transaction = false;
        return target->driver->sql->rollback(target, error) &&
               (!delivery || discards_rewind(delivery->discards, applier->saved.csn, error));
    }
    gint64 now = g_get_monotonic_time();
    CommitMode mode = choose_commit(applier, batch, now);
    Position end = position_is_before(applier->saved, batch->end) ? batch->end : applier->saved;
    if (mode != COMMIT_NOT) {
        ChangeSet move = ledger_move(applier->positions, applier->job->pipeline, applier->saved,
                                     end, &batch->arena);
        g_array_append_val(batch->sets, move);
    }
    size_t failed = batch->sets->len;
    if (has_work(batch) &&
        !(delivery ? delivery_send(delivery, target, batch, mode, applier->in_transaction, &failed,
                                   error)
                   : cascades_apply(applier->cascades, target, (const ChangeSet *)batch->sets->data,
                                    batch->sets->len, mode, &failed, error)))
        return note_failure(applier, batch, failed, error);
    if (!batch->whole) {
        applier->in_transaction |= has_work(batch);
        carry_tallies(applier, batch);
        return true;
    }
    applier->reached = batch->end;
    if (mode != COMMIT_NOT) {
        applier->in_transaction = false;
        applier->saved = end;
        applier->saved_at = now;
        applier->unflushed = mode == COMMIT_LAZY;
        applier->flushed_at = mode == COMMIT_DURABLE ? now : applier->flushed_at;
    }
    publish(applier, batch, mode == COMMIT_DURABLE);
    if (batch->barrier)
        progress_hurry(applier->job->progress);
    return true;
}

static gpointer send_in_background(gpointer data)
{
    Applier *applier = data;
    send_batch(applier, applier->sending, &applier->send_failure);
    return NULL;
}

static bool wait_for_sender(Applier *applier, GError **error)
{
    if (applier->sender)
        g_thread_join(g_steal_pointer(&applier->sender));
    return !applier->send_failure || error_pass(error, &applier->send_failure);
}

static Care care_after(const Applier *applier, Csn csn)
{
    Care usual = applier->job->options.ordered ? CARE_ORDERED : CARE_FOLDED;
    return csn < applier->careful_until ? applier->care : usual;
}

/* Nothing new has come, but a flush or an idle position may be due. */
static bool tend_timers(Applier *applier, bool ending, GError **error)
{
    if (applier->in_transaction || applier->tallies->len)
        return true;
    Batch nothing;
    batch_init(&nothing);
    nothing.whole = true;
    nothing.end = applier->reached;
    nothing.reaches_goal = ending;
    bool ok = send_batch(applier, &nothing, error);
    batch_clear(&nothing);
    return ok;
}

/* If the reader has refused a value, no care will get past it. */
static bool fill_batch(Applier *applier, BatchReader *reader, Batch *batch, Care care,
                       GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (batch_fill(reader, batch, care == CARE_SINGLE, &cause))
        return true;
    if (!wait_for_sender(applier, error))
        return false;
    applier->sending_care = CARE_SINGLE;
    return error_pass(error, &cause);
}

/* That preflight found no foreign key is not enough: one may be added at any time. */
static bool may_reinsert(const Job *job)
{
    return job->bypasses_triggers;
}

static void fold_batch(Applier *applier, Batch *batch, Care care, Csn passed)
{
    if (passed >= applier->careful_until && applier->tangled_for && !--applier->tangled_for)
        g_hash_table_remove_all(applier->tangled);
    FoldRules rules = {care != CARE_FOLDED || batch->ordered, batch->tolerant,
                       may_reinsert(applier->job), applier->tangled};
    fold_changes((const Change *)batch->changes->data, batch->changes->len, rules, &batch->arena,
                 batch->sets);
}

static bool follow(Applier *applier, BatchReader *reader, Batch batches[2], GError **error)
{
    Csn passed = applier->reached.csn;
    for (Batch *batch = &batches[0];;) {
        Care care = care_after(applier, passed);
        if (!stop_check(applier->stop, error) || !fill_batch(applier, reader, batch, care, error))
            return false;
        if (!batch->closed && applier->sender) {
            if (!wait_for_sender(applier, error))
                return false;
            continue;
        }
        if (!batch->closed && !batch->whole) {
            /* An idle source may add nothing to a trail that had reached the goal before. */
            bool ending =
                applier->reached.csn >= applier->goal ||
                (applier->job->paused && !applier->in_transaction && !applier->tallies->len);
            if (!tend_timers(applier, ending, error))
                return false;
            if (ending)
                return true;
            if (!applier->trail->wait(applier->trail, WAIT_MS, error))
                return false;
            continue;
        }

        fold_batch(applier, batch, care, passed);
        if (!wait_for_sender(applier, error))
            return false;
        applier->sending_care = care;
        passed = batch->whole ? batch->end.csn : passed;
        if (batch->closed && !batch->reaches_goal && care != CARE_SINGLE) {
            applier->sending = batch;
            applier->sender = g_thread_new("apply", send_in_background, applier);
            batch = batch == &batches[0] ? &batches[1] : &batches[0];
        } else if (!send_batch(applier, batch, error) || batch->reaches_goal) {
            return !*error;
        }
        batch_reset(batch);
    }
}

/* Reading starts where the counts end if that is earlier, so that they come out exact. */
static BatchReader *open_reader(Applier *applier, const Ledger *ledger, GError **error)
{
    Progress *progress = applier->job->progress;
    g_mutex_lock(&progress->lock);
    Position counted = progress->counted;
    g_mutex_unlock(&progress->lock);
    applier->saved = ledger->position;
    BatchBounds bounds = {applier->saved.csn, counted.csn, applier->goal};
    BatchReader *reader = NULL;
    if (position_is_before(counted, applier->saved))
        reader = batch_reader_new(applier->job, ledger, applier->trail, counted, bounds, NULL);
    applier->reached = reader ? counted : applier->saved;
    reader = reader
                 ?: batch_reader_new(applier->job, ledger, applier->trail, applier->saved, bounds,
                                     error);
    if (!reader)
        error_context(error, "cannot continue from the target's position, CSN %" G_GUINT64_FORMAT,
                      applier->saved.csn);
    return reader;
}

static bool apply_from(Applier *applier, const Ledger *ledger, GError **error)
{
    g_autoptr(BatchReader) reader = open_reader(applier, ledger, error);
    if (!reader)
        return false;
    applier->in_transaction = false;
    applier->unflushed = true;
    applier->saved_at = g_get_monotonic_time();
    /* Frequent refusals must not put the flush off for ever. */
    applier->flushed_at = applier->flushed_at ?: applier->saved_at;
    g_array_set_size(applier->tallies, 0);

    Batch batches[2];
    batch_init(&batches[0]);
    batch_init(&batches[1]);
    bool ok = follow(applier, reader, batches, error);
    wait_for_sender(applier, NULL);
    batch_clear(&batches[0]);
    batch_clear(&batches[1]);
    return ok;
}

static Ledger *read_position(const Applier *applier, GError **error)
{
    g_autoptr(Ledger) ledger = ledger_read(applier->target, applier->job->pipeline, error);
    if (!ledger || ledger->claimed)
        return g_steal_pointer(&ledger);
    error_set(error, ERROR_GAP, "the target no longer has this pipeline's position");
    return NULL;
}

/* The target stands just before the transaction that it refuses. */
static bool reconsider(const Applier *applier, const Ledger *ledger, GError **refusal,
                       GError **error)
{
    Job *job = applier->job;
    g_autoptr(GError) cause = NULL;
    if (job->delivery && delivery_reconsiders(job->delivery, *refusal, &cause))
        return true;
    PROGRESS_LOCKED(job->progress);
    job->progress->refused_after = ledger->position.csn + 1;
    return error_pass(error, cause ? &cause : refusal);
}

static void take_more_care(Applier *applier)
{
    applier->refusals = applier->reached.csn < applier->careful_until ? applier->refusals + 1 : 1;
    bool untangles = applier->clashed && applier->sending_care == CARE_FOLDED &&
                     may_reinsert(applier->job) &&
                     g_hash_table_add(applier->tangled, (char *)applier->clashed) &&
                     applier->refusals <= MOST_UNTANGLINGS;
    applier->care = applier->sending_care + !untangles;
    applier->careful_until = MAX(applier->failed_at, applier->reached.csn + 1);
    applier->tangled_for = TANGLED_BATCHES;
}

static bool run_connected(Applier *applier, GError **error)
{
    g_autoptr(GError) refusal = NULL;
    for (;;) {
        g_autoptr(Ledger) ledger = read_position(applier, error);
        if (!ledger)
            return false;
        progress_set_trouble(applier->job->progress, TROUBLE_TARGET, NULL);
        if (refusal && ledger->position.csn != applier->saved.csn) {
            /* Usually the last commit of a lockstep that was killed. */
            log_warning("another applier moved the target's position; continuing from there");
        } else if (refusal && applier->sending_care == CARE_SINGLE) {
            if (!reconsider(applier, ledger, &refusal, error))
                return false;
        } else if (refusal) {
            take_more_care(applier);
        }
        applier->clashed = NULL;
        g_clear_error(&refusal);
        if (apply_from(applier, ledger, &refusal))
            return true;
        if (!error_is(refusal, ERROR_REJECTED))
            return error_pass(error, &refusal);
        if (!applier->target->driver->sql->rollback(applier->target, error))
            return false;
    }
}

bool apply_run(Job *job, ChangeReader *trail, Csn goal, Stop *stop, GError **error)
{
    g_autoptr(Table) positions = ledger_position_table(job->target_driver);
    g_autoptr(GArray) tallies = g_array_new(FALSE, TRUE, sizeof(Tally));
    g_autoptr(Cascades) cascades = job->delivery ? NULL : cascades_new(job);
    g_autoptr(GHashTable) tangled = g_hash_table_new(NULL, NULL);
    Applier applier = {
        job, trail, goal, stop, positions, cascades, .tangled = tangled, .tallies = tallies};
    g_autoptr(GError) cause = NULL;
    Backoff backoff = {0};
    do {
        g_autoptr(Connection) target = applier.target = job_open_target(job, stop, &cause);
        if (target && run_connected(&applier, &cause))
            return true;
        if (error_is(cause, ERROR_RETRY))
            progress_set_trouble(job->progress, TROUBLE_TARGET, cause);
    } while (backoff_retry(&backoff, stop, &cause));
    return error_pass(error, &cause);
}
