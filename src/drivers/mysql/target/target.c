/* MySQL and MariaDB as a target: its function table, and the smaller operations. */
#include "drivers/mysql/target/target.h"

#define LARGE_TABLE "10000" /* rows */

/* Notes are how the server tells of rounding. Long lists of keys are to be looked up one by one in
 * an index, and not given up on or turned into a join. */
static const char SETTINGS[] =
    "SET sql_notes = 1 /*!80000 , range_optimizer_max_mem_size = 0 */"
    " /*M!100600 , in_predicate_conversion_threshold = 0, max_error_count = 65535 */";

MyTarget *my_target_of(Connection *connection, GError **error)
{
    MyConnection *my = my_of(connection);
    if (my->target || !my_run(my, error, "%s", SETTINGS))
        return my->target;
    my->target = g_new0(MyTarget, 1);
    my->target->my = my;
    my->target->layouts = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)my_layout_free);
    my_packets_init(my->target);
    return my->target;
}

void my_target_free(MyTarget *target)
{
    my_packets_clear(target);
    g_hash_table_unref(target->layouts);
    g_free(target);
}

bool my_require_rollback(MyConnection *my, const Table *table, GError **error)
{
    g_autofree char *name = my_quote_literal(table->name);
    g_autoptr(MYSQL_RES) result =
        my_select(my, error,
                  "SELECT engine FROM information_schema.tables JOIN information_schema.engines"
                  " USING (engine) WHERE table_schema = DATABASE() AND table_name = %s"
                  " AND transactions <> 'YES'",
                  name);
    MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
    if (!row)
        return result != NULL;
    error_set(error, ERROR_FAILED, "table %s uses the %s engine, which has no transactions",
              table->name, row[0]);
    return error_hint(error, "ALTER TABLE %s ENGINE = InnoDB;", my_quote_name(table->name));
}

/* TRUNCATE commits what came before it, so it is kept for tables where DELETE would be slow. It
 * takes a right that DELETE does not, and some tables refuse it. */
static bool clear_table(MyConnection *my, const Table *table, GError **error)
{
    const char *name = my_quote_name(table->name);
    if (my->mode == OPEN_CLIENT)
        return my_require_rollback(my, table, error) && my_run(my, error, "DELETE FROM %s", name);
    g_autoptr(MYSQL_RES) large =
        my_select(my, error, "SELECT 1 FROM %s LIMIT 1 OFFSET " LARGE_TABLE, name);
    if (!large)
        return false;
    if (mysql_num_rows(large)) {
        g_autoptr(GError) cause = NULL;
        if (!my_run(my, &cause, "COMMIT; TRUNCATE TABLE %s", name) &&
            !error_is(cause, ERROR_FAILED))
            return error_pass(error, &cause);
        if (!my_run(my, error, "BEGIN"))
            return false;
    }
    return my_run(my, error, "DELETE FROM %s", name);
}

static bool clear(Connection *connection, const GPtrArray *tables, GError **error)
{
    for (unsigned i = 0; i < tables->len; i++)
        if (!clear_table(my_of(connection), tables->pdata[i], error))
            return false;
    return true;
}

static bool analyze(Connection *connection, const Table *table, GError **error)
{
    return my_run(my_of(connection), error, "ANALYZE TABLE %s", my_quote_name(table->name));
}

static bool find(Connection *connection, const Table *table, const Value *match, RowSink *sink,
                 GError **error)
{
    MyTarget *target = my_target_of(connection, error);
    if (!target)
        return false;
    g_autoptr(GString) condition = g_string_new(NULL);
    my_append_match(condition, my_layout(target, table), match, true);
    return my_read_where(target->my, table, condition->str, sink, error);
}

const TargetOps my_target_ops = {
    .check = my_check_target,
    .accepts = my_accepts,
    .value_check = my_value_check,
    .clear = clear,
    .load_begin = my_load_begin,
    .load_end = my_load_end,
    .analyze = analyze,
    .apply = my_apply,
    .find = find,
    .diagnose = my_diagnose,
};
