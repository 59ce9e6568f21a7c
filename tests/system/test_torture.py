"""Seeded rounds of writes, schema changes and faults over random pairs, each of which must end
equal. Odd seeds run `sync`, and even ones groups. scripts/torture runs many, and the soak."""

import os
import random
import re
import subprocess
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from statistics import median

import pytest

from databases import assert_same
from disks import PowerSupply
from mysql_fixtures import SOURCES, TARGETS
from portable import DATABASE_ERRORS, SEED, TOTALS, Shop, repeating
from product import PATIENCE, wait_until
from pumps import add_pump
from test_random_revisions import Application

FAULTS, FAULTS_A_ROUND = int(os.environ.get("LOCKSTEP_TEST_FAULTS", 24)), 20
ROUNDS = [(SEED + n, min(left, FAULTS_A_ROUND))
          for n, left in enumerate(range(FAULTS, 0, -FAULTS_A_ROUND))]
SOAK_SECONDS = 60 * float(os.environ.get("LOCKSTEP_TEST_SOAK_MINUTES", 0))


class Sync:
    def __init__(self, request, application, target, folder, power, dice):
        self.lockstep, self.power = request.getfixturevalue("lockstep"), power
        self.home, self.loaded = folder / "home", dice.random() < 0.5
        self.env = {**power.env, "LOCKSTEP_HOME": str(self.home)}
        self.arguments = (application.database, target, "--chunk-size", "256k",
                          "--trail-file-size", dice.choice(["8k", "256k"]),
                          *["--ordered"] * (dice.random() < 0.2))
        self.run = (self.lockstep.follow(*self.arguments, env=self.env) if self.loaded else
                    self.lockstep.start("sync", *self.arguments, env=self.env))

    def kill(self, dice=None):
        self.run.process.kill()
        self.run.process.wait()

    def cut_power(self, dice):
        self.kill()
        self.power.cut(self.home, dice)

    def assert_only_interrupted(self):
        """A run may end by itself if its disk is full, or a server is away before it has begun."""
        log = self.run.err
        begun = "syncing " in log or "resuming " in log
        excused = not begun or re.search("space|full", log.rpartition("error: ")[2])
        assert self.run.process.returncode in ([-9, 1] if excused else [-9]), log

    def revive(self, fault):
        if not self.run.running:
            self.assert_only_interrupted()
            self.run = self.lockstep.start("sync", *self.arguments, env=self.env)

    def catch_up(self):
        self.kill()
        self.assert_only_interrupted()
        self.lockstep.follow(*self.arguments, env={"LOCKSTEP_HOME": str(self.home)})


class Groups:
    """An Extract with DDL and a pump in one home, and a Replicat in another. Both purge."""
    loaded = True

    def __init__(self, request, application, target, folder, power, dice):
        self.application, source = application, application.database
        self.source, self.target, self.power = source, target, power
        new_home = request.getfixturevalue("new_home")
        a = new_home(folder / "a", source)
        b = new_home(folder / "b", target, trusts=a)
        self.groups = {a: ["ext", "pump"], b: ["rep"]}
        source.each("CREATE TABLE clock (id int PRIMARY KEY)")
        a.lockstep("copy", source, target)
        # With a clause, an Extract passes its rows through a trail of its own.
        clause = dice.choice(["", "", ", COLSEXCEPT (absent)"])
        a.params("ext", "EXTRACT ext", "EXTTRAIL ./dirdat/aa", "DDL", f"TABLE *.*{clause};")
        a("add extract ext, tranlog, begin now",
          "add exttrail ./dirdat/aa, extract ext, megabytes 1")
        add_pump(a, b, tables="*.*")
        b.params("rep", "REPLICAT rep", *["GROUPTRANSOPS 10"] * (dice.random() < 0.3),
                 "MAP *.*, TARGET *.*;")
        b("add replicat rep, exttrail ./dirdat/rt")
        for home in b, a:
            home.params("mgr", f"PORT {home.port}, ADDRESS 127.0.0.1",
                        "PURGEOLDEXTRACTS ./dirdat/*", "CHECKSECONDS 1")
            power.sync(home.path)
            home.env.update(power.env)
            home.start("mgr", *self.groups[home])

    def kill(self, dice):
        home = dice.choice(list(self.groups))
        home.kill(dice.choice(["mgr", *self.groups[home]]))

    def cut_power(self, dice):
        for home in dice.sample(list(self.groups), dice.choice([1, 1, 2])):
            home.kill()
            self.power.cut(home.path, dice)

    def revive(self, fault=None):
        """A group may abend if its disk is full, or a server is away before it has begun. A table
        whose changes SQLite's triggers may have missed is given up."""
        for home, groups in self.groups.items():
            rows = home.rows()
            for group in groups:
                if rows[group.upper()].state in ("STARTING", "RUNNING"):
                    continue
                info = home(f"info {group}")
                begun = re.findall(rf"{group.upper()} start(ed|ing)", home.events)[-1] == "ed"
                missed = re.findall(r"(t\d+): it (?:was written to before|changed again)", info)
                for table in missed:
                    self.application.drop(table)
                assert missed or (fault in ("kill", "power", "full") if "was killed" in info else
                                  re.search("space|full" + "|connect" * (not begun), info)), info
                home(f"start {group}")
            if fault in ("kill", "power"):
                home("start mgr")

    def catch_up(self):
        """A schema change may be found only after the last row has passed."""
        self.source.sql("INSERT INTO clock VALUES (1)")
        wait_until(lambda: self.revive() or self.target.count("clock"))
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            with suppress(AssertionError, KeyError, *DATABASE_ERRORS):
                return assert_same(self.source, self.target)
            self.revive()
            time.sleep(0.2)


def cut_connections(database):
    if database.engine == "mysql":
        database.end_sessions("host <> 'localhost'")  # The test's own use the socket.
    else:
        database.admin.sql("""SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename
                              = 'app' AND application_name <> 'test'""")


@pytest.mark.parametrize("way, seed, faults", [((Groups, Sync)[seed % 2], seed, faults)
                                               for seed, faults in ROUNDS])
def test_any_faults_end_equal(request, small_disk, tmp_path, way, seed, faults):
    dice = random.Random(seed)
    source, target = (request.getfixturevalue(dice.choice(list(engines.values())))
                      for engines in (SOURCES, TARGETS))
    shop = Shop(source, accounts=dice.choice([300, 5000]))
    application = Application(source, seed, rewrites=way is Sync)
    servers, totals = [side for side in (source, target) if side.engine != "sqlite"], set()
    print(source.engine, "to", target.engine)
    product = way(request, application, target, small_disk.folder,
                  PowerSupply(small_disk.folder, tmp_path), dice)
    with shop.writing(survives=False), repeating(
            lambda: totals.update(target.sql(TOTALS)), DATABASE_ERRORS, 0.1
    ) if product.loaded else nullcontext():
        for _ in range(faults):
            if dice.random() < 0.4:
                application.alter()
            application.write()
            time.sleep(dice.choice([0, 0.1, 0.3, 1]) * dice.random())
            fault = dice.choice(["kill", "power", "full", *["crash", "cut"] * bool(servers)])
            server = dice.choice(servers or [None])
            print("fault:", fault, server and server.name, time.strftime("%T"))
            if fault == "crash":
                server.cluster.crash()
                server.cluster.start()
            elif fault == "cut":
                cut_connections(server)
            elif fault == "full":
                with small_disk.full(but=dice.choice([0, 4096, 100000])):
                    time.sleep(dice.choice([0.4, 0.4, 1.2]))
            elif fault == "kill":
                product.kill(dice)
            else:
                product.cut_power(dice)
            product.revive(fault)
    product.catch_up()
    assert_same(source, target)
    assert [pair for pair in totals if pair[0] != pair[1]] == []


@pytest.mark.skipif(not SOAK_SECONDS, reason="scripts/torture --soak runs it")
@pytest.mark.timeout(SOAK_SECONDS + 600)
def test_a_long_run_stays_flat(lockstep, source, mysql_target):
    shop, application = Shop(source), Application(source, SEED)
    sync = lockstep.follow(source, mysql_target, "--trail-file-size", "1M")
    process, samples = Path(f"/proc/{sync.process.pid}"), []
    with repeating(lambda: shop.write(10), pause=0.3):
        for n in range(180):
            time.sleep(SOAK_SECONDS / 180)
            application.write()
            if n % 6 == 0:
                lockstep("reload", "seats")
                source.each("TRUNCATE tally", "ALTER TABLE accounts DROP IF EXISTS note")
            elif n % 6 == 3:
                source.sql("ALTER TABLE accounts ADD note int")
                cut_connections(mysql_target)
            lockstep.wait()
            samples.append({
                "memory": int((process / "statm").read_text().split()[1]) * 4096,
                "descriptors": len(os.listdir(process / "fd")),
                "threads": len(os.listdir(process / "task")),
                "disk": int(subprocess.run(["du", "-sb", lockstep.home], text=True,
                                           capture_output=True).stdout.split()[0])})
    lockstep.wait()
    assert_same(source, mysql_target)
    for name in samples[0]:
        early, late = (median(sample[name] for sample in part)
                       for part in (samples[30:60], samples[-30:]))
        print(f"{name}: {early:,.0f} early, {late:,.0f} late")
        assert late <= early * 1.15 + (1 << 20) * (name == "disk"), name
