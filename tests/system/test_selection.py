"""The load, the log and `verify` agree on which tables and columns go where."""

import pytest

from product import assert_mentions

SHOP = """
    CREATE SCHEMA sales;
    CREATE TABLE users (id int PRIMARY KEY, secret text, name text);
    CREATE TABLE user_log (id int, secret text, name text);
    CREATE TABLE sales.orders (id int PRIMARY KEY, secret text, name text);"""
TABLES = "public.users", "public.user_log", "sales.orders"
ALL = {name: name for name in TABLES}
COLUMNS = ["id", "secret", "name"]

# The flags, where each selected table goes, and the tables that lose the column `secret`.
SELECTIONS = {
    "name": ("--table users --table sales.orders",
             {"public.users": "public.users", "sales.orders": "sales.orders"}, []),
    "pattern": ("--table public.user* --exclude-table *_log", {"public.users": "public.users"}, []),
    "schema": ("--exclude-table public.*", {"sales.orders": "sales.orders"}, []),
    "columns": ("--exclude-column user_log.secret --exclude-column sales.orders.secret", ALL,
                ["public.user_log", "sales.orders"]),
    "renames": ("--rename users=people --rename sales.*=archive.*",
                {**ALL, "public.users": "public.people", "sales.orders": "archive.orders"}, []),
}


def write(source, statement):
    source.each(*(statement.format(table) for table in TABLES))


@pytest.mark.parametrize("case", SELECTIONS)
def test_a_selection_is_not_forgotten_on_resuming(lockstep, source, target, case):
    flags, places, trimmed = SELECTIONS[case]
    source.sql(SHOP)
    write(source, "INSERT INTO {} VALUES (1, 'hidden', 'loaded'), (2, 'hidden', 'loaded')")
    lockstep("check", source, target, *flags.split())
    lockstep.catch_up(source, target, *flags.split())
    write(source, "INSERT INTO {0} VALUES (3, 'hidden', 'logged'); DELETE FROM {0} WHERE id = 1;"
                  "UPDATE {0} SET secret = 'changed'")
    lockstep.catch_up()

    spelling = target.name_of if target.engine == "sqlite" else str
    assert sorted(target.tables()) == sorted(map(spelling, places.values()))
    for table, place in places.items():
        assert target.columns(place) == (["id", "name"] if table in trimmed else COLUMNS)
        assert sorted(target.rows(place, ["name"])) == [("loaded",), ("logged",)]
        assert table in trimmed or target.rows(place, ["secret"]) == [("changed",)] * 2
    assert sorted(lockstep.tables()) == sorted(places)
    for arguments in [], [source, target, *flags.split()]:
        report = lockstep("verify", *arguments, "--json").json
        assert sorted(table["name"] for table in report["tables"]) == sorted(places)
    assert ("user_log f" in source.footprint()) == ("public.user_log" in places)


def test_copy_does_not_ignore_the_selection(lockstep, source, target):
    source.sql(SHOP)
    write(source, "INSERT INTO {} VALUES (1, 'hidden', 'loaded')")
    lockstep("copy", source, target, "--table=users", "--rename=users=people",
             "--exclude-column=users.secret")
    assert len(target.tables()) == 1
    assert target.sql("SELECT * FROM people") == [(1, "loaded")]


@pytest.mark.parametrize("flags, patterns", [
    ("--table usres", ["usres"]), ("--exclude-table nothing*", ["nothing"]),
    ("--exclude-column users.nope", ["nope"]), ("--exclude-column users.id", ["users", "key"]),
    ("--rename nobody=x", ["nobody"]), ("--rename users=user_log", ["users", "user_log"]),
    (f"--rename users={'x' * 64}", ["63"]),
], ids=["table", "exclusion", "column", "key_column", "rename", "clash", "too_long"])
def test_a_mistaken_selection_is_not_ignored(lockstep, source, pg_target, flags, patterns):
    source.sql(SHOP)
    refusal = lockstep.catch_up(source, pg_target, *flags.split(), status=None)
    assert refusal.process.returncode in (1, 2)
    assert_mentions(refusal.text, *patterns)
    assert (source.slots(), pg_target.tables(), lockstep.home.exists()) == ([], [], False)


def test_ddl_prints_a_script_that_the_target_accepts(lockstep, source, target):
    source.sql(SHOP)
    script = lockstep("ddl", source, "--dialect", target.engine, "--exclude-table", "user_log",
                      "--exclude-column", "users.secret", "--rename", "users=people").out
    if target.engine == "postgres":
        target.tool("psql", "-qX", "-vON_ERROR_STOP=1", script=script)
    else:
        target.each(script)
    assert len(target.tables()) == 2
    assert target.columns("public.people") == ["id", "name"]
    assert target.columns("sales.orders") == COLUMNS
    with pytest.raises(Exception, match="(?i)unique"):
        target.sql("INSERT INTO people VALUES (1, 'a'), (1, 'b')")
