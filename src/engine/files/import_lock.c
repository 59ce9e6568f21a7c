/* One import at a time writes a target. The lock ends with its process. */
#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"
#include "engine/files/import.h"

enum {
    PAUSE_MS = 100
};

struct ImportLock {
    Connection *session;
    int socket;
};

void import_unlock(ImportLock *lock)
{
    connection_close(lock->session);
    if (lock->socket >= 0)
        close(lock->socket);
    g_free(lock);
}

/* For a target without a server, whose file may not be there yet: an abstract socket's name has one
 * holder on a machine, and leaves nothing behind. */
static bool hold_name(ImportLock *lock, const char *name, GError **error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_strlcpy(address.sun_path + 1, name, sizeof address.sun_path - 1);
    lock->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (lock->socket >= 0 && bind(lock->socket, (struct sockaddr *)&address, sizeof address) == 0)
        return true;
    return errno == EADDRINUSE ? error_set(error, ERROR_RETRY, "the target is locked")
                               : error_set_errno(error, "cannot lock the target");
}

ImportLock *import_lock(const Job *job, GError **error)
{
    for (bool first = true;; first = false) {
        g_autoptr(ImportLock) lock = g_new(ImportLock, 1);
        *lock = (ImportLock){connection_open(job->target, OPEN_INSPECT, job->stop, error), -1};
        Connection *target = lock->session;
        if (!target)
            return NULL;
        g_autofree char *hash =
            g_compute_checksum_for_string(G_CHECKSUM_SHA256, target->identity, -1);
        g_autofree char *name = g_strdup_printf("lockstep_import_%.24s", hash);
        const AlterOps *ops = target->driver->alter;
        bool served = ops && ops->enter;
        if (!served)
            g_clear_pointer(&lock->session, connection_close);
        g_autoptr(GError) cause = NULL;
        if (served ? ops->enter(target, name, &cause) : hold_name(lock, name, &cause))
            return g_steal_pointer(&lock);
        if (!error_is(cause, ERROR_RETRY)) {
            error_pass(error, &cause);
            return NULL;
        }
        if (first)
            log_info("waiting for another import into this target to end");
        if (!stop_sleep(job->stop, PAUSE_MS, error))
            return NULL;
    }
}
