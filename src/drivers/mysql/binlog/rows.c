/* A rows event has a bitmap of the columns in each of its images, then the rows. An image is a
 * bitmap of which of those are NULL, then the other values. */
#include "drivers/mysql/binlog/rows.h"

#include "drivers/mysql/binlog/compression.h"
#include "drivers/mysql/binlog/map.h"

enum {
    MAP_LIMIT = 4096,
    FLAG_UNCHECKED = 0x02,       /* foreign_key_checks was off */
    FLAG_CASCADES_LOGGED = 0x10, /* MySQL from 9.6 */
    OPTION_PARTIAL_JSON = 1,
};

/* The columns that an image holds. */
typedef struct {
    const char *bitmap;
    unsigned count;
} Image;

struct BinlogRows {
    BinlogSchema *schema;
    GHashTable *maps; /* by id */
    GString *inflated, *scratch;
    GArray *documents; /* a Cursor for each field: the JSON of the row before a partial update */

    /* The started event */
    const TableMap *map;
    ChangeKind kind;
    bool partial, cascades;
    Image before, after;
    Cursor rest;

    /* The cascades of the last row */
    GArray *derived;
    unsigned derived_done;
    Arena derived_arena;
};

BinlogRows *rows_decoder_new(BinlogSchema *schema)
{
    BinlogRows *rows = g_new0(BinlogRows, 1);
    rows->schema = schema;
    rows->maps =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, (GDestroyNotify)table_map_free);
    rows->inflated = g_string_new(NULL);
    rows->scratch = g_string_new(NULL);
    rows->documents = g_array_new(FALSE, TRUE, sizeof(Cursor));
    rows->derived = g_array_new(FALSE, FALSE, sizeof(Change));
    return rows;
}

void rows_decoder_free(BinlogRows *rows)
{
    g_hash_table_unref(rows->maps);
    g_string_free(rows->inflated, TRUE);
    g_string_free(rows->scratch, TRUE);
    g_array_unref(rows->documents);
    g_array_unref(rows->derived);
    arena_clear(&rows->derived_arena);
    g_free(rows);
}

void rows_rest(BinlogRows *rows)
{
    if (g_hash_table_size(rows->maps) > MAP_LIMIT)
        g_hash_table_remove_all(rows->maps);
}

void rows_seek(BinlogRows *rows, Csn csn)
{
    if (binlog_schema_seek(rows->schema, csn))
        g_hash_table_remove_all(rows->maps);
}

/* Every statement repeats its maps, so one that is unchanged is not read again. */
bool rows_take_map(BinlogRows *rows, Cursor body, bool *matters, GError **error)
{
    Cursor start = body;
    uint64_t id = cursor_le(&start, TABLE_ID_SIZE);
    TableMap *map = g_hash_table_lookup(rows->maps, &id);
    gsize size = 0;
    const void *known = map ? g_bytes_get_data(map->body, &size) : NULL;
    if (!map || size != cursor_left(&body) || memcmp(known, body.next, size) != 0) {
        if (!(map = table_map_read(rows->schema, body, error)))
            return false;
        g_hash_table_replace(rows->maps, &map->id, map);
    }
    *matters = map->table != NULL;
    return !map->table || !map->table->table || map->agrees ||
           table_map_fail(rows->schema, map, error);
}

/* The WRITE event of the type's family, or 0. */
static BinlogEventType family_of(BinlogEventType type)
{
    static const BinlogEventType families[] = {BINLOG_WRITE_ROWS, BINLOG_WRITE_ROWS_V1,
                                               BINLOG_COMPRESSED_WRITE_ROWS_V1,
                                               BINLOG_COMPRESSED_WRITE_ROWS};
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
        if (type >= families[i] && type <= families[i] + CHANGE_DELETE)
            return families[i];
    return 0;
}

bool binlog_is_rows_event(BinlogEventType type)
{
    return type == BINLOG_PARTIAL_UPDATE_ROWS || family_of(type);
}

static bool fail_malformed(const BinlogRows *rows, GError **error)
{
    g_autofree char *what = g_strdup_printf("a row of table %s", rows->map->table->whole->label);
    return binlog_fail_malformed(what, error);
}

static Image read_bitmap(Cursor *body, unsigned field_count)
{
    Image image = {cursor_take(body, (field_count + 7) / 8), 0};
    for (unsigned i = 0; image.bitmap && i < field_count; i++)
        image.count += bit_is_set(image.bitmap, i);
    return image;
}

static bool read_layout(BinlogRows *rows, BinlogEventType family, Cursor body)
{
    if (family == BINLOG_WRITE_ROWS || family == BINLOG_COMPRESSED_WRITE_ROWS)
        cursor_take(&body, cursor_le(&body, 2) - 2); /* extra data, such as the partition */
    unsigned count = rows->map->field_count;
    if (cursor_packed(&body) != count)
        return false;
    rows->before = rows->kind == CHANGE_INSERT ? (Image){0} : read_bitmap(&body, count);
    rows->after = rows->kind == CHANGE_DELETE ? (Image){0} : read_bitmap(&body, count);
    if (family >= BINLOG_COMPRESSED_WRITE_ROWS_V1) {
        if (!binlog_inflate(body, g_string_truncate(rows->inflated, 0)))
            return false;
        body = cursor_over(rows->inflated->str, rows->inflated->len);
    }
    rows->rest = body;
    if (rows->partial)
        g_array_set_size(rows->documents, count);
    return !body.overrun;
}

/* A fault that belongs to the past ends with another load. */
static bool fail_cascade(const BinlogSchema *schema, GError **error)
{
    const Problem *fault = schema->faults->problems->pdata[0];
    if (schema->until == CSN_NEVER || !schema->faulty->table)
        return binlog_fail_with(fault, error);
    binlog_schema_give_up(schema, schema->faulty);
    return error_set(error, ERROR_SCHEMA, "%s", fault->text);
}

bool rows_start(BinlogRows *rows, BinlogEventType type, Cursor body, bool *matters, GError **error)
{
    const BinlogSchema *schema = rows->schema;
    uint64_t id = cursor_le(&body, TABLE_ID_SIZE);
    unsigned flags = cursor_le(&body, 2);
    const TableMap *map = rows->map = g_hash_table_lookup(rows->maps, &id);
    if (!map)
        return binlog_fail_malformed("rows of an unknown table", error);
    rows->partial = type == BINLOG_PARTIAL_UPDATE_ROWS;
    BinlogEventType family = rows->partial ? BINLOG_WRITE_ROWS : family_of(type);
    rows->kind = rows->partial ? CHANGE_UPDATE : type - family;
    bool omits = rows->kind != CHANGE_INSERT && !(flags & FLAG_UNCHECKED) &&
                 (schema->mariadb || !(flags & FLAG_CASCADES_LOGGED));
    if (omits && schema->faults->problems->len)
        return fail_cascade(schema, error);
    rows->cascades = omits && map->table && map->table->links->len;
    *matters = rows->cascades || (map->table && map->table->table);
    if (!*matters)
        return true;
    if (!map->agrees)
        return table_map_fail(rows->schema, map, error);
    return read_layout(rows, family, body) || fail_malformed(rows, error);
}

static bool fail_value(const BinlogRows *rows, const Field *field, GError **error)
{
    if (field->label_count)
        return table_map_fail(rows->schema, rows->map, error);
    if (field->form != STRING_TEXT)
        return fail_malformed(rows, error);
    error_set(error, ERROR_FAILED,
              "column %s of table %s was given bytes that are no character in %s",
              field->column->name, rows->map->table->whole->label, field->column->charset);
    return error_hint(
        error,
        "mend the value or make the column binary; then run `lockstep teardown` and start again");
}

static bool read_partial_json(BinlogRows *rows, unsigned index, Cursor diffs, Arena *arena,
                              Value *value, GError **error)
{
    Cursor document = g_array_index(rows->documents, Cursor, index);
    if (!document.next)
        return binlog_fail_absent(rows->map->table, rows->map->fields[index].slot,
                                  "the row before a partial JSON update", error);
    return field_decode_json(document, diffs, rows->scratch, arena, value) ||
           fail_malformed(rows, error);
}

/* `edited` has a bit for each JSON column of the table, or is NULL. */
static Value *read_image(BinlogRows *rows, Image image, const char *edited, Arena *arena,
                         GError **error)
{
    const TableMap *map = rows->map;
    Value *row = arena_new(arena, Value, map->table->slot_count);
    const char *nulls = cursor_take(&rows->rest, (image.count + 7) / 8);
    for (unsigned i = 0, present = 0, json = 0; nulls && i < map->field_count; i++) {
        const Field *field = &map->fields[i];
        bool is_edit = edited && field->type == FIELD_JSON && bit_is_set(edited, json++);
        ValueState state = !bit_is_set(image.bitmap, i)   ? VALUE_ABSENT
                           : bit_is_set(nulls, present++) ? VALUE_NULL
                                                          : VALUE_SET;
        Cursor stored = state == VALUE_SET ? field_take(field, &rows->rest) : (Cursor){0};
        if (field->slot < 0)
            continue;
        Value *value = &row[field->slot];
        if (state != VALUE_SET) {
            *value = (Value){.state = state};
        } else if (is_edit) {
            if (!read_partial_json(rows, i, stored, arena, value, error))
                return NULL;
        } else if (!field_decode(field, stored, rows->scratch, arena, value)) {
            fail_value(rows, field, error);
            return NULL;
        }
        if (rows->partial)
            g_array_index(rows->documents, Cursor, i) = stored;
    }
    if (!rows->rest.overrun)
        return row;
    fail_malformed(rows, error);
    return NULL;
}

static Value *read_after(BinlogRows *rows, Arena *arena, GError **error)
{
    const char *edited = NULL;
    if (rows->partial && cursor_packed(&rows->rest) & OPTION_PARTIAL_JSON)
        edited = cursor_take(&rows->rest, (rows->map->json_count + 7) / 8);
    return read_image(rows, rows->after, edited, arena, error);
}

/* Makes up for what a minimal image leaves out, where that is possible. */
static bool complete_images(const Watched *watched, const Value *before, Value *after, Arena *arena,
                            GError **error)
{
    const Table *table = watched->table;
    for (unsigned i = 0; before && after && i < watched->slot_count; i++)
        if (after[i].state == VALUE_ABSENT)
            after[i] = before[i];
    for (unsigned i = 0; table && i < table->column_count; i++) {
        if (before && before[i].state == VALUE_ABSENT &&
            (!table->key_count || table_is_key(table, i)))
            return binlog_fail_absent(watched, i, "the row before a change", error);
        if (!before && after[i].state == VALUE_ABSENT &&
            (after[i] = field_default(&table->columns[i], arena)).state == VALUE_ABSENT)
            return binlog_fail_absent(
                watched, i, "an inserted row, whose default only the server knows", error);
    }
    return true;
}

static bool read_row(BinlogRows *rows, Arena *arena, Change *change, GError **error)
{
    const Watched *watched = rows->map->table;
    const char *start = rows->rest.next;
    Value *before = NULL, *after = NULL;
    if ((rows->kind != CHANGE_INSERT &&
         !(before = read_image(rows, rows->before, NULL, arena, error))) ||
        (rows->kind != CHANGE_DELETE && !(after = read_after(rows, arena, error))))
        return false;
    if (rows->rest.next == start)
        return fail_malformed(rows, error);
    unsigned count = rows->map->field_count;
    bool full = (!before || rows->before.count == count) && (!after || rows->after.count == count);
    if (!full && !complete_images(watched, before, after, arena, error))
        return false;
    if (after)
        spellings_observe(rows->schema, watched, after);
    *change = (Change){watched->table, before, after, rows->kind, false};
    if (!rows->cascades)
        return true;
    arena_reset(&rows->derived_arena);
    g_array_set_size(rows->derived, rows->derived_done = 0);
    return cascades_derive(rows->schema, watched, before, after, &rows->derived_arena,
                           rows->derived, error);
}

bool rows_next(BinlogRows *rows, Arena *arena, Change *change, GError **error)
{
    for (change->table = NULL; !change->table;) {
        if (rows->derived_done < rows->derived->len) {
            *change = g_array_index(rows->derived, Change, rows->derived_done++);
            change->before = row_copy(change->table, change->before, arena);
            change->after = row_copy(change->table, change->after, arena);
        } else if (!cursor_left(&rows->rest)) {
            return true;
        } else if (!read_row(rows, arena, change, error)) {
            return false;
        }
    }
    return true;
}
