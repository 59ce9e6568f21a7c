#include "engine/verify/verify_sample.h"

#include "model/misfit.h"

enum {
    LITERAL_LIMIT = 200
};

/* All that is kept of a value, which may be huge. */
typedef struct {
    Hash hash;
    char *literal;
} Cell;

typedef struct {
    Sample *sample; /* the comparison's */
    Hash key;
    uint64_t rows[SIDE_COUNT];
    bool seen[SIDE_COUNT];
    GArray *cells; /* of a different row, on the side that came first */
} Wanted;

struct Sampler {
    const GPtrArray *comparisons;
    GArray **wanted; /* for each comparison, Wanted */
    const Scanner *scanner;
};

static void difference_free(gpointer data)
{
    ColumnDifference *difference = data;
    g_free(difference->name);
    g_free(difference->source);
    g_free(difference->target);
    g_free(difference);
}

static void sample_free(gpointer data)
{
    Sample *sample = data;
    g_free(sample->key);
    g_ptr_array_unref(sample->columns);
    g_free(sample);
}

GPtrArray *samples_new(void)
{
    return g_ptr_array_new_with_free_func(sample_free);
}

static void cell_clear(gpointer data)
{
    g_free(((Cell *)data)->literal);
}

static void wanted_clear(gpointer data)
{
    g_clear_pointer(&((Wanted *)data)->cells, g_array_unref);
}

Sampler *sampler_new(const GPtrArray *comparisons)
{
    Sampler *sampler = g_new(Sampler, 1);
    *sampler = (Sampler){comparisons, g_new(GArray *, comparisons->len), NULL};
    for (unsigned i = 0; i < comparisons->len; i++) {
        sampler->wanted[i] = g_array_new(FALSE, FALSE, sizeof(Wanted));
        g_array_set_clear_func(sampler->wanted[i], wanted_clear);
    }
    return sampler;
}

void sampler_free(Sampler *sampler)
{
    for (unsigned i = 0; i < sampler->comparisons->len; i++)
        g_array_unref(sampler->wanted[i]);
    g_free(sampler->wanted);
    g_free(sampler);
}

void sampler_want(Sampler *sampler, unsigned comparison, DifferenceKind kind, Hash key,
                  const uint64_t rows[SIDE_COUNT])
{
    if (!sampler)
        return;
    GArray *list = sampler->wanted[comparison];
    unsigned count = 0;
    for (unsigned i = 0; i < list->len; i++) {
        const Wanted *other = &g_array_index(list, Wanted, i);
        if (other->sample->kind == kind &&
            (++count == SAMPLES_OF_A_KIND || hash_equal(other->key, key)))
            return;
    }
    Sample *sample = g_new(Sample, 1);
    *sample = (Sample){kind, NULL, g_ptr_array_new_with_free_func(difference_free)};
    g_ptr_array_add(((Comparison *)sampler->comparisons->pdata[comparison])->samples, sample);
    Wanted wanted = {.sample = sample, .key = key, .rows = {rows[SIDE_SOURCE], rows[SIDE_TARGET]}};
    g_array_append_val(list, wanted);
}

static bool lies_on(const Wanted *wanted, Side side)
{
    return wanted->sample->kind != (side == SIDE_SOURCE ? DIFFERENCE_EXTRA : DIFFERENCE_MISSING);
}

static bool wants(void *context, unsigned comparison, Side side)
{
    GArray *list = ((Sampler *)context)->wanted[comparison];
    for (unsigned i = 0; i < list->len; i++)
        if (lies_on(&g_array_index(list, Wanted, i), side))
            return true;
    return false;
}

static void compare_cells(const Sampler *sampler, Wanted *wanted, Side side, const Table *table,
                          const Value *row, const Table *shown, const Value *shown_row)
{
    GArray *cells = g_array_sized_new(FALSE, FALSE, sizeof(Cell), table->column_count);
    g_array_set_clear_func(cells, cell_clear);
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; i < table->column_count; i++) {
        g_string_truncate(text, 0);
        value_append_literal(text, shown->columns[i].kind, shown_row[i], LITERAL_LIMIT);
        Cell cell = {scanner_hash_value(sampler->scanner, table->columns[i].kind, row[i]),
                     g_utf8_make_valid(text->str, (gssize)text->len)};
        g_array_append_val(cells, cell);
    }
    if (!wanted->cells) {
        wanted->cells = cells;
        return;
    }
    const Cell *source = (Cell *)(side == SIDE_SOURCE ? cells : wanted->cells)->data;
    const Cell *target = (Cell *)(side == SIDE_TARGET ? cells : wanted->cells)->data;
    for (unsigned i = 0; i < table->column_count; i++) {
        if (hash_equal(source[i].hash, target[i].hash))
            continue;
        ColumnDifference *difference = g_new(ColumnDifference, 1);
        *difference = (ColumnDifference){g_strdup(table->columns[i].name),
                                         g_strdup(source[i].literal), g_strdup(target[i].literal)};
        g_ptr_array_add(wanted->sample->columns, difference);
    }
    g_array_unref(cells);
    wanted_clear(wanted);
}

static void describe(const Sampler *sampler, Wanted *wanted, Side side, const Table *table,
                     const Value *row)
{
    /* A misfit is shown as what it is, not as its column's kind. */
    g_autoptr(Table) shown = table_new(NULL, table->name, table->column_count);
    g_autofree Value *shown_row = g_memdup2(row, table->column_count * sizeof *row);
    for (unsigned i = 0; i < table->column_count; i++) {
        shown->columns[i] = table->columns[i];
        misfit_unwrap(&shown->columns[i].kind, &shown_row[i]);
        if (shown->columns[i].kind < KIND_BYTES && shown_row[i].size != NUMBER_SIZE)
            shown->columns[i].kind = KIND_TEXT;
    }
    shown->key_count = table->key_count;
    memcpy(shown->key, table->key, table->key_count * sizeof *table->key);

    if (!wanted->sample->key) {
        g_autoptr(GString) key = g_string_new(NULL);
        table_append_key(key, shown, shown_row);
        wanted->sample->key = g_utf8_make_valid(key->str, (gssize)key->len);
    }
    if (wanted->sample->kind == DIFFERENCE_DIFFERENT)
        compare_cells(sampler, wanted, side, table, row, shown, shown_row);
}

static bool visit(void *context, const ScanBatch *batch, GError **error G_GNUC_UNUSED)
{
    const Sampler *sampler = context;
    const Comparison *comparison = sampler->comparisons->pdata[batch->comparison];
    const Table *table = comparison->target ?: comparison->source;
    GArray *list = sampler->wanted[batch->comparison];
    Side side = batch->side;
    for (unsigned i = 0; i < list->len; i++) {
        Wanted *wanted = &g_array_index(list, Wanted, i);
        for (size_t j = 0; lies_on(wanted, side) && !wanted->seen[side] && j < batch->count; j++) {
            const RowDigest *digest = &batch->digests[j];
            if (digest->row.low == wanted->rows[side] && hash_equal(digest->key, wanted->key)) {
                wanted->seen[side] = true;
                describe(sampler, wanted, side, table, batch->values + j * table->column_count);
            }
        }
    }
    return true;
}

/* So that id = 9 comes before id = 10. */
static gint compare_samples(gconstpointer first, gconstpointer second)
{
    const Sample *a = *(Sample *const *)first, *b = *(Sample *const *)second;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : strverscmp(a->key, b->key);
}

bool sampler_run(Sampler *sampler, Scanner *scanner, GError **error)
{
    static const ScanPass pass = {wants, .visit = visit};
    sampler->scanner = scanner;
    if (!scanner_run(scanner, &pass, sampler, error))
        return false;
    for (unsigned i = 0; i < sampler->comparisons->len; i++) {
        Comparison *comparison = sampler->comparisons->pdata[i];
        if (comparison->failure)
            continue;
        for (unsigned j = 0; j < comparison->samples->len; j++) {
            if (!((Sample *)comparison->samples->pdata[j])->key) {
                error_set(error, ERROR_FAILED, "%s changed while it was being compared",
                          comparison->source->label);
                return error_hint(error, "run verify again once nothing is writing to it");
            }
        }
        g_ptr_array_sort(comparison->samples, compare_samples);
    }
    return true;
}
