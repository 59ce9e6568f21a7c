#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

bool file_make_folder(const char *path, GError **error)
{
    if (g_mkdir_with_parents(path, 0700) != 0)
        return error_set_errno(error, "cannot create the folder %s", path);
    return file_sync_parent(path, error);
}

bool file_sync_parent(const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = (fd >= 0 && fsync(fd) == 0) || error_set_errno(error, "cannot sync %s", folder);
    if (fd >= 0)
        close(fd);
    return ok;
}

bool file_replace(const char *path, const char *text, GError **error)
{
    g_autoptr(GError) cause = NULL;
    GFileSetContentsFlags flags = G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE;
    if (g_file_set_contents_full(path, text, -1, flags, 0600, &cause))
        return file_sync_parent(path, error);
    if (!g_error_matches(cause, G_FILE_ERROR, G_FILE_ERROR_NOSPC))
        return error_set(error, ERROR_FAILED, "%s", cause->message);
    errno = ENOSPC;
    return error_set_errno(error, "cannot write %s", path);
}

bool file_write_all(int fd, const void *data, size_t size, const char *path, GError **error)
{
    for (const char *next = data, *end = next + size; next < end;) {
        ssize_t written = write(fd, next, end - next);
        if (written < 0 && errno != EINTR)
            return error_set_errno(error, "cannot write %s", path);
        next += MAX(written, 0);
    }
    return true;
}
