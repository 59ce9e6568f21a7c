/* The tables of a database, from information_schema. Its views are joined here, by name, since
 * MariaDB would join them by nested scans, and without regard to case. */
#include "drivers/mysql/catalog/catalog.h"

#include <mysqld_error.h>

#include "drivers/mysql/parts.h"

enum {
    PAGE_BYTES = 16 * 1024,
};

static const char TABLES[] =
    "SELECT table_name, table_rows, data_length, table_comment, auto_increment,"
    " engine IN ('InnoDB', 'ROCKSDB'), table_type = 'SYSTEM VERSIONED'"
    " FROM information_schema.tables WHERE table_schema = DATABASE()"
    " AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')";

static const char OTHER_OBJECTS[] =
    "SELECT LOWER(table_type), table_name FROM information_schema.tables"
    " WHERE table_schema = DATABASE() AND table_type IN ('VIEW', 'SEQUENCE') ORDER BY 1, 2;"
    "SELECT LOWER(routine_type), routine_name FROM information_schema.routines"
    " WHERE routine_schema = DATABASE() ORDER BY 1, 2;"
    "SELECT 'trigger', trigger_name FROM information_schema.triggers"
    " WHERE event_object_schema = DATABASE() ORDER BY 2;"
    "SELECT 'event', event_name FROM information_schema.events"
    " WHERE event_schema = DATABASE() ORDER BY 2";

static bool check_complete(MyConnection *my, GError **error)
{
    if (!my->mariadb || !mysql_warning_count(my->handle))
        return true;
    g_autoptr(MYSQL_RES) result = my_select(my, error, "SHOW WARNINGS");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));)
        if (my_number(row[1]) == ER_LOCK_WAIT_TIMEOUT ||
            my_number(row[1]) == ER_WARN_I_S_SKIPPED_TABLE)
            return error_set(error, ERROR_RETRY,
                             "cannot read the catalog of %s while DDL holds a table: %s",
                             my->database, row[2]);
    return result != NULL;
}

MYSQL_RES *my_catalog_select(MyConnection *my, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *sql = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autoptr(MYSQL_RES) result = my_select(my, error, "%s", sql);
    return result && check_complete(my, error) ? g_steal_pointer(&result) : NULL;
}

static bool read_other_objects(MyConnection *my, Catalog *catalog, GError **error)
{
    g_auto(GStrv) queries = g_strsplit(OTHER_OBJECTS, ";", -1);
    for (char **query = queries; *query; query++) {
        g_autoptr(MYSQL_RES) result = my_catalog_select(my, error, "%s", *query);
        if (!result)
            return false;
        for (MYSQL_ROW row; (row = mysql_fetch_row(result));)
            strings_add(catalog->other_objects, "%s %s", row[0], row[1]);
    }
    return true;
}

static bool can_be_key(const Table *table, const Index *index)
{
    for (unsigned i = 0; i < index->columns->len; i++) {
        int position = table_find_column(table, index->columns->pdata[i]);
        if (position < 0 || !table->columns[position].not_null ||
            table->columns[position].generated)
            return false;
    }
    return index->unique && index->plain && index->columns->len;
}

/* The server lists the primary key first, then the index that InnoDB would take in its place. */
static void choose_key(Table *table)
{
    const Index *key = NULL;
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        if ((!key || index->primary) && can_be_key(table, index))
            key = index;
    }
    for (unsigned i = 0; key && i < key->columns->len; i++)
        table->key[table->key_count++] = table_find_column(table, key->columns->pdata[i]);
}

static void describe_table(Table *table, MYSQL_ROW row)
{
    table->id = table_name_id(table->name);
    table->rows = my_number(row[1]);
    table->bytes = my_number(row[2]);
    table->blocks = my_number(row[5]) ? table->bytes / PAGE_BYTES + 1 : 0;
    table->comment = row[3] && *row[3] ? intern(row[3]) : NULL;
    for (unsigned i = 0; i < table->column_count; i++)
        if (table->columns[i].default_kind == DEFAULT_SEQUENCE)
            table->columns[i].next_value = (int64_t)MIN(my_number(row[4]), INT64_MAX);
    choose_key(table);
}

Catalog *my_catalog_read(Connection *connection, GError **error)
{
    MyConnection *my = my_of(connection);
    g_autoptr(Catalog) catalog = catalog_new();
    g_autoptr(GHashTable) tables =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)table_unref);
    g_autoptr(MYSQL_RES) result = my_catalog_select(my, error, "%s", TABLES);
    if (!result || !my_catalog_read_columns(my, tables, error) ||
        !my_catalog_read_constraints(my, tables, error) || !read_other_objects(my, catalog, error))
        return NULL;
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));) {
        Table *table = g_hash_table_lookup(tables, row[0]);
        bool staged = connection->sees_staged && g_str_has_prefix(row[0], STAGE_PREFIX);
        if (!table && !row[5]) /* the server cannot open it, and its comment says why */
            strings_add(catalog->unlogged_data, "table %s (%s)", row[0], row[3]);
        if (table && (staged || !g_str_has_prefix(table->name, MY_OWN_PREFIX))) {
            describe_table(table, row);
            if (!my_catalog_make_exact(my, table, error))
                return NULL;
            if (my_number(row[6]))
                strings_add(catalog->unlogged_data, "the history of table %s", table->name);
            g_ptr_array_add(catalog->tables, table_ref(table));
        }
    }
    tables_sort(catalog->tables);
    return g_steal_pointer(&catalog);
}
