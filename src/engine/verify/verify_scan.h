/* Passes over the tables of a comparison: both databases at once, each under one snapshot, with
 * every row hashed. */
#pragma once

#include "engine/verify/verify.h"

typedef enum {
    SIDE_SOURCE,
    SIDE_TARGET,
    SIDE_COUNT
} Side;

typedef struct {
    uint64_t high, low;
} Hash;

/* A keyless row is its own key. */
typedef struct {
    Hash key, row;
} RowDigest;

typedef struct {
    unsigned comparison;
    Side side;
    const Value *values; /* as a RowSink gets them; the source's are adapted */
    const RowDigest *digests;
    size_t count, bytes;
    const GArray *bad;      /* BadValue */
    const Value *unadapted; /* the rows that those point into */
} ScanBatch;

typedef struct {
    bool (*wants)(void *context, unsigned comparison, Side side);
    /* Called for one batch at a time, from any thread. */
    bool (*visit)(void *context, const ScanBatch *batch, GError **error);
    bool without_digests;
    /* If set, it gets sums in place of rows, for the tables that have buckets. */
    void (*visit_sums)(void *context, unsigned comparison, Side side, const BucketSum *sums,
                       uint64_t bytes);
} ScanPass;

/* For an array of Comparison, read with up to `jobs` connections a side. */
Scanner *scanner_new(const GPtrArray *comparisons, unsigned jobs, Stop *stop);
/* Connects to one side and takes its snapshot. With `cut`, that is a pipeline's source, which
 * `like` is open to, and ERROR_RETRY says that it gave none within `patience` seconds. */
bool scanner_begin(Scanner *scanner, Side side, const Endpoint *endpoint, const Connection *like,
                   Csn *cut, double patience, GError **error);
/* Both of those, for databases at rest. With a NULL `target`, a table that cannot be read fails
 * the whole pass. */
Scanner *scanner_open(const Endpoint *source, const Endpoint *target, const GPtrArray *comparisons,
                      unsigned jobs, Stop *stop, GError **error);
void scanner_free(Scanner *scanner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scanner, scanner_free)

const GPtrArray *scanner_comparisons(const Scanner *scanner);
const Stop *scanner_stop(const Scanner *scanner);
/* NULL unless the servers can sum that table. Set `count` before a pass that takes sums. Once
 * `wanted` is set, passes read only those buckets. */
Buckets *scanner_buckets(Scanner *scanner, unsigned comparison);

/* It passes over the comparisons that have failed. */
bool scanner_run(Scanner *scanner, const ScanPass *pass, void *context, GError **error);
/* The hash of one value, as it counts in a row's. */
Hash scanner_hash_value(const Scanner *scanner, ValueKind kind, Value value);

static inline bool hash_equal(Hash a, Hash b)
{
    return a.high == b.high && a.low == b.low;
}
