/* A column's line is its name and 18 or more numbers. */
#include "plan/definitions.h"

#include <stdio.h>

#define TABLE_BEGINS "Definition for table "
#define TABLE_ENDS "End of definition"
#define COUNT_BEGINS "Columns:"

enum {
    NUMBER_COUNT = 18,
    KEY_NUMBER = 16, /* which of them, from 0, marks a key column */
    NULL_MARK_SIZE = 4,
    LONG_SIZE = 8000, /* stands for no limit */
};

typedef struct {
    int type, length, last_part, subtype;
} Layout;

static Layout layout_of(const Column *column)
{
    switch (column->kind) {
    case KIND_BOOLEAN:
    case KIND_INTEGER:
        return (Layout){134, 8, 0, 3};
    case KIND_FLOAT:
    case KIND_DECIMAL:
        return (Layout){64, MAX(50, column->size + 2), 0, 2};
    case KIND_DATE:
        return (Layout){192, 10, 2, 0};
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
        return column->scale ? (Layout){192, 29, 6, 0} : (Layout){192, 19, 5, 0};
    default:
        return (Layout){column->padded ? 0 : 64, column->size ?: LONG_SIZE, 0, 0};
    }
}

static bool append_name(GString *out, const char *name, GError **error)
{
    if (strpbrk(name, "\r\n"))
        return error_set(error, ERROR_FAILED,
                         "a definitions file cannot hold a name with a line break");
    g_autofree char *quoted = text_enclosed(name, '"');
    g_string_append(out, strpbrk(name, " \t.\"*") || !*name ? quoted : name);
    return true;
}

static bool append_table(GString *out, const Table *table, GError **error)
{
    g_autoptr(GString) lines = g_string_new(NULL);
    int64_t offset = 0;
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        Layout layout = layout_of(column);
        size_t start = lines->len;
        if (!append_name(lines, column->name, error))
            return false;
        g_string_append_printf(
            lines,
            "%*s %4d %6d %8" G_GINT64_FORMAT " %2d  0 %d 0 %6d %6d %6d 0 %d 0 0 1    0 %d %3d\n",
            (int)MAX(0, 30 - (int64_t)(lines->len - start)), "", layout.type, layout.length, offset,
            column->kind == KIND_DECIMAL ? MAX(column->scale, 0) : 0, !column->not_null,
            layout.length, layout.length, layout.subtype || layout.last_part ? layout.length : 0,
            layout.last_part, table->key_count && table_is_key(table, i), layout.subtype);
        offset += (int64_t)layout.length + NULL_MARK_SIZE;
    }
    g_string_append(out, "*\n" TABLE_BEGINS);
    if (table->schema && !append_name(out, table->schema, error))
        return false;
    if (!append_name(g_string_append(out, table->schema ? "." : ""), table->name, error))
        return false;
    g_string_append_printf(out,
                           "\nRecord length: %" G_GINT64_FORMAT "\nSyskey: 0\n" COUNT_BEGINS
                           " %u\n%s" TABLE_ENDS "\n",
                           offset, table->column_count, lines->str);
    return true;
}

char *definitions_format(const char *dialect, const GPtrArray *tables, GError **error)
{
    g_autofree char *type = g_ascii_strup(dialect, -1);
    g_autoptr(GString) out = g_string_new(NULL);
    g_string_printf(out,
                    "*+- Defgen version 2.0, Encoding UTF-8\n*\n"
                    "* Written by lockstep " LOCKSTEP_VERSION ".\n"
                    "* After a column's name come its type, length, offset and scale.\n"
                    "* The last number but one is 1 for a column of the key.\n*\n"
                    "Database type: %s\nCharacter set ID: UTF-8\n"
                    "National character set ID: UTF-8\nLocale: neutral\n",
                    type);
    for (unsigned i = 0; i < tables->len; i++) {
        const Table *table = tables->pdata[i];
        if (!append_table(out, table, error)) {
            error_context(error, "table %s", table->label);
            return NULL;
        }
    }
    return g_string_free(g_steal_pointer(&out), FALSE);
}

/* Interned. A name without quotes ends at one of `stops`. */
static const char *take_name(const char **text, const char *stops)
{
    g_autoptr(GString) name = g_string_new(NULL);
    const char *at = *text;
    if (*at != '"') {
        g_string_append_len(name, at, (gssize)strcspn(at, stops));
        *text += name->len;
        return intern(name->str);
    }
    for (at++; *at && (*at != '"' || *++at == '"'); at++)
        g_string_append_c(name, *at);
    *text = at;
    return intern(name->str);
}

typedef struct {
    Catalog *catalog;
    const char *schema, *name; /* of the open definition, or NULL */
    Table *table;              /* the catalog's last, once its columns are counted */
    unsigned next;
} Reading;

static bool read_column(Reading *reading, const char *line, GError **error)
{
    Table *table = reading->table;
    if (reading->next == table->column_count)
        return error_set(error, ERROR_FAILED, "table %s has more than the %u columns that it says",
                         table->label, table->column_count);
    table->columns[reading->next].name = take_name(&line, " \t");
    for (int i = 0; i < NUMBER_COUNT; i++) {
        char *end;
        gint64 number = g_ascii_strtoll(line, &end, 10);
        if (end == line)
            return error_set(error, ERROR_FAILED, "a column needs a name and %d numbers",
                             NUMBER_COUNT);
        if (i == KEY_NUMBER && number)
            table->key[table->key_count++] = reading->next;
        line = end;
    }
    reading->next++;
    return true;
}

static bool read_line(Reading *reading, const char *line, GError **error)
{
    if (!*line || *line == '*')
        return true;
    if (g_str_has_prefix(line, TABLE_BEGINS) && !reading->name) {
        line += strlen(TABLE_BEGINS) - 1;
        do { /* a container comes first, and does not count */
            line++;
            reading->schema = reading->name;
            reading->name = take_name(&line, ".");
        } while (*line == '.');
    } else if (g_str_equal(line, TABLE_ENDS)) {
        if (!reading->table || reading->next < reading->table->column_count)
            return error_set(error, ERROR_FAILED, "the definition lacks some of its columns");
        *reading = (Reading){.catalog = reading->catalog};
    } else if (reading->table) {
        return read_column(reading, line, error);
    } else if (reading->name && g_str_has_prefix(line, COUNT_BEGINS)) {
        guint64 count = g_ascii_strtoull(line + strlen(COUNT_BEGINS), NULL, 10);
        if (count > DEFINITIONS_COLUMN_LIMIT)
            return error_set(error, ERROR_FAILED, "a table is limited to %d columns",
                             DEFINITIONS_COLUMN_LIMIT);
        reading->table = table_new(reading->schema, reading->name, count);
        g_ptr_array_add(reading->catalog->tables, reading->table);
    }
    return true;
}

static bool read_lines(FILE *file, Reading *reading, const char *path, GError **error)
{
    char line[DEFINITIONS_LINE_LIMIT + 2];
    for (unsigned number = 1; fgets(line, sizeof line, file); number++) {
        bool whole = strchr(line, '\n') || feof(file);
        if (!g_utf8_validate(line, -1, NULL) || !whole)
            error_set(error, ERROR_FAILED, "this is not UTF-8 text in lines of at most %d bytes",
                      DEFINITIONS_LINE_LIMIT);
        else if (read_line(reading, g_strstrip(line + 3L * g_str_has_prefix(line, "\xef\xbb\xbf")),
                           error))
            continue;
        return error_context(error, "%s, line %u", path, number);
    }
    if (ferror(file))
        return error_set_errno(error, "cannot read %s", path);
    if (reading->name)
        return error_set(error, ERROR_FAILED, "%s ends within a definition", path);
    return reading->catalog->tables->len ||
           error_set(error, ERROR_FAILED, "%s defines no table", path);
}

Catalog *definitions_read(const char *path, GError **error)
{
    g_autoptr(Catalog) catalog = catalog_new();
    FILE *file = fopen(path, "re");
    bool ok = file ? read_lines(file, &(Reading){.catalog = catalog}, path, error)
                   : error_set_errno(error, "cannot read %s", path);
    if (file)
        fclose(file);
    if (!ok)
        error_hint(error, "`lockstep defgen` writes this file on the source; copy it here whole");
    return ok ? g_steal_pointer(&catalog) : NULL;
}

static const Table *find_definition(const Catalog *definitions, const Table *logged)
{
    const Table *found = NULL;
    for (unsigned i = definitions->tables->len; i-- > 0;) { /* APPEND puts the newest last */
        const Table *table = definitions->tables->pdata[i];
        if (table->name == logged->name && table->schema == logged->schema)
            return table;
        if (!g_ascii_strcasecmp(table->name, logged->name) &&
            (!table->schema || !logged->schema ||
             !g_ascii_strcasecmp(table->schema, logged->schema)))
            found = found ?: table;
    }
    return found;
}

/* DEFGEN marks every column of a table that has no key. */
static bool names_key(const Table *defined)
{
    return defined->key_count && defined->key_count < defined->column_count;
}

/* Why the definition cannot be that of the logged rows, or NULL. */
static const char *find_conflict(const Table *defined, const Table *logged)
{
    if (!defined || defined->column_count != logged->column_count)
        return defined ? "has another number of columns for" : "has no table";
    for (unsigned i = 0; i < defined->column_count; i++) {
        const char *name = defined->columns[i].name;
        bool renamed = g_ascii_strcasecmp(name, logged->columns[i].name) != 0;
        for (unsigned j = 0; renamed && j < logged->column_count; j++)
            if (g_ascii_strcasecmp(name, logged->columns[j].name) == 0)
                return "has the columns in another order for";
        /* An update's record may hold no other old values than those of the log's key. */
        if (names_key(defined) && logged->key_count &&
            table_is_key(defined, i) != table_is_key(logged, i))
            return "has another key than the trail for";
    }
    return NULL;
}

Table *definitions_override(const Catalog *definitions, const Table *logged, GError **error)
{
    const Table *defined = find_definition(definitions, logged);
    const char *conflict = find_conflict(defined, logged);
    if (conflict) {
        error_set(error, ERROR_FAILED, "the SOURCEDEFS file %s %s", conflict, logged->label);
        error_hint(error, "take out OVERRIDE, since the trail describes its tables, or run "
                          "`lockstep defgen` again");
        return NULL;
    }
    Table *table = table_copy(logged);
    for (unsigned i = 0; i < table->column_count; i++)
        table->columns[i].name = defined->columns[i].name;
    if (!table->key_count && names_key(defined))
        memcpy(table->key, defined->key,
               (table->key_count = defined->key_count) * sizeof *table->key);
    return table;
}
