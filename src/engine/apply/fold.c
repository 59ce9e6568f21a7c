#include "engine/apply/fold.h"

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
    GArray *items[CHANGE_DELETE + 1]; /* of the table being flushed, by kind */
    FoldRules rules;
} Fold;

typedef struct {
    uint64_t order;
    const Change *change;
} Item;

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

/* A stable radix sort that passes over the bytes in which all items agree. */
static void sort_items(Item *items, size_t count)
{
    uint64_t differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= items[i].order ^ items[0].order;
    if (!differing)
        return;
    g_autofree Item *spare = g_new(Item, count);
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if (!(differing >> shift & 255))
            continue;
        size_t starts[257] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(items[i].order >> shift & 255) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[starts[items[i].order >> shift & 255]++] = items[i];
        memcpy(items, spare, count * sizeof *items);
    }
}

/* The first eight bytes of the key, which are all of an integer's. */
static uint64_t key_order(const Table *table, const Value *row)
{
    char prefix[8] = {0};
    Value value = table->key_count ? row[table->key[0]] : NULL_VALUE;
    if (value.size)
        memcpy(prefix, value.data, MIN(value.size, sizeof prefix));
    return load_be(prefix, sizeof prefix);
}

static int compare_keys(gconstpointer first, gconstpointer second, gpointer unused G_GNUC_UNUSED)
{
    const Change *a = ((const Item *)first)->change, *b = ((const Item *)second)->change;
    int order = 0;
    for (unsigned i = 0; !order && i < a->table->key_count; i++) {
        Value x = key_value(a->table, a->before ?: a->after, i);
        Value y = key_value(a->table, b->before ?: b->after, i);
        order = x.size && y.size ? memcmp(x.data, y.data, MIN(x.size, y.size)) : 0;
        order = order ?: (x.size > y.size) - (x.size < y.size);
    }
    return order;
}

/* Rows in key order touch each index and heap page once. */
static void sort_by_key(Item *items, size_t count)
{
    sort_items(items, count);
    for (size_t first = 0, i = 1; items[0].change->table->key_count && i <= count; i++) {
        if (i < count && items[i].order == items[first].order)
            continue;
        if (i - first > 1)
            g_qsort_with_data(items + first, (int)(i - first), sizeof *items, compare_keys, NULL);
        first = i;
    }
}

static uint64_t presence_hash(const Change *change)
{
    uint64_t hash = 0;
    for (unsigned i = 0; i < change->table->column_count; i++)
        if (change->after[i].state == VALUE_ABSENT)
            hash = hash * 1000003 + i + 1;
    return hash;
}

static bool same_presence(const Change *a, const Change *b)
{
    for (unsigned i = 0; i < a->table->column_count; i++)
        if ((a->after[i].state == VALUE_ABSENT) != (b->after[i].state == VALUE_ABSENT))
            return false;
    return true;
}

static void emit_items(Fold *fold, Item *items, size_t count)
{
    if (!count)
        return;
    sort_by_key(items, count);
    bool mixed = false;
    for (size_t i = 0; items[0].change->kind == CHANGE_UPDATE && i < count; i++)
        mixed |= (items[i].order = presence_hash(items[i].change)) != 0;
    if (mixed)
        sort_items(items, count);

    const Change **changes = arena_new(fold->arena, const Change *, count);
    for (size_t first = 0, i = 0; i < count; i++) {
        changes[i] = items[i].change;
        if (i + 1 == count || (mixed && !same_presence(items[i].change, items[i + 1].change))) {
            ChangeSet set = {changes[i]->table, changes + first, i + 1 - first};
            g_array_append_val(fold->sets, set);
            first = i + 1;
        }
    }
}

static void add_items(Fold *fold, GArray *items, Change change, size_t copies)
{
    Item item = {key_order(change.table, change.before ?: change.after),
                 arena_copy(fold->arena, &change, sizeof change)};
    while (copies--)
        g_array_append_val(items, item);
}

static void start_run(Fold *fold, Pending *pending)
{
    *pending = (Pending){.table = pending->table, .run = ++fold->last_run};
    pending->last = &pending->first;
}

static void emit_passing_rows(Fold *fold, const Pending *pending, ChangeKind kind)
{
    GArray *items = fold->items[kind];
    bool inserts = kind == CHANGE_INSERT;
    for (const Net *net = pending->first; net; net = net->next)
        if (!net->removes && !net->after)
            add_items(fold, items,
                      (Change){pending->table, inserts ? NULL : net->key, inserts ? net->key : NULL,
                               kind, false},
                      1);
    emit_items(fold, (Item *)items->data, items->len);
    g_array_set_size(items, 0);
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
    GArray **items = fold->items;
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
            add_items(fold, items[CHANGE_DELETE],
                      (Change){table, net->key, NULL, CHANGE_DELETE, false}, deletes);
        if (net->twins > 0)
            add_items(fold, items[CHANGE_INSERT],
                      (Change){table, NULL, net->key, CHANGE_INSERT, false}, net->twins);
        else if (net->after && !updates)
            add_items(fold, items[CHANGE_INSERT],
                      (Change){table, NULL, net->after, CHANGE_INSERT, false}, 1);
        else if (net->after)
            add_items(fold, items[CHANGE_UPDATE],
                      (Change){table, net->key, net->after, CHANGE_UPDATE, false}, 1);
    }
    for (int kind = CHANGE_DELETE; kind >= CHANGE_INSERT; kind--) {
        emit_items(fold, (Item *)items[kind]->data, items[kind]->len);
        g_array_set_size(items[kind], 0);
    }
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
    for (size_t kind = 0; kind < G_N_ELEMENTS(fold.items); kind++)
        fold.items[kind] = g_array_new(FALSE, FALSE, sizeof(Item));

    Pending *pending = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!pending || pending->table != changes[i].table)
            pending = pending_for(&fold, changes[i].table);
        fold_change(&fold, pending, &changes[i]);
    }
    flush_all(&fold);
    for (size_t kind = 0; kind < G_N_ELEMENTS(fold.items); kind++)
        g_array_unref(fold.items[kind]);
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
