"""Copy, verify and catch-up through an engine's ODBC driver, beside lockstep's own driver."""

from urllib.parse import urlsplit

from engine_trials import Sync
from engines import TABLES, compare, source_on, write_only
from rig import Database, Figures, Rig
from trials import Outcome

ODBC, NATIVE = "lockstep, through ODBC", "lockstep, its own driver"
DRIVERS = {"postgres": "PostgreSQL Unicode", "mysql": "MariaDB Unicode"}


def address(name: str, url: str) -> str:
    parts = urlsplit(url)
    return url if name == NATIVE else (
        f"odbc:Driver={{{DRIVERS[parts.scheme]}}};Server={parts.hostname};Port={parts.port};"
        f"Database={parts.path[1:]};UID={parts.username}")


class Through(Sync):
    def lockstep(self, verb: str, *words: str) -> list[str]:
        """ODBC has no log, so `sync` reads natively. It would make these columns varchar."""
        source = self.source.url if verb == "sync" else address(self.name, self.source.url)
        padded = [f"--column-type={table}.{column}" for table in TABLES
                  for column in ("c=char(120)", "pad=char(60)")]
        return [self.rig.options.binary, verb, source, address(self.name, self.url), *words,
                *padded * (self.name == ODBC and verb != "verify")]


def copy_and_verify(pair: Through) -> Figures:
    load = pair.time(pair.copy())
    compare(pair.source, pair.target)
    if isinstance(pair.target, Database):
        pair.target.sql("VACUUM (FREEZE, ANALYZE)")
    verify = pair.time(pair.lockstep("verify"))
    return {"load": load["seconds"], "verify": verify["seconds"],
            "rss": max(load["rss"], verify["rss"])}


def run(engine: str, rig: Rig, names: list[str]) -> Outcome:
    outcome = {}
    for name in names:
        with rig.trial():
            outcome[name] = copy_and_verify(Through(rig, name, source_on(rig, engine), engine))
    with rig.trial():
        source = source_on(rig, engine)
        source.sql("CREATE TABLE finish (id integer PRIMARY KEY)")
        rig.scratch.callback(source.sql, "DROP TABLE finish")
        followers = [Through(rig, name, source, engine) for name in names]
        for follower in followers:
            follower.set_up()
        write_only(rig, source)
        for follower in followers:
            figures, earlier = follower.catch_up(), outcome[follower.name]
            outcome[follower.name] = {**earlier, **figures,
                                      "rss": max(figures["rss"], earlier["rss"])}
            compare(source, follower.target)
            follower.target.warm()
    return outcome
