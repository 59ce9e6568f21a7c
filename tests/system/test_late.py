"""Tables that are added, loaded again and removed while the others keep flowing."""

import random
import time
from contextlib import contextmanager

from databases import assert_same
from portable import SEED, Shop, insert, pairs, repeating
from product import assert_mentions, wait_until
from workloads import SLOW_LOAD, let_grow


def leftovers(target):
    if target.engine == "postgres":
        return target.column("""SELECT nspname::text FROM pg_namespace WHERE nspname ~ 'late'
                                UNION SELECT relname FROM pg_class WHERE relname ~ 'lockstep_late'
                                UNION SELECT pipeline FROM lockstep.pipelines
                                WHERE pipeline ~ 'late'""")
    return [name for name in target.own_tables() + target.column(
        "SELECT pipeline FROM lockstep_pipelines") if "late" in name]


def staged(target):
    """The staged tables that are full."""
    tables = "lockstep.tables" if target.engine == "postgres" else "lockstep_tables"
    return target.value(f"SELECT count(cut) FROM {tables} WHERE substr(pipeline, 10, 4) = 'late'")


@contextmanager
def always(target, query, expected):
    """No reader may fail, or see anything else."""
    seen = set()
    with repeating(lambda: seen.add(target.value(query))):
        yield
    assert seen == {expected}


def change(lockstep, *command):
    lockstep(*command)
    lockstep.wait()


@pairs("postgres-postgres", "mysql-mysql", "sqlite-sqlite")
def test_tables_come_and_go_under_writes(lockstep, any_source, any_target):
    shop = Shop(any_source)
    with shop.writing():
        sync = lockstep.follow(any_source, any_target, "--exclude-table", "ledger",
                               "--exclude-table", "tally")
        change(lockstep, "add-table", "ledger")
        let_grow(any_target, "ledger", 3)
        any_target.sql("UPDATE accounts SET filler = 'damaged'")
        with always(any_target, "SELECT count(*) FROM accounts", 300):
            change(lockstep, "reload", "accounts", "pages")
        change(lockstep, "remove-table", "ledger")
        kept = any_target.count("ledger")
        sync.stop()

        for command in "add-table tally", "reload seats", "remove-table pages":
            lockstep(*command.split())
        lockstep.follow()
        assert any_target.count("ledger") == kept
        lockstep("add-table", "ledger", "pages")
    lockstep.wait()
    assert_same(any_source, any_target)
    assert len(any_target.tables()) == 5 and leftovers(any_target) == []


@pairs("postgres-mysql", "mysql-sqlite", "sqlite-postgres")
def test_kills_during_a_reload_lose_and_repeat_nothing(lockstep, any_source, any_target):
    moments = random.Random(SEED)
    with Shop(any_source, accounts=2000).writing():
        lockstep.catch_up(any_source, any_target, "--exclude-table", "ledger")
        lockstep("add-table", "ledger")
        with always(any_target, "SELECT count(*) FROM accounts", 2000):
            for attempt in range(5):
                lockstep("reload", "accounts" if attempt % 2 else "tally")
                sync = lockstep.start("sync", "--trail-file-size", "16k")
                deadline = time.monotonic() + 1
                sync.until(lambda: staged(any_target) or time.monotonic() > deadline)
                time.sleep(moments.uniform(0, 0.08 * attempt))
                sync.kill()
            lockstep.follow()
    lockstep.wait()
    assert_same(any_source, any_target)
    assert leftovers(any_target) == []


def test_the_others_flow_and_finished_tables_outlast_a_kill(lockstep, source, target):
    source.sql(SLOW_LOAD + "CREATE TABLE log (n int); CREATE INDEX by_n ON early (n)")
    lockstep.catch_up(source, target, "--table", "log")
    lockstep("add-table", "early", "slow")
    with repeating(lambda: source.sql("INSERT INTO log VALUES (1); UPDATE early SET n = n + 1 "
                                      "WHERE id = 1")):
        sync = lockstep.start("sync", "--jobs", 1, "--max-rate", "100k")
        sync.until(lambda: lockstep.tables().get("public.slow", {}).get("rows_loaded"))
        let_grow(target, "log", 5)
        assert staged(target) == 1 and not {"early", "public.early"} & set(target.tables())
        sync.kill()
        source.sql("INSERT INTO early VALUES (0, 0)")
        sync = lockstep.follow()
    lockstep.wait()
    assert_same(source, target)
    assert lockstep.tables()["public.early"]["rows_loaded"] == 2000

    sync.stop()
    lockstep("reload", "early", "slow")
    sync = lockstep.start("sync", "--jobs", 1, "--max-rate", "100k")
    sync.until(lambda: staged(target))
    sync.kill()
    lockstep("teardown", "--yes")
    assert target.own_tables() == [] and len(target.tables()) == 3
    assert_same(source, target)


def dump(database):
    return sorted(line for line in database.admin.tool(
        "pg_dump", "-s", "-N", "lockstep").splitlines() if not line.startswith(("\\", "--")))


def test_postgres_keeps_what_depends_on_a_reloaded_table(lockstep, source, pg_target):
    source.sql("""
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
        CREATE TABLE "Odd ' t" (id serial PRIMARY KEY, k int GENERATED ALWAYS AS IDENTITY UNIQUE,
                                m mood, up int REFERENCES "Odd ' t", CHECK (id > 0));
        CREATE INDEX ON "Odd ' t" (m);
        CREATE TRIGGER theirs BEFORE INSERT ON "Odd ' t" FOR EACH ROW EXECUTE FUNCTION nothing();
        COMMENT ON TABLE "Odd ' t" IS 'odd';
        CREATE TABLE child (id int DEFAULT nextval('"Odd '' t_id_seq"') REFERENCES "Odd ' t");
        CREATE VIEW theirs AS SELECT * FROM "Odd ' t";
        CREATE TABLE parts (id serial PRIMARY KEY, n int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF parts DEFAULT;
        CREATE TABLE user_of_parts (id int REFERENCES parts);
        CREATE TABLE base (id int); CREATE TABLE heir (n int) INHERITS (base);
        INSERT INTO "Odd ' t" (m) VALUES ('sad'), ('glad'); INSERT INTO child VALUES (1);
        INSERT INTO parts (n) SELECT generate_series(1, 20); INSERT INTO user_of_parts VALUES (1);
        INSERT INTO base VALUES (1); INSERT INTO heir VALUES (2, 2)""")
    pg_target.allow_replica_role()
    pg_target.admin.sql("CREATE ROLE analyst")
    sync = lockstep.follow(source, pg_target)
    pg_target.sql("""
        CREATE VIEW mine WITH (security_barrier) AS SELECT id FROM theirs;
        CREATE MATERIALIZED VIEW stored AS SELECT * FROM mine; CREATE INDEX ON stored (id);
        CREATE FUNCTION double("Odd ' t") RETURNS int LANGUAGE sql AS 'SELECT $1.id * 2';
        REVOKE ALL ON FUNCTION double FROM PUBLIC;
        CREATE TRIGGER mine AFTER DELETE ON "Odd ' t" EXECUTE FUNCTION nothing();
        ALTER TABLE "Odd ' t" DISABLE TRIGGER mine, ENABLE ROW LEVEL SECURITY;
        CREATE POLICY mine ON "Odd ' t" TO analyst USING (id > 1);
        GRANT SELECT, UPDATE (m) ON "Odd ' t" TO analyst; GRANT SELECT ON mine, low TO analyst;
        GRANT USAGE ON "Odd ' t_id_seq" TO analyst""")
    before = dump(pg_target)
    with always(pg_target, "SELECT (SELECT count(*) FROM mine) + (SELECT count(*) FROM parts)"
                           " + (SELECT count(*) FROM base)", 24):
        change(lockstep, "reload", "Odd*", "low")
        assert dump(pg_target) == before

        # A reader whose snapshot is older than the new table holds up the swap, and no more.
        with pg_target.connect() as reader:
            reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            reload = lockstep.start("reload", "parts", "base", "heir")
            sync.until(lambda: staged(pg_target) == 4)
            source.sql("INSERT INTO child VALUES (2)")
            sync.until(lambda: pg_target.count("child") == 2)
            assert reader.execute("SELECT count(*) FROM parts").fetchall() == [(20,)]
        reload.finish()
        lockstep.wait()
    assert_same(source, pg_target)
    assert dump(pg_target) == sorted([*before, "    id integer,"])  # `heir` declares it too now
    assert pg_target.count("stored") == 2 and "not carried" not in sync.err
    assert pg_target.value("""INSERT INTO "Odd ' t" DEFAULT VALUES RETURNING id + k""") == 6


FAMILY = """
    CREATE TABLE top (id int PRIMARY KEY);
    CREATE TABLE middle (id int PRIMARY KEY, top int, n int, CONSTRAINT small CHECK (n < 9),
        CONSTRAINT to_top FOREIGN KEY (top) REFERENCES top (id) ON DELETE CASCADE);
    CREATE TABLE bottom (id int PRIMARY KEY, middle int,
        CONSTRAINT to_middle FOREIGN KEY (middle) REFERENCES middle (id) ON DELETE CASCADE);
    CREATE INDEX by_n ON middle (n);
    CREATE VIEW both_ends AS SELECT top, bottom.id FROM bottom JOIN middle ON middle.id = middle"""


def family(database):
    database.each(FAMILY, insert("top", ((n,) for n in range(1000))).replace(",)", ")"),
                  insert("middle", ((n, n, 0) for n in range(1000))),
                  insert("bottom", ((n, n) for n in range(1000))))


def definitions(mysql):
    return [mysql.sql(f"SHOW CREATE TABLE {name}") for name in mysql.tables()]


def test_mysql_keeps_keys_and_cascades_right_around_a_reload(lockstep, mysql_source, mysql_target):
    family(mysql_source)
    lockstep.follow(mysql_source, mysql_target)
    before = definitions(mysql_target)
    mysql_target.sql("ALTER TABLE middle ADD mine int DEFAULT 7")
    with repeating(lambda: mysql_source.sql("DELETE FROM top ORDER BY id LIMIT 1")), \
            repeating(lambda: mysql_target.count("both_ends")):
        for table in "top", "middle", "bottom":
            change(lockstep, "reload", table)
    lockstep.wait()
    assert_same(mysql_source, mysql_target)
    assert mysql_target.column("SELECT DISTINCT mine FROM middle_replaced") == [7]
    mysql_target.sql("DROP TABLE middle_replaced")
    assert definitions(mysql_target) == before and leftovers(mysql_target) == []


def test_mysql_keeps_the_text_of_a_trigger_through_a_reload(lockstep, mysql_source, mysql_target):
    mysql_source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    mysql_target.admin.sql("SET GLOBAL log_bin_trust_function_creators = 1")
    lockstep.follow(mysql_source, mysql_target)
    mysql_target.sql(r"""CREATE TRIGGER mine /*My own, it's*/ BEFORE UPDATE ON t
                         FOR EACH ROW SET @said = 'it''s \\n 😀'""")
    change(lockstep, "reload", "t")
    assert mysql_target.value("UPDATE t SET id = 1; SELECT @said") == r"it's \n 😀"


def test_a_converted_table_keeps_its_names_and_gets_its_new_type(lockstep, mysql_source, pg_target):
    family(mysql_source)
    mysql_source.each("CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, e enum('a', 'b'), n int,"
                      " KEY by_n (n))", "INSERT INTO t VALUES (4, 'a', 0)")
    pg_target.allow_replica_role()
    sync = lockstep.follow(mysql_source, pg_target)
    pg_target.sql("CREATE VIEW mine AS SELECT id FROM t WHERE e = 'a'")
    before = dump(pg_target)
    change(lockstep, "reload", "t", "middle")
    assert dump(pg_target) == before and "went with" not in sync.err
    mysql_source.sql("ALTER TABLE t MODIFY e enum('c', 'a')")
    lockstep.wait()
    assert pg_target.value("SELECT enum_range(NULL::t_e_enum)::text") == '{"",c,a}'
    assert pg_target.value("INSERT INTO t (e) VALUES ('a') RETURNING id") == 5
    assert pg_target.count("mine") == 2 and leftovers(pg_target) == []


def test_a_kill_between_mysqls_rename_and_its_record_is_made_up_for(lockstep, source, mysql_target):
    """The server completes the rename once the reader lets go, although its client has died."""
    family(source)
    sync = lockstep.follow(source, mysql_target)
    before = definitions(mysql_target)
    with mysql_target.connect() as reader:
        reader.execute("BEGIN; SELECT 1 FROM bottom LIMIT 1")
        lockstep("reload", "top", "bottom")
        source.sql("CREATE TABLE new (n int); INSERT INTO new VALUES (1)")
        sync.until(lambda: mysql_target.admin.sql(
            "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'RENAME TABLE%%'"
            " AND info LIKE '%%`new`%%' AND info LIKE '%%`bottom`%%'"))
        sync.kill()
    source.sql("DELETE FROM top WHERE id < 9; INSERT INTO new VALUES (2)")
    lockstep.catch_up()
    assert_same(source, mysql_target)
    mysql_target.sql("DROP TABLE new")
    assert definitions(mysql_target) == before and leftovers(mysql_target) == []


def test_sqlite_keeps_its_schema_around_a_reload(lockstep, sqlite_source, sqlite_target):
    def schema():
        return sqlite_target.sql("""SELECT type, name, tbl_name, replace(sql, '"', '')
                                    FROM sqlite_master ORDER BY name""")

    family(sqlite_source)
    sqlite_source.each("CREATE TABLE counted (id integer PRIMARY KEY AUTOINCREMENT, n UNIQUE)",
                       "INSERT INTO counted VALUES (7, 1), (8, 2); DELETE FROM counted WHERE n = 2")
    lockstep.follow(sqlite_source, sqlite_target)
    sqlite_target.sql("CREATE TRIGGER mine AFTER DELETE ON middle BEGIN SELECT 1; END")
    before = schema()
    with always(sqlite_target, "SELECT count(*) FROM both_ends", 1000):
        change(lockstep, "reload", "top", "middle", "counted")
    assert schema() == before and sqlite_target.value("PRAGMA integrity_check") == "ok"
    assert sqlite_target.sql("SELECT * FROM sqlite_sequence") == [("counted", 8)]
    assert sqlite_target.sql("SELECT 1 FROM sqlite_stat1 WHERE idx = 'by_n' AND tbl = 'middle'")


def test_new_partitions_kept_tables_and_names_that_come_back(lockstep, source, any_target):
    source.sql("""CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY LIST (id);
                  CREATE TABLE one PARTITION OF parts FOR VALUES IN (1);
                  CREATE TABLE phoenix (id serial PRIMARY KEY); CREATE TABLE theirs (id int);
                  INSERT INTO parts VALUES (1); INSERT INTO phoenix VALUES (1), (2);
                  INSERT INTO theirs VALUES (1), (2)""")
    any_target.each("CREATE TABLE theirs (id int, extra int DEFAULT 7)",
                    "INSERT INTO theirs VALUES (8, 0), (9, 0)")
    sync = lockstep.follow(source, any_target, "--exclude-table", "theirs")
    assert_mentions(lockstep.fails("add-table", "theirs"), "holds rows in .*theirs", "--if-exists")
    with always(any_target, "SELECT count(*) FROM theirs", 2):
        lockstep("add-table", "theirs", "--if-exists", "truncate")
        source.sql("""CREATE TABLE two PARTITION OF parts FOR VALUES IN (2); DROP TABLE phoenix;
                      INSERT INTO parts VALUES (2); UPDATE theirs SET id = id + 1""")
        lockstep.wait()
        source.sql("""CREATE TYPE bird AS ENUM ('new');
                      CREATE TABLE phoenix (id serial PRIMARY KEY, b bird);
                      INSERT INTO phoenix (b) VALUES ('new')""")
        change(lockstep, "reload", "theirs")
    assert_same(source, any_target)
    assert any_target.count("parts") == any_target.count("phoenix_dropped") == 2
    assert any_target.column("SELECT extra FROM theirs") == [7, 7]
    assert_mentions(sync.err, "phoenix_dropped")


def test_a_table_added_under_an_open_writer_gets_each_row_once(lockstep, items, sqlite_target):
    items.sql("CREATE TABLE t (n int PRIMARY KEY)")
    lockstep.follow(items, sqlite_target, "--table", "items")
    with items.connect() as writer:
        writer.execute("BEGIN; INSERT INTO t VALUES (1)")
        adding = lockstep.start("add-table", "t")
        wait_until(lambda: items.admin.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        writer.execute("INSERT INTO t VALUES (2); COMMIT; INSERT INTO t VALUES (3)")
        adding.finish()
        lockstep.wait()
        writer.execute("INSERT INTO t VALUES (4)")
    lockstep.wait()
    assert sqlite_target.column("SELECT n FROM t ORDER BY n") == [1, 2, 3, 4]


def test_a_table_rewritten_after_the_snapshot_is_not_loaded_empty(lockstep, items, pg_target):
    items.sql(SLOW_LOAD.replace("1, 200)", "1, 20)") + "DROP TABLE early;"
              "INSERT INTO slow SELECT g, 0 FROM generate_series(100, 2000) g")
    lockstep.follow(items, pg_target, "--jobs", 1, "--max-rate", "1M")
    pg_target.sql("CREATE VIEW mine AS SELECT id FROM items")
    with always(pg_target, "SELECT count(*) FROM mine", 3):
        lockstep.start("reload", "slow", "items")
        wait_until(lambda: leftovers(pg_target) and pg_target.sql(
            "SELECT 1 FROM pg_stat_progress_copy"))
        items.sql("ALTER TABLE items ALTER id TYPE bigint USING id + 10")
        lockstep.wait()
    assert_same(items, pg_target)
    assert pg_target.value("SELECT min(id) FROM mine") == 11
