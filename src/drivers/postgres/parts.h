/* What the folders of the PostgreSQL driver offer each other. driver.h has the contracts. */
#pragma once

#include "drivers/postgres/catalog/fragments.h"

/* catalog/catalog.c */
Catalog *pg_catalog_read(Connection *connection, GError **error);
bool pg_holds_rows(Connection *connection, const Table *table, bool *holds, GError **error);

/* catalog/counters.c: sets the columns' `next_value`, within a transaction. `tables` is by OID. */
bool pg_read_counters(PgConnection *pg, const char *ids, GHashTable *tables, GError **error);

/* catalog/others.c: fills in the lists of what is no table. */
bool pg_read_others(PgConnection *pg, const char *ids, Catalog *catalog, GError **error);

/* convert/ */
Script *pg_convert(const Catalog *catalog, const GPtrArray *routes, const Connection *target,
                   GError **error);
bool pg_map_column(const Driver *driver, const Route *route, unsigned column, Column *target,
                   GError **error);

/* target/namesakes.c */
bool pg_schema_facts(Connection *source, const GPtrArray *routes, GPtrArray *rows, GError **error);
bool pg_check_namesakes(PgConnection *target, const Intent *intent, Report *report, GError **error);

/* catalog/dependents.c */
bool pg_dependents(Connection *connection, const GPtrArray *tables, GPtrArray *descriptions,
                   GError **error);

/* schema/ */
extern const SchemaOps pg_schema_ops;
/* Adds the problems that would keep `extract` from working on this source. */
bool pg_schema_check(PgConnection *source, const Intent *intent, Report *report, GError **error);

/* snapshot/snapshot.c */
extern const SnapshotOps pg_snapshot_ops;

/* snapshot/copy_out.c: gives the sink the rows of a COPY TO STDOUT that has begun. */
bool pg_read_copy(PgConnection *pg, const Table *table, bool binary, RowSink *sink, GError **error);

/* snapshot/select.c */
bool pg_select(Connection *connection, const char *sql, Table **shape, RowSink *sink,
               GError **error);

/* snapshot/row_hash.c: appends a bigint expression. */
void pg_append_row_hash(GString *sql, const PgConnection *pg, const Table *table, uint32_t seed);

/* target/find.c */
bool pg_find(Connection *connection, const Table *table, const Value *match, RowSink *sink,
             GError **error);

/* table_checks.c */
/* In these texts, %1, %2 and %3 stand for a result's first fields: table, role and schema. */
typedef struct {
    const char *problem, *fix;
} PgTableCheck;
/* After those three fields, a result has one for each check, true where it finds its problem. */
void pg_report_table_checks(const PGresult *result, const PgTableCheck *checks, size_t count,
                            Report *report);

/* target/check.c */
bool pg_check_target(Connection *connection, const Intent *intent, Report *report, GError **error);

/* target/fit.c */
const char *pg_accepts(const Column *source, const Column *target);
ValueCheck pg_value_check(const Column *source, const Column *target);

/* alter/column.c */
void pg_alter_column(GString *sql, const Route *route, const Column *old, const Column *new);

/* target/load.c */
RowSink *pg_load_begin(Connection *connection, const Table *table, bool whole, bool native,
                       GError **error);
bool pg_load_end(Connection *connection, GError **error);
void pg_loader_free(struct PgLoader *loader);
/* One statement that empties an array of Table. */
char *pg_clear_statement(const GPtrArray *tables);
bool pg_clear(Connection *connection, const GPtrArray *tables, GError **error);
bool pg_analyze(Connection *connection, const Table *table, GError **error);

/* target/apply.c */
bool pg_apply(Connection *connection, const ChangeSet *sets, size_t count, CommitMode mode,
              size_t *failed, GError **error);
void pg_applier_free(struct PgApplier *applier);
/* The function that fails a statement which touched the wrong number of rows. */
#define PG_ROW_COUNT_FUNCTION PG_OWN_SCHEMA ".wrong_row_count"
#define PG_ROW_COUNT_SQLSTATE "LK001"
#define PG_MANY_SUCH_ROWS "the target has more than one such row"

/* stage/ */
extern const StageOps pg_stage_ops;
