#include "engine/publish/envelope.h"

#include "base/log.h"

#define MEMBER(type, name) "{\"type\":\"" type "\",\"optional\":true,\"field\":\"" name "\"}"
#define TIMES MEMBER("int64", "ts_ms") "," MEMBER("int64", "ts_us") "," MEMBER("int64", "ts_ns")

// clang-format off
static const char source_members[] =
    MEMBER("string", "version") "," MEMBER("string", "connector") "," MEMBER("string", "name") ","
    MEMBER("string", "db") "," MEMBER("string", "schema") "," MEMBER("string", "table") "," TIMES ","
    MEMBER("string", "snapshot") "," MEMBER("int64", "txId") "," MEMBER("int64", "lsn") ","
    MEMBER("string", "sequence");
static const char last_members[] =
    "{\"type\":\"struct\",\"fields\":[" MEMBER("string", "id") "," MEMBER("int64", "total_order") ","
    MEMBER("int64", "data_collection_order") "],\"optional\":true,\"name\":\"event.block\","
    "\"version\":1,\"field\":\"transaction\"},"
    "{\"type\":\"string\",\"optional\":false,\"field\":\"op\"}," TIMES;
// clang-format on

typedef struct {
    JsonField field;
    GString *label; /* "name": */
} Member;

struct Envelope {
    Table *table;
    bool schemas, skips_truncations;
    GString *key_head, *value_head, *source_head;
    Member members[];
};

Provenance provenance_of(const Driver *driver, const Endpoint *source, const char *name,
                         Notation notation)
{
    const char *dialect = driver ? driver->dialect : "lockstep";
    const char *rest = source ? endpoint_path(source) : "//";
    const char *path = g_str_has_prefix(rest, "//") ? rest + 2 + strcspn(rest + 2, "/?") : NULL;
    g_autofree char *database =
        path && *path == '/' ? g_uri_unescape_segment(path + 1, path + strcspn(path, "?"), NULL)
                             : NULL;
    return (Provenance){g_str_equal(dialect, "postgres") ? "postgresql" : dialect, intern(name),
                        source ? intern(database ?: "main") : NULL, notation};
}

/* Only the key is required, since `before` may have nothing else. */
static void put_struct(GString *out, const Envelope *envelope, bool key, const char *subject)
{
    const Table *table = envelope->table;
    put_literal(out, "{\"type\":\"struct\",\"fields\":[");
    for (unsigned i = 0; i < (key ? table->key_count : table->column_count); i++) {
        unsigned at = key ? table->key[i] : i;
        bool required = table->columns[at].not_null && table_is_key(table, at);
        g_string_append(out, i ? ",{" : "{");
        field_put_schema(out, &envelope->members[at].field);
        g_string_append_printf(out, ",\"optional\":%s,\"field\":", required ? "false" : "true");
        put_quoted(out, table->columns[at].name);
        put_literal(out, "}");
    }
    g_string_append_printf(out, "],\"optional\":%s,\"name\":\"%s.%s\"", key ? "false" : "true",
                           subject, key ? "Key" : "Value");
}

static void write_schemas(Envelope *envelope, const char *connector, const char *subject)
{
    g_autofree char *name =
        g_strcanon(g_strdup(subject), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".", '_');
    put_literal(envelope->key_head, "{\"schema\":");
    put_struct(envelope->key_head, envelope, true, name);
    put_literal(envelope->key_head, "},\"payload\":");

    GString *out = envelope->value_head;
    put_literal(out, "{\"schema\":{\"type\":\"struct\",\"fields\":[");
    put_struct(out, envelope, false, name);
    put_literal(out, ",\"field\":\"before\"},");
    put_struct(out, envelope, false, name);
    g_string_append_printf(out,
                           ",\"field\":\"after\"},{\"type\":\"struct\",\"fields\":[%s],"
                           "\"optional\":false,\"name\":\"io.debezium.connector.%s.Source\","
                           "\"field\":\"source\"},%s],\"optional\":false,\"name\":\"%s.Envelope\","
                           "\"version\":2},\"payload\":",
                           source_members, connector, last_members, name);
}

Envelope *envelope_new(const Provenance *provenance, const Table *table, const char *subject)
{
    Envelope *envelope = g_malloc(sizeof *envelope + table->column_count * sizeof(Member));
    *envelope = (Envelope){
        table_ref(table),   provenance->notation.schemas, provenance->notation.skips_truncations,
        g_string_new(NULL), g_string_new(NULL),           g_string_new(NULL)};
    for (unsigned i = 0; i < table->column_count; i++) {
        Member *member = &envelope->members[i];
        *member =
            (Member){field_for(&table->columns[i], &provenance->notation), g_string_new(NULL)};
        put_quoted(member->label, table->columns[i].name);
        put_literal(member->label, ":");
    }
    if (envelope->schemas)
        write_schemas(envelope, provenance->connector, subject);
    put_literal(envelope->value_head, "{\"before\":");

    const char *const texts[][2] = {
        {"version", LOCKSTEP_VERSION}, {"connector", provenance->connector},
        {"name", provenance->name},    {"db", provenance->database},
        {"schema", table->schema},     {"table", table->name},
    };
    put_literal(envelope->source_head, ",\"source\":{");
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        if (!texts[i][1])
            continue;
        g_string_append_printf(envelope->source_head, "\"%s\":", texts[i][0]);
        put_quoted(envelope->source_head, texts[i][1]);
        put_literal(envelope->source_head, ",");
    }
    return envelope;
}

void envelope_free(Envelope *envelope)
{
    if (!envelope)
        return;
    for (unsigned i = 0; i < envelope->table->column_count; i++)
        g_string_free(envelope->members[i].label, TRUE);
    g_string_free(envelope->key_head, TRUE);
    g_string_free(envelope->value_head, TRUE);
    g_string_free(envelope->source_head, TRUE);
    table_unref(envelope->table);
    g_free(envelope);
}

static Value text_of(const GString *text)
{
    return value_of(text->str, text->len);
}

uint64_t envelope_key_style(const Envelope *envelope)
{
    const Table *table = envelope->table;
    g_autoptr(GString) style = g_string_new(table->key_count ? envelope->key_head->str : "");
    for (unsigned i = 0; i < table->key_count; i++) {
        const Member *member = &envelope->members[table->key[i]];
        g_string_append(style, member->label->str);
        if (member->field.column->kind != KIND_INTEGER)
            field_put_schema(style, &member->field);
    }
    return value_hash(text_of(style), 0);
}

static void put_string(GString *out, const GString *text)
{
    bytes_put(out, text->str, text->len);
}

void scribe_clear(Scribe *scribe)
{
    GString *texts[] = {scribe->opening, scribe->middle,    scribe->closing,
                        scribe->key,     scribe->other_key, scribe->value};
    for (size_t i = 0; scribe->key && i < G_N_ELEMENTS(texts); i++)
        g_string_free(texts[i], TRUE);
}

static GString *emptied(GString **text)
{
    *text = *text ?: g_string_new(NULL);
    (*text)->len = 0;
    return *text;
}

static void put_times(GString *out, int64_t time)
{
    put_literal(out, "\"ts_ms\":");
    put_integer(out, time / 1000);
    put_literal(out, ",\"ts_us\":");
    put_integer(out, time);
    put_literal(out, ",\"ts_ns\":");
    put_integer(out, (int64_t)((uint64_t)time * 1000));
}

void scribe_begin(Scribe *scribe, const Event *begin, bool snapshot)
{
    emptied(&scribe->key);
    emptied(&scribe->other_key);
    emptied(&scribe->value);
    scribe->snapshot = snapshot;

    GString *out = emptied(&scribe->opening);
    put_times(out, begin->time);
    if (snapshot) {
        put_literal(out, ",\"snapshot\":\"true\",\"txId\":null");
    } else {
        put_literal(out, ",\"snapshot\":\"false\",\"txId\":");
        put_integer(out, (int64_t)begin->transaction);
    }
    put_literal(out, ",\"lsn\":");
    put_integer(out, (int64_t)begin->log.csn);
    put_literal(out, ",\"sequence\":");
    put_literal(emptied(&scribe->middle), "\"[\\\"");
    put_integer(scribe->middle, (int64_t)begin->log.csn);
    put_literal(scribe->middle, "\\\",\\\"");

    out = emptied(&scribe->closing);
    put_literal(out, "\",");
    put_times(out, g_get_real_time());
    put_literal(out, "}");
}

static bool fail_on_value(const Envelope *envelope, const Value *row, unsigned column, Value value,
                          GError **error)
{
    const Column *described = &envelope->table->columns[column];
    g_autoptr(GString) text = g_string_new(NULL);
    table_append_key(text, envelope->table, row);
    g_string_append_printf(text, "): column %s is ", described->name);
    value_append_literal(text, described->kind, value, 60);
    error_set(error, ERROR_FAILED, "table %s (%s, which its type in the schema cannot express",
              envelope->table->label, text->str);
    return error_hint(error, "in the target's URL, set %sschemas.enable=false",
                      described->kind == KIND_DECIMAL ? "decimal.handling.mode=string or "
                      : described->kind >= KIND_DATE && described->kind < KIND_INSTANT
                          ? "time.precision.mode=isostring or "
                          : "");
}

/* `known` has what is absent in `row`, or is `row` itself. With none, that is left out. */
static bool put_row(GString *out, const Envelope *envelope, bool key, const Value *row,
                    const Value *known, GError **error)
{
    const Table *table = envelope->table;
    if (!row) {
        put_literal(out, "null");
        return true;
    }
    put_literal(out, "{");
    for (unsigned i = 0, count = key ? table->key_count : table->column_count; i < count; i++) {
        unsigned at = key ? table->key[i] : i;
        const Member *member = &envelope->members[at];
        if (row[at].state == VALUE_ABSENT && !known)
            continue;
        Value value = row[at].state == VALUE_ABSENT ? known[at] : row[at];
        put_string(out, member->label);
        if (!field_put(out, &member->field, value) && envelope->schemas)
            return fail_on_value(envelope, row, at, value, error);
        put_literal(out, ",");
    }
    out->len -= out->str[out->len - 1] == ',';
    put_literal(out, "}");
    return true;
}

static bool write_key(GString *out, const Envelope *envelope, const Value *row, const Value *known,
                      Value *key, GError **error)
{
    *key = NULL_VALUE;
    if (!envelope->table->key_count)
        return true;
    out->len = 0;
    put_string(out, envelope->key_head);
    if (!put_row(out, envelope, true, row, known, error))
        return false;
    bytes_put(out, "}", envelope->schemas);
    *key = text_of(out);
    return true;
}

/* Completes the message with its value. */
static bool deliver(Scribe *scribe, const Envelope *envelope, char op, const Change *change,
                    TopicMessage message, GError **error)
{
    const Value *before = op == 'c' || change->before == change->after ? NULL : change->before;
    const Value *after = op == 'd' ? NULL : change->after;
    GString *out = emptied(&scribe->value);
    put_string(out, envelope->value_head);
    if (!put_row(out, envelope, false, before, NULL, error))
        return false;
    put_literal(out, ",\"after\":");
    if (!put_row(out, envelope, false, after, change->before ?: after, error))
        return false;
    put_string(out, envelope->source_head);
    put_string(out, scribe->opening);
    if (scribe->snapshot) {
        put_literal(out, "null");
    } else {
        put_string(out, scribe->middle);
        put_integer(out, scribe->place);
        put_literal(out, "\\\"]\"");
    }
    put_literal(out, "},\"transaction\":null,\"op\":\"");
    bytes_put(out, &op, 1);
    put_string(out, scribe->closing);
    bytes_put(out, "}", envelope->schemas);
    message.value = text_of(out);
    if (scribe->deliver(scribe, &message, error))
        return true;
    if (!error_is(*error, ERROR_REJECTED) || !(after ?: before))
        return false;
    g_autoptr(GString) key = g_string_new(NULL);
    table_append_key(key, envelope->table, before ?: after);
    (*error)->code = ERROR_FAILED;
    return error_context(error, "table %s (%s)", envelope->table->label, key->str);
}

/* A truncation's key is JSON's null, since a compacted topic refuses a message without one. */
bool scribe_write(Scribe *scribe, const Envelope *envelope, const Change *change, GError **error)
{
    if (change->kind == CHANGE_TRUNCATE && envelope->skips_truncations) {
        log_warning(
            "a truncation of %s is skipped, as asked, so its consumers keep rows that are gone",
            envelope->table->label);
        return true;
    }
    if (change->kind == CHANGE_TRUNCATE) {
        const char *none = envelope->schemas ? "{\"schema\":null,\"payload\":null}" : "null";
        TopicMessage message = {value_of_text(none), .everywhere = true};
        return deliver(scribe, envelope, 't', change, message, error);
    }
    const Value *before = change->before, *after = change->after;
    Value key, new_key = NULL_VALUE;
    bool moves = change->kind == CHANGE_UPDATE && before != after && change->table->key_count &&
                 change_moves_key(change);
    if (!write_key(scribe->key, envelope, before ?: after, before ?: after, &key, error) ||
        (moves && !write_key(scribe->other_key, envelope, after, before, &new_key, error)))
        return false;
    if (after && !moves) {
        char op = (char)(before ? 'u' : scribe->snapshot ? 'r' : 'c');
        return scribe->only_removes ||
               deliver(scribe, envelope, op, change, (TopicMessage){.key = key}, error);
    }
    TopicMessage removal = {key, .header = moves ? "__debezium.newkey" : NULL,
                            .header_value = new_key};
    TopicMessage arrival = {new_key, .header = "__debezium.oldkey", .header_value = key};
    return deliver(scribe, envelope, 'd', change, removal, error) &&
           (key.state == VALUE_NULL ||
            scribe->deliver(scribe, &(TopicMessage){key, .value = NULL_VALUE}, error)) &&
           (!moves || scribe->only_removes ||
            deliver(scribe, envelope, 'c', change, arrival, error));
}
