/* Runs the statements that make and drop triggers. For each one SQLite would read all of
 * sqlite_schema, so thousands would keep the application from writing for minutes. But a trigger is
 * only its row there, and many are written as rows, by the procedure that
 * https://sqlite.org/lang_altertable.html#otheralter gives for changes that touch no data. */
#include "drivers/sqlite/source/source.h"
#include "model/sql_token.h"

#define CREATE_TRIGGER "CREATE TRIGGER "
#define DROP_TRIGGER "DROP TRIGGER "

enum {
    FEW_STATEMENTS = 24 /* which cost less than reading the schema again */
};

static bool is_on_trigger(const char *statement)
{
    return g_str_has_prefix(statement, CREATE_TRIGGER) || g_str_has_prefix(statement, DROP_TRIGGER);
}

static const char *table_of(Lexeme at)
{
    while (at.kind != LEXEME_END && !lexeme_take(&at, "ON"))
        at = lexeme_next(at);
    Lexeme next = lexeme_next(at);
    return lexeme_text(lexeme_take(&next, ".") ? next : at);
}

static bool write_row(SqliteConnection *sqlite, const char *statement, GHashTable *rowids,
                      GError **error)
{
    Lexeme name = lexeme_next(lexeme_next(lexeme_first(statement, SYNTAX_SQLITE)));
    if (g_str_has_prefix(statement, CREATE_TRIGGER))
        return sqlite_command(sqlite, error,
                              "INSERT INTO sqlite_schema VALUES ('trigger', %Q, %Q, 0, %Q)",
                              lexeme_text(name), table_of(name), statement);
    char **row = g_hash_table_lookup(rowids, lexeme_text(name));
    return row ? sqlite_command(sqlite, error, "DELETE FROM sqlite_schema WHERE rowid = %s", row[1])
               : error_set(error, ERROR_FAILED, "no such trigger: %s", lexeme_text(name));
}

/* It ends by reading the schema, so that none which SQLite would refuse can be committed. */
static bool write_rows(SqliteConnection *sqlite, char *const *statements, unsigned count,
                       GError **error)
{
    const char *sql = "SELECT name, rowid FROM sqlite_schema WHERE type = 'trigger'";
    g_autoptr(GPtrArray) triggers = sqlite_select(sqlite, sql, NULL, error);
    g_autoptr(GPtrArray) version =
        triggers ? sqlite_select(sqlite, "SELECT schema_version + 1 FROM pragma_schema_version",
                                 NULL, error)
                 : NULL;
    if (!version)
        return false;
    g_autoptr(GHashTable) rowids = sqlite_index_rows(triggers);
    sqlite_switch(sqlite, SQLITE_DBCONFIG_WRITABLE_SCHEMA, true);
    bool ok = true;
    for (unsigned i = 0; ok && i < count; i++)
        ok = write_row(sqlite, statements[i], rowids, error);
    sqlite_switch(sqlite, SQLITE_DBCONFIG_WRITABLE_SCHEMA, false);
    return ok && sqlite_command(sqlite, error,
                                "PRAGMA schema_version = %s; PRAGMA writable_schema = RESET;"
                                "SELECT 1 FROM sqlite_schema LIMIT 1",
                                *(char **)version->pdata[0]);
}

bool sqlite_execute_all(SqliteConnection *sqlite, const GPtrArray *statements, GError **error)
{
    char *const *texts = (char *const *)statements->pdata;
    for (unsigned next = 0, count; next < statements->len; next += count) {
        for (count = 0; next + count < statements->len && is_on_trigger(texts[next + count]);)
            count++;
        count = count > FEW_STATEMENTS ? count : 1;
        if (count > 1 ? !write_rows(sqlite, texts + next, count, error)
                      : !sqlite_execute(sqlite, texts[next], error))
            return false;
    }
    return true;
}
