"""Homes that are run from the console, as an operator would."""

import os
import re
import select
import shutil
import signal
import subprocess
from collections import namedtuple
from contextlib import suppress
from pathlib import Path

import pytest

from product import BUG_REPORT, PATIENCE, wait_until
from servers import free_port

Row = namedtuple("Row", "program state group lag age")


class Home:
    """`home("start ext", "info all")` pipes commands in, checks the exit status, returns stdout."""

    def __init__(self, lockstep, name, database=None, trusts=None):
        self.lockstep, self.path, self.port = lockstep, lockstep.folder / name, free_port()
        self.env = {"LOCKSTEP_HOME": str(self.path)}
        self("create subdirs")
        self.params("mgr", f"PORT {self.port}, ADDRESS 127.0.0.1")
        if database:
            (self.path / "GLOBALS").write_text(f"DATABASE {getattr(database, 'url', database)}\n")
        if trusts:
            shutil.copy(trusts.path / "dircrd/manager.key", self.path / "dircrd")

    def run(self, *commands, status=0, env={}):
        """The finished Command, with `out`, `err` and `text`."""
        console = self.lockstep.start("console", stdin=subprocess.PIPE, env={**self.env, **env})
        console.process.communicate("\n".join([*commands, ""]).encode(), PATIENCE + 10)
        return console.finish(status)

    def __call__(self, *commands, **options):
        return self.run(*commands, **options).out

    def fails(self, *commands):
        return self.run(*commands, status=1).text

    def params(self, group, *lines):
        (self.path / f"dirprm/{group.lower()}.prm").write_text("\n".join([*lines, ""]))

    def report(self, group):
        return self(f"view report {group}")

    @property
    def events(self):
        return (self.path / "ggserr.log").read_text(errors="replace")

    def rows(self):
        """INFO ALL by group, tasks included."""
        lines = map(str.split, self("info all, allprocesses").splitlines())
        return {line[2]: Row(*line) for line in lines if line[:1] in (["EXTRACT"], ["REPLICAT"])}

    def state(self, group):
        return self.rows()[group.upper()].state

    def until(self, condition):
        """Like wait_until, but fails at once if a group abends."""
        def checked():
            abended = [row.group for row in self.rows().values() if row.state == "ABENDED"]
            result = condition()
            assert result or not abended, self(f"info {abended[0]}")
            return result
        return wait_until(checked)

    def wait_for(self, group, state):
        """Returns the group's INFO once it is in that state. Fails at once if it abends instead."""
        def reached():
            info = self(f"info {group}")
            assert state == "ABENDED" or "Status ABENDED" not in info, info
            return f"Status {state}" in info and info
        return wait_until(reached)

    def start(self, *groups):
        self(*(f"start {group}" for group in groups))
        for group in groups:
            if group.lower() != "mgr":
                self.wait_for(group, "RUNNING")

    def stats(self, group, options="total, totalsonly *"):
        """Such as {"inserts": 3.0, "operations": 3.0}: the last block that STATS prints."""
        found = re.findall(r"(?m)^\s+Total (\D+?) +([\d.]+)$", self(f"stats {group}, {options}"))
        return {name: float(count) for name, count in found}

    def processes(self):
        """Those that descend from this home's consoles: they alone have its variable."""
        mark, found = f"LOCKSTEP_HOME={self.path}".encode(), []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if mark in (process / "environ").read_bytes().split(b"\0"):
                    found.append(int(process.name))
        return found

    def kill(self, name=""):
        """Kills the process of that group, of "mgr" or of all, and waits until it is gone."""
        for pid in self.processes():
            with suppress(OSError), open(os.pidfd_open(pid)) as process:
                words = Path(f"/proc/{pid}/cmdline").read_text().lower().split("\0")
                if not name or {"mgr": "manager"}.get(name, name) in words:
                    signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                    select.select([process], [], [], PATIENCE)

    def close(self):
        wait_until(lambda: self.kill() or not self.processes())
        for file in [*self.path.glob("ggserr.log"), *self.path.glob("dirrpt/*")]:
            text = file.read_text(errors="replace")
            print(f"--- {file}\n{text[-3000:]}")  # shown when the test has failed
            assert not BUG_REPORT.search(text), text


@pytest.fixture
def new_home(lockstep):
    """`new_home("a", source)`, `new_home("b", target, trusts=a)`. Their processes end with it."""
    homes = []

    def make(*arguments, **options):
        homes.append(Home(lockstep, *arguments, **options))
        return homes[-1]
    yield make
    for home in homes:
        home.close()
