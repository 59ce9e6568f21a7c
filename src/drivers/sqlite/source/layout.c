/* Works out how each table's rows are told apart, and which other rows a write to it may replace.
 */
#include "drivers/sqlite/source/source.h"

static UniqueRule *rule_new(void)
{
    UniqueRule *rule = g_new(UniqueRule, 1);
    *rule = (UniqueRule){strings_new(), strings_new(), strings_new(), NULL};
    return rule;
}

static void rule_free(UniqueRule *rule)
{
    g_ptr_array_unref(rule->terms);
    g_ptr_array_unref(rule->new_values);
    g_ptr_array_unref(rule->collations);
    g_free(rule->predicate);
    g_free(rule);
}

static void layout_free(Layout *layout)
{
    g_ptr_array_unref(layout->key_collations);
    g_ptr_array_unref(layout->new_columns);
    g_ptr_array_unref(layout->rules);
    g_free(layout);
}

static void add_text(GPtrArray *strings, const char *format, const char *argument)
{
    g_ptr_array_add(strings, sqlite_format(format, argument));
}

/* A default that is a name, quoted or not, stands for the string. */
static void append_default(SqliteConnection *sqlite, GString *sql, const char *text)
{
    g_autofree char *probe = g_strdup_printf("SELECT (%s\n)", text);
    g_autoptr(sqlite3_stmt) statement = sqlite_prepare(sqlite, probe, NULL);
    if (statement || (strchr(text, '(') && !strchr("\"`[", *text))) {
        g_string_append_printf(sql, "(%s\n)", text);
        return;
    }
    int quoted = strchr("\"`[", *text) != NULL;
    g_autofree char *name = g_strndup(text + quoted, strlen(text + quoted) - quoted);
    sqlite_append(sql, "%Q", name);
}

/* REPLACE puts the default for a NULL in a NOT NULL column, but only after the BEFORE triggers. */
static bool read_new_columns(SqliteConnection *sqlite, Layout *layout, GError **error)
{
    const char *sql = "SELECT name, dflt_value FROM pragma_table_xinfo($1)"
                      " WHERE \"notnull\" AND dflt_value IS NOT NULL";
    const Table *whole = layout->whole;
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, whole->name, error);
    for (unsigned i = 0; i < whole->column_count; i++)
        add_text(layout->new_columns, "NEW.\"%w\"", whole->columns[i].name);
    for (unsigned i = 0; rows && i < rows->len; i++) {
        char **row = rows->pdata[i];
        int column = table_find_column(whole, row[0]);
        if (column < 0)
            continue;
        GString *text = g_string_new(NULL);
        sqlite_append(text, "coalesce(NEW.\"%w\", ", row[0]);
        append_default(sqlite, text, row[1]);
        g_free(layout->new_columns->pdata[column]);
        layout->new_columns->pdata[column] = g_string_free(g_string_append_c(text, ')'), FALSE);
    }
    return rows != NULL;
}

/* Naming all of NEW also makes SQLite load the columns from which it generates others. */
static void add_expression(const Layout *layout, UniqueRule *rule, const char *expression)
{
    GString *value = g_string_new(NULL);
    g_string_printf(value, "(SELECT %s FROM (SELECT ", expression);
    for (unsigned i = 0; i < layout->whole->column_count; i++)
        sqlite_append(value, "%s%s AS \"%w\"", i ? ", " : "", layout->new_columns->pdata[i],
                      layout->whole->columns[i].name);
    g_ptr_array_add(rule->new_values, g_string_free(g_string_append(value, "))"), FALSE));
}

static bool read_rule(SqliteConnection *sqlite, Layout *layout, const char *name,
                      const char *definition, GError **error)
{
    const char *sql = "SELECT name, cid < 0, coll FROM pragma_index_xinfo($1) WHERE key"
                      " ORDER BY seqno";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, name, error);
    if (!rows)
        return false;
    const Table *whole = layout->whole;
    g_autoptr(GPtrArray) expressions = strings_new();
    UniqueRule *rule = rule_new();
    g_ptr_array_add(layout->rules, rule);
    rule->predicate = sqlite_parse_index(definition, whole, expressions);
    bool is_key = !rule->predicate && rows->len == whole->key_count;
    for (unsigned i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        int column = *row[1] == '1' ? -1 : table_find_column(whole, row[0]);
        if (column >= 0)
            add_text(rule->terms, "\"%w\"", row[0]);
        else if (expressions->len == rows->len)
            add_text(rule->terms, "%s", expressions->pdata[i]);
        else
            return error_set(error, ERROR_SCHEMA, "cannot read the definition of index %s", name);
        if (column >= 0 && !whole->columns[column].generated)
            add_text(rule->new_values, "%s", layout->new_columns->pdata[column]);
        else
            add_expression(layout, rule, rule->terms->pdata[i]);
        add_text(rule->collations, "\"%w\"", row[2]);
        is_key = is_key && column == (int)whole->key[i];
    }
    for (unsigned i = layout->key_collations->len; is_key && i < rows->len; i++)
        add_text(layout->key_collations, "%s", rule->collations->pdata[i]);
    return true;
}

/* `definitions` has a row with the name and the SQL of each unique index that has any. */
static bool read_rules(SqliteConnection *sqlite, Layout *layout, GHashTable *definitions,
                       GError **error)
{
    const char *sql = "SELECT name FROM pragma_index_list($1) WHERE \"unique\" ORDER BY name";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, layout->whole->name, error);
    for (unsigned i = 0; rows && i < rows->len; i++) {
        const char *name = *(char **)rows->pdata[i];
        char **index = g_hash_table_lookup(definitions, name);
        if (!read_rule(sqlite, layout, name, index ? index[1] : "", error))
            return false;
    }
    if (layout->rowid && layout->whole->key_count && !layout->key_is_rowid) {
        UniqueRule *rule = rule_new();
        strings_add(rule->terms, "%s", layout->rowid);
        strings_add(rule->new_values, "NEW.%s", layout->rowid);
        strings_add(rule->collations, "BINARY");
        g_ptr_array_add(layout->rules, rule);
    }
    return rows != NULL;
}

static bool read_locator(SqliteConnection *sqlite, Layout *layout, GError **error)
{
    const char *sql =
        "SELECT " SQLITE_HAS_ROWID ", (SELECT count(*) FROM pragma_table_info($1) WHERE pk) = 1"
        " AND NOT EXISTS (SELECT 1 FROM pragma_index_list($1) WHERE origin = 'pk')"
        " FROM pragma_table_info($1) LIMIT 1";
    const Table *whole = layout->whole;
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, whole->name, error);
    if (!rows || !rows->len)
        return rows && error_set(error, ERROR_SCHEMA, "table %s is gone", whole->label);
    char **row = rows->pdata[0];
    layout->rowid = *row[0] == '1' ? sqlite_rowid_name(whole) : NULL;
    layout->key_is_rowid = *row[1] == '1';
    layout->by_rowid = !whole->key_count;
    for (unsigned i = 0; *row[0] == '1' && !layout->key_is_rowid && i < whole->key_count; i++)
        layout->by_rowid |= !whole->columns[whole->key[i]].not_null;
    layout->locator_width = whole->key_count + layout->by_rowid;
    return true;
}

int64_t sqlite_layout_id(const Layout *layout)
{
    g_autoptr(GString) text = g_string_new(NULL);
    sqlite_append(text, "\"%w\" %u ", layout->whole->name, layout->locator_width);
    for (unsigned i = 0; i < layout->whole->key_count; i++)
        g_string_append_printf(text, "%u ", layout->whole->key[i]);
    g_string_append(text, layout->table->needs_old_rows ? "whole " : "");
    sqlite_append_columns(text, layout->table);
    return (int64_t)table_name_id(text->str);
}

GPtrArray *sqlite_layouts(SqliteConnection *sqlite, const GPtrArray *routes, GError **error)
{
    const char *sql =
        "SELECT name, sql FROM sqlite_schema WHERE type = 'index' AND sql LIKE 'CREATE UNIQUE %'";
    g_autoptr(GPtrArray) indexes = sqlite_select(sqlite, sql, NULL, error);
    if (!indexes)
        return NULL;
    g_autoptr(GHashTable) definitions = sqlite_index_rows(indexes);
    g_autoptr(GPtrArray) layouts = g_ptr_array_new_with_free_func((GDestroyNotify)layout_free);
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (!route->source)
            continue;
        const char *name = route->whole->name;
        bool hides_row = !g_ascii_strcasecmp(name, "new") || !g_ascii_strcasecmp(name, "old");
        Layout *layout = g_new(Layout, 1);
        *layout = (Layout){
            .route = route,
            .whole = route->whole,
            .table = route_logged(route),
            .alias = hides_row ? SQLITE_OWN_PREFIX "row" : name,
            .key_collations = strings_new(),
            .new_columns = strings_new(),
            .rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free),
        };
        g_ptr_array_add(layouts, layout);
        if (!read_locator(sqlite, layout, error) || !read_new_columns(sqlite, layout, error) ||
            !read_rules(sqlite, layout, definitions, error))
            return NULL;
        layout->id = sqlite_layout_id(layout);
    }
    return g_steal_pointer(&layouts);
}
