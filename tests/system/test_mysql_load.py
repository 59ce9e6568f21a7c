"""Reading MySQL and MariaDB: snapshots, chunks and values."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from uuid import uuid4

import pytest

from databases import assert_same
from product import assert_mentions, wait_until

PARALLEL = "--jobs", 3, "--chunk-size", "16k"
DIGITS = """CREATE TABLE digit (d int PRIMARY KEY);
            INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
            CREATE TABLE n (n int PRIMARY KEY, pad char(60) DEFAULT (REPEAT('x', 60)));
            INSERT INTO n (n) SELECT a.d * 1000 + b.d * 100 + c.d * 10 + e.d
                FROM digit a, digit b, digit c, digit e WHERE a.d < 3;
            DROP TABLE digit; ANALYZE TABLE n;"""
KEYS = {  # table: the key's type, its values, and some more at the type's ends
    "dense": ("int", "n - 1500", []),
    "high": ("bigint unsigned", "CAST(n AS UNSIGNED) + 9223372036854774807", []),
    "sparse": ("bigint", "n", [-2**63, 2**63 - 1, 638000000000000000]),
    "top": ("bigint unsigned", "n", [2**63, 2**64 - 1]),
    "words": ("varchar(20) CHARSET latin1", "CONCAT(ELT(n % 3 + 1, 'é''', 'E\\\\', 'z'), n)", [""]),
    "bytes": ("binary(16)", "UNHEX(LEFT(SHA2(n, 256), 32))", [b""]),
    "money": ("decimal(30,10)", "n / 1000 + 10000000000", [-1]),
    "moments": ("datetime(3)", "'2024-01-01' + INTERVAL n SECOND", ["9999-12-31"]),
}


@pytest.fixture
def numbers(mysql_source):
    mysql_source.sql(DIGITS)
    return mysql_source


def counter(database, name):
    return int(database.admin.sql(f"SHOW GLOBAL STATUS LIKE '{name}'")[0][1])


def readers(database):
    return database.admin.count("information_schema.processlist"
                                " WHERE info LIKE 'SELECT /* lockstep */%'")


def own_a_gtid(session):
    """While one is owned, MySQL's binlog cannot prove any moment quiet."""
    named = session.execute("SELECT @@gtid_mode") == [("ON",)]
    session.execute("SET gtid_next = %s", [f"{uuid4()}:1" if named else "ANONYMOUS"])


@contextmanager
def moving_keys(database):
    """Keeps moving rows of `n` from the first chunk to the last, and back."""
    done = threading.Event()

    def move(first):
        with database.connect() as session:
            session.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
            while not done.is_set():
                session.execute(f"UPDATE n SET n = n ^ 4096 WHERE n IN ({first}, {first + 4096})")
    threads = [threading.Thread(target=move, args=[first]) for first in (1, 2)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


def test_chunks_neither_overlap_nor_leave_gaps(lockstep, numbers, mysql_target):
    for table, (kind, values, ends) in KEYS.items():
        numbers.sql(f"""CREATE TABLE {table} (k {kind} PRIMARY KEY, pad char(60));
                        INSERT INTO {table} SELECT {values}, pad FROM n""")
        for end in ends:
            numbers.sql(f"INSERT INTO {table} (k) VALUES (%s)", end)
    numbers.sql(f"""
        CREATE TABLE nulls (k int UNIQUE, pad text); INSERT INTO nulls SELECT NULLIF(n % 2, 0) * n,
            pad FROM n;
        CREATE TABLE pair (a int, b int, pad text, PRIMARY KEY (a DESC, b))
            PARTITION BY HASH (b) PARTITIONS 2; INSERT INTO pair SELECT n % 3, n, pad FROM n;
        CREATE TABLE nothing (k int PRIMARY KEY); ANALYZE TABLE nulls, pair, {', '.join(KEYS)}""")
    numbers.admin.sql("SET GLOBAL log_output = 'TABLE', GLOBAL general_log = 1")
    lockstep("copy", numbers, mysql_target, *PARALLEL)
    numbers.admin.sql("SET GLOBAL general_log = 0")
    assert_same(numbers, mysql_target)
    for table in KEYS:
        assert numbers.admin.count(
            f"mysql.general_log WHERE argument LIKE '%lockstep */%FROM `{table}` WHERE%'") > 2


@pytest.mark.parametrize("rights", ["ALL", "SELECT"])
def test_workers_share_one_moment(lockstep, numbers, mysql_target, rights):
    numbers.admin.sql(f"CREATE USER reader; GRANT {rights} ON shop.* TO reader")
    with moving_keys(numbers):
        for _ in range(3):
            lockstep("copy", numbers.as_user("reader"), mysql_target, *PARALLEL,
                     "--if-exists", "truncate")
            assert mysql_target.sql("SELECT COUNT(*), COUNT(DISTINCT n % 4096) FROM n") == [
                (3000, 3000)]


def test_the_cut_is_exact_under_writes(lockstep, numbers, mysql_target):
    with moving_keys(numbers):
        lockstep.follow(numbers, mysql_target, *PARALLEL)
    lockstep.wait()
    assert_same(numbers, mysql_target)


def test_a_quiet_source_is_not_locked(lockstep, numbers, mysql_target):
    before = counter(numbers, "Com_lock_tables")
    with numbers.connect(autocommit=False) as writer:
        writer.execute("DELETE FROM n WHERE n < 100")
        lockstep.follow(numbers, mysql_target, *PARALLEL)
        assert mysql_target.count("n") == 3000
        writer.commit()
    lockstep.wait()
    assert_same(numbers, mysql_target)
    assert counter(numbers, "Com_lock_tables") == before


def test_the_lock_is_brief_and_gives_up(lockstep, numbers, mysql_target):
    if numbers.is_mariadb:
        pytest.skip("MariaDB needs no lock")
    with numbers.admin.connect() as owner, numbers.connect(autocommit=False) as writer:
        own_a_gtid(owner)
        writer.execute("DELETE FROM n WHERE n >= 2900")
        sync = lockstep.start("sync", numbers, mysql_target, *PARALLEL, "--max-rate", "100k")
        sync.until(lambda: "cannot lock the tables" in sync.err)
        writer.commit()
        sync.until(mysql_target.tables)
        numbers.sql("SET lock_wait_timeout = 1; UPDATE n SET n = 5000 WHERE n = 0")
        lockstep.wait()
    assert_same(numbers, mysql_target)


def test_a_frozen_process_loses_its_lock(lockstep, numbers, mysql_target):
    numbers.admin.sql("REVOKE REPLICATION CLIENT ON *.* FROM app")  # Now it needs the lock.
    waiting = "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'LOCK TABLES%'"
    with numbers.connect(autocommit=False) as writer:
        writer.execute("DELETE FROM n WHERE n = 0")
        copy = lockstep.start("copy", numbers, mysql_target, *PARALLEL)
        wait_until(lambda: writer.execute(waiting) or not copy.running)
        copy.process.send_signal(signal.SIGSTOP)
        try:
            writer.commit()
            writer.execute("SET lock_wait_timeout = 50; DELETE FROM n WHERE n = 1; COMMIT")
        finally:
            copy.process.send_signal(signal.SIGCONT)
    copy.finish()
    assert mysql_target.count("n") >= numbers.count("n") == 2998


def test_with_reload_the_writers_need_not_pause(lockstep, numbers, mysql_target):
    if numbers.is_mariadb:
        pytest.skip("MariaDB needs no lock")
    numbers.admin.sql("GRANT RELOAD, PROCESS ON *.* TO app")
    with numbers.admin.connect() as owner, numbers.connect(autocommit=False) as writer:
        own_a_gtid(owner)
        writer.execute("DELETE FROM n WHERE n >= 2900")
        lockstep.follow(numbers, mysql_target, *PARALLEL)
        assert mysql_target.count("n") == 3000
        writer.commit()
    lockstep.wait()
    assert_same(numbers, mysql_target)


@pytest.mark.parametrize("idle_tables", [0, 20])
def test_the_application_never_fails_for_the_lock(lockstep, mysql_source, mysql_target,
                                                  idle_tables):
    """Writers cross three tables in both orders, and another database is busy too."""
    mysql_source.sql(";".join(f"CREATE TABLE {name} (id int AUTO_INCREMENT PRIMARY KEY)" for name
                              in [*"abc", *(f"idle{n}" for n in range(idle_tables))]))
    mysql_source.admin.sql("CREATE DATABASE other; CREATE TABLE other.a LIKE a")
    before, done = counter(mysql_source, "Com_lock_tables"), threading.Event()

    def write(tables):
        with mysql_source.admin.connect(autocommit=False) as session:
            while not done.wait(0.002):
                session.execute("".join(f"INSERT INTO {name} VALUES (); DO SLEEP(0.002);"
                                        for name in tables) + "COMMIT")
    with mysql_source.admin.connect() as owner, ThreadPoolExecutor(3) as pool:
        if mysql_source.is_mariadb:  # Without a look at the binlog, only locks make a moment.
            owner.execute("REVOKE REPLICATION CLIENT ON *.* FROM app")
        else:
            own_a_gtid(owner)
        writers = [pool.submit(write, tables) for tables in ("abc", "cba", ["other.a"])]
        try:
            for _ in range(3):
                lockstep("copy", mysql_source, mysql_target, *PARALLEL, "--if-exists", "replace")
                assert len({mysql_target.count(name) for name in "abc"}) == 1
            if not mysql_source.is_mariadb:
                lockstep.follow(mysql_source, mysql_target, *PARALLEL, "--if-exists", "replace")
        finally:
            done.set()
        for writer in writers:
            writer.result()
    assert counter(mysql_source, "Com_lock_tables") > before
    if not mysql_source.is_mariadb:
        lockstep.wait()
        assert_same(mysql_source, mysql_target)


def test_a_slow_query_does_not_hold_up_the_snapshot(lockstep, numbers, mysql_target):
    with numbers.connect() as slow, moving_keys(numbers):
        slow._execute_command(3, "SELECT SLEEP(600) FROM n LIMIT 1")  # Sent, and not waited for.
        assert "trying again" not in lockstep.catch_up(numbers, mysql_target, *PARALLEL).text
    assert mysql_target.count("n") == 3000


def test_a_load_gives_way_to_ddl(lockstep, numbers, mysql_target):
    numbers.sql("CREATE TABLE big (k int PRIMARY KEY, v longtext, w int);"
                "INSERT INTO big SELECT n, REPEAT(pad, 250), n FROM n")
    sync = lockstep.start("sync", numbers, mysql_target, "--jobs", 1, "--max-rate", "200k")
    sync.until(lambda: readers(numbers))
    numbers.sql("SET lock_wait_timeout = 10; CREATE INDEX by_w ON big (w)")
    sync.until(lambda: "must start again" in sync.err)


def test_tables_without_transactions_are_copied_but_not_followed(lockstep, numbers, mysql_target):
    numbers.sql("CREATE TABLE old LIKE n; ALTER TABLE old ENGINE = MyISAM;"
                "INSERT INTO old SELECT * FROM n")
    assert_mentions(lockstep.fails("sync", numbers, mysql_target), "without transactions.*old",
                    "ENGINE = InnoDB")
    assert_mentions(lockstep("copy", numbers, mysql_target, *PARALLEL).text, "locked while.*old")
    assert_same(numbers, mysql_target)


def test_hidden_columns_and_odd_values_arrive(lockstep, mysql_source, mysql_target, sqlite_target):
    mysql_source.sql("""
        SET sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO';
        CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, secret int INVISIBLE, f float,
            g float(7,2), z int(6) ZEROFILL, d date, t time(2), b bit(10), c char(5) CHARSET cp1251,
            w varchar(5) CHARSET utf16, e enum('a''b', 'c\\\\d'),
            at timestamp NULL DEFAULT '2024-03-31 01:30:00');
        INSERT INTO t (id, secret, f, g, z, d, t, b, c, w, e) VALUES
            (0, 2, 7.654321, 1.1, 42, '2024-02-30', '-00:00:00.50', 513, 'я? ', '😀?', 2)""")
    mysql_source.admin.sql("SET GLOBAL sql_mode = 'ANSI,PAD_CHAR_TO_FULL_LENGTH,"
                           "NO_BACKSLASH_ESCAPES', GLOBAL sql_select_limit = 0,"
                           "GLOBAL time_zone = '+05:30'")
    lockstep("copy", mysql_source, mysql_target)
    lockstep("copy", mysql_source, sqlite_target)
    lockstep("verify", mysql_source, mysql_target)
    mysql_source.admin.sql("SET GLOBAL sql_mode = '', GLOBAL sql_select_limit = DEFAULT")
    assert_same(mysql_source, mysql_target)
    assert sqlite_target.sql("SELECT * FROM t") == [
        (0, 2, 7.654321193695068, 1.100000023841858, 42, "2024-02-30", "-00:00:00.5", 513, "я?",
         "😀?", "c\\d", "2024-03-31 01:30:00")]


def test_a_generated_invisible_key_is_the_key(lockstep, mysql_source, mysql_target):
    if mysql_source.is_mariadb:
        pytest.skip("only MySQL generates keys")
    mysql_source.admin.sql("SET sql_generate_invisible_primary_key = 1; CREATE TABLE t (v int);"
                           "INSERT INTO t VALUES (5), (5);"
                           "SET GLOBAL show_gipk_in_create_table_and_information_schema = 0")
    lockstep("copy", mysql_source, mysql_target)
    assert mysql_target.sql("SELECT my_row_id, v FROM t") == [(1, 5), (2, 5)]


def test_bytes_that_are_no_characters_stop_the_load(lockstep, mysql_source, sqlite_target):
    mysql_source.sql("""SET sql_mode = ''; CREATE TABLE t (id int PRIMARY KEY, s varbinary(9));
                        INSERT INTO t VALUES (7, x'6181');
                        ALTER TABLE t MODIFY s text CHARSET cp1250""")
    assert mysql_source.value("SELECT HEX(s) FROM t") == "6181"
    assert_mentions(lockstep.fails("copy", mysql_source, sqlite_target), r"t\.s .*cp1250.*id = 7")


def test_text_too_large_to_convert_is_not_taken_for_null(lockstep, mysql_source, sqlite_target):
    mysql_source.sql("""CREATE TABLE t (id int PRIMARY KEY, s longtext CHARSET cp1251);
                        INSERT INTO t VALUES (1, NULL), (2, REPEAT('я?', 400000))""")
    mysql_source.admin.sql("SET GLOBAL max_allowed_packet = 1048576")
    if mysql_source.is_mariadb:  # MySQL converts it.
        assert_mentions(lockstep.fails("copy", mysql_source, sqlite_target), r"t\.s .*id = 2",
                        "max_allowed_packet")
        mysql_source.admin.sql("SET GLOBAL max_allowed_packet = 2097152")
    lockstep("copy", mysql_source, sqlite_target, "--if-exists", "replace")
    assert sqlite_target.sql("SELECT * FROM t") == [(1, None), (2, "я?" * 400000)]


def test_what_only_mariadb_still_has(lockstep, mysql_source, sqlite_target):
    """YEAR(2), and a file of its own for each table's definition."""
    if not mysql_source.is_mariadb:
        pytest.skip("MySQL has neither")
    mysql_source.sql("""CREATE TABLE t (y year(2)); INSERT INTO t VALUES (1999), (2000), ('0000');
                        CREATE TABLE torn (id int)""")
    definition = mysql_source.cluster.data / "shop/torn.frm"
    sound = definition.read_bytes()
    definition.write_text("junk")
    try:
        mysql_source.admin.sql("FLUSH TABLES torn")
        assert_mentions(lockstep("copy", mysql_source, sqlite_target).text, "not read.*table torn")
    finally:
        definition.write_bytes(sound)
    assert sqlite_target.column("SELECT y FROM t") == [1999, 2000, 0]
