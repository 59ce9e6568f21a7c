/* Cancellation. Every wait in lockstep also watches a Stop, so that a signal or another thread's
 * failure ends it at once. A NULL Stop is never triggered. */
#pragma once

#include "base/error.h"

typedef struct Stop Stop;

/* Triggering `parent`, which may be NULL, triggers the new Stop too. Free children first. */
Stop *stop_new(Stop *parent);
void stop_free(Stop *stop);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stop, stop_free)

void stop_trigger(Stop *stop);
bool stop_triggered(const Stop *stop);
/* False, with ERROR_STOPPED, once triggered. */
bool stop_check(const Stop *stop, GError **error);
/* Sleeps, then answers as stop_check. */
bool stop_sleep(const Stop *stop, int milliseconds, GError **error);
/* Waits until `fd` has one of the poll `events` or the time is up (-1: never), then answers as
 * stop_check. `ready` may be NULL. */
bool stop_poll(const Stop *stop, int fd, short events, int milliseconds, bool *ready,
               GError **error);

/* Triggers a Stop once some time has passed; with a negative time, never. */
typedef struct StopTimer StopTimer;
StopTimer *stop_timer_start(Stop *stop, double seconds);
/* Frees it, and returns whether it had gone off. */
bool stop_timer_cancel(StopTimer *timer);

/* Makes every call on the socket fail from now on, and closing it reset the connection. */
void socket_abort(int fd);
/* For libraries that block: the trigger aborts the socket. Returns a descriptor of its own,
 * so that the library may close `fd` at any time. Give it to stop_forget_socket in the end. */
int stop_watch_socket(Stop *stop, int fd);
void stop_forget_socket(Stop *stop, int watched);

/* The pause between attempts at something that failed with ERROR_RETRY. Start it zeroed. */
typedef struct {
    int milliseconds;
    gint64 last_failure, logged_at;
    unsigned logged; /* the hash of that message */
} Backoff;

/* Sleeps a little longer than last time, then answers as stop_check. */
bool backoff_pause(Backoff *backoff, const Stop *stop, GError **error);
/* If *error may pass by itself: logs it (a repeated one now and then), sleeps a little longer than
 * last time, clears it and returns true. Otherwise returns false with *error set, to ERROR_STOPPED
 * if the sleep was cut. */
bool backoff_retry(Backoff *backoff, const Stop *stop, GError **error);
