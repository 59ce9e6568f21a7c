/* EXTFILE and RMTFILE: writing a load's file, here or through another home's Manager. It gets its
 * name only once it is whole and durable. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "service/groups/load/parts.h"
#include "service/net/parcel.h"
#include "service/net/server.h"
#include "trail/record.h"

#define DRAFT_SUFFIX ".part"
#define RESERVED_NAMES "([0-9]{9}|\\.(mark|new|spare|owner|part))$|\\.capture/"

typedef struct {
    char *path, *draft;
    int fd;
} Draft;

/* A child that Manager has just forked shares the lock. */
static void draft_close(Draft *draft)
{
    flock(draft->fd, LOCK_UN);
    close(draft->fd);
    g_clear_pointer(&draft->draft, g_free);
}

static void draft_clear(Draft *draft)
{
    if (draft->draft) {
        unlink(draft->draft);
        draft_close(draft);
    }
    g_free(draft->path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Draft, draft_clear)

static bool draft_open(Draft *draft, const char *path, bool purges, GError **error)
{
    if (text_matches(RESERVED_NAMES, path, 0)) {
        error_set(error, ERROR_FAILED, "%s has the name of a trail's file", path);
        return error_hint(error, "choose another, such as ./dirdat/load.dat");
    }
    if (!purges && g_file_test(path, G_FILE_TEST_EXISTS)) {
        error_set(error, ERROR_FAILED, "the file %s exists", path);
        return error_hint(error, "remove it, or add PURGE after its name in the parameters");
    }
    g_autofree char *name = g_strconcat(path, DRAFT_SUFFIX, NULL);
    int fd = open(name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_set_errno(error, "cannot write %s", name);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0) {
        close(fd);
        return error_set(error, ERROR_FAILED, "another load is writing %s", path);
    }
    *draft = (Draft){g_strdup(path), g_steal_pointer(&name), fd};
    /* The old file must not pass for this load's. */
    return (ftruncate(fd, 0) == 0 && (unlink(path) == 0 || errno == ENOENT)) ||
           error_set_errno(error, "cannot replace %s", path);
}

static bool draft_commit(Draft *draft, GError **error)
{
    if (fsync(draft->fd) != 0 || rename(draft->draft, draft->path) != 0)
        return error_set_errno(error, "cannot write %s", draft->path);
    draft_close(draft);
    return file_sync_parent(draft->path, error);
}

bool load_file_serve(Visit *visit, GError **error)
{
    const char *asked = peer_text(visit->request, "path", error);
    g_autofree char *path = asked ? peer_path(visit->home, asked, error) : NULL;
    bool purges = json_is_true(json_object_get(visit->request, "purges"));
    g_auto(Draft) draft = {0};
    if (!path || !draft_open(&draft, path, purges, error) ||
        !wire_send_json(visit->wire, json_object(), error))
        return false;
    for (Message message; wire_receive(visit->wire, -1, &message, error);) {
        if (message.type == MESSAGE_END)
            return draft_commit(&draft, error) && wire_send(visit->wire, MESSAGE_END, "", 0, error);
        if (message.type != MESSAGE_BYTES)
            return error_set(error, ERROR_FAILED, "a message came out of turn");
        if (!file_write_all(draft.fd, message.data, message.size, path, error))
            return false;
    }
    return false;
}

/* The courier's only one. */
struct Lane {
    Draft draft;
    Wire *wire; /* in its place */
    GString *pending;
    uint64_t written;
    Event transaction;
};

static bool file_connect(Courier *courier, GError **error)
{
    const Output *output = courier->output;
    Lane *lane = courier->own = g_new0(Lane, 1);
    lane->pending = g_string_new(NULL);
    courier->serial = true;
    if (output->kind == OUTPUT_FILE)
        return draft_open(&lane->draft, output->name, output->purges, error);
    g_autoptr(json_t) answer = NULL;
    lane->wire = peer_call(courier->run->home, output->remote.host, output->remote.port, "file",
                           json_pack("{sssb}", "path", output->name, "purges", output->purges),
                           &answer, courier->stop, error);
    if (lane->wire)
        wire_tune(lane->wire, output->remote.compresses, output->remote.timeout);
    return lane->wire != NULL;
}

static Address next_address(const Lane *lane)
{
    return (Address){0, lane->written + lane->pending->len};
}

static bool flush(Lane *lane, GError **error)
{
    size_t size = lane->pending->len;
    lane->written += size;
    lane->pending->len = 0;
    return lane->wire
               ? wire_send(lane->wire, MESSAGE_BYTES, lane->pending->str, size, error)
               : file_write_all(lane->draft.fd, lane->pending->str, size, lane->draft.path, error);
}

static bool file_begin(Courier *courier, GError **error)
{
    Lane *lane = courier->own;
    g_autoptr(json_t) manifest = manifest_write(courier->cargo, NULL);
    g_autofree char *text = json_dumps(manifest, JSON_COMPACT);
    Event *begin = &lane->transaction;
    *begin = (Event){EVENT_BEGIN, .log.csn = 1, .time = g_get_real_time()};
    record_put_header(lane->pending, &(Header){.version = TRAIL_VERSION,
                                               .source = value_of_text(courier->source),
                                               .log.token = value_of_text(text),
                                               .time = begin->time});
    for (unsigned i = 0; i < courier->cargo->len; i++) {
        const Cargo *cargo = &g_array_index(courier->cargo, Cargo, i);
        record_put_table(lane->pending, next_address(lane), i, cargo->table);
        begin->log.csn = MAX(begin->log.csn, cargo->cut);
    }
    record_put_event(lane->pending, next_address(lane), begin);
    return flush(lane, error);
}

static Lane *file_open(Courier *courier, G_GNUC_UNUSED GError **error)
{
    return courier->own;
}

static bool file_add(Lane *lane, unsigned index, const Event *event, GError **error)
{
    record_put_change(lane->pending, next_address(lane), index, event);
    return lane->pending->len < PARCEL_SIZE || flush(lane, error);
}

static bool file_finish(Courier *courier, GError **error)
{
    Lane *lane = courier->own;
    lane->transaction.kind = EVENT_COMMIT;
    record_put_event(lane->pending, next_address(lane), &lane->transaction);
    return flush(lane, error) &&
           (lane->wire ? wire_send(lane->wire, MESSAGE_END, "", 0, error) &&
                             load_expect(lane->wire, MESSAGE_END, &(Message){0}, error)
                       : draft_commit(&lane->draft, error));
}

static void file_end(Courier *courier, GError **failure)
{
    g_autofree Lane *lane = courier->own;
    if (lane->wire && *failure)
        wire_fail(lane->wire, *failure);
    wire_free(lane->wire);
    draft_clear(&lane->draft);
    g_string_free(lane->pending, TRUE);
}

const CourierOps file_courier = {file_connect, file_begin, file_open,   file_add,
                                 NULL,         flush,      file_finish, file_end};
