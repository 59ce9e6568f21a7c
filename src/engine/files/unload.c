/* Files are written in a hidden folder, synced, and moved up when all are whole. */
#include "engine/files/unload.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "engine/load/transfer.h"
#include "model/sql_token.h"

enum {
    NAME_BYTES = 200,
    WRITE_BYTES = 256 * 1024
};

typedef struct {
    RowSink sink;
    const Unload *unload;
    Table *table; /* a query's is set just before its first rows */
    const char *name;
    int fd;
    GString *pending;
    bool begun;
} Output;

static void begin_output(Output *output)
{
    if (!output->begun && output->unload->header)
        csv_append_header(output->pending, &output->unload->style, output->table);
    output->begun = true;
}

static bool write_pending(Output *output, GError **error)
{
    size_t size = output->pending->len;
    output->pending->len = 0;
    return file_write_all(output->fd, output->pending->str, size, output->name, error);
}

static bool take_rows(RowSink *sink, const Value *values, size_t count, size_t bytes G_GNUC_UNUSED,
                      GError **error)
{
    Output *output = (Output *)sink;
    begin_output(output);
    csv_append_rows(output->pending, &output->unload->style, output->table, values, count);
    return output->pending->len < WRITE_BYTES || write_pending(output, error);
}

static bool end_output(Output *output, bool whole, GError **error)
{
    if (whole)
        begin_output(output);
    bool ok = whole && write_pending(output, error);
    g_string_free(output->pending, TRUE);
    table_unref(output->table);
    return ok;
}

/* Without the semicolons at its end, and any comment after those. */
static char *bare_query(const char *sql, Syntax syntax)
{
    const char *cut = NULL;
    for (Lexeme at = lexeme_first(sql, syntax); at.kind != LEXEME_END; at = lexeme_next(at))
        cut = !lexeme_is(at, ";") ? NULL : cut ?: at.start;
    char *query = g_strchomp(cut ? g_strndup(sql, cut - sql) : g_strdup(sql));
    if (g_str_has_suffix(query, ";"))
        query[strlen(query) - 1] = '\0';
    return query;
}

bool unload_query(const Unload *unload, Connection *source, const char *sql, GError **error)
{
    g_autofree char *query = bare_query(sql, syntax_of(source->driver->dialect));
    Output output = {{.rows = take_rows}, unload,        NULL,
                     "the output",        STDOUT_FILENO, .pending = g_string_new(NULL)};
    bool ok = source->driver->snapshot->select(source, query, &output.table, &output.sink, error);
    return end_output(&output, ok, error);
}

typedef struct {
    Outlet outlet;
    const Unload *unload;
    char *stage;
    GHashTable *files; /* Route to its file's name, interned */
} Folder;

/* What a path, a terminal or an SQL literal would not take as it is becomes %XX. `taken` has names
 * in lower case, for file systems that ignore it. */
static const char *file_name(const char *name, GHashTable *taken)
{
    g_autoptr(GString) stem = g_string_new(NULL);
    for (const char *at = name; *at && (stem->len < NAME_BYTES || (*at & 0xc0) == 0x80); at++) {
        if (g_ascii_iscntrl(*at) || strchr("/\\:*?\"'<>|%", *at) ||
            (at == name && strchr(".-", *at)))
            g_string_append_printf(stem, "%%%02X", (uint8_t)*at);
        else
            g_string_append_c(stem, *at);
    }
    size_t length = stem->len;
    for (unsigned n = 2; !g_hash_table_add(taken, g_utf8_casefold(stem->str, -1)); n++)
        g_string_append_printf(g_string_truncate(stem, length), "@%u", n);
    return intern(g_string_append(stem, ".csv")->str);
}

/* An engine without types keeps booleans as numbers, and instants without a zone. */
static Table *written_table(const Folder *folder, const Route *route)
{
    Table *table = table_stored(route->target ?: route->source);
    bool typeless = route->target && folder->unload->target_driver->holds_misfits;
    for (unsigned i = 0; typeless && i < table->column_count; i++) {
        Column *column = &table->columns[i];
        column->size = 0;
        column->kind = column->kind == KIND_BOOLEAN   ? KIND_INTEGER
                       : column->kind == KIND_INSTANT ? KIND_TIMESTAMP
                                                      : column->kind;
    }
    return table;
}

/* Unlike COPY, LOAD DATA expects a field for a generated column, and would shift the values. */
static void warn_of_generated(const Route *route, const char *name)
{
    bool generated = false;
    for (unsigned i = 0; i < route->selected->column_count; i++)
        generated |= route->selected->columns[i].generated;
    if (!generated)
        return;
    g_autoptr(GString) list = g_string_new(NULL);
    for (unsigned i = 0; i < route->source->column_count; i++) {
        g_autofree char *column = text_enclosed(route->source->columns[i].name, '`');
        g_string_append_printf(list, "%s%s", i ? ", " : "", column);
    }
    log_warning("%s has no generated columns, so end its LOAD DATA with (%s)", name, list->str);
}

static RowSink *open_file(Outlet *outlet, const Route *route, GError **error)
{
    Folder *folder = (Folder *)outlet;
    const char *name = g_hash_table_lookup(folder->files, route);
    g_autofree char *path = g_build_filename(folder->stage, name, NULL);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0) {
        error_set_errno(error, "cannot create %s", name);
        return NULL;
    }
    log_info("EXPORTING: %s to %s...", route->whole->label, name);
    if (folder->unload->style.dialect == CSV_MYSQL)
        warn_of_generated(route, name);
    Output output = {
        {.rows = take_rows},          folder->unload, written_table(folder, route), name, fd,
        .pending = g_string_new(NULL)};
    return g_memdup2(&output, sizeof output);
}

static bool close_file(RowSink *sink, bool whole, GError **error)
{
    g_autofree Output *output = (Output *)sink;
    bool ok = end_output(output, whole, error) &&
              (fsync(output->fd) == 0 || error_set_errno(error, "cannot write %s", output->name));
    close(output->fd);
    return ok;
}

/* Moves the files up if they are whole, and otherwise removes them. */
static bool empty_stage(const Folder *folder, bool whole, GError **error)
{
    g_autoptr(GList) names = g_hash_table_get_values(folder->files);
    for (GList *name = names; name; name = name->next) {
        g_autofree char *path = g_build_filename(folder->stage, name->data, NULL);
        whole = whole && (rename(path, name->data) == 0 ||
                          error_set_errno(error, "cannot write %s", (char *)name->data));
        if (!whole)
            unlink(path);
    }
    rmdir(folder->stage);
    return whole && file_sync_parent(folder->stage, error);
}

bool unload_tables(const Unload *unload, Job *job, GHashTable *names, Connection *leader,
                   GError **error)
{
    g_autoptr(Connection) owned = leader;
    g_autoptr(GHashTable) files = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < job->routes->len; i++) {
        const char *name = g_hash_table_lookup(names, job->routes->pdata[i]);
        if (name)
            g_hash_table_insert(files, job->routes->pdata[i], (char *)file_name(name, taken));
    }
    char stage[] = ".csv_exp-partial-XXXXXX";
    if (!g_mkdtemp(stage))
        return error_set_errno(error, "cannot write in the current folder");
    Folder folder = {{open_file, close_file, .adapts = unload->pipeline}, unload, stage, files};
    bool whole = transfer_out(job, job->routes, g_steal_pointer(&owned), &folder.outlet, error);
    return empty_stage(&folder, whole, error);
}
