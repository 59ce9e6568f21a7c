"""MySQL or MariaDB at either end, and SQLite as a source. A server starts when a test needs it."""

import subprocess
from contextlib import ExitStack

import pytest

from databases import SqliteDatabase
from mysql_databases import MysqlDatabase, empty, global_variables
from mysql_servers import Mysql, mysql_bin, program
from servers import postgres_bin

# Crashes here end processes, not the machine, so the servers need no fsync.
SETTINGS = {"innodb_flush_method": "nosync", "innodb_doublewrite": 0, "sync_binlog": 0,
            "innodb_flush_log_at_trx_commit": 2}
SOURCES = {"postgres": "source", "mysql": "mysql_source", "sqlite": "sqlite_source"}
TARGETS = {"postgres": "pg_target", "mysql": "mysql_target", "sqlite": "sqlite_target"}


@pytest.fixture(scope="session")
def mysql_source_server():
    with Mysql(SETTINGS) as server:
        yield server, global_variables(server)


@pytest.fixture(scope="session")
def mysql_target_server():
    with Mysql(SETTINGS) as server:
        yield server, global_variables(server)


@pytest.fixture
def new_mysql():
    """Starts a server for this test alone: `new_mysql(binlog_format="MIXED")`."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Mysql({**SETTINGS, **settings}))


@pytest.fixture
def mysql_source(mysql_source_server):
    empty(*mysql_source_server)
    return MysqlDatabase.create(mysql_source_server[0], "shop")


@pytest.fixture
def silent_source(mysql_source, new_mysql):
    """A source whose binlog omits cascades. MySQL 9.6.0, when it logs them, also refuses to
    change the key of a region with two towns."""
    if mysql_source.logs_cascades:
        return MysqlDatabase.create(new_mysql(innodb_native_foreign_keys="ON"), "shop")
    return mysql_source


@pytest.fixture
def mysql_target(mysql_target_server):
    empty(*mysql_target_server)
    return MysqlDatabase.create(mysql_target_server[0], "mirror", replication=False)


@pytest.fixture
def sqlite_source(tmp_path):
    return SqliteDatabase(tmp_path / "shop.db")


@pytest.fixture(params=SOURCES)
def any_source(request):
    """Runs the test once for each engine; with `any_target`, for all nine pairs."""
    return request.getfixturevalue(SOURCES[request.param])


@pytest.fixture(params=TARGETS)
def any_target(request):
    return request.getfixturevalue(TARGETS[request.param])


def pytest_report_header():
    servers = postgres_bin() / "postgres", program(mysql_bin(), "mariadbd", "mysqld")
    return [subprocess.check_output([server, "--version"], text=True).strip() for server in servers]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that use each server, so that `-m mysql` and `-m postgres` select them."""
    for item in items:
        chosen = getattr(item, "callspec", None)
        words = [*item.fixturenames, *(value for value in (chosen.params if chosen else {}).values()
                                       if isinstance(value, str) and value.isidentifier())]
        if any("mysql" in word for word in words):
            item.add_marker("mysql")
        if {"postgres", "source_cluster", "target_cluster", "new_cluster", "source",
                "pg_target"} & set(words):
            item.add_marker("postgres")
