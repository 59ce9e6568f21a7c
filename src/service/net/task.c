/* Manager connects to the Replicat's socket in dirchk, and waits for a byte that says it is ready
 * for a stream. Only then does it answer the peer, and pass the connection's descriptor. */
#include "service/net/task.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "service/net/server.h"

#define SOCKET_SUFFIX ".streams"

enum {
    POLL_MS = 10,
    PASS_MS = 10000,
};

typedef struct {
    char byte;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
} Envelope;

static struct msghdr *envelope_init(Envelope *envelope)
{
    *envelope = (Envelope){.data = {&envelope->byte, 1},
                           .message = {.msg_iov = &envelope->data,
                                       .msg_iovlen = 1,
                                       .msg_control = envelope->control,
                                       .msg_controllen = sizeof envelope->control}};
    return &envelope->message;
}

static bool send_descriptor(int channel, int fd)
{
    Envelope envelope;
    struct msghdr *message = envelope_init(&envelope);
    struct cmsghdr *head = CMSG_FIRSTHDR(message);
    head->cmsg_len = CMSG_LEN(sizeof fd);
    head->cmsg_level = SOL_SOCKET;
    head->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(head), &fd, sizeof fd);
    return sendmsg(channel, message, MSG_NOSIGNAL) == 1;
}

static int receive_descriptor(int channel)
{
    Envelope envelope;
    struct msghdr *message = envelope_init(&envelope);
    int fd = -1;
    if (recvmsg(channel, message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT) == 1 && CMSG_FIRSTHDR(message))
        memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(message)), sizeof fd);
    return fd;
}

Wire *task_connect(const Home *home, const char *host, unsigned port, const char *replicat,
                   bool starts, const Stop *stop, GError **error)
{
    g_autoptr(json_t) answer = NULL;
    g_autoptr(Wire) wire =
        peer_call(home, host, port, "task",
                  json_pack("{sssb}", "group", replicat, "starts", starts), &answer, stop, error);
    return wire && wire_renew(wire, error) ? g_steal_pointer(&wire) : NULL;
}

/* Waits until the task is ready for a stream, or has ended. */
static int reach(const Visit *visit, Registry *registry, const GroupRecord *group, GError **error)
{
    g_autofree char *name = g_strconcat(group->name, SOCKET_SUFFIX, NULL);
    while (group_is_running(visit->home, group)) {
        int channel = channel_connect(visit->home, name, NULL);
        char ready;
        if (channel >= 0 && stop_poll(visit->stop, channel, POLLIN, -1, NULL, NULL) &&
            recv(channel, &ready, 1, MSG_DONTWAIT) == 1)
            return channel;
        if (channel >= 0)
            close(channel);
        if (!stop_sleep(visit->stop, POLL_MS, error))
            return -1;
    }
    g_auto(GroupStatus) status = {0};
    if (!registry_status(registry, group, &status, error))
        return -1;
    if (status.error) {
        error_set(error, ERROR_FAILED, "%s", status.error);
        error_context(error, "REPLICAT %s abended", group->name);
    } else {
        error_set(error, ERROR_FAILED, "REPLICAT %s is not running", group->name);
    }
    return -1;
}

bool task_serve(Visit *visit, GError **error)
{
    const char *name = peer_text(visit->request, "group", error);
    g_autoptr(Registry) registry = name ? registry_open(visit->home, error) : NULL;
    g_auto(GroupRecord) group = {0};
    if (!registry)
        return false;
    if (!registry_find(registry, name, &group, NULL) || group.input != INPUT_TASK) {
        error_set(error, ERROR_FAILED, "there is no SPECIALRUN Replicat named %s", name);
        return error_hint(error, "in the home that receives the load: ADD REPLICAT %s, SPECIALRUN",
                          name);
    }
    if (json_is_true(json_object_get(visit->request, "starts"))) {
        if (!group_start(visit->home, &group, NULL, error))
            return false;
        log_info("started REPLICAT %s for %s", group.name, wire_peer(visit->wire));
    }
    int channel = reach(visit, registry, &group, error);
    if (channel < 0)
        return false;
    bool ok = wire_send_json(visit->wire, json_object(), error);
    if (ok) {
        int fd = wire_release(g_steal_pointer(&visit->wire));
        ok = send_descriptor(channel, fd) ||
             error_set_errno(error, "cannot hand a stream to REPLICAT %s", group.name);
        close(fd);
    }
    close(channel);
    return ok;
}

struct TaskListener {
    const Home *home;
    char *name;
    int fd;
};

TaskListener *task_listen(const GroupRun *run, GError **error)
{
    g_autoptr(TaskListener) listener = g_new(TaskListener, 1);
    listener->home = run->home;
    listener->name = g_strconcat(run->record->name, SOCKET_SUFFIX, NULL);
    listener->fd = channel_listen(run->home, listener->name, error);
    return listener->fd < 0 ? NULL : g_steal_pointer(&listener);
}

void task_listener_free(TaskListener *listener)
{
    channel_unlink(listener->home, listener->name);
    if (listener->fd >= 0)
        close(listener->fd);
    g_free(listener->name);
    g_free(listener);
}

bool task_accept(TaskListener *listener, int milliseconds, const Stop *stop, Wire **wire,
                 GError **error)
{
    *wire = NULL;
    Key key;
    bool ready;
    if (!stop_poll(stop, listener->fd, POLLIN, milliseconds, &ready, error))
        return false;
    if (!ready)
        return true;
    if (!key_read(listener->home, &key, error))
        return false;
    int channel = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC), fd = -1;
    if (channel < 0)
        return error_set_errno(error, "cannot accept a stream");
    if (send(channel, "", 1, MSG_NOSIGNAL) == 1 &&
        stop_poll(stop, channel, POLLIN, PASS_MS, NULL, NULL))
        fd = receive_descriptor(channel);
    close(channel);
    if (fd < 0)
        return stop_check(stop, error) &&
               error_set(error, ERROR_RETRY, "a stream was lost on its way through Manager");
    return (*wire = wire_accept(fd, &key, stop, error)) != NULL;
}
