/* Reads an export's files of rows. */
#include <fcntl.h>
#include <sys/stat.h>

#include "drivers/csv/exact.h"
#include "drivers/csv/reader.h"
#include "drivers/export/dump.h"
#include "drivers/export/parts.h"

enum {
    BATCH_BYTES = 256 * 1024,
    BATCH_VALUES = 16384
};

FILE *export_open_file(const char *path, GError **error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    FILE *file = NULL;
    if (fd >= 0 && fstat(fd, &status) == 0 && !S_ISREG(status.st_mode))
        error_set(error, ERROR_FAILED, "%s is not a file", path);
    else if (fd < 0 || !(file = fdopen(fd, "r")))
        error_set_errno(error, "cannot open %s", path);
    if (fd >= 0 && !file)
        close(fd);
    return file;
}

static bool check_file(const char *path, const ExportFile *expected, Stop *stop, GError **error)
{
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return error_set(error, ERROR_FAILED, "the export is incomplete: %s is missing", path);
    g_autoptr(FILE) file = export_open_file(path, error);
    if (!file)
        return false;
    g_autoptr(XXH3_state_t) hash = XXH3_createState();
    XXH3_128bits_reset(hash);
    g_autofree char *buffer = g_malloc(BATCH_BYTES);
    uint64_t bytes = 0;
    for (size_t size; (size = fread(buffer, 1, BATCH_BYTES, file)); bytes += size) {
        XXH3_128bits_update(hash, buffer, size);
        if (!stop_check(stop, error))
            return false;
    }
    if (ferror(file))
        return error_set_errno(error, "cannot read %s", path);
    if (bytes != expected->bytes)
        return error_set(error, ERROR_FAILED,
                         "%s is damaged: it has %" G_GUINT64_FORMAT
                         " bytes, and should have %" G_GUINT64_FORMAT,
                         path, bytes, expected->bytes);
    return export_checksum(XXH3_128bits_digest(hash)) == expected->checksum ||
           error_set(error, ERROR_FAILED, "%s is damaged: it does not match its checksum", path);
}

bool export_check_files(const Export *export, const ExportTable *table, Stop *stop, GError **error)
{
    for (unsigned i = 0; i < table->files->len; i++) {
        const ExportFile *file = &g_array_index(table->files, ExportFile, i);
        g_autofree char *path = g_build_filename(export->folder, file->name, NULL);
        if (!check_file(path, file, stop, error))
            return stop_triggered(stop) ? false : error_hint(error, DAMAGE_HINT);
    }
    return true;
}

bool export_has_files(const Export *export, const ExportTable *table)
{
    bool all = true;
    for (unsigned i = 0; all && i < table->files->len; i++) {
        g_autofree char *path =
            g_build_filename(export->folder, g_array_index(table->files, ExportFile, i).name, NULL);
        all = g_file_test(path, G_FILE_TEST_EXISTS);
    }
    return all;
}

unsigned export_split(Connection *connection, const Table *table, Chunk *chunks, unsigned count)
{
    uint64_t files = export_find(export_of(connection), table)->files->len;
    count = MIN(count, files);
    for (unsigned i = 0; i < count; i++)
        chunks[i] = (Chunk){.start = files * i / count, .end = files * (i + 1) / count};
    return count;
}

static bool read_record(CsvReader *reader, const CsvRecord *record, const Table *table,
                        Arena *arena, Value *row, GError **error)
{
    if (record->count != MAX(table->column_count, 1))
        return csv_reader_fail(reader, error, "it has %zu fields, and the table %u columns",
                               record->count, table->column_count);
    for (unsigned i = 0; i < table->column_count; i++) {
        const CsvField *field = &record->fields[i];
        row[i] = NULL_VALUE;
        if ((field->quoted || field->text.size) &&
            !csv_value_read(&table->columns[i], value_copy(arena, field->text), arena, &row[i]))
            return csv_reader_fail(reader, error, "field %u is no value of column %s", i + 1,
                                   table->columns[i].name);
    }
    return true;
}

static bool csv_read(FILE *file, const char *name, const Table *table, RowSink *sink,
                     GError **error)
{
    g_autoptr(CsvReader) reader = csv_reader_new(file, name, (CsvSyntax){0});
    size_t width = table->column_count, capacity = BATCH_VALUES / (width + 1) + 1, count = 0;
    g_autofree Value *values = g_new(Value, capacity * width + 1);
    g_auto(Arena) arena = {0};
    CsvRecord record;
    if (!csv_reader_next(reader, &record, error)) /* the header */
        return false;
    while (record.count) {
        if (!csv_reader_next(reader, &record, error) ||
            (record.count &&
             !read_record(reader, &record, table, &arena, values + count++ * width, error)))
            return false;
        if (record.count && count < capacity && arena.size < BATCH_BYTES)
            continue;
        if (count && !sink->rows(sink, values, count, arena.size, error))
            return false;
        arena_reset(&arena);
        count = 0;
    }
    return true;
}

/* Counts rows on their way to `output`, and picks its columns. */
typedef struct {
    RowSink sink;
    RowSink *output;
    unsigned width;
    bool picks;
    GArray *positions, *picked; /* unsigned, Value */
    uint64_t rows;
} Picker;

static bool pick(RowSink *sink, const Value *values, size_t count, size_t bytes, GError **error)
{
    Picker *picker = (Picker *)sink;
    picker->rows += count;
    if (picker->picks) {
        g_array_set_size(picker->picked, 0);
        for (const Value *row = values; row < values + count * picker->width; row += picker->width)
            for (unsigned i = 0; i < picker->positions->len; i++)
                g_array_append_val(picker->picked,
                                   row[g_array_index(picker->positions, unsigned, i)]);
        values = (const Value *)picker->picked->data;
    }
    return picker->output->rows(picker->output, values, count, bytes, error);
}

bool export_read_rows(Connection *connection, const Table *wanted, Chunk chunk, RowSink *sink,
                      GError **error)
{
    const Export *export = export_of(connection);
    const ExportTable *table = export_find(export, wanted);
    const Table *stored = table->stored;
    g_autoptr(GArray) positions = g_array_new(FALSE, FALSE, sizeof(unsigned));
    g_autoptr(GArray) picked = g_array_sized_new(FALSE, FALSE, sizeof(Value), 1);
    bool picks = wanted->column_count != stored->column_count;
    for (unsigned i = 0; i < wanted->column_count; i++) {
        int position = table_find_column(stored, wanted->columns[i].name);
        if (position < 0)
            return error_set(error, ERROR_FAILED, "the export has no column %s",
                             wanted->columns[i].name);
        g_array_append_val(positions, position);
        picks |= position != (int)i;
    }
    for (uint64_t i = chunk.start; i < (chunk.end ?: table->files->len); i++) {
        const ExportFile *expected = &g_array_index(table->files, ExportFile, i);
        g_autofree char *path = g_build_filename(export->folder, expected->name, NULL);
        g_autoptr(FILE) file = export_open_file(path, error);
        Picker picker = {{pick, NULL}, sink, stored->column_count, picks, positions, picked, 0};
        if (!file || !(export->format == FORMAT_CSV ? csv_read : dump_read)(file, path, stored,
                                                                            &picker.sink, error))
            return false;
        if (picker.rows != expected->rows)
            return error_set(error, ERROR_FAILED,
                             "%s is damaged: it has %" G_GUINT64_FORMAT
                             " rows, and should have %" G_GUINT64_FORMAT,
                             path, picker.rows, expected->rows);
    }
    return true;
}
