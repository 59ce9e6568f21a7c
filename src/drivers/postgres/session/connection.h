/* A PostgreSQL session, and the SQL plumbing that the driver's parts share. Sessions have their
 * text formats pinned, an empty search_path, no timeouts and row security off. */
#pragma once

#include <libpq-fe.h>

#include "drivers/driver.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGresult, PQclear)

#define PG_APPLICATION_NAME "lockstep"
#define PG_NAME_LIMIT 63 /* bytes */
#define PG_OWN_SCHEMA "lockstep"
/* How long lockstep may queue for a lock on the source, with the application queueing behind. */
#define PG_LOCK_TIMEOUT "2s"

typedef struct {
    Connection base;
    PGconn *handle;
    int version;                /* as in server_version_num */
    char *snapshot;             /* the exported name of the snapshot that it reads, or NULL */
    bool holds;                 /* it has a savepoint from holding a table */
    char *dump, *dump_excludes; /* what pg_dump gave for that snapshot, and the tables left out */
    const char *durable_commit; /* the synchronous_commit setting for COMMIT_DURABLE */
    /* If set, the server's warnings are appended here as "SQLSTATE message"; else dropped. */
    GPtrArray *warnings;
    struct PgLoader *loader;
    struct PgApplier *applier;
} PgConnection;

static inline PgConnection *pg_of(Connection *connection)
{
    return (PgConnection *)connection;
}

Connection *pg_connect(const Endpoint *endpoint, OpenMode mode, Stop *stop, GError **error);
/* A replication session to the server and database of `pg`. */
PgConnection *pg_connect_replication(const PgConnection *pg, GError **error);
bool pg_is_standby(const PGconn *handle);
void pg_close(Connection *connection);
void pg_free(PgConnection *pg);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PgConnection, pg_free)

/* Runs `sql` and returns its last result with rows, or else its last. With `parameters` (text,
 * NULL-terminated) it must be one statement; with NULL it may be several. */
PGresult *pg_query(PgConnection *pg, const char *sql, const char *const *parameters,
                   GError **error);
#define PG_PARAMETERS(...) ((const char *const[]){__VA_ARGS__, NULL})
/* The same, and appends each row's first field to a list of strings. */
bool pg_list(PgConnection *pg, const char *sql, const char *const *parameters, GPtrArray *strings,
             GError **error);
/* Formats and runs statements whose results do not matter. Quote whatever goes into them. */
bool pg_run(PgConnection *pg, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Sends what is queued, reading meanwhile so that the server never blocks. */
bool pg_flush(PgConnection *pg, GError **error);
/* Waits for input and hands it to libpq. */
bool pg_receive(PgConnection *pg, GError **error);
/* As PQgetResult, watching the Stop. */
bool pg_next_result(PgConnection *pg, PGresult **result, GError **error);
/* Reads all of the running query's results; returns one as pg_query does, or the one that starts a
 * COPY. */
PGresult *pg_finish(PgConnection *pg, GError **error);
/* The same, given what a PQsend function has returned. */
PGresult *pg_await(PgConnection *pg, int sent, GError **error);
/* From PQgetCopyData: libpq itself has failed, and pg_finish would find the COPY still running. */
#define PG_COPY_BROKEN (-2)
/* Sets the error of a failed result, or with NULL the connection's. Returns false. */
bool pg_fail(const PgConnection *pg, const PGresult *result, GError **error);
/* True if the error came from the server with an SQLSTATE that starts with `sqlstate`. */
bool pg_error_is(const GError *error, const char *sqlstate);
Diagnosis pg_diagnose(const Connection *connection, const GError *error);

/* Fields of a result. Text is "" for NULL. */
bool pg_bool(const PGresult *result, int row, int field);
int64_t pg_integer(const PGresult *result, int row, int field);

/* The driver's only quoting. Constant results are interned. */
const char *pg_quote_name(const char *name);
const char *pg_quote_qualified(const char *schema, const char *name);
const char *pg_quote_table(const Table *table);
/* The route's table on the target. */
const char *pg_quote_target(const Route *route);
char *pg_quote_literal(const char *text);
const char *pg_literal(const char *text);
void pg_append_literal(GString *sql, const char *text);
/* A DO statement with the formatted PL/pgSQL as its body. */
char *pg_do_block(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* To the text of an array parameter, which has its opening brace. */
void pg_append_element(GString *array, const char *text);
/* "ONLY ", unless the table's rows live in partitions. */
const char *pg_only(const Table *table);
/* Appends the quoted names of the table's columns, with commas. */
void pg_append_columns(GString *sql, const Table *table);
/* The ids of an array of Table, as an oid[] parameter. */
char *pg_table_ids(const GPtrArray *tables);
/* The same for the source tables of an array of Route. */
char *pg_route_ids(const GPtrArray *routes);
/* Appends the tables' quoted names, each with its pg_only, with commas. */
void pg_append_tables(GString *sql, const Table *const *tables, size_t count);
