/* Crashes, damage and full disks: nothing durable is lost, and nothing is skipped. */
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "fixture.h"
#include "trail/mark.h"

#define REOPEN(f) trail_writer_open((f)->prefix, SOURCE, NULL, (TrailLimits){0}, &error)

static void set_mark(Fixture *f, uint64_t file, uint64_t rba)
{
    uint64_t words[] = {GUINT64_TO_LE(file << 44 | rba), 0};
    save_file(f->mark, (char *)words, sizeof words);
}

/* The trail just after an event. */
typedef struct {
    uint64_t size;
    size_t text_size;
    Csn boundary;
    bool open;
} Moment;

static GArray *write_step_by_step(Fixture *f)
{
    static const EventKind kinds[] = {EVENT_BEGIN,  EVENT_CHANGE, EVENT_CHANGE, EVENT_COMMIT,
                                      EVENT_IDLE,   EVENT_BEGIN,  EVENT_CHANGE, EVENT_ABANDON,
                                      EVENT_BEGIN,  EVENT_CHANGE, EVENT_CHANGE, EVENT_CHANGE,
                                      EVENT_CHANGE, EVENT_COMMIT, EVENT_BARRIER};
    open_writer(f, 0);
    GArray *moments = g_array_new(FALSE, FALSE, sizeof(Moment));
    Moment now = {trail_size(f->prefix), 0, START_CSN, false};
    g_array_append_val(moments, now);
    for (unsigned i = 0; i < G_N_ELEMENTS(kinds); i++) {
        f->csn += kinds[i] == EVENT_BEGIN || kinds[i] == EVENT_IDLE;
        Event event = kinds[i] == EVENT_CHANGE ? pick_change(f, 200) : pick_event(f, kinds[i]);
        append(f, event);
        OK(trail_writer_sync(f->writer, &error));
        now = (Moment){trail_size(f->prefix), f->expected->len,
                       event_is_boundary(&event) ? f->csn : now.boundary,
                       kinds[i] == EVENT_BEGIN || kinds[i] == EVENT_CHANGE};
        g_array_append_val(moments, now);
    }
    close_writer(f);
    return moments;
}

TEST(a_tail_torn_at_any_byte_is_cut_off)
{
    g_autoptr(GArray) list = write_step_by_step(f);
    const Moment *moments = (Moment *)list->data;
    g_autoptr(GString) whole = load_file(file_path(f, 0));
    g_autofree char *text = g_strdup(f->expected->str);
    for (size_t size = moments[0].size, last = 0; size <= whole->len; size++) {
        last += last + 1 < list->len && moments[last + 1].size <= size;
        /* The file ends there, or goes on with blocks that were never written. */
        g_autoptr(GString) torn = g_string_new_len(whole->str, (gssize)size);
        while (size % 2 && torn->len < whole->len)
            g_string_append_c(torn, whole->str[torn->len] ? 0 : 1);
        save_file(file_path(f, 0), torn->str, torn->len);
        set_mark(f, 0, moments[pick(f, (int)last + 1)].size);
        if (size % 5 == 0)
            g_assert_no_errno(unlink(f->mark));

        g_string_assign(f->expected, text);
        g_string_truncate(f->expected, moments[last].text_size);
        g_autoptr(GString) seen = g_string_new(NULL);
        g_autoptr(ChangeReader) early = open_reader(f, (Position){0});
        OK(drain(early, &(uint32_t){0}, seen, &error));
        g_assert_cmpstr(seen->str, ==, f->expected->str);

        open_writer(f, 0);
        g_assert_cmpuint(trail_writer_durable(f->writer)->csn, ==, moments[last].boundary);
        g_string_append(f->expected, moments[last].open ? "abandon\n" : "");
        append_random(f, 2, 20);
        close_writer(f);
        OK(drain(early, &(uint32_t){0}, seen, &error));
        g_assert_cmpstr(seen->str, ==, f->expected->str);
    }
}

static void assert_damage(Fixture *f, unsigned file, bool newest, GString *bytes, size_t size)
{
    save_file(file_path(f, file), bytes->str, size);
    g_autofree char *words = g_strdup_printf("lt%09u is damaged at RBA", file);
    g_autoptr(GString) seen = g_string_new(NULL);
    FAILS(read_trail(f, seen, &error), ERROR_FAILED, words);
    g_assert_true(g_str_has_prefix(f->expected->str, seen->str));
    if (newest)
        FAILS(REOPEN(f), ERROR_FAILED, words);
    g_autoptr(GString) after = load_file(file_path(f, file));
    g_assert_cmpmem(after->str, after->len, bytes->str, size);
}

TEST(any_damage_before_the_mark_is_reported)
{
    open_writer(f, 0);
    append_random(f, 3, 200);
    open_writer(f, 1);
    open_writer(f, 0);
    append_random(f, 3, 200);
    close_writer(f);
    for (unsigned file = 0; file < 2; file++) {
        g_autoptr(GString) bytes = load_file(file_path(f, file));
        for (size_t i = 0; i < bytes->len; i++) {
            guchar flip = 1 << pick(f, 8);
            ((guchar *)bytes->str)[i] ^= flip;
            assert_damage(f, file, file == 1, bytes, bytes->len);
            ((guchar *)bytes->str)[i] ^= flip;
            assert_damage(f, file, file == 1, bytes, i);
        }
        save_file(file_path(f, file), bytes->str, bytes->len);
    }
    assert_trail_as_expected(f);
}

TEST(damage_is_located_and_never_passed)
{
    g_autoptr(GArray) moments = write_step_by_step(f);
    uint64_t rba = g_array_index(moments, Moment, 4).size;
    g_autoptr(GString) bytes = load_file(file_path(f, 0));
    bytes->str[rba + 6] ^= 1;
    save_file(file_path(f, 0), bytes->str, bytes->len);
    g_autofree char *words = g_strdup_printf("RBA %" PRIu64 ":", rba);
    g_autoptr(ChangeReader) reader = open_reader(f, (Position){0});
    for (int i = 0; i < 2; i++)
        FAILS(drain(reader, &(uint32_t){0}, f->expected, &error), ERROR_FAILED, words);

    /* Without a mark, a bad header is still no torn tail. */
    g_assert_no_errno(unlink(f->mark));
    bytes->str[8] ^= 1;
    assert_damage(f, 0, true, bytes, bytes->len);
    assert_damage(f, 0, true, bytes, 0);
}

TEST(a_stale_mark_hides_nothing)
{
    open_writer(f, 500);
    append_random(f, 20, 20);
    append(f, pick_event(f, EVENT_BARRIER));
    OK(trail_writer_sync(f->writer, &error));
    close_writer(f);
    g_autoptr(ChangeReader) reader = open_reader(f, (Position){0});
    Position last = {0};
    for (Event event = {.kind = EVENT_IDLE}; event.kind != EVENT_NONE;) {
        OK(reader->next(reader, &f->arena, &event, &error));
        if (!event_is_boundary(&event))
            continue;
        last = event.next;
        set_mark(f, last.file, last.rba);
        assert_trail_as_expected(f);
    }
    save_file(f->mark, "", 0);
    change_reader_free(open_reader(f, last));
    open_writer(f, 500);
    g_assert_cmpuint(trail_writer_durable(f->writer)->csn, ==, f->csn);
}

TEST(a_missing_or_foreign_file_is_a_gap)
{
    open_writer(f, 1);
    append(f, (Event){.kind = EVENT_IDLE, .log.csn = 101});
    g_autoptr(GString) foreign = load_file(file_path(f, 1));
    close_writer(f);
    OK(trail_remove(f->prefix, &error));
    open_writer(f, 1);
    for (Csn csn = 102; csn < 105; csn++)
        append(f, (Event){.kind = EVENT_IDLE, .log.csn = csn});
    close_writer(f);

    g_assert_no_errno(unlink(file_path(f, 3)));
    FAILS(read_trail(f, NULL, &error), ERROR_GAP, "lt000000003");
    FAILS(REOPEN(f), ERROR_GAP, "lt000000003");
    save_file(file_path(f, 1), foreign->str, foreign->len);
    FAILS(read_trail(f, NULL, &error), ERROR_GAP, "lt000000001 does not continue");
    g_assert_no_errno(unlink(file_path(f, 1)));
    FAILS(read_trail(f, NULL, &error), ERROR_GAP, "lt000000001");

    /* A mark that has outlived its files says nothing of a new trail. */
    g_assert_no_errno(unlink(file_path(f, 0)));
    g_assert_no_errno(unlink(file_path(f, 2)));
    g_string_truncate(f->expected, 0);
    open_writer(f, 0);
    append_random(f, 3, 20);
    assert_trail_as_expected(f);
}

TEST(a_deleted_file_is_not_called_durable)
{
    open_writer(f, 0);
    g_assert_no_errno(unlink(file_path(f, 0)));
    append(f, (Event){.kind = EVENT_IDLE, .log.csn = 200});
    FAILS(trail_writer_sync(f->writer, &error), ERROR_FAILED, "deleted");
    FAILS(trail_writer_sync(f->writer, &error), ERROR_FAILED, "opened again");
    g_assert_cmpuint(trail_writer_durable(f->writer)->csn, ==, START_CSN);
}

TEST(the_mark_outlasts_its_file_bits)
{
    g_autoptr(Mark) mark = mark_open_for_writing(f->prefix, NULL);
    const Address addresses[] = {{5, 1}, {1 << 20, 40}, {999999999, (1ULL << 44) - 1}};
    for (unsigned i = 0; i < G_N_ELEMENTS(addresses); i++)
        for (int offset = -5; offset <= 5; offset++) {
            mark_raise(mark, addresses[i]);
            Address read = mark_get(mark, addresses[i].file + offset);
            g_assert_cmpuint(read.file, ==, addresses[i].file);
            g_assert_cmpuint(read.rba, ==, addresses[i].rba);
        }
}

/* Appends and syncs transactions that count up from the trail's position, until an error. */
static bool append_counting(Fixture *f, int count, GError **error)
{
    static const char filler[3000];
    const Value row[] = {value_of(filler, sizeof filler), NULL_VALUE};
    for (Csn csn = trail_writer_durable(f->writer)->csn + 1; count--; csn++) {
        const Event events[] = {{EVENT_BEGIN, .log.csn = csn},
                                {EVENT_CHANGE, .change = {f->tables[1], .after = row}},
                                {EVENT_COMMIT, .log.csn = csn}};
        for (unsigned i = 0; i < G_N_ELEMENTS(events); i++)
            if (!trail_writer_append(f->writer, &events[i], error) ||
                !trail_writer_sync(f->writer, error))
                return false;
    }
    return true;
}

/* Reads on, expecting each such transaction once. */
static void follow_counting(Fixture *f, ChangeReader *reader, Position *position)
{
    for (Event event = {.kind = EVENT_IDLE}; event.kind != EVENT_NONE; arena_reset(&f->arena)) {
        OK(reader->next(reader, &f->arena, &event, &error));
        if (!event_is_boundary(&event))
            continue;
        g_assert_cmpuint(event.log.csn, ==,
                         MAX(position->csn, START_CSN) + (event.kind == EVENT_COMMIT));
        *position = event.next;
    }
}

TEST(a_killed_writer_loses_nothing)
{
    g_autoptr(ChangeReader) reader = open_reader(f, (Position){0});
    Position position = {0};
    for (int i = 0; i < 60; i++) {
        pid_t child = fork();
        if (child == 0) {
            open_writer(f, 5000);
            OK(append_counting(f, 500, &error));
            sleep(60);
            _exit(1);
        }
        OK(reader->wait(reader, -1, &error));
        g_usleep(pick(f, 1000));
        OK(reader->rewind(reader, position, &error));
        g_autoptr(ChangeReader) fresh = open_reader(f, position);
        kill(child, SIGKILL);
        int status;
        waitpid(child, &status, 0);
        g_assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        follow_counting(f, fresh, &(Position){position.csn, 0, 0});
        follow_counting(f, reader, &position);
        OK(trail_purge(f->prefix, position.file, &error));
    }
    open_writer(f, 0);
    follow_counting(f, reader, &position);
    g_assert_cmpuint(trail_writer_durable(f->writer)->csn, ==, position.csn);
    g_assert_cmpuint(position.csn, >, START_CSN);
}

TEST(a_failed_write_or_roll_is_recovered)
{
    (void)signal(SIGXFSZ, SIG_IGN);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    g_autoptr(ChangeReader) reader = open_reader(f, (Position){0});
    Position position = {0};
    for (rlim_t limit = 0; limit < 6500; limit += limit < 100 ? 1 : 97) {
        open_writer(f, 1); /* leaves a file with only a header */
        if (limit < 30) {
            open_writer(f, 0);
            OK(append_counting(f, 1, &error));
            close_writer(f);
        } else {
            open_writer(f, 0);
        }
        g_autoptr(GError) failure = NULL;
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, usual.rlim_max});
        if (f->writer)
            append_counting(f, 3, &failure);
        else /* fails within the new file's header */
            f->writer = trail_writer_open(f->prefix, SOURCE, NULL, (TrailLimits){1, 0}, &failure);
        setrlimit(RLIMIT_FSIZE, &usual);
        g_assert_error(failure, LOCKSTEP_ERROR, ERROR_FAILED);
        follow_counting(f, reader, &position);
        open_writer(f, 0);
        follow_counting(f, reader, &position);
        g_assert_cmpuint(trail_writer_durable(f->writer)->csn, ==, MAX(position.csn, START_CSN));
    }
}

static bool has_room(Fixture *f)
{
    bool room;
    OK(trail_writer_has_room(f->writer, &room, &error));
    return room;
}

TEST(a_full_disk_is_given_back)
{
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("trail", f->folder, "tmpfs", 0, "size=2m") != 0) {
        g_test_skip("cannot mount a small disk");
        return;
    }
    ChangeReader *reader = open_reader(f, (Position){0});
    Position position = {0};
    /* With the default limits, the reserve comes first. */
    open_writer(f, 0);
    while (has_room(f))
        OK(append_counting(f, 1, &error));
    g_assert_cmpuint(trail_size(f->prefix), <=, 1792 << 10);
    g_assert_cmpuint(trail_size(f->prefix), >, 1500 << 10);

    /* Then the disk fills up, in one file or in any phase of many. */
    for (int i = 0; i < 12; i++) {
        follow_counting(f, reader, &position);
        g_assert_cmpuint(trail_writer_durable(f->writer)->csn, ==, position.csn);
        OK(trail_purge(f->prefix, position.file, &error));
        uint64_t file_size = i % 2 ? 1 << 30 : 1 + i * 3000;
        open_writer(f, file_size);
        g_assert_true(has_room(f));
        FAILS(append_counting(f, 1000, &error), ERROR_NO_SPACE, "free some space");
        open_writer(f, file_size);
        uint64_t size = trail_size(f->prefix); /* opening has started any new file */
        g_assert_false(has_room(f));
        g_assert_cmpuint(trail_size(f->prefix), ==, size);
    }
    change_reader_free(reader);
    close_writer(f);
    g_assert_no_errno(umount(f->folder));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD(a_tail_torn_at_any_byte_is_cut_off);
    ADD(any_damage_before_the_mark_is_reported);
    ADD(damage_is_located_and_never_passed);
    ADD(a_stale_mark_hides_nothing);
    ADD(a_missing_or_foreign_file_is_a_gap);
    ADD(a_deleted_file_is_not_called_durable);
    ADD(the_mark_outlasts_its_file_bits);
    ADD(a_killed_writer_loses_nothing);
    ADD(a_failed_write_or_roll_is_recovered);
    ADD(a_full_disk_is_given_back);
    return g_test_run();
}
