/* What a file holds, from its pragmas. catalog_text.c reads the rest. */
#include "drivers/sqlite/parts.h"
#include "drivers/sqlite/values.h"
#include "model/sql_token.h"

const char *sqlite_rowid_name(const Table *table)
{
    static const char *const names[] = {"rowid", "_rowid_", "oid"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        bool hidden = false;
        for (unsigned j = 0; j < table->column_count; j++)
            hidden |= !g_ascii_strcasecmp(table->columns[j].name, names[i]);
        if (!hidden)
            return names[i];
    }
    return NULL;
}

static bool is_set(const char *flag)
{
    return flag[0] == '1';
}

static Table *read_columns(SqliteConnection *sqlite, const char *name, bool strict, GError **error)
{
    const char *sql = "SELECT name, type, \"notnull\", dflt_value, pk, hidden > 1"
                      " FROM pragma_table_xinfo($1) ORDER BY cid";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, name, error);
    if (!rows)
        return NULL;
    Table *table = table_new(NULL, name, rows->len);
    table->id = table_name_id(name);
    for (unsigned i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        Column *column = &table->columns[i];
        *column = (Column){.name = intern(row[0]),
                           .not_null = is_set(row[2]),
                           .generated = is_set(row[5]),
                           .type = intern(row[1])};
        sqlite_describe_type(column, strict);
        sqlite_describe_default(column, row[3]);
        guint64 place_in_key = g_ascii_strtoull(row[4], NULL, 10);
        if (place_in_key && place_in_key <= rows->len) {
            table->key[place_in_key - 1] = i;
            table->key_count++;
        }
    }
    return table;
}

static void add_index_column(Index *index, const char *name, gboolean descending)
{
    g_ptr_array_add(index->columns, (char *)intern(name));
    g_array_append_val(index->descending, descending);
}

static bool read_indexes(SqliteConnection *sqlite, Table *table, GError **error)
{
    const char *sql = "SELECT l.name, l.origin = 'pk', l.\"unique\", l.partial OR x.cid < 0,"
                      " x.name, x.desc FROM pragma_index_list($1) l, pragma_index_xinfo(l.name) x"
                      " WHERE x.key ORDER BY l.name, x.seqno";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, table->name, error);
    if (!rows)
        return false;
    Index *index = NULL;
    bool key_has_index = false;
    for (unsigned i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        if (!index || !g_str_equal(index->name, row[0])) {
            index = table_add_index(table, row[0]);
            index->primary = is_set(row[1]);
            index->unique = is_set(row[2]);
            index->plain = true;
        }
        key_has_index |= index->primary;
        index->plain &= !is_set(row[3]);
        add_index_column(index, row[4], is_set(row[5]));
    }
    if (table->key_count == 1 && !key_has_index) { /* then it is the rowid */
        Column *column = &table->columns[table->key[0]];
        column->not_null = true;
        column->may_misfit = false;
        column->default_kind = DEFAULT_SEQUENCE;
        index = table_add_index(table, "PRIMARY KEY");
        index->primary = index->unique = index->plain = true;
        add_index_column(index, column->name, false);
    }
    return true;
}

/* The span of the rowids, unless they are too sparse to be a count. */
static bool estimate_rows(SqliteConnection *sqlite, Table *table, GError **error)
{
    const char *rowid = sqlite_rowid_name(table);
    if (!rowid)
        return true;
    g_autoptr(GString) sql = g_string_new(NULL);
    sqlite_append(sql,
                  "SELECT span FROM pragma_page_count, pragma_page_size, (SELECT"
                  " (SELECT max(%s) FROM \"%w\") - (SELECT min(%s) FROM \"%w\") + 1 AS span)"
                  " WHERE span < page_count * page_size / 6",
                  rowid, table->name, rowid, table->name);
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql->str, NULL, error);
    if (rows && rows->len)
        table->rows = g_ascii_strtoull(*(char **)rows->pdata[0], NULL, 10);
    return rows != NULL;
}

Table *sqlite_describe(SqliteConnection *sqlite, const char *name, bool *has_rowid, GError **error)
{
    const char *sql = "SELECT " SQLITE_HAS_ROWID " FROM pragma_table_info($1) LIMIT 1";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, name, error);
    if (rows && !rows->len)
        error_set(error, ERROR_FAILED, "no such table: %s", name);
    if (!rows || !rows->len)
        return NULL;
    *has_rowid = is_set(*(char **)rows->pdata[0]);
    return read_columns(sqlite, name, false, error);
}

static bool read_foreign_keys(SqliteConnection *sqlite, Table *table, GError **error)
{
    /* In the order of the table's definition. */
    const char *sql = "SELECT seq = 0, \"from\", \"table\", \"to\", on_update, on_delete"
                      " FROM pragma_foreign_key_list($1) ORDER BY id DESC, seq";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, table->name, error);
    ForeignKey *key = NULL;
    for (unsigned i = 0; rows && i < rows->len; i++) {
        char **row = rows->pdata[i];
        if (!key || is_set(row[0])) {
            g_autofree char *name = g_strdup_printf("%s_%s_fkey", table->name, row[1]);
            key = table_add_foreign_key(table, name);
            key->parent_name = intern(row[2]);
            key->on_update = intern(row[4]);
            key->on_delete = intern(row[5]);
        }
        g_ptr_array_add(key->columns, (char *)intern(row[1]));
        if (*row[3])
            g_ptr_array_add(key->parent_columns, (char *)intern(row[3]));
    }
    return rows != NULL;
}

static bool read_counter(SqliteConnection *sqlite, Table *table, GError **error)
{
    const char *sql = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = $1";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, table->name, error);
    if (!rows)
        return false;
    int64_t last = g_ascii_strtoll(*(char **)rows->pdata[0], NULL, 10);
    table->columns[table->key[0]].next_value = CLAMP(last, 0, INT64_MAX - 1) + 1;
    return true;
}

/* A table without a primary key goes by its first unique index on columns that are never NULL. */
static void choose_key(Table *table)
{
    for (unsigned i = 0; !table->key_count && i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        bool usable = index->unique && index->plain;
        for (unsigned j = 0; usable && j < index->columns->len; j++) {
            int column = table_find_column(table, index->columns->pdata[j]);
            usable =
                column >= 0 && table->columns[column].not_null && !table->columns[column].generated;
            if (usable && !table_is_key(table, column))
                table->key[table->key_count++] = column;
        }
        table->key_count *= usable;
    }
}

/* A column with no type that refers to integers most likely holds integers. */
static void infer_kinds(const Table *table, GHashTable *tables)
{
    for (unsigned i = 0; i < table->foreign_keys->len; i++) {
        const ForeignKey *key = table->foreign_keys->pdata[i];
        const Table *parent = g_hash_table_lookup(tables, key->parent_name);
        for (unsigned j = 0; parent && j < MIN(key->columns->len, key->parent_columns->len); j++) {
            int from = table_find_column(table, key->columns->pdata[j]);
            int to = table_find_column(parent, key->parent_columns->pdata[j]);
            if (from >= 0 && to >= 0 && !*table->columns[from].type &&
                parent->columns[to].kind == KIND_INTEGER) {
                table->columns[from].kind = KIND_INTEGER;
                table->columns[from].size = NUMBER_SIZE;
            }
        }
    }
}

static void link_tables(Catalog *catalog)
{
    catalog_link(catalog, true);
    g_autoptr(GHashTable) tables = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        Table *table = catalog->tables->pdata[i];
        g_hash_table_insert(tables, (char *)table->name, table);
    }
    for (unsigned i = 0; i < catalog->tables->len; i++)
        infer_kinds(catalog->tables->pdata[i], tables);
}

static bool mentions(const char *sql, const char *phrase)
{
    for (Lexeme at = lexeme_first(sql, SYNTAX_SQLITE); at.kind != LEXEME_END; at = lexeme_next(at))
        if (lexeme_take(&at, phrase))
            return true;
    return false;
}

static Catalog *read_objects(SqliteConnection *sqlite, GError **error)
{
    const char *sql =
        "SELECT l.name, replace(l.type, 'virtual', 'virtual table'), NOT wr, strict, s.sql"
        " FROM pragma_table_list l LEFT JOIN sqlite_schema s ON (s.name, s.type) = (l.name, "
        "'table')"
        " WHERE schema = 'main' AND l.type <> 'shadow' UNION ALL"
        " SELECT name, type, 0, 0, iif(type = 'index', sql, '') FROM sqlite_schema"
        " WHERE type = 'trigger' OR (type = 'index' AND sql NOT NULL) ORDER BY 1";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, NULL, error);
    if (!rows)
        return NULL;
    g_autoptr(Catalog) catalog = catalog_new();
    for (unsigned i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        bool staged = sqlite->base.sees_staged && g_str_has_prefix(row[0], STAGE_PREFIX);
        if (!staged && sqlite_name_is_reserved(row[0]))
            continue;
        if (g_str_equal(row[1], "index")) {
            if (mentions(row[4], "COLLATE"))
                strings_add(catalog->other_objects, "the collation of index %s", row[0]);
            continue;
        }
        if (!g_str_equal(row[1], "table")) {
            strings_add(catalog->other_objects, "%s %s", row[1], row[0]);
            continue;
        }
        if (mentions(row[4], "ON CONFLICT"))
            strings_add(catalog->other_objects, "the ON CONFLICT clauses of %s", row[0]);
        Table *table = read_columns(sqlite, row[0], is_set(row[3]), error);
        if (!table)
            return NULL;
        g_ptr_array_add(catalog->tables, table);
        if (!read_indexes(sqlite, table, error) || !read_foreign_keys(sqlite, table, error) ||
            (sqlite_read_definition(table, row[4]) && !read_counter(sqlite, table, error)) ||
            (is_set(row[2]) && !estimate_rows(sqlite, table, error)))
            return NULL;
        choose_key(table);
    }
    link_tables(catalog);
    return g_steal_pointer(&catalog);
}

/* All statements see one schema. Unlike BEGIN, a savepoint also works within a transaction. */
static Catalog *read_catalog(Connection *connection, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    if (!sqlite_execute(sqlite, "SAVEPOINT catalog", error))
        return NULL;
    g_autoptr(Catalog) catalog = read_objects(sqlite, error);
    return sqlite_execute(sqlite, "RELEASE catalog", catalog ? error : NULL)
               ? g_steal_pointer(&catalog)
               : NULL;
}

static bool holds_rows(Connection *connection, const Table *table, bool *holds, GError **error)
{
    g_autofree char *sql = sqlite_format("SELECT 1 FROM \"%w\" LIMIT 1", table->name);
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite_connection(connection), sql, NULL, error);
    *holds = rows && rows->len;
    return rows != NULL;
}

/* Views and other tables' foreign keys outlive a table, and work again once it is back. */
static bool dependents(Connection *connection, const GPtrArray *tables, GPtrArray *descriptions,
                       GError **error)
{
    const char *sql = "SELECT name, tbl_name, lower(tbl_name) FROM sqlite_schema WHERE type = "
                      "'trigger' ORDER BY 1";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite_connection(connection), sql, NULL, error);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < tables->len; i++)
        g_hash_table_add(names, g_ascii_strdown(((const Table *)tables->pdata[i])->name, -1));
    for (unsigned i = 0; rows && i < rows->len; i++) {
        char **row = rows->pdata[i];
        if (g_hash_table_contains(names, row[2]))
            strings_add(descriptions, "trigger %s on %s", row[0], row[1]);
    }
    return rows != NULL;
}

const CatalogOps sqlite_catalog_ops = {
    .read = read_catalog,
    .holds_rows = holds_rows,
    .dependents = dependents,
};
