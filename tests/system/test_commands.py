"""The command line's contract: usage, output, exit status, and a pipeline's life."""

import fcntl
import os
import pty
import re
import select
import shutil
import signal
import struct
import termios

import pytest

from databases import PostgresDatabase, assert_same
from product import BUG_REPORT, assert_mentions, wait_until

SELECTION = "--table --exclude-table --exclude-column --rename"
LOAD = f"{SELECTION} --jobs --max-rate --if-exists"
FLAGS = {
    "check": SELECTION, "sync": f"{LOAD} --until-caught-up --home",
    "copy": f"{LOAD} --schema-only --data-only", "wait": "--timeout", "status": "--json --watch",
    "verify": f"{SELECTION} --json", "skip": "--home", "teardown": "--yes",
    "ddl": f"{SELECTION} --dialect",
}
PAIR = "postgres://127.0.0.1:1/a sqlite:b"


def test_help_leaves_out_no_command_flag_or_example(lockstep):
    assert_mentions(lockstep("--help").out, *(rf"\b{command}\b" for command in FLAGS))
    assert_mentions(lockstep("--version").out, r"lockstep \d+\.\d+")
    for command, flags in FLAGS.items():
        assert_mentions(lockstep(command, "--help").out, *flags.split(),
                        f"example.*lockstep {command}")
    assert "do not ask" not in lockstep("cutover", "--help").out  # --yes overrides its checks
    assert "--column-type" not in lockstep("export", "--help").out  # which it refuses


@pytest.mark.parametrize("words, complaint", [
    ("", "usage"), ("snyc", "snyc.*mean sync"), ("stop", "stop.*SIGTERM"),
    (f"sync {PAIR} --bogus", "--bogus.*lockstep sync --help"), ("status --json=1", "no value"),
    ("sync --untill-caught-up", "mean --until-caught-up"),
    ("sync --exclude x", "--exclude-table, --exclude-column"),
    ("copy sqlite:b", "TARGET"), ("sync sqlite:b", "TARGET"), (f"check {PAIR} extra", "TARGET"),
    (f"sync {PAIR} --jobs 0", "--jobs"), (f"sync {PAIR} --jobs many", "--jobs"),
    (f"sync {PAIR} --max-rate 5x", "--max-rate"), (f"sync {PAIR} --if-exists maybe", "truncate"),
    (f"sync {PAIR} --rename users", "--rename"), (f"sync {PAIR} --exclude-column id", "COLUMN"),
    (f"copy {PAIR} --schema-only --data-only", "--data-only"), ("wait --timeout soon", "--timeout"),
    ("ddl postgres://127.0.0.1:1/a", "--dialect"),
    ("ddl postgres://127.0.0.1:1/a --dialect db2", "sqlite"),
])
def test_wrong_usage_is_not_guessed_at(lockstep, words, complaint):
    refusal = lockstep(*words.split(), status=2)
    assert_mentions(refusal.err, complaint)
    assert (refusal.out, os.listdir(lockstep.folder)) == ("", [])


@pytest.mark.parametrize("words", ["sync", "status", "verify", "skip", "teardown --yes", "wait"])
def test_a_missing_home_is_named_and_not_created(lockstep, words):
    refusal = lockstep(*words.split(), status=None)
    assert refusal.process.returncode in (1, 2)
    assert_mentions(refusal.err, "lockstep-home", "--home|lockstep sync")
    assert os.listdir(lockstep.folder) == []


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_leaves_no_file_in_a_home_that_its_owner_cannot_open(lockstep, items, sqlite_target):
    lockstep.catch_up(items, sqlite_target)
    shutil.chown(lockstep.home / "dirchk", "nobody")
    for words in "sync", "verify", "skip", "reload items", "console", "manager", "run ext":
        assert "sudo -u nobody" in lockstep.fails(*words.split())
    assert lockstep.status()["state"] == "stopped"


def test_the_home_flag_beats_the_variable_and_paths_survive_a_move(lockstep, items):
    lockstep("sync", "--home", "a b", items, "sqlite:it's here.db", "--until-caught-up",
             env={"LOCKSTEP_HOME": "ignored"})
    assert [name for name in sorted(os.listdir(lockstep.folder)) if ".db-" not in name] == [
        "a b", "it's here.db"]
    home = lockstep.folder / "a b"
    lockstep.folder = lockstep.folder / "elsewhere"
    lockstep.folder.mkdir()
    items.sql("DELETE FROM items")
    lockstep.catch_up(env={"LOCKSTEP_HOME": str(home)})
    assert lockstep("verify", "--json", "--home", home).json["tables"][0]["target_rows"] == 0
    assert os.listdir(lockstep.folder) == []


def test_the_plan_is_kept_as_parameter_files_and_read_from_there(lockstep, items, sqlite_target):
    lockstep.catch_up(items, sqlite_target, "--rename", "items=things")
    extract, replicat = (lockstep.home / f"dirprm/{name}.prm" for name in ("extract", "replicat"))
    assert_mentions(extract.read_text(), "EXTRACT ", "SOURCEDB ", "EXTTRAIL ", "TABLE ")
    assert_mentions(replicat.read_text(), "REPLICAT ", "TARGETDB ", "MAP .*things")
    text = replicat.read_text()
    replicat.write_text("-- edited\nNONSENSE 1\n" + text)
    assert_mentions(lockstep("sync", status=None).err, r"replicat\.prm\D{1,8}2", "NONSENSE")
    replicat.write_bytes(("\ufeff-- edited\n" + text).replace("\n", "\r\n").encode())
    items.sql("DELETE FROM items WHERE id = 1")
    lockstep.catch_up()
    assert sqlite_target.count("things") == 2


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)
def test_status_and_the_summary_do_not_miscount(lockstep, items, target, how):
    sync = lockstep.follow(items, target)
    items.each("INSERT INTO items SELECT generate_series(10, 16)",
               "UPDATE items SET name = 'x' WHERE id > 11", "DELETE FROM items WHERE id > 14")
    lockstep.wait()
    status = lockstep("status", "--json").json
    assert (status["state"], status["error"]) == ("streaming", None)
    assert status["lag_seconds"] >= 0
    [table] = status["tables"]
    assert [table[key] for key in "name state rows_loaded inserts updates deletes".split()] == [
        "public.items", "streaming", 3, 7, 5, 2]
    row = r"items\D+3\D+7\D+5\D+2\b"
    assert_mentions(lockstep("status").out, "streaming", "lag", "log|WAL", row)

    assert_mentions(sync.stop(how).text, row, "source.*(log|WAL)", "lockstep sync", "teardown")
    assert "\x1b" not in sync.text
    assert lockstep("status", "--json", status=3).json["state"] == "stopped"
    assert_mentions(lockstep("status", status=3).out, "stopped.*Next: +lockstep sync.*its log")


def test_a_killed_sync_is_not_reported_as_running(lockstep, items, sqlite_target):
    lockstep.follow(items, sqlite_target).kill()
    assert lockstep("status", "--json", status=3).json["state"] in ("stopped", "failed")
    assert_mentions(lockstep.fails("wait"), "running|stopped", "sync")


def test_status_watch_does_not_stop_at_the_first_report(lockstep, items, sqlite_target):
    lockstep.follow(items, sqlite_target)
    watch = lockstep.start("status", "--watch")
    watch.until(lambda: "streaming" in watch.out)
    items.sql("INSERT INTO items SELECT generate_series(1001, 1777)")
    watch.until(lambda: re.search(r"items\D+3\D+777\b", watch.out))
    watch.stop(signal.SIGINT)


def test_a_stalled_target_shows_as_lag_and_does_not_drop_the_source(lockstep, items, pg_target):
    items.sql("ALTER DATABASE shop SET wal_sender_timeout = '2s'")
    sync = lockstep.follow(items, pg_target)
    sender = "SELECT active_pid FROM pg_replication_slots WHERE NOT temporary"
    before = items.value(sender)
    with pg_target.connect(autocommit=False) as obstacle:
        obstacle.execute("LOCK items")
        items.sql("INSERT INTO items SELECT generate_series(10, 50000)")
        sync.until(lambda: (lockstep.status()["lag_seconds"] or 0) > 3)
    lockstep.wait()
    assert items.value(sender) == before
    assert_same(items, pg_target)


def test_wait_does_not_miss_an_asynchronous_commit(lockstep, items, target):
    lockstep.follow(items, target)
    for number in range(4, 9):
        items.sql(f"SET synchronous_commit = off; INSERT INTO items VALUES ({number})")
        lockstep("wait")
        assert target.count("items") == number


def test_wait_works_when_started_before_sync(lockstep, items, sqlite_target):
    waiting = lockstep.start("wait", "--timeout", 60)
    lockstep.start("sync", items, sqlite_target)
    waiting.finish()
    assert_same(items, sqlite_target)


def test_applied_trail_files_do_not_pile_up(lockstep, items, target):
    sync = lockstep.follow(items, target, "--trail-file-size", "8k")
    items.each(*(f"INSERT INTO items VALUES ({n}, repeat('x', 5000))" for n in range(10, 60)))
    lockstep.wait()

    def numbers():
        return [int(path.name[2:]) for path in lockstep.home.glob("dirdat/lt" + "[0-9]" * 9)]
    sync.until(lambda: len(numbers()) <= 2)
    assert max(numbers()) >= 10
    assert_same(items, target)


def test_an_idle_pipeline_holds_back_no_log(lockstep, items, sqlite_target):
    neighbour = PostgresDatabase.create(items.cluster, "neighbour")
    sync = lockstep.follow(items, sqlite_target)
    neighbour.sql("CREATE TABLE busy AS SELECT generate_series(1, 50000)")
    position = items.value("SELECT pg_current_wal_lsn()")
    sync.until(lambda: items.has_confirmed(position))
    # The server frees log only at a later record of its running transactions.
    sync.until(lambda: items.admin.sql("CHECKPOINT") or items.value(
        "SELECT restart_lsn >= %s::pg_lsn FROM pg_replication_slots", position))
    sync.kill()
    lockstep.catch_up()  # What it confirmed while idle must not look like a gap.


def test_teardown_removes_all_that_was_added_and_nothing_else(lockstep, items, target):
    items.sql("""CREATE TABLE log (n int); INSERT INTO log VALUES (1);
                 CREATE TABLE was_full (n int); ALTER TABLE was_full REPLICA IDENTITY FULL;
                 CREATE TABLE was_none (n int); ALTER TABLE was_none REPLICA IDENTITY NOTHING;
                 CREATE PUBLICATION theirs FOR TABLE items""")
    items.sql("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')")
    before = items.footprint()
    sync = lockstep.follow(items, target)
    added = sorted(set(items.footprint()) - set(before))
    assert re.fullmatch("lockstep_[0-9a-f]+,log f,was_none f", ",".join(added))
    assert target.own_tables()
    assert_mentions(lockstep.fails("teardown", "--yes"), "running")
    sync.stop()
    assert_mentions(lockstep("teardown", status=None).err, "--yes")
    assert len(items.slots()) == 2

    lockstep("teardown", "--yes")
    assert (items.footprint(), target.own_tables()) == (before, [])
    assert_same(items, target)
    assert list(lockstep.home.glob("dirdat/*")) == []


def test_a_lost_home_does_not_strand_the_source(lockstep, items, sqlite_target):
    items.sql("CREATE TABLE log (n int)")
    before = items.footprint()
    lockstep.catch_up(items, sqlite_target)
    shutil.rmtree(lockstep.home)
    lockstep("teardown", items, "--yes")
    assert items.footprint() == before


def test_one_teardown_does_not_break_another_pipeline(lockstep, source, pg_target, sqlite_target):
    source.sql("CREATE TABLE log (n int); INSERT INTO log VALUES (1)")
    before = source.footprint()
    lockstep.catch_up(source, pg_target, "--home", "first")
    lockstep.catch_up(source, sqlite_target)
    lockstep("teardown", "--yes", "--home", "first")
    source.sql("UPDATE log SET n = 2")
    lockstep.catch_up()
    assert_same(source, sqlite_target)
    lockstep("teardown", "--yes")
    assert source.footprint() == before


class Terminal:
    """A pseudo-terminal of 100 columns. Pass `streams` to a command."""

    def __init__(self):
        self.keyboard, self.device = pty.openpty()
        fcntl.ioctl(self.device, termios.TIOCSWINSZ, struct.pack("4H", 40, 100, 0, 0))
        self.streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.device)
        self.received = b""

    def shows(self, pattern):
        while select.select([self.keyboard], [], [], 0)[0]:
            self.received += os.read(self.keyboard, 65536)
        return re.search(pattern, self.received.decode(errors="replace"))


@pytest.fixture
def terminal():
    opened = Terminal()
    yield opened
    report = opened.shows(BUG_REPORT)
    print(opened.received[-2000:])
    os.close(opened.keyboard)
    os.close(opened.device)
    assert not report


@pytest.mark.parametrize("env", [{}, {"NO_COLOR": "1"}], ids=["colour", "no_colour"])
def test_a_terminal_is_not_left_without_progress(lockstep, bank, sqlite_target, terminal, env):
    sync = lockstep.start("sync", bank, sqlite_target, "--max-rate", "200k", **terminal.streams,
                          env={"TERM": "xterm", **env})
    for pattern in r"\d+%.*pgbench_accounts", r"B/s", r"left|ETA", r"\x1b\[\d*[AFJK]":
        sync.until(lambda: terminal.shows(pattern))
    sync.process.terminate()
    wait_until(lambda: terminal.shows("teardown"))
    sync.finish()
    assert bool(terminal.shows(r"\x1b\[[\d;]*m")) == (not env)


@pytest.mark.parametrize("answer, slots", [("n", 1), ("", 1), ("y", 0)])
def test_teardown_does_not_act_without_a_yes(
        lockstep, items, sqlite_target, terminal, answer, slots):
    lockstep.catch_up(items, sqlite_target)
    teardown = lockstep.start("teardown", **terminal.streams)
    teardown.until(lambda: terminal.shows(r"\?"))
    os.write(terminal.keyboard, f"{answer}\n".encode())
    teardown.finish(None if slots else 0)
    assert len(items.slots()) == slots
