"""Runs the lockstep binary as a user would."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from servers import client_environment

CHECKOUT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("LOCKSTEP_BIN", CHECKOUT / "build/lockstep")).resolve()
PATIENCE = 60  # seconds; only a failing test waits this long
BUG_REPORT = re.compile(r"Sanitizer|runtime error:|-CRITICAL \*\*|GLib-WARNING|assertion failed")


def wait_until(condition):
    """Returns the first true value of `condition()`."""
    deadline, pause = time.monotonic() + PATIENCE, 0.01
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return result


def assert_mentions(text, *patterns):
    for pattern in patterns:
        assert re.search(pattern, text, re.I | re.S), f"nothing like {pattern!r} in:\n{text}"


def sanitizer_option(option):
    """The environment that adds `option`, which only a build with AddressSanitizer reads."""
    return {"ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:{option}"}


class Command:
    """One lockstep process, running or finished."""

    def __init__(self, arguments, log, **options):
        self.arguments = arguments
        self.files = log.with_suffix(".out"), log.with_suffix(".err")
        with self.files[0].open("wb") as out, self.files[1].open("wb") as err:
            self.process = subprocess.Popen([BINARY, *arguments], **{
                "stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, **options})

    out = property(lambda self: self.files[0].read_text(errors="replace"))
    err = property(lambda self: self.files[1].read_text(errors="replace"))
    text = property(lambda self: self.out + self.err)
    json = property(lambda self: json.loads(self.out))
    running = property(lambda self: self.process.poll() is None)

    def finish(self, status=0):
        """Waits for the exit status `status` (None: any)."""
        found = self.process.wait(PATIENCE + 10)
        assert found == status or (status is None and found >= 0), \
            f"lockstep {self.arguments[:1]} exited with {found}, not {status}:\n{self.text}"
        return self

    def until(self, condition):
        """Like wait_until, but fails at once if the process ends first."""
        def checked():
            running, result = self.running, condition()
            assert result or running, f"lockstep exited with {self.process.returncode}:\n{self.err}"
            return result
        return wait_until(checked)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.finish()

    def kill(self):
        self.process.kill()
        return self.finish(-signal.SIGKILL)


class Lockstep:
    """`lockstep("copy", source, target)` runs a command to its end and checks its exit status.

    A database stands for its URL. The home is the default one, in a folder of the test's own.
    """

    def __init__(self, folder):
        self.folder = folder / "work"
        self.logs = folder / "logs"
        self.folder.mkdir()
        self.logs.mkdir()
        self.home = self.folder / "lockstep-home"
        self.commands = []

    def start(self, *arguments, env={}, **options):
        inherited = client_environment()
        for name in "LOCKSTEP_HOME", "NO_COLOR":
            inherited.pop(name, None)
        command = Command([str(getattr(word, "url", word)) for word in arguments],
                          self.logs / str(len(self.commands)), cwd=self.folder,
                          env={**inherited, "HOME": str(self.folder), **env}, **options)
        self.commands.append(command)
        return command

    def __call__(self, *arguments, status=0, **options):
        return self.start(*arguments, **options).finish(status)

    def fails(self, *arguments, **options):
        """The message of a command that must exit with 1."""
        return self(*arguments, status=1, **options).text

    def catch_up(self, *arguments, **options):
        return self("sync", *arguments, "--until-caught-up", **options)

    def follow(self, *arguments, **options):
        """Starts `sync` and returns it, still running, once the target has caught up."""
        sync = self.start("sync", *arguments, **options)
        waiting = self.start("wait", "--timeout", PATIENCE, **options)
        sync.until(lambda: not waiting.running)
        waiting.finish()
        return sync

    def wait(self):
        self("wait", "--timeout", PATIENCE)

    def status(self):
        """The JSON of `status`, or {} before there is a pipeline."""
        report = self("status", "--json", status=None)
        return report.json if report.process.returncode in (0, 3) else {}

    def tables(self):
        return {table["name"]: table for table in self.status().get("tables", [])}

    def close(self):
        """Stops what still runs, and fails on any report of a sanitizer or of GLib."""
        for command in self.commands:
            command.process.terminate()
            try:
                command.process.wait(20)
            except subprocess.TimeoutExpired:
                command.process.kill()
                command.process.wait()
        for command in self.commands:
            assert not BUG_REPORT.search(command.err), command.err

    def transcript(self):
        return "".join(f"$ lockstep {' '.join(command.arguments)}\n{command.text[-3000:]}"
                       for command in self.commands if command.arguments[:1] != ["status"])
