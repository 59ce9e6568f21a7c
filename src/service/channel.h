/* Channels: how a command talks to a running process of the same home. Each message is one JSON
 * object on a Unix socket in dirchk, and each request has one reply. */
#pragma once

#include "base/stop.h"
#include "model/table_json.h"
#include "service/home.h"

#define CHANNEL_PIPELINE "control"

/* These return a descriptor, or -1. Only the holder of the name's lock may listen. */
int channel_listen(const Home *home, const char *name, GError **error);
/* ERROR_RETRY if nobody is listening. */
int channel_connect(const Home *home, const char *name, GError **error);
void channel_unlink(const Home *home, const char *name);

/* NULL, with ERROR_RETRY, if the other side has gone. */
json_t *channel_receive(int channel, const Stop *stop, GError **error);
/* Takes `answer`, which may be NULL. With `failure`, the caller gets that error instead. */
void channel_reply(int channel, json_t *answer, const GError *failure);
/* Takes `request`, and returns the answer. */
json_t *channel_call(int channel, json_t *request, const Stop *stop, GError **error);

/* Connects to the pipeline, waiting while it starts. ERROR_RETRY if it is not running. */
int channel_reach(const Home *home, const Stop *stop, GError **error);
/* One call to it. */
json_t *channel_ask(const Home *home, json_t *request, const Stop *stop, GError **error);
