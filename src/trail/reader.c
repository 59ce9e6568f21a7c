/* The trail's reader. It follows the mark, but does not depend on it: after a power cut the mark
 * may lie before positions that were already applied, and the source may be gone, so that no writer
 * comes to raise it. So a new reader checks and syncs what lies past the mark itself. That is safe
 * beside a writer, which never removes an intact record. */
#include <inttypes.h>
#include <unistd.h>

#include "trail/files.h"
#include "trail/mark.h"
#include "trail/scanner.h"
#include "trail/trail.h"

enum {
    LANDMARK_DISTANCE = 32 * 1024,
    STOP_CHECK_MS = 25, /* a futex cannot be polled together with a Stop */
    NO_MARK_CHECK_MS = 5
};

typedef struct {
    ChangeReader base;
    char *prefix;
    const Stop *stop;
    Mark *mark;      /* NULL until it exists */
    Address durable; /* as far as is known */
    bool placed;     /* the last rewind succeeded */
    GHashTable *definitions;
    Scanner *scanner; /* NULL while waiting for the trail's first file */
    /* Positions in this file that have been read, rising. Any other such lies within
     * LANDMARK_DISTANCE after one, so checking a rewind takes little reading. */
    GArray *landmarks;
    Arena scratch;
} TrailReader;

static bool read_mark(TrailReader *reader, GError **error)
{
    if (!reader->mark && !mark_open_for_reading(reader->prefix, &reader->mark, error))
        return false;
    Address mark = mark_get(reader->mark, reader->durable.file);
    if (address_before(reader->durable, mark))
        reader->durable = mark;
    return true;
}

/* Finds the end of the trail from its files. */
static bool settle(TrailReader *reader, GError **error)
{
    g_autoptr(GArray) files = trail_file_list(reader->prefix, error);
    if (!files)
        return false;
    uint32_t newest = files->len ? trail_file_newest(files) : 0;
    reader->durable = (Address){newest, 0};
    g_clear_pointer(&reader->mark, mark_free);
    if (!read_mark(reader, error))
        return false;
    if (!files->len || reader->durable.file > newest)
        return true;

    g_autoptr(GError) cause = NULL;
    g_autoptr(Scanner) scanner =
        trail_scanner_open(reader->prefix, newest, reader->definitions, &cause);
    if (!scanner) /* if it was purged just now, the mark has moved on */
        return error_is(cause, ERROR_GAP) ? read_mark(reader, error) : error_pass(error, &cause);
    if (!scanner_settle(scanner, reader->durable.rba, error))
        return false;
    reader->durable.rba = scanner->limit;
    return true;
}

/* Lets the scanner read all of its file that is durable. */
static bool set_limit(const TrailReader *reader, Scanner *scanner, GError **error)
{
    uint64_t limit = reader->durable.rba;
    if (scanner->at.file < reader->durable.file && !scanner_file_size(scanner, &limit, error))
        return false;
    /* At least 1, so that an emptied file is reported. */
    scanner->limit = MAX(scanner->limit, MAX(limit, 1));
    return true;
}

static Scanner *open_file(const TrailReader *reader, uint32_t file, GError **error)
{
    g_autoptr(Scanner) scanner =
        trail_scanner_open(reader->prefix, file, reader->definitions, error);
    return scanner && set_limit(reader, scanner, error) ? g_steal_pointer(&scanner) : NULL;
}

static void use_file(TrailReader *reader, Scanner *scanner)
{
    trail_scanner_free(reader->scanner);
    reader->scanner = scanner;
    g_array_set_size(reader->landmarks, 1);
    g_array_index(reader->landmarks, Position, 0) = (Position){0};
}

static inline bool scan(TrailReader *reader, Arena *arena, Event *event, GError **error)
{
    if (!scanner_next(reader->scanner, arena, event, error))
        return false;
    GArray *landmarks = reader->landmarks;
    if (event->next.rba >=
        g_array_index(landmarks, Position, landmarks->len - 1).rba + LANDMARK_DISTANCE)
        g_array_append_val(landmarks, event->next);
    return true;
}

/* Moves from the end of a finished file to the next, whose header becomes `event`. */
static bool enter_next_file(TrailReader *reader, Arena *arena, Event *event, GError **error)
{
    const Scanner *old = reader->scanner;
    g_autoptr(Scanner) scanner = open_file(reader, old->at.file + 1, error);
    if (!scanner || !scanner_next(scanner, arena, event, error))
        return false;
    const Header *header = &scanner->header;
    bool same_source = value_equal(header->source, old->header.source);
    if (same_source && header->previous_size > old->at.rba)
        return scanner_damaged(old, "the rest of the file is missing", error);
    if (!same_source || header->previous_size != old->at.rba || old->order.transaction ||
        header->log.csn != old->order.boundary)
        return error_set(error, ERROR_GAP, "the trail file %s does not continue %s", scanner->path,
                         old->path);
    use_file(reader, g_steal_pointer(&scanner));
    return true;
}

static bool enter_first_file(TrailReader *reader, GError **error)
{
    Scanner *scanner = open_file(reader, 0, error);
    if (scanner)
        use_file(reader, scanner);
    return scanner != NULL;
}

static bool is_empty(const TrailReader *reader)
{
    return !address_before((Address){0}, reader->durable);
}

/* The same as reader_next, at the scanner's limit or at the start of a file. */
static bool next_at_edge(TrailReader *reader, Arena *arena, Event *event, GError **error)
{
    *event = (Event){.kind = EVENT_NONE};
    if (!reader->placed)
        return error_set(error, ERROR_FAILED, "the reader of the trail %s has no position",
                         reader->prefix);
    if (!read_mark(reader, error))
        return false;
    if (is_empty(reader))
        return true;
    if (!reader->scanner && !enter_first_file(reader, error))
        return false;
    Scanner *scanner = reader->scanner;
    /* The first header tells nothing new, and has no time of the source's. */
    bool first = scanner->at.file == 0 && scanner->at.rba == 0;
    if (!set_limit(reader, scanner, error) || (first && !scan(reader, arena, event, error)) ||
        !scan(reader, arena, event, error))
        return false;
    return event->kind != EVENT_NONE || scanner->at.file >= reader->durable.file ||
           enter_next_file(reader, arena, event, error);
}

static bool reader_next(ChangeReader *base, Arena *arena, Event *event, GError **error)
{
    TrailReader *reader = (TrailReader *)base;
    if (G_LIKELY(reader->placed && reader->scanner && reader->scanner->at.rba > 0)) {
        if (!scan(reader, arena, event, error))
            return false;
        if (G_LIKELY(event->kind != EVENT_NONE))
            return true;
    }
    return next_at_edge(reader, arena, event, error);
}

/* Without this, a reader of a trail that was deleted would wait for ever. */
static bool check_still_there(TrailReader *reader, GError **error)
{
    if (reader->mark && mark_removed(reader->mark))
        g_clear_pointer(&reader->mark, mark_free);
    const Scanner *scanner = reader->scanner;
    if (!scanner || !trail_file_removed(scanner->fd))
        return true;
    g_autofree char *next = trail_file_path(reader->prefix, scanner->at.file + 1);
    return access(next, F_OK) == 0 ||
           error_set(error, ERROR_GAP, "the trail file %s was deleted while in use", scanner->path);
}

static bool has_more(const TrailReader *reader)
{
    return address_before(reader->scanner ? reader->scanner->at : (Address){0}, reader->durable);
}

static bool reader_wait(ChangeReader *base, int milliseconds, GError **error)
{
    TrailReader *reader = (TrailReader *)base;
    gint64 deadline = g_get_monotonic_time() + milliseconds * G_TIME_SPAN_MILLISECOND;
    for (bool slept = false;; slept = true) {
        if (!stop_check(reader->stop, error) || !read_mark(reader, error))
            return false;
        if (has_more(reader))
            return true;
        if (slept && !check_still_there(reader, error))
            return false;
        gint64 left = milliseconds < 0 ? INT_MAX : (deadline - g_get_monotonic_time() + 999) / 1000;
        if (left <= 0)
            return true;
        if (reader->mark)
            mark_wait(reader->mark, reader->durable, (int)MIN(left, STOP_CHECK_MS));
        else
            stop_sleep(reader->stop, (int)MIN(left, NO_MARK_CHECK_MS), NULL);
    }
}

static bool not_in_trail(const TrailReader *reader, Position position, const char *problem,
                         GError **error)
{
    return error_set(error, ERROR_GAP,
                     "the position of CSN %" PRIu64 " (file %u, RBA %" PRIu64
                     ") is %s the trail %s, which was replaced or has lost data",
                     position.csn, position.file, position.rba, problem, reader->prefix);
}

static Position landmark_before(const GArray *landmarks, uint64_t rba)
{
    unsigned low = 0, high = landmarks->len;
    while (high - low > 1) {
        unsigned middle = (low + high) / 2;
        if (g_array_index(landmarks, Position, middle).rba <= rba)
            low = middle;
        else
            high = middle;
    }
    return g_array_index(landmarks, Position, low);
}

/* Reads up to a position in the current file, which proves it and finds the tables before it. */
static bool find_position(TrailReader *reader, Position position, GError **error)
{
    Scanner *scanner = reader->scanner;
    Position found = landmark_before(reader->landmarks, position.rba);
    scanner_return(scanner, found);
    while (scanner->at.rba < MAX(position.rba, 1) && scanner->at.rba < scanner->limit) {
        Event event;
        bool ok = scan(reader, &reader->scratch, &event, error);
        arena_reset(&reader->scratch);
        if (!ok)
            return false;
        if (event_is_boundary(&event))
            found = event.next;
    }
    if (position.rba == 0) {
        found = (Position){.csn = position.csn ? found.csn : 0};
        scanner_return(scanner, found);
    }
    return (found.rba == position.rba && found.csn == position.csn) ||
           not_in_trail(reader, position, "not between two transactions of", error);
}

static bool reader_rewind(ChangeReader *base, Position position, GError **error)
{
    TrailReader *reader = (TrailReader *)base;
    reader->placed = false;
    if (reader->scanner && trail_file_removed(reader->scanner->fd))
        use_file(reader, NULL);
    Address wanted = {position.file, position.rba};
    if (reader->scanner && !read_mark(reader, error))
        return false;
    if ((!reader->scanner || address_before(reader->durable, wanted)) && !settle(reader, error))
        return false;

    if (address_before(reader->durable, wanted) || (is_empty(reader) && position.csn))
        return not_in_trail(reader, position, "past the end of", error);
    if (is_empty(reader)) {
        use_file(reader, NULL);
        return reader->placed = true;
    }
    if (!reader->scanner || reader->scanner->at.file != position.file) {
        use_file(reader,
                 trail_scanner_open(reader->prefix, position.file, reader->definitions, error));
        if (!reader->scanner)
            return false;
    }
    reader->placed =
        set_limit(reader, reader->scanner, error) && find_position(reader, position, error);
    return reader->placed;
}

static void reader_free(ChangeReader *base)
{
    TrailReader *reader = (TrailReader *)base;
    trail_scanner_free(reader->scanner);
    mark_free(reader->mark);
    g_hash_table_unref(reader->definitions);
    g_array_unref(reader->landmarks);
    arena_clear(&reader->scratch);
    g_free(reader->prefix);
    g_free(reader);
}

ChangeReader *trail_reader_open(const char *prefix, const Stop *stop, GError **error)
{
    TrailReader *reader = g_new(TrailReader, 1);
    *reader = (TrailReader){
        .base = {.next = reader_next,
                 .wait = reader_wait,
                 .rewind = reader_rewind,
                 .free = reader_free},
        .prefix = g_strdup(prefix),
        .stop = stop,
        .definitions = scanner_definitions_new(),
        .landmarks = g_array_new(FALSE, FALSE, sizeof(Position)),
    };
    g_autoptr(ChangeReader) base = &reader->base;
    return mark_open_for_reading(prefix, &reader->mark, error) ? g_steal_pointer(&base) : NULL;
}
