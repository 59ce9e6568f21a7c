"""A MySQL or MariaDB replica takes the source's place."""

from databases import assert_same
from mysql_databases import MysqlDatabase
from mysql_servers import mysql_bin, program
from product import assert_mentions, wait_until
from test_mysql_log import run
from test_mysql_revisions import TICKS, reloaded, ticking
from workloads import let_grow


def new_server(new_mysql):
    mariadb = program(mysql_bin(), "mariadbd", "mysqld").name == "mariadbd"
    gtids = {} if mariadb else {"gtid_mode": "ON", "enforce_gtid_consistency": "ON"}
    return new_mysql(log_slave_updates="ON", skip_slave_start=None, **gtids)


def replicate(primary, server):
    """Gives `server` all that `primary` has by now, and returns its copy of the database."""
    replica, address = MysqlDatabase(server, "mysql", "root"), primary.cluster.port
    position = "SELECT @@gtid_binlog_pos" if server.is_mariadb else "SELECT @@gtid_executed"
    if server.is_mariadb:
        run(replica, "SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos",
            "CHANGE MASTER TO MASTER_USER = 'root', MASTER_HOST = '127.0.0.1',"
            f" MASTER_PORT = {address}, MASTER_USE_GTID = slave_pos")
    else:
        run(replica, "CHANGE REPLICATION SOURCE TO SOURCE_USER = 'root', SOURCE_HOST = '127.0.0.1',"
            f" SOURCE_PORT = {address}, SOURCE_AUTO_POSITION = 1")
    run(replica, "START REPLICA")
    wait_until(lambda: replica.value(position) == primary.value(position))
    run(replica, "STOP REPLICA", "RESET REPLICA ALL")
    return MysqlDatabase(server, primary.name)


def test_failing_over_and_back(new_mysql, sqlite_target, lockstep):
    first = MysqlDatabase.create(new_server(new_mysql), "shop")
    first.admin.each(TICKS, "CREATE TABLE later (n int)", *["FLUSH BINARY LOGS"] * 3)
    sync = lockstep.follow(first, sqlite_target)
    with ticking(first):
        let_grow(first, "twins", 3)
        lockstep.wait()
        sync.kill()
        first.sql("ALTER TABLE twins ADD z int DEFAULT 7 FIRST")
        let_grow(first, "twins", 3)
    first.sql("INSERT INTO later VALUES (1)")
    second = replicate(first, new_server(new_mysql))

    # At another address, with lower positions, and with changes that the trail lacks.
    with ticking(second):
        sync = lockstep.start("sync", second, sqlite_target)
        sync.until(lambda: "taken the source's place" in sync.text)
        lockstep.wait()
        assert not reloaded(sync)
        sync.kill()
        sync = lockstep.follow()
        lockstep("reload", "later")
        lockstep("verify")
    lockstep.wait()
    assert_same(second, sqlite_target)

    # At the same address, under a running pipeline, with nothing new in the log.
    replicate(second, first.cluster)
    second.cluster.crash()
    first.cluster.stop()
    first.cluster.port, second.cluster.port = second.cluster.port, first.cluster.port
    first.cluster.start()
    first, second = (MysqlDatabase(database.cluster, "shop") for database in (first, second))
    lockstep.wait()
    first.admin.each("FLUSH BINARY LOGS")
    sync.kill()
    first.sql("INSERT INTO twins (n) VALUES (2)")
    lockstep.catch_up()
    assert_same(first, sqlite_target)

    # A table whose definition was traced past the trail's end is loaded again.
    first.each("INSERT INTO later VALUES (2)", "ALTER TABLE later ADD z int DEFAULT 3 FIRST",
               "INSERT INTO later VALUES (4, 4)")
    lockstep("reload", "ticks")
    second.cluster.start()
    assert_mentions(lockstep.fails("sync", second, sqlite_target),
                    "cannot take its place", "lacks transactions", "--recover")
    replicate(first, second.cluster)
    assert reloaded(lockstep.catch_up(second, sqlite_target)) == {"later", "ticks"}
    assert_same(second, sqlite_target)
    second.admin.each("FLUSH BINARY LOGS")
    lockstep("verify", "--repair")
    assert "records of" in lockstep("teardown", second, sqlite_target, "--yes", "--home", "no").text


def test_a_stranger_is_no_successor(mysql_source, mysql_target, sqlite_target, lockstep):
    stranger = MysqlDatabase.create(mysql_target.cluster, "shop")
    for database in mysql_source, stranger:
        database.sql(TICKS)
    lockstep.catch_up(mysql_source, sqlite_target)
    stranger.sql("INSERT INTO twins VALUES (1)")
    assert_mentions(lockstep.fails("sync", stranger, sqlite_target),
                    "cannot take its place: (its binlog lacks|.*GTIDs)")
    lockstep.catch_up(stranger, sqlite_target, "--recover")
    assert_same(stranger, sqlite_target)
