/* Fetches a few differing rows, known only by their hashes, and describes them. */
#pragma once

#include "engine/verify/verify_scan.h"

typedef struct Sampler Sampler;

Sampler *sampler_new(const GPtrArray *comparisons);
void sampler_free(Sampler *sampler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sampler, sampler_free)

/* Asks for a sample, unless there are enough of its kind or no sampler. `rows` has the low half of
 * the row's hash on each side that holds it. */
void sampler_want(Sampler *sampler, unsigned comparison, DifferenceKind kind, Hash key,
                  const uint64_t rows[SIDE_COUNT]);
/* Reads the tables that need it, and fills in the comparisons' samples. */
bool sampler_run(Sampler *sampler, Scanner *scanner, GError **error);

/* An array that owns its samples. */
GPtrArray *samples_new(void);

enum {
    SAMPLES_OF_A_KIND = 5
};
