/* A pile gathers changes of one kind to one table, which may be applied in any order, and turns
 * them into sets: in key order, and updates by the columns that they have. */
#pragma once

#include "drivers/driver.h"

/* Start it zeroed. */
typedef struct {
    GArray *items;
} Pile;

/* It borrows the change, and so do the sets. */
void pile_add(Pile *pile, const Change *change);
/* Appends to a GArray of ChangeSet, and empties the pile. A keyless table's rows keep their order.
 */
void pile_emit(Pile *pile, Arena *arena, GArray *sets);
void pile_clear(Pile *pile);
