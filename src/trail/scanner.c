#include "trail/scanner.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/format.h"
#include "trail/files.h"

enum {
    BUFFER_SIZE = 128 * 1024,
    LARGEST_PAGE = 2 * 1024 * 1024
};

GHashTable *scanner_definitions_new(void)
{
    return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                 (GDestroyNotify)table_unref);
}

Table *scanner_define(GHashTable *definitions, Cursor encoded)
{
    g_autoptr(GBytes) definition = g_bytes_new(encoded.next, encoded.end - encoded.next);
    Table *table = g_hash_table_lookup(definitions, definition);
    if (!table && (table = record_get_table(encoded)))
        g_hash_table_insert(definitions, g_steal_pointer(&definition), table);
    return table;
}

Scanner *trail_scanner_open(const char *prefix, uint32_t file, GHashTable *definitions,
                            GError **error)
{
    g_autofree char *path = trail_file_path(prefix, file);
    return trail_scanner_open_path(path, file, definitions, error);
}

Scanner *trail_scanner_open_path(const char *path, uint32_t file, GHashTable *definitions,
                                 GError **error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        if (errno == ENOENT)
            error_set(error, ERROR_GAP, "the trail file %s was purged or is missing", path);
        else
            error_set_errno(error, "cannot open %s", path);
        return NULL;
    }
    Scanner *scanner = g_new(Scanner, 1);
    *scanner = (Scanner){.path = g_strdup(path),
                         .fd = fd,
                         .at = {file, 0},
                         .tables = g_ptr_array_new(),
                         .definitions = g_hash_table_ref(definitions),
                         .buffer = g_malloc(BUFFER_SIZE)};
    return scanner;
}

void trail_scanner_free(Scanner *scanner)
{
    if (!scanner)
        return;
    close(scanner->fd);
    g_ptr_array_unref(scanner->tables);
    g_hash_table_unref(scanner->definitions);
    arena_clear(&scanner->header_arena);
    g_free(scanner->buffer);
    g_free(scanner->path);
    g_free(scanner);
}

bool scanner_file_size(const Scanner *scanner, uint64_t *size, GError **error)
{
    struct stat status;
    if (fstat(scanner->fd, &status) != 0)
        return error_set_errno(error, "cannot read %s", scanner->path);
    *size = status.st_size;
    return true;
}

bool scanner_damaged(const Scanner *scanner, const char *problem, GError **error)
{
    error_set(error, ERROR_FAILED, "the trail file %s is damaged at RBA %" PRIu64 ": %s",
              scanner->path, scanner->at.rba, problem);
    return error_hint(error, "check the disk, then restore the file or load the target again");
}

/* Reads up to `size` bytes, starting at the next record, and says how many there were. */
static bool read_bytes(Scanner *scanner, char *to, size_t size, size_t *got, GError **error)
{
    for (*got = 0; *got < size;) {
        ssize_t count = pread(scanner->fd, to + *got, size - *got, (off_t)(scanner->at.rba + *got));
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR)
            return error_set_errno(error, "cannot read %s", scanner->path);
        *got += MAX(count, 0);
    }
    return true;
}

/* Sets `bytes` to what is buffered of the next record and beyond: `size` bytes or more, unless the
 * file ends first. */
static inline bool peek(Scanner *scanner, size_t size, Cursor *bytes, GError **error)
{
    uint64_t rba = scanner->at.rba;
    if (G_UNLIKELY(rba < scanner->buffer_start || rba + size > scanner->buffer_end)) {
        size_t got, wanted = MIN(scanner->limit - rba, BUFFER_SIZE);
        scanner->buffer_start = scanner->buffer_end = rba;
        if (!read_bytes(scanner, scanner->buffer, wanted, &got, error))
            return false;
        scanner->buffer_end += got;
    }
    *bytes =
        cursor_over(scanner->buffer + (rba - scanner->buffer_start), scanner->buffer_end - rba);
    return true;
}

/* Reads the next record into the arena without moving on. Fails only if the file cannot be read. */
static inline bool read_record(Scanner *scanner, Arena *arena, Record *record, GError **error)
{
    uint64_t left = scanner->limit - scanner->at.rba;
    Cursor bytes;
    RecordHead head;
    if (!peek(scanner, MIN(left, RECORD_HEAD_LIMIT), &bytes, error))
        return false;
    record->flaw = "the record is cut short, or its length is wrong";
    if (!record_get_head(bytes, scanner->at, &head) || head.head_size + head.length > left)
        return true;

    size_t size = head.head_size + head.length, got;
    bool large = size > BUFFER_SIZE;
    if (G_UNLIKELY(large)) {
        char *whole = arena_alloc(arena, size);
        if (!read_bytes(scanner, whole, size, &got, error))
            return false;
        bytes = cursor_over(whole, got);
    } else if (!peek(scanner, size, &bytes, error)) {
        return false;
    }
    const char *data = cursor_take(&bytes, size);
    if (!data)
        return true;
    record->flaw = record_intact(data, size, scanner->at) ? NULL : "the checksum does not match";
    record->type = head.type;
    record->size = size;
    data += head.head_size;
    record->payload = cursor_over(large ? data : arena_copy(arena, data, head.length), head.length);
    return true;
}

bool scanner_read_record(Scanner *scanner, Arena *arena, Record *record, GError **error)
{
    return read_record(scanner, arena, record, error);
}

bool scanner_peek_type(Scanner *scanner, RecordType *type, GError **error)
{
    Cursor bytes;
    RecordHead head;
    if (!peek(scanner, MIN(scanner->limit - scanner->at.rba, RECORD_HEAD_LIMIT), &bytes, error))
        return false;
    *type = record_get_head(bytes, scanner->at, &head) ? head.type : 0;
    return true;
}

bool scanner_settle(Scanner *scanner, uint64_t durable, GError **error)
{
    if (!scanner_file_size(scanner, &scanner->limit, error))
        return false;
    /* After a failed sync, Linux keeps pages that never reached the disk, and calls them clean. */
    if (scanner->limit > durable)
        posix_fadvise(scanner->fd, (off_t)(durable - durable % LARGEST_PAGE), 0,
                      POSIX_FADV_DONTNEED);
    g_auto(Arena) arena = {0};
    Record record = {0};
    for (scanner->at.rba = durable; scanner->at.rba < scanner->limit;
         scanner->at.rba += record.size) {
        arena_reset(&arena);
        if (!read_record(scanner, &arena, &record, error))
            return false;
        if (record.flaw)
            break;
    }
    /* A header is never torn, so a bad one stays within the limit, to be reported. */
    scanner->limit = scanner->at.rba ?: MAX(scanner->limit, 1);
    scanner->at.rba = scanner->buffer_start = scanner->buffer_end = 0;
    if (scanner->limit == durable)
        return true;
    /* EINVAL and EROFS: read-only media, where nothing is waiting to be written. */
    if (fdatasync(scanner->fd) != 0)
        return errno == EINVAL || errno == EROFS ||
               error_set_errno(error, "cannot sync %s", scanner->path);
    return durable || file_sync_parent(scanner->path, error);
}

static bool take_header(Scanner *scanner, const Record *record, Event *event, GError **error)
{
    Header header;
    if (record->type != RECORD_HEADER || !record_get_header(record->payload, &header))
        return scanner_damaged(scanner, "it does not start with a trail header", error);
    scanner->header.version = header.version;
    if (!format_check(scanner->path, header.version, TRAIL_VERSION, error))
        return false;
    if (header.file != scanner->at.file)
        return scanner_damaged(scanner, "its header has another file's number", error);
    *event = (Event){.kind = EVENT_IDLE, .log = header.log, .time = header.time};
    arena_reset(&scanner->header_arena);
    header.source = value_copy(&scanner->header_arena, header.source);
    header.log.token = value_copy(&scanner->header_arena, header.log.token);
    scanner->header = header;
    scanner->order = (Order){.boundary = header.log.csn};
    return true;
}

static bool take_table(Scanner *scanner, Cursor payload)
{
    uint64_t id = record_get_table_id(&payload);
    if (id != scanner->tables->len)
        return id < scanner->tables->len; /* read before, and then rewound */
    Table *table = scanner_define(scanner->definitions, payload);
    if (table)
        g_ptr_array_add(scanner->tables, table);
    return table != NULL;
}

/* Returns what is wrong with the record, or NULL. */
static inline const char *take_record(Scanner *scanner, const Record *record, Arena *arena,
                                      Event *event)
{
    if (G_UNLIKELY(record->type == RECORD_TABLE))
        return take_table(scanner, record->payload) ? NULL : "a table definition is malformed";
    event->log.csn = scanner->order.transaction;
    event->own = (Position){event->log.csn, scanner->at.file, scanner->at.rba};
    if (!record_get_event(record->type, record->payload, scanner->tables, arena, event))
        return "the record is malformed";
    return order_advance(&scanner->order, event);
}

bool scanner_next(Scanner *scanner, Arena *arena, Event *event, GError **error)
{
    static const Event none = {.kind = EVENT_NONE};
    *event = none;
    while (event->kind == EVENT_NONE && scanner->at.rba < scanner->limit) {
        Record record;
        if (!read_record(scanner, arena, &record, error))
            return false;
        const char *problem = record.flaw;
        if (!problem && scanner->at.rba > 0)
            problem = take_record(scanner, &record, arena, event);
        else if (!problem && !take_header(scanner, &record, event, error))
            return false;
        if (problem)
            return scanner_damaged(scanner, problem, error);
        scanner->at.rba += record.size;
    }
    if (event_is_boundary(event))
        event->next = (Position){event->log.csn, scanner->at.file, scanner->at.rba};
    return true;
}

void scanner_return(Scanner *scanner, Position position)
{
    scanner->at.rba = position.rba;
    scanner->order = (Order){.boundary = position.csn};
}
