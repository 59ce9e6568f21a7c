/* lockstep's own use of the log: marks, pruning and its state of health. The last row always stays,
 * so that ids never go back. */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/format.h"
#include "drivers/sqlite/source/source.h"

enum {
    PRUNE_ROWS = 500,
    PRUNE_MICROSECONDS = 10000, /* for which the application is kept from writing */
    PRUNE_PATIENCE_MS = 50,
    BYTES_A_ROW = 64, /* a guess: measuring would read the whole log */
};

/* Runs `format`, with the pipeline's name for each "%w" and `argument` for ?1. Stores the first
 * two columns of its row. */
static bool run(SqliteConnection *sqlite, const char *format, const char *pipeline,
                int64_t argument, int64_t results[2], GError **error)
{
    g_autofree char *sql = sqlite_format(format, pipeline, pipeline);
    g_autoptr(sqlite3_stmt) statement = sqlite_prepare(sqlite, sql, error);
    if (!statement)
        return false;
    if (sqlite3_bind_parameter_count(statement))
        sqlite3_bind_int64(statement, 1, argument);
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW)
        for (int i = 0; i < 2; i++)
            results[i] = sqlite3_column_int64(statement, i);
    return code == SQLITE_DONE || sqlite_fail(sqlite, error);
}

static bool read_span(SqliteConnection *sqlite, const char *pipeline, int64_t span[2],
                      GError **error)
{
    return run(sqlite, "SELECT (SELECT min(id) FROM \"%w\"), (SELECT max(id) FROM \"%w\")",
               pipeline, 0, span, error);
}

bool sqlite_log_require(SqliteConnection *sqlite, const char *pipeline, GError **error)
{
    if (!sqlite_check_in_place(sqlite, error))
        return false;
    int64_t row[2] = {0};
    g_autoptr(GError) cause = NULL;
    if (run(sqlite,
            "SELECT noted, (SELECT max(id) FROM \"%w\") FROM \"%w" SQLITE_SLOTS "\" WHERE slot = 0",
            pipeline, 0, row, &cause))
        return format_check("lockstep's log in the source", row[0], LOG_FORMAT, error);
    if (sqlite->refusal != SQLITE_ERROR)
        return error_pass(error, &cause);
    return error_set(error, ERROR_GAP,
                     "%s has no table %s: it was dropped, or the file was replaced", sqlite->path,
                     pipeline);
}

bool sqlite_log_take(SqliteConnection *sqlite, const char *pipeline, GError **error)
{
    return sqlite_make_writable(sqlite, error) && sqlite_log_require(sqlite, pipeline, error);
}

bool sqlite_log_mark(SqliteConnection *sqlite, const char *pipeline, Fact fact, Csn *csn,
                     int64_t *stamp, GError **error)
{
    int64_t row[2] = {0};
    bool ok = run(sqlite, "INSERT INTO \"%w\" (fact) VALUES (?1) RETURNING id, stamp", pipeline,
                  fact, row, error);
    *csn = row[0];
    *stamp = row[1];
    return ok;
}

/* With `reader`, begins its read transaction while no one else can write. */
static bool commit_mark(const SqliteConnection *source, SqliteConnection *reader, Csn *csn,
                        GError **error)
{
    const Connection *base = &source->base;
    g_autoptr(Connection) other = connection_open(base->endpoint, OPEN_READ, base->stop, error);
    SqliteConnection *writer = sqlite_connection(other);
    int64_t stamp;
    /* A snapshot reads the schema first, and not while the application waits. */
    return writer && (!reader || sqlite_log_require(reader, base->pipeline, error)) &&
           sqlite_log_take(writer, base->pipeline, error) &&
           sqlite_use_write_ahead_log(writer, error) &&
           sqlite_execute(writer, "BEGIN IMMEDIATE", error) &&
           sqlite_log_mark(writer, base->pipeline, reader ? FACT_START : FACT_BARRIER, csn, &stamp,
                           error) &&
           (!reader || sqlite_snapshot_ops.begin(&reader->base, NULL, NULL, error)) &&
           sqlite_execute(writer, "COMMIT", error) && sqlite_sync_log(writer, error);
}

bool sqlite_log_cut(SqliteConnection *sqlite, Csn *cut, GError **error)
{
    return commit_mark(sqlite, sqlite, cut, error);
}

bool sqlite_barrier(Connection *connection, Csn *csn, GError **error)
{
    return commit_mark(sqlite_connection(connection), NULL, csn, error);
}

bool sqlite_status(Connection *connection, const char *pipeline, LogStatus *status, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    int64_t span[2] = {0};
    if (!sqlite_log_require(sqlite, pipeline, error) || !read_span(sqlite, pipeline, span, error))
        return false;
    *status = (LogStatus){.end = span[1], .retained = (span[1] - span[0]) * BYTES_A_ROW};
    return true;
}

bool sqlite_log_prune(SqliteConnection *sqlite, const char *pipeline, Csn end, bool *done,
                      GError **error)
{
    int64_t span[2] = {0};
    if (!read_span(sqlite, pipeline, span, error))
        return false;
    Csn first = span[0];
    if ((*done = first >= end))
        return true;
    int patience = sqlite->busy_ms;
    sqlite->busy_ms = PRUNE_PATIENCE_MS;
    g_autoptr(GError) cause = NULL;
    bool ok = sqlite_execute(sqlite, "BEGIN IMMEDIATE", &cause);
    sqlite->busy_ms = patience;
    if (!ok)
        return error_is(cause, ERROR_RETRY) || error_pass(error, &cause);
    gint64 deadline = g_get_monotonic_time() + PRUNE_MICROSECONDS;
    do {
        first = MIN(first + PRUNE_ROWS, end);
        ok = run(sqlite, "DELETE FROM \"%w\" WHERE id < ?1", pipeline, (int64_t)first, span, error);
    } while (ok && first < end && g_get_monotonic_time() < deadline);
    *done = first == end;
    return ok && sqlite_execute(sqlite, "COMMIT", error);
}

int sqlite_log_lock(const SqliteConnection *sqlite, const char *pipeline, GError **error)
{
    g_autofree char *path = g_strdup_printf(SQLITE_LOCK_FILE, sqlite->path, pipeline);
    int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    if (errno == EWOULDBLOCK) {
        error_set(error, ERROR_RETRY, "the pipeline %s is in use by a running lockstep", pipeline);
        error_hint(error, "stop that one first");
    } else {
        error_set_errno(error, "cannot lock %s", path);
    }
    if (fd >= 0)
        close(fd);
    return -1;
}
