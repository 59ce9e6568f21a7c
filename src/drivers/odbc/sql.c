/* Transactions, and the statements on lockstep's own tables. */
#include "drivers/odbc/parts.h"

static bool begin(Connection *connection, GError **error)
{
    return odbc_begin(odbc_connection(connection), error);
}

static bool end(OdbcConnection *odbc, SQLSMALLINT how, GError **error)
{
    if (!odbc->in_transaction)
        return true;
    /* Some drivers forget what was prepared. */
    if (how == SQL_ROLLBACK || odbc_info_short(odbc, SQL_CURSOR_COMMIT_BEHAVIOR) == SQL_CB_DELETE)
        g_hash_table_remove_all(odbc->writers);
    if (!SQL_SUCCEEDED(SQLEndTran(SQL_HANDLE_DBC, odbc->handle, how)))
        return odbc_fail(odbc, SQL_HANDLE_DBC, odbc->handle, error);
    odbc->in_transaction = false;
    return true;
}

static bool commit(Connection *connection, CommitMode mode, GError **error)
{
    return mode == COMMIT_NOT || (stop_check(connection->stop, error) &&
                                  end(odbc_connection(connection), SQL_COMMIT, error));
}

static bool rollback(Connection *connection, GError **error)
{
    return end(odbc_connection(connection), SQL_ROLLBACK, error);
}

static bool has_own_table(Connection *connection, const char *name, bool *has, GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    g_autoptr(GPtrArray) tables = odbc_list_tables(odbc, error);
    *has = false;
    for (unsigned i = 0; tables && i < tables->len; i++) {
        char **row = tables->pdata[i];
        *has |= (!*row[AT_SCHEMA] || !g_strcmp0(row[AT_SCHEMA], odbc->schema)) &&
                odbc_name_is_own(row[AT_TABLE]) &&
                !g_ascii_strcasecmp(row[AT_TABLE] + strlen(ODBC_OWN_PREFIX), name);
    }
    return tables != NULL;
}

static bool query(Connection *connection, const char *sql, const char *const *parameters,
                  GPtrArray *rows, GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GPtrArray) ordered = g_ptr_array_new();
    for (char *at = (char *)sql; *at;) {
        if (parameters && *at == '$' && g_ascii_isdigit(at[1])) {
            g_ptr_array_add(ordered, (char *)parameters[g_ascii_strtoull(at + 1, &at, 10) - 1]);
            g_string_append_c(text, '?');
        } else {
            g_string_append_c(text, *at++);
        }
    }
    g_ptr_array_add(ordered, NULL);
    GPtrArray *found = odbc_select(odbc, text->str, (const char *const *)ordered->pdata, error);
    if (!found)
        return false;
    if (rows)
        g_ptr_array_extend_and_steal(rows, found);
    else
        g_ptr_array_unref(found);
    return true;
}

const SqlOps odbc_sql_ops = {
    .query = query,
    .begin = begin,
    .commit = commit,
    .rollback = rollback,
    .own_prefix = ODBC_OWN_PREFIX,
    .has_own_table = has_own_table,
};
