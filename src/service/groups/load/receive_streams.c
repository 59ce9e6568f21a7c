/* The Replicat's end of a direct load. The role's thread listens to the control stream, another
 * accepts streams, and each of those has a thread and a connection to the target. */
#include "service/groups/load/parts.h"
#include "service/net/task.h"

enum {
    FIRST_STREAM_MS = 30000,
    CREW_LIMIT = 64,
    CAUSE_MS = 1000, /* the Extract says why before it closes a stream */
};

typedef struct {
    Receiver *receiver;
    TaskListener *listener;
    Stop *closing; /* no more streams will come */
    GPtrArray *streams;
    _Atomic unsigned unfinished;
    GError *failure; /* the first, under the progress's lock */
} Crew;

typedef struct {
    Crew *crew;
    Wire *wire;
    Dock *dock;
    GThread *thread;
} Stream;

static void fail(Crew *crew, GError **error)
{
    Job *job = crew->receiver->job;
    PROGRESS_LOCKED(job->progress);
    if (!crew->failure)
        crew->failure = g_steal_pointer(error);
    stop_trigger(job->stop);
}

static bool take_rows(Dock *dock, Unpacker *unpacker, Arena *arena, Cursor rest, GError **error)
{
    uint64_t index = cursor_be(&rest, 4);
    arena_reset(arena);
    for (Event event; unpacker_next(unpacker, &rest, arena, &event, error);) {
        if (event.kind == EVENT_NONE)
            return dock_flush(dock, error);
        if (!dock_add(dock, index, &event, error))
            break;
    }
    return false;
}

bool receive_message(Dock *dock, Unpacker *unpacker, Arena *arena, const Message *message,
                     GError **error)
{
    Cursor rest = cursor_over(message->data, message->size);
    if (message->type == MESSAGE_ROWS && message->size >= 4)
        return take_rows(dock, unpacker, arena, rest, error);
    if (message->type == MESSAGE_COMMIT)
        return dock_commit(dock, error);
    if (message->type != MESSAGE_NATIVE || message->size < 8)
        return error_set(error, ERROR_FAILED, "a message from the Extract is malformed");
    uint64_t index = cursor_be(&rest, 4), count = cursor_be(&rest, 4);
    return dock_add_native(dock, index, rest.next, count, rest.end - rest.next, error);
}

static bool take_stream(Stream *stream, GError **error)
{
    Receiver *receiver = stream->crew->receiver;
    g_autoptr(Unpacker) unpacker = unpacker_new();
    g_auto(Arena) arena = {0};
    bool ok = (stream->dock = dock_open(receiver->landing, error));
    gint64 next_report = 0;
    for (Message message; ok && wire_receive(stream->wire, -1, &message, error);) {
        if (message.type == MESSAGE_END) {
            stream->crew->unfinished--;
            return wire_send(stream->wire, MESSAGE_END, "", 0, error);
        }
        ok = receive_message(stream->dock, unpacker, &arena, &message, error);
        if (g_get_monotonic_time() > next_report) {
            receiver_report(receiver);
            next_report = g_get_monotonic_time() + G_USEC_PER_SEC / 4;
        }
    }
    return false;
}

static gpointer serve_stream(gpointer data)
{
    Stream *stream = data;
    g_autoptr(GError) error = NULL;
    if (!take_stream(stream, &error))
        fail(stream->crew, &error);
    g_clear_pointer(&stream->wire, wire_free);
    return NULL;
}

static gpointer accept_streams(gpointer data)
{
    Crew *crew = data;
    g_autoptr(GError) error = NULL;
    for (Wire *wire; crew->streams->len < CREW_LIMIT &&
                     task_accept(crew->listener, -1, crew->closing, &wire, &error);) {
        if (!wire)
            continue;
        wire_set_stop(wire, crew->receiver->job->stop);
        Stream *stream = g_memdup2(&(Stream){.crew = crew, .wire = wire}, sizeof *stream);
        crew->unfinished++;
        g_ptr_array_add(crew->streams, stream);
        stream->thread = g_thread_new("stream", serve_stream, stream);
    }
    if (!error)
        error_set(&error, ERROR_FAILED, "the Extract has opened too many streams");
    if (!error_is(error, ERROR_STOPPED))
        fail(crew, &error);
    return NULL;
}

static void stream_free(gpointer data)
{
    g_clear_pointer(&((Stream *)data)->dock, dock_close);
    g_free(data);
}

/* The streams commit lazily, so the load ends on a connection that is older than all of them. */
static bool take_streams(Receiver *receiver, TaskListener *listener, Wire *control, GError **error)
{
    g_autoptr(Dock) witness = dock_open(receiver->landing, error);
    if (!witness)
        return false;
    g_autoptr(Stop) closing = stop_new(receiver->job->stop);
    g_autoptr(GPtrArray) streams = g_ptr_array_new_with_free_func(stream_free);
    Crew crew = {receiver, listener, closing, .streams = streams};
    GThread *acceptor = g_thread_new("acceptor", accept_streams, &crew);
    g_autoptr(GError) cause = NULL;
    if (load_expect(control, MESSAGE_END, &(Message){0}, &cause) && crew.unfinished)
        error_set(&cause, ERROR_FAILED, "the Extract ended the load before its streams");
    if (cause)
        fail(&crew, &cause);
    stop_trigger(closing);
    g_thread_join(acceptor);
    for (unsigned i = 0; i < streams->len; i++)
        g_thread_join(((Stream *)streams->pdata[i])->thread);
    receiver_report(receiver);
    g_ptr_array_set_size(streams, 0);
    return crew.failure ? error_pass(error, &crew.failure) : landing_finish(witness, error);
}

static bool take_manifest(Receiver *receiver, const json_t *manifest, GError **error)
{
    return (json_is_string(json_object_get(manifest, "source")) &&
            manifest_read(manifest, receiver->cargo)) ||
           error_set(error, ERROR_FAILED, "the Extract's list of tables is malformed");
}

static bool take_tables(Receiver *receiver, Wire *control, GError **error)
{
    g_autoptr(json_t) manifest = wire_receive_json(control, -1, error);
    g_autoptr(Unpacker) unpacker = unpacker_new();
    g_auto(Arena) arena = {0};
    Message message;
    if (!manifest || !load_expect(control, MESSAGE_PARCEL, &message, error))
        return false;
    Cursor parcel = cursor_over(message.data, message.size);
    for (Event event; unpacker_next(unpacker, &parcel, &arena, &event, error);) {
        if (event.kind != EVENT_CHANGE)
            return take_manifest(receiver, manifest, error) &&
                   receiver_open(receiver, json_string_value(json_object_get(manifest, "source")),
                                 error);
        receiver_add_table(receiver, event.change.table);
    }
    return false;
}

static bool agree(Receiver *receiver, Wire *control, GError **error)
{
    if (!take_tables(receiver, control, error))
        return false;
    json_t *tables = json_array();
    for (unsigned i = 0; i < receiver->cargo->len; i++) {
        const Cargo *cargo = &g_array_index(receiver->cargo, Cargo, i);
        json_array_append_new(
            tables, json_pack("{sbsb}", "wanted", cargo->wanted, "native", cargo->native));
    }
    json_t *answer =
        json_pack("{sbso}", "serial", landing_is_serial(receiver->landing), "tables", tables);
    g_autoptr(json_t) manifest =
        wire_send_json(control, answer, error) ? wire_receive_json(control, -1, error) : NULL;
    if (!manifest || !take_manifest(receiver, manifest, error))
        return false;
    load_report_cuts(receiver->cargo);
    return true;
}

bool receive_streams(Receiver *receiver, GError **error)
{
    g_autoptr(TaskListener) listener = task_listen(receiver->run, error);
    g_autoptr(Wire) control = NULL;
    if (!listener || !task_accept(listener, FIRST_STREAM_MS, receiver->job->stop, &control, error))
        return false;
    if (!control) {
        error_set(error, ERROR_FAILED, "no Extract has sent a load");
        return error_hint(error, "start only the Extract, whose RMTTASK starts this Replicat; to "
                                 "load a file, name it with EXTFILE");
    }
    log_info("receiving a load from %s", wire_peer(control));
    if (agree(receiver, control, error) && take_streams(receiver, listener, control, error))
        return wire_send(control, MESSAGE_END, "", 0, error);
    load_ask_cause(control, CAUSE_MS, error);
    load_explain_stop(receiver->run, error);
    wire_fail(control, *error);
    return false;
}
