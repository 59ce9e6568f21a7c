/* Sorts the digests of rows that may differ. What does not fit in memory goes, as sorted runs, to
 * a nameless temporary file, so the time stays in proportion however many rows differ. */
#pragma once

#include "engine/verify/verify_scan.h"

/* Sorted by comparison, key and row. */
typedef struct {
    uint32_t comparison;
    Side side;
    Hash key;
    uint64_t row; /* half its hash, which only has to tell apart rows of one key */
} Suspect;

typedef struct Sorter Sorter;

/* Keeps at most `capacity` suspects in memory. */
Sorter *sorter_new(size_t capacity);
void sorter_free(Sorter *sorter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sorter, sorter_free)

bool sorter_add(Sorter *sorter, const Suspect *suspect, GError **error);
typedef bool (*SuspectTaker)(void *context, const Suspect *suspect, GError **error);
/* Calls `take` with each suspect in order. Call it once. */
bool sorter_drain(Sorter *sorter, SuspectTaker take, void *context, const Stop *stop,
                  GError **error);
