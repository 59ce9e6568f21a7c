/* The dump format against its specification, and manifests that no export would write. */
#include <glib/gstdio.h>
#include <zstd.h>

#include "drivers/export/dump.h"
#include "drivers/export/export.h"

#define BYTES(literal) value_of(literal, sizeof(literal) - 1)
#define SIGNATURE "LSDUMP\0\1"
#define END "\0\0\0\0\0\0\0\0"
/* (5, 'ab'), (NULL, '') */
#define TWO_ROWS SIGNATURE "\0\0\0\2\0\0\0\16\11\x80\0\0\0\0\0\0\5\3ab\0\1" END

static Table *two_columns(void)
{
    Table *table = table_new(NULL, "t", 2);
    table->columns[0] = (Column){.name = "n", .type = "int", .kind = KIND_INTEGER};
    table->columns[1] = (Column){.name = "s", .type = "text", .kind = KIND_TEXT};
    return table;
}

static void test_writes_as_specified(void)
{
    g_auto(Arena) arena = {0};
    Value rows[] = {value_of_integer(&arena, 5), BYTES("ab"), NULL_VALUE, BYTES("")};
    g_autoptr(GString) out = g_string_new(NULL);
    DumpWriter *writer = dump_writer_new();
    g_assert_true(dump_append_rows(writer, rows, 2, 2, out, NULL) && dump_end(writer, out, NULL));
    dump_writer_free(writer);
    char content[99];
    size_t size = ZSTD_decompress(content, sizeof content, out->str, out->len);
    g_assert_cmpmem(content, size, TWO_ROWS, sizeof TWO_ROWS - 1);
}

typedef struct {
    RowSink sink;
    GString *text;
} Printer;

static bool print_rows(RowSink *sink, const Value *values, size_t count, size_t bytes G_GNUC_UNUSED,
                       GError **error G_GNUC_UNUSED)
{
    for (size_t i = 0; i < 2 * count; i++)
        value_append_literal(((Printer *)sink)->text, i % 2 ? KIND_TEXT : KIND_INTEGER, values[i],
                             SIZE_MAX);
    return true;
}

static void test_reads_only_what_is_specified(void)
{
    const struct {
        Value content;
        const char *result;
    } cases[] = {
        {BYTES(TWO_ROWS), "5'ab'NULL''"},
        {BYTES(TWO_ROWS "x"), "it goes on after its end"},
        {BYTES("LSDUMP\0\2" END), "it does not begin as a dump"},
        {BYTES(SIGNATURE), "it is cut short"},
        {BYTES(SIGNATURE "\0\0\0\1\xff\xff\xff\xff"), "it is cut short"},
        {BYTES(SIGNATURE "\0\1\0\1\0\0\0\0" END), "a block has too many rows"},
        {BYTES(SIGNATURE "\0\0\0\1\0\0\0\3\0\0\0" END), "a block is longer than its rows"},
        {BYTES(SIGNATURE "\0\0\0\1\0\0\0\2\0\7" END), "does not fit its block or its column"},
        {BYTES(SIGNATURE "\0\0\0\1\0\0\0\3\2x\0" END), "does not fit its block or its column"},
    };
    g_autoptr(Table) table = two_columns();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        char packed[200];
        Value content = cases[i].content;
        FILE *file = fmemopen(
            packed, ZSTD_compress(packed, sizeof packed, content.data, content.size, 1), "r");
        g_autoptr(GString) text = g_string_new(NULL);
        g_autoptr(GError) error = NULL;
        Printer printer = {{print_rows, NULL}, text};
        dump_read(file, "f", table, &printer.sink, &error);
        fclose(file);
        g_assert_true(g_str_has_suffix(error ? error->message : text->str, cases[i].result));
    }
}

static void test_a_manifest_names_only_its_own_files(void)
{
    static const char *const names[] = {"t.dump", "../t.dump", "/t.dump", "a/b", "..", ""};
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    g_autofree char *path = g_build_filename(folder, EXPORT_MANIFEST, NULL);
    g_autoptr(Table) table = two_columns();
    Connection source = {driver_for_dialect("sqlite", NULL), .identity = "i", .version = "v"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autoptr(Export) export = export_new(folder, FORMAT_DUMP, &source);
        export->schema = json_object();
        g_array_append_vals(export_add_table(export, table, true, 1)->files,
                            &(ExportFile){names[i], .checksum = ""}, 1);
        g_assert_true(export_write_manifest(export, path, NULL));
        g_autoptr(GError) error = NULL;
        g_autoptr(Export) read = export_open(folder, &error);
        g_assert_true(i ? strstr(error->message, "is no file of its folder") != NULL : !error);
    }
    g_remove(path);
    g_remove(folder);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/export/writes_as_specified", test_writes_as_specified);
    g_test_add_func("/export/reads_only_what_is_specified", test_reads_only_what_is_specified);
    g_test_add_func("/export/a_manifest_names_only_its_own_files",
                    test_a_manifest_names_only_its_own_files);
    return g_test_run();
}
