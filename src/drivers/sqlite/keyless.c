/* Updates and deletes in a table with no key, where a row is found by all its values and only one
 * of its twins may be touched.
 *
 * A statement on the source usually changes rows in the order in which they were stored, here as
 * there, so each search starts where the last one ended. When that and the table's indexes do not
 * help a set of deletes, one scan finds them all. */
#include "drivers/sqlite/values.h"
#include "drivers/sqlite/writer.h"

enum {
    /* Searches may take this many of SQLite's steps a change, beyond comparing one row. */
    SEARCH_STEPS = 200,
    STEPS_A_COLUMN = 4,
    /* For fewer rows, SQLite's own searches are quicker than a scan that converts every value. */
    SCAN_LEAST_ROWS = 8,
};

/* Changes the row whose locator is in the columns of `found` from `first` on. */
static bool change_found(TableWriter *writer, const Change *change, sqlite3_stmt *found, int first,
                         GError **error)
{
    Action action = change->kind == CHANGE_UPDATE ? ACTION_UPDATE_AT : ACTION_DELETE_AT;
    sqlite3_stmt *statement = sqlite_writer_statement(writer, action, error);
    int index = 1;
    if (!statement || !sqlite_writer_bind(writer, statement, USE_SET, change->after, &index, error))
        return false;
    for (int i = 0; i < writer->locator_width; i++)
        if (sqlite3_bind_value(statement, index++, sqlite3_column_value(found, first + i)))
            return sqlite_fail(writer->sqlite, error);
    if (!sqlite_writer_run(writer, statement, error))
        return false;
    int64_t count = sqlite3_changes64(writer->sqlite->db);
    return count == 1 || sqlite_fail_on_count(count, error);
}

/* Applies the change if this search finds its row. Adds the search's cost to *steps. */
static bool search(TableWriter *writer, Action action, const Change *change, bool *found,
                   uint64_t *steps, GError **error)
{
    sqlite3_stmt *statement = sqlite_writer_statement(writer, action, error);
    int index = 1;
    if (!statement ||
        !sqlite_writer_bind(writer, statement, USE_MATCH, change->before, &index, error))
        return false;
    if (action == ACTION_FIND_ONWARD)
        sqlite3_bind_int64(statement, index, writer->last_rowid);
    int code = sqlite3_step(statement);
    *found = code == SQLITE_ROW;
    if (*found && writer->by_rowid)
        writer->last_rowid = sqlite3_column_int64(statement, 0);
    bool ok = *found ? change_found(writer, change, statement, 0, error)
                     : code == SQLITE_DONE || sqlite_fail(writer->sqlite, error);
    sqlite3_reset(statement);
    *steps += (unsigned)sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_VM_STEP, true);
    return ok;
}

static bool change_one(TableWriter *writer, const Change *change, uint64_t *steps, GError **error)
{
    bool found = false;
    if (writer->by_rowid && !search(writer, ACTION_FIND_ONWARD, change, &found, steps, error))
        return false;
    if (!found && !search(writer, ACTION_FIND, change, &found, steps, error))
        return false;
    return found || sqlite_fail_on_count(0, error);
}

/* The matched columns of a row, and how many of its twins are still to be deleted. */
typedef struct {
    Value *values;
    unsigned width;
    size_t twins;
} Doomed;

static guint doomed_hash(gconstpointer data)
{
    const Doomed *doomed = data;
    uint64_t hash = 0;
    for (unsigned i = 0; i < doomed->width; i++)
        hash = value_hash(doomed->values[i], hash);
    return (guint)hash;
}

static gboolean doomed_equal(gconstpointer first, gconstpointer second)
{
    const Doomed *a = first, *b = second;
    for (unsigned i = 0; i < a->width; i++)
        if (!value_equal(a->values[i], b->values[i]))
            return false;
    return true;
}

static void add_doomed(GHashTable *set, const TableWriter *writer, const Value *row, Arena *arena)
{
    const Table *table = writer->table;
    Doomed *doomed = arena_new(arena, Doomed, 1);
    *doomed = (Doomed){arena_new(arena, Value, table->column_count), 0, 1};
    for (unsigned i = 0; i < table->column_count; i++) {
        if (!(writer->uses[i] & USE_MATCH))
            continue;
        bool is_float = table->columns[i].kind == KIND_FLOAT && row[i].size == NUMBER_SIZE;
        doomed->values[doomed->width++] =
            is_float ? value_of_float(arena, sqlite_stored_float(row[i])) : row[i];
    }
    Doomed *twin = g_hash_table_lookup(set, doomed);
    if (twin)
        twin->twins++;
    else
        g_hash_table_add(set, doomed);
}

static bool delete_in_one_scan(TableWriter *writer, const Change *const *changes, size_t count,
                               GError **error)
{
    sqlite3_stmt *scan = sqlite_writer_statement(writer, ACTION_SCAN, error);
    if (!scan)
        return false;
    g_auto(Arena) arena = {0};
    g_auto(Arena) scratch = {0};
    g_autoptr(GHashTable) set = g_hash_table_new(doomed_hash, doomed_equal);
    for (size_t i = 0; i < count; i++)
        add_doomed(set, writer, changes[i]->before, &arena);

    const Table *table = writer->table;
    Doomed row = {arena_new(&arena, Value, table->column_count), 0, 0};
    bool ok = true;
    while (ok && count) {
        int code = sqlite3_step(scan);
        if (code != SQLITE_ROW) {
            ok = code == SQLITE_DONE ? sqlite_fail_on_count(0, error)
                                     : sqlite_fail(writer->sqlite, error);
            break;
        }
        arena_reset(&scratch);
        row.width = 0;
        for (unsigned i = 0; i < table->column_count; i++) {
            if (writer->uses[i] & USE_MATCH) {
                row.values[row.width] =
                    sqlite_column_value(scan, (int)row.width, &table->columns[i], &scratch);
                row.width++;
            }
        }
        Doomed *doomed = g_hash_table_lookup(set, &row);
        if (doomed && doomed->twins) {
            doomed->twins--;
            count--;
            /* SQLite allows deleting the row that a SELECT is at. */
            ok = change_found(writer, changes[0], scan, (int)row.width, error);
        }
    }
    sqlite3_reset(scan);
    return ok;
}

bool sqlite_apply_keyless(TableWriter *writer, const ChangeSet *set, GError **error)
{
    if (!sqlite_writer_locate(writer, error))
        return false;
    uint64_t steps = 0;
    uint64_t budget = set->count * (SEARCH_STEPS + STEPS_A_COLUMN * set->table->column_count);
    bool can_scan = (int)set->table->column_count + writer->locator_width <=
                    sqlite3_limit(writer->sqlite->db, SQLITE_LIMIT_COLUMN, -1);
    for (size_t i = 0; i < set->count; i++) {
        size_t left = set->count - i;
        if (can_scan && steps > budget && left >= SCAN_LEAST_ROWS &&
            set->changes[i]->kind == CHANGE_DELETE)
            return delete_in_one_scan(writer, set->changes + i, left, error);
        if (!change_one(writer, set->changes[i], &steps, error))
            return false;
    }
    return true;
}
