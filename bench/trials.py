"""The kinds of measurement. Each checks every contender's result before it returns."""

import statistics
import time
from contextlib import ExitStack

import workloads
from contenders import FOLLOWERS, LOADERS, MD5, SYNC, VERIFY, Subscription, Sync, dump_command
from digests import MD5_HASH, compare_postgres
from rig import Database, Failure, Figures, Rig, cpu_seconds, log
from workloads import Workload, fresh_source

Outcome = dict[str, Figures]

RATE, WRITERS = 1000, 4
PING = f"""\\set id random(1, {workloads.ACCOUNTS_PER_BRANCH})
WITH hit AS (UPDATE counters SET hits = hits + 1 WHERE id = :id)
INSERT INTO pings (sent) VALUES (date_part('epoch', clock_timestamp()))
"""


def load(workload: Workload, rig: Rig, names: list[str]) -> Outcome:
    outcome = {}
    for name in names:
        with rig.trial():
            contender = LOADERS[name](rig, name, fresh_source(rig, workload))
            outcome[name] = contender.load()
            contender.check()
    return outcome


def catch_up(workload: Workload, backlog: Workload, rig: Rig, names: list[str]) -> Outcome:
    """All contenders are set up and stopped; then each in turn applies the same backlog."""
    outcome = {}
    with rig.trial():
        source = fresh_source(rig, workload)
        source.sql("CREATE TABLE finish (id integer PRIMARY KEY)")
        followers = [FOLLOWERS[name](rig, name, source) for name in names]
        for follower in followers:
            follower.set_up()
            follower.target.sql("VACUUM (FREEZE, ANALYZE)")
        log(f"{rig.row}: writing the backlog")
        source.sql(f"ALTER DATABASE {source.name} SET synchronous_commit = off")
        backlog(rig, source)
        source.sql(f"ALTER DATABASE {source.name} RESET synchronous_commit",
                   "SET synchronous_commit = on", "INSERT INTO finish VALUES (1)")
        for follower in followers:
            follower.target.warm()
            outcome[follower.name] = follower.catch_up()
            follower.check()
    return outcome


def watch_pings(rig: Rig, source: Database, target: Database) -> Figures:
    """Polls the target while pgbench writes. A delay runs from just before the source's commit."""
    count = max(2, rig.scaled(10)) * RATE
    script = rig.directory() / "ping.sql"
    script.write_text(PING)
    delays: dict[int, float] = {}
    floor = 0  # Every ping up to this one has been seen; they may commit out of order.
    start = time.monotonic()
    with target.connect() as connection, rig.spawn(
            ["pgbench", "--no-vacuum", "--protocol=prepared", f"--file={script}", f"--rate={RATE}",
             f"--client={WRITERS}", f"--transactions={count // WRITERS}", source.url]):
        connection.execute("SET enable_seqscan = off")
        while floor < count:
            rows = connection.execute("SELECT id, sent FROM pings WHERE id > %s", [floor])
            now = time.time()
            for ping, sent in rows:
                delays.setdefault(ping, (now - sent) * 1000)
            while floor + 1 in delays:
                floor += 1
            if time.monotonic() - start > count / RATE + 60:
                raise Failure(f"only {len(delays)} of {count} transactions arrived")
            time.sleep(0.0002)
    [(rate,)] = source.sql("SELECT count(*) / (max(sent) - min(sent)) FROM pings")
    if rate < 0.8 * RATE:
        raise Failure(f"the source managed only {rate:.0f} transactions a second")
    # The first tenth warms caches and plans.
    percentiles = statistics.quantiles([delays[n] for n in range(count // 10, count)], n=100)
    return {"p50": percentiles[49], "p99": percentiles[98]}


def delay(rig: Rig, names: list[str]) -> Outcome:
    outcome: Outcome = {}
    for name in names:
        with rig.trial():
            source = fresh_source(rig, workloads.pings)
            follower = Sync(rig, name, source) if name == SYNC else Subscription(rig, name, source)
            follower.set_up()
            usage: Figures = {}
            with ExitStack() as running:
                if isinstance(follower, Sync):
                    running.enter_context(follower.following(usage))
                elif isinstance(follower, Subscription):
                    follower.enable()
                with rig.timed(name) as figures:
                    figures.update(watch_pings(rig, source, follower.target))
            outcome[name] = {**usage, **figures}
            follower.check()
    return outcome


def idle(rig: Rig, names: list[str]) -> Outcome:
    with rig.trial():
        sync = Sync(rig, SYNC, fresh_source(rig, workloads.pings))
        sync.set_up()
        usage: Figures = {}
        with sync.following(usage) as process, rig.timed(SYNC) as figures:
            seconds = max(5, rig.scaled(20))
            before = cpu_seconds(process.pid)
            time.sleep(seconds)
            figures["cpu"] = cpu_seconds(process.pid) - before
            figures["busy"] = 100 * figures["cpu"] / seconds
        sync.check()
    return {SYNC: {**usage, **figures}}


def verify(rig: Rig, names: list[str]) -> Outcome:
    with rig.trial():
        source, target = fresh_source(rig, workloads.mixed), rig.database(rig.target)
        rig.run(dump_command(source, target))
        target.sql("VACUUM (FREEZE, ANALYZE)")
        target.warm()
        command = [rig.options.binary, "verify", source.url, target.url]
        outcome = {VERIFY: rig.time_command(VERIFY, command)}
        if MD5 in names:
            with rig.timed(MD5) as outcome[MD5]:
                compare_postgres(source, target, MD5_HASH.format("t::text"))
        # To have said "equal" counts only if it also notices one changed value.
        target.sql("UPDATE pgbench_accounts SET filler = 'x' WHERE aid = 54321")
        rig.run(command, status=3)
    return outcome
