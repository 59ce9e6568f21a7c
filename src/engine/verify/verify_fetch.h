/* Fetches every differing row, known only by its hashes, in passes of a bounded size. */
#pragma once

#include "engine/verify/verify_sort.h"

struct RowTaker {
    bool (*wants)(RowTaker *taker, unsigned comparison);
    /* Gets that row of the batch, once for each copy that the other side lacks, from any thread but
     * one call at a time. A different row comes from both sides. Where a side holds a key twice,
     * its rows are only missing or extra, and `shared` says that the target does. */
    bool (*take)(RowTaker *taker, const ScanBatch *batch, size_t row, DifferenceKind kind,
                 bool shared, GError **error);
};

typedef struct Fetcher Fetcher;

Fetcher *fetcher_new(Scanner *scanner, RowTaker *taker);
void fetcher_free(Fetcher *fetcher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fetcher, fetcher_free)

/* These three do nothing with a NULL fetcher. */
/* Asks for all the source's rows of a table. */
void fetcher_want_all(Fetcher *fetcher, unsigned comparison);
/* Asks for a row of which the source has `balance` more copies than the target, in sorted order. */
void fetcher_want(Fetcher *fetcher, const Suspect *row, int64_t balance);
/* Follows the rows of one key, of which each side has `total`. It may run a pass. */
bool fetcher_end_key(Fetcher *fetcher, const uint64_t total[SIDE_COUNT], GError **error);

/* Fetches the rest. */
bool fetcher_run(Fetcher *fetcher, GError **error);
