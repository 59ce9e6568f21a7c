#include "engine/verify/survey.h"

#include "engine/adapt/adapt_schema.h"
#include "engine/verify/verify_scan.h"

enum {
    SAMPLE_COUNT = 3,
    KEYLESS_COLUMNS = 3 /* read to show which row it is */
};

typedef struct {
    GPtrArray *comparisons;
    GPtrArray *progress; /* the TableProgress of each */
    GPtrArray *findings;
    GHashTable *by_column;
} Survey;

static void finding_free(gpointer data)
{
    Finding *finding = data;
    table_unref((Table *)finding->table);
    g_ptr_array_unref(finding->samples);
    g_free(finding->advice);
    g_free(finding);
}

/* NULL if the target holds every value. */
static Comparison *plan_table(const Job *job, const Route *route)
{
    const Table *selected = route->selected;
    g_autofree unsigned *read = g_new(unsigned, selected->column_count + 1);
    g_autofree Column *targets = g_new(Column, selected->column_count + 1);
    unsigned count = 0;
    bool doubtful = false;
    for (unsigned i = 0; i < selected->column_count; i++) {
        const Column *source = &selected->columns[i];
        if (source->generated)
            continue;
        if (!adapt_foresee_column(job, route, i, &targets[count]))
            return NULL;
        bool needed =
            adapter_may_refuse(job->source_driver, job->target_driver, source, &targets[count]);
        doubtful |= needed;
        if (needed || (selected->key_count ? table_is_key(selected, i) : i < KEYLESS_COLUMNS))
            read[count++] = i;
    }
    if (!doubtful)
        return NULL;
    g_autoptr(Table) source = table_project(selected, read, count);
    g_autoptr(Table) target = table_project(selected, read, count);
    memcpy(target->columns, targets, count * sizeof *targets);
    Comparison *comparison = comparison_new(source, target);
    comparison->adapter = adapter_new(job->source_driver, job->target_driver, source, target);
    return comparison;
}

static void note_value(Survey *survey, const Comparison *comparison, const BadValue *bad)
{
    const Column *column = &comparison->source->columns[bad->column];
    Finding *finding = g_hash_table_lookup(survey->by_column, column);
    if (!finding) {
        finding = g_new(Finding, 1);
        *finding =
            (Finding){table_ref(comparison->source), column,
                      comparison->target->columns[bad->column].type, .samples = strings_new()};
        g_hash_table_insert(survey->by_column, (Column *)column, finding);
        g_ptr_array_add(survey->findings, finding);
    }
    bool stops = bad_value_stops(bad);
    if (stops && !finding->stopping) {
        g_ptr_array_set_size(finding->samples, 0);
        finding->advice = adapter_advice(comparison->adapter, bad, false);
    }
    ++*(stops ? &finding->stopping : &finding->coerced);
    if (finding->samples->len < SAMPLE_COUNT && stops == (finding->stopping != 0)) {
        GString *sample = g_string_new(NULL);
        adapter_describe_sample(comparison->adapter, bad, sample);
        g_ptr_array_add(finding->samples, g_string_free(sample, FALSE));
    }
}

static bool wants_source(void *context G_GNUC_UNUSED, unsigned comparison G_GNUC_UNUSED, Side side)
{
    return side == SIDE_SOURCE;
}

static bool visit(void *context, const ScanBatch *batch, GError **error G_GNUC_UNUSED)
{
    Survey *survey = context;
    for (unsigned i = 0; i < batch->bad->len; i++)
        note_value(survey, survey->comparisons->pdata[batch->comparison],
                   &g_array_index(batch->bad, BadValue, i));
    TableProgress *table = survey->progress->pdata[batch->comparison];
    table->rows += batch->count;
    table->bytes += batch->bytes;
    table->state = table->rows >= table->expected_rows ? TABLE_LOADED : TABLE_LOADING;
    return true;
}

static gint in_catalog_order(gconstpointer first, gconstpointer second)
{
    const Finding *a = *(Finding *const *)first, *b = *(Finding *const *)second;
    return a->table != b->table ? strcmp(a->table->label, b->table->label)
                                : (int)(a->column - b->column);
}

GPtrArray *survey_run(Job *job, GError **error)
{
    static const ScanPass pass = {wants_source, visit, .without_digests = true};
    g_autoptr(GPtrArray) comparisons = comparisons_new();
    g_autoptr(GPtrArray) findings = g_ptr_array_new_with_free_func(finding_free);
    g_autoptr(GPtrArray) progress = g_ptr_array_new();
    g_autoptr(GHashTable) by_column = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        Comparison *comparison = route->source ? plan_table(job, route) : NULL;
        if (comparison) {
            g_ptr_array_add(comparisons, comparison);
            g_ptr_array_add(progress, route->progress);
        } else {
            route->progress->state = TABLE_LOADED;
        }
    }
    Survey survey = {comparisons, progress, findings, by_column};
    g_autoptr(Scanner) scanner =
        scanner_open(job->source, NULL, comparisons, job->options.jobs, job->stop, error);
    if (!scanner || !scanner_run(scanner, &pass, &survey, error))
        return NULL;
    g_ptr_array_sort(findings, in_catalog_order);
    return g_steal_pointer(&findings);
}
