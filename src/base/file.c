#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DRAFT_SUFFIX ".lockstep-draft"

bool file_make_folder(const char *path, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    if (!g_str_equal(parent, path) && !g_file_test(parent, G_FILE_TEST_EXISTS) &&
        !file_make_folder(parent, error))
        return false;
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
    g_autofree char *draft = g_strdup_printf("%s.%08x" DRAFT_SUFFIX, path, g_random_int());
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_set_errno(error, "cannot write %s", path);
    bool ok = file_write_all(fd, text, strlen(text), path, error) &&
              ((fsync(fd) == 0 && rename(draft, path) == 0) ||
               error_set_errno(error, "cannot write %s", path));
    close(fd);
    if (!ok)
        unlink(draft);
    return ok && file_sync_parent(path, error);
}

void file_remove_drafts(const char *folder)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (g_str_has_suffix(name, DRAFT_SUFFIX))
            unlink(path);
    }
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

bool file_read_at(int fd, void *data, size_t size, uint64_t offset, const char *path,
                  GError **error)
{
    for (size_t done = 0; done < size;) {
        errno = EIO; /* for the end of the file */
        ssize_t got = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (got <= 0 && errno != EINTR)
            return error_set_errno(error, "cannot read %s", path);
        done += MAX(got, 0);
    }
    return true;
}

/* /tmp is often held in memory. */
const char *scratch_folder(void)
{
    const char *folder = g_getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}

int file_open_scratch(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, "lockstep-XXXXXX", NULL);
    int fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        error_set_errno(error, "cannot create a scratch file in %s", folder);
    else
        unlink(path);
    return fd;
}
