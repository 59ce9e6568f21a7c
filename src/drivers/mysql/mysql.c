/* The MySQL and MariaDB driver's function tables, and its plain SQL. */
#include "drivers/mysql/alter/alter.h"
#include "drivers/mysql/cutover/cutover.h"
#include "drivers/mysql/parts.h"

static void append_bound(GString *text, const char *sql, const char *const *parameters)
{
    for (const char *mark; parameters && (mark = strchr(sql, '$'));) {
        g_string_append_len(text, sql, mark - sql);
        const char *value = parameters[g_ascii_strtoull(mark + 1, (char **)&sql, 10) - 1];
        my_append_literal(text, value, strlen(value));
    }
    g_string_append(text, sql);
}

static bool sql_query(Connection *connection, const char *sql, const char *const *parameters,
                      GPtrArray *rows, GError **error)
{
    MyConnection *my = my_of(connection);
    g_autoptr(GString) text = g_string_new(NULL);
    append_bound(text, sql, parameters);
    if (g_str_has_prefix(sql, "CREATE TABLE ") && my_in_transaction(my))
        g_string_append(text, "; BEGIN"); /* it has committed */
    if (!rows)
        return my_run(my, error, "%s", text->str);
    g_autoptr(MYSQL_RES) result = my_select(my, error, "%s", text->str);
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));) {
        char **fields = g_new0(char *, mysql_num_fields(result) + 1);
        for (unsigned i = 0; i < mysql_num_fields(result); i++)
            fields[i] = g_strdup(row[i] ?: "");
        g_ptr_array_add(rows, fields);
    }
    return result != NULL;
}

static bool sql_begin(Connection *connection, GError **error)
{
    return my_run(my_of(connection), error, "BEGIN");
}

/* The server's status is not sent with an error, so it may be stale. */
static bool sql_rollback(Connection *connection, GError **error)
{
    return my_run(my_of(connection), error, "ROLLBACK");
}

static bool has_own_table(Connection *connection, const char *name, bool *has, GError **error)
{
    g_autofree char *literal = my_quote_literal(name);
    g_autoptr(MYSQL_RES) result =
        my_select(my_of(connection), error,
                  "SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE()"
                  " AND table_name = '" MY_OWN_PREFIX "' %s",
                  literal);
    *has = result && mysql_num_rows(result);
    return result != NULL;
}

static bool holds_rows(Connection *connection, const Table *table, bool *holds, GError **error)
{
    g_autoptr(MYSQL_RES) result =
        my_select(my_of(connection), error, "SELECT 1 FROM %s LIMIT 1", my_quote_name(table->name));
    *holds = result && mysql_num_rows(result);
    return result != NULL;
}

/* A table takes only its triggers along: views and other tables' foreign keys stay. */
static bool dependents(Connection *connection, const GPtrArray *tables, GPtrArray *descriptions,
                       GError **error)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < tables->len; i++)
        g_hash_table_add(names, (char *)((const Table *)tables->pdata[i])->name);
    g_autoptr(MYSQL_RES) result =
        my_select(my_of(connection), error,
                  "SELECT event_object_table, trigger_name FROM information_schema.triggers"
                  " WHERE event_object_schema = DATABASE() ORDER BY 2");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));)
        if (g_hash_table_contains(names, row[0]))
            strings_add(descriptions, "trigger %s", row[1]);
    return result != NULL;
}

static const SqlOps sql_ops = {
    .query = sql_query,
    .begin = sql_begin,
    .commit = my_commit,
    .rollback = sql_rollback,
    .own_prefix = MY_OWN_PREFIX,
    .has_own_table = has_own_table,
};

static const CatalogOps catalog_ops = {
    .read = my_catalog_read,
    .holds_rows = holds_rows,
    .dependents = dependents,
};

const Driver mysql_driver = {
    .dialect = "mysql",
    .schemes = (const char *const[]){"mysql", "mariadb", NULL},
    .name_limit = 64,
    .counts_characters = true,
    .omits_cascades = true,
    .ddl_commits = true,
    .connect = my_connect,
    .close = my_close,
    .sql = &sql_ops,
    .catalog = &catalog_ops,
    .snapshot = &my_snapshot_ops,
    .schema = &my_schema_ops,
    .alter = &my_alter_ops,
    .source = &my_source_ops,
    .target = &my_target_ops,
    .stage = &my_stage_ops,
    .cutover = &my_cutover_ops,
};
