/* Preflight for an Oracle source. What LogMiner cannot give whole is refused. */
#include "drivers/oracle/names.h"
#include "drivers/oracle/parts.h"
#include "drivers/oracle/types.h"
#include "model/convert.h"

#define EXCLUDE_FIX "leave it out with --exclude-table %s, and move it with `lockstep copy`"

/* Why LogMiner cannot follow the table, as far as its columns and name tell, or NULL. */
static const char *unminable(const Table *table)
{
    if (strlen(table->name) > ORACLE_MINED_NAME_LIMIT)
        return spell("its name is longer than %d bytes", ORACLE_MINED_NAME_LIMIT);
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        if (strlen(column->name) > ORACLE_MINED_NAME_LIMIT)
            return spell("the name of column %s is longer than %d bytes", column->name,
                         ORACLE_MINED_NAME_LIMIT);
        if (!column->generated &&
            (oracle_family(column) == ORACLE_OTHER || oracle_family(column) == ORACLE_LOB))
            return spell("column %s has the type %s", column->name, column->type);
    }
    return NULL;
}

/* Sets `allowed` to whether the login may run the query. */
static bool try_query(OdbcConnection *odbc, const char *sql, bool *allowed, GError **error)
{
    g_autoptr(GError) cause = NULL;
    uint64_t number;
    *allowed = oracle_number(odbc, sql, &number, &cause);
    return *allowed || error_is(cause, ERROR_FAILED) || error_pass(error, &cause);
}

static const char *login(const OdbcConnection *odbc)
{
    return oracle_quote_stored(odbc->schema ?: "");
}

static bool check_rights(OdbcConnection *odbc, bool pluggable, Report *report, GError **error)
{
    static const char *const views[] = {"DATABASE", "DATABASE_INCARNATION", "THREAD",     "LOG",
                                        "LOGFILE",  "ARCHIVED_LOG",         "TRANSACTION"};
    const char *everywhere = pluggable ? " CONTAINER = ALL" : "";
    for (size_t i = 0; i < G_N_ELEMENTS(views); i++) {
        bool allowed;
        if (!try_query(odbc, spell("SELECT 1 FROM V$%s WHERE ROWNUM = 1", views[i]), &allowed,
                       error))
            return false;
        if (!allowed)
            problem_fix(report_problem(report, "the source's login cannot read V$%s", views[i]),
                        "GRANT SELECT_CATALOG_ROLE TO %s%s;", login(odbc), everywhere);
    }
    g_autoptr(GPtrArray) rows = odbc_select(
        odbc,
        "SELECT PRIVILEGE FROM SESSION_PRIVS UNION ALL"
        " SELECT OBJECT_NAME FROM ALL_OBJECTS WHERE OWNER = 'SYS' AND OBJECT_NAME = 'DBMS_LOGMNR'",
        NULL, error);
    if (!rows)
        return false;
    g_autoptr(GHashTable) rights = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < rows->len; i++)
        g_hash_table_add(rights, *(char **)rows->pdata[i]);
    if (!g_hash_table_contains(rights, "LOGMINING") ||
        !g_hash_table_contains(rights, "DBMS_LOGMNR"))
        problem_fix(report_problem(report, "the source's login cannot use LogMiner"),
                    "GRANT LOGMINING, EXECUTE_CATALOG_ROLE TO %s%s;", login(odbc), everywhere);
    if (pluggable && !g_hash_table_contains(rights, "SET CONTAINER"))
        problem_fix(report_problem(report, "the source is a pluggable database, whose redo only a "
                                           "common user can mine, from the root"),
                    "log in as a user named C##..., after GRANT SET CONTAINER TO that user "
                    "CONTAINER = ALL;");
    return true;
}

enum {
    LOG_MODE,
    MINIMAL_LOGGING,
    ROLE,
    THREADS,
    FORCED,
    ZONE,
};

static void check_database(char *const *database, Report *report)
{
    if (!g_str_equal(database[LOG_MODE], "ARCHIVELOG"))
        problem_fix(
            report_problem(report, "the source does not archive its redo"),
            "SHUTDOWN IMMEDIATE; STARTUP MOUNT; ALTER DATABASE ARCHIVELOG; ALTER DATABASE OPEN;");
    if (g_str_equal(database[MINIMAL_LOGGING], "NO"))
        problem_fix(report_problem(report, "the source has no minimal supplemental logging"),
                    "ALTER DATABASE ADD SUPPLEMENTAL LOG DATA;");
    if (!g_str_equal(database[ROLE], "READ WRITE"))
        problem_fix(report_problem(report, "the source is not open for writing"),
                    "connect to the primary database");
    if (!g_str_equal(database[THREADS], "1"))
        problem_fix(
            report_problem(report,
                           "the source has %s redo threads, as RAC does, and only one can be mined",
                           database[THREADS]),
            "`lockstep copy` makes a consistent copy of it");
}

enum {
    ORGANIZATION = 1,
    UNLOGGED,
    ALTERABLE,
    FLASHABLE,
};

#define MAY(right)                                                                                 \
    " CASE WHEN t.OWNER = USER"                                                                    \
    " OR EXISTS (SELECT 1 FROM SESSION_PRIVS WHERE PRIVILEGE = '" right " ANY TABLE')"             \
    " OR EXISTS (SELECT 1 FROM ALL_TAB_PRIVS p WHERE p.TABLE_SCHEMA = t.OWNER"                     \
    " AND p.TABLE_NAME = t.TABLE_NAME AND p.PRIVILEGE = '" right "') THEN 1 END"

// clang-format off
static const char storage_sql[] =
    "SELECT TO_CHAR(o.OBJECT_ID),"
    " CASE WHEN t.IOT_TYPE IS NOT NULL THEN 'it is index-organized'"
    "  WHEN t.CLUSTER_NAME IS NOT NULL THEN 'it is in a cluster'"
    "  WHEN t.COMPRESSION = 'ENABLED' OR EXISTS (SELECT 1 FROM ALL_TAB_PARTITIONS p"
    "   WHERE p.TABLE_OWNER = t.OWNER AND p.TABLE_NAME = t.TABLE_NAME"
    "   AND p.COMPRESSION = 'ENABLED') THEN 'it is compressed' END,"
    " CASE WHEN t.LOGGING = 'NO' OR EXISTS (SELECT 1 FROM ALL_TAB_PARTITIONS p"
    "  WHERE p.TABLE_OWNER = t.OWNER AND p.TABLE_NAME = t.TABLE_NAME AND p.LOGGING = 'NO')"
    "  THEN 1 END," MAY("ALTER") "," MAY("FLASHBACK")
    " FROM ALL_TABLES t JOIN ALL_OBJECTS o ON o.OWNER = t.OWNER AND o.OBJECT_NAME = t.TABLE_NAME"
    " AND o.OBJECT_TYPE = 'TABLE' WHERE " ORACLE_USERS_OWN("t.OWNER");
// clang-format on

static void check_table(OdbcConnection *odbc, const Table *table, char *const *storage,
                        char *const *database, Report *report)
{
    const char *reason = *storage[ORGANIZATION] ? storage[ORGANIZATION] : unminable(table);
    for (unsigned i = 0; !reason && i < table->column_count; i++)
        if (oracle_family(&table->columns[i]) == ORACLE_TIMESTAMP_LOCAL &&
            !text_matches("^([+-]00:00|UTC|GMT)$", database[ZONE], 0))
            reason = spell("column %s has a local time zone, and the database's is not UTC",
                           table->columns[i].name);
    if (reason)
        problem_fix(report_problem(report, "LogMiner cannot follow table %s safely: %s",
                                   table->label, reason),
                    EXCLUDE_FIX, table->label);
    if (*storage[UNLOGGED] && g_str_equal(database[FORCED], "NO"))
        problem_fix(report_problem(report,
                                   "table %s is NOLOGGING, so direct loads into it leave no redo",
                                   table->label),
                    "ALTER DATABASE FORCE LOGGING;");
    if (!*storage[ALTERABLE])
        problem_fix(report_problem(report,
                                   "the source's login cannot add supplemental logging to table %s",
                                   table->label),
                    "GRANT ALTER ON %s TO %s;", oracle_quote_table(table), login(odbc));
}

static bool check_following(OdbcConnection *odbc, const Intent *intent, Report *report,
                            GError **error)
{
    g_autoptr(GPtrArray) database = odbc_select(
        odbc,
        "SELECT LOG_MODE, SUPPLEMENTAL_LOG_DATA_MIN, OPEN_MODE,"
        " (SELECT TO_CHAR(COUNT(*)) FROM V$THREAD WHERE ENABLED <> 'DISABLED'), FORCE_LOGGING,"
        " DBTIMEZONE FROM V$DATABASE",
        NULL, error);
    g_autoptr(GPtrArray) rows = database ? odbc_select(odbc, storage_sql, NULL, error) : NULL;
    if (!rows || !database->len)
        return rows && error_set(error, ERROR_FAILED, "V$DATABASE has no row");
    check_database(database->pdata[0], report);
    g_autoptr(GHashTable) storage = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < rows->len; i++)
        g_hash_table_insert(storage, *(char **)rows->pdata[i], rows->pdata[i]);
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const Table *table = ((const Route *)intent->routes->pdata[i])->whole;
        char **row = g_hash_table_lookup(storage, DECIMAL(table->id));
        if (!row)
            return error_set(error, ERROR_RETRY, "table %s has just been dropped", table->label);
        check_table(odbc, table, row, database->pdata[0], report);
        if (intent->with_data && !*row[FLASHABLE])
            problem_fix(report_problem(report,
                                       "the source's login cannot read table %s as of an SCN",
                                       table->label),
                        "GRANT FLASHBACK ON %s TO %s;", oracle_quote_table(table), login(odbc));
    }
    strings_add(report->notes, "Oracle does not hold its archived logs for lockstep: keep them for "
                               "longer than any stop, and than the longest transaction");
    return oracle_log_tables(&odbc->base, intent->pipeline, intent->routes, report->statements,
                             error);
}

static void check_readable(const Route *route, Report *report)
{
    for (unsigned i = 0; i < route->selected->column_count; i++) {
        const Column *column = &route->selected->columns[i];
        if (column->kind == KIND_NATIVE && oracle_family(column) == ORACLE_OTHER &&
            !column->generated)
            problem_fix(report_problem(report, "column %s.%s has the type %s, which cannot be read",
                                       route->whole->label, column->name, column->type),
                        "leave it out with --exclude-column %s.%s", route->whole->label,
                        column->name);
    }
}

bool oracle_check_source(Connection *connection, const Intent *intent, Report *report,
                         GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    strings_add(report->notes, ORACLE_UNTRIED);
    for (unsigned i = 0; intent->with_data && i < intent->routes->len; i++)
        check_readable(intent->routes->pdata[i], report);
    if (!intent->pipeline)
        return true;
    unsigned known = report->problems->len;
    uint64_t container;
    g_autoptr(GError) cause = NULL;
    if (!oracle_container(odbc, &container, error) ||
        !check_rights(odbc, container > 1, report, error))
        return false;
    /* A right that is missing has been reported. */
    bool lacks_rights = report->problems->len > known;
    return check_following(odbc, intent, report, &cause) ||
           (lacks_rights && error_is(cause, ERROR_FAILED)) || error_pass(error, &cause);
}
