/* The input is a recipe for a trail's files, whose records get right checksums. The trail is read,
 * recovered by a writer and read again, and recovery must lose nothing that was read before. */
#include <unistd.h>

#include "base/log.h"
#include "fuzz.h"
#include "trail/files.h"
#include "trail/mark.h"
#include "trail/trail.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define SOURCE "source"

enum {
    FILE_LIMIT = 3
};

/* Any other byte is a record's type, which its length and payload follow. */
typedef enum {
    PUT_NEXT_FILE,
    PUT_TABLE,
    PUT_BEGIN,
    PUT_COMMIT,
    PUT_MARK,
    PUT_BYTES,
    CUT_BYTES,
} Instruction;

typedef struct {
    GString *bytes;
    Address at, mark;
    Csn csn;
    unsigned tables;
} Builder;

static char *folder, *prefix;

/* Nothing here outlives a power cut, and syncing would take all the time. */
int fsync(int fd G_GNUC_UNUSED)
{
    return 0;
}

int fdatasync(int fildes G_GNUC_UNUSED)
{
    return 0;
}

static void ignore(LogLevel level G_GNUC_UNUSED, const char *message G_GNUC_UNUSED)
{
}

static void remove_folder(void)
{
    trail_remove(prefix, NULL);
    rmdir(folder);
}

static void save_file(const Builder *builder)
{
    g_autofree char *path = trail_file_path(prefix, builder->at.file);
    bool saved = g_file_set_contents_full(path, builder->bytes->str, (gssize)builder->bytes->len,
                                          G_FILE_SET_CONTENTS_NONE, 0600, NULL);
    g_assert(saved);
}

static void start_file(Builder *builder)
{
    Header header = {.version = TRAIL_VERSION,
                     .file = builder->at.file,
                     .previous_size = builder->bytes->len,
                     .source = value_of(SOURCE, strlen(SOURCE)),
                     .log.csn = builder->csn};
    record_put_header(g_string_truncate(builder->bytes, 0), &header);
    builder->tables = 0;
}

static void put_table(Builder *builder)
{
    g_autoptr(Table) table = table_new(NULL, "t", 2);
    table->columns[0] = (Column){.name = "a", .kind = KIND_INTEGER};
    table->columns[1] = (Column){.name = "b", .kind = KIND_TEXT};
    record_put_table(builder->bytes, builder->at, builder->tables++, table);
}

static void put_record(Builder *builder, unsigned type, Cursor *input)
{
    size_t length = cursor_be(input, 1) & 0x7f;
    length = MIN(length, (size_t)(input->end - input->next));
    char *record = bytes_extend(builder->bytes, 6 + length);
    record[4] = (char)type;
    record[5] = (char)length;
    memcpy(record + 6, cursor_take(input, length), length);
    store_be(record,
             XXH3_64bits(record + 4, 2 + length) + builder->at.rba +
                 builder->at.file * 0x9e3779b1ULL,
             4);
}

static void follow(Builder *builder, Cursor *input)
{
    unsigned instruction = cursor_be(input, 1);
    GString *bytes = builder->bytes;
    builder->at.rba = bytes->len;
    if (instruction == PUT_NEXT_FILE && builder->at.file + 1 < FILE_LIMIT) {
        save_file(builder);
        builder->at.file++;
        start_file(builder);
    } else if (instruction == PUT_TABLE) {
        put_table(builder);
    } else if (instruction == PUT_BEGIN || instruction == PUT_COMMIT) {
        builder->csn += instruction == PUT_BEGIN;
        Event event = {.kind = instruction == PUT_BEGIN ? EVENT_BEGIN : EVENT_COMMIT,
                       .log.csn = builder->csn};
        record_put_event(bytes, builder->at, &event);
    } else if (instruction == PUT_MARK) {
        builder->mark = builder->at;
    } else if (instruction == PUT_BYTES) {
        bytes_put_be(bytes, cursor_be(input, 4), 4);
    } else if (instruction == CUT_BYTES) {
        size_t count = cursor_be(input, 1);
        g_string_truncate(bytes, bytes->len - MIN(count, bytes->len));
    } else {
        put_record(builder, instruction, input);
    }
}

static void build(Cursor input)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    Builder builder = {.bytes = bytes, .csn = 1};
    start_file(&builder);
    while (input.next < input.end)
        follow(&builder, &input);
    save_file(&builder);
    if (builder.mark.rba) {
        g_autoptr(Mark) mark = mark_open_for_writing(prefix, NULL);
        mark_raise(mark, builder.mark);
    }
}

/* Counts the events up to the end or to damage, and returns whether it was the end. */
static bool read_all(unsigned *count)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(ChangeReader) reader = trail_reader_open(prefix, NULL, &error);
    g_auto(Arena) arena = {0};
    Position last = {0};
    Event event;
    *count = 0;
    bool ok = reader && reader->rewind(reader, last, &error);
    while (ok && (ok = reader->next(reader, &arena, &event, &error)) && event.kind) {
        ++*count;
        if (event.kind == EVENT_CHANGE)
            fuzz_use_change(&event.change);
        if (event_is_boundary(&event))
            last = event.next;
    }
    g_assert(ok == !error);
    bool returns = !ok || reader->rewind(reader, last, NULL);
    g_assert(returns);
    return ok;
}

static bool recover(void)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(TrailWriter) writer =
        trail_writer_open(prefix, SOURCE, NULL, (TrailLimits){0}, &error);
    g_assert(!writer == !!error);
    if (!writer)
        return false;
    Event barrier = {.kind = EVENT_BARRIER, .log.csn = trail_writer_durable(writer)->csn};
    bool goes_on = trail_writer_append(writer, &barrier, NULL) && trail_writer_sync(writer, NULL);
    g_assert(goes_on);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!folder) {
        folder = g_dir_make_tmp("lockstep-fuzz-XXXXXX", NULL);
        prefix = g_build_filename(folder, "lt", NULL);
        log_set_handler(ignore);
        atexit(remove_folder);
    }
    trail_remove(prefix, NULL);
    build(cursor_over(data, size));
    unsigned before, after;
    bool whole = read_all(&before), recovered = recover(), whole_after = read_all(&after);
    g_assert(after >= before);
    g_assert(!(whole && recovered) || (whole_after && after > before));
    return 0;
}
