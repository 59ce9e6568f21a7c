"""Rows that lockstep itself encodes for PostgreSQL's binary COPY: here, a large set of inserts."""

import pytest

from databases import assert_same

VALUES = {
    "bool": "t|f", "int2": "-32768|32767", "int4": "-2147483648|7", "int8": "9223372036854775807",
    "real": "NaN|-0|1e-45|3.4028235e38", "float8": "-Infinity|5e-324|0.1", "bytea": r"\x|\x00ff5c",
    "text": r"|\N|😀", "char(3)": "a", "varchar(3)": "é  ", "json": '{"a":  1}', "jsonb": "[1.50]",
    "numeric": "0|0.000|-0.00001|10000|12345678.87654321|-999.5|1e40|1e-40", "numeric(9,2)": "7.1",
    "date": "0001-01-01|1999-12-31|2024-02-29|9999-12-31", "time": "00:00|23:59:59.999999",
    "timestamp": "0001-01-01|1999-12-31 23:59:59.5|2038-01-19 03:14:08.000001",
    "timestamptz": "2025-10-26 02:30+02", "uuid": "00112233-4455-6677-8899-aabbccddeeff",
    "mood": "sad|ok",
}


@pytest.mark.parametrize("rare", [
    {}, {"numeric": "NaN"}, {"date": "0044-03-15 BC"}, {"time": "24:00"},
    {"timestamp": "infinity"}])
def test_values_arrive_also_after_one_that_needs_text(source, pg_target, lockstep, rare):
    source.sql("CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TABLE t (id int PRIMARY KEY, %s)"
               % ", ".join(f"c{i} {kind}" for i, kind in enumerate(VALUES)))
    lockstep.catch_up(source, pg_target)
    choices = {kind: [*texts.split("|"), None] for kind, texts in VALUES.items()}
    with source.connect() as session, session.cursor().copy("COPY t FROM STDIN") as copy:
        for n in range(8000):
            copy.write_row([n, *(rare[kind] if n == 4000 and kind in rare else texts[n % len(texts)]
                                 for kind, texts in choices.items())])
    lockstep.catch_up()
    assert_same(source, pg_target)
    assert pg_target.value("SELECT count(DISTINCT cmin::text) FROM t") == 1 + len(rare)


def test_plain_tables_are_read_exactly(lockstep, source, sqlite_target):
    source.sql(r"""
        CREATE TYPE mood AS ENUM ('é'); CREATE DOMAIN small AS int2; CREATE TABLE empty (n int);
        CREATE TABLE t (a small, b int4, c int8, d bool, e float8, f bytea, g char(3), h text,
                        i json, j mood);
        INSERT INTO t VALUES (-32768, -2147483648, -9223372036854775808, true, '-Infinity',
                              '\x00ff', 'a', E'\\N\t\n', ' [1] ', 'é'),
                             (32767, 2147483647, 9223372036854775807, false, 5e-324, '', '', '',
                              'null', NULL);
        INSERT INTO t DEFAULT VALUES""")
    lockstep("copy", source, sqlite_target)
    assert_same(source, sqlite_target)
