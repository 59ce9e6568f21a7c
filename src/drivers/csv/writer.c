#include "drivers/csv/writer.h"

#include <math.h>
#include <stdlib.h>

#include "drivers/csv/exact.h"
#include "model/misfit.h"

typedef struct {
    const CsvStyle *style;
    Value marker;
    GString *out, *text;
    bool alone; /* each line has one field, and an empty one would look blank */
} Writer;

bool csv_style_check(const CsvStyle *style, GError **error)
{
    const char *marker = style->null_as;
    if (marker && strpbrk(marker, ",\"\r\n"))
        return error_set(error, ERROR_USAGE,
                         "the NULL marker cannot hold a comma, a quote or a line break");
    return true;
}

static Writer writer_over(GString *out, GString *text, const CsvStyle *style, const Table *table)
{
    const char *marker = style->null_as ?: style->dialect == CSV_MYSQL ? "\\N" : "";
    return (Writer){style, value_of_text(marker), out, text, table->column_count == 1};
}

/* Sixteen bytes at a time, since this is most of the writer's work. */
static bool has_separator(Value text)
{
    typedef char Block __attribute__((vector_size(16)));
    Block block, hits = {0};
    size_t at = 0;
    for (; at + sizeof block <= text.size; at += sizeof block) {
        memcpy(&block, text.data + at, sizeof block);
        hits |= (block == ',') | (block == '"') | (block == '\n') | (block == '\r');
    }
    uint64_t halves[2];
    memcpy(halves, &hits, sizeof halves);
    bool found = halves[0] | halves[1];
    for (; at < text.size; at++) {
        char byte = text.data[at];
        found |= (byte == ',') | (byte == '"') | (byte == '\n') | (byte == '\r');
    }
    return found;
}

/* COPY takes a bare \. for the end of the data. Some readers take a bare NULL or \N for NULL. */
static bool needs_quotes(const Writer *writer, Value text)
{
    return has_separator(text) || value_equal(text, writer->marker) ||
           csv_starts_with(text, "\xef\xbb\xbf") ||
           (writer->alone && (!text.size || value_equal(text, value_of_text("\\.")))) ||
           value_equal(text, value_of_text("NULL")) || value_equal(text, value_of_text("\\N"));
}

/* In binary, a high byte is escaped lest LOAD DATA take what follows for part of a character. */
static void append_for_mysql(GString *out, Value text, bool binary)
{
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        if (byte == '"')
            g_string_append_c(out, '"');
        else if (byte == '\\' || !byte || (binary && (byte & 0x80)))
            g_string_append_c(out, '\\');
        g_string_append_c(out, byte ? byte : '0');
    }
}

static void append_field(const Writer *writer, Value text, bool binary)
{
    GString *out = writer->out;
    bool quoted = needs_quotes(writer, text);
    if (quoted)
        g_string_append_c(out, '"');
    if (writer->style->dialect == CSV_MYSQL) {
        append_for_mysql(out, text, binary);
    } else if (text.size) {
        const char *at = text.data, *end = at + text.size;
        for (const char *quote; quoted && (quote = memchr(at, '"', end - at)); at = quote + 1) {
            bytes_put(out, at, quote + 1 - at);
            g_string_append_c(out, '"');
        }
        bytes_put(out, at, end - at);
    }
    if (quoted)
        g_string_append_c(out, '"');
}

static void append_single(GString *out, float number)
{
    static const char *const formats[] = {"%.6g", "%.7g", "%.8g", "%.9g"};
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        if (strtof(g_ascii_formatd(text, sizeof text, formats[i], number), NULL) == number)
            break;
    g_string_append(out, text);
}

static bool is_bits(const Column *column)
{
    return g_strcmp0(column->native.base, "bit") == 0;
}

/* LOAD DATA would store the characters of a BIT's digits. */
static void append_bits(GString *out, ValueKind kind, Value value)
{
    g_autofree char *digits = kind == KIND_DECIMAL ? g_strndup(value.data, value.size) : NULL;
    bytes_put_be(out, digits ? g_ascii_strtoull(digits, NULL, 10) : (uint64_t)value_integer(value),
                 NUMBER_SIZE);
}

/* A loader's column may be wider than a single, so loaders get its exact value. */
static void append_value(const Writer *writer, const Column *column, Value value)
{
    const CsvStyle *style = writer->style;
    GString *text = g_string_truncate(writer->text, 0);
    ValueKind kind = column->kind;
    bool mysql = style->dialect == CSV_MYSQL;
    uint32_t size = value.size;
    if (column->may_misfit || (kind < KIND_BYTES && size != NUMBER_SIZE))
        misfit_unwrap(&kind, &value);
    if (style->tags_misfits && size != value.size)
        g_string_append(text, csv_tags[MIN(kind, KIND_TEXT)]);
    else if (style->tags_misfits && column->may_misfit && kind_is_text(kind) &&
             (csv_tagged_kind(value) || csv_starts_with(value, CSV_PLAIN_TAG)))
        g_string_append(text, CSV_PLAIN_TAG);
    if (mysql && (kind == KIND_INTEGER || kind == KIND_DECIMAL) && is_bits(column)) {
        append_bits(text, kind, value);
        kind = KIND_BYTES;
    } else if (kind == KIND_INSTANT && !mysql && !text->len && !csv_ends_with(value, "infinity")) {
        bytes_put(text, value.data, value.size);
        g_string_insert(text,
                        (gssize)(text->len - (csv_ends_with(value, CSV_ERA) ? strlen(CSV_ERA) : 0)),
                        CSV_ZONE);
    } else if (kind == KIND_FLOAT && column->size == 4 && !column->may_misfit &&
               style->dialect == CSV_STANDARD && isfinite(value_float(value))) {
        append_single(text, (float)value_float(value));
    } else if (text->len || kind < (mysql ? KIND_BYTES : KIND_TEXT)) {
        value_append_text(text, mysql && kind == KIND_BOOLEAN ? KIND_INTEGER : kind, value);
    }
    append_field(writer, text->len ? value_of(text->str, text->len) : value, kind == KIND_BYTES);
}

static void end_line(const Writer *writer)
{
    if (writer->style->crlf)
        g_string_append_c(writer->out, '\r');
    g_string_append_c(writer->out, '\n');
}

void csv_append_header(GString *out, const CsvStyle *style, const Table *table)
{
    Writer writer = writer_over(out, NULL, style, table);
    for (unsigned i = 0; i < table->column_count; i++) {
        if (i)
            g_string_append_c(out, ',');
        append_field(&writer, value_of_text(table->columns[i].name), false);
    }
    end_line(&writer);
}

void csv_append_rows(GString *out, const CsvStyle *style, const Table *table, const Value *values,
                     size_t count)
{
    g_autoptr(GString) text = g_string_new(NULL);
    Writer writer = writer_over(out, text, style, table);
    for (size_t row = 0; row < count; row++) {
        for (unsigned i = 0; i < table->column_count; i++, values++) {
            if (i)
                g_string_append_c(out, ',');
            if (values->state == VALUE_SET)
                append_value(&writer, &table->columns[i], *values);
            else
                bytes_put(out, writer.marker.data, writer.marker.size);
        }
        end_line(&writer);
    }
}
