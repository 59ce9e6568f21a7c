/* A MySQL or MariaDB session, and the SQL plumbing that the driver's parts share. Sessions speak
 * utf8mb4 and English, in UTC, with a pinned sql_mode and no timeouts. */
#pragma once

#include <mysql.h>

#include "drivers/driver.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(MYSQL_RES, mysql_free_result)

#define MY_OWN_PREFIX "lockstep_"
/* How long a reader waits for a lock, while the application may be waiting behind it. */
#define MY_LOCK_SECONDS "2"
/* Follows a statement that locks out the application. If lockstep is then frozen or cut off, the
 * server soon ends the session, and so the lock. */
#define MY_LOCK_LEASE "; SET wait_timeout = 10"
#define MY_RAISE_PACKET "SET GLOBAL max_allowed_packet = 1073741824;"
/* Strict, yet it keeps zero and invalid dates, and a zero in an auto-increment column. */
#define MY_SQL_MODE                                                                                \
    "STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION"

enum {
    MY_LARGEST_PACKET = 1 << 30,
    MY_NAMES_SHOWN = 10, /* in a message */
};

typedef struct {
    Connection base;
    MYSQL *handle;
    OpenMode mode;
    bool mariadb;
    unsigned version;     /* 80400, 101119 */
    const char *database; /* interned */
    size_t max_packet;    /* the server's max_allowed_packet */
    gint64 round_trip;    /* microseconds */
    bool syncs_commits;   /* the server's settings put every commit on disk */
    bool may_prepare;     /* it takes prepared statements */
    const char *account;  /* "user@host", interned */
    Stop *watcher;
    int watched_socket;
    struct MySnapshot *snapshot;
    struct MyTarget *target;
} MyConnection;

static inline MyConnection *my_of(Connection *connection)
{
    return (MyConnection *)connection;
}

/* Calls on `handle` block. A triggered Stop shuts the socket down, so they fail at once, and
 * my_fail then gives ERROR_STOPPED. A query may hold several statements. */
Connection *my_connect(const Endpoint *endpoint, OpenMode mode, Stop *stop, GError **error);
/* Another session like `my`, to the same server. */
MyConnection *my_connect_beside(const MyConnection *my, GError **error);
/* Call it after changing `handle` or the Stop. */
void my_watch(MyConnection *my);
void my_close(Connection *connection);
void my_free(MyConnection *my);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MyConnection, my_free)

/* Formats and runs one query, and returns all its rows. Quote whatever goes into it. */
MYSQL_RES *my_select(MyConnection *my, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* The same for statements whose results do not matter. */
bool my_run(MyConnection *my, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* One statement that makes or alters a table. InnoDB refuses a table whose widest possible row
 * would not fit a page, however short the real ones are; this then turns that check off. */
bool my_run_ddl(MyConnection *my, const char *sql, GError **error);
/* Reads and drops the results of the query that are still to come. */
bool my_drain(MyConnection *my, GError **error);
bool my_in_transaction(const MyConnection *my);
/* The SqlOps commit. */
bool my_commit(Connection *connection, CommitMode mode, GError **error);
/* Writers may use LOAD DATA LOCAL, under a handler of their own. This puts back the one that every
 * session starts with, which gives the server nothing. */
void my_refuse_local_files(MYSQL *handle);
/* A field as a number; 0 for NULL. */
uint64_t my_number(const char *field);

/* Sets the error from the session's last failure, and returns false. */
bool my_fail(const MyConnection *my, GError **error);
/* True if the error came from the server or the client library with that number. */
bool my_error_is(const GError *error, unsigned number);
bool my_error_is_among(const GError *error, const unsigned *list);
#define MY_ERROR_IN(error, ...) my_error_is_among(error, (const unsigned[]){__VA_ARGS__, 0})
Diagnosis my_diagnose(const Connection *connection, const GError *error);

/* The driver's only quoting. Names are interned. */
const char *my_quote_name(const char *name);
char *my_quote_literal(const char *text);
void my_append_literal(GString *sql, const char *data, size_t size);
/* Appends the names of an array of Table, each followed by `suffix`, with commas. */
void my_append_tables(GString *sql, const GPtrArray *tables, const char *suffix);
/* Appends the quoted names of the table's columns, with commas. */
void my_append_columns(GString *sql, const Table *table);
