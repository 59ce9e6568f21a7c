/* The parts of the Oracle driver. */
#pragma once

#include "drivers/oracle/connection.h"

/* What `check` says of every Oracle database. */
#define ORACLE_UNTRIED                                                                             \
    "Oracle support has not yet been run against an Oracle server: rehearse on a copy, and run "   \
    "`lockstep verify` before you rely on the target"

/* A condition on a dictionary view's `owner` column: the schema is no part of Oracle itself. */
#define ORACLE_USERS_OWN(owner)                                                                    \
    owner " IN (SELECT USERNAME FROM ALL_USERS WHERE ORACLE_MAINTAINED = 'N')"

/* catalog.c */
extern const char oracle_tables_sql[], oracle_columns_sql[], oracle_indexes_sql[],
    oracle_foreign_keys_sql[];
Catalog *oracle_read_catalog(Connection *connection, GError **error);

/* snapshot.c */
extern const SnapshotOps oracle_snapshot_ops;

/* convert.c */
Script *oracle_convert(const Catalog *catalog, const GPtrArray *routes, const Connection *target,
                       GError **error);
bool oracle_map_column(const Driver *driver, const Route *route, unsigned column, Column *target,
                       GError **error);

/* source.c */
extern const SourceOps oracle_source_ops;
bool oracle_find_writer(Connection *source, const GPtrArray *tables, char **writer, GError **error);

/* source_check.c */
bool oracle_check_source(Connection *connection, const Intent *intent, Report *report,
                         GError **error);

/* supplemental.c. With `statements`, these only append what they would run. */
bool oracle_log_tables(Connection *connection, const char *pipeline, const GPtrArray *routes,
                       GPtrArray *statements, GError **error);
bool oracle_teardown(Connection *connection, const char *pipeline, bool dry_run, GPtrArray *actions,
                     GError **error);
bool oracle_log_whole_rows(Connection *connection, const GPtrArray *routes, bool whole,
                           GError **error);
bool oracle_logs_whole_rows(Connection *connection, const Table *table, bool *whole,
                            GError **error);
bool oracle_list_pipelines(Connection *connection, GPtrArray *pipelines, GError **error);

/* trace.c */
bool oracle_fingerprints(Connection *connection, const char *pipeline, GPtrArray *fingerprints,
                         GError **error);
const char *oracle_compare_fingerprints(const char *before, const char *after);
bool oracle_trace(Connection *connection, const char *pipeline, const Present *present,
                  Trace *traces, size_t count, GError **error);
