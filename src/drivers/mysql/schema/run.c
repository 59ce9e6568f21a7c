/* Runs schema steps. Each commits by itself, before the ledger has it, so after a crash one may
 * come again. A step makes its objects in one statement, so it has then made all of them or none.
 */
#include <mysqld_error.h>

#include "drivers/mysql/schema/schema.h"
#include "drivers/mysql/sql_text.h"

static bool execute(MyConnection *my, const char *sql, GError **error)
{
    const char *start = strstr(sql, MY_PROGRAM_START), *end = g_strrstr(sql, MY_PROGRAM_END);
    if (!g_str_has_prefix(sql, MY_PROGRAM_SETTINGS) || !start || !end)
        return !*sql || my_run_ddl(my, sql, error);
    const char *program = start + strlen(MY_PROGRAM_START);
    return my_run(my, error, "%.*s", (int)(start - sql), sql) &&
           my_run(my, error, "%.*s", (int)(end - program), program) &&
           my_run(my, error, "%s", MY_SCHEMA_SETTINGS);
}

/* A table that an interrupted run made is still empty, and has the step's foreign keys if their
 * names are taken. Anything else belongs to someone else. */
static bool was_ours(MyConnection *my, const Step *step, const GError *cause)
{
    const char *table = my_quote_name(step->route->target_name);
    if (my_error_is(cause, ER_TABLE_EXISTS_ERROR)) {
        g_autoptr(MYSQL_RES) rows = my_select(my, NULL, "SELECT 1 FROM %s LIMIT 1", table);
        return rows && !mysql_num_rows(rows);
    }
    const char *name = my_find_words(step->sql, "CONSTRAINT `");
    if (!name || !MY_ERROR_IN(cause, ER_DUP_CONSTRAINT_NAME, ER_CANT_CREATE_TABLE, ER_DUP_KEY))
        return MY_ERROR_IN(cause, ER_DUP_KEYNAME, ER_MULTIPLE_PRI_KEY, ER_TRG_ALREADY_EXISTS);
    g_autofree char *words = g_strndup(name, my_token_end(strchr(name, '`')) - name);
    g_autoptr(MYSQL_RES) definition = my_select(my, NULL, "SHOW CREATE TABLE %s", table);
    return definition && strstr(mysql_fetch_row(definition)[1], words);
}

static bool is_done(MyConnection *my, const Step *step, const GError *cause)
{
    if (step->route)
        return was_ours(my, step, cause);
    return MY_ERROR_IN(cause, ER_TABLE_EXISTS_ERROR, ER_SP_ALREADY_EXISTS, ER_EVENT_ALREADY_EXISTS);
}

/* A view may read another database, or be broken on the source already. A target that lockstep did
 * not make may lack a sequence, or deny ALTER. */
static bool may_be_left_out(const Step *step, const GError *cause)
{
    if (step->phase == PHASE_SEQUENCES)
        return error_is(cause, ERROR_FAILED);
    return !step->route && step->phase == PHASE_FINISH &&
           MY_ERROR_IN(cause, ER_NO_SUCH_TABLE, ER_BAD_DB_ERROR, ER_SP_DOES_NOT_EXIST,
                       ER_BAD_FIELD_ERROR, ER_VIEW_INVALID, ER_TABLEACCESS_DENIED_ERROR,
                       ER_COLUMNACCESS_DENIED_ERROR, ER_PROCACCESS_DENIED_ERROR, ER_NO_SUCH_USER);
}

static void list_failure(const Step *step, const GError *cause, GPtrArray *not_carried)
{
    strings_add(not_carried, "%s (%.*s)", step->label, (int)strcspn(cause->message, "\n"),
                cause->message);
}

/* A database that has tables already keeps its default, on which their owner may rely. */
static bool set_collation(MyConnection *my, const Step *step, GPtrArray *not_carried,
                          GError **error)
{
    g_autoptr(MYSQL_RES) result =
        my_select(my, error,
                  "SELECT CONCAT('" MY_SET_COLLATION "', @@collation_database, ';'), COUNT(*)"
                  " FROM information_schema.tables WHERE table_schema = DATABASE()"
                  " AND LOCATE('" MY_OWN_PREFIX "', table_name) <> 1");
    MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
    if (!row || strcmp(row[0], step->sql) == 0)
        return row != NULL;
    g_autoptr(GError) cause = NULL;
    if (my_number(row[1]))
        strings_add(not_carried, "%s (the target's database has other tables)", step->label);
    else if (!my_run(my, &cause, "%s", step->sql) && error_is(cause, ERROR_FAILED))
        list_failure(step, cause, not_carried);
    else if (cause)
        return error_pass(error, &cause);
    return true;
}

static bool run_step(MyConnection *my, const Step *step, GPtrArray *not_carried, GError **error)
{
    if (g_str_has_prefix(step->sql, MY_SET_COLLATION))
        return set_collation(my, step, not_carried, error);
    g_autoptr(GError) cause = NULL;
    if (execute(my, step->sql, &cause))
        return true;
    bool can_go_on = !error_is(cause, ERROR_RETRY) && !error_is(cause, ERROR_STOPPED);
    if (can_go_on && !my_run(my, error, "%s", MY_SCHEMA_SETTINGS))
        return false;
    if (can_go_on && is_done(my, step, cause))
        return true;
    if (may_be_left_out(step, cause)) {
        list_failure(step, cause, not_carried);
        return true;
    }
    error_pass(error, &cause);
    return error_context(error, "cannot create %s", step->label);
}

/* The table whose counter the step sets to `next`, or NULL. */
static const char *counted_table(const Step *step, uint64_t *next)
{
    static const char start[] = "ALTER TABLE `", middle[] = " AUTO_INCREMENT = ";
    if (step->phase != PHASE_SEQUENCES || !g_str_has_prefix(step->sql, start))
        return NULL;
    const char *at = strchr(step->sql, '`'), *name = my_take_name(&at);
    if (!g_str_has_prefix(at, middle))
        return NULL;
    *next = my_number(at + strlen(middle));
    return name;
}

/* Adds to `needless` the steps that would set a counter to the value that it has. The rows have
 * brought most counters there, and each ALTER TABLE waits for the disk. */
static bool find_needless(MyConnection *my, const Step *const *steps, size_t count,
                          GHashTable *needless, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    uint64_t next = 0;
    for (size_t i = 0; i < count; i++) {
        const char *name = counted_table(steps[i], &next);
        if (!name)
            continue;
        my_append_literal(g_string_append(names, names->len ? ", " : ""), name, strlen(name));
        g_hash_table_insert(by_name, (char *)name, (Step *)steps[i]);
    }
    if (!names->len)
        return true;
    g_autoptr(MYSQL_RES) result =
        my_select(my, error,
                  "SELECT table_name, auto_increment FROM information_schema.tables"
                  " WHERE table_schema = DATABASE() AND table_name IN (%s)",
                  names->str);
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));) {
        Step *step = g_hash_table_lookup(by_name, row[0]);
        if (step && counted_table(step, &next) && next == my_number(row[1]))
            g_hash_table_add(needless, step);
    }
    return result != NULL;
}

bool my_schema_run(Connection *target, const Step *const *steps, size_t count,
                   GPtrArray *not_carried, GError **error)
{
    MyConnection *my = my_of(target);
    /* Older servers let a foreign key refer to any index, and newer ones only if asked. */
    if (count && steps[0]->phase == PHASE_TRIGGERS && !my->mariadb && my->version >= 80400)
        my_run(my, NULL, "SET restrict_fk_on_non_standard_key = 0");
    g_autoptr(GHashTable) needless = g_hash_table_new(NULL, NULL);
    if (!find_needless(my, steps, count, needless, error))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!g_hash_table_contains(needless, steps[i]) &&
            !run_step(my, steps[i], not_carried, error))
            return false;
    return my_run(my, error, "BEGIN");
}

/* In a session of its own, or it would commit the pipeline's claim first, and a crash just then
 * would leave the old tables to pass for new ones. */
bool my_schema_drop(Connection *target, const GPtrArray *tables, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);
    my_append_tables(list, tables, "");
    g_autoptr(MyConnection) beside = my_connect_beside(my_of(target), error);
    return beside && my_run(beside, error, "DROP TABLE IF EXISTS %s", list->str);
}
