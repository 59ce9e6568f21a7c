"""The Sakila and Chinook sample databases, moved between engines."""

import re

from across import stored_rows
from databases import assert_same
from mysql_databases import backquote


def test_sakila_goes_to_mysql_and_back(lockstep, sakila, mysql_target, pg_target):
    lockstep("copy", sakila, mysql_target)
    lockstep("copy", mysql_target, pg_target)
    assert pg_target.tables() == sakila.tables()
    assert (pg_target.count("rental"), pg_target.count("film")) == (16044, 1000)
    assert_same(sakila, mysql_target)
    assert_same(mysql_target, pg_target)
    for pair in (sakila, mysql_target), (mysql_target, pg_target):
        assert lockstep("verify", *pair, "--json").json["equal"]
    assert pg_target.value("""INSERT INTO actor (first_name, last_name) VALUES ('A', 'B')
                              RETURNING actor_id""") == 201


def test_chinook_goes_from_sqlite_through_mysql_to_postgres(
        lockstep, sample_data, sqlite_source, mysql_target, pg_target):
    script = (sample_data / "chinook/Chinook_Sqlite.sql").read_text("utf-8-sig")
    sqlite_source.each("PRAGMA synchronous = OFF", script)
    lockstep("copy", sqlite_source, mysql_target)
    lockstep("copy", mysql_target, pg_target)
    assert len(pg_target.tables()) == 11 and pg_target.count('"Track"') == 3503
    assert str(pg_target.value('SELECT sum("Total") FROM "Invoice"')) == "2328.60"
    assert pg_target.count("pg_constraint WHERE contype = 'f'") == 11
    for target in mysql_target, pg_target:
        assert_same(sqlite_source, target)
        assert lockstep("verify", sqlite_source, target, "--json").json["equal"]


def fill_mysql_sakila(database, rows_from, script):
    """The MySQL edition's schema, with the rows of the PostgreSQL edition."""
    script = re.sub(r"(?m)^(DROP SCHEMA|CREATE SCHEMA|USE) .*|\bsakila\.", "", script)
    database.admin.script(script)
    with database.connect(autocommit=False) as session:
        session.execute("SET foreign_key_checks = 0")
        for table in set(database.tables()) - {"film_text"}:  # Triggers fill that one.
            names = [name for name in database.columns(table) if name != "special_features"
                     and name in rows_from.columns(f"public.{table}")]
            session.cursor().executemany(
                f"INSERT INTO {table} ({', '.join(map(backquote, names))}) "
                f"VALUES ({', '.join(['%s'] * len(names))})", stored_rows(rows_from, table, names))
        session.commit()


def test_mysql_sakila_is_followed_under_writes_that_cascade(
        lockstep, sakila, sample_data, mysql_source, pg_target):
    fill_mysql_sakila(mysql_source, sakila,
                      (sample_data / "sakila/mysql-sakila-schema.sql").read_text())
    lockstep.follow(mysql_source, pg_target)
    mysql_source.each(
        "UPDATE film SET film_id = film_id + 2000, title = lower(title) WHERE film_id <= 20",
        "UPDATE film SET special_features = 'Trailers,Deleted Scenes' WHERE rating = 'PG-13'",
        "UPDATE language SET language_id = 50 WHERE language_id = 1",
        "UPDATE customer SET customer_id = customer_id + 1000 WHERE customer_id % 50 = 0",
        "UPDATE store SET store_id = 9 WHERE store_id = 2",
        "DELETE FROM rental WHERE rental_id BETWEEN 1000 AND 1099",
        "UPDATE rental SET rental_id = rental_id + 20000 WHERE rental_id < 100")
    lockstep.wait()
    assert pg_target.count("film WHERE language_id = 50") == 1000
    assert pg_target.count("inventory WHERE store_id = 9") == 2311
    assert pg_target.count("payment WHERE rental_id IS NULL") == 100
    assert_same(mysql_source, pg_target)
    assert lockstep("verify", "--json").json["equal"]
