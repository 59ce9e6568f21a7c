"""Schemas from MySQL to MySQL, and from MariaDB to MariaDB."""

import re
from pathlib import Path

import pytest

from databases import assert_same
from mysql_databases import MysqlDatabase, backquote
from mysql_fixtures import SETTINGS
from mysql_servers import Mysql
from product import assert_mentions

SCHEMA = r"""
CREATE TABLE parent (
    id int unsigned AUTO_INCREMENT PRIMARY KEY, code char(3) CHARSET latin1 NOT NULL DEFAULT 'a,)',
    note text COMMENT 'it''s (;', twice bigint AS (id2 * 2) STORED, id2 int INVISIBLE,
    mood enum('ok', 'so\\so', '😀') DEFAULT '😀', mask varbinary(4) DEFAULT x'ff00',
    tags set('why?', '😁'), face varchar(9) AS (CONCAT(id2, 'é😎')),
    seen timestamp(3) NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3),
    UNIQUE KEY by_code (code), KEY `odd``, name` (note(10), id2 DESC), FULLTEXT KEY words (note),
    FULLTEXT KEY more (code), CONSTRAINT positive CHECK (id2 > 0)) COMMENT 'AUTO_INCREMENT=1';
CREATE TABLE child (
    a int NOT NULL, serial int NOT NULL AUTO_INCREMENT, parent int unsigned, spot point NOT NULL,
    KEY first (a), KEY counted (serial), SPATIAL KEY near (spot),
    CONSTRAINT up FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE);
CREATE TABLE shop (shop int, parent int, KEY (parent)) PARTITION BY RANGE (shop)
    (PARTITION low VALUES LESS THAN (5), PARTITION high VALUES LESS THAN MAXVALUE);
CREATE TABLE audit (what text);
INSERT INTO parent (code, id2, mood) VALUES ('a', 1, '😀'), ('b', 2, 'ok'), ('c', 3, 'ok');
DELETE FROM parent WHERE code = 'c';
INSERT INTO child (a, parent, spot) VALUES (1, 1, POINT(1, 2));
DELIMITER //
CREATE FUNCTION twice(n int) RETURNS int DETERMINISTIC BEGIN RETURN n * 2; END //
SET sql_mode = 'PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES' //
CREATE PROCEDURE greet() COMMENT 'hello' BEGIN SELECT 'a;' || '\'; SELECT '😀'; END //
SET sql_mode = DEFAULT //
CREATE TRIGGER later AFTER INSERT ON parent FOR EACH ROW INSERT INTO audit VALUES ('later') //
CREATE TRIGGER sooner AFTER INSERT ON parent FOR EACH ROW PRECEDES later
    INSERT INTO audit VALUES (NEW.code) //
SET time_zone = '+02:00' //
CREATE EVENT tidy ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM audit //
DELIMITER ;
CREATE VIEW z_base AS SELECT id, twice(id) AS doubled FROM parent USE INDEX (by_code);
CREATE SQL SECURITY INVOKER VIEW a_top AS SELECT id, shop.parent, '😀' AS f FROM z_base, shop;
"""
LISTS = {
    "TABLE": "table_name FROM tables WHERE table_name NOT LIKE 'lockstep%' AND table_schema",
    "FUNCTION": "routine_name FROM routines WHERE routine_type = 'FUNCTION' AND routine_schema",
    "PROCEDURE": "routine_name FROM routines WHERE routine_type = 'PROCEDURE' AND routine_schema",
    "TRIGGER": "trigger_name FROM triggers WHERE trigger_schema",
    "EVENT": "event_name FROM events WHERE event_schema",
}


def definitions(database, counters=True):
    found = {}
    with database.admin.connect(use_unicode=False) as session:
        for kind, query in LISTS.items():
            query = query.replace("FROM ", "FROM information_schema.")
            for name in database.admin.column(f"SELECT {query} = DATABASE()"):
                row = session.execute(f"SHOW CREATE {kind} {backquote(name)}")[0]
                text = b"\n".join(field for field in row if isinstance(field, bytes)).decode(
                    errors="backslashreplace")
                # MySQL names a column's character set if its definition named the collation.
                text = re.sub(r" CHARACTER SET \w+( COLLATE \w+)?", r"\1", text)
                found[kind, name] = text if counters else re.sub(r" AUTO_INCREMENT=\d+", "", text)
    return found


@pytest.fixture
def shop(mysql_source, mysql_target):
    for database in mysql_source, mysql_target:
        database.admin.sql("SET GLOBAL log_bin_trust_function_creators = 1")
    mysql_source.script(SCHEMA)
    if mysql_source.is_mariadb:
        mysql_source.sql("""CREATE SEQUENCE tickets START WITH 5 NOCACHE;
            CREATE TABLE ticket (n int DEFAULT NEXTVAL(tickets)); INSERT INTO ticket VALUES ()""")
    return mysql_source


def test_copy_carries_everything(lockstep, shop, mysql_target):
    assert "not carried" not in lockstep("copy", shop, mysql_target).text
    assert_same(shop, mysql_target)
    expected = {key: text.replace("`shop`.`tickets`", "`mirror`.`tickets`")
                for key, text in definitions(shop).items()}
    assert definitions(mysql_target) == expected
    mysql_target.sql("INSERT INTO parent (code, id2, tags) VALUES ('new', 1, 3)")
    assert mysql_target.sql("SELECT id, mood, mask, tags, face FROM parent WHERE code = 'new'") == [
        (4, "😀", b"\xff\0", "why?,😁", "1é😎")]
    assert mysql_target.column("SELECT what FROM audit") == ["new", "later"]
    if shop.is_mariadb:
        assert mysql_target.value("SELECT NEXTVAL(tickets)") == 6
    lockstep("copy", shop, mysql_target, "--if-exists", "replace")
    assert definitions(mysql_target) == expected


def test_ddl_loads_with_the_client(lockstep, shop, mysql_target):
    mysql_target.script(lockstep("ddl", shop, "--dialect", "mysql").out)
    assert definitions(mysql_target, False) == {
        key: text.replace("`shop`.`tickets`", "`mirror`.`tickets`")
        for key, text in definitions(shop, False).items()}


def test_sync_holds_back_triggers_and_events(lockstep, shop, mysql_target):
    assert_mentions(lockstep.catch_up(shop, mysql_target).text, "trigger sooner", "event tidy")
    shop.sql("INSERT INTO parent (code, mood) VALUES ('new', '😀'); DELETE FROM parent WHERE id = 1")
    lockstep.catch_up(shop, mysql_target)
    assert_same(shop, mysql_target)
    assert {kind for kind, _ in definitions(mysql_target)} == {"TABLE", "FUNCTION", "PROCEDURE"}
    assert "CONSTRAINT `up`" in definitions(mysql_target)["TABLE", "child"]


def test_steps_that_committed_before_the_ledger_are_passed_over(lockstep, shop, mysql_target):
    shop.sql("DELETE FROM parent; DROP TABLE IF EXISTS ticket")
    lockstep.catch_up(shop, mysql_target)
    before = definitions(mysql_target)
    mysql_target.sql("DELETE FROM lockstep_steps; UPDATE lockstep_pipelines SET loaded = 0")
    lockstep.catch_up(shop, mysql_target)
    assert mysql_target.count("lockstep_steps") and definitions(mysql_target) == before


def test_selection_leaves_out_what_depends_on_it(lockstep, shop, mysql_target):
    copy = lockstep("copy", shop, mysql_target, "--exclude-table", "audit", "--exclude-column",
                    "parent.note", "--rename", "parent=elder", "--column-type", "child.a=bigint")
    assert_mentions(copy.text, "index words", "view z_base", "view a_top", "trigger later",
                    "event tidy")
    child = definitions(mysql_target)["TABLE", "child"]
    assert_mentions(child, "REFERENCES `elder`", r"`a` bigint\S* NOT NULL")
    assert "note" not in mysql_target.columns("elder") and mysql_target.count("elder") == 2


def test_a_trigger_that_names_the_source_writes_to_the_copy(lockstep, shop, mysql_target):
    shop.sql("CREATE TRIGGER gone AFTER DELETE ON shop.child FOR EACH ROW -- it's here\n"
             "INSERT INTO `shop`.audit VALUES ('shop.audit')")
    lockstep("copy", shop, mysql_target, "--rename", "child=kid")
    mysql_target.sql("DELETE FROM kid")
    assert mysql_target.column("SELECT what FROM audit") == ["shop.audit"]


def test_preflight_names_the_rights_for_definers_and_triggers(lockstep, shop, mysql_target):
    shop.admin.sql("CREATE VIEW roots AS SELECT 1")
    mysql_target.admin.sql("SET GLOBAL log_bin_trust_function_creators = 0")
    refusal = lockstep.fails("copy", shop, mysql_target)
    assert_mentions(refusal, "view roots under another definer", "trigger later.*binlog")
    assert not mysql_target.tables()
    mysql_target.admin.each(*re.findall(r"fix: (.*?);", refusal))
    lockstep("copy", shop, mysql_target)
    assert "DEFINER=`root`" in definitions(mysql_target)["TABLE", "roots"]


def test_select_alone_shows_keys_checks_and_actions(lockstep, shop):
    shop.admin.sql("CREATE USER reader; GRANT SELECT ON shop.* TO reader")
    assert_mentions(lockstep("ddl", shop.as_user("reader"), "--dialect", "postgres").out,
                    "ON DELETE CASCADE", r"CHECK \(.*id2", "PRIMARY KEY", r"\\xff00")
    assert_mentions(lockstep("ddl", shop, "--dialect", "postgres").out, "DEFAULT '😀'")


def test_defaults_and_names_beyond_ascii(lockstep, mysql_source, mysql_target):
    name = "я" * 40
    mysql_source.sql(f"""CREATE TABLE {name} ({name} varchar(9) NOT NULL DEFAULT 'a😀?',
                         e enum('a', '😀') NOT NULL DEFAULT '😀', q char(1) DEFAULT '?')""")
    if not mysql_source.is_mariadb:  # Labels are read through a temporary table there.
        mysql_source.admin.sql("SET GLOBAL sql_require_primary_key = 1")
    lockstep("copy", mysql_source, mysql_target)
    assert mysql_target.sql(f"INSERT INTO {name} VALUES (); SELECT * FROM {name}") == [
        ("a😀?", "😀", "?")]
    assert_mentions(lockstep.fails("check", mysql_source, mysql_target, "--rename",
                                   f"{name}={'я' * 65}"), "limited to 64 characters")


def test_a_table_that_innodb_takes_only_unchecked(lockstep, mysql_source, mysql_target):
    columns = ", ".join(f"c{i} char(250)" for i in range(50))
    mysql_source.admin.sql(f"""SET innodb_strict_mode = 0;
                               CREATE TABLE t ({columns}) CHARSET latin1;
                               INSERT INTO t (c49) VALUES ('a')""")
    if not mysql_target.is_mariadb:
        grant = "GRANT SESSION_VARIABLES_ADMIN ON *.* TO `app`@`%`"
        assert grant in lockstep.fails("copy", mysql_source, mysql_target)
        mysql_target.admin.sql(grant)
    lockstep("copy", mysql_source, mysql_target)
    assert_same(mysql_source, mysql_target)


def test_the_default_collation_is_carried_and_grants_listed(lockstep, mysql_source, mysql_target):
    mysql_source.admin.sql("""ALTER DATABASE COLLATE latin1_german2_ci; CREATE TABLE t (id int);
        CREATE USER web, clerk; GRANT SELECT ON shop.* TO web; GRANT INSERT (id) ON t TO clerk""")
    mysql_target.sql("CREATE TABLE theirs (id int)")
    assert_mentions(lockstep("copy", mysql_source.admin, mysql_target).text, "grants to 'web'",
                    "grants to 'clerk'", "collation latin1_german2_ci .*other tables")
    assert mysql_target.value("SELECT @@character_set_database") == "utf8mb4"
    mysql_target.sql("DROP TABLE theirs, t")
    lockstep.catch_up(mysql_source, mysql_target)
    assert mysql_target.value("SELECT @@collation_database") == "latin1_german2_ci"


def test_rights_on_tables_and_through_roles_count(lockstep, mysql_source, mysql_target):
    for database in mysql_source, mysql_target:
        database.admin.sql(f"""CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u LIKE t;
            CREATE USER narrow; CREATE ROLE mover; GRANT mover TO narrow;
            SET DEFAULT ROLE mover {'FOR' if database.is_mariadb else 'TO'} narrow;
            GRANT SELECT, UPDATE (id), TRIGGER ON t TO mover; GRANT ALL ON u TO narrow""")
    mysql_source.sql("INSERT INTO t VALUES (1); INSERT INTO u VALUES (2)")
    both = mysql_source.as_user("narrow"), mysql_target.as_user("narrow")
    assert_mentions(lockstep.fails("copy", *both, "--data-only"), "lacks INSERT on")
    mysql_target.admin.sql("GRANT INSERT ON t TO mover")
    lockstep("copy", *both, "--data-only")
    assert_same(mysql_source, mysql_target)

    mysql_source.admin.sql("""GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO mover;
                              GRANT LOCK TABLES ON shop.* TO mover""")
    mysql_target.admin.each(*(
        f"GRANT CREATE, DROP, SELECT, INSERT, UPDATE, DELETE ON {table} TO narrow"
        for table in ("t", "lockstep_pipelines", "lockstep_tables", "lockstep_steps")))
    lockstep.catch_up(*both, "--if-exists", "truncate")
    mysql_source.sql("UPDATE t SET id = 3")
    lockstep.catch_up()
    assert_same(mysql_source, mysql_target)


def test_mariadb_to_mysql_and_back(lockstep, mysql_target, tmp_path):
    if mysql_target.is_mariadb:
        pytest.skip("it needs MySQL beside the system's MariaDB")
    with Mysql(SETTINGS, Path("/usr/bin")) as server:
        first, last = (MysqlDatabase.create(server, name) for name in ("first", "last"))
        first.sql("""
            CREATE TABLE p (id bigint unsigned AUTO_INCREMENT PRIMARY KEY, doc json, u uuid,
                code varchar(9) COLLATE utf8mb4_nopad_bin UNIQUE, l text CHARSET latin1, ip inet6,
                e enum('a', '😀') NOT NULL DEFAULT '😀', s set('x', 'y'), b bit(9), f float, y year,
                d datetime(3), m timestamp(6) NULL, t time(1), g point, n int CHECK (n > 0),
                twice int AS (n * 2) STORED);
            CREATE TABLE c (id int PRIMARY KEY, p bigint unsigned,
                FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE)""")

        def add(n):
            first.sql(f"""INSERT INTO p VALUES ({n}, '{{"b":  1.50, "a": 2}}', UUID(),
                'a{' ' * n}', 'é', '::1', DEFAULT, 3, 257, 7.654321, 2155, '0000-00-00',
                '2024-03-31 01:30:00.000001', '-838:00:00.5', POINT(1, 2), {n}, DEFAULT);
                INSERT INTO c VALUES ({n}, {n})""")
        add(1), add(2)
        for _ in range(2):
            lockstep.catch_up(first, mysql_target)
            lockstep.catch_up(mysql_target.admin, last, "--home", tmp_path / "back")
            assert_same(first, mysql_target)
            assert_same(first, last)
            if first.count("p WHERE id = 1"):
                add(3)
                first.sql("DELETE FROM p WHERE id = 1; UPDATE p SET n = 9, e = 'a' WHERE id = 2")
        assert last.column("SELECT id FROM c ORDER BY id") == [2, 3]
        assert last.sql("SELECT doc, e, twice FROM p ORDER BY id") == [
            ('{"b":  1.50, "a": 2}', "a", 18), ('{"b":  1.50, "a": 2}', "😀", 6)]


def test_sakila(lockstep, mysql_source, mysql_target, sample_data):
    for database in mysql_source, mysql_target:
        database.admin.sql("SET GLOBAL log_bin_trust_function_creators = 1")
    script = (sample_data / "sakila/mysql-sakila-schema.sql").read_text()
    mysql_source.script(re.sub(r"(?m)^(DROP SCHEMA|CREATE SCHEMA|USE) .*|sakila\.", "", script))
    lockstep("copy", mysql_source, mysql_target)
    assert definitions(mysql_target) == definitions(mysql_source)
