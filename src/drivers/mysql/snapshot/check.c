/* Preflight for reading a source's tables and its schema. */
#include "drivers/mysql/catalog/catalog.h"
#include "drivers/mysql/parts.h"
#include "drivers/mysql/session/rights.h"

/* The catalog shows only the tables and columns on which the account has some right. */
static bool check_select(MyConnection *my, GHashTable *rights, Report *report, const Intent *intent,
                         GError **error)
{
    if (my_rights_have(rights, "SELECT"))
        return true;
    const char *fix = my_rights_grant(my, "SELECT", false);
    strings_add(report->notes,
                "tables on which the source's account has no right are not seen; to see all: %s",
                fix);
    g_autoptr(GPtrArray) denied = strings_new();
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const char *name = ((const Route *)intent->routes->pdata[i])->whole->name;
        g_autoptr(GError) cause = NULL;
        if (my_run(my, &cause, "SELECT * FROM %s LIMIT 0", my_quote_name(name)))
            continue;
        if (!error_is(cause, ERROR_FAILED))
            return error_pass(error, &cause);
        strings_add(denied, "%s", name);
    }
    g_autofree char *names = strings_summary(denied, MY_NAMES_SHOWN);
    if (denied->len)
        problem_fix(report_problem(report, "the source's account may not read all of %s", names),
                    "%s", fix);
    return true;
}

static void check_engines(const Intent *intent, Report *report)
{
    g_autoptr(GPtrArray) tables = strings_new();
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const Table *table = ((const Route *)intent->routes->pdata[i])->whole;
        if (!table->blocks)
            strings_add(tables, "%s", table->name);
    }
    g_autofree char *names = strings_summary(tables, MY_NAMES_SHOWN);
    if (tables->len && intent->pipeline)
        problem_fix(
            report_problem(report,
                           "these tables have a storage engine without transactions, "
                           "so no snapshot holds them: %s",
                           names),
            "run ALTER TABLE ... ENGINE = InnoDB on each, or leave them out with --exclude-table");
    else if (tables->len)
        strings_add(report->notes,
                    "these tables have a storage engine without transactions, so each is "
                    "locked while it is read, at a moment of its own: %s",
                    names);
}

/* A load gets the labels with the rows, but the binlog has only their numbers. */
static void check_labels(MyConnection *my, GHashTable *rights, Report *report, const Intent *intent)
{
    if (my->mariadb || my_rights_have(rights, "CREATE TEMPORARY TABLES"))
        return;
    g_autoptr(GPtrArray) columns = strings_new();
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const Table *table = ((const Route *)intent->routes->pdata[i])->selected;
        for (unsigned j = 0; j < table->column_count; j++)
            if (my_labels_are_doubtful(&table->columns[j]))
                strings_add(columns, "%s.%s", table->name, table->columns[j].name);
    }
    g_autofree char *names = strings_summary(columns, MY_NAMES_SHOWN);
    const char *fix = my_rights_grant(my, "CREATE TEMPORARY TABLES", false);
    g_autofree char *text = g_strdup_printf(
        "a question mark in the labels of %s may stand for another character", names);
    if (columns->len && intent->pipeline)
        problem_fix(report_problem(report, "%s", text), "%s", fix);
    else if (columns->len)
        strings_add(report->notes, "%s; to find out: %s", text, fix);
}

/* The server hides these objects altogether from an account that lacks the right. */
static void note_hidden_objects(MyConnection *my, GHashTable *rights, Report *report,
                                const Intent *intent)
{
    bool sees_triggers = true;
    for (unsigned i = 0; i < intent->routes->len; i++)
        sees_triggers &= my_rights_have_on(rights, "TRIGGER",
                                           ((const Route *)intent->routes->pdata[i])->whole->name);
    if (!my_rights_have(rights, "SELECT ON *.*"))
        strings_add(report->notes,
                    "accounts and their grants are left out, and the source's account may not "
                    "see others' to list them");
    static const struct {
        const char *right, *objects;
    } kinds[] = {{"TRIGGER", "triggers"}, {"EVENT", "events"}, {"EXECUTE", "routines"}};
    g_autoptr(GPtrArray) lacking = strings_new(), objects = strings_new();
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (strcmp(kinds[i].right, "TRIGGER") == 0 ? !sees_triggers
                                                   : !my_rights_have(rights, kinds[i].right)) {
            strings_add(lacking, "%s", kinds[i].right);
            strings_add(objects, "%s", kinds[i].objects);
        }
    }
    g_autofree char *listed = strings_summary(lacking, lacking->len);
    g_autofree char *hidden = strings_summary(objects, objects->len);
    if (lacking->len)
        strings_add(report->notes,
                    "the source's account may not see its %s, so any that it has are left out: %s",
                    hidden, my_rights_grant(my, listed, false));
}

static bool note_unreadable_objects(MyConnection *my, GHashTable *rights, Report *report,
                                    GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(
        my, error,
        "SELECT (SELECT COUNT(*) FROM information_schema.routines WHERE routine_schema = DATABASE()"
        " AND routine_definition IS NULL), (SELECT COUNT(*) FROM information_schema.tables"
        " WHERE table_schema = DATABASE() AND table_type = 'VIEW')");
    if (!result)
        return false;
    MYSQL_ROW row = mysql_fetch_row(result);
    const char *show_view = my_rights_grant(my, "SHOW VIEW", false);
    if (my_number(row[0]))
        strings_add(report->notes,
                    "the source's account may not read others' routines, so they are left out: %s",
                    my->mariadb ? spell("GRANT SELECT ON mysql.proc TO %s", my_quote_account(my))
                                : my_rights_grant(my, "SHOW_ROUTINE", true));
    if (my_number(row[1]) && !my_rights_have(rights, "SHOW VIEW"))
        strings_add(report->notes,
                    "the source's account may not read its views, so they are left out: %s",
                    show_view);
    return true;
}

bool my_check_readable(MyConnection *my, const Intent *intent, Report *report, GError **error)
{
    g_autoptr(GHashTable) rights = my_rights_read(my, error);
    if (!rights || !check_select(my, rights, report, intent, error))
        return false;
    if (intent->with_data)
        check_engines(intent, report);
    check_labels(my, rights, report, intent);
    const char *fix = my_rights_grant(my, "LOCK TABLES", false);
    if (intent->pipeline && intent->with_data && !my->mariadb &&
        !my_rights_have(rights, "LOCK TABLES"))
        problem_fix(report_problem(report, "the source's account may not lock tables, which a "
                                           "snapshot of a busy MySQL server needs for a moment"),
                    "%s", fix);
    if (!intent->with_schema || !intent->native_schema)
        return true;
    note_hidden_objects(my, rights, report, intent);
    return note_unreadable_objects(my, rights, report, error);
}
