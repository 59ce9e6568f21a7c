"""The ODBC driver, on the ODBC drivers of PostgreSQL, MariaDB and SQLite."""

import copy
import random
import time

import pytest

import test_types
from databases import SqliteDatabase, assert_same
from portable import SEED, Shop, auditing, pairs
from product import assert_mentions
from test_pairs import Matrix
from workloads import let_grow

EACH_TARGET = pairs("mysql-postgres", "postgres-mysql", "postgres-sqlite")
STANDARD = ";LockstepDialect=standard"


def odbc(database, more=""):
    """The same database, which lockstep now reaches through ODBC."""
    twin = copy.copy(database)
    if database.engine == "sqlite":
        twin.url = f"odbc:Driver=SQLite3;Database={database.path}{more}"
    else:
        driver = {"postgres": "PostgreSQL Unicode", "mysql": "MariaDB Unicode"}[database.engine]
        twin.url = (f"odbc:Driver={{{driver}}};Server=127.0.0.1;Port={database.cluster.port};"
                    f"Database={database.name};UID={database.user}{more}")
    return twin


def plant_differences(lockstep, target, *sides):
    target.each("UPDATE numbered SET twice = 0.3 WHERE id = 0",
                "UPDATE numbered SET short = 'trailing' WHERE id = 9",
                "DELETE FROM keyless WHERE id = 303 OR id = 3")
    report = lockstep("verify", *sides, "--json", status=3).json["tables"]
    assert sorted((t["different"], t["missing"], t["extra"]) for t in report) == [
        (0, 0, 0), (0, 1, 0), (2, 0, 0)]


@pairs("postgres-mysql", "mysql-sqlite", "sqlite-postgres")
def test_edge_values_are_copied_exported_and_verified(lockstep, any_source, any_target, tmp_path):
    matrix, tables = Matrix(any_source), ("numbered", "keyless", "keyed")
    rows = range(matrix.height)
    for table in tables:
        matrix.write(table, 0, rows)
    native, third = SqliteDatabase(tmp_path / "native.db"), SqliteDatabase(tmp_path / "third.db")
    lockstep("copy", odbc(any_source), odbc(any_target))
    lockstep("copy", odbc(any_source), native)
    lockstep("export", odbc(any_source), "dump")
    lockstep("import", "dump", odbc(third))
    for target in any_target, native, third:
        for table in tables:
            matrix.assert_holds(target, table, rows)
    for source in any_source, odbc(any_source):
        lockstep("verify", source, odbc(any_target))
    lockstep("verify", odbc(any_source), any_target)
    plant_differences(lockstep, any_target, odbc(any_source), odbc(any_target))


@EACH_TARGET
def test_edge_values_are_applied_and_find_their_rows(lockstep, any_source, any_target):
    matrix = Matrix(any_source)
    rows = range(matrix.height)
    for table in "numbered", "keyless", "keyed":
        matrix.write(table, 0, rows)
    lockstep.catch_up(any_source, odbc(any_target))
    for table in "numbered", "keyless":
        matrix.write(table, 100, rows)
        any_source.sql(f"INSERT INTO {table} (id) SELECT id + 200 FROM {table} WHERE id < 100")
    lockstep.catch_up()
    matrix.write("numbered", 200, rows, update=True)
    any_source.each("UPDATE keyless SET id = id + 300 WHERE id < 100",
                    "DELETE FROM keyless WHERE id < 300", "UPDATE keyed SET id = id + 100",
                    "DELETE FROM keyed WHERE id < 104")
    lockstep.catch_up()
    matrix.assert_holds(any_target, "numbered", [at + n for at in (0, 100, 200) for n in rows])
    matrix.assert_holds(any_target, "keyless", [300 + n for n in rows])
    matrix.assert_holds(any_target, "keyed", [100 + n for n in rows[4:]])
    plant_differences(lockstep, any_target)
    lockstep("verify", "--repair")
    matrix.assert_holds(any_target, "numbered", [at + n for at in (0, 100, 200) for n in rows])


def test_no_postgresql_type_is_rewritten_by_its_driver(lockstep, source, pg_target, sqlite_target):
    columns = ", ".join(f"{name} {value[0]}"
                        for name, value in zip(test_types.COLUMNS, test_types.VALUES))
    source.each(test_types.USER_TYPES, f"CREATE TABLE t (id int, {columns})",
                f"INSERT INTO t SELECT 1, {test_types.LITERALS}")
    for database in source, pg_target:
        database.each(*(f"ALTER DATABASE {database.name} SET {setting}"
                        for setting in test_types.HOSTILE_SETTINGS))
    lockstep("copy", odbc(source), sqlite_target)
    lockstep("copy", odbc(source), odbc(pg_target))
    for target in sqlite_target, pg_target:
        [row] = target.rows("public.t", test_types.COLUMNS)
        assert [(wanted, found) for wanted, found in zip(test_types.expected_row(target), row)
                if repr(wanted) != repr(found)] == []

    # One statement updates several rows, in a table that has each built-in type itself.
    count = [value[0] for value in test_types.VALUES].index("span")
    names = ", ".join(test_types.COLUMNS[:count])
    source.sql(f"""CREATE TABLE u AS SELECT g AS id, {names} FROM generate_series(1, 20) g
                   LEFT JOIN t ON false; ALTER TABLE u ADD PRIMARY KEY (id)""")
    lockstep("copy", source, pg_target, "--table", "u", "--schema-only")
    lockstep.catch_up(source, odbc(pg_target), "--table", "u")
    source.sql(f"""UPDATE u SET ({names}) = (SELECT {names} FROM t) WHERE id > 4;
                   DELETE FROM u WHERE id <= 4""")
    lockstep.catch_up()
    assert_same(source, pg_target, "public.u")
    assert pg_target.value("SELECT count(DISTINCT cmin::text) FROM u") < 16


@EACH_TARGET
def test_kills_lose_and_repeat_nothing(lockstep, any_source, any_target):
    moments, shop = random.Random(SEED), Shop(any_source)
    with shop.writing():
        for attempt in range(6):
            sync = lockstep.start("sync", any_source, odbc(any_target))
            time.sleep(moments.uniform(0, 0.12 * attempt))
            sync.kill()
        sync = lockstep.follow(any_source, odbc(any_target))
        if any_target.engine != "sqlite":
            any_target.cluster.crash()
            any_target.cluster.start()
        with auditing(any_target):
            let_grow(any_target, "ledger", 10)
    sync.kill()
    shop.write(60)  # A backlog is applied in arrays.
    lockstep.catch_up()
    assert_same(any_source, any_target)

    any_target.sql("DELETE FROM accounts WHERE id = 7")
    any_source.sql("UPDATE accounts SET balance = balance + 1 WHERE id < 20")
    assert_mentions(lockstep.catch_up(status=1).err, "accounts", "id = 7", "no such row")
    lockstep("teardown", "--yes")
    assert [name for name in any_target.tables() + any_target.own_tables()
            if "lockstep" in name] == []


ODD_TABLE, ODD_COLUMN = "it's {a} \"t_%?\\` é", "select ?; {fn x} -- '\"` @#$1 漢"


def quoted(database, name):
    mark = "`" if database.engine == "mysql" else '"'
    return mark + name.replace(mark, mark * 2) + mark


@pairs("postgres-mysql", "mysql-sqlite", "sqlite-postgres")
def test_odd_names_long_values_and_the_schema_arrive(lockstep, any_source, any_target):
    table, column = quoted(any_source, ODD_TABLE), quoted(any_source, ODD_COLUMN)
    text, blob = {"postgres": ("text", "bytea"), "mysql": ("longtext", "longblob"),
                  "sqlite": ("text", "blob")}[any_source.engine]
    any_source.each(
        f"CREATE TABLE {table} ({column} int PRIMARY KEY, note varchar(9) DEFAULT 'it''s' UNIQUE)",
        f"""CREATE TABLE big (id int, part varchar(5), body {text}, data {blob}, parent int,
            PRIMARY KEY (id, part), FOREIGN KEY (parent) REFERENCES {table} ({column}))""",
        f"INSERT INTO {table} VALUES (1, 'a')",
        "INSERT INTO big (id, part) VALUES " + ",".join(f"({n // 7}, '{n}')" for n in range(1500)))
    values = [(-size, "", "🦀é" * (size // 6) + "x" * (size % 6), random.randbytes(size))
              for size in (8191, 8192, 8193, 3_000_001)]
    for row in values:
        any_source.sql("INSERT INTO big VALUES (?, ?, ?, ?, 1)".replace(
            "?", "?" if any_source.engine == "sqlite" else "%s"), *row)
    for _ in range(2):
        lockstep("copy", odbc(any_source), odbc(any_target), "--if-exists", "replace")
    assert any_target.sql("SELECT id, part, body, data FROM big WHERE id < 0 ORDER BY id DESC") \
        == values
    assert any_target.count("big") == 1504
    lockstep("verify", odbc(any_source), odbc(any_target))

    table, column = quoted(any_target, ODD_TABLE), quoted(any_target, ODD_COLUMN)
    any_target.sql(f"INSERT INTO {table} ({column}) VALUES (2)")
    assert any_target.column(f"SELECT note FROM {table} ORDER BY {column}") == ["a", "it's"]
    for statement, fault in [(f"INSERT INTO {table} VALUES (3, 'a')", "unique|duplicate"),
                             ("UPDATE big SET parent = 9", "foreign key")]:
        with pytest.raises(Exception, match=f"(?i){fault}"):
            any_target.each(*["PRAGMA foreign_keys = ON"] * (any_target.engine == "sqlite"),
                            statement)
    assert_mentions(lockstep.fails("copy", any_source, odbc(any_source)), "the same database")


def test_a_database_that_lockstep_does_not_know(lockstep, source, pg_target, sqlite_target):
    source.each("""
        CREATE SCHEMA other;
        CREATE SCHEMA "back\\slash";
        CREATE TABLE "back\\slash".t (id int PRIMARY KEY);
        CREATE TABLE a_b (id bigint PRIMARY KEY, name varchar(20) NOT NULL UNIQUE, essay text,
            price numeric(12,2), ratio float8, data bytea, day date, at timestamp(6));
        CREATE TABLE axb (id int PRIMARY KEY, code char(3), at timestamp(3),
            a bigint REFERENCES a_b);
        CREATE TABLE other.keyless (n smallint);
        INSERT INTO a_b VALUES (9007199254740993, '🦀 é', repeat('🦀x', 9000), -0.5,
            0.1::float8 + 0.2, '\\x00ff', '2024-02-29', '2024-02-29 23:59:59.000001'),
            (2, '', '', 0, 0, '', NULL, NULL);
        INSERT INTO axb SELECT g, 'é', '2024-01-01 00:00:00.25' FROM generate_series(1, 2500) g;
        INSERT INTO other.keyless VALUES (1), (1)""")
    told = lockstep("copy", odbc(source, STANDARD), odbc(pg_target, STANDARD)).text
    assert_mentions(told, "only by what its driver says")
    assert_same(source, pg_target)
    assert pg_target.count("pg_constraint WHERE contype = 'f'") == 1
    lockstep("verify", odbc(source, STANDARD), odbc(pg_target, STANDARD))

    command = source, odbc(pg_target, STANDARD), "--if-exists", "replace"
    assert_mentions(lockstep.fails("sync", *command), "other.keyless has no key")
    lockstep.catch_up(*command, "--exclude-table", "other.*")
    source.each("UPDATE axb SET code = '🦀' WHERE id % 2 = 0", "DELETE FROM axb WHERE id > 2000",
                "UPDATE a_b SET id = id + 1, price = 1.25")
    lockstep.catch_up()
    assert_same(source, pg_target)

    # This driver says that a numeric has six digits after the point, and an array 255 characters.
    source.each("CREATE TABLE free (n numeric); INSERT INTO free VALUES (0.1234567)",
                "CREATE TABLE list (n int[]); INSERT INTO list SELECT array_fill(7, '{3000}')")
    command = "copy", odbc(source, STANDARD), sqlite_target, "--table"
    assert_mentions(lockstep.fails(*command, "free"), "free.n", "more digits")
    assert_mentions(lockstep.fails(*command, "list"), "list", "column n", "would cut it off")


def test_a_copy_is_of_one_state(lockstep, any_source, tmp_path):
    shop, target = Shop(any_source, accounts=3000), SqliteDatabase(tmp_path / "copy.db")
    if any_source.engine == "sqlite":
        any_source.sql("PRAGMA journal_mode = WAL")
    with shop.writing():
        let_grow(any_source, "ledger", 3)
        lockstep("copy", odbc(any_source), target, "--max-rate", "2M")
    assert target.value("SELECT sum(balance) FROM accounts") == target.value(
        "SELECT sum(amount) FROM ledger")


def test_what_odbc_cannot_do_is_refused(lockstep, items, sqlite_target):
    target = odbc(sqlite_target)
    for command, message in [
            (("sync", odbc(items), sqlite_target), "be followed through ODBC.*lockstep copy"),
            (("copy", odbc(items), sqlite_target, "--scn", 5), "SCN|past|log"),
            (("ddl", items, "--dialect", "odbc"), "check|dialect"),
            (("copy", "odbc:nowhere", sqlite_target), "not found.*odbcinst")]:
        refused = lockstep(*command, status=None)
        assert refused.process.returncode in (1, 2)
        assert_mentions(refused.err, message)
    lockstep.catch_up(items, target)
    assert_mentions(lockstep.fails("reload", "items"), "cannot load.*through ODBC")
    assert_mentions(lockstep.fails("cutover"), "cannot cut over.*odbc")

    items.each("CREATE INDEX ON items (name)", "INSERT INTO items VALUES (4, 'four')")
    lockstep.catch_up()
    items.each("ALTER TABLE items ADD size int", "INSERT INTO items VALUES (5, 'five', 5)")
    assert_mentions(lockstep.catch_up(status=1).err, "items", "size", "same change")
    sqlite_target.sql("ALTER TABLE items ADD size INTEGER")
    lockstep.catch_up()
    assert_same(items, sqlite_target)

    items.each("CREATE TABLE late (id int PRIMARY KEY)", "INSERT INTO items VALUES (6, 'six', 6)")
    assert_mentions(lockstep.catch_up(status=1).err, "late", "through ODBC", "remove-table")
    lockstep("remove-table", "late")
    lockstep.catch_up()
    assert_same(items, sqlite_target, "public.items")

    items.each("ALTER TABLE items DROP size", "ALTER TABLE items ADD size int")
    assert_mentions(lockstep.catch_up(status=1).err, "items", "teardown")
    lockstep("teardown", "--yes")
    assert items.slots() == []


def test_columns_and_tables_change_under_a_pipeline(lockstep, items, pg_target):
    items.sql("CREATE TABLE g (id int PRIMARY KEY, a int, b varchar(3))")
    lockstep("csv_exp", odbc(items), "-t", "items")
    assert "three" in (lockstep.folder / "items.csv").read_text()
    lockstep.catch_up(items, odbc(pg_target))
    items.each("ALTER TABLE items RENAME name TO title", "INSERT INTO items VALUES (9, 'n')")
    assert_mentions(lockstep.catch_up(status=1).err, "items.title was renamed from name")
    pg_target.sql("ALTER TABLE items RENAME name TO title")
    items.each("ALTER TABLE g DROP a, ALTER b TYPE varchar(9)", "INSERT INTO g VALUES (2, 'b')")
    lockstep.catch_up()
    assert_same(items, pg_target)
    items.each("DROP TABLE g", "INSERT INTO items VALUES (10, 'n')")
    lockstep.catch_up()
    assert_same(items, pg_target)
    assert pg_target.count("g") == 1
    items.sql("ALTER TABLE items RENAME TO things")
    assert_mentions(lockstep.catch_up(status=1).err, "things has a new name", "teardown")


def test_a_password_is_used_and_never_shown(lockstep, items, mysql_target):
    password = "s3cr;t{}} +%41"
    mysql_target.admin.sql("ALTER USER app IDENTIFIED BY %s", password)
    given = password.replace("}", "}}")
    lockstep.catch_up(items, odbc(mysql_target, f";PWD={{{given}}}"))
    lockstep.catch_up()
    assert_same(items, mysql_target.admin)
    assert_mentions(lockstep.fails("copy", items, odbc(mysql_target, ";pwd=s3cr")), "denied")
    for mistyped in ";PWD=s3cr;t", ";PWD={s3cr", ";Token=s3cr":
        lockstep("copy", items, odbc(mysql_target, mistyped), status=2)
    lockstep("export", items, odbc(mysql_target, ";PWD=s3cr"), status=2)
    shown = [command.text for command in lockstep.commands] + [
        path.read_text(errors="replace") for path in lockstep.home.rglob("*")
        if path.is_file() and path.parent.name != "dircrd"]
    assert [text for text in shown if "s3cr" in text] == []


def test_psqlodbc_keeps_the_users_options_and_logs_nothing(lockstep, items, sqlite_target):
    """It is registered here as Debian does it, with a log that anyone may read."""
    (lockstep.folder / "odbcinst.ini").write_text(
        "[PostgreSQL Unicode]\nDriver=psqlodbcw.so\nCommLog=1\nLogdir=.\n")  # It cuts long paths.
    registered = {"ODBCSYSINI": str(lockstep.folder)}
    items.admin.sql("CREATE ROLE guarded LOGIN SUPERUSER PASSWORD 's3cret'")
    guarded = odbc(items, ";PWD=s3cret").url.replace("UID=app", "UID=guarded")
    lockstep("copy", guarded, sqlite_target, env=registered)
    [log] = lockstep.folder.glob("psqlodbc_*.log")
    assert {line.split(":")[0] for line in log.read_text().splitlines()} == {"PQfinish"}

    # pqopt also carries the settings for TLS. Without this one, the table cannot be read.
    items.admin.each("ALTER TABLE items OWNER TO guarded", "GRANT guarded TO app",
                     "ALTER ROLE app NOINHERIT")
    lockstep("verify", odbc(items, ";pqopt={options=-crole=guarded}"), sqlite_target)


def test_a_signal_ends_a_statement_that_waits(lockstep, items, sqlite_target):
    with items.connect(autocommit=False) as session:
        session.execute("LOCK items")
        waiting = lockstep.start("copy", odbc(items), sqlite_target)
        waiting.until(lambda: items.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        waiting.process.terminate()
        assert_mentions(waiting.finish(1).err, "interrupted")


def test_a_read_that_is_cut_off_is_no_success(lockstep, source, sqlite_target):
    source.sql("CREATE TABLE t AS SELECT g, repeat('x', 200) FROM generate_series(1, 20000) g")
    copying = lockstep.start("copy", odbc(source), sqlite_target, "--max-rate", "1M")
    copying.until(lambda: source.sql("""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                                        WHERE query ~* '^fetch .* in "SQL_CUR' AND EXISTS (SELECT
                                        FROM pg_locks WHERE relation = 't'::regclass)
                                        AND clock_timestamp() - xact_start > '0.5 s'"""))
    assert_mentions(copying.finish(1).err, "loading public.t")


def test_what_mariadb_s_driver_would_change_arrives_or_stops(lockstep, mysql_source, sqlite_target):
    mysql_source.sql("""SET sql_mode = '';
        CREATE TABLE t (day date, ratio float, bits bit(64), note text) ENGINE = MyISAM;
        INSERT INTO t VALUES ('0000-00-00', 7.654321, 18446744073709551615, x'6100')""")
    told = lockstep("copy", odbc(mysql_source), sqlite_target).text
    assert_mentions(told, "no transactions.*: t", "in memory.*: t")
    assert sqlite_target.sql("SELECT * FROM t") == [
        ("0000-00-00", 7.654321193695068, "18446744073709551615", "a\0")]

    sqlite_target.each("CREATE TABLE u (price decimal(9,3)); INSERT INTO u VALUES (1.125)")
    mysql_source.sql("CREATE TABLE u (price decimal(4,2))")
    command = "copy", odbc(sqlite_target), odbc(mysql_source), "--table", "u"
    assert_mentions(lockstep.fails(*command), "u.price", "another scale")
    assert_mentions(lockstep.fails(*command, "--column-type", "u.price=decimal(4,2)"),
                    "cannot hold '?1.125")
    mysql_source.admin.sql("CREATE TRIGGER zero BEFORE INSERT ON u FOR EACH ROW SET NEW.price = 0")
    assert_mentions(lockstep.fails(*command), "would fire the triggers on u")
    assert mysql_source.count("u") == 0


def test_a_repair_never_sets_off_a_cascade_of_deletes(lockstep, source, pg_target):
    for side, places in (source, (1, 2)), (pg_target, (2, 1)):
        side.sql("""CREATE TABLE items (id int PRIMARY KEY, place int UNIQUE);
                    CREATE TABLE orders (id int PRIMARY KEY REFERENCES items ON DELETE CASCADE);
                    INSERT INTO items VALUES (1, {}), (2, {});
                    INSERT INTO orders VALUES (1), (2)""".format(*places))
    repair = lockstep("verify", source, odbc(pg_target), "--repair", status=3)
    assert "not mended" in repair.out and pg_target.count("orders") == 2
