/* Passes over the tables of a comparison: both databases at once, each under one snapshot, with
 * every row hashed. */
#pragma once

#include "engine/verify.h"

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
    const GArray *bad; /* BadValue */
} ScanBatch;

typedef struct {
    bool (*wants)(void *context, unsigned comparison, Side side);
    /* Called for one batch at a time, from any thread. */
    bool (*visit)(void *context, const ScanBatch *batch, GError **error);
    bool without_digests;
} ScanPass;

typedef struct Scanner Scanner;

/* Connects to both sides and takes their snapshots. `target` may be NULL. */
Scanner *scanner_open(const Endpoint *source, const Endpoint *target, const GPtrArray *comparisons,
                      unsigned jobs, Stop *stop, GError **error);
void scanner_free(Scanner *scanner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scanner, scanner_free)

bool scanner_run(Scanner *scanner, const ScanPass *pass, void *context, GError **error);
/* The hash of one value, as it counts in a row's. */
Hash scanner_hash_value(const Scanner *scanner, ValueKind kind, Value value);

static inline bool hash_equal(Hash a, Hash b)
{
    return a.high == b.high && a.low == b.low;
}
