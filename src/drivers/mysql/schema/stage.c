/* Staged tables on MySQL. One RENAME TABLE swaps them all. Views and grants go by name, but foreign
 * keys and triggers leave with the old table, and each statement that brings one back commits by
 * itself. So those statements go into a journal first, which counts once the rename has happened.
 */
#include <mysqld_error.h>

#include "base/log.h"
#include "drivers/mysql/catalog/catalog.h"
#include "drivers/mysql/schema/schema.h"
#include "drivers/mysql/sql_text.h"
#include "drivers/stage.h"

#define JOURNAL "%s_journal"

static Arrival place(const char *area, const Route *route)
{
    g_autofree char *name = g_strdup_printf("%s_%u", area, route->number);
    return (Arrival){route, NULL, intern(name)};
}

static char *redirect(const Step *step, const Arrival *arrival)
{
    if (!arrival)
        return g_strdup(step->sql);
    g_autofree char *words =
        g_strconcat("TABLE ", my_quote_name(arrival->route->target_name), NULL);
    GString *sql = g_string_new(NULL);
    const char *rest = step->sql;
    for (const char *at; (at = my_find_words(rest, words)); rest = at + strlen(words))
        g_string_append_printf(sql, "%.*sTABLE %s", (int)(at - rest), rest, arrival->name);
    return g_string_free(g_string_append(sql, rest), FALSE);
}

/* On MySQL a check's name is the database's, and only copying the table could rename one. The old
 * table is no longer written, and does without. */
static bool prepare(Connection *target, const Arrival *arrival G_GNUC_UNUSED, const Table *old,
                    GError **error)
{
    MyConnection *my = my_of(target);
    if (!old || my->mariadb || !old->checks->len)
        return true;
    g_autoptr(GString) drops = g_string_new(NULL);
    for (unsigned i = 0; i < old->checks->len; i++) {
        const Check *check = old->checks->pdata[i];
        g_string_append_printf(drops, "%s DROP CHECK %s", i ? "," : "", my_quote_name(check->name));
        log_info(
            "note: check %s of table %s comes back after the load only if the source has it: %s",
            check->name, old->name, check->text);
    }
    g_autoptr(MyConnection) beside = my_connect_beside(my, error);
    return beside && (my_run(beside, error, "SET lock_wait_timeout = 1; ALTER TABLE %s%s",
                             my_quote_name(old->name), drops->str) ||
                      error_context(error, "cannot free the names of the checks of %s", old->name));
}

static bool empty(Connection *target, const Table *table, GError **error)
{
    return my_run(my_of(target), error, "DELETE FROM %s", my_quote_name(table->name));
}

/* An account without PROCESS cannot look. */
static bool readers(Connection *target, GPtrArray *names, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(MYSQL_RES) result =
        my_select(my_of(target), &cause,
                  "SELECT p.id, trx_started FROM information_schema.innodb_trx"
                  " JOIN information_schema.processlist p ON p.id = trx_mysql_thread_id"
                  " WHERE p.db = DATABASE() AND trx_isolation_level = 'REPEATABLE READ'");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));)
        strings_add(names, "that of connection %s, from %s", row[0], row[1]);
    return result || error_is(cause, ERROR_FAILED) || error_pass(error, &cause);
}

static void note(Script *journal, const char *label, const char *format, ...) G_GNUC_PRINTF(3, 4);
static void note(Script *journal, const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *sql = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    script_add(journal, PHASE_TRIGGERS, NULL, label, sql);
}

static const Departure *find_departure(const Swap *swap, const char *name)
{
    for (unsigned i = 0; i < swap->departures->len; i++)
        if (g_str_equal(g_array_index(swap->departures, Departure, i).table->name, name))
            return &g_array_index(swap->departures, Departure, i);
    return NULL;
}

/* NULL if it is dropped. */
static const char *later_name(const Departure *old)
{
    return old->aside ?: old->kept;
}

/* A row is the child's database and name, the key's name and the parent's. */
static bool note_foreign_key(MyConnection *my, const Swap *swap, MYSQL_ROW row, Script *before,
                             Script *after, GError **error)
{
    const Departure *child =
        g_str_equal(row[0], my->database) ? find_departure(swap, row[1]) : NULL;
    const Departure *parent = row[3] ? find_departure(swap, row[3]) : NULL;
    if (child ? !later_name(child) : !parent)
        return true;
    g_autofree char *table = g_strdup_printf("%s.%s", my_quote_name(row[0]),
                                             my_quote_name(child ? later_name(child) : row[1]));
    note(before, "", "ALTER TABLE %s DROP FOREIGN KEY %s", table, my_quote_name(row[2]));
    /* A name that the server gave changes with the table's. */
    if (child && g_str_has_prefix(row[2], spell("%s_ibfk_", row[1])))
        note(before, "", "ALTER TABLE %s DROP FOREIGN KEY %s", table,
             my_quote_name(spell("%s%s", later_name(child), row[2] + strlen(row[1]))));
    if (child)
        return true;
    g_autoptr(MYSQL_RES) result = my_select(my, error, "SHOW CREATE TABLE %s", table);
    if (!result)
        return false;
    g_auto(MyDefinition) definition = {0};
    my_definition_parse(&definition, mysql_fetch_row(result)[1]);
    const char *item = my_definition_find(&definition, "CONSTRAINT ", my_quote_name(row[2]));
    const char *references = item ? my_find_words(item, "REFERENCES ") : NULL;
    g_autofree char *label = g_strdup_printf("foreign key %s of table %s", row[2], row[1]);
    if (references)
        note(after, label, "ALTER TABLE %s ADD %.*sREFERENCES %s.%s %s", table,
             (int)(references - item), item, my_quote_name(my->database),
             my_quote_name(parent->heir->target_name), my_find_words(references, "("));
    return true;
}

static bool note_foreign_keys(MyConnection *my, const Swap *swap, Script *before, Script *after,
                              GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(
        my, error,
        "SELECT DISTINCT table_schema, table_name, constraint_name,"
        " IF(referenced_table_schema = DATABASE(), referenced_table_name, NULL)"
        " FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL"
        " AND DATABASE() IN (table_schema, referenced_table_schema)");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));)
        if (!note_foreign_key(my, swap, row, before, after, error))
            return false;
    return result != NULL;
}

static bool note_triggers(MyConnection *my, const Swap *swap, Script *after, GError **error)
{
    g_autoptr(MYSQL_RES) result =
        my_select(my, error,
                  "SELECT event_object_table, trigger_name FROM information_schema.triggers"
                  " WHERE event_object_schema = DATABASE() ORDER BY action_order");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));) {
        const Departure *old = find_departure(swap, row[0]);
        if (!old || old->aside)
            continue;
        g_autofree char *sql = my_trigger_step(my, row[1], old->heir->target_name, error);
        if (!sql)
            return false;
        g_autofree char *label = g_strconcat("trigger ", row[1], NULL);
        if (old->kept)
            note(after, label, "DROP TRIGGER IF EXISTS %s", my_quote_name(row[1]));
        note(after, label, "%s", sql);
    }
    return result != NULL;
}

static void append_entries(GString *sql, const GPtrArray *steps)
{
    for (unsigned i = 0; i < steps->len; i++) {
        const Step *step = steps->pdata[i];
        g_autofree char *label = my_quote_literal(step->label), *text = my_quote_literal(step->sql);
        g_string_append_printf(sql, ", (NULL, %d, %s, %s)", (int)step->phase, label, text);
    }
}

static bool has_table(MyConnection *my, const char *name, bool *has, GError **error)
{
    return my->base.driver->sql->has_own_table(&my->base, name + strlen(MY_OWN_PREFIX), has, error);
}

/* In a session of its own, so that the caller's transaction stays open. The journal's first row
 * names a table that is there until the rename. */
static bool swap(Connection *target, const Swap *swap, GPtrArray *not_carried G_GNUC_UNUSED,
                 GError **error)
{
    g_autoptr(MyConnection) my = my_connect_beside(my_of(target), error);
    g_autoptr(Script) before = script_new(), after = script_new();
    if (!my || (swap->departures->len && (!note_foreign_keys(my, swap, before, after, error) ||
                                          !note_triggers(my, swap, after, error))))
        return false;
    g_autoptr(GString) renames = g_string_new(NULL), entries = g_string_new(NULL);
    for (unsigned i = 0; i < swap->departures->len; i++) {
        const Departure *old = &g_array_index(swap->departures, Departure, i);
        g_autofree char *bin = g_strdup_printf("%s_old_%u", swap->area, i);
        g_string_append_printf(renames, ", %s TO %s", my_quote_name(old->table->name),
                               my_quote_name(later_name(old) ?: bin));
        if (!later_name(old))
            note(before, bin, "DROP TABLE IF EXISTS %s", bin);
    }
    const char *witness = "";
    for (unsigned i = 0; i < swap->arrivals->len; i++) {
        const Arrival *arrival = &g_array_index(swap->arrivals, Arrival, i);
        g_string_append_printf(renames, ", %s TO %s", witness = arrival->name,
                               my_quote_name(arrival->route->target_name));
    }
    append_entries(entries, before->steps);
    append_entries(entries, swap->steps);
    append_entries(entries, after->steps);
    return my_run(my, error,
                  "DROP TABLE IF EXISTS " JOURNAL "; CREATE TABLE " JOURNAL
                  " (id int AUTO_INCREMENT PRIMARY KEY, phase int, label longblob, statement"
                  " longblob) ENGINE = InnoDB; BEGIN; INSERT INTO " JOURNAL
                  " VALUES (NULL, -1, '%s', '')%s",
                  swap->area, swap->area, swap->area, witness, entries->str) &&
           my_commit(&my->base, COMMIT_DURABLE, error) &&
           (!renames->len ||
            my_run(my, error, "SET lock_wait_timeout = 1; RENAME TABLE %s", renames->str + 2));
}

/* An entry may come twice, and one without a label may well fail. */
static bool replay(MyConnection *my, MYSQL_ROW row, GPtrArray *not_carried, GError **error)
{
    g_autoptr(Script) script = script_new();
    const Step *step = script_add(script, (Phase)my_number(row[1]), NULL, row[2], row[3]);
    g_autoptr(GError) cause = NULL;
    if (my_schema_run(&my->base, &step, 1, not_carried, &cause))
        return my_run(my, error, "COMMIT");
    if (error_is(cause, ERROR_RETRY) || error_is(cause, ERROR_STOPPED))
        return error_pass(error, &cause);
    bool repeated = MY_ERROR_IN(cause, ER_DUP_CONSTRAINT_NAME, ER_DUP_KEY, ER_TRG_ALREADY_EXISTS) ||
                    strstr(cause->message, "errno: 121");
    if (*row[2] && !repeated)
        strings_add(not_carried, "%.*s: %s", (int)strcspn(cause->message, "\n"), cause->message,
                    row[3]);
    return true;
}

static bool settle(Connection *target, const char *area, GPtrArray *not_carried, GError **error)
{
    g_autofree char *journal = g_strdup_printf(JOURNAL, area);
    bool has, undone = false;
    if (!has_table(my_of(target), journal, &has, error))
        return false;
    if (!has)
        return true;
    g_autoptr(MyConnection) my = my_connect_beside(my_of(target), error);
    g_autoptr(MYSQL_RES) result =
        my && my_run(my, error, "SET lock_wait_timeout = 1")
            ? my_select(my, error, "SELECT * FROM %s ORDER BY id", journal)
            : NULL;
    MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
    if (!result || (row && *row[2] && !has_table(my, row[2], &undone, error)))
        return false;
    while (!undone && (row = mysql_fetch_row(result)))
        if (!replay(my, row, not_carried, error) ||
            !my_run(my, error, "DELETE FROM %s WHERE id = %s", journal, row[0]))
            return false;
    return my_run(my, error, "DROP TABLE %s", journal);
}

const StageOps my_stage_ops = {
    .place = place,
    .redirect = redirect,
    .prepare = prepare,
    .empty = empty,
    .readers = readers,
    .swap = swap,
    .settle = settle,
};
