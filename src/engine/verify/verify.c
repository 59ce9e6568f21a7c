/* Rows are never lined up, so neither side's order or collation matters.
 *
 * The first pass adds each row's hash into a bucket chosen by its key, and subtracts the target's.
 * A sum, unlike XOR, counts twins. If every bucket ends at zero, the table is equal. Otherwise a
 * second pass collects the digests of the rows in the other buckets, and sorting them gives exact
 * counts. A third fetches the samples.
 *
 * Where the servers can do the first pass, the later ones read only the buckets that differ. The
 * rows in the others cancel out, so the counts are exact however a server chooses buckets. */
#include "engine/verify/verify.h"

#include "engine/verify/verify_fetch.h"
#include "engine/verify/verify_sample.h"
#include "engine/verify/verify_sort.h"

enum {
    ROWS_A_BUCKET = 16,
    ASSUMED_ROW_BYTES = 100,
    LEAST_BUCKETS = 16,
    MOST_BUCKETS = 32 * 1024,    /* of one table, so that they stay in the processor's cache */
    MOST_SERVER_BUCKETS = 2048,  /* each chunk sends them all */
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
    Buckets *in_servers; /* NULL if rows are hashed here */
    bool needs_sorting;
    RowDigest first_rows[SAMPLES_OF_A_KIND]; /* to serve as samples if a side is empty */
} Tally;

/* What the sorted suspects have shown of one key so far. */
typedef struct {
    Suspect last;
    int64_t balance; /* of the last row: copies on the source, less those on the target */
    uint64_t unmatched[SIDE_COUNT], rows[SIDE_COUNT], total[SIDE_COUNT];
} KeyGroup;

typedef struct {
    const GPtrArray *comparisons;
    Tally *tallies;
    Arena *arena;
    Sorter *sorter;
    Sampler *sampler;
    Fetcher *fetcher;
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
    g_clear_error(&comparison->failure);
    g_free(comparison);
}

GPtrArray *comparisons_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)comparison_free);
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

static Tally *tallies_new(Scanner *scanner, Arena *arena)
{
    const GPtrArray *comparisons = scanner_comparisons(scanner);
    uint64_t total = 0;
    for (unsigned i = 0; i < comparisons->len; i++)
        total += buckets_wanted(comparisons->pdata[i]);
    Tally *tallies = arena_new(arena, Tally, comparisons->len);
    for (unsigned i = 0; i < comparisons->len; i++) {
        uint64_t wanted = buckets_wanted(comparisons->pdata[i]);
        uint32_t count = MAX(wanted * BUCKET_BUDGET / MAX(total, BUCKET_BUDGET), LEAST_BUCKETS);
        Buckets *in_servers = scanner_buckets(scanner, i);
        if (in_servers) {
            count = MIN(1U << (g_bit_storage(count) - 1), MOST_SERVER_BUCKETS);
            *in_servers = (Buckets){.count = count, .seed = g_random_int()};
        }
        tallies[i] = (Tally){arena_new(arena, Bucket, count), count, .in_servers = in_servers};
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

static void count_rows(Comparison *comparison, Side side, uint64_t rows, uint64_t bytes)
{
    *(side == SIDE_SOURCE ? &comparison->source_rows : &comparison->target_rows) += rows;
    TableProgress *table = comparison->progress;
    if (side != SIDE_SOURCE || !table)
        return;
    table->rows += rows;
    table->bytes += bytes;
    table->state = table->rows >= table->expected_rows ? TABLE_LOADED : TABLE_LOADING;
}

static void add_sums(void *context, unsigned comparison, Side side, const BucketSum *sums,
                     uint64_t bytes)
{
    Verification *verification = context;
    Tally *tally = &verification->tallies[comparison];
    int64_t sign = side == SIDE_SOURCE ? 1 : -1;
    uint64_t rows = 0;
    for (uint32_t i = 0; i < tally->bucket_count; i++) {
        tally->buckets[i].sum.low += (uint64_t)sign * sums[i].sum;
        tally->buckets[i].count += sign * (int64_t)sums[i].rows;
        rows += sums[i].rows;
    }
    count_rows(verification->comparisons->pdata[comparison], side, rows, bytes);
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
    count_rows(comparison, batch->side, batch->count, batch->bytes);
    return true;
}

static void find_differing_buckets(Tally *tally, Arena *arena)
{
    size_t size = tally->bucket_count / 8 + 1;
    uint8_t *wanted = memset(arena_alloc(arena, size), 0, size);
    uint32_t count = 0;
    for (uint32_t i = 0; i < tally->bucket_count; i++) {
        bool differs = bucket_differs(&tally->buckets[i]);
        wanted[i / 8] |= differs << i % 8;
        count += differs;
    }
    tally->needs_sorting = count != 0;
    if (tally->in_servers && count < tally->bucket_count)
        tally->in_servers->wanted = wanted;
}

/* Settles a table after the first pass, or marks it for the second. */
static void judge(Verification *verification, unsigned index)
{
    Comparison *comparison = verification->comparisons->pdata[index];
    Tally *tally = &verification->tallies[index];
    if (comparison->failure)
        return;
    if (comparison->source_rows && !comparison->target_rows)
        fetcher_want_all(verification->fetcher, index);
    if (tally->in_servers ||
        (comparison->target_rows && (comparison->source_rows || verification->fetcher))) {
        find_differing_buckets(tally, verification->arena);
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
        if ((tally->in_servers || bucket_differs(bucket_of(tally, digest))) &&
            !sorter_add(verification->sorter, &suspect, error))
            return false;
    }
    return true;
}

static void close_row(Verification *verification)
{
    KeyGroup *group = &verification->group;
    if (!group->balance)
        return;
    Side side = group->balance > 0 ? SIDE_SOURCE : SIDE_TARGET;
    group->unmatched[side] += ABS(group->balance);
    group->rows[side] = group->last.row;
    fetcher_want(verification->fetcher, &group->last, group->balance);
    group->balance = 0;
}

/* A table that lockstep did not make may hold a key more than once. */
static bool close_key(Verification *verification, GError **error)
{
    KeyGroup *group = &verification->group;
    close_row(verification);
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
    bool ok = fetcher_end_key(verification->fetcher, group->total, error);
    *group = (KeyGroup){0};
    return ok;
}

static bool take_suspect(void *context, const Suspect *suspect, GError **error)
{
    Verification *verification = context;
    KeyGroup *group = &verification->group;
    bool same_key =
        suspect->comparison == group->last.comparison && hash_equal(suspect->key, group->last.key);
    if (!same_key && !close_key(verification, error))
        return false;
    if (suspect->row != group->last.row)
        close_row(verification);
    group->last = *suspect;
    group->balance += suspect->side == SIDE_SOURCE ? 1 : -1;
    group->total[suspect->side]++;
    return true;
}

static bool count_differences(Verification *verification, Scanner *scanner, GError **error)
{
    static const ScanPass pass = {wants_unsettled, .visit = collect};
    g_autoptr(Sorter) sorter = verification->sorter = sorter_new(SORT_CAPACITY);
    return scanner_run(scanner, &pass, verification, error) &&
           sorter_drain(sorter, take_suspect, verification, scanner_stop(scanner), error) &&
           close_key(verification, error);
}

bool verify_run(Scanner *scanner, RowTaker *taker, bool with_samples, GError **error)
{
    static const ScanPass first_pass = {wants_all, .visit = add_up, .visit_sums = add_sums};
    const GPtrArray *comparisons = scanner_comparisons(scanner);
    g_auto(Arena) arena = {0};
    g_autoptr(Sampler) sampler = with_samples ? sampler_new(comparisons) : NULL;
    g_autoptr(Fetcher) fetcher = taker ? fetcher_new(scanner, taker) : NULL;
    Verification verification = {comparisons, tallies_new(scanner, &arena), &arena,
                                 .sampler = sampler, .fetcher = fetcher};
    if (!scanner_run(scanner, &first_pass, &verification, error))
        return false;
    bool unsettled = false;
    for (unsigned i = 0; i < comparisons->len; i++) {
        judge(&verification, i);
        unsettled |= verification.tallies[i].needs_sorting;
    }
    return (!unsettled || count_differences(&verification, scanner, error)) &&
           (!fetcher || fetcher_run(fetcher, error)) &&
           (!sampler || sampler_run(sampler, scanner, error));
}
