/* Turns the facts of a stretch of the log into changes. */
#include "drivers/sqlite/source/source.h"
#include "drivers/sqlite/values.h"

enum {
    FACTS_A_CALL = 10000 /* that make no change, before the caller gets a turn */
};

typedef struct {
    const Layout *layout;
    /* No row above this rowid existed when the transaction began. */
    int64_t ceiling;
    uint64_t ceiling_era;
} Followed;

struct Decoder {
    SqliteConnection *sqlite;
    const char *pipeline;
    const History *history;
    Followed *followed; /* for each layout */
    sqlite3_stmt *facts;
    RowMemory *memory;

    Csn end;
    uint64_t numbering; /* rises when rowids change, and with each transaction */
    uint64_t transaction;
    const Era *era;   /* of the current fact */
    GString *locator; /* likewise */

    /* Changes not given out yet. They live in the arena. */
    Arena arena;
    Change pending[2];
    unsigned pending_count, pending_given;
    Value *moved;
};

static bool fail_damaged(const Decoder *decoder, GError **error)
{
    return error_set(error, ERROR_GAP, "rows of the table %s have been deleted or changed",
                     decoder->pipeline);
}

static bool step_fact(Decoder *decoder, bool *found, GError **error)
{
    int code = sqlite3_step(decoder->facts);
    *found = code == SQLITE_ROW;
    return *found || code == SQLITE_DONE || sqlite_fail(decoder->sqlite, error);
}

/* By storage class and bytes, since two keys may read as one value of their kind. */
static void read_locator(Decoder *decoder, const Layout *layout)
{
    GString *out = decoder->locator;
    out->len = 0;
    bytes_put_be(out, layout->id, 8);
    for (unsigned i = 0; i < layout->locator_width; i++) {
        sqlite3_value *value = sqlite3_column_value(decoder->facts, LOG_FIRST_VALUE + (int)i);
        int type = sqlite3_value_type(value);
        bytes_put_be(out, type, 1);
        if (type == SQLITE_INTEGER && i == layout->whole->key_count)
            bytes_put_be(out, decoder->numbering, 8);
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
static Value *read_row(Decoder *decoder, const Layout *layout, bool key_only, GError **error)
{
    const Table *table = layout->table;
    Value *row = arena_new(&decoder->arena, Value, table->column_count);
    for (unsigned i = 0; i < table->column_count; i++)
        row[i] = ABSENT_VALUE;
    int index = LOG_FIRST_VALUE + (key_only ? 0 : (int)layout->locator_width);
    int width = sqlite3_column_count(decoder->facts);
    for (unsigned i = 0; i < (key_only ? table->key_count : table->column_count); i++) {
        if (!key_only && i >= decoder->era->column_count) {
            row[i] = decoder->era->fills[i];
            continue;
        }
        bool found = true;
        if (index == width && !step_fact(decoder, &found, error))
            return NULL;
        if (index == width && (!found || sqlite3_column_int(decoder->facts, 3) != FACT_MORE)) {
            fail_damaged(decoder, error);
            return NULL;
        }
        index = index == width ? LOG_FIRST_VALUE : index;
        unsigned column = key_only ? table->key[i] : i;
        row[column] =
            sqlite_column_value(decoder->facts, index++, &table->columns[column], &decoder->arena);
    }
    return row;
}

static bool number_at(const Decoder *decoder, unsigned value, int64_t *number)
{
    int index = LOG_FIRST_VALUE + (int)value;
    if (sqlite3_column_type(decoder->facts, index) != SQLITE_INTEGER)
        return false;
    *number = sqlite3_column_int64(decoder->facts, index);
    return true;
}

static int64_t *ceiling_of(const Decoder *decoder, Followed *followed)
{
    uint64_t era = followed->layout->by_rowid ? decoder->numbering : decoder->transaction;
    if (followed->ceiling_era != era)
        followed->ceiling = INT64_MAX;
    followed->ceiling_era = era;
    return &followed->ceiling;
}

/* A row above the ceiling is one whose insertion has not been logged yet. */
static bool take_present(Decoder *decoder, Followed *followed, GError **error)
{
    const Layout *layout = followed->layout;
    int64_t rowid = 0;
    bool numbered = (layout->by_rowid || layout->key_is_rowid) &&
                    number_at(decoder, layout->locator_width - 1, &rowid);
    if (numbered && rowid > *ceiling_of(decoder, followed))
        return true;
    bool key_only = layout->table->key_count && !layout->table->needs_old_rows &&
                    !(layout->by_rowid && numbered);
    const Value *row = read_row(decoder, layout, key_only, error);
    return row &&
           sqlite_memory_put(decoder->memory, decoder->locator, layout->table, row, false, error);
}

static bool take_vacant(Decoder *decoder, Followed *followed, GError **error)
{
    const Layout *layout = followed->layout;
    int64_t highest, *ceiling = ceiling_of(decoder, followed);
    if (number_at(decoder, layout->locator_width, &highest))
        *ceiling = MIN(*ceiling, highest);
    return sqlite_memory_put(decoder->memory, decoder->locator, layout->table, NULL, false, error);
}

static void add_change(Decoder *decoder, const Table *table, const Value *before,
                       const Value *after)
{
    ChangeKind kind = !before ? CHANGE_INSERT : after ? CHANGE_UPDATE : CHANGE_DELETE;
    decoder->pending[decoder->pending_count++] = (Change){table, before, after, kind, false};
}

static bool take_outcome(Decoder *decoder, const Layout *layout, Fact fact, GError **error)
{
    const Table *table = layout->table;
    Value *before, *after = NULL, *moved = g_steal_pointer(&decoder->moved);
    if (!sqlite_memory_get(decoder->memory, decoder->locator, table, &decoder->arena, &before,
                           error) ||
        (fact == FACT_WRITTEN && !(after = read_row(decoder, layout, false, error))))
        return false;
    if (moved && !after)
        return fail_damaged(decoder, error);
    if (moved && before)
        add_change(decoder, table, before, NULL);
    if (fact == FACT_MOVED)
        decoder->moved = before;
    else if (before || after)
        add_change(decoder, table, moved ?: before, after);
    return sqlite_memory_put(decoder->memory, decoder->locator, table, after, true, error);
}

static bool take_fact(Decoder *decoder, GError **error)
{
    Fact fact = sqlite3_column_int(decoder->facts, 3);
    decoder->numbering += fact == FACT_RENUMBERED;
    if (fact > FACT_REMADE)
        return fail_damaged(decoder, error);
    if (fact <= FACT_MORE || fact >= FACT_RENUMBERED)
        return true;
    decoder->era = sqlite_history_find(decoder->history, sqlite3_column_int64(decoder->facts, 2),
                                       sqlite3_column_int64(decoder->facts, 0));
    /* `valid_from` is a mark, so no transaction straddles it. */
    if (!decoder->era || decoder->end <= decoder->era->layout->route->valid_from)
        return true;
    Followed *followed = &decoder->followed[decoder->era->index];
    read_locator(decoder, followed->layout);
    return fact == FACT_PRESENT  ? take_present(decoder, followed, error)
           : fact == FACT_VACANT ? take_vacant(decoder, followed, error)
                                 : take_outcome(decoder, followed->layout, fact, error);
}

Decoder *sqlite_decoder_new(SqliteConnection *sqlite, const char *pipeline,
                            const GPtrArray *layouts, const History *history, GError **error)
{
    Decoder *decoder = g_new(Decoder, 1);
    *decoder = (Decoder){sqlite, pipeline, history, g_new0(Followed, layouts->len + 1),
                         .locator = g_string_new(NULL)};
    for (unsigned i = 0; i < layouts->len; i++)
        decoder->followed[i].layout = layouts->pdata[i];
    g_autofree char *sql =
        sqlite_format("SELECT * FROM \"%w\" WHERE id > ? AND id <= ? ORDER BY id", pipeline);
    if (!(decoder->facts = sqlite_prepare(sqlite, sql, error)) ||
        !(decoder->memory = sqlite_memory_new(error)))
        g_clear_pointer(&decoder, sqlite_decoder_free);
    return decoder;
}

void sqlite_decoder_free(Decoder *decoder)
{
    sqlite3_finalize(decoder->facts);
    g_clear_pointer(&decoder->memory, sqlite_memory_free);
    g_free(decoder->followed);
    g_string_free(decoder->locator, TRUE);
    arena_clear(&decoder->arena);
    g_free(decoder);
}

bool sqlite_decoder_begin(Decoder *decoder, Csn after, Csn end, GError **error)
{
    sqlite3_bind_int64(decoder->facts, 1, (int64_t)after);
    sqlite3_bind_int64(decoder->facts, 2, (int64_t)end);
    decoder->end = end;
    decoder->numbering++;
    decoder->transaction++;
    return sqlite_memory_forget(decoder->memory, error);
}

bool sqlite_decoder_next(Decoder *decoder, const Change **change, bool *more, GError **error)
{
    if (decoder->pending_given == decoder->pending_count)
        decoder->pending_given = decoder->pending_count = 0;
    *more = true;
    for (unsigned count = 0; *more && !decoder->pending_count && count < FACTS_A_CALL; count++) {
        if (!decoder->moved)
            arena_reset(&decoder->arena);
        if (!step_fact(decoder, more, error) || (*more && !take_fact(decoder, error)))
            return false;
    }
    if (!*more)
        sqlite3_reset(decoder->facts);
    *change = decoder->pending_count ? &decoder->pending[decoder->pending_given++] : NULL;
    return true;
}
