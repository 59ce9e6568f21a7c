/* Waits for input from a server that sends each small message with a system call of its own.
 *
 * While the connection has room, every such call becomes a packet and wakes the reader, which costs
 * the server more than producing the message did. So through a backlog the pacer keeps the TCP
 * window small and sleeps: the window closes, the server's calls merely append to its send buffer,
 * and the data then comes in a few large packets. Over a longer distance a small window would be
 * the limit, and it only asks to be woken less often. */
#pragma once

#include "base/stop.h"

typedef struct {
    int fd;
    bool tcp, near, pacing;
    unsigned round_trip; /* microseconds */
} Pacer;

void pacer_init(Pacer *pacer, int fd);
/* Call it when the socket has been read empty. Without `backlog` it returns as soon as there is
 * input. `arrived` says whether there is any. */
bool pacer_wait(Pacer *pacer, bool backlog, int milliseconds, const Stop *stop, bool *arrived,
                GError **error);
