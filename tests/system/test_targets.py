"""What a target already holds, and what its role may do."""

import pytest

from databases import assert_same
from product import assert_mentions, wait_until

AUDIT = """
    CREATE TABLE audit (id int);
    CREATE FUNCTION write_audit() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO public.audit VALUES (NEW.id); RETURN NEW; END';
    CREATE TRIGGER audited AFTER INSERT ON items FOR EACH ROW EXECUTE FUNCTION write_audit();"""
ORDERS = """
    CREATE TABLE orders (id int PRIMARY KEY,
        item int CONSTRAINT of_item REFERENCES items ON DELETE CASCADE ON UPDATE CASCADE);
    INSERT INTO orders VALUES (1, 1), (2, 2);"""
GUARDS = """SELECT tgname FROM pg_trigger WHERE NOT tgisinternal
            UNION SELECT conname FROM pg_constraint WHERE contype = 'f'
            AND connamespace = 'public'::regnamespace ORDER BY 1"""
BOTH_COMMANDS = pytest.mark.parametrize("command", [["copy"], ["sync", "--until-caught-up"]],
                                        ids=lambda words: words[0])


@pytest.mark.parametrize("may_bypass", [True, False])
def test_triggers_and_cascades_do_not_run_again(lockstep, items, pg_target, may_bypass):
    items.sql(AUDIT + ORDERS)
    if may_bypass:
        pg_target.allow_replica_role()
    first = lockstep.catch_up(items, pg_target)
    assert pg_target.column(GUARDS) == (["audited", "of_item"] if may_bypass else [])
    if not may_bypass:
        assert_mentions(first.text, "audited", "of_item", "session_replication_role")
    items.each("INSERT INTO items VALUES (4, 'four'); INSERT INTO orders VALUES (3, 4)",
               "DELETE FROM items WHERE id = 1", "UPDATE items SET id = 9 WHERE id = 2")
    lockstep.catch_up()
    assert_same(items, pg_target)
    items.each("TRUNCATE items CASCADE", "INSERT INTO items VALUES (5, 'five')")
    lockstep.catch_up()
    assert_same(items, pg_target)


def test_an_update_never_sets_off_a_cascade_of_deletes(lockstep, items, pg_target):
    """The foreign key that was left out is added by hand, and then unique values change places."""
    items.sql(ORDERS + "ALTER TABLE items ADD UNIQUE (name)")
    sync = lockstep.follow(items, pg_target)
    pg_target.sql("ALTER TABLE orders ADD FOREIGN KEY (item) REFERENCES items ON DELETE CASCADE")
    items.sql("""UPDATE items SET name = 'a' WHERE id = 1;
                 UPDATE items SET name = 'b' WHERE id = 2""")
    lockstep.wait()
    items.sql("""UPDATE items SET name = 'c' WHERE id = 1; UPDATE items SET name = 'a' WHERE id = 2;
                 UPDATE items SET name = 'b' WHERE id = 1""")
    lockstep.wait()
    assert_same(items, pg_target)
    pg_target.sql("""UPDATE items SET name = 'c' WHERE id = 1;
                     UPDATE items SET name = 'b' WHERE id = 2;
                     UPDATE items SET name = 'a' WHERE id = 1""")
    repair = lockstep("verify", "--repair", status=None)
    assert pg_target.count("orders") == 2
    assert repair.process.returncode and "session_replication_role" in repair.text
    sync.stop()


def test_a_batch_is_not_sent_again_for_each_table_that_refuses_it(lockstep, source, pg_target):
    def in_each(sql):
        source.sql("".join(sql.replace("@", f"t{n}") for n in range(20)))
    pg_target.allow_replica_role()
    in_each("CREATE TABLE @ (id int PRIMARY KEY, p int UNIQUE); INSERT INTO @ VALUES (1,1), (2,2);")
    lockstep.catch_up(source, pg_target)
    in_each("UPDATE @ SET p = 3 WHERE p = 1; UPDATE @ SET p = 1 WHERE p = 2;"
            "UPDATE @ SET p = 2 WHERE p = 3;")
    lockstep.catch_up()
    assert wait_until(lambda: pg_target.column(
        "SELECT xact_rollback FROM pg_stat_database WHERE datname = 'mirror'")[0]) < 15
    assert_same(source, pg_target)


def test_copy_does_not_leave_out_triggers_and_foreign_keys(lockstep, items, pg_target):
    items.sql(AUDIT + ORDERS)
    lockstep("copy", items, pg_target)
    assert pg_target.column(GUARDS) == ["audited", "of_item"]
    assert_same(items, pg_target)


def test_an_existing_trigger_never_fires(lockstep, items, pg_target):
    pg_target.sql("CREATE TABLE items (id int PRIMARY KEY, name text);" + AUDIT)
    assert_mentions(lockstep.fails("sync", items, pg_target), "items", "session_replication_role")
    pg_target.allow_replica_role()
    lockstep.catch_up(items, pg_target)
    items.sql("INSERT INTO items VALUES (4, 'four')")
    lockstep.catch_up()
    assert (pg_target.count("items"), pg_target.count("audit")) == (4, 0)


def test_truncate_does_not_cascade_to_the_targets_own_tables(lockstep, items, pg_target):
    pg_target.allow_replica_role()
    lockstep.catch_up(items, pg_target)
    pg_target.sql(ORDERS)
    items.sql("TRUNCATE items CASCADE")
    sync = lockstep.catch_up(status=None)
    assert pg_target.count("orders") == 2
    assert pg_target.count("items") == 0 or (sync.process.returncode == 1 and "orders" in sync.err)


@BOTH_COMMANDS
@pytest.mark.parametrize("choice, columns", [
    ("truncate", ["id", "name", "note"]), ("replace", ["id", "name"])])
def test_rows_on_the_target_go_only_when_asked(lockstep, items, target, command, choice, columns):
    target.each("CREATE TABLE items (id int PRIMARY KEY, name text, note text)",
                "INSERT INTO items VALUES (9, 'precious', NULL)",
                "CREATE TABLE bystander (n int)", "INSERT INTO bystander VALUES (1)")
    before = items.footprint()
    for flags in [], ["--if-exists", "fail"]:
        assert_mentions(lockstep.fails(*command, items, target, *flags),
                        "items", "rows", "--if-exists")
    assert target.column("SELECT name FROM items") == ["precious"]
    assert (items.footprint(), target.own_tables(), lockstep.home.exists()) == (before, [], False)
    lockstep(*command, items, target, "--if-exists", choice)
    assert_same(items, target)
    assert (target.columns("public.items"), target.count("bystander")) == (columns, 1)


def test_if_exists_does_not_empty_the_target_again_on_resuming(lockstep, items, target):
    lockstep.catch_up(items, target, "--if-exists", "replace")
    target.sql("INSERT INTO items VALUES (9, 'marker')")
    lockstep.catch_up(items, target, "--if-exists", "replace")
    assert target.count("items") == 4


def test_an_existing_table_without_a_column_is_refused(lockstep, items, target):
    target.sql("CREATE TABLE items (id int PRIMARY KEY)")
    assert_mentions(lockstep.fails("sync", items, target), "items", r"\bname\b")
    assert items.slots() == []


def test_a_coarser_target_collation_does_not_merge_keys(lockstep, source, sqlite_target):
    source.sql("CREATE TABLE names (k text PRIMARY KEY); INSERT INTO names VALUES ('ann')")
    sqlite_target.sql("CREATE TABLE names (k text PRIMARY KEY ON CONFLICT REPLACE COLLATE NOCASE)")
    lockstep.catch_up(source, sqlite_target, status=None)  # Preflight may refuse it already.
    source.sql("INSERT INTO names VALUES ('Ann')")
    assert_mentions(lockstep.catch_up(source, sqlite_target, status=1).err, "names")
    assert "Ann" not in sqlite_target.column("SELECT k FROM names")


def test_a_deadlock_on_the_target_is_retried(lockstep, items, pg_target):
    sync = lockstep.follow(items, pg_target, "--ordered")
    with pg_target.admin.connect(autocommit=False) as rival:
        rival.execute("SET deadlock_timeout = '1h'; SELECT FROM items WHERE id = 2 FOR UPDATE")
        items.sql("UPDATE items SET name = 'a' WHERE id = 1; DELETE FROM items WHERE id = 2")
        sync.until(lambda: pg_target.count("pg_locks WHERE NOT granted"))
        rival.execute("SET statement_timeout = '50s'; SELECT FROM items WHERE id = 1 FOR UPDATE")
    lockstep.wait()
    assert_same(items, pg_target)


def test_another_writer_of_a_sqlite_target_is_waited_for(lockstep, items, sqlite_target):
    sync = lockstep.follow(items, sqlite_target)
    with sqlite_target.connect() as writer:
        writer.execute("BEGIN IMMEDIATE")
        items.sql("INSERT INTO items VALUES (4, 'four')")
        lockstep.fails("wait", "--timeout", 1)
    lockstep.wait()
    assert_same(items, sqlite_target)
    sync.stop()
