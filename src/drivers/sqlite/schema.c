/* Running a script, and other statements on whole tables. A script is made without a look at the
 * file, so clashes with what is there already are settled here. */
#include "drivers/sqlite/parts.h"

/* No row, or the type and SQL of what has that name. */
static GPtrArray *find_object(SqliteConnection *sqlite, const char *name, GError **error)
{
    const char *sql = "SELECT type, sql || ';' FROM sqlite_schema"
                      " WHERE name = $1 COLLATE NOCASE AND type <> 'trigger'";
    return sqlite_select(sqlite, sql, name, error);
}

static bool execute_on(SqliteConnection *sqlite, const char *verb, const char *name, GError **error)
{
    return sqlite_command(sqlite, error, "%s main.\"%w\"", verb, name);
}

/* Replaces lockstep's own view, whose partitions may have changed, but nothing of the user's. */
static bool create_view(SqliteConnection *sqlite, const Step *step, GPtrArray *not_carried,
                        GError **error)
{
    const char *name = step->route->target_name;
    g_autoptr(GPtrArray) found = find_object(sqlite, name, error);
    if (!found)
        return false;
    char **row = found->len ? found->pdata[0] : NULL;
    if (row && !strstr(row[1], SQLITE_VIEW_MARK)) {
        if (not_carried)
            strings_add(not_carried, "%s, because an existing %s has its name", step->label,
                        row[0]);
        return true;
    }
    return (!row || execute_on(sqlite, "DROP VIEW", name, error)) &&
           sqlite_execute(sqlite, step->sql, error);
}

/* Numbers the index's name, which is the statement's first quoted word, until it is free. */
static bool create_index(SqliteConnection *sqlite, const char *statement, GError **error)
{
    g_autoptr(GString) wanted = g_string_new(NULL);
    const char *end = strchr(statement, '"') + 1;
    for (; *end && (*end != '"' || end[1] == '"'); end += *end == '"' ? 2 : 1)
        g_string_append_c(wanted, *end);

    for (unsigned n = 1;; n++) {
        g_autofree char *suffix = n == 1 ? g_strdup("") : g_strdup_printf("_%u", n);
        g_autofree char *name = g_strconcat(wanted->str, suffix, NULL);
        g_autoptr(GString) sql = g_string_new(statement);
        g_string_insert(sql, end - statement, suffix);
        g_autoptr(GPtrArray) found = find_object(sqlite, name, error);
        if (!found)
            return false;
        if (!found->len)
            return sqlite_execute(sqlite, sql->str, error);
        if (g_str_equal(((char **)found->pdata[0])[1], sql->str))
            return true;
    }
}

bool sqlite_has_sequences(SqliteConnection *sqlite, bool *has, GError **error)
{
    g_autoptr(GPtrArray) found =
        sqlite_select(sqlite, "PRAGMA main.table_info(sqlite_sequence)", NULL, error);
    *has = found && found->len;
    return found != NULL;
}

GPtrArray *sqlite_attachments(SqliteConnection *sqlite, const char *table, GError **error)
{
    return sqlite_select(sqlite,
                         "SELECT type, name, sql FROM sqlite_schema WHERE sql NOT NULL AND type IN"
                         " ('index', 'trigger') AND tbl_name = $1 COLLATE NOCASE ORDER BY rowid",
                         table, error);
}

bool sqlite_rename_alone(SqliteConnection *sqlite, const char *from, const char *to, GError **error)
{
    sqlite_switch(sqlite, SQLITE_DBCONFIG_LEGACY_ALTER_TABLE, true);
    bool ok = sqlite_command(sqlite, error, "ALTER TABLE main.\"%w\" RENAME TO \"%w\"", from, to);
    sqlite_switch(sqlite, SQLITE_DBCONFIG_LEGACY_ALTER_TABLE, false);
    return ok;
}

static bool run_step(SqliteConnection *sqlite, const Step *step, GPtrArray *not_carried,
                     GError **error)
{
    bool has_sequences;
    if (g_str_has_prefix(step->sql, SQLITE_MOVE_SEQUENCE))
        return sqlite_has_sequences(sqlite, &has_sequences, error) &&
               (!has_sequences || sqlite_execute(sqlite, step->sql, error));
    if (step->route && g_str_has_prefix(step->sql, "CREATE VIEW \""))
        return create_view(sqlite, step, not_carried, error);
    if (g_str_has_prefix(step->sql, "CREATE INDEX \"") ||
        g_str_has_prefix(step->sql, "CREATE UNIQUE INDEX \""))
        return create_index(sqlite, step->sql, error);
    return sqlite_execute(sqlite, step->sql, error);
}

bool sqlite_run(Connection *target, const Step *const *steps, size_t count, GPtrArray *not_carried,
                GError **error)
{
    for (size_t i = 0; i < count; i++) {
        if (!stop_check(target->stop, error))
            return false;
        if (!run_step(sqlite_connection(target), steps[i], not_carried, error))
            return error_context(error, "cannot create %s", steps[i]->label);
    }
    return true;
}

static bool execute_on_each(Connection *connection, const char *verb, const GPtrArray *tables,
                            const char *failure, GError **error)
{
    for (unsigned i = 0; i < tables->len; i++) {
        const Table *table = tables->pdata[i];
        if (!execute_on(sqlite_connection(connection), verb, table->name, error))
            return error_context(error, "%s %s", failure, table->name);
    }
    return true;
}

bool sqlite_drop(Connection *target, const GPtrArray *tables, GError **error)
{
    g_hash_table_remove_all(sqlite_connection(target)->writers);
    return execute_on_each(target, "DROP TABLE IF EXISTS", tables, "cannot drop", error);
}

bool sqlite_clear(Connection *connection, const GPtrArray *tables, GError **error)
{
    return execute_on_each(connection, "DELETE FROM", tables, "cannot empty", error);
}

/* Not for a table of a row or two: SQLite never refreshes statistics, and with those it would scan
 * the table for every change, however large it grew. */
bool sqlite_analyze(Connection *connection, const Table *table, GError **error)
{
    return execute_on(sqlite_connection(connection), "ANALYZE", table->name, error);
}
