"""--where: the load, the stream and verify choose the rows that the source's own WHERE does."""

import random
import time

from databases import assert_same
from portable import DIALECTS, SEED, Shop, insert, pairs
from product import assert_mentions
from workloads import let_grow

NUMBERS = "n", "m", "price", "ratio", "-3", "0", "2", "1.25", "length(word)", "NULL"
WORDS = "", "a", "ab", "abc", "b_c", "b%", "zz"
DAYS = "1999-12-31", "2024-02-28", "2024-02-29", "2024-03-01"
MOMENTS = [f"{day} {clock}" for day in DAYS for clock in ("00:00:00", "12:30:00.5")]


def where(**filters):
    return [word for table, text in filters.items() for word in ("--where", f"{table}: {text}")]


def ids(database, rest):
    return database.column(f"SELECT id FROM {rest} ORDER BY id")


def condition(chance, depth=3):
    """One that means the same on every engine. Quarters are exact as floats too."""
    pick = chance.choice

    def number():
        a, b = pick(NUMBERS[:-1]), pick(NUMBERS)
        return pick([a, a, f"{a} {pick('+-*')} {b}", f"abs({a})", "n % 3", f"coalesce(m, {a})"])

    def text():
        return pick(["word", "word", "trim(word)", "substr(word, 2, 1)", "coalesce(word, 'a')"])

    def test(subject, values):
        a, b, c = (pick(values) for _ in range(3))
        no = pick(["", "NOT "])
        return f"{subject} " + pick([
            f"{pick(['=', '<>', '!=', '<', '<=', '>', '>='])} {a}", f"{no}IN ({a}, {b}, {c})",
            f"{no}BETWEEN {a} AND {b}", f"{pick('<>')} {a}", f"IS {no}NULL"])

    if depth and chance.random() < 0.6:
        a, b, c = (condition(chance, depth - 1) for _ in range(3))
        return pick([f"{a} AND {b}", f"{a} OR {b}", f"NOT ({a})", f"({a} OR {b}) AND NOT ({c})"])
    return pick([
        test(number(), NUMBERS), test(number(), NUMBERS), test(text(), list(map(repr, WORDS))),
        test("born", list(map(repr, DAYS))), test("seen", list(map(repr, MOMENTS))), "flag",
        f"{text()} {pick(['', 'NOT '])}LIKE {pick(['a%', '%c', '_b%', '%', 'b!_%', 'b!%'])!r} "
        "ESCAPE '!'"])


def test_conditions_choose_what_the_source_itself_does(lockstep, any_source, sqlite_target):
    chance = random.Random(SEED)
    domains = (range(-4, 5), range(-2, 3), [n / 4 for n in range(-8, 9)], [0.25, -1.5, 2.0], WORDS,
               DAYS, MOMENTS, ["0", "1"])
    rows = [(n, *(chance.choice([None, *domain]) for domain in domains)) for n in range(60)]
    filters = {f"t{n}": condition(chance) for n in range(80)}
    dialect = DIALECTS[any_source.engine]
    columns = f"""id int, n int, m bigint, price decimal(6,2), ratio double precision,
        word varchar(9) {'COLLATE "C"' if any_source.engine == "postgres" else dialect["exact"]},
        born date, seen {dialect["moment"]}, flag boolean"""
    any_source.each(*(f"CREATE TABLE {name} ({columns}); {insert(name, rows)}" for name in filters))
    lockstep("copy", any_source, sqlite_target, *where(**filters))
    wanted = {text: ids(any_source, f"t0 WHERE {text}") for text in filters.values()}
    assert {text: ids(sqlite_target, name) for name, text in filters.items()} == wanted
    assert len({len(found) for found in wanted.values()}) > 20


@pairs("postgres-postgres", "mysql-sqlite", "sqlite-mysql")
def test_rows_cross_filters_under_writes_and_kills(lockstep, any_source, any_target):
    """`pages` has long values that updates leave alone; `ledger` and `tally` have no key."""
    filters = {"accounts": "balance >= 0", "ledger": "amount % 2 = 0", "pages": "page IN (0, 2)",
               "tally": "note IS NULL OR note = 'X'", "seats": "place < 5", "void": "false"}
    flags = any_source, any_target, *where(**filters), "--exclude-column", "seats.place"
    moments, shop = random.Random(SEED), Shop(any_source, accounts=20)
    any_source.each("CREATE TABLE void (id int)", "INSERT INTO void VALUES (1), (2)")
    with shop.writing():
        for attempt in range(4):
            sync = (lockstep.follow(*flags) if attempt == 2 else lockstep.start("sync", *flags))
            time.sleep(moments.uniform(0, 0.2))
            sync.kill()
        sync = lockstep.follow()
        let_grow(any_target, "ledger", 20)
    lockstep.wait()
    sync.stop()
    lockstep("verify")
    lockstep("teardown", "--yes")
    assert ids(any_target, "seats") == ids(any_source, "seats WHERE place < 5")
    assert any_target.columns(any_target.tables()[3]) == ["id"]
    any_source.each(*(f"DELETE FROM {name} WHERE ({text}) IS NOT TRUE"
                      for name, text in filters.items()))
    assert_same(any_source, any_target, *(name for name in any_source.tables()
                                          if not name.endswith("seats")))


def test_a_filter_lasts_through_renames_and_edits(lockstep, source, pg_target):
    pg_target.allow_replica_role()
    source.sql("""
        CREATE TABLE people (id int PRIMARY KEY, region text, name text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF people FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF people DEFAULT;
        CREATE TABLE visits (id int PRIMARY KEY, person int REFERENCES people);
        CREATE TABLE later (id int PRIMARY KEY, n int);
        INSERT INTO people VALUES (1, 'eu', 'a'), (2, 'us', 'b'), (11, 'eu', 'c'), (12, NULL, 'd');
        INSERT INTO visits VALUES (1, 2), (2, 2), (3, 2);
        INSERT INTO later VALUES (1, 1), (2, 2)""")
    footprint = source.footprint()
    flags = (source, pg_target, *where(people="region = 'eu'", visits="id <> 2"),
             "--exclude-column", "people.region", "--exclude-table", "later")
    plan = lockstep("check", *flags).text
    assert_mentions(plan, "ONLY (public.)?low REPLICA IDENTITY FULL")
    assert "visits REPLICA" not in plan
    assert_mentions(lockstep.catch_up(*flags).text, "visits_person_fkey")
    assert pg_target.sql("SELECT 1 FROM pg_constraint WHERE contype = 'f'") == []
    file = lockstep.home / "dirprm/extract.prm"
    file.write_text("-- by hand\n" + file.read_text())

    source.each("INSERT INTO people VALUES (3, 'us', 'top secret'), (4, 'eu', 'plain to see')",
                "UPDATE people SET region = 'eu' WHERE id = 2",
                "ALTER TABLE people RENAME region TO zone",
                "UPDATE people SET zone = 'elsewhere' WHERE id = 1",
                "UPDATE people SET id = 5 WHERE id = 11",
                "TRUNCATE visits; INSERT INTO visits VALUES (2, 1), (7, 1)",
                "UPDATE visits SET id = 8 WHERE id = 2")
    sync = lockstep.follow(*flags)
    assert (ids(pg_target, "people"), ids(pg_target, "visits")) == ([2, 4, 5], [7, 8])
    assert pg_target.columns("public.low") == ["id", "name"]
    trail = b"".join(path.read_bytes() for path in (lockstep.home / "dirdat").iterdir())
    assert b"plain to see" in trail and b"top secret" not in trail and b"elsewhere" not in trail

    assert_mentions(lockstep.fails("add-table", "later", *where(later="m = 1")), "no column m")
    lockstep("add-table", "later", *where(later="n = 1"))
    source.sql("UPDATE later SET n = 3 - n")
    lockstep.wait()
    assert ids(pg_target, "later") == [2]
    pg_target.sql("UPDATE later SET id = 1, n = 2")
    lockstep("verify", "--repair")
    assert ids(pg_target, "later") == [2]
    lockstep("verify", *where(later="n = 2"), status=2)

    source.each("ALTER TABLE later REPLICA IDENTITY DEFAULT; UPDATE later SET n = 1")
    assert_mentions(sync.finish(1).text, "only part of the row", "lockstep reload")
    lockstep("reload", "later")
    lockstep.catch_up()
    assert ids(pg_target, "later") == [1, 2]

    assert_mentions(lockstep.fails("sync", *where(people="zone = 'us'")), "another selection")
    source.sql("ALTER TABLE later DROP n")
    assert_mentions(lockstep.fails("sync"), "filter of table public.later", "no column n",
                    "ROWFILTER")
    file.write_text(file.read_text().replace("n = 1", "id = 1").replace("id <> 2", "id <> 7"))
    lockstep.catch_up()
    assert (ids(pg_target, "later"), ids(pg_target, "visits")) == ([1], [8])
    assert file.read_text().startswith("-- by hand\n")
    lockstep("teardown", "--yes")
    assert source.footprint() == footprint


def test_mysql_refuses_or_stops_where_its_log_hides_a_crossing(
        lockstep, silent_source, mysql_target):
    source, target = silent_source, mysql_target
    source.each("""
        CREATE TABLE shops (id int PRIMARY KEY, grade int);
        CREATE TABLE orders (id int PRIMARY KEY, shop int, agent int,
            FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE ON UPDATE CASCADE,
            FOREIGN KEY (agent) REFERENCES shops (id) ON DELETE SET NULL);
        CREATE TABLE parts (id int PRIMARY KEY, of_order int,
            FOREIGN KEY (of_order) REFERENCES orders (id) ON DELETE CASCADE);
        INSERT INTO shops VALUES (1, 0), (2, 0), (3, 1), (11, 1);
        INSERT INTO orders VALUES (1, 1, NULL), (2, 2, 1), (3, 11, 1), (4, 3, NULL)""")
    source.admin.sql("SET GLOBAL binlog_row_image = MINIMAL")
    assert_mentions(
        lockstep.fails("check", source, target, *where(orders="agent = 1 AND shop = 1"),
                       "--exclude-column", "orders.shop"),
        "across its filter by changing agent", "excluded column shop", "through table orders to",
        "binlog_row_image is MINIMAL")
    source.admin.sql("SET GLOBAL binlog_row_image = FULL")

    lockstep.catch_up(source, target, "--exclude-table", "parts", "--exclude-column", "shops.grade",
                      *where(orders="shop < 10", shops="grade > 0"))
    assert "REFERENCES" not in target.sql("SHOW CREATE TABLE orders")[0][1]
    source.each("DELETE FROM shops WHERE id = 1", "UPDATE shops SET id = 5 WHERE id = 2")
    lockstep.catch_up()
    assert target.sql("SELECT id, shop, agent FROM orders") == [(2, 5, None), (4, 3, None)]

    source.each("UPDATE shops SET grade = 1 WHERE id = 5",
                "ALTER TABLE shops CHANGE grade `its rank` int, ADD note text FIRST",
                "UPDATE shops SET `its rank` = 0 WHERE id = 3")
    assert "loaded again" not in lockstep.catch_up().text
    assert ids(target, "shops") == [5, 11] and set(target.columns("shops")) == {"id", "note"}

    for statements, message in (
            (["UPDATE shops SET id = 6 WHERE id = 11"], "across its filter"),
            (["SET binlog_row_image = MINIMAL", "UPDATE orders SET shop = 5 WHERE id = 4"],
             "only part of the row")):
        source.admin.each(*statements)
        assert_mentions(lockstep.fails("sync"), message, "lockstep reload 'orders'")
        lockstep("reload", "orders")
        lockstep.catch_up()
        assert ids(target, "orders") == [2, 3, 4]


def test_bad_filters_and_undecidable_rows_change_nothing(lockstep, sqlite_source, sqlite_target):
    sqlite_source.each("CREATE TABLE t (id INTEGER PRIMARY KEY, n int, link text)",
                       "CREATE TABLE u (id int PRIMARY KEY REFERENCES t)",
                       "INSERT INTO t VALUES (1, 1, 'http://a'), (2, 'many', 'b')")
    for flags, status, message in (
            (["--where", "link = '12:00'"], 2, "the table is missing"),
            (where(t="n > now()"), 2, r"character 5 \(now\(\)\)"),
            (where(tt="n = 1"), 1, "matches no table"),
            ([*where(u="id = 1"), "--table", "t"], 1, "matches no selected table"),
            (["--where", "*: n = 1"], 1, "u has no column n"),
            (where(t="link > 1"), 1, "an integer.*text")):
        assert_mentions(lockstep("sync", sqlite_source, sqlite_target, *flags, status=status).text,
                        message)
    assert sqlite_target.all_tables() == sqlite_source.own_tables() == []
    assert "REFERENCES" not in lockstep("ddl", sqlite_source, "--dialect", "sqlite",
                                        *where(t="n = 1")).out
    assert_mentions(lockstep.fails("copy", sqlite_source, sqlite_target, *where(t="n = 1")),
                    r"row \(id = 2\).*not of its column's type")
    flags = sqlite_source, sqlite_target, *where(t="link LIKE 'http://%'")
    lockstep("copy", *flags, "--if-exists", "replace")
    assert ids(sqlite_target, "t") == [1]
    lockstep("verify", *flags)
    sqlite_target.each("INSERT INTO t VALUES (2, 'many', 'b')")
    assert [table["extra"] for table in
            lockstep("verify", *flags, "--json", status=3).json["tables"]] == [1, 0]


def test_a_filter_on_sqlite_follows_its_column(lockstep, sqlite_source, sqlite_target):
    sqlite_source.each("CREATE TABLE t (id INTEGER PRIMARY KEY, n int, word text)",
                       "INSERT INTO t VALUES (1, 1, 'a'), (2, 0, 'b'), (3, 1, 'c')")
    lockstep.catch_up(sqlite_source, sqlite_target, *where(t="n = 1"), "--exclude-column", "t.n")
    sqlite_source.each("UPDATE t SET n = 1 WHERE id = 2", "ALTER TABLE t RENAME n TO m",
                       "REPLACE INTO t VALUES (1, 0, 'a')")
    lockstep.catch_up()
    assert sqlite_target.sql("SELECT * FROM t") == [(2, "b"), (3, "c")]
    sqlite_source.each("ALTER TABLE t ADD n int DEFAULT 1", "UPDATE t SET m = 1 - m")
    lockstep.catch_up()
    assert sqlite_target.sql("SELECT * FROM t") == [(1, "a")]
