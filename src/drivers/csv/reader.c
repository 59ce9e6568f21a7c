/* A record that runs past the buffer is scanned again once there is more, so its quotes are
 * undone in place only when it is whole. The buffer doubles, which keeps that linear. */
#include "drivers/csv/reader.h"

enum {
    BUFFER_SIZE = 256 * 1024,
    FIELD_LIMIT = 100000
};

#define RECORD_LIMIT ((size_t)2 << 30)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct CsvReader {
    FILE *file;
    const char *name;
    CsvSyntax syntax;
    bool stops[256]; /* bytes at which an unquoted field ends */

    char *buffer; /* with a newline after its data, at `end` */
    size_t size, start, end;
    bool begun, drained;
    uint64_t line, next_line;
    CsvField *fields;
    size_t count, capacity;
};

typedef enum {
    SCAN_WHOLE,
    SCAN_SHORT,
    SCAN_FAILED,
} Scan;

CsvReader *csv_reader_new(FILE *file, const char *name, CsvSyntax syntax)
{
    CsvReader *reader = g_new0(CsvReader, 1);
    syntax.delimiter = (char)(syntax.delimiter ?: ',');
    syntax.record_limit = MIN(syntax.record_limit ?: RECORD_LIMIT, RECORD_LIMIT);
    *reader = (CsvReader){
        .file = file, .name = name, .syntax = syntax, .next_line = syntax.lines_before + 1};
    reader->size = MAX(syntax.buffer_size ?: BUFFER_SIZE, strlen(BYTE_ORDER_MARK));
    reader->buffer = g_malloc(reader->size + 1);
    reader->stops[(uint8_t)syntax.delimiter] = reader->stops['\n'] = reader->stops['\r'] = true;
    reader->stops['"'] = !syntax.bare_quotes;
    return reader;
}

void csv_reader_free(CsvReader *reader)
{
    g_free(reader->buffer);
    g_free(reader->fields);
    g_free(reader);
}

bool csv_reader_fail_at(const CsvReader *reader, uint64_t line, GError **error, const char *cause)
{
    return error_set(error, ERROR_FAILED, "%s, line %" G_GUINT64_FORMAT ": %s", reader->name, line,
                     cause);
}

bool csv_reader_fail(const CsvReader *reader, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return csv_reader_fail_at(reader, reader->line, error, cause);
}

static bool refill(CsvReader *reader, GError **error)
{
    size_t kept = reader->end - reader->start;
    if (kept > reader->syntax.record_limit)
        return csv_reader_fail(reader, error,
                               "the record is longer than %zu bytes; is a quote left open?",
                               reader->syntax.record_limit);
    memmove(reader->buffer, reader->buffer + reader->start, kept);
    if (kept == reader->size) {
        size_t size = MIN(2 * kept, reader->syntax.record_limit + 1);
        char *larger = g_try_realloc(reader->buffer, size + 1);
        if (!larger)
            return csv_reader_fail(reader, error, "the record does not fit in memory");
        reader->buffer = larger;
        reader->size = size;
    }
    reader->start = 0;
    reader->end = kept + fread(reader->buffer + kept, 1, reader->size - kept, reader->file);
    reader->buffer[reader->end] = '\n';
    reader->drained = reader->end < reader->size;
    size_t mark = strlen(BYTE_ORDER_MARK);
    if (!reader->begun && reader->end >= mark && !memcmp(reader->buffer, BYTE_ORDER_MARK, mark))
        reader->start = mark;
    reader->begun = true;
    return !ferror(reader->file) || error_set_errno(error, "cannot read %s", reader->name);
}

static uint64_t count_lines(const char *at, const char *end)
{
    uint64_t lines = 0;
    for (; at < end; at++)
        lines += *at == '\n' || (*at == '\r' && at[1] != '\n');
    return lines;
}

static Scan refuse(CsvReader *reader, const char *at, const char *cause, GError **error)
{
    reader->line += count_lines(reader->buffer + reader->start, at);
    csv_reader_fail(reader, error, "field %zu %s", reader->count + 1, cause);
    return SCAN_FAILED;
}

/* The quote that closes a field whose text starts at `at`, or NULL. */
static const char *closing_quote(const char *at, const char *end)
{
    while ((at = memchr(at, '"', end - at)) && at[1] == '"')
        at += 2;
    return at;
}

static const char *past_spaces(const CsvReader *reader, const char *at)
{
    while (*at == ' ' && reader->syntax.spaced_quotes && reader->syntax.delimiter != ' ')
        at++;
    return at;
}

static Scan scan_record(CsvReader *reader, GError **error)
{
    const char *at = reader->buffer + reader->start, *end = reader->buffer + reader->end;
    for (reader->count = 0;; at++) {
        bool quoted = *past_spaces(reader, at) == '"';
        const char *first = quoted ? past_spaces(reader, at) : at;
        if (!quoted)
            while (!reader->stops[(uint8_t)*at])
                at++;
        else if ((at = closing_quote(first + 1, end)))
            at++;
        const char *last = at;
        at = at ? past_spaces(reader, at) : NULL;
        if (!reader->drained && (!at || at == end || (*at == '\r' && at + 1 == end)))
            return SCAN_SHORT;
        if (!at)
            return refuse(reader, first, "opens a quote that is never closed", error);
        if (*at != reader->syntax.delimiter && *at != '\n' && *at != '\r')
            return refuse(reader, at,
                          quoted ? "goes on after its closing quote; a quote inside a field must "
                                   "be doubled"
                                 : "holds a quote, but does not begin with one",
                          error);
        if (reader->count == FIELD_LIMIT)
            return refuse(reader, at, "is more than any table has columns", error);
        if (reader->count == reader->capacity)
            reader->fields = g_renew(CsvField, reader->fields, reader->capacity += 256);
        reader->fields[reader->count++] =
            (CsvField){value_of(first + quoted, last - first - (quoted ? 2 : 0)), quoted};
        if (*at != reader->syntax.delimiter)
            break;
    }
    at += *at == '\r' && at[1] == '\n';
    reader->start = MIN((size_t)(at + 1 - reader->buffer), reader->end);
    return SCAN_WHOLE;
}

static void undouble_quotes(Value *text)
{
    const char *end = text->data + text->size;
    char *to = memchr(text->data, '"', text->size);
    if (!to)
        return;
    for (const char *from = to; from < end; from += 1 + (*from == '"'))
        *to++ = *from;
    text->size = to - text->data;
}

bool csv_reader_next(CsvReader *reader, CsvRecord *record, GError **error)
{
    reader->line = reader->next_line;
    *record = (CsvRecord){.line = reader->line};
    for (Scan scan = SCAN_SHORT; scan == SCAN_SHORT;) {
        if (reader->start < reader->end)
            scan = scan_record(reader, error);
        else if (reader->drained)
            return true;
        if (scan == SCAN_FAILED || (scan == SCAN_SHORT && !refill(reader, error)))
            return false;
    }
    reader->next_line++;
    for (CsvField *field = reader->fields; field < reader->fields + reader->count; field++) {
        if (field->quoted) {
            reader->next_line += count_lines(field->text.data, field->text.data + field->text.size);
            undouble_quotes(&field->text);
        }
    }
    *record = (CsvRecord){reader->fields, reader->count, reader->line};
    return true;
}
