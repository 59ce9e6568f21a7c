"""What earlier releases stored still opens, and what a later one stores is refused by name.

tests/stored/make.py made each set of samples, and shows what work is left in it."""

import fcntl
import re
import shutil
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from databases import SqliteDatabase
from ggsci import Home
from product import CHECKOUT, Lockstep, assert_mentions

SETS = sorted(path.name for path in (CHECKOUT / "tests/stored").glob("[0-9]*"))
# A SQLite file is known by its path, so the samples open only where they were made.
PLACE = Path("/tmp/lockstep-samples")
KINDS = [(1, 1, -2**63, 0.1, b"\0\xff", 'é"😀,\n', "-12.50", "2024-02-29", "23:59:59.25",
          "2024-02-29 23:59:59.25", "2024-02-29 23:00:00", "1 year -3 days +04:05:06.7",
          "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", '{"a":  1}', "calm", "(1,2)"),
         (2, None, None, "NaN", b"", "", "NaN", "0044-03-15 BC", *[None] * 8)]


@contextmanager
def sample_place():
    with open(PLACE.with_suffix(".lock"), "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(PLACE, ignore_errors=True)
        PLACE.mkdir(0o700)
        try:
            with closing(Lockstep(PLACE)) as runner:
                yield runner
        finally:
            print(runner.transcript())  # shown when the test has failed
            shutil.rmtree(PLACE)


@pytest.fixture(params=SETS)
def lockstep(request):
    """Runs in a copy of each set."""
    with sample_place() as runner:
        shutil.copytree(CHECKOUT / "tests/stored" / request.param, runner.folder,
                        dirs_exist_ok=True)
        yield runner


@pytest.fixture
def groups(lockstep):
    with closing(Home(lockstep, "groups")) as home:
        point_at(home, file("groups-target.db"))
        yield home


def file(name):
    return SqliteDatabase(PLACE / "work" / name)


def point_at(home, target):
    """Gives the Replicats for that engine their database. A server's user is in the store."""
    login = "" if target.engine == "sqlite" else ", USERIDALIAS mirror"
    (home.path / f"dirprm/{target.engine}.inc").write_text(
        f"TARGETDB {target.url.replace('app@', '')}{login}\n")


def rows(database, table):
    return database.sql(f"SELECT * FROM {table} ORDER BY 1")


def test_a_stopped_pipeline_resumes(lockstep):
    source, target, home = file("sync-source.db"), file("sync-target.db"), ("--home", "sync")
    assert rows(target, "users") == [(1, "a", 0), (2, "b", 0), (3, "c", 0)]
    assert lockstep("status", "--json", *home, status=3).json["last_verify"]["result"] == "equal"
    source.sql("INSERT INTO notes VALUES ('today')")
    target.sql("INSERT INTO notes VALUES ('not loaded')")
    lockstep.catch_up(*home)
    assert rows(target, "users") == [(2, "second", 0, "ever"), (4, "a", "misfit", "ever"),
                                     (5, "c", 0, "now")]
    assert rows(target, "notes") == [("applied",), ("first",), ("not loaded",), ("today",),
                                     (b"\0",)]
    lockstep("teardown", "--yes", *home)
    assert source.own_tables() == target.own_tables() == []


@pytest.mark.parametrize("home, start, end", [("setup", "source", "target"),
                                              ("cutover", "target", "source")])
def test_a_setup_and_a_way_back_go_on(home, start, end, lockstep):
    file(f"{home}-{start}.db").sql("UPDATE users SET n = 1 WHERE id = 2")
    file(f"{home}-{end}.db").sql("UPDATE users SET n = 'not loaded' WHERE id = 3")
    lockstep.catch_up("--home", home)
    assert rows(file(f"{home}-{end}.db"), "users") == [(1, "a", 0), (2, "b", 1),
                                                       (3, "c", "not loaded")]


def test_a_replicat_resumes_from_its_checkpoint(any_target, lockstep, groups):
    """A change that came again would be a duplicate key, or a second row of a keyless table."""
    target = file("groups-target.db") if any_target.engine == "sqlite" else any_target
    dump = lockstep.folder / f"{target.engine}.sql"
    if target.engine == "postgres":
        target.allow_replica_role()
        target.sql(dump.read_text())
    if target.engine == "mysql":
        target.each(dump.read_text() if target.is_mariadb else
                    dump.read_text().replace("utf8mb4_nopad_bin", "utf8mb4_0900_bin"))
    point_at(groups, target)
    groups.start(target.engine)
    groups.until(lambda: "last" in target.column("SELECT name FROM items"))
    assert rows(target, "items") == [(1, "last", "long" * 4100, 7), (4, "two", None, 7)]
    assert rows(target, "visits") == rows(target, "stock") == [(1,), (2,)]
    if target.engine == "sqlite":
        assert rows(target, "kinds") == KINDS
        assert (rows(target, "events"), rows(target, "scratch")) == ([(1,)], [])


def test_an_extract_and_a_pump_resume(groups):
    target = file("groups-target.db")
    groups("start extlite", "start pump", "start rep*")
    groups.until(lambda: target.count("tokens") == 2 and 1 in target.column("SELECT n FROM users")
                 and 1684958821 in target.column("SELECT id FROM a"))
    assert rows(target, "tokens") == [(1, "shop"), (2, "shop")]
    assert rows(target, "users")[3:] == [(4, "kept", 1), (5, "torn", 0)]
    assert (rows(target, "b"), rows(target, "c")) == ([(20, 2)], [(200, 20)])


def test_exports_and_a_load_file_load(lockstep, groups):
    for kind in "dump", "csv":
        lockstep("import", f"export-{kind}", file(f"{kind}.db"))
        assert rows(file(f"{kind}.db"), "kinds") == KINDS
    groups.params("load", "SPECIALRUN", "INCLUDE dirprm/sqlite.inc", "EXTFILE dirdat/shop.dat",
                  "END RUNTIME", "MAP public.kinds, TARGET kinds;")
    lockstep("run", "load", env=groups.env)
    assert rows(file("groups-target.db"), "kinds") == KINDS


def test_logdump_shows_every_record(lockstep):
    logdump = lockstep.start("logdump", stdin=subprocess.PIPE)
    logdump.process.communicate("".join(
        f"open {path}; framing on; n 1000\n"
        for path in lockstep.folder.glob("*/dirdat/??000000*")).encode())
    assert set(re.findall(r"(?m)(\w+) +Len +\d+ RBA", logdump.finish().out)) == {
        "FileHeader", "Metadata", "Begin", "Insert", "FieldComp", "GGSPKUpdate", "Delete",
        "Truncate", "DDLOP", "Commit", "Restart", "Idle", "Barrier"}


def raise_version(path):
    if path.suffix == ".db":
        database = SqliteDatabase(path)
        own = {name.rpartition("_")[2]: name for name in database.own_tables()}
        database.sql(f"UPDATE {own['slots']} SET noted = 99 WHERE slot = 0" if "slots" in own else
                     "UPDATE lockstep_pipelines SET format = 99" if own else
                     "PRAGMA user_version = 99")
    else:
        path.write_text(re.sub(r'(format(_version)?"?[:=] ?)\d+', r"\g<1>99", path.read_text()))


def test_a_later_format_is_refused(lockstep, groups):
    for name, command in [
        ("sync/dirchk/state.db", "sync --home sync"),
        ("sync-source.db", "sync --home sync"),
        ("sync-target.db", "sync --home sync"),
        ("sync-target.db", "teardown --yes --home sync"),
        ("setup/dirchk/instantiation.json", "sync --home setup"),
        ("cutover/dirchk/cutover.json", "sync --home cutover"),
        ("groups/dirchk/groups.db", "run extlite --home groups"),
        ("groups/dirchk/EXTLITE/extract.json", "run extlite --home groups"),
        ("groups/dircrd/credentials", "run postgres --home groups"),
        ("export-dump/manifest.json", "import export-dump sqlite:new.db"),
    ]:
        (groups.path / "dirprm/postgres.inc").write_text("TARGETDB sqlite:x, USERIDALIAS mirror")
        path = lockstep.folder / name
        stored = path.read_bytes()
        raise_version(path)
        assert_mentions(lockstep.fails(*command.split()), "format version 99", "newer lockstep")
        for log in path.parent.glob(path.name + "-*"):
            log.unlink()
        path.write_bytes(stored)


def test_a_removed_registry_does_not_come_back_from_its_log(groups):
    registry = groups.path / "dirchk/groups.db"
    log = registry.with_suffix(".db-wal")
    with SqliteDatabase(registry).connect() as session:
        session.execute("UPDATE groups SET name = name || '2'")
        left = log.read_bytes()
    registry.unlink()
    log.write_bytes(left)
    groups("add replicat new, exttrail dirdat/aa")
    assert list(groups.rows()) == ["NEW"]
