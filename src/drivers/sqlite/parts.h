/* What the files of the driver give each other. */
#pragma once

#include "drivers/sqlite/connection.h"

extern const SqlOps sqlite_sql_ops;
extern const AlterOps sqlite_alter_ops;
extern const CatalogOps sqlite_catalog_ops;
extern const CutoverOps sqlite_cutover_ops;
extern const SnapshotOps sqlite_snapshot_ops;
extern const StageOps sqlite_stage_ops;

/* Of table $1, as SQL: one without a rowid is its own index. pragma_table_list tells that too, but
 * each call compiles any broken view once for each table that the file has. */
#define SQLITE_HAS_ROWID "NOT EXISTS (SELECT 1 FROM pragma_index_info($1))"

/* catalog.c: a name for the rowid that none of the table's columns hides, or NULL. */
const char *sqlite_rowid_name(const Table *table);
/* catalog.c: the names of one table's columns, and its key. Sets *has_rowid. */
Table *sqlite_describe(SqliteConnection *sqlite, const char *name, bool *has_rowid, GError **error);

/* catalog_text.c: sets the kind, size, scale and affinity that go with `column->type`. */
void sqlite_describe_type(Column *column, bool strict);
void sqlite_describe_default(Column *column, const char *text);
/* Adds what only CREATE TABLE says to a table that has its columns and foreign keys, and returns
 * whether it has AUTOINCREMENT. */
bool sqlite_read_definition(Table *table, const char *sql);

/* convert.c. The views that it makes hold this comment, so that they can be told from the user's.
 */
#define SQLITE_VIEW_MARK "/* partitions, joined by lockstep */"
Script *sqlite_convert(const Catalog *catalog, const GPtrArray *routes, const Connection *target,
                       GError **error);
bool sqlite_map_column(const Driver *driver, const Route *route, unsigned column, Column *target,
                       GError **error);

/* extract.c. Its steps that move a sequence begin with these words. */
#define SQLITE_MOVE_SEQUENCE "DELETE FROM sqlite_sequence WHERE"
Script *sqlite_extract(Connection *source, const Catalog *catalog, const GPtrArray *routes,
                       bool sequences_only, GError **error);

/* syntax.c: appends the expression of each of an index's terms; returns its predicate or NULL. */
char *sqlite_parse_index(const char *sql, const Table *table, GPtrArray *terms);
ChangeKind sqlite_trigger_event(const char *sql);
bool sqlite_trigger_is_before(const char *sql);

/* schema.c */
bool sqlite_has_sequences(SqliteConnection *sqlite, bool *has, GError **error);
/* Rows of the type, the name and the definition of a table's indexes and triggers, oldest first. */
GPtrArray *sqlite_attachments(SqliteConnection *sqlite, const char *table, GError **error);
/* Renames a table, and leaves views and foreign keys pointing at its old name. */
bool sqlite_rename_alone(SqliteConnection *sqlite, const char *from, const char *to,
                         GError **error);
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

/* find.c */
bool sqlite_find(Connection *connection, const Table *table, const Value *match, RowSink *sink,
                 GError **error);

/* apply.c */
Diagnosis sqlite_diagnose(const Connection *connection, const GError *error);
bool sqlite_apply(Connection *connection, const ChangeSet *sets, size_t count, CommitMode mode,
                  size_t *failed, GError **error);
