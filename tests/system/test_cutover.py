"""After `cutover` the application works on the target, and nothing that it wrote is missing."""

import threading
from contextlib import contextmanager

import psycopg
import pytest

from databases import assert_same
from portable import pairs
from product import assert_mentions, wait_until
from workloads import let_grow

CUTOVER = "cutover", "--quiet-for", "0.1"
COUNTER = {"postgres": "int GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
           "mysql": "int AUTO_INCREMENT PRIMARY KEY", "sqlite": "integer PRIMARY KEY AUTOINCREMENT"}
AUDIT = "INSERT INTO audit VALUES (NEW.note)"
TRIGGER = {
    "postgres": f"""CREATE FUNCTION noted() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN {AUDIT}; RETURN NULL; END';
        CREATE TRIGGER noted AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION noted()""",
    "mysql": f"CREATE TRIGGER noted AFTER INSERT ON orders FOR EACH ROW {AUDIT}",
    "sqlite": f"CREATE TRIGGER noted AFTER INSERT ON orders BEGIN {AUDIT}; END"}
ORDER = "INSERT INTO orders (note) VALUES ('next')"
FOLLOW_BINLOG = "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO app"


def open_shop(source):
    if source.engine == "mysql":
        source.admin.sql("SET GLOBAL log_bin_trust_function_creators = 1")
    source.each("CREATE TABLE kinds (id int PRIMARY KEY)", "INSERT INTO kinds VALUES (7)",
                f"""CREATE TABLE orders (id {COUNTER[source.engine]}, kind int NOT NULL DEFAULT 7,
                    note varchar(20), FOREIGN KEY (kind) REFERENCES kinds (id))""",
                "CREATE TABLE audit (note varchar(20))", TRIGGER[source.engine], ORDER)


def hire_clerk(database):
    """The application's own account, which lockstep's can see and give rights to."""
    if database.engine == "sqlite":
        return database
    database.admin.each(*{
        "postgres": ["CREATE ROLE clerk LOGIN"],
        "mysql": ["CREATE USER clerk", "GRANT SELECT ON mysql.* TO app",
                  f"GRANT ALL ON {database.name}.* TO app WITH GRANT OPTION",
                  "SET GLOBAL log_bin_trust_function_creators = 1"]}[database.engine])
    return database.as_user("clerk")


@contextmanager
def ordering(database):
    done = threading.Event()

    def order():
        while not done.wait(0.01):
            database.sql(ORDER)

    thread = threading.Thread(target=order)
    thread.start()
    try:
        yield
        assert thread.is_alive(), "the application failed"
    finally:
        done.set()
        thread.join()


@contextmanager
def in_transaction(database, statement):
    """Commits at the end."""
    with database.connect() as session:
        session.execute("BEGIN")
        session.execute(statement)
        yield
        session.execute("COMMIT")


def is_waiting(database):
    return database.admin.sql(
        "SELECT 1 FROM pg_locks WHERE NOT granted" if database.engine == "postgres" else
        "SELECT 1 FROM information_schema.processlist WHERE state LIKE '%metadata lock'")


def test_the_next_insert_works_under_the_applications_role(any_source, any_target, lockstep):
    source, target = any_source, any_target
    open_shop(source)
    hire_clerk(source)
    if source.engine != "sqlite":
        source.admin.each("GRANT SELECT, INSERT ON orders TO clerk",
                          "GRANT INSERT ON audit TO clerk")
    if target.engine == "mysql":
        clerk = hire_clerk(target)
    sync = lockstep.follow(source, target)
    if target.engine != "mysql":
        clerk = hire_clerk(target)  # Only after the load.
    source.each(ORDER, ORDER, "DELETE FROM orders WHERE id = 3")

    said = lockstep(*CUTOVER).out
    assert_mentions(said, "may move", "lockstep teardown")
    assert_mentions(sync.finish().err, "Stopped by `lockstep cutover`")
    assert_same(source, target)
    if source.engine == "sqlite" and target.engine != "sqlite":
        target.admin.each(*(line.replace("YOUR_APPLICATION", "clerk") for line in said.splitlines()
                            if line.startswith("  GRANT")))
    clerk.sql(ORDER)
    assert target.sql("SELECT id, kind FROM orders ORDER BY id") == [(1, 7), (2, 7), (4, 7)]
    assert target.count("audit") == 3 + (source.engine == target.engine)
    if target.engine != "sqlite":
        with pytest.raises(Exception, match="foreign key"):
            clerk.sql("INSERT INTO orders (kind) VALUES (8)")
    if "sqlite" not in (source.engine, target.engine):
        with pytest.raises(Exception, match="denied"):
            clerk.sql("DELETE FROM orders")
    assert not (source.slots() if source.engine == "postgres" else source.own_tables())


def test_it_refuses_while_writes_go_on_and_ends_the_pipeline_after(any_source, sqlite_target,
                                                                   lockstep):
    source, target = any_source, sqlite_target
    open_shop(source)
    sync = lockstep.follow(source, target)
    with ordering(source):
        assert_mentions(lockstep.fails("cutover", "--timeout", 0.3), "writes go on.*was written")
    with in_transaction(source, ORDER):
        assert_mentions(lockstep.fails(*CUTOVER, "--timeout", 0), "writes go on.*open transaction")
    assert_mentions(lockstep("cutover", "--dry-run").out, "would", "counters")
    lockstep.wait()
    assert_same(source, target)

    sync.stop()
    source.sql(ORDER)
    lockstep(*CUTOVER)
    assert_same(source, target)
    lockstep("verify")
    source.sql(ORDER)
    for command in ["sync"], ["verify", "--repair"], ["reload", "orders"]:
        assert_mentions(lockstep.fails(*command), "was cut over")
    assert_mentions(lockstep.fails("cutover", "--reverse"), "too late")
    assert_mentions(lockstep("cutover").out, "was made at")
    assert_mentions(lockstep("status", status=3).out, "cut over at")
    assert target.count("orders") == source.count("orders") - 1
    lockstep("teardown", "--yes")
    assert not target.own_tables() and not lockstep.home.exists()


def test_every_sequence_is_set_and_one_that_moves_is_a_write(items, pg_target, lockstep):
    items.sql("""CREATE SEQUENCE loose; CREATE SEQUENCE down INCREMENT -5; CREATE SEQUENCE unused;
        CREATE SEQUENCE ring MAXVALUE 3 CYCLE; SELECT setval('ring', 3);
        CREATE SCHEMA sales; CREATE TABLE sales.t (id int PRIMARY KEY DEFAULT nextval('loose'))""")
    items.admin.sql("""CREATE ROLE keeper ROLE app; CREATE TABLE kept (id serial);
                       ALTER TABLE kept OWNER TO keeper""")
    pg_target.admin.sql("CREATE ROLE keeper")  # lockstep may not make it an owner.
    lockstep.follow(items, pg_target)
    clerk = hire_clerk(pg_target)
    hire_clerk(items)
    items.admin.sql("CREATE ROLE reader LOGIN; GRANT SELECT ON items TO reader")
    items.sql("""CREATE SEQUENCE newer START 40; INSERT INTO sales.t DEFAULT VALUES;
        SELECT nextval('down'), nextval('down'), nextval('ring'), nextval('newer');
        GRANT USAGE ON SCHEMA sales TO clerk; GRANT SELECT, INSERT ON sales.t TO clerk;
        GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO clerk""")

    refused = lockstep.start("cutover", "--quiet-for", 0.5, "--timeout", 0)
    wait_until(lambda: not items.sql("SELECT nextval('loose')") or not refused.running)
    assert_mentions(refused.finish(1).err, "a sequence .* moved")
    last = items.value("SELECT last_value FROM loose")
    assert_mentions(lockstep(*CUTOVER).out,
                    "CREATE ROLE .reader. LOGIN .*GRANT SELECT ON TABLE public.items TO reader;")
    assert clerk.value("INSERT INTO sales.t DEFAULT VALUES RETURNING id") == last + 1
    assert [clerk.value(f"SELECT nextval('{name}')")
            for name in ("down", "unused", "ring", "newer")] == [-11, 1, 2, 41]


@pairs("postgres-postgres", "mysql-mysql", "sqlite-sqlite")
def test_what_the_source_has_changed_since_the_load_comes_too(any_source, any_target, lockstep):
    source, target, engine = any_source, any_target, any_source.engine
    open_shop(source)
    hire_clerk(target)
    source.each("CREATE VIEW changed AS SELECT 1 AS n", "CREATE VIEW edited AS SELECT 1 AS n",
                """CREATE TABLE gone (a int REFERENCES orders (id) ON DELETE NO ACTION, b int,
                   FOREIGN KEY (b) REFERENCES orders (id))""", "INSERT INTO gone VALUES (1, 1)",
                TRIGGER[engine].replace("noted", "former"))
    if engine == "postgres":
        target.allow_replica_role()
        source.sql("""CREATE SEQUENCE loose;
            CREATE TABLE t (a int DEFAULT nextval('loose') NOT NULL, b serial, c int NOT NULL)""")
    lockstep.follow(source, target)
    target.each("DROP VIEW edited", "CREATE VIEW edited AS SELECT 3 AS n")
    on = " ON orders" * (engine == "postgres")
    source.each("DROP VIEW changed", "CREATE VIEW changed AS SELECT 2 AS m", "DROP TABLE gone",
                f"DROP TRIGGER former{on}", f"DROP TRIGGER noted{on}",
                TRIGGER[engine].replace("NEW.note", "NULL")
                .replace("CREATE F", "CREATE OR REPLACE F"))
    if engine == "postgres":
        source.sql("""ALTER SEQUENCE loose RENAME TO free; ALTER SEQUENCE t_b_seq RENAME TO b;
            ALTER TABLE t ALTER b TYPE bigint, ALTER c ADD GENERATED ALWAYS AS IDENTITY;
            ALTER SEQUENCE b AS bigint RESTART 5000000000; INSERT INTO t DEFAULT VALUES""")
    lockstep(*CUTOVER)
    for database in source, target:
        database.each(*["PRAGMA foreign_keys = ON"] * (engine == "sqlite"), "DELETE FROM orders",
                      ORDER, *["INSERT INTO t DEFAULT VALUES"] * (engine == "postgres"))
    assert_same(source, target)
    assert target.sql("SELECT m, n FROM changed, edited") == [(2, 3)]


def test_what_takes_time_comes_after_the_move_and_bears_kills(source, pg_target, lockstep):
    """The target's role cannot bypass triggers, so they and the foreign keys have had to wait."""
    open_shop(source)
    source.sql("""
        CREATE TABLE parts (id int, kind int REFERENCES kinds) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF parts DEFAULT; INSERT INTO parts VALUES (1, 7);
        CREATE RULE kept AS ON DELETE TO kinds DO INSTEAD NOTHING;
        CREATE MATERIALIZED VIEW total AS SELECT count(*), pg_advisory_xact_lock(1)::text FROM kinds
        """)
    validated = "SELECT convalidated FROM pg_constraint WHERE contype = 'f'"
    sync = lockstep.follow(source, pg_target)
    assert_mentions(lockstep("cutover", "--dry-run").out,
                    "create trigger.*while it runs.*refresh.*validate")
    with in_transaction(pg_target, "LOCK kinds IN SHARE MODE"):
        cutover = lockstep.start(*CUTOVER)
        cutover.until(lambda: is_waiting(pg_target))
        cutover.kill()
    source.sql(ORDER)
    lockstep.wait()
    assert not pg_target.sql(validated) and sync.running

    with in_transaction(pg_target, "SELECT pg_advisory_xact_lock(1)"):
        with in_transaction(pg_target, "LOCK kinds IN SHARE MODE"):
            cutover = lockstep.start(*CUTOVER)
            cutover.until(lambda: is_waiting(pg_target))
            source.sql(ORDER)
        cutover.until(lambda: "may move" in cutover.out)
        assert_mentions(cutover.kill().err, "was written")
    assert_same(source, pg_target)
    assert pg_target.column(validated) == [False, False]
    assert_mentions(lockstep.fails("sync"), "cut over.*cutover` again")

    pg_target.each(ORDER, "DELETE FROM kinds")
    assert "Not carried" not in lockstep(*CUTOVER).out
    assert pg_target.column(validated) == [True] * 3
    assert pg_target.count("audit") == 4 and pg_target.value("SELECT count FROM total") == 1
    assert not source.slots()


def test_a_kill_among_mysqls_triggers_fires_none_twice(mysql_source, mysql_target, lockstep):
    source, target = mysql_source, mysql_target
    open_shop(source)
    hire_clerk(target)
    source.each("CREATE TRIGGER sorted BEFORE INSERT ON kinds FOR EACH ROW SET NEW.id = NEW.id + 1",
                "CREATE EVENT daily ON SCHEDULE EVERY 1 DAY DO DELETE FROM audit WHERE FALSE")
    sync = lockstep.follow(source, target)
    assert_mentions(lockstep.fails(*CUTOVER, "--reverse"), "the way back", "REPLICATION")
    with in_transaction(target, "SELECT * FROM kinds"):
        cutover = lockstep.start(*CUTOVER)
        cutover.until(lambda: is_waiting(target) and target.sql("SHOW TRIGGERS"))
        cutover.kill()
    source.sql(ORDER)
    assert_mentions(sync.finish(1).err, "cutover` again")
    target.admin.sql(FOLLOW_BINLOG)
    source.sql("ALTER EVENT daily DISABLE")
    assert_mentions(lockstep(*CUTOVER, "--reverse").out, "drop trigger noted on the old")
    assert len(target.sql("SHOW TRIGGERS")) == 2 and len(target.sql("SHOW EVENTS")) == 1
    target.each(ORDER, "INSERT INTO kinds VALUES (1)")
    lockstep.catch_up()
    assert_same(source, target)
    lockstep("teardown", "--yes")
    assert len(source.sql("SHOW TRIGGERS")) == 2


@pytest.mark.parametrize("engine", ["mysql_target", "sqlite_target"])
def test_a_partitioned_table_is_writable_under_its_name(engine, source, request, lockstep):
    target = request.getfixturevalue(engine)
    source.sql("""
        CREATE TABLE events (id serial, day date, n int DEFAULT 5 CHECK (n > 0),
                             PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
        CREATE TABLE past PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
        CREATE TABLE rest PARTITION OF events DEFAULT PARTITION BY HASH (id);
        CREATE TABLE leaf PARTITION OF rest FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE TABLE notes (id int, day date, FOREIGN KEY (id, day) REFERENCES events);
        INSERT INTO events (day) VALUES ('2010-01-01'), ('2030-01-01');
        SELECT nextval('events_id_seq')""")
    source.allow_replica_role()
    if target.engine == "mysql":
        target.admin.sql(FOLLOW_BINLOG)
    lockstep.catch_up(source, target)
    assert_mentions(lockstep("cutover", "--dry-run").out, "merge the partitions of events.*grows")
    lockstep(*CUTOVER, "--reverse")
    assert target.tables() == ["events", "notes"]
    target.each("INSERT INTO events (day) VALUES ('2011-01-01')",
                "UPDATE events SET n = 6, day = '2012-01-01' WHERE id = 2")
    if target.engine == "mysql":
        with pytest.raises(Exception, match="foreign key"):
            target.sql("INSERT INTO notes VALUES (9, '2011-01-01')")
    lockstep.catch_up()
    rows = [(1, 5), (2, 6), (4, 5)]
    assert target.sql("SELECT id, n FROM events ORDER BY id") == rows
    assert source.sql("SELECT id, n FROM past ORDER BY id") == rows and not source.count("rest")


@pytest.mark.parametrize("old, new", [("source", "pg_target"), ("mysql_source", "sqlite_target"),
                                      ("sqlite_source", "mysql_target")])
def test_the_way_back_misses_no_write_and_can_be_cut_over(old, new, request, lockstep):
    old, new = map(request.getfixturevalue, (old, new))
    open_shop(old)
    old.each("CREATE TABLE former (id int PRIMARY KEY, secret int)",
             "INSERT INTO former VALUES (1, 9)")
    new.each("CREATE TABLE unrelated (id int)")
    if new.engine == "mysql":
        new.admin.sql(FOLLOW_BINLOG)
    sync = lockstep.follow(old, new, "--rename", "former=latter",
                           "--exclude-column", "former.secret")
    if old.engine == "postgres":
        assert_mentions(lockstep.fails(*CUTOVER, "--reverse"), "session_replication_role")
        assert sync.running and not new.slots()
        old.allow_replica_role()
        new.allow_replica_role()

    cutover = lockstep.start(*CUTOVER, "--reverse")
    cutover.until(lambda: "may move" in cutover.out)
    with ordering(new):
        assert_mentions(cutover.finish().out, "lockstep sync")
        assert_mentions(lockstep(*CUTOVER, "--reverse").out, "was made at")
        new.each("INSERT INTO latter VALUES (2)",
                 "INSERT INTO unrelated VALUES (1)")
        back = lockstep.follow()
        let_grow(old, "orders", 5)
    assert_mentions(lockstep.fails("reload", "latter"), "holds rows")  # It would lose `secret`.
    status = lockstep.status()
    assert status["way_back"] and not any(table["rows_loaded"] for table in status["tables"])
    lockstep(*CUTOVER, "--reverse")
    back.finish()
    tables = [name for name in old.tables() if "former" not in name]
    assert_same(old, new, *tables)
    assert old.sql("SELECT * FROM former ORDER BY id") == [(1, 9), (2, None)]

    noted = old.count("audit")
    old.sql(ORDER)
    assert old.count("audit") == noted + 1
    lockstep.catch_up()
    assert_same(old, new, *tables)
    lockstep("teardown", "--yes")
    assert not old.own_tables() and not new.own_tables() and not lockstep.home.exists()


def test_recovery_of_the_way_back_keeps_an_excluded_column(sqlite_source, pg_target, lockstep):
    old, new = sqlite_source, pg_target
    old.each("CREATE TABLE t (id int PRIMARY KEY, secret int)", "INSERT INTO t VALUES (1, 9)")
    lockstep.catch_up(old, new, "--exclude-column", "t.secret")
    lockstep(*CUTOVER, "--reverse")
    old.sql("INSERT INTO t VALUES (2, 8)")
    new.sql("INSERT INTO t VALUES (2)")
    lockstep.catch_up(status=1)
    lockstep("verify", "--repair")
    new.sql("DELETE FROM t WHERE id = 2")
    lockstep.catch_up()
    new.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
    assert_mentions(lockstep.fails("cutover", "--dry-run"), "--recover")
    assert_mentions(lockstep.catch_up("--recover", status=1).err, "add-table.*--if-exists")
    assert old.sql("SELECT * FROM t") == [(1, 9)]
    lockstep("add-table", "t", "--if-exists", "truncate")
    lockstep.catch_up()
    assert old.sql("SELECT * FROM t") == [(1, None)]


def test_commands_at_once_lose_nothing(items, pg_target, lockstep):
    items.sql("CREATE TABLE other (id serial)")
    lockstep.catch_up(items, pg_target, "--exclude-table", "items")
    for repair in [lockstep.start("verify", "--repair") for _ in range(3)]:
        repair.finish()
    with in_transaction(pg_target, "ALTER SEQUENCE other_id_seq CACHE 1"):
        cutover = lockstep.start(*CUTOVER)
        cutover.until(lambda: is_waiting(pg_target))
        adding = lockstep.start("add-table", "items")
    cutover.finish()
    assert (adding.finish(None).process.returncode == 0) == ("public.items" in pg_target.tables())


def test_a_write_after_a_switch_that_cannot_be_undone_is_reported(source, pg_target, lockstep):
    open_shop(source)
    source.allow_replica_role()
    lockstep.catch_up(source, pg_target)
    with in_transaction(pg_target, "SELECT txid_current()"):  # The way back's slot waits for it.
        cutover = lockstep.start(*CUTOVER, "--reverse")
        cutover.until(lambda: is_waiting(pg_target))
        cutover.kill()
    assert_mentions(lockstep.fails("sync"), "cutover` again")
    source.sql(ORDER)
    assert_mentions(lockstep.fails(*CUTOVER, "--reverse"), "the target lacks.*was written")
    assert_mentions(lockstep(*CUTOVER, "--yes").out, "may move")
    assert not source.slots() and not pg_target.slots()
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        pg_target.sql("INSERT INTO orders (kind) VALUES (8)")
