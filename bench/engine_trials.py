"""The measurements that have MySQL or MariaDB at one end or both."""

import shlex

from contenders import COPY, DELAYED, SYNC, VERIFY, delayed
from engines import TABLES, AnyDatabase, MysqlDatabase, compare, source_on, target_on, write_only
from rig import Database, Figures, Rig, log
from trials import Outcome

PGLOADER, MARIADB_DUMP, MYDUMPER = "pgloader", "mariadb-dump \\| mariadb", "mydumper + myloader"
REPLICA, PARALLEL_REPLICA = "replica, one thread", "replica, four workers"
OWN_ENGINE, CLIENTS = "lockstep sync, from the target's engine", "both clients reading"


def shell(script: str) -> list[str]:
    return ["bash", "-o", "pipefail", "-ec", script]


def client(database: MysqlDatabase, *names: str) -> str:
    return shlex.join([*database.server.client(*names), database.name])


class Pair:
    """A source, and a target that one contender fills."""

    def __init__(self, rig: Rig, name: str, source: AnyDatabase, engine: str) -> None:
        self.rig, self.name, self.source = rig, name, source
        self.target = target_on(rig, engine)
        self.url, self.folder = self.target.url, rig.directory()
        if name == DELAYED:
            self.url = delayed(rig, self.url, self.target.server.port)

    def mysql_ends(self) -> tuple[MysqlDatabase, MysqlDatabase]:
        assert isinstance(self.source, MysqlDatabase) and isinstance(self.target, MysqlDatabase)
        return self.source, self.target

    def lockstep(self, verb: str, *words: str) -> list[str]:
        return [self.rig.options.binary, verb, self.source.url, self.url, *words]

    def sync(self) -> list[str]:
        return self.lockstep("sync", "--until-caught-up", "--home", str(self.folder / "home"))

    def copy(self) -> list[str]:
        return self.lockstep("copy")

    def dump(self) -> list[str]:
        source, target = self.mysql_ends()
        purged = "" if source.server.is_mariadb else "--set-gtid-purged=OFF"
        return shell(f"{client(source, 'mariadb-dump', 'mysqldump')} --single-transaction {purged}"
                     f" --max-allowed-packet=1G | {client(target, 'mariadb', 'mysql')}"
                     " --max-allowed-packet=1G")

    def mydumper(self) -> list[str]:
        source, target = (f"--host=127.0.0.1 --port={end.server.port} --user=root --threads=4"
                          f" --database={end.name}" for end in self.mysql_ends())
        return shell(f"mydumper {source} --trx-consistency-only --outputdir={self.folder}/dump;"
                     f" myloader {target} --directory={self.folder}/dump")

    def pgloader(self) -> list[str]:
        (self.folder / "commands").write_text(f"""
            LOAD DATABASE FROM {self.source.url} INTO {self.target.url}
            WITH workers = 4, prefetch rows = 10000
            ALTER SCHEMA '{self.source.name}' RENAME TO 'public';""")
        return ["pgloader", "--root-dir", str(self.folder), str(self.folder / "commands")]

    def prepare(self) -> None:
        """Makes these two the servers that are measured, with their buffers warm and clean."""
        self.rig.measure(self.source.server, self.target.server)
        self.source.warm()
        self.target.warm()

    def time(self, command: list[str]) -> Figures:
        self.prepare()
        return self.rig.time_command(self.name, command)


LOADERS = {SYNC: Pair.sync, COPY: Pair.copy, MARIADB_DUMP: Pair.dump, MYDUMPER: Pair.mydumper,
           PGLOADER: Pair.pgloader}


class Sync(Pair):
    def set_up(self) -> None:
        self.rig.run(self.sync())
        if isinstance(self.target, Database):
            self.target.sql("VACUUM (FREEZE, ANALYZE)")

    def catch_up(self) -> Figures:
        return self.time(self.sync())


class Replica(Sync):
    """It does not wait for the disk at each commit, since it can fetch lost ones again."""

    def load(self) -> Figures:
        figures = self.time(self.dump())
        self.point_at_source()
        return figures

    def set_up(self) -> None:
        self.rig.run(self.dump())
        self.point_at_source()

    def point_at_source(self) -> None:
        source, target = self.mysql_ends()
        workers = 4 if self.name == PARALLEL_REPLICA else 0
        if source.server.is_mariadb:
            [(file, position, *_)] = source.sql("SHOW MASTER STATUS")
            word, threads = "MASTER", "slave_parallel_threads"
            change = "CHANGE MASTER TO MASTER_USE_GTID = no,"
        else:
            status = "BINARY LOG" if source.server.version >= (8, 2) else "MASTER"
            [(file, position, *_)] = source.sql(f"SHOW {status} STATUS")
            word, threads = "SOURCE", "replica_parallel_workers"
            change = "CHANGE REPLICATION SOURCE TO"
        target.sql(f"SET GLOBAL {threads} = {workers}, GLOBAL innodb_flush_log_at_trx_commit = 2",
                   f"""{change} {word}_HOST = '127.0.0.1', {word}_PORT = {source.server.port},
                       {word}_USER = 'root', {word}_LOG_FILE = '{file}',
                       {word}_LOG_POS = {position}""")

    def catch_up(self) -> Figures:
        self.prepare()
        with self.rig.timed(self.name, lambda: self.target.sql("START REPLICA")) as figures:
            self.target.wait_until("EXISTS (SELECT 1 FROM finish)")
        self.target.sql("STOP REPLICA")
        return figures


def load(source_engine: str, target_engine: str, rig: Rig, names: list[str]) -> Outcome:
    outcome = {}
    for name in names:
        with rig.trial():
            pair = Pair(rig, name, source_on(rig, source_engine), target_engine)
            outcome[name] = pair.time(LOADERS[name](pair))
            compare(pair.source, pair.target)
    return outcome


def catch_up(source_engine: str, target_engine: str, rig: Rig, names: list[str]) -> Outcome:
    """All contenders are set up and stopped; then each in turn applies the same backlog."""
    outcome = {}
    if OWN_ENGINE in names and source_engine != target_engine:
        outcome = catch_up(target_engine, target_engine, rig, [OWN_ENGINE])
    with rig.trial():
        source = source_on(rig, source_engine)
        source.sql("CREATE TABLE finish (id integer PRIMARY KEY)")
        rig.scratch.callback(source.sql, "DROP TABLE finish")
        followers = [(Replica if name in (REPLICA, PARALLEL_REPLICA) else Sync)(
            rig, name, source, target_engine) for name in names if name not in outcome]
        for follower in followers:
            follower.set_up()
            follower.target.warm()
        log(f"{rig.row}: writing the backlog on {source_engine}")
        write_only(rig, source)
        for follower in followers:
            outcome[follower.name] = follower.catch_up()
            compare(source, follower.target)
            follower.target.warm()  # Else its server would go on writing during the next run.
    return outcome


def read_all(database: AnyDatabase) -> str:
    if isinstance(database, Database):
        return f"psql -Xq {database.url}" + "".join(f" -c 'COPY {t} TO STDOUT'" for t in TABLES)
    return (f"{client(database, 'mariadb', 'mysql')} --quick --batch --raw"
            f" -e '{';'.join(f'SELECT * FROM {table}' for table in TABLES)}'")


def verify(source_engine: str, target_engine: str, rig: Rig, names: list[str]) -> Outcome:
    with rig.trial():
        pair = Pair(rig, VERIFY, source_on(rig, source_engine), target_engine)
        rig.run(pair.copy())
        compare(pair.source, pair.target)
        if isinstance(pair.target, Database):
            pair.target.sql("VACUUM (FREEZE, ANALYZE)")
        outcome = {VERIFY: pair.time(pair.lockstep("verify"))}
        if CLIENTS in names:
            outcome[CLIENTS] = rig.time_command(CLIENTS, shell(
                f"exec >/dev/null; {read_all(pair.source)} & {read_all(pair.target)}; wait $!"))
        # To have said "equal" counts only if it also notices one changed value.
        pair.target.sql("UPDATE sbtest3 SET pad = 'x' WHERE id = 1")
        rig.run(pair.lockstep("verify"), status=3)
    return outcome
