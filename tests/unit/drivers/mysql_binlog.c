/* What no server at hand can be made to send: offsets past 4 GiB, the missing offsets of MariaDB
 * 11.4, a transaction cut off by a crash, and unknown events. */
#include "drivers/mysql/binlog/decoder.h"

#define GIB (1ULL << 30)

enum {
    FILE_NUMBER = 7,
    GTID_SIZE = BINLOG_HEADER_SIZE + 13,
    IGNORABLE = 0x80,
};

typedef struct {
    Catalog *catalog;
    GPtrArray *routes;
    BinlogSchema *schema;
    BinlogDecoder *decoder;
    GString *log; /* a letter for each event, and the offset in its CSN */
    GError *error;
} Rig;

/* `end` is the event's end in its file, or 0. */
static void feed(Rig *rig, unsigned type, uint64_t end, unsigned flags, const char *body,
                 size_t size)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    bytes_put_le(bytes, 0, 4);
    bytes_put_le(bytes, type, 1 + 4);
    bytes_put_le(bytes, BINLOG_HEADER_SIZE + size, 4);
    bytes_put_le(bytes, end, 4);
    bytes_put_le(bytes, flags, 2);
    bytes_put(bytes, body, size);
    g_auto(Arena) arena = {0};
    Event event;
    bool ok = binlog_decoder_feed(rig->decoder, cursor_over(bytes->str, bytes->len), &rig->error);
    while (ok && binlog_decoder_next(rig->decoder, &arena, &event, &rig->error) && event.kind) {
        g_string_append_c(rig->log, "-BrCAI"[event.kind]);
        if (event.kind == EVENT_COMMIT || event.kind == EVENT_IDLE)
            g_string_append_printf(rig->log, "%" G_GUINT64_FORMAT " ",
                                   event.log.csn - binlog_csn(FILE_NUMBER, 0));
    }
}

static void feed_format(Rig *rig)
{
    feed(rig, BINLOG_FORMAT, 0, 0, "\0\0\0\0", 5);
}

/* Resumes at `offset`, with the table d.t of one TINYINT. */
static Rig rig_new(uint64_t offset, bool by_gtid)
{
    Rig rig = {catalog_new(), routes_new(), .log = g_string_new(NULL)};
    Table *table = table_new(NULL, "t", 1);
    table->columns[0] = (Column){.name = "n", .kind = KIND_INTEGER, .native.base = "tinyint"};
    g_ptr_array_add(rig.catalog->tables, table);
    Route *route = route_new(table);
    route->source = table_ref(table);
    g_ptr_array_add(rig.routes, route);
    rig.schema = binlog_schema_new("d", false, rig.catalog, rig.routes);
    g_auto(BinlogPlace) start = {FILE_NUMBER, offset, .gtids = gtids_new()};
    rig.decoder = binlog_decoder_new(rig.schema, &start, by_gtid, binlog_csn(FILE_NUMBER, offset),
                                     g_get_tmp_dir());
    feed(&rig, BINLOG_ROTATE, 0, 0, "\4\0\0\0\0\0\0\0b.000007", 16);
    feed_format(&rig);
    return rig;
}

static void rig_clear(Rig *rig)
{
    binlog_decoder_free(rig->decoder);
    binlog_schema_free(rig->schema);
    g_ptr_array_unref(rig->routes);
    catalog_free(rig->catalog);
    g_string_free(rig->log, TRUE);
    g_clear_error(&rig->error);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Rig, rig_clear)

static void begin(Rig *rig, uint64_t offset)
{
    static const char gtid[GTID_SIZE - BINLOG_HEADER_SIZE] = {1};
    feed(rig, BINLOG_MARIADB_GTID, offset + GTID_SIZE, 0, gtid, sizeof gtid);
}

static void insert(Rig *rig, uint64_t end)
{
    feed(rig, BINLOG_TABLE_MAP, 0, 0, "\1\0\0\0\0\0\0\0\1d\0\1t\0\1\1\0", 18);
    feed(rig, BINLOG_WRITE_ROWS_V1, end, 0, "\1\0\0\0\0\0\0\0\1\1\0\5", 12);
}

static void commit(Rig *rig, uint64_t end)
{
    feed(rig, BINLOG_XID, end, 0, "", 0);
}

static void feed_five_gib(Rig *rig)
{
    begin(rig, 100);
    for (uint64_t end = GIB; end < 5 * GIB; end += GIB)
        insert(rig, end + 1);
    commit(rig, 5 * GIB);
}

static void feed_one_more(Rig *rig)
{
    begin(rig, 5 * GIB);
    insert(rig, 0);
    commit(rig, 5 * GIB + 200);
    g_assert_no_error(rig->error);
}

static void test_offsets_pass_4_gib(void)
{
    g_auto(Rig) rig = rig_new(100, false);
    feed_five_gib(&rig);
    feed_one_more(&rig);
    g_assert_cmpstr(rig.log->str, ==, "BrrrrC101 BrC5368709121 ");
}

static void test_resuming_past_4_gib(void)
{
    for (int by_gtid = 0; by_gtid < 2; by_gtid++) {
        g_auto(Rig) rig = rig_new(5 * GIB, by_gtid);
        if (!by_gtid)
            feed_five_gib(&rig);
        feed_one_more(&rig);
        g_assert_cmpstr(rig.log->str, ==, "BrC5368709121 ");
    }
}

static void test_a_torn_transaction_is_abandoned(void)
{
    g_auto(Rig) rig = rig_new(100, false);
    begin(&rig, 100);
    insert(&rig, 0);
    feed(&rig, BINLOG_ROTATE, 0, 0, "\4\0\0\0\0\0\0\0b.000008", 16);
    feed_format(&rig);
    begin(&rig, 100);
    commit(&rig, 200);
    g_assert_no_error(rig.error);
    g_assert_cmpstr(rig.log->str, ==, "BrAI137438953672 ");
}

static void test_unknown_events_stop_unless_ignorable(void)
{
    g_auto(Rig) rig = rig_new(100, false);
    begin(&rig, 100);
    feed(&rig, 172, 0, IGNORABLE, "", 0);
    g_assert_no_error(rig.error);
    feed(&rig, 172, 0, 0, "", 0);
    g_assert_error(rig.error, LOCKSTEP_ERROR, ERROR_FAILED);
    g_assert_nonnull(strstr(rig.error->message, "type 172"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/binlog/offsets-pass-4-gib", test_offsets_pass_4_gib);
    g_test_add_func("/binlog/resuming-past-4-gib", test_resuming_past_4_gib);
    g_test_add_func("/binlog/torn-transaction", test_a_torn_transaction_is_abandoned);
    g_test_add_func("/binlog/unknown-events", test_unknown_events_stop_unless_ignorable);
    return g_test_run();
}
