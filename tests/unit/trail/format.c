/* Format version 1, byte for byte. These bytes were worked out from the specification, not by the
 * writer. Users' trails hold them, so every later lockstep must read them. */
#include "fixture.h"

#include "trail/record.h"

enum {
    LONG_SIZE = 16384
};

static const char first_file[] =
    "9525babc481d6c6f636b737465700100000a736f757263652d31640707737461727400"
    "d15ec92f4204ac02092a"
    "aceae38d541e0003730374020469640210010208626967696e740363058c010001010100"
    "7e8ca3b8490d000a8000000000000001046869"
    "de0f72bb5515000a8000000000000001000a800000000000000101"
    "67d93003550b020a800000000000000102"
    "7536d601440b010a800000000000000100"
    "ec58c3da580100"
    "53d5ae404306ac0207036309"
    "27207b384204ad020c2b"
    "f1711f194100"
    "cf6732884c05ac0207000e"
    "3c644f175705ae02080110";
/* Followed by LONG_SIZE times 'x'. */
static const char second_file[] =
    "5a484223481a6c6f636b737465700101da010a736f757263652d31ae02080110"
    "d82bf76a4204af02122c"
    "4b225d3b541e0003730374020469640210010208626967696e740363058c010001010100"
    "bf287eb8498d8001f404e259000a8000000000000001828001";

static GString *stored_file(unsigned file)
{
    GString *bytes = g_string_new(NULL);
    for (const char *hex = file ? second_file : first_file; *hex; hex += 2)
        g_string_append_c(bytes,
                          (char)(g_ascii_xdigit_value(hex[0]) * 16 + g_ascii_xdigit_value(hex[1])));
    for (int i = 0; file && i < LONG_SIZE; i++)
        g_string_append_c(bytes, 'x');
    return bytes;
}

static void append_change(Fixture *f, Csn csn, Change change)
{
    append(f, (Event){.kind = EVENT_CHANGE, .log.csn = csn, .change = change});
}

static void write_sample(Fixture *f)
{
    g_autoptr(Table) t = table_new("s", "t", 2);
    t->columns[0] = (Column){"id", KIND_INTEGER, 8, -1, .not_null = true, .type = "bigint"};
    t->columns[1] = (Column){"c", KIND_TEXT, 70, 0, .padded = true};
    t->key_count = 1;
    g_autofree char *long_text = g_strnfill(LONG_SIZE, 'x');
    Value one = value_of_integer(&f->arena, 1);
    const Value full[] = {one, value_of("hi", 2)}, key[] = {one, ABSENT_VALUE},
                null[] = {one, NULL_VALUE}, empty[] = {one, value_of("", 0)},
                large[] = {one, value_of(long_text, LONG_SIZE)};

    open_writer(f, 0);
    append(f, (Event){EVENT_BEGIN, .log.csn = 300, .time = -5, .transaction = 42});
    append_change(f, 300, (Change){t, NULL, full, CHANGE_INSERT, false});
    append_change(f, 300, (Change){t, key, null, CHANGE_UPDATE, false});
    append_change(f, 300, (Change){t, empty, empty, CHANGE_UPDATE, false});
    append_change(f, 300, (Change){t, key, NULL, CHANGE_DELETE, true});
    append_change(f, 300, (Change){t, NULL, NULL, CHANGE_TRUNCATE, false});
    append(f, (Event){EVENT_COMMIT, {300, 7, value_of("c", 1)}, .time = -5});
    append(f, (Event){EVENT_BEGIN, .log.csn = 301, .time = 6, .transaction = 43});
    append(f, (Event){.kind = EVENT_ABANDON});
    append(f, (Event){EVENT_IDLE, {300, 7, ABSENT_VALUE}, .time = 7});
    append(f, (Event){EVENT_BARRIER, {302, 8, NULL_VALUE}, .time = 8});
    OK(trail_writer_sync(f->writer, &error));
    open_writer(f, 1);
    append(f, (Event){EVENT_BEGIN, .log.csn = 303, .time = 9, .transaction = 44});
    append_change(f, 303, (Change){t, NULL, large, CHANGE_INSERT, false});
    OK(trail_writer_sync(f->writer, &error));
    close_writer(f);
}

TEST(the_bytes_do_not_change)
{
    write_sample(f);
    uint64_t size = 0;
    for (unsigned file = 0; file < 2; file++) {
        g_autoptr(GString) written = load_file(file_path(f, file));
        g_autoptr(GString) stored = stored_file(file);
        g_assert_cmpmem(written->str, written->len, stored->str, stored->len);
        size = stored->len;
    }
    g_autoptr(GString) mark = load_file(f->mark);
    uint64_t word = GUINT64_TO_LE(1ULL << 44 | size);
    g_assert_cmpmem(mark->str, 8, &word, 8);
    assert_trail_as_expected(f);
}

TEST(a_newer_version_is_named)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    record_put_header(bytes, &(Header){.version = 2});
    save_file(file_path(f, 0), bytes->str, bytes->len);
    FAILS(read_trail(f, NULL, &error), ERROR_FAILED, "format version 2");
    FAILS(trail_writer_open(f->prefix, SOURCE, NULL, (TrailLimits){0}, &error), ERROR_FAILED,
          "format version 2");
    g_assert_cmpuint(trail_size(f->prefix), ==, bytes->len);
}

TEST(a_long_length_is_checked_before_its_payload)
{
    g_autoptr(GString) bytes = stored_file(1);
    Address at = {1, 0};
    RecordHead head;
    for (;; at.rba += head.head_size + head.length) {
        g_assert_true(record_get_head(cursor_over(bytes->str + at.rba, 19), at, &head));
        if (head.length >= LONG_SIZE)
            break;
    }
    bytes->str[at.rba + 7] = 0x7f;
    g_assert_false(record_get_head(cursor_over(bytes->str + at.rba, 19), at, &head));
}

/* Past the checksum, which a faulty writer would get right. The sanitizers watch the rest. */
TEST(malformed_payloads_stay_in_bounds)
{
    g_autoptr(GString) bytes = stored_file(0);
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    g_ptr_array_add(tables, f->tables[1]);
    RecordHead head;
    for (Address at = {0}; at.rba < bytes->len; at.rba += head.head_size + head.length) {
        g_assert_true(record_get_head(cursor_over(bytes->str + at.rba, 6), at, &head));
        for (int i = 0; head.length && i < 2000; i++) {
            bool cut = i % 4 == 0;
            size_t size = cut ? (size_t)pick(f, (int)head.length) : head.length;
            g_autofree char *copy = g_memdup2(bytes->str + at.rba + head.head_size, MAX(size, 1));
            if (!cut)
                copy[pick(f, (int)size)] = (char)pick(f, 256);
            Cursor payload = cursor_over(copy, size);
            Event event = {0};
            bool ok = record_get_header(payload, &(Header){0});
            if (record_get_event(head.type, payload, tables, &f->arena, &event)) {
                describe(f->expected, &event);
                ok = true;
            }
            record_get_table_id(&payload);
            g_autoptr(Table) table = head.type == RECORD_TABLE ? record_get_table(payload) : NULL;
            for (unsigned k = 0; table && k < table->key_count; k++)
                g_assert_cmpuint(table->key[k], <, table->column_count);
            g_assert_false(cut && (ok || table));
        }
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD(the_bytes_do_not_change);
    ADD(a_newer_version_is_named);
    ADD(a_long_length_is_checked_before_its_payload);
    ADD(malformed_payloads_stay_in_bounds);
    return g_test_run();
}
