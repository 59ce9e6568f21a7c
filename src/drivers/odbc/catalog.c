/* Tables, from the rows of a dialect's queries or of ODBC's own functions. */
#include "drivers/odbc/parts.h"
#include "model/convert.h"

static bool is_set(const char *flag)
{
    return *flag == '1';
}

static const char *schema_of(const char *text)
{
    return *text ? intern(text) : NULL;
}

GPtrArray *odbc_list_tables(OdbcConnection *odbc, GError **error)
{
    const char *sql = odbc->dialect->tables_sql;
    return sql ? odbc_select(odbc, sql, NULL, error) : odbc_standard_tables(odbc, error);
}

bool odbc_table_flag(const GPtrArray *list, const Table *table, unsigned flag)
{
    for (unsigned i = 0; i < list->len; i++) {
        char **row = list->pdata[i];
        if (is_set(row[flag]) && !g_ascii_strcasecmp(row[AT_TABLE], table->name) &&
            !g_ascii_strcasecmp(row[AT_SCHEMA], table->schema ?: ""))
            return true;
    }
    return false;
}

/* NULL unless it is a number or a string, perhaps in parentheses or with a cast. */
static const char *constant_of(const Column *column, Lexeme at)
{
    while (lexeme_take(&at, "(") || lexeme_take(&at, "N"))
        ;
    bool negative = lexeme_take(&at, "-");
    Lexeme rest = lexeme_next(at);
    if (!text_matches("^(::[\\w ]+)?[\\s)]*$", rest.start, G_REGEX_RAW) ||
        column->kind == KIND_BYTES || strchr(at.start, '\\'))
        return NULL;
    const char *text = lexeme_text(at);
    if (column->kind == KIND_BOOLEAN)
        return lexeme_is(at, "true") || !g_strcmp0(text, "1")    ? "true"
               : lexeme_is(at, "false") || !g_strcmp0(text, "0") ? "false"
                                                                 : NULL;
    if (at.kind == LEXEME_NUMBER)
        return spell("%s%s", negative ? "-" : "", text);
    return at.kind == LEXEME_STRING && !negative ? text : NULL;
}

/* An expression is not carried unless the dialect can say what it means. */
static void describe_default(const OdbcDialect *dialect, Column *column, const char *text)
{
    static const char now[] = "^\\(*(current_(timestamp|date|time)|localtimestamp|now|getdate|"
                              "sysdate|systimestamp)[\\d() \\n]*$";
    if (text_matches("^[( ]*(NULL(::.*)?)?[)\\s]*$", text, G_REGEX_CASELESS | G_REGEX_RAW))
        return;
    const char *constant = constant_of(column, lexeme_first(text, SYNTAX_POSTGRES));
    column->default_kind = constant ? DEFAULT_CONSTANT
                           : text_matches(now, text, G_REGEX_CASELESS | G_REGEX_RAW)
                               ? DEFAULT_NOW
                               : DEFAULT_OTHER;
    column->default_text = column->default_kind == DEFAULT_NOW
                               ? NULL
                               : intern(constant
                                            ?: dialect->reads_all ? text
                                                                  : "?");
}

static Column column_of(const OdbcDialect *dialect, char **row)
{
    Column column = {
        .name = intern(row[AT_NAME]),
        .type = intern(row[COLUMN_TYPE]),
        .not_null = is_set(row[COLUMN_NOT_NULL]),
        .compares_loosely = is_set(row[COLUMN_LOOSE]),
    };
    if (dialect->columns_sql)
        odbc_describe(dialect, &column);
    else
        odbc_describe_standard((int)g_ascii_strtoll(row[COLUMN_STANDARD], NULL, 10), &column);
    if (is_set(row[COLUMN_COUNTER]))
        column.default_kind = DEFAULT_SEQUENCE;
    else
        describe_default(dialect, &column, row[COLUMN_DEFAULT]);
    return column;
}

/* Each table's rows, by table_name_key. */
static GHashTable *group_rows(const GPtrArray *rows)
{
    GHashTable *groups =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    for (unsigned i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        g_autofree char *key = table_name_key(schema_of(row[AT_SCHEMA]), row[AT_TABLE], false);
        GPtrArray *group = g_hash_table_lookup(groups, key);
        if (!group)
            g_hash_table_insert(groups, g_steal_pointer(&key), group = g_ptr_array_new());
        g_ptr_array_add(group, row);
    }
    return groups;
}

static void add_indexes(Table *table, const GPtrArray *rows)
{
    Index *index = NULL;
    for (unsigned i = 0; rows && i < rows->len; i++) {
        char **row = rows->pdata[i];
        if (!index || !g_str_equal(index->name, row[AT_NAME])) {
            index = table_add_index(table, row[AT_NAME]);
            index->primary = is_set(row[INDEX_PRIMARY]);
            index->unique = is_set(row[INDEX_UNIQUE]);
            index->plain = true;
        }
        index->plain &=
            is_set(row[INDEX_PLAIN]) && table_find_column(table, row[INDEX_COLUMN]) >= 0;
        gboolean descending = is_set(row[INDEX_DESCENDING]);
        g_ptr_array_add(index->columns, (char *)intern(row[INDEX_COLUMN]));
        g_array_append_val(index->descending, descending);
    }
}

static void add_foreign_keys(Table *table, const GPtrArray *rows)
{
    ForeignKey *key = NULL;
    for (unsigned i = 0; rows && i < rows->len; i++) {
        char **row = rows->pdata[i];
        if (!key || !g_str_equal(key->name, row[AT_NAME])) {
            key = table_add_foreign_key(table, row[AT_NAME]);
            key->parent_schema = schema_of(row[KEY_PARENT_SCHEMA]);
            key->parent_name = intern(row[KEY_PARENT_TABLE]);
            key->on_update = intern(row[KEY_ON_UPDATE]);
            key->on_delete = intern(row[KEY_ON_DELETE]);
        }
        g_ptr_array_add(key->columns, (char *)intern(row[KEY_COLUMN]));
        g_ptr_array_add(key->parent_columns, (char *)intern(row[KEY_PARENT_COLUMN]));
    }
}

/* The primary key, or else the first unique index whose columns cannot be NULL. */
static void choose_key(Table *table)
{
    const Index *chosen = NULL;
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        bool usable = index->unique && index->plain;
        for (unsigned j = 0; usable && !index->primary && j < index->columns->len; j++)
            usable = table->columns[table_find_column(table, index->columns->pdata[j])].not_null;
        if (usable && (!chosen || index->primary))
            chosen = index;
    }
    for (unsigned i = 0; chosen && i < chosen->columns->len; i++) {
        int column = table_find_column(table, chosen->columns->pdata[i]);
        if (!table_is_key(table, column))
            table->key[table->key_count++] = column;
    }
}

typedef enum {
    PART_COLUMNS,
    PART_INDEXES,
    PART_KEYS,
    PART_COUNT
} Part;

typedef struct {
    GPtrArray *rows[PART_COUNT];
    GHashTable *groups[PART_COUNT];
} Details;

static void details_clear(Details *details)
{
    for (Part part = 0; part < PART_COUNT; part++) {
        g_clear_pointer(&details->groups[part], g_hash_table_unref);
        g_clear_pointer(&details->rows[part], g_ptr_array_unref);
    }
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Details, details_clear)

static bool read_details(OdbcConnection *odbc, const GPtrArray *list, Details *details,
                         GError **error)
{
    const OdbcDialect *dialect = odbc->dialect;
    const char *queries[] = {dialect->columns_sql, dialect->indexes_sql, dialect->foreign_keys_sql};
    GPtrArray **rows = details->rows;
    for (Part part = 0; part < PART_COUNT; part++)
        if (!(rows[part] = *queries ? odbc_select(odbc, queries[part], NULL, error) : rows_new()))
            return false;
    for (unsigned i = 0; !*queries && i < list->len; i++) {
        char **row = list->pdata[i];
        g_autoptr(Table) table = table_new(schema_of(row[AT_SCHEMA]), row[AT_TABLE], 0);
        if (!*row[TABLE_OTHER] && !odbc_name_is_own(table->name) &&
            !odbc_standard_details(odbc, table, rows[PART_COLUMNS], rows[PART_INDEXES],
                                   rows[PART_KEYS], error))
            return error_context(error, "table %s", table->label);
    }
    for (Part part = 0; part < PART_COUNT; part++)
        details->groups[part] = group_rows(rows[part]);
    return true;
}

static Table *table_of(const OdbcDialect *dialect, char **row, const Details *details)
{
    const char *schema = schema_of(row[AT_SCHEMA]);
    g_autofree char *key = table_name_key(schema, row[AT_TABLE], false);
    const GPtrArray *columns = g_hash_table_lookup(details->groups[PART_COLUMNS], key);
    Table *table = table_new(schema, row[AT_TABLE], columns ? columns->len : 0);
    for (unsigned i = 0; columns && i < columns->len; i++)
        table->columns[i] = column_of(dialect, columns->pdata[i]);
    table->id = table_name_id(key);
    table->rows = MAX(g_ascii_strtoll(row[TABLE_ROWS], NULL, 10), 0);
    table->bytes = MAX(g_ascii_strtoll(row[TABLE_BYTES], NULL, 10), 0);
    add_indexes(table, g_hash_table_lookup(details->groups[PART_INDEXES], key));
    add_foreign_keys(table, g_hash_table_lookup(details->groups[PART_KEYS], key));
    choose_key(table);
    return table;
}

static Catalog *read_catalog(Connection *connection, GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    g_auto(Details) details = {0};
    g_autoptr(GPtrArray) list = odbc_list_tables(odbc, error);
    if (!list || !read_details(odbc, list, &details, error)) {
        error_context(error, "cannot read the catalog");
        return NULL;
    }
    Catalog *catalog = catalog_new();
    for (unsigned i = 0; i < list->len; i++) {
        char **row = list->pdata[i];
        if (odbc_name_is_own(row[AT_TABLE]) || g_str_equal(row[AT_SCHEMA], "lockstep"))
            continue;
        g_autoptr(Table) table = table_of(odbc->dialect, row, &details);
        if (*row[TABLE_OTHER])
            strings_add(catalog->other_objects, "%s %s", row[TABLE_OTHER], table->label);
        else
            g_ptr_array_add(catalog->tables, g_steal_pointer(&table));
    }
    if (!odbc->dialect->reads_all)
        strings_add(catalog->other_objects, "any checks, triggers, routines, comments and rights: "
                                            "lockstep does not read them through ODBC");
    tables_sort(catalog->tables);
    catalog_link(catalog, connection->driver && connection->driver->folds_names);
    return catalog;
}

static bool holds_rows(Connection *connection, const Table *table, bool *holds, GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    g_autoptr(GString) sql = g_string_new(NULL);
    odbc_append_on(sql, odbc, "SELECT 1 FROM @", table);
    g_string_append(sql, odbc->dialect->holds_results ? " LIMIT 1" : "");
    g_autoptr(OdbcCursor) cursor = odbc_cursor_open(odbc, sql->str, NULL, NULL, error);
    size_t count = 0;
    bool ok = cursor && odbc_cursor_fetch(cursor, &(Value *){NULL}, &count, error);
    *holds = count > 0;
    return ok;
}

/* A drop never cascades, so the database refuses it for anything else that depends on a table. */
static bool dependents(Connection *connection, const GPtrArray *tables, GPtrArray *descriptions,
                       GError **error)
{
    g_autoptr(GPtrArray) list = odbc_list_tables(odbc_connection(connection), error);
    for (unsigned i = 0; list && i < tables->len; i++)
        if (odbc_table_flag(list, tables->pdata[i], TABLE_TRIGGERS))
            strings_add(descriptions, "the triggers on %s", ((Table *)tables->pdata[i])->label);
    return list != NULL;
}

const CatalogOps odbc_catalog_ops = {read_catalog, holds_rows, dependents};

bool odbc_fingerprints(Connection *connection, const char *pipeline G_GNUC_UNUSED,
                       GPtrArray *fingerprints, GError **error)
{
    g_autoptr(Catalog) catalog = connection->driver->catalog->read(connection, error);
    for (unsigned i = 0; catalog && i < catalog->tables->len; i++) {
        const Table *table = catalog->tables->pdata[i];
        GString *text = g_string_new(NULL);
        for (unsigned j = 0; j < table->column_count; j++)
            g_string_append_printf(text, "%s %s %d\n", table->columns[j].name,
                                   table->columns[j].type, table_is_key(table, j));
        Fingerprint *print = g_new(Fingerprint, 1);
        *print = (Fingerprint){table->id, g_strdup(table->label), g_string_free(text, FALSE)};
        g_ptr_array_add(fingerprints, print);
    }
    return catalog != NULL;
}

const char *odbc_compare_fingerprints(const char *before, const char *after)
{
    return g_str_equal(before, after) ? NULL : "its columns or its key changed";
}
