"""`export` and `import`: whole, exact, and refused when damaged."""

import csv
import json
import shutil
import stat

import pytest
import test_mysql_schema
import test_schema
import test_types
from databases import SqliteDatabase, assert_same, quote
from portable import TOTALS, Shop
from product import assert_mentions
from test_pairs import Matrix
from test_sqlite_source import assert_mirrored, schema
from workloads import CRAWL, SLOW_LOAD, let_grow

everything, shop = test_schema.everything, test_mysql_schema.shop
PARTS = "--jobs", 3, "--chunk-size", "16k"


def manifest(lockstep, folder="out"):
    return json.loads((lockstep.folder / folder / "manifest.json").read_text())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_edge_values_reach_every_engine(lockstep, any_source, pg_target, mysql_target,
                                        sqlite_target):
    matrix = Matrix(any_source)
    rows = range(matrix.height)
    for table in "numbered", "keyless", "keyed":
        matrix.write(table, 0, rows)
    for form in "dump", "csv":
        lockstep("export", any_source, form, "--format", form, *PARTS * (form == "dump"))
        for target in pg_target, mysql_target, sqlite_target:
            lockstep("import", form, target, "--if-exists", "replace", *PARTS)
            for table in "numbered", "keyless", "keyed":
                matrix.assert_holds(target, table, rows)
    with open(lockstep.folder / "csv" / manifest(lockstep, "csv")["tables"][0]["files"][0]["name"],
              newline="") as file:
        assert {row["short"] for row in csv.DictReader(file)} == {
            matrix.row("keyed", n)["short"] for n in rows}
    assert (manifest(lockstep, "dump")["scn"] is None) == (any_source.engine == "sqlite")


def test_postgres_keeps_its_schema_and_every_type(lockstep, everything, pg_target):
    test_schema.roles(pg_target)
    columns = ", ".join(f"c{n} {value[0]}" for n, value in enumerate(test_types.VALUES))
    types = test_types.USER_TYPES.replace("EXTENSION", "EXTENSION IF NOT EXISTS")
    everything.each("CREATE SCHEMA odd", f"""
        SET search_path = odd, public; {types} CREATE TABLE t ({columns});
        INSERT INTO t VALUES ({test_types.LITERALS}); INSERT INTO t DEFAULT VALUES;
        CREATE TABLE bare (); INSERT INTO bare SELECT FROM generate_series(1, 3)""")
    tables = [table for table in everything.tables() if table != "odd.bare"]
    for form in "csv", "dump":
        lockstep("export", everything, form, "--format", form)
        done = lockstep("import", form, pg_target, "--if-exists", "replace")
        assert "not carried" not in done.text.lower()
        assert test_schema.dump(pg_target) == test_schema.dump(everything)
        assert test_schema.sequences(pg_target) == test_schema.sequences(everything)
        assert_same(everything, pg_target, *tables)
        assert pg_target.count("odd.bare") == 3

    part = pg_target.create(pg_target.cluster, "part")
    done = lockstep("import", "dump", part, "--table", "shop.orders", "--table", "dog")
    assert_mentions(done.out, r"view public.grouped \(it needs", "orders_customer_fkey")
    assert part.tables() == ["public.animal", "public.dog", "shop.orders"]
    assert_same(everything, part, "public.dog", "shop.orders")
    assert_mentions(lockstep.fails("import", "dump", part), "animal on the target has triggers")
    part = pg_target.create(pg_target.cluster, "rest")
    lockstep("import", "dump", part, "--table", "shop.orders", "--table", "animal")
    assert_mentions(lockstep("import", "dump", part).err, "skipping [0-9] tables")
    lockstep("import", "dump", part, "--table", "shop.orders")
    lockstep("import", "dump", part)
    assert test_schema.dump(part) == test_schema.dump(everything)
    assert_same(everything, part, *tables)


def test_mysql_keeps_its_schema(lockstep, shop, mysql_target):
    lockstep("export", shop, "out")
    assert "not carried" not in lockstep("import", "out", mysql_target).text.lower()
    assert_same(shop, mysql_target)
    assert test_mysql_schema.definitions(mysql_target) == {
        key: text.replace("`shop`.`tickets`", "`mirror`.`tickets`")
        for key, text in test_mysql_schema.definitions(shop).items()}
    part = mysql_target.create(mysql_target.cluster, "part", replication=False)
    lockstep("import", "out", part, "--table", "audit")
    assert part.tables() == ["audit"]
    assert_mentions(lockstep("import", "out", part).err, "skipping 1 table")
    assert_same(shop, part)


def test_sqlite_keeps_odd_names_and_storage_classes(lockstep, sqlite_source, tmp_path):
    names = ["../up", "a/b", ".", "manifest", "-x", "é" * 200, "é" * 201, "two\nlines", "a", "a+2"]
    values = [None, 1, "1", 1.0, -0.0, "", b"", b"1", "a\0b", r"\text:1", r"\value:", "2009-01-01"]
    with sqlite_source.connect() as session:
        for name in names:
            session.execute(f'CREATE TABLE {quote(name)} ("a,""b", i INT, t TEXT, d DATE)')
            session.executemany(f"INSERT INTO {quote(name)} VALUES (?1, ?1, ?1, ?1)", zip(values))
        session.execute("INSERT INTO a (t) VALUES (CAST(x'ff' AS TEXT))")
    for form in "dump", "csv":
        lockstep("export", sqlite_source, form, "--format", form)
        target = SqliteDatabase(tmp_path / f"{form}.db")
        lockstep("import", form, target)
        assert_mirrored(sqlite_source, target)
        assert schema(target) == schema(sqlite_source)
        files = list((lockstep.folder / form).iterdir())
        assert len(files) == len(names) + 1
        assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    assert sorted(path.name for path in lockstep.folder.iterdir()) == ["csv", "dump"]


def test_selection_holds_on_both_sides(lockstep, source, pg_target, sqlite_target):
    source.sql("""CREATE TABLE a (id serial PRIMARY KEY, secret text, n int);
                  CREATE TABLE b (id int PRIMARY KEY, a int REFERENCES a); CREATE TABLE c (n int);
                  INSERT INTO a (secret, n) SELECT 'hush', g FROM generate_series(1, 4) g;
                  INSERT INTO b VALUES (1, 1), (2, 4)""")
    lockstep("export", source, "out", "--format", "csv", "--exclude-table", "c",
             "--exclude-column", "a.secret", "--rename", "a=first", "--where", "a: n < 4")
    assert (lockstep.folder / "out/public.first.csv").read_text() == "id,n\n1,1\n2,2\n3,3\n"
    lockstep("import", "out", pg_target, "--schema-only")
    assert pg_target.count("first") == 0
    lockstep("import", "out", pg_target, "--data-only")
    assert pg_target.tables() == ["public.b", "public.first"]
    assert pg_target.value("INSERT INTO first DEFAULT VALUES RETURNING id") == 5
    for target in pg_target, sqlite_target:
        lockstep("import", "out", target, "--table", "first", "--rename", "first=few",
                 "--exclude-column", "first.n", "--where", "first: n > 1")
        assert target.sql("SELECT * FROM few ORDER BY 1") == [(2,), (3,)]


@pytest.mark.parametrize("any_source", ["postgres", "mysql"], indirect=True)
def test_a_reader_gets_one_moment_of_a_busy_source(lockstep, any_source, sqlite_target):
    store = Shop(any_source)
    any_source.admin.sql({
        "postgres": "CREATE ROLE reader LOGIN IN ROLE pg_read_all_data",
        "mysql": "CREATE USER reader; GRANT SELECT ON shop.* TO reader"}[any_source.engine])
    with store.writing():
        for user in "reader", "app":
            let_grow(any_source, "ledger", 3)
            url = any_source.as_user(user).url
            url = url.replace("@", ":hush@") if any_source.engine == "postgres" else url
            done = lockstep("export", url, user, *PARTS, "--max-rate", "1M")
            described = manifest(lockstep, user)
            assert "hush" not in json.dumps(described)
            assert (described["scn"] is None) == ("has no SCN" in done.err) == (user == "reader")
            lockstep("import", user, sqlite_target, "--if-exists", "replace")
            [(balances, entries)] = sqlite_target.sql(TOTALS)
            assert balances == entries
            assert sorted(sqlite_target.sql("SELECT table_name, rows_loaded, cut "
                                            "FROM lockstep_tables")) == [
                (table["definition"]["name"], table["rows"], described["scn"] or 0)
                for table in described["tables"]]
    assert any_source.own_tables() == []


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def edit(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new))


DAMAGE = [
    ("b.dump", flip, "b.dump is damaged: it does not match its checksum"),
    ("b.dump", lambda path: path.write_bytes(path.read_bytes()[:-1]), "b.dump is damaged: it has"),
    ("b.dump", lambda path: path.unlink(), "incomplete: .*b.dump is missing"),
    ("b.dump", lambda path: shutil.copy(path.with_name("a.dump"), path), "b.dump is damaged"),
    ("manifest.json", lambda path: path.unlink(), "no complete export"),
    ("manifest.json", lambda path: path.write_text(path.read_text()[:99]), "damaged: line"),
    ("manifest.json", edit('"rows": 1', '"rows": 2'), "manifest.json is damaged"),
    ("manifest.json", edit('"b.dump"', '"../out/b.dump"'), "manifest.json is damaged"),
    ("manifest.json", edit('"format_version": 1', '"format_version": 2'), "newer lockstep"),
]


def test_damage_is_refused_and_nothing_is_overwritten(lockstep, sqlite_source, sqlite_target):
    sqlite_source.each("CREATE TABLE a (n INT); CREATE TABLE b (n INT)",
                       "INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)")
    sqlite_target.each("CREATE TABLE a (n INT); INSERT INTO a VALUES (7)")
    out, copy = lockstep.folder / "out", lockstep.folder / "copy"
    lockstep("export", sqlite_source, "out")
    for name, damage, message in DAMAGE:
        shutil.copytree(out, copy, dirs_exist_ok=True)
        damage(copy / name)
        assert_mentions(lockstep.fails("import", copy, sqlite_target, "--if-exists", "replace"),
                        message)
        assert sqlite_target.all_tables() == ["a"] and sqlite_target.value("SELECT n FROM a") == 7
    assert_mentions(lockstep.fails("import", out, sqlite_target), "already holds rows in a")

    before = contents(out)
    assert_mentions(lockstep.fails("export", sqlite_source, "out"), "--if-exists replace")
    (out / "a.csv").write_text("mine")
    again = "export", sqlite_source, "out", "--if-exists", "replace", "--format", "csv"
    assert_mentions(lockstep.fails(*again), "a.csv is there already")
    assert contents(out) == {**before, "a.csv": b"mine"}
    lockstep(*again, "--table", "b")
    assert sorted(contents(out)) == ["a.csv", "b.csv", "manifest.json"]
    lockstep("import", sqlite_source, "out", status=2)


def test_kills_leave_no_part_and_lose_no_table(lockstep, source, pg_target):
    source.sql(SLOW_LOAD)
    out = lockstep.folder / "out"
    export = lockstep.start("export", source, out, *CRAWL)
    export.until(lambda: list(out.glob(".*/public.slow.dump")))
    assert_mentions(lockstep.fails("export", source, out), "another export is being written")
    export.kill()
    assert list(out.glob("[!.]*")) == []
    assert_mentions(lockstep.fails("import", out, pg_target), "no complete export")
    lockstep("export", source, out)
    assert sorted(contents(out)) == ["manifest.json", "public.early.dump", "public.slow.dump"]
    assert len(contents(out)["public.slow.dump"]) < 100000

    load = lockstep.start("import", out, pg_target, *CRAWL)
    load.until(lambda: pg_target.sql("SELECT 1 FROM pg_indexes WHERE tablename = 'early'"))
    (out / "public.early.dump").rename(out / "aside")
    second = lockstep.start("import", out, pg_target)
    second.until(lambda: "waiting for another import" in second.err)
    load.kill()
    assert_mentions(second.finish().err, "skipping 1 table")
    assert_same(source, pg_target)
    assert_mentions(lockstep("import", out, pg_target).err, "has this export already")
    (out / "aside").rename(out / "public.early.dump")
    pg_target.sql("DROP TABLE early; TRUNCATE slow")
    lockstep("import", out, pg_target)
    assert_same(source, pg_target)
    lockstep("copy", source, pg_target, "--if-exists", "truncate")
    assert pg_target.count("lockstep.tables") == pg_target.count("lockstep.pipelines") == 0


def test_another_selection_finishes_what_an_import_began(lockstep, source, sqlite_target):
    source.sql(SLOW_LOAD + "; CREATE INDEX by_n ON slow (n)")
    lockstep("export", source, "out")
    load = lockstep.start("import", "out", sqlite_target, "--table", "slow", *CRAWL)
    load.until(sqlite_target.tables)
    second = lockstep.start("import", "out", sqlite_target)
    second.until(lambda: "waiting for another import" in second.err)
    load.kill()
    second.finish()
    assert_same(source, sqlite_target)
    assert sqlite_target.count("sqlite_master WHERE name = 'by_n'") == 1


def test_an_import_resumes_with_a_rule_for_a_bad_value(lockstep, source, mysql_target):
    source.sql("""CREATE TABLE t (id int PRIMARY KEY, day date);
                  INSERT INTO t VALUES (1, 'infinity'), (2, '2024-02-29')""")
    lockstep("export", source, "out")
    assert_mentions(lockstep.fails("import", "out", mysql_target), "id = 1", "--on-bad-value")
    done = lockstep("import", "out", mysql_target, "--on-bad-value", "null")
    assert_mentions(done.out, "Coerced 1 value in public.t")
    assert mysql_target.column("SELECT id FROM t WHERE day IS NULL") == [1]
