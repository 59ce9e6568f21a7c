/* A target's preflight, and its statements on whole tables. */
#include "drivers/odbc/parts.h"
#include "model/sql_token.h"

#define SCHEMA_LABEL "schema "

static bool run_statement(OdbcConnection *odbc, const char *statement, GError **error)
{
    g_autofree char *sql = g_strstrip(g_strdup(statement));
    if (g_str_has_suffix(sql, ";") && !g_str_has_suffix(sql, "END;"))
        sql[strlen(sql) - 1] = '\0';
    return !*sql || odbc_execute(odbc, sql, NULL, error);
}

static bool exists_already(const OdbcConnection *odbc)
{
    static const char *const states[] = {"42S01", "42S11", "S0001", "S0011", "42710", NULL};
    return g_strv_contains(states, odbc->state) ||
           (odbc->dialect->exists_already && odbc->dialect->exists_already(odbc));
}

/* No one statement asks whether a schema exists, and a failure may spoil the transaction. So these
 * steps come first and run outside it. Where one is needed and fails, so does its first table. */
static bool try_schema(OdbcConnection *odbc, const Step *step, GError **error)
{
    if (!odbc_sql_ops.commit(&odbc->base, COMMIT_LAZY, error))
        return false;
    run_statement(odbc, step->sql, NULL);
    return odbc_begin(odbc, error);
}

static bool run_step(OdbcConnection *odbc, const Step *step, GPtrArray *not_carried, GError **error)
{
    if (!step->route && g_str_has_prefix(step->label, SCHEMA_LABEL))
        return try_schema(odbc, step, error);
    g_autoptr(GError) cause = NULL;
    if (!run_statement(odbc, step->sql, &cause) &&
        !(odbc->base.driver->ddl_commits && exists_already(odbc)))
        return error_pass(error, &cause);
    for (unsigned i = 0; i < step->extras->len; i++)
        if (!run_statement(odbc, step->extras->pdata[i], NULL) && not_carried)
            strings_add(not_carried, "%s", (const char *)step->extras->pdata[i]);
    return true;
}

bool odbc_run(Connection *target, const Step *const *steps, size_t count, GPtrArray *not_carried,
              GError **error)
{
    for (size_t i = 0; i < count; i++)
        if (!run_step(odbc_connection(target), steps[i], not_carried, error))
            return error_context(error, "cannot create %s", steps[i]->label);
    return true;
}

static bool execute_on_each(OdbcConnection *odbc, const char *format, const GPtrArray *tables,
                            const char *failure, GError **error)
{
    for (unsigned i = 0; i < tables->len; i++)
        if (!odbc_execute_on(odbc, format, tables->pdata[i], error))
            return error_context(error, "%s %s", failure, ((Table *)tables->pdata[i])->label);
    return true;
}

/* Without their foreign keys, the tables can go in any order. */
bool odbc_drop(Connection *target, const GPtrArray *tables, GError **error)
{
    OdbcConnection *odbc = odbc_connection(target);
    g_hash_table_remove_all(odbc->writers);
    for (unsigned i = 0; !odbc->dialect->drop && i < tables->len; i++) {
        const Table *table = tables->pdata[i];
        for (unsigned j = 0; j < table->foreign_keys->len; j++) {
            g_autoptr(GString) sql = g_string_new(NULL);
            odbc_append_on(sql, odbc, "ALTER TABLE @ DROP CONSTRAINT ", table);
            odbc_append_name(sql, odbc, ((ForeignKey *)table->foreign_keys->pdata[j])->name);
            if (!odbc_execute(odbc, sql->str, NULL, error))
                return error_context(error, "cannot drop %s", table->label);
        }
    }
    return execute_on_each(odbc, odbc->dialect->drop ?: "DROP TABLE @", tables, "cannot drop",
                           error);
}

bool odbc_clear(Connection *connection, const GPtrArray *tables, GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    g_autofree char *format = g_strdup_printf("DELETE FROM %s@", odbc->dialect->only ?: "");
    return execute_on_each(odbc, format, tables, "cannot empty", error);
}

static bool analyze(Connection *connection, const Table *table, GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    return !odbc->dialect->analyze || odbc_execute_on(odbc, odbc->dialect->analyze, table, error);
}

static bool has_foreign_keys(const Table *table)
{
    for (unsigned i = 0; i < table->column_count; i++)
        if (table->columns[i].referenced)
            return true;
    return table->foreign_keys->len > 0;
}

static void check_kept(const OdbcConnection *odbc, const Intent *intent, const GPtrArray *list,
                       const Table *table, Report *report)
{
    if (!intent->fires_triggers && odbc_table_flag(list, table, TABLE_TRIGGERS))
        problem_fix(
            report_problem(report, "lockstep's writes would fire the triggers on %s", table->label),
            "drop or disable them until lockstep has finished");
    if (odbc_table_flag(list, table, TABLE_UNSAFE))
        problem_fix(
            report_problem(report, "table %s on the target has no transactions", table->label),
            "give it a storage engine that has them, or use --if-exists replace");
    if (odbc->base.bypasses_triggers || intent->fires_triggers || !has_foreign_keys(table))
        return;
    if (intent->pipeline)
        problem_fix(report_problem(report, "lockstep cannot bypass the foreign keys from or to %s",
                                   table->label),
                    "drop them until lockstep has finished");
    else
        strings_add(report->notes,
                    "the target checks the foreign keys from or to %s, and lockstep does not load "
                    "parents first",
                    table->label);
}

/* A column of the same name would hide the row's address. */
static bool reaches_one_row(const OdbcDialect *dialect, const Table *table)
{
    for (unsigned i = 0; dialect->one_row && i < table->column_count; i++)
        if (lexeme_is(lexeme_first(dialect->one_row, SYNTAX_POSTGRES), table->columns[i].name))
            return false;
    return dialect->one_row != NULL;
}

static void check_route(const OdbcConnection *odbc, const Intent *intent, const Route *route,
                        Report *report)
{
    const char *label = route->whole->label;
    if (odbc_name_is_own(route->target_name))
        problem_fix(report_problem(report,
                                   "%s cannot be named %s: names that begin with " ODBC_OWN_PREFIX
                                   " are reserved",
                                   label, route->target_name),
                    "give it another name with --rename '%s=NAME'", label);
    if (!route->source->column_count)
        problem_fix(report_problem(report, "%s has no columns to store", label),
                    "leave it out with --exclude-table");
    else if (intent->pipeline && !route->source->key_count &&
             !reaches_one_row(odbc->dialect, route->source))
        problem_fix(
            report_problem(report,
                           "%s has no key, so lockstep cannot tell its rows apart on this target",
                           label),
            "give it a primary key, or leave it out with --exclude-table");
}

bool odbc_check_target(Connection *connection, const Intent *intent, Report *report, GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    g_autoptr(GPtrArray) list = odbc_list_tables(odbc, error);
    if (!list)
        return false;
    if (odbc_info_short(odbc, SQL_TXN_CAPABLE) == SQL_TC_NONE)
        problem_fix(report_problem(report, "%s has no transactions", connection->version),
                    "run `lockstep export --format csv`, and load the files with its own tools");
    if (!odbc->dialect->types)
        strings_add(report->notes,
                    "lockstep knows %s only by what its driver says: any triggers there will fire, "
                    "and only `lockstep verify` shows that it kept each value",
                    connection->version);
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const Route *route = intent->routes->pdata[i];
        if (!route->source)
            continue;
        check_route(odbc, intent, route, report);
        if (intent->with_data && route->existing && !(route->create && intent->first))
            check_kept(odbc, intent, list, route->existing, report);
    }
    return true;
}

const TargetOps odbc_target_ops = {
    .check = odbc_check_target,
    .accepts = odbc_accepts,
    .value_check = odbc_value_check,
    .clear = odbc_clear,
    .load_begin = odbc_load_begin,
    .load_end = odbc_load_end,
    .analyze = analyze,
    .apply = odbc_apply,
    .find = odbc_find,
    .diagnose = odbc_diagnose,
};
