#include "model/table.h"

enum {
    KEY_VALUE_LIMIT = 60,
    KEYLESS_COLUMN_LIMIT = 8
};

static void index_free(gpointer data)
{
    Index *index = data;
    g_ptr_array_unref(index->columns);
    g_array_unref(index->descending);
    g_free(index);
}

static void foreign_key_free(gpointer data)
{
    ForeignKey *key = data;
    g_ptr_array_unref(key->columns);
    g_ptr_array_unref(key->parent_columns);
    g_array_unref(key->parent_positions);
    g_free(key);
}

Table *table_new(const char *schema, const char *name, unsigned column_count)
{
    g_autofree char *label = schema ? g_strconcat(schema, ".", name, NULL) : g_strdup(name);
    Table *table = g_atomic_rc_box_new0(Table);
    table->schema = intern(schema);
    table->name = intern(name);
    table->label = intern(label);
    table->columns = g_new0(Column, column_count + 1);
    table->column_count = column_count;
    table->key = g_new0(unsigned, column_count + 1);
    table->indexes = g_ptr_array_new_with_free_func(index_free);
    table->foreign_keys = g_ptr_array_new_with_free_func(foreign_key_free);
    table->checks = g_ptr_array_new_with_free_func(g_free);
    table->parents = tables_new();
    return table;
}

Table *table_ref(const Table *table)
{
    return g_atomic_rc_box_acquire((Table *)table);
}

static void table_clear(gpointer data)
{
    Table *table = data;
    g_free(table->columns);
    g_free(table->key);
    g_ptr_array_unref(table->indexes);
    g_ptr_array_unref(table->foreign_keys);
    g_ptr_array_unref(table->checks);
    g_ptr_array_unref(table->parents);
    table_unref(table->logged);
    g_clear_pointer(&table->dependents, g_ptr_array_unref);
}

void table_unref(Table *table)
{
    if (table)
        g_atomic_rc_box_release_full(table, table_clear);
}

Index *table_add_index(Table *table, const char *name)
{
    Index *index = g_new0(Index, 1);
    index->name = intern(name);
    index->columns = g_ptr_array_new();
    index->descending = g_array_new(FALSE, FALSE, sizeof(gboolean));
    g_ptr_array_add(table->indexes, index);
    return index;
}

ForeignKey *table_add_foreign_key(Table *table, const char *name)
{
    ForeignKey *key = g_new0(ForeignKey, 1);
    key->name = intern(name);
    key->columns = g_ptr_array_new();
    key->parent_columns = g_ptr_array_new();
    key->parent_positions = g_array_new(FALSE, FALSE, sizeof(int));
    g_ptr_array_add(table->foreign_keys, key);
    return key;
}

Check *table_add_check(Table *table, const char *name, const char *text)
{
    Check *check = g_new0(Check, 1);
    check->name = intern(name);
    check->text = intern(text);
    g_ptr_array_add(table->checks, check);
    return check;
}

uint64_t table_name_id(const char *name)
{
    return value_hash(value_of_text(name), 0) >> 1;
}

static unsigned count_stored(const Table *table)
{
    unsigned count = 0;
    for (unsigned i = 0; i < table->column_count; i++)
        count += !table->columns[i].generated;
    return count;
}

Table *table_project(const Table *table, const unsigned *columns, unsigned count)
{
    Table *copy = g_atomic_rc_box_dup(sizeof *table, (Table *)table);
    g_ptr_array_ref(copy->indexes);
    g_ptr_array_ref(copy->foreign_keys);
    g_ptr_array_ref(copy->checks);
    g_ptr_array_ref(copy->parents);
    copy->logged = table->logged ? table_ref(table->logged) : NULL;
    copy->dependents = table->dependents ? g_ptr_array_ref(table->dependents) : NULL;
    copy->columns = g_new0(Column, count + 1);
    copy->column_count = count;
    for (unsigned i = 0; i < count; i++)
        copy->columns[i] = table->columns[columns[i]];
    copy->partial = table->partial || count_stored(copy) < count_stored(table);

    copy->key = g_new0(unsigned, count + 1);
    for (unsigned i = 0; i < copy->key_count; i++) {
        int position = table_find_column(copy, table->columns[table->key[i]].name);
        if (position < 0)
            copy->key_count = 0;
        else
            copy->key[i] = position;
    }
    return copy;
}

Table *table_copy(const Table *table)
{
    g_autofree unsigned *columns = g_new(unsigned, table->column_count + 1);
    for (unsigned i = 0; i < table->column_count; i++)
        columns[i] = i;
    return table_project(table, columns, table->column_count);
}

Table *table_stored(const Table *table)
{
    g_autofree unsigned *columns = g_new(unsigned, table->column_count + 1);
    unsigned count = 0;
    for (unsigned i = 0; i < table->column_count; i++)
        if (!table->columns[i].generated)
            columns[count++] = i;
    return table_project(table, columns, count);
}

int table_find_column(const Table *table, const char *name)
{
    for (unsigned i = 0; i < table->column_count; i++)
        if (strcmp(table->columns[i].name, name) == 0)
            return (int)i;
    return -1;
}

bool table_is_key(const Table *table, unsigned column)
{
    for (unsigned i = 0; i < table->key_count; i++)
        if (table->key[i] == column)
            return true;
    return false;
}

bool table_same_layout(const Table *a, const Table *b)
{
    if (a->column_count != b->column_count || a->key_count != b->key_count)
        return false;
    for (unsigned i = 0; i < a->column_count; i++)
        if (a->columns[i].name != b->columns[i].name || a->columns[i].kind != b->columns[i].kind)
            return false;
    return memcmp(a->key, b->key, a->key_count * sizeof *a->key) == 0;
}

void table_append_key(GString *out, const Table *table, const Value *row)
{
    unsigned count = table->key_count ?: MIN(table->column_count, KEYLESS_COLUMN_LIMIT);
    for (unsigned i = 0; i < count; i++) {
        unsigned column = table->key_count ? table->key[i] : i;
        g_string_append_printf(out, "%s%s = ", i ? ", " : "", table->columns[column].name);
        value_append_literal(out, table->columns[column].kind, row[column], KEY_VALUE_LIMIT);
    }
    if (!table->key_count && count < table->column_count)
        g_string_append(out, ", ...");
}

const Table *table_partition_root(const Table *table)
{
    while (table_partitioned_parent(table))
        table = table_partitioned_parent(table);
    return table;
}

bool is_partition_of(const Table *table, const Table *ancestor)
{
    while ((table = table_partitioned_parent(table)))
        if (table_same_name(table, ancestor))
            return true;
    return false;
}

bool action_changes_rows(const char *action)
{
    return action_may_be_omitted(action) || g_strcmp0(action, "SET DEFAULT") == 0;
}

bool action_may_be_omitted(const char *action)
{
    return g_strcmp0(action, "CASCADE") == 0 || g_strcmp0(action, "SET NULL") == 0;
}

GPtrArray *tables_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)table_unref);
}

static gint compare_names(gconstpointer first, gconstpointer second)
{
    const Table *a = *(Table *const *)first, *b = *(Table *const *)second;
    return g_strcmp0(a->schema, b->schema) ?: strcmp(a->name, b->name);
}

void tables_sort(GPtrArray *tables)
{
    g_ptr_array_sort(tables, compare_names);
}

static guint hash_name(gconstpointer table)
{
    return g_direct_hash(((const Table *)table)->label);
}

static gboolean same_name(gconstpointer a, gconstpointer b)
{
    return table_same_name(a, b);
}

GHashTable *tables_by_name_new(void)
{
    return g_hash_table_new(hash_name, same_name);
}

Catalog *catalog_new(void)
{
    Catalog *catalog = g_atomic_rc_box_new0(Catalog);
    catalog->tables = tables_new();
    catalog->unlogged_data = g_ptr_array_new_with_free_func(g_free);
    catalog->other_objects = g_ptr_array_new_with_free_func(g_free);
    return catalog;
}

char *table_name_key(const char *schema, const char *name, bool folds_names)
{
    g_autofree char *key = g_strdup_printf("%zu:%s%s", strlen(schema ?: ""), schema ?: "", name);
    return folds_names ? g_ascii_strdown(key, -1) : g_steal_pointer(&key);
}

/* A key that names none of the parent's columns means its primary key. */
static void link_foreign_key(ForeignKey *key, Table *parent, bool folds_names)
{
    key->parent_name = parent->name;
    for (unsigned i = key->parent_columns->len ? parent->key_count : 0; i < parent->key_count; i++)
        g_ptr_array_add(key->parent_columns, (char *)parent->columns[parent->key[i]].name);
    for (unsigned i = 0; i < key->parent_columns->len; i++) {
        for (Column *column = parent->columns; column->name; column++) {
            if ((folds_names ? g_ascii_strcasecmp : strcmp)(column->name,
                                                            key->parent_columns->pdata[i]) == 0) {
                key->parent_columns->pdata[i] = (char *)column->name;
                column->referenced = true;
            }
        }
    }
}

void catalog_link(Catalog *catalog, bool folds_names)
{
    g_autoptr(GHashTable) tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        Table *table = catalog->tables->pdata[i];
        g_hash_table_insert(tables, table_name_key(table->schema, table->name, folds_names), table);
    }
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        const GPtrArray *keys = ((Table *)catalog->tables->pdata[i])->foreign_keys;
        for (unsigned j = 0; j < keys->len; j++) {
            ForeignKey *key = keys->pdata[j];
            g_autofree char *name =
                table_name_key(key->parent_schema, key->parent_name, folds_names);
            Table *parent = g_hash_table_lookup(tables, name);
            if (parent)
                link_foreign_key(key, parent, folds_names);
        }
    }
}

Catalog *catalog_ref(const Catalog *catalog)
{
    return g_atomic_rc_box_acquire((Catalog *)catalog);
}

static void catalog_clear(gpointer data)
{
    Catalog *catalog = data;
    g_ptr_array_unref(catalog->tables);
    g_ptr_array_unref(catalog->unlogged_data);
    g_ptr_array_unref(catalog->other_objects);
}

void catalog_free(Catalog *catalog)
{
    if (catalog)
        g_atomic_rc_box_release_full(catalog, catalog_clear);
}
