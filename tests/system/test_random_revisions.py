"""Seeded runs of schema changes, writes, requests and kills, in any order, must end equal.

LOCKSTEP_TEST_SEEDS=50 runs more of them.
"""

import os
import random

import pytest
from databases import assert_same

SEEDS = range(1, 1 + int(os.environ.get("LOCKSTEP_TEST_SEEDS", 1)))
PAIRS = [("source", "pg_target"), ("source", "mysql_target"), ("mysql_source", "mysql_target"),
         ("mysql_source", "sqlite_target"), ("sqlite_source", "pg_target")]
NAMES = "abcde"  # few, so that they come back


class Application:
    def __init__(self, database, seed, rewrites=True):
        """Without `rewrites`, it makes no change after which a table must be loaded again."""
        self.database, self.random, self.rewrites = database, random.Random(seed), rewrites
        self.tables, self.serial = {}, 0
        for _ in range(3):
            self.create()

    def number(self):
        self.serial += 1
        return self.serial

    def pick(self):
        table = self.random.choice(sorted(self.tables))
        columns = self.tables[table]
        unused = [name for name in NAMES if name not in columns]
        return (table, self.random.choice(columns) if columns else None,
                self.random.choice(unused) if unused else None)

    def create(self):
        table, key = f"t{self.number()}", self.random.choice(["PRIMARY KEY"] * 3 + ["NOT NULL"])
        self.database.sql(f"CREATE TABLE {table} (id int {key}, a int, b int)")
        self.tables[table] = ["a", "b"]

    def drop(self, table):
        if self.tables.pop(table, None) is not None:
            self.database.sql(f"DROP TABLE {table}")
            self.create()

    def write(self):
        for _ in range(self.random.randint(1, 4)):
            table, column, _ = self.pick()
            names = ["id", *self.tables[table]]
            self.database.each(
                f"INSERT INTO {table} ({', '.join(names)}) "
                f"VALUES ({', '.join(str(self.number()) for _ in names)})",
                f"DELETE FROM {table} WHERE id % 17 = {self.random.randrange(17)}",
                *[f"UPDATE {table} SET {column} = {self.number()} WHERE id % 2 = 0"] * bool(column))

    def alter(self):
        table, column, unused = self.pick()
        columns, engine, n = self.tables[table], self.database.engine, self.number()
        change = self.random.choice(["add", "add", "drop", "rename", "type", "default", "index",
                                     "move", "swap", "create"])
        alter = f"ALTER TABLE {table}"
        if change == "add" and unused:
            self.database.sql(f"{alter} ADD {unused} int"
                              + self.random.choice(["", f" NOT NULL DEFAULT {n}"]))
            columns.append(unused)
        elif change == "drop" and column and engine != "sqlite":
            self.database.sql(f"{alter} DROP {column}")
            columns.remove(column)
        elif change == "rename" and column and unused:
            self.database.sql(f"{alter} RENAME COLUMN {column} TO {unused}")
            columns[columns.index(column)] = unused
        elif change == "type" and column and engine == "mysql":
            self.database.sql(f"{alter} MODIFY {column} bigint")
        elif change == "type" and column and engine == "postgres" and self.rewrites:
            self.database.sql(f"{alter} ALTER {column} TYPE int USING {column} + 1")
        elif change == "default" and column and engine != "sqlite":
            self.database.sql(f"{alter} ALTER {column} SET DEFAULT {n}")
        elif change == "index" and column:
            self.database.sql(f"CREATE INDEX i{n} ON {table} ({column})")
        elif change == "move":
            self.database.sql(f"{alter} RENAME TO t{n}")
            self.tables[f"t{n}"] = self.tables.pop(table)
        elif change == "swap" and self.rewrites:
            self.database.each(f"CREATE TABLE _{table}_new (id int PRIMARY KEY, c int)",
                               f"INSERT INTO _{table}_new SELECT id, {n} FROM {table}",
                               f"{alter} RENAME TO _{table}_old",
                               f"ALTER TABLE _{table}_new RENAME TO {table}",
                               f"DROP TABLE _{table}_old")
            self.tables[table] = ["c"]
        elif change == "create":
            self.create()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("from_, to", PAIRS)
def test_any_order_of_changes_and_kills(request, lockstep, from_, to, seed):
    source, target = map(request.getfixturevalue, (from_, to))
    application = Application(source, f"{from_} {to} {seed}")
    dice = application.random
    application.write()
    sync = lockstep.follow(source, target)
    for _ in range(6):
        event = dice.choice(["live", "live", "kill", "stopped", "reload"])
        if event == "stopped":
            sync.stop()
        for _ in range(dice.randint(1, 4)):
            application.alter()
            application.write()
        if event == "reload":
            lockstep("reload", "t*")
        if event == "kill":
            sync.kill()
        if event in ("stopped", "kill"):
            sync = lockstep.follow() if dice.random() < 0.5 else lockstep.start("sync")
            sync.until(lambda: "resuming" in sync.err)
        elif dice.random() < 0.5:
            lockstep.wait()
            assert_same(source, target)
    lockstep.wait()
    assert_same(source, target)
