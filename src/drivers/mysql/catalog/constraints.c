/* Indexes, foreign keys and checks. */
#include "drivers/mysql/catalog/catalog.h"
#include "drivers/mysql/sql_text.h"

enum {
    LONGEST_INDEXED_TEXT = 600, /* characters that surely fit in another engine's index entry */
};

static Index *find_index(Table *table, const char *name)
{
    for (unsigned i = table->indexes->len; i-- > 0;)
        if (strcmp(((Index *)table->indexes->pdata[i])->name, name) == 0)
            return table->indexes->pdata[i];
    return NULL;
}

/* An index over a prefix counts as one over the column, unless only the prefix keeps it small. */
static bool read_indexes(MyConnection *my, GHashTable *tables, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_catalog_select(
        my, error,
        "SELECT table_name, index_name, column_name, non_unique, collation = 'D',"
        " index_type IN ('BTREE', 'HASH'), sub_part, CONCAT_WS(' ', index_type, sub_part, %s)"
        " FROM information_schema.statistics WHERE table_schema = DATABASE() %s",
        my->mariadb || my->version < 80013 ? "NULL" : "expression",
        my->mariadb ? "" : "ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));) {
        Table *table = g_hash_table_lookup(tables, row[0]);
        if (!table)
            continue;
        Index *index = find_index(table, row[1]);
        if (!index) {
            index = table_add_index(table, row[1]);
            index->primary = strcmp(row[1], "PRIMARY") == 0;
            index->unique = !my_number(row[3]);
            index->plain = my_number(row[5]);
        }
        g_autofree char *traits = g_strconcat(index->traits ?: "", row[7], ";", NULL);
        index->traits = intern(traits);
        int position = row[2] ? table_find_column(table, row[2]) : -1;
        index->plain &= row[2] != NULL;
        if (position < 0)
            continue;
        const Column *column = &table->columns[position];
        index->prefixed |= row[6] != NULL;
        if (row[6] && !index->unique && (!column->size || column->size > LONGEST_INDEXED_TEXT))
            index->plain = false;
        gboolean descending = my_number(row[4]) != 0;
        g_ptr_array_add(index->columns, (char *)column->name);
        g_array_append_val(index->descending, descending);
    }
    return result != NULL;
}

static ForeignKey *find_foreign_key(const Table *table, const char *name)
{
    for (unsigned i = 0; table && i < table->foreign_keys->len; i++)
        if (strcmp(((ForeignKey *)table->foreign_keys->pdata[i])->name, name) == 0)
            return table->foreign_keys->pdata[i];
    return NULL;
}

/* A foreign key keeps a column's name in the case that it was written in. */
static char *column_name(const Table *table, const char *name)
{
    for (unsigned i = 0; table && i < table->column_count; i++)
        if (g_ascii_strcasecmp(table->columns[i].name, name) == 0)
            return (char *)table->columns[i].name;
    return (char *)intern(name);
}

static bool read_foreign_keys(MyConnection *my, GHashTable *tables, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_catalog_select(
        my, error,
        "SELECT table_name, constraint_name, column_name, referenced_table_schema,"
        " referenced_table_name, referenced_column_name"
        " FROM information_schema.key_column_usage WHERE table_schema = DATABASE()"
        " AND referenced_table_name IS NOT NULL ORDER BY 2, ordinal_position");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));) {
        Table *table = g_hash_table_lookup(tables, row[0]);
        if (!table)
            continue;
        ForeignKey *key = find_foreign_key(table, row[1]) ?: table_add_foreign_key(table, row[1]);
        key->parent_schema = strcmp(row[3], my->database) == 0 ? NULL : intern(row[3]);
        key->parent_name = intern(row[4]);
        const Table *parent = key->parent_schema ? NULL : g_hash_table_lookup(tables, row[4]);
        g_ptr_array_add(key->columns, column_name(table, row[2]));
        g_ptr_array_add(key->parent_columns, column_name(parent, row[5]));
        int position = parent ? table_find_column(parent, column_name(parent, row[5])) : -1;
        g_array_append_val(key->parent_positions, position);
    }
    return result != NULL;
}

static bool read_actions(MyConnection *my, GHashTable *tables, GError **error)
{
    g_autoptr(MYSQL_RES) result =
        my_catalog_select(my, error,
                          "SELECT table_name, constraint_name, update_rule, delete_rule"
                          " FROM information_schema.referential_constraints"
                          " WHERE constraint_schema = DATABASE()");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));) {
        ForeignKey *key = find_foreign_key(g_hash_table_lookup(tables, row[0]), row[1]);
        if (key) {
            key->on_update = intern(row[2]);
            key->on_delete = intern(row[3]);
        }
    }
    return result != NULL;
}

static const char *action_after(const char *item, const char *words)
{
    static const char *const actions[] = {"CASCADE", "SET NULL", "SET DEFAULT", "NO ACTION"};
    const char *at = my_find_words(item, words);
    for (size_t i = 0; at && i < G_N_ELEMENTS(actions); i++)
        if (g_str_has_prefix(at + strlen(words), actions[i]))
            return intern(actions[i]);
    return intern("RESTRICT");
}

static bool hides_actions(const Table *table)
{
    for (unsigned i = 0; i < table->foreign_keys->len; i++)
        if (!((ForeignKey *)table->foreign_keys->pdata[i])->on_delete)
            return true;
    return false;
}

static void take_actions(Table *table, const char *text)
{
    g_auto(MyDefinition) definition = {0};
    my_definition_parse(&definition, text);
    for (unsigned i = 0; i < table->foreign_keys->len; i++) {
        ForeignKey *key = table->foreign_keys->pdata[i];
        const char *item =
            my_definition_find(&definition, "CONSTRAINT ", my_quote_name(key->name)) ?: "";
        key->on_update = action_after(item, "ON UPDATE ");
        key->on_delete = action_after(item, "ON DELETE ");
    }
}

/* MariaDB shows the actions in information_schema only to accounts that may do more than read. */
static bool read_hidden_actions(MyConnection *my, GHashTable *tables, GError **error)
{
    g_autoptr(GPtrArray) hiding = g_ptr_array_new(), texts = strings_new();
    GHashTableIter next;
    g_hash_table_iter_init(&next, tables);
    for (gpointer table; g_hash_table_iter_next(&next, NULL, &table);)
        if (hides_actions(table))
            g_ptr_array_add(hiding, table);
    if (!my_show_create_tables(my, (Table *const *)hiding->pdata, hiding->len, texts, error))
        return false;
    for (unsigned i = 0; i < hiding->len; i++)
        take_actions(hiding->pdata[i], texts->pdata[i]);
    return true;
}

static bool read_checks(MyConnection *my, GHashTable *tables, GError **error)
{
    if (my->version < 80016)
        return true;
    g_autoptr(MYSQL_RES) result = my_catalog_select(
        my, error, "SELECT table_name, constraint_name, check_clause, %s ORDER BY 2",
        my->mariadb
            ? "0 FROM information_schema.check_constraints WHERE constraint_schema = DATABASE()"
            : "enforced = 'NO' FROM information_schema.check_constraints"
              " JOIN information_schema.table_constraints USING"
              " (constraint_schema, constraint_name)"
              " WHERE table_schema = DATABASE() AND constraint_type = 'CHECK'");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));) {
        Table *table = g_hash_table_lookup(tables, row[0]);
        if (!table)
            continue;
        table_add_check(table, row[1], my_catalog_expression(my, row[2]));
        ((Check *)table->checks->pdata[table->checks->len - 1])->unenforced = my_number(row[3]);
    }
    return result != NULL;
}

bool my_catalog_read_constraints(MyConnection *my, GHashTable *tables, GError **error)
{
    return read_indexes(my, tables, error) && read_foreign_keys(my, tables, error) &&
           read_actions(my, tables, error) && read_checks(my, tables, error) &&
           read_hidden_actions(my, tables, error);
}
