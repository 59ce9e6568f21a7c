"""Sequences of changes that are easy to apply wrongly."""

import os
import random

import psycopg
import pytest

from databases import assert_same
from product import assert_mentions

TOASTED = """CREATE TABLE t (id int PRIMARY KEY, n int, body text);
             ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
             INSERT INTO t VALUES (1, 0, repeat('a', 9000)), (2, 0, repeat('b', 9000));"""
MAIL = """CREATE TABLE t (id int PRIMARY KEY, mail text UNIQUE);
          INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, NULL), (4, NULL);"""
PARTITIONED = """CREATE TABLE t (id int, v text, {key}) PARTITION BY RANGE (id);
                 CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
                 CREATE TABLE high (v text, id int NOT NULL, {key});
                 ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (99);
                 INSERT INTO t VALUES (1, 'a'), (2, 'b'), (11, 'c'), (12, 'd');"""
MOVES = ["UPDATE t SET id = 13 WHERE id = 1", "UPDATE t SET v = 'e' WHERE id = 11",
         "DELETE FROM t WHERE id = 12", "TRUNCATE low", "INSERT INTO t VALUES (3, 'f')"]


def one(condition):
    return f"ctid = (SELECT min(ctid) FROM t WHERE {condition})"


# What must not happen: the schema and its first rows, then the transactions to follow.
CASES = {
    "unchanged_toast_blanked": [TOASTED, "UPDATE t SET n = 1"],
    "unchanged_toast_blanked_under_full_identity": [
        TOASTED + "ALTER TABLE t REPLICA IDENTITY FULL", "UPDATE t SET n = 1",
        "UPDATE t SET id = 5 WHERE id = 1", "DELETE FROM t WHERE id = 2"],
    "toast_lost_in_folding": [
        TOASTED, "INSERT INTO t VALUES (3, 0, repeat('c', 9000))",
        "UPDATE t SET body = repeat('d', 9000) WHERE id = 1", "UPDATE t SET n = 1"],
    "toast_lost_in_a_key_change": [
        TOASTED, "UPDATE t SET id = 3 WHERE id = 2", "UPDATE t SET id = 2 WHERE id = 1",
        "INSERT INTO t VALUES (1, 0, 'new')", "UPDATE t SET n = 4"],
    "toasted_key_not_found": [
        """CREATE TABLE t (id text PRIMARY KEY, n int); ALTER TABLE t ALTER id SET STORAGE EXTERNAL;
           INSERT INTO t VALUES (repeat('k', 2300), 0), (repeat('l', 2300), 0)""",
        "UPDATE t SET n = 1", "DELETE FROM t WHERE id LIKE 'l%'"],
    "old_key_left_behind": [
        MAIL, "UPDATE t SET id = 9 WHERE id = 1", "INSERT INTO t VALUES (1, 'c')",
        "UPDATE t SET id = 8 WHERE id = 9", "DELETE FROM t WHERE id = 2",
        "UPDATE t SET id = 2 WHERE id = 8"],
    "unique_swap_stuck": [
        MAIL, "UPDATE t SET mail = 'tmp' WHERE id = 1", "UPDATE t SET mail = 'a' WHERE id = 2",
        "UPDATE t SET mail = 'b' WHERE id = 1"],
    "earlier_update_wins": [
        MAIL, *(f"UPDATE t SET mail = 'v{n}' WHERE id = 1" for n in range(5)),
        "DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (2, 'again'), (7, 'brief')",
        "DELETE FROM t WHERE id = 7"],
    "deferrable_unique_violated": [
        """CREATE TABLE t (id int PRIMARY KEY, place int UNIQUE DEFERRABLE);
           INSERT INTO t SELECT g, g FROM generate_series(1, 5) g""",
        "UPDATE t SET place = place + 1", "UPDATE t SET place = 8 - place"],
    "deferrable_key_taken_for_an_identity": [
        """CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v int);
           INSERT INTO t SELECT g, g / 2 FROM generate_series(1, 5) g""",
        "UPDATE t SET id = id + 1", "DELETE FROM t WHERE id = 3"],
    "nullable_unique_taken_for_an_identity": [
        "CREATE TABLE t (k int UNIQUE, v int); INSERT INTO t VALUES (1, 1), (NULL, 2), (NULL, 3)",
        "UPDATE t SET v = 4 WHERE v = 2", "DELETE FROM t WHERE v = 3"],
    "identity_index_ignored": [
        """CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL UNIQUE, v int);
           ALTER TABLE t REPLICA IDENTITY USING INDEX t_code_key;
           INSERT INTO t VALUES (1, 'a', 0), (2, 'b', 0), (3, 'c', 0)""",
        "UPDATE t SET id = 9 WHERE id = 1", "UPDATE t SET code = 'z' WHERE id = 2",
        "DELETE FROM t WHERE id = 3"],
    "identity_nothing_breaks_updates": [
        MAIL + "ALTER TABLE t REPLICA IDENTITY NOTHING", "UPDATE t SET mail = 'c' WHERE id = 1"],
    "composite_keys_run_together": [
        """CREATE TABLE t (v int, b text, a text, PRIMARY KEY (a, b));
           INSERT INTO t VALUES (0, 'c', 'ab'), (0, 'bc', 'a'), (0, 'c', 'AB'), (0, 'c', 'ab ')""",
        "UPDATE t SET v = 1 WHERE a = 'ab'", "UPDATE t SET v = 2 WHERE a = 'a'",
        "DELETE FROM t WHERE a = 'AB'"],
    "equal_keys_spelt_differently_confused": [
        "CREATE TABLE t (id numeric PRIMARY KEY, v int); INSERT INTO t VALUES (1.0, 0), (2, 0)",
        "UPDATE t SET id = 1.00 WHERE id = 1", "UPDATE t SET v = 1",
        "DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (2.0, 5)"],
    "both_twins_changed": [
        "CREATE TABLE t (a int, b text); INSERT INTO t SELECT 1, 'x' FROM generate_series(1, 4)",
        f"DELETE FROM t WHERE {one('true')}", f"UPDATE t SET a = 2 WHERE {one('true')}"],
    "null_matches_nothing": [
        "CREATE TABLE t (a int, b text); INSERT INTO t VALUES (1, NULL), (1, ''), (NULL, NULL)",
        "UPDATE t SET a = 2 WHERE a = 1 AND b IS NULL", "DELETE FROM t WHERE a IS NULL"],
    "wrong_near_twin_deleted": [
        """CREATE TABLE t (j json, p point, n numeric, i interval, b box);
           INSERT INTO t SELECT j::json, '(1,2)', n, i::interval, b::box
           FROM unnest(ARRAY['{}', '{ }']) j, unnest(ARRAY[1.0, 1.00]) n,
                unnest(ARRAY['1 day', '24:00']) i, unnest(ARRAY['0,0,1,2', '0,0,2,1']) b""",
        "DELETE FROM t WHERE ctid = '(0,16)'", "UPDATE t SET p = '(3,4)' WHERE ctid = '(0,11)'"],
    "identity_column_renumbered": [
        """CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY (START 50) PRIMARY KEY, v int,
                           ticket int GENERATED ALWAYS AS IDENTITY);
           INSERT INTO t (v) VALUES (1), (2), (3)""",
        "INSERT INTO t (v) VALUES (4)", "UPDATE t SET v = v + 10",
        "UPDATE t SET id = DEFAULT WHERE v = 11", "UPDATE t SET ticket = DEFAULT WHERE v = 12"],
    "generated_column_written": [
        """CREATE TABLE t (id int PRIMARY KEY, b int GENERATED ALWAYS AS (a * 2) STORED, a int);
           CREATE TABLE keyless (b int GENERATED ALWAYS AS (a * 2) STORED, a int);
           INSERT INTO t (id, a) VALUES (1, 1); INSERT INTO keyless (a) VALUES (1), (2)""",
        "INSERT INTO t (id, a) VALUES (2, 2)", "UPDATE t SET a = a + 5",
        "UPDATE keyless SET a = 7 WHERE a = 1", "DELETE FROM keyless WHERE a = 2"],
    "dropped_column_shifts_values": [
        """CREATE TABLE t (gone int, id int PRIMARY KEY, v text); INSERT INTO t VALUES (0, 1, 'a');
           ALTER TABLE t DROP gone, ADD later int DEFAULT 7""",
        "UPDATE t SET v = 'b'", "INSERT INTO t VALUES (2, 'c', 8)"],
    "row_lost_between_partitions": [PARTITIONED.format(key="PRIMARY KEY (id)"), *MOVES],
    "row_lost_between_keyless_partitions": [
        PARTITIONED.format(key="CONSTRAINT positive CHECK (id > 0)"), *MOVES],
    "parents_change_reaches_its_child": [
        """CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE kid (extra int) INHERITS (t);
           INSERT INTO t VALUES (1, 0), (2, 0); INSERT INTO kid VALUES (1, 0, 5), (2, 0, 6)""",
        "UPDATE ONLY t SET v = 1", "DELETE FROM ONLY t WHERE id = 2", "TRUNCATE ONLY t",
        "INSERT INTO t VALUES (3, 0)", "UPDATE t SET v = 2 WHERE id <> 1"],
    "truncate_out_of_order": [
        """CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE child (id int REFERENCES t);
           INSERT INTO t VALUES (DEFAULT), (DEFAULT); INSERT INTO child VALUES (1)""",
        "INSERT INTO t VALUES (DEFAULT)",
        "TRUNCATE t, child RESTART IDENTITY; INSERT INTO t VALUES (DEFAULT)",
        "INSERT INTO child VALUES (1)"],
    "rewrite_taken_for_a_schema_change": [
        MAIL, "VACUUM FULL t", "UPDATE t SET mail = 'c' WHERE id = 1", "CLUSTER t USING t_pkey",
        "ANALYZE t", "CREATE INDEX ON t (lower(mail))", "DELETE FROM t WHERE id = 2"],
    "undone_work_applied": [
        MAIL, """BEGIN; INSERT INTO t VALUES (5, 'kept'); SAVEPOINT a;
                 INSERT INTO t SELECT generate_series(10, 9000); ROLLBACK TO a; COMMIT""",
        "BEGIN; INSERT INTO t SELECT generate_series(10, 9000); ROLLBACK",
        "BEGIN; INSERT INTO t VALUES (6, 'undone'); PREPARE TRANSACTION 'a'",
        "BEGIN; INSERT INTO t VALUES (7, 'prepared'); PREPARE TRANSACTION 'b'",
        "ROLLBACK PREPARED 'a'", "COMMIT PREPARED 'b'"],
    "names_read_as_sql": [
        r'''CREATE SCHEMA "a b"; CREATE TABLE "a b"."Se""l'ect;*.\" ("order" int PRIMARY KEY,
                "%s $1 ?" text, "é""--" text, rowid int);
            CREATE TABLE t (rowid int, oid int, "Desc" text);
            INSERT INTO t VALUES (1, 1, 'a'), (1, 1, 'b');
            INSERT INTO "a b"."Se""l'ect;*.\" VALUES (1, $$');DROP TABLE t;--$$, '\', 1)''',
        r'''UPDATE "a b"."Se""l'ect;*.\" SET "é""--" = '"{,}\', "order" = 2''',
        """DELETE FROM t WHERE "Desc" = 'b'"""],
}


@pytest.mark.parametrize("case", CASES)
def test_backlog_is_applied_without(lockstep, source, target, case):
    schema, *transactions = CASES[case]
    source.sql(schema)
    lockstep.catch_up(source, target)
    assert_same(source, target)
    source.each(*transactions)
    lockstep.catch_up()
    assert_same(source, target)


def test_interleaved_transactions_are_not_applied_in_the_order_they_began(lockstep, items, target):
    lockstep.follow(items, target)
    with items.connect(autocommit=False) as first:
        with first.cursor().copy("COPY items (id) FROM STDIN") as rows:
            rows.write("".join(f"{n}\n" for n in range(10, 5000)))
        items.sql("UPDATE items SET name = 'committed first' WHERE id = 1")
        lockstep.wait()
        assert target.count("items") == 3
        first.execute("UPDATE items SET name = name || ', then this' WHERE id = 1")
    lockstep.wait()
    assert target.value("SELECT name FROM items WHERE id = 1") == "committed first, then this"
    assert_same(items, target)


def test_a_partitioned_table_can_be_read_through_its_parent(lockstep, source, target):
    source.sql(PARTITIONED.format(key="PRIMARY KEY (id)"))
    lockstep.catch_up(source, target, "--table", "t")
    source.each(*MOVES)
    lockstep.catch_up()
    assert target.sql("SELECT id, v FROM t ORDER BY id") == [(3, "f"), (11, "e"), (13, "a")]


def test_a_generated_column_is_not_dropped_in_silence(lockstep, source, sqlite_target):
    source.sql(CASES["generated_column_written"][0].replace(" b int", " doubled int"))
    assert_mentions(lockstep.catch_up(source, sqlite_target).text, "doubled")
    assert sqlite_target.columns("public.t") == ["id", "a"]


RANDOM_SCHEMA = """
    CREATE TABLE keyed (id int PRIMARY KEY, n int, body text);
    CREATE TABLE mail (id int PRIMARY KEY, n int UNIQUE, body text);
    CREATE TABLE whole (id int PRIMARY KEY, n int, body text);
    CREATE TABLE twins (id int, n int, body text);
    CREATE TABLE parts (id int PRIMARY KEY, n int, body text) PARTITION BY HASH (id);
    CREATE TABLE part0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE part1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    ALTER TABLE whole REPLICA IDENTITY FULL;"""
RANDOM_TABLES = "keyed", "mail", "whole", "twins", "parts"
RANDOM_STATEMENTS = {  # and how often
    "INSERT INTO {t} VALUES ({a}, {n}, {body})": 12,
    "INSERT INTO twins VALUES ({a}, {n}, {body}), ({a}, {n}, {body})": 1,
    "UPDATE {t} SET n = {n} WHERE id = {a}": 6,
    "UPDATE {t} SET body = {body} WHERE id BETWEEN {a} AND {a} + 2": 4,
    "UPDATE {t} SET id = {b} WHERE id = {a}": 6,
    "UPDATE {t} SET id = -1 WHERE id = {a}; UPDATE {t} SET id = {a} WHERE id = {b};"
    "UPDATE {t} SET id = {b} WHERE id = -1": 2,
    "UPDATE {t} SET n = -1 WHERE n = {a}; UPDATE {t} SET n = {a} WHERE n = {b};"
    "UPDATE {t} SET n = {b} WHERE n = -1": 2,
    "DELETE FROM {t} WHERE id = {a}": 4,
    "DELETE FROM twins WHERE ctid = (SELECT min(ctid) FROM twins WHERE id = {a})": 1,
    "UPDATE twins SET n = {n} WHERE ctid = (SELECT max(ctid) FROM twins WHERE id = {a})": 1,
    "TRUNCATE {t}": 0.3,
}


def run_random_transactions(source, chance, count):
    with source.connect() as session:
        for _ in range(count):
            session.execute("BEGIN")
            for statement in chance.choices(list(RANDOM_STATEMENTS), RANDOM_STATEMENTS.values(),
                                            k=chance.randint(1, 8)):
                try:
                    session.execute("SAVEPOINT s;" + statement.format(
                        t=chance.choice(RANDOM_TABLES), a=chance.randrange(12),
                        b=chance.randrange(12), n=chance.choice(["NULL", *range(12)]),
                        body=chance.choice(["NULL", "''", f"repeat('{chance.random()}', 200)"])))
                    undo = chance.random() < 0.1
                except psycopg.errors.UniqueViolation:
                    undo = True
                if undo:
                    session.execute("ROLLBACK TO s")
            session.execute("ROLLBACK" if chance.random() < 0.1 else "COMMIT")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("flags", [[], ["--ordered"]], ids=["batches", "ordered"])
def test_random_transactions_do_not_diverge(lockstep, source, target, flags, seed):
    chance = random.Random(f"{os.environ.get('LOCKSTEP_TEST_SEED', 1)} {seed}")
    source.each(RANDOM_SCHEMA, *(f"ALTER TABLE {table} ALTER body SET STORAGE EXTERNAL"
                                 for table in RANDOM_TABLES))
    # A long backlog nearly always has a batch that falls back to ordered replay; short ones do not.
    for count in 60, 5, 10, 20, 5, 10, 200:
        run_random_transactions(source, chance, count)
        lockstep.catch_up(source, target, *flags)
        assert_same(source, target)
