/* Staged tables in a SQLite file. Their indexes have the table's name before their own. */
#include "drivers/stage.h"
#include "drivers/sqlite/parts.h"
#include "model/sql_token.h"

static Arrival place(const char *area, const Route *route)
{
    g_autofree char *name = g_strdup_printf("%s_%u", area, route->number);
    return (Arrival){route, NULL, intern(name)};
}

static Lexeme index_name(const char *sql)
{
    Lexeme at = lexeme_first(sql, SYNTAX_SQLITE);
    return lexeme_take(&at, "CREATE INDEX") || lexeme_take(&at, "CREATE UNIQUE INDEX")
               ? at
               : (Lexeme){LEXEME_END};
}

/* Columns that name their table, in a check or an index's predicate, do without. */
static char *redirect(const Step *step, const Arrival *arrival)
{
    Lexeme index = index_name(step->sql), at = lexeme_first(step->sql, SYNTAX_SQLITE);
    if (!arrival || (index.kind == LEXEME_END && !lexeme_take(&at, "CREATE TABLE")))
        return NULL;
    GString *sql =
        g_string_new_len(step->sql, (index.kind == LEXEME_END ? at : index).start - step->sql);
    if (index.kind != LEXEME_END) {
        sqlite_append(sql, "\"%w_%w\" ON ", arrival->name, lexeme_text(index));
        at = lexeme_next(lexeme_next(index));
    }
    sqlite_append(sql, "\"%w\"", arrival->name);
    const char *copied = at.end;
    while ((at = lexeme_next(at)).kind != LEXEME_END) {
        if (at.kind != LEXEME_NUMBER && lexeme_is(lexeme_next(at), ".")) {
            g_string_append_len(sql, copied, at.start - copied);
            copied = lexeme_next(at).end;
        }
    }
    return g_string_free(g_string_append(sql, copied), FALSE);
}

static bool empty(Connection *target, const Table *table, GError **error)
{
    g_autoptr(GPtrArray) one = g_ptr_array_new();
    g_ptr_array_add(one, (Table *)table);
    return sqlite_clear(target, one, error);
}

static bool is_taken(SqliteConnection *sqlite, const char *name, bool *taken, GError **error)
{
    g_autoptr(GPtrArray) rows = sqlite_select(
        sqlite, "SELECT 1 FROM sqlite_schema WHERE name = $1 COLLATE NOCASE", name, error);
    *taken = rows && rows->len;
    return rows != NULL;
}

/* A file without statistics has no sqlite_stat1. */
static bool rename_with_statistics(SqliteConnection *sqlite, const char *from, const char *to,
                                   GError **error)
{
    sqlite_command(
        sqlite, NULL,
        "UPDATE sqlite_stat1 SET tbl = %Q, idx = replace(idx, 'sqlite_autoindex_' || tbl,"
        " 'sqlite_autoindex_' || %Q) WHERE tbl = %Q",
        to, to, from);
    return sqlite_rename_alone(sqlite, from, to, error);
}

/* Adds its triggers to `triggers`. A table with a new name takes that first, if it can, so that
 * SQLite rewrites what refers to it. */
static bool depart(SqliteConnection *sqlite, const Departure *departure, GPtrArray *triggers,
                   GError **error)
{
    const char *name = departure->table->name, *heir = departure->heir->target_name;
    bool taken;
    if (!is_taken(sqlite, heir, &taken, error))
        return false;
    if (!taken &&
        sqlite_command(sqlite, NULL, "ALTER TABLE main.\"%w\" RENAME TO \"%w\"", name, heir))
        name = heir;
    g_autoptr(GPtrArray) parts = sqlite_attachments(sqlite, name, error);
    for (unsigned i = 0; parts && i < parts->len; i++) {
        char **row = parts->pdata[i];
        if (g_str_equal(row[0], "trigger") && !sqlite_name_is_reserved(row[1]))
            g_ptr_array_add(triggers, g_strdupv(row));
        if (!sqlite_command(sqlite, error, "DROP %s main.\"%w\"", row[0], row[1]))
            return false;
    }
    const char *aside = departure->aside ?: departure->kept;
    return parts && (aside ? rename_with_statistics(sqlite, name, aside, error)
                           : sqlite_command(sqlite, error, "DROP TABLE main.\"%w\"", name));
}

/* No statement renames an index, but its name is only in the schema's text. The table's rename has
 * made other connections read that again. */
static bool rename_index(SqliteConnection *sqlite, char *const *row, const char *wanted,
                         GError **error)
{
    g_autoptr(GString) name = g_string_new(wanted);
    bool taken;
    for (unsigned n = 2;; n++) {
        if (!is_taken(sqlite, name->str, &taken, error))
            return false;
        if (!taken)
            break;
        g_string_printf(name, "%s_%u", wanted, n);
    }
    Lexeme old = index_name(row[2]);
    g_autoptr(GString) sql = g_string_new_len(row[2], old.start - row[2]);
    sqlite_append(sql, "\"%w\"%s", name->str, old.end);
    sqlite_command(sqlite, NULL, "UPDATE sqlite_stat1 SET idx = %Q WHERE idx = %Q", name->str,
                   row[1]);
    sqlite_switch(sqlite, SQLITE_DBCONFIG_WRITABLE_SCHEMA, true);
    bool ok = sqlite_command(sqlite, error,
                             "UPDATE sqlite_schema SET name = %Q, sql = %Q"
                             " WHERE type = 'index' AND name = %Q; PRAGMA writable_schema = RESET",
                             name->str, sql->str, row[1]);
    sqlite_switch(sqlite, SQLITE_DBCONFIG_WRITABLE_SCHEMA, false);
    return ok;
}

static bool arrive(SqliteConnection *sqlite, const Arrival *arrival, GError **error)
{
    const char *name = arrival->route->target_name;
    g_autoptr(GPtrArray) indexes = rename_with_statistics(sqlite, arrival->name, name, error)
                                       ? sqlite_attachments(sqlite, name, error)
                                       : NULL;
    for (unsigned i = 0; indexes && i < indexes->len; i++) {
        char **row = indexes->pdata[i];
        if (g_str_has_prefix(row[1], arrival->name) &&
            !rename_index(sqlite, row, row[1] + strlen(arrival->name) + 1, error))
            return false;
    }
    return indexes != NULL;
}

static bool swap(Connection *target, const Swap *swap, GPtrArray *not_carried, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(target);
    g_autoptr(GPtrArray) triggers = rows_new();
    for (unsigned i = 0; i < swap->departures->len; i++)
        if (!depart(sqlite, &g_array_index(swap->departures, Departure, i), triggers, error))
            return false;
    for (unsigned i = 0; i < swap->arrivals->len; i++)
        if (!arrive(sqlite, &g_array_index(swap->arrivals, Arrival, i), error))
            return false;
    if (!sqlite_run(target, (const Step *const *)swap->steps->pdata, swap->steps->len, not_carried,
                    error))
        return false;
    for (unsigned i = 0; i < triggers->len; i++) {
        char **row = triggers->pdata[i];
        g_autoptr(GError) cause = NULL;
        if (!sqlite_command(sqlite, &cause, "CREATE TRIGGER IF NOT EXISTS %s",
                            row[2] + strlen("CREATE TRIGGER ")))
            strings_add(not_carried, "%s (%s)", row[2], cause->message);
    }
    return sqlite_ensure_transaction(sqlite, error);
}

const StageOps sqlite_stage_ops = {
    .place = place,
    .redirect = redirect,
    .empty = empty,
    .swap = swap,
};
