"""lockstep with its default settings, and its peers with their best ordinary ones."""

import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from digests import compare_postgres, compare_sqlite
from homes import Home, together
from proxy import delaying_proxy
from rig import TIMEOUT, Database, Failure, Figures, Rig

SYNC, COPY, VERIFY = "lockstep sync", "lockstep copy", "lockstep verify"
DELAYED, SQLITE = "lockstep sync, delayed", "lockstep sync, SQLite"
PUMP = "lockstep Extract, pump and Replicat"
DIRECT_BARE = "lockstep direct load, indexes afterwards"
DIRECT, COPY_INTO = "lockstep direct load", "lockstep copy, into indexed tables"
SUBSCRIPTION, STREAMING = "subscription", "streaming subscription"
DUMP, PGCOPYDB, MD5 = "pg_dump \\| psql", "pgcopydb", "sum(md5(row))"


def dump_command(source: Database, target: Database, options: str = "") -> list[str]:
    return ["bash", "-o", "pipefail", "-c", f"pg_dump --no-publications {options} {source.url}"
            f" | psql -Xq -v ON_ERROR_STOP=1 -o /dev/null {target.url}"]


def delayed(rig: Rig, url: str, port: int) -> str:
    """The same database, 20 ms away."""
    proxy = rig.scratch.enter_context(delaying_proxy(port, round_trip=0.020))
    return url.replace(f":{port}/", f":{proxy}/")


class Contender:
    """One way to copy `source`, with an empty target of its own."""

    def __init__(self, rig: Rig, name: str, source: Database) -> None:
        self.rig, self.name, self.source = rig, name, source
        self.target = rig.database(rig.target)
        self.folder = rig.directory()

    def command(self) -> list[str]:
        return dump_command(self.source, self.target)

    def load(self) -> Figures:
        return self.rig.time_command(self.name, self.command())

    def check(self) -> None:
        compare_postgres(self.source, self.target)


class Pgcopydb(Contender):
    def command(self) -> list[str]:
        return ["pgcopydb", "clone", "--source", self.source.url, "--target", self.target.url,
                "--dir", str(self.folder / "work"), "--table-jobs", "4", "--index-jobs", "4",
                "--split-tables-larger-than", f"{self.rig.scaled(200_000)}kB"]


class Copy(Contender):
    def command(self) -> list[str]:
        return [self.rig.options.binary, "copy", self.source.url, self.target.url]


class CopyInto(Copy):
    """The work of a direct load: the indexes are there first, and grow row by row."""

    def command(self) -> list[str]:
        copy = shlex.join(super().command())
        return ["bash", "-c", f"{copy} --schema-only && {copy} --data-only"]


class DirectLoad(Contender):
    """Between two homes, into tables that `copy --schema-only` makes, which is timed too."""

    def before(self) -> None:
        self.rig.run([self.rig.options.binary, "copy", self.source.url, self.target.url,
                      "--schema-only"])

    def after(self) -> None:
        pass

    def load(self) -> Figures:
        near = Home(self.rig, self.source)
        far = Home(self.rig, self.target, trusts=near)
        near.params("load", "EXTRACT load", f"RMTHOST 127.0.0.1, MGRPORT {far.port}",
                    "RMTTASK REPLICAT, GROUP load", "TABLE *.*;")
        far.params("load", "REPLICAT load", "MAP *.*, TARGET *.*;")
        near.console("add extract load, sourceistable")
        far.console("add replicat load, specialrun", "start mgr")
        self.rig.scratch.callback(far.console, "stop mgr !")
        with self.rig.timed(self.name) as figures:
            self.before()
            with self.rig.metered(self.name, near.command("run", "load"), figures) as process:
                process.communicate(timeout=TIMEOUT)
            self.after()
        return figures


class BareDirectLoad(DirectLoad):
    """The work of `copy`: bare tables first and their indexes last, all of it timed."""

    def restore(self, section: str) -> None:
        self.rig.run(["pg_restore", "--jobs=2", f"--section={section}", "--dbname", self.target.url,
                      str(self.folder / "schema")])

    def before(self) -> None:
        self.rig.run(["pg_dump", "-Fc", "--schema-only", "--file", str(self.folder / "schema"),
                      self.source.url])
        self.restore("pre-data")

    def after(self) -> None:
        self.restore("post-data")


class Follower(Contender):
    """A contender that also applies changes."""

    def set_up(self) -> None:
        """Copies the source, untimed, and stops."""
        raise NotImplementedError

    def catch_up(self) -> Figures:
        """Applies the changes up to the row in the table `finish`."""
        raise NotImplementedError


class Sync(Follower):
    def __init__(self, rig: Rig, name: str, source: Database) -> None:
        super().__init__(rig, name, source)
        self.url = self.target.url

    def lockstep(self, *words: str) -> list[str]:
        return [self.rig.options.binary, *words, "--home", str(self.folder / "home")]

    def command(self) -> list[str]:
        return self.lockstep("sync", self.source.url, self.url, "--until-caught-up")

    def set_up(self) -> None:
        self.rig.run(self.command())

    def catch_up(self) -> Figures:
        return self.load()

    @contextmanager
    def following(self, figures: Figures) -> Iterator[subprocess.Popen[str]]:
        with self.rig.metered(self.name, self.lockstep("sync"), figures) as process:
            self.source.wait_until("EXISTS (SELECT FROM pg_replication_slots WHERE active)")
            self.rig.run(self.lockstep("wait", "--timeout", "60"))
            yield process
            os.killpg(process.pid, signal.SIGINT)
            process.communicate(timeout=TIMEOUT)


class DelayedSync(Sync):
    def __init__(self, rig: Rig, name: str, source: Database) -> None:
        super().__init__(rig, name, source)
        self.url = delayed(rig, self.url, rig.target.port)


class SqliteSync(Sync):
    def __init__(self, rig: Rig, name: str, source: Database) -> None:
        super().__init__(rig, name, source)
        self.url = f"sqlite:{self.folder / 'target.db'}"

    def check(self) -> None:
        compare_sqlite(self.source, self.folder / "target.db")


class PumpPath(Follower):
    """Four processes in two homes. Its clock stops when the last row shows on the target."""

    def set_up(self) -> None:
        self.near = near = Home(self.rig, self.source)
        self.far = far = Home(self.rig, self.target, trusts=near)
        near.params("ext", "EXTRACT ext", "EXTTRAIL ./dirdat/aa", "TABLE public.*;")
        near.params("pump", "EXTRACT pump", f"RMTHOST 127.0.0.1, MGRPORT {far.port}, COMPRESS",
                    "RMTTRAIL ./dirdat/rt", "PASSTHRU", "TABLE public.*;")
        far.params("rep", "REPLICAT rep", "MAP public.*, TARGET public.*;")
        self.rig.run([self.rig.options.binary, "copy", self.source.url, self.target.url])
        near.console("add extract ext, tranlog, begin now", "add exttrail ./dirdat/aa, extract ext",
                     "add extract pump, exttrailsource ./dirdat/aa",
                     "add rmttrail ./dirdat/rt, extract pump")
        far.console("add replicat rep, exttrail ./dirdat/rt")
        with self.running({}):
            deadline = time.monotonic() + 60
            while not (far.path / "dirdat/rt000000000").exists():
                if time.monotonic() > deadline:
                    raise Failure(near.console("view ggsevt"))
                time.sleep(0.05)

    @contextmanager
    def running(self, figures: Figures) -> Iterator[None]:
        command = together(self.far.command("manager"), self.far.command("run", "rep"),
                           self.near.command("run", "ext"), self.near.command("run", "pump"))
        with self.rig.metered(self.name, command, figures) as process:
            yield
            os.killpg(process.pid, signal.SIGINT)
            process.communicate(timeout=TIMEOUT)

    def catch_up(self) -> Figures:
        usage: Figures = {}
        with ExitStack() as stack, self.rig.timed(self.name) as figures:
            stack.enter_context(self.running(usage))
            self.target.wait_until("EXISTS (SELECT FROM finish)")
        return {**usage, **figures}


class Subscription(Follower):
    """Its clock starts once its worker runs, so the launcher's delay is not counted."""

    def subscribe(self, copy_data: bool) -> None:
        name = self.target.name
        parallel = "parallel" if self.rig.target.version >= 16 else "on"
        self.source.sql(f"CREATE PUBLICATION {name} FOR ALL TABLES")
        self.target.sql(
            f"CREATE SUBSCRIPTION feed CONNECTION '{self.source.url}' PUBLICATION {name}"
            f" WITH (slot_name = {name}, binary, enabled = false, copy_data = {copy_data},"
            f" streaming = {parallel if self.name == STREAMING else 'off'})")
        self.rig.scratch.callback(self.target.sql, "DROP SUBSCRIPTION feed")

    def enable(self) -> None:
        self.target.sql("ALTER SUBSCRIPTION feed ENABLE")
        self.target.wait_until("EXISTS (SELECT FROM pg_stat_subscription WHERE pid > 0)", 0.002)

    def run_until(self, condition: str) -> Figures:
        with self.rig.timed(self.name, self.enable) as figures:
            self.target.wait_until(condition)
        self.target.sql("ALTER SUBSCRIPTION feed DISABLE")
        self.target.wait_until("NOT EXISTS (SELECT FROM pg_stat_subscription WHERE pid > 0)")
        return figures

    def load(self) -> Figures:
        self.rig.run(dump_command(self.source, self.target, "--schema-only"))
        self.subscribe(copy_data=True)
        return self.run_until("bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel")

    def set_up(self) -> None:
        self.rig.run(dump_command(self.source, self.target))
        self.subscribe(copy_data=False)

    def catch_up(self) -> Figures:
        return self.run_until("EXISTS (SELECT FROM finish)")


FOLLOWERS: dict[str, Callable[[Rig, str, Database], Follower]] = {
    SYNC: Sync, DELAYED: DelayedSync, SQLITE: SqliteSync, PUMP: PumpPath,
    SUBSCRIPTION: Subscription, STREAMING: Subscription}
LOADERS: dict[str, Callable[[Rig, str, Database], Contender]] = {
    **FOLLOWERS, COPY: Copy, COPY_INTO: CopyInto, DIRECT: DirectLoad, DIRECT_BARE: BareDirectLoad,
    DUMP: Contender, PGCOPYDB: Pgcopydb}
