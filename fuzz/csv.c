/* The input is a byte that chooses the syntax and the buffer's size, and then a CSV file. */
#include "drivers/csv/exact.h"
#include "drivers/csv/field.h"
#include "drivers/csv/reader.h"
#include "drivers/csv/writer.h"
#include "fuzz.h"

/* All that the reader makes of the file. */
static GString *read_all(const uint8_t *data, size_t size, CsvSyntax syntax)
{
    FILE *file = fmemopen((void *)data, size, "r");
    g_autoptr(CsvReader) reader = csv_reader_new(file, "input", syntax);
    g_autoptr(GError) error = NULL;
    g_auto(Arena) arena = {0};
    GString *out = g_string_new(NULL);
    for (CsvRecord record; csv_reader_next(reader, &record, &error) && record.count;) {
        bytes_put_be(out, record.line, 8);
        for (size_t i = 0; i < record.count; i++) {
            Column column = {.kind = i % KIND_NATIVE + 1, .may_misfit = record.line % 2};
            Value value;
            bytes_put(out, record.fields[i].text.data, record.fields[i].text.size);
            if (csv_value_read(&column, record.fields[i].text, &arena, &value))
                value_append_literal(out, column.kind, value, SIZE_MAX);
            CsvOptions options = {.decimal_mark = record.line % 3, .date_order = record.line % 3};
            value = csv_trim(record.fields[i].text);
            if (value.size && !csv_field_read(&options, &column, &arena, &value).cause)
                value_append_literal(out, column.kind, value, SIZE_MAX);
        }
    }
    fclose(file);
    return g_string_append(out, error ? error->message : "");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    CsvSyntax syntax = {
        .delimiter = *data & 1 ? ';' : ',', .bare_quotes = *data & 2, .spaced_quotes = *data & 2};
    g_autoptr(GString) at_once = read_all(data + 1, size - 1, syntax);
    syntax.buffer_size = *data / 4 + 1;
    g_autoptr(GString) in_pieces = read_all(data + 1, size - 1, syntax);
    g_assert(g_string_equal(at_once, in_pieces));
    return 0;
}
