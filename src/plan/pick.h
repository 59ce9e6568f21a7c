/* The one table that a user means by a name. */
#pragma once

#include "model/table.h"
#include "plan/pattern.h"

/* Among those that the pattern matches: the default schema's, and then the one in that very case.
 * Fails if that leaves none, or several. */
const Table *pick_table(const Pattern *pattern, const Catalog *catalog, const char *default_schema,
                        GError **error);
