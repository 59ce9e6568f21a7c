/* Bulk loading with COPY. Rows go in binary, unless a column's type has no encoder. From the first
 * value that an encoder declines, a second COPY takes the rest as text. */
#include "drivers/postgres/binary.h"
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
    PgEncoder *encoders; /* for each column, while rows go in binary */
    bool freeze;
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

static void append_text_row(GString *out, const Table *table, const Value *row)
{
    for (unsigned i = 0; i < table->column_count; i++) {
        ValueKind kind = table->columns[i].kind;
        if (i)
            bytes_put(out, "\t", 1);
        if (row[i].state != VALUE_SET) {
            bytes_put(out, "\\N", 2);
        } else if (kind_is_text(kind)) {
            value_append_escaped(out, row[i]);
        } else {
            if (kind == KIND_BYTES)
                bytes_put(out, "\\", 1);
            value_append_text(out, kind, row[i]);
        }
    }
    bytes_put(out, "\n", 1);
}

static bool append_binary_row(PgLoader *loader, const Value *row)
{
    GString *out = loader->buffer;
    size_t start = out->len;
    bytes_put_be(out, loader->table->column_count, 2);
    for (unsigned i = 0; i < loader->table->column_count; i++) {
        if (row[i].state != VALUE_SET) {
            bytes_put_be(out, UINT32_MAX, 4);
        } else if (!loader->encoders[i](out, row[i])) {
            g_string_truncate(out, start);
            return false;
        }
    }
    return true;
}

static bool start_copy(PgLoader *loader, const char *before, bool binary, GError **error)
{
    const Table *table = loader->table;
    g_autoptr(GString) columns = g_string_new(NULL);
    pg_append_columns(columns, table);
    return pg_run(loader->pg, error, "%sCOPY %s %s%s%s FROM STDIN (FORMAT %s%s)", before,
                  pg_quote_table(table), columns->len ? "(" : "", columns->str,
                  columns->len ? ")" : "", binary ? "binary" : "text",
                  loader->freeze ? ", FREEZE" : "");
}

static bool end_copy(PgLoader *loader, GError **error)
{
    if (loader->encoders)
        bytes_put_be(loader->buffer, UINT16_MAX, 2);
    g_clear_pointer(&loader->encoders, g_free);
    if (!send_buffer(loader, error))
        return false;
    if (PQputCopyEnd(loader->pg->handle, NULL) != 1)
        return pg_fail(loader->pg, NULL, error);
    g_autoptr(PGresult) result = pg_finish(loader->pg, error);
    return result != NULL;
}

static bool load_rows(RowSink *sink, const Value *values, size_t count, size_t bytes G_GNUC_UNUSED,
                      GError **error)
{
    PgLoader *loader = (PgLoader *)sink;
    for (size_t i = 0; i < count; i++, values += loader->table->column_count) {
        if (loader->encoders && !append_binary_row(loader, values) &&
            (!end_copy(loader, error) || !start_copy(loader, "", false, error)))
            return false;
        if (!loader->encoders)
            append_text_row(loader->buffer, loader->table, values);
        if (loader->buffer->len >= SEND_BYTES && !send_buffer(loader, error))
            return false;
    }
    return true;
}

static bool load_native(RowSink *sink, const char *data, size_t count G_GNUC_UNUSED, size_t bytes,
                        GError **error)
{
    return send_data(((PgLoader *)sink)->pg, data, bytes, error);
}

static PgEncoder *find_encoders(const Table *table)
{
    g_autofree PgEncoder *encoders = g_new(PgEncoder, table->column_count);
    for (unsigned i = 0; i < table->column_count; i++)
        if (!(encoders[i] = pg_binary_encoder(&table->columns[i])))
            return NULL;
    return g_steal_pointer(&encoders);
}

/* FREEZE spares the index build, and later vacuum, from writing every page again. It is allowed
 * only after a truncation in the same transaction, and not worth a new file for a small table. */
RowSink *pg_load_begin(Connection *connection, const Table *table, bool whole, bool native,
                       GError **error)
{
    static const char header[PG_COPY_HEADER_SIZE] = "PGCOPY\n\377\r\n";
    PgConnection *pg = pg_of(connection);
    pg_loader_free(pg->loader);
    PgLoader *loader = pg->loader = g_new(PgLoader, 1);
    *loader = (PgLoader){
        .sink = {load_rows, native ? load_native : NULL},
        .pg = pg,
        .table = table,
        .buffer = g_string_new(NULL),
        .encoders = native ? NULL : find_encoders(table),
        .freeze = whole && !table->partitioned && table->bytes > SEND_BYTES,
    };
    if (loader->encoders)
        bytes_put(loader->buffer, header, sizeof header);
    g_autofree char *truncate = g_strdup_printf("TRUNCATE ONLY %s;", pg_quote_table(table));
    bool binary = native ? pg_binary_is_portable(table) : loader->encoders != NULL;
    return start_copy(loader, loader->freeze ? truncate : "", binary, error) ? &loader->sink : NULL;
}

bool pg_load_end(Connection *connection, GError **error)
{
    PgConnection *pg = pg_of(connection);
    bool ok = end_copy(pg->loader, error);
    g_clear_pointer(&pg->loader, pg_loader_free);
    return ok;
}

void pg_loader_free(PgLoader *loader)
{
    if (!loader)
        return;
    g_string_free(loader->buffer, TRUE);
    g_free(loader->encoders);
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
    return pg_do_block("%s", block->str);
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
