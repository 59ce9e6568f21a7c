#include "drivers/csv/writer.h"

#include <math.h>
#include <stdlib.h>

#include "model/misfit.h"

#define ZONE "+00"
#define ERA " BC"

#define PLAIN_TAG "\\value:" /* before text that would otherwise look tagged */

/* By the kind that a misfit really has. */
static const char *const tags[KIND_TEXT + 1] = {
    [KIND_BOOLEAN] = "\\boolean:", [KIND_INTEGER] = "\\integer:", [KIND_FLOAT] = "\\real:",
    [KIND_BYTES] = "\\blob:",      [KIND_TEXT] = "\\text:",
};

typedef struct {
    const CsvStyle *style;
    Value marker;
    GString *out, *text;
    bool alone; /* each line has one field, and an empty one would look blank */
} Writer;

static bool starts_with(Value text, const char *prefix)
{
    return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

static bool ends_with(Value text, const char *suffix)
{
    size_t size = strlen(suffix);
    return text.size >= size && memcmp(text.data + text.size - size, suffix, size) == 0;
}

/* 0 if it has no tag. */
static ValueKind tagged_kind(Value text)
{
    for (ValueKind kind = KIND_BOOLEAN; starts_with(text, "\\") && kind <= KIND_TEXT; kind++)
        if (starts_with(text, tags[kind]))
            return kind;
    return 0;
}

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
           starts_with(text, "\xef\xbb\xbf") ||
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
        g_string_append(text, tags[MIN(kind, KIND_TEXT)]);
    else if (style->tags_misfits && column->may_misfit && kind_is_text(kind) &&
             (tagged_kind(value) || starts_with(value, PLAIN_TAG)))
        g_string_append(text, PLAIN_TAG);
    if (mysql && (kind == KIND_INTEGER || kind == KIND_DECIMAL) && is_bits(column)) {
        append_bits(text, kind, value);
        kind = KIND_BYTES;
    } else if (kind == KIND_INSTANT && !mysql && !text->len && !ends_with(value, "infinity")) {
        bytes_put(text, value.data, value.size);
        g_string_insert(text, (gssize)(text->len - (ends_with(value, ERA) ? strlen(ERA) : 0)),
                        ZONE);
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

static bool read_integer(Value text, Arena *arena, Value *value)
{
    bool negative = starts_with(text, "-"), digits = text.size > negative;
    uint64_t number = 0;
    for (size_t i = negative; i < text.size; i++) {
        digits &= g_ascii_isdigit(text.data[i]);
        number = number * 10 + (uint8_t)(text.data[i] - '0');
    }
    *value = value_of_integer(arena, (int64_t)(negative ? -number : number));
    return digits && text.size <= 19U + negative && number <= (uint64_t)INT64_MAX + negative;
}

static bool read_float(Value text, bool single, Arena *arena, Value *value)
{
    char copy[G_ASCII_DTOSTR_BUF_SIZE] = "", *end;
    if (!text.size || text.size >= sizeof copy)
        return false;
    memcpy(copy, text.data, text.size);
    *value = value_of_float(arena, single ? strtof(copy, &end) : strtod(copy, &end));
    return end == copy + text.size;
}

static bool read_hex(Value text, Arena *arena, Value *value)
{
    if (!starts_with(text, "\\x") || text.size % 2)
        return false;
    char *bytes = arena_alloc(arena, text.size / 2);
    *value = value_of(bytes, text.size / 2 - 1);
    for (size_t i = 2; i < text.size; i += 2) {
        int high = g_ascii_xdigit_value(text.data[i]), low = g_ascii_xdigit_value(text.data[i + 1]);
        if (high < 0 || low < 0)
            return false;
        *bytes++ = (char)(high << 4 | low);
    }
    return true;
}

static bool read_as(ValueKind kind, bool single, Value text, Arena *arena, Value *value)
{
    *value = text;
    switch (kind) {
    case KIND_BOOLEAN:
        *value = value_of_integer(arena, value_equal(text, value_of_text("true")));
        return value_integer(*value) || value_equal(text, value_of_text("false"));
    case KIND_INTEGER:
        return read_integer(text, arena, value);
    case KIND_FLOAT:
        return read_float(text, single, arena, value);
    case KIND_BYTES:
        return read_hex(text, arena, value);
    case KIND_INSTANT:
        if (ends_with(text, ZONE ERA)) {
            char *copy = arena_copy(arena, text.data, text.size);
            size_t era = sizeof ERA - 1;
            memcpy(copy + text.size - strlen(ZONE ERA), text.data + text.size - era, era);
            *value = value_of(copy, text.size - strlen(ZONE));
        } else if (ends_with(text, ZONE)) {
            value->size -= strlen(ZONE);
        }
        return true;
    default:
        return true;
    }
}

static Value without(Value text, const char *prefix)
{
    return value_of(text.data + strlen(prefix), text.size - strlen(prefix));
}

bool csv_value_read(const Column *column, Value text, Arena *arena, Value *value)
{
    ValueKind own = column->may_misfit || column->kind < KIND_BYTES ? tagged_kind(text) : 0;
    if (own) {
        bool ok = read_as(own, false, without(text, tags[own]), arena, value);
        *value = misfit_wrap(arena, own, *value);
        return ok;
    }
    if (column->may_misfit && starts_with(text, PLAIN_TAG))
        text = without(text, PLAIN_TAG);
    return read_as(column->kind, column->size == 4 && !column->may_misfit, text, arena, value);
}
