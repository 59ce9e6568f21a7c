"""Tables of awkward shapes, and their backlogs, in SQL that PostgreSQL and MariaDB both take."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Shape:
    """A table `t`. In `columns`, each value is an expression of the row's number `{0}`.

    A transaction's statements have its number `i`, a row's number `a` that no other transaction
    has, and `ROW`, the values of a new row.
    """

    title: str
    columns: dict[str, tuple[str, str]]
    constraints: str
    statements: list[str]
    rows: int = 500_000
    transactions: int = 100_000
    indexes: list[str] = field(default_factory=list)
    peers: bool = True  # False where they would scan the table for each of its rows.

    def values(self, number: str) -> str:
        return ", ".join(value.format(number) for _, value in self.columns.values())


HASH = "md5(concat({0}))"
NUMBER, TEXT = ("integer", "{0}"), ("varchar(100)", f"repeat({HASH}, 3)")
REST = {"k": NUMBER, "c": TEXT}
UUID = f"CAST(concat(left({HASH}, 12), '40008000', right({HASH}, 12)) AS uuid)"
EMAIL = f"concat({HASH}, '@example.org')"


def keyed(title: str, **key: tuple[str, str]) -> Shape:
    """Each transaction updates a row, deletes another and inserts a third."""
    def match(number: str) -> str:
        return " AND ".join(f"{name} = {value.format(number)}" for name, (_, value) in key.items())
    return Shape(title, {**key, **REST}, f"PRIMARY KEY ({', '.join(key)})",
                 [f"UPDATE t SET k = k + 1 WHERE {match('a')}",
                  f"DELETE FROM t WHERE {match('i')}", "INSERT INTO t VALUES (ROW)"])


SHAPES = {
    "text": keyed("text keys", id=("varchar(80)", f"concat('customers/europe/', {HASH})")),
    "uuid": keyed("UUID keys", id=("uuid", UUID)),
    "composite": keyed("composite keys", tenant=("integer", "{0} % 3"),
                       kind=("varchar(20)", "concat('kind ', {0} % 7)"), id=NUMBER),
    "keyless": Shape(
        "a keyless table", {"id": NUMBER, **REST}, "CHECK (id > 0)",
        ["UPDATE t SET k = k + 1 WHERE id = a"], 100_000, 2_000, ["id"]),
    "keyless-bulk": Shape(
        "a keyless table with no index, updated whole", {"id": NUMBER, **REST}, "CHECK (id > 0)",
        ["UPDATE t SET k = k + 1"], transactions=1, peers=False),
    "unique": Shape(
        "three unique indexes",
        {"id": NUMBER, "email": ("varchar(80)", EMAIL), "code": NUMBER, **REST},
        "PRIMARY KEY (id), UNIQUE (email), UNIQUE (code)",
        [f"UPDATE t SET email = {EMAIL.format('-i')} WHERE id = a",
         "UPDATE t SET k = k + 1 WHERE id = i", "INSERT INTO t VALUES (ROW)"]),
    "swaps": Shape(
        "unique values that move between rows", {"id": NUMBER, "place": NUMBER, **REST},
        "PRIMARY KEY (id), UNIQUE (place)",
        ["UPDATE t SET k = k + 1 WHERE id = a", "INSERT INTO t VALUES (ROW)",
         "IF i % 100 = 0 THEN UPDATE t SET place = 0 WHERE id = i;"
         " UPDATE t SET place = i WHERE id = i + 1; UPDATE t SET place = i + 1 WHERE id = i;"
         " END IF"]),
    "hot": Shape("one hot row", {"id": NUMBER, **REST}, "PRIMARY KEY (id)",
                 ["UPDATE t SET k = k + 1 WHERE id = 1"], 1_000, 200_000),
    "wide": Shape(
        "500 columns",
        {"id": NUMBER, **{f"c{n}": ("integer", f"{{0}} + {n}") if n % 5 else
                          ("varchar(12)", f"concat('v', {{0}} + {n})") for n in range(1, 500)}},
        "PRIMARY KEY (id)", ["UPDATE t SET c1 = i, c499 = i WHERE id = a"], 40_000, 20_000),
    "large": Shape(
        "values of 50 MB",
        {"id": NUMBER, "k": NUMBER, "c": ("LARGE", f"repeat({HASH}, 1562500)")}, "PRIMARY KEY (id)",
        ["UPDATE t SET k = k + 1 WHERE id = a", "INSERT INTO t VALUES (ROW)"], 6, 6),
}
