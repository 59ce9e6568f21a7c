/* What ODBC allows a driver to answer, and none of those at hand does. SQLite's driver does the
 * work, and the functions here, which the linker prefers to the driver manager's, add a quirk. */
#include <dlfcn.h>

#include "drivers/odbc/product.h"

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static enum {
    KEEPS_CHARACTERS_WHOLE,
    GIVES_NO_TOTAL, /* as well */
    WARNS_ON_FETCH,
    WARNS_ON_GET_DATA,
    FAILS_UNSPECIFIED,
    FAILS_IN_A_LATER_RESULT,
} quirk;
static SQLUSMALLINT *states;
static const char *rest; /* of the value that is being given in pieces */

SQLRETURN SQLFetch(SQLHSTMT statement)
{
    SQLRETURN code = REAL(SQLFetch)(statement);
    return code == SQL_SUCCESS && quirk == WARNS_ON_FETCH ? SQL_SUCCESS_WITH_INFO : code;
}

SQLRETURN SQLGetData(SQLHSTMT statement, SQLUSMALLINT column, SQLSMALLINT form, SQLPOINTER buffer,
                     SQLLEN room, SQLLEN *left)
{
    if (!rest) {
        SQLRETURN code = REAL(SQLGetData)(statement, column, form, buffer, room, left);
        return quirk == WARNS_ON_GET_DATA ? SQL_SUCCESS_WITH_INFO : code;
    }
    *left = (SQLLEN)strlen(rest);
    bool cut = *left >= room;
    size_t size = cut ? g_utf8_find_prev_char(rest, rest + room) - rest : *left;
    *(char *)mempcpy(buffer, rest, size) = '\0';
    rest += size;
    *left = cut && quirk == GIVES_NO_TOTAL ? SQL_NO_TOTAL : *left;
    return cut ? SQL_SUCCESS_WITH_INFO : SQL_SUCCESS;
}

SQLRETURN SQLGetDiagRec(SQLSMALLINT type, SQLHANDLE handle, SQLSMALLINT number, SQLCHAR *state,
                        SQLINTEGER *native, SQLCHAR *text, SQLSMALLINT room, SQLSMALLINT *size)
{
    if (quirk != WARNS_ON_FETCH && quirk != WARNS_ON_GET_DATA)
        return REAL(SQLGetDiagRec)(type, handle, number, state, native, text, room, size);
    g_strlcpy((char *)state, "01S07", SQL_SQLSTATE_SIZE + 1);
    g_strlcpy((char *)text, "Fractional truncation", room);
    return number == 1 ? SQL_SUCCESS : SQL_NO_DATA;
}

SQLRETURN SQLSetStmtAttr(SQLHSTMT statement, SQLINTEGER name, SQLPOINTER value, SQLINTEGER size)
{
    states = name == SQL_ATTR_PARAM_STATUS_PTR ? value : states;
    return REAL(SQLSetStmtAttr)(statement, name, value, size);
}

SQLRETURN SQLRowCount(SQLHSTMT statement, SQLLEN *count)
{
    SQLRETURN code = REAL(SQLRowCount)(statement, count);
    if (states && quirk >= FAILS_UNSPECIFIED) {
        states[1] = quirk == FAILS_UNSPECIFIED ? SQL_PARAM_DIAG_UNAVAILABLE : SQL_PARAM_ERROR;
        *count = 1;
    }
    return code;
}

static OdbcConnection *open_memory(Stop *stop)
{
    static const OdbcDialect dialect = {0};
    quirk = KEEPS_CHARACTERS_WHOLE;
    g_autoptr(GError) error = NULL;
    OdbcConnection *odbc = odbc_open("Driver=libsqlite3odbc.so;Database=:memory:", NULL, &dialect,
                                     OPEN_WRITE, stop, &error);
    g_assert_no_error(error);
    odbc->base.driver = &odbc_driver;
    return odbc;
}

static void test_pieces_that_end_early_leave_no_holes(void)
{
    g_autoptr(Stop) stop = stop_new(NULL);
    g_autoptr(Connection) connection = &open_memory(stop)->base;
    for (quirk = KEEPS_CHARACTERS_WHOLE; quirk <= GIVES_NO_TOTAL; quirk++) {
        for (unsigned lead = 0; lead < 4; lead++) {
            g_autoptr(GString) text = g_string_new_len("???", lead);
            while (text->len < 50000)
                g_string_append(text, "🦀");
            rest = text->str;
            g_autoptr(GPtrArray) rows =
                odbc_select(odbc_connection(connection), "SELECT 'x'", NULL, NULL);
            rest = NULL;
            g_assert_cmpstr(*(char **)rows->pdata[0], ==, text->str);
        }
    }
}

static void test_a_value_that_comes_changed_is_refused(void)
{
    g_autoptr(Stop) stop = stop_new(NULL);
    g_autoptr(Connection) connection = &open_memory(stop)->base;
    for (quirk = WARNS_ON_FETCH; quirk <= WARNS_ON_GET_DATA; quirk++) {
        g_autoptr(GError) error = NULL;
        OdbcField field = {FORM_TEXT, quirk == WARNS_ON_FETCH ? 10 : 0};
        g_autoptr(OdbcCursor) cursor =
            odbc_cursor_open(odbc_connection(connection), "SELECT 1.5", NULL, &field, NULL);
        g_assert_false(odbc_cursor_fetch(cursor, &(Value *){NULL}, &(size_t){0}, &error));
        g_assert_nonnull(strstr(error->message, "Fractional truncation"));
    }
}

static void test_an_array_with_a_failed_row_is_no_success(void)
{
    g_autoptr(Stop) stop = stop_new(NULL);
    g_autoptr(Connection) connection = &open_memory(stop)->base;
    OdbcConnection *odbc = odbc_connection(connection);
    g_autoptr(Table) table = table_new(NULL, "t", 1);
    table->columns[0] = (Column){.name = "a", .kind = KIND_TEXT};
    Value rows[] = {value_of_text("one"), value_of_text("two")};
    g_assert_true(odbc_execute(odbc, "CREATE TABLE t (a text)", NULL, NULL));
    g_assert_true(odbc_insert(odbc, table, rows, 2, NULL));
    for (quirk = FAILS_UNSPECIFIED; quirk <= FAILS_IN_A_LATER_RESULT; quirk++) {
        g_autoptr(GError) error = NULL;
        g_assert_false(odbc_insert(odbc, table, rows, 2, &error));
        g_assert_true(error_is(error, ERROR_REJECTED));
        states = NULL;
    }
}

static void test_a_target_that_takes_no_writes_is_waited_for(void)
{
    g_assert_cmpint(
        odbc_postgres.dialect.classify(&(OdbcConnection){.state = "25006"}, ERROR_FAILED), ==,
        ERROR_RETRY);
    g_assert_cmpint(odbc_mysql.dialect.classify(&(OdbcConnection){.native = 1290}, ERROR_FAILED),
                    ==, ERROR_RETRY);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/odbc/pieces", test_pieces_that_end_early_leave_no_holes);
    g_test_add_func("/odbc/warnings", test_a_value_that_comes_changed_is_refused);
    g_test_add_func("/odbc/arrays", test_an_array_with_a_failed_row_is_no_success);
    g_test_add_func("/odbc/read-only", test_a_target_that_takes_no_writes_is_waited_for);
    return g_test_run();
}
