/* Loading rows with prepared inserts, which is SQLite's bulk path. */
#include "drivers/sqlite/parts.h"
#include "drivers/sqlite/writer.h"

enum {
    LARGE_BATCH_BYTES = 64 * 1024 * 1024
};

struct SqliteLoad {
    RowSink sink;
    SqliteConnection *sqlite;
    const Table *table;
    bool whole;
};

static bool load_rows(RowSink *sink, const Value *values, size_t count, size_t bytes,
                      GError **error)
{
    SqliteLoad *load = (SqliteLoad *)sink;
    g_autofree const Value **rows = g_new(const Value *, count);
    for (size_t i = 0; i < count; i++)
        rows[i] = values + i * load->table->column_count;

    /* lockstep's own tables take every type, and only a large batch can hold an oversized row. */
    bool grouped = load->whole && bytes < LARGE_BATCH_BYTES;
    size_t failed;
    g_autoptr(GError) cause = NULL;
    if (sqlite_writer_insert(sqlite_writer(load->sqlite, load->table), rows, count, grouped,
                             &failed, &cause))
        return stop_check(load->sqlite->base.stop, error);
    if (error_is(cause, ERROR_REJECTED)) {
        g_autoptr(GString) key = g_string_new(NULL);
        table_append_key(key, load->table, rows[failed]);
        error_context(&cause, "the row with %s", key->str);
    }
    return error_pass(error, &cause);
}

RowSink *sqlite_load_begin(Connection *connection, const Table *table, bool whole,
                           bool native G_GNUC_UNUSED, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    sqlite_load_forget(sqlite);
    if (!sqlite_ensure_transaction(sqlite, error))
        return NULL;
    sqlite->load = g_new(SqliteLoad, 1);
    *sqlite->load = (SqliteLoad){{.rows = load_rows}, sqlite, table_ref(table), whole};
    return &sqlite->load->sink;
}

bool sqlite_load_end(Connection *connection, GError **error G_GNUC_UNUSED)
{
    sqlite_load_forget(sqlite_connection(connection));
    return true;
}

void sqlite_load_forget(SqliteConnection *sqlite)
{
    if (!sqlite->load)
        return;
    g_hash_table_remove(sqlite->writers, sqlite->load->table);
    table_unref((Table *)sqlite->load->table);
    g_clear_pointer(&sqlite->load, g_free);
}
