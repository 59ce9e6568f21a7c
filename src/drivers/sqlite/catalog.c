/* What a file holds. A declared type promises nothing in SQLite, so a column's kind is only what
 * its values most likely are. */
#include "drivers/sqlite/parts.h"
#include "drivers/sqlite/values.h"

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

static ValueKind likely_kind(const char *type, Affinity affinity)
{
    if (affinity == AFFINITY_INTEGER || affinity == AFFINITY_REAL)
        return affinity == AFFINITY_REAL ? KIND_FLOAT : KIND_INTEGER;
    if (!sqlite3_strlike("%BLOB%", type, 0))
        return KIND_BYTES;
    if (!sqlite3_strlike("BOOL%", type, 0))
        return KIND_BOOLEAN;
    bool decimal = !sqlite3_strlike("DEC%", type, 0) || !sqlite3_strlike("NUM%", type, 0);
    return decimal ? KIND_DECIMAL : KIND_TEXT;
}

static Table *read_columns(SqliteConnection *sqlite, const char *name, bool strict, GError **error)
{
    const char *sql = "SELECT name, type, \"notnull\", dflt_value, pk, hidden > 1"
                      " FROM pragma_table_xinfo($1) ORDER BY cid";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, name, error);
    if (!rows)
        return NULL;
    Table *table = table_new(NULL, name, rows->len);
    for (unsigned i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        bool any = strict && !g_ascii_strcasecmp(row[1], "ANY");
        Affinity affinity = any ? AFFINITY_NONE : sqlite_affinity(row[1]);
        ValueKind kind = likely_kind(row[1], affinity);
        table->columns[i] = (Column){
            .name = intern(row[0]),
            .kind = kind,
            .size = kind == KIND_INTEGER || kind == KIND_FLOAT ? NUMBER_SIZE : 0,
            .scale = -1,
            .not_null = is_set(row[2]),
            .generated = is_set(row[5]),
            .default_kind = *row[3] ? DEFAULT_OTHER : DEFAULT_NONE,
            .default_text = *row[3] ? intern(row[3]) : NULL,
            .type = intern(row[1]),
            .native = {.id = affinity},
        };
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

static Table *read_table(SqliteConnection *sqlite, const char *name, bool strict, GError **error)
{
    g_autoptr(Table) table = read_columns(sqlite, name, strict, error);
    return table && read_indexes(sqlite, table, error) ? g_steal_pointer(&table) : NULL;
}

Table *sqlite_describe(SqliteConnection *sqlite, const char *name, bool *has_rowid, GError **error)
{
    const char *sql = "SELECT NOT wr, strict FROM pragma_table_list($1) WHERE schema = 'main'";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, name, error);
    if (rows && !rows->len)
        error_set(error, ERROR_FAILED, "no such table: %s", name);
    if (!rows || !rows->len)
        return NULL;
    char **row = rows->pdata[0];
    *has_rowid = is_set(row[0]);
    return read_table(sqlite, name, is_set(row[1]), error);
}

static Catalog *read_catalog(Connection *connection, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    const char *sql = "SELECT name, replace(type, 'virtual', 'virtual table'), NOT wr, strict"
                      " FROM pragma_table_list WHERE schema = 'main' AND type <> 'shadow' UNION ALL"
                      " SELECT name, type, 0, 0 FROM sqlite_schema WHERE type = 'trigger'"
                      " ORDER BY 1";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, NULL, error);
    if (!rows)
        return NULL;
    g_autoptr(Catalog) catalog = catalog_new();
    for (unsigned i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        if (sqlite_name_is_reserved(row[0]))
            continue;
        if (!g_str_equal(row[1], "table")) {
            strings_add(catalog->other_objects, "%s %s", row[1], row[0]);
            continue;
        }
        Table *table = read_table(sqlite, row[0], is_set(row[3]), error);
        if (!table)
            return NULL;
        g_ptr_array_add(catalog->tables, table);
        if (is_set(row[2]) && !estimate_rows(sqlite, table, error))
            return NULL;
    }
    return g_steal_pointer(&catalog);
}

static bool holds_rows(Connection *connection, const Table *table, bool *holds, GError **error)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    sqlite_append(sql, "SELECT 1 FROM \"%w\" LIMIT 1", table->name);
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite_connection(connection), sql->str, NULL, error);
    *holds = rows && rows->len;
    return rows != NULL;
}

/* Views and other tables' foreign keys outlive a table, and work again once it is back. */
static bool dependents(Connection *connection, const GPtrArray *tables, GPtrArray *descriptions,
                       GError **error)
{
    const char *sql = "SELECT name, tbl_name FROM sqlite_schema WHERE type = 'trigger' ORDER BY 1";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite_connection(connection), sql, NULL, error);
    for (unsigned i = 0; rows && i < rows->len; i++) {
        char **row = rows->pdata[i];
        for (unsigned j = 0; j < tables->len; j++)
            if (!g_ascii_strcasecmp(row[1], ((const Table *)tables->pdata[j])->name))
                strings_add(descriptions, "trigger %s on %s", row[0], row[1]);
    }
    return rows != NULL;
}

const CatalogOps sqlite_catalog_ops = {
    .read = read_catalog,
    .holds_rows = holds_rows,
    .dependents = dependents,
};
