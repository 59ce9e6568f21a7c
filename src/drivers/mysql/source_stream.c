/* The reader of a binlog: finds the place to resume at, and joins the dump to the decoder. */
#include "drivers/mysql/binlog_decoder.h"
#include "drivers/mysql/source.h"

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

/* Finds the place's file; `name` stays NULL if it was purged. */
static bool find_file(const GArray *files, const BinlogPlace *place, const char **name,
                      GError **error)
{
    const BinlogFile *file = NULL;
    for (unsigned i = 0; i < files->len && (!file || file->number < place->file); i++)
        file = &g_array_index(files, BinlogFile, i);
    *name = file && file->number == place->file ? file->name : NULL;
    if (file && binlog_csn(file->number, file->size) >= binlog_csn(place->file, place->offset))
        return true;
    return error_set(error, ERROR_GAP,
                     "the source lacks changes that were already captured: its binlog was reset, "
                     "or lost its end in a crash or a restore");
}

/* With the place's file gone, the oldest one must begin just where the pipeline stands. The server
 * would also take GTIDs that a reset binlog, or another server's, has given out again. */
static bool check_purged(MyConnection *my, const GArray *files, const BinlogPlace *place,
                         GError **error)
{
    g_autofree char *oldest = my_quote_literal(g_array_index(files, BinlogFile, 0).name);
    g_autoptr(MYSQL_RES) result =
        my->mariadb
            ? my_select(my, error, "SELECT BINLOG_GTID_POS(%s, %d)", oldest, BINLOG_FIRST_OFFSET)
            : my_select(my, error, "SELECT @@global.gtid_purged");
    g_autoptr(GArray) purged = gtids_new();
    if (!result || !gtids_parse(purged, mysql_fetch_row(result)[0] ?: "", my->mariadb, error))
        return false;
    g_autoptr(GString) theirs = g_string_new(NULL), ours = g_string_new(NULL);
    gtids_save(purged, theirs);
    gtids_save(place->gtids, ours);
    return g_string_equal(theirs, ours) ||
           error_set(error, ERROR_GAP,
                     "the source's binlog no longer goes back to the pipeline's position in file "
                     "number %u: it was purged or reset, or this is another server",
                     place->file);
}

static bool check_server(const BinlogPlace *now, const BinlogPlace *place, GError **error)
{
    return now->server == place->server ||
           error_set(error, ERROR_GAP,
                     "the source is not the server whose binlog the pipeline was reading");
}

/* GTIDs outlive a purged file and reach past 4 GiB. But the server would pass over later files that
 * have none, so while the place's own file is there, reading starts no later than that. */
Dump *source_open_dump(MyConnection *my, const char *pipeline, const BinlogPlace *place,
                       bool *by_gtid, GError **error)
{
    g_auto(BinlogPlace) now = {0};
    g_autoptr(GArray) files = source_list_files(my, error);
    const char *file;
    if (!files || !source_describe(my, &now, error) || !check_server(&now, place, error) ||
        !find_file(files, place, &file, error))
        return NULL;
    *by_gtid = place->gtids->len && now.gtids->len;
    if (*by_gtid) {
        if (!file && !check_purged(my, files, place, error))
            return NULL;
        Dump *dump = dump_open(my, pipeline, NULL, 0, place->gtids, error);
        if (!dump || !file || dump_start(dump)->file <= place->file)
            return dump;
        dump_free(dump);
        *by_gtid = false;
    }
    if (file)
        return dump_open(my, pipeline, file,
                         place->offset > UINT32_MAX ? BINLOG_FIRST_OFFSET : place->offset, NULL,
                         error);
    error_set(error, ERROR_GAP,
              "the source has purged binlog file number %u, which the pipeline still needed",
              place->file);
    return NULL;
}

/* What was saved holds where reading starts. Keys that have come since are looked at now. */
static bool prepare_schema(MyConnection *my, BinlogSchema *schema, Csn after, Value spelt,
                           GError **error)
{
    schema->known_at = my->base.known_at;
    binlog_schema_seek(schema, after + 1);
    spellings_restore(schema, spelt);
    binlog_schema_seek(schema, CSN_NEVER);
    return source_scan_spellings(my, schema, error) && source_load_charsets(my, schema, error);
}

ChangeReader *source_stream_open(Connection *connection, const char *pipeline,
                                 const GPtrArray *routes, const LogPosition *from, GError **error)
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
        !prepare_schema(my, stream->schema, from->csn, spelt, error) ||
        !read_clock(stream, my, error) ||
        !(stream->dump = source_open_dump(my, pipeline, &place, &by_gtid, error)) ||
        !stream_confirm(reader, from, error))
        return NULL;
    /* The log may end at the place itself, and then no event would say that it is reached. */
    stream->start = (LogPosition){MAX(from->csn, binlog_csn(place.file, place.offset)), 0,
                                  value_copy(&stream->arena, from->token)};
    stream->decoder =
        binlog_decoder_new(stream->schema, &place, by_gtid, stream->start.csn, connection->spool);
    return g_steal_pointer(&reader);
}
