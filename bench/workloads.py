"""The source databases, and the backlogs that are written to them."""

from collections.abc import Callable
from functools import cache

from rig import Database, Rig, log

Workload = Callable[[Rig, Database], None]

ACCOUNTS_PER_BRANCH = 100_000
SYSBENCH_TABLES = range(1, 5)
TRANSACTIONS = 200_000


def branches(rig: Rig) -> int:
    return rig.scaled(30)


def accounts(rig: Rig) -> int:
    return branches(rig) * ACCOUNTS_PER_BRANCH


def sysbench_rows(rig: Rig) -> int:
    return rig.scaled(500_000)


def pick(count: int) -> str:
    return f"1 + floor(random() * {count})::int"


def digits(groups: int) -> str:
    """sysbench's text: groups of eleven random digits."""
    return "concat_ws('-'" + ", (1e10 + random() * 8.9e10)::int8" * groups + ")"


def pgbench(rig: Rig, database: Database) -> None:
    """3M accounts."""
    rig.run(["pgbench", "--initialize", "--quiet", "--init-steps=dtgp",
             f"--scale={branches(rig)}", database.url])


def sysbench(rig: Rig, database: Database) -> None:
    """2M rows in sysbench's four tables, made in the server since that is quicker."""
    rows = sysbench_rows(rig)
    database.in_parallel([f"""
        CREATE TABLE sbtest{n} (id serial, k integer NOT NULL DEFAULT 0,
            c char(120) NOT NULL DEFAULT '', pad char(60) NOT NULL DEFAULT '');
        INSERT INTO sbtest{n}
            SELECT id, {pick(rows)}, {digits(10)}, {digits(5)} FROM generate_series(1, {rows}) id;
        SELECT setval('sbtest{n}_id_seq', {rows});
        ALTER TABLE sbtest{n} ADD PRIMARY KEY (id);
        CREATE INDEX k_{n} ON sbtest{n} (k)""" for n in SYSBENCH_TABLES])


def mixed(rig: Rig, database: Database) -> None:
    """5M rows."""
    pgbench(rig, database)
    sysbench(rig, database)


def small_tables(rig: Rig, database: Database) -> None:
    database.sql(*(f"""
        CREATE TABLE small{n} (id integer PRIMARY KEY, name text, amount numeric, at timestamptz);
        INSERT INTO small{n} SELECT id, md5(id::text), id * 1.25, now()
            FROM generate_series(1, 100) id""" for n in range(rig.scaled(2000))))


def pings(rig: Rig, database: Database) -> None:
    database.sql(f"""
        CREATE TABLE pings (id serial PRIMARY KEY, sent float8);
        CREATE TABLE counters (id integer PRIMARY KEY, hits integer);
        INSERT INTO counters SELECT generate_series(1, {ACCOUNTS_PER_BRANCH}), 0""")


@cache
def template(rig: Rig, workload: Workload) -> Database:
    database = Database(rig.source, f"template_{workload.__name__}")
    Database(rig.source).sql(f"CREATE DATABASE {database.name}")
    workload(rig, database)
    [(size,)] = database.sql("VACUUM (FREEZE, ANALYZE)",
                             "SELECT pg_size_pretty(pg_database_size(current_database()))")
    log(f"built the {workload.__name__} database, {size}")
    return database


def fresh_source(rig: Rig, workload: Workload) -> Database:
    source = rig.database(rig.source, template(rig, workload).name)
    source.warm()
    return source


def loop(times: int, body: str) -> str:
    return f"DO $$ DECLARE a int; t int; b int; d int; BEGIN FOR i IN 1..{times} LOOP {body}" \
           " END LOOP; END $$"


def tpcb(rig: Rig, database: Database) -> None:
    each = rig.scaled(TRANSACTIONS // 2)
    if not rig.options.fast:
        rig.run(["pgbench", "--no-vacuum", "--protocol=prepared", "--client=2", "--jobs=2",
                 f"--transactions={each}", database.url])
        return
    database.in_parallel(2 * [loop(each, f"""
        a := {pick(accounts(rig))}; b := {pick(branches(rig))}; t := {pick(branches(rig) * 10)};
        d := {pick(10001)} - 5001;
        UPDATE pgbench_accounts SET abalance = abalance + d WHERE aid = a;
        UPDATE pgbench_tellers SET tbalance = tbalance + d WHERE tid = t;
        UPDATE pgbench_branches SET bbalance = bbalance + d WHERE bid = b;
        INSERT INTO pgbench_history VALUES (t, b, a, d, now());
        COMMIT;""")])


def write_only(rig: Rig, database: Database) -> None:
    rows = sysbench_rows(rig)
    if not rig.options.fast:
        rig.run(["sysbench", "oltp_write_only", "run", "--db-driver=pgsql", "--pgsql-user=postgres",
                 "--pgsql-host=127.0.0.1", f"--pgsql-port={database.server.port}",
                 f"--pgsql-db={database.name}", f"--tables={len(SYSBENCH_TABLES)}",
                 f"--table-size={rows}", "--rand-type=uniform", "--threads=2", "--time=0",
                 f"--events={rig.scaled(TRANSACTIONS)}"])
        return
    # The two sessions share no table, so they cannot deadlock.
    database.in_parallel([loop(rig.scaled(TRANSACTIONS // 4), "".join(f"""
        a := {pick(rows)}; b := {pick(rows)}; d := {pick(rows)};
        UPDATE sbtest{one} SET k = k + 1 WHERE id = a;
        UPDATE sbtest{other} SET c = {digits(10)} WHERE id = b;
        DELETE FROM sbtest{one} WHERE id = d;
        INSERT INTO sbtest{one} VALUES (d, {pick(rows)}, {digits(10)}, {digits(5)});
        COMMIT;""" for one, other in (pair, pair[::-1]))) for pair in ((1, 2), (3, 4))])


def bulk_changes(rig: Rig, inserts: int, updates: int, deletes: int) -> list[str]:
    last = accounts(rig)
    return [f"INSERT INTO pgbench_accounts SELECT {last} + n, 1, n, ''"
            f" FROM generate_series(1, {rig.scaled(inserts)}) n",
            f"UPDATE pgbench_accounts SET abalance = aid WHERE aid <= {rig.scaled(updates)}",
            f"DELETE FROM pgbench_accounts WHERE aid > {last - rig.scaled(deletes)}"
            f" AND aid <= {last}"]


def three_transactions(rig: Rig, database: Database) -> None:
    database.sql(*bulk_changes(rig, 500_000, 1_000_000, 500_000))


def one_transaction(rig: Rig, database: Database) -> None:
    database.sql("BEGIN", *bulk_changes(rig, 5_000_000, 3_000_000, 2_000_000), "COMMIT")
