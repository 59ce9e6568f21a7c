/* A record is: type 1, size 4, body. */
#include "drivers/mysql/binlog/spool.h"

#include <unistd.h>

#include "base/file.h"

enum {
    BUFFER_SIZE = 256 * 1024,
    RECORD_HEADER_SIZE = 5,
};

struct Spool {
    const char *folder;
    int fd;
    uint64_t filed;         /* bytes in the file */
    GString *tail;          /* what follows them */
    GHashTable *savepoints; /* the size of the spool, by name */

    uint64_t read;
    GString *window; /* of the file */
    uint64_t window_start;
};

Spool *spool_new(const char *folder)
{
    Spool *spool = g_new(Spool, 1);
    *spool = (Spool){.folder = folder,
                     .fd = -1,
                     .tail = g_string_new(NULL),
                     .window = g_string_new(NULL),
                     .savepoints = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return spool;
}

void spool_free(Spool *spool)
{
    if (spool->fd >= 0)
        close(spool->fd);
    g_string_free(spool->tail, TRUE);
    g_string_free(spool->window, TRUE);
    g_hash_table_unref(spool->savepoints);
    g_free(spool);
}

static bool flush(Spool *spool, GError **error)
{
    if (spool->fd < 0 && (spool->fd = file_open_scratch(spool->folder, error)) < 0)
        return false;
    if (lseek(spool->fd, (off_t)spool->filed, SEEK_SET) < 0)
        return error_set_errno(error, "cannot write a spool file in %s", spool->folder);
    if (!file_write_all(spool->fd, spool->tail->str, spool->tail->len, spool->folder, error))
        return false;
    spool->filed += spool->tail->len;
    g_string_truncate(spool->tail, 0);
    return true;
}

bool spool_append(Spool *spool, BinlogEventType type, Cursor body, GError **error)
{
    bytes_put_le(spool->tail, type, 1);
    bytes_put_le(spool->tail, cursor_left(&body), 4);
    bytes_put(spool->tail, body.next, cursor_left(&body));
    return spool->tail->len < BUFFER_SIZE || flush(spool, error);
}

void spool_mark(Spool *spool, const char *savepoint)
{
    uint64_t size = spool->filed + spool->tail->len;
    g_hash_table_replace(spool->savepoints, g_strdup(savepoint), g_memdup2(&size, sizeof size));
}

bool spool_roll_back(Spool *spool, const char *savepoint)
{
    const uint64_t *size = g_hash_table_lookup(spool->savepoints, savepoint);
    if (!size || *size > spool->filed + spool->tail->len)
        return false;
    spool->filed = MIN(spool->filed, *size);
    g_string_truncate(spool->tail, *size - spool->filed);
    return true;
}

/* A record lies wholly in the file or wholly in the tail. */
static const char *take(Spool *spool, size_t size, GError **error)
{
    uint64_t start = spool->read;
    spool->read += size;
    if (start >= spool->filed && spool->read <= spool->filed + spool->tail->len)
        return spool->tail->str + (start - spool->filed);
    if (spool->read > spool->window_start + spool->window->len) {
        if (spool->read > spool->filed) {
            error_set(error, ERROR_FAILED, "a spool file in %s is damaged", spool->folder);
            return NULL;
        }
        g_string_set_size(spool->window, MIN(MAX(size, BUFFER_SIZE), spool->filed - start));
        spool->window_start = start;
        if (!file_read_at(spool->fd, spool->window->str, spool->window->len, start, spool->folder,
                          error))
            return NULL;
    }
    return spool->window->str + (start - spool->window_start);
}

bool spool_next(Spool *spool, BinlogEventType *type, Cursor *body, GError **error)
{
    *type = 0;
    if (spool->read == spool->filed + spool->tail->len)
        return true;
    const char *header = take(spool, RECORD_HEADER_SIZE, error);
    if (!header)
        return false;
    *type = load_le(header, 1);
    size_t size = load_le(header + 1, 4);
    const char *data = take(spool, size, error);
    if (data)
        *body = cursor_over(data, size);
    return data != NULL;
}
