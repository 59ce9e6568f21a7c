"""Kills, crashes and damaged files lose nothing and repeat nothing."""

import os
import random
import shutil
import subprocess
import time

import pytest

from databases import assert_same
from product import assert_mentions, sanitizer_option, wait_until
from workloads import SLOW_LOAD, auditing, let_grow, start_slow_load, writing

SEED = int(os.environ.get("LOCKSTEP_TEST_SEED", 1))

# A lost or repeated change always shows here: no key, many twins.
TALLY = """CREATE TABLE tally (kind int, note text);
           INSERT INTO tally SELECT g % 10, NULL FROM generate_series(1, 100) g"""
TALLY_WRITES = r"""
\set kind random(0, 9)
BEGIN;
INSERT INTO tally VALUES (:kind, NULL), (:kind, NULL), (:kind, 'x');
UPDATE tally SET note = 'y' WHERE ctid = (SELECT min(ctid) FROM tally WHERE kind = :kind);
DELETE FROM tally WHERE ctid = (SELECT max(ctid) FROM tally WHERE kind = 9 - :kind);
COMMIT;
"""


@pytest.fixture
def tally(source):
    source.sql(TALLY)
    return source


def trail_files(lockstep):
    return sorted((lockstep.home / "dirdat").glob("lt" + "[0-9]" * 9))


def test_kills_during_set_up_leave_nothing_that_blocks_the_next_run(lockstep, tally, target):
    moments, before = random.Random(SEED), tally.footprint()
    with writing(tally, TALLY_WRITES):
        for attempt in range(12):
            sync = lockstep.start("sync", tally, target)
            time.sleep(moments.uniform(0, 0.03 * attempt))
            sync.kill()
    lockstep.catch_up(tally, target)
    assert_same(tally, target)
    lockstep("teardown", "--yes")
    wait_until(lambda: tally.footprint() == before)


def test_kills_during_the_load_lose_and_repeat_nothing(lockstep, bank, tally, target):
    moments = random.Random(SEED)
    command = "sync", bank, target, "--jobs", 3, "--chunk-size", "1M"
    with writing(bank), writing(tally, TALLY_WRITES):
        for _ in range(5):
            sync = lockstep.start(*command, "--max-rate", "12M")
            time.sleep(moments.uniform(0.1, 1))
            sync.kill()
        sync = lockstep.start(*command)
        sync.until(lambda: lockstep.status().get("state") == "streaming")
        with auditing(target):
            let_grow(target, "pgbench_history", 20)
    lockstep.wait()
    assert_same(bank, target)


@pytest.mark.parametrize("flags", [[], ["--ordered"]], ids=["batches", "ordered"])
def test_kills_while_following_lose_repeat_and_miscount_nothing(
        lockstep, bank, tally, target, flags):
    moments = random.Random(SEED)
    lockstep.catch_up(bank, target)
    with writing(bank), writing(tally, TALLY_WRITES), auditing(target):
        for attempt in range(8):
            sync = lockstep.start("sync", "--trail-file-size", "16k", *flags)
            if attempt % 2:
                let_grow(target, "pgbench_history", 1)
            time.sleep(moments.uniform(0, 0.3))
            sync.kill()
        lockstep.follow(*flags)
    lockstep.wait()
    assert_same(bank, target)
    transfers, tables = bank.count("pgbench_history"), lockstep.tables()
    assert [[tables[f"public.pgbench_{name}"][key]
             for key in ("rows_loaded", "inserts", "updates", "deletes")]
            for name in ("accounts", "branches", "history")] == [
        [100000, 0, transfers, 0], [1, 0, transfers, 0], [0, transfers, 0, 0]]


def test_kills_inside_one_large_transaction_show_all_of_it_or_none(lockstep, tally, target):
    moments = random.Random(SEED)
    lockstep.catch_up(tally, target)
    tally.sql("INSERT INTO tally SELECT g, md5(g::text) FROM generate_series(1, 100000) g")
    for _ in range(5):
        sync = lockstep.start("sync", "--trail-file-size", "256k")
        time.sleep(moments.uniform(0.05, 0.4))
        sync.kill()
        assert target.count("tally") in (100, 100100)
    lockstep.catch_up()
    assert_same(tally, target)


def test_a_killed_load_does_not_copy_its_finished_tables_again(lockstep, source, target):
    source.sql(SLOW_LOAD)
    start_slow_load(lockstep, source, target).kill()
    target.sql("UPDATE early SET n = -1 WHERE id = 7")  # A second load would undo this.
    source.each("UPDATE early SET n = n + 1 WHERE id > 1990", "DELETE FROM slow WHERE id = 2",
                "UPDATE slow SET id = id + 1000, n = 9 WHERE id IN (1, 200)")
    lockstep.catch_up()
    assert target.value("SELECT n FROM early WHERE id = 7") == -1
    target.sql("UPDATE early SET n = 0 WHERE id = 7")
    assert_same(source, target)
    assert {name: table["rows_loaded"] for name, table in lockstep.tables().items()} == {
        "public.early": 2000, "public.slow": 199}


def interrupt(database, how):
    if how == "disconnect":
        database.admin.sql("""SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE
                              usename = 'app' AND application_name !~ '^test'""")
    else:
        getattr(database.cluster, how)()
        database.cluster.start()


@pytest.mark.parametrize("how", ["crash", "stop", "disconnect"])
def test_losing_the_source_while_following_repeats_nothing(lockstep, tally, target, how):
    sync = lockstep.follow(tally, target)
    for _ in range(2):
        with writing(tally, TALLY_WRITES, survives=how == "disconnect"):
            let_grow(target, "tally", 60)
            interrupt(tally, how)
    tally.sql("INSERT INTO tally VALUES (99, 'last')")
    lockstep.wait()
    assert_same(tally, target)
    sync.stop()


@pytest.mark.parametrize("how", ["crash", "stop", "disconnect"])
def test_losing_the_target_while_following_loses_nothing(lockstep, tally, pg_target, how):
    # The crash then takes back commits that lockstep has seen succeed.
    pg_target.admin.each("ALTER SYSTEM SET synchronous_commit = off",
                         "ALTER SYSTEM SET wal_writer_delay = '10s'", "SELECT pg_reload_conf()")
    sync = lockstep.follow(tally, pg_target, "--trail-file-size", "4k")
    with writing(tally, TALLY_WRITES):
        for _ in range(2):
            let_grow(pg_target, "tally", 100)
            interrupt(pg_target, how)
    lockstep.wait()
    assert_same(tally, pg_target)
    sync.stop()


def test_wait_does_not_count_commits_that_a_target_crash_takes_back(lockstep, tally, pg_target):
    pg_target.admin.each("ALTER SYSTEM SET synchronous_commit = off",
                         "ALTER SYSTEM SET wal_writer_delay = '10s'", "SELECT pg_reload_conf()")
    sync = lockstep.follow(tally, pg_target)
    tally.sql("INSERT INTO tally VALUES (99, 'last')")
    lockstep.wait()
    sync.kill()
    interrupt(pg_target, "crash")
    assert_same(tally, pg_target)


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_server_crash_during_the_load_is_retried(lockstep, source, pg_target, side):
    source.sql(SLOW_LOAD)
    sync = lockstep.start("sync", source, pg_target, "--jobs", 1, "--max-rate", "6M")
    sync.until(lambda: lockstep.tables().get("public.slow", {}).get("rows_loaded"))
    interrupt(source if side == "source" else pg_target, "crash")
    source.sql("UPDATE early SET n = n + 1; UPDATE slow SET id = -id WHERE id < 5")
    lockstep.wait()
    assert_same(source, pg_target)


def test_a_copied_home_does_not_apply_changes_twice(lockstep, tally, target):
    lockstep.catch_up(tally, target)
    shutil.copytree(lockstep.home, lockstep.folder / "twin")
    with writing(tally, TALLY_WRITES):
        first = lockstep.follow()
        twin = lockstep.start("sync", "--home", "twin")
        let_grow(tally, "tally", 300)
    twin.process.terminate()
    twin.finish(None)
    first.process.terminate()
    first.finish(None)
    lockstep.catch_up()
    assert_same(tally, target)


def test_a_torn_end_of_the_trail_does_not_stop_the_next_run(lockstep, tally, sqlite_target):
    lockstep.follow(tally, sqlite_target).kill()
    with trail_files(lockstep)[-1].open("ab") as trail:
        trail.write(random.Random(SEED).randbytes(100))
    tally.sql("INSERT INTO tally VALUES (99, 'last')")
    lockstep.catch_up()
    assert_same(tally, sqlite_target)


@pytest.mark.parametrize("damage", ["flipped", "deleted"])
def test_damage_to_unapplied_trail_is_not_skipped(lockstep, tally, pg_target, damage):
    sync = lockstep.follow(tally, pg_target, "--trail-file-size", "4k")
    with pg_target.connect(autocommit=False) as obstacle:
        obstacle.execute("LOCK tally")
        tally.each(*(f"INSERT INTO tally VALUES ({n}, repeat('marker {n} ', 500))"
                     for n in range(6)))
        position = tally.value("SELECT pg_current_wal_lsn()")
        sync.until(lambda: tally.has_confirmed(position))
        sync.kill()
    interrupt(pg_target, "disconnect")
    [victim] = [path for path in trail_files(lockstep) if b"marker 3" in path.read_bytes()]
    if damage == "deleted":
        victim.unlink()
    else:
        victim.write_bytes(victim.read_bytes().replace(b"marker 3", b"marker 8", 1))
    assert_mentions(lockstep.fails("sync", "--until-caught-up"), victim.name)
    assert pg_target.count("tally WHERE note LIKE 'marker%' AND kind >= 3") == 0


def test_a_target_restored_from_before_the_trail_is_not_followed(lockstep, tally, sqlite_target):
    lockstep.catch_up(tally, sqlite_target)
    backup = lockstep.folder / "backup.db"
    sqlite_target.sql("VACUUM INTO ?", str(backup))
    sync = lockstep.follow("--trail-file-size", "4k")
    newest = trail_files(lockstep)[-1]
    with writing(tally, TALLY_WRITES):
        let_grow(sqlite_target, "tally", 300)
        sync.until(lambda: not newest.exists())
    sync.stop()
    for path in sqlite_target.path.parent.glob(sqlite_target.path.name + "*"):
        path.unlink()
    backup.rename(sqlite_target.path)
    assert_mentions(lockstep.fails("sync", "--until-caught-up"), "trail", "sync --recover")
    assert sqlite_target.count("tally") == 100
    lockstep.catch_up("--recover")
    assert_same(tally, sqlite_target)


FAILING_DISK = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
int fsync(int fd) {
    char link[64], path[4096] = "";
    sprintf(link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, 4095) > 0 && strstr(path, "/dirdat/") && !access("broken", F_OK))
        return errno = EIO, -1;
    return syscall(SYS_fsync, fd);
}
int fdatasync(int fd) { return fsync(fd); }
"""


def test_a_change_is_not_confirmed_or_applied_before_the_trail_is_synced(
        lockstep, tally, sqlite_target, tmp_path):
    library = tmp_path / "failing_disk.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=FAILING_DISK,
                   text=True, check=True)
    sync = lockstep.follow(tally, sqlite_target, env={
        "LD_PRELOAD": str(library), **sanitizer_option("verify_asan_link_order=0")})
    (lockstep.folder / "broken").touch()
    position = tally.value("INSERT INTO tally VALUES (9) RETURNING pg_current_wal_insert_lsn()")
    assert_mentions(sync.finish(1).err, "dirdat", "Input/output error")
    assert not tally.has_confirmed(position)
    assert sqlite_target.count("tally") == 100
    lockstep.catch_up()
    assert_same(tally, sqlite_target)
