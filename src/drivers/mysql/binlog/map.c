#include "drivers/mysql/binlog/map.h"

enum {
    COLUMN_LIMIT = 8192, /* twice the servers' */
    OPTIONAL_NAMES = 4,  /* with binlog_row_metadata = FULL */
};

void table_map_free(TableMap *map)
{
    g_bytes_unref(map->body);
    g_free(map->fields);
    g_free(map);
}

bool table_map_fail(const BinlogSchema *schema, const TableMap *map, GError **error)
{
    binlog_schema_give_up(schema, map->table);
    return error_set(error, ERROR_SCHEMA, "table %s changed on the source: its columns changed",
                     map->table->whole->label);
}

static bool names_agree(const Table *whole, Cursor optional)
{
    while (cursor_left(&optional)) {
        unsigned type = cursor_le(&optional, 1);
        Cursor names = cursor_part(&optional, cursor_packed(&optional));
        for (unsigned i = 0; type == OPTIONAL_NAMES && i < whole->column_count; i++) {
            Cursor name = cursor_part(&names, cursor_packed(&names));
            const char *known = whole->columns[i].name;
            if (!value_equal(value_of_text(known), value_of(name.next, cursor_left(&name))))
                return false;
        }
    }
    return true;
}

/* After the columns that it lists, MariaDB logs the hash of each long unique index. Of a mere
 * parent only the referenced columns count, and an interim may not know a column's type. */
static bool bind_fields(const BinlogSchema *schema, TableMap *map, const char *types,
                        Cursor metadata)
{
    const Table *whole = map->table->whole;
    bool exact = map->table->table != NULL;
    for (unsigned i = map->field_count; i < whole->column_count; i++)
        if (exact || map->table->slots[i] >= 0)
            return false;
    map->fields = g_new(Field, map->field_count);
    for (unsigned i = 0; i < map->field_count; i++) {
        Field *field = &map->fields[i];
        if (!field_describe(field, (uint8_t)types[i], &metadata))
            return false;
        map->json_count += field->type == FIELD_JSON;
        if (i >= whole->column_count) {
            if (exact && (!schema->mariadb || field->type != FIELD_LONGLONG))
                return false;
            continue;
        }
        const Column *column = &whole->columns[i];
        field->slot = map->table->slots[i];
        if (field->slot < 0 && (!exact || !column->native.base))
            continue;
        if (!column->native.base ||
            !field_bind(field, column,
                        g_hash_table_lookup(schema->charsets, column->charset ?: "")))
            return false;
    }
    return !metadata.overrun && !cursor_left(&metadata);
}

const char *table_map_name(const BinlogSchema *schema, Cursor *body)
{
    cursor_take(body,
                TABLE_ID_SIZE + 2 + 1); /* flags, and the length of a name that also ends in NUL */
    const char *database = cursor_string(body);
    cursor_take(body, 1);
    const char *name = cursor_string(body);
    return binlog_schema_is_database(schema, database) ? name : NULL;
}

TableMap *table_map_read(const BinlogSchema *schema, Cursor body, GError **error)
{
    Cursor whole = body;
    const char *name = table_map_name(schema, &body);
    uint64_t count = cursor_packed(&body);
    const char *types = cursor_take(&body, count);
    Cursor metadata = cursor_part(&body, cursor_packed(&body));
    cursor_take(&body, (count + 7) / 8); /* which may be NULL */
    if (body.overrun || count > COLUMN_LIMIT) {
        binlog_fail_malformed("a table map", error);
        return NULL;
    }
    TableMap *map = g_new(TableMap, 1);
    *map = (TableMap){.id = load_le(whole.next, TABLE_ID_SIZE),
                      .body = g_bytes_new(whole.next, cursor_left(&whole)),
                      .field_count = count};
    if (name)
        map->table = binlog_schema_find(schema, name);
    map->agrees = map->table && bind_fields(schema, map, types, metadata) &&
                  (!map->table->table || names_agree(map->table->whole, body));
    return map;
}
