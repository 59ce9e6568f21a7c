#include "base/file.h"
#include "base/format.h"
#include "drivers/export/parts.h"

enum {
    FORMAT_VERSION = 1
};

const char *const export_format_names[] = {"dump", "csv"};

const char *export_checksum(XXH128_hash_t hash)
{
    return spell("%016" G_GINT64_MODIFIER "x%016" G_GINT64_MODIFIER "x", hash.high64, hash.low64);
}

static void table_free(gpointer data)
{
    ExportTable *table = data;
    table_unref(table->table);
    table_unref(table->stored);
    g_array_unref(table->files);
    g_free(table);
}

static Export *blank(const char *folder)
{
    Export *export = g_new0(Export, 1);
    export->folder = intern(folder);
    export->endpoint.url = (char *)export->folder;
    export->tables = g_ptr_array_new_with_free_func(table_free);
    export->by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    return export;
}

Export *export_new(const char *folder, ExportFormat format, const Connection *source)
{
    Export *export = blank(folder);
    g_autofree char *id = g_uuid_string_random();
    export->id = intern(id);
    export->pipeline = intern(source->pipeline);
    export->format = format;
    export->origin = source->driver;
    export->identity = intern(source->identity);
    export->version = intern(source->version);
    return export;
}

void export_free(Export *export)
{
    if (!export)
        return;
    g_hash_table_unref(export->by_id);
    g_ptr_array_unref(export->tables);
    json_decref(export->schema);
    g_free(export);
}

ExportTable *export_add_table(Export *export, const Table *table, bool with_rows, Csn cut)
{
    ExportTable *entry = g_new(ExportTable, 1);
    *entry = (ExportTable){table_ref(table), with_rows ? table_stored(table) : NULL, cut, 0,
                           g_array_new(FALSE, FALSE, sizeof(ExportFile))};
    g_ptr_array_add(export->tables, entry);
    g_hash_table_insert(export->by_id, &entry->table->id, entry);
    return entry;
}

ExportTable *export_find(const Export *export, const Table *table)
{
    return g_hash_table_lookup(export->by_id, &table->id);
}

uint64_t export_table_rows(const ExportTable *table)
{
    uint64_t rows = 0;
    for (unsigned i = 0; i < table->files->len; i++)
        rows += g_array_index(table->files, ExportFile, i).rows;
    return rows;
}

Csn export_cut(const Export *export)
{
    Csn cut = 0;
    for (unsigned i = 0; i < export->tables->len; i++)
        cut = MAX(cut, ((const ExportTable *)export->tables->pdata[i])->cut);
    return cut;
}

static json_t *cut_to_json(Csn cut)
{
    return cut ? json_integer((json_int_t)cut) : json_null();
}

static json_t *entry_to_json(const ExportTable *table)
{
    json_t *files = table->stored ? json_array() : NULL;
    for (unsigned i = 0; i < table->files->len; i++) {
        const ExportFile *file = &g_array_index(table->files, ExportFile, i);
        json_array_append_new(
            files, json_pack("{ss sI sI ss}", "name", file->name, "rows", (json_int_t)file->rows,
                             "bytes", (json_int_t)file->bytes, "checksum", file->checksum));
    }
    const char *filter = table->table->filter;
    return json_pack("{so so* so* so sI so* so}", "name", text_to_json(table->table->label),
                     "where", filter ? text_to_json(filter) : NULL, "edition",
                     table->edition ? json_integer(table->edition) : NULL, "scn",
                     cut_to_json(table->cut), "rows", (json_int_t)export_table_rows(table), "files",
                     files, "definition", table_to_json(table->table));
}

/* Whatever its spacing and the order of its keys. */
static const char *checksum_of(const json_t *manifest)
{
    char *text = json_dumps(manifest, JSON_COMPACT | JSON_SORT_KEYS);
    const char *checksum = export_checksum(XXH3_128bits(text, text ? strlen(text) : 0));
    free(text);
    return checksum;
}

bool export_write_manifest(const Export *export, const char *path, GError **error)
{
    json_t *tables = json_array();
    for (unsigned i = 0; i < export->tables->len; i++)
        json_array_append_new(tables, entry_to_json(export->tables->pdata[i]));
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%FT%TZ");
    g_autoptr(json_t) manifest = json_pack(
        "{ss si ss ss so ss* s{ss ss so} so sO}", "format", export_format_names[export->format],
        "format_version", FORMAT_VERSION, "id", export->id, "finished", time, "scn",
        cut_to_json(export_cut(export)), "pipeline", export->pipeline, "source", "dialect",
        export->origin->dialect, "version", export->version, "identity",
        text_to_json(export->identity), "tables", tables, "schema", export->schema);
    json_object_set_new(manifest, "checksum", json_string(checksum_of(manifest)));
    char *text = json_dumps(manifest, JSON_INDENT(1));
    g_autofree char *lines = g_strconcat(text, "\n", NULL);
    free(text);
    return file_replace(path, lines, error);
}

static bool stays_inside(const char *name)
{
    return *name && *name != '.' && !strchr(name, '/') && strcmp(name, EXPORT_MANIFEST) != 0;
}

static bool entry_from_json(Export *export, json_t *json, GError **error)
{
    g_autoptr(Table) table = table_from_json(json_object_get(json, "definition"), error);
    if (!table)
        return false;
    if (export_find(export, table))
        return error_set(error, ERROR_FAILED, "it has table %s twice", table->label);
    table->filter = text_from_json(json_object_get(json, "where"));
    json_t *files = json_object_get(json, "files");
    ExportTable *entry =
        export_add_table(export, table, files, json_integer_value(json_object_get(json, "scn")));
    entry->edition = json_integer_value(json_object_get(json, "edition"));
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *name, *checksum;
        json_int_t rows, bytes;
        if (json_unpack(json_array_get(files, i), "{ss sI sI ss}", "name", &name, "rows", &rows,
                        "bytes", &bytes, "checksum", &checksum) != 0)
            return error_set(error, ERROR_FAILED, "a file of table %s is not described",
                             table->label);
        if (!stays_inside(name))
            return error_set(error, ERROR_FAILED, "\"%s\" is no file of its folder", name);
        g_array_append_vals(entry->files,
                            &(ExportFile){intern(name), rows, bytes, intern(checksum)}, 1);
    }
    return !files || entry->files->len ||
           error_set(error, ERROR_FAILED, "table %s has no file", table->label);
}

static bool export_from_json(Export *export, json_t *manifest, GError **error)
{
    const char *checksum = intern(json_string_value(json_object_get(manifest, "checksum")));
    json_object_del(manifest, "checksum");
    if (checksum != checksum_of(manifest))
        return error_set(error, ERROR_FAILED, "it does not match its checksum");
    const char *format, *id, *pipeline = NULL, *dialect, *version;
    json_t *identity, *tables;
    json_error_t problem;
    if (json_unpack_ex(manifest, &problem, 0, "{ss ss s?s s{ss ss so} so sO}", "format", &format,
                       "id", &id, "pipeline", &pipeline, "source", "dialect", &dialect, "version",
                       &version, "identity", &identity, "tables", &tables, "schema",
                       &export->schema) != 0)
        return error_set(error, ERROR_FAILED, "%s", problem.text);
    export->id = intern(id);
    export->pipeline = intern(pipeline);
    export->format = strcmp(format, export_format_names[FORMAT_CSV]) ? FORMAT_DUMP : FORMAT_CSV;
    export->identity = text_from_json(identity) ?: "";
    export->version = intern(version);
    for (size_t i = 0; i < json_array_size(tables); i++)
        if (!entry_from_json(export, json_array_get(tables, i), error))
            return false;
    return true;
}

Export *export_read_manifest(const char *path, const char *folder, GError **error)
{
    g_autoptr(FILE) file = export_open_file(path, error);
    if (!file)
        return NULL;
    json_error_t problem;
    g_autoptr(json_t) manifest = json_loadf(file, JSON_REJECT_DUPLICATES, &problem);
    json_int_t version = json_integer_value(json_object_get(manifest, "format_version"));
    if (!format_check(path, version, FORMAT_VERSION, error))
        return NULL;
    g_autoptr(Export) export = blank(folder);
    if (!manifest)
        error_set(error, ERROR_FAILED, "line %d: %s", problem.line, problem.text);
    if (!manifest || !export_from_json(export, manifest, error)) {
        error_context(error, "%s is damaged", path);
        error_hint(error, DAMAGE_HINT);
        return NULL;
    }
    const json_t *dialect = json_object_get(json_object_get(manifest, "source"), "dialect");
    export->origin = driver_for_dialect(json_string_value(dialect), error);
    return export->origin ? g_steal_pointer(&export) : NULL;
}

Export *export_open(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, EXPORT_MANIFEST, NULL);
    if (!g_file_test(folder, G_FILE_TEST_IS_DIR)) {
        error_set(error, ERROR_FAILED, "there is no folder %s", folder);
        error_hint(error, "give the folder that holds the export's " EXPORT_MANIFEST);
    } else if (access(path, F_OK) != 0 && errno == ENOENT) {
        error_set(error, ERROR_FAILED, "%s holds no complete export: it has no " EXPORT_MANIFEST,
                  folder);
        error_hint(error,
                   "the manifest is written last: let the export finish, and copy all of it");
    } else {
        return export_read_manifest(path, folder, error);
    }
    return NULL;
}
