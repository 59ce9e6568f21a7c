#include "base/stop.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"

enum {
    BACKOFF_FIRST_MS = 100,
    BACKOFF_LONGEST_MS = 5000,
    BACKOFF_FORGET_SECONDS = 30
};

struct Stop {
    atomic_bool triggered;
    int fd;
    Stop *parent;
    GSList *children, *sockets;
};

static GRecMutex family_lock;

Stop *stop_new(Stop *parent)
{
    Stop *stop = g_new0(Stop, 1);
    stop->fd = eventfd(0, EFD_CLOEXEC);
    stop->parent = parent;
    g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&family_lock);
    if (parent)
        parent->children = g_slist_prepend(parent->children, stop);
    if (stop_triggered(parent))
        stop_trigger(stop);
    return stop;
}

void stop_free(Stop *stop)
{
    g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&family_lock);
    if (stop->parent)
        stop->parent->children = g_slist_remove(stop->parent->children, stop);
    close(stop->fd);
    g_free(stop);
}

/* Without the reset, a peer that is waiting to send would never learn of it. */
void socket_abort(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    shutdown(fd, SHUT_RDWR);
}

void stop_trigger(Stop *stop)
{
    g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&family_lock);
    stop->triggered = true;
    eventfd_write(stop->fd, 1);
    for (GSList *child = stop->children; child; child = child->next)
        stop_trigger(child->data);
    for (GSList *watched = stop->sockets; watched; watched = watched->next)
        socket_abort(GPOINTER_TO_INT(watched->data));
}

int stop_watch_socket(Stop *stop, int fd)
{
    int watched = stop ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (watched < 0)
        return -1;
    g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&family_lock);
    stop->sockets = g_slist_prepend(stop->sockets, GINT_TO_POINTER(watched));
    if (stop->triggered)
        socket_abort(watched);
    return watched;
}

void stop_forget_socket(Stop *stop, int watched)
{
    if (watched < 0)
        return;
    g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&family_lock);
    stop->sockets = g_slist_remove(stop->sockets, GINT_TO_POINTER(watched));
    close(watched);
}

bool stop_triggered(const Stop *stop)
{
    return stop && stop->triggered;
}

bool stop_check(const Stop *stop, GError **error)
{
    return !stop_triggered(stop) || error_set(error, ERROR_STOPPED, "interrupted");
}

bool stop_sleep(const Stop *stop, int milliseconds, GError **error)
{
    return stop_poll(stop, -1, 0, milliseconds, NULL, error);
}

bool stop_poll(const Stop *stop, int fd, short events, int milliseconds, bool *ready,
               GError **error)
{
    struct pollfd watched[] = {{fd, events, 0}, {stop ? stop->fd : -1, POLLIN, 0}};
    poll(watched, G_N_ELEMENTS(watched), milliseconds);
    if (ready)
        *ready = watched[0].revents != 0;
    return stop_check(stop, error);
}

struct StopTimer {
    Stop *stop, *cancelled;
    double seconds;
    GThread *thread;
};

static gpointer ring(gpointer data)
{
    StopTimer *timer = data;
    gint64 start = g_get_monotonic_time();
    double left = timer->seconds;
    while (left > 0) {
        if (!stop_sleep(timer->cancelled, (int)MIN(left * 1000 + 1, G_MAXINT), NULL))
            return NULL;
        left = timer->seconds - (double)(g_get_monotonic_time() - start) / G_USEC_PER_SEC;
    }
    stop_trigger(timer->stop);
    return timer;
}

StopTimer *stop_timer_start(Stop *stop, double seconds)
{
    StopTimer *timer = g_new(StopTimer, 1);
    *timer = (StopTimer){stop, stop_new(NULL), seconds, NULL};
    timer->thread = seconds < 0 ? NULL : g_thread_new("timer", ring, timer);
    return timer;
}

bool stop_timer_cancel(StopTimer *timer)
{
    stop_trigger(timer->cancelled);
    bool rang = timer->thread && g_thread_join(timer->thread);
    stop_free(timer->cancelled);
    g_free(timer);
    return rang;
}

static void lengthen(Backoff *backoff)
{
    gint64 now = g_get_monotonic_time();
    if (now - backoff->last_failure > BACKOFF_FORGET_SECONDS * G_TIME_SPAN_SECOND)
        backoff->milliseconds = 0;
    backoff->last_failure = now;
    backoff->milliseconds = CLAMP(backoff->milliseconds * 2, BACKOFF_FIRST_MS, BACKOFF_LONGEST_MS);
}

bool backoff_pause(Backoff *backoff, const Stop *stop, GError **error)
{
    lengthen(backoff);
    return stop_sleep(stop, backoff->milliseconds, error);
}

bool backoff_retry(Backoff *backoff, const Stop *stop, GError **error)
{
    if (!error_is(*error, ERROR_RETRY))
        return false;
    lengthen(backoff);
    const char *message = (*error)->message, *hint = strstr(message, "\nhint: ");
    unsigned hash = g_str_hash(message);
    if (hash != backoff->logged ||
        backoff->last_failure - backoff->logged_at > BACKOFF_FORGET_SECONDS * G_TIME_SPAN_SECOND) {
        int length = (int)(hint ? (size_t)(hint - message) : strlen(message));
        log_warning("%.*s (trying again)%s", length, message, hint ?: "");
        backoff->logged = hash;
        backoff->logged_at = backoff->last_failure;
    }
    g_clear_error(error);
    return stop_sleep(stop, backoff->milliseconds, error);
}
