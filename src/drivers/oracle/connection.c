#include "drivers/oracle/names.h"
#include "drivers/oracle/parts.h"
#include "drivers/oracle/types.h"
#include "drivers/oracle/values.h"

#define LANGUAGE "AMERICAN_AMERICA.AL32UTF8"

static bool is_among(int code, const int *codes)
{
    while (*codes && *codes != code)
        codes++;
    return *codes;
}

static ErrorCode classify(const OdbcConnection *odbc, ErrorCode code)
{
    static const int passing[] = {
        18,    20,    28,    51,    54,    60,    257,   604,   2049,  4021,  4031,  4036, /* busy
                                                                                            */
        310,   334,   1291,  1466,  1555,  8176,  8177,  30006, /* logs and undo have moved on */
        1012,  1033,  1034,  1089,  1090,  1092,  1109,  2396,  3113,  3114,  3135,  12170, 12514,
        12516, 12518, 12519, 12520, 12528, 12537, 12541, 12543, 12547, 12571, 16000, 0};
    static const int refused[] = {1,    1400, 1407, 1426,  1438,  1722, 1841,
                                  2290, 2291, 2292, 12899, 14400, 0};
    if (code == ERROR_STOPPED)
        return code;
    return is_among(odbc->native, passing)   ? ERROR_RETRY
           : is_among(odbc->native, refused) ? ERROR_REJECTED
           : odbc->native == 1017            ? ERROR_FAILED
                                             : code;
}

/* A name in use, the same index or key, or a constraint's name. */
static bool exists_already(const OdbcConnection *odbc)
{
    return is_among(odbc->native, (const int[]){955, 1408, 2260, 2261, 2264, 2275, 0});
}

static bool is_duplicate(const OdbcConnection *odbc)
{
    return odbc->native == 1;
}

static void append_name(GString *sql, const char *name)
{
    g_string_append(sql, oracle_quote_name(name));
}

static const char *decode(const Column *column, Arena *arena, Value *value)
{
    return oracle_value_parse(column, arena, value) ? NULL : "it is not in the session's format";
}

static const char identity_sql[] =
    "SELECT 'oracle:' || SYS_CONTEXT('USERENV', 'DBID')"
    " || ':' || SYS_CONTEXT('USERENV', 'CON_NAME'), SYS_CONTEXT('USERENV', 'DB_UNIQUE_NAME')"
    " || ':' || SYS_CONTEXT('USERENV', 'SERVER_HOST') || ':' || SYS_CONTEXT('USERENV', 'CON_NAME'),"
    " SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA') FROM DUAL";

const OdbcDialect oracle_dialect = {
    /* No rounding to doubles, and no reconnecting behind a transaction's back. */
    .attributes = "NUM=NLS;BNF=F;FEN=F;FWC=F",
    .braced = ";{}", /* only where ODBC leaves no choice */
    .session =
        (const char *const[]){ORACLE_FORMATS, "ALTER SESSION SET DDL_LOCK_TIMEOUT = 2", NULL},
    .identity_sql = identity_sql,
    .wide = true,
    .append_name = append_name,
    .classify = classify,
    .exists_already = exists_already,
    .is_duplicate = is_duplicate,
    .error_prefix = "ORA-",
    .reads_all = true,
    .tables_sql = oracle_tables_sql,
    .columns_sql = oracle_columns_sql,
    .indexes_sql = oracle_indexes_sql,
    .foreign_keys_sql = oracle_foreign_keys_sql,
    .types = oracle_types,
    .describe = oracle_amend_column,
    .snapshot = (const char *const[]){"SET TRANSACTION READ ONLY", NULL},
    .decode = decode,
    .encode = oracle_value_print,
    .one_row = "%1$s AND ROWNUM = 1",
    .drop = "DROP TABLE @ CASCADE CONSTRAINTS",
    .own_syntax = {"NUMBER(19,0)", "VARCHAR2(4000 BYTE)", "VARCHAR2(%d BYTE)", "\"NUMBER\"",
                   .basic = true, .keeps_savepoints = true},
};

/* The last that is installed, since Oracle's have their versions in their names. */
static char *find_driver(GError **error)
{
    SQLHENV environment;
    char *found = NULL;
    SQLCHAR name[256];
    if (SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_ENV, SQL_NULL_HANDLE, &environment))) {
        SQLSetEnvAttr(environment, SQL_ATTR_ODBC_VERSION, (SQLPOINTER)SQL_OV_ODBC3, 0);
        while (SQL_SUCCEEDED(
            SQLDrivers(environment, SQL_FETCH_NEXT, name, sizeof name, NULL, NULL, 0, NULL))) {
            if (!g_ascii_strncasecmp((char *)name, "oracle", strlen("oracle"))) {
                g_free(found);
                found = g_strdup((char *)name);
            }
        }
        SQLFreeHandle(SQL_HANDLE_ENV, environment);
    }
    if (!found) {
        error_set(error, ERROR_FAILED, "no ODBC driver for Oracle is installed");
        error_hint(error, "install Instant Client's Basic and ODBC packages and run its "
                          "odbc_update_ini.sh, or add ?driver=NAME-OR-PATH to the URL");
    }
    return found;
}

/* oracle://USER@HOST:PORT/SERVICE, oracle://USER@/TNS-NAME, or oracle://USER@/ for $ORACLE_SID. */
static bool make_attributes(const Endpoint *endpoint, GString *attributes, GError **error)
{
    g_autofree char *user = NULL, *host = NULL, *path = NULL, *query = NULL;
    int port;
    g_autoptr(GHashTable) options =
        g_uri_split_with_user(endpoint->url, G_URI_FLAGS_ENCODED_QUERY, NULL, &user, NULL, NULL,
                              &host, &port, &path, &query, NULL, NULL)
            ? g_uri_parse_params(query ?: "", -1, "&", G_URI_PARAMS_CASE_INSENSITIVE, NULL)
            : NULL;
    if (!options)
        return error_set(error, ERROR_USAGE, "write oracle://USER@HOST:PORT/SERVICE");
    g_autofree char *driver = NULL;
    if (!g_hash_table_contains(options, "driver") && !g_hash_table_contains(options, "dsn")) {
        if (!(driver = find_driver(error)))
            return false;
        odbc_append_attribute(attributes, &oracle_dialect, "DRIVER", driver);
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, options);
    for (gpointer key, value; g_hash_table_iter_next(&iterator, &key, &value);)
        odbc_append_attribute(attributes, &oracle_dialect, key, value);

    const char *service = path + (*path == '/');
    bool bracketed = host && strchr(host, ':');
    g_autofree char *address =
        host && *host ? g_strdup_printf("//%s%s%s:%d/%s", bracketed ? "[" : "", host,
                                        bracketed ? "]" : "", port < 0 ? 1521 : port, service)
                      : g_strdup(service);
    if (*address)
        odbc_append_attribute(attributes, &oracle_dialect, "DBQ", address);
    if (user && *user)
        odbc_append_attribute(attributes, &oracle_dialect, "UID", user);
    return true;
}

Connection *oracle_connect(const Endpoint *endpoint, OpenMode mode, Stop *stop, GError **error)
{
    /* The client converts all text to the character set named here, whatever SETENV said. */
    if (g_strcmp0(g_getenv("NLS_LANG"), LANGUAGE) != 0)
        g_setenv("NLS_LANG", LANGUAGE, TRUE);
    g_autoptr(GString) attributes = g_string_new(NULL);
    OdbcConnection *odbc = make_attributes(endpoint, attributes, error)
                               ? odbc_open(attributes->str + (*attributes->str == ';'),
                                           endpoint->password ?: g_getenv("ORACLE_PASSWORD"),
                                           &oracle_dialect, mode, stop, error)
                               : NULL;
    return odbc ? &odbc->base : NULL;
}

bool oracle_number(OdbcConnection *odbc, const char *sql, uint64_t *number, GError **error)
{
    g_autoptr(GPtrArray) rows = odbc_select(odbc, sql, NULL, error);
    *number = rows && rows->len ? g_ascii_strtoull(*(char **)rows->pdata[0], NULL, 10) : 0;
    return rows != NULL;
}

bool oracle_current_scn(OdbcConnection *odbc, Csn *scn, GError **error)
{
    return oracle_number(odbc, "SELECT TO_CHAR(CURRENT_SCN) FROM V$DATABASE", scn, error);
}

bool oracle_incarnation(OdbcConnection *odbc, uint32_t *incarnation, GError **error)
{
    uint64_t number;
    bool ok = oracle_number(
        odbc, "SELECT TO_CHAR(RESETLOGS_ID) FROM V$DATABASE_INCARNATION WHERE STATUS = 'CURRENT'",
        &number, error);
    *incarnation = (uint32_t)number;
    return ok;
}

bool oracle_container(OdbcConnection *odbc, uint64_t *container, GError **error)
{
    return oracle_number(odbc, "SELECT SYS_CONTEXT('USERENV', 'CON_ID') FROM DUAL", container,
                         error);
}

bool oracle_enter_root(OdbcConnection *odbc, GError **error)
{
    return odbc_execute(odbc, "ALTER SESSION SET CONTAINER = CDB$ROOT", NULL, error) &&
           odbc_execute(odbc, ORACLE_FORMATS, NULL, error);
}
