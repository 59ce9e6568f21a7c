/* A sound trail: what goes in comes out, from any position, as soon as it is durable. */
#include <sys/wait.h>

#include "fixture.h"
#include "trail/mark.h"

TEST(random_events_round_trip)
{
    const struct {
        int file_size, transactions, longest;
    } rounds[] = {{1, 30, 20}, {500, 300, 300}, {0, 150, 40000}, {100000, 40, 400000}};
    for (unsigned i = 0; i < G_N_ELEMENTS(rounds); i++) {
        open_writer(f, rounds[i].file_size);
        append_random(f, rounds[i].transactions, rounds[i].longest);
    }
    assert_trail_as_expected(f);
}

TEST(sizes_around_each_threshold_round_trip)
{
    const int thresholds[] = {128, 16384, 128 * 1024};
    g_autofree char *bytes = g_strnfill(5 << 20, 'x');
    Value row[] = {NULL_VALUE, value_of(bytes, 5 << 20)};
    open_writer(f, 0);
    append_begin(f);
    Event insert = {EVENT_CHANGE, .log.csn = f->csn, .change = {f->tables[1], .after = row}};
    append(f, insert);
    for (unsigned i = 0; i < G_N_ELEMENTS(thresholds); i++)
        for (int offset = -20; offset <= 2; offset++) {
            row[1].size = thresholds[i] + offset;
            append(f, insert);
        }
    OK(trail_writer_sync(f->writer, &error));
    assert_trail_as_expected(f);
}

TEST(readers_see_only_what_is_synced)
{
    g_autoptr(ChangeReader) reader = open_reader(f, (Position){0});
    g_autoptr(GString) text = g_string_new(NULL);
    uint32_t file = 0;
    OK(drain(reader, &file, text, &error));
    open_writer(f, 0);
    append_begin(f);
    Event commit = {.kind = EVENT_COMMIT, .log = {f->csn, 8, value_of("next", 4)}};
    while (trail_size(f->prefix) < 1000) /* until the writer's buffer spills */
        append(f, pick_change(f, 50000));
    OK(drain(reader, &file, text, &error));
    g_assert_cmpstr(text->str, ==, "");

    OK(trail_writer_sync(f->writer, &error));
    g_assert_cmpuint(trail_writer_unsynced(f->writer), ==, 0);
    append(f, commit);
    g_assert_cmpuint(trail_writer_unsynced(f->writer), >, 0);
    OK(drain(reader, &file, text, &error));
    describe(text, &commit);
    g_assert_cmpstr(text->str, ==, f->expected->str);
    const LogPosition *durable = trail_writer_durable(f->writer);
    g_assert_cmpuint(durable->csn, ==, START_CSN);
    g_assert_cmpmem(durable->token.data, durable->token.size, "start", 5);

    OK(trail_writer_sync(f->writer, &error));
    for (int i = 0; i < 2; i++) {
        durable = trail_writer_durable(f->writer);
        g_assert_cmpuint(durable->csn, ==, f->csn);
        g_assert_cmpuint(durable->epoch, ==, 8);
        g_assert_cmpmem(durable->token.data, durable->token.size, "next", 4);
        open_writer(f, 1); /* the position then comes from a new file's header */
    }
}

TEST(events_out_of_order_are_refused)
{
    const struct {
        bool inside;
        EventKind kind;
        Csn csn;
    } cases[] = {{false, EVENT_BEGIN, 100},  {false, EVENT_IDLE, 99},    {false, EVENT_BARRIER, 99},
                 {false, EVENT_COMMIT, 101}, {false, EVENT_CHANGE, 101}, {false, EVENT_NONE, 101},
                 {true, EVENT_BEGIN, 102},   {true, EVENT_IDLE, 102},    {true, EVENT_COMMIT, 102}};
    for (unsigned i = 0; i < G_N_ELEMENTS(cases); i++) {
        open_writer(f, 0);
        OK(trail_writer_append(f->writer, &(Event){.kind = EVENT_ABANDON}, &error));
        g_assert_cmpuint(trail_writer_unsynced(f->writer), ==, 0);
        append(f, (Event){.kind = EVENT_IDLE, .log.csn = 100});
        if (cases[i].inside)
            append(f, (Event){.kind = EVENT_BEGIN, .log.csn = 101});
        Event event = {.kind = cases[i].kind, .log.csn = cases[i].csn};
        FAILS(trail_writer_append(f->writer, &event, &error), ERROR_FAILED, "after CSN 100");
    }
}

typedef struct {
    Position position;
    size_t offset; /* in the expected text, of what follows */
} Place;

/* Also checks that each definition has one address. */
static GArray *list_places(Fixture *f, ChangeReader *reader)
{
    GArray *places = g_array_new(FALSE, FALSE, sizeof(Place));
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GHashTable) tables = g_hash_table_new(NULL, NULL);
    for (uint32_t file = 0;;) {
        Event event;
        OK(reader->next(reader, &f->arena, &event, &error));
        if (event.kind == EVENT_NONE)
            break;
        if (event.kind == EVENT_IDLE && event.next.file > file)
            file = event.next.file;
        else
            describe(text, &event);
        if (event.kind == EVENT_CHANGE)
            g_hash_table_add(tables, (gpointer)event.change.table);
        if (event_is_boundary(&event))
            g_array_append_val(places, ((Place){event.next, text->len}));
    }
    g_assert_cmpuint(g_hash_table_size(tables), ==, 3);
    return places;
}

static void assert_rest(Fixture *f, ChangeReader *reader, Place place)
{
    g_autoptr(GString) text = g_string_new(NULL);
    OK(reader->rewind(reader, place.position, &error));
    OK(drain(reader, &place.position.file, text, &error));
    g_assert_cmpstr(text->str, ==, f->expected->str + place.offset);
}

TEST(rewinding_resumes_at_any_boundary)
{
    for (int i = 0; i < 2; i++) {
        open_writer(f, 150000);
        append_random(f, 80, 12000);
    }
    g_autoptr(ChangeReader) reader = open_reader(f, (Position){0});
    g_autoptr(GArray) places = list_places(f, reader);
    g_assert_cmpuint(g_array_index(places, Place, places->len - 1).position.file, >, 0);
    for (int i = 0; i < 100; i++) {
        Place place = g_array_index(places, Place, pick(f, (int)places->len));
        g_autoptr(ChangeReader) fresh = open_reader(f, (Position){0});
        Place before = g_array_index(places, Place, pick(f, (int)places->len));
        OK(reader->rewind(reader, before.position, &error));
        assert_rest(f, i % 2 ? reader : fresh, place);
    }
    assert_rest(f, reader, (Place){0});
}

TEST(foreign_positions_are_gaps)
{
    g_autoptr(ChangeReader) reader = open_reader(f, (Position){0});
    FAILS(reader->rewind(reader, (Position){5, 0, 50}, &error), ERROR_GAP, "past the end");
    open_writer(f, 600);
    append_random(f, 12, 20);
    OK(reader->rewind(reader, (Position){0}, &error));
    g_autoptr(GArray) places = list_places(f, reader);
    for (unsigned i = 0; i < places->len; i++) {
        Position good = g_array_index(places, Place, i).position;
        const Position bad[] = {{good.csn + 1, good.file, good.rba}, {good.csn, 99, good.rba},
                                {good.csn, good.file, good.rba - 1}, {1, good.file, 0},
                                {good.csn, good.file, good.rba + 1}, {good.csn, good.file, 9999}};
        for (unsigned j = 0; j < G_N_ELEMENTS(bad); j++)
            FAILS(reader->rewind(reader, bad[j], &error), ERROR_GAP, f->prefix);
        FAILS(reader->next(reader, &f->arena, &(Event){0}, &error), ERROR_FAILED, "no position");
    }
}

TEST(purging_keeps_the_position_usable)
{
    open_writer(f, 300);
    append_random(f, 30, 20);
    open_writer(f, 1);
    g_autoptr(ChangeReader) reader = open_reader(f, (Position){0});
    g_autoptr(GArray) places = list_places(f, reader);
    Position last = {0};
    for (unsigned i = 0; i < places->len; i++) {
        Place place = g_array_index(places, Place, i);
        OK(trail_purge(f->prefix, place.position.file, &error));
        assert_rest(f, reader, place);
        if (place.position.file > last.file)
            FAILS(reader->rewind(reader, last, &error), ERROR_GAP, "purged");
        last = place.position;
    }
    FAILS(reader->rewind(reader, (Position){0}, &error), ERROR_GAP, "lt000000000");
    /* The idle consumer's position has left nothing but the newest header. */
    OK(trail_purge(f->prefix, UINT32_MAX, &error));
    g_assert_cmpuint(trail_size(f->prefix), ==, last.rba);
}

TEST(one_writer_and_one_source)
{
    TrailLimits limits = {0};
    FAILS(trail_writer_open(f->prefix, SOURCE, NULL, limits, &error), ERROR_FAILED, "no files");
    open_writer(f, 0);
    FAILS(trail_writer_open(f->prefix, SOURCE, NULL, limits, &error), ERROR_FAILED, "another");
    FAILS(trail_remove(f->prefix, &error), ERROR_FAILED, "another writer");
    close_writer(f);
    FAILS(trail_writer_open(f->prefix, "other", NULL, limits, &error), ERROR_GAP, SOURCE);
    OK(f->writer = trail_writer_open(f->prefix, SOURCE, NULL, limits, &error));
}

TEST(a_sync_wakes_a_reader_in_another_process)
{
    g_autoptr(ChangeReader) reader = open_reader(f, (Position){0});
    pid_t child = fork();
    if (child == 0) {
        open_writer(f, 2000);
        for (int i = 0; i < 300; i++) {
            g_usleep(100);
            append_random(f, 1, 300);
        }
        append(f, (Event){.kind = EVENT_BARRIER, .log.csn = 987654321});
        OK(trail_writer_sync(f->writer, &error));
        _exit(0);
    }
    g_autoptr(GString) text = g_string_new(NULL);
    for (uint32_t file = 0; !strstr(text->str, "barrier 987654321");) {
        OK(reader->wait(reader, -1, &error));
        OK(drain(reader, &file, text, &error));
    }
    int status;
    waitpid(child, &status, 0);
    g_assert_cmpint(status, ==, 0);
    g_string_assign(f->expected, text->str);
    assert_trail_as_expected(f);
}

/* A reader's wait has short time-outs of its own, which would hide a futex that does not wake. */
TEST(raising_the_mark_ends_a_long_sleep)
{
    g_autoptr(Mark) mark = mark_open_for_writing(f->prefix, NULL);
    pid_t child = fork();
    if (child == 0) {
        Mark *shared;
        OK(mark_open_for_reading(f->prefix, &shared, &error));
        alarm(60);
        mark_wait(shared, (Address){0}, INT_MAX);
        _exit(mark_get(shared, 0).rba != 50);
    }
    g_usleep(20000);
    mark_raise(mark, (Address){0, 50});
    int status;
    waitpid(child, &status, 0);
    g_assert_cmpint(status, ==, 0);
}

static gpointer trigger_soon(gpointer stop)
{
    g_usleep(5000);
    stop_trigger(stop);
    return NULL;
}

TEST(waiting_ends_with_the_time_a_stop_or_the_trail)
{
    open_writer(f, 0);
    g_autoptr(Stop) stop = stop_new(NULL);
    g_autoptr(ChangeReader) reader = trail_reader_open(f->prefix, stop, NULL);
    g_autoptr(ChangeReader) other = open_reader(f, (Position){0});
    OK(reader->rewind(reader, (Position){0}, &error));
    OK(drain(reader, &(uint32_t){0}, f->expected, &error));
    OK(drain(other, &(uint32_t){0}, f->expected, &error));
    gint64 start = g_get_monotonic_time();
    OK(reader->wait(reader, 30, &error));
    g_assert_cmpint(g_get_monotonic_time() - start, >=, 30000);

    GThread *thread = g_thread_new("stopper", trigger_soon, stop);
    FAILS(reader->wait(reader, -1, &error), ERROR_STOPPED, "interrupted");
    g_thread_join(thread);

    close_writer(f);
    OK(trail_remove(f->prefix, &error));
    g_assert_cmpuint(trail_size(f->prefix), ==, 0);
    open_writer(f, 0);
    FAILS(other->wait(other, -1, &error), ERROR_GAP, "deleted");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD(random_events_round_trip);
    ADD(sizes_around_each_threshold_round_trip);
    ADD(readers_see_only_what_is_synced);
    ADD(events_out_of_order_are_refused);
    ADD(rewinding_resumes_at_any_boundary);
    ADD(foreign_positions_are_gaps);
    ADD(purging_keeps_the_position_usable);
    ADD(one_writer_and_one_source);
    ADD(a_sync_wakes_a_reader_in_another_process);
    ADD(raising_the_mark_ends_a_long_sleep);
    ADD(waiting_ends_with_the_time_a_stop_or_the_trail);
    return g_test_run();
}
