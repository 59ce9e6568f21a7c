#include "drivers/export/writer.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/file.h"
#include "drivers/csv/writer.h"
#include "drivers/export/dump.h"
#include "drivers/export/parts.h"

#define STAGE ".lockstep-partial"
#define REPLACED "replaced.json" /* in the stage: the earlier manifest, while its files go */

enum {
    STEM_BYTES = 160,
    WRITE_BYTES = 256 * 1024
};

typedef struct {
    char *stem;
    unsigned parts;
} FileNames;

struct ExportWriter {
    char *folder, *stage;
    int lock; /* the folder's descriptor */
    Export *earlier, *export;
    uint64_t file_bytes;
    GHashTable *namings; /* by ExportTable, for those that it writes */
    GHashTable *ours;    /* the names of the earlier export's files */
    GMutex mutex;        /* guards the namings and the tables' files */
};

static void add_file_names(GHashTable *names, const Export *export)
{
    for (unsigned i = 0; export && i < export->tables->len; i++) {
        const GArray *files = ((const ExportTable *)export->tables->pdata[i])->files;
        for (unsigned j = 0; j < files->len; j++)
            g_hash_table_add(names, (char *)g_array_index(files, ExportFile, j).name);
    }
}

static bool remove_file(const char *folder, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return unlink(path) == 0 || errno == ENOENT || error_set_errno(error, "cannot remove %s", path);
}

static bool move_file(const char *from, const char *name, const char *to, const char *new_name,
                      GError **error)
{
    g_autofree char *old = g_build_filename(from, name, NULL);
    g_autofree char *new = g_build_filename(to, new_name, NULL);
    return rename(old, new) == 0 || error_set_errno(error, "cannot write %s", new);
}

/* Removes the folder's files that the replaced manifest, if any, names and `kept` does not. */
static bool remove_replaced(const ExportWriter *writer, const Export *kept, GError **error)
{
    g_autofree char *path = g_build_filename(writer->stage, REPLACED, NULL);
    g_autoptr(Export) listed = export_read_manifest(path, writer->folder, NULL);
    g_autoptr(GHashTable) gone = g_hash_table_new(NULL, NULL),
                          spared = g_hash_table_new(NULL, NULL);
    add_file_names(gone, listed);
    add_file_names(spared, kept);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, gone);
    for (gpointer name; g_hash_table_iter_next(&iterator, &name, NULL);)
        if (!g_hash_table_contains(spared, name) && !remove_file(writer->folder, name, error))
            return false;
    return true;
}

static bool remove_stage(const ExportWriter *writer, GError **error)
{
    g_autoptr(GDir) stage = g_dir_open(writer->stage, 0, NULL);
    for (const char *name; stage && (name = g_dir_read_name(stage));)
        if (!remove_file(writer->stage, name, error))
            return false;
    return !stage || rmdir(writer->stage) == 0 ||
           error_set_errno(error, "cannot remove %s", writer->stage);
}

/* A manifest in the stage says that all its files are whole, so a commit that has got that far can
 * be finished by anyone, any number of times. */
static bool finish_commit(ExportWriter *writer, GError **error)
{
    const char *folder = writer->folder, *stage = writer->stage;
    g_autofree char *path = g_build_filename(stage, EXPORT_MANIFEST, NULL);
    g_autofree char *earlier = g_build_filename(folder, EXPORT_MANIFEST, NULL);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return remove_stage(writer, error);
    g_autoptr(Export) export = export_read_manifest(path, folder, error);
    if (!export ||
        (g_file_test(earlier, G_FILE_TEST_EXISTS) &&
         !(move_file(folder, EXPORT_MANIFEST, stage, REPLACED, error) &&
           file_sync_parent(earlier, error))) ||
        !remove_replaced(writer, export, error))
        return false;
    g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL);
    add_file_names(names, export);
    g_autoptr(GList) list = g_hash_table_get_keys(names);
    for (GList *name = list; name; name = name->next) {
        g_autofree char *staged = g_build_filename(stage, name->data, NULL);
        if (g_file_test(staged, G_FILE_TEST_EXISTS) &&
            !move_file(stage, name->data, folder, name->data, error))
            return false;
    }
    return file_sync_parent(earlier, error) &&
           move_file(stage, EXPORT_MANIFEST, folder, EXPORT_MANIFEST, error) &&
           file_sync_parent(earlier, error) && remove_stage(writer, error);
}

static void naming_free(gpointer naming)
{
    g_free(((FileNames *)naming)->stem);
    g_free(naming);
}

/* Some network file systems have no locks, and are used without. */
static bool lock_folder(ExportWriter *writer, GError **error)
{
    int fd = open(writer->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_set_errno(error, "cannot open the folder %s", writer->folder);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        close(fd);
        error_set(error, ERROR_FAILED, "another export is being written to %s", writer->folder);
        return error_hint(error, "wait for it, or choose another folder");
    }
    writer->lock = fd;
    return true;
}

ExportWriter *export_writer_new(const char *folder, GError **error)
{
    g_autoptr(ExportWriter) writer = g_new(ExportWriter, 1);
    *writer = (ExportWriter){g_strdup(folder), g_build_filename(folder, STAGE, NULL), .lock = -1,
                             .namings = g_hash_table_new_full(NULL, NULL, NULL, naming_free),
                             .ours = g_hash_table_new(NULL, NULL)};
    g_mutex_init(&writer->mutex);
    g_autofree char *manifest = g_build_filename(folder, EXPORT_MANIFEST, NULL);
    if (!file_make_folder(folder, error) || !lock_folder(writer, error) ||
        !finish_commit(writer, error))
        return NULL;
    if (g_file_test(manifest, G_FILE_TEST_EXISTS) &&
        !(writer->earlier = export_open(folder, NULL))) {
        error_set(error, ERROR_FAILED, "%s is there already, and is not a sound export's",
                  manifest);
        error_hint(error, "empty the folder, or choose another");
        return NULL;
    }
    add_file_names(writer->ours, writer->earlier);
    return g_steal_pointer(&writer);
}

void export_writer_free(ExportWriter *writer)
{
    g_autofree char *staged = g_build_filename(writer->stage, EXPORT_MANIFEST, NULL);
    if (writer->lock >= 0 && !g_file_test(staged, G_FILE_TEST_EXISTS))
        remove_stage(writer, NULL);
    if (writer->lock >= 0)
        close(writer->lock);
    g_hash_table_unref(writer->namings);
    g_hash_table_unref(writer->ours);
    export_free(writer->earlier);
    g_mutex_clear(&writer->mutex);
    g_free(writer->folder);
    g_free(writer->stage);
    g_free(writer);
}

const Export *export_writer_earlier(const ExportWriter *writer)
{
    return writer->earlier;
}

/* Only what every file system and shell takes as it is. */
static void append_name(GString *stem, const char *name)
{
    for (const char *at = name; *at && stem->len < STEM_BYTES; at++) {
        if (g_ascii_isalnum(*at) || *at == '_' || (*at == '-' && stem->len))
            g_string_append_c(stem, *at);
        else
            g_string_append_printf(stem, "%%%02X", (uint8_t)*at);
    }
}

static const char *file_name(const ExportWriter *writer, const char *stem, unsigned part)
{
    const char *extension = export_format_names[writer->export->format];
    return part > 1 ? spell("%s+%u.%s", stem, part, extension) : spell("%s.%s", stem, extension);
}

/* `taken` has file names in lower case, for file systems that ignore it. */
static char *choose_stem(const ExportWriter *writer, const Table *table, GHashTable *taken)
{
    GString *stem = g_string_new(NULL);
    if (table->schema) {
        append_name(stem, table->schema);
        g_string_append_c(stem, '.');
    }
    append_name(stem, table->name);
    size_t length = stem->len;
    for (unsigned n = 2;
         !stem->len ||
         !g_hash_table_add(taken, g_ascii_strdown(file_name(writer, stem->str, 1), -1));
         n++)
        g_string_append_printf(g_string_truncate(stem, length), "@%u", n);
    return g_string_free(stem, FALSE);
}

static bool check_free(const ExportWriter *writer, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(writer->folder, name, NULL);
    if (g_hash_table_contains(writer->ours, name) || !g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    error_set(error, ERROR_FAILED, "%s is there already, and is no part of an export", path);
    return error_hint(error, "move it away, or choose another folder");
}

bool export_writer_begin(ExportWriter *writer, Export *export, uint64_t file_bytes, GError **error)
{
    writer->export = export;
    writer->file_bytes = file_bytes;
    g_hash_table_remove_all(writer->namings);
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL);
    add_file_names(kept, export);
    g_autoptr(GList) names = g_hash_table_get_keys(kept);
    for (GList *name = names; name; name = name->next)
        g_hash_table_add(taken, g_ascii_strdown(name->data, -1));
    for (unsigned i = 0; i < export->tables->len; i++) {
        ExportTable *table = export->tables->pdata[i];
        if (!table->stored || table->files->len)
            continue;
        FileNames naming = {choose_stem(writer, table->table, taken), 0};
        g_hash_table_insert(writer->namings, table, g_memdup2(&naming, sizeof naming));
        if (!check_free(writer, file_name(writer, naming.stem, 1), error))
            return false;
    }
    return remove_stage(writer, error) && file_make_folder(writer->stage, error);
}

/* The files are synced only now, when most are on the disk already. */
bool export_writer_commit(ExportWriter *writer, GError **error)
{
    g_autofree char *path = g_build_filename(writer->stage, EXPORT_MANIFEST, NULL);
    g_autoptr(GList) tables = g_hash_table_get_keys(writer->namings);
    for (GList *table = tables; table; table = table->next) {
        const GArray *files = ((const ExportTable *)table->data)->files;
        for (unsigned i = 0; i < files->len; i++) {
            g_autofree char *file =
                g_build_filename(writer->stage, g_array_index(files, ExportFile, i).name, NULL);
            g_autoptr(FILE) written = export_open_file(file, error);
            if (!written)
                return false;
            if (fsync(fileno(written)) != 0)
                return error_set_errno(error, "cannot sync %s", file);
        }
    }
    return file_sync_parent(path, error) && export_write_manifest(writer->export, path, error) &&
           finish_commit(writer, error);
}

typedef struct {
    RowSink sink;
    ExportWriter *writer;
    ExportTable *table;
    DumpWriter *dump; /* NULL for CSV */
    GString *pending;
    XXH3_state_t *hash;

    char *path; /* NULL between files */
    int fd;
    unsigned part;
    ExportFile file;
    uint64_t taken; /* bytes of the rows in it */
} Sink;

static const CsvStyle style = {.tags_misfits = true};

static bool open_part(Sink *sink, GError **error)
{
    ExportWriter *writer = sink->writer;
    FileNames *naming = g_hash_table_lookup(writer->namings, sink->table);
    g_mutex_lock(&writer->mutex);
    sink->part = ++naming->parts;
    g_array_set_size(sink->table->files, sink->part);
    g_mutex_unlock(&writer->mutex);
    sink->file = (ExportFile){.name = file_name(writer, naming->stem, sink->part)};
    sink->taken = 0;
    sink->path = g_build_filename(writer->stage, sink->file.name, NULL);
    XXH3_128bits_reset(sink->hash);
    if (!sink->dump)
        csv_append_header(sink->pending, &style, sink->table->stored);
    sink->fd = open(sink->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return sink->fd >= 0 ? check_free(writer, sink->file.name, error)
                         : error_set_errno(error, "cannot create %s", sink->path);
}

/* The disk starts on each piece at once, so that little is left for the commit's sync. */
static bool write_pending(Sink *sink, GError **error)
{
    GString *pending = sink->pending;
    XXH3_128bits_update(sink->hash, pending->str, pending->len);
    if (!file_write_all(sink->fd, pending->str, pending->len, sink->path, error))
        return false;
    sync_file_range(sink->fd, (off_t)sink->file.bytes, (off_t)pending->len, SYNC_FILE_RANGE_WRITE);
    sink->file.bytes += pending->len;
    g_string_truncate(pending, 0);
    return true;
}

static bool close_part(Sink *sink, GError **error)
{
    if ((sink->dump && !dump_end(sink->dump, sink->pending, error)) || !write_pending(sink, error))
        return false;
    g_autofree char *path = g_steal_pointer(&sink->path);
    sink->file.checksum = export_checksum(XXH3_128bits_digest(sink->hash));
    g_mutex_lock(&sink->writer->mutex);
    g_array_index(sink->table->files, ExportFile, sink->part - 1) = sink->file;
    g_mutex_unlock(&sink->writer->mutex);
    return close(sink->fd) == 0 || error_set_errno(error, "cannot write %s", path);
}

static bool take_rows(RowSink *base, const Value *values, size_t count, size_t bytes,
                      GError **error)
{
    Sink *sink = (Sink *)base;
    const Table *table = sink->table->stored;
    if (!sink->path && !open_part(sink, error))
        return false;
    if (!sink->dump)
        csv_append_rows(sink->pending, &style, table, values, count);
    else if (!dump_append_rows(sink->dump, values, count, table->column_count, sink->pending,
                               error))
        return false;
    sink->file.rows += count;
    sink->taken += bytes;
    if (sink->writer->file_bytes && sink->taken >= sink->writer->file_bytes)
        return close_part(sink, error);
    return sink->pending->len < WRITE_BYTES || write_pending(sink, error);
}

RowSink *export_sink_new(ExportWriter *writer, const Table *table)
{
    Sink *sink = g_new(Sink, 1);
    *sink = (Sink){.sink.rows = take_rows,
                   .writer = writer,
                   .table = export_find(writer->export, table),
                   .dump = writer->export->format == FORMAT_DUMP ? dump_writer_new() : NULL,
                   .pending = g_string_new(NULL),
                   .hash = XXH3_createState()};
    return &sink->sink;
}

bool export_sink_end(RowSink *base, bool whole, GError **error)
{
    Sink *sink = (Sink *)base;
    bool ok =
        whole && (sink->part || open_part(sink, error)) && (!sink->path || close_part(sink, error));
    if (sink->path && sink->fd >= 0)
        close(sink->fd);
    g_free(sink->path);
    g_clear_pointer(&sink->dump, dump_writer_free);
    g_string_free(sink->pending, TRUE);
    XXH3_freeState(sink->hash);
    g_free(sink);
    return ok;
}
