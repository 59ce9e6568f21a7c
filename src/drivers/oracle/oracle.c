/* Oracle, as a dialect of the ODBC driver with LogMiner for its log. */
#include "drivers/oracle/names.h"
#include "drivers/oracle/parts.h"
#include "drivers/oracle/types.h"

static void close_connection(Connection *connection)
{
    g_free(odbc_connection(connection)->data);
    odbc_close(connection);
}

extern const Driver oracle_driver;

/* A driver for each default schema, whose dialect is "oracle/SCHEMA". */
static const Driver *variant(const char *dialect)
{
    static GMutex lock;
    static GHashTable *drivers;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    drivers = drivers ?: g_hash_table_new(g_str_hash, g_str_equal);
    Driver *driver = g_hash_table_lookup(drivers, dialect);
    if (!driver) {
        driver = g_memdup2(&oracle_driver, sizeof *driver);
        driver->dialect = intern(dialect);
        driver->default_schema = intern(strchr(dialect, '/') + 1);
        g_hash_table_insert(drivers, (char *)driver->dialect, driver);
    }
    return driver;
}

static const Driver *for_login(const Endpoint *endpoint)
{
    g_autofree char *user = NULL;
    g_uri_split_with_user(endpoint->url, 0, NULL, &user, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                          NULL);
    g_autofree char *lower = g_ascii_strdown(user ?: "", -1);
    return variant(spell("oracle/%s", lower));
}

static bool is_oracle(const Connection *connection)
{
    return connection && connection->driver->connect == oracle_connect;
}

static const char *character_set(Connection *connection, GError **error)
{
    g_autoptr(GPtrArray) rows = odbc_select(
        odbc_connection(connection),
        "SELECT p.VALUE FROM NLS_DATABASE_PARAMETERS p WHERE p.PARAMETER = 'NLS_CHARACTERSET'",
        NULL, error);
    return !rows ? NULL : rows->len ? intern(*(char **)rows->pdata[0]) : "";
}

/* Oracle stores a question mark for a character that its set lacks, and says nothing. */
static bool check_characters(Connection *connection, const Intent *intent, Report *report,
                             GError **error)
{
    bool alike = is_oracle(intent->source);
    const char *own = character_set(connection, error);
    const char *source = own && alike ? character_set(intent->source, error) : "";
    if (own && source && own != source && !g_str_equal(own, "AL32UTF8"))
        problem_fix(report_problem(
                        report,
                        "the target's character set is %s, which may lack characters of the source",
                        own),
                    "use a database whose character set is AL32UTF8");
    return own && source;
}

static bool check_schemas(Connection *connection, const Intent *intent, Report *report,
                          GError **error)
{
    g_autoptr(GPtrArray) rows =
        odbc_select(odbc_connection(connection), "SELECT USERNAME FROM ALL_USERS", NULL, error);
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; rows && i < rows->len; i++)
        g_hash_table_add(known, (char *)intern(*(char **)rows->pdata[i]));
    for (unsigned i = 0; rows && i < intent->routes->len; i++) {
        const Route *route = intent->routes->pdata[i];
        const char *user = oracle_stored(route->target_schema);
        if (!route->source || route->existing || !g_hash_table_add(known, (char *)user))
            continue;
        if (!*user)
            problem_fix(report_problem(report, "the target's URL names no user to own its tables"),
                        "write oracle://USER@...");
        else
            problem_fix(report_problem(report, "the target has no user %s to own table %s", user,
                                       route->target_name),
                        "create that user, or give --rename '%s.*=USER.*'",
                        route->whole->schema ?: "*");
    }
    return rows != NULL;
}

static bool check_target(Connection *connection, const Intent *intent, Report *report,
                         GError **error)
{
    if (!is_oracle(intent->source))
        strings_add(report->notes, ORACLE_UNTRIED);
    return odbc_check_target(connection, intent, report, error) &&
           check_characters(connection, intent, report, error) &&
           check_schemas(connection, intent, report, error);
}

/* Apply cannot bypass foreign keys, so they wait until it has ended. */
static bool plan_cutover(Connection *target G_GNUC_UNUSED, Handover *handover,
                         GError **error G_GNUC_UNUSED)
{
    for (unsigned i = 0; i < handover->script->steps->len; i++) {
        const Step *step = handover->script->steps->pdata[i];
        if (handover_covers(handover, step) &&
            (step->phase == PHASE_TRIGGERS || step->phase == PHASE_CUTOVER))
            handover_add_step(handover, WHEN_SETTLE, step,
                              "create, in a time that grows with its table,");
    }
    return true;
}

static bool holds_rows(Connection *connection, const Table *table, bool *holds, GError **error)
{
    uint64_t one;
    bool ok = oracle_number(odbc_connection(connection),
                            spell("SELECT 1 FROM %s WHERE ROWNUM = 1", oracle_quote_table(table)),
                            &one, error);
    *holds = one;
    return ok;
}

static bool dependents(Connection *connection, const GPtrArray *tables, GPtrArray *descriptions,
                       GError **error)
{
    return odbc_catalog_ops.dependents(connection, tables, descriptions, error);
}

static bool analyze(Connection *connection, const Table *table, GError **error)
{
    return odbc_execute(odbc_connection(connection),
                        "BEGIN DBMS_STATS.GATHER_TABLE_STATS(?, ?); END;",
                        ODBC_PARAMETERS(oracle_quote_stored(oracle_stored_schema(table)),
                                        oracle_quote_stored(oracle_stored_table(table))),
                        error);
}

const Driver oracle_driver = {
    .dialect = "oracle",
    .schemes = (const char *const[]){"oracle", NULL},
    .default_schema = "",
    .schemas_are_users = true,
    .name_limit = ORACLE_NAME_LIMIT,
    .folds_names = true,
    .ddl_commits = true,
    .variant = variant,
    .for_login = for_login,
    .connect = oracle_connect,
    .close = close_connection,
    .sql = &odbc_sql_ops,
    .catalog = &(const CatalogOps){oracle_read_catalog, holds_rows, dependents},
    .snapshot = &oracle_snapshot_ops,
    .schema = &(const SchemaOps){.convert = oracle_convert,
                                 .map_column = oracle_map_column,
                                 .run = odbc_run,
                                 .drop = odbc_drop},
    .source = &oracle_source_ops,
    .target = &(const TargetOps){.check = check_target,
                                 .accepts = oracle_accepts,
                                 .value_check = oracle_value_check,
                                 .clear = odbc_clear,
                                 .load_begin = odbc_load_begin,
                                 .load_end = odbc_load_end,
                                 .analyze = analyze,
                                 .apply = odbc_apply,
                                 .find = odbc_find,
                                 .diagnose = odbc_diagnose},
    .cutover = &(const CutoverOps){.find_writer = oracle_find_writer, .plan = plan_cutover},
};
