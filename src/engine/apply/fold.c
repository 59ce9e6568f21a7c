#include "engine/apply/fold.h"

#include "engine/apply/pile.h"

enum {
    WIDE_COLUMNS = 100,
    MANY_ROWS = 200,
};

/* What has happened to one key, or to the twins of one keyless row. */
typedef struct Net {
    struct Net *next;   /* of its table, in order of first appearance */
    const Value *key;   /* a row that has the key */
    const Value *after; /* the row to insert, or the columns to update; NULL if there is none */
    uint32_t run;
    int32_t twins; /* keyless: how many more there are now */
    bool removes;  /* the row that was there at first is deleted */
    bool inserts;  /* `after` is a new row */
} Net;

/* A table's changes since the last one that nothing may fold across. */
typedef struct {
    const Table *table;
    uint32_t run; /* unique among all tables' runs */
    Net *first, **last;
    uint32_t count;
} Pending;

typedef struct {
    uint32_t tag; /* part of the hash */
    uint32_t net; /* index, from 1 */
} Slot;

typedef struct {
    Arena *arena;
    GArray *sets;
    GHashTable *by_table;
    GPtrArray *pending;
    uint32_t last_run;
    Net *nets;
    uint32_t net_count;
    Slot *slots;
    size_t slot_mask;
    Pile piles[CHANGE_DELETE + 1]; /* of the table being flushed, by kind */
    FoldRules rules;
} Fold;

static unsigned key_width(const Table *table)
{
    return table->key_count ?: table->column_count;
}

static Value key_value(const Table *table, const Value *row, unsigned i)
{
    return row[table->key_count ? table->key[i] : i];
}

static bool same_key(const Table *table, const Value *a, const Value *b)
{
    for (unsigned i = 0; i < key_width(table); i++)
        if (!value_equal(key_value(table, a, i), key_value(table, b, i)))
            return false;
    return true;
}

static bool is_complete(const Table *table, const Value *row)
{
    for (unsigned i = 0; i < table->column_count; i++)
        if (row[i].state == VALUE_ABSENT)
            return false;
    return true;
}

static Net *add_net(Fold *fold, Pending *pending, const Value *row)
{
    Net *net = &fold->nets[fold->net_count++];
    *net = (Net){.key = row, .run = pending->run};
    *pending->last = net;
    pending->last = &net->next;
    pending->count++;
    return net;
}

/* Sets `new` if the key has not appeared in this run. */
static Net *find_net(Fold *fold, Pending *pending, const Value *row, bool *new)
{
    const Table *table = pending->table;
    uint64_t hash = pending->run;
    for (unsigned i = 0; i < key_width(table); i++)
        hash = value_hash(key_value(table, row, i), hash);
    uint32_t tag = hash >> 32;
    for (size_t at = hash;; at++) {
        Slot *slot = &fold->slots[at & fold->slot_mask];
        *new = !slot->net;
        if (*new) {
            *slot = (Slot){tag, fold->net_count + 1};
            return add_net(fold, pending, row);
        }
        if (slot->tag != tag)
            continue;
        Net *net = &fold->nets[slot->net - 1];
        if (net->run == pending->run && same_key(table, net->key, row))
            return net;
    }
}

static void add_change(Fold *fold, Change change, size_t copies)
{
    const Change *kept = arena_copy(fold->arena, &change, sizeof change);
    while (copies--)
        pile_add(&fold->piles[change.kind], kept);
}

static void start_run(Fold *fold, Pending *pending)
{
    *pending = (Pending){.table = pending->table, .run = ++fold->last_run};
    pending->last = &pending->first;
}

static void emit_passing_rows(Fold *fold, const Pending *pending, ChangeKind kind)
{
    bool inserts = kind == CHANGE_INSERT;
    for (const Net *net = pending->first; net; net = net->next)
        if (!net->removes && !net->after)
            add_change(fold,
                       (Change){pending->table, inserts ? NULL : net->key,
                                inserts ? net->key : NULL, kind, false},
                       1);
    pile_emit(&fold->piles[kind], fold->arena, fold->sets);
}

static bool is_reinserted(const Fold *fold, const Pending *pending)
{
    const Table *table = pending->table;
    return fold->rules.may_reinsert &&
           (g_hash_table_contains(fold->rules.tangled, table->label) ||
            (table->column_count >= WIDE_COLUMNS && pending->count >= MANY_ROWS));
}

/* Deletes go first and inserts last, which frees most unique values before they are used again. */
static void flush(Fold *fold, Pending *pending)
{
    const Table *table = pending->table;
    if (fold->rules.wary && table->key_count) {
        emit_passing_rows(fold, pending, CHANGE_INSERT);
        emit_passing_rows(fold, pending, CHANGE_DELETE);
    }
    bool reinserts = is_reinserted(fold, pending);
    for (const Net *net = pending->first; net; net = net->next) {
        /* A row deleted and inserted again is cheaper to update, unless the target has columns of
         * its own that the insert would have reset. */
        bool stays = net->after && (net->removes || !net->inserts);
        bool updates = stays && (table->partial ? !net->removes
                                                : !reinserts || !is_complete(table, net->after));
        size_t deletes = net->twins < 0 ? (size_t)-net->twins : (net->removes || stays) && !updates;
        if (deletes)
            add_change(fold, (Change){table, net->key, NULL, CHANGE_DELETE, false}, deletes);
        if (net->twins > 0)
            add_change(fold, (Change){table, NULL, net->key, CHANGE_INSERT, false}, net->twins);
        else if (net->after && !updates)
            add_change(fold, (Change){table, NULL, net->after, CHANGE_INSERT, false}, 1);
        else if (net->after)
            add_change(fold, (Change){table, net->key, net->after, CHANGE_UPDATE, false}, 1);
    }
    for (int kind = CHANGE_DELETE; kind >= CHANGE_INSERT; kind--)
        pile_emit(&fold->piles[kind], fold->arena, fold->sets);
    start_run(fold, pending);
}

static void flush_all(Fold *fold)
{
    for (unsigned i = 0; i < fold->pending->len; i++)
        if (((Pending *)fold->pending->pdata[i])->first)
            flush(fold, fold->pending->pdata[i]);
}

static const Value *merge_rows(Fold *fold, const Table *table, const Value *old, const Value *new)
{
    if (is_complete(table, new))
        return new;
    Value *row = arena_new(fold->arena, Value, table->column_count);
    for (unsigned i = 0; i < table->column_count; i++)
        row[i] = new[i].state == VALUE_ABSENT ? old[i] : new[i];
    return row;
}

/* False if the change makes no sense after the earlier ones: then the target is left to judge. */
static bool fold_row(Fold *fold, Pending *pending, ChangeKind kind, const Value *key,
                     const Value *after)
{
    bool new = true;
    Net *net =
        pending->table->appends ? add_net(fold, pending, key) : find_net(fold, pending, key, &new);
    if (!pending->table->key_count) {
        net->twins += kind == CHANGE_INSERT ? 1 : -1;
        return true;
    }
    if (!new && (kind == CHANGE_INSERT) == (net->after != NULL))
        return false;
    if (kind == CHANGE_DELETE)
        net->removes |= !net->inserts;
    if (kind != CHANGE_UPDATE)
        net->inserts = kind == CHANGE_INSERT;
    net->after =
        kind == CHANGE_UPDATE && !new ? merge_rows(fold, pending->table, net->after, after) : after;
    return true;
}

static void fold_or_emit(Fold *fold, Pending *pending, Change change)
{
    if (fold_row(fold, pending, change.kind, change.before ?: change.after, change.after))
        return;
    flush(fold, pending);
    fold_nothing(arena_copy(fold->arena, &change, sizeof change), 1, fold->arena, fold->sets);
}

static void fold_change(Fold *fold, Pending *pending, const Change *change)
{
    const Table *table = change->table;
    bool moves = change->kind == CHANGE_UPDATE && (!table->key_count || change_moves_key(change));
    /* A row with NULL in its key cannot be told from others. One that moves must do so for real if
     * the target's row holds the only copy of some column. */
    bool unfoldable = !change->cascade && change->kind != CHANGE_TRUNCATE &&
                      ((table->key_count && !row_has_key(table, change->before ?: change->after)) ||
                       (moves && (table->partial || !is_complete(table, change->after))));
    if (change->cascade) {
        flush_all(fold);
    } else if (change->kind == CHANGE_TRUNCATE) {
        start_run(fold, pending);
    } else if (unfoldable) {
        flush(fold, pending);
    } else if (!moves) {
        fold_or_emit(fold, pending, *change);
        return;
    } else {
        fold_or_emit(fold, pending, (Change){table, change->before, NULL, CHANGE_DELETE, false});
        fold_or_emit(fold, pending, (Change){table, NULL, change->after, CHANGE_INSERT, false});
        return;
    }
    fold_nothing(change, 1, fold->arena, fold->sets);
}

/* Nothing folds between two shapes of one table. */
static Pending *pending_for(Fold *fold, const Table *table)
{
    Pending *pending = g_hash_table_lookup(fold->by_table, table);
    if (pending && pending->table != table) {
        flush(fold, pending);
        pending->table = table;
    }
    if (pending)
        return pending;
    pending = arena_new(fold->arena, Pending, 1);
    pending->table = table;
    start_run(fold, pending);
    g_hash_table_insert(fold->by_table, (Table *)table, pending);
    g_ptr_array_add(fold->pending, pending);
    return pending;
}

void fold_changes(const Change *changes, size_t count, FoldRules rules, Arena *arena, GArray *sets)
{
    if (rules.ordered) {
        fold_nothing(changes, count, arena, sets);
        return;
    }
    /* A change makes at most two nets, and the slots are never more than two thirds full. */
    size_t slot_count = (size_t)1 << g_bit_storage(3 * count);
    g_autofree Net *nets = g_new(Net, 2 * count);
    g_autofree Slot *slots = g_new0(Slot, slot_count);
    g_autoptr(GHashTable) by_table = tables_by_name_new();
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    Fold fold = {arena,
                 sets,
                 by_table,
                 all,
                 .nets = nets,
                 .slots = slots,
                 .slot_mask = slot_count - 1,
                 .rules = rules};

    Pending *pending = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!pending || pending->table != changes[i].table)
            pending = pending_for(&fold, changes[i].table);
        fold_change(&fold, pending, &changes[i]);
    }
    flush_all(&fold);
    for (size_t kind = 0; kind < G_N_ELEMENTS(fold.piles); kind++)
        pile_clear(&fold.piles[kind]);
}

void fold_nothing(const Change *changes, size_t count, Arena *arena, GArray *sets)
{
    const Change **each = arena_new(arena, const Change *, count);
    for (size_t i = 0; i < count; i++) {
        each[i] = &changes[i];
        ChangeSet set = {changes[i].table, &each[i], 1};
        g_array_append_val(sets, set);
    }
}
