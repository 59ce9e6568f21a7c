"""Schema changes on a MySQL or MariaDB source: which are replayed, and which load a table again."""

import re

import pytest

from databases import assert_same
from portable import repeating
from test_mysql_log import FAMILY, run
from workloads import CRAWL, let_grow

# Each case is a table: the type of its column `v`, and the clauses of ALTER TABLE that it is given
# one after another, or whole statements. Rows are written before, between and after them.
COLUMNS = "(id int AUTO_INCREMENT PRIMARY KEY, a int DEFAULT 1, v {})"
UNLOGGED = "SET sql_log_bin = 0; ALTER TABLE {{t}} {}; SET sql_log_bin = 1".format
LAX = "SET sql_mode = ''; {}; SET sql_mode = DEFAULT".format
REPLAYED = {
    "first": ("int DEFAULT 2", "ADD z int DEFAULT 7 FIRST"),
    "there_and_back": ("int DEFAULT 2", "ADD z text FIRST", "DROP z"),
    "moved": ("int DEFAULT 2", "MODIFY v int DEFAULT 3 FIRST", "CHANGE a b int DEFAULT 4 AFTER v",
              "RENAME COLUMN b TO c, ADD (x int, y int DEFAULT -1)"),
    "again": ("int DEFAULT 2", "DROP v", "ADD v varchar(5) DEFAULT 'new'"),
    "exchanged": ("int DEFAULT 2", "CHANGE a v int DEFAULT 1, CHANGE v a int DEFAULT 2"),
    "fills": ("int", "ADD n int NOT NULL, ADD s varchar(3) NOT NULL, ADD e enum('x', 'y') NOT NULL,"
              "ADD d decimal(5, 2) NOT NULL, ADD f float DEFAULT 0.1, ADD u text DEFAULT NULL,"
              "ADD w date DEFAULT '2020-02-29', ADD c char(4) DEFAULT 'é'",
              "ALTER n SET DEFAULT 1, ALTER s SET DEFAULT 'a', ALTER d SET DEFAULT 1"),
    "old_defaults": (
        "int", r"ADD n bool DEFAULT TRUE NOT NULL, ADD s varchar(9) DEFAULT 'it''s\n',"
        "ADD d decimal(5, 2) DEFAULT -1.5, ADD w datetime(6) DEFAULT '2020-01-02 03:04:05.50'",
        "ALTER n SET DEFAULT 0, MODIFY s varchar(20) DEFAULT 'b', ALTER d SET DEFAULT 0,"
        "MODIFY w datetime(6)"),
    "wider": ("tinyint unsigned DEFAULT 200", "MODIFY v smallint DEFAULT -300",
              "MODIFY v integer NOT NULL DEFAULT 70000", "MODIFY v bigint DEFAULT 5000000000"),
    "longer": ("varchar(3) DEFAULT 'abc'", "MODIFY v varchar(300) DEFAULT 'abcd'", "MODIFY v text"),
    "labels": ("enum('a', 'b') DEFAULT 'a'", "MODIFY v enum('b', 'a') DEFAULT 'a'",
               "MODIFY v enum('c', 'b', 'a') DEFAULT 'c'"),
    "indexes": ("int", "CREATE UNIQUE INDEX one ON {t} (v)", "DROP INDEX one ON {t}",
                "ALTER v SET DEFAULT 5, ADD KEY (a, v)"),
    "renamed": ("int", "RENAME TO {t}_1; INSERT INTO {t}_1 () VALUES (); TRUNCATE {t}_1;"
                "INSERT INTO {t}_1 () VALUES (); RENAME TABLE {t}_1 TO {t}"),
    "quoted": ("int", """SET sql_mode = 'ANSI_QUOTES'; USE mysql; ALTER /* DROP a */ TABLE
               "shop"."{t}" /*!50100 ADD "x,y" int DEFAULT 3 COMMENT 'FIRST' AFTER id */
               /*!99999 , DROP a */; USE shop; SET sql_mode = DEFAULT"""),
}
RELOADED = {
    "now": ("int", "ADD z datetime(6) DEFAULT NOW(6)"),
    "expression": ("int", "ADD z int DEFAULT (a + 1)"),
    "lost_default": ("int", "ADD z int DEFAULT (a + 1)", "ALTER z SET DEFAULT 0"),
    "narrower": ("int DEFAULT 999", LAX("ALTER TABLE {t} MODIFY v tinyint"), "MODIFY v int"),
    "rounded": ("decimal(5, 2) DEFAULT 1.25", "MODIFY v decimal(5, 1)", "MODIFY v decimal(5, 2)"),
    "trimmed": ("varchar(3) DEFAULT 'a '", "MODIFY v char(3)"),
    "nulls": ("int", LAX("ALTER TABLE {t} MODIFY v int NOT NULL DEFAULT 3")),
    "relabelled": ("enum('a', 'b') DEFAULT 'a'", LAX("ALTER TABLE {t} MODIFY v enum('x', 'b')")),
    "lossy": ("varchar(3) DEFAULT 'Ж'", LAX("ALTER TABLE {t} MODIFY v varchar(3) CHARSET latin1")),
    "recoded": ("varchar(3) CHARACTER SET latin1 DEFAULT 'é'", "CONVERT TO CHARACTER SET utf8mb4"),
    "keyed": ("int NOT NULL DEFAULT 1", "DROP PRIMARY KEY, ADD PRIMARY KEY (id, v)"),
    "unpartitioned": ("int", "PARTITION BY HASH (id) PARTITIONS 2", "REMOVE PARTITIONING"),
    "partitioned": ("int", "PARTITION BY HASH (id) PARTITIONS 2", "TRUNCATE PARTITION p0"),
    "swapped": ("int", "CREATE TABLE _{t}_gho LIKE {t}; ALTER TABLE _{t}_gho ADD z int DEFAULT 5;"
                "RENAME TABLE {t} TO _{t}_del, _{t}_gho TO {t}; DROP TABLE _{t}_del"),
    "remade": ("int", "DROP TABLE {t}; CREATE TABLE {t} " + COLUMNS.format("int")),
    "unlogged": ("int DEFAULT 2", UNLOGGED("MODIFY a int AFTER v")),
    "unlogged_and_back": ("int", UNLOGGED("ADD z int FIRST"), UNLOGGED("DROP z")),
}
MARIADB_REPLAYED = {
    "optional": ("int", "SET STATEMENT max_statement_time = 9 FOR ALTER ONLINE TABLE {t} NOWAIT"
                 " ADD IF NOT EXISTS a text, DROP IF EXISTS z, ADD IF NOT EXISTS y int DEFAULT 2"),
    "two_phases": ("int", "SET binlog_alter_two_phase = 1; ALTER TABLE {t} ADD z int FIRST;"
                   "SET binlog_alter_two_phase = 0"),
}
MARIADB_RELOADED = {
    "ignored": ("int", "ALTER IGNORE TABLE {t} ADD UNIQUE one (a); DROP INDEX one ON {t}"),
}


def reloaded(*commands):
    return {name for command in commands
            for name in re.findall(r"table (\S+) will be loaded again", command.text)}


def statement(table, step):
    whole = re.match(r"SET |CREATE |DROP (INDEX|TABLE)|ALTER IGNORE", step)
    return (step if whole else "ALTER TABLE {t} " + step).format(t=table)


@pytest.mark.parametrize("engine", ["mysql", "postgres"])
def test_many_changes_while_stopped(request, mysql_source, lockstep, engine):
    target = request.getfixturevalue("mysql_target" if engine == "mysql" else "pg_target")
    replays = {**REPLAYED, **(MARIADB_REPLAYED if mysql_source.is_mariadb else {})}
    reloads = {**RELOADED, **(MARIADB_RELOADED if mysql_source.is_mariadb else {})}
    cases = {f"t_{name}": case for name, case in {**replays, **reloads}.items()}
    run(mysql_source, *(f"CREATE TABLE {table} {COLUMNS.format(kind)};"
                        f"INSERT INTO {table} () VALUES (), ()"
                        for table, (kind, *_) in cases.items()))
    lockstep.catch_up(mysql_source, target)
    if engine == "postgres":
        mysql_source.admin.sql("SET GLOBAL binlog_row_metadata = FULL")
    for table, (_, *steps) in cases.items():
        write = (f"INSERT IGNORE INTO {table} () VALUES (), ();"
                 f"UPDATE {table} SET id = -id WHERE id > 1 LIMIT 1")
        run(mysql_source.admin, write, *(f"{statement(table, step)}; {write}" for step in steps))
    sync = lockstep.catch_up()
    assert_same(mysql_source, target)
    assert reloaded(sync) == {f"t_{name}" for name in reloads}


def test_an_excluded_column_stays_out_of_the_trail(mysql_source, sqlite_target, lockstep):
    mysql_source.sql("CREATE TABLE t (id int PRIMARY KEY, secret text, pin text, name text)")
    lockstep.catch_up(mysql_source, sqlite_target, "--exclude-column", "t.secret",
                      "--exclude-column", "t.pin")
    mysql_source.each("INSERT INTO t VALUES (1, 'hush', 'hush', 'a')",
                      "ALTER TABLE t CHANGE secret private text FIRST",
                      "INSERT INTO t VALUES ('hush', 2, 'hush', 'b')",
                      "ALTER TABLE t DROP pin, RENAME TO u",
                      "INSERT INTO u VALUES ('hush', 3, 'c')")
    assert not reloaded(lockstep.catch_up())
    assert sqlite_target.sql("SELECT * FROM u ORDER BY id") == [(1, "a"), (2, "b"), (3, "c")]
    assert not any(b"hush" in path.read_bytes() for path in (lockstep.home / "dirdat").iterdir())


def test_a_temporary_namesake_is_not_the_table(mysql_source, sqlite_target, lockstep):
    mysql_source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    lockstep.catch_up(mysql_source, sqlite_target)
    run(mysql_source.admin, "SET binlog_format = STATEMENT", "CREATE TEMPORARY TABLE t (x int)",
        "TRUNCATE t", "DROP TABLE t")
    lockstep.catch_up()
    assert sqlite_target.sql("SELECT * FROM t") == [(1,)]


@pytest.mark.parametrize("flags", [[], ["--table", "*s"]],
                         ids=["all", "without-parent"])
def test_cascades_across_revisions(mysql_source, sqlite_target, lockstep, flags):
    child = "CREATE TABLE {} (id int PRIMARY KEY, p int{}); INSERT INTO {} SELECT id, id FROM p"
    key = "CONSTRAINT {}_key FOREIGN KEY (p) REFERENCES {} (id) ON DELETE CASCADE".format
    run(mysql_source, "CREATE TABLE p (id int PRIMARY KEY, n int)",
        "INSERT INTO p (id) VALUES " + ", ".join(f"({n})" for n in range(1, 11)),
        *(child.format(name, f", {key(name, 'p')}" * (name != "gains"), name)
          for name in ("keeps", "loses", "gains")))
    lockstep.catch_up(mysql_source, sqlite_target, *flags)
    mysql_source.each(
        "DELETE FROM p WHERE id = 1", "ALTER TABLE loses DROP FOREIGN KEY loses_key",
        "DELETE FROM p WHERE id = 2", "ALTER TABLE keeps CHANGE p parent int FIRST",
        "DELETE FROM p WHERE id = 3",
        "ALTER TABLE p DROP n, ADD z int DEFAULT 9 FIRST", "RENAME TABLE p TO q",
        "DELETE FROM q WHERE id = 4", "ALTER TABLE q ADD m int",
        f"SET foreign_key_checks = 0; ALTER TABLE gains ADD {key('gains', 'q')}",
        "SET foreign_key_checks = 1", "DELETE FROM q WHERE id = 5")
    assert not reloaded(lockstep.catch_up())
    assert_same(mysql_source, sqlite_target, "keeps", "loses", "gains")

    # Between these two, the referenced column is where neither catalog has it.
    mysql_source.each("ALTER TABLE q ADD y int DEFAULT 8 FIRST", "DELETE FROM q WHERE id = 6",
                      "ALTER TABLE q DROP y")
    children = set() if mysql_source.logs_cascades else {"keeps", "gains"}
    assert reloaded(lockstep.catch_up()) == children
    # The parent's own rows are passed over, and its children's cascades are not.
    mysql_source.each("DELETE FROM q WHERE id = 7",
                      "ALTER TABLE q ADD w datetime DEFAULT NOW() FIRST",
                      "DELETE FROM q WHERE id = 8")
    assert reloaded(lockstep.catch_up()) <= {"q"}
    assert_same(mysql_source, sqlite_target, "keeps", "loses", "gains")
    assert sqlite_target.column("SELECT id FROM keeps ORDER BY id") == [9, 10]


def test_a_deeper_cascade_whose_key_is_gone(mysql_source, sqlite_target, lockstep):
    mysql_source.sql(FAMILY)
    lockstep.catch_up(mysql_source, sqlite_target)
    mysql_source.each("DELETE FROM p WHERE id = 1", "ALTER TABLE g DROP FOREIGN KEY g_ibfk_1",
                      "ALTER TABLE p CHANGE code name varchar(9)", "DELETE FROM p WHERE id = 2")
    lockstep.catch_up()
    assert_same(mysql_source, sqlite_target)


TICKS = "CREATE TABLE ticks (id int AUTO_INCREMENT PRIMARY KEY, n int); CREATE TABLE twins (n int)"


def ticking(source):
    """Writes constantly. A transaction that was applied twice would show in the keyless table."""
    tick = "INSERT INTO ticks () VALUES (); INSERT INTO twins (n) VALUES (1)"
    return repeating(lambda: source.sql(tick), pause=0.005)


def test_changes_under_writes_and_kills(mysql_source, pg_target, lockstep):
    mysql_source.sql(TICKS)
    syncs = [lockstep.follow(mysql_source, pg_target)]
    with ticking(mysql_source):
        for number in range(6):
            for change in (f"ticks ADD c{number} int DEFAULT {number} FIRST",
                           f"twins ADD c{number} int DEFAULT {number} FIRST",
                           f"ticks CHANGE c{number} d{number} bigint DEFAULT 9, ADD KEY (n)"):
                let_grow(mysql_source, "twins", 3)
                mysql_source.sql("ALTER TABLE " + change)
            if number % 2:
                syncs[-1].kill()
                syncs.append(lockstep.start("sync"))
        lockstep.wait()
        assert not reloaded(*syncs)

        mysql_source.each("CREATE TABLE _ticks_gho LIKE ticks", "ALTER TABLE _ticks_gho ADD z int",
                          "RENAME TABLE ticks TO _ticks_del, _ticks_gho TO ticks")
        let_grow(mysql_source, "twins", 3)
    lockstep.wait()
    assert_same(mysql_source, pg_target, "ticks", "twins")
    assert reloaded(*syncs) == {"ticks"}


def test_an_alter_during_the_load(mysql_source, sqlite_target, lockstep):
    mysql_source.sql(TICKS + "; CREATE TABLE slow (id serial PRIMARY KEY, body mediumtext)")
    mysql_source.sql("INSERT INTO slow (body) VALUES " + ", ".join(["(REPEAT('x', 50000))"] * 200))
    sync = lockstep.start("sync", mysql_source, sqlite_target, *CRAWL)
    with ticking(mysql_source):
        sync.until(lambda: lockstep.tables().get("slow", {}).get("state") == "loading")
        mysql_source.each("SET lock_wait_timeout = 30",
                          "ALTER TABLE slow ADD z int DEFAULT 7 FIRST",
                          "ALTER TABLE twins ADD z int DEFAULT 7 FIRST")
        let_grow(mysql_source, "twins", 3)
        sync.until(lambda: "slow" in reloaded(sync))
    sync.kill()
    lockstep.catch_up()
    assert_same(mysql_source, sqlite_target)


def test_new_ranges_and_lists_reach_a_mysql_target(mysql_source, mysql_target, lockstep):
    run(mysql_source, """
        CREATE TABLE days (d date) PARTITION BY RANGE COLUMNS (d)
            (PARTITION a VALUES LESS THAN ('2030-01-02'));
        CREATE TABLE kinds (k int) PARTITION BY LIST (k) (PARTITION a VALUES IN (1));
        CREATE TABLE freed (k int) PARTITION BY RANGE (k) (PARTITION a VALUES LESS THAN (2))""")
    sync = lockstep.follow(mysql_source, mysql_target, "--rename", "kinds=sorts")
    run(mysql_source, """
        ALTER TABLE days ADD PARTITION (PARTITION b VALUES LESS THAN ('2030-01-03'));
        ALTER TABLE days REORGANIZE PARTITION a, b
            INTO (PARTITION a VALUES LESS THAN ('2030-01-04'));
        ALTER TABLE kinds ADD PARTITION (PARTITION b VALUES IN (2, NULL));
        ALTER TABLE freed REMOVE PARTITIONING;
        INSERT INTO days VALUES ('2030-01-03'); INSERT INTO kinds VALUES (2), (NULL);
        INSERT INTO freed VALUES (5)""")
    lockstep.wait()
    assert_same(mysql_source, mysql_target, "days", "freed")
    assert mysql_target.count("sorts") == 2
    assert reloaded(sync) == {"freed"}
