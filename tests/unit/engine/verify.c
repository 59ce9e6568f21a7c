/* Comparisons of two SQLite files. */
#include <glib/gstdio.h>
#include <sqlite3.h>

#include "engine/verify/verify.h"
#include "engine/verify/verify_sort.h"

#define NUMBERS(count) "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT " #count ") "
#define KEYED "CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT, b TEXT);"
#define KEYLESS "CREATE TABLE t (a TEXT, b TEXT);"

typedef struct {
    const char *name, *source, *target;
    /* A glob for "source_rows target_rows missing extra different" and the samples, of each table.
     */
    const char *expected;
} Case;

static const Case cases[] = {
    {"equal_in_another_order",
     "CREATE TABLE t (k TEXT PRIMARY KEY, v); INSERT INTO t VALUES ('a', 1), ('B', x'00'), ('c', "
     "1.5)",
     "CREATE TABLE t (k TEXT COLLATE NOCASE PRIMARY KEY DESC, v) WITHOUT ROWID;"
     "INSERT INTO t VALUES ('c', 1.5), ('a', 1), ('B', x'00')",
     "3 3 0 0 0 equal\n"},
    {"each_kind",
     KEYED "INSERT INTO t VALUES (1, 'a', 'b'), (2, 'a', 'b'), (9, '', ''), (10, '', 'x')",
     KEYED "INSERT INTO t VALUES (1, 'a', 'b'), (3, 'a', 'b'), (9, NULL, ''), (10, ' ', 'X')",
     "4 4 1 1 2; missing id = 2; extra id = 3; different id = 9 a:''/NULL;"
     " different id = 10 a:''/' ' b:'x'/'X'\n"},
    {"values_do_not_run_together", KEYLESS "INSERT INTO t VALUES ('ab', 'c'), ('ab', 'c')",
     KEYLESS "INSERT INTO t VALUES ('a', 'bc'), ('a', 'bc')",
     "2 2 2 2 0; missing a = 'ab', b = 'c'; extra a = 'a', b = 'bc'\n"},
    {"twins_count", KEYLESS "INSERT INTO t VALUES ('a', NULL), ('a', NULL), ('a', NULL), ('b', '')",
     KEYLESS "INSERT INTO t VALUES ('a', NULL), ('b', ''), ('b', '')",
     "4 3 2 1 0; missing a = 'a', b = NULL; extra a = 'b', b = ''\n"},
    {"values_swapped_between_rows", KEYED "INSERT INTO t VALUES (1, 'x', ''), (2, 'y', '')",
     KEYED "INSERT INTO t VALUES (1, 'y', ''), (2, 'x', '')",
     "2 2 0 0 2; different id = 1 a:'x'/'y'; different id = 2 a:'y'/'x'\n"},
    {"a_key_held_twice", KEYED "INSERT INTO t VALUES (1, 'a', ''), (2, 'a', '')",
     "CREATE TABLE t (id, a, b);"
     "INSERT INTO t VALUES (1, 'a', ''), (1, 'z', ''), (2, 'b', ''), (2, 'b', '')",
     "2 4 0 2 1; extra id = 1; extra id = 2; different id = 2 a:'a'/'b'\n"},
    {"values_of_the_wrong_type",
     "CREATE TABLE t (id INT PRIMARY KEY, i INT, t TEXT, x BLOB, f REAL, b BOOLEAN);"
     "INSERT INTO t VALUES (1, 5, '5', x'61', 9007199254740992, 1)",
     "CREATE TABLE t (id, i, t, x, f, b);"
     "INSERT INTO t VALUES (1, '5', 5, 'a', 9007199254740993, 2), ('k' || x'ff', 1, 1, 1, 1, 1)",
     "1 2 0 1 1; extra id = 'k\\xff'; different id = 1 i:5/'5' t:'5'/5 x:'\\x61'/'a'"
     " f:9007199254740992/9007199254740993 b:true/2\n"},
    {"a_rounded_decimal", KEYED "INSERT INTO t VALUES (1, '12345678901234567890.12', '')",
     "CREATE TABLE t (id, a NUMERIC, b); INSERT INTO t VALUES (1, '12345678901234567890.12', '')",
     "1 1 0 0 1; different id = 1 a:'12345678901234567890.12'/1.234567890123456?e+19\n"},
    {"the_end_of_a_large_value", KEYED "INSERT INTO t VALUES (1, hex(zeroblob(99999)) || 'a', '')",
     KEYED "INSERT INTO t VALUES (1, hex(zeroblob(99999)) || 'b', '')",
     "1 1 0 0 1; different id = 1 a:'000*'.../'000*'...\n"},
    {"empty_and_absent_tables",
     KEYED "CREATE TABLE u (a); CREATE TABLE v (a); CREATE TABLE w (a); INSERT INTO v VALUES ('x')",
     KEYED "CREATE TABLE w (a); INSERT INTO t VALUES (1, '', '')",
     "0 1 0 1 0; extra id = 1\n0 0 0 0 0\n1 0 1 0 0; missing a = 'x'\n0 0 0 0 0 equal\n"},
    {"one_row_in_many", KEYED NUMBERS(50000) "INSERT INTO t SELECT i, i, '' FROM n",
     KEYED NUMBERS(50000) "INSERT INTO t SELECT i, i + (i = 31337), '' FROM n",
     "50000 50000 0 0 1; different id = 31337 a:'31337'/'31338'\n"},
    {"more_rows_than_memory_holds", KEYED NUMBERS(540000) "INSERT INTO t SELECT i, 1, 1 FROM n",
     KEYED NUMBERS(540000) "INSERT INTO t SELECT i + 7, 2, 1 FROM n",
     "540000 540000 7 7 539993; missing id = ?; *extra id = 54000?; *a:'1'/'2'\n"},
};

static Endpoint *make_file(const char *folder, const char *name, const char *sql)
{
    g_autofree char *url = g_strdup_printf("sqlite:%s/%s", folder, name);
    Endpoint *endpoint = endpoint_parse(url, NULL);
    sqlite3 *db;
    sqlite3_open(endpoint_path(endpoint), &db);
    sqlite3_exec(db, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
    if (sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK)
        g_error("%s", sqlite3_errmsg(db));
    sqlite3_close(db);
    return endpoint;
}

static Catalog *read_catalog(const Endpoint *endpoint)
{
    g_autoptr(Connection) connection = connection_open(endpoint, OPEN_READ, NULL, NULL);
    return connection->driver->catalog->read(connection, NULL);
}

static GPtrArray *pair_tables(const Endpoint *source, const Endpoint *target)
{
    g_autoptr(Catalog) sources = read_catalog(source);
    g_autoptr(Catalog) targets = read_catalog(target);
    GPtrArray *comparisons = comparisons_new();
    for (unsigned i = 0; i < sources->tables->len; i++) {
        const Table *table = sources->tables->pdata[i];
        bool exists = false;
        for (unsigned j = 0; j < targets->tables->len; j++)
            exists |= ((Table *)targets->tables->pdata[j])->name == table->name;
        g_ptr_array_add(comparisons, comparison_new(table, exists ? table : NULL));
    }
    return comparisons;
}

static void describe(GString *out, const Comparison *c)
{
    static const char *const kinds[] = {"missing", "extra", "different"};
    g_string_append_printf(out, "%u %u %u %u %u%s", (unsigned)c->source_rows,
                           (unsigned)c->target_rows, (unsigned)c->missing, (unsigned)c->extra,
                           (unsigned)c->different, comparison_equal(c) ? " equal" : "");
    g_assert_cmpuint(c->samples->len, <=, 15);
    for (unsigned i = 0; i < c->samples->len; i++) {
        const Sample *sample = c->samples->pdata[i];
        g_string_append_printf(out, "; %s %s", kinds[sample->kind], sample->key);
        for (unsigned j = 0; j < sample->columns->len; j++) {
            const ColumnDifference *column = sample->columns->pdata[j];
            g_string_append_printf(out, " %s:%s/%s", column->name, column->source, column->target);
        }
    }
    g_string_append_c(out, '\n');
}

static bool compare(const Endpoint *source, const Endpoint *target, const GPtrArray *comparisons,
                    Stop *stop, GError **error)
{
    g_autoptr(Scanner) scanner = scanner_open(source, target, comparisons, 2, stop, error);
    return scanner && verify_run(scanner, NULL, true, error);
}

static void remove_files(const char *folder, const Endpoint *source, const Endpoint *target)
{
    g_assert_cmpint(g_remove(endpoint_path(source)) | g_remove(endpoint_path(target)), ==, 0);
    g_assert_cmpint(g_rmdir(folder), ==, 0);
}

static void run_case(gconstpointer data)
{
    const Case *test = data;
    g_autofree char *folder = g_dir_make_tmp("lockstep-verify-XXXXXX", NULL);
    g_autoptr(Endpoint) source = make_file(folder, "source", test->source);
    g_autoptr(Endpoint) target = make_file(folder, "target", test->target);
    g_autoptr(GPtrArray) comparisons = pair_tables(source, target);
    g_autoptr(GError) error = NULL;
    TableProgress progress = {0};
    for (unsigned i = 0; i < comparisons->len; i++)
        ((Comparison *)comparisons->pdata[i])->progress = &progress;
    compare(source, target, comparisons, NULL, &error);
    uint64_t reported = progress.rows;
    g_assert_no_error(error);

    g_autoptr(GString) actual = g_string_new(NULL);
    for (unsigned i = 0; i < comparisons->len; i++) {
        describe(actual, comparisons->pdata[i]);
        reported -= ((Comparison *)comparisons->pdata[i])->source_rows;
    }
    if (!g_pattern_match_simple(test->expected, actual->str))
        g_assert_cmpstr(actual->str, ==, test->expected);
    g_assert_cmpuint(reported, ==, 0);
    remove_files(folder, source, target);
}

static void failures_name_their_cause(void)
{
    g_autofree char *folder = g_dir_make_tmp("lockstep-verify-XXXXXX", NULL);
    g_autoptr(Endpoint) source = make_file(folder, "source", KEYED);
    g_autoptr(Endpoint) target = make_file(folder, "target", KEYLESS);
    g_autoptr(GPtrArray) comparisons = pair_tables(source, target);
    g_autoptr(Stop) stop = stop_new(NULL);
    g_autoptr(GError) error = NULL;
    g_assert_true(compare(source, target, comparisons, stop, &error));
    GError **failure = &((Comparison *)comparisons->pdata[0])->failure;
    g_assert_cmpstr((*failure)->message, ==, "cannot compare the target's t: no such column: id");
    g_assert_false(stop_triggered(stop));
    g_clear_error(failure);

    stop_trigger(stop);
    g_assert_false(compare(source, source, comparisons, stop, &error));
    g_assert_error(error, LOCKSTEP_ERROR, ERROR_STOPPED);
    remove_files(folder, source, target);
}

static bool expect_next(void *context, const Suspect *suspect, GError **error G_GNUC_UNUSED)
{
    g_assert_cmpuint(suspect->key.high * 10 + suspect->row, ==, (*(uint64_t *)context)++);
    return true;
}

static void runs_of_any_length_merge(void)
{
    for (size_t capacity = 1; capacity <= 102; capacity++) {
        g_autoptr(Sorter) sorter = sorter_new(capacity);
        for (uint64_t i = 0; i < 100; i++) {
            Suspect suspect = {.key.high = i * 37 % 100 / 10, .row = i * 37 % 10};
            g_assert_true(sorter_add(sorter, &suspect, NULL));
        }
        uint64_t next = 0;
        g_assert_true(sorter_drain(sorter, expect_next, &next, NULL, NULL));
        g_assert_cmpuint(next, ==, 100);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/verify/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], run_case);
    }
    g_test_add_func("/verify/failures_name_their_cause", failures_name_their_cause);
    g_test_add_func("/verify/runs_of_any_length_merge", runs_of_any_length_merge);
    return g_test_run();
}
