/* The binlog decoder. The input's first byte picks the server, and the rest is records: a type, a
 * 16-bit size and a body. Headers are made up here, and some types stand for whole valid events, so
 * that the fuzzer soon gets to rows and statements. What comes out must be in a trail's order.
 * The records may be traced first, and are then decoded under the revision that this gives. */
#include "drivers/mysql/binlog/trace/trace.h"
#include "fuzz.h"

enum {
    /* Types that no event has */
    RECORD_RAW = 200, /* the body is the whole event */
    RECORD_BEGIN,
    RECORD_SQL,     /* the body is a statement */
    RECORD_VALUE,   /* a byte picks a column, and the rest is its value in an inserted row */
    RECORD_PARTIAL, /* a byte's worth of JSON document, and the rest is edits to it */
    RECORD_CHANGE,  /* the rows of an update or a delete of the parent */
    RECORD_DDL,     /* a statement of its own, with a word for each byte */
    START_FILE = 3,
    JSON_COLUMN = 2,
};

static const char *const labels[] = {"a", "b", "c", NULL};

static const char VOCABULARY[] =
    "ALTER TABLE "
    "t|ALTER|CREATE|DROP|RENAME|TRUNCATE|TABLE|DATABASE|IGNORE|ADD|MODIFY|CHANGE|COLUMN|"
    "CONVERT|TO|IF|EXISTS|FIRST|AFTER|DEFAULT|SET|NOT|NULL|CHARSET|UNSIGNED|AUTO_INCREMENT|AS|"
    "INDEX|"
    "PRIMARY|FOREIGN KEY|REFERENCES|ON|DELETE "
    "CASCADE|PARTITION|REORGANIZE|ENGINE|t|u|d|c0|c1|c3|c13|"
    "c21|z|int|tinyint|decimal|float|bit|varchar|char|text|blob|enum|date|(|)|,|.|-|0|9|'a'|''|"
    "\xff";

static const struct {
    const char *base, *charset;
    ValueKind kind;
    BinlogFieldType type;
    unsigned prefix;
    const char *metadata;
    int size, scale;
} columns[] = {
    {"int", NULL, KIND_INTEGER, FIELD_LONG, 0, "", 4, -1},
    {"varchar", "utf8mb4", KIND_TEXT, FIELD_VARCHAR, 2, "\1\1", 0, -1},
    {"json", NULL, KIND_JSON, FIELD_JSON, 4, "\4", 0, -1},
    {"decimal", NULL, KIND_DECIMAL, FIELD_DECIMAL, 0, "\x41\x1e", 65, 30},
    {"bit", NULL, KIND_INTEGER, FIELD_BIT, 0, "\1\1", 9, -1},
    {"float", NULL, KIND_FLOAT, FIELD_FLOAT, 0, "\4", 4, -1},
    {"year", NULL, KIND_INTEGER, FIELD_YEAR, 0, "", 2, -1},
    {"date", NULL, KIND_DATE, FIELD_DATE, 0, "", 0, -1},
    {"time", NULL, KIND_INTERVAL, FIELD_TIME, 0, "\1", 0, -1},
    {"time", NULL, KIND_INTERVAL, FIELD_OLD_TIME, 0, "", 0, -1},
    {"datetime", NULL, KIND_TIMESTAMP, FIELD_DATETIME, 0, "\6", 0, -1},
    {"datetime", NULL, KIND_TIMESTAMP, FIELD_OLD_DATETIME, 0, "", 0, -1},
    {"timestamp", NULL, KIND_INSTANT, FIELD_TIMESTAMP, 0, "\3", 0, -1},
    {"enum", NULL, KIND_ENUM, FIELD_STRING, 0, "\xf7\1", 0, -1},
    {"set", NULL, KIND_TEXT, FIELD_STRING, 0, "\xf8\1", 0, -1},
    {"binary", NULL, KIND_BYTES, FIELD_STRING, 1, "\xfe\4", 4, -1},
    {"uuid", NULL, KIND_UUID, FIELD_STRING, 1, "\xfe\x10", 0, -1},
    {"inet6", NULL, KIND_NATIVE, FIELD_STRING, 1, "\xfe\x10", 0, -1},
    {"char", "utf16", KIND_TEXT, FIELD_STRING, 1, "\xfe\x20", 0, -1},
    {"text", "ujis", KIND_TEXT, FIELD_BLOB, 2, "\2", 0, -1},
    {"text", "gb18030", KIND_TEXT, FIELD_BLOB, 2, "\2", 0, -1},
    {"blob", NULL, KIND_BYTES, FIELD_COMPRESSED_BLOB, 2, "\2", 0, -1},
};
#define COLUMN_COUNT G_N_ELEMENTS(columns)
#define BITMAP_SIZE ((COLUMN_COUNT + 7) / 8)

static GStrv words;
static Catalog *catalog;
static GPtrArray *routes;
static BinlogSchema *schema;

static void add_key(Table *table, const char *column, const char *on_delete)
{
    ForeignKey *key = table_add_foreign_key(table, column);
    g_ptr_array_add(key->columns, (gpointer)column);
    g_ptr_array_add(key->parent_columns, (gpointer)column);
    g_array_append_vals(key->parent_positions, &(int){table_find_column(table, column)}, 1);
    key->parent_name = table->name;
    key->on_delete = on_delete;
    key->on_update = "CASCADE";
}

/* One table, d.t, which is its own parent. */
static void make_schema(void)
{
    words = g_strsplit(VOCABULARY, "|", -1);
    Table *table = table_new(NULL, "t", COLUMN_COUNT);
    for (unsigned i = 0; i < COLUMN_COUNT; i++) {
        g_autofree char *name = g_strdup_printf("c%u", i);
        bool labelled = (uint8_t)*columns[i].metadata == FIELD_ENUM ||
                        (uint8_t)*columns[i].metadata == FIELD_SET;
        table->columns[i] =
            (Column){.name = intern(name),
                     .type = intern(columns[i].base),
                     .kind = columns[i].kind,
                     .size = columns[i].size,
                     .scale = columns[i].scale,
                     .charset = columns[i].charset,
                     .collation = "utf8mb4_general_ci",
                     .labels = labelled ? labels : NULL,
                     .native = {.base = intern(columns[i].base), .modifier = columns[i].size}};
    }
    table->key_count = 1;
    add_key(table, "c0", "CASCADE");
    add_key(table, "c1", "SET NULL");
    catalog = catalog_new();
    g_ptr_array_add(catalog->tables, table);
    Route *route = route_new(table);
    route->source = table_ref(table);
    routes = routes_new();
    g_ptr_array_add(routes, route);
    schema = binlog_schema_new("d", true, catalog, routes);
    for (unsigned i = 0; i < COLUMN_COUNT; i++) {
        Encoding encoding;
        if (!columns[i].charset || !charset_encoding(columns[i].charset, &encoding))
            continue;
        Charset *charset = charset_new(encoding);
        for (uint32_t code = 0; encoding >= ENCODING_SINGLE && code <= UINT16_MAX; code++)
            if (code < 0x80 || code > 0x8100)
                charset_define(charset, code, code);
        g_hash_table_insert(schema->charsets, (gpointer)columns[i].charset, charset);
    }
}

typedef struct {
    BinlogDecoder *decoder;
    Arena arena;
    Csn boundary, transaction;
} Run;

static void check_row(const Change *change, const Value *row)
{
    for (unsigned i = 0; row && i < change->table->column_count; i++) {
        g_assert(change->kind != CHANGE_INSERT || row[i].state != VALUE_ABSENT);
        value_hash(row[i], 0);
    }
}

static void check_event(Run *run, const Event *event)
{
    bool inside = event->kind != EVENT_BEGIN && event->kind != EVENT_IDLE;
    g_assert(inside == (run->transaction != 0));
    if (event->kind == EVENT_CHANGE) {
        check_row(&event->change, event->change.before);
        check_row(&event->change, event->change.after);
        return;
    }
    g_assert(event->kind == EVENT_ABANDON || event->log.csn > run->boundary);
    g_assert(event->kind != EVENT_COMMIT || event->log.csn == run->transaction);
    run->transaction = event->kind == EVENT_BEGIN ? event->log.csn : 0;
    if (event_is_boundary(event)) {
        run->boundary = event->log.csn;
        g_auto(BinlogPlace) place = {0};
        Value spellings;
        g_assert(binlog_token_read(event->log.token, &spellings, &place, NULL));
    }
}

/* The event is copied so that a read past its end is noticed. */
static bool feed_raw(Run *run, const char *data, size_t size)
{
    g_autofree char *copy = memcpy(g_malloc(size + !size), data, size);
    Event event = {.kind = EVENT_BEGIN};
    bool ok = binlog_decoder_feed(run->decoder, cursor_over(copy, size), NULL);
    while (ok && event.kind) {
        arena_reset(&run->arena);
        if ((ok = binlog_decoder_next(run->decoder, &run->arena, &event, NULL)) && event.kind)
            check_event(run, &event);
    }
    return ok;
}

static bool feed(Run *run, unsigned type, const char *body, size_t size)
{
    g_autoptr(GString) event = g_string_new(NULL);
    bytes_put_le(event, (uint64_t)type << 32, 5);
    bytes_put_le(event, (uint64_t)(BINLOG_HEADER_SIZE + size) << 32, 8);
    bytes_put_le(event, 0, 6);
    bytes_put(event, body, size);
    return feed_raw(run, event->str, event->len);
}

static bool feed_map(Run *run)
{
    g_autoptr(GString) map = g_string_new_len("\0\0\0\0\0\0\0\0\1d\0\1t", 14),
                       metadata = g_string_new(NULL);
    bytes_put_le(map, COLUMN_COUNT, 1);
    for (unsigned i = 0; i < COLUMN_COUNT; i++) {
        bytes_put_le(map, columns[i].type, 1);
        g_string_append(metadata, columns[i].metadata);
    }
    bytes_put_le(map, metadata->len, 1);
    g_string_append(map, metadata->str);
    bytes_put_le(map, 0, BITMAP_SIZE);
    return feed(run, BINLOG_TABLE_MAP, map->str, map->len);
}

/* Starts a rows event with a bitmap for each image. */
static void put_layout(GString *event, uint64_t before, uint64_t after)
{
    bytes_put_le(event, 0, 8);
    bytes_put_le(event, 2 | COLUMN_COUNT << 16, 3);
    bytes_put_le(event, before, before ? BITMAP_SIZE : 0);
    bytes_put_le(event, after, after ? BITMAP_SIZE : 0);
}

static void put_value(GString *event, unsigned column, Cursor value)
{
    bytes_put_le(event, cursor_left(&value), columns[column].prefix);
    bytes_put(event, value.next, cursor_left(&value));
}

static bool feed_rows(Run *run, unsigned type, Cursor body)
{
    g_autoptr(GString) event = g_string_new(NULL);
    unsigned choice = cursor_le(&body, 1), column = choice % COLUMN_COUNT;
    if (type == RECORD_VALUE) {
        put_layout(event, 0, 1U << column);
        bytes_put_le(event, 0, 1);
        put_value(event, column, body);
    } else if (type == RECORD_PARTIAL) {
        put_layout(event, 1 | 1U << JSON_COLUMN, 1U << JSON_COLUMN);
        bytes_put_le(event, 0, 1 + 4);
        put_value(event, JSON_COLUMN, cursor_part(&body, choice));
        bytes_put(event, "\1\1", 3);
        put_value(event, JSON_COLUMN, body);
    } else {
        put_layout(event, 3, choice % 4);
        put_value(event, 0, body);
    }
    type = type == RECORD_VALUE ? BINLOG_WRITE_ROWS
           : type == RECORD_PARTIAL
               ? BINLOG_PARTIAL_UPDATE_ROWS
               : BINLOG_WRITE_ROWS + (choice % 4 ? CHANGE_UPDATE : CHANGE_DELETE);
    return feed_map(run) && feed(run, type, event->str, event->len);
}

static bool feed_record(Run *run, unsigned type, Cursor body)
{
    static const char gtid[13] = {1}, standalone[13] = {1, [12] = 1}, session[15] = {[13] = 'd'};
    if (type == RECORD_RAW)
        return feed_raw(run, body.next, cursor_left(&body));
    if (type == RECORD_BEGIN)
        return feed(run, BINLOG_MARIADB_GTID, gtid, sizeof gtid);
    if (type >= RECORD_VALUE && type <= RECORD_CHANGE)
        return feed_rows(run, type, body);
    bool sql = type == RECORD_SQL || type == RECORD_DDL;
    g_autoptr(GString) event = g_string_new_len(session, sql ? sizeof session : 0);
    while (type == RECORD_DDL && cursor_left(&body))
        g_string_append_printf(event, "%s ", words[cursor_le(&body, 1) % g_strv_length(words)]);
    bytes_put(event, body.next, cursor_left(&body));
    return (type != RECORD_DDL || feed(run, BINLOG_MARIADB_GTID, standalone, sizeof standalone)) &&
           feed(run, sql ? BINLOG_QUERY : type, event->str, event->len);
}

static void decode(unsigned options, Cursor input, BinlogObserver *observer)
{
    g_auto(BinlogPlace) start = {START_FILE, BINLOG_FIRST_OFFSET, .gtids = gtids_new()};
    gtids_add(start.gtids, &(GtidRange){.first = 1, .last = 5}, schema->mariadb);
    Run run = {.boundary = binlog_csn(start.file, start.offset)};
    run.decoder = binlog_decoder_new(schema, &start, options & 2, run.boundary, g_get_tmp_dir());
    if (observer)
        binlog_decoder_observe(run.decoder, observer);

    bool ok = feed(&run, BINLOG_FORMAT, "\0\0\0\0", 5) &&
              (options & 4 || feed_record(&run, RECORD_BEGIN, input));
    while (ok && cursor_left(&input)) {
        unsigned type = cursor_le(&input, 1);
        size_t wanted = cursor_le(&input, 2);
        ok = feed_record(&run, type, cursor_part(&input, MIN(wanted, cursor_left(&input))));
    }
    binlog_decoder_free(run.decoder);
    arena_clear(&run.arena);
}

/* The table ends as the catalog has it, and may begin without its last column. */
static void trace(unsigned options, Cursor input, Route *route)
{
    unsigned all[COLUMN_COUNT];
    for (unsigned i = 0; i < COLUMN_COUNT; i++)
        all[i] = i;
    g_autoptr(Table) before = table_project(route->whole, all, COLUMN_COUNT - !!(options & 16));
    Trace trace = {.before = before};
    g_autoptr(Tracer) tracer = tracer_new(schema, &trace, 1);
    decode(options, input, tracer_observer(tracer));
    tracer_finish(tracer, catalog, schema->known_at = binlog_csn(START_FILE + 1, 0));
    if (trace.revision && trace.revision->after && !trace.reload)
        g_ptr_array_add(route->revisions, revision_ref(trace.revision));
    route->valid_from = trace.reload ? schema->known_at : 0;
    revision_unref(trace.revision);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!schema)
        make_schema();
    Cursor input = cursor_over(data, size);
    unsigned options = cursor_le(&input, 1);
    Route *route = routes->pdata[0];
    route->valid_from = schema->known_at = schema->until = 0;
    g_ptr_array_set_size(route->revisions, 0);
    g_hash_table_remove_all(schema->projections);
    g_string_truncate(schema->spelt, 0);
    binlog_schema_seek(schema, CSN_NEVER);
    for (unsigned i = 0; i < schema->spellings->len; i++)
        schema->spelt->str[((Spelling *)schema->spellings->pdata[i])->index] = 0;
    schema->mariadb = options & 1;
    if (options & 8)
        trace(options, input, route);
    schema->until = 0;
    decode(options, input, NULL);
    return 0;
}
