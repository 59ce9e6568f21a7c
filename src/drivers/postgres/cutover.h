/* PostgreSQL at either end of a cutover. driver.h has the contracts. */
#pragma once

#include "drivers/postgres/schema_parts.h"

extern const CutoverOps pg_cutover_ops;

/* grants.c */
bool pg_read_grants(Connection *source, Handover *handover, GArray *grants, GError **error);
bool pg_grant(Connection *target, Handover *handover, const GArray *grants, GError **error);
