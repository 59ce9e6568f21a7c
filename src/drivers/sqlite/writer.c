/* Every statement says OR FAIL. That overrides a table's own ON CONFLICT REPLACE or IGNORE, as
 * OR ABORT would, but needs no journal to undo half a statement: callers roll back anyway. */
#include "drivers/sqlite/writer.h"

#include "drivers/sqlite/parts.h"
#include "drivers/sqlite/values.h"

enum {
    GROUP_ROWS = 64,
    GROUP_PARAMETERS = 512,
    STATEMENT_LIMIT = 64, /* for one table, whose sets of present columns may be countless */
};

static void writer_free(gpointer data)
{
    TableWriter *writer = data;
    g_hash_table_unref(writer->statements);
    table_unref(writer->table);
    g_free(writer->uses);
    g_free(writer->locator);
    g_free(writer);
}

static void statement_free(gpointer data)
{
    sqlite3_finalize(data);
}

GHashTable *sqlite_writers_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, writer_free);
}

TableWriter *sqlite_writer(SqliteConnection *sqlite, const Table *table)
{
    TableWriter *writer = g_hash_table_lookup(sqlite->writers, table);
    if (writer) {
        if (g_hash_table_size(writer->statements) > STATEMENT_LIMIT)
            g_hash_table_remove_all(writer->statements);
        return writer;
    }
    writer = g_new(TableWriter, 1);
    *writer = (TableWriter){
        .sqlite = sqlite,
        .table = table_ref(table),
        .uses = g_malloc0(table->column_count + 1),
        .group_size = CLAMP(GROUP_PARAMETERS / (table->column_count + 1), 1, GROUP_ROWS),
        .statements = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                            (GDestroyNotify)g_bytes_unref, statement_free),
        .last_rowid = INT64_MIN,
    };
    g_hash_table_insert(sqlite->writers, writer->table, writer);
    return writer;
}

bool sqlite_writer_locate(TableWriter *writer, GError **error)
{
    if (writer->locator)
        return true;
    bool has_rowid;
    g_autoptr(Table) real = sqlite_describe(writer->sqlite, writer->table->name, &has_rowid, error);
    if (!real)
        return false;
    const char *rowid = has_rowid ? sqlite_rowid_name(real) : NULL;
    if (!rowid && !real->key_count)
        return error_set(error, ERROR_FAILED, "the table has no key, and columns hide its rowid");
    GString *locator = g_string_new(rowid);
    for (unsigned i = 0; !rowid && i < real->key_count; i++)
        sqlite_append(locator, "%s\"%w\"", i ? ", " : "", real->columns[real->key[i]].name);
    writer->locator = g_string_free(locator, FALSE);
    writer->locator_width = rowid ? 1 : (int)real->key_count;
    writer->by_rowid = rowid != NULL;
    return true;
}

/* Appends `format` with the name of each column that has the use, and returns how many. */
static int append_used(GString *sql, const TableWriter *writer, int use, const char *format)
{
    int count = 0;
    for (unsigned i = 0; i < writer->table->column_count; i++) {
        if (writer->uses[i] & use) {
            g_string_append(sql, count++ ? ", " : "");
            sqlite_append(sql, format, writer->table->columns[i].name);
        }
    }
    return count;
}

/* "(?4, ?5)", for `count` parameters after the first `used`. */
static void append_parameters(GString *sql, int used, int count)
{
    for (int i = 1; i <= count; i++)
        g_string_append_printf(sql, "%s?%d", i > 1 ? ", " : "(", used + i);
    g_string_append_c(sql, ')');
}

static bool has_loose_collation(const TableWriter *writer)
{
    for (unsigned i = 0; i < writer->table->column_count; i++) {
        const char *collation = NULL;
        if ((writer->uses[i] & USE_MATCH) &&
            (sqlite3_table_column_metadata(writer->sqlite->db, "main", writer->table->name,
                                           writer->table->columns[i].name, NULL, &collation, NULL,
                                           NULL, NULL) != SQLITE_OK ||
             g_ascii_strcasecmp(collation, "BINARY") != 0))
            return true;
    }
    return false;
}

/* Where nothing converts them, 1 and 1.0 are equal but different. */
static void append_same_classes(GString *sql, const TableWriter *writer, int used)
{
    g_autoptr(GString) stored = g_string_new(NULL), wanted = g_string_new(NULL);
    for (unsigned i = 0; i < writer->table->column_count; i++) {
        const Column *column = &writer->table->columns[i];
        if (!(writer->uses[i] & USE_MATCH))
            continue;
        used++;
        if (column->may_misfit && column->native.id == AFFINITY_NONE) {
            sqlite_append(stored, ", typeof(\"%w\")", column->name);
            sqlite_append(wanted, ", typeof(?%d)", used);
        }
    }
    if (stored->len)
        sqlite_append(sql, " AND (%s) = (%s)", stored->str + 2, wanted->str + 2);
}

/* One comparison of rows, because a chain of ANDs may be only 1,000 deep. The columns' own
 * collations let an index find the row, and the binary one makes sure of it. */
static void append_match(GString *sql, const TableWriter *writer, int used)
{
    bool any = false, only_key = true;
    for (unsigned i = 0; i < writer->table->column_count; i++) {
        any |= writer->uses[i] & USE_MATCH;
        only_key &= !(writer->uses[i] & USE_MATCH) ||
                    (table_is_key(writer->table, i) && writer->table->columns[i].not_null);
    }
    for (int exact = 0; any && exact <= has_loose_collation(writer); exact++) {
        g_string_append(sql, exact ? " AND (" : " WHERE (");
        int count = append_used(sql, writer, USE_MATCH, exact ? "\"%w\" COLLATE BINARY" : "\"%w\"");
        g_string_append(sql, only_key ? ") = " : ") IS ");
        append_parameters(sql, used, count);
    }
    append_same_classes(sql, writer, used);
}

static void append_insert(GString *sql, const Table *table, unsigned rows)
{
    sqlite_append(sql, "INSERT OR FAIL INTO \"%w\" (", table->name);
    sqlite_append_columns(sql, table);
    g_string_append(sql, ") VALUES ");
    for (unsigned row = 0; row < rows; row++) {
        g_string_append(sql, row ? ",(" : "(");
        for (unsigned i = 0; i < table->column_count; i++)
            g_string_append(sql, i ? ",?" : "?");
        g_string_append_c(sql, ')');
    }
}

static void append_statement(GString *sql, const TableWriter *writer, Action action)
{
    const char *name = writer->table->name;
    int used = 0;
    switch (action) {
    case ACTION_INSERT:
    case ACTION_INSERT_GROUP:
        append_insert(sql, writer->table, action == ACTION_INSERT ? 1 : writer->group_size);
        return;
    case ACTION_SCAN:
        g_string_append(sql, "SELECT ");
        append_used(sql, writer, USE_MATCH, "\"%w\"");
        sqlite_append(sql, ", %s FROM \"%w\" NOT INDEXED", writer->locator, name);
        return;
    case ACTION_FIND:
    case ACTION_FIND_ONWARD:
        sqlite_append(sql, "SELECT %s FROM \"%w\"", writer->locator, name);
        append_match(sql, writer, 0);
        if (action == ACTION_FIND_ONWARD)
            sqlite_append(sql, " AND %s >= ?", writer->locator);
        return;
    case ACTION_UPDATE:
    case ACTION_UPDATE_AT:
        sqlite_append(sql, "UPDATE OR FAIL \"%w\" SET ", name);
        used = append_used(sql, writer, USE_SET, "\"%w\" = ?");
        if (!used) /* it changes nothing, but must still find its row */
            sqlite_append(sql, "\"%w\" = \"%w\"", writer->table->columns[0].name,
                          writer->table->columns[0].name);
        break;
    case ACTION_DELETE:
    case ACTION_DELETE_AT:
        sqlite_append(sql, "DELETE FROM \"%w\"", name);
        break;
    }
    if (action == ACTION_UPDATE || action == ACTION_DELETE) {
        append_match(sql, writer, used);
    } else {
        sqlite_append(sql, " WHERE (%s) = ", writer->locator);
        append_parameters(sql, used, writer->locator_width);
    }
}

sqlite3_stmt *sqlite_writer_statement(TableWriter *writer, Action action, GError **error)
{
    unsigned width = writer->table->column_count;
    writer->uses[width] = action;
    g_autoptr(GBytes) shape = g_bytes_new(writer->uses, width + 1);
    sqlite3_stmt *statement = g_hash_table_lookup(writer->statements, shape);
    if (statement)
        return statement;
    g_autoptr(GString) sql = g_string_new(NULL);
    append_statement(sql, writer, action);
    statement = sqlite_prepare(writer->sqlite, sql->str, error);
    if (statement)
        g_hash_table_insert(writer->statements, g_steal_pointer(&shape), statement);
    return statement;
}

bool sqlite_writer_bind(TableWriter *writer, sqlite3_stmt *statement, int use, const Value *row,
                        int *index, GError **error)
{
    const Table *table = writer->table;
    for (unsigned i = 0; i < table->column_count; i++)
        if ((writer->uses[i] & use) &&
            !sqlite_bind(writer->sqlite, statement, (*index)++, &table->columns[i], row[i], error))
            return false;
    return true;
}

bool sqlite_writer_run(TableWriter *writer, sqlite3_stmt *statement, GError **error)
{
    bool ok = sqlite3_step(statement) == SQLITE_DONE || sqlite_fail(writer->sqlite, error);
    sqlite3_reset(statement);
    return ok;
}

/* Inserts as many whole groups as there are, from row *next on. SQLite counts the rows before one
 * that breaks a constraint, so *next ends at that row. */
static bool insert_groups(TableWriter *writer, Action action, const Value *const *rows,
                          size_t count, size_t *next, GError **error)
{
    size_t size = action == ACTION_INSERT ? 1 : writer->group_size;
    if (count - *next < size)
        return true;
    sqlite3_stmt *statement = sqlite_writer_statement(writer, action, error);
    if (!statement)
        return false;
    sqlite3 *db = writer->sqlite->db;
    while (count - *next >= size) {
        int index = 1;
        for (size_t i = 0; i < size; i++) {
            if (!sqlite_writer_bind(writer, statement, USE_SET, rows[*next + i], &index, error)) {
                *next += i;
                return false;
            }
        }
        if (!sqlite_writer_run(writer, statement, error)) {
            *next += sqlite3_changes(db);
            return false;
        }
        *next += size;
    }
    return true;
}

bool sqlite_writer_insert(TableWriter *writer, const Value *const *rows, size_t count, bool grouped,
                          size_t *failed, GError **error)
{
    memset(writer->uses, USE_SET, writer->table->column_count);
    *failed = 0;
    return (!grouped || insert_groups(writer, ACTION_INSERT_GROUP, rows, count, failed, error)) &&
           insert_groups(writer, ACTION_INSERT, rows, count, failed, error);
}
