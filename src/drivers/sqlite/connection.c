/* Opening a file, waiting for its locks, and turning SQLite's failures into errors.
 *
 * Nothing here may open the database file itself: closing any descriptor of it would drop the
 * locks that SQLite holds for this process. */
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "drivers/sqlite/parts.h"
#include "drivers/sqlite/writer.h"

enum {
    BUSY_SECONDS = 10,
    BUSY_LONGEST_SLEEP_MS = 20,
    STEPS_BETWEEN_STOP_CHECKS = 20000,
};

static const char reader_settings[] = "PRAGMA query_only = ON";
static const char writer_settings[] = "PRAGMA cache_size = -16000;"
                                      "PRAGMA temp_store = FILE;"
                                      "PRAGMA secure_delete = FAST;"
                                      "PRAGMA wal_autocheckpoint = 8000;"
                                      "PRAGMA journal_size_limit = 67108864;"
                                      "PRAGMA analysis_limit = 1000";

/* SQLite would count its memory under one lock for all threads. This must precede any other use. */
__attribute__((constructor)) static void configure_library(void)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

static bool fail_on_disk(SqliteConnection *sqlite, int code, const char *message, GError **error)
{
    int number = code == SQLITE_FULL ? ENOSPC : sqlite3_system_errno(sqlite->db);
    if (number == ENOSPC || number == EDQUOT || number == EFBIG) {
        error_set(error, ERROR_NO_SPACE, "cannot write %s: %s", sqlite->path, g_strerror(number));
        return error_hint(error, "free some space on its disk; SQLite also sorts in the folder "
                                 "that SQLITE_TMPDIR names, by default /var/tmp");
    }
    error_set(error, ERROR_FAILED, "%s%s%s", message, number ? ": " : "",
              number ? g_strerror(number) : "");
    return code == SQLITE_CANTOPEN &&
           error_hint(error, "check that the file's folder exists, and your rights to both");
}

static bool explain(SqliteConnection *sqlite, GError **error)
{
    int code = sqlite3_errcode(sqlite->db);
    const char *message = sqlite3_errmsg(sqlite->db);
    sqlite->refusal = sqlite3_extended_errcode(sqlite->db);
    switch (code) {
    case SQLITE_INTERRUPT:
    case SQLITE_BUSY:
    case SQLITE_PROTOCOL:
        return stop_check(sqlite->base.stop, error) &&
               error_set(error, ERROR_RETRY, "another connection keeps %s locked", sqlite->path);
    case SQLITE_CONSTRAINT:
        return error_set_text(error, ERROR_REJECTED, message);
    case SQLITE_MISMATCH:
        return error_set(error, ERROR_REJECTED, "an INTEGER PRIMARY KEY holds only integers");
    case SQLITE_TOOBIG:
        return error_set(error, ERROR_REJECTED, "SQLite holds at most %d bytes in a row",
                         sqlite3_limit(sqlite->db, SQLITE_LIMIT_LENGTH, -1));
    case SQLITE_FULL:
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        return fail_on_disk(sqlite, code, message, error);
    case SQLITE_NOTADB:
        error_set(error, ERROR_FAILED, "the file is not a SQLite database, or is encrypted");
        return error_hint(error, "check the path; lockstep has not changed the file");
    case SQLITE_CORRUPT:
        error_set(error, ERROR_FAILED, "%s is damaged: %s", sqlite->path, message);
        return error_hint(error, "run PRAGMA integrity_check on it, or load a new file");
    case SQLITE_READONLY:
        error_set(error, ERROR_FAILED, "%s", message);
        return error_hint(error, "SQLite needs to write the file and its folder, where it keeps "
                                 "a -wal and a -shm file");
    default:
        return error_set_text(error, ERROR_FAILED, message);
    }
}

bool sqlite_fail(SqliteConnection *sqlite, GError **error)
{
    g_autoptr(GError) cause = NULL;
    explain(sqlite, &cause);
    if (sqlite->in_transaction && !sqlite->ended_by && sqlite3_get_autocommit(sqlite->db)) {
        sqlite->ended_by = g_error_copy(cause);
        error_context(&sqlite->ended_by, "SQLite has rolled the transaction back");
        if (error_is(cause, ERROR_REJECTED)) /* no later row is to blame */
            sqlite->ended_by->code = ERROR_FAILED;
    }
    return error_pass(error, &cause);
}

static int wait_while_busy(void *data, int attempts)
{
    SqliteConnection *sqlite = data;
    gint64 now = g_get_monotonic_time();
    if (attempts == 0)
        sqlite->busy_since = now;
    return now - sqlite->busy_since < sqlite->busy_ms * G_TIME_SPAN_MILLISECOND &&
           stop_sleep(sqlite->base.stop, MIN(attempts + 1, BUSY_LONGEST_SLEEP_MS), NULL);
}

static int watch_stop(void *data)
{
    return stop_triggered(data);
}

/* Unlike realpath, this also resolves a file that is yet to be made. */
static char *resolve_path(const char *path)
{
    char resolved[PATH_MAX];
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    int code = vfs->xFullPathname(vfs, path, sizeof resolved, resolved);
    return g_strdup((code & 0xff) == SQLITE_OK ? resolved : path);
}

static int open_flags(const SqliteConnection *sqlite)
{
    if (sqlite->mode >= OPEN_WRITE)
        return SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    /* A read-only connection leaves behind the -wal and -shm files that it makes. Any other would
     * move a log that it finds into the database. */
    g_autofree char *log = g_strconcat(sqlite->path, "-wal", NULL);
    return g_file_test(log, G_FILE_TEST_EXISTS) ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE;
}

static bool open_file(SqliteConnection *sqlite, GError **error)
{
    struct stat status;
    bool exists = stat(sqlite->path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode)) {
        error_set(error, ERROR_FAILED, "it is %s",
                  S_ISDIR(status.st_mode) ? "a folder" : "not an ordinary file");
        return error_hint(error, "name a database file, as in sqlite:shop.db");
    }
    if (!exists && (sqlite->mode == OPEN_READ || sqlite->mode == OPEN_CLIENT)) {
        error_set(error, ERROR_FAILED, "%s", errno == ENOENT ? "no such file" : g_strerror(errno));
        return error_hint(error, "check the path after sqlite:");
    }
    int longest = sqlite3_vfs_find(NULL)->mxPathname - (int)strlen("-journal");
    if (strlen(sqlite->path) > (size_t)longest) {
        error_set(error, ERROR_FAILED, "SQLite takes a path of at most %d bytes", longest);
        return error_hint(error, "move the file nearer to the root");
    }
    const char *name = exists || sqlite->mode == OPEN_WRITE ? sqlite->path : ":memory:";
    int flags = open_flags(sqlite) | SQLITE_OPEN_NOMUTEX;
    return sqlite3_open_v2(name, &sqlite->db, flags, NULL) == SQLITE_OK ||
           sqlite_fail(sqlite, error);
}

bool sqlite_use_write_ahead_log(SqliteConnection *sqlite, GError **error)
{
    /* Changing the mode can report a lock without having waited for it. */
    gint64 deadline = g_get_monotonic_time() + BUSY_SECONDS * G_TIME_SPAN_SECOND;
    for (;;) {
        g_autoptr(GError) cause = NULL;
        g_autoptr(GPtrArray) rows = sqlite_select(sqlite, "PRAGMA journal_mode=WAL", NULL, &cause);
        if (rows && g_str_equal(*(char **)rows->pdata[0], "wal"))
            return sqlite_execute(sqlite, "PRAGMA synchronous = NORMAL", error);
        if (rows) {
            error_set(error, ERROR_FAILED, "SQLite cannot keep a write-ahead log there");
            return error_hint(error, "put the file on a local disk");
        }
        if (!error_is(cause, ERROR_RETRY) || g_get_monotonic_time() > deadline)
            return error_pass(error, &cause);
        if (!stop_sleep(sqlite->base.stop, BUSY_LONGEST_SLEEP_MS, error))
            return false;
    }
}

static bool configure(SqliteConnection *sqlite, GError **error)
{
    static const int switched_off[] = {SQLITE_DBCONFIG_ENABLE_FKEY, SQLITE_DBCONFIG_ENABLE_TRIGGER,
                                       SQLITE_DBCONFIG_DQS_DML};
    for (size_t i = 0; sqlite->mode != OPEN_CLIENT && i < G_N_ELEMENTS(switched_off); i++)
        sqlite_switch(sqlite, switched_off[i], false);
    /* A source's own definitions may have "strings" in double quotes. */
    sqlite_switch(sqlite, SQLITE_DBCONFIG_DQS_DDL, true);
    sqlite3_busy_handler(sqlite->db, wait_while_busy, sqlite);
    sqlite3_progress_handler(sqlite->db, STEPS_BETWEEN_STOP_CHECKS, watch_stop, sqlite->base.stop);

    /* SQLite first looks at the file when a statement needs it. This one spares it parsing the
     * schema, which is slow with thousands of triggers. */
    if (!sqlite_execute(sqlite, "PRAGMA schema_version", error))
        return false;
    if (sqlite->mode < OPEN_WRITE)
        return sqlite_execute(sqlite, reader_settings, error);
    g_autoptr(GPtrArray) encoding = sqlite_select(sqlite, "PRAGMA encoding", NULL, error);
    if (!encoding)
        return false;
    sqlite->is_utf16 = !g_str_equal(*(char **)encoding->pdata[0], "UTF-8");
    if (sqlite->mode == OPEN_CLIENT)
        return sqlite_execute(sqlite, "PRAGMA cache_size = -16000", error);
    return sqlite_use_write_ahead_log(sqlite, error) &&
           sqlite_execute(sqlite, writer_settings, error);
}

static bool reopen(SqliteConnection *sqlite, const char *name, int flags, GError **error)
{
    sqlite3_close(sqlite->db);
    return sqlite3_open_v2(name, &sqlite->db, flags | SQLITE_OPEN_NOMUTEX, NULL) == SQLITE_OK
               ? configure(sqlite, error)
               : sqlite_fail(sqlite, error);
}

bool sqlite_check_in_place(const SqliteConnection *sqlite, GError **error)
{
    int moved = 0;
    sqlite3_file_control(sqlite->db, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return !moved ||
           error_set(error, ERROR_GAP, "%s was removed or replaced while in use", sqlite->path);
}

bool sqlite_make_writable(SqliteConnection *sqlite, GError **error)
{
    return sqlite_check_in_place(sqlite, error) && sqlite_sql_ops.rollback(&sqlite->base, error) &&
           (!sqlite3_db_readonly(sqlite->db, "main") ||
            reopen(sqlite, sqlite->path, SQLITE_OPEN_READWRITE, error)) &&
           sqlite_execute(sqlite, "PRAGMA query_only = OFF; PRAGMA secure_delete = FAST", error);
}

/* 0 if the file has a write-ahead log, and so may be changing. */
static gint64 last_change(const char *path)
{
    g_autofree char *log = g_strconcat(path, "-wal", NULL);
    struct stat status;
    if (g_file_test(log, G_FILE_TEST_EXISTS) || stat(path, &status) != 0)
        return 0;
    return status.st_ctim.tv_sec * G_GINT64_CONSTANT(1000000000) + status.st_ctim.tv_nsec;
}

bool sqlite_check_frozen(const SqliteConnection *sqlite, GError **error)
{
    if (!sqlite->frozen_at || sqlite->frozen_at == last_change(sqlite->path))
        return true;
    error_set(error, ERROR_FAILED, "another program used %s while it was read", sqlite->path);
    return error_hint(error, "try again, or make its folder writable, where SQLite keeps locks");
}

/* A file in WAL mode cannot be locked where its log cannot be made. It is read without, then. */
static bool configure_or_freeze(SqliteConnection *sqlite, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (configure(sqlite, &cause))
        return true;
    int code = sqlite3_extended_errcode(sqlite->db);
    if (sqlite->mode != OPEN_READ ||
        (code != SQLITE_READONLY_DIRECTORY && code != SQLITE_CANTOPEN) ||
        !(sqlite->frozen_at = last_change(sqlite->path)))
        return error_pass(error, &cause);
    g_autofree char *escaped = g_uri_escape_string(sqlite->path, "/", FALSE);
    g_autofree char *uri = g_strconcat("file://", escaped, "?immutable=1", NULL);
    return reopen(sqlite, uri, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, error);
}

Connection *sqlite_connect(const Endpoint *endpoint, OpenMode mode, Stop *stop, GError **error)
{
    SqliteConnection *sqlite = g_new0(SqliteConnection, 1);
    sqlite->base.stop = stop;
    sqlite->mode = mode;
    sqlite->busy_ms = BUSY_SECONDS * 1000;
    sqlite->path = resolve_path(endpoint_path(endpoint));
    sqlite->writers = sqlite_writers_new();
    if (!open_file(sqlite, error) || !configure_or_freeze(sqlite, error)) {
        sqlite_close(&sqlite->base);
        return NULL;
    }
    sqlite->base.identity = g_strconcat("sqlite:", sqlite->path, NULL);
    sqlite->base.instance = g_strdup(sqlite->base.identity);
    sqlite->base.version = g_strconcat("SQLite ", sqlite3_libversion(), NULL);
    sqlite->base.database = "main";
    sqlite->base.bypasses_triggers = true;
    return &sqlite->base;
}

void sqlite_close(Connection *connection)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    sqlite_load_forget(sqlite);
    g_hash_table_unref(sqlite->writers);
    /* The last connection folds the write-ahead log into the file. Of two that close at once,
     * neither takes itself for the last. */
    static GMutex closing;
    g_mutex_lock(&closing);
    sqlite3_close(sqlite->db);
    g_mutex_unlock(&closing);
    g_clear_error(&sqlite->ended_by);
    g_free(sqlite->path);
    g_free(sqlite);
}
