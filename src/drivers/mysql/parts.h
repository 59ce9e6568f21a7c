/* What the parts of the MySQL driver offer each other. driver.h has the contracts. */
#pragma once

#include "drivers/mysql/session/connection.h"

/* catalog/catalog.c. A Column's `native.base` is its DATA_TYPE in lower case ("mediumint", "set"),
 * and `native.modifier` the length of a BINARY(n) in bytes or of a BIT(n) in bits. `labels` is set
 * for SET too. A Table's columns are in the server's order, invisible and generated ones included,
 * and its id is table_name_id of its name. Its `blocks` is 0 if its engine has no transactions. */
Catalog *my_catalog_read(Connection *connection, GError **error);

/* session/rights.c */
/* The account's rights, its active roles' included. Ask it with my_rights_have whether one such as
 * "TRIGGER" holds on the whole database. */
GHashTable *my_rights_read(MyConnection *my, GError **error);
bool my_rights_have(GHashTable *rights, const char *right);
/* The same, but a grant on that table alone counts too. */
bool my_rights_have_on(GHashTable *rights, const char *right, const char *table);
/* Notes it if a commit on this target cannot be made durable. */
bool my_check_durability(MyConnection *target, Report *report, GError **error);

/* snapshot*.c */
extern const SnapshotOps my_snapshot_ops;
/* Gives the sink the rows that meet `condition`, or with NULL all, in the open transaction. After a
 * failure of the sink, the connection is good only for closing. */
bool my_read_where(MyConnection *my, const Table *table, const char *condition, RowSink *sink,
                   GError **error);
void my_snapshot_free(struct MySnapshot *snapshot);
/* Adds what would keep the tables from being read, or their schema from being extracted. */
bool my_check_readable(MyConnection *my, const Intent *intent, Report *report, GError **error);

/* source*.c, binlog*.c */
extern const SourceOps my_source_ops;
/* The CSN of all that lies before that place in the binlog. */
bool my_binlog_csn(const char *file, uint64_t offset, Csn *csn, GError **error);
/* Where the binlog ends now. The caller frees `file`. */
bool my_binlog_end(MyConnection *my, char **file, uint64_t *offset, GError **error);

/* schema*.c */
extern const SchemaOps my_schema_ops;
/* Adds the rights that the target lacks for the source's definers, routines and triggers. */
bool my_check_schema_rights(MyConnection *target, const Intent *intent, Report *report,
                            GError **error);

/* convert*.c */
Script *my_convert(const Catalog *catalog, const GPtrArray *routes, const Connection *target,
                   GError **error);
bool my_map_column(const Driver *driver, const Route *route, unsigned column, Column *target,
                   GError **error);

/* target*.c */
extern const TargetOps my_target_ops;
void my_target_free(struct MyTarget *target);

/* alter/alter.c */
void my_alter_column(GString *sql, const Route *route, const Column *old, const Column *new);

/* target/fit.c */
ValueCheck my_value_check(const Column *source, const Column *target);

/* schema/stage.c */
extern const StageOps my_stage_ops;
