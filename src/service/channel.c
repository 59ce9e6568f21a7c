#include "service/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/lock.h"

enum {
    POLL_MS = 10,
    TEXT_LIMIT = 32768, /* of an error; a message must fit the socket's buffer */
};

char *channel_lock_path(const Home *home, const char *name)
{
    return g_str_equal(name, CHANNEL_PIPELINE)
               ? home_file(home, HOME_LOCK)
               : g_strdup_printf("%s/dirchk/%s.lock", home->path, name);
}

pid_t channel_process(const Home *home, const char *name)
{
    g_autofree char *path = channel_lock_path(home, name);
    pid_t holder;
    lock_is_held(path, &holder);
    return holder;
}

/* A socket's address is short, so it goes through a descriptor of the folder. */
static int open_socket(const Home *home, const char *name, bool listens)
{
    g_autofree char *path = home_file(home, "dirchk");
    int folder = open(path, O_PATH | O_CLOEXEC);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s.sock", folder, name);
    int fd = folder < 0 ? -1 : socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    bool ok =
        fd >= 0 && (listens ? bind(fd, &address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0
                            : connect(fd, &address, sizeof address) == 0);
    int cause = errno;
    if (!ok && fd >= 0)
        close(fd);
    if (folder >= 0)
        close(folder);
    errno = cause;
    return ok ? fd : -1;
}

void channel_unlink(const Home *home, const char *name)
{
    g_autofree char *path = g_strdup_printf("%s/dirchk/%s.sock", home->path, name);
    unlink(path);
}

int channel_listen(const Home *home, const char *name, GError **error)
{
    channel_unlink(home, name);
    int fd = open_socket(home, name, true);
    if (fd < 0)
        error_set_errno(error, "cannot make a control socket in %s/dirchk", home->path);
    return fd;
}

int channel_connect(const Home *home, const char *name, GError **error)
{
    int fd = open_socket(home, name, false);
    if (fd < 0 && (errno == ENOENT || errno == ECONNREFUSED))
        error_set(error, ERROR_RETRY, "lockstep is not running in %s", home->path);
    else if (fd < 0)
        error_set_errno(error, "cannot reach the control socket in %s/dirchk", home->path);
    return fd;
}

static bool send_message(int channel, json_t *message)
{
    g_autofree char *text = json_dumps(message, JSON_COMPACT);
    json_decref(message);
    return text && send(channel, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
}

json_t *channel_receive(int channel, const Stop *stop, GError **error)
{
    if (!stop_poll(stop, channel, POLLIN, -1, NULL, error))
        return NULL;
    ssize_t size = recv(channel, NULL, 0, MSG_PEEK | MSG_TRUNC);
    g_autofree char *text = size > 0 ? g_malloc(size) : NULL;
    json_t *message =
        text && recv(channel, text, size, 0) == size ? json_loadb(text, size, 0, NULL) : NULL;
    if (!message)
        error_set(error, ERROR_RETRY, "the running lockstep has ended");
    return message;
}

json_t *channel_await(int channel, int milliseconds, const Stop *stop)
{
    bool ready = false;
    stop_poll(stop, channel, POLLIN, milliseconds, &ready, NULL);
    return ready ? channel_receive(channel, NULL, NULL) : NULL;
}

void channel_reply(int channel, json_t *answer, const GError *failure)
{
    json_t *reply = answer ?: json_object();
    if (failure) {
        g_autofree char *text =
            g_utf8_make_valid(failure->message, (gssize)MIN(strlen(failure->message), TEXT_LIMIT));
        json_object_set_new(reply, "error", json_string(text));
        json_object_set_new(reply, "code", json_integer(failure->code));
    }
    if (!send_message(channel, reply))
        shutdown(channel, SHUT_RDWR);
}

json_t *channel_call(int channel, json_t *request, const Stop *stop, GError **error)
{
    if (!send_message(channel, request) && errno != EPIPE && errno != ECONNRESET) {
        error_set_errno(error, "cannot send the request");
        return NULL;
    }
    g_autoptr(json_t) reply = channel_receive(channel, stop, error);
    const char *failure = json_string_value(json_object_get(reply, "error"));
    if (!failure)
        return g_steal_pointer(&reply);
    error_set(error, json_integer_value(json_object_get(reply, "code")), "%s", failure);
    return NULL;
}

static int reach(const Home *home, const char *name, const Stop *stop, GError **error)
{
    for (;;) {
        g_autoptr(GError) cause = NULL;
        int channel = channel_connect(home, name, &cause);
        if (channel < 0 && (!error_is(cause, ERROR_RETRY) || !channel_process(home, name)))
            error_pass(error, &cause);
        else if (channel < 0 && stop_sleep(stop, POLL_MS, error))
            continue;
        return channel;
    }
}

json_t *channel_ask(const Home *home, const char *name, json_t *request, const Stop *stop,
                    GError **error)
{
    int channel = reach(home, name, stop, error);
    if (channel < 0) {
        json_decref(request);
        return NULL;
    }
    json_t *answer = channel_call(channel, request, stop, error);
    close(channel);
    return answer;
}
