"""Each worker has a source cluster and a target cluster; each test gets them empty."""

import os
import re
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("databases", "ggsci", "portable", "product", "workloads")

from databases import PostgresDatabase, SqliteDatabase, keeping_sessions, quote  # noqa: E402
from disks import small_disk  # noqa: E402,F401
from ggsci import new_home  # noqa: E402,F401
from mysql_fixtures import *  # noqa: E402,F401,F403
from oracle_databases import oracle, stand_in  # noqa: E402,F401
from product import Lockstep, wait_until  # noqa: E402
from servers import Postgres  # noqa: E402
from workloads import ITEMS  # noqa: E402

# Crashes here end processes, not the machine, so the servers need no fsync.
SETTINGS = {"fsync": "off", "shared_buffers": "32MB", "max_prepared_transactions": 2}
TARGETS = {"postgres": "pg_target", "sqlite": "sqlite_target"}


@pytest.fixture(scope="session")
def source_cluster():
    with Postgres({**SETTINGS, "logical_decoding_work_mem": "64kB"}) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def target_cluster():
    with Postgres(SETTINGS) as cluster:
        yield cluster


@pytest.fixture
def tmp_path(tmp_path_factory):
    """Unlike pytest's, not named after the test: a path in a message must not match its words."""
    return tmp_path_factory.mktemp("t")


@pytest.fixture
def new_cluster():
    """Starts a cluster for this test alone: `new_cluster(wal_level="replica")`."""
    with ExitStack() as stack:
        yield lambda copy_of=None, **settings: stack.enter_context(
            Postgres({**SETTINGS, **settings}, copy_of))


@keeping_sessions()
def empty(cluster):
    """Drops every slot, database and role that a test made, and its ALTER SYSTEM settings."""
    if not cluster.process:
        cluster.start()
    server = PostgresDatabase(cluster, "postgres", "postgres")
    server.sql("ALTER SYSTEM RESET ALL")
    server.sql("SELECT pg_reload_conf()")
    wait_until(lambda: not server.sql("""
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid()
        AND backend_type IN ('client backend', 'walsender')"""))
    for name, database in server.sql("SELECT gid, database FROM pg_prepared_xacts"):
        PostgresDatabase(cluster, database, "postgres").each(f"ROLLBACK PREPARED '{name}'")
    server.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
    databases = server.column("SELECT datname FROM pg_database WHERE oid >= 16384")
    roles = server.column("SELECT rolname FROM pg_roles WHERE oid >= 16384")
    for statement, names in (("DROP DATABASE {} (FORCE)", databases), ("DROP OWNED BY {}", roles),
                             ("DROP ROLE {}", roles)):
        for name in names:
            server.sql(statement.format(quote(name)))


@pytest.fixture
def source(source_cluster):
    empty(source_cluster)
    return PostgresDatabase.create(source_cluster, "shop")


@pytest.fixture
def pg_target(target_cluster):
    empty(target_cluster)
    return PostgresDatabase.create(target_cluster, "mirror")


@pytest.fixture
def sqlite_target(tmp_path):
    return SqliteDatabase(tmp_path / "mirror.db")


@pytest.fixture(params=TARGETS)
def target(request):
    """Runs the test once for each engine."""
    return request.getfixturevalue(TARGETS[request.param])


@pytest.fixture
def lockstep(tmp_path):
    runner = Lockstep(tmp_path)
    yield runner
    print(runner.transcript())  # shown when the test has failed
    runner.close()


@pytest.fixture
def sample_data():
    if not (folder := os.environ.get("LOCKSTEP_TEST_DATA")):
        pytest.skip("set LOCKSTEP_TEST_DATA to a folder that holds sakila/")
    return Path(folder)


@pytest.fixture
def sakila(source, sample_data):
    """The source, holding the Sakila sample database, all of it owned by `app`."""
    source.admin.sql("ALTER ROLE app SUPERUSER")  # The scripts switch triggers off.
    for name in "schema", "insert-data-using-copy":
        script = (sample_data / f"sakila/postgres-sakila-{name}.sql").read_text()
        source.tool("psql", "-qX", "-vON_ERROR_STOP=1", "-f", "-",
                    script=re.sub(r"(?m)^ALTER .* OWNER TO postgres;", "", script))
    source.admin.sql("ALTER ROLE app NOSUPERUSER")
    return source


@pytest.fixture
def bank(source):
    """The source, holding pgbench's tables. pgbench_history has no key."""
    source.tool("pgbench", "-iq", "-IdtGp")
    return source


@pytest.fixture
def items(source):
    """The source, holding the table `items` with three rows."""
    source.sql(ITEMS)
    return source
