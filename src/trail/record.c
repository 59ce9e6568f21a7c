#include "trail/record.h"

#include "model/tokens.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAGIC "lockstep"

enum {
    MAGIC_SIZE = sizeof MAGIC - 1,
    CHECK_SIZE = 4,
    SHORT_HEAD_SIZE = CHECK_SIZE + 2,
    GUARDED_LENGTH = 16384,
    NUMBER_LIMIT = 10, /* bytes */
    COLUMN_LEAST_SIZE = 6,
    ANCESTOR_LIMIT = 64,

    TARGET_CASCADE = 1,
    TARGET_SAME = 2,
    TARGET_ID_SHIFT = 2,
    COLUMN_PADDED = 1,
    COLUMN_NOT_NULL = 2,
    COLUMN_UNSIGNED = 4,
    COLUMN_MAY_MISFIT = 8,
};

static uint32_t check_of(const char *data, size_t size, Address at)
{
    return (uint32_t)(XXH3_64bits(data, size) + at.rba + at.file * 0x9e3779b1ULL);
}

/* Writing. */

static inline char *store_number(char *to, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *to++ = (char)(number | 0x80);
    *to++ = (char)number;
    return to;
}

static inline void put_number(GString *out, uint64_t number)
{
    out->len = store_number(bytes_extend(out, NUMBER_LIMIT), number) - out->str;
}

static void put_signed(GString *out, int64_t number)
{
    put_number(out, ((uint64_t)number << 1) ^ (uint64_t)(number >> 63));
}

static void put_values(GString *out, const Value *values, unsigned count)
{
    size_t most = (size_t)count * NUMBER_LIMIT;
    for (unsigned i = 0; i < count; i++)
        most += values[i].size;
    char *to = bytes_extend(out, most);
    for (unsigned i = 0; i < count; i++) {
        Value value = values[i];
        if (value.state != VALUE_SET) {
            *to++ = (char)(value.state == VALUE_NULL);
            continue;
        }
        to = store_number(to, (uint64_t)value.size + 2);
        if (value.size)
            to = mempcpy(to, value.data, value.size);
    }
    out->len = to - out->str;
}

size_t record_row_size(const Value *row, unsigned count)
{
    char digits[NUMBER_LIMIT];
    size_t size = 0;
    for (unsigned i = 0; i < count; i++)
        size += store_number(digits, (uint64_t)row[i].size + 2) - digits + row[i].size;
    return size;
}

static void put_string(GString *out, const char *text)
{
    Value value = value_of_text(text);
    put_values(out, &value, 1);
}

static void put_place(GString *out, const LogPosition *log, int64_t time)
{
    put_number(out, log->csn);
    put_number(out, log->epoch);
    put_values(out, &log->token, 1);
    put_signed(out, time);
}

/* Leaves room for the shortest head. The payload follows, and then finish_record. */
static size_t start_record(GString *out, RecordType type)
{
    bytes_extend(out, SHORT_HEAD_SIZE)[CHECK_SIZE] = (char)type;
    return out->len - SHORT_HEAD_SIZE;
}

static void finish_record(GString *out, size_t start, Address at)
{
    size_t length = out->len - start - SHORT_HEAD_SIZE;
    if (length >= 0x80) {
        char digits[NUMBER_LIMIT];
        size_t more = store_number(digits, length) - digits - 1;
        more += length >= GUARDED_LENGTH ? CHECK_SIZE : 0;
        char *payload = bytes_extend(out, more) - length;
        memmove(payload + more, payload, length);
    }
    char *covered = out->str + start + CHECK_SIZE;
    char *guard = store_number(covered + 1, length);
    if (length >= GUARDED_LENGTH)
        store_be(guard, check_of(covered, guard - covered, at), CHECK_SIZE);
    store_be(out->str + start, check_of(covered, out->str + out->len - covered, at), CHECK_SIZE);
}

void record_put_header(GString *out, const Header *header)
{
    size_t start = start_record(out, RECORD_HEADER);
    bytes_put(out, MAGIC, MAGIC_SIZE);
    put_number(out, header->version);
    put_number(out, header->file);
    put_number(out, header->previous_size);
    put_values(out, &header->source, 1);
    put_place(out, &header->log, header->time);
    finish_record(out, start, (Address){header->file, 0});
}

static void put_layout(GString *out, const Table *table)
{
    put_string(out, table->schema);
    put_string(out, table->name);
    put_number(out, table->column_count);
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        put_string(out, column->name);
        put_number(out, column->kind);
        put_signed(out, column->size);
        put_signed(out, column->scale);
        put_number(out, column->padded * COLUMN_PADDED | column->not_null * COLUMN_NOT_NULL |
                            column->is_unsigned * COLUMN_UNSIGNED |
                            column->may_misfit * COLUMN_MAY_MISFIT);
        put_string(out, column->type);
    }
    put_number(out, table->key_count);
    for (unsigned i = 0; i < table->key_count; i++)
        put_number(out, table->key[i]);
}

static void put_dependent(GString *out, const Table *table)
{
    put_layout(out, table);
    put_number(out, table->foreign_keys->len);
    for (unsigned i = 0; i < table->foreign_keys->len; i++) {
        const ForeignKey *key = table->foreign_keys->pdata[i];
        put_string(out, key->parent_name);
        put_string(out, key->on_update);
        put_string(out, key->on_delete);
        put_number(out, key->columns->len);
        for (unsigned j = 0; j < key->columns->len; j++) {
            put_string(out, key->columns->pdata[j]);
            put_string(out, key->parent_columns->pdata[j]);
        }
    }
}

void record_put_table(GString *out, Address at, unsigned id, const Table *table)
{
    size_t start = start_record(out, RECORD_TABLE);
    put_number(out, id);
    put_layout(out, table);
    for (unsigned i = 0; table->dependents && i < table->dependents->len; i++)
        put_dependent(out, table->dependents->pdata[i]);
    for (unsigned depth = 0; table->partition && table->parents->len && depth < ANCESTOR_LIMIT;
         depth++) {
        table = table->parents->pdata[0];
        g_autoptr(Table) ancestor = table_new(table->schema, table->name, 0);
        put_dependent(out, ancestor);
    }
    finish_record(out, start, at);
}

void record_put_change(GString *out, Address at, unsigned table_id, const Event *event)
{
    const Change *change = &event->change;
    static const RecordType types[] = {[CHANGE_INSERT] = RECORD_INSERT,
                                       [CHANGE_UPDATE] = RECORD_UPDATE,
                                       [CHANGE_DELETE] = RECORD_DELETE,
                                       [CHANGE_TRUNCATE] = RECORD_TRUNCATE};
    bool update = change->kind == CHANGE_UPDATE, same = update && change->before == change->after;
    size_t start = start_record(out, types[change->kind]);
    put_number(out, (uint64_t)table_id << TARGET_ID_SHIFT | (same ? TARGET_SAME : 0) |
                        (change->cascade ? TARGET_CASCADE : 0));
    if (update || change->kind == CHANGE_DELETE)
        put_values(out, change->before, change->table->column_count);
    if ((update && !same) || change->kind == CHANGE_INSERT)
        put_values(out, change->after, change->table->column_count);
    if (event->tokens.size)
        bytes_put(out, event->tokens.data, event->tokens.size);
    finish_record(out, start, at);
}

void record_put_event(GString *out, Address at, const Event *event)
{
    static const RecordType types[] = {[EVENT_BEGIN] = RECORD_BEGIN,
                                       [EVENT_COMMIT] = RECORD_COMMIT,
                                       [EVENT_ABANDON] = RECORD_ABANDON,
                                       [EVENT_IDLE] = RECORD_IDLE,
                                       [EVENT_BARRIER] = RECORD_BARRIER};
    size_t start = start_record(out, types[event->kind]);
    if (event->kind == EVENT_BEGIN) {
        put_number(out, event->log.csn);
        put_signed(out, event->time);
        put_number(out, event->transaction);
    } else if (event_is_boundary(event)) {
        put_place(out, &event->log, event->time);
        if (event->tokens.size)
            bytes_put(out, event->tokens.data, event->tokens.size);
    }
    finish_record(out, start, at);
}

/* Reading. Whatever is out of range counts as an overrun. */

static inline uint64_t get_number(Cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && cursor->next < cursor->end; shift += 7) {
        uint8_t byte = *cursor->next++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    cursor->overrun = true;
    return 0;
}

static inline uint64_t get_at_most(Cursor *cursor, uint64_t most)
{
    uint64_t number = get_number(cursor);
    cursor->overrun |= number > most;
    return number > most ? 0 : number;
}

static int64_t get_signed(Cursor *cursor)
{
    uint64_t number = get_number(cursor);
    return (int64_t)((number >> 1) ^ -(number & 1));
}

static inline Value get_value(Cursor *cursor)
{
    uint64_t number = get_at_most(cursor, UINT32_MAX + 2ULL);
    if (number < 2)
        return number ? NULL_VALUE : ABSENT_VALUE;
    const char *data = cursor_take(cursor, number - 2);
    return data ? value_of(data, number - 2) : ABSENT_VALUE;
}

static const char *get_string(Cursor *cursor)
{
    Value value = get_value(cursor);
    g_autofree char *text = value.state == VALUE_SET ? g_strndup(value.data, value.size) : NULL;
    return intern(text);
}

static const char *get_name(Cursor *cursor)
{
    const char *name = get_string(cursor);
    cursor->overrun |= !name;
    return name ?: "";
}

static void get_place(Cursor *cursor, LogPosition *log, int64_t *time)
{
    log->csn = get_number(cursor);
    log->epoch = get_at_most(cursor, UINT32_MAX);
    log->token = get_value(cursor);
    *time = get_signed(cursor);
}

/* A value in a column of numbers is read as eight bytes. Only a misfit is longer. */
static inline const Value *get_row(Cursor *cursor, const Table *table, Arena *arena)
{
    Value *row = arena_new(arena, Value, table->column_count);
    for (unsigned i = 0; i < table->column_count; i++) {
        row[i] = get_value(cursor);
        cursor->overrun |= row[i].state == VALUE_SET && row[i].size < NUMBER_SIZE &&
                           table->columns[i].kind < KIND_BYTES;
    }
    return row;
}

static bool used_up(Cursor cursor)
{
    return !cursor.overrun && cursor.next == cursor.end;
}

bool record_get_head(Cursor bytes, Address at, RecordHead *head)
{
    const char *start = bytes.next;
    cursor_take(&bytes, CHECK_SIZE);
    const char *covered = bytes.next;
    head->type = cursor_be(&bytes, 1);
    head->length = get_at_most(&bytes, INT64_MAX);
    if (head->length >= GUARDED_LENGTH) {
        uint32_t expected = check_of(covered, bytes.next - covered, at);
        if (cursor_be(&bytes, CHECK_SIZE) != expected)
            return false;
    }
    head->head_size = bytes.next - start;
    return !bytes.overrun;
}

bool record_intact(const char *record, size_t size, Address at)
{
    return load_be(record, CHECK_SIZE) == check_of(record + CHECK_SIZE, size - CHECK_SIZE, at);
}

bool record_get_header(Cursor payload, Header *header)
{
    const char *magic = cursor_take(&payload, MAGIC_SIZE);
    if (!magic || memcmp(magic, MAGIC, MAGIC_SIZE) != 0)
        return false;
    header->version = get_number(&payload);
    if (header->version > TRAIL_VERSION)
        return true;
    header->file = get_number(&payload);
    header->previous_size = get_number(&payload);
    header->source = get_value(&payload);
    get_place(&payload, &header->log, &header->time);
    return header->version > 0 && header->source.state == VALUE_SET && used_up(payload);
}

uint64_t record_get_table_id(Cursor *payload)
{
    return get_number(payload);
}

static Table *get_layout(Cursor *cursor)
{
    const char *schema = get_string(cursor);
    const char *name = get_name(cursor);
    size_t most = MIN((cursor->end - cursor->next) / COLUMN_LEAST_SIZE, G_MAXUINT16);
    Table *table = table_new(schema, name, get_at_most(cursor, most));
    for (unsigned i = 0; i < table->column_count; i++) {
        Column *column = &table->columns[i];
        column->name = get_name(cursor);
        column->kind = get_at_most(cursor, KIND_NATIVE);
        column->size = (int)get_signed(cursor);
        column->scale = (int)get_signed(cursor);
        uint64_t flags = get_at_most(cursor, 2 * COLUMN_MAY_MISFIT - 1);
        column->padded = flags & COLUMN_PADDED;
        column->not_null = flags & COLUMN_NOT_NULL;
        column->is_unsigned = flags & COLUMN_UNSIGNED;
        column->may_misfit = flags & COLUMN_MAY_MISFIT;
        column->type = get_string(cursor);
    }
    table->key_count = get_at_most(cursor, table->column_count);
    for (unsigned i = 0; i < table->key_count; i++)
        table->key[i] = get_at_most(cursor, table->column_count - 1);
    return table;
}

static Table *get_dependent(Cursor *cursor)
{
    Table *table = get_layout(cursor);
    for (uint64_t keys = get_number(cursor); keys && !cursor->overrun; keys--) {
        ForeignKey *key = table_add_foreign_key(table, NULL);
        key->parent_schema = table->schema;
        key->parent_name = get_name(cursor);
        key->on_update = get_string(cursor);
        key->on_delete = get_string(cursor);
        for (uint64_t columns = get_at_most(cursor, table->column_count); columns; columns--) {
            g_ptr_array_add(key->columns, (char *)get_name(cursor));
            g_ptr_array_add(key->parent_columns, (char *)get_name(cursor));
        }
        cursor->overrun |= !key->columns->len;
    }
    return table;
}

Table *record_get_table(Cursor definition)
{
    g_autoptr(Table) table = get_layout(&definition);
    Table *part = table;
    for (unsigned depth = 0; !definition.overrun && !used_up(definition);) {
        Table *other = get_dependent(&definition);
        if (!other->column_count) {
            part->partition = other->partitioned = true;
            g_ptr_array_add(part->parents, other);
            part = other;
            definition.overrun |= ++depth > ANCESTOR_LIMIT;
            continue;
        }
        table->dependents = table->dependents ?: tables_new();
        g_ptr_array_add(table->dependents, other);
    }
    return used_up(definition) ? g_steal_pointer(&table) : NULL;
}

static inline bool get_tokens(Cursor payload, Event *event)
{
    event->tokens = ABSENT_VALUE;
    if (G_LIKELY(payload.overrun || used_up(payload)))
        return !payload.overrun;
    event->tokens = value_of(payload.next, payload.end - payload.next);
    return tokens_are_whole(event->tokens);
}

static bool get_change(Cursor payload, ChangeKind kind, const GPtrArray *tables, Arena *arena,
                       Event *event)
{
    uint64_t target = get_number(&payload);
    if (target >> TARGET_ID_SHIFT >= tables->len)
        return false;
    const Table *table = tables->pdata[target >> TARGET_ID_SHIFT];
    Change change = {.table = table, .kind = kind, .cascade = target & TARGET_CASCADE};
    if (kind == CHANGE_UPDATE || kind == CHANGE_DELETE)
        change.before = get_row(&payload, table, arena);
    if (kind == CHANGE_UPDATE && target & TARGET_SAME)
        change.after = change.before;
    else if (kind == CHANGE_UPDATE || kind == CHANGE_INSERT)
        change.after = get_row(&payload, table, arena);
    event->kind = EVENT_CHANGE;
    event->change = change;
    return get_tokens(payload, event);
}

static bool get_boundary(Cursor payload, EventKind kind, Event *event)
{
    event->kind = kind;
    get_place(&payload, &event->log, &event->time);
    return get_tokens(payload, event);
}

bool record_get_event(RecordType type, Cursor payload, const GPtrArray *tables, Arena *arena,
                      Event *event)
{
    switch (type) {
    case RECORD_INSERT:
        return get_change(payload, CHANGE_INSERT, tables, arena, event);
    case RECORD_UPDATE:
        return get_change(payload, CHANGE_UPDATE, tables, arena, event);
    case RECORD_DELETE:
        return get_change(payload, CHANGE_DELETE, tables, arena, event);
    case RECORD_TRUNCATE:
        return get_change(payload, CHANGE_TRUNCATE, tables, arena, event);
    case RECORD_COMMIT:
        return get_boundary(payload, EVENT_COMMIT, event);
    case RECORD_IDLE:
        return get_boundary(payload, EVENT_IDLE, event);
    case RECORD_BARRIER:
        return get_boundary(payload, EVENT_BARRIER, event);
    case RECORD_BEGIN:
        event->kind = EVENT_BEGIN;
        event->log.csn = get_number(&payload);
        event->time = get_signed(&payload);
        event->transaction = get_number(&payload);
        return used_up(payload);
    case RECORD_ABANDON:
        event->kind = EVENT_ABANDON;
        return used_up(payload);
    default:
        return false;
    }
}
