/* Folds a run of changes to their net effect, as a few sets for each table. Applying the sets in
 * order leaves what applying the changes in order would, provided that the tables do not constrain
 * each other. It may fail on a unique value that moved between rows. */
#pragma once

#include "drivers/driver.h"

typedef struct {
    bool ordered; /* nothing folds: a set for each change */
    /* The target may hold rows that it should not. A row that is inserted and deleted again is
     * still written, so that the sets fail wherever the changes would find a duplicate. */
    bool wary;
    /* Nothing on the target acts on a delete, so an update of a whole row may become a delete and
     * an insert. That is cheaper for many rows of a very wide table. */
    bool may_reinsert;
    /* With that: the interned labels of tables whose unique values move between rows. They are
     * always written so, and then no two rows hold one value on the way. */
    GHashTable *tangled;
} FoldRules;

/* Appends to a GArray of ChangeSet. The changes' tables are the target's. The sets point into the
 * changes and `arena`. */
void fold_changes(const Change *changes, size_t count, FoldRules rules, Arena *arena, GArray *sets);
/* The same with `ordered`. */
void fold_nothing(const Change *changes, size_t count, Arena *arena, GArray *sets);
