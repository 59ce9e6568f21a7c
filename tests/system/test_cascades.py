"""What foreign keys do on the source reaches every target, though a binlog may leave it out."""

import random

import pymysql
import pytest

from across import stored_rows
from databases import assert_same
from portable import SEED, insert
from product import assert_mentions

ALL = "ON DELETE CASCADE ON UPDATE CASCADE"
NULLS = "ON DELETE SET NULL ON UPDATE SET NULL"
REFUSALS = 1062, 1451, 1452, 1761, 1762  # a duplicate, or a missing parent

# A change of a region's key runs down three levels, and reaches `visits` by two ways.
SCHEMA = f"""
    CREATE TABLE regions (id int PRIMARY KEY, note text);
    CREATE TABLE towns (region int, id int, note text, PRIMARY KEY (region, id),
        FOREIGN KEY (region) REFERENCES regions (id) {ALL});
    CREATE TABLE shops (id int PRIMARY KEY, region int, town int, note text, UNIQUE (region, id),
        FOREIGN KEY (region, town) REFERENCES towns (region, id) {ALL});
    CREATE TABLE visits (region int, shop int, home int, note text,
        FOREIGN KEY (region, shop) REFERENCES shops (region, id) {ALL},
        FOREIGN KEY (home) REFERENCES regions (id) {NULLS});
    CREATE TABLE staff (id int PRIMARY KEY, shop int, boss int, mentor int, note text,
        FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE ON UPDATE SET NULL,
        FOREIGN KEY (boss) REFERENCES staff (id) ON DELETE CASCADE,
        FOREIGN KEY (mentor) REFERENCES staff (id) ON DELETE SET NULL)"""
# A minimal row image has only the primary key.
BY_PRIMARY_KEYS = SCHEMA.replace("(region, shop) REFERENCES shops (region, id)",
                                 "(shop) REFERENCES shops (id)")
FIRST_ROWS = {
    "regions": [(1,), (2,), (3,)],
    "towns": [(1, 1), (1, 2), (2, 1), (3, 1)],
    "shops": [(10, 1, 1), (11, 1, 2), (20, 2, 1), (30, 3, 1)],
    "visits": [(1, 10, 2), (1, 10, 2), (1, 11, 1), (2, 20, 1), (3, 30, 3), (3, 30, 2)],
    "staff": [(1, 20, None, None), (2, 10, 1, None), (3, 10, 2, None), (4, 10, None, 3),
              (5, 11, 4, 4), (6, 30, None, 1)],
}


def create(source, note=None, schema=SCHEMA):
    source.each(schema, *(insert(table, ((*row, note) for row in rows))
                          for table, rows in FIRST_ROWS.items()))


def contents(source, target):
    """The target's rows without their notes."""
    return {table: sorted((tuple(value and int(value) for value in row) for row in
                           stored_rows(target, table, source.columns(table)[:-1])), key=repr)
            for table in FIRST_ROWS}


def churn(source, choices, statements):
    """Seeded writes, a few to a transaction. The keys refuse many, which then change nothing."""
    def statement():
        region, other, town = (choices.randint(1, 5) for _ in range(3))
        shop, person, boss, mentor = (choices.randint(1, 30) for _ in range(4))
        return choices.choice([
            *2 * [f"INSERT INTO regions VALUES ({region}, 'new')",
                  f"INSERT INTO towns SELECT id, {town}, 'new' FROM regions",
                  f"""INSERT INTO shops SELECT {shop}, region, id, 'new' FROM towns
                      ORDER BY (region * {boss} + id) % 7, 2, 3 LIMIT 1""",
                  f"INSERT INTO visits SELECT region, id, {other}, 'new' FROM shops",
                  f"""INSERT INTO staff SELECT {person}, (SELECT max(id) FROM shops WHERE id <=
                      {shop}), max(id), min(id), 'new' FROM staff WHERE id >= {boss}"""],
            f"UPDATE regions SET id = {other} WHERE id = {region}",
            f"UPDATE towns SET region = {other} WHERE region = {region} AND id = {town}",
            f"UPDATE towns SET id = {other} WHERE id = {town}",
            f"UPDATE shops SET id = {shop} WHERE id >= {person} ORDER BY id LIMIT 1",
            f"UPDATE staff SET boss = {boss}, mentor = {mentor} WHERE id >= {person}",
            f"UPDATE {choices.choice(list(FIRST_ROWS))} SET note = '{shop}'",
            choices.choice([f"DELETE FROM regions WHERE id = {region}",
                            f"DELETE FROM towns WHERE id = {town}",
                            f"REPLACE INTO towns VALUES ({region}, {town}, 'again')",
                            f"DELETE FROM shops WHERE id % 10 = {shop % 10}",
                            f"DELETE FROM staff WHERE id % 10 = {person % 10}"])])
    with source.connect(autocommit=False) as session:
        for _ in range(statements):
            try:
                session.execute(statement())
            except pymysql.DatabaseError as error:
                assert error.args[0] in REFUSALS
            if choices.random() < 0.3:
                session.commit()
        session.commit()


def test_each_action_reaches_every_level(lockstep, silent_source, any_target):
    create(silent_source)
    lockstep.catch_up(silent_source, any_target)
    silent_source.each(
        "UPDATE regions SET id = 7 WHERE id = 1",
        "UPDATE shops SET id = 12 WHERE id = 11",
        # The new children go with their parent; the ones after them stay.
        "INSERT INTO towns VALUES (2, 5, NULL); INSERT INTO shops VALUES (25, 2, 5, NULL)",
        "DELETE FROM regions WHERE id = 2",
        "INSERT INTO regions VALUES (2, NULL); INSERT INTO towns VALUES (2, 1, NULL)",
        "SET foreign_key_checks = 0; DELETE FROM regions WHERE id = 3")
    lockstep.catch_up()
    assert contents(silent_source, any_target) == {
        "regions": [(2,), (7,)],
        "towns": [(2, 1), (3, 1), (7, 1), (7, 2)],
        "shops": [(10, 7, 1), (12, 7, 2), (30, 3, 1)],
        "visits": [(3, 30, 3), (3, 30, None), (7, 10, None), (7, 10, None), (7, 12, None)],
        "staff": [(4, 10, None, None), (5, None, 4, 4), (6, 30, None, None)]}
    assert_same(silent_source, any_target)


@pytest.mark.parametrize("image, flags", [("FULL", []), ("MINIMAL", []), ("FULL", ["--ordered"])],
                         ids=["batches", "minimal", "ordered"])
def test_cascades_among_other_changes(lockstep, mysql_source, any_target, image, flags):
    choices = random.Random(f"{SEED} {image} {flags} {any_target.engine}")
    create(mysql_source, schema=BY_PRIMARY_KEYS if image == "MINIMAL" else SCHEMA)
    lockstep.catch_up(mysql_source, any_target)
    mysql_source.admin.sql(f"SET GLOBAL binlog_row_image = {image}")
    for _ in range(3):
        churn(mysql_source, choices, 120)
        lockstep.catch_up(*flags)
        assert_same(mysql_source, any_target)


def test_a_minimal_image_that_hides_what_cascades_stops_the_pipeline(
        lockstep, mysql_source, sqlite_target):
    create(mysql_source)
    lockstep.catch_up(mysql_source, sqlite_target)
    mysql_source.admin.sql("SET binlog_row_image = MINIMAL; DELETE FROM shops WHERE id = 10")
    if not mysql_source.logs_cascades:
        assert_mentions(lockstep.fails("sync", "--until-caught-up"), "region", "shops", "FULL")
        assert sqlite_target.count("shops") == 4
    else:
        lockstep.catch_up()
        assert_same(mysql_source, sqlite_target)


def test_cascades_between_the_parts_of_a_killed_load(lockstep, silent_source, any_target):
    create(silent_source, note="x" * 20000)
    writes = ["UPDATE regions SET id = 7 WHERE id = 1", "DELETE FROM regions WHERE id = 2",
              "UPDATE regions SET id = 1 WHERE id = 3"]
    for finished, write in zip((1, 3, 4), writes):
        sync = lockstep.start("sync", silent_source, any_target, "--jobs", 1, "--max-rate", "300k")
        sync.until(lambda: finished <= sum(table["state"] in ("loaded", "streaming")
                                           for table in lockstep.tables().values()))
        sync.kill()
        silent_source.sql(write)
    lockstep.catch_up()
    assert_same(silent_source, any_target)


def test_cascades_in_a_sqlite_source_are_captured(lockstep, sqlite_source, mysql_target):
    create(sqlite_source)
    lockstep.catch_up(sqlite_source, mysql_target)
    sqlite_source.each("PRAGMA foreign_keys = ON", "UPDATE regions SET id = 7 WHERE id = 1",
                       "DELETE FROM regions WHERE id = 2")
    lockstep.catch_up()
    assert contents(sqlite_source, mysql_target)["shops"] == [(10, 7, 1), (11, 7, 2), (30, 3, 1)]
    assert_same(sqlite_source, mysql_target)
