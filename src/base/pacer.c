#include "base/pacer.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
    NEAR_MICROSECONDS = 400,
    LOOPBACK_MICROSECONDS = 40,
    NAP_MS = 15,
    SMALL_BUFFER = 32 * 1024,
    LARGE_BUFFER = 1024 * 1024,
    FAR_LOW_MARK = 64 * 1024,
};

void pacer_init(Pacer *pacer, int fd)
{
    struct tcp_info info = {0};
    bool tcp = getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0;
    *pacer =
        (Pacer){fd, tcp, tcp && info.tcpi_min_rtt < NEAR_MICROSECONDS, false, info.tcpi_min_rtt};
}

static void set_option(const Pacer *pacer, int name, int value)
{
    setsockopt(pacer->fd, SOL_SOCKET, name, &value, sizeof value);
}

static int bytes_waiting(const Pacer *pacer)
{
    int bytes = 0;
    ioctl(pacer->fd, FIONREAD, &bytes);
    return bytes;
}

bool pacer_wait(Pacer *pacer, bool backlog, int milliseconds, const Stop *stop, bool *arrived,
                GError **error)
{
    bool pacing = backlog && pacer->tcp;
    if (pacing != pacer->pacing && pacer->near)
        set_option(pacer, SO_RCVBUF, pacing ? SMALL_BUFFER : LARGE_BUFFER);
    else if (pacing != pacer->pacing)
        set_option(pacer, SO_RCVLOWAT, pacing ? FAR_LOW_MARK : 1);
    pacer->pacing = pacing;
    if (!pacing)
        return stop_poll(stop, pacer->fd, POLLIN, milliseconds, arrived, error);

    /* What the server has buffered comes a round trip after the window opens. */
    if (pacer->near && pacer->round_trip > LOOPBACK_MICROSECONDS)
        g_usleep(pacer->round_trip);
    bool buffered = pacer->near && bytes_waiting(pacer) >= SMALL_BUFFER / 2;
    if (!buffered && !stop_poll(stop, pacer->near ? -1 : pacer->fd, POLLIN,
                                MIN(milliseconds, NAP_MS), NULL, error))
        return false;
    *arrived = bytes_waiting(pacer) > 0;
    return stop_check(stop, error);
}
