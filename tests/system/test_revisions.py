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
    assert pg_target.sql("SELECT * FROM items ORDER BY id") == [
        (1, "one"), (2, "two"), (3, "three")]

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
        items.each("ALTER TABLE people RENAME secret TO private",
                   "ALTER TABLE people RENAME TO folk",
                   "INSERT INTO folk VALUES (2, 'b', 'hush-2')", "CREATE TABLE unselected (id int)")
        lockstep.wait()
        items.sql("INSERT INTO folk VALUES (3, 'c', 'hush-3')")
    lockstep.wait()
    assert names(pg_target) == ["folk", "ticks"]
    assert pg_target.sql("SELECT * FROM folk ORDER BY id") == [(1, "a"), (2, "b"), (3, "c")]
    assert pg_target.count("ticks") == items.count("ticks")
    assert not [path for path in (lockstep.home / "dirdat").iterdir()
                if b"hush" in path.read_bytes()]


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
    assert [name for name in names(pg_target) if "brief" not in name] == [
        "items", "people", "ticks"]
    assert pg_target.sql("SELECT * FROM items ORDER BY id")[2] == (3, "three", 3)
    assert pg_target.count("people") == 1
    assert_mentions(sync.err, "public.people was dropped on the source")


def test_an_edited_parameter_file_takes_effect(lockstep, items, pg_target):
    items.sql(OTHERS)
    sync = lockstep.follow(items, pg_target, "--exclude-table", "ticks",
                           "--exclude-column", "people.secret")
    extract = lockstep.home / "dirprm/extract.prm"
    lines = extract.read_text().splitlines()
    extract.write_text("\n".join(line for line in lines if not re.search("ticks|secret", line)))
    assert_mentions(lockstep.fails("verify", "--repair"), "parameter files",
                    "start `lockstep sync` again")
    sync.stop()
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
    source.each("CREATE TABLE _safe_new (id int PRIMARY KEY, word text)",
                "ALTER TABLE safe RENAME TO safe_old; ALTER TABLE _safe_new RENAME TO safe")
    lockstep.wait()
    assert sqlite_target.tables() == ["fresh", "shown"]


def test_what_is_hidden_stays_so_in_a_table_that_is_detached_or_swapped_out(
        lockstep, source, sqlite_target):
    for name in "abc":
        source.sql(f"""CREATE TABLE {name} (id int PRIMARY KEY, n int, secret text)
                           PARTITION BY LIST (id);
                       CREATE TABLE {name}1 PARTITION OF {name} FOR VALUES IN (1, 2);
                       INSERT INTO {name} VALUES (1, 1, 'hush')""")
    source.sql(OTHERS)
    sync = lockstep.follow(source, sqlite_target, "--exclude-column", "a.secret",
                           "--exclude-table", "c", "--where", "b: n > 1",
                           "--exclude-column", "people.secret")
    source.sql("CREATE TABLE c3 PARTITION OF c FOR VALUES IN (3);"
               "INSERT INTO c VALUES (3, 3, 'hush')")
    lockstep.wait()
    source.sql("""ALTER TABLE a DETACH PARTITION a1; ALTER TABLE b DETACH PARTITION b1;
                  DROP TABLE b; ALTER TABLE c DETACH PARTITION c1;
                  ALTER TABLE c DETACH PARTITION c3;
                  ALTER TABLE people RENAME TO people_old; CREATE TABLE people (LIKE people_old)""")
    lockstep.wait()
    sync.stop()
    source.sql("""ALTER TABLE b1 RENAME n TO m; INSERT INTO a1 VALUES (2, 2, 'hush');
                  INSERT INTO b1 VALUES (2, 2, 'open')""")
    lockstep.catch_up()
    assert sqlite_target.tables() == ["a1", "b1", "people", "people_old", "ticks"]
    assert [sqlite_target.sql(f"SELECT * FROM {name}") for name in ("a1", "b1", "people_old")] == [
        [(1, 1), (2, 2)], [(2, 2, "open")], [(1, "a")]]


def test_a_table_and_a_view_give_way_to_a_tree_of_partitions(lockstep, items, any_target):
    items.sql("CREATE VIEW leaf AS SELECT 1 one; CREATE TABLE other (id int PRIMARY KEY, n int)")
    sync = lockstep.follow(items, any_target)
    any_target.sql("ALTER TABLE other ADD mine int CHECK (mine < 9)")
    items.sql("INSERT INTO other VALUES (1, 2)")
    lockstep.wait()
    any_target.sql("UPDATE other SET mine = 3")
    items.sql("""
        ALTER TABLE items RENAME TO low; DROP VIEW leaf;
        CREATE TABLE items (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);
        ALTER TABLE items ATTACH PARTITION low FOR VALUES FROM (0) TO (10)""")
    lockstep.wait()
    items.sql("""CREATE TABLE high PARTITION OF items DEFAULT PARTITION BY RANGE (id);
                 CREATE TABLE leaf PARTITION OF high DEFAULT;
                 INSERT INTO items VALUES (50, 'fifty')""")
    lockstep("reload", "other")
    lockstep.wait()
    assert_same(items, any_target)
    assert any_target.count("items") == 4
    early = any_target.engine == "mysql" and not any_target.is_mariadb
    assert_mentions(sync.err, "such as mine.* kept in other_replaced",
                    r"check \w+ of table other comes back" if early else r"check [\w ]+ went with")
    assert any_target.sql("SELECT * FROM other_replaced") == [(1, 2, 3)]
    items.sql("CREATE TABLE flat AS TABLE high; DROP TABLE high; ALTER TABLE flat RENAME TO high")
    lockstep.wait()
    assert_same(items, any_target)


def test_a_new_table_behind_a_reader_or_of_another_owner(lockstep, items, sqlite_target):
    lockstep.catch_up(items, sqlite_target)
    items.sql("CREATE TABLE keyless (n int)")
    with items.connect(autocommit=False) as reader:
        reader.execute("TABLE keyless")
        sync = lockstep.start("sync")
        sync.until(lambda: items.sql(
            "SELECT 1 FROM pg_locks WHERE NOT granted AND locktype = 'relation'"))
        items.sql("SET lock_timeout = '1s'; INSERT INTO keyless VALUES (1)")
    items.admin.sql("CREATE TABLE theirs (id int PRIMARY KEY)")
    assert_mentions(sync.finish(1).err, "public.theirs", "GRANT postgres TO app", "remove-table")
    lockstep("remove-table", "theirs")
    lockstep.catch_up()
    assert_same(items, sqlite_target, "public.keyless")
