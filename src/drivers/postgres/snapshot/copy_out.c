/* Turns what COPY TO STDOUT sends into batches of rows. */
#include "drivers/postgres/binary.h"
#include "drivers/postgres/parts.h"
#include "drivers/postgres/types.h"

enum {
    BATCH_BYTES = 256 * 1024
};

/* Undoes COPY's escapes in place, and returns the new size. */
static size_t unescape(char *text, size_t size)
{
    static const char letters[] = "bfnrtv", characters[] = "\b\f\n\r\t\v";
    char *to = text;
    for (const char *from = text, *end = text + size; from < end; to++) {
        *to = *from++;
        if (*to == '\\' && from < end) {
            const char *letter = strchr(letters, *from);
            *to = *(letter ? &characters[letter - letters] : from);
            from++;
        }
    }
    return to - text;
}

/* Parses one line of COPY's text format, and returns where the next starts. */
static char *parse_line(const Table *table, char *line, char *limit, Arena *arena, Value *row)
{
    char *end = memchr(line, '\n', limit - line) ?: limit;
    bool escaped = memchr(line, '\\', end - line) != NULL;
    for (unsigned i = 0; i < table->column_count; i++) {
        char *tab = memchr(line, '\t', end - line) ?: end;
        size_t size = tab - line;
        if (escaped && size == 2 && line[0] == '\\' && line[1] == 'N')
            row[i] = NULL_VALUE;
        else if (!pg_value_parse(&table->columns[i], line, escaped ? unescape(line, size) : size,
                                 arena, &row[i]))
            row[i] = value_of("", 0);
        line = MIN(tab + 1, end);
    }
    return MIN(end + 1, limit);
}

static bool deliver(const Table *table, bool binary, RowSink *sink, GString *batch, size_t count,
                    Arena *arena, GError **error)
{
    size_t bytes = batch->len;
    batch->len = 0;
    if (sink->native)
        return sink->native(sink, batch->str, count, bytes, error);
    arena_reset(arena);
    Value *values = arena_new(arena, Value, count * table->column_count);
    char *line = batch->str;
    Cursor cursor = cursor_over(line, bytes);
    for (size_t i = 0; i < count; i++) {
        Value *row = values + i * table->column_count;
        if (!binary)
            line = parse_line(table, line, batch->str + bytes, arena, row);
        else if (!pg_binary_decode(table, &cursor, arena, row))
            return error_set(error, ERROR_SCHEMA, "table %s has changed", table->label);
    }
    return !count || sink->rows(sink, values, count, bytes, error);
}

bool pg_read_copy(PgConnection *pg, const Table *table, bool binary, RowSink *sink, GError **error)
{
    g_auto(Arena) arena = {0};
    g_autoptr(GString) batch = g_string_new(NULL);
    size_t count = 0, header = binary && !sink->native ? PG_COPY_HEADER_SIZE : 0;
    char *message;
    int size;
    while ((size = PQgetCopyData(pg->handle, &message, true)) >= 0) {
        if (size == 0) {
            if (!pg_receive(pg, error))
                return false;
            continue;
        }
        if (batch->len >= BATCH_BYTES) {
            if (!deliver(table, binary, sink, batch, count, &arena, error)) {
                PQfreemem(message);
                return false;
            }
            count = 0;
        }
        header = MIN(header, (size_t)size);
        bytes_put(batch, message + header, size - header);
        header = 0;
        PQfreemem(message);
        count++;
    }
    if (size == PG_COPY_BROKEN)
        return pg_fail(pg, NULL, error);
    g_autoptr(PGresult) result = pg_finish(pg, error);
    /* The binary format's trailer is a message too, but no row. */
    return result && (!count || deliver(table, binary, sink, batch, count - binary, &arena, error));
}
