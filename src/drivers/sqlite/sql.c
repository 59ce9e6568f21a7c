/* Statements, quoting and transactions. */
#include "drivers/sqlite/parts.h"

static char *format_list(const char *format, va_list arguments)
{
    char *text = sqlite3_vmprintf(format, arguments);
    if (!text)
        g_error("out of memory");
    char *copy = g_strdup(text);
    sqlite3_free(text);
    return copy;
}

#define FORMAT_ARGUMENTS(text, format)                                                             \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    g_autofree char *text = format_list(format, arguments); /* NOLINT */                           \
    va_end(arguments)

void sqlite_append(GString *sql, const char *format, ...)
{
    FORMAT_ARGUMENTS(text, format);
    g_string_append(sql, text);
}

char *sqlite_format(const char *format, ...)
{
    FORMAT_ARGUMENTS(text, format);
    return g_steal_pointer(&text);
}

const char *sqlite_quote_name(const char *name)
{
    g_autofree char *quoted = sqlite_format("\"%w\"", name);
    return intern(quoted);
}

const char *sqlite_quote_text(const char *text)
{
    g_autofree char *quoted = sqlite_format("%Q", text);
    return intern(quoted);
}

void sqlite_append_columns(GString *sql, const Table *table)
{
    for (unsigned i = 0; i < table->column_count; i++)
        sqlite_append(sql, "%s\"%w\"", i ? ", " : "", table->columns[i].name);
}

bool sqlite_name_is_reserved(const char *name)
{
    return !g_ascii_strncasecmp(name, "sqlite_", strlen("sqlite_")) ||
           !g_ascii_strncasecmp(name, SQLITE_OWN_PREFIX, strlen(SQLITE_OWN_PREFIX));
}

static bool check_not_ended(const SqliteConnection *sqlite, GError **error)
{
    GError *cause = sqlite->ended_by ? g_error_copy(sqlite->ended_by) : NULL;
    return !cause || error_pass(error, &cause);
}

bool sqlite_execute(SqliteConnection *sqlite, const char *sql, GError **error)
{
    return check_not_ended(sqlite, error) &&
           (sqlite3_exec(sqlite->db, sql, NULL, NULL, NULL) == SQLITE_OK ||
            sqlite_fail(sqlite, error));
}

bool sqlite_command(SqliteConnection *sqlite, GError **error, const char *format, ...)
{
    FORMAT_ARGUMENTS(sql, format);
    return sqlite_execute(sqlite, sql, error);
}

void sqlite_switch(SqliteConnection *sqlite, int flag, bool on)
{
    sqlite3_db_config(sqlite->db, flag, (int)on, NULL);
}

sqlite3_stmt *sqlite_prepare(SqliteConnection *sqlite, const char *sql, GError **error)
{
    sqlite3_stmt *statement = NULL;
    if (check_not_ended(sqlite, error) &&
        sqlite3_prepare_v2(sqlite->db, sql, -1, &statement, NULL) != SQLITE_OK)
        sqlite_fail(sqlite, error);
    return statement;
}

static bool run_statement(SqliteConnection *sqlite, sqlite3_stmt *statement,
                          const char *const *parameters, GPtrArray *rows, GError **error)
{
    /* To SQLite "$2" is a name, whose index depends on where it first appears. */
    for (int i = 0; parameters && parameters[i]; i++) {
        char name[16];
        g_snprintf(name, sizeof name, "$%d", i + 1);
        int index = sqlite3_bind_parameter_index(statement, name);
        if (index && sqlite3_bind_text(statement, index, parameters[i], -1, SQLITE_STATIC))
            return sqlite_fail(sqlite, error);
    }
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        if (!rows)
            continue;
        int count = sqlite3_column_count(statement);
        char **row = g_new0(char *, count + 1);
        for (int i = 0; i < count; i++)
            row[i] = g_strdup((const char *)sqlite3_column_text(statement, i) ?: "");
        g_ptr_array_add(rows, row);
    }
    return code == SQLITE_DONE || sqlite_fail(sqlite, error);
}

/* SQLite compiles only the first statement of a text, and a user's may have several, or none. */
static bool query(Connection *connection, const char *sql, const char *const *parameters,
                  GPtrArray *rows, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    bool ok = check_not_ended(sqlite, error);
    while (ok && *sql) {
        g_autoptr(sqlite3_stmt) statement = NULL;
        if (sqlite3_prepare_v2(sqlite->db, sql, -1, &statement, &sql) != SQLITE_OK)
            return sqlite_fail(sqlite, error);
        ok = !statement || run_statement(sqlite, statement, parameters, rows, error);
    }
    return ok;
}

GPtrArray *sqlite_select(SqliteConnection *sqlite, const char *sql, const char *parameter,
                         GError **error)
{
    g_autoptr(GPtrArray) rows = rows_new();
    const char *parameters[] = {parameter, NULL};
    return query(&sqlite->base, sql, parameters, rows, error) ? g_steal_pointer(&rows) : NULL;
}

GHashTable *sqlite_index_rows(const GPtrArray *rows)
{
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < rows->len; i++)
        g_hash_table_insert(index, *(char **)rows->pdata[i], rows->pdata[i]);
    return index;
}

static bool begin(Connection *connection, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    /* A writer that began by reading could not wait for the lock later. */
    if (!sqlite_execute(sqlite, sqlite->mode >= OPEN_WRITE ? "BEGIN IMMEDIATE" : "BEGIN", error))
        return false;
    sqlite->in_transaction = true;
    return true;
}

bool sqlite_ensure_transaction(SqliteConnection *sqlite, GError **error)
{
    return sqlite->in_transaction ? check_not_ended(sqlite, error) : begin(&sqlite->base, error);
}

/* Does what synchronous = FULL would have done, which cannot be set within a transaction. Each
 * earlier commit is in this log too, or was synced by the checkpoint that took it out. */
bool sqlite_sync_log(SqliteConnection *sqlite, GError **error)
{
    sqlite3_file *log = NULL;
    sqlite3_file_control(sqlite->db, "main", SQLITE_FCNTL_JOURNAL_POINTER, (void *)&log);
    if (log && log->pMethods && log->pMethods->xSync(log, SQLITE_SYNC_NORMAL) != SQLITE_OK)
        return error_set_errno(error, "cannot sync %s-wal", sqlite->path);

    if (sqlite_check_in_place(sqlite, NULL))
        return true;
    error_set(error, ERROR_FAILED, "%s was removed or replaced while in use", sqlite->path);
    return error_hint(error, "put it back with its -wal file, or tear down and sync afresh");
}

static bool commit(Connection *connection, CommitMode mode, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    if (mode == COMMIT_NOT)
        return true;
    if (sqlite->in_transaction && !sqlite_execute(sqlite, "COMMIT", error))
        return false;
    sqlite->in_transaction = false;
    return mode == COMMIT_LAZY || sqlite->mode != OPEN_WRITE || sqlite_sync_log(sqlite, error);
}

static bool rollback(Connection *connection, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    sqlite->in_transaction = false;
    g_clear_error(&sqlite->ended_by);
    return sqlite3_get_autocommit(sqlite->db) || sqlite_execute(sqlite, "ROLLBACK", error);
}

static bool has_own_table(Connection *connection, const char *name, bool *has, GError **error)
{
    const char *sql = "SELECT 1 FROM sqlite_schema WHERE type = 'table'"
                      " AND name = '" SQLITE_OWN_PREFIX "' || $1 COLLATE NOCASE";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite_connection(connection), sql, name, error);
    *has = rows && rows->len;
    return rows != NULL;
}

const SqlOps sqlite_sql_ops = {
    .query = query,
    .begin = begin,
    .commit = commit,
    .rollback = rollback,
    .own_prefix = SQLITE_OWN_PREFIX,
    .has_own_table = has_own_table,
};
