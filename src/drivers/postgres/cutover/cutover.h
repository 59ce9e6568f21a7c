/* PostgreSQL at either end of a cutover. driver.h has the contracts. */
#pragma once

#include "drivers/postgres/schema/schema.h"

extern const CutoverOps pg_cutover_ops;

/* renew.c */
/* Before all other chores: a column's own sequence takes the name that it has on the source. */
void pg_add_sequence_renames(Handover *handover);
/* Returns whether the step is changed, and of a kind that can be made again. */
bool pg_add_renewal(Handover *handover, const Step *step);
/* After all other chores: defaults follow a sequence that was renamed or moved. */
void pg_add_counter_defaults(Handover *handover);

/* grants.c */
bool pg_read_grants(Connection *source, Handover *handover, GArray *grants, GError **error);
bool pg_grant(Connection *target, Handover *handover, const GArray *grants, GError **error);
