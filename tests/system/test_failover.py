"""A PostgreSQL source gives way to its standby."""

import pytest

from databases import PostgresDatabase, assert_same
from product import assert_mentions, wait_until
from test_mysql_revisions import reloaded
from workloads import ITEMS


def standby_of(new_cluster, primary):
    """From 17 it can copy logical slots, when it is told to."""
    PostgresDatabase(primary, "postgres", "postgres").sql(
        "SELECT pg_create_physical_replication_slot('standby', true)")
    primary.stop()
    (primary.data / "standby.signal").touch()
    standby = new_cluster(
        primary, hot_standby_feedback="on", primary_slot_name="standby",
        wal_retrieve_retry_interval=50, wal_receiver_status_interval=1,
        primary_conninfo=f"host=127.0.0.1 port={primary.port} user=postgres dbname=postgres")
    (primary.data / "standby.signal").unlink()
    with (primary.data / "pg_hba.conf").open("a") as rules:
        rules.write("host replication postgres 127.0.0.1/32 trust\n")
    primary.start()
    return PostgresDatabase(standby, "shop")


def replicate(source, standby, statement):
    source.sql(statement)
    end = source.value("SELECT pg_current_wal_lsn()")
    wait_until(lambda: standby.value("SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", end))


def copy_slot(source, standby):
    """The copy lasts only once the slot has moved on to where the standby can decode."""
    def copied():
        replicate(source.admin, standby, "SELECT txid_current(), pg_log_standby_snapshot()")
        return standby.count("pg_replication_slots WHERE synced AND NOT temporary")

    standby.admin.each("ALTER SYSTEM SET sync_replication_slots = on", "SELECT pg_reload_conf()")
    wait_until(copied)
    standby.admin.each("ALTER SYSTEM RESET ALL", "SELECT pg_reload_conf()")


@pytest.fixture
def pair(new_cluster):
    source = PostgresDatabase.create(new_cluster(), "shop")
    source.sql(ITEMS + "CREATE TABLE log (n int)")
    return source, standby_of(new_cluster, source.cluster)


@pytest.mark.parametrize("address", ["several_hosts", "new"])
def test_the_pipeline_follows_a_promoted_standby(lockstep, request, sqlite_target,
                                                 source_cluster, address):
    if source_cluster.version < 17:
        pytest.skip("failover slots came with PostgreSQL 17")
    source, standby = request.getfixturevalue("pair")
    both = f"postgres://app@127.0.0.1:{standby.cluster.port},127.0.0.1:{source.cluster.port}/shop"
    sync = lockstep.follow(source if address == "new" else both, sqlite_target)
    assert_mentions(sync.err, "synchronized_standby_slots")
    source.admin.each("ALTER SYSTEM SET synchronized_standby_slots = standby",
                      "SELECT pg_reload_conf()")
    copy_slot(source, standby)
    replicate(source, standby, "INSERT INTO log VALUES (1)")  # The copy will give this again.
    lockstep.wait()
    if address == "new":  # A load gets what the standby never will.
        standby.cluster.stop()
        source.sql("INSERT INTO log VALUES (666)")
        lockstep("reload", "log")
        sync.until(lambda: lockstep.tables()["public.log"]["state"] == "loaded")
    source.cluster.crash()
    if address == "new":
        standby.cluster.start()
    if address == "several_hosts":
        sync.until(lambda: "is a standby" in sync.err)
    standby.admin.sql("SELECT pg_promote()")
    standby.sql("ALTER TABLE items ADD n int DEFAULT 7; INSERT INTO log VALUES (2)")
    if address == "new":
        sync.stop()
        sync = lockstep.follow(standby, sqlite_target)
    lockstep.wait()
    assert_same(standby, sqlite_target)
    assert reloaded(sync) == ({"public.log"} if address == "new" else set())


def test_what_was_read_past_the_fork_is_loaded_again(lockstep, new_cluster, sqlite_target):
    """A copy of a server's files has its slots, in any version."""
    source = PostgresDatabase.create(new_cluster(), "shop")
    source.sql(ITEMS + "CREATE TABLE log (n int); CREATE TABLE calm (n int)")
    lockstep.catch_up(source, sqlite_target)
    source.cluster.stop()
    (source.cluster.data / "standby.signal").touch()
    standby = PostgresDatabase(new_cluster(source.cluster), "shop")
    (source.cluster.data / "standby.signal").unlink()
    source.cluster.start()
    source.sql("INSERT INTO log SELECT generate_series(1, 500); ALTER TABLE items ADD lost int")
    lockstep("remove-table", "log")  # This notes the new column.
    standby.admin.sql("SELECT pg_promote()")
    standby.sql("ALTER TABLE calm ADD m int; INSERT INTO calm VALUES (1, 2); DELETE FROM items")
    assert reloaded(lockstep.catch_up(standby, sqlite_target)) == {"public.items"}
    assert_same(standby, sqlite_target)


def test_a_standby_without_the_slot_is_a_gap_that_one_command_mends(lockstep, pair, sqlite_target):
    source, standby = pair
    assert_mentions(lockstep.catch_up(source, sqlite_target).err, "failover")
    source.cluster.stop()  # The standby gets all of its WAL first.
    standby.admin.sql("SELECT pg_promote()")
    standby.sql("INSERT INTO log VALUES (2)")
    assert_mentions(lockstep.catch_up(standby, sqlite_target, status=1).err,
                    "slot .* did not survive a failover", "sync --recover")
    lockstep.catch_up("--recover")
    assert_same(standby, sqlite_target)
