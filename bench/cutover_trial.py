"""The time from starting `cutover` until the application may move, at two sizes of one schema."""

import time

from contenders import Sync
from rig import TIMEOUT, Failure, Rig
from trials import Outcome

LARGE, SMALL = "lockstep cutover", "lockstep cutover, 1% of the rows"
SCHEMA = """
    CREATE TABLE customers (id serial PRIMARY KEY, name text);
    CREATE TABLE orders (id bigserial PRIMARY KEY, customer int, total int);
    INSERT INTO customers (name) SELECT md5(g::text) FROM generate_series(0, {rows} / 10) g;
    INSERT INTO orders (customer, total)
        SELECT 1 + g / 10, g % 100 FROM generate_series(1, {rows}) g;
    ALTER TABLE orders ADD FOREIGN KEY (customer) REFERENCES customers;
    CREATE MATERIALIZED VIEW totals AS SELECT customer, sum(total) FROM orders GROUP BY 1"""
# This role cannot bypass triggers, so the foreign key is left to the cutover.
ROLE = "DO $$ BEGIN CREATE ROLE mover LOGIN; EXCEPTION WHEN duplicate_object THEN END $$"


def cut_over(rig: Rig, names: list[str]) -> Outcome:
    outcome = {}
    for name in names:
        with rig.trial():
            rows = rig.scaled(5_000_000 if name == LARGE else 50_000)
            source = rig.database(rig.source)
            source.sql(SCHEMA.format(rows=rows))
            sync = Sync(rig, name, source)
            sync.target.sql(ROLE, f"ALTER DATABASE {sync.target.name} OWNER TO mover",
                            "GRANT CREATE ON SCHEMA public TO mover")
            sync.url += "?user=mover"
            sync.set_up()
            with rig.spawn(sync.lockstep("sync")):
                rig.run(sync.lockstep("wait"))
                with rig.timed(name) as figures, rig.metered(
                        name, sync.lockstep("cutover", "--quiet-for", "0"), figures) as process:
                    start = time.monotonic()
                    any("may move" in line for line in process.stdout or ())
                    figures["pause"] = time.monotonic() - start
                    process.communicate(timeout=TIMEOUT)
            sync.check()
            if sync.target.sql("""SELECT nextval('orders_id_seq'), (SELECT count(*) FROM totals),
                    (SELECT convalidated FROM pg_constraint WHERE contype = 'f')"""
                               ) != [(rows + 1, rows // 10 + 1, True)]:
                raise Failure("the target lacks its sequence, its view's rows or its foreign key")
            outcome[name] = figures
    return outcome
