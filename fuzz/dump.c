/* The input is a byte and a dump. If that byte is odd, the dump is its blocks alone, and is
 * compressed here. */
#include <zstd.h>

#include "drivers/export/dump.h"
#include "fuzz.h"

static Table *table;

static bool use_rows(RowSink *sink G_GNUC_UNUSED, const Value *values, size_t count,
                     size_t bytes G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    for (size_t i = 0; i < count; i++)
        fuzz_use_change(&(Change){
            .table = table, .after = values + i * table->column_count, .kind = CHANGE_INSERT});
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const ValueKind kinds[] = {KIND_TEXT, KIND_INTEGER, KIND_FLOAT};
    if (size < 2)
        return 0;
    g_autoptr(Table) made = table = table_new(NULL, "t", *data / 2 % (G_N_ELEMENTS(kinds) + 1));
    for (unsigned i = 0; i < made->column_count; i++)
        made->columns[i] = (Column){.kind = kinds[i]};
    g_autoptr(GString) dump = g_string_new_len((const char *)data + 1, (gssize)size - 1);
    if (*data & 1) {
        g_autoptr(GString) plain = g_string_prepend_len(dump, "LSDUMP\0\1", 8);
        dump = g_string_set_size(g_string_new(NULL), ZSTD_compressBound(plain->len));
        dump->len = ZSTD_compress(dump->str, dump->len, plain->str, plain->len, 1);
    }
    FILE *file = fmemopen(dump->str, dump->len, "r");
    g_autoptr(GError) error = NULL;
    bool ok = dump_read(file, "input", made, &(RowSink){.rows = use_rows}, &error);
    g_assert(ok == !error);
    fclose(file);
    return 0;
}
