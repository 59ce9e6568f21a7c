/* The replication protocol: reads a slot's stream and reports positions back. */
#include "base/pacer.h"
#include "drivers/postgres/pgoutput.h"

enum {
    BEHIND_MICROSECONDS = 200000, /* a transaction sent this long after its commit is backlog */
    BEHIND_MESSAGES = 5000,       /* and so is one with this many */
    SMALL_MESSAGE = 2048,         /* larger ones are worth a packet each */
    FULL_READ = 8 * 1024,         /* after a read this large, the socket probably has more */
    STATUS_MICROSECONDS = 500000,
};

typedef struct {
    ChangeReader reader;
    PgConnection *pg;
    PgOutput *decoder;
    char *message; /* one that holds more events, or NULL */
    int message_size;
    size_t bytes_since_read;
    size_t bytes_in_burst, messages_in_burst, messages_in_transaction;
    Pacer pacer;
    Lsn confirmed;
    gint64 status_sent;
} Stream;

static bool send_status(Stream *stream, GError **error)
{
    char message[1 + 4 * 8 + 1] = {'r'};
    for (size_t field = 0; field < 3; field++) /* written, flushed, applied */
        store_be(message + 1 + 8 * field, stream->confirmed, 8);
    store_be(message + 25, g_get_real_time() - pg_unix_time(0), 8);
    stream->status_sent = g_get_monotonic_time();
    if (PQputCopyData(stream->pg->handle, message, sizeof message) < 0)
        return pg_fail(stream->pg, NULL, error);
    return pg_flush(stream->pg, error);
}

static bool stream_confirm(ChangeReader *reader, const LogPosition *position, GError **error)
{
    Stream *stream = (Stream *)reader;
    Lsn lsn = pg_restart_lsn(position);
    if (lsn == stream->confirmed &&
        g_get_monotonic_time() - stream->status_sent < STATUS_MICROSECONDS)
        return true;
    stream->confirmed = lsn;
    return send_status(stream, error);
}

static bool fail_on_end(Stream *stream, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(PGresult) result = pg_finish(stream->pg, &cause);
    if (result)
        return error_set(error, ERROR_RETRY, "the source ended the replication stream");
    if (pg_error_is(cause, "42704")) /* the publication does not exist */
        cause->code = ERROR_GAP;
    return error_pass(error, &cause);
}

/* From 18, a missing publication is only a warning, and the change is left out. */
static bool check_warnings(Stream *stream, GError **error)
{
    GPtrArray *warnings = stream->pg->warnings;
    for (unsigned i = 0; i < warnings->len; i++)
        if (g_str_has_prefix(warnings->pdata[i], "55000 "))
            return error_set(error, ERROR_GAP, "the source left changes out: %s",
                             (const char *)warnings->pdata[i] + strlen("55000 "));
    if (warnings->len)
        g_ptr_array_set_size(warnings, 0);
    return true;
}

static bool read_socket(Stream *stream, GError **error)
{
    stream->bytes_since_read = 0;
    return PQconsumeInput(stream->pg->handle) || pg_fail(stream->pg, NULL, error);
}

/* Leaves `message` NULL if none has arrived. */
static bool fetch_message(Stream *stream, GError **error)
{
    PGconn *handle = stream->pg->handle;
    while ((stream->message_size = PQgetCopyData(handle, &stream->message, true)) == 0) {
        if (stream->bytes_since_read < FULL_READ)
            return true;
        if (!read_socket(stream, error))
            return false;
    }
    if (stream->message_size < 0)
        return fail_on_end(stream, error);
    stream->bytes_since_read += stream->message_size;
    stream->bytes_in_burst += stream->message_size;
    stream->messages_in_burst++;
    return check_warnings(stream, error);
}

static bool decode_message(Stream *stream, Arena *arena, Event *event, bool *again, GError **error)
{
    Cursor message = cursor_over(stream->message, stream->message_size);
    char type = (char)cursor_be(&message, 1);
    Lsn lsn = cursor_be(&message, 8);
    if (type == 'w')
        cursor_take(&message, 8);
    int64_t sent = pg_unix_time(cursor_be(&message, 8));
    if (message.overrun || (type != 'w' && type != 'k'))
        return error_set(error, ERROR_FAILED, "the source broke the replication protocol");
    if (type == 'k') {
        pgoutput_idle(stream->decoder, lsn, sent, arena, event);
        stream->reader.behind &= event->kind != EVENT_IDLE;
        return !cursor_be(&message, 1) || send_status(stream, error);
    }
    if (!pgoutput_decode(stream->decoder, message, arena, event, again, error))
        return false;
    if (event->kind == EVENT_BEGIN) {
        stream->reader.behind = sent - event->time > BEHIND_MICROSECONDS;
        stream->messages_in_transaction = 0;
    }
    stream->reader.behind |=
        event->kind == EVENT_CHANGE && ++stream->messages_in_transaction > BEHIND_MESSAGES;
    return true;
}

static bool stream_next(ChangeReader *reader, Arena *arena, Event *event, GError **error)
{
    Stream *stream = (Stream *)reader;
    for (event->kind = EVENT_NONE; event->kind == EVENT_NONE;) {
        bool again = false;
        if (!stream->message && !fetch_message(stream, error))
            return false;
        if (!stream->message)
            return true;
        if (!decode_message(stream, arena, event, &again, error))
            return false;
        if (!again)
            g_clear_pointer(&stream->message, PQfreemem);
    }
    return true;
}

static bool stream_wait(ChangeReader *reader, int milliseconds, GError **error)
{
    Stream *stream = (Stream *)reader;
    bool small = stream->bytes_in_burst <= stream->messages_in_burst * SMALL_MESSAGE;
    stream->bytes_in_burst = stream->messages_in_burst = 0;
    bool arrived;
    if (!pacer_wait(&stream->pacer, reader->behind && small, milliseconds, stream->pg->base.stop,
                    &arrived, error))
        return false;
    reader->behind &= arrived;
    return read_socket(stream, error);
}

static void stream_free(ChangeReader *reader)
{
    Stream *stream = (Stream *)reader;
    g_autoptr(GPtrArray) warnings = stream->pg->warnings;
    stream->pg->base.stop = NULL; /* closing is enough: there is no query to cancel */
    pg_free(stream->pg);
    pgoutput_free(stream->decoder);
    PQfreemem(stream->message);
    g_free(stream);
}

ChangeReader *pg_stream_open(Connection *connection, const char *pipeline, const GPtrArray *routes,
                             const LogPosition *from, GError **error)
{
    PgConnection *pg = pg_connect_replication(pg_of(connection), error);
    if (!pg)
        return NULL;
    Stream *stream = g_new0(Stream, 1);
    stream->pg = pg;
    stream->confirmed = pg_restart_lsn(from);
    stream->reader = (ChangeReader){
        .next = stream_next, .wait = stream_wait, .confirm = stream_confirm, .free = stream_free};
    g_autoptr(ChangeReader) reader = &stream->reader;
    pg->warnings = strings_new();
    pacer_init(&stream->pacer, PQsocket(pg->handle));

    uint32_t timeline;
    g_autofree char *publication = pg_quote_literal(pg_quote_name(pipeline));
    /* A transaction that outgrows the decoding memory spills to disk, with a write a row. */
    if (!pg_slot_verify(pg, pipeline, from, &timeline, error) ||
        !pg_raise_memory(pg, "logical_decoding_work_mem", error) ||
        !pg_run(pg, error,
                "START_REPLICATION SLOT %s LOGICAL " LSN_FORMAT
                " (proto_version '1', publication_names %s, messages 'true')",
                pg_quote_name(pipeline), LSN_ARGUMENTS(stream->confirmed), publication))
        return NULL;
    stream->decoder = pgoutput_new(routes, timeline, from->csn);
    return g_steal_pointer(&reader);
}
