"""MySQL and MariaDB as a target, mostly with tables that the user made."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from databases import assert_same
from product import assert_mentions, wait_until

MANY = 300  # changes; enough for the statements that large transactions use


def exact(target):
    return "COLLATE utf8mb4_nopad_bin" if target.is_mariadb else "COLLATE utf8mb4_0900_bin"


def statements(target, *kinds):
    """How many statements of those kinds the server has run."""
    counts = dict(target.admin.sql("SHOW GLOBAL STATUS LIKE 'Com%'"))
    return sum(int(counts[f"Com_{kind}"]) for kind in kinds)


def catch_up_in_sets(lockstep, target, limit):
    """Catches up without falling back on replaying row by row."""
    kinds = "insert", "update", "delete"
    before = statements(target, *kinds)
    lockstep.catch_up()
    assert statements(target, *kinds) - before < limit


# On the source, on the target, and the value in row n.
COLUMNS = [
    ("int8", "bigint", "(ARRAY[9223372036854775807, -9223372036854775808, 0])[n % 4]"),
    ("bool", "boolean", "n % 3 = 0"),
    ("float8", "double", "(ARRAY[1.7976931348623157e308, 5e-324, 0.1, 1 / 3.0]::float8[])[n % 5]"),
    ("real", "float", "(ARRAY[3.4028235e38, 7.654321, 1e-37]::real[])[n % 4]"),
    ("numeric(30,5)", "decimal(30,5)", "9007199254740993.00001 * -n"),
    ("text", "text", r"(ARRAY['', '\N', 'NULL', E'a\tb\nc\r\\', '''; --', '😀 '])[n % 7]"),
    ("date", "date", "date '1999-12-31' + n"),
    ("timestamp", "datetime(6)", "timestamp '2025-03-30 02:30' + n * interval '0.25s'"),
    ("timestamptz", "timestamp(6) NULL", "timestamptz '2025-10-26 00:30Z' + n * interval '1.5s'"),
    ("time", "time(6)", "time '00:00' + n * interval '0.125s'"),
    ("uuid", "char(36)", "md5(n::text)::uuid"),
]
LATIN = ("text", "varchar(9) CHARSET latin1", "(ARRAY['é€', 'É€', 'é€ '])[n % 4]")
BYTES = ("bytea", "blob", r"decode('005c27e2090a' || md5(n::text), 'hex') || '\xf0'::bytea")
KEYS = {
    "integer": ("id int PRIMARY KEY", "id int PRIMARY KEY"),
    "second_index": ("id int PRIMARY KEY", "id int PRIMARY KEY, UNIQUE (c10)"),
    "composite": ("id int, k text DEFAULT 'é', PRIMARY KEY (k, id)",
                  "id int, k varchar(9) {exact}, PRIMARY KEY (k, id), UNIQUE (c10)"),
    "none": ("id int", "id int"),
}


def make_wide_table(source, target, key, extra, rows):
    """Returns the list of the columns, and that of their values in row n."""
    here, there, values = zip(*COLUMNS, *extra)
    for database, types, head in zip((source, target), (here, there), KEYS[key]):
        listed = ", ".join(f"c{i} {kind}" for i, kind in enumerate(types))
        database.sql(f"CREATE TABLE t ({listed}, {head.format(exact=exact(target))})")
    names, values = ", ".join(f"c{i}" for i in range(len(values))), ", ".join(values)
    source.sql(f"INSERT INTO t (id, {names}) SELECT n, {values} FROM generate_series(1, {rows}) n")
    return names, values


@pytest.mark.parametrize("infile, extra, loads", [
    (0, [LATIN], False), (1, [LATIN], True), (1, [BYTES], True), (1, [LATIN, BYTES], False)])
def test_values_load_exactly(source, mysql_target, lockstep, infile, extra, loads):
    mysql_target.admin.sql(f"SET GLOBAL local_infile = {infile}")
    make_wide_table(source, mysql_target, "integer", extra, 7000)
    before = statements(mysql_target, "load")
    lockstep("copy", source, mysql_target)
    assert (statements(mysql_target, "load") > before) == (loads and not mysql_target.is_mariadb)
    assert_same(source, mysql_target)


@pytest.mark.parametrize("key", KEYS)
def test_values_apply_exactly_in_sets_and_singly(source, mysql_target, lockstep, key):
    names, values = make_wide_table(source, mysql_target, key, [LATIN, BYTES], 3 * MANY)
    lockstep.catch_up(source, mysql_target)
    update = f"UPDATE t SET ({names}) = (SELECT {values} FROM (SELECT id + 1001 n) s) WHERE "
    source.each(update + "id % 3 = 0", "DELETE FROM t WHERE id % 3 = 1")
    catch_up_in_sets(lockstep, mysql_target, 60)
    assert_same(source, mysql_target)
    lockstep.follow()
    for n in range(2, 23, 3):
        source.sql(f"{update} id = {n}; DELETE FROM t WHERE id = {n + 1}")
        lockstep.wait()
    assert_same(source, mysql_target)


@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize("own_column", ["", ", own int DEFAULT 1"])
def test_one_exact_twin_goes(source, mysql_target, lockstep, copies, own_column):
    source.sql(f"""CREATE TABLE k (n int, s text); INSERT INTO k SELECT nullif(n, 1), s
                   FROM generate_series(1, {copies}) n,
                        unnest(ARRAY['A', 'a ', 'á', 'a', 'a', 'a', NULL, NULL]) s""")
    mysql_target.sql(f"CREATE TABLE k (n int, s varchar(9) COLLATE utf8mb4_general_ci{own_column})")
    lockstep.catch_up(source, mysql_target)
    one_each = "ctid IN (SELECT min(ctid) FROM k WHERE %s GROUP BY n)"
    source.each("DELETE FROM k WHERE " + one_each % "s = 'a'",
                "UPDATE k SET s = 'b' WHERE " + one_each % "s IS NULL")
    lockstep.catch_up()
    assert_same(source, mysql_target)


@pytest.mark.parametrize("rows", [1, MANY])
@pytest.mark.parametrize("key, there, change", [
    ("PRIMARY KEY", "", "UPDATE t SET v = -v"), ("PRIMARY KEY", "UNIQUE", "UPDATE t SET v = v"),
    ("PRIMARY KEY", "", "DELETE FROM t"), ("", "", "DELETE FROM t")])
def test_missing_row_stops_and_nothing_commits(source, mysql_target, lockstep, rows, key, there,
                                               change):
    source.sql(f"CREATE TABLE t (id int {key}, v int);"
               f"INSERT INTO t SELECT n, n FROM generate_series(0, {rows}) n")
    mysql_target.sql(f"CREATE TABLE t (id int {key}, v int {there})")
    sync = lockstep.follow(source, mysql_target)
    mysql_target.sql("DELETE FROM t WHERE id = 1")
    source.sql(f"{change}; INSERT INTO t VALUES (-1, -1000)")
    assert_mentions(sync.finish(1).text, r"id = 1\b", "no such row")
    assert mysql_target.sql("SELECT * FROM t ORDER BY id") == [
        (n, n) for n in range(rows + 1) if n != 1]


@pytest.mark.parametrize("change, cause", [
    ("INSERT INTO u VALUES (3, 'taken')", "Duplicate entry 'taken'"),
    ("UPDATE u SET mail = 'taken'", "Duplicate entry 'taken'"),
    ("UPDATE u SET mail = NULL", "mail.*NULL"),
    ("UPDATE u SET mail = 'no'", "short")])
def test_refused_row_replaces_nothing(source, mysql_target, lockstep, change, cause):
    source.sql("CREATE TABLE u (id int PRIMARY KEY, mail text); INSERT INTO u VALUES (1, 'one')")
    mysql_target.sql("""CREATE TABLE u (id int PRIMARY KEY, mail varchar(9) NOT NULL UNIQUE,
                        CONSTRAINT short CHECK (length(mail) > 2))""")
    sync = lockstep.follow(source, mysql_target)
    mysql_target.sql("INSERT INTO u VALUES (2, 'taken')")
    source.sql(change)
    assert_mentions(sync.finish(1).text, "id = [13]", cause)
    assert mysql_target.sql("SELECT * FROM u ORDER BY id") == [(1, "one"), (2, "taken")]


@pytest.mark.parametrize("infile", [0, 1])
@pytest.mark.parametrize("there, cause", [
    ("UNIQUE", "Duplicate entry '1'"), (", CONSTRAINT odd CHECK (v <> 1 OR id = 1)", "odd")])
def test_load_passes_over_no_row(source, mysql_target, lockstep, infile, there, cause):
    mysql_target.admin.sql(f"SET GLOBAL local_infile = {infile}")
    source.sql("""CREATE TABLE t (id int PRIMARY KEY, s text, v int); INSERT INTO t
                  SELECT n, repeat('x', 999), n % 1999 FROM generate_series(1, 2000) n""")
    mysql_target.sql(f"CREATE TABLE t (id int PRIMARY KEY, s text, v int {there})")
    assert_mentions(lockstep.fails("copy", source, mysql_target), cause)
    assert mysql_target.count("t") == 0


@pytest.mark.parametrize("infile", [0, 1])
def test_load_names_the_refused_row(source, mysql_target, lockstep, infile):
    mysql_target.admin.sql(f"SET GLOBAL local_infile = {infile}")
    source.sql("""CREATE TABLE t (id int PRIMARY KEY, s text);
                  INSERT INTO t SELECT n, repeat('x', 999) FROM generate_series(1, 2000) n;
                  INSERT INTO t VALUES (5000, '😀'), (5001, '')""")
    mysql_target.sql("CREATE TABLE t (id int PRIMARY KEY, s text CHARSET sjis)")
    assert_mentions(lockstep.fails("copy", source, mysql_target), "id = 5000", r"column \S*\bs\b")


@pytest.mark.parametrize("rows", [1, MANY])
def test_server_makes_up_no_value(source, mysql_target, lockstep, rows):
    """Not for a zero in an AUTO_INCREMENT column, nor for a timestamp that an update leaves."""
    source.sql(f"""CREATE TABLE t (id int PRIMARY KEY, v int, at timestamp(0));
                   INSERT INTO t SELECT n, 0, '2001-02-03' FROM generate_series(0, {rows - 1}) n""")
    mysql_target.sql("""CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, v int, own int,
                        at datetime ON UPDATE CURRENT_TIMESTAMP)""")
    lockstep.catch_up(source, mysql_target)
    source.sql("UPDATE t SET v = 1")
    lockstep.catch_up()
    assert_same(source, mysql_target)


def test_rounding_counts_only_in_written_columns(source, mysql_target, lockstep):
    """Whatever the server's language."""
    mysql_target.admin.sql("SET GLOBAL local_infile = 1, GLOBAL lc_messages = de_DE")
    source.sql("""CREATE TABLE t (id int PRIMARY KEY, s text);
                  INSERT INTO t SELECT n, repeat('x', 500) FROM generate_series(1, 4000) n""")
    mysql_target.sql("""CREATE TABLE t (id int PRIMARY KEY, s text,
                        tax decimal(9,1) AS (id * 0.175) STORED)""")
    sync = lockstep.follow(source, mysql_target)
    source.sql("INSERT INTO t VALUES (-1, 'a'), (-3, 'b')")
    lockstep.wait()
    assert_same(source, mysql_target)
    mysql_target.sql("DELETE FROM t WHERE id > 0; ALTER TABLE t MODIFY s varchar(2)")
    source.sql("UPDATE t SET s = 'c   ' WHERE id = -1")
    assert_mentions(sync.finish(1).text, "id = -1", "truncated for column 's'")
    assert mysql_target.value("SELECT s FROM t WHERE id = -1") == "a"


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_values_as_large_as_a_packet(source, mysql_target, lockstep, key):
    mysql_target.admin.sql("SET GLOBAL max_allowed_packet = 1048576")
    source.sql(f"""CREATE TABLE t (id int {key}, s text, b bytea); INSERT INTO t SELECT n,
                   repeat('é''', 349525), repeat('\\\\', 1048576)::bytea
                   FROM generate_series(1, 7) n""")
    mysql_target.sql(f"CREATE TABLE t (id int {key}, s longtext, b longblob)")
    lockstep.catch_up(source, mysql_target)
    for change in "UPDATE t SET s = reverse(s) WHERE id = 1", "DELETE FROM t WHERE id > 1":
        source.sql(change)
        lockstep.catch_up()
    assert_same(source, mysql_target)
    source.sql("UPDATE t SET s = s || 'no room'")
    assert_mentions(lockstep.catch_up(status=1).text, "id = 1", r"\bs\b", "max_allowed_packet")


@pytest.mark.parametrize("rows", [5, 11000])
def test_tables_are_emptied(source, mysql_target, lockstep, rows):
    """On a server that takes no prepared statements."""
    mysql_target.admin.sql("SET GLOBAL max_prepared_stmt_count = 0")
    for database in source, mysql_target:
        database.sql("CREATE TABLE t (id int PRIMARY KEY)")
    source.sql("INSERT INTO t VALUES (1)")
    mysql_target.sql("INSERT INTO t VALUES " + ",".join(f"({n})" for n in range(rows)))
    lockstep.catch_up(source, mysql_target, "--if-exists", "truncate")
    assert_same(source, mysql_target)
    source.sql("TRUNCATE t; INSERT INTO t VALUES (2)")
    lockstep.catch_up()
    assert_same(source, mysql_target)


@pytest.mark.parametrize("infile", [0, 1])
@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_types_that_only_mysql_has(mysql_source, mysql_target, lockstep, infile, key):
    """With the error value of an ENUM, which strict mode refuses, and zero dates."""
    mysql_target.admin.sql(f"SET GLOBAL local_infile = {infile}")
    tables = {
        "a": ("e enum('x','1'), s set('p','q'), d date, t time(2), u bigint unsigned, g geometry",
              "elt(1 + n % 3, 'x', '1', 'bad'), n % 4, elt(1 + n % 2, '0000-00-00', '2024-02-31'),"
              "'-00:00:00.25', 18446744073709551615 - n, point(n, 2)"),
        "b": ("y year, b bit(64), c bit(7), j json, z int zerofill",
              "n % 2 * 1999, 18446744073709551615 - n, n % 128, json_array(n, 'é'), n"),
    }

    def write(first, last, shift):
        for name, (_, values) in tables.items():
            rows = " UNION ALL ".join(f"SELECT {n} id, {n + shift} n" for n in range(first, last))
            mysql_source.sql(f"""SET sql_mode = 'ALLOW_INVALID_DATES';
                DELETE FROM {name} WHERE id BETWEEN {first} AND {last - 1};
                INSERT INTO {name} SELECT id, repeat('x', 3000), {values} FROM ({rows}) s""")

    for name, (columns, _) in tables.items():
        mysql_source.sql(f"CREATE TABLE {name} (id int {key}, filler text, {columns})")
    write(0, 500, 0)
    lockstep.catch_up(mysql_source, mysql_target)
    assert_same(mysql_source, mysql_target)
    for first, last in (0, MANY), (400, 401), (401, 402), (402, 403):
        write(first, last, 1)
        catch_up_in_sets(lockstep, mysql_target, 40)
    assert_same(mysql_source, mysql_target)


def test_preflight_refuses_what_would_change_rows(source, mysql_target, lockstep):
    unfit = {"rounded": ("numeric(5,2)", "decimal(5,1)"), "single": ("float8", "float"),
             "seconds": ("timestamp", "datetime"), "trimmed": ("text", "char(9)"),
             "padded": ("bytea", "binary(9)"), "label": ("text", "enum('a')"),
             "century": ("int", "year"), "fixed": ("float8", "double(9,2)")}
    for side, database in enumerate((source, mysql_target)):
        listed = ", ".join(f"{name} {types[side]}" for name, types in unfit.items())
        database.sql(f"""CREATE TABLE unfit ({listed}); CREATE TABLE fired (id int);
            CREATE TABLE plain (id int) {'ENGINE = MyISAM' * side};
            CREATE TABLE coarse (k varchar(9) {'COLLATE utf8mb4_bin' * side} PRIMARY KEY)""")
    source.sql("CREATE TABLE keyless (id int)")
    keys = "innodb_force_primary_key" if mysql_target.is_mariadb else "sql_require_primary_key"
    mysql_target.admin.sql(f"""CREATE TRIGGER again BEFORE INSERT ON fired FOR EACH ROW SET @n = 1;
        REVOKE DELETE ON mirror.* FROM app; SET GLOBAL read_only = 1, GLOBAL {keys} = 1""")
    assert_mentions(lockstep.fails("sync", source, mysql_target),
                    *(rf"column public.unfit.{name} " for name in unfit), "trigger again",
                    "plain .* MyISAM", "coarse.k .* utf8mb4_bin", "read-only",
                    f"primary key: public.keyless.*{keys}",
                    "GRANT DELETE ON `mirror`.* TO `app`@`%`")
    assert mysql_target.own_tables() == []


def test_a_locked_table_is_not_taken_for_missing(mysql_source, mysql_target, lockstep):
    if not mysql_target.is_mariadb:
        pytest.skip("MySQL lists a table without opening it")
    mysql_source.sql("CREATE TABLE a (id int)")
    mysql_target.sql("CREATE TABLE a (id int); CREATE TABLE z (id int)")
    with ThreadPoolExecutor() as pool, mysql_target.connect() as reader:
        reader.execute("BEGIN; SELECT * FROM z")
        pool.submit(mysql_target.sql, "RENAME TABLE a TO b, z TO y")  # It holds a, and awaits z.
        wait_until(lambda: reader.execute(
            "SELECT 1 FROM information_schema.processlist WHERE state LIKE '%metadata lock'"))
        assert_mentions(lockstep.fails("check", mysql_source, mysql_target), "catalog of mirror")
