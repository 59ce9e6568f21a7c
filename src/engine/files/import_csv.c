#include "engine/files/import_csv.h"

#include "drivers/csv/rows.h"
#include "plan/pick.h"

static const Table *pick(const Connection *target, const Catalog *catalog, const char *schema,
                         const char *name, GError **error)
{
    g_autofree char *origin = g_strconcat("table ", schema ?: "", schema ? "." : "", name, NULL);
    g_autoptr(GString) glob = g_string_new(name);
    g_string_replace(glob, "\\", "\\\\", 0);
    g_string_replace(glob, "*", "\\*", 0);
    g_string_replace(glob, "?", "\\?", 0);
    g_autoptr(Pattern) pattern = pattern_new(schema ? &(Name){.glob = (char *)schema} : NULL,
                                             &(Name){.glob = glob->str}, origin, SYNTAX_FLAG);
    return pick_table(pattern, catalog, target->driver->default_schema, error);
}

static bool names_database(const CsvImport *import, const char *schema)
{
    return !g_ascii_strcasecmp(schema, import->database) || !g_ascii_strcasecmp(schema, "public");
}

/* TABLE.csv or SCHEMA.TABLE.csv, as csv_exp names files and as names go between engines. */
static const Table *table_of_file(const CsvImport *import, const Connection *target,
                                  const Catalog *catalog, GError **error)
{
    g_autofree char *base = g_path_get_basename(import->path);
    g_autofree char *escaped = g_strndup(base, (strrchr(base, '.') ?: strchr(base, 0)) - base);
    g_autofree char *decoded = g_uri_unescape_string(escaped, NULL);
    g_autofree char *stem = g_utf8_make_valid(decoded ?: escaped, -1);
    g_auto(GStrv) parts = g_strsplit(stem, ".", 2);
    const Table *table = NULL;
    if (g_strv_length(parts) == 2 && !pick(target, catalog, NULL, stem, NULL)) {
        g_autofree char *joined = g_strjoinv("_", parts);
        table = target->driver->default_schema ? pick(target, catalog, parts[0], parts[1], NULL)
                                               : pick(target, catalog, NULL, joined, NULL);
        if (!table && names_database(import, parts[0]))
            table = pick(target, catalog, target->driver->default_schema, parts[1], NULL);
    }
    table = table ?: pick(target, catalog, NULL, stem, error);
    if (!table)
        error_hint(error, "the table must exist; name it with --table");
    return table;
}

static const Table *named_table(const CsvImport *import, const Connection *target,
                                const Catalog *catalog, GError **error)
{
    const char *text = import->table;
    g_autoptr(GArray) names = names_parse(&text, 0, SYNTAX_FLAG, error);
    if (!names)
        return NULL;
    const Name *first = (Name *)names->data, *last = first + names->len - 1;
    if (names->len > 2 || first->wild || last->wild) {
        error_set(error, ERROR_USAGE, "a CSV file goes into one table: --table [SCHEMA.]TABLE");
        return NULL;
    }
    bool qualified =
        first != last && (target->driver->default_schema || !names_database(import, first->glob));
    g_autofree char *origin = g_strconcat("--table ", import->table, NULL);
    g_autoptr(Pattern) pattern = pattern_new(qualified ? first : NULL, last, origin, SYNTAX_FLAG);
    return pick_table(pattern, catalog, target->driver->default_schema, error);
}

static bool check_no_cascade(const Catalog *catalog, const Table *table, GError **error)
{
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        const Table *child = catalog->tables->pdata[i];
        for (unsigned j = 0; child != table && j < child->foreign_keys->len; j++) {
            const ForeignKey *key = child->foreign_keys->pdata[j];
            const Table *parent = table;
            while (parent && !foreign_key_refers_to(key, parent))
                parent = parent->partition ? parent->parents->pdata[0] : NULL;
            if (parent && action_changes_rows(key->on_delete))
                return error_set(
                           error, ERROR_FAILED,
                           "emptying %s would also change %s, whose foreign key has ON DELETE %s",
                           table->label, child->label, key->on_delete) ||
                       error_hint(error, "empty it yourself, or add to it with --if-exists append");
        }
    }
    return true;
}

static bool make_room(const CsvImport *import, Connection *target, const Catalog *catalog,
                      const Table *table, GError **error)
{
    bool holds = false;
    if (import->if_exists != IF_EXISTS_APPEND &&
        !target->driver->catalog->holds_rows(target, table, &holds, error))
        return false;
    if (!holds)
        return true;
    if (import->if_exists == IF_EXISTS_FAIL)
        return error_set(error, ERROR_FAILED, "table %s holds rows already", table->label) ||
               error_hint(error, "add --if-exists append, or --if-exists truncate to replace them");
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    g_ptr_array_add(tables, (Table *)table);
    return check_no_cascade(catalog, table, error) &&
           target->driver->target->clear(target, tables, error);
}

/* Values begin as text of any length, whose trailing spaces a CHAR may drop. */
static ValueCheck check_for(const Driver *driver, const Column *column)
{
    Column text = {.name = column->name,
                   .kind = KIND_TEXT,
                   .scale = -1,
                   .padded = true,
                   .type = "",
                   .not_null = true,
                   .target_type = column->kind == KIND_DECIMAL ? column->type : NULL};
    return driver->target->value_check(&text, column);
}

typedef struct {
    RowSink sink;
    RowSink *output;
    Stop *stop;
    bool refused;
} Relay;

static bool relay_rows(RowSink *sink, const Value *values, size_t count, size_t bytes,
                       GError **error)
{
    Relay *relay = (Relay *)sink;
    relay->refused = !stop_check(relay->stop, error) ||
                     !relay->output->rows(relay->output, values, count, bytes, error);
    return !relay->refused;
}

/* The server's message shows the row. The lines that it counts are not the file's. */
static bool blame_file(const CsvImport *import, GError **error)
{
    if (!error_is(*error, ERROR_REJECTED))
        return false;
    g_autoptr(GRegex) count =
        g_regex_new("(?<=\\(COPY )[^\n]*?, line \\d+(?:, )?| at row \\d+", G_REGEX_RAW, 0, NULL);
    char *message = g_regex_replace_literal(count, (*error)->message, -1, 0, "", 0, NULL);
    g_autoptr(GString) text = g_string_new(message);
    g_free(message);
    g_string_replace(text, " (COPY )", "", 1);
    g_string_replace(text, "(COPY ", "(", 1);
    g_clear_error(error);
    error_set(error, ERROR_REJECTED, "%s", text->str);
    return error_context(error, "%s: %s refuses a row", import->path, import->label);
}

/* `written` must outlive the connection. */
static bool load(CsvImport *import, Connection *target, const CsvLayout *layout, Table *written,
                 GError **error)
{
    const Driver *driver = target->driver;
    g_autofree ValueCheck *checks = g_new(ValueCheck, written->column_count);
    for (unsigned i = 0; i < written->column_count; i++) {
        checks[i] = check_for(driver, &written->columns[i]);
        written->columns[i].may_misfit = false;
    }
    Relay relay = {{.rows = relay_rows},
                   driver->target->load_begin(target, written, false, false, error),
                   target->stop,
                   false};
    if (!relay.output)
        return false;
    if (!csv_rows_read(layout, &import->options, checks, &relay.sink, &import->rows, error))
        return relay.refused && blame_file(import, error);
    return driver->target->load_end(target, error) || blame_file(import, error);
}

bool import_csv(CsvImport *import, const Endpoint *endpoint, Stop *stop, GError **error)
{
    g_autoptr(CsvInput) input = csv_input_open(import->path, import->options.encoding, error);
    g_auto(CsvLayout) layout = {0};
    g_autoptr(Table) written = NULL;
    g_autoptr(Connection) target =
        input ? connection_open(endpoint, OPEN_CLIENT, stop, error) : NULL;
    g_autoptr(Catalog) catalog = target ? target->driver->catalog->read(target, error) : NULL;
    const Table *table =
        !catalog ? NULL
                 : (import->table ? named_table : table_of_file)(import, target, catalog, error);
    if (!table || !csv_layout_find(&layout, input, import->path, table, &import->options, error))
        return false;
    import->label = table->label;
    written = table_stored(layout.table);
    const SqlOps *sql = target->driver->sql;
    if (!sql->begin(target, error) || !make_room(import, target, catalog, table, error))
        return false;
    if (!load(import, target, &layout, written, error))
        return error_hint(error, "nothing was loaded");
    return sql->commit(target, COMMIT_LAZY, error) || blame_file(import, error) ||
           (error_is(*error, ERROR_REJECTED)
                ? error_hint(error, "nothing was loaded")
                : error_hint(
                      error,
                      "the commit was not confirmed: look at the table before you run this again"));
}
