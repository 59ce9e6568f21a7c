#include "drivers/postgres/pgoutput.h"

#include "drivers/postgres/types.h"

/* A published table. */
typedef struct {
    const Route *route; /* NULL: passed over */
    unsigned field_count;
    struct {
        int column; /* in route->source, or -1 */
        bool identity;
    } fields[];
} Relation;

struct PgOutput {
    GHashTable *routes, *relations; /* by OID */
    uint32_t timeline;
    Csn position; /* of the last boundary */

    bool in_transaction;
    Event begin; /* held back until the first change, so that empty transactions cost nothing */
    bool begun, barrier;
    uint32_t truncated; /* tables of the current TRUNCATE message that are done */
};

PgOutput *pgoutput_new(const GPtrArray *routes, uint32_t timeline, Csn after)
{
    PgOutput *decoder = g_new0(PgOutput, 1);
    decoder->routes = g_hash_table_new(NULL, NULL);
    decoder->relations = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    decoder->timeline = timeline;
    decoder->position = after;
    for (unsigned i = 0; i < routes->len; i++) {
        Route *route = routes->pdata[i];
        if (route->source)
            g_hash_table_insert(decoder->routes, GUINT_TO_POINTER(route->whole->id), route);
    }
    return decoder;
}

void pgoutput_free(PgOutput *decoder)
{
    if (!decoder)
        return;
    g_hash_table_unref(decoder->routes);
    g_hash_table_unref(decoder->relations);
    g_free(decoder);
}

static bool fail_malformed(char type, GError **error)
{
    return error_set(error, ERROR_FAILED,
                     "the source sent a replication message (type 0x%02x) that lockstep does not "
                     "understand",
                     (unsigned char)type);
}

/* Matches the stream's columns with the route's; returns how they differ, or NULL. */
static const char *match_fields(Relation *relation, Cursor *message)
{
    const Table *whole = relation->route->whole, *table = relation->route->source;
    unsigned stored = 0, identifying = 0, mapped = 0;
    for (unsigned i = 0; i < relation->field_count; i++) {
        bool identity = cursor_be(message, 1) & 1;
        const char *name = cursor_string(message);
        uint32_t type = cursor_be(message, 4);
        int32_t modifier = (int32_t)cursor_be(message, 4);
        int known = table_find_column(whole, name), column = table_find_column(table, name);
        if (known < 0 || whole->columns[known].native.declared_id != type ||
            whole->columns[known].native.modifier != modifier)
            return "its columns changed";
        relation->fields[i].column = column;
        relation->fields[i].identity = identity;
        stored += !whole->columns[known].generated;
        mapped += column >= 0;
        identifying +=
            identity && column >= 0 && (!table->key_count || table_is_key(table, column));
    }
    for (unsigned i = 0; i < whole->column_count; i++)
        stored -= !whole->columns[i].generated;
    if (stored || mapped != table->column_count)
        return "its columns changed";
    if (identifying != (table->key_count ?: table->column_count))
        return "its replica identity changed";
    return NULL;
}

static bool decode_relation(PgOutput *decoder, Cursor *message, GError **error)
{
    gpointer id = GUINT_TO_POINTER(cursor_be(message, 4));
    const char *schema = cursor_string(message), *name = cursor_string(message);
    cursor_take(message, 1);
    unsigned count = cursor_be(message, 2);
    Relation *relation = g_malloc0(sizeof *relation + count * sizeof *relation->fields);
    relation->route = g_hash_table_lookup(decoder->routes, id);
    relation->field_count = count;
    g_hash_table_insert(decoder->relations, id, relation);
    if (!relation->route)
        return true;

    const Table *table = relation->route->whole;
    const char *change = strcmp(schema, table->schema) != 0 || strcmp(name, table->name) != 0
                             ? "it was renamed"
                             : match_fields(relation, message);
    if (!change)
        return true;
    relation->route = NULL;
    return error_set(error, ERROR_SCHEMA, "table %s changed on the source: %s", table->label,
                     change);
}

/* In a key tuple, columns outside the identity look like NULL but are unknown. */
static Value *decode_tuple(const Relation *relation, Cursor *message, bool key_only, Arena *arena)
{
    const Table *table = relation->route->source;
    if (cursor_be(message, 2) != relation->field_count)
        return NULL;
    Value *row = arena_new(arena, Value, table->column_count);
    for (unsigned i = 0; i < relation->field_count; i++) {
        char tag = (char)cursor_be(message, 1);
        size_t size = tag == 't' ? cursor_be(message, 4) : 0;
        const char *text = cursor_take(message, size);
        int column = relation->fields[i].column;
        if (!text || (tag != 't' && tag != 'n' && tag != 'u'))
            return NULL;
        if (column < 0)
            continue;
        if (tag == 'u' || (key_only && !relation->fields[i].identity))
            row[column] = ABSENT_VALUE;
        else if (tag == 'n')
            row[column] = NULL_VALUE;
        else if (!pg_value_parse(&table->columns[column], text, size, arena, &row[column]))
            return NULL;
    }
    return row;
}

static bool decode_rows(const Relation *relation, char type, Cursor *message, Arena *arena,
                        Change *change)
{
    const Table *table = relation->route->source;
    Value *before = NULL, *after = NULL;
    char tag = (char)cursor_be(message, 1);
    if (type != 'I' && (tag == 'K' || tag == 'O')) {
        if (!(before = decode_tuple(relation, message, tag == 'K', arena)))
            return false;
        tag = type == 'U' ? (char)cursor_be(message, 1) : tag;
    }
    if (type != 'D' && (tag != 'N' || !(after = decode_tuple(relation, message, false, arena))))
        return false;
    /* An unchanged TOAST value is absent from the new tuple even if the old one has it. */
    for (unsigned i = 0; before && after && i < table->column_count; i++)
        if (after[i].state == VALUE_ABSENT)
            after[i] = before[i];
    *change = (Change){
        .table = table,
        .kind = type == 'I'   ? CHANGE_INSERT
                : type == 'U' ? CHANGE_UPDATE
                              : CHANGE_DELETE,
        .before = type == 'U' && !before ? after : before,
        .after = after,
    };
    return before || after;
}

/* Takes the next table of a TRUNCATE message. */
static uint32_t next_truncated(PgOutput *decoder, Cursor *message, bool *again)
{
    uint32_t count = cursor_be(message, 4);
    cursor_take(message, 1 + 4 * (size_t)decoder->truncated);
    *again = ++decoder->truncated < count;
    if (!*again)
        decoder->truncated = 0;
    return cursor_be(message, 4);
}

static bool decode_change(PgOutput *decoder, char type, Cursor *message, Arena *arena, Event *event,
                          bool *again, GError **error)
{
    if (!decoder->in_transaction)
        return fail_malformed(type, error);
    if (decoder->begin.log.csn <= decoder->position)
        return true;
    if (!decoder->begun) {
        *event = decoder->begin;
        decoder->begun = *again = true;
        return true;
    }
    uint32_t id = type == 'T' ? next_truncated(decoder, message, again) : cursor_be(message, 4);
    const Relation *relation = g_hash_table_lookup(decoder->relations, GUINT_TO_POINTER(id));
    if (!relation)
        return fail_malformed(type, error);
    if (!relation->route)
        return true;

    event->kind = EVENT_CHANGE;
    event->log = decoder->begin.log;
    if (type == 'T') {
        event->change = (Change){.table = relation->route->source, .kind = CHANGE_TRUNCATE};
        return true;
    }
    size_t size = message->end - message->next;
    *message = cursor_over(arena_copy(arena, message->next, size), size);
    return decode_rows(relation, type, message, arena, &event->change) ||
           fail_malformed(type, error);
}

static void decode_commit(PgOutput *decoder, Cursor *message, Arena *arena, Event *event)
{
    cursor_take(message, 1 + 8);
    Lsn end = cursor_be(message, 8);
    decoder->in_transaction = false;
    if (decoder->begin.log.csn <= decoder->position)
        return;
    event->kind = decoder->begun ? EVENT_COMMIT : decoder->barrier ? EVENT_BARRIER : EVENT_IDLE;
    decoder->position = decoder->begun ? decoder->begin.log.csn : end;
    event->log = pg_log_position(arena, decoder->position, decoder->timeline, end);
    event->time = decoder->begin.time;
}

bool pgoutput_decode(PgOutput *decoder, Cursor message, Arena *arena, Event *event, bool *again,
                     GError **error)
{
    char type = (char)cursor_be(&message, 1);
    bool ok = true;
    event->kind = EVENT_NONE;
    *again = false;
    if (type == 'I' || type == 'U' || type == 'D' || type == 'T') {
        ok = decode_change(decoder, type, &message, arena, event, again, error);
    } else if (type == 'B' && !decoder->in_transaction) {
        decoder->begin = (Event){.kind = EVENT_BEGIN, .log.epoch = decoder->timeline};
        decoder->begin.log.csn = cursor_be(&message, 8) + 1;
        decoder->begin.time = pg_unix_time(cursor_be(&message, 8));
        decoder->begin.transaction = cursor_be(&message, 4);
        decoder->in_transaction = true;
        decoder->begun = decoder->barrier = false;
    } else if (type == 'C' && decoder->in_transaction) {
        decode_commit(decoder, &message, arena, event);
    } else if (type == 'R') {
        ok = decode_relation(decoder, &message, error);
    } else if (type == 'M') {
        cursor_take(&message, 1 + 8);
        decoder->barrier |= strcmp(cursor_string(&message), PG_BARRIER_PREFIX) == 0;
    } else if (type != 'Y' && type != 'O') { /* a type's name, a transaction's origin */
        return fail_malformed(type, error);
    }
    return ok && (!message.overrun || fail_malformed(type, error));
}

void pgoutput_idle(PgOutput *decoder, Lsn end, int64_t server_time, Arena *arena, Event *event)
{
    event->kind = EVENT_NONE;
    if (decoder->in_transaction || end <= decoder->position)
        return;
    decoder->position = end;
    event->kind = EVENT_IDLE;
    event->log = pg_log_position(arena, end, decoder->timeline, end);
    event->time = server_time;
}
