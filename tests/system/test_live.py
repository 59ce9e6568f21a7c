"""Whole databases, under constant writes."""

import pytest

from databases import PostgresDatabase, assert_same
from product import wait_until
from workloads import BALANCES, auditing, let_grow, writing

VIDEO_STORE = r"""
\set customer random(1, 599)
\set film random(1, 1000)
BEGIN;
INSERT INTO rental (rental_date, inventory_id, customer_id, staff_id)
    VALUES (clock_timestamp(), :film, :customer, 1);
INSERT INTO payment (customer_id, staff_id, rental_id, amount, payment_date)
    VALUES (:customer, 1, currval('rental_rental_id_seq'), :film / 100.0,
            timestamp '2006-12-01' + :customer % 250 * interval '1 day');
UPDATE film SET description = 'Seen by ' || :customer, rating = 'NC-17',
    special_features = ARRAY['Trailers', 'a "b", c'] WHERE film_id = :film;
UPDATE actor SET actor_id = actor_id + 200 WHERE actor_id % 200 = :film;
UPDATE payment_p2007_02 SET amount = amount + 1 WHERE customer_id % 50 = :film % 50;
DELETE FROM payment WHERE customer_id = :film AND amount < 2;
COMMIT;
"""


def sakila_arrives(lockstep, sakila, target):
    with writing(sakila, VIDEO_STORE):
        let_grow(sakila, "rental", 5)
        lockstep.follow(sakila, target, "--jobs", 3, "--chunk-size", "256k")
        let_grow(target, "rental", 150)
    lockstep.wait()
    assert_same(sakila, target)
    assert target.count("film") == 1000
    assert lockstep("verify", "--json").json["equal"] is True


def test_sakila_under_writes_loses_no_change(lockstep, sakila, target):
    sakila_arrives(lockstep, sakila, target)


def test_sakilas_triggers_rules_and_cascades_do_not_run_twice(lockstep, sakila, pg_target):
    pg_target.allow_replica_role()
    sakila_arrives(lockstep, sakila, pg_target)
    for objects in "pg_trigger WHERE NOT tgisinternal", "pg_constraint WHERE contype = 'f'":
        assert pg_target.count(objects) == sakila.count(objects) > 0


@pytest.mark.parametrize("flags", [[], ["--ordered"]], ids=["batches", "ordered"])
def test_a_reader_never_sees_half_a_transfer(lockstep, bank, target, flags):
    with writing(bank):
        sync = lockstep.start("sync", bank, target, "--jobs", 3, "--chunk-size", "2M", *flags)
        sync.until(lambda: lockstep.status().get("state") == "streaming")
        with auditing(target):
            let_grow(target, "pgbench_history", 200)
    lockstep.wait()
    assert_same(bank, target)


def test_copy_under_writes_takes_all_tables_at_one_moment(lockstep, bank, target):
    with writing(bank):
        let_grow(bank, "pgbench_history", 20)
        lockstep("copy", bank, target, "--jobs", 3, "--chunk-size", "1M")
    assert len(set(target.sql(BALANCES)[0])) == 1
    assert target.count("pgbench_accounts") == 100000
    assert target.count("pgbench_history") >= 20


def test_a_target_in_the_sources_cluster_does_not_block_the_cut(lockstep, bank):
    target = PostgresDatabase.create(bank.cluster, "neighbour")
    with writing(bank):
        lockstep.follow(bank, target)
        let_grow(target, "pgbench_history", 50)
    lockstep.wait()
    assert_same(bank, target)


def test_a_target_used_as_a_source_does_not_pass_on_locksteps_tables(
        lockstep, items, pg_target, sqlite_target):
    lockstep.follow(items, pg_target)
    lockstep.follow(pg_target, sqlite_target, env={"LOCKSTEP_HOME": "second"})
    items.sql("UPDATE items SET name = 'passed on' WHERE id = 2")
    wait_until(lambda: sqlite_target.value("SELECT name FROM items WHERE id = 2") == "passed on")
    assert pg_target.column("SELECT tablename FROM pg_publication_tables") == ["items"]
    second = lockstep("status", "--json", "--home", "second").json
    assert [table["name"] for table in second["tables"]] == ["public.items"]
