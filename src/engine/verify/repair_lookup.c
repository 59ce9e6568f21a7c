/* A row that a lookup found on the target but missed on the source would be deleted. So only values
 * that mean the same to every engine, collation and character set are looked up. */
#include "engine/verify/repair_lookup.h"

enum {
    MOST_ROWS = 5000, /* of a table */
    MOST_VALUES = 200000,
    LONGEST_TEXT = 100,
};

typedef struct {
    int column;         /* -1 once a value has been unfit */
    GHashTable *values; /* NULL until there is one */
} Place;

struct Locator {
    RowTaker taker;
    const GPtrArray *comparisons;
    Place *places;
    unsigned values;
};

static bool can_look_up(const Column *from, const Column *to)
{
    if (from->rule != RULE_STOP || from->generated || to->labels)
        return false;
    if (from->kind == KIND_UUID)
        return !from->may_misfit && (to->kind == KIND_UUID || to->kind == KIND_TEXT);
    return from->kind == to->kind &&
           (from->kind == KIND_INTEGER ||
            (from->kind == KIND_TEXT && !from->may_misfit && !from->padded && !to->padded));
}

int locator_column(const Comparison *comparison)
{
    const Table *source = comparison->source;
    for (unsigned i = 0; comparison->target && i < (source->key_count ?: source->column_count);
         i++) {
        unsigned column = source->key_count ? source->key[i] : i;
        if (can_look_up(&source->columns[column], &comparison->target->columns[column]))
            return (int)column;
    }
    return -1;
}

/* NULL if it is not fit to be looked up. */
static char *text_of(ValueKind kind, Value value)
{
    if (value.state != VALUE_SET || value.size > LONGEST_TEXT)
        return NULL;
    if (kind == KIND_INTEGER)
        return value.size == NUMBER_SIZE
                   ? g_strdup_printf("%" G_GINT64_FORMAT, value_integer(value))
                   : NULL;
    for (uint32_t i = 0; i < value.size; i++)
        if (!g_ascii_isprint(value.data[i]))
            return NULL;
    return g_strndup(value.size ? value.data : "", value.size);
}

bool lookup_covers(const Lookup *lookup, const Table *table, const Value *row)
{
    g_autofree char *text = text_of(table->columns[lookup->column].kind, row[lookup->column]);
    return text && g_hash_table_contains(lookup->values, text);
}

static bool is_locatable(const Locator *locator, unsigned comparison)
{
    const Comparison *table = locator->comparisons->pdata[comparison];
    return locator->places[comparison].column >= 0 &&
           table->missing + table->extra + table->different <= MOST_ROWS;
}

static bool wants(RowTaker *taker, unsigned comparison)
{
    return is_locatable((Locator *)taker, comparison);
}

static bool take(RowTaker *taker, const ScanBatch *batch, size_t row,
                 DifferenceKind kind G_GNUC_UNUSED, bool shared G_GNUC_UNUSED,
                 GError **error G_GNUC_UNUSED)
{
    Locator *locator = (Locator *)taker;
    const Comparison *comparison = locator->comparisons->pdata[batch->comparison];
    Place *place = &locator->places[batch->comparison];
    if (place->column < 0)
        return true;
    const Column *column = &comparison->source->columns[place->column];
    g_autofree char *text = text_of(
        column->kind, batch->values[row * comparison->source->column_count + place->column]);
    if (!text || (column->kind == KIND_UUID && !g_uuid_string_is_valid(text)) ||
        ++locator->values > MOST_VALUES) {
        place->column = -1;
        return true;
    }
    place->values = place->values ?: g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_hash_table_add(place->values, g_steal_pointer(&text));
    return true;
}

Locator *locator_new(const GPtrArray *comparisons)
{
    Locator *locator = g_new(Locator, 1);
    *locator = (Locator){{wants, take}, comparisons, g_new0(Place, comparisons->len), 0};
    for (unsigned i = 0; i < comparisons->len; i++)
        locator->places[i].column = locator_column(comparisons->pdata[i]);
    return locator;
}

void locator_free(Locator *locator)
{
    for (unsigned i = 0; i < locator->comparisons->len; i++)
        g_clear_pointer(&locator->places[i].values, g_hash_table_unref);
    g_free(locator->places);
    g_free(locator);
}

RowTaker *locator_taker(Locator *locator)
{
    return &locator->taker;
}

GHashTable *locator_values(const Locator *locator, unsigned comparison)
{
    GHashTable *values = locator->places[comparison].values;
    return values && is_locatable(locator, comparison) ? g_hash_table_ref(values) : NULL;
}
