/* The length of the locked range stands for the holder, so the two appear and vanish together. */
#include "base/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int lock_take(const char *path, pid_t holder, GError **error)
{
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0) {
        error_set_errno(error, "cannot open %s", path);
        return -1;
    }
    if (fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = holder}) == 0)
        return fd;
    if (errno == EAGAIN || errno == EACCES)
        error_set(error, ERROR_RETRY, "%s is locked", path);
    else
        error_set_errno(error, "cannot lock %s", path);
    close(fd);
    return -1;
}

bool lock_is_held(const char *path, pid_t *holder)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct flock probe = {.l_type = F_RDLCK};
    bool held = fd >= 0 && fcntl(fd, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
    if (fd >= 0)
        close(fd);
    if (holder)
        *holder = held ? (pid_t)probe.l_len : 0;
    return held;
}
