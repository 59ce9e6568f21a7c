/* Follows the log, and prunes it. Triggers see no commits, so a transaction here is all that
 * one read transaction finds, up to the first mark: it ends in a state that the source had. */
#include <unistd.h>

#include "drivers/sqlite/source/source.h"

enum {
    POLL_MS = 20,
    /* Each write of ours may fail one of the application's, so the log is pruned seldom. */
    PRUNE_ROWS = 100000,
    PRUNE_MICROSECONDS = 10000000,
    PRUNE_PAUSE_MICROSECONDS = 20000,
};

typedef struct {
    ChangeReader base;
    SqliteConnection *sqlite;
    const char *pipeline;
    int lock;
    GPtrArray *layouts;
    History *history;
    Decoder *decoder;
    sqlite3_stmt *probe, *find_end;

    Csn position, end; /* `end` is 0 between transactions */
    int64_t stamp, end_stamp;
    bool ends_at_barrier, begun;
    const Change *change; /* the decoder's, until it is given out */

    Csn confirmed, pruned;
    bool pruning;
    gint64 pruned_at;
} Reader;

/* Checks that the log still has the row last read, and finds whether any follow. */
static bool probe(Reader *reader, bool *more, GError **error)
{
    sqlite3_stmt *probe = reader->probe;
    sqlite3_bind_int64(probe, 1, (int64_t)reader->position);
    bool same =
        sqlite3_step(probe) == SQLITE_ROW && sqlite3_column_int64(probe, 0) == reader->stamp;
    *more = same && sqlite3_step(probe) == SQLITE_ROW;
    if (sqlite3_reset(probe)) {
        g_autoptr(GError) cause = NULL;
        sqlite_fail(reader->sqlite, &cause);
        return sqlite_log_require(reader->sqlite, reader->pipeline, error) &&
               error_pass(error, &cause);
    }
    return same || error_set(error, ERROR_GAP,
                             "%s does not continue from the last change that was read: it was "
                             "restored from a backup, replaced, or lost commits in a power cut",
                             reader->sqlite->path);
}

/* Leaves `end` 0 if there is nothing to read. */
static bool begin_transaction(Reader *reader, GError **error)
{
    bool more;
    if (!sqlite_execute(reader->sqlite, "BEGIN", error) || !probe(reader, &more, error))
        return false;
    if (!more)
        return sqlite_execute(reader->sqlite, "COMMIT", error);
    if (!sqlite_history_check(reader->history, error))
        return false;
    sqlite3_bind_int64(reader->find_end, 1, (int64_t)reader->position);
    if (sqlite3_step(reader->find_end) != SQLITE_ROW)
        return sqlite_fail(reader->sqlite, error);
    reader->end = sqlite3_column_int64(reader->find_end, 0);
    reader->end_stamp = sqlite3_column_int64(reader->find_end, 1);
    reader->ends_at_barrier = sqlite3_column_int(reader->find_end, 2) == FACT_BARRIER;
    sqlite3_reset(reader->find_end);
    return sqlite_decoder_begin(reader->decoder, reader->position, reader->end, error);
}

/* The log must not be pruned at `position` itself, nor within a read transaction. */
static bool prune_if_due(Reader *reader, GError **error)
{
    gint64 since = g_get_monotonic_time() - reader->pruned_at;
    bool due = reader->pruning ? since >= PRUNE_PAUSE_MICROSECONDS
                               : since >= PRUNE_MICROSECONDS ||
                                     reader->confirmed >= reader->pruned + PRUNE_ROWS;
    if (!due || reader->confirmed <= reader->pruned)
        return true;
    bool done = false;
    if (!sqlite_log_prune(reader->sqlite, reader->pipeline, reader->confirmed, &done, error))
        return false;
    reader->pruning = !done;
    reader->pruned = done ? reader->confirmed : reader->pruned;
    reader->pruned_at = g_get_monotonic_time();
    return true;
}

/* A barrier that ends a transaction follows its commit, at the same position. */
static void give_boundary(Reader *reader, Arena *arena, Event *event)
{
    event->kind = reader->begun             ? EVENT_COMMIT
                  : reader->ends_at_barrier ? EVENT_BARRIER
                                            : EVENT_IDLE;
    event->log = sqlite_log_position(arena, reader->position, reader->stamp);
    event->time = g_get_real_time();
    reader->ends_at_barrier &= reader->begun;
    reader->begun = false;
}

static void give_change(Reader *reader, Arena *arena, Event *event)
{
    event->log.csn = reader->end;
    if (!reader->begun) {
        reader->begun = true;
        event->kind = EVENT_BEGIN;
        event->time = g_get_real_time();
        return;
    }
    Change *change = &event->change;
    event->kind = EVENT_CHANGE;
    *change = *g_steal_pointer(&reader->change);
    change->before = row_copy(change->table, change->before, arena);
    change->after = row_copy(change->table, change->after, arena);
}

static bool next(ChangeReader *base, Arena *arena, Event *event, GError **error)
{
    Reader *reader = (Reader *)base;
    *event = (Event){0};
    if (!reader->end && reader->ends_at_barrier) {
        give_boundary(reader, arena, event);
        return true;
    }
    if (!reader->end && (!prune_if_due(reader, error) || !begin_transaction(reader, error)))
        return false;
    bool more = true;
    if (reader->end && !reader->change &&
        !sqlite_decoder_next(reader->decoder, &reader->change, &more, error))
        return false;
    if (reader->change)
        give_change(reader, arena, event);
    if (more)
        return true;
    reader->position = reader->end;
    reader->stamp = reader->end_stamp;
    reader->end = 0;
    give_boundary(reader, arena, event);
    return sqlite_execute(reader->sqlite, "COMMIT", error);
}

static bool wait(ChangeReader *base, int milliseconds, GError **error)
{
    Reader *reader = (Reader *)base;
    return stop_sleep(reader->sqlite->base.stop, reader->end ? 0 : MIN(milliseconds, POLL_MS),
                      error);
}

static bool confirm(ChangeReader *base, const LogPosition *position, GError **error G_GNUC_UNUSED)
{
    ((Reader *)base)->confirmed = position->csn;
    return true;
}

/* A pipeline that only ever runs for a moment must prune too. */
static void prune_at_last(Reader *reader)
{
    SqliteConnection *sqlite = reader->sqlite;
    sqlite3_progress_handler(sqlite->db, 0, NULL, NULL);
    bool done = reader->confirmed <= reader->pruned;
    while (!done && sqlite_sql_ops.rollback(&sqlite->base, NULL)) {
        int64_t before = sqlite3_total_changes64(sqlite->db);
        if (!sqlite_log_prune(sqlite, reader->pipeline, reader->confirmed, &done, NULL) ||
            sqlite3_total_changes64(sqlite->db) == before)
            break;
        g_usleep(done ? 0 : PRUNE_PAUSE_MICROSECONDS);
    }
}

static void reader_free(ChangeReader *base)
{
    Reader *reader = (Reader *)base;
    g_clear_pointer(&reader->decoder, sqlite_decoder_free);
    sqlite3_finalize(reader->find_end);
    g_clear_pointer(&reader->history, sqlite_history_free);
    bool more;
    if (reader->confirmed && probe(reader, &more, NULL))
        prune_at_last(reader);
    sqlite3_finalize(reader->probe);
    g_clear_pointer(&reader->layouts, g_ptr_array_unref);
    if (reader->lock >= 0)
        close(reader->lock);
    g_free(reader);
}

static bool prepare(Reader *reader, const char *format, sqlite3_stmt **statement, GError **error)
{
    g_autofree char *sql = sqlite_format(format, reader->pipeline, reader->pipeline);
    return (*statement = sqlite_prepare(reader->sqlite, sql, error)) != NULL;
}

/* Outdated triggers are remade first, so that all which they wrote can be judged before any is
 * read. */
static bool open_log(Reader *reader, const GPtrArray *routes, GError **error)
{
    G_STATIC_ASSERT(FACT_MORE == 2); /* marks are the facts below it */
    SqliteConnection *sqlite = reader->sqlite;
    g_autoptr(GPtrArray) fingerprints = NULL;
    bool more;
    if (!sqlite_log_take(sqlite, reader->pipeline, error) ||
        (reader->lock = sqlite_log_lock(sqlite, reader->pipeline, error)) < 0 ||
        !sqlite_use_write_ahead_log(sqlite, error) ||
        !prepare(reader, "SELECT stamp FROM \"%w\" WHERE id >= ? ORDER BY id", &reader->probe,
                 error) ||
        !probe(reader, &more, error) || /* the triggers of a restored file are left alone */
        !sqlite_remake(sqlite, reader->pipeline, routes, &reader->layouts, &fingerprints, error) ||
        !(reader->history = sqlite_history_new(sqlite, reader->pipeline, reader->layouts,
                                               fingerprints, reader->position, error)) ||
        !(reader->decoder = sqlite_decoder_new(sqlite, reader->pipeline, reader->layouts,
                                               reader->history, error)))
        return false;
    return prepare(reader,
                   "SELECT id, stamp, fact FROM \"%w\" WHERE id > ?"
                   " AND (+fact < 2 OR +id = (SELECT max(id) FROM \"%w\")) ORDER BY id",
                   &reader->find_end, error);
}

ChangeReader *sqlite_open_reader(Connection *connection, const char *pipeline,
                                 const GPtrArray *routes, const LogPosition *from, GError **error)
{
    Reader *reader = g_new(Reader, 1);
    *reader = (Reader){
        .base = {.next = next, .wait = wait, .confirm = confirm, .free = reader_free},
        .sqlite = sqlite_connection(connection),
        .pipeline = pipeline,
        .lock = -1,
        .position = from->csn,
        .stamp = from->token.size == NUMBER_SIZE ? value_integer(from->token) : 0,
        .pruned_at = g_get_monotonic_time(),
    };
    if (open_log(reader, routes, error))
        return &reader->base;
    reader_free(&reader->base);
    return NULL;
}
