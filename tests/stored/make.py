"""Usage: python3 tests/stored/make.py SET

Makes the folder SET beside this script: what build/lockstep stores, with work still to do in it.
tests/system/test_stored.py opens each set. A set that exists is never made again.
"""

import re
import shutil
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "system"))

from databases import PostgresDatabase, SqliteDatabase  # noqa: E402
from ggsci import Home  # noqa: E402
from mysql_databases import MysqlDatabase  # noqa: E402
from mysql_servers import Mysql  # noqa: E402
from product import CHECKOUT  # noqa: E402
from servers import Postgres  # noqa: E402
from test_stored import point_at, sample_place  # noqa: E402

USERS = """CREATE TABLE users (id INTEGER PRIMARY KEY, mail TEXT UNIQUE, n INT);
           INSERT INTO users VALUES (1, 'a', 0), (2, 'b', 0), (3, 'c', 0)"""
SHOP = r"""
    CREATE TYPE mood AS ENUM ('calm');
    CREATE TABLE kinds (id int PRIMARY KEY, b bool, i bigint, f float8, y bytea, t text, n numeric,
        d date, h time, s timestamp, z timestamptz, v interval, u uuid, j json, e mood, p point);
    CREATE TABLE items (id int PRIMARY KEY, name varchar(9), body text);
    ALTER TABLE items ALTER body SET STORAGE EXTERNAL;
    CREATE TABLE visits (n int); CREATE TABLE stock (n int); CREATE TABLE scratch (n int);
    CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE events_all PARTITION OF events DEFAULT; CREATE TABLE late (id int PRIMARY KEY)"""
KINDS = r"""INSERT INTO kinds VALUES (1, true, -9223372036854775808, 0.1, '\x00ff', E'é"😀,\n',
        -12.50, '2024-02-29', '23:59:59.25', '2024-02-29 23:59:59.25', '2024-03-01 01:00+02',
        '1 year -3 days 04:05:06.7', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a":  1}', 'calm',
        '(1,2)');
    INSERT INTO kinds (id, f, y, t, n, d) VALUES (2, 'NaN', '', '', 'NaN', '0044-03-15 BC')"""
FAMILY = """CREATE TABLE a (id int PRIMARY KEY);
    CREATE TABLE b (id int PRIMARY KEY, a int, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE);
    CREATE TABLE c (id int PRIMARY KEY, b int, FOREIGN KEY (b) REFERENCES b (id) ON DELETE CASCADE)
    """
TABLES = [f"TABLE public.{name};" for name in "kinds items visits stock scratch events".split()]
LEFT_OUT = shutil.ignore_patterns("dirrpt", "ggserr.log", "*.lock", "lock", "*.sock", "*.spare",
                                  "*.inc", "*-shm", "mgr.prm", "manager.key", "passing")


def file(lockstep, name, *statements):
    database = SqliteDatabase(lockstep.folder / name)
    database.each("PRAGMA page_size = 512; VACUUM", *statements)
    return database


def holds(path, text):
    return any(text.encode() in file.read_bytes() for file in path.parent.glob(path.name + "0*"))


def make_sync(lockstep):
    """Stopped with changes and a new column in its trail, and later ones in the source's log."""
    source = file(lockstep, "sync-source.db", USERS, "CREATE TABLE notes (body)")
    target, home = file(lockstep, "sync-target.db"), ("--home", "sync")
    trail = lockstep.folder / "sync/dirdat/lt"
    lockstep.catch_up(source, target, *home, "--load-via", "shared", "--dump-dir", "passing")
    source.each("INSERT INTO notes VALUES ('applied')")
    sync = lockstep.start("sync", *home)
    lockstep("wait", *home)
    lockstep("verify", *home)
    with target.connect() as holder:
        holder.execute("BEGIN IMMEDIATE")
        source.each("REPLACE INTO users VALUES (4, 'a', 'misfit')",
                    "INSERT INTO notes VALUES (1.5), (x'00'), ('first')")
        sync.until(lambda: holds(trail, "first"))
        source.each("ALTER TABLE users ADD since DEFAULT 'ever'",
                    "UPDATE users SET mail = 'second' WHERE id = 2")
        sync.until(lambda: holds(trail, "second"))
        sync.stop()
    source.each("UPDATE users SET id = 5, since = 'now' WHERE id = 3", "VACUUM",
                "DELETE FROM notes WHERE body = 1.5")


def make_setup_and_cutover(lockstep):
    """One that awaits its load by hand, and one that has switched and has a way back."""
    pair = file(lockstep, "setup-source.db", USERS), file(lockstep, "setup-target.db", USERS)
    lockstep("instantiate", *pair, "--home", "setup", "--instantiation", "none")
    pair = file(lockstep, "cutover-source.db", USERS), file(lockstep, "cutover-target.db")
    lockstep.catch_up(*pair, "--home", "cutover")
    lockstep("cutover", "--home", "cutover", "--reverse", "--quiet-for", 1)


def add_extract(home, name, trail, source, *lines):
    home.params(name, f"EXTRACT {name}", f"SOURCEDB {source.url}", f"EXTTRAIL {trail}", *lines)
    home(f"add extract {name}, tranlog, begin now", f"add exttrail {trail}, extract {name}")
    home.start(name)


def add_replicat(home, name, trail, engine, *lines):
    home.params(name, f"REPLICAT {name}", f"INCLUDE dirprm/{engine}.inc", *lines)
    home(f"add replicat {name}, exttrail {trail}")


def make_torn_trail(lockstep, home):
    """A SQLite source's Extract, which once died within a transaction."""
    source, trail = file(lockstep, "groups-source.db", USERS), home.path / "dirdat/ll000000000"
    add_extract(home, "extlite", "dirdat/ll", source, "TABLE users;")
    add_replicat(home, "repll", "dirdat/ll", "sqlite", "MAP users, TARGET users;")
    home("stop extlite")
    source.each("INSERT INTO users VALUES (4, 'kept', 0), (5, 'torn', 0)")
    earlier = shutil.copytree(lockstep.folder, lockstep.logs / "earlier")
    home.start("extlite")
    home.until(lambda: holds(trail.with_name("ll"), "torn"))
    home("stop extlite")
    torn = trail.read_bytes().partition(b"torn")[0]
    shutil.rmtree(lockstep.folder)
    earlier.rename(lockstep.folder)
    trail.write_bytes(torn)
    home.start("extlite")
    home.until(lambda: holds(trail.with_name("ll"), "torn"))
    home("stop extlite")
    source.each("UPDATE users SET n = 1 WHERE id = 4")


def make_cascades(home, source):
    source.each(FAMILY)
    add_extract(home, "extmy", "dirdat/mm", source, "TABLE *;")
    add_replicat(home, "repmm", "dirdat/mm", "sqlite", "MAP *, TARGET *;")
    source.each("INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (10, 1), (20, 2)",
                "INSERT INTO c VALUES (100, 10), (200, 20)", "DELETE FROM a WHERE id = 1",
                "INSERT INTO a VALUES (1684958821)")  # Its bytes spell "dnne".
    home.until(lambda: holds(home.path / "dirdat/mm", "dnne"))
    home("stop extmy")


def make_groups(lockstep, home, source, targets):
    """Each target has applied the trail's start, and was then given `stock` as of a later CSN."""
    add_extract(home, "ext", "dirdat/aa", source, "DDL", *TABLES)
    home.params("defs", f"SOURCEDB {source.url}", "DEFSFILE dirdef/shop.def",
                "TABLE public.visits;")
    lockstep("defgen", "paramfile", home.path / "dirprm/defs.prm", env=home.env)
    home.params("pump", "EXTRACT pump", "EXTTRAIL dirdat/bb",
                "TABLE public.visits, TOKENS (origin = 'shop');")
    home("add extract pump, exttrailsource dirdat/aa", "add exttrail dirdat/bb, extract pump")
    add_replicat(home, "repbb", "dirdat/bb", "sqlite", "SOURCEDEFS dirdef/shop.def OVERRIDE",
                 "MAP public.visits, TARGET tokens, COLMAP (n = n, origin = @TOKEN ('origin'));")
    source.each("INSERT INTO items VALUES (1, 'one'), (2, 'two'), (3, 'three')",
                "INSERT INTO visits VALUES (1)")
    home.start("pump")
    for engine, target in targets.items():
        names = ["*"] if engine == "sqlite" else ["items", "visits", "stock"]
        add_replicat(home, engine, "dirdat/aa", engine, "GETTRUNCATES",
                     *(f"MAP public.{name}, TARGET {name};" for name in names))
        home.start(engine)
        home.until(lambda: target.count("visits"))
    home.until(lambda: holds(home.path / "dirdat/bb", "origin"))
    home("stop pump", "stop replicat *", "stop ext")

    home.params("ext", (home.path / "dirprm/ext.prm").read_text(), "TABLE public.late;")
    home.start("ext")
    source.each(KINDS, "INSERT INTO stock VALUES (1)", "INSERT INTO events VALUES (1)",
                "UPDATE items SET body = repeat('long', 4100) WHERE id = 1",
                "UPDATE items SET id = 4 WHERE id = 2; DELETE FROM items WHERE id = 3",
                "INSERT INTO scratch VALUES (1)", "TRUNCATE scratch")
    home.params("unload", "SOURCEISTABLE", f"SOURCEDB {source.url}", "EXTFILE dirdat/shop.dat",
                "TABLE public.stock;", "TABLE public.kinds;")
    lockstep("run", "unload", env=home.env)
    for engine in targets:
        home.params(f"load{engine}", "SPECIALRUN", f"INCLUDE dirprm/{engine}.inc",
                    "EXTFILE dirdat/shop.dat", "END RUNTIME", "MAP public.stock, TARGET stock;")
        lockstep("run", f"load{engine}", env=home.env)
    source.each("ALTER TABLE items ADD price int DEFAULT 7", "INSERT INTO stock VALUES (2)",
                "INSERT INTO visits VALUES (2)", "UPDATE items SET name = 'last' WHERE id = 1")
    home.until(lambda: holds(home.path / "dirdat/aa", "last"))
    home("stop ext")


def make_all(lockstep, postgres, mysql):
    make_sync(lockstep)
    make_setup_and_cutover(lockstep)
    source = PostgresDatabase.create(postgres, "shop")
    source.each(SHOP)
    targets = {"postgres": PostgresDatabase.create(postgres, "mirror"),
               "mysql": MysqlDatabase.create(mysql, "mirror"),
               "sqlite": file(lockstep, "groups-target.db", USERS, FAMILY,
                              "CREATE TABLE tokens (n INT, origin TEXT)")}
    targets["postgres"].allow_replica_role()
    with closing(Home(lockstep, "groups")) as home:
        home("add credentialstore", "alter credentialstore add user app nopassword alias mirror")
        for engine, target in targets.items():
            point_at(home, target)
            chosen = ["*"] if engine == "sqlite" else ["items", "visits", "stock"]
            lockstep("copy", source, target, "--schema-only", *(f"--table={t}" for t in chosen))
        make_torn_trail(lockstep, home)
        make_cascades(home, MysqlDatabase.create(mysql, "shop"))
        make_groups(lockstep, home, source, targets)
    for kind in "dump", "csv":
        lockstep("export", source, f"export-{kind}", "--table=kinds", f"--format={kind}")
    dump = targets["postgres"].tool("pg_dump", "--inserts", "--no-owner", "--no-privileges")
    (lockstep.folder / "postgres.sql").write_text(
        re.sub(r"(?m)^(--.*|SET .*|SELECT pg_catalog.*|\\.*|)\n", "", dump))
    dump = subprocess.check_output([*mysql.client("mariadb-dump", "mysqldump"), "--compact",
                                    "mirror"], text=True)
    (lockstep.folder / "mysql.sql").write_text(re.sub(r"(?m)^/\*.*\n", "", dump))


def keep(work, folder):
    """Without what tells of this machine. Ports are replaced, as by a server's move."""
    for log in work.rglob("*.db-wal"):
        SqliteDatabase(log.with_suffix(".db")).sql("PRAGMA wal_checkpoint")
    for path in [*work.glob("groups/dirprm/*.prm"), *work.glob("groups/dirchk/*/extract.json")]:
        path.write_text(re.sub(r"127\.0\.0\.1:\d+", "db.invalid", path.read_text()))
    shutil.copytree(work, folder, ignore=LEFT_OUT)
    for path in filter(Path.is_file, folder.rglob("*")):
        for word in socket.gethostname(), str(CHECKOUT), "127.0.0.1":
            assert word.encode() not in path.read_bytes(), f"{path} holds {word}"


if __name__ == "__main__":
    new_set = Path(__file__).parent / "".join(sys.argv[1:])
    if not new_set.name.isdigit() or new_set.exists():
        sys.exit(__doc__)
    with sample_place() as runner, Postgres() as postgres, Mysql() as mysql:
        make_all(runner, postgres, mysql)
        keep(runner.folder, new_set)
