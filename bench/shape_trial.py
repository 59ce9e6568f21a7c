"""Loads, catches up and verifies one shape of table, into each engine and by its own tools."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Union

import contenders
import engine_trials
from contenders import SQLITE, SUBSCRIPTION
from digests import MD5_HASH, require_same
from engine_trials import PARALLEL_REPLICA
from engines import MARIADB, POSTGRES, AnyDatabase, empty_source
from rig import Database, Figures, Rig, log
from shapes import Shape
from trials import Outcome

ACROSS = "lockstep sync, to the other engine"
OTHER = {POSTGRES: MARIADB, MARIADB: POSTGRES}
STRIDE = 7919  # A prime, so its multiples visit every row once.


def create(rig: Rig, shape: Shape, source: AnyDatabase) -> None:
    rows = rig.scaled(shape.rows)
    large, numbers = (("text", f"generate_series(1, {rows}) seq") if isinstance(source, Database)
                      else ("longtext", f"seq_1_to_{rows}"))
    columns = ", ".join(f"{name} {kind}" for name, (kind, _) in shape.columns.items())
    source.sql(f"CREATE TABLE t ({columns.replace('LARGE', large)}, {shape.constraints})",
               f"INSERT INTO t SELECT {shape.values('seq')} FROM {numbers}",
               *(f"CREATE INDEX by_{column} ON t ({column})" for column in shape.indexes),
               "CREATE TABLE finish (id integer PRIMARY KEY)",
               "VACUUM (FREEZE, ANALYZE)" if isinstance(source, Database) else "ANALYZE TABLE t")


def write_backlog(rig: Rig, shape: Shape, source: AnyDatabase) -> None:
    rows, count = rig.scaled(shape.rows), rig.scaled(shape.transactions)
    body = ";".join(shape.statements).replace("ROW", shape.values(f"({rows} + i)"))
    pick = f"i * {STRIDE} % {rows} + 1"
    if isinstance(source, Database):
        source.sql(f"""DO $$ DECLARE a int; BEGIN FOR i IN 1..{count} LOOP
                       a := {pick}; {body}; COMMIT; END LOOP; END $$""",
                   "SET synchronous_commit = on", "INSERT INTO finish VALUES (1)")
    else:
        source.sql(f"""BEGIN NOT ATOMIC DECLARE a int; FOR i IN 1..{count} DO
                       SET a = {pick}; START TRANSACTION; {body}; COMMIT; END FOR; END""",
                   "INSERT INTO finish VALUES (1)")


def digest(shape: Shape, database: Union[AnyDatabase, Path]) -> dict[str, object]:
    """The number of rows, and the sum of their hashes."""
    if isinstance(database, Path):
        with closing(sqlite3.connect(database)) as connection:
            hashes = [int(hashlib.md5("|".join(map(str, row)).encode()).hexdigest()[:8], 16)
                      for row in connection.execute("SELECT * FROM t")]
        return {"t": (len(hashes), sum(hashes))}
    row_hash = (MD5_HASH.format("translate(t::text, ',()\"', '|')")
                if isinstance(database, Database) else
                f"cast(conv(left(md5(concat_ws('|', {', '.join(shape.columns)})), 8), 16, 10)"
                " AS UNSIGNED)")
    return {"t": database.sql(f"SELECT count(*), sum({row_hash}) FROM t")[0]}


class Sync(engine_trials.Sync):
    def __init__(self, rig: Rig, name: str, source: AnyDatabase, engine: str) -> None:
        super().__init__(rig, name, source, POSTGRES if name == SQLITE else engine)
        if name == SQLITE:
            self.url = f"sqlite:{self.folder / 'target.db'}"

    def load(self) -> Figures:
        return self.time(self.sync())


def run(shape: Shape, engine: str, rig: Rig, names: list[str]) -> Outcome:
    """Each contender's `seconds` are its catch-up's; `load` and `verify` are seconds too."""
    with rig.trial():
        source = empty_source(rig, engine)
        create(rig, shape, source)
        followers: list[Union[Sync, engine_trials.Replica, contenders.Subscription]] = [
            contenders.Subscription(rig, name, source)
            if name == SUBSCRIPTION and isinstance(source, Database) else
            engine_trials.Replica(rig, name, source, engine) if name == PARALLEL_REPLICA else
            Sync(rig, name, source, OTHER[engine] if name == ACROSS else engine) for name in names]
        loads = {follower.name: follower.load() for follower in followers}
        log(f"{rig.row}: writing the backlog")
        write_backlog(rig, shape, source)
        expected, outcome = digest(shape, source), {}
        for follower in followers:
            name, load = follower.name, loads[follower.name]
            rig.measure(source.server, follower.target.server)
            figures = outcome[name] = {**follower.catch_up(), "load": load["seconds"]}
            require_same(expected, digest(
                shape, follower.folder / "target.db" if name == SQLITE else follower.target))
            if isinstance(follower, Sync):
                check = follower.time(follower.lockstep("verify"))
                figures.update(verify=check["seconds"],
                               rss=max(each["rss"] for each in (figures, load, check)))
    return outcome
