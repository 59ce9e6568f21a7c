/* Values and rows as SQL text. */
#include "drivers/mysql/target/target.h"

enum {
    SMALL_VALUE = 256, /* bytes; these stay in a statement whose other values are sent ahead */
    VALUE_OVERHEAD = 32,
};

static bool type_is_among(const Column *column, const char *const *names)
{
    return g_strv_contains(names, column->native.base);
}

#define TYPE_IS(column, ...) type_is_among(column, (const char *const[]){__VA_ARGS__, NULL})

static Form form_of(const Column *column)
{
    if (TYPE_IS(column, "tinyint", "smallint", "mediumint", "int", "bigint", "decimal"))
        return FORM_NUMBER;
    if (TYPE_IS(column, "bit", "year"))
        return FORM_BITS;
    if (TYPE_IS(column, "float", "double"))
        return FORM_FLOAT;
    if (TYPE_IS(column, "date", "datetime", "timestamp", "time", "uuid", "inet4", "inet6"))
        return FORM_OTHER;
    bool binary = strstr(column->native.base, "binary") || strstr(column->native.base, "blob");
    return binary || column->kind == KIND_BYTES ? FORM_BYTES : FORM_TEXT;
}

static Field describe_field(const Table *table, unsigned position)
{
    const Column *column = &table->columns[position];
    Form form = form_of(column);
    return (Field){
        .column = column,
        .name = my_quote_name(column->name),
        .form = form,
        .key = table_is_key(table, position),
        .trims = my_type_is(column, "char") && form == FORM_TEXT,
        .error_value =
            my_type_is(column, "enum") && column->labels && !g_strv_contains(column->labels, ""),
        .binary_json = my_type_is(column, "json"),
        .large = (form == FORM_TEXT || form == FORM_BYTES) &&
                 !TYPE_IS(column, "char", "varchar", "binary", "varbinary", "enum", "set"),
    };
}

/* True if a row can collide with another only by having its key. */
static bool only_key_is_unique(const Table *table)
{
    unsigned found = 0;
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        if (!index->unique && !index->primary)
            continue;
        if (!index->plain || index->columns->len != table->key_count)
            return false;
        for (unsigned j = 0; j < index->columns->len; j++) {
            int column = table_find_column(table, index->columns->pdata[j]);
            if (column < 0 || !table_is_key(table, column))
                return false;
        }
        found++;
    }
    return found;
}

/* MySQL warns of VALUES(), and has had row aliases since 8.0.19. */
static char *upsert_clause(const MyConnection *my, const Layout *layout)
{
    bool alias = !my->mariadb && my->version >= 80019;
    GString *sql = g_string_new(alias ? " AS " MY_OWN_PREFIX "new" : "");
    const char *joint = " ON DUPLICATE KEY UPDATE ";
    for (unsigned i = 0; i < layout->count; i++) {
        const Field *field = &layout->fields[i];
        if (field->key && !field->column->updates_to_now)
            continue;
        g_string_append_printf(sql, alias ? "%s%s = " MY_OWN_PREFIX "new.%s" : "%s%s = VALUES(%s)",
                               joint, field->name, field->name);
        joint = ", ";
    }
    return g_string_free(sql, FALSE);
}

const Layout *my_layout(MyTarget *target, const Table *table)
{
    Layout *layout = g_hash_table_lookup(target->layouts, table);
    if (layout)
        return layout;
    layout = g_malloc0(sizeof(Layout) + table->column_count * sizeof(Field));
    layout->table = table_ref(table);
    layout->name = my_quote_name(table->name);
    layout->count = table->column_count;
    for (unsigned i = 0; i < layout->count; i++)
        layout->fields[i] = describe_field(table, i);
    GString *insert = g_string_new(NULL);
    g_string_printf(insert, "INSERT INTO %s (", layout->name);
    my_append_columns(insert, table);
    layout->insert = g_string_free(g_string_append(insert, ") VALUES "), FALSE);
    if (!table->partial && table->key_count < layout->count && only_key_is_unique(table))
        layout->upsert = upsert_clause(target->my, layout);
    g_hash_table_insert(target->layouts, (Table *)table, layout);
    return layout;
}

void my_layout_free(Layout *layout)
{
    table_unref((Table *)layout->table);
    g_free(layout->insert);
    g_free(layout->upsert);
    g_free(layout);
}

Value my_trimmed(const Field *field, Value value)
{
    while (field->trims && value.size && value.data[value.size - 1] == ' ')
        value.size--;
    return value;
}

bool my_has_error_value(const Layout *layout, const Value *row)
{
    for (unsigned i = 0; i < layout->count; i++)
        if (layout->fields[i].error_value && row[i].state == VALUE_SET && !row[i].size)
            return true;
    return false;
}

static bool is_string(const Field *field)
{
    return field->column->kind >= KIND_BYTES;
}

static void append_number(GString *out, const Field *field, Value value)
{
    ValueKind kind = field->column->kind;
    bool as_digit = kind == KIND_BOOLEAN && field->form != FORM_TEXT;
    value_append_text(out, as_digit ? KIND_INTEGER : kind, value);
}

Value my_field_text(const Field *field, Value value, GString *scratch)
{
    if (is_string(field))
        return my_trimmed(field, value);
    append_number(g_string_truncate(scratch, 0), field, value);
    return value_of(scratch->str, scratch->len);
}

static bool is_numeral(Value value)
{
    size_t digits = 0, points = 0;
    for (size_t i = value.size && value.data[0] == '-'; i < value.size; i++) {
        if (g_ascii_isdigit(value.data[i]))
            digits++;
        else if (value.data[i] != '.' || points++)
            return false;
    }
    return digits;
}

/* Exact numbers go bare, since a string would be compared with the column as a float. */
void my_append_value(GString *sql, const Field *field, Value value)
{
    bool exact = field->form == FORM_NUMBER || field->form == FORM_BITS;
    if (value.state != VALUE_SET) {
        bytes_put(sql, "NULL", strlen("NULL"));
    } else if (!is_string(field)) {
        size_t quotes = !exact || field->column->kind == KIND_FLOAT;
        bytes_put(sql, "'", quotes);
        append_number(sql, field, value);
        bytes_put(sql, "'", quotes);
    } else if (exact && is_numeral(value)) {
        bytes_put(sql, value.data, value.size);
    } else {
        if (field->form == FORM_BYTES)
            bytes_put(sql, "_binary", strlen("_binary"));
        value = my_trimmed(field, value);
        my_append_literal(sql, value.data, value.size);
    }
}

static bool goes_ahead(const Field *field, Value value)
{
    return value.size > SMALL_VALUE && !field->key;
}

/* Variables are numbered by column: first the new values, then the old. */
static void append_operand(MyTarget *target, const Field *field, unsigned variable, Value value)
{
    GString *sql = target->open->sql;
    if (!target->in_variables || !goes_ahead(field, value))
        my_append_value(sql, field, value);
    else
        g_string_append_printf(
            sql, field->form == FORM_BYTES ? "@v%u" : "CONVERT(@v%u USING utf8mb4)", variable);
}

void my_append_stored(MyTarget *target, const Layout *layout, unsigned column, Value value)
{
    const Field *field = &layout->fields[column];
    target->error_values += field->error_value && value.state == VALUE_SET && !value.size;
    append_operand(target, field, column, value);
}

void my_append_match(GString *sql, const Layout *layout, const Value *row, bool present)
{
    const char *joint = "";
    for (unsigned i = 0; i < layout->count; i++) {
        const Field *field = &layout->fields[i];
        if (present ? row[i].state == VALUE_ABSENT : !field->key)
            continue;
        g_string_append(g_string_append(g_string_append(sql, joint), field->name), " = ");
        my_append_value(sql, field, row[i]);
        joint = " AND ";
    }
}

static void append_same_bytes(MyTarget *target, const Field *field, unsigned variable, Value value)
{
    GString *sql = target->open->sql;
    bool parsed = field->binary_json && !target->my->mariadb;
    g_string_append_printf(sql,
                           field->form == FORM_TEXT
                               ? " AND CAST(CONVERT(%s USING utf8mb4) AS BINARY) = CAST(%s"
                               : " AND CAST(%s AS BINARY) = CAST(%s",
                           field->name, parsed ? "CAST(" : "");
    append_operand(target, field, variable, value);
    g_string_append(sql, parsed ? " AS JSON) AS BINARY)" : " AS BINARY)");
}

/* A column's own "=" lets an index be used, but takes 'a' for 'A' and 0 for -0. */
void my_append_twin_match(MyTarget *target, const Layout *layout, const Value *row)
{
    GString *sql = g_string_append(target->open->sql, "TRUE");
    for (unsigned i = 0; i < layout->count; i++) {
        const Field *field = &layout->fields[i];
        bool string = field->form == FORM_TEXT || field->form == FORM_BYTES;
        if (row[i].state != VALUE_SET) {
            g_string_append_printf(sql, " AND %s <=> NULL", field->name);
            continue;
        }
        if (!string || (!field->large && row[i].size <= SMALL_VALUE)) {
            g_string_append_printf(sql, " AND %s = ", field->name);
            my_append_value(sql, field, row[i]);
        }
        if (string) {
            append_same_bytes(target, field, layout->count + i, row[i]);
        } else if (field->column->kind == KIND_FLOAT && value_float(row[i]) == 0 &&
                   !target->my->mariadb) {
            g_string_append_printf(sql, " AND CONCAT(%s * 1e0) = ", field->name);
            my_append_value(sql, field, row[i]);
        }
    }
}

size_t my_row_cost(const Layout *layout, const Value *row)
{
    size_t cost = 0;
    for (unsigned i = 0; row && i < layout->count; i++)
        cost += 2 * (size_t)row[i].size + VALUE_OVERHEAD;
    return cost;
}

static bool name_value(const Layout *layout, const Value *row, unsigned column, GError **error)
{
    g_autoptr(GString) key = g_string_new(NULL);
    table_append_key(key, layout->table, row);
    return error_context(error, "row (%s), column %s", key->str,
                         layout->fields[column].column->name);
}

/* AUTO_INCREMENT and TIMESTAMP columns make up a value for NULL, even in strict mode. */
bool my_check_nulls(const Layout *layout, const Value *row, GError **error)
{
    for (unsigned i = 0; i < layout->count; i++)
        if (G_UNLIKELY(row[i].state == VALUE_NULL && layout->fields[i].column->not_null))
            return error_set(error, ERROR_REJECTED, "the target's column cannot be NULL") ||
                   name_value(layout, row, i, error);
    return true;
}

static bool send_variable(MyTarget *target, unsigned variable, Value value, GError **error)
{
    size_t piece = target->my->max_packet / 4;
    for (size_t sent = 0; sent < value.size; sent += piece) {
        GString *sql = my_statement_begin(target);
        g_string_append_printf(sql,
                               sent ? "SET @v%u = CONCAT(@v%u, _binary" : "SET @v%u = (_binary",
                               variable, variable);
        my_append_literal(sql, value.data + sent, MIN(piece, value.size - sent));
        g_string_append_c(sql, ')');
        if (!my_statement_end(target, NULL, COUNT_NONE, 0, error))
            return false;
    }
    return true;
}

static bool send_row(MyTarget *target, const Layout *layout, const Value *row, unsigned first,
                     GError **error)
{
    size_t limit = target->my->max_packet;
    for (unsigned i = 0; row && i < layout->count; i++) {
        const Field *field = &layout->fields[i];
        if (row[i].size > limit) {
            error_set(error, ERROR_REJECTED,
                      "the value has %u bytes, and the target's max_allowed_packet is %zu",
                      row[i].size, limit);
            name_value(layout, row, i, error);
            error_hint(error, "on the target, run " MY_RAISE_PACKET);
            return my_abandon(target);
        }
        if (goes_ahead(field, row[i]) &&
            !send_variable(target, first + i, my_trimmed(field, row[i]), error))
            return false;
    }
    return true;
}

bool my_send_values(MyTarget *target, const Layout *layout, const Value *before, const Value *after,
                    GError **error)
{
    target->in_variables =
        my_row_cost(layout, before) + my_row_cost(layout, after) > target->my->max_packet / 2;
    return !target->in_variables || (send_row(target, layout, after, 0, error) &&
                                     send_row(target, layout, before, layout->count, error));
}

bool my_release_values(MyTarget *target, const Layout *layout, GError **error)
{
    if (!target->in_variables)
        return true;
    target->in_variables = false;
    GString *sql = my_statement_begin(target);
    for (unsigned i = 0; i < 2 * layout->count; i++)
        g_string_append_printf(sql, "%s@v%u = ''", i ? ", " : "SET ", i);
    return my_statement_end(target, NULL, COUNT_NONE, 0, error);
}
