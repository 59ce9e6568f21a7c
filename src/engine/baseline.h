/* The baseline: what a job knows of each table that it routes, by the table's id. */
#pragma once

#include "drivers/driver.h"

typedef struct {
    uint64_t id;
    const char *label; /* interned */
    char *fingerprint;
    uint64_t mapping; /* a hash of what the plan makes of it */

    /* As in Route. */
    unsigned number;
    Csn valid_from;
    IfExists if_exists;
    unsigned edition;
    GPtrArray *revisions, *voided;
    Csn reshaped_at; /* as followed_reshaped_at, for the revisions that it no longer has */
} Followed;

/* It owns its entries. */
GHashTable *baseline_new(void);
GHashTable *baseline_copy(GHashTable *baseline);
/* Adds a copy. */
Followed *baseline_add(GHashTable *baseline, const Followed *followed);
/* Adds the route's table as it is now, with no history. */
Followed *baseline_add_route(GHashTable *baseline, const Route *route, const char *fingerprint,
                             unsigned number);
Followed *baseline_find(GHashTable *baseline, uint64_t id);
/* The CSN by which the table had its present name, columns and partitions; 0 if it always did. */
Csn followed_reshaped_at(const Followed *followed);
uint64_t baseline_mapping(const Route *route);

/* An array of Fingerprint, by id. It borrows them. */
GHashTable *fingerprints_index(const GPtrArray *fingerprints);
/* NULL if the table is as it was, or differs harmlessly; otherwise what changed. `now` may be NULL.
 */
const char *followed_change(const Followed *followed, const Fingerprint *now, const SourceOps *ops);
