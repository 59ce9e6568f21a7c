#include "service/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/format.h"

enum {
    BUSY_MS = 10000
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

struct Store {
    sqlite3 *database;
    char *path;
    GHashTable *writers; /* a statement for each StoreTable */
};

bool state_set_text(char **field, const char *text)
{
    if (g_strcmp0(*field, text) == 0)
        return false;
    g_free(*field);
    *field = g_strdup(text);
    return true;
}

static bool fail(const Store *store, GError **error)
{
    int code = sqlite3_errcode(store->database);
    int number =
        code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(store->database) : 0;
    bool full = code == SQLITE_FULL || number == ENOSPC || number == EDQUOT;
    error_set(error, full ? ERROR_NO_SPACE : ERROR_FAILED, "%s: %s", store->path,
              sqlite3_errmsg(store->database));
    if (code == SQLITE_BUSY)
        return error_hint(error, "close the program that has a transaction open in it");
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return error_hint(error, "it is damaged: restore the whole home, or begin a new one");
    return error_hint(error,
                      "check that the home's disk has space, and that this user owns the home");
}

static bool run(const Store *store, const char *sql, GError **error)
{
    return sqlite3_exec(store->database, sql, NULL, NULL, NULL) == SQLITE_OK || fail(store, error);
}

/* Takes `sql`. */
static sqlite3_stmt *prepare(const Store *store, char *sql)
{
    sqlite3_stmt *statement = NULL;
    sqlite3_prepare_v2(store->database, sql, -1, &statement, NULL);
    g_free(sql);
    return statement;
}

/* With a `text`, that for each column in place of its name. */
static char *list_columns(const StoreTable *table, const char *text)
{
    GString *list = g_string_new(NULL);
    for (const Field *field = table->fields; field->column; field++)
        g_string_append_printf(list, "%s%s", list->len ? ", " : "", text ?: field->column);
    return g_string_free(list, FALSE);
}

static void finalize(gpointer statement)
{
    sqlite3_finalize(statement);
}

static Store *open_file(const char *path, GError **error)
{
    g_autoptr(Store) store = g_new0(Store, 1);
    store->path = g_strdup(path);
    store->writers = g_hash_table_new_full(NULL, NULL, NULL, finalize);
    if (sqlite3_open_v2(path, &store->database, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK) {
        fail(store, error);
        return NULL;
    }
    sqlite3_busy_timeout(store->database, BUSY_MS);
    return g_steal_pointer(&store);
}

void store_close(Store *store)
{
    if (!store)
        return;
    g_hash_table_unref(store->writers);
    sqlite3_close(store->database);
    g_free(store->path);
    g_free(store);
}

static bool check_format(const Store *store, int format, GError **error)
{
    g_autoptr(sqlite3_stmt) query = prepare(store, g_strdup("PRAGMA user_version"));
    if (!query || sqlite3_step(query) != SQLITE_ROW)
        return fail(store, error);
    int found = sqlite3_column_int(query, 0);
    if (found >= format)
        return format_check(store->path, found, format, error);
    error_set(error, ERROR_FAILED, "%s is empty, or was not written by a release of lockstep",
              store->path);
    return error_hint(error, "restore it, or use the lockstep that made this home");
}

Store *store_open(const char *path, int format, GError **error)
{
    g_autoptr(Store) store = open_file(path, error);
    return store && check_format(store, format, error) ? g_steal_pointer(&store) : NULL;
}

static Store *begin_draft(const char *path, int format, const StoreTable *const *tables,
                          GError **error)
{
    g_autoptr(Store) store = file_replace(path, "", error) ? open_file(path, error) : NULL;
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "PRAGMA journal_mode = MEMORY; BEGIN; PRAGMA user_version = %d;", format);
    for (; *tables; tables++) {
        g_autofree char *columns = list_columns(*tables, NULL);
        g_string_append_printf(sql, "CREATE TABLE %s (%s", (*tables)->name, columns);
        if ((*tables)->key)
            g_string_append_printf(sql, ", PRIMARY KEY (%s)", (*tables)->key);
        g_string_append(sql, ");");
    }
    return store && run(store, sql->str, error) ? g_steal_pointer(&store) : NULL;
}

/* SQLite would replay into the new file a log that an earlier one of its name has left. The lock
 * keeps this from removing the log of a file that another process has just made. */
static bool put_in_place(const char *draft, const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path), *log = g_strconcat(path, "-wal", NULL),
                    *index = g_strconcat(path, "-shm", NULL);
    int lock = open(folder, O_RDONLY | O_CLOEXEC);
    if (lock < 0)
        return error_set_errno(error, "cannot open %s", folder);
    bool ok = flock(lock, LOCK_EX) == 0 || error_set_errno(error, "cannot lock %s", folder);
    if (ok && access(path, F_OK) != 0) {
        unlink(index);
        ok = (unlink(log) != 0 || file_sync_parent(log, error)) &&
             (rename(draft, path) == 0 || error_set_errno(error, "cannot create %s", path));
    }
    close(lock);
    return ok;
}

bool store_create(const char *path, const char *draft, int format, const StoreTable *const *tables,
                  bool (*fill)(Store *store, void *context, GError **error), void *context,
                  GError **error)
{
    Store *store = begin_draft(draft, format, tables, error);
    bool ok = store && (!fill || fill(store, context, error)) &&
              run(store, "COMMIT; PRAGMA journal_mode = WAL", error);
    store_close(store);
    ok = ok && put_in_place(draft, path, error);
    unlink(draft);
    return ok && file_sync_parent(path, error);
}

bool store_begin(Store *store, StoreAccess access, GError **error)
{
    static const char *const statements[] = {
        "BEGIN",
        "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 64; BEGIN IMMEDIATE",
        "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
    };
    return run(store, statements[access], error);
}

bool store_end(Store *store, bool ok, GError **error)
{
    if (ok && run(store, "COMMIT", error))
        return true;
    run(store, "ROLLBACK", NULL);
    return false;
}

GArray *store_records_new(const StoreTable *table, GDestroyNotify clear)
{
    GArray *records = g_array_new(FALSE, TRUE, table->record_size);
    g_array_set_clear_func(records, clear);
    return records;
}

void store_clear_record(const StoreTable *table, void *record)
{
    for (const Field *field = table->fields; field->column; field++)
        if (field->text)
            state_set_text((void *)((char *)record + field->offset), NULL);
}

/* `format` takes the table's name and a condition. */
static sqlite3_stmt *prepare_where(const Store *store, const char *format, const StoreTable *table,
                                   const char *column, const char *value)
{
    g_autofree char *condition = g_strdup_printf("%s IS ?", column ?: "NULL");
    sqlite3_stmt *statement = prepare(store, g_strdup_printf(format, table->name, condition));
    if (statement && column)
        sqlite3_bind_text(statement, 1, value, -1, SQLITE_STATIC);
    return statement;
}

static sqlite3_stmt *select_where(const Store *store, const StoreTable *table, const char *column,
                                  const char *value)
{
    g_autofree char *columns = list_columns(table, NULL);
    g_autofree char *format =
        g_strdup_printf("SELECT %s FROM %%s WHERE %%s ORDER BY %s", columns, table->key ?: "rowid");
    return prepare_where(store, format, table, column, value);
}

static void read_record(sqlite3_stmt *statement, const Field *fields, void *record)
{
    for (int i = 0; fields[i].column; i++) {
        void *member = (char *)record + fields[i].offset;
        if (fields[i].text)
            state_set_text(member, (const char *)sqlite3_column_text(statement, i));
        else
            *(uint64_t *)member = sqlite3_column_int64(statement, i);
    }
}

bool store_read(Store *store, const StoreTable *table, const char *column, const char *value,
                GArray *records, GError **error)
{
    g_autoptr(sqlite3_stmt) query = select_where(store, table, column, value);
    int step = SQLITE_ERROR;
    while (query && (step = sqlite3_step(query)) == SQLITE_ROW) {
        g_array_set_size(records, records->len + 1);
        read_record(query, table->fields, records->data + (records->len - 1) * table->record_size);
    }
    return step == SQLITE_DONE || fail(store, error);
}

bool store_read_one(Store *store, const StoreTable *table, const char *column, const char *value,
                    void *record, bool *found, GError **error)
{
    g_autoptr(sqlite3_stmt) query = select_where(store, table, column, value);
    int step = query ? sqlite3_step(query) : SQLITE_ERROR;
    if (found)
        *found = step == SQLITE_ROW;
    if (step == SQLITE_ROW)
        read_record(query, table->fields, record);
    return step == SQLITE_ROW || (found && step == SQLITE_DONE) || fail(store, error);
}

static sqlite3_stmt *writer_of(Store *store, const StoreTable *table)
{
    sqlite3_stmt *statement = g_hash_table_lookup(store->writers, table);
    if (statement)
        return statement;
    g_autofree char *columns = list_columns(table, NULL), *parameters = list_columns(table, "?");
    statement = prepare(store, g_strdup_printf("REPLACE INTO %s (rowid, %s) VALUES (?, %s)",
                                               table->name, columns, parameters));
    g_hash_table_insert(store->writers, (StoreTable *)table, statement);
    return statement;
}

bool store_write(Store *store, const StoreTable *table, unsigned row, const void *record,
                 GError **error)
{
    sqlite3_stmt *statement = writer_of(store, table);
    if (!statement)
        return fail(store, error);
    if (!table->key)
        sqlite3_bind_int64(statement, 1, row);
    for (int i = 0; table->fields[i].column; i++) {
        const void *member = (const char *)record + table->fields[i].offset;
        if (table->fields[i].text)
            sqlite3_bind_text(statement, i + 2, *(char *const *)member, -1, SQLITE_STATIC);
        else
            sqlite3_bind_int64(statement, i + 2, *(const int64_t *)member);
    }
    sqlite3_step(statement);
    return sqlite3_reset(statement) == SQLITE_OK || fail(store, error);
}

bool store_delete(Store *store, const StoreTable *table, const char *column, const char *value,
                  GError **error)
{
    g_autoptr(sqlite3_stmt) statement =
        prepare_where(store, "DELETE FROM %s WHERE %s", table, column, value);
    return (statement && sqlite3_step(statement) == SQLITE_DONE) || fail(store, error);
}
