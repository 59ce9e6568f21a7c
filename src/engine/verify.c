/* Rows are never lined up, so neither side's order or collation matters.
 *
 * The first pass adds each row's hash into a bucket chosen by its key, and subtracts the target's.
 * A sum, unlike XOR, counts twins. If every bucket ends at zero, the table is equal. Otherwise a
 * second pass collects the digests of the rows in the other buckets, and sorting them gives exact
 * counts. A third fetches the samples. */
#include "engine/verify.h"

#include "engine/verify_sample.h"
#include "engine/verify_sort.h"

enum {
    ROWS_A_BUCKET = 16,
    ASSUMED_ROW_BYTES = 100,
    LEAST_BUCKETS = 16,
    MOST_BUCKETS = 32 * 1024,    /* of one table, so that they stay in the processor's cache */
    BUCKET_BUDGET = 512 * 1024,  /* of all tables: 12 MB */
    SORT_CAPACITY = 1024 * 1024, /* 32 MB */
};

typedef struct {
    Hash sum;
    int64_t count;
} Bucket;

typedef struct {
    Bucket *buckets;
    uint32_t bucket_count;
    bool needs_sorting;
    RowDigest first_rows[SAMPLES_OF_A_KIND]; /* to serve as samples if a side is empty */
} Tally;

/* What the sorted suspects have shown of one key so far. */
typedef struct {
    Suspect last;
    int64_t balance; /* of the last row: copies on the source, less those on the target */
    uint64_t unmatched[SIDE_COUNT], rows[SIDE_COUNT];
} KeyGroup;

typedef struct {
    GPtrArray *comparisons;
    Tally *tallies;
    VerifyProgress progress;
    void *context;
    Sorter *sorter;
    Sampler *sampler;
    KeyGroup group;
} Verification;

Comparison *comparison_new(const Table *source, const Table *target)
{
    Comparison *comparison = g_new(Comparison, 1);
    *comparison = (Comparison){.source = table_ref(source),
                               .target = target ? table_ref(target) : NULL,
                               .samples = samples_new()};
    return comparison;
}

void comparison_free(Comparison *comparison)
{
    table_unref(comparison->source);
    table_unref(comparison->target);
    g_ptr_array_unref(comparison->samples);
    adapter_free(comparison->adapter);
    g_free(comparison);
}

bool comparison_equal(const Comparison *comparison)
{
    return comparison->target && !comparison->missing && !comparison->extra &&
           !comparison->different;
}

/* A poor estimate only makes the second pass collect more. */
static uint64_t buckets_wanted(const Comparison *comparison)
{
    const Table *source = comparison->source, *target = comparison->target;
    uint64_t rows = MAX(source->rows, source->bytes / ASSUMED_ROW_BYTES);
    return target ? MIN(MAX(rows, target->rows) / ROWS_A_BUCKET, MOST_BUCKETS) : 0;
}

static Tally *tallies_new(const GPtrArray *comparisons, Arena *arena)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < comparisons->len; i++)
        total += buckets_wanted(comparisons->pdata[i]);
    Tally *tallies = arena_new(arena, Tally, comparisons->len);
    for (unsigned i = 0; i < comparisons->len; i++) {
        uint64_t wanted = buckets_wanted(comparisons->pdata[i]);
        uint32_t count = MAX(wanted * BUCKET_BUDGET / MAX(total, BUCKET_BUDGET), LEAST_BUCKETS);
        tallies[i] = (Tally){.buckets = arena_new(arena, Bucket, count), .bucket_count = count};
        memset(tallies[i].buckets, 0, count * sizeof(Bucket));
    }
    return tallies;
}

static Bucket *bucket_of(const Tally *tally, const RowDigest *digest)
{
    return &tally->buckets[(digest->key.high >> 32) * tally->bucket_count >> 32];
}

static bool bucket_differs(const Bucket *bucket)
{
    return bucket->count || bucket->sum.high || bucket->sum.low;
}

static bool wants_all(void *context G_GNUC_UNUSED, unsigned comparison G_GNUC_UNUSED,
                      Side side G_GNUC_UNUSED)
{
    return true;
}

static bool add_up(void *context, const ScanBatch *batch, GError **error G_GNUC_UNUSED)
{
    Verification *verification = context;
    Comparison *comparison = verification->comparisons->pdata[batch->comparison];
    Tally *tally = &verification->tallies[batch->comparison];
    bool source = batch->side == SIDE_SOURCE;
    uint64_t seen = comparison->source_rows + comparison->target_rows;
    for (size_t i = 0; i < batch->count && seen + i < SAMPLES_OF_A_KIND; i++)
        tally->first_rows[seen + i] = batch->digests[i];

    int64_t sign = source ? 1 : -1;
    for (size_t i = 0; i < batch->count; i++) {
        Bucket *bucket = bucket_of(tally, &batch->digests[i]);
        bucket->sum.high += (uint64_t)sign * batch->digests[i].row.high;
        bucket->sum.low += (uint64_t)sign * batch->digests[i].row.low;
        bucket->count += sign;
    }
    *(source ? &comparison->source_rows : &comparison->target_rows) += batch->count;
    if (source && verification->progress)
        verification->progress(verification->context, batch->comparison, batch->count,
                               batch->bytes);
    return true;
}

/* Settles a table after the first pass, or marks it for the second. */
static void judge(Verification *verification, unsigned index)
{
    Comparison *comparison = verification->comparisons->pdata[index];
    Tally *tally = &verification->tallies[index];
    if (comparison->source_rows && comparison->target_rows) {
        for (uint32_t i = 0; i < tally->bucket_count; i++)
            tally->needs_sorting |= bucket_differs(&tally->buckets[i]);
        return;
    }
    comparison->missing = comparison->source_rows;
    comparison->extra = comparison->target_rows;
    for (size_t i = 0; i < MIN(comparison->missing + comparison->extra, SAMPLES_OF_A_KIND); i++) {
        const RowDigest *digest = &tally->first_rows[i];
        sampler_want(verification->sampler, index,
                     comparison->missing ? DIFFERENCE_MISSING : DIFFERENCE_EXTRA, digest->key,
                     (uint64_t[]){digest->row.low, digest->row.low});
    }
}

static bool wants_unsettled(void *context, unsigned comparison, Side side G_GNUC_UNUSED)
{
    return ((Verification *)context)->tallies[comparison].needs_sorting;
}

static bool collect(void *context, const ScanBatch *batch, GError **error)
{
    Verification *verification = context;
    const Tally *tally = &verification->tallies[batch->comparison];
    for (size_t i = 0; i < batch->count; i++) {
        const RowDigest *digest = &batch->digests[i];
        Suspect suspect = {batch->comparison, batch->side, digest->key, digest->row.low};
        if (bucket_differs(bucket_of(tally, digest)) &&
            !sorter_add(verification->sorter, &suspect, error))
            return false;
    }
    return true;
}

static void close_row(KeyGroup *group)
{
    if (!group->balance)
        return;
    Side side = group->balance > 0 ? SIDE_SOURCE : SIDE_TARGET;
    group->unmatched[side] += ABS(group->balance);
    group->rows[side] = group->last.row;
    group->balance = 0;
}

/* A table that lockstep did not make may hold a key more than once. */
static void close_key(Verification *verification)
{
    KeyGroup *group = &verification->group;
    close_row(group);
    Comparison *comparison = verification->comparisons->pdata[group->last.comparison];
    uint64_t different = MIN(group->unmatched[SIDE_SOURCE], group->unmatched[SIDE_TARGET]);
    uint64_t counts[] = {[DIFFERENCE_MISSING] = group->unmatched[SIDE_SOURCE] - different,
                         [DIFFERENCE_EXTRA] = group->unmatched[SIDE_TARGET] - different,
                         [DIFFERENCE_DIFFERENT] = different};
    comparison->missing += counts[DIFFERENCE_MISSING];
    comparison->extra += counts[DIFFERENCE_EXTRA];
    comparison->different += different;
    for (DifferenceKind kind = 0; kind < G_N_ELEMENTS(counts); kind++)
        if (counts[kind])
            sampler_want(verification->sampler, group->last.comparison, kind, group->last.key,
                         group->rows);
    *group = (KeyGroup){0};
}

static void take_suspect(void *context, const Suspect *suspect)
{
    Verification *verification = context;
    KeyGroup *group = &verification->group;
    if (suspect->comparison != group->last.comparison || !hash_equal(suspect->key, group->last.key))
        close_key(verification);
    else if (suspect->row != group->last.row)
        close_row(group);
    group->last = *suspect;
    group->balance += suspect->side == SIDE_SOURCE ? 1 : -1;
}

static bool count_differences(Verification *verification, Scanner *scanner, Stop *stop,
                              GError **error)
{
    static const ScanPass pass = {wants_unsettled, .visit = collect};
    g_autoptr(Sorter) sorter = verification->sorter = sorter_new(SORT_CAPACITY);
    if (!scanner_run(scanner, &pass, verification, error) ||
        !sorter_drain(sorter, take_suspect, verification, stop, error))
        return false;
    close_key(verification);
    return true;
}

bool verify_run(const Endpoint *source, const Endpoint *target, GPtrArray *comparisons,
                unsigned jobs, VerifyProgress progress, void *context, Stop *stop, GError **error)
{
    static const ScanPass first_pass = {wants_all, .visit = add_up};
    for (unsigned i = 0; i < comparisons->len; i++) {
        Comparison *comparison = comparisons->pdata[i];
        g_ptr_array_set_size(comparison->samples, 0);
        *comparison = (Comparison){comparison->source, comparison->target, comparison->adapter,
                                   .samples = comparison->samples};
    }
    g_autoptr(Scanner) scanner = scanner_open(source, target, comparisons, jobs, stop, error);
    if (!scanner)
        return false;
    g_auto(Arena) arena = {0};
    g_autoptr(Sampler) sampler = sampler_new(comparisons);
    Verification verification = {.comparisons = comparisons,
                                 .tallies = tallies_new(comparisons, &arena),
                                 .progress = progress,
                                 .context = context,
                                 .sampler = sampler};
    if (!scanner_run(scanner, &first_pass, &verification, error))
        return false;
    bool unsettled = false;
    for (unsigned i = 0; i < comparisons->len; i++) {
        judge(&verification, i);
        unsettled |= verification.tallies[i].needs_sorting;
    }
    return (!unsettled || count_differences(&verification, scanner, stop, error)) &&
           sampler_run(sampler, scanner, error);
}
