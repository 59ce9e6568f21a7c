/* Bulk loading with COPY. */
#include "drivers/postgres/parts.h"
#include "drivers/postgres/types.h"

enum {
    SEND_BYTES = 64 * 1024
};

typedef struct PgLoader {
    RowSink sink;
    PgConnection *pg;
    const Table *table;
    GString *buffer;
} PgLoader;

static bool send_data(PgConnection *pg, const char *data, size_t size, GError **error)
{
    for (size_t sent = 0; sent < size; sent += SEND_BYTES) {
        if (PQputCopyData(pg->handle, data + sent, (int)MIN(size - sent, SEND_BYTES)) != 1)
            return pg_fail(pg, NULL, error);
        if (!pg_flush(pg, error))
            return false;
    }
    return true;
}

static bool send_buffer(PgLoader *loader, GError **error)
{
    size_t size = loader->buffer->len;
    loader->buffer->len = 0;
    return send_data(loader->pg, loader->buffer->str, size, error);
}

static void append_escaped(GString *out, Value value)
{
    static const char escapes[256] = {['\\'] = '\\', ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r'};
    const char *run = value.data, *end = run + value.size;
    for (const char *at = run; at < end; at++) {
        if (G_LIKELY(!escapes[(uint8_t)*at]))
            continue;
        bytes_put(out, run, at - run);
        bytes_put(out, (char[]){'\\', escapes[(uint8_t)*at]}, 2);
        run = at + 1;
    }
    bytes_put(out, run, end - run);
}

static bool load_rows(RowSink *sink, const Value *values, size_t count, size_t bytes,
                      GError **error)
{
    (void)bytes;
    PgLoader *loader = (PgLoader *)sink;
    const Table *table = loader->table;
    GString *out = loader->buffer;
    for (size_t row = 0; row < count; row++) {
        for (unsigned i = 0; i < table->column_count; i++, values++) {
            ValueKind kind = table->columns[i].kind;
            if (i)
                bytes_put(out, "\t", 1);
            if (values->state != VALUE_SET) {
                bytes_put(out, "\\N", 2);
            } else if (kind_is_text(kind)) {
                append_escaped(out, *values);
            } else {
                if (kind == KIND_BYTES)
                    bytes_put(out, "\\", 1);
                value_append_text(out, kind, *values);
            }
        }
        bytes_put(out, "\n", 1);
        if (out->len >= SEND_BYTES && !send_buffer(loader, error))
            return false;
    }
    return true;
}

static bool load_native(RowSink *sink, const char *data, size_t count, size_t bytes, GError **error)
{
    (void)count;
    return send_data(((PgLoader *)sink)->pg, data, bytes, error);
}

/* FREEZE spares the index build, and later vacuum, from writing every page again. It is allowed
 * only after a truncation in the same transaction, and not worth a new file for a small table. */
RowSink *pg_load_begin(Connection *connection, const Table *table, bool whole, bool native,
                       GError **error)
{
    PgConnection *pg = pg_of(connection);
    bool freeze = whole && !table->partitioned && table->bytes > SEND_BYTES;
    g_autoptr(GString) sql = g_string_new(NULL);
    if (freeze)
        g_string_printf(sql, "TRUNCATE ONLY %s;", pg_quote_table(table));
    g_string_append_printf(sql, "COPY %s %s", pg_quote_table(table),
                           table->column_count ? "(" : "");
    pg_append_columns(sql, table);
    if (!pg_run(
            pg, error, "%s%s FROM STDIN (FORMAT %s%s)", sql->str, table->column_count ? ")" : "",
            native && pg_binary_is_portable(table) ? "binary" : "text", freeze ? ", FREEZE" : ""))
        return NULL;
    pg_loader_free(pg->loader);
    pg->loader = g_new(PgLoader, 1);
    *pg->loader =
        (PgLoader){{load_rows, native ? load_native : NULL}, pg, table, g_string_new(NULL)};
    return &pg->loader->sink;
}

bool pg_load_end(Connection *connection, GError **error)
{
    PgConnection *pg = pg_of(connection);
    if (!send_buffer(pg->loader, error))
        return false;
    g_clear_pointer(&pg->loader, pg_loader_free);
    if (PQputCopyEnd(pg->handle, NULL) != 1)
        return pg_fail(pg, NULL, error);
    g_autoptr(PGresult) result = pg_finish(pg, error);
    return result != NULL;
}

void pg_loader_free(PgLoader *loader)
{
    if (loader)
        g_string_free(loader->buffer, TRUE);
    g_free(loader);
}

/* TRUNCATE is refused if a foreign key from some other table points here, and CASCADE would empty
 * that table too. */
char *pg_clear_statement(const GPtrArray *tables)
{
    g_autoptr(GString) block = g_string_new("BEGIN TRUNCATE ");
    pg_append_tables(block, (const Table *const *)tables->pdata, tables->len);
    g_string_append(block, "; EXCEPTION WHEN feature_not_supported OR object_in_use THEN ");
    for (unsigned i = 0; i < tables->len; i++)
        g_string_append_printf(block, "DELETE FROM %s%s;", pg_only(tables->pdata[i]),
                               pg_quote_table(tables->pdata[i]));
    g_string_append(block, "END");
    g_autofree char *literal = pg_quote_literal(block->str);
    return g_strconcat("DO ", literal, NULL);
}

bool pg_clear(Connection *connection, const GPtrArray *tables, GError **error)
{
    g_autofree char *sql = pg_clear_statement(tables);
    return pg_run(pg_of(connection), error, "%s", sql);
}

/* A small sample is enough for sound plans. Naming the columns leaves the table due for analysis,
 * so autovacuum takes the full sample later. */
bool pg_analyze(Connection *connection, const Table *table, GError **error)
{
    g_autoptr(GString) columns = g_string_new(NULL);
    pg_append_columns(columns, table);
    return !columns->len ||
           pg_run(pg_of(connection), error, "SET default_statistics_target = 10; ANALYZE %s (%s)",
                  pg_quote_table(table), columns->str);
}
