/* Applying changes. Each must touch one row. The total of an array or a list proves that only where
 * no change can touch two, so other sets go a change at a time. */
#include "drivers/odbc/parts.h"

/* A statement, and where its parameters come from. */
typedef struct {
    GString *sql;
    size_t condition; /* where that begins in `sql` */
    GPtrArray *columns;
    unsigned set_count; /* the first ones are new values, and the rest old */
} Shape;

static Shape shape_new(void)
{
    return (Shape){g_string_new(NULL), .columns = g_ptr_array_new()};
}

static void shape_clear(Shape *shape)
{
    g_string_free(shape->sql, TRUE);
    g_ptr_array_unref(shape->columns);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Shape, shape_clear)

typedef enum {
    BY_KEY,
    BY_EQUALS, /* the columns that are present */
    BY_SAME,   /* likewise, but 'a' is not 'A', nor 1.0 1.00 */
} Search;

static char *condition_of(const OdbcConnection *odbc, const Table *table, const Value *row,
                          Search search, GPtrArray *columns)
{
    GString *sql = g_string_new(NULL);
    for (unsigned i = 0; i < table->column_count; i++) {
        if (search == BY_KEY ? !table_is_key(table, i) : row[i].state == VALUE_ABSENT)
            continue;
        g_string_append(sql, sql->len ? " AND " : "");
        const char *match = odbc_family(odbc->dialect, &table->columns[i])->match;
        if (row[i].state == VALUE_NULL) {
            odbc_append_column(sql, odbc, "@ IS NULL", table, i);
            continue;
        }
        if (search == BY_SAME && match)
            odbc_append_column(sql, odbc, match, table, i);
        else
            odbc_append_comparison(sql, odbc, table, i, "=");
        g_ptr_array_add(columns, &table->columns[i]);
    }
    return g_string_free(sql, FALSE);
}

static void append_assignments(Shape *shape, const OdbcConnection *odbc, const Table *table,
                               const Change *change, bool by_key)
{
    for (unsigned i = 0; i < table->column_count; i++) {
        if (change->after[i].state == VALUE_ABSENT ||
            (by_key && table_is_key(table, i) && value_equal(change->before[i], change->after[i])))
            continue;
        g_string_append(shape->sql, shape->set_count++ ? ", " : " SET ");
        odbc_append_comparison(shape->sql, odbc, table, i, "=");
        g_ptr_array_add(shape->columns, &table->columns[i]);
    }
    if (!shape->set_count) /* it changes nothing, but must still find its row */
        odbc_append_column(shape->sql, odbc, " SET @ = @", table, 0);
}

static Search search_for(const Table *table, const Change *change)
{
    return change->cascade ? BY_EQUALS : row_has_key(table, change->before) ? BY_KEY : BY_SAME;
}

static void spell_change(Shape *shape, const OdbcConnection *odbc, const Table *table,
                         const Change *change)
{
    const OdbcDialect *dialect = odbc->dialect;
    g_autoptr(GString) name = g_string_new(dialect->only);
    odbc_append_table(name, odbc, table);
    if (change->kind == CHANGE_UPDATE)
        g_string_printf(shape->sql, "UPDATE %s %s", dialect->conflict_clause ?: "", name->str);
    else
        g_string_printf(shape->sql, "DELETE FROM %s", name->str);
    if (change->kind == CHANGE_TRUNCATE)
        return;
    Search search = search_for(table, change);
    if (change->kind == CHANGE_UPDATE)
        append_assignments(shape, odbc, table, change, search == BY_KEY);
    g_autofree char *condition = condition_of(odbc, table, change->before, search, shape->columns);
    shape->condition = g_string_append(shape->sql, " WHERE ")->len;
    g_string_append_printf(shape->sql,
                           search == BY_SAME && dialect->one_row ? dialect->one_row : "%s",
                           condition, name->str);
}

static void gather(const Shape *shape, const Table *table, const Change *change, Value *values)
{
    for (unsigned i = 0; i < shape->columns->len; i++) {
        ptrdiff_t column = (const Column *)shape->columns->pdata[i] - table->columns;
        values[i] = (i < shape->set_count ? change->after : change->before)[column];
    }
}

static char *spell_list(const OdbcConnection *odbc, const Shape *shape, const Table *table,
                        size_t rows)
{
    if (shape->set_count)
        return odbc->dialect->update_list(odbc, table, shape->columns, shape->set_count, rows);
    GString *sql = g_string_new(shape->sql->str);
    for (size_t i = 1; i < rows; i++)
        g_string_append_printf(sql, " OR %s", shape->sql->str + shape->condition);
    return g_string_free(sql, FALSE);
}

static bool write_lists(OdbcConnection *odbc, const Shape *shape, const Table *table,
                        OdbcParameters rest, int64_t *touched, GError **error)
{
    while (rest.count) {
        OdbcParameters part = {rest.columns, rest.width, rest.values, odbc_list_rows(odbc, rest),
                               true};
        g_autofree char *sql = part.count > 1 ? spell_list(odbc, shape, table, part.count) : NULL;
        if (!odbc_write(odbc, sql ?: shape->sql->str, part, touched, error))
            return false;
        rest.values += part.count * part.width;
        rest.count -= part.count;
    }
    return true;
}

/* The changes have one shape, and if there are several, they go by key. */
static bool change_rows(OdbcConnection *odbc, const Shape *shape, ChangeSet set, GError **error)
{
    unsigned width = shape->columns->len;
    g_autofree Value *values = g_new(Value, set.count * width + 1);
    for (size_t i = 0; i < set.count; i++)
        gather(shape, set.table, set.changes[i], values + i * width);
    int64_t touched = 0;
    OdbcParameters parameters = {(const Column **)shape->columns->pdata, width, values,
                                 .count = set.count};
    const Change *first = set.changes[0];
    bool lists = set.count > 1 && odbc->dialect->list_rows &&
                 (first->kind == CHANGE_DELETE || (shape->set_count && odbc->dialect->update_list));
    if (!(lists ? write_lists(odbc, shape, set.table, parameters, &touched, error)
                : odbc_write(odbc, shape->sql->str, parameters, &touched, error)))
        return false;
    if (first->cascade || first->kind == CHANGE_TRUNCATE || touched == (int64_t)set.count)
        return true;
    if (touched < (int64_t)set.count)
        return error_set(error, ERROR_REJECTED, NO_SUCH_ROW);
    return error_set(error, ERROR_REJECTED, "the target has %" G_GINT64_FORMAT " such rows",
                     touched);
}

static bool key_is_unique(const Table *table)
{
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        bool within = index->unique && index->plain;
        for (unsigned j = 0; within && j < index->columns->len; j++) {
            int column = table_find_column(table, index->columns->pdata[j]);
            within = column >= 0 && table_is_key(table, column);
        }
        if (within)
            return true;
    }
    return false;
}

static bool insert_rows(OdbcConnection *odbc, const ChangeSet *set, GError **error)
{
    size_t width = set->table->column_count;
    g_autofree Value *rows = g_new(Value, set->count * width);
    for (size_t i = 0; i < set->count; i++)
        memcpy(rows + i * width, set->changes[i]->after, width * sizeof *rows);
    return odbc_insert(odbc, set->table, rows, set->count, error);
}

static bool apply_set(OdbcConnection *odbc, const ChangeSet *set, GError **error)
{
    const Table *table = set->table;
    if (set->count && set->changes[0]->kind == CHANGE_INSERT)
        return insert_rows(odbc, set, error);
    bool alike = set->count > 1 && set->changes[0]->kind != CHANGE_TRUNCATE;
    for (size_t i = 0; alike && i < set->count; i++)
        alike = search_for(table, set->changes[i]) == BY_KEY;
    size_t step = alike && !odbc->dialect->counts_singly && key_is_unique(table) ? set->count : 1;
    g_auto(Shape) shape = shape_new();
    for (size_t i = 0; i < set->count; i += step) {
        if (!i || !alike) {
            shape_clear(&shape);
            shape = shape_new();
            spell_change(&shape, odbc, table, set->changes[i]);
        }
        if (!change_rows(odbc, &shape, (ChangeSet){table, set->changes + i, step}, error))
            return false;
    }
    return true;
}

bool odbc_apply(Connection *connection, const ChangeSet *sets, size_t count, CommitMode mode,
                size_t *failed, GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    *failed = count;
    *odbc->state = '\0';
    if (!odbc_begin(odbc, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!apply_set(odbc, &sets[i], error)) {
            *failed = i;
            return false;
        }
    }
    return odbc_sql_ops.commit(connection, mode, error);
}

bool odbc_find(Connection *connection, const Table *table, const Value *match, RowSink *sink,
               GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    g_auto(Shape) shape = shape_new();
    g_autofree char *condition = condition_of(odbc, table, match, BY_EQUALS, shape.columns);
    g_autofree Value *values = g_new(Value, shape.columns->len + 1);
    gather(&shape, table, &(Change){.before = match}, values);
    OdbcParameters parameters = {(const Column **)shape.columns->pdata, shape.columns->len, values,
                                 .count = 1};
    return odbc_read_where(odbc, table, condition, parameters, sink, error);
}
