"""Every type arrives exactly, by the load and by the log."""

import math

import pytest

from databases import PostgresDatabase, assert_same
from product import assert_mentions

USER_TYPES = """
    CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree;
    CREATE TYPE mood AS ENUM ('sad', 'it''s ok'); CREATE TYPE pair AS (n int, s text);
    CREATE TYPE span AS RANGE (subtype = float8);
    CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE DOMAIN small AS positive;
    CREATE DOMAIN flag AS boolean; CREATE DOMAIN tags AS text[];"""

# The type, a value as PostgreSQL prints it, and what SQLite holds if that is not the same text.
VALUES = [
    ("boolean", "t", 1), ("boolean", "f", 0),
    ("smallint", "-32768", -32768), ("integer", "2147483647", 2147483647),
    ("bigint", "9007199254740993", 9007199254740993),
    ("bigint", "-9223372036854775808", -9223372036854775808),
    ("real", "0.1", 0.10000000149011612), ("real", "3.4028235e+38", 3.4028234663852886e+38),
    ("real", "NaN"), ("float8", "NaN"), ("float8", "-Infinity", -math.inf),
    ("float8", "0.30000000000000004", 0.30000000000000004), ("float8", "1e-30", 1e-30),
    ("float8", "5e-324", 5e-324), ("float8", "1.7976931348623157e+308", 1.7976931348623157e+308),
    ("float8", "3", 3.0),
    ("numeric", "12345678901234567890.12"), ("numeric", "1" + "0" * 100), ("numeric", "NaN"),
    ("numeric", "-Infinity"), ("numeric", "-0.000000000000000000000000000001"),
    ("numeric(8,3)", "1.500"), ("numeric", "0.00"), ("money", "-$1,234.56"),
    ("text", ""), ("text", "null"), ("text", "NULL"), ("text", r"\N"), ("text", "\\."),
    ("text", "tab\t line\n\\.\n return\r 'single' \"double\" \\ {,} \x01"), ("text", "007"),
    ("text", "é € 漢 😀"), ("varchar(5)", "ab  "), ("char(5)", "ab   "), ('"char"', "x"),
    ("name", "a name"),
    ("bytea", r"\x", b""), ("bytea", r"\x00ff5c0a00", b"\0\xff\\\n\0"),
    ("date", "2024-02-01"), ("date", "0044-03-15 BC"), ("date", "infinity"),
    ("date", "5874897-12-31"), ("time", "24:00:00"), ("time", "01:02:03.000004"),
    ("timetz", "01:02:03+05:45"), ("timestamp", "2025-03-30 02:30:00"),
    ("timestamp", "1999-12-31 23:59:59.999999"), ("timestamp", "-infinity"),
    ("timestamp", "0044-03-15 12:00:00 BC"), ("timestamp", "294276-12-31 23:59:59"),
    ("timestamptz", "2025-10-26 00:30:00.5+00", "2025-10-26 00:30:00.5"),
    ("timestamptz", "0044-03-15 12:00:00+00 BC", "0044-03-15 12:00:00 BC"),
    ("timestamptz", "infinity"),
    ("interval", "-1 years -2 mons +3 days -04:05:06.7"), ("interval", "-00:00:00.25"),
    ("interval", "800:00:00"), ("interval", "-1 days -02:00:00"),
    ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("json", r'{"b":1,  "b":"\u0000"}'), ("json", "null"), ("jsonb", '{"a": [1.50, null]}'),
    ("jsonpath", '$."a"[*]'), ("xml", "<a>b &amp; c</a>"), ("xml", "text <b/>"),
    ("bit(4)", "0101"), ("varbit", ""), ("varbit", "001"),
    ("inet", "10.0.0.1"), ("cidr", "2001:db8::/32"), ("macaddr", "08:00:2b:01:02:03"),
    ("macaddr8", "08:00:2b:01:02:03:04:05"),
    ("point", "(0.1,0.30000000000000004)"), ("line", "{1,-1,0}"), ("lseg", "[(0,0),(1,1)]"),
    ("box", "(2,2),(0,0)"), ("path", "[(0,0),(1,1)]"), ("polygon", "((0,0),(1,1),(1,0))"),
    ("circle", "<(1,1),2>"), ("box[]", "{(2,2),(0,0);(3,3),(1,1)}"),
    ("tsvector", "'a':1A 'it''s':2"), ("tsquery", "'a' & !'b'"),
    ("pg_lsn", "16/B374D848"), ("tid", "(4,2)"), ("xid8", "18446744073709551615"),
    ("pg_snapshot", "10:20:14"), ("regtype", "integer"), ("aclitem", "app=r/app"),
    ("int[]", "[0:1]={7,NULL}"), ("int[]", "{{1,2},{3,4}}"), ("int[]", "{}"),
    ("text[]", r'{"",NULL,"NULL","a,b","\\\""}'), ("bytea[]", r'{"\\x00"}'),
    ("timestamptz[]", '{"2024-02-01 00:00:00+00"}'),
    ("int4range", "empty"), ("numrange", "(,1.50]"), ("daterange", "[2024-02-01,2024-03-02)"),
    ("int8multirange", "{[1,3),[5,7)}"), ("span", "[0.1,0.2]"),
    ("mood", "it's ok"), ("mood[]", "{sad,\"it's ok\"}"), ("pair", '(1,"a b")'), ("pair", "(,)"),
    ("pair[]", '{"(1,x)",NULL}'), ("small", "5", 5), ("flag", "t", 1), ("tags", "{a,b}"),
    ("positive[]", "{1,2}"),
    ("hstore", '"a"=>NULL, "b"=>"c"'), ("citext", "MiXed"), ("ltree", "a.b.c"),
]
COLUMNS = [f"c{n}" for n in range(len(VALUES))]
LITERALS = ", ".join(f"$v${text}$v$" for _, text, *_ in VALUES)
HOSTILE_SETTINGS = [
    "DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard", "TimeZone = 'Asia/Kathmandu'",
    "extra_float_digits = -3", "bytea_output = escape", "client_encoding = LATIN1",
    "search_path = nowhere", "standard_conforming_strings = off", "array_nulls = off",
    "xmloption = document", "default_transaction_isolation = serializable"]


def expected_row(target):
    return [value[-1] if target.engine == "sqlite" else value[1] for value in VALUES]


@pytest.mark.parametrize("key, flags, settings", [
    ("PRIMARY KEY", [], []), ("PRIMARY KEY", ["--ordered"], HOSTILE_SETTINGS),
    ("PRIMARY KEY", [], HOSTILE_SETTINGS), ("", [], HOSTILE_SETTINGS),
], ids=["batches", "ordered-odd_settings", "batches-odd_settings", "keyless-odd_settings"])
def test_no_value_is_altered(lockstep, source, target, key, flags, settings):
    definitions = ", ".join(f"{name} {value[0]}" for name, value in zip(COLUMNS, VALUES))
    source.each(USER_TYPES, f"CREATE TABLE t (id int {key}, {definitions})",
                f"INSERT INTO t SELECT g, {LITERALS} FROM generate_series(1, 40) g",
                "INSERT INTO t SELECT generate_series(41, 60)")
    for database in source, target:
        if database.engine == "postgres":
            database.each(*(f"ALTER DATABASE {database.name} SET {s}" for s in settings))
    lockstep.catch_up(source, target, *flags)
    source.each(f"INSERT INTO t SELECT g, {LITERALS} FROM generate_series(61, 80) g",
                f"UPDATE t SET ({', '.join(COLUMNS)}) = ({LITERALS}) WHERE id BETWEEN 41 AND 60",
                f"UPDATE t SET {' = NULL, '.join(COLUMNS)} = NULL WHERE id BETWEEN 21 AND 30",
                "DELETE FROM t WHERE id BETWEEN 31 AND 40")
    lockstep.catch_up(*flags)

    rows = {int(number): row for number, *row in target.rows("public.t", ["id", *COLUMNS])}
    assert sorted(rows) == [*range(1, 31), *range(41, 81)]
    for number, row in rows.items():
        expected = [None] * len(VALUES) if 21 <= number <= 30 else expected_row(target)
        assert [(number, value[0], wanted, found)
                for value, wanted, found in zip(VALUES, expected, row)
                if repr(wanted) != repr(found)] == []
    assert lockstep("verify", "--json").json["equal"] is True


KEYS = {
    "bigint": ["9007199254740992", "9007199254740993"], "real": ["0.1", "NaN"],
    "numeric": ["1e30", "1.50"], "char(3)": ["a", "A"], "bytea": [r"\x00", r"\x0000"],
    "boolean": ["t", "f"], "timestamptz": ["2024-02-01 12:00+02", "infinity"],
    "interval": ["1 day", "1 mon"], "int[]": ["{1,2}", "{{1},{2}}"], "jsonb": ["{}", "[1]"],
    "mood": ["sad", "it's ok"], "pair": ["(1,a)", "(1,b)"], "citext": ["Ann", "Bob"],
    "ltree": ["a.b", "a"], "small": ["1", "2"], "bit(2)": ["01", "00"],
}


@pytest.mark.parametrize("flags", [[], ["--ordered"]], ids=["batches", "ordered"])
def test_no_type_of_key_misses_its_row(lockstep, source, target, flags):
    source.each(USER_TYPES, *(f"""CREATE TABLE t{n} (id {kind} PRIMARY KEY, v int);
                                  INSERT INTO t{n} VALUES ($${a}$$, 1), ($${b}$$, 2)"""
                              for n, (kind, (a, b)) in enumerate(KEYS.items())))
    lockstep.catch_up(source, target)
    source.each(*(f"UPDATE t{n} SET v = v + 2; DELETE FROM t{n} WHERE v = 3"
                  for n in range(len(KEYS))))
    lockstep.catch_up(*flags)
    assert_same(source, target)


def test_a_latin1_source_is_not_garbled(lockstep, source, target):
    latin = PostgresDatabase.create(source.cluster, "latin", "ENCODING LATIN1 TEMPLATE template0")
    latin.sql("CREATE TABLE café (é text PRIMARY KEY); INSERT INTO café VALUES ('ÿ loaded')")
    lockstep.catch_up(latin, target)
    latin.sql("INSERT INTO café VALUES ('ß logged')")
    lockstep.catch_up()
    assert sorted(target.column("SELECT é FROM café")) == ["ß logged", "ÿ loaded"]


@pytest.mark.parametrize("by", ["load", "log"])
@pytest.mark.parametrize("fixture, wide, narrow, value", [
    ("pg_target", "bigint", "smallint", "70000"),
    ("pg_target", "text", "varchar(3)", "too long"),
    ("pg_target", "numeric", "numeric(5,1)", "1.25"),
    ("sqlite_target", "numeric", "NUMERIC", "12345678901234567890.12"),
])
def test_a_narrower_target_column_does_not_cut_or_round(
        request, lockstep, source, fixture, wide, narrow, value, by):
    target = request.getfixturevalue(fixture)
    source.sql(f"CREATE TABLE prices (id int PRIMARY KEY, amount {wide})")
    target.sql(f"CREATE TABLE prices (id int PRIMARY KEY, amount {narrow})")
    if by == "log":  # Preflight may refuse the column already.
        lockstep.catch_up(source, target, status=None)
    source.sql(f"INSERT INTO prices VALUES (4711, '{value}')")
    assert_mentions(lockstep.catch_up(source, target, status=1).err, "prices", "amount")
    assert target.count("prices") == 0
