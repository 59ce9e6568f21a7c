"""One type matrix and one workload, from every engine to every engine."""

import struct
from collections import namedtuple

import pytest

from across import document, moment, number, stored_rows
from databases import assert_same
from portable import Shop, auditing
from workloads import let_grow

# A column's type on each source (None: it has none), how a target's value is read, and the values.
# A value is written as it stands, and must be read back as it stands.
Type = namedtuple("Type", "postgres mysql sqlite read values")


def same(value):
    return value


def single(value):
    """A 4-byte float, be it in a column of 4 bytes or of 8."""
    return struct.unpack("f", struct.pack("f", float(value)))[0]


def unpadded(value):
    return value.rstrip(" ")


TEXTS = ["", " ", "null", "NULL", r"\N", r"\.", "tab\t, line\n, return\r, \x1a", "'\"`\\%_?$1",
         "é€ß 日本語 🦀", "trailing  ", "007", "1e3"]
UUIDS = ["00000000-0000-0000-0000-000000000000", "123e4567-e89b-12d3-a456-426614174000"]
MATRIX = {
    "flag": Type("boolean", "boolean", "boolean", number, ["0", "1"]),
    "tiny": Type(None, "tinyint(1)", None, number, ["-128", "7", "127"]),
    "small": Type("smallint", "smallint", "smallint", number, ["-32768", "0", "32767"]),
    "medium": Type(None, "mediumint", None, number, ["-8388608", "-1", "8388607"]),
    "plain": Type("integer", "int", "int", number, ["-2147483648", "2147483647"]),
    "big": Type("bigint", "bigint", "int", number,
                ["-9223372036854775808", "9007199254740993", "9223372036854775807"]),
    "yr": Type(None, "year", None, number, ["1901", "2155"]),
    "utiny": Type(None, "tinyint unsigned", None, number, ["0", "255"]),
    "usmall": Type(None, "smallint unsigned", None, number, ["65535"]),
    "umedium": Type(None, "mediumint unsigned", None, number, ["16777215"]),
    "uplain": Type("bigint", "int unsigned", "int", number, ["4294967295"]),
    "ubig": Type("numeric(20)", "bigint unsigned", None, number,
                 ["9223372036854775808", "18446744073709551615"]),
    "price": Type("numeric(10,2)", "decimal(10,2)", "decimal(10,2)", number,
                  ["-99999999.99", "-0.01", "0", "1.9", "100"]),
    "wide": Type("numeric(65,30)", "decimal(65,30)", None, number,
                 ["9" * 35 + "." + "9" * 30, "-0." + "0" * 29 + "1", "12345678901234567890.12"]),
    "free": Type("numeric", None, "numeric", number, ["-0.000001", "123456789.125", "5000000000"]),
    "single": Type("real", "float", None, single,
                   [7.654321193695068, -3.4028234663852886e38, 1.1754943508222875e-38, 16777216.0]),
    "twice": Type("double precision", "double", "real", float,
                  [0.30000000000000004, 1e-30, -1.7976931348623157e308, 5e-324, 1e15, 0.0]),
    "fixed": Type("char(5)", "char(5)", "char(5)", unpadded, ["", "ab", " a", "🦀🦀🦀🦀🦀"]),
    "short": Type("varchar(40)", "varchar(40)", "varchar(40)", same, [*TEXTS, "🦀" * 40]),
    "essay": Type("text", "longtext", "text", same, [*TEXTS, "long é" * 20000]),
    "latin": Type(None, "varchar(9) CHARSET latin1", None, same, ["é€", "\x81ÿ"]),
    "bytes": Type("bytea", "longblob", "blob", same,
                  [b"", b"\0", bytes(range(256)), b"\\N", b"\\x41", b"\xff\0" * 40000]),
    "padded": Type(None, "binary(4)", None, same, [b"\xab\0\0\0", b"\0\0\0\0", b"a   "]),
    "day": Type("date", "date", "date", moment,
                ["0001-01-01", "1582-10-10", "1969-12-31", "2024-02-29", "9999-12-31"]),
    "clock": Type("time", "time(6)", "time", moment, ["00:00:00", "12:00:00.5", "23:59:59.999999"]),
    "span": Type(None, "time(2)", None, moment, ["-00:00:00.25", "800:00:00", "-838:59:59"]),
    "wall": Type("timestamp", "datetime(6)", "datetime", moment,
                 ["1000-01-01 00:00:00", "1969-12-31 23:59:59.000001", "2025-03-30 02:30:00",
                  "9999-12-31 23:59:59.999999"]),
    "instant": Type("timestamptz", "timestamp(3) NULL", None, moment,
                    ["1970-01-01 00:00:01", "2025-10-26 00:30:00.25", "2038-01-19 03:14:07.999"]),
    "distant": Type("timestamptz", None, None, moment,
                    ["1900-01-01 00:00:00", "2500-01-01 00:00:00.000001"]),
    "doc": Type("jsonb", "json", "json", document,
                ['{"a": [0.5, 9007199254740993, null, true], "b": {"é": "\\"\\n"}}', "[]", "null",
                 '"text"']),
    "mood": Type("mood", "enum('sad', 'it''s ok', '2')", None, same, ["sad", "it's ok", "2"]),
    "options": Type(None, "set('a', 'b', 'c')", None, same, ["", "a,c"]),
    "token": Type("uuid", "char(36)", "uuid", same, UUIDS),
    "address": Type("inet", None, None, same, ["192.0.2.1/24", "2001:db8::1"]),
    "list": Type("int[]", None, None, same, ["{}", "[0:1]={7,NULL}", "{{1,2},{3,4}}"]),
    "period": Type("interval", None, None, same, ["1 year 2 mons -3 days +04:05:06.5"]),
}
KEY = "big", "price", "short", "wall", "day", "token"


class Matrix:
    """The matrix as three tables: by number, with no key, and with a key of several types."""

    def __init__(self, source):
        self.source = source
        self.types = {name: kind for name, kind in MATRIX.items() if getattr(kind, source.engine)}
        self.height = max(len(kind.values) for kind in self.types.values()) + 1
        self.mark = "?" if source.engine == "sqlite" else "%s"
        if source.engine == "postgres":
            source.sql("CREATE TYPE mood AS ENUM ('sad', 'it''s ok', '2')")
        columns = ", ".join(f"{name} {getattr(kind, source.engine)}"
                            for name, kind in self.types.items())
        key = ", ".join(f"{name} {getattr(MATRIX[name], source.engine)} NOT NULL" for name in KEY)
        source.each(f"CREATE TABLE numbered (id int PRIMARY KEY, {columns})",
                    f"CREATE TABLE keyless (id int, {columns})",
                    f"CREATE TABLE keyed (id int, {key}, PRIMARY KEY ({', '.join(KEY)}))")

    def row(self, table, n):
        """Row `n`, by column. Where a type's values run out they are NULL, or repeat in a key."""
        if table == "keyed":
            return {name: MATRIX[name].values[n % len(MATRIX[name].values)] for name in KEY}
        return {name: kind.values[n] if n < len(kind.values) else None
                for name, kind in self.types.items()}

    def write(self, table, first, rows, update=False):
        with self.source.connect() as session:
            for n in rows:
                row = self.row(table, n)
                session.execute(
                    f"UPDATE {table} SET {', '.join(f'{name} = {self.mark}' for name in row)} "
                    f"WHERE id = {first + n}" if update else
                    f"INSERT INTO {table} VALUES ({first + n}{f', {self.mark}' * len(row)})",
                    list(row.values()))

    def assert_holds(self, target, table, ids):
        """Row n has the id n, 100 + n, or the like."""
        names = list(self.row(table, 0))
        rows = {int(row[0]): row[1:] for row in stored_rows(target, table, ["id", *names])}
        assert sorted(rows) == sorted(ids) and target.count(table) == len(ids)
        wrong = []
        for id, row in rows.items():
            for (name, wanted), found in zip(self.row(table, id % 100).items(), row):
                read = MATRIX[name].read
                if (None if found is None else read(found)) != (
                        document(wanted) if wanted and read is document else wanted):
                    wrong.append(f"{table}.{name} of {id} is {found!r:.80}, not {wanted!r:.80}")
        assert not wrong, "\n".join(wrong)


def test_edge_values_arrive_the_same_by_load_and_by_log(lockstep, any_source, any_target):
    matrix = Matrix(any_source)
    rows = range(matrix.height)
    for table in "numbered", "keyless":
        matrix.write(table, 0, rows)
    matrix.write("keyed", 0, rows[::2])
    lockstep.catch_up(any_source, any_target)
    lockstep.catch_up()  # with nothing new in the log

    for table in "numbered", "keyless":
        matrix.write(table, 100, rows)
        any_source.sql(f"INSERT INTO {table} (id) SELECT id + 200 FROM {table} WHERE id < 100")
    matrix.write("keyed", 0, rows[1::2])
    lockstep.catch_up()
    for table in "numbered", "keyless":
        matrix.write(table, 200, rows, update=True)
    lockstep.catch_up()
    for table in "numbered", "keyless":
        matrix.assert_holds(any_target, table, [first + n for first in (0, 100, 200) for n in rows])
    matrix.assert_holds(any_target, "keyed", rows)
    assert lockstep("verify", "--json").json["equal"]

    # The values of the log must find the rows of the load.
    any_source.each("UPDATE keyless SET id = id + 300 WHERE id < 100",
                    "DELETE FROM keyless WHERE id < 300", "UPDATE keyed SET id = id + 100",
                    "DELETE FROM keyed WHERE id < 104")
    lockstep.catch_up()
    matrix.assert_holds(any_target, "keyless", [300 + n for n in rows])
    matrix.assert_holds(any_target, "keyed", [100 + n for n in rows[4:]])

    any_target.each("UPDATE numbered SET twice = 0.3 WHERE id = 0",
                    "UPDATE numbered SET short = 'trailing' WHERE id = 109",
                    "UPDATE numbered SET essay = NULL WHERE id = 200")
    report = lockstep("verify", "--json", status=3).json
    assert sorted(table["different"] for table in report["tables"]) == [0, 0, 3]


def test_a_busy_application_is_loaded_and_followed(lockstep, any_source, any_target):
    shop = Shop(any_source)
    with shop.writing():
        let_grow(any_source, "ledger", 5)
        sync = lockstep.follow(any_source, any_target)
        with auditing(any_target):
            let_grow(any_target, "ledger", 20)
    sync.stop()
    shop.write(150)  # A backlog is applied in batches.
    lockstep.catch_up()
    assert_same(any_source, any_target)
    assert lockstep("verify", "--json").json["equal"]
    lockstep("teardown", "--yes")
    assert any_source.own_tables() == any_target.own_tables() == []
    assert_same(any_source, any_target)


@pytest.mark.parametrize("engine", ["pg_target", "mysql_target", "sqlite_target"])
def test_rows_that_are_written_anew_lose_nothing(lockstep, mysql_source, engine, request):
    """Updates of a wide table, and those that move unique values, become deletes and inserts."""
    source, target = mysql_source, request.getfixturevalue(engine)
    if engine == "pg_target":
        target.allow_replica_role()
    wide = ", ".join(f"c{n} int DEFAULT {n}" for n in range(100))
    for table, columns in ("wide", wide), ("queue", "c1 int, UNIQUE (place)"):
        source.each(f"CREATE TABLE {table} (id int PRIMARY KEY, place int, body text, {columns})",
                    f"INSERT INTO {table} (id, place, body) VALUES " + ", ".join(
                        f"({n}, {n}, repeat('{n % 10}', {9000 if n > 290 else 9}))"
                        for n in range(300)))
    lockstep.catch_up(source, target)
    source.each("UPDATE wide SET c1 = id", "UPDATE queue SET c1 = id",
                "UPDATE queue SET place = -1 WHERE id = 9",
                "UPDATE queue SET place = place + 1 WHERE id < 9 ORDER BY id DESC",
                "UPDATE queue SET place = 0 WHERE id = 9")
    lockstep.catch_up()
    assert_same(source, target)
