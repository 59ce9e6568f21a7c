/* Preflight on a target. Nothing here changes anything. */
#include "drivers/mysql/session/rights.h"
#include "drivers/mysql/target/target.h"

static bool is_on(const char *setting)
{
    return strcmp(setting, "0") != 0 && strcmp(setting, "OFF") != 0;
}

/* Its table is on the target now, and will get rows. */
static bool is_kept(const Intent *intent, const Route *route)
{
    return route->existing && !route->structure_only && intent->with_data &&
           !(route->create && intent->clears);
}

/* What a right may be needed for. */
enum {
    FOR_LOAD = 1,
    FOR_FOLLOW = 2,
    FOR_CLEAR = 4,
    FOR_CREATE = 8,
    FOR_REPLACE = 16,
    FOR_KEEP = 32,
    FOR_LEDGER = 64,
};

static bool lacks(const Intent *intent, GHashTable *rights, const char *right, unsigned purposes)
{
    static const char *const own_tables[] = {MY_OWN_PREFIX "pipelines", MY_OWN_PREFIX "tables",
                                             MY_OWN_PREFIX "steps"};
    for (size_t i = 0; intent->pipeline && purposes & FOR_LEDGER && i < G_N_ELEMENTS(own_tables);
         i++)
        if (!my_rights_have_on(rights, right, own_tables[i]))
            return true;
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const Route *route = intent->routes->pdata[i];
        unsigned uses = (intent->with_data ? FOR_LOAD : 0) | (intent->pipeline ? FOR_FOLLOW : 0) |
                        (intent->clears ? FOR_CLEAR : 0) | (route->create ? FOR_CREATE : 0) |
                        (route->create && intent->clears ? FOR_REPLACE : 0) |
                        (is_kept(intent, route) && !route->create ? FOR_KEEP : 0);
        if (uses & purposes && !my_rights_have_on(rights, right, route->target_name))
            return true;
    }
    return false;
}

static void check_rights(const MyConnection *my, const Intent *intent, GHashTable *rights,
                         Report *report)
{
    const struct {
        const char *name;
        unsigned purposes;
    } wanted[] = {
        {"SELECT", FOR_LOAD | FOR_LEDGER},
        {"INSERT", FOR_LOAD | FOR_LEDGER},
        {"UPDATE", FOR_FOLLOW | FOR_LEDGER},
        {"DELETE", FOR_FOLLOW | FOR_CLEAR | FOR_LEDGER},
        {"CREATE", FOR_CREATE | FOR_LEDGER},
        {"DROP", FOR_REPLACE | FOR_LEDGER},
        {"ALTER", FOR_CREATE},
        {"INDEX", FOR_CREATE},
        {"REFERENCES", my->mariadb ? 0 : FOR_CREATE},
        {"TRIGGER", FOR_KEEP}, /* without it, a table's triggers cannot be seen */
    };
    g_autoptr(GString) missing = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++)
        if (lacks(intent, rights, wanted[i].name, wanted[i].purposes))
            g_string_append_printf(missing, "%s%s", missing->len ? ", " : "", wanted[i].name);
    if (missing->len)
        problem_fix(report_problem(report, "account %s lacks %s on the target's database",
                                   my->account, missing->str),
                    "%s;", my_rights_grant(my, missing->str, false));
    if (intent->pipeline && !my->syncs_commits &&
        !(my_rights_have(rights, "CREATE") && my_rights_have(rights, "DROP")))
        strings_add(report->notes,
                    "a crash of the target may lose commits that lockstep took for safe: grant "
                    "CREATE and DROP on its database, or set innodb_flush_log_at_trx_commit and "
                    "sync_binlog to 1");
}

/* read_only does not bind an administrator, and is a way to keep others off a target. */
static bool check_server(MyConnection *my, const Intent *intent, Report *report, GError **error)
{
    g_autoptr(GHashTable) rights = my_rights_read(my, error);
    g_autoptr(MYSQL_RES) result = rights ? my_select(my, error,
                                                     "SELECT @@read_only, @@innodb_read_only"
                                                     " /*!80000 OR @@super_read_only */")
                                         : NULL;
    if (!result)
        return false;
    MYSQL_ROW row = mysql_fetch_row(result);
    bool exempt = my->mariadb ? my_rights_have(rights, "READ_ONLY ADMIN ON *.*")
                              : my_rights_have(rights, "SUPER") ||
                                    my_rights_have(rights, "CONNECTION_ADMIN ON *.*");
    if (is_on(row[1]) || (is_on(row[0]) && !exempt))
        problem_fix(report_problem(report, "the target is read-only"),
                    "connect to a primary, or run SET GLOBAL read_only = 0;");
    check_rights(my, intent, rights, report);
    return true;
}

/* Rows of a table's name, and either an engine without transactions or a trigger. */
static const char HAZARDS[] =
    "SELECT t.table_name, t.engine, NULL FROM information_schema.tables t"
    " JOIN information_schema.engines e ON e.engine = t.engine"
    " WHERE t.table_schema = DATABASE() AND e.transactions <> 'YES'"
    " UNION ALL SELECT event_object_table, NULL, trigger_name FROM information_schema.triggers"
    " WHERE event_object_schema = DATABASE()";

static bool check_hazards(MyConnection *my, const Intent *intent, GHashTable *kept, Report *report,
                          GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(my, error, "%s", HAZARDS);
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));) {
        if (!g_hash_table_contains(kept, row[0]) ||
            (row[2] && (intent->parks_triggers || intent->fires_triggers)))
            continue;
        if (row[1])
            problem_fix(report_problem(report,
                                       "table %s on the target uses the %s engine, which has no "
                                       "transactions",
                                       row[0], row[1]),
                        "ALTER TABLE %s ENGINE = InnoDB;", my_quote_name(row[0]));
        else
            problem_fix(report_problem(report,
                                       "table %s on the target has trigger %s, which would fire "
                                       "again for every copied row",
                                       row[0], row[2]),
                        "DROP TRIGGER %s; and create it again when the migration ends",
                        my_quote_name(row[2]));
    }
    return result != NULL;
}

static bool is_binary_collation(const Column *column)
{
    return column->collation && g_str_has_suffix(column->collation, "_bin");
}

/* Two collations that both ignore case may still differ, but then a duplicate key says so. */
static bool is_coarser(const Column *source, const Column *target)
{
    if (!target->compares_loosely || (source->kind != KIND_TEXT && source->kind != KIND_NATIVE))
        return false;
    if (is_binary_collation(target))
        return !source->compares_loosely && !source->padded && !my_type_is(source, "char");
    return !source->compares_loosely || is_binary_collation(source);
}

static void check_key(const MyConnection *my, const Route *route, Report *report)
{
    const Table *source = route->source, *existing = route->existing;
    for (unsigned i = 0; i < source->key_count; i++) {
        const Column *from = &source->columns[source->key[i]];
        int position = table_find_column(existing, from->name);
        const Column *to = position < 0 ? NULL : &existing->columns[position];
        if (to && is_coarser(from, to))
            problem_fix(report_problem(report,
                                       "key column %s.%s on the target has collation %s, which "
                                       "takes different keys of the source for equal",
                                       existing->label, to->name, to->collation),
                        "ALTER TABLE %s MODIFY %s %s COLLATE %s NOT NULL;",
                        my_quote_name(existing->name), my_quote_name(to->name), to->type,
                        my->mariadb ? "utf8mb4_nopad_bin" : "utf8mb4_0900_bin");
    }
}

static void note_packet_limit(const MyConnection *my, const Intent *intent, Report *report)
{
    bool unbounded = false;
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const Table *table = ((const Route *)intent->routes->pdata[i])->source;
        for (unsigned j = 0; table && j < table->column_count; j++) {
            const Column *column = &table->columns[j];
            unbounded |= !column->size && (column->kind == KIND_TEXT ||
                                           column->kind == KIND_BYTES || column->kind == KIND_JSON);
        }
    }
    if (unbounded && my->max_packet < MY_LARGEST_PACKET)
        strings_add(report->notes,
                    "the target takes no value larger than its max_allowed_packet, %zu MB",
                    my->max_packet >> 20);
}

bool my_check_target(Connection *connection, const Intent *intent, Report *report, GError **error)
{
    MyConnection *my = my_of(connection);
    g_autoptr(GHashTable) kept = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const Route *route = intent->routes->pdata[i];
        if (!is_kept(intent, route))
            continue;
        g_hash_table_add(kept, (char *)route->existing->name);
        if (!route->create)
            check_key(my, route, report);
    }
    if (intent->with_data)
        note_packet_limit(my, intent, report);
    return check_server(my, intent, report, error) &&
           (!g_hash_table_size(kept) || check_hazards(my, intent, kept, report, error)) &&
           my_check_schema(my, intent, report, error);
}
