/* Decides from the target's catalog which of the source's schema it still lacks. */
#include "drivers/mysql/cutover/cutover.h"

#include <mysqld_error.h>

#include "model/convert.h"

/* The server lists transactions without their tables, so this counts those of every database. */
static bool find_any_writer(MyConnection *my, char **writer, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(MYSQL_RES) result =
        my_select(my, &cause,
                  "SELECT trx_mysql_thread_id FROM information_schema.innodb_trx"
                  " WHERE trx_rows_modified");
    if (error_is(cause, ERROR_FAILED))
        return error_set(error, ERROR_FAILED,
                         "the source's account needs LOCK TABLES on the database, or PROCESS, to "
                         "see transactions that are still open");
    MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
    if (row)
        *writer = g_strdup_printf("the open transaction of session %s has written", row[0]);
    return result || error_pass(error, &cause);
}

/* A read lock waits for a table's writers; without autocommit, for prepared ones too. Each lock
 * lets go of the one before, so no transaction of the application's can lose a deadlock. */
static bool lock_in_turn(MyConnection *my, const GPtrArray *tables, unsigned first, unsigned count,
                         GError **error)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    for (unsigned i = first; i < first + count; i++)
        g_string_append_printf(sql, "%sLOCK TABLES %s READ%s" MY_LOCK_LEASE, sql->len ? "; " : "",
                               my_quote_name(((const Table *)tables->pdata[i])->name),
                               my->mariadb ? " NOWAIT" : "");
    return my_run(my, error, "%s", sql->str);
}

/* Many tables to a round trip, and one by one to name the table once a lock has failed. */
static bool find_writer(Connection *source, const GPtrArray *tables, char **writer, GError **error)
{
    enum {
        TABLES_PER_QUERY = 100
    };
    g_autoptr(MyConnection) my = my_connect_beside(my_of(source), error);
    if (!my || !my_run(my, error, "SET autocommit = 0, lock_wait_timeout = 1"))
        return false;
    unsigned clear = 0;
    while (clear + TABLES_PER_QUERY <= tables->len &&
           lock_in_turn(my, tables, clear, TABLES_PER_QUERY, NULL))
        clear += TABLES_PER_QUERY;
    for (unsigned i = clear; i < tables->len; i++) {
        const Table *table = tables->pdata[i];
        g_autoptr(GError) cause = NULL;
        if (lock_in_turn(my, tables, i, 1, &cause))
            continue;
        if (error_is(cause, ERROR_FAILED))
            return find_any_writer(my, writer, error);
        if (!my_error_is(cause, ER_LOCK_WAIT_TIMEOUT))
            return error_pass(error, &cause);
        *writer = g_strdup_printf("an open transaction has written %s", table->label);
        break;
    }
    return true;
}

static bool check_retired(Connection *old, Report *report, GError **error)
{
    g_autoptr(MYSQL_RES) result =
        my_select(my_of(old), error,
                  "SELECT event_name FROM information_schema.events WHERE event_schema = DATABASE()"
                  " AND status = 'ENABLED' AND @@event_scheduler = 'ON'");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));)
        problem_fix(report_problem(report, "event %s would go on running there", row[0]),
                    "ALTER EVENT %s DISABLE; and enable it on the new database after the cutover",
                    my_quote_name(row[0]));
    return result != NULL;
}

static const char *drop_trigger(const Step *step)
{
    return spell("DROP TRIGGER IF EXISTS %s;", my_quote_name(step->label + strlen("trigger ")));
}

/* Every table is extracted, or a trigger that names one without a route would be left out. */
static bool retire(Connection *old, const Catalog *catalog, Handover *handover, GError **error)
{
    g_autoptr(GPtrArray) routes = routes_new();
    g_autoptr(GHashTable) followed = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < catalog->tables->len; i++)
        g_ptr_array_add(routes, route_in_place(catalog->tables->pdata[i]));
    for (unsigned i = 0; i < handover->routes->len; i++)
        g_hash_table_add(followed,
                         (char *)((const Route *)handover->routes->pdata[i])->whole->name);
    g_autoptr(Script) script = my_schema_ops.extract(old, catalog, routes, false, error);
    for (unsigned i = 0; script && i < script->steps->len; i++) {
        const Step *step = script->steps->pdata[i];
        if (step->phase != PHASE_CUTOVER || !step->route ||
            !g_hash_table_contains(followed, step->route->whole->name))
            continue;
        handover_add(handover, WHEN_RETIRE,
                     spell("on the old database, the removal of %s", step->label),
                     drop_trigger(step))
            ->action =
            spell("drop %s on the old database, until `cutover` or `teardown` ends the way back",
                  step->label);
        handover_add_step(handover, WHEN_RESTORE, step, "restore")->manual = intern(step->sql);
    }
    return script != NULL;
}

static void add_step(Handover *handover, const Step *step)
{
    if (step->phase != PHASE_CUTOVER) { /* a routine, view or sequence */
        handover_add_step(handover, WHEN_SWITCH, step, NULL);
    } else if (g_str_has_prefix(step->label, "trigger ")) {
        handover_add_step(handover, WHEN_SWITCH, step, "create");
        handover_add(handover, WHEN_UNDO, step->label, drop_trigger(step));
    } else {
        handover_add_step(handover, WHEN_AFTER, step, "create")->manual = intern(step->sql);
    }
}

static bool plan(Connection *target, Handover *handover, GError **error)
{
    g_autoptr(MYSQL_RES) result =
        my_select(my_of(target), error,
                  "SELECT 'trigger', trigger_name FROM information_schema.triggers"
                  " WHERE trigger_schema = DATABASE() UNION ALL SELECT 'event', event_name"
                  " FROM information_schema.events WHERE event_schema = DATABASE() UNION ALL"
                  " SELECT 'view', table_name FROM information_schema.views"
                  " WHERE table_schema = DATABASE() UNION ALL SELECT LOWER(routine_type),"
                  " routine_name FROM information_schema.routines WHERE routine_schema = DATABASE()"
                  " AND routine_type IN ('FUNCTION', 'PROCEDURE')");
    g_autoptr(GHashTable) present = g_hash_table_new(NULL, NULL);
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));)
        g_hash_table_insert(present, (char *)spell("%s %s", row[0], row[1]),
                            (char *)spell("DROP %s IF EXISTS %s;", row[0], my_quote_name(row[1])));
    for (unsigned i = 0; i < handover->script->steps->len; i++) {
        const Step *step = handover->script->steps->pdata[i];
        bool object = !step->route && step->phase <= PHASE_FINISH &&
                      !g_str_has_prefix(step->sql, MY_SET_COLLATION);
        const char *drop = g_hash_table_lookup(present, intern(step->label));
        bool replaces = drop && object && step->changed;
        if (replaces)
            handover_add(handover, WHEN_SWITCH, step->label, drop)->action =
                spell("replace %s", step->label);
        if ((object || step->phase == PHASE_CUTOVER) && handover_covers(handover, step) &&
            (!drop || replaces))
            add_step(handover, step);
    }
    for (unsigned i = handover->not_carried->len; i-- > 0;) /* they are now */
        if (g_str_has_prefix(handover->not_carried->pdata[i], "the grants to "))
            g_ptr_array_remove_index(handover->not_carried, i);
    return result != NULL;
}

const CutoverOps my_cutover_ops = {
    .find_writer = find_writer,
    .read_grants = my_read_grants,
    .check_retired = check_retired,
    .retire = retire,
    .settings = "SET lock_wait_timeout = " MY_LOCK_SECONDS,
    .plan = plan,
    .grant = my_grant,
    .quote_name = my_quote_name,
};
