"""Throwaway MySQL and MariaDB servers, for the system tests and the benchmarks."""

import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Mapping, Optional

from servers import Server, free_port

# Only sizes and files differ from a server's defaults. MariaDB ships with its binlog off.
SMALL = {"innodb_buffer_pool_size": "32M", "innodb_log_buffer_size": "4M",
         "performance_schema": "ON"}
MARIADB = {"log_bin": "binlog", "binlog_format": "ROW", "innodb_log_file_size": "16M",
           "performance_schema": "OFF", "aria_pagecache_buffer_size": "8M", "key_buffer_size": "1M"}
MYSQL = {"mysqlx": "OFF", "innodb_redo_log_capacity": "32M"}


def mysql_bin() -> Path:
    """The folder that $LOCKSTEP_TEST_MYSQL_BIN names, or else the one of Debian's MariaDB."""
    return Path(os.environ.get("LOCKSTEP_TEST_MYSQL_BIN") or "/usr/bin")


def program(folder: Path, *names: str) -> Path:
    """The first of `names` that is in the bin folder `folder`, or in a sibling that has servers."""
    for name in names:
        for place in folder, folder.parent / "sbin", folder.parent / "scripts":
            if (place / name).exists():
                return place / name
    raise RuntimeError(f"no {names[0]} in {folder}: install it, or set LOCKSTEP_TEST_MYSQL_BIN")


class Mysql(Server):
    """A new server on a free loopback port, whose `root` has no password. It reads no option file.

    As a context manager it is started on entry, and stopped and deleted on exit.
    """

    STOP, CRASH = signal.SIGTERM, signal.SIGKILL
    MAY_BE_GONE = True

    def __init__(self, settings: Optional[Mapping[str, object]] = None,
                 folder_of_programs: Optional[Path] = None) -> None:
        """A setting of None is an option without a value: `{"skip_log_bin": None}`."""
        self.bin = folder_of_programs or mysql_bin()
        self.server = program(self.bin, "mariadbd", "mysqld")
        banner = subprocess.check_output([self.server, "--no-defaults", "--version"], text=True)
        self.is_mariadb = "MariaDB" in banner
        self.version = tuple(map(int, re.findall(r"Ver (\d+)\.(\d+)\.(\d+)", banner)[0]))
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="lockstep-mysql-"))
        self.data = self.folder / "data"
        self.log = self.folder / "log"
        self.socket = self.folder / "socket"
        self.settings: dict[str, object] = {
            **SMALL, **(MARIADB if self.is_mariadb else MYSQL), "bind_address": "127.0.0.1",
            "server_id": self.port, **(settings or {})}
        self.process: Optional[subprocess.Popen[bytes]] = None

    def options(self, settings: Mapping[str, object]) -> list[str]:
        return ["--no-defaults", f"--datadir={self.data}", f"--tmpdir={self.folder}",
                *(["--user=root"] if os.geteuid() == 0 else []),
                *(f"--{name}" if value is None else f"--{name}={value}"
                  for name, value in settings.items())]

    def initialize(self) -> None:
        options = self.options({
            "innodb_flush_method": "nosync", "innodb_doublewrite": 0,
            **{name: value for name, value in self.settings.items()
               if re.fullmatch(r"innodb_\w+_(size|capacity)|lower_case_table_names", name)}})
        command = ([str(program(self.bin, "mariadb-install-db")), *options, "--skip-test-db",
                    "--auth-root-authentication-method=normal", "--force"] if self.is_mariadb else
                   [str(self.server), *options, "--initialize-insecure", "--skip-log-bin"])
        done = subprocess.run(command, capture_output=True, text=True, cwd=self.folder)
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")

    def url(self, database: str = "mysql", user: str = "root") -> str:
        return f"mysql://{user}@127.0.0.1:{self.port}/{database}"

    def client(self, *names: str, user: str = "root") -> list[str]:
        """The start of a command line that points the first of the tools `names` at this server."""
        return [str(program(self.bin, *names)), "--no-defaults", "--host=127.0.0.1",
                f"--port={self.port}", f"--user={user}"]

    def start(self) -> None:
        """Returns once the server accepts connections."""
        if not self.data.exists():
            self.initialize()
        options = self.options({"port": self.port, "socket": self.socket,
                                "pid_file": self.folder / "pid", **self.settings})
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([self.server, *options], cwd=self.folder,
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.server} did not start:\n{self.log.read_text()[-2000:]}")
            time.sleep(0.02)

    def is_ready(self) -> bool:
        """Whether the server sends its greeting."""
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(5)
            try:
                probe.connect(str(self.socket))
                return bool(probe.recv(1))
            except OSError:
                return False
