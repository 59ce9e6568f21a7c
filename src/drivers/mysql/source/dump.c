/* The client library can only block for a packet, so a thread of its own reads them, and hands
 * them over in batches. It also takes TLS and the system calls off the decoder's thread. */
#include "drivers/mysql/source/dump.h"

#include <fcntl.h>
#include <mysqld_error.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "drivers/mysql/binlog/decoder.h"

enum {
    COMMAND_DUMP = 0x12,
    COMMAND_DUMP_GTID = 0x1e,
    DUMP_NON_BLOCKING = 1,
    PACKET_EVENT = 0,
    ERROR_SAME_SERVER_ID = 4052, /* MariaDB's */
    HEARTBEAT_SECONDS = 1,
    SILENCE_SECONDS = 30,
    BATCH_LIMIT = 1 << 20,
};

/* A batch is events, each after its size in four bytes. */
struct Dump {
    MyConnection *my;
    int socket; /* a duplicate: the library closes its own when a read fails */
    BinlogPlace start;
    GThread *thread;
    GString *reading;
    Cursor rest; /* of `reading` */
    gint64 heard_at;

    GMutex lock;
    GCond changed;
    GString *filling;
    size_t wanted; /* the consumer waits for this many bytes */
    bool closing;
    GError *failure;
};

/* One error number covers a purged log, a rival reader and a failure to read the file. */
static bool fail_reading(MyConnection *my, GError **error)
{
    unsigned number = mysql_errno(my->handle);
    const char *text = mysql_error(my->handle);
    if (number == ERROR_SAME_SERVER_ID || strstr(text, "same server_uuid/server_id")) {
        error_set(error, ERROR_FAILED,
                  "another reader of the binlog has this pipeline's server id");
        return error_hint(error,
                          "stop the other copy of this home, then run `lockstep sync` again");
    }
    if (number != ER_MASTER_FATAL_ERROR_READING_BINLOG)
        return my_fail(my, error);
    return error_set(error, strstr(text, "max_allowed_packet") ? ERROR_FAILED : ERROR_GAP,
                     "the source cannot send its binlog from the pipeline's position: %s", text);
}

/* Adds the next event to `filling`, once there is room. */
static bool receive(Dump *dump, GError **error)
{
    MYSQL *handle = dump->my->handle;
    unsigned long size = mysql_net_read_packet(handle);
    if (size == packet_error)
        return fail_reading(dump->my, error);
    if (size <= BINLOG_HEADER_SIZE || handle->net.read_pos[0] != PACKET_EVENT)
        return error_set(error, ERROR_RETRY, "the source stopped sending its binlog");
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&dump->lock);
    while (dump->filling->len >= BATCH_LIMIT && !dump->closing)
        g_cond_wait(&dump->changed, &dump->lock);
    if (dump->closing)
        return error_set(error, ERROR_STOPPED, "stopped");
    bytes_put_be(dump->filling, size - 1, 4);
    bytes_put(dump->filling, handle->net.read_pos + 1, size - 1);
    if (dump->filling->len >= dump->wanted) {
        dump->wanted = SIZE_MAX;
        g_cond_broadcast(&dump->changed);
    }
    return true;
}

static gpointer receive_all(gpointer data)
{
    Dump *dump = data;
    GError *failure = NULL;
    while (receive(dump, &failure))
        ;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&dump->lock);
    dump->failure = failure;
    g_cond_broadcast(&dump->changed);
    return NULL;
}

/* The top bit keeps it clear of the small numbers that people give their servers. */
static uint32_t server_id(const char *pipeline)
{
    return pipeline ? (uint32_t)table_name_id(pipeline) | 1U << 31 : 0;
}

static bool request(MyConnection *my, const char *pipeline, const char *file, uint32_t offset,
                    const GArray *gtids, GError **error)
{
    g_autoptr(GString) set = g_string_new(NULL), command = g_string_new(NULL);
    if (!file)
        (my->mariadb ? gtids_append_for_mariadb : gtids_append_for_mysql)(gtids, set);
    /* Any value says that we understand checksums. NONE keeps one off the very first event. */
    if (!my_run(my, error,
                "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE',"
                " @master_heartbeat_period = %d000000000, @source_heartbeat_period ="
                " @master_heartbeat_period, @mariadb_slave_capability = 4",
                HEARTBEAT_SECONDS) ||
        (!file && my->mariadb && !my_run(my, error, "SET @slave_connect_state = '%s'", set->str)))
        return false;
    bool by_set = !file && !my->mariadb;
    if (!by_set)
        bytes_put_le(command, file ? offset : BINLOG_FIRST_OFFSET, 4);
    bytes_put_le(command, pipeline ? 0 : DUMP_NON_BLOCKING, 2);
    bytes_put_le(command, server_id(pipeline), 4);
    g_string_append(command, file ?: "");
    if (by_set) {
        bytes_put_le(command, 0, 4); /* the length of a file's name */
        bytes_put_le(command, BINLOG_FIRST_OFFSET, 8);
        bytes_put_le(command, set->len, 4);
        bytes_put(command, set->str, set->len);
    }
    unsigned code = by_set ? COMMAND_DUMP_GTID : COMMAND_DUMP;
    return !my->handle->methods->db_command(my->handle, code, command->str, command->len, true,
                                            NULL) ||
           my_fail(my, error);
}

static Cursor take_event(Cursor *batch)
{
    return cursor_part(batch, cursor_be(batch, 4));
}

/* The server starts with the name of its file, and that file's format description. */
static bool read_start(Dump *dump, GError **error)
{
    for (unsigned i = 0; i < 2; i++)
        if (!receive(dump, error))
            return false;
    Cursor batch = cursor_over(dump->filling->str, dump->filling->len);
    Cursor rotate = take_event(&batch), format = take_event(&batch);
    if (rotate.next[BINLOG_TYPE_AT] != BINLOG_ROTATE ||
        format.next[BINLOG_TYPE_AT] != BINLOG_FORMAT)
        return binlog_fail_malformed("a start of its binlog", error);
    dump->start.created = cursor_le(&format, 4);
    cursor_take(&rotate, BINLOG_HEADER_SIZE);
    return binlog_read_rotate(rotate, &dump->start, error);
}

Dump *dump_open(const MyConnection *beside, const char *pipeline, const char *file, uint32_t offset,
                const GArray *gtids, GError **error)
{
    MyConnection *my = my_connect_beside(beside, error);
    if (!my)
        return NULL;
    g_autoptr(Dump) dump = g_new(Dump, 1);
    *dump = (Dump){.my = my,
                   .socket = fcntl(mysql_get_socket(my->handle), F_DUPFD_CLOEXEC, 0),
                   .reading = g_string_new(NULL),
                   .filling = g_string_new(NULL),
                   .rest = cursor_over("", 0),
                   .wanted = SIZE_MAX};
    g_mutex_init(&dump->lock);
    g_cond_init(&dump->changed);
    if ((dump->socket < 0 && !error_set_errno(error, "cannot read the binlog")) ||
        !request(my, pipeline, file, offset, gtids, error) || !read_start(dump, error))
        return NULL;
    dump->heard_at = g_get_monotonic_time();
    if (pipeline)
        dump->thread = g_thread_new("binlog", receive_all, dump);
    return g_steal_pointer(&dump);
}

void dump_free(Dump *dump)
{
    if (!dump)
        return;
    if (dump->thread) {
        g_mutex_lock(&dump->lock);
        dump->closing = true;
        g_cond_broadcast(&dump->changed);
        g_mutex_unlock(&dump->lock);
        shutdown(dump->socket, SHUT_RDWR);
        g_thread_join(dump->thread);
    }
    if (dump->socket >= 0)
        close(dump->socket);
    my_free(dump->my);
    g_string_free(dump->reading, TRUE);
    g_string_free(dump->filling, TRUE);
    g_clear_error(&dump->failure);
    g_mutex_clear(&dump->lock);
    g_cond_clear(&dump->changed);
    g_free(dump);
}

const BinlogPlace *dump_start(const Dump *dump)
{
    return &dump->start;
}

/* A failure is reported after all that arrived before it. */
static bool swap_batches(Dump *dump, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&dump->lock);
    if (!dump->filling->len) {
        if (dump->failure)
            g_propagate_error(error, g_error_copy(dump->failure));
        return !dump->failure;
    }
    GString *spare = dump->reading;
    dump->reading = dump->filling;
    dump->rest = cursor_over(dump->reading->str, dump->reading->len);
    if (spare->allocated_len > 4 * (size_t)BATCH_LIMIT) {
        g_string_free(spare, TRUE);
        spare = g_string_new(NULL);
    }
    dump->filling = g_string_truncate(spare, 0);
    dump->heard_at = g_get_monotonic_time();
    g_cond_broadcast(&dump->changed);
    return true;
}

bool dump_next(Dump *dump, Cursor *event, GError **error)
{
    if (!cursor_left(&dump->rest) && !swap_batches(dump, error))
        return false;
    *event = cursor_left(&dump->rest) ? take_event(&dump->rest) : dump->rest;
    return true;
}

/* One huge event may take long to arrive, so the kernel is asked too. */
static bool is_silent(const Dump *dump)
{
    struct tcp_info tcp;
    socklen_t size = sizeof tcp;
    return g_get_monotonic_time() - dump->heard_at > SILENCE_SECONDS * G_TIME_SPAN_SECOND &&
           (getsockopt(dump->socket, IPPROTO_TCP, TCP_INFO, &tcp, &size) != 0 ||
            tcp.tcpi_last_data_recv > SILENCE_SECONDS * 1000);
}

/* A Stop shuts the socket down, which ends the thread and so the wait. */
bool dump_wait(Dump *dump, size_t bytes, int milliseconds, bool *arrived, GError **error)
{
    gint64 deadline = g_get_monotonic_time() + milliseconds * G_TIME_SPAN_MILLISECOND;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&dump->lock);
    dump->wanted = bytes;
    while (!cursor_left(&dump->rest) && dump->filling->len < bytes && !dump->failure &&
           g_cond_wait_until(&dump->changed, &dump->lock, deadline))
        ;
    dump->wanted = SIZE_MAX;
    *arrived = cursor_left(&dump->rest) || dump->filling->len;
    if (!*arrived && is_silent(dump))
        return error_set(error, ERROR_RETRY, "the source has sent no heartbeat for %d seconds",
                         SILENCE_SECONDS);
    return stop_check(dump->my->base.stop, error);
}
