/* Preflight for reading a source, and for making its views and stored programs on a target. */
#include "drivers/mysql/catalog/catalog.h"
#include "drivers/mysql/schema/schema.h"

enum {
    NAMES_SHOWN = 10
};

typedef struct {
    MyConnection *my;
    GHashTable *rights;
    char *account; /* as GRANT takes it */
    Report *report;
} Audit;

static void audit_clear(Audit *audit)
{
    g_clear_pointer(&audit->rights, g_hash_table_unref);
    g_free(audit->account);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Audit, audit_clear)

static bool audit_open(Audit *audit, MyConnection *my, Report *report, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(my, error, "SELECT CURRENT_USER()");
    if (!result)
        return false;
    char *user = mysql_fetch_row(result)[0], *at = strrchr(user, '@');
    if (at)
        *at = '\0';
    *audit = (Audit){
        my, my_rights_read(my, error),
        g_strdup_printf("%s@%s", my_quote_name(user), my_quote_name(at ? at + 1 : "%")), report};
    return audit->rights != NULL;
}

static bool has(const Audit *audit, const char *right)
{
    return my_rights_have(audit->rights, right);
}

static char *grant(const Audit *audit, const char *rights, bool everywhere)
{
    return g_strdup_printf("GRANT %s ON %s.* TO %s", rights,
                           everywhere ? "*" : my_quote_name(audit->my->database), audit->account);
}

/* The catalog shows only the tables and columns on which the account has some right. */
static bool check_select(const Audit *audit, const Intent *intent, GError **error)
{
    if (has(audit, "SELECT"))
        return true;
    g_autofree char *fix = grant(audit, "SELECT", false);
    strings_add(audit->report->notes,
                "tables on which the source's account has no right are not seen; to see all: %s",
                fix);
    g_autoptr(GPtrArray) denied = strings_new();
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const char *name = ((const Route *)intent->routes->pdata[i])->whole->name;
        g_autoptr(GError) cause = NULL;
        if (my_run(audit->my, &cause, "SELECT * FROM %s LIMIT 0", my_quote_name(name)))
            continue;
        if (!error_is(cause, ERROR_FAILED))
            return error_pass(error, &cause);
        strings_add(denied, "%s", name);
    }
    g_autofree char *names = strings_summary(denied, NAMES_SHOWN);
    if (denied->len)
        problem_fix(
            report_problem(audit->report, "the source's account may not read all of %s", names),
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
    g_autofree char *names = strings_summary(tables, NAMES_SHOWN);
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
static void check_labels(const Audit *audit, const Intent *intent)
{
    if (audit->my->mariadb || has(audit, "CREATE TEMPORARY TABLES"))
        return;
    g_autoptr(GPtrArray) columns = strings_new();
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const Table *table = ((const Route *)intent->routes->pdata[i])->selected;
        for (unsigned j = 0; j < table->column_count; j++)
            if (my_labels_are_doubtful(&table->columns[j]))
                strings_add(columns, "%s.%s", table->name, table->columns[j].name);
    }
    g_autofree char *names = strings_summary(columns, NAMES_SHOWN);
    g_autofree char *fix = grant(audit, "CREATE TEMPORARY TABLES", false);
    g_autofree char *text = g_strdup_printf(
        "a question mark in the labels of %s may stand for another character", names);
    if (columns->len && intent->pipeline)
        problem_fix(report_problem(audit->report, "%s", text), "%s", fix);
    else if (columns->len)
        strings_add(audit->report->notes, "%s; to find out: %s", text, fix);
}

/* The server hides these objects altogether from an account that lacks the right. */
static void note_hidden_objects(const Audit *audit, const Intent *intent)
{
    bool sees_triggers = true;
    for (unsigned i = 0; i < intent->routes->len; i++)
        sees_triggers &= my_rights_have_on(audit->rights, "TRIGGER",
                                           ((const Route *)intent->routes->pdata[i])->whole->name);
    if (!has(audit, "SELECT ON *.*"))
        strings_add(audit->report->notes,
                    "accounts and their grants are left out, and the source's account may not "
                    "see others' to list them");
    static const struct {
        const char *right, *objects;
    } kinds[] = {{"TRIGGER", "triggers"}, {"EVENT", "events"}, {"EXECUTE", "routines"}};
    g_autoptr(GPtrArray) rights = strings_new(), objects = strings_new();
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (strcmp(kinds[i].right, "TRIGGER") == 0 ? !sees_triggers : !has(audit, kinds[i].right)) {
            strings_add(rights, "%s", kinds[i].right);
            strings_add(objects, "%s", kinds[i].objects);
        }
    }
    g_autofree char *listed = strings_summary(rights, rights->len),
                    *fix = grant(audit, listed, false);
    g_autofree char *hidden = strings_summary(objects, objects->len);
    if (rights->len)
        strings_add(audit->report->notes,
                    "the source's account may not see its %s, so any that it has are left out: %s",
                    hidden, fix);
}

static bool note_unreadable_objects(const Audit *audit, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(
        audit->my, error,
        "SELECT (SELECT COUNT(*) FROM information_schema.routines WHERE routine_schema = DATABASE()"
        " AND routine_definition IS NULL), (SELECT COUNT(*) FROM information_schema.tables"
        " WHERE table_schema = DATABASE() AND table_type = 'VIEW')");
    if (!result)
        return false;
    MYSQL_ROW row = mysql_fetch_row(result);
    g_autofree char *show_view = grant(audit, "SHOW VIEW", false);
    if (my_number(row[0]))
        strings_add(audit->report->notes,
                    "the source's account may not read others' routines, so they are left out: "
                    "GRANT %s TO %s",
                    audit->my->mariadb ? "SELECT ON mysql.proc" : "SHOW_ROUTINE ON *.*",
                    audit->account);
    if (my_number(row[1]) && !has(audit, "SHOW VIEW"))
        strings_add(audit->report->notes,
                    "the source's account may not read its views, so they are left out: %s",
                    show_view);
    return true;
}

bool my_check_readable(MyConnection *my, const Intent *intent, Report *report, GError **error)
{
    g_auto(Audit) audit = {0};
    if (!audit_open(&audit, my, report, error) || !check_select(&audit, intent, error))
        return false;
    if (intent->with_data)
        check_engines(intent, report);
    check_labels(&audit, intent);
    g_autofree char *fix = grant(&audit, "LOCK TABLES", false);
    if (intent->pipeline && intent->with_data && !my->mariadb && !has(&audit, "LOCK TABLES"))
        problem_fix(report_problem(report, "the source's account may not lock tables, which a "
                                           "snapshot of a busy MySQL server needs for a moment"),
                    "%s", fix);
    if (!intent->with_schema || !intent->native_schema)
        return true;
    note_hidden_objects(&audit, intent);
    return note_unreadable_objects(&audit, error);
}

/* What the objects that will be made need. */
typedef enum {
    NEED_CREATE_VIEW,
    NEED_CREATE_ROUTINE,
    NEED_TRIGGER,
    NEED_EVENT,
    NEED_DEFINER,
    NEED_SYSTEM_USER,
    NEED_SUPER_OR_TRUST,
    NEED_TRUST,
    NEED_COUNT,
} Need;

static const char *const object_rights[] = {"CREATE VIEW", "CREATE ROUTINE", "TRIGGER", "EVENT"};

static const char OBJECTS[] =
    "SELECT 'view', table_name, definer, 0, NULL FROM information_schema.views"
    " WHERE table_schema = DATABASE() AND view_definition <> '' UNION ALL"
    " SELECT LOWER(routine_type), routine_name, definer, is_deterministic = 'NO'"
    "  AND sql_data_access NOT IN ('NO SQL', 'READS SQL DATA'), NULL FROM "
    "information_schema.routines"
    " WHERE routine_schema = DATABASE() AND routine_definition IS NOT NULL UNION ALL"
    " SELECT 'trigger', trigger_name, definer, 0, event_object_table FROM "
    "information_schema.triggers"
    " WHERE event_object_schema = DATABASE() UNION ALL"
    " SELECT 'event', event_name, definer, 0, NULL FROM information_schema.events"
    " WHERE event_schema = DATABASE() ORDER BY 1, 2";

bool my_schema_facts(Connection *source, const GPtrArray *routes G_GNUC_UNUSED, GPtrArray *rows,
                     GError **error)
{
    return source->driver->sql->query(source, OBJECTS, NULL, rows, error);
}

/* NULL if lockstep will not make the table. */
static const char *created_as(const Intent *intent, const char *table)
{
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const Route *route = intent->routes->pdata[i];
        if (strcmp(route->whole->name, table) == 0)
            return route->create ? route->target_name : NULL;
    }
    return NULL;
}

static bool needs(char **object, Need need, const char *user)
{
    static const char *const kinds[] = {"view", "", "trigger", "event"};
    bool function = strcmp(object[0], "function") == 0, foreign = g_strcmp0(object[2], user) != 0;
    switch (need) {
    case NEED_CREATE_ROUTINE:
        return !*object[4] && strcmp(object[0], "view") != 0 && strcmp(object[0], "event") != 0;
    case NEED_DEFINER:
        return foreign;
    case NEED_SYSTEM_USER: /* which other accounts have it is not for all to see */
        return foreign && g_str_has_prefix(object[2], "root@");
    case NEED_SUPER_OR_TRUST:
        return *object[4] || (function && !my_number(object[3]));
    case NEED_TRUST:
        return function && my_number(object[3]);
    default:
        return strcmp(object[0], kinds[need]) == 0;
    }
}

/* NULL if the target's account has what it takes. */
static char *fix_for(const Audit *audit, Need need, bool trusts)
{
    const MyConnection *my = audit->my;
    if (need < NEED_DEFINER)
        return has(audit, object_rights[need]) ? NULL : grant(audit, object_rights[need], false);
    if (need == NEED_SYSTEM_USER)
        return my->mariadb || my->version < 80016 || has(audit, "SYSTEM_USER")
                   ? NULL
                   : grant(audit, "SYSTEM_USER", true);
    if (need != NEED_DEFINER)
        return trusts || (need == NEED_SUPER_OR_TRUST && has(audit, "SUPER"))
                   ? NULL
                   : g_strdup("SET GLOBAL log_bin_trust_function_creators = 1");
    bool split = !my->mariadb && my->version >= 80200;
    const char *right = my->mariadb ? "SET USER" : split ? "SET_ANY_DEFINER" : "SET_USER_ID";
    if (has(audit, "SUPER") || has(audit, right))
        return NULL;
    return grant(audit, split ? "SET_ANY_DEFINER, ALLOW_NONEXISTENT_DEFINER" : right, true);
}

/* A pipeline holds triggers and events back, so it may start without their rights. */
static void report_need(const Audit *audit, const Intent *intent, const GPtrArray *objects,
                        Need need, const char *user, const char *fix)
{
    Report *report = audit->report;
    g_autoptr(GPtrArray) now = strings_new(), later = strings_new();
    for (unsigned i = 0; i < objects->len; i++) {
        char **row = objects->pdata[i];
        bool held_back = intent->pipeline && (*row[4] || strcmp(row[0], "event") == 0);
        const char *table = *row[4] ? created_as(intent, row[4]) : row[1];
        bool granted = table && need <= NEED_TRIGGER && need != NEED_CREATE_ROUTINE &&
                       my_rights_have_on(audit->rights, object_rights[need], table);
        if (table && !granted && needs(row, need, user))
            strings_add(held_back ? later : now, "%s %s", row[0], row[1]);
    }
    const char *why = need >= NEED_SUPER_OR_TRUST ? " while the target keeps a binlog"
                      : need >= NEED_DEFINER      ? " under another definer"
                                                  : "";
    g_autofree char *names = strings_summary(now->len ? now : later, NAMES_SHOWN);
    if (now->len)
        problem_fix(
            report_problem(report, "the target's account may not create %s%s", names, why),
            "%s; or have another account run the output of `lockstep ddl`, and use --data-only",
            fix);
    else if (later->len)
        strings_add(report->notes, "to create %s later%s: %s", names, why, fix);
}

/* Such a server would make the table under another name than the one that lockstep then uses. */
static bool check_case(MyConnection *target, const Intent *intent, Report *report, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(target, error, "SELECT @@lower_case_table_names = 1");
    bool folds = result && my_number(mysql_fetch_row(result)[0]);
    for (unsigned i = 0; folds && i < intent->routes->len; i++) {
        const Route *route = intent->routes->pdata[i];
        g_autofree char *lower = g_utf8_strdown(route->target_name, -1);
        if (strcmp(lower, route->target_name) != 0)
            problem_fix(report_problem(report,
                                       "the target keeps table names in lower case, unlike %s",
                                       route->target_name),
                        "add --rename %s=%s", route->whole->label, lower);
    }
    return result != NULL;
}

bool my_check_schema_rights(MyConnection *target, const Intent *intent, Report *report,
                            GError **error)
{
    if (!check_case(target, intent, report, error))
        return false;
    if (!intent->with_schema || !intent->native_schema ||
        !my_takes_extract(intent->source, &target->base))
        return true;
    g_autoptr(GPtrArray) objects = rows_new();
    if (!intent->source->driver->schema->facts(intent->source, intent->routes, objects, error))
        return false;
    if (!objects->len)
        return true;
    g_autoptr(MYSQL_RES) result = my_select(
        target, error, "SELECT CURRENT_USER(), NOT @@log_bin OR @@log_bin_trust_function_creators");
    g_auto(Audit) audit = {0};
    if (!result || !audit_open(&audit, target, report, error))
        return false;
    MYSQL_ROW facts = mysql_fetch_row(result);
    for (Need need = 0; need < NEED_COUNT; need++) {
        g_autofree char *fix = fix_for(&audit, need, my_number(facts[1]));
        if (fix)
            report_need(&audit, intent, objects, need, facts[0], fix);
    }
    return true;
}
