"""`sync --recover` after changes have been lost."""

import random
import shutil
import time

from databases import PostgresDatabase, assert_same
from portable import SEED, Shop
from product import assert_mentions
from test_late import always, leftovers
from test_mysql_log import purge
from workloads import ITEMS, let_grow


def recover_with_kills(lockstep, shop, target):
    moments = random.Random(SEED)
    assert_mentions(lockstep.catch_up(status=1).err, "lockstep sync --recover")
    with shop.writing(), always(target, "SELECT count(*) FROM accounts", 300):
        for attempt in range(5):
            sync = lockstep.start("sync", "--recover")
            time.sleep(moments.uniform(0.05, 0.1 + 0.15 * attempt))
            sync.kill()
        sync = lockstep.start("sync", "--recover")
        let_grow(target, "ledger", 1)
        sync.until(lambda: lockstep.status()["state"] == "streaming")
        lockstep.wait()
        let_grow(target, "ledger", 3)
    lockstep.wait()
    assert_same(shop.database, target)
    assert leftovers(target) == []
    return sync


def test_a_lost_slot(lockstep, source, pg_target):
    shop = Shop(source)
    source.sql(ITEMS)
    lockstep.catch_up(source, pg_target)
    source.sql("DROP TABLE items; ALTER TABLE seats ADD row int DEFAULT 3; CREATE TABLE new ()")
    shop.write(5)
    source.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
    recover_with_kills(lockstep, shop, pg_target).stop()
    assert pg_target.count("items") == 3 and len(source.slots()) == 1

    identity = "SELECT 'accounts'::regclass::oid"
    before = pg_target.value(identity)
    lockstep.catch_up("--recover")
    assert pg_target.value(identity) == before


def test_a_purged_binlog(lockstep, mysql_source, mysql_target):
    shop = Shop(mysql_source)
    lockstep.catch_up(mysql_source, mysql_target)
    shop.write(5)
    purge(mysql_source.admin)
    recover_with_kills(lockstep, shop, mysql_target)


def test_a_file_restored_from_an_older_copy(lockstep, sqlite_source, sqlite_target, tmp_path):
    shop = Shop(sqlite_source)
    shutil.copy(sqlite_source.path, tmp_path / "copy")
    lockstep.catch_up(sqlite_source, sqlite_target)
    shop.write(5)
    lockstep.catch_up()
    for path in tmp_path.glob("shop.db*"):
        path.unlink()
    shutil.copy(tmp_path / "copy", sqlite_source.path)
    assert_mentions(lockstep.catch_up(status=1).err, "lockstep sync --recover")
    lockstep.catch_up("--recover")
    shop.write(5)
    lockstep.catch_up()
    assert_same(sqlite_source, sqlite_target)


def test_values_coerced_after_a_recovery_are_recorded_though_their_csns_are_lower(
        lockstep, sqlite_source, pg_target, tmp_path):
    sqlite_source.sql("CREATE TABLE t (id integer PRIMARY KEY, n integer)")
    shutil.copy(sqlite_source.path, tmp_path / "copy")
    lockstep.catch_up(sqlite_source, pg_target, "--column-type=t.n=int2", "--on-bad-value=null")
    sqlite_source.each(*(f"INSERT INTO t VALUES ({n}, 1)" for n in range(50)))
    lockstep.catch_up()
    sqlite_source.sql("UPDATE t SET n = 70000 WHERE id = 7")
    lockstep.catch_up()
    for path in tmp_path.glob("shop.db*"):
        path.unlink()
    shutil.copy(tmp_path / "copy", sqlite_source.path)
    lockstep.catch_up("--recover")
    sqlite_source.sql("INSERT INTO t VALUES (1, 80000)")
    lockstep.catch_up()
    assert pg_target.sql("SELECT * FROM t") == [(1, None)]
    assert_mentions((lockstep.home / "dirrpt/replicat.dsc").read_text(),
                    "70000 became NULL", "80000 became NULL")


def test_another_server_in_the_sources_place(lockstep, items, pg_target, sqlite_target):
    lockstep.catch_up(items, sqlite_target)
    assert_mentions(lockstep.fails("sync", pg_target, sqlite_target), "--recover")
    assert_mentions(lockstep.fails("sync", pg_target, sqlite_target, "--recover"), "none of the")
    restored = PostgresDatabase.create(pg_target.cluster, "restored")
    restored.sql(ITEMS + "DELETE FROM items WHERE id = 2")
    lockstep.catch_up(restored, sqlite_target, "--recover")
    restored.sql("INSERT INTO items VALUES (4, 'four')")
    lockstep.catch_up()
    assert_same(restored, sqlite_target)
