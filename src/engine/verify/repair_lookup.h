/* Notes where a table's differing rows are, so that a repair need read only those again. */
#pragma once

#include "engine/verify/verify_fetch.h"

typedef struct Locator Locator;

Locator *locator_new(const GPtrArray *comparisons);
void locator_free(Locator *locator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Locator, locator_free)

RowTaker *locator_taker(Locator *locator);
/* After verify_run: a new reference to the values that the differing rows have in the table's
 * locator_column, for a Lookup. NULL if they are too many, or not sure to be found that way. */
GHashTable *locator_values(const Locator *locator, unsigned comparison);

/* A column by which both sides find the same rows, of the key if there is one; or -1. */
int locator_column(const Comparison *comparison);
/* Whether a row, in the target's form, is truly one of the lookup's. */
bool lookup_covers(const Lookup *lookup, const Table *table, const Value *row);
