#include "drivers/postgres/stream/pgoutput.h"

#include "drivers/postgres/stream/relation.h"
#include "drivers/postgres/types.h"

struct PgOutput {
    GHashTable *routes, *relations; /* by OID */
    GPtrArray *tables;              /* definitions for the changes that revisions cover */
    Csn known_at;
    uint32_t timeline;
    Csn position; /* of the last boundary */

    bool in_transaction;
    Event begin; /* held back until the first change, so that empty transactions cost nothing */
    bool begun, barrier;
    uint32_t truncated; /* tables of the current TRUNCATE message that are done */
};

PgOutput *pgoutput_new(const GPtrArray *routes, uint32_t timeline, Csn after, Csn known_at)
{
    PgOutput *decoder = g_new0(PgOutput, 1);
    decoder->routes = g_hash_table_new(NULL, NULL);
    decoder->relations = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    decoder->tables = tables_new();
    decoder->known_at = known_at;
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
    g_ptr_array_unref(decoder->tables);
    g_free(decoder);
}

static bool fail_malformed(char type, GError **error)
{
    return error_set(error, ERROR_FAILED,
                     "the source sent a replication message (type 0x%02x) that lockstep does not "
                     "understand",
                     (unsigned char)type);
}

/* If the catalog has been traced past this change, it will never explain it. */
static bool fail_unexplained(const PgOutput *decoder, const Route *route, const char *reason,
                             GError **error)
{
    if (decoder->begin.log.csn <= decoder->known_at && route->progress)
        route->progress->stale = true;
    return error_set(error, ERROR_SCHEMA, "table %s changed on the source: %s", route->whole->label,
                     reason);
}

static bool is_label(const Column *column, Value value)
{
    for (const char *const *label = column->labels; label && *label; label++)
        if (strncmp(*label, value.data, value.size) == 0 && strlen(*label) == value.size)
            return true;
    return false;
}

/* No message announces a new label. */
static bool knows_labels(const Table *table, const Value *row)
{
    for (unsigned i = 0; row && i < table->column_count; i++)
        if (table->columns[i].kind == KIND_ENUM && row[i].state == VALUE_SET &&
            !is_label(&table->columns[i], row[i]))
            return false;
    return true;
}

/* In a key tuple, columns outside the identity look like NULL but are unknown. */
static Value *decode_tuple(const Relation *relation, Cursor *message, bool key_only, Arena *arena)
{
    const Table *table = relation->table;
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
    const Table *table = relation->table;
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
    Relation *relation = g_hash_table_lookup(decoder->relations, GUINT_TO_POINTER(id));
    if (!relation)
        return fail_malformed(type, error);
    const Route *route = relation->route;
    Csn csn = decoder->begin.log.csn;
    if (!route || csn <= route->valid_from)
        return true;
    const char *reason = relation->table && csn <= relation->bound_until
                             ? NULL
                             : relation_bind(relation, csn, decoder->tables);
    if (reason)
        return fail_unexplained(decoder, route, reason, error);

    event->kind = EVENT_CHANGE;
    event->tokens = ABSENT_VALUE;
    event->log = decoder->begin.log;
    if (type == 'T') {
        event->change = (Change){.table = relation->table, .kind = CHANGE_TRUNCATE};
        return true;
    }
    size_t size = message->end - message->next;
    *message = cursor_over(arena_copy(arena, message->next, size), size);
    if (!decode_rows(relation, type, message, arena, &event->change))
        return fail_malformed(type, error);
    return !relation->has_labels ||
           (knows_labels(relation->table, event->change.before) &&
            knows_labels(relation->table, event->change.after)) ||
           fail_unexplained(decoder, route, "the labels of one of its types changed", error);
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
        gpointer id = GUINT_TO_POINTER(cursor_be(&message, 4));
        g_hash_table_insert(decoder->relations, id,
                            relation_read(&message, g_hash_table_lookup(decoder->routes, id)));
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
