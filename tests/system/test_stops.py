"""What lockstep cannot follow stops the pipeline, and says why. Nothing is passed over."""

import pytest

from databases import PostgresDatabase, assert_same
from product import assert_mentions, wait_until
from workloads import ITEMS

MEND = "sync --recover"
STOP = "--on-schema-change", "stop"


def assert_failed(lockstep, *patterns):
    """The next `sync` fails, and `status` tells of it."""
    assert_mentions(lockstep.catch_up(status=1).err, *patterns)
    status = lockstep("status", "--json", status=3).json
    assert status["state"] == "failed"
    assert_mentions(status["error"], patterns[0])


SHAPES = """
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TABLE people (id int PRIMARY KEY, feeling mood, n int);
    INSERT INTO people VALUES (1, 'sad', 5);
    CREATE TYPE side AS ENUM ('in'); CREATE TYPE place AS (s side);
    CREATE TABLE visits (id int PRIMARY KEY, at place[]);
    CREATE TABLE events (id int PRIMARY KEY) PARTITION BY LIST (id);
    CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1); INSERT INTO events VALUES (1);"""
SCHEMA_CHANGES = {
    "column_added": ("ALTER TABLE people ADD c int DEFAULT 7", "people"),
    "default_changed": ("ALTER TABLE people ALTER n SET DEFAULT 1", "people"),
    "index_added": ("CREATE INDEX ON people (n)", "people"),
    "last_column_replaced": ("ALTER TABLE people DROP n, ADD n int", "people"),
    "values_rewritten": ("ALTER TABLE people ALTER n TYPE int USING n * 100", "people"),
    "label_renamed": ("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "people|mood"),
    "label_added": ("ALTER TYPE mood ADD VALUE 'meh'", "people|mood"),
    "attribute_added": ("ALTER TYPE place ADD ATTRIBUTE floor int", "visits"),
    "label_renamed_inside_a_composite": ("ALTER TYPE side RENAME VALUE 'in' TO 'up'", "visits"),
    "table_dropped": ("DROP TABLE people", "people"),
    "table_swapped": ("""CREATE TABLE fresh (LIKE people INCLUDING ALL);
                         ALTER TABLE people RENAME TO old; ALTER TABLE fresh RENAME TO people""",
                      "people"),
    "partition_attached": ("""CREATE TABLE events_2 (id int PRIMARY KEY);
                              INSERT INTO events_2 VALUES (2);
                              ALTER TABLE events ATTACH PARTITION events_2 FOR VALUES IN (2)""",
                           "events"),
    "partition_detached": ("ALTER TABLE events DETACH PARTITION events_1", "events"),
}


@pytest.mark.parametrize("case", SCHEMA_CHANGES)
def test_wait_does_not_succeed_after(lockstep, source, sqlite_target, case):
    change, name = SCHEMA_CHANGES[case]
    source.sql(SHAPES)
    sync = lockstep.follow(source, sqlite_target, *STOP)
    source.sql(change)
    assert_mentions(lockstep.fails("wait", "--timeout", 60), name)
    assert_mentions(sync.finish(1).err, name, "--on-schema-change once")
    assert_failed(lockstep, name)


WRITE = "INSERT INTO items VALUES (4, 'in the gap')"
GAPS = {
    "slot_dropped": ["slot", WRITE, "SELECT pg_drop_replication_slot('{name}')"],
    "slot_recreated": ["slot", "SELECT pg_drop_replication_slot('{name}')", WRITE,
                       "SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')"],
    "slot_advanced": ["slot", WRITE,
                      "SELECT pg_replication_slot_advance('{name}', pg_current_wal_lsn())"],
    "slot_invalidated": ["slot", "ALTER SYSTEM SET max_slot_wal_keep_size = 0",
                         "SELECT pg_reload_conf()", WRITE,
                         *["SELECT pg_switch_wal()", "CHECKPOINT"] * 4],
    "publication_dropped": ["publication", "DROP PUBLICATION {name}", WRITE],
    "publication_recreated": ["publication", "DROP PUBLICATION {name}", WRITE,
                              "CREATE PUBLICATION {name} FOR TABLE items"],
}


@pytest.mark.parametrize("case", GAPS)
def test_no_gap_is_passed_over_after(lockstep, items, sqlite_target, case):
    cause, *statements = GAPS[case]
    items.sql("ALTER DATABASE shop SET client_min_messages = error")
    before = items.footprint()
    lockstep.catch_up(items, sqlite_target)
    wait_until(lambda: not items.count("pg_replication_slots WHERE active"))
    [name] = items.slots()
    items.admin.each(*(statement.format(name=name) for statement in statements),
                     "INSERT INTO items VALUES (5, 'after the gap')")
    assert_failed(lockstep, cause, MEND)
    assert_mentions(lockstep.fails("skip"), "transaction")
    if case == "publication_recreated":
        items.admin.sql(f"ALTER PUBLICATION {name} OWNER TO app")
    lockstep("teardown", "--yes")
    assert items.footprint() == before
    lockstep.catch_up(items, sqlite_target, "--if-exists", "truncate")
    assert_same(items, sqlite_target)


@pytest.mark.parametrize("remade", [False, True])
def test_a_publication_of_another_role_says_how_to_get_it_back(lockstep, items, sqlite_target,
                                                               remade):
    lockstep.catch_up(items, sqlite_target)
    [name] = items.slots()
    if remade:
        items.admin.each(f"DROP PUBLICATION {name}", f"CREATE PUBLICATION {name} FOR TABLE items")
    items.admin.each(f"ALTER PUBLICATION {name} OWNER TO CURRENT_USER",
                     f"ALTER PUBLICATION {name} SET (publish = 'update')", WRITE)
    mend = f"ALTER PUBLICATION {name} OWNER TO app"
    assert_failed(lockstep, "publication .* belongs to", mend)
    items.admin.sql(mend)
    lockstep.catch_up(*["--recover"] * remade)
    assert_same(items, sqlite_target)


def test_an_edited_publication_is_mended_by_a_reload(lockstep, items, sqlite_target):
    lockstep.catch_up(items, sqlite_target)
    [name] = items.slots()
    edits = [("DROP TABLE items", "ADD TABLE items"), ("DROP TABLE items",),
             ("SET (publish = 'update')",),
             ("SET (publish = 'update')", "SET (publish = 'insert, update, delete, truncate')"),
             *[("SET TABLE items WHERE (id < 4)",)] * (items.cluster.version >= 15)]
    for number, edit in enumerate(edits):
        for step in edit:
            items.each(f"ALTER PUBLICATION {name} {step}",
                       "INSERT INTO items SELECT max(id) + 1 FROM items")
        assert_mentions(lockstep.catch_up().err, "items will be loaded again.*publication")
        items.sql(f"INSERT INTO items VALUES (10{number}0)")
        assert "loaded again" not in lockstep.catch_up().err
        assert_same(items, sqlite_target)


def test_a_publication_dropped_while_following_is_not_ignored(lockstep, items, sqlite_target):
    items.sql("ALTER DATABASE shop SET client_min_messages = error")
    sync = lockstep.follow(items, sqlite_target)
    items.each(f"DROP PUBLICATION {items.value('SELECT pubname FROM pg_publication')}", WRITE)
    assert_mentions(sync.finish(1).err, "publication", MEND)


@pytest.mark.parametrize("successor", ["stranger", "backup", "promoted_standby"])
def test_another_history_at_the_sources_address_is_not_followed(
        lockstep, new_cluster, sqlite_target, successor):
    first = new_cluster()
    source = PostgresDatabase.create(first, "shop")
    source.sql(ITEMS)
    lockstep.catch_up(source, sqlite_target)
    first.stop()
    second = new_cluster(None if successor == "stranger" else first)
    second.stop()
    first.start()
    source.sql("INSERT INTO items SELECT g, 'never on the other' FROM generate_series(10, 999) g")
    lockstep.catch_up()
    first.stop()

    second.port = first.port
    if successor == "promoted_standby":
        (second.data / "recovery.signal").touch()  # Recovery ends on a new timeline.
        second.settings.update(restore_command="false", hot_standby="off")
    second.start()
    if successor == "stranger":
        PostgresDatabase.create(second, "shop").sql(ITEMS)
    if successor == "promoted_standby":  # Its log grows past lockstep's position.
        source.sql("INSERT INTO items SELECT generate_series(1000, 9999)")
    assert_mentions(lockstep.catch_up(status=1).err, *(
        ["not the database", "--home"] if successor == "stranger" else ["failover.*restore", MEND]))
    assert sqlite_target.count("items") == 993


CONFLICTS = {
    "update_finds_no_row": ("DELETE FROM items WHERE id = 4711",
                            "UPDATE items SET name = 'stuck' WHERE id = 4711"),
    "delete_finds_no_row": ("DELETE FROM items WHERE id = 4711",
                            "DELETE FROM items WHERE id = 4711"),
    "key_taken": ("INSERT INTO items VALUES (47110, 'mine')",
                  "INSERT INTO items VALUES (47110, 'stuck')"),
    "unique_value_taken": ("INSERT INTO items VALUES (99, 'stuck')",
                           "UPDATE items SET name = 'stuck' WHERE id = 4711"),
}


@pytest.mark.parametrize("case", CONFLICTS)
def test_only_the_skipped_transaction_is_lost_when(lockstep, items, target, case):
    tampering, conflict = CONFLICTS[case]
    items.sql("ALTER TABLE items ADD UNIQUE (name); INSERT INTO items VALUES (4711, 'victim')")
    lockstep.catch_up(items, target)
    target.sql(tampering)
    rows = set(target.sql("SELECT * FROM items"))
    items.each("INSERT INTO items VALUES (5, 'before')",
               f"INSERT INTO items VALUES (6, 'companion'); {conflict}",
               "INSERT INTO items VALUES (7, 'after')")
    assert_failed(lockstep, "items", "4711", "skip")
    assert set(target.sql("SELECT * FROM items")) == rows | {(5, "before")}

    lockstep("skip")
    lockstep.catch_up()
    assert set(target.sql("SELECT * FROM items")) == rows | {(5, "before"), (7, "after")}
    assert_mentions((lockstep.home / "dirrpt/replicat.dsc").read_text(), "4711", "companion")
    assert not lockstep.status()["error"]


def test_a_mended_target_needs_no_skip(lockstep, source, target):
    source.sql("CREATE TABLE log (n int, note text); INSERT INTO log VALUES (4711, NULL)")
    sync = lockstep.follow(source, target)
    target.sql("DELETE FROM log")
    source.sql("UPDATE log SET note = 'changed'")
    assert_mentions(sync.finish(1).err, "log", "4711")
    target.sql("INSERT INTO log VALUES (4711, NULL)")
    lockstep.catch_up()
    assert_same(source, target)


def test_folding_does_not_hide_a_missing_row(lockstep, items, target):
    lockstep.catch_up(items, target)
    target.sql("DELETE FROM items WHERE id = 2")
    items.each("DELETE FROM items WHERE id = 2", "INSERT INTO items VALUES (2, 'again')")
    assert_failed(lockstep, "items")


def test_skip_does_not_discard_from_a_healthy_pipeline(lockstep, items, sqlite_target):
    lockstep.catch_up(items, sqlite_target)
    items.sql(WRITE)
    assert_mentions(lockstep.fails("skip"), "transaction")
    lockstep.catch_up()
    assert_same(items, sqlite_target)


def test_wait_does_not_hide_why_the_pipeline_failed(lockstep, items, sqlite_target):
    lockstep.catch_up(items, sqlite_target)
    sqlite_target.sql("INSERT INTO items VALUES (4711, 'mine')")
    items.sql("INSERT INTO items VALUES (4711, 'theirs')")
    assert_failed(lockstep, "4711")
    assert_mentions(lockstep.fails("wait"), "4711")


def test_a_target_that_lost_its_position_is_not_written_to(lockstep, source, target):
    source.sql("CREATE TABLE log (n int); INSERT INTO log VALUES (1)")
    lockstep.catch_up(source, target)
    schema = "lockstep." if target.engine == "postgres" else ""
    target.each(*(f"DROP TABLE IF EXISTS {schema}{name}" for name in target.own_tables()))
    source.sql("INSERT INTO log VALUES (2)")
    assert_mentions(lockstep.catch_up(status=1).err, "log|position", f"{MEND}|--if-exists")
    assert target.column("SELECT n FROM log") == [1]


def test_a_deleted_target_does_not_get_only_the_later_changes(lockstep, items, sqlite_target):
    lockstep.catch_up(items, sqlite_target)
    for path in sqlite_target.path.parent.glob(sqlite_target.path.name + "*"):
        path.unlink()
    items.sql(WRITE)
    lockstep.catch_up()
    assert_same(items, sqlite_target)


def test_a_key_lost_while_stopped_is_made_up_for_at_the_next_start(lockstep, items, sqlite_target):
    lockstep.catch_up(items, sqlite_target, *STOP)
    items.sql("ALTER TABLE items DROP CONSTRAINT items_pkey")
    assert_mentions(lockstep("status", status=None).text, "items has lost its key")
    lockstep.catch_up(status=1)
    assert items.column("UPDATE items SET name = 'x' WHERE id = 1 RETURNING name") == ["x"]


def test_a_new_pipeline_replaces_a_changed_type(lockstep, source, pg_target):
    source.sql(SHAPES)
    lockstep.catch_up(source, pg_target, *STOP)
    source.each("ALTER TYPE mood ADD VALUE 'meh'", "INSERT INTO people VALUES (2, 'meh', 0)")
    lockstep.catch_up(status=1)
    lockstep("teardown", "--yes")
    lockstep.catch_up(source, pg_target, "--if-exists", "replace")
    assert pg_target.column("SELECT feeling::text FROM people ORDER BY id") == ["sad", "meh"]
