/* The trail's writer. What is durable when:
 *
 * - A file is synced before the next is made, so only the newest can have a torn tail.
 * - A file gets its name only once its header is synced, so every numbered file has a whole one.
 * - The mark is raised after the data and the name are synced. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "trail/files.h"
#include "trail/mark.h"
#include "trail/scanner.h"
#include "trail/trail.h"

enum {
    FLUSH_SIZE = 256 * 1024,
    BUFFER_KEPT_SIZE = 16 * FLUSH_SIZE,
    DEFAULT_FILE_SIZE = 64 * 1024 * 1024,
    DEFAULT_RESERVE = 256 * 1024 * 1024,
    NEARLY_EMPTY_SIZE = 64 * 1024,
    SPARE_SIZE = 128 * 1024
};

/* A LogPosition that owns its token. */
typedef struct {
    LogPosition log;
    GString *token;
} Boundary;

struct TrailWriter {
    char *prefix, *source, *spare_path;
    TrailLimits limits;
    Mark *mark;
    bool has_spare;
    bool failed; /* what the file holds is unknown, so nothing more may be called durable */

    char *path;
    int fd;
    uint32_t file;
    uint64_t header_size, written, synced; /* RBAs */
    GString *buffer;                       /* what follows `written` */
    /* Tables defined in this file, to their ids. Holding them keeps their addresses from reuse. */
    GHashTable *table_ids;
    unsigned table_count;

    Order order;
    Boundary last, durable;
    int64_t last_time;
};

static void boundary_set(Boundary *boundary, const LogPosition *log)
{
    boundary->token->len = 0;
    if (log->token.size)
        bytes_put(boundary->token, log->token.data, log->token.size);
    boundary->log = *log;
    boundary->log.token.data = boundary->token->str;
}

static Address end_of(const TrailWriter *writer)
{
    return (Address){writer->file, writer->written + writer->buffer->len};
}

static bool fail(TrailWriter *writer)
{
    writer->failed = true;
    return false;
}

static bool check_usable(const TrailWriter *writer, GError **error)
{
    return !writer->failed ||
           error_set(error, ERROR_FAILED, "the trail %s must be opened again after an error",
                     writer->prefix);
}

static bool flush(TrailWriter *writer, GError **error)
{
    if (!check_usable(writer, error) ||
        !file_write_all(writer->fd, writer->buffer->str, writer->buffer->len, writer->path, error))
        return fail(writer);
    writer->written += writer->buffer->len;
    writer->buffer->len = 0;
    if (writer->buffer->allocated_len > BUFFER_KEPT_SIZE) {
        g_string_free(writer->buffer, TRUE);
        writer->buffer = g_string_sized_new(FLUSH_SIZE);
    }
    return true;
}

static bool flush_and_sync(TrailWriter *writer, GError **error)
{
    return flush(writer, error) &&
           (fdatasync(writer->fd) == 0 || error_set_errno(error, "cannot sync %s", writer->path));
}

/* Call it when all that was appended is durable. */
static bool publish(TrailWriter *writer, GError **error)
{
    if (trail_file_removed(writer->fd) || mark_removed(writer->mark))
        return error_set(error, ERROR_FAILED, "files of the trail %s were deleted while in use",
                         writer->prefix);
    writer->synced = writer->written;
    boundary_set(&writer->durable, &writer->last.log);
    mark_raise(writer->mark, end_of(writer));
    return true;
}

bool trail_writer_sync(TrailWriter *writer, GError **error)
{
    if (!trail_writer_unsynced(writer))
        return check_usable(writer, error);
    return (flush_and_sync(writer, error) && publish(writer, error)) || fail(writer);
}

/* Takes `path`. */
static bool open_path(TrailWriter *writer, char *path, int flags, GError **error)
{
    if (writer->fd >= 0)
        close(writer->fd);
    g_free(writer->path);
    writer->path = path;
    writer->fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | flags, 0600);
    return writer->fd >= 0 || error_set_errno(error, "cannot open %s", path);
}

static bool start_file(TrailWriter *writer, uint32_t file, GError **error)
{
    if (file > TRAIL_LAST_FILE)
        return error_set(error, ERROR_FAILED, "the trail %s has no file numbers left",
                         writer->prefix);
    Header header = {.version = TRAIL_VERSION,
                     .file = file,
                     .previous_size = writer->written,
                     .source = value_of_text(writer->source),
                     .log = writer->last.log,
                     .time = writer->last_time};
    record_put_header(writer->buffer, &header);
    writer->file = file;
    writer->header_size = writer->buffer->len;
    writer->written = writer->synced = writer->table_count = 0;
    g_hash_table_remove_all(writer->table_ids);

    g_autofree char *temporary = g_strconcat(writer->prefix, TRAIL_NEW_SUFFIX, NULL);
    if (!open_path(writer, g_strdup(temporary), O_CREAT | O_TRUNC, error) ||
        !flush_and_sync(writer, error))
        return false;
    g_free(writer->path);
    writer->path = trail_file_path(writer->prefix, file);
    if (rename(temporary, writer->path) != 0)
        return error_set_errno(error, "cannot create %s", writer->path);
    return file_sync_parent(writer->path, error) && publish(writer, error);
}

bool trail_writer_roll(TrailWriter *writer, GError **error)
{
    return (trail_writer_sync(writer, error) && start_file(writer, writer->file + 1, error)) ||
           fail(writer);
}

static bool roll_is_due(const TrailWriter *writer)
{
    uint64_t size = end_of(writer).rba;
    return !writer->order.transaction && size >= writer->limits.file_size &&
           size > writer->header_size;
}

static unsigned table_id(TrailWriter *writer, const Table *table)
{
    gpointer id;
    if (g_hash_table_lookup_extended(writer->table_ids, table, NULL, &id))
        return GPOINTER_TO_UINT(id);
    record_put_table(writer->buffer, end_of(writer), writer->table_count, table);
    g_hash_table_insert(writer->table_ids, table_ref(table), GUINT_TO_POINTER(writer->table_count));
    return writer->table_count++;
}

bool trail_writer_append(TrailWriter *writer, const Event *event, GError **error)
{
    if (!check_usable(writer, error))
        return false;
    if (event->kind == EVENT_ABANDON && !writer->order.transaction)
        return true;
    const char *problem =
        event->kind == EVENT_NONE ? "there is no event" : order_advance(&writer->order, event);
    if (problem)
        return error_set(error, ERROR_FAILED,
                         "cannot append CSN %" PRIu64 " to the trail %s after CSN %" PRIu64 ": %s",
                         event->log.csn, writer->prefix, writer->order.boundary, problem);

    if (event->kind == EVENT_CHANGE) {
        unsigned id = table_id(writer, event->change.table);
        record_put_change(writer->buffer, end_of(writer), id, event);
    } else {
        record_put_event(writer->buffer, end_of(writer), event);
    }
    if (event_is_boundary(event)) {
        boundary_set(&writer->last, &event->log);
        writer->last_time = event->time;
    }
    if (roll_is_due(writer))
        return trail_writer_roll(writer, error);
    return writer->buffer->len < FLUSH_SIZE || flush(writer, error);
}

size_t trail_writer_unsynced(const TrailWriter *writer)
{
    return end_of(writer).rba - writer->synced;
}

const LogPosition *trail_writer_durable(const TrailWriter *writer)
{
    return &writer->durable.log;
}

Position trail_writer_end(const TrailWriter *writer)
{
    return (Position){writer->durable.log.csn, writer->file, writer->synced};
}

/* The disk's size and free bytes. One that states no size has no limit. */
static bool measure_disk(const char *prefix, uint64_t *size, uint64_t *available, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(prefix);
    struct statvfs disk;
    if (statvfs(folder, &disk) != 0)
        return error_set_errno(error, "cannot measure the disk of %s", folder);
    *size = disk.f_blocks ? (uint64_t)disk.f_blocks * disk.f_frsize : UINT64_MAX;
    *available = disk.f_blocks ? (uint64_t)disk.f_bavail * disk.f_frsize : UINT64_MAX;
    return true;
}

/* The newest file can be purged only once another follows it, and on a full disk there would be no
 * room to start that one. */
static void take_spare(TrailWriter *writer)
{
    int fd = open(writer->spare_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    writer->has_spare = posix_fallocate(fd, 0, SPARE_SIZE) == 0;
    close(fd);
}

static void release_spare(TrailWriter *writer)
{
    unlink(writer->spare_path);
    writer->has_spare = false;
}

bool trail_writer_has_room(TrailWriter *writer, bool *room, GError **error)
{
    uint64_t size = 0, available = 0;
    if (!measure_disk(writer->prefix, &size, &available, error))
        return false;
    *room = available > writer->limits.reserve;
    if (*room && !writer->has_spare)
        take_spare(writer);
    uint64_t nearly_empty = MIN(NEARLY_EMPTY_SIZE, writer->limits.file_size / 16);
    if (*room || writer->order.transaction ||
        end_of(writer).rba - writer->header_size <= nearly_empty)
        return true;
    release_spare(writer);
    return trail_writer_roll(writer, error);
}

/* Reads the file up to the scanner's limit, to learn where the trail stands. */
static bool replay(TrailWriter *writer, Scanner *scanner, GError **error)
{
    g_auto(Arena) arena = {0};
    Event event;
    if (!scanner_next(scanner, &arena, &event, error))
        return false;
    writer->header_size = scanner->at.rba;
    Value source = scanner->header.source;
    if (!value_equal(source, value_of_text(writer->source)))
        return error_set(error, ERROR_GAP, "the trail %s holds changes from %.*s, not from %s",
                         writer->prefix, (int)source.size, source.data, writer->source);
    while (event.kind != EVENT_NONE) {
        if (event_is_boundary(&event)) {
            boundary_set(&writer->last, &event.log);
            writer->last_time = event.time;
        }
        arena_reset(&arena);
        if (!scanner_next(scanner, &arena, &event, error))
            return false;
    }
    writer->order = scanner->order;
    writer->table_count = scanner->tables->len;
    writer->file = scanner->at.file;
    writer->written = scanner->at.rba;
    return true;
}

static bool resume(TrailWriter *writer, uint32_t newest, GError **error)
{
    /* A mark beyond the newest file names one that is lost, and opening that says so. */
    Address mark = mark_get(writer->mark, newest);
    g_autoptr(GHashTable) definitions = scanner_definitions_new();
    g_autoptr(Scanner) scanner =
        trail_scanner_open(writer->prefix, MAX(newest, mark.file), definitions, error);
    uint64_t size = 0;
    if (!scanner || !scanner_file_size(scanner, &size, error) ||
        !scanner_settle(scanner, mark.file == newest ? mark.rba : 0, error) ||
        !replay(writer, scanner, error) || !open_path(writer, g_strdup(scanner->path), 0, error))
        return false;

    if (size > writer->written) {
        log_info("cutting %" PRIu64 " bytes of an unfinished write from %s at RBA %" PRIu64,
                 size - writer->written, writer->path, writer->written);
        /* Synced at once, or a power cut could bring old records back behind new ones. */
        if (ftruncate(writer->fd, (off_t)writer->written) != 0 || fsync(writer->fd) != 0)
            return error_set_errno(error, "cannot shorten %s", writer->path);
    }
    return publish(writer, error) &&
           trail_writer_append(writer, &(Event){.kind = EVENT_ABANDON}, error) &&
           (roll_is_due(writer) ? trail_writer_roll(writer, error)
                                : trail_writer_sync(writer, error));
}

static bool not_started(const char *prefix, GError **error)
{
    return error_set(error, ERROR_FAILED, "the trail %s has no files", prefix);
}

static bool open_trail(TrailWriter *writer, const LogPosition *start, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(writer->prefix);
    if (access(folder, F_OK) != 0 &&
        !(start ? file_make_folder(folder, error) : not_started(writer->prefix, error)))
        return false;
    uint64_t size = 0, available = 0;
    if (!measure_disk(writer->prefix, &size, &available, error) ||
        !(writer->mark = mark_open_for_writing(writer->prefix, error)))
        return false;
    writer->limits.file_size = writer->limits.file_size ?: MIN(DEFAULT_FILE_SIZE, size / 16);
    writer->limits.reserve = writer->limits.reserve ?: MIN(DEFAULT_RESERVE, size / 8);
    release_spare(writer);

    g_autoptr(GArray) files = trail_file_list(writer->prefix, error);
    if (!files)
        return false;
    if (files->len)
        return resume(writer, trail_file_newest(files), error);
    if (!start)
        return not_started(writer->prefix, error);
    boundary_set(&writer->last, start);
    writer->order.boundary = start->csn;
    return mark_reset(writer->mark, error) && start_file(writer, 0, error);
}

TrailWriter *trail_writer_open(const char *prefix, const char *source, const LogPosition *start,
                               TrailLimits limits, GError **error)
{
    g_autoptr(TrailWriter) writer = g_new(TrailWriter, 1);
    *writer = (TrailWriter){
        .prefix = g_strdup(prefix),
        .source = g_strdup(source),
        .spare_path = g_strconcat(prefix, TRAIL_SPARE_SUFFIX, NULL),
        .limits = limits,
        .fd = -1,
        .buffer = g_string_sized_new(FLUSH_SIZE),
        .table_ids = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)table_unref, NULL),
        .last.token = g_string_new(NULL),
        .durable.token = g_string_new(NULL),
    };
    /* On a full disk, the next file must get the spare's space before any new record does. */
    bool room;
    if (!open_trail(writer, start, error) || !trail_writer_has_room(writer, &room, error))
        return NULL;
    return g_steal_pointer(&writer);
}

void trail_writer_free(TrailWriter *writer)
{
    if (!writer)
        return;
    if (writer->fd >= 0)
        close(writer->fd);
    mark_free(writer->mark);
    g_hash_table_unref(writer->table_ids);
    g_string_free(writer->buffer, TRUE);
    g_string_free(writer->last.token, TRUE);
    g_string_free(writer->durable.token, TRUE);
    g_free(writer->path);
    g_free(writer->spare_path);
    g_free(writer->source);
    g_free(writer->prefix);
    g_free(writer);
}
