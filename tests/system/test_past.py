"""`copy` and `export` as of an earlier SCN, against the rows that the test read at that moment."""

import json
from collections import Counter

import pytest

from databases import SqliteDatabase, assert_same
from portable import Shop, pairs
from product import assert_mentions, wait_until
from workloads import let_grow

engines = pytest.mark.parametrize("any_source", ["postgres", "mysql"], indirect=True)
PARTITIONS = """
    CREATE TABLE parts (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF parts FOR VALUES FROM (10) TO (20);
    INSERT INTO parts VALUES (1, 1), (2, 2), (11, 11)"""


def binlog_end(source):
    renamed = not source.is_mariadb and source.cluster.version >= (8, 2)
    return source.sql(f"SHOW {'BINARY LOG' if renamed else 'MASTER'} STATUS")[0][:2]


def server_scn(source):
    if source.engine == "postgres":
        return int(source.value("SELECT pg_current_wal_lsn() - '0/0'"))
    file, offset = binlog_end(source)
    return int(file.split(".")[-1]) << 37 | offset


def purge_binlog(source):
    source.admin.sql("FLUSH BINARY LOGS")
    wait_until(lambda: source.admin.sql(f"PURGE BINARY LOGS TO '{binlog_end(source)[0]}'")
               or len(source.sql("SHOW BINARY LOGS")) == 1)


def log_whole_rows(source):
    if source.engine == "postgres":
        source.each(*(f"ALTER TABLE {table} REPLICA IDENTITY FULL" for table in source.tables()))


def contents(database):
    return {table: Counter(database.rows(table, database.columns(table)))
            for table in database.tables()}


def refused(lockstep, source, scn, *flags):
    """The message; neither a target nor an export's file may have been made."""
    message = lockstep.fails("copy", source, "sqlite:refused.db", "--scn", scn, *flags)
    assert not (lockstep.folder / "refused.db").exists()
    assert_mentions(message, f"as of SCN {scn}", "hint:")
    return message


def copied(lockstep, source, scn, *flags, **options):
    copy = SqliteDatabase(lockstep.folder / f"{len(lockstep.commands)}.db")
    lockstep("copy", source, copy, "--scn", scn, *flags, **options)
    return copy


@pairs("postgres-postgres", "mysql-mysql")
def test_the_log_alone_gives_the_past_under_writes(lockstep, any_source, any_target, tmp_path):
    source, store = any_source, Shop(any_source, accounts=2000)
    if source.engine == "postgres":
        log_whole_rows(source)
        lockstep.catch_up(source, "sqlite:kept.db", "--home", tmp_path / "elsewhere")
    store.write(10)
    scn, then = server_scn(source), contents(source)
    footprint = source.engine == "postgres" and source.footprint()
    source.each("DELETE FROM accounts WHERE id >= 1900", "UPDATE pages SET price = 7")
    with store.writing():
        let_grow(source, "ledger", 20)
        lockstep("copy", source, any_target, "--scn", scn, "--jobs", 3, "--chunk-size", "16k")
        assert contents(any_target) == then != contents(source)

        lockstep("export", source, "files", "--scn", scn)
        manifest = json.loads((lockstep.folder / "files/manifest.json").read_text())
        assert {manifest["scn"], *(table["scn"] for table in manifest["tables"])} == {scn}
        lockstep("import", "files", any_target, "--if-exists", "replace")
        assert contents(any_target) == then

        some = copied(lockstep, source, scn, "--table", "accounts", "--table", "tally",
                      "--where", "accounts: balance = 0", "--exclude-column", "accounts.balance",
                      "--exclude-column", "tally.note")
    then = {table.removeprefix("public."): list(rows.elements()) for table, rows in then.items()}
    assert sorted(some.column("SELECT id FROM accounts")) == sorted(
        int(key) for key, balance, _ in then["accounts"] if balance == "0")
    assert sorted(some.column("SELECT * FROM tally")) == sorted(int(row[0]) for row in then["tally"])
    wait_until(lambda: not footprint or source.footprint() == footprint)
    if footprint:  # Nothing was consumed.
        lockstep.catch_up("--home", tmp_path / "elsewhere")
        assert_same(source, SqliteDatabase(lockstep.folder / "kept.db"), "public.ledger")
