"""`verify` finds every difference, and invents none."""

import pytest

from databases import assert_same
from portable import pairs
from product import assert_mentions

COUNTS = "source_rows", "target_rows", "missing", "extra", "different"


def counts(report):
    return {table["name"]: [table[key] for key in COUNTS] for table in report["tables"]}


def test_no_kind_of_difference_is_missed_or_miscounted(lockstep, items, target):
    items.sql("""INSERT INTO items SELECT g, md5(g::text) FROM generate_series(4, 30000) g;
                 CREATE TABLE intact (n int); INSERT INTO intact VALUES (1)""")
    lockstep.catch_up(items, target)
    assert lockstep("verify", "--json").json["equal"] is True
    target.each("DELETE FROM items WHERE id = 11111",
                "INSERT INTO items VALUES (-22222, 'a'), (77777, 'b')",
                "UPDATE items SET name = 'tampered' WHERE id IN (1, 15000, 30000)")
    for arguments in [], [items, target, "--home", "unused"]:
        report = lockstep("verify", *arguments, "--json", status=3).json
        assert report["equal"] is False
        assert counts(report) == {"public.items": [30000, 30001, 1, 2, 3],
                                  "public.intact": [1, 1, 0, 0, 0]}
        samples = {table["name"]: table["samples"] for table in report["tables"]}
        assert samples["public.intact"] == []
        assert_mentions(str(samples["public.items"]), "11111", "22222", "tampered")
    assert_mentions(lockstep("verify", status=3).out, "items", "11111", "tampered")
    assert not (lockstep.folder / "unused").exists()


# A table's columns, its rows on the source, and rows that a weak comparison takes for the same.
LOOKALIKES = {
    "boundary": ("a text, b text", "('ab', 'c'), ('ab', 'c')", "('a', 'bc'), ('a', 'bc')"),
    "twins": ("a int", "(1), (1), (2)", "(1), (2), (2)"),
    "pairs": ("a int", "(1), (1)", "(2), (2)"),
    "columns_swapped": ("a int, b int", "(1, 2)", "(2, 1)"),
    "values_swapped": ("a int PRIMARY KEY, b int", "(1, 5), (2, 6)", "(1, 6), (2, 5)"),
    "null_or_empty": ("a text", "(NULL)", "('')"),
    "null_or_its_name": ("a text", "(NULL)", r"('\N')"),
    "null_or_zero": ("a int", "(NULL)", "(0)"),
    "null_moved": ("a text, b text", "(NULL, 'x')", "('x', NULL)"),
    "letter_case": ("a text PRIMARY KEY", "('ann')", "('Ann')"),
    "trailing_space": ("a text", "('a')", "('a ')"),
    "last_bit": ("a float8", "(0.3)", "(0.30000000000000004)"),
    "large_integer": ("a bigint", "(9007199254740992)", "(9007199254740993)"),
    "halves_traded": ("a bigint", "(1)", "(4294967296)"),
    "halves_inverted": ("a bigint", "(-1)", "(0)"),
    "delimited": ("a text, b text", "('a,1:b', 'c')", "('a', 'b,1:c')"),
    "long_float": ("a float8", "(-1.2345678901234567e-100)", "(-1.2345678901234569e-100)"),
    "small_float": ("a float8", "(-1.2345678901234568e-10)", "(-1.234567890123457e-10)"),
    "last_digit": ("a numeric", "('12345678901234567890.12')", "('12345678901234567890.13')"),
    "microsecond": ("a timestamp", "('2024-01-01 00:00:00')", "('2024-01-01 00:00:00.000001')"),
}


OWN_LOOKALIKES = {
    "postgres": {
        "scale": ("a numeric", "(1.0)", "(1.00)"),
        "padding": ("a bpchar", "('a')", "('a ')"),
        "sign_of_zero": ("a float8", "('0')", "('-0')"),
        "span": ("a interval", "('1 day')", "('24 hours')"),
        "bounds": ("a int[]", "('{1}')", "('[0:0]={1}')"),
        "of_a_domain": ("a information_schema.character_data", "(NULL)", "('')"),
    },
    "mysql": {
        "letter_case": ("a varchar(9) PRIMARY KEY", "('ann')", "('Ann')"),
        "last_digit": ("a decimal(30,2)", "(12345678901234567890.12)", "(12345678901234567890.13)"),
        "microsecond": ("a datetime(6)", "('2024-01-01')", "('2024-01-01 00:00:00.000001')"),
        "null_or_its_name": ("a text", "(NULL)", "('N')"),
        "single": ("a float", "(1.0000001)", "(1.0000002)"),
        "accent": ("a varchar(9) CHARSET latin1", "('e')", "('é')"),
        "bits": ("a bit(9), b blob", "(1, x'00')", "(1, x'0000')"),
    },
}


@pairs("postgres-postgres", "postgres-sqlite", "mysql-mysql")
def test_lookalike_rows_are_not_taken_for_equal(lockstep, any_source, any_target):
    source, target = any_source, any_target
    cases = LOOKALIKES | (OWN_LOOKALIKES[source.engine] if source.engine == target.engine else {})
    source.each(*(f"CREATE TABLE {name} ({columns}); INSERT INTO {name} VALUES {rows}"
                  for name, (columns, rows, _) in cases.items()))
    lockstep("copy", source, target)
    lockstep("verify", source, target)
    target.each(*(f"DELETE FROM {name}; INSERT INTO {name} VALUES {rows}"
                  for name, (_, _, rows) in cases.items()))
    found = counts(lockstep("verify", source, target, "--json", status=3).json)
    found = {name.removeprefix("public."): numbers for name, numbers in found.items()}
    assert [name for name in cases if not any(found[name][2:])] == []
    assert found["twins"] == [3, 3, 1, 1, 0]
    lockstep("verify", source, target, "--repair")
    assert_same(source, target)


def test_the_same_bytes_in_another_encoding_are_not_equal(lockstep, source, pg_target):
    latin = type(source).create(pg_target.cluster, "latin",
                                "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    for database in source, latin:
        database.sql("CREATE TABLE t (a text); INSERT INTO t VALUES (E'\\xc3\\xa9')")
    lockstep("verify", source, latin, status=3)
    lockstep("verify", source, latin, "--repair")
    assert latin.value("SELECT ascii(a) FROM t") == ord("é")


def test_one_engine_sends_only_the_rows_near_a_difference(lockstep, mysql_source, mysql_target):
    mysql_source.each("CREATE TABLE t (id int PRIMARY KEY, body text)", "INSERT INTO t VALUES "
                      + ", ".join(f"({n}, REPEAT('x', 2000))" for n in range(2000)))
    lockstep("copy", mysql_source, mysql_target)
    mysql_target.sql("UPDATE t SET body = 'y' WHERE id = 77")

    def sent():
        return int(mysql_source.admin.sql("SHOW GLOBAL STATUS LIKE 'Bytes_sent'")[0][1])

    before = sent()
    assert_mentions(lockstep("verify", mysql_source, mysql_target, status=3).out, "id = 77")
    assert sent() - before < 1_000_000


@pairs("postgres-postgres", "postgres-mysql", "mysql-sqlite")
def test_two_databases_at_rest_are_mended(lockstep, any_source, any_target):
    source, target = any_source, any_target
    many = ", ".join(f"({n}, {n})" for n in range(6000))
    for database in source, target:
        database.each("CREATE TABLE seats (id int PRIMARY KEY, place int NOT NULL UNIQUE)",
                      "CREATE TABLE emptied (id int PRIMARY KEY, n int)",
                      "CREATE TABLE many (id int PRIMARY KEY, n int)",
                      f"INSERT INTO many VALUES {many}")
    source.each("INSERT INTO seats VALUES (1, 1), (2, 2), (3, 3)",
                "INSERT INTO emptied VALUES (1, 1), (2, NULL)", "UPDATE many SET n = n + 1",
                "CREATE TABLE loose (id varchar(9) PRIMARY KEY, n int)",
                "INSERT INTO loose VALUES ('it''s', 1), ('b', 2)",
                "CREATE TABLE picky (id int PRIMARY KEY, n int)",
                "INSERT INTO picky VALUES (1, -1)")
    target.each("INSERT INTO seats VALUES (1, 2), (2, 1), (4, 3)",
                "CREATE TABLE loose (id varchar(9) {}, n int)".format(
                    "" if target.engine != "mysql" else "COLLATE " + target.value(
                        "SELECT max(collation_name) FROM information_schema.collations WHERE "
                        "collation_name IN ('utf8mb4_nopad_bin', 'utf8mb4_0900_bin')")),
                "INSERT INTO loose VALUES ('it''s', 1), ('it''s', 5), ('b', 2), ('b', 2)",
                "CREATE TABLE picky (id int PRIMARY KEY, n int CHECK (n > 0))")
    report = lockstep("verify", source, target, "--repair", "--json", status=3).json
    repairs = {table["name"].removeprefix("public."): table["repair"] for table in report["tables"]}
    assert_mentions(repairs["picky"].pop("error"), "picky.*constraint")
    assert {name: list(repair.values()) for name, repair in repairs.items()} == {
        "emptied": [2, 0, 0, None], "loose": [0, 2, 0, None], "many": [0, 0, 6000, None],
        "picky": [0, 0, 0], "seats": [1, 1, 2, None]}
    assert_same(source, target, "emptied", "loose", "many", "seats")
    assert target.own_tables() == []


def test_keyless_rows_that_differ_in_a_last_digit_are_not_twins(lockstep, source, mysql_target):
    kept, gone = (", ".join(f"({n}, -1.234567890123456{digit}e-100)" for n in range(20))
                  for digit in (7, 9))
    source.sql(f"CREATE TABLE t (n int, x float8); INSERT INTO t VALUES {kept}")
    mysql_target.sql(f"CREATE TABLE t (n int, x double); INSERT INTO t VALUES {kept}, {gone}")
    [table] = lockstep("verify", source, mysql_target, "--repair", "--json").json["tables"]
    assert list(table["repair"].values()) == [0, 20, 0, None]
    assert_same(source, mysql_target)


def test_a_repair_follows_the_rules_for_bad_values(lockstep, sqlite_source, pg_target):
    sqlite_source.each("CREATE TABLE t (id INTEGER PRIMARY KEY, n INT)",
                       "INSERT INTO t VALUES (1, 'one'), (2, 2)")
    pg_target.sql("CREATE TABLE t (id bigint PRIMARY KEY, n bigint)")
    repair = "verify", sqlite_source, pg_target, "--repair"
    assert_mentions(lockstep(*repair, status=3).out, "not mended.*'one'.*--on-bad-value")
    assert pg_target.count("t") == 0
    lockstep(*repair, "--on-bad-value", "t.n=null")
    assert pg_target.sql("SELECT * FROM t ORDER BY id") == [(1, None), (2, 2)]
    assert_mentions((lockstep.folder / "lockstep-repair.dsc").read_text(), "id = 1.*became NULL")


def test_row_order_and_collation_are_not_differences(lockstep, source, sqlite_target):
    source.sql("""CREATE TABLE t (k text PRIMARY KEY, ok boolean, f real, b bytea, at timestamptz);
                  INSERT INTO t VALUES ('a', true, 0.5, '\\x00', '2024-02-01 12:00+02'),
                                       ('B', false, NULL, '', NULL)""")
    sqlite_target.each(
        "CREATE TABLE t (at TEXT, k TEXT PRIMARY KEY COLLATE NOCASE, ok INT, f REAL, b BLOB)",
        "INSERT INTO t VALUES(NULL, 'B', 0, NULL, x''), ('2024-02-01 10:00:00', 'a', 1, .5, x'00')")
    assert counts(lockstep("verify", source, sqlite_target, "--json").json) == {
        "public.t": [2, 2, 0, 0, 0]}


def test_a_missing_table_is_not_equal(lockstep, items, target):
    target.sql("CREATE TABLE unrelated (n int)")
    assert counts(lockstep("verify", items, target, "--json", status=3).json) == {
        "public.items": [3, 0, 3, 0, 0]}


@pytest.mark.parametrize("tampering", ["id = 'one'", "id = 1.5", "id = x'01'"])
def test_a_value_of_the_wrong_type_in_sqlite_is_not_equal(
        lockstep, source, sqlite_target, tampering):
    source.sql("CREATE TABLE t (id int); INSERT INTO t VALUES (1)")
    sqlite_target.each("CREATE TABLE t (id INTEGER)", "INSERT INTO t VALUES (1)",
                       f"UPDATE t SET {tampering}")
    lockstep("verify", source, sqlite_target, status=3)
