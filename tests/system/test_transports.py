"""A pipeline's load by link, by files that are moved, and by a shared folder."""

import json
import shutil

import pytest
from databases import SqliteDatabase, assert_same
from portable import Shop
from product import assert_mentions
from workloads import CRAWL, SLOW_LOAD, let_grow


def via(transport, folder="near"):
    return "--load-via", transport, "--dump-dir", folder


def move(lockstep):
    """Moves the files to the target's side, and returns their names."""
    near = lockstep.folder / "near"
    names = sorted(path.name for path in near.iterdir())
    shutil.copytree(near, lockstep.folder / "far", dirs_exist_ok=True)
    shutil.rmtree(near)
    return names


def cuts(target):
    table = "lockstep.tables" if target.engine == "postgres" else "lockstep_tables"
    return dict(target.sql(f"SELECT table_name, cut FROM {table}"))


def exported_cuts(lockstep, folder):
    tables = json.loads((lockstep.folder / folder / "manifest.json").read_text())["tables"]
    return {table["definition"]["name"]: table["scn"] for table in tables}


def without_reads(lockstep, *arguments):
    assert "straight from the source" not in lockstep.catch_up(*arguments).err


@pytest.mark.parametrize("any_source, any_target, transport", [
    ("postgres", "mysql", "DPUMP_EXPORT"), ("mysql", "postgres", "export"),
    ("sqlite", "sqlite", "export"), ("postgres", "postgres", "dpump_shared"),
    ("mysql", "mysql", "shared"), ("postgres", "sqlite", "DBLINK"),
], indirect=["any_source", "any_target"])
def test_each_transport_under_writes_and_with_added_tables(lockstep, any_source, any_target,
                                                           transport):
    store, moved = Shop(any_source), transport.lower().endswith("export")
    any_source.each("CREATE TABLE extra (n int)", "INSERT INTO extra VALUES (1)")

    def load(*arguments):
        """Returns the tables that went through files."""
        folder = lockstep.folder / "near"
        old = {(path.name, path.stat().st_ino) for path in folder.glob("*.dump")}
        without_reads(lockstep, *arguments, *via(transport))
        new = {(path.name, path.stat().st_ino) for path in folder.glob("*.dump")} - old
        if moved:
            move(lockstep)
            any_source.sql("INSERT INTO extra VALUES (2)")
            let_grow(any_source, "ledger", 3)
            without_reads(lockstep, *via("DPUMP_IMPORT", "far"))
        return sorted(name.split(".")[-2] for name, _ in new)

    with store.writing():
        first = load(any_source, any_target, "--exclude-table", "extra")
        loaded = cuts(any_target)
        lockstep("add-table", "extra")
        any_source.each("CREATE TABLE newer (id int PRIMARY KEY)", "INSERT INTO newer VALUES (1)")
        second = load()
    if transport == "DBLINK":
        assert first == second == []
    else:
        assert first == ["accounts", "ledger", "pages", "seats", "tally"]
        assert second == ["extra", "newer"]
        assert exported_cuts(lockstep, "far" if moved else "near")["newer"] > loaded["ledger"]
    assert cuts(any_target).items() > loaded.items()
    lockstep.catch_up()
    assert_same(any_source, any_target)


def test_the_export_step_needs_no_target_and_bears_schema_changes(lockstep, items, pg_target):
    items.sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a INCLUDING ALL);"
              "CREATE TABLE gone (n int); INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)")
    absent = pg_target.url.replace("/mirror", "/absent")
    export = lockstep.start("sync", items, absent, *via("export"))
    export.until(lambda: "exported 4 tables" in export.err)
    items.sql("ALTER TABLE a ADD c int DEFAULT 5; INSERT INTO items VALUES (4, 'four')")
    export.until(lambda: "exported 1 table " in export.err)
    position = items.value("SELECT pg_current_wal_lsn()::text")
    export.until(lambda: items.has_confirmed(position))
    assert_mentions(export.stop().err, "to import: +lockstep sync --load-via import")
    assert {table["state"] for table in lockstep.tables().values()} == {"exported"}
    move(lockstep)
    assert_mentions(lockstep.catch_up(*via("export")).err, "4 tables were exported earlier")
    assert list((lockstep.folder / "near").iterdir()) == []

    items.each("INSERT INTO b VALUES (2)", "ALTER TABLE b RENAME id TO key", "DROP TABLE gone",
               "UPDATE a SET c = 6", "INSERT INTO b VALUES (3)")
    done = lockstep.catch_up(items, pg_target, *via("import", "far"))
    assert_mentions(done.err, "straight from the source[^\n]*export: public.b\n")
    assert cuts(pg_target)["items"] == exported_cuts(lockstep, "far")["items"]
    assert pg_target.tables() == items.tables()
    assert_same(items, pg_target)


def test_the_import_step_refuses_the_wrong_files(lockstep, items, sqlite_source, sqlite_target):
    sqlite_source.sql("CREATE TABLE items (id int)")
    lockstep("export", sqlite_source, "other")
    lockstep("export", items, "early")
    lockstep("sync", items, sqlite_target, "--load-via", "export", status=2)
    lockstep("sync", items, sqlite_target, "--dump-dir", "near", status=2)

    def refusal(*arguments):
        return lockstep.fails("sync", *arguments, "--until-caught-up")

    assert_mentions(refusal(items, sqlite_target, *via("import", "early")), "no trail that reaches")
    assert_mentions(refusal(items, sqlite_target, *via("shared", "early")), "not this pipeline's")
    assert items.slots() == []
    lockstep.catch_up(items, sqlite_target, *via("export"), "--trail-file-size", "1k")
    assert_mentions(refusal(*via("import", "far")), "no folder far")
    assert_mentions(refusal(*via("import", "other")), "another source")
    assert_mentions(refusal(*via("import", "early")), "trail does not reach back")
    assert_mentions(refusal(), "trail does not reach back")
    lockstep.catch_up(*via("export"))
    assert_mentions(refusal(), "public.items awaits", "--load-via import --dump-dir")
    move(lockstep)
    file = lockstep.folder / "far/public.items.dump"
    whole = file.read_bytes()
    file.write_bytes(whole[:-1])
    assert_mentions(refusal(*via("import", "far")), "items.dump is damaged")
    assert sqlite_target.all_tables() == []
    file.write_bytes(whole)
    lockstep.catch_up(*via("import", "far"))

    # The others flow on while a table's files are awaited, and its part of the trail is kept.
    items.sql("CREATE TABLE later (n int); INSERT INTO later VALUES (0)")
    lockstep.catch_up(*via("export"))
    items.each(*(f"INSERT INTO later VALUES ({n}); INSERT INTO items VALUES ({n}, repeat('x', 900))"
                 for n in range(10, 20)))
    lockstep.catch_up(*via("export"), "--trail-file-size", "1k")
    assert_mentions(refusal(*via("import", "far")), "lacks the last export of table public.later")
    move(lockstep)
    without_reads(lockstep, *via("import", "far"))
    assert_same(items, sqlite_target)


def test_a_killed_shared_load_exports_nothing_twice(lockstep, source, pg_target):
    source.sql(SLOW_LOAD)
    lockstep.catch_up(source, pg_target, *via("export"))
    exported = exported_cuts(lockstep, "near")
    sync = lockstep.start("sync", *via("shared"), *CRAWL)
    sync.until(lambda: pg_target.sql("SELECT 1 FROM pg_indexes WHERE tablename = 'early'"))
    sync.kill()
    source.sql("UPDATE early SET n = 1 WHERE id = 1; UPDATE slow SET n = 1 WHERE id = 1")
    without_reads(lockstep)
    assert cuts(pg_target) == exported_cuts(lockstep, "near") == exported
    assert_same(source, pg_target)


def test_tables_that_cascades_tie_travel_together(lockstep, mysql_source, sqlite_target):
    mysql_source.each("CREATE TABLE a (id int PRIMARY KEY)", *(
        f"""CREATE TABLE {child} (id int PRIMARY KEY, up int,
            FOREIGN KEY (up) REFERENCES {parent} (id) ON DELETE CASCADE)"""
        for parent, child in ("ab", "bc")), "INSERT INTO a VALUES (1), (2), (3), (4), (5)",
        "INSERT INTO b SELECT id, id FROM a; INSERT INTO c SELECT id, id FROM a")
    lockstep.catch_up(mysql_source, sqlite_target, *via("export"))
    mysql_source.each("DELETE FROM a WHERE id = 1", "ALTER TABLE c ADD n int",
                      "DELETE FROM a WHERE id = 2")
    assert_mentions(lockstep.catch_up(*via("import")).err, "since the export: b, c")
    assert_same(mysql_source, sqlite_target)
    lockstep("reload", "c")
    mysql_source.sql("DELETE FROM a WHERE id = 3")
    assert_mentions(lockstep.catch_up(*via("export")).err, "exported 2 tables")
    mysql_source.sql("DELETE FROM a WHERE id = 4")
    without_reads(lockstep, *via("import"))
    assert_same(mysql_source, sqlite_target)


def test_sync_goes_on_from_a_plain_import(lockstep, items, pg_target, tmp_path):
    items.sql("CREATE TABLE log (n int); CREATE TABLE changed (n int); CREATE TABLE rest (n int);"
              "INSERT INTO changed VALUES (1); INSERT INTO rest VALUES (1)")
    lockstep.catch_up(items, pg_target, *via("export"))
    items.sql("INSERT INTO log VALUES (1)")
    lockstep("export", items, "out", "--exclude-table", "rest")
    items.sql("INSERT INTO log VALUES (2); ALTER TABLE changed ADD m int DEFAULT 3")
    lockstep("import", "out", pg_target)
    other = SqliteDatabase(tmp_path / "other.db")
    lockstep("import", "near", other)
    assert_mentions(lockstep.fails("sync", items, other, "--home", "new"),
                    "imported as of a moment that this home's trail does not reach")
    lockstep.catch_up("--load-via", "link")
    assert cuts(pg_target)["log"] == exported_cuts(lockstep, "out")["log"]
    assert_same(items, pg_target)
    (lockstep.home / "dircrd/credentials.0badf00d.lockstep-draft").touch()
    lockstep("teardown", "--yes")
    assert pg_target.own_tables() == [] and not lockstep.home.exists()
