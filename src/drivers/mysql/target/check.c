/* Preflight on a target. Nothing here changes anything. */
#include "drivers/mysql/target/target.h"
#include "model/convert.h"

enum {
    LARGEST_PACKET = 1 << 30,
    NAMES_SHOWN = 10,
    MICROSECOND_DIGITS = 6,
};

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
                         const char *account, Report *report)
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
    const char *at = strrchr(account, '@');
    g_autofree char *user = g_strndup(account, at ? (size_t)(at - account) : strlen(account));
    if (missing->len)
        problem_fix(report_problem(report, "account %s lacks %s on the target's database", account,
                                   missing->str),
                    "GRANT %s ON %s.* TO %s@%s;", missing->str, my_quote_name(my->database),
                    my_quote_name(user), my_quote_name(at ? at + 1 : "%"));
}

/* read_only does not bind an administrator, and is a way to keep others off a target. */
static bool check_server(MyConnection *my, const Intent *intent, Report *report, GError **error)
{
    g_autoptr(GHashTable) rights = my_rights_read(my, error);
    g_autoptr(MYSQL_RES) result =
        rights ? my_select(my, error,
                           "SELECT CURRENT_USER(), @@read_only, @@innodb_read_only"
                           " /*!80000 OR @@super_read_only */")
               : NULL;
    if (!result)
        return false;
    MYSQL_ROW row = mysql_fetch_row(result);
    bool exempt = my->mariadb ? my_rights_have(rights, "READ_ONLY ADMIN ON *.*")
                              : my_rights_have(rights, "SUPER") ||
                                    my_rights_have(rights, "CONNECTION_ADMIN ON *.*");
    if (is_on(row[2]) || (is_on(row[1]) && !exempt))
        problem_fix(report_problem(report, "the target is read-only"),
                    "connect to a primary, or run SET GLOBAL read_only = 0;");
    check_rights(my, intent, rights, row[0], report);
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

static bool check_keyless(MyConnection *my, const Intent *intent, Report *report, GError **error)
{
    g_autoptr(GPtrArray) keyless = strings_new();
    for (unsigned i = 0; intent->with_schema && i < intent->routes->len; i++) {
        const Route *route = intent->routes->pdata[i];
        g_autoptr(GPtrArray) key = convert_primary_key(route->selected, NULL);
        if (route->create && !key->len && !route->whole->key_count)
            strings_add(keyless, "%s", route->whole->label);
    }
    if (!keyless->len)
        return true;
    g_autoptr(MYSQL_RES) result = my_select(
        my, error,
        "SELECT (0 /*M! OR @@innodb_force_primary_key */ /*!80013 OR @@sql_require_primary_key */)"
        " /*!80030 AND NOT @@sql_generate_invisible_primary_key */");
    g_autofree char *names = strings_summary(keyless, NAMES_SHOWN);
    if (result && my_number(mysql_fetch_row(result)[0]))
        problem_fix(
            report_problem(report, "the target makes no table without a primary key: %s", names),
            "SET GLOBAL %s = OFF; or give each one a key on the source",
            my->mariadb ? "innodb_force_primary_key" : "sql_require_primary_key");
    return result != NULL;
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
    if (unbounded && my->max_packet < LARGEST_PACKET)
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
    return check_server(my, intent, report, error) && check_keyless(my, intent, report, error) &&
           (!g_hash_table_size(kept) || check_hazards(my, intent, kept, report, error)) &&
           (!intent->pipeline || my_check_durability(my, report, error)) &&
           my_check_schema_rights(my, intent, report, error);
}

#define OTHER_KIND "it is of another kind"
#define ROUNDS "it would round values"

/* A text that is no label may still be taken for one: by its number, or under the collation. */
static const char *accepts_labels(const Column *source, const Column *target)
{
    bool set = my_type_is(target, "set");
    if (!source->labels || set != my_type_is(source, "set"))
        return "it would take some values for other labels";
    const char *const *place = target->labels;
    for (const char *const *label = source->labels; *label; label++) {
        place = set ? place : target->labels;
        while (*place && strcmp(*place, *label) != 0)
            place++;
        if (!*place)
            return set ? "it lacks some of the members, or has them in another order"
                       : "it lacks some of the labels";
    }
    return NULL;
}

static const char *accepts_as_text(const Column *source, const Column *target)
{
    if (!kind_is_text(source->kind))
        return OTHER_KIND;
    if (target->labels)
        return accepts_labels(source, target);
    if (!my_type_is(target, "char") || source->kind != KIND_TEXT)
        return NULL;
    if (source->padded)
        return source->size == target->size ? NULL : "it would change the padding of values";
    return my_type_is(source, "char") ? NULL : "it would trim trailing spaces";
}

static const char *accepts_as_bytes(const Column *source, const Column *target)
{
    if (source->kind != KIND_BYTES && source->kind != KIND_TEXT)
        return OTHER_KIND;
    bool same_width = my_type_is(source, "binary") && source->size == target->size;
    return my_type_is(target, "binary") && !same_width ? "it would pad values" : NULL;
}

static const char *accepts_as_number(const Column *source, const Column *target)
{
    bool whole = source->kind == KIND_INTEGER || source->kind == KIND_BOOLEAN;
    if (my_type_is(target, "year"))
        return my_type_is(source, "year") ? NULL : "it would take small numbers for recent years";
    if (!whole && source->kind != KIND_DECIMAL)
        return OTHER_KIND;
    return MAX(target->scale, 0) == (whole ? 0 : source->scale)
               ? NULL
               : "it would round values or change their scale";
}

static const char *accepts_as_time(const Column *source, const Column *target)
{
    bool of_day = source->kind == KIND_TIME || source->kind == KIND_INTERVAL;
    bool dated = source->kind == KIND_TIMESTAMP || source->kind == KIND_INSTANT;
    if (target->kind == KIND_INTERVAL ? !of_day : !dated)
        return OTHER_KIND;
    return target->scale < (source->scale < 0 ? MICROSECOND_DIGITS : source->scale) ? ROUNDS : NULL;
}

const char *my_accepts(const Column *source, const Column *target)
{
    switch (target->kind) {
    case KIND_TEXT:
    case KIND_ENUM:
        return accepts_as_text(source, target);
    case KIND_BYTES:
        return accepts_as_bytes(source, target);
    case KIND_INTEGER:
    case KIND_DECIMAL:
        return accepts_as_number(source, target);
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
    case KIND_INTERVAL:
        return accepts_as_time(source, target);
    case KIND_FLOAT: {
        bool has_decimals = strchr(target->type, '(') && strcmp(source->type, target->type) != 0;
        return source->kind != KIND_FLOAT                    ? OTHER_KIND
               : target->size < source->size || has_decimals ? ROUNDS
                                                             : NULL;
    }
    case KIND_JSON:
        /* MariaDB's is text. MySQL's keeps only what MySQL has rewritten already. */
        if (!my_type_is(target, "json"))
            return kind_is_text(source->kind) ? NULL : OTHER_KIND;
        return my_type_is(source, "json") && !source->native.id ? NULL : "it would rewrite values";
    case KIND_NATIVE:
        return my_type_is(source, target->native.base) ? NULL : "it is of another type";
    default:
        return source->kind == target->kind ? NULL : OTHER_KIND;
    }
}
