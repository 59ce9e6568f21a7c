"""Values come out of the binlog as they come out of a SELECT."""

import random
import struct

import pytest

from product import assert_mentions
from test_mysql_log import only_on, stop_message

POINT = bytes.fromhex("000000000101000000000000000000f03f0000000000000040")
BIG = "9" * 35 + "." + "9" * 30


def texts(*values):
    return [(f"'{value}'", value) for value in values]


def numbers(*values):
    return [(repr(value), value) for value in values]


# By type: what is written, and what a SQLite target must then hold.
COMMON = {
    "year": numbers(0, 1901, 2155), "tinyint(1)": numbers(-128, 7),
    "tinyint unsigned": numbers(255), "smallint": numbers(-32768), "int": numbers(-1),
    "mediumint": numbers(-8388608, 8388607), "mediumint unsigned": numbers(16777215),
    "int unsigned": numbers(4294967295), "bigint": numbers(-2**63, 9007199254740993),
    "bigint unsigned": texts("0", "18446744073709551615"),
    "bit(1)": numbers(1), "bit(9)": numbers(257), "bit(63)": numbers(2**63 - 1),
    "bit(64)": [("18446744073709551615", "18446744073709551615")],
    "float": [("7.654321", 7.654321193695068)], "double": numbers(1e-30, -0.1, 5e-324),
    "decimal(65,30)": texts(BIG, "-" + BIG, "0." + "0" * 29 + "1"),
    "decimal(9,9)": texts("-0.123456789"), "decimal(10,0)": texts("0", "-1000000000"),
    "decimal(5,2) zerofill": texts("1.50"), "decimal(20,11)": texts("-0.00000000001"),
    "date": texts("0000-00-00", "2024-00-15", "9999-12-31"),
    "datetime": texts("0000-00-00 00:00:00", "2025-03-30 02:30:00"),
    "datetime(1)": texts("1000-01-01 00:00:00.5"), "datetime(4)": texts("2024-02-29 23:59:59.01"),
    "datetime(6)": texts("9999-12-31 23:59:59.999999", "2020-01-01 00:00:10"),
    "timestamp(3) NULL": [("'0000-00-00'", "0000-00-00 00:00:00"),
                          ("'1970-01-01 02:00:01.12'", "1970-01-01 00:00:01.12"),
                          ("'2038-01-19 05:14:07'", "2038-01-19 03:14:07")],
    **{f"time({digits})": texts("00:00:00", "-838:59:59", "800:00:00", *(
        [f"-00:00:00.{'1' * digits}", "-12:00:01.5", f"01:02:03.{'0' * (digits - 1)}1"]
        if digits else [])) for digits in range(7)},
    "char(5)": [("'a  '", "a"), ("''", "")], "char(255)": texts("😀" * 255),
    "char(3) CHARSET utf16": [("'😀 '", "😀")],
    "varchar(9)": [("'a '", "a "), ("CONCAT('a', CHAR(0), 'b')", "a\0b"), *texts("", "null")],
    "varchar(9) CHARSET latin1": [("'é€'", "é€"), ("x'81'", "\x81")],
    "varchar(300)": texts("é" * 300), "tinytext": texts("t"), "mediumtext": texts("m" * 70000),
    "binary(4)": [("x'AB000000'", b"\xab\0\0\0"), ("x'20'", b" \0\0\0"), ("x''", b"\0" * 4)],
    "varbinary(4)": [("x'00ff00'", b"\0\xff\0")], "longblob": [("x''", b"")],
    "enum('red','é,''x') CHARSET latin1": [("'red'", "red"), ("2", "é,'x"), ("'bad'", "")],
    "set('why?','😀')": [("3", "why?,😀")],
    "enum(%s)" % ",".join(f"'e{n}'" for n in range(300)): texts("e299"),
    "set(%s)" % ",".join(f"'s{n}'" for n in range(64)): texts("", "s0,s2,s63"),
    "geometry": [("ST_GeomFromText('POINT(1 2)')", POINT)],
}
MARIADB = {
    "json": texts('{"b":1,  "a":2}'), "inet4": texts("10.0.0.0", "0.0.0.0"),
    "uuid": texts("123e4567-e89b-12d3-a456-426655440000", "01890a5d-ac96-774b-bcce-b302099a8057",
                  "00000000-0000-0000-0000-000000000000"),
    "inet6": texts("::", "::1", "1::", "::ffff:1.2.3.4", "::1.2.3.4", "1:2:3::5:6:7:8",
                   "1:0:3::6:7:8", "2001:db8:a:bb:ccc:dddd:e:f"),
    "text COMPRESSED CHARSET latin1": texts("", "é", "é" * 5000),
    "varchar(255) COMPRESSED CHARSET latin1": texts("a" * 255, "b"),
    "varchar(254) COMPRESSED CHARSET latin1": texts("a" * 254),
}
MYSQL = {"json": [("JSON_OBJECT('d', 0.5, 'f', 1e0, 't', TIME'00:00:00')",
                   '{"d": 0.5, "f": 1.0, "t": "00:00:00.000000"}')]}


def test_edge_values_by_load_and_by_log(mysql_source, sqlite_target, lockstep):
    cases = {**COMMON, **(MARIADB if mysql_source.is_mariadb else MYSQL)}
    if not mysql_source.is_mariadb and mysql_source.cluster.version >= (9,):
        cases["vector(2)"] = [("STRING_TO_VECTOR('[1, 2]')", struct.pack("<2f", 1, 2))]
    rows = [[values[row] if row < len(values) else ("NULL", None) for values in cases.values()]
            for row in range(max(map(len, cases.values())))]

    def insert(first):
        listed = ",".join(f"({number}, {', '.join(written for written, _ in row)})"
                          for number, row in enumerate(rows, first))
        mysql_source.sql(f"SET sql_mode = '', time_zone = '+02:00'; INSERT INTO t VALUES {listed}")
    mysql_source.sql("CREATE TABLE t (id int PRIMARY KEY, %s)" % ", ".join(
        f"c{number} {kind}" for number, kind in enumerate(cases)))
    insert(0)
    lockstep.catch_up(mysql_source, sqlite_target)
    insert(len(rows))
    lockstep.catch_up()
    for number, (kind, values) in enumerate(cases.items()):
        found = sqlite_target.column(f"SELECT c{number} FROM t WHERE c{number} NOTNULL ORDER BY id")
        assert found == [held for _, held in values] * 2, kind


def test_padded_binary_keys_find_their_rows(mysql_source, sqlite_target, lockstep):
    mysql_source.sql("CREATE TABLE t (id binary(4) PRIMARY KEY); INSERT INTO t VALUES (x'AB')")
    lockstep.catch_up(mysql_source, sqlite_target)
    mysql_source.sql("DELETE FROM t")
    lockstep.catch_up()
    assert sqlite_target.count("t") == 0


def test_every_character_set(mysql_source, sqlite_target, lockstep):
    names = [name for name in mysql_source.column("SHOW CHARACTER SET") if name != "binary"]
    mysql_source.sql("CREATE TABLE t (id int PRIMARY KEY, %s)" % ", ".join(
        f"`{name}` mediumtext CHARSET {name}" for name in names))
    lockstep.catch_up(mysql_source, sqlite_target)
    everything = "".join(map(chr, [*range(0xd800), *range(0xe000, 0x10100), 0x10ffff]))
    mysql_source.sql("SET sql_mode = '', @all = %s; INSERT INTO t VALUES (1, " + ", ".join(
        f"CONVERT(@all USING {name})" for name in names) + ")", everything)
    lockstep.catch_up()
    for name in names:
        query = f"SELECT `{name}` FROM t"
        assert sqlite_target.value(query).encode() == mysql_source.value(query).encode(), name


def test_a_byte_that_is_no_character_stops(mysql_source, sqlite_target, lockstep):
    mysql_source.sql("CREATE TABLE t (id int PRIMARY KEY, s text CHARSET cp1250)")
    lockstep.catch_up(mysql_source, sqlite_target)
    mysql_source.sql("INSERT INTO t VALUES (1, x'81')")
    assert_mentions(stop_message(lockstep), "column s of table t", "cp1250")


@pytest.fixture
def documents(mysql_source, sqlite_target, lockstep):
    only_on(mysql_source, "mysql")
    mysql_source.sql("CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, k json, j json, n int)")
    lockstep.catch_up(mysql_source, sqlite_target)
    return mysql_source.admin


def assert_printed_alike(source, target):
    query = "SELECT k, j, n FROM t ORDER BY id"
    for found, printed in zip(target.sql(query), source.sql(query), strict=True):
        assert found == printed


def test_binary_json_is_printed_as_the_server_does(documents, sqlite_target, lockstep):
    chance = random.Random(1)
    doubles = [*(2.0 ** n for n in range(-1074, 1024)), 0.0, -0.0,
               *(m * 10.0 ** n for n in range(-20, 24) for m in (1, -1.5, -1.2345678901234567)),
               *(struct.unpack("d", struct.pack("Q", chance.getrandbits(62)))[0]
                 for _ in range(500))]
    integers = [sign * 2 ** n + step for n in (0, 15, 16, 31, 32, 63) for sign in (1, -1)
                for step in (-1, 0)]
    mixed = str(integers)[1:-1] + ', true, false, null, {}, [], {"bb": 1, "c": [2], "": 3}'
    values = [
        *(f"JSON_ARRAY({number:.17e})" for number in doubles), f"'[{mixed}]'",
        f"""'{{"large": [{mixed}, "{"x" * 70000}"]}}'""", "'18446744073709551615'", "'\"\"'",
        f"JSON_OBJECT('\"\\n', CONVERT(x'{bytes(range(128)).hex()}' USING utf8mb4), 'é', '😀')",
        "JSON_ARRAY(-0.50, 100, 12345678901234567890123.000, DATE'2024-02-29', TIME'-838:00:01.5',"
        " TIMESTAMP'2024-02-29 01:02:03', x'00ff', b'101', CAST(REPEAT('a', 200) AS BINARY))",
        f"'{'[' * 99}{']' * 99}'"]
    documents.sql("INSERT INTO t(j) VALUES " + ",".join(f"({value})" for value in values))
    lockstep.catch_up()
    assert_printed_alike(documents, sqlite_target)


def test_partial_json_updates(documents, sqlite_target, lockstep):
    edits = [
        "JSON_SET(j, '$.a', 2)", "JSON_SET(j, '$.new', JSON_ARRAY(1), '$.new[5]', 2.5, '$.B', 0)",
        "JSON_REMOVE(j, '$.list[1]', '$.a')", "JSON_REPLACE(j, '$.list[last]', 'z')",
        "JSON_SET(j, '$.list[last-1]', 'y', '$.list[2].x', NULL)", "JSON_SET(j, '$.a[0]', 5)",
        r"""JSON_SET(j, '$."a b\\"\\u0001é"', 1, '$.é', 2)""", "JSON_REMOVE(j, '$.nothing')",
        "JSON_SET(j, '$[0].pad', 'short')", "JSON_REMOVE(j, '$.list[last]', '$.list[0]')"]
    document = '{"a": 1, "list": [1, 2, {"x": "y"}, "last"], "pad": "%s"}' % ("p" * 300)
    documents.each(
        "INSERT INTO t(k, j) VALUES " + ",".join([f"('[]', '{document}')"] * len(edits)),
        "SET binlog_row_value_options = PARTIAL_JSON",
        *(f"UPDATE t SET j = {edit}, n = 5 WHERE id = {n}" for n, edit in enumerate(edits, 1)))
    file, _, _ = documents.sql("SHOW BINARY LOGS")[-1]
    assert "Update_rows_partial" in str(documents.sql(f"SHOW BINLOG EVENTS IN '{file}'"))
    lockstep.catch_up()
    assert_printed_alike(documents, sqlite_target)
    documents.each("SET binlog_row_value_options = PARTIAL_JSON, binlog_row_image = MINIMAL",
                   "UPDATE t SET j = JSON_SET(j, '$.a', 3) WHERE id = 1")
    assert_mentions(stop_message(lockstep), "column j of table t", "binlog_row_image = FULL")
