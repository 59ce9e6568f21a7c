/* What convert.c and types.c offer each other. */
#pragma once

#include "drivers/postgres/parts.h"
#include "model/convert.h"

/* The type of a column that will get an enum type of its own. */
#define PG_NEW_ENUM "anyenum"

/* As in Dialect. */
void pg_choose_types(const Table *table, const char **types);
bool pg_describe_type(Column *column);
