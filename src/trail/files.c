#include "trail/files.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "trail/mark.h"
#include "trail/trail.h"

enum {
    DIGITS = 9
};

char *trail_file_path(const char *prefix, uint32_t file)
{
    return g_strdup_printf("%s%0*u", prefix, DIGITS, file);
}

static int compare_numbers(gconstpointer a, gconstpointer b)
{
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

GArray *trail_file_list(const char *prefix, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(prefix);
    const char *slash = strrchr(prefix, '/'), *stem = slash ? slash + 1 : prefix;
    g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (errno = 0, entry = readdir(listing));) {
        if (!g_str_has_prefix(entry->d_name, stem))
            continue;
        const char *digits = entry->d_name + strlen(stem);
        if (strspn(digits, "0123456789") == DIGITS && !digits[DIGITS]) {
            uint32_t file = strtoul(digits, NULL, 10);
            g_array_append_val(files, file);
        }
    }
    bool ok = errno == 0 || errno == ENOENT || error_set_errno(error, "cannot list %s", folder);
    if (listing)
        closedir(listing);
    g_array_sort(files, compare_numbers);
    return ok ? g_steal_pointer(&files) : NULL;
}

bool trail_file_removed(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_nlink == 0;
}

static bool remove_path(const char *path, GError **error)
{
    return unlink(path) == 0 || errno == ENOENT || error_set_errno(error, "cannot remove %s", path);
}

static bool remove_below(const char *prefix, const GArray *files, uint32_t limit, GError **error)
{
    for (unsigned i = 0; i < files->len && g_array_index(files, uint32_t, i) < limit; i++) {
        g_autofree char *path = trail_file_path(prefix, g_array_index(files, uint32_t, i));
        if (!remove_path(path, error))
            return false;
    }
    return true;
}

/* The folder is not synced: a file that comes back after a power cut goes with the next purge. */
bool trail_purge(const char *prefix, uint32_t file, GError **error)
{
    g_autoptr(GArray) files = trail_file_list(prefix, error);
    if (!files)
        return false;
    return !files->len || remove_below(prefix, files, MIN(file, trail_file_newest(files)), error);
}

bool trail_remove(const char *prefix, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(prefix);
    if (access(folder, F_OK) != 0 && errno == ENOENT)
        return true;
    g_autofree char *mark_path = g_strconcat(prefix, TRAIL_MARK_SUFFIX, NULL);
    g_autofree char *new_path = g_strconcat(prefix, TRAIL_NEW_SUFFIX, NULL);
    g_autofree char *spare_path = g_strconcat(prefix, TRAIL_SPARE_SUFFIX, NULL);
    g_autoptr(Mark) lock = NULL;
    if (access(mark_path, F_OK) == 0 && !(lock = mark_open_for_writing(prefix, error)))
        return false;
    g_autoptr(GArray) files = trail_file_list(prefix, error);
    return files && remove_below(prefix, files, UINT32_MAX, error) &&
           remove_path(new_path, error) && remove_path(spare_path, error) &&
           remove_path(mark_path, error) && file_sync_parent(mark_path, error);
}

uint64_t trail_size(const char *prefix)
{
    g_autoptr(GArray) files = trail_file_list(prefix, NULL);
    uint64_t size = 0;
    for (unsigned i = 0; files && i < files->len; i++) {
        g_autofree char *path = trail_file_path(prefix, g_array_index(files, uint32_t, i));
        struct stat status;
        if (stat(path, &status) == 0)
            size += status.st_size;
    }
    return size;
}
