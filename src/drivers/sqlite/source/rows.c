/* The rows that one transaction has touched, in a private database: SQLite keeps it in memory
 * while it is small. */
#include "drivers/sqlite/source/source.h"

struct RowMemory {
    sqlite3 *db;
    sqlite3_stmt *get, *put[2]; /* by `replace` */
    GString *encoded;
};

static bool fail(RowMemory *memory, GError **error)
{
    bool full = sqlite3_errcode(memory->db) == SQLITE_FULL;
    error_set(error, full ? ERROR_NO_SPACE : ERROR_FAILED, "cannot use a temporary file: %s",
              sqlite3_errmsg(memory->db));
    return error_hint(error, "check the folder that SQLITE_TMPDIR names, by default /var/tmp");
}

RowMemory *sqlite_memory_new(GError **error)
{
    const char *setup = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -8000;"
                        "PRAGMA secure_delete = OFF;"
                        "CREATE TABLE seen (locator PRIMARY KEY, row) WITHOUT ROWID; BEGIN";
    RowMemory *memory = g_new0(RowMemory, 1);
    memory->encoded = g_string_new(NULL);
    if (sqlite3_open_v2("", &memory->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) ||
        sqlite3_exec(memory->db, setup, NULL, NULL, NULL) ||
        sqlite3_prepare_v2(memory->db, "SELECT row FROM seen WHERE locator = ?", -1, &memory->get,
                           NULL) ||
        sqlite3_prepare_v2(memory->db, "INSERT OR IGNORE INTO seen VALUES (?, ?)", -1,
                           &memory->put[false], NULL) ||
        sqlite3_prepare_v2(memory->db, "REPLACE INTO seen VALUES (?, ?)", -1, &memory->put[true],
                           NULL)) {
        fail(memory, error);
        g_clear_pointer(&memory, sqlite_memory_free);
    }
    return memory;
}

void sqlite_memory_free(RowMemory *memory)
{
    sqlite3_finalize(memory->get);
    sqlite3_finalize(memory->put[false]);
    sqlite3_finalize(memory->put[true]);
    sqlite3_close(memory->db);
    g_string_free(memory->encoded, TRUE);
    g_free(memory);
}

bool sqlite_memory_forget(RowMemory *memory, GError **error)
{
    return !sqlite3_exec(memory->db, "DELETE FROM seen", NULL, NULL, NULL) || fail(memory, error);
}

/* A row is a flag for whether it has every column or only the key, then for each of those its
 * state, size and bytes. */
static void encode(GString *out, const Table *table, const Value *row)
{
    bool whole = table->needs_old_rows || !row_has_key(table, row);
    out->len = 0;
    bytes_put_be(out, whole, 1);
    for (unsigned i = 0; i < (whole ? table->column_count : table->key_count); i++) {
        Value value = row[whole ? i : table->key[i]];
        bytes_put_be(out, value.state, 1);
        bytes_put_be(out, value.size, 4);
        if (value.size)
            bytes_put(out, value.data, value.size);
    }
}

static Value *decode(Cursor bytes, const Table *table, Arena *arena)
{
    Value *row = arena_new(arena, Value, table->column_count);
    for (unsigned i = 0; i < table->column_count; i++)
        row[i] = ABSENT_VALUE;
    bool whole = cursor_be(&bytes, 1);
    for (unsigned i = 0; i < (whole ? table->column_count : table->key_count); i++) {
        Value *value = &row[whole ? i : table->key[i]];
        value->state = cursor_be(&bytes, 1);
        value->size = cursor_be(&bytes, 4);
        value->data = cursor_take(&bytes, value->size);
    }
    return row;
}

bool sqlite_memory_get(RowMemory *memory, const GString *locator, const Table *table, Arena *arena,
                       Value **row, GError **error)
{
    sqlite3_bind_blob64(memory->get, 1, locator->str, locator->len, SQLITE_STATIC);
    int code = sqlite3_step(memory->get);
    const void *data = code == SQLITE_ROW ? sqlite3_column_blob(memory->get, 0) : NULL;
    size_t size = data ? sqlite3_column_bytes(memory->get, 0) : 0;
    *row = data ? decode(cursor_over(arena_copy(arena, data, size), size), table, arena) : NULL;
    return !sqlite3_reset(memory->get) || fail(memory, error);
}

bool sqlite_memory_put(RowMemory *memory, const GString *locator, const Table *table,
                       const Value *row, bool replace, GError **error)
{
    sqlite3_stmt *put = memory->put[replace];
    if (row)
        encode(memory->encoded, table, row);
    if (sqlite3_bind_blob64(put, 1, locator->str, locator->len, SQLITE_STATIC) ||
        sqlite3_bind_blob64(put, 2, row ? memory->encoded->str : NULL, memory->encoded->len,
                            SQLITE_STATIC))
        return fail(memory, error);
    sqlite3_step(put);
    return !sqlite3_reset(put) || fail(memory, error);
}
