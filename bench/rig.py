"""The two clusters, their databases, and how a run on them is measured."""

import itertools
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Union

import psycopg

from mysql_servers import Mysql
from servers import Postgres, client_environment

# Seconds: `seconds`, and the CPU of the tool (`cpu`), `source` and `target`. MB: the tool's `rss`.
# Milliseconds: `p50` and `p99`. Percent of a core: `busy`.
Figures = dict[str, float]

# Autovacuum would charge one contender for the rows of another.
SETTINGS = {"shared_buffers": "2GB", "fsync": "on", "max_wal_size": "32GB", "min_wal_size": "4GB",
            "checkpoint_timeout": "1h", "autovacuum": "off"}
# A subscription's workers start at once, and there is one for each table.
TARGET_SETTINGS = {**SETTINGS, "wal_level": "replica", "wal_retrieve_retry_interval": "10ms",
                   "max_sync_workers_per_subscription": "8", "max_worker_processes": "24",
                   "max_logical_replication_workers": "12"}
TIMEOUT = 1800
STARTED = time.monotonic()


class Failure(Exception):
    """A contender failed, or its result was wrong."""


class Unavailable(Exception):
    """A row needs a server that this machine lacks."""


@dataclass(frozen=True)
class Options:
    binary: str
    scale: float
    fast: bool
    wrap: list[str]


def log(message: str) -> None:
    print(f"[{time.monotonic() - STARTED:6.1f}] {message}", file=sys.stderr)


def cpu_seconds(root: int) -> float:
    """The CPU time of a process and all its descendants, living or not."""
    def stat(pid: object) -> list[str]:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()

    def ticks(pid: int) -> int:
        return own.get(pid, 0) + sum(map(ticks, children.get(pid, [])))

    while True:
        reaped = stat(root)[13:15]
        own: dict[int, int] = {}
        children: dict[int, list[int]] = {}
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError):
                fields = stat(pid)
                own[pid] = sum(map(int, fields[11:15]))
                children.setdefault(int(fields[1]), []).append(pid)
        if stat(root)[13:15] == reaped:  # Else a child ended meanwhile and was miscounted.
            return ticks(root) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Database:
    server: Postgres
    name: str = "postgres"

    @property
    def url(self) -> str:
        return self.server.url(self.name)

    def connect(self) -> psycopg.Connection[tuple[Any, ...]]:
        return psycopg.connect(self.url, autocommit=True, options="-c synchronous_commit=off")

    def sql(self, *statements: str) -> list[tuple[Any, ...]]:
        """Runs each in a transaction of its own, and returns the rows of the last."""
        with self.connect() as connection:
            cursors = [connection.execute(statement) for statement in statements]
            return cursors[-1].fetchall() if cursors[-1].description else []

    def in_parallel(self, statements: Sequence[str]) -> None:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(self.sql, statements))

    def wait_until(self, condition: str, pause: float = 0.01) -> None:
        deadline = time.monotonic() + TIMEOUT
        with self.connect() as connection:
            while connection.execute(f"SELECT {condition}").fetchone() != (True,):
                if time.monotonic() > deadline:
                    raise Failure(f"timed out waiting for: {condition}")
                time.sleep(pause)

    def warm(self) -> None:
        """Reads the tables and indexes into the server's buffers."""
        self.sql("CREATE EXTENSION pg_prewarm",
                 "SELECT count(pg_prewarm(oid)) FROM pg_class"
                 " WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')",
                 "DROP EXTENSION pg_prewarm")

    def drop(self) -> None:
        Database(self.server).sql(
            "SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots"
            f" WHERE database = '{self.name}'", f"DROP DATABASE {self.name} WITH (FORCE)")


class Rig:
    def __init__(self, options: Options, source: Postgres, target: Postgres, folder: Path) -> None:
        self.options, self.source, self.target, self.folder = options, source, target, folder
        self.row = ""
        self.numbers = itertools.count(1)
        self.scratch = ExitStack()
        self.lasting = ExitStack()  # Servers that several rows use.
        self.versions: dict[str, str] = {}
        self.measure(source, target)

    def measure(self, source: Union[Postgres, Mysql], target: Union[Postgres, Mysql]) -> None:
        """Names the servers whose CPU time counts, until the end of the trial."""
        self.measured = {"source": source, "target": target}

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Removes the databases and folders that are made inside it."""
        self.measure(self.source, self.target)
        with self.scratch:
            try:
                yield
            except KeyboardInterrupt:
                self.scratch.pop_all()  # Ctrl-C has stopped the servers too; they go whole.
                raise

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.options.scale))

    def database(self, server: Postgres, template: str = "template0") -> Database:
        database = Database(server, f"bench{next(self.numbers)}")
        strategy = "STRATEGY file_copy" if server.version >= 15 else ""
        Database(server).sql(f"CREATE DATABASE {database.name} TEMPLATE {template} {strategy}")
        self.scratch.callback(database.drop)
        return database

    def directory(self) -> Path:
        return Path(self.scratch.enter_context(tempfile.TemporaryDirectory(dir=self.folder)))

    @contextmanager
    def spawn(self, command: Sequence[str], status: int = 0,
              loud: bool = False) -> Iterator[subprocess.Popen[str]]:
        """Runs a command in its own process group, which must end with this status."""
        with tempfile.TemporaryFile("w+") as errors, subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True,
                stderr=None if loud else errors, env=client_environment(),
                start_new_session=True) as process:
            try:
                yield process
                process.wait(TIMEOUT)
            except subprocess.TimeoutExpired:
                raise Failure(f"`{shlex.join(command)}` timed out") from None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                elif process.returncode != status:
                    errors.seek(0)
                    raise Failure(f"`{shlex.join(command)}` ended with status"
                                  f" {process.returncode}:\n{errors.read()[-2000:]}")

    def run(self, command: Sequence[str], status: int = 0) -> str:
        with self.spawn(command, status) as process:
            return process.communicate(timeout=TIMEOUT)[0]

    @contextmanager
    def metered(self, name: str, command: Sequence[str],
                figures: Figures) -> Iterator[subprocess.Popen[str]]:
        """Like `spawn`, and notes the command's CPU time and peak memory."""
        label = "-".join([self.row, *re.sub("[,']", "", name).split()[1:]])
        wrap = [word.replace("{}", label) for word in self.options.wrap
                if command[0] == self.options.binary]
        usage = self.folder / "usage"
        # Through time(1), since a child of this process would inherit its peak of memory.
        with self.spawn(["/usr/bin/time", "-f", "%M %U %S", "-o", str(usage), *wrap, *command],
                        loud=bool(wrap)) as process:
            yield process
        kilobytes, user, system = map(float, usage.read_text().split())
        figures.update(rss=kilobytes / 1024, cpu=user + system)

    def server_cpu(self) -> Figures:
        return {name: cpu_seconds(server.process.pid)
                for name, server in self.measured.items() if server.process}

    @contextmanager
    def timed(self, name: str, begin: Callable[[], object] = lambda: None) -> Iterator[Figures]:
        """Checkpoints, calls `begin`, and measures the time and the servers' CPU from then on."""
        for server in (self.source, self.target):
            Database(server).sql("CHECKPOINT")
        before = self.server_cpu()
        begin()
        start = time.monotonic()
        figures: Figures = {}
        yield figures
        figures["seconds"] = time.monotonic() - start
        figures.update({key: after - before[key] for key, after in self.server_cpu().items()})
        log(f"{self.row}: {name}: " + ", ".join(f"{k} {v:.2f}" for k, v in figures.items()))

    def time_command(self, name: str, command: Sequence[str]) -> Figures:
        with self.timed(name) as figures, self.metered(name, command, figures) as process:
            process.communicate(timeout=TIMEOUT)
        return figures


@contextmanager
def open_rig(options: Options) -> Iterator[Rig]:
    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]
    with (Postgres(SETTINGS) as source, Postgres(TARGET_SETTINGS) as target,
          tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder):
        rig = Rig(options, source, target, Path(folder))
        # A server in use recycles its WAL files. Else the first contender would pay to make them.
        Database(target).sql(*["SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()"]
                             * min(rig.scaled(100), 250))
        with rig.lasting:
            yield rig
