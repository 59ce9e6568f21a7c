"""What the commands cost for the schema's sake: one migration, with few tables and with many."""

import os
import signal
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from digests import require_same
from engines import MARIADB, POSTGRES, AnyDatabase, empty_source, target_on
from homes import Home, together
from proxy import delaying_proxy
from rig import TIMEOUT, Database, Failure, Figures, Rig, cpu_seconds
from servers import free_port
from trials import Outcome

IDLE, GROUPS = "idle", "Extract and Replicat"
STEPS = ["check", "ddl", "copy", "verify", "export", "import", "sync, load", "sync, restart",
         "sync, catch-up", "wait", "status", "/metrics", "live verify", "verify --repair",
         "ALTER TABLE", "CREATE TABLE", "reload", "cutover", "teardown"]
ROWS, TABLES_PER_QUERY, IDLE_SECONDS = 20, 100, 8
KEYS = {POSTGRES: """SELECT contype, count(*) FROM pg_constraint
            WHERE connamespace = 'public'::regnamespace GROUP BY 1 ORDER BY 1""",
        MARIADB: """SELECT constraint_type, count(*) FROM information_schema.table_constraints
            WHERE table_schema = database() AND table_name LIKE 't%' GROUP BY 1 ORDER BY 1"""}


def contender(step: str, tables: int) -> str:
    return f"lockstep {step}, {tables} tables"


def silent(command: list[str]) -> list[str]:
    """A line for each table would fill a pipe that nobody reads."""
    return ["sh", "-c", 'exec "$@" >/dev/null', "-", *command]


def definition(engine: str, n: int) -> list[str]:
    """Nine tables in ten refer to the one before."""
    counter = "serial" if engine == POSTGRES else "int AUTO_INCREMENT"
    reference = f", FOREIGN KEY (parent) REFERENCES t{n - 1} (id)" if n % 10 else ""
    return [f"CREATE TABLE t{n} (id {counter} PRIMARY KEY, parent int, name varchar(40),"
            f" amount decimal(10, 2){reference})", f"CREATE INDEX t{n}_name ON t{n} (name)",
            f"INSERT INTO t{n} (parent, name, amount) VALUES "
            + ", ".join(f"({i + 1}, 'row {i} of {n}', {i}.25)" for i in range(ROWS))]


class Migration:
    def __init__(self, rig: Rig, engine: str, tables: int, round_trip: float) -> None:
        self.rig, self.engine, self.tables, self.round_trip = rig, engine, tables, round_trip
        self.count = min(tables, max(3, rig.scaled(tables)))
        self.outcome: Outcome = {}
        self.folder = rig.directory()
        self.home = "--home", str(self.folder / "home")
        self.source = empty_source(rig, engine)
        self.source.sql(*(sql for n in range(self.count) for sql in definition(engine, n)))
        if engine == POSTGRES:
            self.source.sql("ANALYZE")

    def new_target(self) -> None:
        self.target = target_on(self.rig, self.engine)
        self.rig.measure(self.source.server, self.target.server)
        self.url, port = self.target.url, self.target.server.port
        if self.round_trip:
            far = self.rig.scratch.enter_context(delaying_proxy(port, self.round_trip))
            self.url = self.url.replace(f":{port}/", f":{far}/")

    def lockstep(self, *words: str) -> list[str]:
        return [self.rig.options.binary, *words]

    def time(self, step: str, *words: str) -> None:
        name = contender(step, self.tables)
        self.outcome[name] = self.rig.time_command(name, self.lockstep(*words))

    @contextmanager
    def timed(self, step: str) -> Iterator[Figures]:
        name = contender(step, self.tables)
        with self.rig.timed(name) as self.outcome[name]:
            yield self.outcome[name]

    def contents(self, database: AnyDatabase, more: tuple[str, ...]) -> dict[str, object]:
        queries = [" UNION ALL ".join(
            f"SELECT {n}, id, parent, name, amount FROM t{n}"
            for n in range(first, min(first + TABLES_PER_QUERY, self.count))) + " ORDER BY 1, 2"
            for first in range(0, self.count, TABLES_PER_QUERY)]
        return {query[:60]: database.sql(query) for query in [*queries, KEYS[self.engine], *more]}

    def check(self, *more: str) -> None:
        require_same(self.contents(self.source, more), self.contents(self.target, more))

    def change_all(self) -> None:
        self.source.sql(*(f"UPDATE t{n} SET amount = amount + 1 WHERE id <= 2"
                          for n in range(self.count)))

    def copy(self) -> None:
        source, files = self.source.url, str(self.folder / "export")
        self.new_target()
        self.time("check", "check", source, self.url)
        self.time("ddl", "ddl", source, "--dialect", source.partition(":")[0])
        self.time("copy", "copy", source, self.url)
        self.check()
        self.time("verify", "verify", source, self.url)
        self.time("export", "export", source, files)
        self.new_target()
        self.time("import", "import", files, self.url)
        self.check()

    def catch_up(self) -> None:
        self.new_target()
        sync = "sync", self.source.url, self.url, "--until-caught-up", *self.home
        self.time("sync, load", *sync)
        self.time("sync, restart", *sync)
        self.change_all()
        self.time("sync, catch-up", *sync)
        self.check()

    def idle(self, pid: int) -> None:
        with self.timed(IDLE) as figures, open(f"/proc/{pid}/status") as status:
            before = cpu_seconds(pid)
            time.sleep(IDLE_SECONDS)
            figures["busy"] = 100 * (cpu_seconds(pid) - before) / IDLE_SECONDS
            figures["rss"] = int(status.read().partition("VmHWM:")[2].split()[0]) / 1024

    def follow(self, idles: bool) -> None:
        port, wait = free_port(), self.lockstep("wait", *self.home)
        command = silent(self.lockstep("sync", "--listen", str(port), *self.home))
        with self.rig.spawn(command) as sync:
            self.rig.run(wait)
            if idles:
                self.idle(sync.pid)
            self.time("wait", "wait", *self.home)
            self.time("status", "status", *self.home)
            with self.timed("/metrics"):
                metrics = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read()
            if f't{self.count - 1}"' not in metrics.decode():
                raise Failure("the metrics lack a table")
            self.time("live verify", "verify", *self.home)
            self.target.sql("UPDATE t0 SET name = 'damaged' WHERE id = 3")
            self.time("verify --repair", "verify", "--repair", *self.home)
            self.check()
            for step, sql in (("ALTER TABLE", "t0 ADD extra int DEFAULT 7"),
                              ("CREATE TABLE", "fresh (id int PRIMARY KEY)")):
                with self.timed(step):
                    self.source.sql(f"{step} {sql}")
                    self.rig.run(wait)
            self.target.sql("UPDATE t2 SET name = 'damaged'")
            with self.timed("reload"):
                self.rig.run(self.lockstep("reload", "t2", *self.home))
                self.rig.run(wait)
            self.time("cutover", "cutover", "--quiet-for", "0", *self.home)
        self.time("teardown", "teardown", "--yes", *self.home)
        self.check("SELECT sum(extra) FROM t0", "SELECT count(*) FROM fresh")

    def run_groups(self, source: Database) -> None:
        """From a backlog in every table, with a MAP for each."""
        home = Home(self.rig, source)
        home.params("ext", "EXTRACT ext", "EXTTRAIL ./dirdat/aa", "TABLE public.*;")
        home.params("rep", "REPLICAT rep", f"TARGETDB {self.url}",
                    *(f"MAP public.{name}, TARGET public.{name};"
                      for name in ["fresh", *(f"t{n}" for n in range(self.count))]))
        home.console("add extract ext, tranlog, begin now", "add exttrail ./dirdat/aa, extract ext",
                     "add replicat rep, exttrail ./dirdat/aa")
        self.change_all()
        source.sql("SET synchronous_commit = on", "INSERT INTO fresh VALUES (1)")
        both = together(home.command("run", "ext"), home.command("run", "rep"))
        with ExitStack() as running:
            with self.timed(GROUPS):
                groups = running.enter_context(self.rig.spawn(silent(both)))
                self.target.wait_until("EXISTS (SELECT FROM fresh)")
            os.killpg(groups.pid, signal.SIGINT)
            groups.communicate(timeout=TIMEOUT)
        self.check()


def run(engine: str, sizes: tuple[int, ...], round_trip: float, rig: Rig,
        names: list[str]) -> Outcome:
    outcome = {}
    for tables in sizes:
        with rig.trial():
            migration = Migration(rig, engine, tables, round_trip)
            migration.copy()
            migration.catch_up()
            migration.follow(idles=tables == max(sizes))
            if isinstance(migration.source, Database):
                migration.run_groups(migration.source)
            outcome.update(migration.outcome)
    return outcome
