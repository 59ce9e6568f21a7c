/* Turns the log's facts into changes. Triggers see no commits, so a transaction here is all that
 * one read transaction finds, up to the first mark: it ends in a state that the source had. */
#include <unistd.h>

#include "drivers/sqlite/source/source.h"
#include "drivers/sqlite/values.h"

enum {
    POLL_MS = 20,
    /* Each write of ours may fail one of the application's, so the log is pruned seldom. */
    PRUNE_ROWS = 100000,
    PRUNE_MICROSECONDS = 10000000,
    PRUNE_PAUSE_MICROSECONDS = 20000,
    FACTS_A_CALL = 10000, /* that make no change, before the caller gets a turn */
};

typedef struct {
    const Layout *layout;
    /* No row above this rowid existed when the transaction began. */
    int64_t ceiling;
    uint64_t ceiling_era;
} Followed;

typedef struct {
    ChangeReader base;
    SqliteConnection *sqlite;
    const char *pipeline;
    int lock;
    GPtrArray *layouts;
    Followed *followed; /* for each layout */
    History *history;
    const Era *era; /* of the current fact */
    sqlite3_stmt *probe, *find_end, *facts;
    RowMemory *memory;

    Csn position, end; /* `end` is 0 between transactions */
    int64_t stamp, end_stamp;
    bool ends_at_barrier, begun;
    uint64_t numbering; /* rises when rowids change, and with each transaction */
    uint64_t transaction;
    GString *locator;

    /* Changes not given out yet. They live in the reader's arena. */
    Arena arena;
    Change pending[2];
    unsigned pending_count, pending_given;
    Value *moved;

    Csn confirmed, pruned;
    bool pruning;
    gint64 pruned_at;
} Reader;

static bool fail_damaged(const Reader *reader, GError **error)
{
    return error_set(error, ERROR_GAP, "rows of the table %s have been deleted or changed",
                     reader->pipeline);
}

static bool step_fact(Reader *reader, bool *found, GError **error)
{
    int code = sqlite3_step(reader->facts);
    *found = code == SQLITE_ROW;
    return *found || code == SQLITE_DONE || sqlite_fail(reader->sqlite, error);
}

/* By storage class and bytes, since two keys may read as one value of their kind. */
static void read_locator(Reader *reader, const Layout *layout)
{
    GString *out = reader->locator;
    out->len = 0;
    bytes_put_be(out, layout->id, 8);
    for (unsigned i = 0; i < layout->locator_width; i++) {
        sqlite3_value *value = sqlite3_column_value(reader->facts, LOG_FIRST_VALUE + (int)i);
        int type = sqlite3_value_type(value);
        bytes_put_be(out, type, 1);
        if (type == SQLITE_INTEGER && i == layout->whole->key_count)
            bytes_put_be(out, reader->numbering, 8);
        if (type == SQLITE_INTEGER) {
            bytes_put_be(out, sqlite3_value_int64(value), 8);
        } else if (type == SQLITE_FLOAT) {
            double number = sqlite3_value_double(value) + 0.0; /* -0.0 is the same key */
            bytes_put(out, &number, sizeof number);
        } else if (type != SQLITE_NULL) {
            const void *data =
                type == SQLITE_TEXT ? sqlite3_value_text(value) : sqlite3_value_blob(value);
            bytes_put_be(out, sqlite3_value_bytes(value), 4);
            bytes_put(out, data ?: "", sqlite3_value_bytes(value));
        }
    }
}

/* Reads the fact's values, or with `key_only` the key that is its locator. */
static Value *read_row(Reader *reader, const Layout *layout, bool key_only, GError **error)
{
    const Table *table = layout->table;
    Value *row = arena_new(&reader->arena, Value, table->column_count);
    for (unsigned i = 0; i < table->column_count; i++)
        row[i] = ABSENT_VALUE;
    int index = LOG_FIRST_VALUE + (key_only ? 0 : (int)layout->locator_width);
    int width = sqlite3_column_count(reader->facts);
    for (unsigned i = 0; i < (key_only ? table->key_count : table->column_count); i++) {
        if (!key_only && i >= reader->era->column_count) {
            row[i] = reader->era->fills[i];
            continue;
        }
        bool found = true;
        if (index == width && !step_fact(reader, &found, error))
            return NULL;
        if (index == width && (!found || sqlite3_column_int(reader->facts, 3) != FACT_MORE)) {
            fail_damaged(reader, error);
            return NULL;
        }
        index = index == width ? LOG_FIRST_VALUE : index;
        unsigned column = key_only ? table->key[i] : i;
        row[column] =
            sqlite_column_value(reader->facts, index++, &table->columns[column], &reader->arena);
    }
    return row;
}

static bool number_at(const Reader *reader, unsigned value, int64_t *number)
{
    int index = LOG_FIRST_VALUE + (int)value;
    if (sqlite3_column_type(reader->facts, index) != SQLITE_INTEGER)
        return false;
    *number = sqlite3_column_int64(reader->facts, index);
    return true;
}

static int64_t *ceiling_of(const Reader *reader, Followed *followed)
{
    uint64_t era = followed->layout->by_rowid ? reader->numbering : reader->transaction;
    if (followed->ceiling_era != era)
        followed->ceiling = INT64_MAX;
    followed->ceiling_era = era;
    return &followed->ceiling;
}

/* A row above the ceiling is one whose insertion has not been logged yet. */
static bool take_present(Reader *reader, Followed *followed, GError **error)
{
    const Layout *layout = followed->layout;
    int64_t rowid = 0;
    bool numbered = (layout->by_rowid || layout->key_is_rowid) &&
                    number_at(reader, layout->locator_width - 1, &rowid);
    if (numbered && rowid > *ceiling_of(reader, followed))
        return true;
    bool key_only = layout->table->key_count && !layout->table->needs_old_rows &&
                    !(layout->by_rowid && numbered);
    const Value *row = read_row(reader, layout, key_only, error);
    return row &&
           sqlite_memory_put(reader->memory, reader->locator, layout->table, row, false, error);
}

static bool take_vacant(Reader *reader, Followed *followed, GError **error)
{
    const Layout *layout = followed->layout;
    int64_t highest, *ceiling = ceiling_of(reader, followed);
    if (number_at(reader, layout->locator_width, &highest))
        *ceiling = MIN(*ceiling, highest);
    return sqlite_memory_put(reader->memory, reader->locator, layout->table, NULL, false, error);
}

static void add_change(Reader *reader, const Table *table, const Value *before, const Value *after)
{
    ChangeKind kind = !before ? CHANGE_INSERT : after ? CHANGE_UPDATE : CHANGE_DELETE;
    reader->pending[reader->pending_count++] = (Change){table, before, after, kind, false};
}

static bool take_outcome(Reader *reader, const Layout *layout, Fact fact, GError **error)
{
    const Table *table = layout->table;
    Value *before, *after = NULL, *moved = g_steal_pointer(&reader->moved);
    if (!sqlite_memory_get(reader->memory, reader->locator, table, &reader->arena, &before,
                           error) ||
        (fact == FACT_WRITTEN && !(after = read_row(reader, layout, false, error))))
        return false;
    if (moved && !after)
        return fail_damaged(reader, error);
    if (moved && before)
        add_change(reader, table, before, NULL);
    if (fact == FACT_MOVED)
        reader->moved = before;
    else if (before || after)
        add_change(reader, table, moved ?: before, after);
    return sqlite_memory_put(reader->memory, reader->locator, table, after, true, error);
}

static bool take_fact(Reader *reader, GError **error)
{
    Fact fact = sqlite3_column_int(reader->facts, 3);
    reader->numbering += fact == FACT_RENUMBERED;
    if (fact > FACT_REMADE)
        return fail_damaged(reader, error);
    if (fact <= FACT_MORE || fact >= FACT_RENUMBERED)
        return true;
    reader->era = sqlite_history_find(reader->history, sqlite3_column_int64(reader->facts, 2),
                                      sqlite3_column_int64(reader->facts, 0));
    /* `valid_from` is a mark, so no transaction straddles it. */
    if (!reader->era || reader->end <= reader->era->layout->route->valid_from)
        return true;
    Followed *followed = &reader->followed[reader->era->index];
    read_locator(reader, followed->layout);
    return fact == FACT_PRESENT  ? take_present(reader, followed, error)
           : fact == FACT_VACANT ? take_vacant(reader, followed, error)
                                 : take_outcome(reader, followed->layout, fact, error);
}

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
    sqlite3_bind_int64(reader->facts, 1, (int64_t)reader->position);
    sqlite3_bind_int64(reader->facts, 2, (int64_t)reader->end);
    reader->numbering++;
    reader->transaction++;
    return sqlite_memory_forget(reader->memory, error);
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
    *change = reader->pending[reader->pending_given++];
    change->before = row_copy(change->table, change->before, arena);
    change->after = row_copy(change->table, change->after, arena);
    if (reader->pending_given == reader->pending_count)
        reader->pending_given = reader->pending_count = 0;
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
    for (unsigned count = 0; reader->end && !reader->pending_count && count < FACTS_A_CALL;
         count++) {
        if (!reader->moved)
            arena_reset(&reader->arena);
        bool found;
        if (!step_fact(reader, &found, error) || (found && !take_fact(reader, error)))
            return false;
        if (found)
            continue;
        sqlite3_reset(reader->facts);
        reader->position = reader->end;
        reader->stamp = reader->end_stamp;
        reader->end = 0;
        give_boundary(reader, arena, event);
        return sqlite_execute(reader->sqlite, "COMMIT", error);
    }
    if (reader->pending_count)
        give_change(reader, arena, event);
    return true;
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
    sqlite3_finalize(reader->facts);
    sqlite3_finalize(reader->find_end);
    g_clear_pointer(&reader->history, sqlite_history_free);
    bool more;
    if (reader->confirmed && probe(reader, &more, NULL))
        prune_at_last(reader);
    sqlite3_finalize(reader->probe);
    g_clear_pointer(&reader->memory, sqlite_memory_free);
    g_free(reader->followed);
    g_clear_pointer(&reader->layouts, g_ptr_array_unref);
    g_string_free(reader->locator, TRUE);
    arena_clear(&reader->arena);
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
        !(reader->memory = sqlite_memory_new(error)))
        return false;
    reader->followed = g_new0(Followed, reader->layouts->len + 1);
    for (unsigned i = 0; i < reader->layouts->len; i++)
        reader->followed[i].layout = reader->layouts->pdata[i];
    return prepare(reader,
                   "SELECT id, stamp, fact FROM \"%w\" WHERE id > ?"
                   " AND (+fact < 2 OR +id = (SELECT max(id) FROM \"%w\")) ORDER BY id",
                   &reader->find_end, error) &&
           prepare(reader, "SELECT * FROM \"%w\" WHERE id > ? AND id <= ? ORDER BY id",
                   &reader->facts, error);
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
        .locator = g_string_new(NULL),
        .pruned_at = g_get_monotonic_time(),
    };
    if (open_log(reader, routes, error))
        return &reader->base;
    reader_free(&reader->base);
    return NULL;
}
