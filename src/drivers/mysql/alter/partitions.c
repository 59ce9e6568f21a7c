/* A table that is partitioned by ranges or lists refuses the rows that none of them takes. */
#include <mysqld_error.h>

#include "base/log.h"
#include "drivers/mysql/alter/alter.h"

enum {
    FIELD_NAME,
    FIELD_METHOD,
    FIELD_BOUND,
};

static MYSQL_RES *read_partitions(Connection *connection, const char *table, GError **error)
{
    g_autofree char *name = my_quote_literal(table);
    return my_select(my_of(connection), error,
                     "SELECT DISTINCT partition_name, partition_method, partition_description,"
                     " partition_ordinal_position FROM information_schema.partitions"
                     " WHERE table_schema = DATABASE() AND table_name = %s"
                     " AND partition_method REGEXP '^(RANGE|LIST)' ORDER BY 4",
                     name);
}

static bool takes_the_rest(const char *bound)
{
    return !bound || g_str_has_prefix(bound, "MAXVALUE") || g_str_equal(bound, "DEFAULT");
}

static bool add_partition(Connection *target, const char *table, MYSQL_ROW row, GHashTable *names,
                          GError **error)
{
    g_autoptr(GString) name = g_string_new(row[FIELD_NAME]);
    for (unsigned n = 2; g_hash_table_contains(names, name->str); n++)
        g_string_printf(name, "%s_%u", row[FIELD_NAME], n);
    const char *bound = row[FIELD_BOUND];
    bool range = g_str_has_prefix(row[FIELD_METHOD], "RANGE");
    g_autofree char *values =
        !range && takes_the_rest(bound)
            ? g_strdup("DEFAULT")
            : g_strdup_printf("VALUES %s (%s)", range ? "LESS THAN" : "IN", bound);
    g_autoptr(GError) cause = NULL;
    if (my_run(my_of(target), &cause, "ALTER TABLE %s ADD PARTITION (PARTITION %s %s)",
               my_quote_name(table), my_quote_name(name->str), values))
        log_info("%s: added partition %s", table, name->str);
    else if (!error_is(cause, ERROR_FAILED) && !error_is(cause, ERROR_REJECTED))
        return error_pass(error, &cause);
    else if (!my_error_is(cause, ER_RANGE_NOT_INCREASING_ERROR)) /* an old range was split */
        log_warning("not carried: partition %s of %s: %s", name->str, table, cause->message);
    return true;
}

bool my_widen_table(Connection *source, Connection *target, const Route *route, GError **error)
{
    g_autoptr(MYSQL_RES) had = read_partitions(target, route->target_name, error);
    if (!had || !mysql_num_rows(had))
        return had != NULL;
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal),
                          bounds = g_hash_table_new(g_str_hash, g_str_equal);
    for (MYSQL_ROW row; (row = mysql_fetch_row(had));) {
        if (takes_the_rest(row[FIELD_BOUND]))
            return true;
        g_hash_table_add(names, row[FIELD_NAME]);
        g_hash_table_add(bounds, row[FIELD_BOUND]);
    }
    g_autoptr(MYSQL_RES) wanted = read_partitions(source, route->whole->name, error);
    for (MYSQL_ROW row; wanted && (row = mysql_fetch_row(wanted));)
        if (!g_hash_table_contains(bounds, row[FIELD_BOUND] ?: "") &&
            !add_partition(target, route->target_name, row, names, error))
            return false;
    return wanted != NULL;
}
