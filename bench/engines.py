"""sysbench's tables on each engine: as a source, as an empty target, and as a digest."""

import os
import subprocess
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Union

import pymysql

import workloads
from digests import MD5_HASH, Digests, require_same
from mysql_servers import Mysql, mysql_bin, program
from rig import TIMEOUT, Database, Failure, Rig, Unavailable, log
from workloads import SYSBENCH_TABLES, TRANSACTIONS, sysbench_rows

POSTGRES, MARIADB, MYSQL = "PostgreSQL", "MariaDB", "MySQL"
TABLES = [f"sbtest{n}" for n in SYSBENCH_TABLES]

BUFFERS = {"innodb_buffer_pool_size": "2G", "innodb_log_buffer_size": "64M",
           "max_allowed_packet": "256M"}
SETTINGS = {MARIADB: {**BUFFERS, "innodb_log_file_size": "2G"},
            MYSQL: {**BUFFERS, "innodb_redo_log_capacity": "2G"}}
# No commit on the source is timed. A target, as with PostgreSQL, keeps no log for others.
SOURCE_SETTINGS = {"innodb_flush_log_at_trx_commit": 0, "sync_binlog": 0}
TARGET_SETTINGS = {"skip_log_bin": None}


@dataclass(frozen=True)
class MysqlDatabase:
    server: Mysql
    name: str = "bench"

    @property
    def url(self) -> str:
        return self.server.url(self.name)

    def sql(self, *statements: str) -> list[tuple[Any, ...]]:
        """Runs each in a transaction of its own, and returns the rows of the last."""
        try:
            with pymysql.connect(unix_socket=str(self.server.socket), user="root", autocommit=True,
                                 database=self.name) as connection, connection.cursor() as cursor:
                for statement in statements:
                    cursor.execute(statement)
                return list(cursor.fetchall())
        except pymysql.Error as error:
            raise Failure(str(error)) from None

    def in_parallel(self, scripts: list[list[str]]) -> None:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda script: self.sql(*script), scripts))

    def wait_until(self, condition: str) -> None:
        deadline = time.monotonic() + TIMEOUT
        while self.sql(f"SELECT {condition}") != [(1,)]:
            if time.monotonic() > deadline:
                raise Failure(f"timed out waiting for: {condition}")
            time.sleep(0.05)

    def warm(self) -> None:
        """Writes out changed pages. The rest are still in the buffers since they were loaded."""
        if tables := [name for name, in self.sql("SHOW TABLES")]:
            self.sql(f"FLUSH LOCAL TABLES {', '.join(tables)} FOR EXPORT")


AnyDatabase = Union[Database, MysqlDatabase]


def programs_of(engine: str) -> Path:
    """The bin folder that $LOCKSTEP_TEST_MYSQL_BIN names, if it is this engine's, or a default."""
    if (program(mysql_bin(), "mariadbd", "mysqld").name == "mariadbd") == (engine == MARIADB):
        return mysql_bin()
    if engine == MARIADB:
        return Path("/usr/bin")
    script = Path(__file__).resolve().parent.parent / "scripts/conda-server"
    done = subprocess.run([script, "mysql-server=9.6"], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise Unavailable("it needs MySQL: name its bin folder in LOCKSTEP_TEST_MYSQL_BIN,"
                          " or install micromamba")
    return Path(done.stdout.strip())


def new_database(rig: Rig, server: Mysql) -> MysqlDatabase:
    engine = MARIADB if server.is_mariadb else MYSQL
    rig.versions[engine] = f"{engine} {'.'.join(map(str, server.version))}"
    MysqlDatabase(server, "mysql").sql("CREATE DATABASE bench")
    return MysqlDatabase(server)


def own_server(rig: Rig, engine: str, settings: Mapping[str, object]) -> MysqlDatabase:
    server = Mysql({**SETTINGS[engine], **settings}, programs_of(engine))
    rig.lasting.callback(server.destroy)  # Ctrl-C skips a trial's own cleaning up.
    return new_database(rig, rig.scratch.enter_context(server))


def pick(count: int) -> str:
    return f"1 + floor(rand() * {count})"


def digits(groups: int) -> str:
    return "concat_ws('-'" + ", cast(1e10 + rand() * 8.9e10 AS UNSIGNED)" * groups + ")"


@cache
def mysql_source(rig: Rig, engine: str) -> MysqlDatabase:
    """It serves every row, since a backlog leaves the tables as large as they were."""
    source = new_database(rig, rig.lasting.enter_context(
        Mysql({**SETTINGS[engine], **SOURCE_SETTINGS}, programs_of(engine))))
    rows = sysbench_rows(rig)
    depth, numbers = ("DO 0", f"seq_1_to_{rows}") if engine == MARIADB else (
        f"SET cte_max_recursion_depth = {rows}", f"""(WITH RECURSIVE n (seq) AS
        (SELECT 1 UNION ALL SELECT seq + 1 FROM n WHERE seq < {rows}) SELECT seq FROM n) n""")
    source.in_parallel([[
        "SET sql_log_bin = 0", depth,
        f"""CREATE TABLE sbtest{n} (id int AUTO_INCREMENT PRIMARY KEY, k int NOT NULL DEFAULT 0,
            c char(120) NOT NULL DEFAULT '', pad char(60) NOT NULL DEFAULT '')""",
        f"INSERT INTO sbtest{n} SELECT seq, {pick(rows)}, {digits(10)}, {digits(5)} FROM {numbers}",
        f"CREATE INDEX k_{n} ON sbtest{n} (k)", f"ANALYZE TABLE sbtest{n}"]
        for n in SYSBENCH_TABLES])
    log(f"built the sysbench database on {engine}")
    return source


def empty_source(rig: Rig, engine: str) -> AnyDatabase:
    if engine == POSTGRES:
        return rig.database(rig.source)
    return own_server(rig, engine, SOURCE_SETTINGS)


def source_on(rig: Rig, engine: str) -> AnyDatabase:
    if engine == POSTGRES:
        return workloads.fresh_source(rig, workloads.sysbench)
    return mysql_source(rig, engine)


def target_on(rig: Rig, engine: str) -> AnyDatabase:
    """On MySQL and MariaDB it has a server of its own, as a replica must."""
    if engine == POSTGRES:
        return rig.database(rig.target)
    return own_server(rig, engine, TARGET_SETTINGS)


def write_only(rig: Rig, source: AnyDatabase) -> None:
    if isinstance(source, Database):
        source.sql(f"ALTER DATABASE {source.name} SET synchronous_commit = off")
        workloads.write_only(rig, source)
        source.sql(f"ALTER DATABASE {source.name} RESET synchronous_commit",
                   "SET synchronous_commit = on", "INSERT INTO finish VALUES (1)")
        return
    rows = sysbench_rows(rig)
    if rig.options.fast:
        # The two sessions share no table, so they cannot deadlock.
        source.in_parallel([["SET sql_log_bin = 0", f"DROP PROCEDURE IF EXISTS write{pair[0]}", f"""
            CREATE PROCEDURE write{pair[0]}() BEGIN
            DECLARE i, a, b, d, e int DEFAULT 0; DECLARE x, y, z text;
            WHILE i < {rig.scaled(TRANSACTIONS // 4)} DO SET i = i + 1; """ + "".join(f"""
                SET a = {pick(rows)}, b = {pick(rows)}, d = {pick(rows)}, e = {pick(rows)},
                    x = {digits(10)}, y = {digits(10)}, z = {digits(5)};
                START TRANSACTION;
                UPDATE sbtest{one} SET k = k + 1 WHERE id = a;
                UPDATE sbtest{other} SET c = x WHERE id = b;
                DELETE FROM sbtest{one} WHERE id = d;
                INSERT INTO sbtest{one} VALUES (d, e, y, z);
                COMMIT;""" for one, other in (pair, pair[::-1])) + " END WHILE; END",
            "SET sql_log_bin = 1", f"CALL write{pair[0]}()",
            "SET sql_log_bin = 0", f"DROP PROCEDURE write{pair[0]}"] for pair in ((1, 2), (3, 4))])
    else:
        rig.run(["sysbench", "oltp_write_only", "run", "--db-driver=mysql", "--mysql-user=root",
                 f"--mysql-socket={source.server.socket}", f"--mysql-db={source.name}",
                 f"--tables={len(TABLES)}", f"--table-size={rows}", "--rand-type=uniform",
                 "--threads=2", "--time=0", f"--events={rig.scaled(TRANSACTIONS)}"])
    source.sql("INSERT INTO finish VALUES (1)")


def digests(database: AnyDatabase) -> Digests:
    """For each table, its rows, the sum of their hashes, and the number of its indexes."""
    if isinstance(database, Database):
        row_hash = MD5_HASH.format("concat_ws('|', id, k, c::text, pad::text)")
        indexes = "count(*) FROM pg_indexes WHERE tablename"
    else:
        line = "concat_ws('|', id, k, rtrim(c), rtrim(pad))"  # PostgreSQL's char(n) comes padded.
        row_hash = f"cast(conv(left(md5({line}), 8), 16, 10) AS UNSIGNED)"
        indexes = "count(*) FROM information_schema.statistics WHERE table_name"
        if not database.server.is_mariadb:  # MySQL 9.6 has no md5().
            row_hash = f"crc32({line})"
    return {table: database.sql(f"SELECT count(*), sum({row_hash}), (SELECT {indexes} = '{table}')"
                                f" FROM {table}") for table in TABLES}


def compare(source: AnyDatabase, target: AnyDatabase) -> None:
    with ThreadPoolExecutor(2) as pool:
        require_same(*pool.map(digests, (source, target)))
