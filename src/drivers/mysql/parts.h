/* What the MySQL driver's folders offer each other. driver.h has the contracts. All of them build
 * on session/; binlog/ decodes what source/ reads, and needs no server. */
#pragma once

#include "drivers/mysql/session/connection.h"

/* catalog/: a Column's `native.base` is its DATA_TYPE in lower case ("mediumint", "set"),
 * and `native.modifier` the length of a BINARY(n) in bytes or of a BIT(n) in bits. `labels` is set
 * for SET too. A Table's columns are in the server's order, invisible and generated ones included,
 * and its id is table_name_id of its name. Its `blocks` is 0 if its engine has no transactions. */
Catalog *my_catalog_read(Connection *connection, GError **error);

/* snapshot/ */
extern const SnapshotOps my_snapshot_ops;
/* Gives the sink the rows that meet `condition`, or with NULL all, in the open transaction. After a
 * failure of the sink, the connection is good only for closing. */
bool my_read_where(MyConnection *my, const Table *table, const char *condition, RowSink *sink,
                   GError **error);
void my_snapshot_free(struct MySnapshot *snapshot);
/* Adds what would keep the tables from being read, or their schema from being extracted. */
bool my_check_readable(MyConnection *my, const Intent *intent, Report *report, GError **error);

/* source/ */
extern const SourceOps my_source_ops;
/* The file, the offset, and the databases that are logged and ignored; no row with the log off. */
MYSQL_RES *my_binlog_status(MyConnection *my, GError **error);
/* The CSN of all that lies before that place in the binlog, without the epoch. */
bool my_binlog_csn(const char *file, uint64_t offset, Csn *csn, GError **error);
/* Where the binlog ends now. The caller frees `file`. */
bool my_binlog_end(MyConnection *my, char **file, uint64_t *offset, GError **error);
bool my_binlog_end_csn(MyConnection *my, Csn *csn, GError **error);
/* This server's name for the setting by which a replica logs what it replicates. */
const char *my_replica_updates(const MyConnection *my);

/* schema/ */
extern const SchemaOps my_schema_ops;
extern const StageOps my_stage_ops;
/* Adds what would keep the target from making the source's tables, views and programs. */
bool my_check_schema(MyConnection *target, const Intent *intent, Report *report, GError **error);

/* alter/ */
void my_alter_column(GString *sql, const Route *route, const Column *old, const Column *new);

/* target/ */
extern const TargetOps my_target_ops;
void my_target_free(struct MyTarget *target);
