/* Preflight for making a source's tables, views and stored programs on a target. */
#include "drivers/mysql/schema/schema.h"
#include "drivers/mysql/session/rights.h"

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
    "  AND sql_data_access NOT IN ('NO SQL', 'READS SQL DATA'), NULL"
    " FROM information_schema.routines"
    " WHERE routine_schema = DATABASE() AND routine_definition IS NOT NULL UNION ALL"
    " SELECT 'trigger', trigger_name, definer, 0, event_object_table"
    " FROM information_schema.triggers"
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
static const char *fix_for(const MyConnection *my, GHashTable *rights, Need need, bool trusts)
{
    if (need < NEED_DEFINER)
        return my_rights_have(rights, object_rights[need])
                   ? NULL
                   : my_rights_grant(my, object_rights[need], false);
    if (need == NEED_SYSTEM_USER)
        return my->mariadb || my->version < 80016 || my_rights_have(rights, "SYSTEM_USER")
                   ? NULL
                   : my_rights_grant(my, "SYSTEM_USER", true);
    if (need != NEED_DEFINER)
        return trusts || (need == NEED_SUPER_OR_TRUST && my_rights_have(rights, "SUPER"))
                   ? NULL
                   : "SET GLOBAL log_bin_trust_function_creators = 1";
    bool split = !my->mariadb && my->version >= 80200;
    const char *right = my->mariadb ? "SET USER" : split ? "SET_ANY_DEFINER" : "SET_USER_ID";
    if (my_rights_have(rights, "SUPER") || my_rights_have(rights, right))
        return NULL;
    return my_rights_grant(my, split ? "SET_ANY_DEFINER, ALLOW_NONEXISTENT_DEFINER" : right, true);
}

/* A pipeline holds triggers and events back, so it may start without their rights. */
static void report_need(const MyConnection *my, GHashTable *rights, Report *report,
                        const Intent *intent, const GPtrArray *objects, Need need, const char *fix)
{
    g_autoptr(GPtrArray) now = strings_new(), later = strings_new();
    for (unsigned i = 0; i < objects->len; i++) {
        char **row = objects->pdata[i];
        bool held_back = intent->pipeline && (*row[4] || strcmp(row[0], "event") == 0);
        const char *table = *row[4] ? created_as(intent, row[4]) : row[1];
        bool granted = table && need <= NEED_TRIGGER && need != NEED_CREATE_ROUTINE &&
                       my_rights_have_on(rights, object_rights[need], table);
        if (table && !granted && needs(row, need, my->account))
            strings_add(held_back ? later : now, "%s %s", row[0], row[1]);
    }
    const char *why = need >= NEED_SUPER_OR_TRUST ? " while the target keeps a binlog"
                      : need >= NEED_DEFINER      ? " under another definer"
                                                  : "";
    g_autofree char *names = strings_summary(now->len ? now : later, MY_NAMES_SHOWN);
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

static bool is_keyless(const Table *table)
{
    for (unsigned i = 0; i < table->indexes->len; i++)
        if (((const Index *)table->indexes->pdata[i])->primary)
            return false;
    return !table->key_count;
}

static bool check_keyless(MyConnection *my, const Intent *intent, Report *report, GError **error)
{
    g_autoptr(GPtrArray) keyless = strings_new();
    for (unsigned i = 0; intent->with_schema && i < intent->routes->len; i++) {
        const Route *route = intent->routes->pdata[i];
        if (route->create && (!route->existing || intent->replaces) && is_keyless(route->whole))
            strings_add(keyless, "%s", route->whole->label);
    }
    if (!keyless->len)
        return true;
    g_autoptr(MYSQL_RES) result = my_select(
        my, error,
        "SELECT (0 /*M! OR @@innodb_force_primary_key */ /*!80013 OR @@sql_require_primary_key */)"
        " /*!80030 AND NOT @@sql_generate_invisible_primary_key */");
    g_autofree char *names = strings_summary(keyless, MY_NAMES_SHOWN);
    if (result && my_number(mysql_fetch_row(result)[0]))
        problem_fix(
            report_problem(report, "the target makes no table without a primary key: %s", names),
            "SET GLOBAL %s = OFF; or give each one a key on the source",
            my->mariadb ? "innodb_force_primary_key" : "sql_require_primary_key");
    return result != NULL;
}

bool my_check_schema(MyConnection *target, const Intent *intent, Report *report, GError **error)
{
    if (!check_case(target, intent, report, error) || !check_keyless(target, intent, report, error))
        return false;
    if (!intent->with_schema || !intent->native_schema ||
        !my_takes_extract(intent->source, &target->base))
        return true;
    g_autoptr(GPtrArray) objects = rows_new();
    if (!intent->source->driver->schema->facts(intent->source, intent->routes, objects, error))
        return false;
    if (!objects->len)
        return true;
    g_autoptr(MYSQL_RES) result =
        my_select(target, error, "SELECT NOT @@log_bin OR @@log_bin_trust_function_creators");
    g_autoptr(GHashTable) rights = result ? my_rights_read(target, error) : NULL;
    if (!rights)
        return false;
    bool trusts = my_number(mysql_fetch_row(result)[0]);
    for (Need need = 0; need < NEED_COUNT; need++) {
        const char *fix = fix_for(target, rights, need, trusts);
        if (fix)
            report_need(target, rights, report, intent, objects, need, fix);
    }
    return true;
}
