#include "engine/apply/pile.h"

typedef struct {
    uint64_t order;
    const Change *change;
} Item;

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
        Value x = (a->before ?: a->after)[a->table->key[i]];
        Value y = (b->before ?: b->after)[a->table->key[i]];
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

void pile_add(Pile *pile, const Change *change)
{
    Item item = {key_order(change->table, change->before ?: change->after), change};
    pile->items = pile->items ?: g_array_new(FALSE, FALSE, sizeof item);
    g_array_append_val(pile->items, item);
}

void pile_emit(Pile *pile, Arena *arena, GArray *sets)
{
    size_t count = pile->items ? pile->items->len : 0;
    if (!count)
        return;
    Item *items = (Item *)pile->items->data;
    sort_by_key(items, count);
    bool mixed = false;
    for (size_t i = 0; items[0].change->kind == CHANGE_UPDATE && i < count; i++)
        mixed |= (items[i].order = presence_hash(items[i].change)) != 0;
    if (mixed)
        sort_items(items, count);

    const Change **changes = arena_new(arena, const Change *, count);
    for (size_t first = 0, i = 0; i < count; i++) {
        changes[i] = items[i].change;
        if (i + 1 == count || (mixed && !same_presence(items[i].change, items[i + 1].change))) {
            ChangeSet set = {changes[i]->table, changes + first, i + 1 - first};
            g_array_append_val(sets, set);
            first = i + 1;
        }
    }
    g_array_set_size(pile->items, 0);
}

void pile_clear(Pile *pile)
{
    g_clear_pointer(&pile->items, g_array_unref);
}
