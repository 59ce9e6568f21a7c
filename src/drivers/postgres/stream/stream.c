/* Reads a slot: a backlog at the start through windows, and then over the replication protocol. */
#include "base/log.h"
#include "base/pacer.h"
#include "drivers/postgres/stream/pgoutput.h"
#include "drivers/postgres/stream/window.h"

enum {
    BEHIND_MICROSECONDS = 200000, /* a transaction sent this long after its commit is backlog */
    BEHIND_MESSAGES = 5000,       /* and so is one with this many */
    SMALL_MESSAGE = 2048,         /* larger ones are worth a packet each */
    FULL_READ = 8 * 1024,         /* after a read this large, the socket probably has more */
    NEWS_MICROSECONDS = 100000,   /* between reports of a new position */
    STATUS_MICROSECONDS = 500000,
};

typedef enum {
    MODE_WINDOW,
    MODE_BETWEEN, /* waiting for the last window to be confirmed */
    MODE_STREAM,
} Mode;

typedef struct {
    ChangeReader reader;
    PgConnection *pg;
    const char *slot, *publication;
    PgOutput *decoder;
    Mode mode;
    Window window;
    Lsn window_start, window_end; /* its last boundary so far */

    char *buffer; /* libpq's message, while it holds more events; or NULL */
    Cursor message;
    size_t bytes_since_read, bytes_in_burst, messages_in_burst, changes_in_transaction;
    Pacer pacer;

    uint32_t timeline; /* of `confirmed` */
    uint32_t server_timeline;
    Lsn confirmed, reported;
    gint64 reported_at, quiet_until;
} Stream;

static bool send_status(Stream *stream, GError **error)
{
    char message[1 + 4 * 8 + 1] = {'r'};
    for (size_t field = 0; field < 3; field++) /* written, flushed, applied */
        store_be(message + 1 + 8 * field, stream->confirmed, 8);
    store_be(message + 25, g_get_real_time() - pg_unix_time(0), 8);
    stream->reported = stream->confirmed;
    stream->reported_at = g_get_monotonic_time();
    if (PQputCopyData(stream->pg->handle, message, sizeof message) < 0)
        return pg_fail(stream->pg, NULL, error);
    return pg_flush(stream->pg, error);
}

static bool stream_confirm(ChangeReader *reader, const LogPosition *position, GError **error)
{
    Stream *stream = (Stream *)reader;
    stream->confirmed = pg_restart_lsn(position);
    stream->timeline = position->epoch;
    gint64 pause = stream->confirmed == stream->reported ? STATUS_MICROSECONDS : NEWS_MICROSECONDS;
    return stream->mode != MODE_STREAM || g_get_monotonic_time() - stream->reported_at < pause ||
           send_status(stream, error);
}

static bool fail_to_decode(GError **error, GError **cause)
{
    if (pg_error_is(*cause, "42704")) /* the publication does not exist */
        (*cause)->code = ERROR_GAP;
    return error_pass(error, cause);
}

/* From 18, a missing publication is only a warning, and the change is left out. The same SQLSTATE
 * says that a standby in synchronized_standby_slots is away, and that the stream waits for it. */
static bool check_warnings(Stream *stream, GError **error)
{
    GPtrArray *warnings = stream->pg->warnings;
    for (unsigned i = 0; i < warnings->len; i++) {
        if (!g_str_has_prefix(warnings->pdata[i], "55000 "))
            continue;
        const char *text = (const char *)warnings->pdata[i] + strlen("55000 ");
        if (!strstr(text, "synchronized_standby_slots"))
            return error_set(error, ERROR_GAP, "the source left changes out: %s", text);
        if (g_get_monotonic_time() >= stream->quiet_until)
            log_warning("the source holds changes back until its standby has them: %s", text);
        stream->quiet_until = g_get_monotonic_time() + G_TIME_SPAN_MINUTE;
    }
    if (warnings->len)
        g_ptr_array_set_size(warnings, 0);
    return true;
}

/* Starts the next window, or the stream. */
static bool start_reading(Stream *stream, SlotState *state, GError **error)
{
    PgConnection *pg = stream->pg;
    g_autofree char *publication = pg_quote_literal(pg_quote_name(stream->publication));
    g_autofree char *options = g_strdup_printf(
        "ARRAY['proto_version', '1', 'publication_names', %s, 'messages', 'true']", publication);
    g_autoptr(GError) cause = NULL;
    bool windowed;
    if (!pg_slot_verify(pg, stream->slot, stream->timeline, stream->confirmed, state, error))
        return false;
    if (!window_start(&stream->window, pg, stream->slot, state, options, &windowed, &cause))
        return fail_to_decode(error, &cause);
    stream->window_start = stream->window_end = stream->confirmed;
    stream->reader.behind = windowed;
    stream->mode = windowed ? MODE_WINDOW : MODE_STREAM;
    return windowed ||
           pg_run(pg, error,
                  "START_REPLICATION SLOT %s LOGICAL " LSN_FORMAT
                  " (proto_version '1', publication_names %s, messages 'true')",
                  pg_quote_name(stream->slot), LSN_ARGUMENTS(stream->confirmed), publication);
}

static void take_session(Stream *stream, PgConnection *replication)
{
    stream->pg = replication;
    replication->warnings = strings_new();
    pacer_init(&stream->pacer, PQsocket(replication->handle));
}

static void close_session(PgConnection *replication)
{
    g_ptr_array_unref(g_steal_pointer(&replication->warnings));
    pg_free(replication);
}

/* After an error, pgoutput may remember which tables it has described, though nothing was sent. */
static bool renew_session(Stream *stream, GError **error)
{
    PgConnection *fresh = pg_connect_replication(stream->pg, error);
    if (!fresh)
        return false;
    close_session(stream->pg);
    take_session(stream, fresh);
    return true;
}

static bool end_copy(Stream *stream, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(PGresult) result = pg_finish(stream->pg, &cause);
    if (!result && !(stream->mode == MODE_WINDOW && window_gives_way(&stream->window, cause)))
        return fail_to_decode(error, &cause);
    if (!result && !renew_session(stream, error))
        return false;
    if (stream->mode == MODE_STREAM)
        return error_set(error, ERROR_RETRY, "the source ended the replication stream");
    stream->mode = MODE_BETWEEN;
    stream->window.exhausted = stream->window_end == stream->window_start;
    stream->reader.behind = false;
    return true;
}

static bool read_socket(Stream *stream, GError **error)
{
    stream->bytes_since_read = 0;
    return PQconsumeInput(stream->pg->handle) || pg_fail(stream->pg, NULL, error);
}

/* Leaves `buffer` NULL if no message has arrived. */
static bool fetch_message(Stream *stream, GError **error)
{
    int size;
    while ((size = PQgetCopyData(stream->pg->handle, &stream->buffer, true)) == 0) {
        if (stream->bytes_since_read < FULL_READ)
            return true;
        if (!read_socket(stream, error))
            return false;
    }
    if (size < 0)
        return size == PG_COPY_BROKEN ? pg_fail(stream->pg, NULL, error) : end_copy(stream, error);
    stream->bytes_since_read += size;
    stream->bytes_in_burst += size;
    stream->messages_in_burst++;
    stream->message = stream->mode == MODE_WINDOW
                          ? window_message(&stream->window, stream->buffer, size)
                          : cursor_over(stream->buffer, size);
    return check_warnings(stream, error);
}

static bool decode_row(Stream *stream, Arena *arena, Event *event, bool *again, GError **error)
{
    if (stream->message.next == stream->message.end)
        return true;
    if (!pgoutput_decode(stream->decoder, stream->message, arena, event, again, error))
        return false;
    if (event_is_boundary(event))
        stream->window_end = pg_restart_lsn(&event->log);
    return true;
}

static bool decode_streamed(Stream *stream, Arena *arena, Event *event, bool *again, GError **error)
{
    Cursor message = stream->message;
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
        stream->changes_in_transaction = 0;
    }
    stream->reader.behind |=
        event->kind == EVENT_CHANGE && ++stream->changes_in_transaction > BEHIND_MESSAGES;
    return true;
}

static bool stream_next(ChangeReader *reader, Arena *arena, Event *event, GError **error)
{
    Stream *stream = (Stream *)reader;
    for (event->kind = EVENT_NONE; event->kind == EVENT_NONE && stream->mode != MODE_BETWEEN;) {
        bool again = false;
        if (!stream->buffer && !fetch_message(stream, error))
            return false;
        if (!stream->buffer)
            return true;
        if (!(stream->mode == MODE_WINDOW ? decode_row : decode_streamed)(stream, arena, event,
                                                                          &again, error))
            return false;
        if (!again)
            g_clear_pointer(&stream->buffer, PQfreemem);
    }
    return true;
}

static bool stream_wait(ChangeReader *reader, int milliseconds, GError **error)
{
    Stream *stream = (Stream *)reader;
    PgConnection *pg = stream->pg;
    SlotState state;
    if (stream->mode == MODE_BETWEEN && stream->confirmed < stream->window_end)
        return stop_sleep(pg->base.stop, 1, error);
    if (stream->mode == MODE_BETWEEN)
        return window_confirm(pg, stream->slot, stream->confirmed, error) &&
               start_reading(stream, &state, error);

    bool small = stream->bytes_in_burst <= stream->messages_in_burst * SMALL_MESSAGE;
    stream->bytes_in_burst = stream->messages_in_burst = 0;
    bool arrived;
    if (!pacer_wait(&stream->pacer, reader->behind && small && stream->mode == MODE_STREAM,
                    milliseconds, pg->base.stop, &arrived, error))
        return false;
    reader->behind &= arrived;
    return read_socket(stream, error);
}

static void stream_free(ChangeReader *reader)
{
    Stream *stream = (Stream *)reader;
    if (stream->mode == MODE_STREAM) {
        stream->pg->base.stop = NULL; /* closing is enough: there is no query to cancel */
        if (stream->reported != stream->confirmed)
            send_status(stream, NULL);
    }
    close_session(stream->pg);
    pgoutput_free(stream->decoder);
    PQfreemem(stream->buffer);
    g_free(stream);
}

ChangeReader *pg_stream_over(PgConnection *replication, const char *slot, const char *publication,
                             const GPtrArray *routes, const LogPosition *from, Csn known_at,
                             GError **error)
{
    Stream *stream = g_new0(Stream, 1);
    take_session(stream, replication);
    stream->slot = slot;
    stream->publication = publication;
    stream->timeline = from->epoch;
    stream->confirmed = stream->reported = pg_restart_lsn(from);
    stream->reader = (ChangeReader){
        .next = stream_next, .wait = stream_wait, .confirm = stream_confirm, .free = stream_free};
    g_autoptr(ChangeReader) reader = &stream->reader;

    SlotState state;
    if (!start_reading(stream, &state, error))
        return NULL;
    stream->server_timeline = state.timeline;
    stream->decoder = pgoutput_new(routes, state.timeline, from->csn, known_at);
    return g_steal_pointer(&reader);
}

ChangeReader *pg_stream_open(Connection *connection, const char *pipeline, const GPtrArray *routes,
                             const LogPosition *from, GError **error)
{
    PgConnection *pg = pg_connect_replication(pg_of(connection), error);
    g_autoptr(ChangeReader) reader =
        pg ? pg_stream_over(pg, pipeline, pipeline, routes, from, connection->known_at, error)
           : NULL;
    uint32_t timeline = reader ? ((Stream *)reader)->server_timeline : from->epoch;
    if (timeline == from->epoch || timeline == connection->epoch)
        return g_steal_pointer(&reader);
    error_set(error, ERROR_SCHEMA, "the source is on another timeline now");
    return NULL;
}
