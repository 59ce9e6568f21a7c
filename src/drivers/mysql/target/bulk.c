/* MariaDB's bulk execution: one prepared INSERT, and an array of values for each column. It costs
 * the server half as much as the same rows in SQL, and a third less than LOAD DATA. */
#include "drivers/mysql/target/target.h"

bool my_can_bind(const MyConnection *my)
{
    unsigned long capabilities = 0;
    mariadb_get_infov(my->handle, MARIADB_CONNECTION_EXTENDED_SERVER_CAPABILITIES, &capabilities);
    return my->mariadb && my->may_prepare &&
           capabilities & MARIADB_CLIENT_STMT_BULK_OPERATIONS >> 32;
}

static enum enum_field_types parameter_type(const Field *field)
{
    switch (field->column->kind) {
    case KIND_BOOLEAN:
    case KIND_INTEGER:
        return MYSQL_TYPE_LONGLONG;
    case KIND_FLOAT:
        return MYSQL_TYPE_DOUBLE;
    default:
        return field->form == FORM_BYTES  ? MYSQL_TYPE_BLOB
               : field->form == FORM_BITS ? MYSQL_TYPE_NEWDECIMAL
                                          : MYSQL_TYPE_STRING;
    }
}

static MYSQL_BIND bind_column(const Field *field, const Value *cells, size_t stride, size_t rows,
                              Arena *arena)
{
    union {
        int64_t integer;
        double real;
    } *numbers = arena_alloc(arena, rows * sizeof *numbers);
    const char **strings = arena_new(arena, const char *, rows);
    enum enum_field_types type = parameter_type(field);
    bool is_number = type == MYSQL_TYPE_LONGLONG || type == MYSQL_TYPE_DOUBLE;
    MYSQL_BIND bind = {
        .buffer_type = type,
        .buffer = is_number ? (void *)numbers : (void *)strings,
        .length = arena_new(arena, unsigned long, rows),
        .u.indicator = arena_alloc(arena, rows),
    };
    for (size_t i = 0; i < rows; i++) {
        Value value = cells[i * stride];
        bool set = value.state == VALUE_SET;
        bind.u.indicator[i] = set ? STMT_INDICATOR_NONE : STMT_INDICATOR_NULL;
        bind.length[i] = value.size;
        strings[i] = value.data;
        if (set && type == MYSQL_TYPE_LONGLONG)
            numbers[i].integer = value_integer(value);
        else if (set && type == MYSQL_TYPE_DOUBLE)
            numbers[i].real = value_float(value);
    }
    return bind;
}

bool my_execute_bound(MYSQL_STMT *statement, const Layout *layout, Packet *packet)
{
    unsigned rows = packet->cells->len / layout->count;
    MYSQL_BIND *binds = arena_new(&packet->arena, MYSQL_BIND, layout->count);
    for (unsigned i = 0; i < layout->count; i++)
        binds[i] = bind_column(&layout->fields[i], &g_array_index(packet->cells, Value, i),
                               layout->count, rows, &packet->arena);
    return !mysql_stmt_attr_set(statement, STMT_ATTR_PREBIND_PARAMS, &layout->count) &&
           !mysql_stmt_attr_set(statement, STMT_ATTR_ARRAY_SIZE, &rows) &&
           !mysql_stmt_bind_param(statement, binds) &&
           !mariadb_stmt_execute_direct(statement, packet->sql->str, packet->sql->len);
}
