/* LogMiner needs each table to log all its columns. Oracle names that setting itself, so a pipeline
 * marks each of its tables with a small log group of its own:
 *
 *   LS<the pipeline's hex digits>_<the table's object ID in hex><A or U>
 *
 * A says that lockstep added the setting. The last pipeline to leave a table marked A takes the
 * setting away. Each of these statements waits for the table's open transactions, for at most the
 * session's DDL_LOCK_TIMEOUT. */
#include "drivers/oracle/names.h"
#include "drivers/oracle/parts.h"
#include "model/convert.h"

#define PIPELINE_PREFIX "lockstep_"
#define NO_PIPELINE PIPELINE_PREFIX "0" /* marks the tables of ADD TRANDATA */
#define MARK_PATTERN "^LS[0-9A-F]+_[0-9A-F]+[AU]$"

typedef struct {
    const char *table; /* SQL */
    const char *mark;  /* this pipeline's, or NULL */
    bool logs_all, added, shared, wanted;
} Logged;

static const char *mark_prefix(const char *pipeline)
{
    return spell("LS%s_", oracle_stored(pipeline + strlen(PIPELINE_PREFIX)));
}

static GPtrArray *select_groups(Connection *connection, GError **error)
{
    return odbc_select(
        odbc_connection(connection),
        "SELECT OWNER, TABLE_NAME, LOG_GROUP_NAME, LOG_GROUP_TYPE FROM ALL_LOG_GROUPS"
        " WHERE (LOG_GROUP_TYPE = 'ALL COLUMN LOGGING'"
        " OR REGEXP_LIKE(LOG_GROUP_NAME, '" MARK_PATTERN "'))"
        " AND TABLE_NAME NOT LIKE 'BIN$%'",
        NULL, error);
}

static Logged *find_logged(GHashTable *tables, const char *table)
{
    Logged *logged = g_hash_table_lookup(tables, table);
    if (!logged) {
        g_hash_table_insert(tables, (char *)table, logged = g_new0(Logged, 1));
        logged->table = table;
    }
    return logged;
}

static GHashTable *read_logged(Connection *connection, const char *pipeline, GError **error)
{
    g_autoptr(GPtrArray) rows = select_groups(connection, error);
    GHashTable *tables = rows ? g_hash_table_new_full(NULL, NULL, NULL, g_free) : NULL;
    for (unsigned i = 0; rows && i < rows->len; i++) {
        char **row = rows->pdata[i];
        Logged *logged = find_logged(
            tables, spell("%s.%s", oracle_quote_stored(row[0]), oracle_quote_stored(row[1])));
        bool is_mark = !g_str_equal(row[3], "ALL COLUMN LOGGING");
        logged->logs_all |= !is_mark;
        logged->added |= is_mark && g_str_has_suffix(row[2], "A");
        if (is_mark && g_str_has_prefix(row[2], mark_prefix(pipeline)))
            logged->mark = intern(row[2]);
        else
            logged->shared |= is_mark;
    }
    return tables;
}

/* The mark comes first and goes last, so that a kill leaves nothing unmarked. */
static void plan_adding(Logged *logged, const Table *table, const char *pipeline,
                        GPtrArray *statements)
{
    const Column *column = table->columns;
    while (column->generated)
        column++;
    if (!logged->mark)
        strings_add(statements,
                    "ALTER TABLE %s ADD SUPPLEMENTAL LOG GROUP \"%s%" G_GINT64_MODIFIER
                    "X%c\" (%s)",
                    logged->table, mark_prefix(pipeline), table->id,
                    logged->added || !logged->logs_all ? 'A' : 'U',
                    oracle_quote_stored(oracle_stored_column(column)));
    if (!logged->logs_all)
        strings_add(statements, "ALTER TABLE %s ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
                    logged->table);
    logged->wanted = true;
}

static void plan_removing(const Logged *logged, GPtrArray *statements)
{
    if (!logged->mark || logged->wanted)
        return;
    if (logged->logs_all && logged->added && !logged->shared)
        strings_add(statements, "ALTER TABLE %s DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
                    logged->table);
    strings_add(statements, "ALTER TABLE %s DROP SUPPLEMENTAL LOG GROUP \"%s\"", logged->table,
                logged->mark);
}

static bool run(Connection *connection, const GPtrArray *statements, bool dry_run, GPtrArray *done,
                GError **error)
{
    for (unsigned i = 0; i < statements->len; i++) {
        const char *sql = statements->pdata[i];
        if (!dry_run && !odbc_execute(odbc_connection(connection), sql, NULL, error))
            return error_context(error, "in %s", sql);
        if (done)
            strings_add(done, "%s", sql);
    }
    return true;
}

static bool converge(Connection *connection, const char *pipeline, const GPtrArray *routes,
                     bool dry_run, GPtrArray *done, GError **error)
{
    g_autoptr(GHashTable) tables = read_logged(connection, pipeline, error);
    if (!tables)
        return false;
    g_autoptr(GPtrArray) statements = strings_new();
    for (unsigned i = 0; routes && i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (!route->structure_only)
            plan_adding(find_logged(tables, oracle_quote_table(route->whole)), route->whole,
                        pipeline, statements);
    }
    g_autoptr(GList) all = g_hash_table_get_values(tables);
    for (GList *link = all; link; link = link->next)
        plan_removing(link->data, statements);
    return run(connection, statements, dry_run, done, error);
}

bool oracle_log_whole_rows(Connection *connection, const GPtrArray *routes, bool whole,
                           GError **error)
{
    g_autoptr(GHashTable) tables = read_logged(connection, NO_PIPELINE, error);
    g_autoptr(GPtrArray) statements = strings_new();
    for (unsigned i = 0; tables && i < routes->len; i++) {
        const Table *table = ((const Route *)routes->pdata[i])->whole;
        Logged *logged = find_logged(tables, oracle_quote_table(table));
        if (whole)
            plan_adding(logged, table, NO_PIPELINE, statements);
        else
            plan_removing(logged, statements);
    }
    return tables && run(connection, statements, false, NULL, error);
}

bool oracle_logs_whole_rows(Connection *connection, const Table *table, bool *whole, GError **error)
{
    g_autoptr(GHashTable) tables = read_logged(connection, NO_PIPELINE, error);
    *whole = tables && find_logged(tables, oracle_quote_table(table))->logs_all;
    return tables != NULL;
}

bool oracle_log_tables(Connection *connection, const char *pipeline, const GPtrArray *routes,
                       GPtrArray *statements, GError **error)
{
    return converge(connection, pipeline, routes, statements != NULL, statements, error);
}

bool oracle_teardown(Connection *connection, const char *pipeline, bool dry_run, GPtrArray *actions,
                     GError **error)
{
    return converge(connection, pipeline, NULL, dry_run, actions, error);
}

bool oracle_list_pipelines(Connection *connection, GPtrArray *pipelines, GError **error)
{
    g_autoptr(GPtrArray) rows = select_groups(connection, error);
    for (unsigned i = 0; rows && i < rows->len; i++) {
        const char *name = ((char **)rows->pdata[i])[2];
        if (!text_matches(MARK_PATTERN, name, 0))
            continue;
        const char *pipeline =
            oracle_shown(spell("LOCKSTEP_%.*s", (int)strcspn(name + 2, "_"), name + 2), NULL);
        if (!g_str_equal(pipeline, NO_PIPELINE) && !strings_contain(pipelines, pipeline))
            strings_add(pipelines, "%s", pipeline);
    }
    return rows != NULL;
}
