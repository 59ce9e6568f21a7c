"""What a pipeline decides when its tables change: which it follows, under what name, and when it
stops to ask."""

import re

import pytest
from databases import assert_same
from product import assert_mentions
from workloads import let_grow, writing

OTHERS = """CREATE TABLE ticks (id serial PRIMARY KEY, n int);
            CREATE TABLE people (id int PRIMARY KEY, name text, secret text);
            INSERT INTO people VALUES (1, 'a', 'hush-1');"""
TICK = "INSERT INTO ticks (n) VALUES (1);"


def names(database):
    return database.column("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1")


def test_a_pipeline_that_was_told_to_stop_waits_for_a_decision(lockstep, items, pg_target):
    items.sql(OTHERS)
    sync = lockstep.follow(items, pg_target, "--on-schema-change", "stop")
    items.sql("ALTER TABLE items ADD n int DEFAULT 7; INSERT INTO items VALUES (4, 'four', 4)")
    assert_mentions(sync.finish(1).err, "public.items", "--on-schema-change once")
    assert_mentions(lockstep.status()["error"], "public.items")
    assert_mentions(lockstep.fails("sync"), "public.items")
    assert pg_target.sql("SELECT * FROM items ORDER BY id") == [(1, "one"), (2, "two"), (3, "three")]

    lockstep.catch_up("--on-schema-change", "once")
    assert_same(items, pg_target)
    items.sql("ALTER TABLE people DROP secret; CREATE TABLE later (id int PRIMARY KEY)")
    assert_mentions(lockstep.fails("sync"), "public.later", "public.people")
    assert_mentions(lockstep.fails("reload", "people"), "public.later")
    lockstep("reload", "people", "later")
    lockstep.catch_up()
    assert_same(items, pg_target)

    items.sql("ALTER TABLE later ADD n int")
    lockstep.catch_up("--on-schema-change", "follow")
    items.sql("ALTER TABLE later ADD m int; INSERT INTO later VALUES (1, 2, 3)")
    lockstep.catch_up()
    assert_same(items, pg_target)


def test_the_selection_goes_with_a_renamed_table_and_column(lockstep, items, pg_target):
    items.sql(OTHERS)
    lockstep.follow(items, pg_target, "--table", "people", "--table", "ticks",
                    "--exclude-column", "people.secret")
    with writing(items, TICK):
        items.each("ALTER TABLE people RENAME secret TO private", "ALTER TABLE people RENAME TO folk",
                   "INSERT INTO folk VALUES (2, 'b', 'hush-2')", "CREATE TABLE unselected (id int)")
        lockstep.wait()
        items.sql("INSERT INTO folk VALUES (3, 'c', 'hush-3')")
    lockstep.wait()
    assert names(pg_target) == ["folk", "ticks"]
    assert pg_target.sql("SELECT * FROM folk ORDER BY id") == [(1, "a"), (2, "b"), (3, "c")]
    assert pg_target.count("ticks") == items.count("ticks")
    assert not [path for path in (lockstep.home / "dirdat").iterdir() if b"hush" in path.read_bytes()]


def test_dropped_and_scratch_tables(lockstep, items, pg_target):
    items.sql(OTHERS)
    sync = lockstep.follow(items, pg_target)
    with writing(items, TICK):
        items.each("DROP TABLE people", "CREATE TABLE _items_new (LIKE items INCLUDING ALL, n int)",
                   "INSERT INTO _items_new SELECT *, id FROM items")
        lockstep.wait()
        assert lockstep.status()["dropped_tables"] == ["public.people"]
        items.sql("ALTER TABLE items RENAME TO _items_old; ALTER TABLE _items_new RENAME TO items")
        for number in range(5):
            items.each(f"CREATE TABLE brief{number} AS SELECT 1 id", f"DROP TABLE brief{number}")
        lockstep.wait()
        let_grow(pg_target, "ticks", 3)
    lockstep.wait()
    assert [name for name in names(pg_target) if "brief" not in name] == ["items", "people", "ticks"]
    assert pg_target.sql("SELECT * FROM items ORDER BY id")[2] == (3, "three", 3)
    assert pg_target.count("people") == 1
    assert_mentions(sync.err, "public.people was dropped on the source")


def test_an_edited_parameter_file_takes_effect(lockstep, items, pg_target):
    items.sql(OTHERS)
    lockstep.catch_up(items, pg_target, "--exclude-table", "ticks", "--exclude-column", "people.secret")
    extract = lockstep.home / "dirprm/extract.prm"
    lines = extract.read_text().splitlines()
    extract.write_text("\n".join(line for line in lines if not re.search("ticks|secret", line)))
    lockstep.catch_up()
    assert_same(items, pg_target)


@pytest.mark.parametrize("running", [True, False])
def test_a_refused_request_changes_nothing(lockstep, items, pg_target, running):
    items.sql(OTHERS)
    pg_target.sql("CREATE TABLE people (id int PRIMARY KEY, name text, secret text);"
                  "INSERT INTO people VALUES (9, 'mine', '')")
    (lockstep.follow if running else lockstep.catch_up)(items, pg_target, "--table", "items")
    assert_mentions(lockstep.fails("add-table", "nothing*"), "nothing")
    assert_mentions(lockstep.fails("add-table", "people"), "holds rows", "--if-exists")
    assert_mentions(lockstep.fails("reload", "ticks"), "add-table")
    lockstep("add-table", status=2)
    assert_mentions(lockstep("add-table", "items").text, "Nothing to do")
    assert list(lockstep.tables()) == ["public.items"]

    lockstep("add-table", "people", "--if-exists", "truncate")
    lockstep.wait() if running else lockstep.catch_up()
    assert pg_target.sql("SELECT * FROM people") == [(1, "a", "hush-1")]


@pytest.mark.parametrize("engine", ["source", "mysql_source"])
def test_an_excluded_table_stays_out_under_a_new_name(request, lockstep, engine, sqlite_target):
    source = request.getfixturevalue(engine)
    source.each("CREATE TABLE shown (id int PRIMARY KEY)",
                "CREATE TABLE secrets (id int PRIMARY KEY, word text)")
    lockstep.catch_up(source, sqlite_target, "--exclude-table", "secrets")
    source.each("ALTER TABLE secrets RENAME TO vault", "CREATE TABLE fresh (id int PRIMARY KEY)")
    assert_mentions(lockstep.follow().err, "vault stays excluded")
    source.sql("ALTER TABLE vault RENAME TO safe")
    lockstep.wait()
    assert sqlite_target.tables() == ["fresh", "shown"]
