/* A connection to a SQLite file, and the helpers that all parts of the driver share. */
#pragma once

#include <sqlite3.h>

#include "drivers/driver.h"

#define SQLITE_OWN_PREFIX "lockstep_"

typedef struct SqliteLoad SqliteLoad;

typedef struct {
    Connection base;
    sqlite3 *db;
    char *path; /* with symbolic links resolved */
    OpenMode mode;
    bool is_utf16;       /* known only for a writer */
    bool in_transaction; /* as the engine believes */
    /* The error after which SQLite rolled that transaction back by itself. Each statement gives it
     * again until the engine rolls back too, since it would otherwise commit on its own. */
    GError *ended_by;
    int busy_ms; /* how long to wait for a lock */
    gint64 busy_since;
    int refusal;         /* the extended code of the last error, or 0 */
    gint64 frozen_at;    /* when the file last changed, if it is read without locks; else 0 */
    GHashTable *writers; /* Table to TableWriter */
    SqliteLoad *load;
} SqliteConnection;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

static inline SqliteConnection *sqlite_connection(Connection *connection)
{
    return (SqliteConnection *)connection;
}

Connection *sqlite_connect(const Endpoint *endpoint, OpenMode mode, Stop *stop, GError **error);
void sqlite_close(Connection *connection);
/* ERROR_GAP if the open file is no longer at its path. */
bool sqlite_check_in_place(const SqliteConnection *sqlite, GError **error);
/* Lets a source's connection write, and ends its transaction. It must have no statement prepared.
 */
bool sqlite_make_writable(SqliteConnection *sqlite, GError **error);
bool sqlite_use_write_ahead_log(SqliteConnection *sqlite, GError **error);
/* Makes all commits so far durable. */
bool sqlite_sync_log(SqliteConnection *sqlite, GError **error);
/* Fails if the file is read without locks and has changed. */
bool sqlite_check_frozen(const SqliteConnection *sqlite, GError **error);

/* Sets the error from the connection's last failure, and returns false. */
bool sqlite_fail(SqliteConnection *sqlite, GError **error);
/* Runs any number of statements. */
bool sqlite_execute(SqliteConnection *sqlite, const char *sql, GError **error);
/* The same, from a format of sqlite_append. */
bool sqlite_command(SqliteConnection *sqlite, GError **error, const char *format, ...);
sqlite3_stmt *sqlite_prepare(SqliteConnection *sqlite, const char *sql, GError **error);
/* The rows of a query, as SqlOps.query gives them. `parameter` is $1, or NULL. */
GPtrArray *sqlite_select(SqliteConnection *sqlite, const char *sql, const char *parameter,
                         GError **error);
/* Those rows by their first column. It borrows them. */
GHashTable *sqlite_index_rows(const GPtrArray *rows);
/* Sets one of the SQLITE_DBCONFIG flags. Unlike a pragma, that cannot fail. */
void sqlite_switch(SqliteConnection *sqlite, int flag, bool on);
/* Begins a transaction unless one is open. */
bool sqlite_ensure_transaction(SqliteConnection *sqlite, GError **error);

/* Appends a format of sqlite3_mprintf, in which "%w" quotes a name and %Q a string. */
void sqlite_append(GString *sql, const char *format, ...);
char *sqlite_format(const char *format, ...);
/* These two are interned. */
const char *sqlite_quote_name(const char *name);
const char *sqlite_quote_text(const char *text);
/* Appends the table's quoted column names, with commas between. */
void sqlite_append_columns(GString *sql, const Table *table);
/* True for the names that SQLite and lockstep keep for themselves. */
bool sqlite_name_is_reserved(const char *name);
