/* What convert.c and convert_types.c offer each other. */
#pragma once

#include "drivers/postgres/parts.h"
#include "model/convert.h"

#define PG_NAME_LIMIT 63
/* The type of a column that will get an enum type of its own. */
#define PG_NEW_ENUM "anyenum"

/* As in Dialect. */
void pg_choose_types(const Table *table, const char **types);
bool pg_describe_type(Column *column);
