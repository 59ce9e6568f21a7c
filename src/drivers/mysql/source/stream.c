/* The reader of a binlog: joins the dump to the decoder. */
#include "drivers/mysql/binlog/decoder.h"
#include "drivers/mysql/source/source.h"

enum {
    BEHIND_MICROSECONDS = 200000, /* a transaction read this long after its commit is backlog */
    BACKLOG_NAP_MS = 5,
    BACKLOG_LOW_MARK = 64 * 1024,
    EVENTS_PER_CALL = 4096,
};

typedef struct {
    ChangeReader reader;
    const char *pipeline;
    Catalog *catalog;
    BinlogSchema *schema;
    Dump *dump;
    BinlogDecoder *decoder;
    LogPosition start; /* until it has been given as EVENT_IDLE */
    Arena arena;
    int64_t clock_lead; /* of the server's over ours */
} Stream;

/* The server keeps no record of a reader's progress, so `status` learns it here. */
static GMutex confirmed_lock;
static GHashTable *confirmed; /* Csn, by pipeline */

Csn source_stream_confirmed(const char *pipeline)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&confirmed_lock);
    const Csn *csn = confirmed ? g_hash_table_lookup(confirmed, intern(pipeline)) : NULL;
    return csn ? *csn : 0;
}

static bool stream_confirm(ChangeReader *reader, const LogPosition *position,
                           G_GNUC_UNUSED GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&confirmed_lock);
    confirmed = confirmed ?: g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_hash_table_insert(confirmed, (gpointer)((Stream *)reader)->pipeline,
                        g_memdup2(&position->csn, sizeof(Csn)));
    return true;
}

static int64_t server_time(const Stream *stream)
{
    return g_get_real_time() + stream->clock_lead;
}

/* In a long run of events that give nothing, it returns now and then all the same. */
static bool stream_next(ChangeReader *reader, Arena *arena, Event *event, GError **error)
{
    Stream *stream = (Stream *)reader;
    if (stream->start.csn) {
        *event = (Event){.kind = EVENT_IDLE, .log = stream->start, .time = server_time(stream)};
        event->log.token = value_copy(arena, stream->start.token);
        stream->start.csn = 0;
        return true;
    }
    for (unsigned count = 0; binlog_decoder_next(stream->decoder, arena, event, error); count++) {
        /* MariaDB logs only whole seconds. */
        if (event->kind == EVENT_BEGIN)
            reader->behind = server_time(stream) - event->time >
                             BEHIND_MICROSECONDS + (stream->schema->mariadb ? G_USEC_PER_SEC : 0);
        if (event->kind || count == EVENTS_PER_CALL)
            return true;
        Cursor next;
        if (!dump_next(stream->dump, &next, error))
            return false;
        if (!cursor_left(&next)) {
            binlog_decoder_idle(stream->decoder, arena, event);
            if (event->kind && !reader->behind)
                event->time = server_time(stream);
            return true;
        }
        if (!binlog_decoder_feed(stream->decoder, next, error))
            return false;
    }
    return false;
}

static bool stream_wait(ChangeReader *reader, int milliseconds, GError **error)
{
    bool arrived = false;
    bool ok = dump_wait(((Stream *)reader)->dump, reader->behind ? BACKLOG_LOW_MARK : 1,
                        reader->behind ? MIN(milliseconds, BACKLOG_NAP_MS) : milliseconds, &arrived,
                        error);
    reader->behind &= arrived;
    return ok;
}

static void stream_free(ChangeReader *reader)
{
    Stream *stream = (Stream *)reader;
    dump_free(stream->dump);
    binlog_decoder_free(stream->decoder);
    binlog_schema_free(stream->schema);
    g_clear_pointer(&stream->catalog, catalog_free);
    arena_clear(&stream->arena);
    g_free(stream);
}

static bool read_clock(Stream *stream, MyConnection *my, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(my, error, "SELECT UNIX_TIMESTAMP(NOW(6)) * 1000000");
    if (result)
        stream->clock_lead = (int64_t)my_number(mysql_fetch_row(result)[0]) - g_get_real_time();
    return result != NULL;
}

/* What was saved holds where reading starts. Keys that have come since are looked at now. */
static bool prepare_schema(MyConnection *my, BinlogSchema *schema, Csn after, Value spelt,
                           bool applies, GError **error)
{
    schema->known_at = my->base.known_at;
    schema->passes_indexes = !applies;
    schema->moved = my->base.moved;
    binlog_schema_seek(schema, after + 1);
    spellings_restore(schema, spelt);
    binlog_schema_seek(schema, CSN_NEVER);
    for (unsigned i = 0; !applies && i < schema->spellings->len; i++)
        ((Spelling *)schema->spellings->pdata[i])->matters = 0;
    return (!applies || source_scan_spellings(my, schema, error)) &&
           source_load_charsets(my, schema, error);
}

ChangeReader *source_stream_start(Connection *connection, const char *pipeline,
                                  const GPtrArray *routes, const LogPosition *from, bool applies,
                                  GError **error)
{
    MyConnection *my = my_of(connection);
    Stream *stream = g_new0(Stream, 1);
    stream->reader = (ChangeReader){
        .next = stream_next, .wait = stream_wait, .confirm = stream_confirm, .free = stream_free};
    stream->pipeline = intern(pipeline);
    g_autoptr(ChangeReader) reader = &stream->reader;
    g_auto(BinlogPlace) place = {0};
    Value spelt;
    bool by_gtid = false;
    if (!binlog_token_read(from->token, &spelt, &place, error) ||
        !(stream->catalog = my_catalog_read(connection, error)) ||
        !(stream->schema = source_schema_new(my, stream->catalog, routes, error)) ||
        !prepare_schema(my, stream->schema, from->csn, spelt, applies, error) ||
        !read_clock(stream, my, error) ||
        !(stream->dump = source_open_dump(my, pipeline, from->csn, &place, &by_gtid, error)) ||
        !stream_confirm(reader, from, error))
        return NULL;
    /* The log may end at the place itself, and then no event would say that it is reached. */
    stream->start = (LogPosition){MAX(from->csn, binlog_place_csn(&place)), 0,
                                  value_copy(&stream->arena, from->token)};
    stream->decoder =
        binlog_decoder_new(stream->schema, &place, by_gtid, stream->start.csn, connection->spool);
    if (from->csn <= place.epoch)
        stream->start.csn = 0; /* its token is the old server's */
    return g_steal_pointer(&reader);
}

ChangeReader *source_stream_open(Connection *connection, const char *pipeline,
                                 const GPtrArray *routes, const LogPosition *from, GError **error)
{
    return source_stream_start(connection, pipeline, routes, from, true, error);
}
