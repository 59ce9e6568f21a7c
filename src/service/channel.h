/* Channels: how a command talks to a running process of the same home. Each message is one JSON
 * object on a Unix socket in dirchk, and each request has one reply. */
#pragma once

#include "base/stop.h"
#include "model/table_json.h"
#include "service/home.h"

#define CHANNEL_PIPELINE "control"

/* The lock of a name: a group's, Manager's or CHANNEL_PIPELINE. */
char *channel_lock_path(const Home *home, const char *name);
/* The process that holds it, or 0. */
pid_t channel_process(const Home *home, const char *name);

/* These return a descriptor, or -1. Only the holder of the name's lock may listen. */
int channel_listen(const Home *home, const char *name, GError **error);
/* ERROR_RETRY if nobody is listening. */
int channel_connect(const Home *home, const char *name, GError **error);
void channel_unlink(const Home *home, const char *name);

/* Waits that long for a connection's request; NULL if none came. */
json_t *channel_await(int channel, int milliseconds, const Stop *stop);
/* NULL, with ERROR_RETRY, if the other side has gone. */
json_t *channel_receive(int channel, const Stop *stop, GError **error);
/* Takes `answer`, which may be NULL. With `failure`, the caller gets that error instead. */
void channel_reply(int channel, json_t *answer, const GError *failure);
/* Takes `request`, and returns the answer. */
json_t *channel_call(int channel, json_t *request, const Stop *stop, GError **error);

/* One call to the process of that name, once it has started. ERROR_RETRY if it is not running. */
json_t *channel_ask(const Home *home, const char *name, json_t *request, const Stop *stop,
                    GError **error);
