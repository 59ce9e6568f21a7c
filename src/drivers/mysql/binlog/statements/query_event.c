/* The events that hold a statement. */
#include "drivers/mysql/binlog/compression.h"
#include "drivers/mysql/binlog/statements/query.h"

enum {
    LOAD_HEADER_SIZE = 13,
    /* The session's settings that come first */
    STATUS_FLAGS = 0,
    STATUS_SQL_MODE = 1,
    SQL_SHOWN = 200,
};

void query_clear(Query *query)
{
    g_clear_pointer(&query->edits, g_array_unref);
    arena_clear(&query->arena);
}

static uint64_t read_sql_mode(Cursor status)
{
    unsigned code = cursor_le(&status, 1);
    if (code == STATUS_FLAGS) {
        cursor_take(&status, 4);
        code = cursor_le(&status, 1);
    }
    return code == STATUS_SQL_MODE ? cursor_le(&status, 8) : 0;
}

bool query_read(const BinlogSchema *schema, BinlogEventType type, Cursor body, GString *buffer,
                Query *query, GError **error)
{
    cursor_take(&body, 4 + 4 + 1 + 2); /* thread, duration, the database's length, error */
    size_t status_size = cursor_le(&body, 2);
    cursor_take(&body, type == BINLOG_EXECUTE_LOAD ? LOAD_HEADER_SIZE : 0);
    Cursor status = cursor_part(&body, status_size);
    const char *database = cursor_string(&body);
    bool compressed = type == BINLOG_COMPRESSED_QUERY;
    if (body.overrun || (compressed && !binlog_inflate(body, g_string_truncate(buffer, 0))))
        return binlog_fail_malformed("a statement", error);
    query->sql = compressed ? cursor_over(buffer->str, buffer->len) : body;
    query->sql_mode = read_sql_mode(status);
    if (value_equal(value_of(query->sql.next, cursor_left(&query->sql)), value_of("BEGIN", 5)))
        query->kind = QUERY_BEGIN; /* as MySQL starts every transaction */
    else
        query_classify(schema, database, query);
    return true;
}

/* Its text is not shown, since it holds users' data. */
bool query_fail_write(const BinlogSchema *schema, const Query *query, GError **error)
{
    g_autofree char *name = g_utf8_make_valid(query->name, -1);
    error_set(error, ERROR_GAP,
              "the binlog has a write to %s.%s as a statement, without the rows that it changed",
              schema->database, name);
    return error_hint(error, "SET GLOBAL binlog_format = ROW; and see that no session uses "
                             "STATEMENT or MIXED (one that is open keeps its old setting)");
}

static const Watched *find_edited(const BinlogSchema *schema, const DdlEdit *edit)
{
    if (!edit_is_vague(edit))
        return binlog_schema_find(schema, edit->table);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, schema->tables);
    for (gpointer name, table; g_hash_table_iter_next(&iterator, &name, &table);)
        if (vague_edit_concerns(edit, name) && ((Watched *)table)->route)
            return table;
    return NULL;
}

/* Outside strict mode, a new primary key turns NULLs into values. */
static bool keeps_rows(const Query *query, const DdlEdit *edit)
{
    return edit->kind == DDL_DROP_INDEX ||
           (edit->kind == DDL_OTHER &&
            query->sql_mode & (MODE_STRICT_TRANS_TABLES | MODE_STRICT_ALL_TABLES));
}

static void note_moved(const BinlogSchema *schema, const char *name, bool existed)
{
    if (name && !g_str_has_prefix(name, "lockstep_") &&
        !g_hash_table_contains(schema->moved, intern(name)))
        g_hash_table_insert(schema->moved, (char *)intern(name), GINT_TO_POINTER(existed));
}

bool query_check_ddl(const BinlogSchema *schema, const Query *query, GError **error)
{
    for (unsigned i = 0; i < query->edits->len; i++) {
        const DdlEdit *edit = &g_array_index(query->edits, DdlEdit, i);
        if (schema->moved && edit->kind == DDL_MOVE && !edit_is_vague(edit)) {
            note_moved(schema, edit->table, !edit->creates);
            note_moved(schema, edit->new_name, false);
        }
        const Watched *table = find_edited(schema, edit);
        if (!table || (schema->passes_indexes && keeps_rows(query, edit)) ||
            (!table->route && schema->logs_cascades))
            continue;
        size_t size = cursor_left(&query->sql);
        g_autofree char *sql = g_utf8_make_valid(query->sql.next, (gssize)MIN(size, SQL_SHOWN));
        return error_set(error, ERROR_SCHEMA, "table %s changed on the source: %s%s",
                         table->whole->label, g_strdelimit(sql, "\r\n\t", ' '),
                         size > SQL_SHOWN ? "..." : "");
    }
    return true;
}
