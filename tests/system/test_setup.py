"""The wizard, its scripts, and a pipeline that starts from a load by hand."""

import os
import pty
import re
import select
import signal
import subprocess
import termios

import pytest
from databases import PostgresDatabase, SqliteDatabase, assert_same
from mysql_databases import MysqlDatabase
from portable import Shop, pairs
from product import BUG_REPORT, PATIENCE, assert_mentions, wait_until
from servers import client_environment
from test_failover import replicate as replay, standby_of
from test_mysql_failover import new_server, replicate
from workloads import let_grow

FAMILY = ["CREATE TABLE owners (id serial PRIMARY KEY, name varchar(20), secret int)",
          "CREATE TABLE pets (id int PRIMARY KEY, owner {key}, name varchar(20) UNIQUE,"
          " FOREIGN KEY (owner) REFERENCES owners (id))", "CREATE TABLE unused (n int)",
          "INSERT INTO owners (name) VALUES ('Ann'), (NULL)",
          "INSERT INTO pets VALUES (1, 1, 'Rex')"]


def family(source):
    key = "bigint unsigned" if source.engine == "mysql" else "int"
    source.each(*(statement.format(key=key) for statement in FAMILY))
    return source


def answers(source, target, start="", method="", columns="", name="shop", folder="", **others):
    lines = []
    for database in source, target:
        lines += [database.url] + [""] * (database.engine != "sqlite")
    load = [""] * (method == "load")
    return [*lines, others.get("follows", ""), start, method, *load, others.get("tables", ""), "",
            columns, name, others.get("home", ""), folder, *load, ""]


def pipe(lockstep, lines, status=0, end="\n"):
    typed = lockstep.logs / "answers"
    typed.write_text("".join(line + end for line in lines))
    with typed.open() as stdin:
        return lockstep("setup", stdin=stdin, status=status).text


def wizard(lockstep, *arguments, status=0, **options):
    return pipe(lockstep, answers(*arguments, **options), status)


def script(lockstep, name="shop-all.sh", status=0):
    done = subprocess.run([lockstep.folder / name], cwd="/", text=True, capture_output=True,
                          timeout=PATIENCE, env=client_environment())
    assert done.returncode == status, done.stdout + done.stderr
    assert not BUG_REPORT.search(done.stdout), done.stdout
    return done.stdout


def scns(text):
    return {name: int(scn) for name, scn
            in re.findall(r"(?m)^Table (\S+\.\S+) instantiated at SCN (\d+)$", text)}


def run_ddl(lockstep, target):
    text = (lockstep.folder / "APPLY.sql").read_text()
    if target.engine == "postgres":
        target.tool("psql", "-qX", "-vON_ERROR_STOP=1", "-f", "-", script=text)
    else:
        (target.script if target.engine == "mysql" else target.each)(text)


def load_csv(lockstep, target, table):
    """With the target's own loader, and its foreign keys in force."""
    path, name = lockstep.folder / f"{table}.csv", table.split(".")[1]
    if target.engine == "postgres":
        with target.connect() as session, session.cursor().copy(
                rf"COPY {name} FROM STDIN WITH DELIMITER AS ',' NULL AS '\N' CSV HEADER") as copy:
            copy.write(path.read_bytes())
        return
    with target.connect(local_infile=True) as session:
        target.admin.sql("SET GLOBAL local_infile = 1")
        session.execute(f"""LOAD DATA LOCAL INFILE '{path}' INTO TABLE {name} CHARACTER SET utf8mb4
                            FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '"' IGNORE 1 LINES""")
        assert session.execute("SHOW WARNINGS") == []


def load_by_hand(lockstep, source, target, cuts):
    for table, scn in cuts.items():
        lockstep("csv_exp", "-t", table, "--scn", scn, "--null-as", r"\N", source)
        load_csv(lockstep, target, table)


def foreign_keys(target):
    here = "table_schema = database()" if target.engine == "mysql" else "true"
    return target.count(f"information_schema.table_constraints WHERE {here}"
                        " AND constraint_type = 'FOREIGN KEY'")


def identities(source):
    """Of the tables that have a key, as "NAME LETTER"."""
    return [] if source.engine != "postgres" else source.column("""
        SELECT relname || ' ' || relreplident::text FROM pg_class
        WHERE relkind = 'r' AND relhasindex AND oid >= 16384 ORDER BY 1""")


@pairs("postgres-mysql", "mysql-postgres")
def test_a_load_from_csv_files_under_writes(lockstep, any_source, any_target):
    source, target, store = family(any_source), any_target, Shop(any_source)
    schema, before = "shop" if source.engine == "mysql" else "public", identities(source)
    source.each("CREATE TYPE mood AS ENUM ('a', 'b'); ALTER TABLE pets ADD m mood DEFAULT 'b'"
                if source.engine == "postgres" else
                "ALTER TABLE pets ADD m enum('a', 'b') DEFAULT 'b'")
    with store.writing():
        said = wizard(lockstep, source, target, "single-scn", "ddl_file", "owners.secret")
        assert_mentions(said, r"Step 1.*Step 2.*one-by-one or at a single SCN\?.*no-lock\) "
                        r"\[one-by-one\] single-scn.*script to create\?.*none\) \[ddl_file\] "
                        "ddl_file.*Step 3.*Step 4")
        assert identities(source) == before and not (lockstep.folder / "pre-all.sh").exists()
        assert source.engine == "mysql" or not source.slots()
        assert_mentions(lockstep.fails("sync"), "not been instantiated")

        cuts = scns(script(lockstep))
        [scn] = set(cuts.values())
        assert sorted(cuts) == sorted(f"{schema}.{name.split('.')[-1]}" for name in source.tables())
        assert scns((lockstep.folder / "shop-all.log").read_text()) == cuts
        assert target.tables() == target.own_tables() == []
        assert_mentions(lockstep.fails("sync"), "target lacks these tables: .*accounts")
        with (lockstep.folder / "APPLY.sql").open("a") as ddl:
            ddl.write(f"CREATE INDEX mine ON {'public.' * (schema == 'shop')}owners (name);\n")
        assert scns(script(lockstep)) == cuts
        run_ddl(lockstep, target)

        source.sql("UPDATE owners SET name = 'Bob' WHERE id = 1; INSERT INTO unused VALUES (1)")
        let_grow(source, "ledger", 20)
        lockstep("csv_exp", "-s", schema, "--scn", scn, source, "--xc", f"{schema}.owners.secret",
                 "--null-as", r"\N")
        for table in sorted(cuts, reverse=True):
            if table.endswith("ledger"):
                refusal = lockstep.fails("sync")
                assert_mentions(refusal, f"empty on the target.*accounts \\(SCN {scn}\\)")
                assert "unused" not in refusal and "pets" not in refusal
            load_csv(lockstep, target, table)
        assert target.value("SELECT name FROM owners WHERE id = 1") == "Ann"
        sync = lockstep.follow()
        let_grow(source, "ledger", 10)
    source.sql("INSERT INTO owners (name) VALUES ('Cy')")
    lockstep.wait()
    assert identities(source) == before and "loaded again" not in sync.err
    assert all(table["rows_loaded"] == 0 for table in lockstep.tables().values())
    source.sql("ALTER TABLE owners DROP secret")
    lockstep("cutover", "--quiet-for", 0, "--yes")
    assert_same(source, target)
    assert foreign_keys(target) == 1
    target.sql("INSERT INTO owners (name) VALUES ('Di')")
    assert target.value("SELECT id FROM owners WHERE name = 'Di'") > 3
    target.sql("DROP INDEX mine" + " ON owners" * (target.engine == "mysql"))


@pytest.mark.parametrize("method", ["ddl_run", "ddl_file"])
def test_one_by_one_and_schema_changes_before_the_start(lockstep, source, pg_target, method):
    family(source).sql("""
        CREATE TABLE keyed (id int PRIMARY KEY, code int NOT NULL, n int);
        CREATE UNIQUE INDEX by_code ON keyed (code); INSERT INTO keyed VALUES (1, 1, 1);
        ALTER TABLE keyed REPLICA IDENTITY USING INDEX by_code;
        CREATE TABLE grown (id int PRIMARY KEY); INSERT INTO grown VALUES (1);
        CREATE TABLE renamed (id int PRIMARY KEY); INSERT INTO renamed VALUES (1);
        CREATE VIEW names AS SELECT name FROM owners;
        CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NEW.name = NEW.name || ''!''; RETURN NEW; END';
        CREATE TRIGGER shout BEFORE INSERT ON pets FOR EACH ROW EXECUTE FUNCTION shout()""")
    pg_target.allow_replica_role()
    before = identities(source)
    wizard(lockstep, source, pg_target, "", method)
    cuts = scns(script(lockstep))
    assert (lockstep.folder / "APPLY.sql").exists() == (method == "ddl_file")
    if method == "ddl_file":
        run_ddl(lockstep, pg_target)
    assert len(set(cuts.values())) == len(cuts) == 6
    assert pg_target.tables() == source.tables()
    assert not pg_target.count("owners") and not foreign_keys(pg_target)
    assert all(line.endswith(" f") for line in identities(source))

    source.sql("UPDATE keyed SET n = 2; INSERT INTO pets VALUES (2, 2, 'Tom'); DELETE FROM grown")
    assert_mentions(lockstep.fails("csv_exp", "-s", "public", "--scn", max(cuts.values()), "/"),
                    "was instantiated at SCN", "leave out --scn")
    lockstep("csv_exp", "-s", "public", "--no-header", "/")
    assert [(lockstep.folder / f"public.{name}.csv").read_text()
            for name in ("keyed", "pets", "grown")] == ["1,1,1\n", "1,1,Rex\n", "1\n"]
    assert_mentions(lockstep.fails("csv_exp", "-s", "public", "--home", lockstep.home, pg_target),
                    "another source")
    del cuts["public.grown"]  # A table that changes need not be loaded.
    load_by_hand(lockstep, source, pg_target, dict(reversed(cuts.items())))
    source.each("ALTER TABLE grown ADD n int DEFAULT 5", "INSERT INTO grown VALUES (2, 2)",
                "ALTER TABLE renamed RENAME TO other", "INSERT INTO other VALUES (2)",
                "CREATE OR REPLACE VIEW names AS SELECT name FROM owners WHERE id = 1",
                "DROP TABLE unused", "CREATE TABLE fresh AS SELECT 1 n")
    said = lockstep.catch_up().err
    assert sorted(re.findall(r"public.(\w+) will be loaded again", said)) == ["grown", "other"]
    assert {"keyed i", "owners d", "pets d", "grown d"} <= set(before) & set(identities(source))
    source.sql("UPDATE keyed SET n = 3, id = 7; UPDATE pets SET name = name || '?'")
    assert "loaded again" not in lockstep.catch_up().err
    assert_same(source, pg_target)
    assert foreign_keys(pg_target) == pg_target.count("pg_trigger WHERE tgname = 'shout'") == 1
    assert "public.renamed" not in pg_target.tables()
    assert "started already" in script(lockstep)
    lockstep("cutover", "--quiet-for", 0, "--yes")
    assert pg_target.column("SELECT name FROM names") == ["Ann"]


@pytest.mark.parametrize("any_source, start", [
    ("postgres", "one-by-one"), ("postgres", "single-scn"), ("mysql", "one-by-one"),
    ("sqlite", "single-scn")], indirect=["any_source"])
def test_load_fills_the_target_by_itself(lockstep, any_source, sqlite_target, start):
    store, cascades = Shop(any_source, accounts=10), any_source.engine == "mysql"
    for child, parent in [("b", "seats"), ("z", "b")] * cascades:
        any_source.sql(f"""CREATE TABLE {child} (id int PRIMARY KEY,
                           FOREIGN KEY (id) REFERENCES {parent} (id) ON DELETE CASCADE)""")
    with store.writing():
        wizard(lockstep, any_source, sqlite_target, start, "load")
        cuts = scns(script(lockstep))
    assert sqlite_target.count("accounts") == 10 and not (lockstep.folder / "APPLY.sql").exists()
    assert {name.split(".")[1]: scn for name, scn in cuts.items()} == dict(
        sqlite_target.sql("SELECT table_name, cut FROM lockstep_tables"))
    if cascades:  # Other cuts differ there only if something commits in between.
        assert cuts["shop.b"] == cuts["shop.z"]
    else:
        assert len(set(cuts.values())) == (5 if start == "one-by-one" else 1)
    assert scns(script(lockstep)) == cuts
    lockstep.catch_up()
    assert_same(any_source, sqlite_target)


@pairs("postgres-mysql", "mysql-postgres")
def test_no_lock_waits_for_nobody_and_none_makes_nothing(lockstep, any_source, any_target):
    source, target = any_source, any_target
    for database in source, target:
        database.sql("CREATE TABLE t (id int PRIMARY KEY, n int)")
    source.each("INSERT INTO t VALUES (1, 1)", "CREATE INDEX not_carried ON t (n)")
    target.each("DROP TABLE t")
    wizard(lockstep, source, target, "no-lock", "none")
    assert_mentions(script(lockstep, status=1), "run pre-all.sh")
    for _ in range(2):
        assert not scns(script(lockstep, "pre-all.sh"))
    with source.connect() as writer:
        xa = source.engine == "mysql"
        for statement in ["XA START 'x'" if xa else "BEGIN", "UPDATE t SET n = 2",
                          *["XA END 'x'", "XA PREPARE 'x'"] * xa]:
            writer.execute(statement)
        cuts = scns(script(lockstep))
        writer.execute("XA COMMIT 'x'" if xa else "COMMIT")
    assert target.tables() == target.own_tables() == []
    assert not (lockstep.folder / "APPLY.sql").exists()
    target.sql("CREATE TABLE t (id int PRIMARY KEY)")
    assert_mentions(lockstep.fails("sync"), "n .*no such column")
    target.sql("ALTER TABLE t ADD n int")
    load_by_hand(lockstep, source, target, cuts)
    assert target.value("SELECT n FROM t") == 1
    lockstep.catch_up()
    assert_same(source, target)
    target.sql("CREATE INDEX not_carried ON t (n)")


@pytest.mark.parametrize("method", ["ddl_file", "ddl_run"])
def test_ddl_only_leaves_the_source_alone(lockstep, source, mysql_target, method):
    before = family(source).footprint()
    wizard(lockstep, source, mysql_target, "ddl-only", method)
    for _ in range(2):
        assert "SCN" not in script(lockstep)
    assert (lockstep.folder / "APPLY.sql").exists() == (not mysql_target.tables())
    if method == "ddl_file":
        run_ddl(lockstep, mysql_target)
    assert source.footprint() == before and mysql_target.own_tables() == []
    assert foreign_keys(mysql_target) == 1 and not mysql_target.count("owners")
    lockstep.catch_up()
    assert_same(source, mysql_target)


@pytest.mark.parametrize("way_out", [["reload", "owners", "pets"], ["--if-exists", "truncate"],
                                     ["--if-exists", "replace"]])
def test_giving_up_a_load_by_hand(lockstep, source, pg_target, way_out):
    before = identities(family(source))
    pg_target.allow_replica_role()
    lockstep("instantiate", source, pg_target, "--instantiation", "ddl_run")
    assert_mentions(lockstep.fails("instantiate", "--start-point", "single-scn"), "another way")
    pg_target.sql("INSERT INTO owners VALUES (9, 'stray')")
    if way_out[0] == "reload":
        lockstep(*way_out)
    lockstep.catch_up(*way_out * (way_out[0] != "reload"))
    assert_same(source, pg_target)
    assert foreign_keys(pg_target) == 1 and identities(source) == before


def test_resetlogs_follows_from_a_standbys_promotion(lockstep, new_cluster):
    source = PostgresDatabase.create(new_cluster(), "shop")
    source.sql("""CREATE TABLE log (n int); INSERT INTO log VALUES (1); CREATE TABLE t (id int
                  PRIMARY KEY); CREATE UNLOGGED TABLE cache AS SELECT 1 n""")
    before, standby = source.footprint(), standby_of(new_cluster, source.cluster)
    wizard(lockstep, source, standby, "resetlogs")
    assert_mentions(script(lockstep, status=1), "pre-all.sh.*before the target leaves")
    script(lockstep, "pre-all.sh")
    assert "t d" in identities(source)
    replay(source, standby, "INSERT INTO log VALUES (2)")
    assert_mentions(script(lockstep, status=1), "read-only")
    standby.admin.sql("SELECT pg_promote()")
    source.sql("INSERT INTO log VALUES (3)")
    [history] = (standby.cluster.data / "pg_wal").glob("*.history")
    fork = source.value("SELECT %s::pg_lsn - '0/0'", history.read_text().split()[1])
    assert set(scns(script(lockstep)).values()) == {fork}
    assert standby.footprint() == before and standby.count("log") == 2
    lockstep.catch_up()
    assert_same(source, standby)
    assert lockstep.tables()["public.log"]["inserts"] == 1

    lockstep("teardown", "--yes")
    lockstep("instantiate", source, standby, "--start-point", "resetlogs", "--source-only")
    assert_mentions(lockstep.fails("instantiate"), f"left the source at SCN {fork}, .* only from")


def test_resetlogs_follows_from_a_replicas_gtids(lockstep, new_mysql):
    source = MysqlDatabase.create(new_server(new_mysql), "shop")
    source.each("CREATE TABLE log (n int)", "CREATE TABLE t (n int)", "INSERT INTO log VALUES (1)")
    replica = replicate(source, new_server(new_mysql))
    source.admin.each("FLUSH BINARY LOGS", "INSERT INTO log VALUES (2)", "FLUSH BINARY LOGS",
                      "ALTER TABLE t MODIFY n int DEFAULT 1")
    wizard(lockstep, source, replica, "resetlogs", "none")
    assert not (lockstep.folder / "pre-all.sh").exists()
    assert_mentions(script(lockstep, status=1), "schema has changed since the target left")
    lockstep("teardown", "--yes")
    wizard(lockstep, source, replica, "resetlogs", "none", tables="log")
    cuts = scns(script(lockstep))
    lockstep("csv_exp", "-t", "shop.log", "--scn", cuts["shop.log"], source)
    assert (lockstep.folder / "shop.log.csv").read_text() == "n\n1\n"
    source.sql("INSERT INTO log VALUES (3)")
    lockstep.catch_up()
    assert_same(source, replica, "log")
    assert lockstep.tables()["log"]["inserts"] == 2

    lockstep("teardown", "--yes")
    newest = source.admin.sql("SHOW BINARY LOGS")[-1][0]
    wait_until(lambda: source.admin.sql(f"PURGE BINARY LOGS TO '{newest}'")
               or len(source.admin.sql("SHOW BINARY LOGS")) == 1)
    assert_mentions(lockstep.fails("instantiate", source, replica, "--start-point", "resetlogs",
                                   "--table", "log"), "binlog does not reach back")


def test_wrong_and_missing_piped_answers_write_nothing(lockstep, items, sqlite_target, tmp_path):
    small = SqliteDatabase(tmp_path / "small.db")
    small.sql("CREATE TABLE t (n int)")
    (lockstep.folder / "taken-all.sh").write_text("mine")
    good = answers(items, sqlite_target)
    for lines, cause in [
        ([], "input ended.*Source database"), (good[:-1], "input ended.*Write the home"),
        (["shop"], "Source database.*not a database URL"), (good[:-1] + ["no"], "said no"),
        ([items.url + "x", ""], "shopx.* does not exist"), (answers(items, items), "same database"),
        *((answers(items, sqlite_target, **wrong), cause) for wrong, cause in [
            ({"start": "hunter2"}, "must be one of one-by-one, single-scn"),
            ({"start": "resetlogs"}, "resetlogs is not possible.*engine"),
            ({"start": "ddl-only", "method": "load"}, "load is not possible with ddl-only"),
            ({"tables": "items, nothing"}, "Tables to replicate.*nothing"),
            ({"columns": "items.id"}, "Columns to exclude.*key"), ({"name": "a/b"}, "no /"),
            ({"name": "taken"}, "taken-all.sh is there already"),
            ({"home": "taken-all.sh/home"}, "not a folder")]),
        (answers(small, sqlite_target, "no-lock"), "one write lock"),
        (answers(small, sqlite_target, "", "ddl_file"), "cannot be exported as of an SCN"),
    ]:
        said = pipe(lockstep, lines, 1)
        assert_mentions(said, "nothing was written.*" + cause)
        assert "hunter2" not in said and os.listdir(lockstep.folder) == ["taken-all.sh"]
    items.sql("CREATE PUBLICATION theirs" + " FOR TABLE items (id)" * (items.cluster.version >= 15))
    if items.cluster.version >= 15:
        assert_mentions(pipe(lockstep, good, 1), "another publication has only some of its columns")
    assert not sqlite_target.path.exists()


def test_odd_names_stay_text(lockstep, source, sqlite_target):
    odd = "-a 'b' \"c\" $(touch x) `touch y` \\ %s; é"
    source.sql('CREATE TABLE "a, b" (n int); CREATE TABLE other (n int)')
    lines = answers(source, sqlite_target, "NO-LOCK ", name=odd, folder=f"in {odd}",
                    home=f"at {odd}", tables='"a, b"', follows="n")
    pipe(lockstep, ["\ufeff" + lines[0], *lines[1:]], end="\r\n")
    script(lockstep, f"in {odd}/pre-all.sh")
    assert "Table public.a, b instantiated" in script(lockstep, f"in {odd}/{odd}-all.sh")
    assert sorted(os.listdir(lockstep.folder / f"in {odd}")) == [
        f"{odd}-all.log", f"{odd}-all.sh", "APPLY.sql", "pre-all.sh"]
    sqlite_target.each((lockstep.folder / f"in {odd}/APPLY.sql").read_text())
    lockstep.catch_up("--home", f"at {odd}")
    assert sqlite_target.tables() == ["a, b"]
    source.sql('ALTER TABLE "a, b" ADD m int')
    assert_mentions(lockstep.fails("sync", "--home", f"at {odd}"), "told to stop")


def test_a_terminal_is_asked_again_and_shows_no_password(lockstep, items, sqlite_target):
    items.admin.sql("CREATE ROLE guarded LOGIN REPLICATION PASSWORD 'open sesame' IN ROLE app")
    near, far = pty.openpty()
    setup, screen = lockstep.start("setup", stdin=far, stdout=far, stderr=far), ""

    def reply(question, answer):
        nonlocal screen
        seen = len(screen)
        while not re.search(question, screen[seen:], re.S):
            assert select.select([near], [], [], PATIENCE)[0], screen
            screen += os.read(near, 4096).decode()
        os.write(near, answer.encode())

    for question, answer in [
        ("Source database: ", items.as_user("guarded").url), ("password.*: ", "wrong sesame"),
        (r"authentication failed.*Source database \[postgres.*\] ", ""),
        ("password.*: ", "open sesame"), ("Target database: ", sqlite_target.url),
        (r"\[yes\] ", ""), (r"\[one-by-one\] ", "two-by-two"),
        (r"must be one of.*\[one-by-one\] ", ""), (r"\[ddl_file\] ", "load"), (r"\[fail\] ", ""),
        (r"\[\*\] ", "itmes"), (r"itmes.*\[\*\] ", "items"), *[(r"\] $", "")] * 7,
    ]:
        reply(question, answer + "\n")
    reply("lockstep-all.sh", "")
    setup.finish()
    script(lockstep, "lockstep-all.sh")
    assert_same(items, sqlite_target)
    assert "sesame" not in screen
    assert [path.name for path in lockstep.folder.rglob("*")
            if path.is_file() and b"sesame" in path.read_bytes()] == ["credentials"]

    setup = lockstep.start("setup", stdin=far, stdout=far, stderr=far)
    reply("Source database: ", items.url + "\n")
    reply("password.*: ", "")
    setup.process.send_signal(signal.SIGINT)
    setup.finish(1)
    assert termios.tcgetattr(far)[3] & termios.ECHO
    os.close(near)
    os.close(far)
