/* Applying changes. With no round trips to save, a prepared statement a row is as fast as any. */
#include "drivers/sqlite/parts.h"
#include "drivers/sqlite/writer.h"

bool sqlite_fail_on_count(int64_t count, GError **error)
{
    if (!count)
        return error_set(error, ERROR_REJECTED, NO_SUCH_ROW);
    return error_set(error, ERROR_REJECTED, "the target has %" G_GINT64_FORMAT " such rows", count);
}

static void choose_uses(TableWriter *writer, const Change *change)
{
    const Table *table = writer->table;
    bool by_key = change->before && !change->cascade && row_has_key(table, change->before);
    for (unsigned i = 0; i < table->column_count; i++) {
        bool sets = change->kind == CHANGE_UPDATE && change->after[i].state != VALUE_ABSENT;
        bool matches =
            change->kind != CHANGE_TRUNCATE && !by_key && change->before[i].state != VALUE_ABSENT;
        writer->uses[i] = (sets ? USE_SET : USE_NONE) | (matches ? USE_MATCH : USE_NONE);
    }
    if (!by_key || change->kind == CHANGE_TRUNCATE)
        return;
    /* Setting a key, even to its own value, makes SQLite delete the row and insert it again. */
    int kept = change_moves_key(change) ? USE_SET : USE_NONE;
    for (unsigned i = 0; i < table->key_count; i++)
        writer->uses[table->key[i]] = (writer->uses[table->key[i]] & kept) | USE_MATCH;
}

static bool insert_rows(TableWriter *writer, const ChangeSet *set, GError **error)
{
    g_autofree const Value **rows = g_new(const Value *, set->count);
    for (size_t i = 0; i < set->count; i++)
        rows[i] = set->changes[i]->after;
    size_t failed;
    return sqlite_writer_insert(writer, rows, set->count, true, &failed, error);
}

static bool change_matches(TableWriter *writer, const ChangeSet *set, GError **error)
{
    ChangeKind kind = set->changes[0]->kind;
    sqlite3_stmt *statement = sqlite_writer_statement(
        writer, kind == CHANGE_UPDATE ? ACTION_UPDATE : ACTION_DELETE, error);
    if (!statement)
        return false;
    for (size_t i = 0; i < set->count; i++) {
        const Change *change = set->changes[i];
        int index = 1;
        if (!sqlite_writer_bind(writer, statement, USE_SET, change->after, &index, error) ||
            !sqlite_writer_bind(writer, statement, USE_MATCH, change->before, &index, error) ||
            !sqlite_writer_run(writer, statement, error))
            return false;
        int64_t count = sqlite3_changes64(writer->sqlite->db);
        if (count != 1 && !change->cascade && kind != CHANGE_TRUNCATE)
            return sqlite_fail_on_count(count, error);
    }
    return true;
}

static bool apply_set(SqliteConnection *sqlite, const ChangeSet *set, GError **error)
{
    if (!set->count)
        return true;
    TableWriter *writer = sqlite_writer(sqlite, set->table);
    const Change *first = set->changes[0];
    if (first->kind == CHANGE_INSERT)
        return insert_rows(writer, set, error);
    choose_uses(writer, first);
    if (first->cascade || first->kind == CHANGE_TRUNCATE || row_has_key(set->table, first->before))
        return change_matches(writer, set, error);
    return sqlite_apply_keyless(writer, set, error);
}

bool sqlite_apply(Connection *connection, const ChangeSet *sets, size_t count, CommitMode mode,
                  size_t *failed, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    *failed = count;
    sqlite->refusal = 0;
    if (!sqlite_ensure_transaction(sqlite, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!apply_set(sqlite, &sets[i], error)) {
            *failed = i;
            return false;
        }
    }
    return sqlite_sql_ops.commit(connection, mode, error);
}

Diagnosis sqlite_diagnose(const Connection *connection, const GError *error G_GNUC_UNUSED)
{
    int code = ((const SqliteConnection *)connection)->refusal;
    Diagnosis diagnosis = {.duplicate = code == SQLITE_CONSTRAINT_PRIMARYKEY ||
                                        code == SQLITE_CONSTRAINT_UNIQUE ||
                                        code == SQLITE_CONSTRAINT_ROWID};
    /* The code 1 says nothing, and would be taken for a duplicate. */
    if (code > SQLITE_ERROR)
        g_snprintf(diagnosis.code, sizeof diagnosis.code, "%d", code);
    return diagnosis;
}
