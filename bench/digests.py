"""Digests of whole databases, to check a copy by means that lockstep has no part in."""

import hashlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from rig import Database, Failure

COLUMNS = """SELECT relname, attname, atttypid = 'timestamp'::regtype
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND attnum > 0 ORDER BY attnum"""
INDEXES = "SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = 'public'"
QUICK_HASH = "hashtextextended(t::text, 0)"
MD5_HASH = "('x' || left(md5({}), 8))::bit(32)::int8"

# A column as the same text in both engines, by whether it is a timestamp. Padding is dropped.
POSTGRES_TEXT = {False: "{}::text", True: "to_char({}, 'YYYY-MM-DD HH24:MI:SS.US')"}
SQLITE_TEXT = {False: "rtrim({})",
               True: "substr({0} || iif(instr({0}, '.'), '', '.') || '000000', 1, 26)"}

Digests = dict[str, object]


def lines(database: Database, as_text: dict[bool, str]) -> dict[str, str]:
    """For each table, an expression that gives a row as one line."""
    tables: dict[str, list[str]] = {}
    for table, column, is_timestamp in database.sql(COLUMNS):
        text = as_text[is_timestamp].format(column)
        tables.setdefault(table, []).append(f"coalesce({text}, '~')")
    return {table: " || '|' || ".join(columns) for table, columns in tables.items()}


def sums(database: Database, hashes: dict[str, str]) -> Digests:
    with database.connect() as connection:
        return {table: connection.execute(
            f"SELECT count(*), coalesce(sum({expression}), 0) FROM {table} t").fetchone()
            for table, expression in hashes.items()}


def require_same(expected: Digests, found: Digests) -> None:
    for name in sorted(expected.keys() | found.keys()):
        if expected.get(name) != found.get(name):
            raise Failure(f"wrong result: {name} is {expected.get(name)} on the source"
                          f" and {found.get(name)} on the target")


def compare_postgres(source: Database, target: Database, row_hash: str = QUICK_HASH) -> None:
    """Compares the rows and the indexes, reading both sides at once."""
    def digests(database: Database) -> Digests:
        tables = dict.fromkeys(lines(database, POSTGRES_TEXT), row_hash)
        return {**sums(database, tables), **{name: text for name, text in database.sql(INDEXES)}}
    with ThreadPoolExecutor(2) as pool:
        require_same(*pool.map(digests, (source, target)))


def compare_sqlite(source: Database, path: Path) -> None:
    hashes = {table: MD5_HASH.format(line) for table, line in lines(source, POSTGRES_TEXT).items()}
    found: Digests = {}
    with ThreadPoolExecutor(1) as pool, closing(sqlite3.connect(path)) as connection:
        expected = pool.submit(sums, source, hashes)
        connection.create_function(
            "hash", 1, lambda line: int.from_bytes(hashlib.md5(line.encode()).digest()[:4], "big"))
        for table, line in lines(source, SQLITE_TEXT).items():
            try:
                found[table] = connection.execute(
                    f"SELECT count(*), coalesce(sum(hash({line})), 0) FROM {table}").fetchone()
            except sqlite3.Error as error:
                found[table] = error
    require_same(expected.result(), found)
