/* Brings rows that were logged under an earlier definition of a table up to its route's. */
#pragma once

#include "model/route.h"

typedef struct Upgrade Upgrade;

/* True if the route's table had the definition's name at `csn`. Lowers `until` to the last CSN for
 * which this answer, and that of upgrade_new, still hold. */
bool upgrade_concerns(const Route *route, const Table *definition, Csn csn, Csn *until);

/* Sets `upgrade`, to NULL if the rows need none. False if the route's revisions do not explain the
 * definition, or leave in doubt which column is which. */
bool upgrade_new(const Route *route, const Table *definition, Csn csn, Upgrade **upgrade);
void upgrade_free(Upgrade *upgrade);
/* Where the definition has that column of the route, or -1. */
int upgrade_origin(const Upgrade *upgrade, unsigned column);

/* False for a cascade that finds its rows by a column that is gone. */
bool upgrade_change(const Upgrade *upgrade, Change *change, Arena *arena);
