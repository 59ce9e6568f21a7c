"""The DDL parameter: schema changes through the trail and a pump to a Replicat."""

import subprocess

from databases import SqliteDatabase
from portable import pairs, repeating
from product import assert_mentions
from pumps import add_pump
from test_extract import ADD, TRAIL, await_same, create, rows

INDEXES = {
    "postgres": "SELECT indexname FROM pg_indexes WHERE schemaname = 'public'",
    "mysql": "SELECT index_name FROM information_schema.statistics WHERE table_schema = database()",
    "sqlite": "SELECT name FROM sqlite_master WHERE type = 'index'",
}


def indexes(database):
    return {name for name, in database.sql(INDEXES[database.engine]) if name.startswith("by_")}


def settle(home, source, target, *tables):
    """Waits for a row that is written now, and then compares."""
    source.sql("UPDATE clock SET id = id + 1")
    await_same(home, source, target, "clock")
    for table in tables:
        await_same(home, source, target, table)


def prepare(source, target, *tables):
    for database in source, target:
        create(database, "clock", *tables)
        database.each(*(f"INSERT INTO {name} VALUES (0, 'first')" for name in ["clock", *tables]))


def await_table(home, name):
    home.until(lambda: f"{name} to " in home.report("rep"))


@pairs("postgres-postgres", "postgres-mysql", "mysql-sqlite", "sqlite-postgres")
def test_changes_are_replayed_through_kills(any_source, any_target, new_home):
    source, target = any_source, any_target
    prepare(source, target, "t", "old_name")
    home = new_home("a", source)
    home.params("ext", "EXTRACT ext", TRAIL, "DDL INCLUDE MAPPED", "TABLE *.*;")
    home.params("pmp", "EXTRACT pmp", "EXTTRAIL ./dirdat/bb", "PASSTHRU", "TABLE *.*;")
    home.params("rep", "REPLICAT rep", f"TARGETDB {target.url}", "DDLOPTIONS REPORT",
                "MAP *.*, TARGET *.*;")
    home(*ADD, "add extract pmp, exttrailsource ./dirdat/aa",
         "add exttrail ./dirdat/bb, extract pmp", "add replicat rep, exttrail ./dirdat/bb")
    home.start("ext", "pmp", "rep")

    numbers = iter(range(1, 10**6))
    with repeating(lambda: source.sql(f"INSERT INTO t (id) VALUES ({next(numbers)})")):
        for group, statement in [("rep", "ALTER TABLE t ADD n int NOT NULL DEFAULT 7"),
                                 ("ext", "ALTER TABLE t RENAME COLUMN v TO w"),
                                 ("rep", "CREATE INDEX by_w ON t (w)")]:
            source.sql(statement)
            home(f"kill {group}")
            home.start(group)
        settle(home, source, target)
    settle(home, source, target, "t")
    assert target.sql("SELECT w, n FROM t WHERE id = 0") == source.sql("SELECT 'first', 7")

    # Rows from before and after these are all captured later, and two are twins for a while.
    home("stop ext")
    source.sql("INSERT INTO old_name VALUES (1, 'twin'), (2, 'twin')")
    home("dblogin", "add trandata clock")  # So the Extract has looked at the catalog since then.
    source.each("DELETE FROM old_name WHERE id = 2",
                "ALTER TABLE old_name RENAME COLUMN v TO x",
                f"CREATE {'UNIQUE' * (source.engine != 'sqlite')} INDEX by_v ON old_name (x)",
                "ALTER TABLE old_name RENAME TO new_name",
                "INSERT INTO new_name VALUES (3, 'renamed')",
                "UPDATE t SET n = 8 WHERE id = 1",
                "DROP INDEX by_w" + " ON t" * (source.engine == "mysql"),
                "CREATE TABLE fresh (id int PRIMARY KEY, a varchar(5), b int)",
                "CREATE INDEX by_b ON fresh (b)",
                "INSERT INTO fresh VALUES (1, 'one', 1)")
    if source.engine != "sqlite":  # which lets no column go that a trigger reads
        source.sql("ALTER TABLE t DROP COLUMN n")
        source.sql("ALTER TABLE t " + ("MODIFY w" if source.engine == "mysql" else "ALTER w TYPE")
                   + " varchar(40)")
        source.sql(f"UPDATE t SET w = '{'x' * 40}' WHERE id = 0")
    home.start("ext")
    await_table(home, "fresh")
    settle(home, source, target, "t", "new_name", "fresh")
    assert indexes(target) == {"by_v", "by_b"}

    source.sql("DROP TABLE fresh")
    settle(home, source, target)
    assert rows(target, "fresh") == [(1, "one", 1)]
    assert_mentions(home.report("rep"), "DDL at CSN", "renamed from", "added index by_v")
    logdump = home.lockstep.start("logdump", stdin=subprocess.PIPE)
    logdump.process.communicate(f"open {home.path}/dirdat/bb000000000\n"
                                "filter include iotype ddl\nnext 3\n".encode())
    assert_mentions(logdump.finish(0).out, "DDLOP", "renamed column v to w")

    if source.engine == "sqlite":
        home("stop ext")
        source.each("ALTER TABLE t ADD unseen int", "UPDATE t SET unseen = 1")
        home("start ext")
        assert_mentions(home.wait_for("ext", "ABENDED"), "t: it was written to before")


def test_what_is_not_replayed(source, new_home):
    home = new_home("a", source)
    target = SqliteDatabase(home.path / "rep.db")
    prepare(source, target, "plain", "mapped", "taken", "hidden")
    maps = ["MAP public.mapped, TARGET mapped, COLMAP (id = id, v = @STRUP (v));"]

    def parameters():
        home.params("rep", "REPLICAT rep", f"TARGETDB {target.url}", "DDL EXCLUDE OBJTYPE INDEX",
                    "DDLERROR DEFAULT IGNORE INCLUDE OBJNAME taken", *maps,
                    "MAP public.*, TARGET *, COLMAP (USEDEFAULTS);")
    parameters()
    home.params("ext", "EXTRACT ext", TRAIL, "DDL INCLUDE ALL EXCLUDE OBJNAME public.plain",
                "TABLE public.*, COLSEXCEPT (secret);")
    home(*ADD, "add replicat rep, exttrail ./dirdat/aa")
    home.start("ext", "rep")

    target.sql("ALTER TABLE taken ADD n int DEFAULT 1")
    source.each("ALTER TABLE taken ADD n int DEFAULT 2", "CREATE INDEX by_n ON hidden (v)",
                "ALTER TABLE hidden ADD secret text DEFAULT 'hush', ADD shown int DEFAULT 5",
                "ALTER TABLE plain RENAME v TO w", "INSERT INTO plain VALUES (1, 'a')")
    assert_mentions(home.wait_for("rep", "ABENDED"), "renamed column v to w", "not replicated")
    target.sql("ALTER TABLE plain RENAME v TO w")
    home.start("rep")
    settle(home, source, target, "plain")
    assert rows(target, "hidden") == [(0, "first", 5)] and not indexes(target)
    assert rows(target, "taken") == [(0, "first", 1)]
    assert "going on, as DDLERROR says" in home.events
    assert b"hush" not in (home.path / "dirdat/aa000000000").read_bytes()

    source.each("ALTER TABLE mapped RENAME v TO w", "INSERT INTO mapped VALUES (1, 'b')")
    assert_mentions(home.wait_for("rep", "ABENDED"), "names column v", "SKIPTRANSACTION")
    maps = ["MAP public.mapped, TARGET mapped, COLMAP (id = id, v = @STRUP (w));"]
    parameters()
    home("start rep skiptransaction")
    settle(home, source, target)
    assert rows(target, "mapped") == [(0, "first"), (1, "B")]


def begin(new_home, source, target, *ddl):
    home = new_home("a", source)
    home.params("ext", "EXTRACT ext", TRAIL, *ddl, "TABLE public.*;")
    home.params("rep", "REPLICAT rep", f"TARGETDB {target.url}", "MAP public.*, TARGET *.*;")
    home(*ADD, "add replicat rep, exttrail ./dirdat/aa")
    home.start("ext", "rep")
    return home


def test_a_refused_batch_is_replayed_before_a_change_or_the_end(source, sqlite_target, new_home):
    """The target refuses these rows once they are folded, since they trade a unique value."""
    trade = "".join(f"UPDATE t SET v = '{to}' WHERE v = '{at}';" for at, to in ("ac", "ba", "cb"))
    for database in source, sqlite_target:
        database.each("CREATE TABLE t (id int PRIMARY KEY, v text UNIQUE)",
                      "INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    home = begin(new_home, source, sqlite_target, "DDL")
    home("stop rep")
    source.sql(trade)
    home.until(lambda: home.stats("ext").get("updates") == 3)
    source.each("ALTER TABLE t ADD n int", "INSERT INTO t VALUES (3, 'x', 3)", trade)
    home.until(lambda: home.stats("ext").get("updates") == 6)
    home.params("rep", "REPLICAT rep", f"TARGETDB {sqlite_target.url}", "END RUNTIME",
                "MAP public.*, TARGET *;")
    home("start rep")
    source.sql("INSERT INTO t VALUES (4, 'late', 4)")
    home.wait_for("rep", "STOPPED")
    assert rows(sqlite_target, "t") == [(1, "a", None), (2, "b", None), (3, "x", 3)]


def test_without_ddl_nothing_goes_wrong_silently(source, pg_target, new_home):
    target = pg_target
    prepare(source, target, "t")
    home = begin(new_home, source, target)
    source.each("ALTER TABLE t RENAME v TO w", "INSERT INTO t VALUES (1, 'new')")
    assert_mentions(home.wait_for("rep", "ABENDED"), "still has the column v")
    target.each("ALTER TABLE t RENAME v TO w", "ALTER TABLE t ADD n int")
    home.start("rep")
    settle(home, source, target)
    source.sql("ALTER TABLE t DROP w, ADD n int DEFAULT 3")
    home.until(lambda: "see that the earlier rows" in home.events)
    settle(home, source, target)
    assert "no longer written" in home.events
    assert rows(target, "t") == [(0, "first", None), (1, "new", None)]


def test_postgresql_keeps_its_types_and_partitions(source, pg_target, new_home):
    target = pg_target
    prepare(source, target, "t")
    for database in source, target:
        database.sql("""ALTER TABLE t ALTER v SET NOT NULL;
                        CREATE TABLE p (id int PRIMARY KEY) PARTITION BY HASH (id);
                        CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0);
                        CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 1)""")
    home = begin(new_home, source, target, "DDL")
    source.each("INSERT INTO p SELECT generate_series(1, 9)",
                "ALTER TABLE t ALTER v DROP NOT NULL; INSERT INTO t VALUES (1, NULL)")
    settle(home, source, target, "t")
    source.each("ALTER TABLE p ADD n int DEFAULT 4", "INSERT INTO p VALUES (10, 5)",
                "CREATE TYPE mood AS ENUM ('sad')",
                """CREATE TABLE "Odd one" (id serial PRIMARY KEY, j jsonb, a int[], c char(3),
                                           m mood)""",
                """INSERT INTO "Odd one" (j, a, c, m) VALUES ('{"a": 1}', '{1}', 'x', 'sad')""")
    await_table(home, "Odd one")
    source.each("ALTER TYPE mood ADD VALUE 'glad'", """INSERT INTO "Odd one" (m) VALUES ('glad')""",
                "ALTER TABLE t ADD CONSTRAINT small CHECK (id < 9), ADD k int NOT NULL DEFAULT 1")
    home.until(lambda: "added check small" in home.report("rep"))
    settle(home, source, target, "t", "p")
    query = """SELECT t::text, pg_typeof(j)::text, pg_typeof(a)::text FROM "Odd one" t ORDER BY 1"""
    assert target.sql(query) == source.sql(query)
    assert "added NOT NULL of column k" in home.report("rep")


def test_a_change_that_mysql_refuses_is_made_later(source, mysql_target, new_home):
    target = mysql_target
    prepare(source, target, "t")
    target.sql("ALTER TABLE t ADD w int")
    home = begin(new_home, source, target, "DDL")
    source.each("ALTER TABLE t RENAME v TO w", "INSERT INTO t VALUES (1, 'first')")
    assert_mentions(home.wait_for("rep", "ABENDED"), "renamed column v to w")
    target.sql("ALTER TABLE t DROP w")
    home.start("rep")
    settle(home, source, target, "t")
    target.sql("ALTER TABLE t ADD g int AS (length(w))")
    source.sql("ALTER TABLE t DROP w")
    assert_mentions(home.wait_for("rep", "ABENDED"), "dropped column w", "error (10|3108)")
    target.sql("ALTER TABLE t DROP g")
    home.start("rep")
    settle(home, source, target, "t")


def test_choices_and_abends_behind_a_remote_pump(source, pg_target, new_home, lockstep):
    target = pg_target
    prepare(source, target, "t", "twins", "ranged")
    a = new_home("a", source)
    b = new_home("b", target, trusts=a)
    a.params("ext", "EXTRACT ext", TRAIL, "DDL", "TABLE public.*;")
    b.params("rep", "REPLICAT rep", "DDL EXCLUDE OPTYPE CREATE OBJNAME t", "DDLERROR 23505 IGNORE",
             *(f"MAP public.{name}, TARGET {name};" for name in ("clock", "t", "twins")),
             "MAP public.ranged, TARGET ranged, FILTER (@RANGE (1, 2));")
    a(*ADD)
    add_pump(a, b)
    b("start mgr", "add replicat rep, exttrail ./dirdat/rt")
    b.start("rep")
    target.cluster.crash()  # while the Replicat waits for its trail's first file
    a.start("ext", "pump")
    b.until(lambda: "Waiting" in b("info rep"))
    target.cluster.start()

    target.sql("INSERT INTO twins VALUES (9, 'first')")
    source.sql("""ALTER TABLE t ADD n int DEFAULT 3; INSERT INTO t VALUES (1, 'a', 4);
                  CREATE INDEX by_t ON t (v); CREATE UNIQUE INDEX by_twin ON twins (v)""")
    b.until(lambda: "[SQLSTATE 23505]; going on, as DDLERROR says" in b.events)
    settle(b, source, target, "t")
    assert not indexes(target)
    shown = a("stats ext", "stats pump") + b("stats rep")
    shown += lockstep("tail", "--trail", b.path / "dirdat/rt").out
    assert "clock" in shown and "ddl" not in shown.lower()

    source.sql("ALTER TABLE ranged ADD n int; UPDATE t SET n = 5")
    assert_mentions(b.wait_for("rep", "ABENDED"), "added column n", "its other ranges")
    source.sql("ALTER TABLE t ALTER v TYPE text USING upper(v); UPDATE clock SET id = id + 1")
    assert_mentions(a.wait_for("ext", "ABENDED"), "public.t: it was rewritten", "load them again")
