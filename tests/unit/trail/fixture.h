/* What the trail's tests share. Events are compared as text, which the trail has no part in. */
#pragma once

#include <glib/gstdio.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/log.h"
#include "trail/trail.h"

#define SOURCE "source-1"
#define START_CSN 100

/* Asserts that a call which takes `&error` succeeds. */
#define OK(call)                                                                                   \
    do {                                                                                           \
        GError *error = NULL;                                                                      \
        bool succeeded = (call);                                                                   \
        g_assert_no_error(error);                                                                  \
        g_assert_true(succeeded);                                                                  \
    } while (0)

/* Asserts that it fails with the code, and a message that has the words. */
#define FAILS(call, code, words)                                                                   \
    do {                                                                                           \
        g_autoptr(GError) error = NULL;                                                            \
        g_assert_false(call);                                                                      \
        g_assert_error(error, LOCKSTEP_ERROR, code);                                               \
        if (!strstr(error->message, words))                                                        \
            g_error("\"%s\" lacks \"%s\"", error->message, words);                                 \
    } while (0)

typedef struct {
    char *folder, *prefix, *mark;
    TrailWriter *writer;
    GRand *random;
    Table *tables[3];
    Csn csn;
    GString *expected; /* a line for each event appended */
    Arena arena;
} Fixture;

static inline void describe_row(GString *out, const Value *row, unsigned count)
{
    g_string_append(out, " (");
    for (unsigned i = 0; row && i < count; i++) {
        g_string_append_printf(out, " %d:", row[i].state);
        if (row[i].size) {
            g_autofree char *text = g_base64_encode((const guchar *)row[i].data, row[i].size);
            g_string_append(out, text);
        }
    }
    g_string_append(out, " )");
}

static inline void describe_change(GString *out, const Change *change)
{
    const Table *table = change->table;
    g_string_append_printf(out, " %d %s cascade %d same %d", change->kind, table->label,
                           change->cascade, change->before == change->after);
    for (const Column *c = table->columns; c < table->columns + table->column_count; c++)
        g_string_append_printf(out, " [%s %d %d %d %d %d %s]", c->name, c->kind, c->size, c->scale,
                               c->padded, c->not_null, c->type ?: "-");
    for (unsigned i = 0; i < table->key_count; i++)
        g_string_append_printf(out, " key %u", table->key[i]);
    describe_row(out, change->before, table->column_count);
    describe_row(out, change->after, table->column_count);
}

static inline void describe(GString *out, const Event *event)
{
    static const char *const kinds[] = {"none",    "begin", "change", "commit",
                                        "abandon", "idle",  "barrier"};
    g_string_append(out, kinds[event->kind]);
    if (event->kind != EVENT_ABANDON)
        g_string_append_printf(out, " %" PRIu64, event->log.csn);
    if (event->kind == EVENT_CHANGE)
        describe_change(out, &event->change);
    if (event->kind == EVENT_BEGIN)
        g_string_append_printf(out, " %" PRId64 " %" PRIu64, event->time, event->transaction);
    if (event_is_boundary(event)) {
        g_string_append_printf(out, " %" PRId64 " %u", event->time, event->log.epoch);
        describe_row(out, &event->log.token, 1);
    }
    g_string_append_c(out, '\n');
}

static inline int pick(Fixture *f, int count)
{
    return g_rand_int_range(f->random, 0, count);
}

static inline uint64_t pick_number(Fixture *f)
{
    uint64_t high = g_rand_int(f->random), low = g_rand_int(f->random);
    return (high << 32 | low) >> (pick(f, 8) * 8);
}

static inline Value pick_value(Fixture *f, int longest)
{
    int state = pick(f, 5);
    if (state < 2)
        return state ? NULL_VALUE : ABSENT_VALUE;
    int size = pick(f, pick(f, 8) ? 10 : longest);
    char *data = arena_alloc(&f->arena, size);
    for (int i = 0; i < size; i++)
        data[i] = (char)g_rand_int(f->random);
    return value_of(size ? data : NULL, size);
}

static inline const Value *pick_row(Fixture *f, const Table *table, int longest)
{
    Value *row = arena_new(&f->arena, Value, table->column_count);
    for (unsigned i = 0; i < table->column_count; i++)
        row[i] = pick_value(f, longest);
    return row;
}

static inline Event pick_change(Fixture *f, int longest)
{
    Change change = {.table = f->tables[pick(f, 3)]};
    change.kind = pick(f, 4);
    change.cascade = pick(f, 2);
    if (change.kind == CHANGE_UPDATE || change.kind == CHANGE_DELETE)
        change.before = pick_row(f, change.table, longest);
    if (change.kind == CHANGE_UPDATE && pick(f, 2))
        change.after = change.before;
    else if (change.kind == CHANGE_UPDATE || change.kind == CHANGE_INSERT)
        change.after = pick_row(f, change.table, longest);
    return (Event){.kind = EVENT_CHANGE, .log.csn = f->csn, .change = change};
}

static inline Event pick_event(Fixture *f, EventKind kind)
{
    Event event = {.kind = kind, .log.csn = f->csn};
    event.log.epoch = pick_number(f);
    event.log.token = pick_value(f, 40);
    event.time = (int64_t)pick_number(f);
    event.transaction = pick_number(f);
    return event;
}

static inline void append(Fixture *f, Event event)
{
    OK(trail_writer_append(f->writer, &event, &error));
    describe(f->expected, &event);
}

static inline void append_begin(Fixture *f)
{
    f->csn += 1 + pick(f, 1000);
    append(f, pick_event(f, EVENT_BEGIN));
}

/* Appends transactions, some abandoned, and idle positions between them, then syncs. */
static inline void append_random(Fixture *f, int transactions, int longest)
{
    for (int i = 0; i < transactions; i++) {
        append_begin(f);
        for (int changes = pick(f, 5); changes > 0; changes--)
            append(f, pick_change(f, longest));
        append(f, pick_event(f, pick(f, 8) ? EVENT_COMMIT : EVENT_ABANDON));
        if (!pick(f, 4))
            append(f, pick_event(f, pick(f, 2) ? EVENT_IDLE : EVENT_BARRIER));
        arena_reset(&f->arena);
    }
    OK(trail_writer_sync(f->writer, &error));
}

static inline void close_writer(Fixture *f)
{
    g_clear_pointer(&f->writer, trail_writer_free);
}

static inline void open_writer(Fixture *f, uint64_t file_size)
{
    close_writer(f);
    LogPosition start = {START_CSN, 7, value_of("start", 5)};
    OK(f->writer =
           trail_writer_open(f->prefix, SOURCE, &start, (TrailLimits){file_size, 0}, &error));
}

static inline ChangeReader *open_reader(Fixture *f, Position position)
{
    ChangeReader *reader;
    OK(reader = trail_reader_open(f->prefix, NULL, &error));
    OK(reader->rewind(reader, position, &error));
    return reader;
}

/* Describes the events up to the end, but for those that announce a file after `*file`. */
static inline bool drain(ChangeReader *reader, uint32_t *file, GString *out, GError **error)
{
    g_auto(Arena) arena = {0};
    for (Event event; reader->next(reader, &arena, &event, error); arena_reset(&arena)) {
        if (event.kind == EVENT_NONE)
            return true;
        if (event.kind == EVENT_IDLE && event.next.file > *file)
            *file = event.next.file;
        else
            describe(out, &event);
    }
    return false;
}

/* Reads the whole trail with a new reader. `out` may be NULL. */
static inline bool read_trail(Fixture *f, GString *out, GError **error)
{
    g_autoptr(GString) ignored = g_string_new(NULL);
    g_autoptr(ChangeReader) reader = trail_reader_open(f->prefix, NULL, error);
    return reader && reader->rewind(reader, (Position){0}, error) &&
           drain(reader, &(uint32_t){0}, out ?: ignored, error);
}

static inline void assert_trail_as_expected(Fixture *f)
{
    g_autoptr(GString) text = g_string_new(NULL);
    OK(read_trail(f, text, &error));
    g_assert_cmpstr(text->str, ==, f->expected->str);
}

/* Valid until the next append_random. */
static inline const char *file_path(Fixture *f, unsigned file)
{
    g_autofree char *path = g_strdup_printf("%s%09u", f->prefix, file);
    return arena_copy(&f->arena, path, strlen(path) + 1);
}

static inline GString *load_file(const char *path)
{
    g_autofree char *data = NULL;
    gsize size;
    OK(g_file_get_contents(path, &data, &size, &error));
    return g_string_new_len(data, (gssize)size);
}

static inline void save_file(const char *path, const char *data, size_t size)
{
    FILE *file = fopen(path, "w");
    g_assert_nonnull(file);
    g_assert_cmpuint(fwrite(data, 1, size, file), ==, size);
    g_assert_no_errno(fclose(file));
}

static inline void ignore_message(LogLevel level G_GNUC_UNUSED, const char *text G_GNUC_UNUSED)
{
}

static inline void set_up(Fixture *f, gconstpointer data G_GNUC_UNUSED)
{
    log_set_handler(ignore_message);
    /* In memory where possible, because the tests sync thousands of times. */
    const char *parent = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : g_get_tmp_dir();
    f->folder = g_mkdtemp(g_build_filename(parent, "lockstep-trail-XXXXXX", NULL));
    g_assert_nonnull(f->folder);
    f->prefix = g_build_filename(f->folder, "lt", NULL);
    f->mark = g_strconcat(f->prefix, ".mark", NULL);
    f->random = g_rand_new_with_seed(1);
    f->expected = g_string_new(NULL);
    f->csn = START_CSN;
    f->tables[0] = table_new(NULL, "bare", 0);
    f->tables[1] = table_new("s", "t", 2);
    f->tables[2] = table_new("s", "t", 3);
    for (unsigned i = 0; i < 5; i++)
        f->tables[i < 2 ? 1 : 2]->columns[i < 2 ? i : i - 2] = (Column){
            .name = intern((const char *[]){"a", "b", "é", "", "c d"}[i]),
            .kind = KIND_NATIVE - 2 * i, /* no numbers: values are of any size */
            .size = (int)i * 100,
            .scale = (int)i - 1,
            .padded = i & 1,
            .not_null = i & 2,
            .type = i ? "type" : NULL,
        };
    f->tables[2]->key[0] = 2;
    f->tables[2]->key_count = 2;
}

static inline void tear_down(Fixture *f, gconstpointer data G_GNUC_UNUSED)
{
    close_writer(f);
    OK(trail_remove(f->prefix, &error));
    g_assert_no_errno(g_rmdir(f->folder));
    for (unsigned i = 0; i < G_N_ELEMENTS(f->tables); i++)
        table_unref(f->tables[i]);
    arena_clear(&f->arena);
    g_string_free(f->expected, TRUE);
    g_rand_free(f->random);
    g_free(f->mark);
    g_free(f->prefix);
    g_free(f->folder);
}

#define TEST(name) static void name(Fixture *f G_GNUC_UNUSED, gconstpointer data G_GNUC_UNUSED)
#define ADD(name) g_test_add("/trail/" #name, Fixture, NULL, set_up, name, tear_down)
