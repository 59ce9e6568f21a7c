/* Inserting rows: by INSERTs of many rows, by bulk execution where the server has it, or else in a
 * long load by LOAD DATA LOCAL from memory, which costs the server about a seventh less than SQL.
 * That turns errors into warnings, so none may pass.
 *
 * Nothing is gained from `whole`: with unique_checks off, MariaDB sorts the rows for an empty table
 * in a way that takes twice as long as inserting them in key order. */
#include "drivers/mysql/target/target.h"

enum {
    FILE_BYTES = 3 << 20,
    ERROR_VALUE_LIMIT = 1000, /* in a statement; the protocol counts warnings in 16 bits */
};

static void count_row(MyTarget *target, const Layout *layout, const Value *row)
{
    const Table *table = layout->table;
    Packet *packet = target->open;
    target->rows++;
    for (unsigned i = 0; target->loading && i < table->key_count; i++) {
        Value key = value_copy(&packet->arena, row[table->key[i]]);
        g_array_append_val(packet->keys, key);
    }
}

bool my_insert_end(MyTarget *target, const Layout *layout, GError **error)
{
    size_t rows = target->rows;
    target->rows = 0;
    if (rows && target->upserting)
        g_string_append(target->open->sql, layout->upsert);
    return !rows ||
           my_statement_end(target, layout, target->upserting ? COUNT_DUPLICATES : COUNT_TOUCHED,
                            rows, error);
}

static void append_row(MyTarget *target, const Layout *layout, const Value *row)
{
    GString *sql = target->open->sql;
    if (!target->rows)
        g_string_append(my_statement_begin(target), layout->insert);
    else
        bytes_put(sql, ",", 1);
    bytes_put(sql, "(", 1);
    for (unsigned i = 0; i < layout->count; i++) {
        bytes_put(sql, ",", i != 0);
        my_append_stored(target, layout, i, row[i]);
    }
    bytes_put(sql, ")", 1);
    count_row(target, layout, row);
}

static bool is_wide(const MyTarget *target, const Layout *layout, const Value *row)
{
    return my_row_cost(layout, row) > my_statement_budget(target);
}

static bool bind_row(MyTarget *target, const Layout *layout, const Value *row, GError **error)
{
    if (!target->rows) {
        if (!my_send(target, error))
            return false;
        GString *sql = g_string_append(my_statement_begin(target), layout->insert);
        for (unsigned i = 0; i < layout->count; i++)
            g_string_append(sql, i ? ",?" : "(?");
        g_string_append_c(sql, ')');
    }
    Packet *packet = target->open;
    size_t first = packet->cells->len;
    Value *cells =
        &g_array_index(g_array_append_vals(packet->cells, row, layout->count), Value, first);
    for (unsigned i = 0; i < layout->count; i++)
        cells[i] = value_copy(&packet->arena, my_trimmed(&layout->fields[i], row[i]));
    count_row(target, layout, row);
    return packet->arena.size + packet->cells->len * sizeof(Value) < my_statement_budget(target) ||
           my_insert_end(target, layout, error);
}

bool my_insert_row(MyTarget *target, const Layout *layout, const Value *row, GError **error)
{
    if (!my_check_nulls(layout, row, error))
        return my_abandon(target);
    if (target->binding && (!layout->count || my_has_error_value(layout, row))) {
        target->binding = false;
        if (!my_insert_end(target, layout, error))
            return false;
    }
    bool wide = is_wide(target, layout, row);
    if (target->binding && !wide)
        return bind_row(target, layout, row, error);
    if (wide && (!my_insert_end(target, layout, error) ||
                 !my_send_values(target, layout, NULL, row, error)))
        return false;
    append_row(target, layout, row);
    bool full = target->open->sql->len - target->start >= my_statement_budget(target) ||
                target->error_values >= ERROR_VALUE_LIMIT;
    return (!wide && !full) ||
           (my_insert_end(target, layout, error) && my_release_values(target, layout, error));
}

static bool add_line(MyTarget *target, const Value *row, GString *scratch, GError **error)
{
    const Layout *layout = target->loading;
    if (!my_check_nulls(layout, row, error))
        return my_abandon(target);
    if (!target->rows) {
        GString *sql = my_statement_begin(target);
        g_string_append_printf(sql,
                               "LOAD DATA LOCAL INFILE 'rows' INTO TABLE %s CHARACTER SET %s (",
                               layout->name, target->file_charset);
        my_append_columns(sql, layout->table);
        g_string_append_c(sql, ')');
    }
    GString *file = target->open->file;
    for (unsigned i = 0; i < layout->count; i++) {
        const Field *field = &layout->fields[i];
        if (row[i].state != VALUE_SET) {
            bytes_put(file, "\\N", 2);
        } else {
            target->error_values += field->error_value && !row[i].size;
            value_append_escaped(file, my_field_text(field, row[i], scratch));
        }
        bytes_put(file, i + 1 < layout->count ? "\t" : "\n", 1);
    }
    count_row(target, layout, row);
    return (file->len + target->open->keys->len * (sizeof(Value) + NUMBER_SIZE) < FILE_BYTES &&
            target->error_values < ERROR_VALUE_LIMIT) ||
           my_insert_end(target, layout, error);
}

/* A file has one character set. Bytes need "binary", under which text is stored unconverted. */
static const char *file_charset(const Layout *layout)
{
    bool bytes = false, converts = false;
    for (unsigned i = 0; i < layout->count; i++) {
        const Field *field = &layout->fields[i];
        const Column *column = field->column;
        bool is_date = column->kind >= KIND_DATE && column->kind <= KIND_INTERVAL;
        if (field->form == FORM_BITS || my_type_is(column, "vector"))
            return NULL;
        bytes |= field->form == FORM_BYTES;
        converts |= field->form == FORM_TEXT
                        ? field->binary_json || g_strcmp0(column->charset, "utf8mb4") != 0
                        : field->form == FORM_OTHER && !is_date;
    }
    return !layout->count || (bytes && converts) ? NULL : bytes ? "binary" : "utf8mb4";
}

/* Generated columns may raise so many harmless notes that a warning would be lost among them. */
static bool choose_load(MyTarget *target, GError **error)
{
    target->load_is_chosen = true;
    const char *charset = file_charset(target->loading);
    if (!charset)
        return true;
    g_autofree char *name = my_quote_literal(target->loading->table->name);
    g_autoptr(MYSQL_RES) usable =
        my_flush(target, error)
            ? my_select(target->my, error,
                        "SELECT 1 FROM DUAL WHERE @@local_infile AND NOT EXISTS (SELECT 1"
                        " FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE()"
                        " AND TABLE_NAME = %s AND GENERATION_EXPRESSION <> '')",
                        name)
            : NULL;
    target->file_charset = usable && mysql_num_rows(usable) ? charset : NULL;
    return usable != NULL;
}

/* The first statement is an INSERT, so a small table costs one round trip. */
static bool load_row(MyTarget *target, const Value *row, GString *scratch, GError **error)
{
    const Layout *layout = target->loading;
    if (target->file_charset && !is_wide(target, layout, row))
        return add_line(target, row, scratch, error);
    if ((target->file_charset && !my_insert_end(target, layout, error)) ||
        !my_insert_row(target, layout, row, error))
        return false;
    return target->rows || target->binding || target->load_is_chosen || choose_load(target, error);
}

static bool load_rows(RowSink *sink, const Value *values, size_t count, size_t bytes G_GNUC_UNUSED,
                      GError **error)
{
    MyTarget *target = (MyTarget *)sink;
    g_autoptr(GString) scratch = g_string_new(NULL);
    for (size_t i = 0; i < count; i++)
        if (!load_row(target, values + i * target->loading->count, scratch, error))
            return false;
    return true;
}

RowSink *my_load_begin(Connection *connection, const Table *table, bool whole G_GNUC_UNUSED,
                       bool native G_GNUC_UNUSED, GError **error)
{
    MyTarget *target = my_target_of(connection, error);
    if (!target ||
        (target->my->mode == OPEN_CLIENT && !my_require_rollback(target->my, table, error)))
        return NULL;
    target->sink = (RowSink){load_rows, NULL};
    target->loading = my_layout(target, table);
    target->guarded = false;
    target->binding = my_can_bind(target->my);
    target->file_charset = NULL;
    target->load_is_chosen = false;
    return &target->sink;
}

bool my_load_end(Connection *connection, GError **error)
{
    MyTarget *target = my_of(connection)->target;
    return my_insert_end(target, target->loading, error) && my_flush(target, error);
}
