"""`verify` finds every difference, and invents none."""

import pytest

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
    "last_digit": ("a numeric", "('12345678901234567890.12')", "('12345678901234567890.13')"),
    "microsecond": ("a timestamp", "('2024-01-01 00:00:00')", "('2024-01-01 00:00:00.000001')"),
}


def test_lookalike_rows_are_not_taken_for_equal(lockstep, source, target):
    source.each(*(f"CREATE TABLE {name} ({columns}); INSERT INTO {name} VALUES {rows}"
                  for name, (columns, rows, _) in LOOKALIKES.items()))
    lockstep("copy", source, target)
    lockstep("verify", source, target)
    target.each(*(f"DELETE FROM {name}; INSERT INTO {name} VALUES {rows}"
                  for name, (_, _, rows) in LOOKALIKES.items()))
    found = counts(lockstep("verify", source, target, "--json", status=3).json)
    assert [name for name in LOOKALIKES if not any(found[f"public.{name}"][2:])] == []
    assert found["public.twins"] == [3, 3, 1, 1, 0]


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
