/* Running a statement. */
#include "drivers/odbc/parts.h"

/* The mode is changed only when a statement needs it, since that may cost a round trip. */
static bool settle_mode(OdbcConnection *odbc, GError **error)
{
    if (odbc->commits_itself != odbc->in_transaction)
        return true;
    SQLPOINTER mode =
        odbc->in_transaction ? (SQLPOINTER)SQL_AUTOCOMMIT_OFF : (SQLPOINTER)SQL_AUTOCOMMIT_ON;
    if (SQLSetConnectAttr(odbc->handle, SQL_ATTR_AUTOCOMMIT, mode, 0) != SQL_SUCCESS)
        return odbc_fail(odbc, SQL_HANDLE_DBC, odbc->handle, error);
    odbc->commits_itself = !odbc->in_transaction;
    return true;
}

bool odbc_begin(OdbcConnection *odbc, GError **error)
{
    odbc->in_transaction = true;
    return settle_mode(odbc, error);
}

SQLHSTMT odbc_statement_new(OdbcConnection *odbc, GError **error)
{
    SQLHSTMT statement = NULL;
    if (!stop_check(odbc->base.stop, error) || !settle_mode(odbc, error))
        return NULL;
    if (SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_STMT, odbc->handle, &statement)))
        return statement;
    odbc_fail(odbc, SQL_HANDLE_DBC, odbc->handle, error);
    return NULL;
}

void odbc_statement_free(SQLHSTMT statement)
{
    SQLFreeHandle(SQL_HANDLE_STMT, statement);
}

bool odbc_statement_run(OdbcConnection *odbc, SQLHSTMT statement, const char *sql,
                        OdbcParameters parameters, OdbcBindings *bindings, GError **error)
{
    if (!stop_check(odbc->base.stop, error) || !settle_mode(odbc, error) ||
        !odbc_bind(odbc, statement, parameters, bindings, error))
        return false;
    SQLRETURN code = ODBC_WATCHED(odbc, statement,
                                  sql ? SQLExecDirect(statement, (SQLCHAR *)sql, SQL_NTS)
                                      : SQLExecute(statement));
    return code == SQL_NO_DATA || odbc_check(odbc, statement, code, error);
}

GPtrArray *odbc_select(OdbcConnection *odbc, const char *sql, const char *const *parameters,
                       GError **error)
{
    g_auto(OdbcBindings) bindings = {0};
    g_auto(SQLHSTMT) statement = odbc_statement_new(odbc, error);
    OdbcParameters texts = odbc_text_parameters(parameters, &bindings.arena);
    return statement && odbc_statement_run(odbc, statement, sql, texts, &bindings, error)
               ? odbc_collect(odbc, statement, error)
               : NULL;
}

bool odbc_execute(OdbcConnection *odbc, const char *sql, const char *const *parameters,
                  GError **error)
{
    g_autoptr(GPtrArray) rows = odbc_select(odbc, sql, parameters, error);
    return rows != NULL;
}
