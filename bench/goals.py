"""The benchmark's rows, and what lockstep should reach in each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Optional

import command_trial
import cutover_trial
import engine_trials
import file_trials
import mapping_trial
import kafka_trial
import odbc_trial
import shape_trial
import trials
import workloads
from contenders import (COPY, COPY_INTO, DELAYED, DIRECT, DIRECT_BARE, DUMP, MD5, PGCOPYDB, PUMP,
                        SQLITE, STREAMING, SUBSCRIPTION, SYNC, VERIFY)
from engine_trials import (CLIENTS, MARIADB_DUMP, MYDUMPER, OWN_ENGINE, PARALLEL_REPLICA, PGLOADER,
                           REPLICA)
from engines import MARIADB, MYSQL, POSTGRES
from file_trials import CLIENT_IN, CLIENT_OUT, EXPORT, EXPORT_CSV, IMPORT, IMPORT_CSV
from rig import Rig
from shapes import SHAPES

FOLLOWING_MB, LOADING_MB = 64, 256


@dataclass(frozen=True)
class Goal:
    """With a peer, its figure over ours should be at least `bound`; without, ours at most."""

    ours: str
    peer: Optional[str] = None
    bound: Optional[float] = None
    figure: str = "seconds"


@dataclass(eq=False)
class Row:
    name: str
    title: str
    trial: Callable[[Rig, list[str]], trials.Outcome]
    memory_mb: int
    goals: list[Goal]

    def contenders(self, only_lockstep: bool) -> list[str]:
        names = dict.fromkeys(name for goal in self.goals for name in (goal.ours, goal.peer))
        return [name for name in names if name and (is_lockstep(name) or not only_lockstep)]


def is_lockstep(contender: str) -> bool:
    return contender.startswith("lockstep")


def command_goals(engine: str, tiny: int, some: int, many: int) -> list[Goal]:
    """Each step takes a second at most, and twelve times as long with ten times the tables."""
    name = command_trial.contender
    idle = name(command_trial.IDLE, many)
    return [*(goal for step in command_trial.STEPS + [command_trial.GROUPS] * (engine == POSTGRES)
              for goal in (Goal(name(step, tiny), None, 1),
                           Goal(name(step, many), name(step, some), 1 / 12))),
            Goal(idle, None, 1, "busy"), Goal(idle, None, FOLLOWING_MB, "rss")]


ROWS = [
    Row("load", "Load 5M rows", partial(trials.load, workloads.mixed), LOADING_MB,
        [Goal(ours, peer, bound) for ours in (SYNC, COPY)
         for peer, bound in ((SUBSCRIPTION, 2.4), (DUMP, None), (PGCOPYDB, 1.3))]),
    Row("pgbench", "Catch up 200k pgbench transactions",
        partial(trials.catch_up, workloads.pgbench, workloads.tpcb), FOLLOWING_MB,
        [Goal(SYNC, SUBSCRIPTION, 2.5)]),
    Row("sysbench", "Catch up 200k sysbench oltp_write_only transactions",
        partial(trials.catch_up, workloads.sysbench, workloads.write_only), FOLLOWING_MB,
        [Goal(SYNC, SUBSCRIPTION, 2)]),
    Row("bulk", "Catch up 2M changes in three transactions",
        partial(trials.catch_up, workloads.pgbench, workloads.three_transactions), LOADING_MB,
        [Goal(SYNC, SUBSCRIPTION, 2), Goal(SYNC, STREAMING, 2)]),
    Row("delay", "Commit-to-visible delay at 1,000 transactions/s", trials.delay, FOLLOWING_MB,
        [Goal(SYNC, SUBSCRIPTION, None, "p50"), Goal(SYNC, SUBSCRIPTION, 1 / 3, "p99")]),
    Row("tables", "Load 2,000 small tables", partial(trials.load, workloads.small_tables),
        LOADING_MB, [Goal(SYNC, DUMP, 1), Goal(COPY, DUMP, 1)]),
    *(Row(name, f"Each command, {engine}", partial(command_trial.run, engine, sizes, 0),
          LOADING_MB, command_goals(engine, *sizes))
      for name, engine, sizes in (("commands", POSTGRES, (3, 200, 2000)),
                                  ("maria-commands", MARIADB, (3, 50, 500)))),
    Row("far-commands", "Each command, 20 ms from the target",
        partial(command_trial.run, POSTGRES, (100,), 0.020), LOADING_MB,
        [Goal(command_trial.contender(step, 100)) for step in command_trial.STEPS]),
    Row("idle", "Follow an idle source", trials.idle, FOLLOWING_MB, [Goal(SYNC, None, 1, "busy")]),
    Row("distance", "Catch up 200k pgbench transactions over a 20 ms round trip",
        partial(trials.catch_up, workloads.pgbench, workloads.tpcb), FOLLOWING_MB,
        [Goal(DELAYED, SYNC, 0.5)]),
    Row("maria-distance", "Catch up 200k oltp_write_only transactions over a 20 ms round trip",
        partial(engine_trials.catch_up, MARIADB, MARIADB), FOLLOWING_MB,
        [Goal(DELAYED, SYNC, 0.5)]),
    Row("direct", "Load 5M rows between two homes", partial(trials.load, workloads.mixed),
        LOADING_MB, [Goal(ours, peer, 1 / 1.3) for ours, peer in (
            (DIRECT_BARE, COPY), (DIRECT, COPY), (DIRECT, COPY_INTO))]),
    Row("pump", "Catch up 200k pgbench transactions through a pump",
        partial(trials.catch_up, workloads.pgbench, workloads.tpcb), FOLLOWING_MB,
        [Goal(PUMP, SYNC, 1 / 1.3)]),
    Row("mapping", "Apply 200k oltp_write_only transactions through a COLMAP and a FILTER",
        mapping_trial.catch_up, FOLLOWING_MB,
        [Goal(mapping_trial.COMPUTED, mapping_trial.PLAIN, 1 / 1.5)]),
    Row("memory", "Catch up one transaction of 10M changes",
        partial(trials.catch_up, workloads.pgbench, workloads.one_transaction), LOADING_MB,
        [Goal(SYNC, None, LOADING_MB, "rss"), Goal(SYNC, SUBSCRIPTION, 2)]),
    Row("sqlite-load", "Load 5M rows into SQLite", partial(trials.load, workloads.mixed),
        LOADING_MB, [Goal(SQLITE)]),
    Row("sqlite-pgbench", "Catch up 200k pgbench transactions into SQLite",
        partial(trials.catch_up, workloads.pgbench, workloads.tpcb), FOLLOWING_MB, [Goal(SQLITE)]),
    *(Row(name, f"Publish {what} to Kafka's mock", partial(kafka_trial.catch_up, backlog),
          LOADING_MB, [Goal(kafka_trial.KAFKA, kafka_trial.PACE, 1)])
      for name, what, backlog in (("kafka", "200k pgbench transactions", workloads.tpcb),
                                  ("kafka-bulk", "2M changes", workloads.three_transactions))),
    Row("verify", "Verify 5M rows", trials.verify, LOADING_MB, [Goal(VERIFY, MD5, 2)]),
    Row("cutover", "Cut over 5M rows, until the application may move", cutover_trial.cut_over,
        FOLLOWING_MB, [Goal(cutover_trial.LARGE, cutover_trial.SMALL, 0.7, "pause")]),
    Row("maria-pg-load", "Load 2M rows, MariaDB to PostgreSQL",
        partial(engine_trials.load, MARIADB, POSTGRES), LOADING_MB,
        [Goal(ours, PGLOADER, 3.5) for ours in (SYNC, COPY)]),
    Row("maria-load", "Load 2M rows, MariaDB to MariaDB",
        partial(engine_trials.load, MARIADB, MARIADB), LOADING_MB,
        [Goal(ours, peer, bound) for ours in (SYNC, COPY)
         for peer, bound in ((MARIADB_DUMP, 2), (MYDUMPER, 1.4))]),
    *(Row(name, f"Verify 2M rows, {source} against {target}",
          partial(engine_trials.verify, source, target), LOADING_MB, [Goal(VERIFY, CLIENTS, bound)])
      for name, source, target, bound in (("maria-pg-verify", MARIADB, POSTGRES, 1),
                                          ("pg-maria-verify", POSTGRES, MARIADB, 1),
                                          ("maria-verify", MARIADB, MARIADB, None))),
    *(Row(name, f"Catch up 200k oltp_write_only transactions, {source} to {target}",
          partial(engine_trials.catch_up, source, target), FOLLOWING_MB,
          [Goal(SYNC, peer, bound) for peer in peers])
      for name, source, target, peers, bound in (
          ("maria-sysbench", MARIADB, MARIADB, (REPLICA, PARALLEL_REPLICA), 2.5),
          ("mysql-sysbench", MYSQL, MYSQL, (PARALLEL_REPLICA,), 3),
          ("maria-pg-sysbench", MARIADB, POSTGRES, (OWN_ENGINE,), 1),
          ("pg-maria-sysbench", POSTGRES, MARIADB, (OWN_ENGINE,), 1))),
    *(Row(name, f"Export and import {rows} rows, {engine}", partial(file_trials.round_trip, engine),
          LOADING_MB, [Goal(EXPORT, CLIENT_OUT, 1), Goal(EXPORT_CSV, CLIENT_OUT, 1),
                       Goal(IMPORT, CLIENT_IN, 1), Goal(IMPORT_CSV, CLIENT_IN, 1)])
      for name, rows, engine in (("files", "5M", POSTGRES), ("maria-files", "2M", MARIADB))),
    *(Row(name, f"Copy and verify 2M rows, and catch up 200k transactions, {engine}",
          partial(odbc_trial.run, engine), LOADING_MB,
          [Goal(odbc_trial.ODBC, odbc_trial.NATIVE, None, figure)
           for figure in ("load", "verify", "seconds")])
      for name, engine in (("odbc", POSTGRES), ("maria-odbc", MARIADB))),
    *(Row(f"{prefix}{name}", f"Load, catch up and verify {shape.title}, {engine}",
          partial(shape_trial.run, shape, engine), LOADING_MB,
          [Goal(ours, peer if shape.peers else None,
                2 if shape.peers and (ours, figure) == (SYNC, "seconds") else None, figure)
           for ours in (SYNC, shape_trial.ACROSS, SQLITE)
           for figure in ("load", "seconds", "verify")])
      for prefix, engine, peer in (("", POSTGRES, SUBSCRIPTION),
                                   ("maria-", MARIADB, PARALLEL_REPLICA))
      for name, shape in SHAPES.items()),
]
