/* Opening a connection, and spelling names for it. */
#include "base/attributes.h"
#include "drivers/odbc/parts.h"

#define LOGIN_SECONDS 15

const char *odbc_info(const OdbcConnection *odbc, SQLUSMALLINT type)
{
    char text[512] = "";
    SQLGetInfo(odbc->handle, type, text, sizeof text - 1, &(SQLSMALLINT){0});
    return intern(text);
}

unsigned odbc_info_short(const OdbcConnection *odbc, SQLUSMALLINT type)
{
    SQLUSMALLINT number[4] = {0}; /* some drivers write more than they should */
    SQLGetInfo(odbc->handle, type, number, sizeof *number, NULL);
    return *number;
}

unsigned odbc_info_mask(const OdbcConnection *odbc, SQLUSMALLINT type)
{
    SQLUINTEGER number[2] = {0};
    SQLGetInfo(odbc->handle, type, number, sizeof *number, NULL);
    return *number;
}

/* Outside braces, psqlODBC takes % and + in a password for escapes. */
void odbc_append_attribute(GString *attributes, const OdbcDialect *dialect, const char *key,
                           const char *value)
{
    g_autofree char *braced = text_enclosed(value, '}');
    *braced = '{';
    g_string_append_printf(attributes, "%s%s=%s", attributes->len ? ";" : "", key,
                           strpbrk(value, dialect->braced ?: ";{}=%+ ") ? braced : value);
}

/* Drivers disagree on whether the first or the last of two attributes counts. */
static GString *join_attributes(const char *given, const char *password, const OdbcDialect *dialect)
{
    const char *own = dialect->attributes;
    g_autoptr(GArray) users = attributes_parse(given), added = attributes_parse(own ?: "");
    GString *text = g_string_new(users ? NULL : given);
    for (unsigned i = 0; users && i < users->len; i++) {
        const Attribute *attribute = &g_array_index(users, Attribute, i);
        if (!attributes_find(added, attribute->key))
            g_string_append_printf(text, "%s%s", text->len ? ";" : "", attribute->written);
    }
    if (own)
        g_string_append_printf(text, ";%s", own);
    if (password)
        odbc_append_attribute(text, dialect, "PWD", password);
    return text;
}

/* Some drivers quote the connection string. */
static bool fail_to_connect(OdbcConnection *odbc, const char *password, GError **error)
{
    g_autoptr(GError) cause = NULL;
    odbc_fail(odbc, SQL_HANDLE_DBC, odbc->handle, &cause);
    g_autoptr(GString) text = g_string_new(cause->message), secret = g_string_new(NULL);
    if (password && *password) {
        odbc_append_attribute(secret, odbc->dialect, "PWD", password);
        g_string_replace(text, secret->str, "PWD=...", 0);
    }
    error_set(error, cause->code, "%s", text->str);
    if (g_str_has_prefix(odbc->state, "IM") || g_str_equal(odbc->state, "01000"))
        error_hint(error, "`odbcinst -q -d` lists the installed ODBC drivers, and `odbcinst -q -s` "
                          "the data sources");
    return false;
}

static bool connect_to(OdbcConnection *odbc, const char *attributes, const char *password,
                       GError **error)
{
    if (!SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_ENV, SQL_NULL_HANDLE, &odbc->environment)) ||
        !SQL_SUCCEEDED(
            SQLSetEnvAttr(odbc->environment, SQL_ATTR_ODBC_VERSION, (SQLPOINTER)SQL_OV_ODBC3, 0)) ||
        !SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_DBC, odbc->environment, &odbc->handle)))
        return error_set(error, ERROR_FAILED, "the ODBC driver manager does not start");
    SQLSetConnectAttr(odbc->handle, SQL_ATTR_LOGIN_TIMEOUT, (SQLPOINTER)LOGIN_SECONDS, 0);
    g_autoptr(GString) text = join_attributes(attributes, password, odbc->dialect);
    return SQL_SUCCEEDED(SQLDriverConnect(odbc->handle, NULL, (SQLCHAR *)text->str, SQL_NTS, NULL,
                                          0, &(SQLSMALLINT){0}, SQL_DRIVER_NOPROMPT)) ||
           fail_to_connect(odbc, password, error);
}

/* ODBC has no call for it. */
static const char *guess_schema(OdbcConnection *odbc)
{
    static const char *const queries[] = {"SELECT CURRENT_SCHEMA", "SELECT SCHEMA_NAME()",
                                          "VALUES CURRENT SCHEMA"};
    if (!(odbc_info_mask(odbc, SQL_SCHEMA_USAGE) & SQL_SU_DML_STATEMENTS))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(queries); i++) {
        g_autoptr(GPtrArray) rows = odbc_select(odbc, queries[i], NULL, NULL);
        if (rows && rows->len)
            return intern(*(char **)rows->pdata[0]);
    }
    return odbc_info(odbc, SQL_USER_NAME);
}

static bool identify(OdbcConnection *odbc, GError **error)
{
    Connection *base = &odbc->base;
    const char *product = odbc_info(odbc, SQL_DBMS_NAME);
    base->version = g_strdup_printf("%s %s through ODBC", product, odbc_info(odbc, SQL_DBMS_VER));
    base->database = odbc_info(odbc, SQL_DATABASE_NAME);
    if (!odbc->dialect->identity_sql) {
        odbc->schema = guess_schema(odbc);
        base->identity = g_strjoin("/", product, odbc_info(odbc, SQL_SERVER_NAME), base->database,
                                   odbc->schema, NULL);
        base->instance = g_strdup(base->identity);
        return true;
    }
    g_autoptr(GPtrArray) rows = odbc_select(odbc, odbc->dialect->identity_sql, NULL, error);
    if (!rows)
        return false;
    if (!rows->len)
        return error_set(error, ERROR_FAILED, "the connection string names no database or schema");
    char **row = rows->pdata[0];
    base->identity = g_strdup(row[0]);
    base->instance = g_strdup(row[1]);
    odbc->schema = *row[2] ? intern(row[2]) : NULL;
    return true;
}

static bool set_up(OdbcConnection *odbc, GError **error)
{
    const OdbcDialect *dialect = odbc->dialect;
    const char *quote = odbc_info(odbc, SQL_IDENTIFIER_QUOTE_CHAR);
    odbc->quote = *(*quote == ' ' ? "" : quote);
    for (const char *const *sql = dialect->session; sql && *sql; sql++)
        if (!odbc_execute(odbc, *sql, NULL, error))
            return false;
    g_autoptr(GError) refusal = NULL;
    if (dialect->bypass && (odbc->mode == OPEN_WRITE || odbc->mode == OPEN_INSPECT))
        odbc->base.bypasses_triggers = odbc_execute(odbc, dialect->bypass, NULL, &refusal);
    if (refusal && !error_is(refusal, ERROR_FAILED))
        return error_pass(error, &refusal);
    return identify(odbc, error);
}

OdbcConnection *odbc_open(const char *attributes, const char *password, const OdbcDialect *dialect,
                          OpenMode mode, Stop *stop, GError **error)
{
    OdbcConnection *odbc = g_new(OdbcConnection, 1);
    *odbc = (OdbcConnection){
        .base = {.stop = stop, .own_syntax = dialect->own_syntax},
        .dialect = dialect,
        .mode = mode,
        .commits_itself = true,
        .writers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, odbc_writer_free),
    };
    odbc->watch = odbc_watch_new(&odbc->base);
    if (stop_check(stop, error) && connect_to(odbc, attributes, password, error) &&
        set_up(odbc, error))
        return odbc;
    g_free(odbc->base.version);
    odbc_close(&odbc->base);
    return NULL;
}

void odbc_close(Connection *connection)
{
    OdbcConnection *odbc = odbc_connection(connection);
    odbc_watch_free(odbc->watch);
    odbc_load_end(connection, NULL);
    g_hash_table_unref(odbc->writers);
    if (odbc->handle) {
        if (!odbc->commits_itself)
            SQLEndTran(SQL_HANDLE_DBC, odbc->handle, SQL_ROLLBACK);
        SQLDisconnect(odbc->handle);
        SQLFreeHandle(SQL_HANDLE_DBC, odbc->handle);
    }
    if (odbc->environment)
        SQLFreeHandle(SQL_HANDLE_ENV, odbc->environment);
    g_free(odbc->as_of);
    g_free(odbc);
}

static void append_name(GString *sql, const OdbcConnection *odbc, const char *name, bool verbatim)
{
    if (odbc->dialect->append_name && !verbatim) {
        odbc->dialect->append_name(sql, name);
        return;
    }
    g_autofree char *quoted = text_enclosed(name, odbc->quote ?: '"');
    g_string_append(sql, quoted);
}

void odbc_append_name(GString *sql, const OdbcConnection *odbc, const char *name)
{
    append_name(sql, odbc, name, false);
}

bool odbc_name_is_own(const char *name)
{
    return !g_ascii_strncasecmp(name, ODBC_OWN_PREFIX, strlen(ODBC_OWN_PREFIX));
}

/* lockstep's own tables are made with bare names, which a database may turn into capitals. */
static void append_part(GString *sql, const OdbcConnection *odbc, const Table *table,
                        const char *name, bool verbatim)
{
    if (!table->schema && !odbc->dialect->append_name &&
        g_str_equal(table->name, ODBC_OWN_PREFIX "pipelines"))
        g_string_append(sql, name);
    else
        append_name(sql, odbc, name, verbatim);
}

void odbc_append_table(GString *sql, const OdbcConnection *odbc, const Table *table)
{
    if (table->schema) {
        append_name(sql, odbc, table->schema, table->verbatim_schema);
        g_string_append_c(sql, '.');
    }
    append_part(sql, odbc, table, table->name, table->verbatim);
}

void odbc_append_on(GString *sql, const OdbcConnection *odbc, const char *format,
                    const Table *table)
{
    for (; *format; format++)
        if (*format == '@')
            odbc_append_table(sql, odbc, table);
        else
            g_string_append_c(sql, *format);
}

bool odbc_execute_on(OdbcConnection *odbc, const char *format, const Table *table, GError **error)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    odbc_append_on(sql, odbc, format, table);
    return odbc_execute(odbc, sql->str, NULL, error);
}

void odbc_append_column(GString *sql, const OdbcConnection *odbc, const char *format,
                        const Table *table, unsigned column)
{
    const Column *own = &table->columns[column];
    for (; *format; format++)
        if (*format == '@')
            append_part(sql, odbc, table, own->name, own->verbatim);
        else if (*format == '#')
            g_string_append_printf(sql, "%d,%d", own->size, own->scale);
        else
            g_string_append_c(sql, *format);
}
