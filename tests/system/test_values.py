"""Column types that the user chooses, and values that the target cannot hold."""

import json
import random
import re

import pytest

from across import stored_rows
from product import assert_mentions

LAX = "SET sql_mode = 'ALLOW_INVALID_DATES';"
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"

# By pair: the source's type, the --column-type or None, a value as SQL, and what the target holds.
EXACT = {
    ("source", "pg_target"): [
        ("int2", "boolean", "1", 1), ("boolean", "int4", "true", "1"), ("int8", "text", "-5", "-5"),
        ("text", "int8", "'-9223372036854775808'", "-9223372036854775808"),
        ("text", "bytea", "'é'", "é".encode()), ("bytea", "text", r"'\xc3a9'", "é"),
        ("text", "uuid", f"'{UUID.upper()}'", UUID),
        ("uuid", "bytea", f"'{UUID}'", bytes.fromhex(UUID.replace("-", ""))),
        ("text", "timestamptz", "'2024-02-29T23:30:00.50-01:00'", "2024-03-01 00:30:00.5+00"),
        ("date", "timestamp", "'0044-03-15 BC'", "0044-03-15 00:00:00 BC"),
        ("text", "jsonb", """'{"bb":1e2,"a":[1.50]}'""", '{"a": [1.50], "bb": 100}'),
        ("numeric", "numeric(6,3)", "1.5", "1.500"), ("float4", "numeric", "0.1", "0.1"),
        ("numeric", "float4", "0.1", "0.1"), ("text", "char(3)", "'é'", "é  "),
        ("text", "interval", "'-14 mons 1 day 100:00'", "-1 years -2 mons +1 day 100:00:00"),
        ("text", "inet", "'10.0.0.1'", "10.0.0.1")],
    ("source", "sqlite_target"): [
        ("numeric", "REAL", "1.50", 1.5), ("text", "BLOB", "'a'", b"a"),
        ("text", "INTEGER", "'12'", 12), ("numeric(5,2)", "NUMERIC(5,2)", "1.5", 1.5)],
    ("source", "mysql_target"): [
        ("uuid", "binary(16)", f"'{UUID}'", bytes.fromhex(UUID.replace("-", ""))),
        ("text", "set('a','b')", "'b,a'", "a,b"), ("char(4)", "char(4)", "'ab'", "ab"),
        ("time", None, "'24:00:00'", "24:00:00.000000")],
    ("mysql_source", "pg_target"): [
        ("tinyint(1)", "boolean", "1", 1), ("text", "bytea", "x'610062'", b"a\0b"),
        ("binary(16)", "uuid", f"x'{UUID.replace('-', '')}'", UUID),
        ("time", "time", "'12:00:00'", "12:00:00")],
    ("mysql_source", "mysql_target"): [
        ("date", None, "'0000-00-00'", "0000-00-00"), ("int", "varchar(9)", "5", "5"),
        ("date", "datetime", "'2024-00-15'", "2024-00-15 00:00:00")],
    ("sqlite_source", "pg_target"): [
        ("TEXT", "jsonb", "'[1,2]'", "[1, 2]"), ("", None, "12", "12"),
        ("DATETIME", None, "'2024-02-29T10:00'", "2024-02-29 10:00:00"),
        ("BOOLEAN", None, "'true'", 1), ("INT", "text", "'abc'", "abc")],
    ("sqlite_source", "sqlite_target"): [("INT", None, "'abc'", "abc"), ("INT", "TEXT", "5", "5")],
}
# The same, for values that do not fit; the last is the nearest.
BAD = {
    ("source", "pg_target"): [
        ("int2", "boolean", "7", 1), ("int8", "int2", "-70000", "-32768"),
        ("text", "int4", "'007'", "7"), ("text", "int4", "'abc'", None),
        ("numeric", "numeric(4,1)", "-99.95", "-100.0"),
        ("numeric", "numeric(4,1)", "1e9", "999.9"),
        ("numeric", "int8", "2.5", "3"), ("float8", "float4", "1e300", "3.4028235e+38"),
        ("text", "varchar(2)", "'ééé'", "éé"), ("bytea", "text", r"'\x61ff00'", "a\ufffd\ufffd"),
        ("text", "date", "'2023-02-29'", "2023-02-28"), ("text", "uuid", "'x'", None),
        ("timestamp", "timestamp(1)", "'2024-01-01 0:0:0.26'", "2024-01-01 00:00:00.2"),
        ("json", "jsonb", r"""'["\u0000"]'""", '["\ufffd"]'), ("text", "json", "'{'", None),
        ("interval", "interval(1)", "'1.26 s'", "00:00:01.2"),
        ("json", "jsonb", """'{"a": 1, "a": 2}'""", '{"a": 2}')],
    ("source", "sqlite_target"): [
        ("text", "INTEGER", "'1.5'", 2), ("text", "DATETIME", "'soon'", None)],
    ("source", "mysql_target"): [
        ("float8", None, "'NaN'", None), ("float8", None, "'-Infinity'", "-1.7976931348623157e308"),
        ("numeric(3,1)", None, "'NaN'", None), ("date", None, "'0044-03-15 BC'", "0001-01-01"),
        ("date", None, "'10000-01-01'", "9999-12-31"),
        ("timestamp(0)", None, "'infinity'", "9999-12-31 23:59:59"),
        ("text", "varchar(5) character set latin1", "'€ж'", "€?"),
        ("float8", "double(5,2)", "1.234", "1.23"),
        ("text", "enum('a')", "'b'", None), ("interval", "time", "'1 day'", "24:00:00"),
        ("text", "tinytext", "repeat('é', 200)", "é" * 127), ("int4", "int unsigned", "-1", 0)],
    ("mysql_source", "pg_target"): [
        ("date", None, "'0000-00-00'", "0001-01-01"), ("date", None, "'2024-02-31'", "2024-02-29"),
        ("datetime", None, "'2024-00-15 10:00:00'", "2024-01-15 10:00:00"),
        ("timestamp", None, "0", "0001-01-01 00:00:00+00"), ("text", None, "x'610062'", "a\ufffdb"),
        ("tinyint(1)", "boolean", "7", 1), ("time", "time", "'800:00:00'", "24:00:00")],
    ("mysql_source", "mysql_target"): [("bigint", "tinyint", "300", 127)],
    ("sqlite_source", "pg_target"): [
        ("INT", None, "'abc'", None), ("INT", None, "1.5", "2"), ("DATE", None, "17", None),
        ("TEXT", None, "x'ff'", "\ufffd"), ("TEXT", None, "'a' || char(0)", "a\ufffd")],
    ("sqlite_source", "mysql_target"): [
        ("INT", None, "x'00'", None), ("REAL", None, "9e999", "1.7976931348623157e308")],
}


class Matrix:
    """A table `t` with a column for each case, and the flags that give the columns their types."""

    def __init__(self, request, pair, cases):
        self.source, self.target = map(request.getfixturevalue, pair)
        self.cases = {f"c{n}": case for n, case in enumerate(cases[pair])}
        columns = ", ".join(f"{name} {case[0]} NULL" for name, case in self.cases.items())
        self.source.sql(f"CREATE TABLE t (id int PRIMARY KEY, {columns})")
        self.flags = [f"--column-type=t.{name}={case[1]}"
                      for name, case in self.cases.items() if case[1]]

    def insert(self, key):
        self.source.sql(LAX * (self.source.engine == "mysql") + "INSERT INTO t VALUES "
                        f"({key}, {', '.join(case[2] for case in self.cases.values())})")

    def assert_arrived(self, count):
        def plain(row):
            return [value if value is None or isinstance(value, bytes) else str(value)
                    for value in row]
        assert [plain(row) for row in stored_rows(self.target, "t", list(self.cases))] == \
            count * [plain(case[3] for case in self.cases.values())]


def discards(lockstep):
    return (lockstep.home / "dirrpt/replicat.dsc").read_text().splitlines()


@pytest.mark.parametrize("pair", EXACT, ids="-".join)
def test_values_convert_exactly_by_load_and_by_log(request, lockstep, pair):
    matrix = Matrix(request, pair, EXACT)
    matrix.insert(1)
    lockstep("check", "--data", matrix.source, matrix.target, *matrix.flags)
    lockstep.catch_up(matrix.source, matrix.target, *matrix.flags)
    matrix.insert(2)
    lockstep.catch_up()
    matrix.assert_arrived(2)
    lockstep("verify")
    assert [table["coerced"] for table in lockstep.tables().values()] == [0]


@pytest.mark.parametrize("pair", BAD, ids="-".join)
def test_bad_values_are_found_stop_the_load_and_then_follow_a_rule(request, lockstep, pair):
    matrix = Matrix(request, pair, BAD)
    ends = matrix.source, matrix.target, *matrix.flags
    matrix.insert(41)
    report = lockstep.fails("check", "--data", *ends)
    assert re.findall(r"t\.(c\d+) .*: 1 value would stop the load\s+id = 41: ", report) == \
        list(matrix.cases)
    assert_mentions(lockstep("check", "--data", *ends, "--on-bad-value=nearest").out, "be coerced")
    assert_mentions(lockstep.catch_up(*ends, status=1).err, r"t\.c0 .* cannot hold .*\(id = 41\)",
                    r"--on-bad-value \S*t\.c0=null")

    lockstep.catch_up(*ends, "--on-bad-value", "nearest")
    matrix.insert(42)
    assert_mentions(lockstep.catch_up().out, f"Coerced {2 * len(matrix.cases)} values")
    matrix.assert_arrived(2)
    lockstep("verify")
    lockstep("verify", *ends, status=3)
    assert re.findall(r"\(id = (\d+)\): (c\d+) ", "\n".join(discards(lockstep))) == \
        [(key, name) for key in ("41", "42") for name in matrix.cases]


@pytest.fixture
def counts(source):
    source.sql("""CREATE TABLE t (id int PRIMARY KEY, n int8 NOT NULL DEFAULT 3, m int8 NOT NULL);
                  CREATE VIEW v AS SELECT n FROM t; INSERT INTO t VALUES (1, 1, 1)""")
    return source


def test_apply_stops_just_before_a_bad_value_and_skip_passes_it(lockstep, counts, pg_target):
    lockstep.catch_up(counts, pg_target, "--column-type", "t.n=int2")
    counts.each("INSERT INTO t VALUES (2, 2, 2)", "INSERT INTO t VALUES (3, 3, 3), (4, 70000, 4)",
                "INSERT INTO t VALUES (5, 5, 5)")
    assert_mentions(lockstep.catch_up(status=1).err, r"t\.n .* 70000 .*id = 4", "lockstep skip")
    assert pg_target.column("SELECT id FROM t ORDER BY 1") == [1, 2]
    lockstep("skip")
    lockstep.catch_up()
    assert pg_target.column("SELECT id FROM t ORDER BY 1") == [1, 2, 5]


@pytest.mark.parametrize("by", ["load", "log"])
@pytest.mark.parametrize("ends", [("source", "pg_target"), ("source", "mysql_target"),
                                  ("mysql_source", "mysql_target")], ids="-".join)
def test_a_rule_added_later_makes_just_the_columns_at_risk_nullable(request, lockstep, ends, by):
    source, target = map(request.getfixturevalue, ends)
    source.sql("CREATE TABLE t (id int PRIMARY KEY, n bigint NOT NULL DEFAULT 3, m int NOT NULL)")
    command = source, target, "--column-type", "t.n=smallint"
    if by == "log":
        lockstep.catch_up(*command)
    source.sql("INSERT INTO t VALUES (1, 70000, 1)")
    lockstep.catch_up(*command, status=1)
    lockstep.catch_up(*command, "--on-bad-value", "null")
    source.sql("UPDATE t SET m = 2")
    lockstep.catch_up()
    target.sql("INSERT INTO t (id, m) VALUES (2, 2)")
    assert list(target.sql("SELECT * FROM t ORDER BY 1")) == [(1, None, 2), (2, 3, 2)]
    with pytest.raises(Exception, match="(?i)null"):
        target.sql("UPDATE t SET m = NULL")


def test_a_type_can_change_until_its_table_is_loaded(lockstep, source, any_target):
    source.sql("CREATE TABLE t (id int PRIMARY KEY, n text); INSERT INTO t VALUES (1, '1.5')")
    lockstep.catch_up(source, any_target, "--column-type", "t.n=bigint", status=1)
    if any_target.engine != "sqlite":
        lockstep.catch_up("--column-type", "t.n=double precision")
        assert any_target.column("SELECT n FROM t") == [1.5]
    assert_mentions(lockstep.catch_up("--column-type", "t.n=text", status=1).err, "too late")
    assert "text" not in (lockstep.home / "dirprm/replicat.prm").read_text()


def test_keys_that_a_rule_merges_are_an_error_even_within_a_batch(lockstep, source, pg_target):
    source.sql("CREATE TABLE t (k text PRIMARY KEY, v int); INSERT INTO t VALUES ('abc1', 1)")
    flags = "--column-type=t.k=varchar(3)", "--on-bad-value=nearest"
    assert_mentions(lockstep.fails("copy", source, pg_target, flags[0], "--on-bad-value=null"),
                    "key column cannot be NULL")
    lockstep.catch_up(source, pg_target, *flags, "--if-exists", "replace")
    source.sql("INSERT INTO t VALUES ('abc2', 2); DELETE FROM t WHERE v = 1")
    assert_mentions(lockstep.catch_up(status=1).err, "duplicate key")
    assert_mentions(lockstep.fails("sync", "--on-bad-value", "t.kk=null"), "did you mean")


def test_keyless_rows_are_found_by_their_coerced_values(lockstep, source, pg_target):
    source.sql("CREATE TABLE t (n int8, v int); INSERT INTO t VALUES (70000, 1), (80000, 2)")
    lockstep.catch_up(source, pg_target, "--column-type=t.n=int2", "--on-bad-value=t.*=null")
    source.each("UPDATE t SET v = 3 WHERE v = 1", "DELETE FROM t WHERE v = 2")
    lockstep.catch_up()
    assert pg_target.sql("SELECT * FROM t") == [(None, 3)]
    assert lockstep.tables()["public.t"]["coerced"] == len(discards(lockstep)) == 2


def test_each_coerced_value_is_counted_and_written_once_across_kills(lockstep, counts, pg_target):
    counts.sql("INSERT INTO t SELECT g, 70000, 0 FROM generate_series(2, 20001) g")
    command = counts, pg_target, "--column-type=t.n=int2", "--on-bad-value=nearest"
    sync = lockstep.start("sync", *command, "--max-rate=100k")
    sync.until(lambda: lockstep.tables().get("public.t", {}).get("coerced"))
    sync.kill()
    for first in range(30000, 30300, 100):
        sync = lockstep.follow()
        counts.each(*(f"INSERT INTO t VALUES ({key}, 70000, 0)"
                      for key in range(first, first + 100)))
        sync.kill()
    lockstep.catch_up()
    keys = [int(re.search(r"id = (\d+)", line)[1]) for line in discards(lockstep)]
    assert sorted(keys) == [*range(2, 20002), *range(30000, 30300)]
    assert lockstep.tables()["public.t"]["coerced"] == len(keys)


def test_copy_says_where_coerced_values_are_and_the_closest_rule_wins(lockstep, counts, pg_target):
    counts.sql("INSERT INTO t VALUES (2, 70000, 70000)")
    done = lockstep("copy", counts, pg_target, "--column-type=t.?=int2", "--on-bad-value=t.n=null",
                    "--on-bad-value=nearest")
    assert pg_target.sql("SELECT n, m FROM t WHERE id = 2") == [(None, 32767)]
    assert_mentions(done.out, "Coerced 2 values in public.t: see lockstep-copy.dsc")
    assert_mentions((lockstep.folder / "lockstep-copy.dsc").read_text(), "n 70000 became NULL")


def test_partitions_follow_their_parent_and_ddl_shows_the_type(lockstep, source, pg_target):
    source.sql("""CREATE TABLE p (id int, flag int2 DEFAULT 1) PARTITION BY LIST (id);
                  CREATE TABLE p1 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1, 0)""")
    flag = "--column-type=p.flag=boolean"
    assert_mentions(lockstep("ddl", source, "--dialect=postgres", flag).out, "flag.? TYPE boolean")
    lockstep("copy", source, pg_target, flag)
    pg_target.sql("INSERT INTO p VALUES (2)")
    assert pg_target.column("SELECT flag FROM p1 ORDER BY id") == [False, True]


def test_an_existing_table_of_other_kinds_needs_a_flag_only_where_values_may_not_fit(
        lockstep, source, pg_target):
    source.sql("CREATE TABLE t (a int, b numeric(3,1), c text); INSERT INTO t VALUES (1, 2.5, '3')")
    pg_target.sql("CREATE TABLE t (a text, b numeric(6,3), c int)")
    assert_mentions(lockstep.fails("copy", source, pg_target), r"1 problem.*t\.c.*--column-type")
    lockstep("copy", source, pg_target, "--column-type=t.c=integer")
    assert pg_target.rows("public.t", "abc") == [("1", "2.500", "3")]
    lockstep("verify", source, pg_target)


def test_a_negative_scale_does_not_round_in_silence(lockstep, source, pg_target):
    if pg_target.cluster.version < 15:
        pytest.skip("negative scales came with PostgreSQL 15")
    source.sql("CREATE TABLE t (n numeric(7)); INSERT INTO t VALUES (1200), (1250)")
    pg_target.sql("CREATE TABLE t (n numeric(5,-2))")
    assert_mentions(lockstep.fails("copy", source, pg_target), "cannot hold '1250'.*store '1300'")


def test_cascades_follow_converted_keys_if_both_ends_agree(lockstep, mysql_source, pg_target):
    mysql_source.sql("""
        CREATE TABLE a (id int PRIMARY KEY);
        CREATE TABLE b (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES a (id) ON DELETE CASCADE);
        CREATE TABLE c (id int, FOREIGN KEY (id) REFERENCES b (id) ON DELETE CASCADE);
        """ + "".join(f"INSERT INTO {table} VALUES (1), (2);" for table in "abc"))
    assert_mentions(lockstep.fails("check", mysql_source, pg_target, "--column-type=c.id=text"),
                    r"c\.id cascades from b\.id")
    lockstep.catch_up(mysql_source, pg_target, "--column-type=*.id=text")
    mysql_source.sql("DELETE FROM a WHERE id = 1")
    lockstep.catch_up()
    assert pg_target.column("SELECT id FROM c") == ["2"]


@pytest.mark.parametrize("fixture, kind", [("pg_target", "jsonb"), ("mysql_target", "json")])
def test_verify_knows_how_the_server_prints_json(request, lockstep, source, fixture, kind):
    chance = random.Random(3)

    def text():
        return "".join(chance.choices('ab"\\/\n\x01\x7fé😀', k=chance.randrange(4)))

    def document(depth):
        return chance.choice([
            text, lambda: chance.choice([None, True, 0.0, 2 ** 64 - 1, -2 ** 63]),
            lambda: float(f"{chance.randint(-999, 999)}e{chance.randint(-18, 18)}"),
            lambda: [document(depth + 1) for _ in range(3 - depth)],
            lambda: {text(): document(depth + 1) for _ in range(4 - depth)},
        ][:5 - 2 * (depth > 2)])()

    target = request.getfixturevalue(fixture)
    documents = [json.dumps(document(0), indent=n % 2 or None) for n in range(300)]
    source.sql("CREATE TABLE t (j text, id int8 PRIMARY KEY)")
    source.sql("INSERT INTO t SELECT * FROM unnest(%s::text[]) WITH ORDINALITY", documents)
    lockstep("copy", source, target, f"--column-type=t.j={kind}")
    lockstep("verify", source, target)


@pytest.mark.parametrize("flag, status, message", [
    ("--column-type=t.n", 2, "=TYPE is missing"), ("--column-type=n=text", 2, "table is missing"),
    ("--on-bad-value=t.n=zero", 2, "stop, null or nearest"), ("--on-bad-value=t.n", 2, "=RULE"),
    ("--column-type=t.nn=text", 1, "did you mean"), ("--column-type=t.n=date", 1, "cannot be conv"),
    ("--column-type=t.n=int; DROP TABLE t", 1, "not a PostgreSQL type")])
def test_a_wrong_flag_changes_nothing(lockstep, counts, pg_target, flag, status, message):
    assert_mentions(lockstep("copy", counts, pg_target, flag, status=status).err, message)
    assert not pg_target.tables()
