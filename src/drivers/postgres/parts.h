/* What the files of the PostgreSQL driver offer each other. driver.h has the contracts. */
#pragma once

#include "drivers/postgres/connection.h"

/* catalog.c */
Catalog *pg_catalog_read(Connection *connection, GError **error);
bool pg_holds_rows(Connection *connection, const Table *table, bool *holds, GError **error);

/* dependents.c */
bool pg_dependents(Connection *connection, const GPtrArray *tables, GPtrArray *descriptions,
                   GError **error);

/* schema_*.c */
extern const SchemaOps pg_schema_ops;
/* Adds the problems that would keep `extract` from working on this source. */
bool pg_schema_check(PgConnection *source, const Intent *intent, Report *report, GError **error);

/* snapshot.c */
extern const SnapshotOps pg_snapshot_ops;

/* check_source.c, check_target.c */
bool pg_check_source(Connection *connection, const Intent *intent, Report *report, GError **error);
bool pg_check_target(Connection *connection, const Intent *intent, Report *report, GError **error);
const char *pg_accepts(const Column *source, const Column *target);

/* publication.c */
/* Appends to a GArray of uint32_t the tables that are REPLICA IDENTITY FULL only for some
 * pipeline's sake, and to `identities` the letter that pg_class.relreplident had for each. */
bool pg_borrowed_identities(PgConnection *pg, GArray *ids, GString *identities, GError **error);
