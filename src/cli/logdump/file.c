#include "cli/logdump/file.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "trail/files.h"
#include "trail/mark.h"

enum {
    LANDMARK_DISTANCE = 64 * 1024,
    LONG_NAME = 9,
    SHORT_NAME = 6
};

typedef struct {
    uint64_t rba, end;
    const char *flaw;
    Transaction after; /* the one that is open at its end, as far as its commit has told */
} Damage;

#define LAST(array, Type) (&g_array_index(array, Type, (array)->len - 1))

unsigned logtrail_name_number(const char *path, uint32_t *number)
{
    const char *end = path + strlen(path), *digits = end;
    while (digits > path && g_ascii_isdigit(digits[-1]))
        digits--;
    unsigned count = end - digits >= LONG_NAME    ? LONG_NAME
                     : end - digits >= SHORT_NAME ? SHORT_NAME
                                                  : 0;
    *number = strtoul(end - count, NULL, 10);
    return count;
}

char *logtrail_name_next(const char *path)
{
    uint32_t number;
    int digits = (int)logtrail_name_number(path, &number);
    return digits
               ? g_strdup_printf("%.*s%0*u", (int)strlen(path) - digits, path, digits, number + 1)
               : NULL;
}

/* How many elements begin with an RBA below this one. */
static unsigned count_below(GArray *array, uint64_t rba)
{
    unsigned low = 0, high = array->len;
    size_t size = high ? g_array_get_element_size(array) : 0;
    while (low < high) {
        unsigned middle = (low + high) / 2;
        if (*(const uint64_t *)(array->data + middle * size) < rba)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const Damage *damage_at(const LogTrail *file, uint64_t rba)
{
    unsigned i = count_below(file->damage, rba);
    const Damage *damage = i < file->damage->len ? &g_array_index(file->damage, Damage, i) : NULL;
    return damage && damage->rba == rba ? damage : NULL;
}

static bool is_abandoned(const LogTrail *file, uint64_t rba)
{
    return count_below(file->abandoned, rba) != count_below(file->abandoned, rba + 1);
}

static void pass_damage(const LogTrail *file, const Damage *damage, Spot *spot)
{
    *spot = (Spot){.rba = damage->end, .place = spot->place, .transaction = damage->after};
    spot->transaction.abandoned = is_abandoned(file, damage->after.rba);
}

/* Reads the record at the spot, all but its rows or columns, and moves past it unless it is bad. */
static bool step(LogTrail *file, Spot *spot, Item *item, GError **error)
{
    static const Item empty;
    Record record;
    arena_reset(&file->arena);
    file->scanner->at.rba = spot->rba;
    if (!scanner_read_record(file->scanner, &file->arena, &record, error))
        return false;
    *item = empty;
    item->at = *spot;
    if ((item->flaw = record.flaw))
        return true;
    item->type = record.type;
    item->payload = record.payload;
    item->end = spot->rba + record.size;
    item->event.time = spot->transaction.time;
    item->transaction = spot->transaction;
    Event *event = &item->event;
    if (item_is_change(item)) {
        item->first = spot->fresh;
        spot->fresh = false;
    } else if (record.type == RECORD_HEADER && record_get_header(record.payload, &item->header)) {
        *event = (Event){.kind = EVENT_IDLE, .log = item->header.log, .time = item->header.time};
    } else if (record.type != RECORD_TABLE &&
               !record_get_event(record.type, record.payload, file->tables, &file->arena, event)) {
        item->flaw = "the record is malformed";
        return true;
    }
    if (event->kind == EVENT_BEGIN)
        item->transaction = (Transaction){spot->rba, event->log.csn, event->time,
                                          event->transaction, is_abandoned(file, spot->rba)};
    if (event->kind == EVENT_IDLE || event->kind == EVENT_BARRIER)
        item->transaction = (Transaction){0};
    if (event->kind != EVENT_NONE) {
        spot->fresh = event->kind == EVENT_BEGIN;
        spot->transaction = spot->fresh ? item->transaction : (Transaction){0};
        spot->place = event_is_boundary(event) ? spot->rba : spot->place;
    }
    spot->rba = item->end;
    return true;
}

/* Reading through. */

/* A table whose definition is lost has no name and no columns. */
static void note_table(LogTrail *file, const Item *item)
{
    Cursor payload = item->payload;
    uint64_t id = record_get_table_id(&payload);
    if (id < file->tables->len || id > item->at.rba)
        return;
    g_autoptr(Table) lost = table_new(NULL, "", 0);
    while (file->tables->len < id)
        g_ptr_array_add(file->tables, table_ref(lost));
    g_ptr_array_add(file->tables, record_get_table(payload) ?: table_ref(lost));
}

static void note_record(LogTrail *file, const Item *item)
{
    const Transaction *transaction = &item->transaction;
    if (item->type == RECORD_TABLE)
        note_table(file, item);
    if (item->type == RECORD_ABANDON && transaction->rba)
        g_array_append_val(file->abandoned, transaction->rba);
    if (item->type == RECORD_COMMIT && !transaction->csn && file->damage->len) {
        Transaction *after = &LAST(file->damage, Damage)->after;
        if (after->rba == transaction->rba)
            *after = (Transaction){after->rba, item->event.log.csn, item->event.time, 0, false};
    }
}

/* Sets `rba` to the next intact record's after it, or to the limit. */
static bool find_intact(LogTrail *file, const Stop *stop, uint64_t *rba, GError **error)
{
    Scanner *scanner = file->scanner;
    for (scanner->at.rba = *rba + 1; scanner->at.rba < scanner->limit; scanner->at.rba++) {
        Record record = {.flaw = ""};
        RecordType type;
        if ((scanner->at.rba % LANDMARK_DISTANCE == 0 && !stop_check(stop, error)) ||
            !scanner_peek_type(scanner, &type, error))
            return false;
        arena_reset(&file->arena);
        if (g_ascii_isupper(type) && !scanner_read_record(scanner, &file->arena, &record, error))
            return false;
        if (!record.flaw)
            break;
    }
    *rba = MIN(scanner->at.rba, scanner->limit);
    return true;
}

static void note_damage(LogTrail *file, uint64_t end, const char *flaw)
{
    Damage damage = {file->end.rba, end, flaw, {.rba = MAX(file->end.rba, 1)}};
    g_array_append_val(file->damage, damage);
    pass_damage(file, &damage, &file->end);
}

/* Checksums depend on the file's number, and the header has that whatever the file is called. False
 * if it has no good header. */
static bool read_header(Scanner *scanner, Arena *arena, Header *header)
{
    Record record = {0};
    *header = (Header){0};
    scanner->at.rba = 0;
    if (!scanner_file_size(scanner, &scanner->limit, NULL) ||
        !scanner_read_record(scanner, arena, &record, NULL) || !record.size ||
        record.type != RECORD_HEADER || !record_get_header(record.payload, header))
        return false;
    if (header->version > TRAIL_VERSION)
        return !record.flaw;
    uint32_t named = scanner->at.file;
    scanner->at.file = header->file;
    if (scanner_read_record(scanner, arena, &record, NULL) && !record.flaw)
        return true;
    scanner->at.file = named;
    return false;
}

static Scanner *open_scanner(const char *path, GError **error)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        error_set(error, ERROR_FAILED, "%s is not a trail file", path);
        return NULL;
    }
    uint32_t number;
    logtrail_name_number(path, &number);
    g_autoptr(GHashTable) definitions = scanner_definitions_new();
    return trail_scanner_open_path(path, number, definitions, error);
}

/* How long the file is known to be, by the next one or by the mark. `marked`: the mark is in it. */
static uint64_t promised_size(LogTrail *file, bool *marked)
{
    uint32_t number;
    unsigned digits = logtrail_name_number(file->path, &number);
    *marked = false;
    if (!digits || number != file->scanner->at.file)
        return 0;
    g_autofree char *prefix = g_strndup(file->path, strlen(file->path) - digits);
    g_autoptr(Mark) mark = NULL;
    mark_open_for_reading(prefix, &mark, NULL);
    Address durable = mark_get(mark, number);
    g_autofree char *next_path = logtrail_name_next(file->path);
    g_autoptr(Scanner) next = open_scanner(next_path, NULL);
    file->finished = next || durable.file > number;
    Header header;
    if (next && read_header(next, &file->arena, &header) &&
        value_equal(header.source, file->source))
        return header.previous_size;
    *marked = !file->finished && durable.file == number && durable.rba;
    return *marked ? durable.rba : 0;
}

bool logtrail_refresh(LogTrail *file, const Stop *stop, GError **error)
{
    Scanner *scanner = file->scanner;
    bool marked;
    uint64_t promised = promised_size(file, &marked); /* first, since both grow */
    if (!scanner_file_size(scanner, &scanner->limit, error))
        return false;
    scanner->buffer_start = scanner->buffer_end = file->block_end = file->unwritten = 0;
    while (file->end.rba < scanner->limit) {
        if (file->end.rba >= LAST(file->landmarks, Spot)->rba + LANDMARK_DISTANCE) {
            g_array_append_val(file->landmarks, file->end);
            if (!stop_check(stop, error))
                return false;
        }
        Item item;
        if (!step(file, &file->end, &item, error))
            return false;
        if (!item.flaw) {
            note_record(file, &item);
            continue;
        }
        uint64_t next = file->end.rba;
        bool may_be_torn = next && next >= promised && !file->finished;
        if (!(may_be_torn && marked) && !find_intact(file, stop, &next, error))
            return false;
        if (may_be_torn && (marked || next == scanner->limit)) {
            file->unwritten = scanner->limit - file->end.rba;
            break;
        }
        note_damage(file, next, item.flaw);
    }
    if (file->end.rba < promised)
        note_damage(file, promised, "the rest of the file is missing");
    return true;
}

LogTrail *logtrail_open(const char *path, const Stop *stop, GError **error)
{
    g_autoptr(LogTrail) file = g_new(LogTrail, 1);
    *file = (LogTrail){.path = g_canonicalize_filename(path, NULL),
                       .source = value_of("", 0),
                       .tables = tables_new(),
                       .landmarks = g_array_new(FALSE, FALSE, sizeof(Spot)),
                       .damage = g_array_new(FALSE, FALSE, sizeof(Damage)),
                       .abandoned = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                       .block = g_array_new(FALSE, FALSE, sizeof(Spot))};
    g_array_append_val(file->landmarks, file->end);
    Scanner *scanner = file->scanner = open_scanner(file->path, error);
    if (!scanner)
        return NULL;
    Header header;
    Event event;
    bool headed = read_header(scanner, &file->arena, &header);
    if (headed && !scanner_next(scanner, &file->arena, &event, error))
        return NULL;
    if (headed)
        file->source = scanner->header.source;
    if (!logtrail_refresh(file, stop, error))
        return NULL;
    const Damage *start = damage_at(file, 0);
    if (!headed && (!start || start->end >= scanner->limit)) {
        error_set(error, ERROR_FAILED, "%s is not a lockstep trail file, or has no good record",
                  file->path);
        error_hint(error, "logdump cannot read the trails that Oracle GoldenGate writes");
        return NULL;
    }
    return g_steal_pointer(&file);
}

void logtrail_close(LogTrail *file)
{
    if (!file)
        return;
    trail_scanner_free(file->scanner);
    g_ptr_array_unref(file->tables);
    g_array_unref(file->landmarks);
    g_array_unref(file->damage);
    g_array_unref(file->abandoned);
    g_array_unref(file->block);
    arena_clear(&file->arena);
    g_free(file->path);
    g_free(file);
}

/* Reading again. */

static bool read_undecoded(LogTrail *file, Spot *spot, Item *item, GError **error)
{
    const Damage *damage = damage_at(file, spot->rba);
    if (spot->rba >= file->end.rba) {
        *item = (Item){.type = ITEM_END, .at = *spot, .end = spot->rba};
        return true;
    }
    if (damage) {
        *item = (Item){.type = ITEM_DAMAGE, .at = *spot, .end = damage->end, .flaw = damage->flaw};
        pass_damage(file, damage, spot);
        return true;
    }
    if (!step(file, spot, item, error))
        return false;
    return !item->flaw ||
           (error_set(error, ERROR_FAILED, "%s has changed at RBA %" PRIu64 " since it was opened",
                      file->path, spot->rba) ||
            error_hint(error, "OPEN it again"));
}

bool logtrail_read(LogTrail *file, Spot *spot, Item *item, GError **error)
{
    if (!read_undecoded(file, spot, item, error))
        return false;
    if (item->type == RECORD_TABLE) {
        Cursor payload = item->payload;
        uint64_t id = record_get_table_id(&payload);
        item->table = id < file->tables->len ? file->tables->pdata[id] : NULL;
    }
    if (!item_is_change(item))
        return true;
    if (record_get_event(item->type, item->payload, file->tables, &file->arena, &item->event) &&
        *item->event.change.table->name)
        item->table = item->event.change.table;
    RecordType next = 0;
    file->scanner->at.rba = spot->rba;
    if (spot->rba < file->end.rba && !damage_at(file, spot->rba) &&
        !scanner_peek_type(file->scanner, &next, error))
        return false;
    item->last = next == RECORD_COMMIT;
    return true;
}

/* Fills `block` with the records around the byte at `rba`, which lies before the end. */
static bool load_block(LogTrail *file, uint64_t rba, GError **error)
{
    if (rba < file->block_end && rba >= g_array_index(file->block, Spot, 0).rba)
        return true;
    unsigned next = count_below(file->landmarks, rba + 1);
    Spot spot = g_array_index(file->landmarks, Spot, next - 1);
    uint64_t end = next < file->landmarks->len ? g_array_index(file->landmarks, Spot, next).rba
                                               : file->end.rba;
    /* A landmark was set before the end of its transaction was known. */
    const Damage *damage = damage_at(file, spot.transaction.rba);
    if (damage && spot.transaction.rba)
        spot.transaction = damage->after;
    spot.transaction.abandoned = is_abandoned(file, spot.transaction.rba);
    file->block_end = 0;
    g_array_set_size(file->block, 0);
    for (Item item; spot.rba < end;) {
        g_array_append_val(file->block, spot);
        if (!read_undecoded(file, &spot, &item, error))
            return false;
    }
    g_array_append_val(file->block, spot);
    file->block_end = end;
    return true;
}

bool logtrail_seek(LogTrail *file, uint64_t rba, Spot *spot, GError **error)
{
    *spot = file->end;
    if (rba >= file->end.rba)
        return true;
    if (!load_block(file, rba, error))
        return false;
    *spot = g_array_index(file->block, Spot, count_below(file->block, rba));
    return true;
}

bool logtrail_read_back(LogTrail *file, Spot *spot, Item *item, GError **error)
{
    *item = (Item){.type = ITEM_END};
    if (!spot->rba)
        return true;
    if (!load_block(file, spot->rba - 1, error))
        return false;
    Spot before = *spot = g_array_index(file->block, Spot, count_below(file->block, spot->rba) - 1);
    return logtrail_read(file, &before, item, error);
}

size_t logtrail_head(const LogTrail *file, const Item *item, char head[RECORD_HEAD_LIMIT])
{
    size_t size = item->end - item->at.rba - (item->payload.end - item->payload.next);
    ssize_t got = pread(file->scanner->fd, head, MIN(size, RECORD_HEAD_LIMIT), (off_t)item->at.rba);
    return MAX(got, 0);
}

bool logtrail_damaged(const LogTrail *file, const Item *item, GError **error)
{
    error_set(error, ERROR_FAILED, "the trail file %s is damaged at RBA %" PRIu64 ": %s",
              file->path, item->at.rba, item->flaw);
    return item->end < file->end.rba && !damage_at(file, item->end)
               ? error_hint(error,
                            "the next good record is at RBA %" PRIu64 "; SCANFORHEADER goes there",
                            item->end)
               : error_hint(error, "no good record follows");
}
