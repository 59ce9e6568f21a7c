/* Loading, applying and reading rows. */
#include "drivers/sqlite/values.h"
#include "sqlite_fixture.h"

static Change *change(Fixture *f, const Table *table, ChangeKind kind, const char *before,
                      const char *after)
{
    Change *made = arena_new(&f->arena, Change, 1);
    *made = (Change){table, before ? parse_row(f, table, before) : NULL,
                     after ? parse_row(f, table, after) : NULL, kind, false};
    return made;
}

static bool apply_set(Fixture *f, Change *const *changes, size_t count)
{
    ChangeSet set = {changes[0]->table, (const Change *const *)changes, count};
    size_t failed;
    if (f->driver->target->apply(f->connection, &set, 1, COMMIT_LAZY, &failed, &f->error))
        return true;
    g_assert_cmpuint(failed, ==, 0);
    g_assert_true(f->driver->sql->rollback(f->connection, NULL));
    return false;
}

static bool apply(Fixture *f, const Table *table, ChangeKind kind, const char *before,
                  const char *after)
{
    return apply_set(f, (Change *[]){change(f, table, kind, before, after)}, 1);
}

static bool load(Fixture *f, const Table *table, bool whole, const Value *rows, size_t count)
{
    const SqlOps *sql = f->driver->sql;
    g_assert_true(sql->begin(f->connection, NULL));
    RowSink *sink = f->driver->target->load_begin(f->connection, table, whole, false, &f->error);
    if (sink->rows(sink, rows, count, 0, &f->error) &&
        f->driver->target->load_end(f->connection, &f->error))
        return sql->commit(f->connection, COMMIT_DURABLE, &f->error);
    g_assert_true(sql->rollback(f->connection, NULL));
    return false;
}

typedef struct {
    RowSink sink;
    const Value *expected;
    unsigned width;
    size_t rows, largest_batch;
} Reading;

static bool check_rows(RowSink *sink, const Value *values, size_t count, size_t bytes,
                       GError **error G_GNUC_UNUSED)
{
    Reading *reading = (Reading *)sink;
    for (size_t i = 0; reading->expected && i < count * reading->width; i++)
        g_assert_true(value_equal(values[i], *reading->expected++));
    reading->rows += count;
    reading->largest_batch = MAX(reading->largest_batch, bytes);
    return true;
}

static Reading read_back(Fixture *f, const Table *table, const Value *expected)
{
    Reading reading = {{.rows = check_rows}, expected, table->column_count, 0, 0};
    assert_ok(
        f->driver->snapshot->read(f->connection, table, (Chunk){0}, &reading.sink, &f->error));
    return reading;
}

TEST(values_survive)
{
    start_with(f, "CREATE TABLE t (i INTEGER, f REAL, n TEXT, x BLOB, t TEXT, b INTEGER)");
    Table *t = define(f, "t", 0, STRINGS("i:i", "f:f", "n:n", "x:x", "t:t", "b:b"));
    Value *rows = parse_row(f, t,
                            "-9223372036854775808|nan|12345678901234567890.10|||1|"
                            "9007199254740993|-inf|NaN|ab|007|0|"
                            "NULL|5e-324|NULL|NULL|NULL|NULL|"
                            "0|0.30000000000000004|0.0|a|a|1");
    rows[22] = value_of("a\0b", 3);
    assert_ok(load(f, t, true, rows, 4));
    assert_query("SELECT i, typeof(f), quote(n), quote(x), typeof(t), hex(t), b FROM t",
                 "-9223372036854775808|text|'12345678901234567890.10'|X''|text||1;"
                 "9007199254740993|real|'NaN'|X'6162'|text|303037|0;"
                 "NULL|real|NULL|NULL|null||NULL;"
                 "0|real|'0.0'|X'61'|text|610062|1");
    g_assert_cmpuint(read_back(f, t, rows).rows, ==, 4);
}

TEST(accepted_columns_give_their_values_back)
{
    start_with(f, "CREATE TABLE t (a TEXT, b REAL, c NUMERIC, d INT, e DATETIME, f, g TEXT)");
    Table *t = define(f, "t", 0, STRINGS("i:a", "i:b", "f:c", "n:d", "s:e", "t:f", "x:g"));
    for (unsigned i = 0; i < t->column_count; i++)
        t->columns[i].native.id =
            sqlite_affinity(STRINGS("TEXT", "REAL", "NUMERIC", "INT", "DATETIME", "", "TEXT")[i]);
    Value *row = parse_row(f, t, "-5|7|2|-120|2024-02-29 00:00:00|007|12");
    assert_ok(load(f, t, false, row, 1));
    g_assert_cmpuint(read_back(f, t, row).rows, ==, 1);
}

TEST(a_utf16_file_changes_no_text)
{
    start_with(f, "PRAGMA encoding = 'UTF-16le'; CREATE TABLE t (a TEXT)");
    Table *t = define(f, "t", 0, STRINGS("t:a"));
    assert_ok(apply(f, t, CHANGE_INSERT, NULL, "\u00e9\U0010ffff"));
    assert_fails(apply(f, t, CHANGE_INSERT, NULL, "a\xef\xbf\xbf"), ERROR_REJECTED, "*UTF-16*");
    assert_query("SELECT a FROM t", "\u00e9\U0010ffff");
}

TEST(batches_are_bounded_in_bytes)
{
    start_with(f, "CREATE TABLE t AS WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 50)"
                  " SELECT zeroblob(100000) x FROM n");
    Reading reading = read_back(f, define(f, "t", 0, STRINGS("x:x")), NULL);
    g_assert_cmpuint(reading.rows, ==, 50);
    g_assert_cmpuint(reading.largest_batch, <, 300000);
}

TEST(load_names_the_refused_row)
{
    start_with(f, "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT NOT NULL ON CONFLICT IGNORE);"
                  "CREATE TABLE s (id INTEGER PRIMARY KEY, v INTEGER) STRICT");
    Table *t = define(f, "t", 1, STRINGS("i:id", "t:v"));
    Value rows[400];
    for (size_t i = 0; i < 200; i++) {
        rows[2 * i] = value_of_integer(&f->arena, (int64_t)i);
        rows[2 * i + 1] = i == 100 ? NULL_VALUE : value_of(i == 70 ? "x" : "1", 1);
    }
    for (int whole = 0; whole < 2; whole++)
        assert_fails(load(f, t, whole, rows, 200), ERROR_REJECTED,
                     "the row with id = 100: NOT NULL constraint failed: t.v");
    assert_fails(load(f, define(f, "s", 1, STRINGS("i:id", "t:v")), false, rows, 200),
                 ERROR_REJECTED, "the row with id = 70: *column s.v");
    assert_ok(load(f, t, true, rows, 100));
    assert_query("SELECT count(*), sum(id) FROM t", "100|4950");
}

TEST(scattered_keys_are_all_loaded)
{
    start_with(f, "CREATE TABLE t (k TEXT PRIMARY KEY, v INTEGER)");
    Table *t = define(f, "t", 1, STRINGS("t:k", "i:v"));
    for (int attempt = 0; attempt < 2; attempt++) { /* the first is abandoned */
        assert_ok(f->driver->sql->rollback(f->connection, &f->error));
        RowSink *sink = f->driver->target->load_begin(f->connection, t, true, false, &f->error);
        for (int64_t batch = 0; batch < 80; batch++) {
            Value rows[2000];
            for (int64_t i = 0; i < 1000; i++) {
                int64_t number = (batch * 1000 + i) * 39999 % 80000;
                char *key = arena_alloc(&f->arena, 8);
                rows[2 * i] = value_of(key, g_snprintf(key, 8, "%05d", (int)number));
                rows[2 * i + 1] = value_of_integer(&f->arena, number);
            }
            assert_ok(sink->rows(sink, rows, 1000, 16000, &f->error));
        }
    }
    assert_ok(f->driver->target->load_end(f->connection, &f->error) &&
              f->driver->sql->commit(f->connection, COMMIT_LAZY, &f->error));
    assert_query("SELECT count(*), sum(v), sum(k = printf('%05d', v)) FROM t",
                 "80000|3199960000|80000");
    /* The last rows went in sorted. */
    assert_query("SELECT count(*) FROM t a JOIN t b ON b.rowid = a.rowid + 1"
                 " WHERE a.rowid > 70000 AND b.k < a.k",
                 "0");
}

TEST(keyed_changes)
{
    start_with(f, "CREATE TABLE t (a TEXT, b BIGINT, v TEXT, w TEXT, PRIMARY KEY (a, b))");
    Table *t = define(f, "t", 2, STRINGS("t:a", "i:b", "t:v", "t:w"));
    Change *unsorted[] = {change(f, t, CHANGE_INSERT, NULL, "q|1|v|w"),
                          change(f, t, CHANGE_INSERT, NULL, "p|1|v|w")};
    assert_ok(apply_set(f, unsorted, 2));
    assert_ok(apply(f, t, CHANGE_UPDATE, "p|1|-|-", "p|2|NULL|-"));
    assert_ok(apply(f, t, CHANGE_UPDATE, "q|1|-|-", "q|1|-|W"));
    assert_ok(apply(f, t, CHANGE_UPDATE, "q|1|-|-", "q|1|-|-"));
    assert_query("SELECT * FROM t ORDER BY 1", "p|2|NULL|w;q|1|v|W");

    assert_fails(apply(f, t, CHANGE_UPDATE, "p|1|-|-", "p|3|-|-"), ERROR_REJECTED, "*no such row");
    assert_fails(apply(f, t, CHANGE_UPDATE, "z|1|-|-", "z|1|-|-"), ERROR_REJECTED, "*no such row");
    assert_fails(apply(f, t, CHANGE_DELETE, "p|1|-|-", NULL), ERROR_REJECTED, "*no such row");
    assert_ok(apply(f, t, CHANGE_DELETE, "p|2|-|-", NULL));
    assert_query("SELECT a FROM t", "q");
    assert_ok(apply(f, t, CHANGE_TRUNCATE, NULL, NULL));
    assert_query("SELECT a FROM t", "");
}

TEST(the_tables_own_rules_hide_nothing)
{
    start_with(f, "CREATE TABLE t (k TEXT COLLATE NOCASE, u TEXT UNIQUE ON CONFLICT REPLACE,"
                  " p REFERENCES absent DEFAULT 1);"
                  "INSERT INTO t (k, u) VALUES ('Ann', 'a'), ('Bo', 'b'), ('Bo', 'c');"
                  "CREATE TRIGGER r BEFORE INSERT ON t BEGIN SELECT RAISE(IGNORE); END");
    Table *t = define(f, "t", 1, STRINGS("t:k", "t:u"));
    assert_fails(apply(f, t, CHANGE_INSERT, NULL, "Cy|a"), ERROR_REJECTED, "UNIQUE*t.u");
    assert_fails(apply(f, t, CHANGE_UPDATE, "Ann|-", "Ann|b"), ERROR_REJECTED, "UNIQUE*t.u");
    assert_fails(apply(f, t, CHANGE_DELETE, "ann|-", NULL), ERROR_REJECTED, "*no such row");
    assert_fails(apply(f, t, CHANGE_DELETE, "Bo|-", NULL), ERROR_REJECTED, "*2 such rows");
    assert_ok(apply(f, t, CHANGE_INSERT, NULL, "Cy|d"));
    assert_query("SELECT k, u FROM t", "Ann|a;Bo|b;Bo|c;Cy|d");
}

TEST(cascades_touch_any_number_of_rows)
{
    start_with(f, "CREATE TABLE t (id INTEGER PRIMARY KEY, p INTEGER);"
                  "INSERT INTO t VALUES (1, 1), (2, 1), (3, 2), (4, 2)");
    Table *t = define(f, "t", 1, STRINGS("i:id", "i:p"));
    Change *changes[] = {change(f, t, CHANGE_UPDATE, "-|1", "-|NULL"),
                         change(f, t, CHANGE_DELETE, "-|2", NULL),
                         change(f, t, CHANGE_DELETE, "-|9", NULL)};
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        changes[i]->cascade = true;
        assert_ok(apply_set(f, &changes[i], 1));
    }
    assert_query("SELECT * FROM t", "1|NULL;2|NULL");
}

TEST(one_twin_is_changed)
{
    start_with(f, "CREATE TABLE k (rowid TEXT COLLATE NOCASE, n TEXT, f REAL);"
                  "INSERT INTO k VALUES ('A', '1.0', NULL), ('a', '1.00', NULL),"
                  " ('a', '1.0', NULL), ('a', '1.0', NULL), ('z', '', 'NaN'), ('z', '', 0)");
    Table *k = define(f, "k", 0, STRINGS("t:rowid", "n:n", "f:f"));
    assert_ok(apply(f, k, CHANGE_DELETE, "z||-0.0", NULL));
    assert_ok(apply(f, k, CHANGE_DELETE, "z||nan", NULL));
    assert_ok(apply(f, k, CHANGE_UPDATE, "a|1.0|NULL", "b|-|2.5"));
    assert_query("SELECT * FROM k", "A|1.0|NULL;a|1.00|NULL;b|1.0|2.5;a|1.0|NULL");
    assert_ok(apply(f, k, CHANGE_DELETE, "a|1.0|NULL", NULL));
    assert_fails(apply(f, k, CHANGE_DELETE, "a|1.0|NULL", NULL), ERROR_REJECTED, "*no such row");
}

/* Deletes in an order that defeats the search, from a table with and one without rowids. */
TEST(many_keyless_deletes)
{
    start_with(f,
               "CREATE TABLE k (a INTEGER, f REAL, t TEXT);"
               "CREATE TABLE w (a INTEGER, f REAL, t TEXT, x, y, PRIMARY KEY (x, y)) WITHOUT ROWID;"
               "WITH n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT 9000)"
               " INSERT INTO w SELECT i / 3, 0, NULL, i, 'y' FROM n;"
               "INSERT INTO k SELECT a, f, t FROM w");
    for (const char *const *name = STRINGS("k", "w"); *name; name++) {
        Table *table = define(f, *name, 0, STRINGS("i:a", "f:f", "t:t"));
        Change *changes[2000];
        for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
            g_autofree char *row = g_strdup_printf("%zu|-0.0|NULL", 2999 - i / 2);
            changes[i] = change(f, table, CHANGE_DELETE, row, NULL);
        }
        assert_ok(apply_set(f, changes, G_N_ELEMENTS(changes)));
        assert_fails(apply_set(f, changes + 1, 1999), ERROR_REJECTED, "*no such row");
        for (size_t i = 0; i < 1000; i++)
            changes[i] = changes[2 * i];
        changes[1000] = changes[999];
        assert_fails(apply_set(f, changes, 1001), ERROR_REJECTED, "*no such row");
        g_autofree char *sql = g_strconcat("SELECT count(*), min(a), max(a), n FROM (SELECT a,"
                                           " count(*) n FROM ",
                                           *name, " GROUP BY a) GROUP BY n", NULL);
        assert_query(sql, "1000|2000|2999|1;2000|0|1999|3");
    }
}

TEST(a_keyless_table_of_the_greatest_width)
{
    g_autoptr(GPtrArray) columns = strings_new();
    g_autoptr(GString) sql = g_string_new("CREATE TABLE k (c0 COLLATE NOCASE");
    g_autoptr(GString) row = g_string_new("0");
    strings_add(columns, "i:c0");
    for (int i = 1; i < 2000; i++) {
        strings_add(columns, "i:c%d", i);
        g_string_append_printf(sql, ", c%d", i);
        g_string_append_printf(row, "|%d", i);
    }
    g_ptr_array_add(columns, NULL);
    start_with(f, g_string_append_c(sql, ')')->str);
    Table *k = define(f, "k", 0, (const char *const *)columns->pdata);
    Change *deletes[20];
    for (size_t i = 0; i < G_N_ELEMENTS(deletes); i++) {
        assert_ok(apply(f, k, CHANGE_INSERT, NULL, row->str));
        deletes[i] = change(f, k, CHANGE_DELETE, row->str, NULL);
    }
    assert_ok(apply(f, k, CHANGE_UPDATE, row->str, row->str));
    g_free(query(f, "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 100000)"
                    " INSERT INTO k (rowid, c0) SELECT -i, 1 FROM n LIMIT 3000"));
    assert_ok(apply_set(f, deletes, 19));
    assert_query("SELECT count(*) FROM k WHERE c1999 = 1999", "1");

    /* Near twins make the first search so dear that a scan would follow, had it room for rowids. */
    g_free(query(f, "DELETE FROM k WHERE rowid < 0; CREATE TEMP TABLE one AS SELECT * FROM k;"
                    "CREATE TEMP TABLE n AS WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n "
                    "LIMIT 100) SELECT i FROM n;"
                    "INSERT INTO k SELECT one.* FROM one, n; UPDATE k SET c1999 = 0;"
                    "INSERT INTO k SELECT one.* FROM one, n WHERE i <= 20"));
    assert_ok(apply_set(f, deletes, 19));
    assert_query("SELECT count(*) FROM k WHERE c1999 = 1999", "1");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD_TEST(values_survive);
    ADD_TEST(accepted_columns_give_their_values_back);
    ADD_TEST(a_utf16_file_changes_no_text);
    ADD_TEST(batches_are_bounded_in_bytes);
    ADD_TEST(load_names_the_refused_row);
    ADD_TEST(scattered_keys_are_all_loaded);
    ADD_TEST(keyed_changes);
    ADD_TEST(the_tables_own_rules_hide_nothing);
    ADD_TEST(cascades_touch_any_number_of_rows);
    ADD_TEST(one_twin_is_changed);
    ADD_TEST(many_keyless_deletes);
    ADD_TEST(a_keyless_table_of_the_greatest_width);
    return g_test_run();
}
