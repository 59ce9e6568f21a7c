#include "engine/apply/batch.h"

#include "engine/adapt/adapt_log.h"
#include "engine/apply/upgrade.h"
#include "engine/replicat/delivery_parts.h"

/* With the folding of one batch and the sending of another, this keeps apply under 64 MB. */
enum {
    BATCH_BYTES = 14 << 20,
    BYTES_PER_CHANGE = 96,
    LARGE_VALUE = 8 * 1024,
};

typedef struct {
    const Table *target; /* NULL if the route takes no changes */
    unsigned route;
    Csn cut;
    Adapter *adapter; /* NULL if rows go as they are */
} Destination;

/* Where the rows of one of the trail's table definitions go, up to some CSN. */
typedef struct {
    const Table *definition;
    Csn until;
    const Destination *destination; /* NULL: they are passed over */
    Upgrade *upgrade;
} Binding;

struct BatchReader {
    const Job *job;
    ChangeReader *trail;
    BatchBounds bounds;
    Destination *destinations; /* by route; a Replicat has none */
    unsigned destination_count;
    GHashTable *by_name;  /* Destination, of the routes without revisions */
    GPtrArray *revised;   /* and of the others */
    GHashTable *bindings; /* by definition */
    const Binding *last_binding;

    Position boundary;   /* the last one that was read */
    bool in_transaction; /* since then */
    bool in_pieces;      /* and part of that transaction has left in an earlier batch */

    uint64_t changes_read; /* of the open transaction */
    ApplyLog coerced;
    GError *refusal; /* of the transaction after the boundary */
};

void batch_init(Batch *batch)
{
    *batch = (Batch){
        .changes = g_array_new(FALSE, FALSE, sizeof(Change)),
        .tallies = g_array_new(FALSE, FALSE, sizeof(Tally)),
        .sets = g_array_new(FALSE, FALSE, sizeof(ChangeSet)),
        .bad = g_array_new(FALSE, FALSE, sizeof(BadValue)),
        .provenances = g_array_new(FALSE, FALSE, sizeof(Provenance)),
        .notes = g_string_new(NULL),
    };
}

void batch_reset(Batch *batch)
{
    arena_reset(&batch->arena);
    *batch = (Batch){.arena = batch->arena,
                     .changes = g_array_set_size(batch->changes, 0),
                     .tallies = g_array_set_size(batch->tallies, 0),
                     .sets = g_array_set_size(batch->sets, 0),
                     .bad = batch->bad,
                     .provenances = g_array_set_size(batch->provenances, 0),
                     .notes = g_string_truncate(batch->notes, 0)};
}

void batch_clear(Batch *batch)
{
    arena_clear(&batch->arena);
    g_array_unref(batch->changes);
    g_array_unref(batch->tallies);
    g_array_unref(batch->sets);
    g_array_unref(batch->bad);
    g_array_unref(batch->provenances);
    g_string_free(batch->notes, TRUE);
}

void batch_count(Batch *batch, Tally tally)
{
    GArray *tallies = batch->tallies;
    Tally *last = tallies->len > batch->whole_tallies
                      ? &g_array_index(tallies, Tally, tallies->len - 1)
                      : NULL;
    if (last && last->route == tally.route && last->kind == tally.kind &&
        last->fate == tally.fate) {
        last->count += tally.count;
        last->coerced += tally.coerced;
    } else {
        g_array_append_val(tallies, tally);
    }
}

void tallies_count(const GArray *tallies, const GPtrArray *routes)
{
    for (unsigned i = 0; i < tallies->len; i++) {
        const Tally *tally = &g_array_index(tallies, Tally, i);
        Counts *counts = &((Route *)routes->pdata[tally->route])->progress->counts;
        uint64_t *const by_fate[] = {&counts->changes[tally->kind],
                                     &counts->collisions[tally->kind], &counts->discards,
                                     &counts->ignores, &counts->exceptions};
        *by_fate[tally->fate] += tally->count;
        counts->coerced += tally->coerced;
    }
}

static void binding_free(gpointer binding)
{
    upgrade_free(((Binding *)binding)->upgrade);
    g_free(binding);
}

BatchReader *batch_reader_new(const Job *job, const Ledger *ledger, ChangeReader *trail,
                              Position start, BatchBounds bounds, GError **error)
{
    if (!trail->rewind(trail, start, error) ||
        (job->delivery && !delivery_restart(job->delivery, bounds, error)))
        return NULL;
    BatchReader *reader = g_new0(BatchReader, 1);
    reader->job = job;
    reader->trail = trail;
    reader->bounds = bounds;
    reader->boundary = start;
    reader->destination_count = job->delivery ? 0 : job->routes->len;
    reader->destinations = g_new0(Destination, reader->destination_count + 1);
    reader->by_name = tables_by_name_new();
    reader->revised = g_ptr_array_new();
    reader->bindings = g_hash_table_new_full(NULL, NULL, NULL, binding_free);
    for (unsigned i = 0; i < reader->destination_count; i++) {
        const Route *route = job->routes->pdata[i];
        const LedgerTable *entry = ledger_numbered(ledger, route->number);
        /* A table without a cut takes every change. */
        reader->destinations[i] = (Destination){route->target, i, entry ? entry->cut : 0, NULL};
        if (!route->source || route->late)
            continue;
        reader->destinations[i].adapter =
            adapter_new(job->source_driver, job->target_driver, route->source, route->target);
        if (route->revisions->len)
            g_ptr_array_add(reader->revised, &reader->destinations[i]);
        else
            g_hash_table_insert(reader->by_name, route->source, &reader->destinations[i]);
    }
    return reader;
}

void batch_reader_free(BatchReader *reader)
{
    g_hash_table_unref(reader->by_name);
    g_ptr_array_unref(reader->revised);
    g_hash_table_unref(reader->bindings);
    for (unsigned i = 0; i < reader->destination_count; i++)
        adapter_free(reader->destinations[i].adapter);
    apply_log_clear(&reader->coerced);
    g_clear_error(&reader->refusal);
    g_free(reader->destinations);
    g_free(reader);
}

static const Route *route_of(const BatchReader *reader, const Destination *destination)
{
    return reader->job->routes->pdata[destination->route];
}

static bool takes(const BatchReader *reader, const Destination *destination, Csn csn,
                  Binding *binding)
{
    if (!upgrade_concerns(route_of(reader, destination), binding->definition, csn, &binding->until))
        return false;
    if (csn <= destination->cut)
        binding->until = MIN(binding->until, destination->cut);
    return csn > destination->cut;
}

static void refuse_stale(BatchReader *reader, const Destination *destination)
{
    const Route *route = route_of(reader, destination);
    route->progress->stale = true;
    error_set(&reader->refusal, ERROR_SCHEMA,
              "the trail has changes to %s under a definition that cannot be traced",
              route->whole->label);
}

/* Sets the reader's `refusal` if the definition makes no sense. */
static const Binding *bind_definition(BatchReader *reader, const Table *definition, Csn csn)
{
    Binding *binding = g_hash_table_lookup(reader->bindings, definition);
    if (binding && csn <= binding->until)
        return binding;
    binding = g_memdup2(&(Binding){definition, .until = CSN_NEVER}, sizeof *binding);
    g_hash_table_insert(reader->bindings, (Table *)definition, binding);
    const Destination *named = g_hash_table_lookup(reader->by_name, definition);
    if (named && takes(reader, named, csn, binding))
        binding->destination = named;
    for (unsigned i = 0; i < reader->revised->len; i++)
        if (takes(reader, reader->revised->pdata[i], csn, binding))
            binding->destination = reader->revised->pdata[i];
    if (!binding->destination ||
        upgrade_new(route_of(reader, binding->destination), definition, csn, &binding->upgrade))
        return binding;
    /* Changes that the target has already are read only to be counted. */
    if (csn > reader->bounds.applied)
        refuse_stale(reader, binding->destination);
    *binding = (Binding){definition, .until = MIN(binding->until, reader->bounds.applied)};
    return binding;
}

/* Sets the reader's `refusal` if the change cannot be applied. */
static void adapt_change(BatchReader *reader, Batch *batch, const Adapter *adapter, Event *event)
{
    Csn csn = event->log.csn;
    batch->ordered |= adapter_change(adapter, &event->change, &batch->arena, batch->bad);
    if (!batch->bad->len || csn <= reader->bounds.applied)
        return;
    if (adapter_passes(adapter, batch->bad, true, &reader->refusal))
        apply_log_add(&reader->coerced, reader->job, adapter, batch->bad, csn,
                      reader->changes_read);
    else
        error_context(&reader->refusal, "cannot apply the %s at CSN %" G_GUINT64_FORMAT,
                      change_kind_name(event->change.kind), csn);
}

/* A log with whole rows repeats the large values that an update keeps. The target need not write
 * them again. */
static void omit_kept_values(Change *change, Arena *arena)
{
    const Table *table = change->table;
    Value *after = NULL;
    for (unsigned i = 0; i < table->column_count; i++) {
        if (change->after[i].size < LARGE_VALUE || table_is_key(table, i) ||
            !value_equal(change->before[i], change->after[i]))
            continue;
        after = after ?: arena_copy(arena, change->after, table->column_count * sizeof *after);
        after[i] = ABSENT_VALUE;
    }
    if (after && row_has_key(table, change->before) && !change_moves_key(change))
        change->after = after;
}

static void add_change(BatchReader *reader, Batch *batch, Event *event)
{
    Csn csn = event->log.csn;
    const Binding *binding = reader->last_binding;
    if (!binding || binding->definition != event->change.table || csn > binding->until)
        binding = reader->last_binding = bind_definition(reader, event->change.table, csn);
    const Destination *destination = binding->destination;
    if (!destination)
        return;
    if (binding->upgrade && !upgrade_change(binding->upgrade, &event->change, &batch->arena)) {
        refuse_stale(reader, destination);
        return;
    }
    if (destination->adapter)
        adapt_change(reader, batch, destination->adapter, event);
    if (csn > reader->bounds.counted)
        batch_count(batch, (Tally){destination->route, event->change.kind, FATE_APPLIED, 1,
                                   destination->adapter ? batch->bad->len : 0});
    if (csn <= reader->bounds.applied)
        return;
    Change *change = &event->change;
    change->table = destination->target;
    if (change->kind == CHANGE_UPDATE && change->before != change->after && !change->cascade)
        omit_kept_values(change, &batch->arena);
    g_array_append_val(batch->changes, *change);
}

static void end_at(BatchReader *reader, Batch *batch, Position end)
{
    batch->whole = true;
    batch->end = reader->boundary = end;
    batch->last_csn = end.csn;
    batch->reaches_goal = end.csn >= reader->bounds.goal;
    batch->closed |= batch->reaches_goal || reader->in_pieces;
    reader->in_transaction = reader->in_pieces = false;
    batch->whole_changes = batch->changes->len;
    batch->whole_tallies = batch->tallies->len;
    batch->whole_notes = batch->notes->len;
}

static void drop_open_transaction(BatchReader *reader, Batch *batch)
{
    g_array_set_size(batch->changes, batch->whole_changes);
    g_array_set_size(batch->provenances, MIN(batch->provenances->len, batch->whole_changes));
    g_array_set_size(batch->tallies, batch->whole_tallies);
    g_string_truncate(batch->notes, batch->whole_notes);
    batch->last_csn = reader->boundary.csn;
    reader->in_transaction = false;
}

/* Leaves the open transaction for the next batch, which reads it again. */
static bool put_back(BatchReader *reader, Batch *batch, GError **error)
{
    drop_open_transaction(reader, batch);
    return reader->trail->rewind(reader->trail, reader->boundary, error);
}

/* The barrier makes the target record that it is just before the refused transaction. */
static bool stop_before_refusal(BatchReader *reader, Batch *batch, GError **error)
{
    if (reader->in_pieces)
        return error_pass(error, &reader->refusal);
    drop_open_transaction(reader, batch);
    end_at(reader, batch, reader->boundary);
    batch->barrier = batch->closed = true;
    return true;
}

static bool take_event(BatchReader *reader, Batch *batch, Event *event, GError **error)
{
    /* What comes next may have been captured under definitions that this job does not know. */
    if (!reader->in_transaction && job_is_superseded(reader->job)) {
        error_set(&reader->refusal, ERROR_SCHEMA, "the pipeline's tables have been revised");
        return stop_before_refusal(reader, batch, error);
    }
    Delivery *delivery = reader->job->delivery;
    if (delivery)
        facts_note(&delivery->facts, event);
    switch (event->kind) {
    case EVENT_CHANGE:
        batch->last_csn = event->log.csn;
        reader->changes_read++;
        if (delivery)
            delivery_add(delivery, batch, &event->change, reader->bounds, &reader->refusal);
        else
            add_change(reader, batch, event);
        return !reader->refusal || stop_before_refusal(reader, batch, error);
    case EVENT_BEGIN:
        reader->in_transaction = true;
        reader->changes_read = 0;
        if (event->log.csn <= reader->bounds.goal && !reader->job->paused)
            return true;
        if (!put_back(reader, batch, error))
            return false;
        end_at(reader, batch, reader->boundary);
        batch->reaches_goal = batch->closed = true;
        return true;
    case EVENT_ABANDON:
        drop_open_transaction(reader, batch);
        batch->abandons = batch->closed = reader->in_pieces;
        reader->in_pieces = false;
        return true;
    default:
        batch->barrier |= event->kind == EVENT_BARRIER;
        if (event->kind == EVENT_COMMIT || delivery)
            batch->time = event->time;
        end_at(reader, batch, event->next);
        return true;
    }
}

bool batch_fill(BatchReader *reader, Batch *batch, bool single, GError **error)
{
    if (reader->refusal)
        return error_pass(error, &reader->refusal);
    batch->single = single;
    uint64_t enough = single ? 0 : reader->job->options.group_operations ?: UINT64_MAX;
    while (!batch->closed) {
        Event event;
        if (!reader->trail->next(reader->trail, &batch->arena, &event, error))
            return false;
        if (event.kind == EVENT_NONE)
            break;
        if (!take_event(reader, batch, &event, error))
            return false;
        batch->closed |= (event.kind == EVENT_COMMIT && batch->changes->len >= enough) ||
                         batch->arena.size + batch->notes->len +
                                 (size_t)batch->changes->len * BYTES_PER_CHANGE >=
                             BATCH_BYTES;
    }
    if (!apply_log_flush(&reader->coerced, reader->job, error))
        return false;
    if (reader->in_transaction && batch->whole)
        return put_back(reader, batch, error);
    reader->in_pieces |= reader->in_transaction && batch->closed;
    return true;
}
