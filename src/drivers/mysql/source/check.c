/* Preflight on a source. Nothing here changes anything. */
#include "drivers/mysql/binlog/values/value.h"
#include "drivers/mysql/session/rights.h"
#include "drivers/mysql/source/source.h"

#define IN_SETTINGS " in the server's settings, and restart it"

enum {
    SECONDS_PER_HOUR = 3600
};

static bool lists(const char *list, const char *name)
{
    g_auto(GStrv) names = g_strsplit(list ?: "", ",", -1);
    return g_strv_contains((const char *const *)names, name);
}

static bool check_filters(MyConnection *my, Report *report, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_binlog_status(my, error);
    MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
    if (!row || mysql_num_fields(result) < 4)
        return result != NULL;
    bool only = row[2] && *row[2];
    if (only ? !lists(row[2], my->database) : lists(row[3], my->database))
        problem_fix(report_problem(report, "the source's %s keeps database %s out of the binlog",
                                   only ? "binlog_do_db" : "binlog_ignore_db", my->database),
                    "remove that filter" IN_SETTINGS);
    else if (only || (row[3] && *row[3]))
        strings_add(report->notes,
                    "the source filters its binlog: run TRUNCATE and other DDL with "
                    "%s as the default database, or it may not be logged",
                    my->database);
    return true;
}

static bool check_replica(MyConnection *my, Report *report, GError **error)
{
    const char *setting = my_replica_updates(my);
    const char *logged = source_variable(my, setting, error);
    if (!logged || my_number(logged))
        return logged != NULL;
    /* Unlike SHOW REPLICA STATUS, these need no further right on MariaDB. */
    g_autoptr(MYSQL_RES) result =
        my->mariadb ? my_select(my, error,
                                "SELECT 1 FROM information_schema.global_status"
                                " WHERE variable_name = 'SLAVES_RUNNING' AND variable_value > 0"
                                " UNION SELECT 1 FROM DUAL WHERE @@gtid_slave_pos <> ''")
                    : source_replica_status(my, error);
    if (result && mysql_num_rows(result))
        problem_fix(report_problem(report,
                                   "the source is a replica, and with %s off its binlog "
                                   "lacks what it replicates",
                                   setting),
                    "set %s = ON" IN_SETTINGS "; or connect to its primary", setting);
    return result != NULL;
}

static const Table *find_filtered(const GPtrArray *routes)
{
    for (unsigned i = 0; i < routes->len; i++)
        if (((const Route *)routes->pdata[i])->selected->filter)
            return ((const Route *)routes->pdata[i])->selected;
    return NULL;
}

static bool check_settings(MyConnection *my, const GPtrArray *routes, Report *report,
                           GError **error)
{
    g_autoptr(MYSQL_RES) result =
        my_select(my, error,
                  "SELECT @@global.binlog_format, @@global.binlog_row_image,"
                  " @@binlog_expire_logs_seconds, @@sync_binlog");
    const char *engine = result ? source_variable(my, "binlog_storage_engine", error) : NULL;
    if (!engine)
        return false;
    MYSQL_ROW row = mysql_fetch_row(result);
    if (strcmp(row[0], "ROW") != 0)
        problem_fix(report_problem(report, "the source's binlog_format is %s, not ROW", row[0]),
                    "SET GLOBAL binlog_format = ROW; put it in the server's settings too, and "
                    "reconnect the application, whose open sessions keep the old format");
    if (*engine)
        problem_fix(report_problem(
                        report, "the source keeps its binlog in %s, without file offsets", engine),
                    "remove binlog_storage_engine" IN_SETTINGS);
    const Table *filtered = find_filtered(routes);
    if (!g_str_has_prefix(row[1], "FULL") && filtered)
        problem_fix(
            report_problem(
                report,
                "the source's binlog_row_image is %s, and the filter of table %s needs whole rows",
                row[1], filtered->label),
            "SET GLOBAL binlog_row_image = FULL; put it in the server's settings too, and "
            "reconnect the application");
    else if (!g_str_has_prefix(row[1], "FULL"))
        strings_add(report->notes,
                    "the source's binlog_row_image is %s: a change that lacks a "
                    "column which lockstep needs stops the pipeline; FULL is safe",
                    row[1]);
    if (my_number(row[2]))
        strings_add(report->notes,
                    "if the pipeline stops for more than %.4g hours (binlog_expire_logs_seconds), "
                    "it must load again",
                    (double)my_number(row[2]) / SECONDS_PER_HOUR);
    if (my_number(row[3]) != 1)
        strings_add(report->notes,
                    "if the source's host crashes, the pipeline may have to load again, "
                    "since its sync_binlog is not 1");
    return true;
}

static bool check_rights(MyConnection *my, bool *may_monitor, Report *report, GError **error)
{
    g_autoptr(GHashTable) rights = my_rights_read(my, error);
    if (!rights)
        return false;
    *may_monitor = my_rights_have(rights, my->mariadb ? "BINLOG MONITOR" : "REPLICATION CLIENT") ||
                   (!my->mariadb && my_rights_have(rights, "SUPER"));
    if (!*may_monitor || !my_rights_have(rights, "REPLICATION SLAVE"))
        problem_fix(
            report_problem(report, "%s may not read the source's binlog", my_quote_account(my)),
            "%s;", my_rights_grant(my, "REPLICATION SLAVE, REPLICATION CLIENT", true));
    if (!my->mariadb && !my_rights_have(rights, "XA_RECOVER_ADMIN"))
        strings_add(report->notes, "without XA_RECOVER_ADMIN, an XA transaction that is prepared "
                                   "as the pipeline begins stops it instead of being waited for");
    return true;
}

static bool check_server(MyConnection *my, const Intent *intent, Report *report, GError **error)
{
    const char *logs = source_variable(my, "log_bin", error);
    bool may_monitor;
    if (logs && !my_number(logs))
        problem_fix(report_problem(report, "the source's binlog is off (log_bin)"),
                    "set log_bin, and binlog_format = ROW," IN_SETTINGS);
    return logs && check_settings(my, intent->routes, report, error) &&
           check_rights(my, &may_monitor, report, error) &&
           (!may_monitor || (check_filters(my, report, error) && check_replica(my, report, error)));
}

static void check_columns(const Watched *watched, Report *report)
{
    const Table *table = watched->whole;
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        Encoding encoding;
        bool needed = watched->slots[i] >= 0;
        if (!field_is_readable(column))
            problem_fix(report_problem(report,
                                       "lockstep cannot read %s.%s, of type %s, from the binlog",
                                       table->label, column->name, column->type),
                        "ALTER TABLE %s FORCE; if the type is in an old format, or else leave the "
                        "table out with --exclude-table",
                        my_quote_name(table->name));
        else if (needed && column->charset && strcmp(column->charset, "binary") != 0 &&
                 !charset_encoding(column->charset, &encoding))
            problem_fix(report_problem(report,
                                       "lockstep does not know the character set %s of %s.%s",
                                       column->charset, table->label, column->name),
                        "convert the column to utf8mb4, or leave it out with --exclude-column");
    }
}

static bool check_versioning(MyConnection *my, const BinlogSchema *schema, Report *report,
                             GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(
        my, error,
        "SELECT table_name FROM information_schema.tables"
        " WHERE table_schema = DATABASE() AND table_type = 'SYSTEM VERSIONED' ORDER BY 1");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));)
        if (binlog_schema_find(schema, row[0]))
            problem_fix(report_problem(report,
                                       "table %s is system-versioned, and the binlog mixes "
                                       "its history with its rows",
                                       row[0]),
                        "leave it out with --exclude-table, along with tables that it cascades to");
    return result != NULL;
}

/* A key that acts only on updates may never act at all, so its spelling is just noted. */
static bool check_cascades(MyConnection *my, BinlogSchema *schema, bool readable, Report *report,
                           GError **error)
{
    if (schema->logs_cascades)
        return true;
    for (unsigned i = 0; i < schema->faults->problems->len; i++) {
        const Problem *fault = schema->faults->problems->pdata[i];
        problem_fix(report_problem(report, "%s", fault->text), "%s", fault->fix);
    }
    if (!readable)
        return true;
    if (!source_scan_spellings(my, schema, error))
        return false;
    for (unsigned i = 0; i < schema->spellings->len; i++) {
        const Spelling *spelling = schema->spellings->pdata[i];
        if (spelling_is_safe(schema, spelling))
            continue;
        if (spelling->link->actions[ON_DELETE])
            spelling_report(spelling, report);
        else
            strings_add(report->notes,
                        "an update that cascades through foreign key %s of table %s would stop "
                        "the pipeline, since its collation equates different texts",
                        spelling->link->key->name, spelling->link->child->whole->label);
    }
    return true;
}

/* As above, an update may never act. */
static void check_unlogged_rows(const BinlogSchema *schema, Report *report)
{
    for (unsigned i = 0; !schema->logs_cascades && i < schema->links->len; i++) {
        const Link *link = schema->links->pdata[i];
        const char *child = link->child->whole->label;
        if (link->child->route && link->actions[ON_DELETE])
            problem_fix(report_problem(report,
                                       "the binlog omits what foreign key %s does to table %s on a "
                                       "delete, so that cannot be published",
                                       link->key->name, child),
                        "leave it out with --exclude-table, or make the key ON DELETE RESTRICT");
        else if (link->child->route)
            strings_add(report->notes,
                        "an update that cascades through foreign key %s would stop the pipeline "
                        "until table %s is reloaded, since the binlog omits it",
                        link->key->name, child);
    }
}

bool source_check(Connection *connection, const Intent *intent, Report *report, GError **error)
{
    MyConnection *my = my_of(connection);
    unsigned problems = report->problems->len;
    if (!my_check_readable(my, intent, report, error))
        return false;
    bool readable = report->problems->len == problems;
    if (!intent->pipeline)
        return true;
    g_autoptr(BinlogSchema) schema = source_schema_new(my, intent->catalog, intent->routes, error);
    if (!schema)
        return false;
    for (unsigned i = 0; i < intent->catalog->tables->len; i++) {
        const Watched *watched =
            binlog_schema_find(schema, ((Table *)intent->catalog->tables->pdata[i])->name);
        if (watched)
            check_columns(watched, report);
    }
    if (intent->needs_every_row)
        check_unlogged_rows(schema, report);
    return check_versioning(my, schema, report, error) &&
           check_cascades(my, schema, readable, report, error) &&
           check_server(my, intent, report, error);
}
