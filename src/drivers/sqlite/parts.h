/* What the files of the driver give each other. */
#pragma once

#include "drivers/sqlite/connection.h"

extern const SqlOps sqlite_sql_ops;
extern const CatalogOps sqlite_catalog_ops;
extern const SnapshotOps sqlite_snapshot_ops;

/* catalog.c: a name for the rowid that none of the table's columns hides, or NULL. */
const char *sqlite_rowid_name(const Table *table);
/* catalog.c: the definition of one table. Sets *has_rowid. */
Table *sqlite_describe(SqliteConnection *sqlite, const char *name, bool *has_rowid, GError **error);

/* convert.c. The views that it makes hold this comment, so that they can be told from the user's.
 */
#define SQLITE_VIEW_MARK "/* partitions, joined by lockstep */"
Script *sqlite_convert(const Catalog *catalog, const GPtrArray *routes,
                       const Connection *target G_GNUC_UNUSED, GError **error);

/* schema.c */
bool sqlite_run(Connection *target, const Step *const *steps, size_t count, GPtrArray *not_carried,
                GError **error);
bool sqlite_drop(Connection *target, const GPtrArray *tables, GError **error);
bool sqlite_clear(Connection *connection, const GPtrArray *tables, GError **error);
bool sqlite_analyze(Connection *connection, const Table *table, GError **error);

/* check.c */
bool sqlite_check(Connection *connection, const Intent *intent, Report *report, GError **error);

/* load.c */
RowSink *sqlite_load_begin(Connection *connection, const Table *table, bool whole, bool native,
                           GError **error);
bool sqlite_load_end(Connection *connection, GError **error);
void sqlite_load_forget(SqliteConnection *sqlite);

/* apply.c */
bool sqlite_apply(Connection *connection, const ChangeSet *sets, size_t count, CommitMode mode,
                  size_t *failed, GError **error);
