/* Explains why a pattern matched nothing, and what may have been meant. Both return false. */
#pragma once

#include "model/route.h"
#include "plan/pattern.h"

bool fail_on_unmatched_table(const Pattern *pattern, const Catalog *catalog, GError **error);
/* `tables` is the pattern of the tables that should have had the column. */
bool fail_on_unmatched_column(const Pattern *tables, const Pattern *column, const Catalog *catalog,
                              const GPtrArray *routes, GError **error);
