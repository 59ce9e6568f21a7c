#include "engine/batch.h"

#include "engine/adapt_log.h"

/* With the folding of one batch and the sending of another, this keeps apply under 64 MB. */
enum {
    BATCH_BYTES = 14 << 20,
    BYTES_PER_CHANGE = 96
};

/* Where the rows of one of the trail's table definitions go. */
typedef struct {
    const Table *target;
    unsigned route;
    Csn cut;
    Adapter *adapter; /* NULL if rows go as they are */
} Destination;

struct BatchReader {
    const Job *job;
    ChangeReader *trail;
    BatchBounds bounds;
    Destination *destinations; /* by route */
    GHashTable *by_name;       /* a source table's label and name to its Destination */
    GHashTable *by_definition;
    const Table *last_definition;
    const Destination *last_destination;

    Position boundary;   /* the last one that was read */
    bool in_transaction; /* since then */
    bool in_pieces;      /* and part of that transaction has left in an earlier batch */
    unsigned whole_changes, whole_tallies; /* of the batch being filled, up to the boundary */

    uint64_t changes_read; /* of the open transaction */
    GArray *bad;           /* BadValue, of the last change */
    ApplyLog coerced;
    GError *refusal; /* of the transaction after the boundary */
};

void batch_init(Batch *batch)
{
    *batch = (Batch){
        .changes = g_array_new(FALSE, FALSE, sizeof(Change)),
        .tallies = g_array_new(FALSE, FALSE, sizeof(Tally)),
        .sets = g_array_new(FALSE, FALSE, sizeof(ChangeSet)),
    };
}

void batch_reset(Batch *batch)
{
    arena_reset(&batch->arena);
    *batch = (Batch){.arena = batch->arena,
                     .changes = g_array_set_size(batch->changes, 0),
                     .tallies = g_array_set_size(batch->tallies, 0),
                     .sets = g_array_set_size(batch->sets, 0)};
}

void batch_clear(Batch *batch)
{
    arena_clear(&batch->arena);
    g_array_unref(batch->changes);
    g_array_unref(batch->tallies);
    g_array_unref(batch->sets);
}

static guint hash_name(gconstpointer table)
{
    return g_direct_hash(((const Table *)table)->label);
}

static gboolean same_name(gconstpointer a, gconstpointer b)
{
    const Table *first = a, *second = b;
    return first->schema == second->schema && first->name == second->name;
}

BatchReader *batch_reader_new(const Job *job, const Ledger *ledger, ChangeReader *trail,
                              Position start, BatchBounds bounds, GError **error)
{
    if (!trail->rewind(trail, start, error))
        return NULL;
    BatchReader *reader = g_new0(BatchReader, 1);
    reader->job = job;
    reader->trail = trail;
    reader->bounds = bounds;
    reader->boundary = start;
    reader->destinations = g_new0(Destination, job->routes->len + 1);
    reader->by_name = g_hash_table_new(hash_name, same_name);
    reader->by_definition = g_hash_table_new(NULL, NULL);
    reader->bad = g_array_new(FALSE, FALSE, sizeof(BadValue));
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        const LedgerTable *entry = ledger_table(ledger, route);
        /* A table without a cut takes every change. */
        reader->destinations[i] = (Destination){route->target, i, entry ? entry->cut : 0, NULL};
        if (!route->source)
            continue;
        reader->destinations[i].adapter =
            adapter_new(job->source_driver, job->target_driver, route->source, route->target);
        g_hash_table_insert(reader->by_name, route->source, &reader->destinations[i]);
    }
    return reader;
}

void batch_reader_free(BatchReader *reader)
{
    g_hash_table_unref(reader->by_name);
    g_hash_table_unref(reader->by_definition);
    for (unsigned i = 0; i < reader->job->routes->len; i++)
        adapter_free(reader->destinations[i].adapter);
    g_array_unref(reader->bad);
    apply_log_clear(&reader->coerced);
    g_clear_error(&reader->refusal);
    g_free(reader->destinations);
    g_free(reader);
}

static const Destination *find_destination(BatchReader *reader, const Table *definition,
                                           GError **error)
{
    Destination *destination = g_hash_table_lookup(reader->by_definition, definition);
    if (destination)
        return destination;
    destination = g_hash_table_lookup(reader->by_name, definition);
    const Route *route = destination ? reader->job->routes->pdata[destination->route] : NULL;
    if (!route || !table_same_layout(definition, route->source)) {
        error_set(error, ERROR_SCHEMA,
                  "the trail has changes to %s under a definition that the plan no longer gives it",
                  definition->label);
        return NULL;
    }
    g_hash_table_insert(reader->by_definition, (Table *)definition, destination);
    return destination;
}

static void count_change(const BatchReader *reader, Batch *batch, unsigned route, ChangeKind kind,
                         unsigned coerced)
{
    GArray *tallies = batch->tallies;
    Tally *last = tallies->len > reader->whole_tallies
                      ? &g_array_index(tallies, Tally, tallies->len - 1)
                      : NULL;
    if (last && last->route == route && last->kind == kind) {
        last->count++;
        last->coerced += coerced;
    } else {
        g_array_append_vals(tallies, &(Tally){route, kind, 1, coerced}, 1);
    }
}

/* Sets the reader's `refusal` if the change cannot be applied. */
static void adapt_change(BatchReader *reader, Batch *batch, const Adapter *adapter, Event *event)
{
    Csn csn = event->log.csn;
    batch->ordered |= adapter_change(adapter, &event->change, &batch->arena, reader->bad);
    if (!reader->bad->len || csn <= reader->bounds.applied)
        return;
    if (adapter_passes(adapter, reader->bad, true, &reader->refusal))
        apply_log_add(&reader->coerced, reader->job, adapter, reader->bad, csn,
                      reader->changes_read);
    else
        error_context(&reader->refusal, "cannot apply the %s at CSN %" G_GUINT64_FORMAT,
                      change_kind_name(event->change.kind), csn);
}

static bool add_change(BatchReader *reader, Batch *batch, Event *event, GError **error)
{
    if (event->change.table != reader->last_definition) {
        if (!(reader->last_destination = find_destination(reader, event->change.table, error)))
            return false;
        reader->last_definition = event->change.table;
    }
    const Destination *destination = reader->last_destination;
    Csn csn = event->log.csn;
    if (csn <= destination->cut)
        return true;
    if (destination->adapter)
        adapt_change(reader, batch, destination->adapter, event);
    if (csn > reader->bounds.counted)
        count_change(reader, batch, destination->route, event->change.kind,
                     destination->adapter ? reader->bad->len : 0);
    if (csn > reader->bounds.applied) {
        event->change.table = destination->target;
        g_array_append_val(batch->changes, event->change);
    }
    return true;
}

static void end_at(BatchReader *reader, Batch *batch, Position end)
{
    batch->whole = true;
    batch->end = reader->boundary = end;
    batch->last_csn = end.csn;
    batch->reaches_goal = end.csn >= reader->bounds.goal;
    batch->closed |= batch->reaches_goal || reader->in_pieces;
    reader->in_transaction = reader->in_pieces = false;
    reader->whole_changes = batch->changes->len;
    reader->whole_tallies = batch->tallies->len;
}

static void drop_open_transaction(BatchReader *reader, Batch *batch)
{
    g_array_set_size(batch->changes, reader->whole_changes);
    g_array_set_size(batch->tallies, reader->whole_tallies);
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
    switch (event->kind) {
    case EVENT_CHANGE:
        batch->last_csn = event->log.csn;
        reader->changes_read++;
        return add_change(reader, batch, event, error) &&
               (!reader->refusal || stop_before_refusal(reader, batch, error));
    case EVENT_BEGIN:
        reader->in_transaction = true;
        reader->changes_read = 0;
        if (event->log.csn <= reader->bounds.goal)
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
        if (event->kind == EVENT_COMMIT)
            batch->time = event->time;
        end_at(reader, batch, event->next);
        return true;
    }
}

bool batch_fill(BatchReader *reader, Batch *batch, bool single, GError **error)
{
    if (reader->refusal)
        return error_pass(error, &reader->refusal);
    if (!batch->whole)
        reader->whole_changes = reader->whole_tallies = 0;
    while (!batch->closed) {
        Event event;
        if (!reader->trail->next(reader->trail, &batch->arena, &event, error))
            return false;
        if (event.kind == EVENT_NONE)
            break;
        if (!take_event(reader, batch, &event, error))
            return false;
        batch->closed |=
            (single && event.kind == EVENT_COMMIT) ||
            batch->arena.size + (size_t)batch->changes->len * BYTES_PER_CHANGE >= BATCH_BYTES;
    }
    if (!apply_log_flush(&reader->coerced, reader->job, error))
        return false;
    if (reader->in_transaction && batch->whole)
        return put_back(reader, batch, error);
    reader->in_pieces |= reader->in_transaction && batch->closed;
    return true;
}
