"""Throwaway database servers, for the system tests and the benchmarks."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Mapping, Optional, TypeVar

# Everyone is trusted on the loopback interface, except the role that tests passwords.
ACCESS_RULES = "host all guarded 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n"

if "LOCKSTEP_TEST_ORACLE" not in os.environ:  # Oracle's driver is in the machine's own list.
    os.environ["ODBCSYSINI"] = str(Path(__file__).resolve().parent)


def postgres_bin() -> Path:
    """The folder that $LOCKSTEP_TEST_PG_BIN names, or else Debian's newest."""
    if chosen := os.environ.get("LOCKSTEP_TEST_PG_BIN"):
        return Path(chosen)
    found = [program.parent for program in Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not found:
        raise RuntimeError("no PostgreSQL server: install one, or set LOCKSTEP_TEST_PG_BIN")
    return max(found, key=lambda folder: float(folder.parent.name))


def client_environment() -> dict[str, str]:
    """This environment, with the server's own tools first on PATH and no libpq defaults."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    return {**kept, "PATH": f"{postgres_bin()}{os.pathsep}{os.environ['PATH']}"}


HELD_PORTS: list[socket.socket] = []


def free_port() -> int:
    """The latest 200 stay bound, so that Linux gives them to no other worker or connection before
    their servers start. A server can bind them too, with SO_REUSEADDR."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    HELD_PORTS.append(holder)
    if len(HELD_PORTS) > 200:
        HELD_PORTS.pop(0).close()
    return int(holder.getsockname()[1])


Self = TypeVar("Self", bound="Server")


class Server(ABC):
    """A server process with a folder of its own."""

    STOP: signal.Signals
    CRASH: signal.Signals
    MAY_BE_GONE = False  # whether `destroy` may find its folder removed already
    folder: Path
    process: "subprocess.Popen[bytes] | None"

    @abstractmethod
    def start(self) -> None:
        """Returns once it takes connections."""

    def stop(self, how: "signal.Signals | None" = None) -> None:
        """A fast, clean shutdown."""
        if self.process:
            self.process.send_signal(how or self.STOP)
            self.process.wait(120)
            self.process = None

    def crash(self) -> None:
        """Ends the server with nothing flushed, so that the next start recovers."""
        self.stop(self.CRASH)

    def restart(self) -> None:
        self.stop()
        self.start()

    def destroy(self) -> None:
        self.crash()
        shutil.rmtree(self.folder, ignore_errors=self.MAY_BE_GONE)

    def __enter__(self: Self) -> Self:
        try:
            self.start()
        except BaseException:
            self.destroy()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()


class Postgres(Server):
    """A new UTF8 cluster on a free loopback port, whose superuser is `postgres`.

    As a context manager it is started on entry, and stopped and deleted on exit.
    """

    STOP, CRASH = signal.SIGINT, signal.SIGQUIT

    def __init__(self, settings: Optional[Mapping[str, object]] = None,
                 copy_of: Optional["Postgres"] = None) -> None:
        """`copy_of` is a stopped cluster whose files this one starts from."""
        self.bin = postgres_bin()
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="lockstep-postgres-"))
        self.data = self.folder / "data"
        self.log = self.folder / "log"
        self.settings: dict[str, object] = {
            "wal_level": "logical", "listen_addresses": "127.0.0.1", "unix_socket_directories": "",
            "max_replication_slots": 20, "max_wal_senders": 20, **(settings or {})}
        self.process: Optional[subprocess.Popen[bytes]] = None
        self.as_owner: dict[str, Any] = {
            "cwd": self.folder, "env": {**client_environment(), "LC_ALL": "C"}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self.folder, "postgres", "postgres")
            self.as_owner.update(user="postgres", group="postgres", extra_groups=[])
        create = (["cp", "-a", str(copy_of.data)] if copy_of else
                  [str(self.bin / "initdb"), "-Upostgres", "-EUTF8", "--locale=C", "-N", "-Atrust"])
        subprocess.run([*create, self.data], check=True, stdout=subprocess.DEVNULL, **self.as_owner)
        (self.data / "pg_hba.conf").write_text(ACCESS_RULES)
        self.version = int((self.data / "PG_VERSION").read_text())

    def url(self, database: str = "postgres", user: str = "postgres") -> str:
        return f"postgres://{user}@127.0.0.1:{self.port}/{database}"

    def start(self) -> None:
        """Returns once the server accepts connections."""
        options = [f"--{name}={value}" for name, value in self.settings.items()]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [self.bin / "postgres", "-D", self.data, "-p", str(self.port), *options],
                stdout=log, stderr=log, **self.as_owner)
        deadline = time.monotonic() + 120
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"PostgreSQL did not start:\n{self.log.read_text()[-2000:]}")
            time.sleep(0.02)

    def is_ready(self) -> bool:
        try:
            words = (self.data / "postmaster.pid").read_text().split()
        except FileNotFoundError:
            return False
        return bool(self.process and words[:1] == [str(self.process.pid)] and words[-1] == "ready")
