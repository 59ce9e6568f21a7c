"""Kills and crashes lose nothing and repeat nothing, with MySQL at an end or SQLite as source."""

import random
import shutil
import time

import pytest

from databases import assert_same
from portable import SEED, Shop, auditing, insert, pairs
from workloads import let_grow

EACH_DRIVER = pairs("mysql-mysql", "sqlite-postgres")
ACROSS = pairs("mysql-postgres", "postgres-mysql", "sqlite-mysql")


def counts(lockstep, table, *keys):
    [found] = [found for name, found in lockstep.tables().items() if name.split(".")[-1] == table]
    return [found[key] for key in keys]


def rows_loaded(lockstep):
    return sum(table["rows_loaded"] for table in lockstep.tables().values())


def interrupt(database, how):
    if how == "disconnect":
        database.end_sessions("host <> 'localhost'")  # The test's own use the socket.
    else:
        getattr(database.cluster, how)()
        database.cluster.start()


@EACH_DRIVER
def test_kills_during_set_up_leave_nothing_that_blocks_the_next_run(
        lockstep, any_source, any_target):
    moments = random.Random(SEED)
    with Shop(any_source).writing():
        for attempt in range(10):
            sync = lockstep.start("sync", any_source, any_target)
            time.sleep(moments.uniform(0, 0.03 * attempt))
            sync.kill()
    lockstep.catch_up(any_source, any_target)
    assert_same(any_source, any_target)
    lockstep("teardown", "--yes")
    assert any_source.own_tables() == any_target.own_tables() == []


@ACROSS
def test_kills_during_the_load_lose_and_repeat_nothing(lockstep, any_source, any_target):
    moments = random.Random(SEED)
    command = "sync", any_source, any_target, "--jobs", 3, "--chunk-size", "256k"
    with Shop(any_source, accounts=10000).writing():
        for _ in range(4):
            sync = lockstep.start(*command, "--max-rate", "3M")
            time.sleep(moments.uniform(0.1, 0.9))
            sync.kill()
        lockstep.follow(*command[1:])
        with auditing(any_target):
            let_grow(any_target, "ledger", 10)
    lockstep.wait()
    assert_same(any_source, any_target)


@pytest.mark.parametrize("flags", [[], ["--ordered"]], ids=["batches", "ordered"])
@EACH_DRIVER
def test_kills_while_following_lose_repeat_and_miscount_nothing(
        lockstep, any_source, any_target, flags):
    moments, shop = random.Random(SEED), Shop(any_source)
    lockstep.catch_up(any_source, any_target)
    with shop.writing(), auditing(any_target):
        for attempt in range(6):
            sync = lockstep.start("sync", "--trail-file-size", "16k", *flags)
            if attempt % 2:
                let_grow(any_target, "ledger", 1)
            time.sleep(moments.uniform(0, 0.25))
            sync.kill()
        lockstep.follow(*flags)
    lockstep.wait()
    assert_same(any_source, any_target)
    transfers = any_source.count("ledger")
    assert [counts(lockstep, table, "rows_loaded", "inserts", "updates", "deletes")
            for table in ("accounts", "ledger")] == [[300, 0, transfers, 0], [0, transfers, 0, 0]]


@EACH_DRIVER
def test_kills_inside_one_large_transaction_show_all_of_it_or_none(
        lockstep, any_source, any_target):
    moments = random.Random(SEED)
    Shop(any_source)
    lockstep.catch_up(any_source, any_target)
    any_source.sql("INSERT INTO tally SELECT a.id, 'many' FROM accounts a, accounts b")
    for _ in range(4):
        sync = lockstep.start("sync", "--trail-file-size", "256k")
        time.sleep(moments.uniform(0.05, 0.4))
        sync.kill()
        assert any_target.count("tally") in (100, 90100)
    lockstep.catch_up()
    assert_same(any_source, any_target, "tally")


@pytest.mark.parametrize("how", ["crash", "stop", "disconnect"])
def test_losing_the_source_while_following_repeats_nothing(
        lockstep, mysql_source, sqlite_target, how):
    shop = Shop(mysql_source)
    sync = lockstep.follow(mysql_source, sqlite_target)
    with shop.writing(survives=how == "disconnect"):
        let_grow(sqlite_target, "ledger", 10)
        interrupt(mysql_source, how)
        let_grow(sqlite_target, "ledger", 10)
    lockstep.wait()
    assert_same(mysql_source, sqlite_target)
    sync.stop()


def commit_lazily(target):
    """A crash then takes back commits that lockstep has seen succeed."""
    target.admin.each("SET GLOBAL innodb_flush_log_at_timeout = 10",
                      "SET GLOBAL innodb_flush_log_at_trx_commit = 0")


@pytest.mark.parametrize("how", ["crash", "stop", "disconnect"])
def test_losing_the_target_while_following_loses_nothing(
        lockstep, sqlite_source, mysql_target, how):
    shop = Shop(sqlite_source)
    commit_lazily(mysql_target)
    sync = lockstep.follow(sqlite_source, mysql_target, "--trail-file-size", "4k")
    with shop.writing():
        let_grow(mysql_target, "ledger", 30)
        interrupt(mysql_target, how)
    lockstep.wait()
    assert_same(sqlite_source, mysql_target)
    sync.stop()


def test_wait_does_not_count_commits_that_a_target_crash_takes_back(
        lockstep, sqlite_source, mysql_target):
    Shop(sqlite_source)
    commit_lazily(mysql_target)
    sync = lockstep.follow(sqlite_source, mysql_target)
    sqlite_source.sql(insert("tally", [(99, "last")]))
    lockstep.wait()
    sync.kill()
    interrupt(mysql_target, "crash")
    assert_same(sqlite_source, mysql_target)


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_server_crash_during_the_load_is_retried(lockstep, mysql_source, mysql_target, side):
    shop = Shop(mysql_source, accounts=10000)
    sync = lockstep.start("sync", mysql_source, mysql_target, "--jobs", 1, "--max-rate", "2M")
    sync.until(lambda: rows_loaded(lockstep))
    interrupt(mysql_source if side == "source" else mysql_target, "crash")
    shop.write(20)
    lockstep.wait()
    assert_same(mysql_source, mysql_target)


@EACH_DRIVER
def test_a_copied_home_does_not_apply_changes_twice(lockstep, any_source, any_target):
    shop = Shop(any_source)
    lockstep.catch_up(any_source, any_target)
    shutil.copytree(lockstep.home, lockstep.folder / "twin")
    with shop.writing():
        running = lockstep.follow(), lockstep.start("sync", "--home", "twin")
        let_grow(any_source, "ledger", 60)
    for sync in reversed(running):
        sync.process.terminate()
        sync.finish(None)
    lockstep.catch_up()
    assert_same(any_source, any_target)
