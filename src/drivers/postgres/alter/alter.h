/* What this folder's files offer each other, and the driver. */
#pragma once

#include "drivers/postgres/session/connection.h"

extern const AlterOps pg_alter_ops;

/* Runs statements that change a column of a table, whose name is SQL. Views that cannot be kept are
 * appended to `not_carried`. */
bool pg_run_without_views(PgConnection *pg, const char *table, const char *column, const char *sql,
                          GPtrArray *not_carried, GError **error);

/* Adds those of the labels that the enum type lacks, each after the one before it. */
bool pg_add_labels(PgConnection *pg, const char *type, const char *const *labels, GError **error);

/* An enum that has made way for a new one has this and its OID after its name. */
#define PG_RETIRED "_lockstep_"
bool pg_retire_type(Connection *source, Connection *target, uint32_t id, const GPtrArray *own,
                    GError **error);
bool pg_widen_types(Connection *source, Connection *target, const GPtrArray *own, GError **error);
