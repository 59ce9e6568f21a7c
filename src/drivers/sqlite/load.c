/* Loading rows with prepared inserts, which is SQLite's bulk path.
 *
 * A primary key cannot be added after the load, and once it outgrows the cache, each key that
 * arrives out of order costs a page read and written. So when keys prove to be scattered, as UUIDs
 * are, the rest go through a temporary table, from which SQLite inserts them sorted. */
#include "drivers/sqlite/parts.h"
#include "drivers/sqlite/writer.h"

#define STAGING_TABLE SQLITE_OWN_PREFIX "staging"

enum {
    LARGE_BATCH_BYTES = 64 * 1024 * 1024,
    STAGING_BYTES = 512 * 1024 * 1024, /* sorted at a time, which takes as much space again */
    /* Keys are scattered once this many, and this share of all, were below the one before. */
    SCATTERED_KEYS = 30000,
    SCATTERED_ONE_IN = 8,
};

struct SqliteLoad {
    RowSink sink;
    SqliteConnection *sqlite;
    Table *table;
    bool whole;
    uint64_t rows, descents;
    Table *staging; /* NULL while rows go straight in */
    size_t staged_bytes;
};

/* Much as an index does. */
static int compare_keys(const Table *table, const Value *a, const Value *b)
{
    for (unsigned i = 0; i < table->key_count; i++) {
        Value x = a[table->key[i]], y = b[table->key[i]];
        int order = x.size && y.size ? memcmp(x.data, y.data, MIN(x.size, y.size)) : 0;
        if (order || x.size != y.size)
            return order ?: x.size < y.size ? -1 : 1;
    }
    return 0;
}

static bool keys_are_scattered(SqliteLoad *load, const Value *const *rows, size_t count)
{
    for (size_t i = 1; i < count; i++)
        load->descents += compare_keys(load->table, rows[i - 1], rows[i]) > 0;
    load->rows += count;
    return load->descents > SCATTERED_KEYS && load->descents > load->rows / SCATTERED_ONE_IN;
}

static bool begin_staging(SqliteLoad *load, GError **error)
{
    const Table *table = load->table;
    load->staging = table_new(NULL, STAGING_TABLE, table->column_count);
    memcpy(load->staging->columns, table->columns, table->column_count * sizeof(Column));
    g_autoptr(GString) sql = g_string_new("PRAGMA temp.secure_delete = OFF;"
                                          "CREATE TEMP TABLE " STAGING_TABLE " (");
    sqlite_append_columns(sql, table);
    return sqlite_execute(load->sqlite, g_string_append_c(sql, ')')->str, error);
}

static bool insert_staged(SqliteLoad *load, GError **error)
{
    const Table *table = load->table;
    g_autoptr(GString) sql = g_string_new(NULL);
    sqlite_append(sql, "INSERT OR FAIL INTO \"%w\" (", table->name);
    sqlite_append_columns(sql, table);
    g_string_append(sql, ") SELECT * FROM " STAGING_TABLE " ORDER BY ");
    for (unsigned i = 0; i < table->key_count; i++)
        g_string_append_printf(sql, "%s%u", i ? ", " : "", table->key[i] + 1);
    g_string_append(sql, "; DELETE FROM " STAGING_TABLE);
    load->staged_bytes = 0;
    return sqlite_execute(load->sqlite, sql->str, error);
}

static bool load_rows(RowSink *sink, const Value *values, size_t count, size_t bytes,
                      GError **error)
{
    SqliteLoad *load = (SqliteLoad *)sink;
    g_autofree const Value **rows = g_new(const Value *, count);
    for (size_t i = 0; i < count; i++)
        rows[i] = values + i * load->table->column_count;
    if (load->whole && !load->staging && keys_are_scattered(load, rows, count) &&
        !begin_staging(load, error))
        return false;

    /* lockstep's own tables take every type, a client's values fit theirs, and only a large batch
     * can hold an oversized row. */
    bool grouped = (load->whole || load->sqlite->mode == OPEN_CLIENT) && bytes < LARGE_BATCH_BYTES;
    TableWriter *writer = sqlite_writer(load->sqlite, load->staging ?: load->table);
    size_t failed;
    g_autoptr(GError) cause = NULL;
    if (!sqlite_writer_insert(writer, rows, count, grouped, &failed, &cause)) {
        if (error_is(cause, ERROR_REJECTED) && failed < count) {
            g_autoptr(GString) key = g_string_new(NULL);
            table_append_key(key, load->table, rows[failed]);
            error_context(&cause, "the row with %s", key->str);
        }
        return error_pass(error, &cause);
    }
    load->staged_bytes += load->staging ? bytes : 0;
    return stop_check(load->sqlite->base.stop, error) &&
           (load->staged_bytes < STAGING_BYTES || insert_staged(load, error));
}

RowSink *sqlite_load_begin(Connection *connection, const Table *table, bool whole,
                           bool native G_GNUC_UNUSED, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    sqlite_load_forget(sqlite);
    if (!sqlite_ensure_transaction(sqlite, error))
        return NULL;
    sqlite->load = g_new(SqliteLoad, 1);
    *sqlite->load = (SqliteLoad){{.rows = load_rows}, sqlite, table_ref(table), .whole = whole};
    return &sqlite->load->sink;
}

bool sqlite_load_end(Connection *connection, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    SqliteLoad *load = sqlite->load;
    bool ok = !load || !load->staging ||
              (insert_staged(load, error) &&
               sqlite_execute(sqlite, "DROP TABLE temp." STAGING_TABLE, error));
    sqlite_load_forget(sqlite);
    return ok;
}

void sqlite_load_forget(SqliteConnection *sqlite)
{
    SqliteLoad *load = g_steal_pointer(&sqlite->load);
    if (!load)
        return;
    g_hash_table_remove(sqlite->writers, load->table);
    g_hash_table_remove(sqlite->writers, load->staging);
    table_unref(load->table);
    table_unref(load->staging);
    g_free(load);
}
