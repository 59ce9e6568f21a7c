/* The CSV writer and reader, against text written out here and against each other. */
#include "drivers/csv/exact.h"
#include "drivers/csv/reader.h"
#include "drivers/csv/writer.h"
#include "model/misfit.h"

/* Each record as "LINE:field|<quoted field>;", and then any error. */
static char *split(const char *text, size_t size, CsvSyntax syntax)
{
    FILE *file = tmpfile();
    fwrite(text, 1, size, file);
    fseek(file, 0, SEEK_SET);
    g_autoptr(CsvReader) reader = csv_reader_new(file, "f.csv", syntax);
    g_autoptr(GError) error = NULL;
    GString *out = g_string_new(NULL);
    for (CsvRecord record; csv_reader_next(reader, &record, &error) && record.count;) {
        g_string_append_printf(out, "%d:", (int)record.line);
        for (size_t i = 0; i < record.count; i++)
            g_string_append_printf(out, record.fields[i].quoted ? "<%.*s>%c" : "%.*s%c",
                                   (int)record.fields[i].text.size, record.fields[i].text.data,
                                   i + 1 < record.count ? '|' : ';');
    }
    fclose(file);
    return g_string_free(g_string_append(out, error ? error->message : ""), FALSE);
}

static void test_records_at_every_buffer_size(void)
{
    static const struct {
        const char *text, *records;
        CsvSyntax syntax;
    } cases[] = {
        {"", "", {0}},
        {"\xef\xbb\xbf", "", {0}},
        {"\xef\xbb\xbf\"a\",b", "1:<a>|b;", {0}},
        {"a,\r\n\n,\"\"\rb,", "1:a|;2:;3:|<>;4:b|;", {0}},
        {"\"x\r\n\"\"y\"\",\n\",\"\"\"\"\r\nz\r", "1:<x\r\n\"y\",\n>|<\">;4:z;", {0}},
        {"a,b;5\" disk", "1:a,b|5\" disk;", {.delimiter = ';', .bare_quotes = true}},
        {"a\n\"b\nc\",\"d\ne",
         "1:a;f.csv, line 3: field 2 opens a quote that is never closed",
         {0}},
        {"a,b\"", "f.csv, line 1: field 2 holds a quote, but does not begin with one", {0}},
        {"\"a\nb\" ,c",
         "f.csv, line 2: field 1 goes on after its closing quote; a quote inside a field must be "
         "doubled",
         {0}},
        {"a\n\"0123456789012345678901234567890123456789",
         "1:a;f.csv, line 2: the record is longer than 9 bytes; is a quote left open?",
         {.record_limit = 9}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        for (CsvSyntax syntax = cases[i].syntax; ++syntax.buffer_size < 24;) {
            g_autofree char *found = split(cases[i].text, strlen(cases[i].text), syntax);
            g_assert_cmpstr(found, ==, cases[i].records);
        }
    }
}

#define TEXT(literal) value_of(literal, sizeof(literal) - 1)

static void test_each_dialect(void)
{
    static const ValueKind kinds[] = {KIND_TEXT,  KIND_TEXT,    KIND_TEXT,    KIND_TEXT, KIND_TEXT,
                                      KIND_BYTES, KIND_BOOLEAN, KIND_INSTANT, KIND_FLOAT};
    g_autoptr(Table) table = table_new(NULL, "t", G_N_ELEMENTS(kinds));
    for (unsigned i = 0; i < table->column_count; i++)
        table->columns[i] = (Column){.kind = kinds[i], .size = 4};
    g_auto(Arena) arena = {0};
    Value row[] = {NULL_VALUE,
                   TEXT(""),
                   TEXT("\\N"),
                   TEXT("NULL"),
                   TEXT("a\\,\"b"),
                   TEXT("\0\xe2"),
                   value_of_integer(&arena, 1),
                   TEXT("0044-03-15 12:00:00 BC"),
                   value_of_float(&arena, 0.1F)};
    static const struct {
        CsvStyle style;
        const char *line;
    } cases[] = {
        {{0}, ",\"\",\"\\N\",\"NULL\",\"a\\,\"\"b\",\\x00e2,true,0044-03-15 12:00:00+00 BC,0.1\n"},
        {{CSV_POSTGRES, "\\N", .crlf = true},
         "\\N,,\"\\N\",\"NULL\",\"a\\,\"\"b\",\\x00e2,true,0044-03-15 12:00:00+00 BC,"
         "0.10000000149011612\r\n"},
        {{.dialect = CSV_MYSQL},
         "\\N,,\"\\\\N\",\"NULL\",\"a\\\\,\"\"b\",\\0\\\xe2,1,0044-03-15 12:00:00 BC,"
         "0.10000000149011612\n"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) out = g_string_new(NULL);
        csv_append_rows(out, &cases[i].style, table, row, 1);
        g_assert_cmpstr(out->str, ==, cases[i].line);
    }
}

static Value any_value(GRand *random, ValueKind kind, Arena *arena)
{
    static const char *const pieces[] = {
        ",",   "\"",      "\n",       "\r",   "\\", ".",
        "\\x", "\\text:", "\\value:", "\xff", "1",  "\xef\xbb\xbf"};
    uint64_t bits = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
    double number;
    memcpy(&number, &bits, sizeof number);
    if (kind < KIND_BYTES)
        return kind == KIND_FLOAT ? value_of_float(arena, number)
                                  : value_of_integer(arena, (int64_t)bits);
    g_autoptr(GString) text = g_string_new_len("", bits % 16 == 0);
    for (int count = g_rand_int_range(random, 0, bits % 3 ? 4 : 12); count--;)
        g_string_append(text, pieces[g_rand_int(random) % G_N_ELEMENTS(pieces)]);
    return value_copy(arena, value_of(text->str, text->len));
}

static void test_rows_come_back(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    for (unsigned round = 0; round < 300; round++) {
        g_auto(Arena) arena = {0};
        g_autoptr(Table) table = table_new(NULL, "t", round % 4 + 1);
        size_t width = table->column_count, rows = 20;
        for (unsigned i = 0; i < width; i++)
            table->columns[i] = (Column){.kind = g_rand_int_range(random, KIND_INTEGER, KIND_DATE),
                                         .may_misfit = g_rand_boolean(random)};
        Value *values = arena_new(&arena, Value, rows * width);
        for (size_t i = 0; i < rows * width; i++) {
            const Column *column = &table->columns[i % width];
            ValueKind other = g_rand_int_range(random, KIND_INTEGER, KIND_DECIMAL);
            int choice = g_rand_int_range(random, 0, 5);
            values[i] = choice == 0 ? NULL_VALUE
                        : choice == 1 && column->may_misfit
                            ? misfit_wrap(&arena, other, any_value(random, other, &arena))
                            : any_value(random, column->kind, &arena);
        }
        g_autoptr(GString) out = g_string_new(NULL);
        csv_append_rows(out, &(CsvStyle){.crlf = round % 3, .tags_misfits = true}, table, values,
                        rows);
        FILE *file = fmemopen(out->str, out->len, "r");
        g_autoptr(CsvReader) reader = csv_reader_new(file, "f", (CsvSyntax){.buffer_size = round});
        CsvRecord record;
        for (size_t row = 0; row <= rows; row++) {
            g_assert_true(csv_reader_next(reader, &record, NULL));
            g_assert_cmpuint(record.count, ==, row < rows ? width : 0);
            for (size_t i = 0; i < record.count; i++) {
                Value value = NULL_VALUE;
                if (record.fields[i].quoted || record.fields[i].text.size)
                    g_assert_true(
                        csv_value_read(&table->columns[i], record.fields[i].text, &arena, &value));
                g_assert_true(value_equal(value, values[row * width + i]));
            }
        }
        fclose(file);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/csv/records_at_every_buffer_size", test_records_at_every_buffer_size);
    g_test_add_func("/csv/each_dialect", test_each_dialect);
    g_test_add_func("/csv/rows_come_back", test_rows_come_back);
    return g_test_run();
}
