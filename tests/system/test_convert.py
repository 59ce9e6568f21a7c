"""Schema conversion: what the target's own catalog shows, and what applications may then do."""

import re
import sqlite3

import psycopg
import pymysql
import pytest

from databases import assert_same
from product import assert_mentions

REFUSED = psycopg.IntegrityError, psycopg.DataError, pymysql.DatabaseError, sqlite3.IntegrityError
COUNTER = {"postgres": "serial", "mysql": "int AUTO_INCREMENT", "sqlite": "INTEGER"}

# A source's type, and what the other two engines make of it.
FROM_POSTGRES = [
    ("boolean", "tinyint(1)", "INTEGER"), ("smallint", "smallint", "INTEGER"),
    ("integer", "int", "INTEGER"), ("bigint", "bigint", "INTEGER"), ("real", "float", "REAL"),
    ("float8", "double", "REAL"), ("numeric(12,2)", "decimal(12,2)", "TEXT"),
    ("numeric", "longtext", "TEXT"), ("numeric(70,2)", "varchar(73)", "TEXT"),
    ("char(3)", "varchar(3)", "TEXT"), ("varchar(40)", "varchar(40)", "TEXT"),
    ("varchar(20000)", "longtext", "TEXT"), ("text", "longtext", "TEXT"),
    ("bytea", "longblob", "BLOB"), ("date", "date", "TEXT"), ("time", "time(6)", "TEXT"),
    ("timestamp(3)", "datetime(3)", "TEXT"), ("timestamptz", "datetime(6)", "TEXT"),
    ("interval", "varchar(80)", "TEXT"), ("uuid", "char(36)", "TEXT"), ("json", "longtext", "TEXT"),
    ("jsonb", "longtext", "TEXT"), ("int[]", "longtext", "TEXT"),
    ("mood", "enum('sad','Sad','it''s')", "TEXT"), ("spaced", "longtext", "TEXT"),
]
FROM_MYSQL = [
    ("tinyint(1)", "smallint", "INTEGER"), ("smallint unsigned", "integer", "INTEGER"),
    ("mediumint unsigned", "integer", "INTEGER"), ("int unsigned", "bigint", "INTEGER"),
    ("bigint unsigned", "numeric(20,0)", "TEXT"), ("bit(16)", "integer", "INTEGER"),
    ("bit(64)", "numeric(20,0)", "TEXT"), ("year", "smallint", "INTEGER"),
    ("float", "real", "REAL"), ("decimal(9,3)", "numeric(9,3)", "TEXT"),
    ("char(3)", "character varying(3)", "TEXT"), ("mediumtext", "text", "TEXT"),
    ("binary(4)", "bytea", "BLOB"), ("point", "bytea", "BLOB"), ("time(2)", "interval", "TEXT"),
    ("datetime", "timestamp(0) without time zone", "TEXT"), ("set('a','b')", "text", "TEXT"),
    ("timestamp(6) NULL", "timestamp with time zone", "TEXT"),
    (f"enum('{'x' * 64}')", "text", "TEXT"), ("enum('a')", "t_c19_enum", "TEXT"),
]
FROM_SQLITE = [
    ("INT", "bigint", "bigint"), ("intgr", "bigint", "bigint"), ("VARCHAR(2)", "text", "longtext"),
    ("FLOAT", "double precision", "double"), ("BLOB", "bytea", "longblob"),
    ("", "text", "longtext"), ("'odd; name'", "text", "longtext"), ("DATE", "date", "date"),
    ("BOOLEAN", "boolean", "tinyint(1)"), ("NUMERIC(10,2)", "numeric(21,2)", "decimal(21,2)"),
    ("NUMERIC", "numeric", "longtext"), ("DATETIME", "timestamp without time zone", "datetime(6)"),
]
MAPPINGS = {"postgres": (FROM_POSTGRES, "mysql", "sqlite"),
            "mysql": (FROM_MYSQL, "postgres", "sqlite"),
            "sqlite": (FROM_SQLITE, "postgres", "mysql")}
SOURCES = {"postgres": "source", "mysql": "mysql_source", "sqlite": "sqlite_source"}
TARGETS = {"postgres": "pg_target", "mysql": "mysql_target", "sqlite": "sqlite_target"}


@pytest.fixture(params=[(a, b) for a in SOURCES for b in TARGETS if a != b], ids="-".join)
def pair(request):
    """A source, and a target of another engine."""
    return (request.getfixturevalue(SOURCES[request.param[0]]),
            request.getfixturevalue(TARGETS[request.param[1]]))


def types(database, table):
    if database.engine == "mysql":  # MariaDB still shows display widths.
        return [re.sub(r"(?<!tiny)int\(\d+\)", "int", kind)
                for kind in database.types(table).values()]
    return database.column({
        "postgres": """SELECT format_type(atttypid, atttypmod) FROM pg_attribute
                       WHERE attrelid = quote_ident(%s)::regclass AND attnum > 0 ORDER BY attnum""",
        "sqlite": "SELECT type FROM pragma_table_xinfo(?)"}[database.engine], table)


def foreign_keys(database):
    """Each one's table, parent and action on delete."""
    return sorted(database.sql({
        "postgres": """SELECT conrelid::regclass::text, confrelid::regclass::text,
                       confdeltype = 'c' FROM pg_constraint WHERE contype = 'f'""",
        "mysql": """SELECT table_name, referenced_table_name, delete_rule = 'CASCADE'
                    FROM information_schema.referential_constraints
                    WHERE constraint_schema = database()""",
        "sqlite": """SELECT s.name, "table", on_delete = 'CASCADE' FROM sqlite_master s,
                     pragma_foreign_key_list(s.name) WHERE seq = 0"""}[database.engine]))


def refuses(database, *statements):
    for statement in statements:
        with pytest.raises(REFUSED):
            database.each(statement)


def test_types_are_widened(lockstep, pair):
    source, target = pair
    rows, *engines = MAPPINGS[source.engine]
    if source.engine == "postgres":
        source.each("CREATE TYPE mood AS ENUM ('sad', 'Sad', 'it''s')",
                    "CREATE TYPE spaced AS ENUM ('a', 'a ')")
    source.each(f"CREATE TABLE t ({', '.join(f'c{i} {row[0]}' for i, row in enumerate(rows))})")
    lockstep("copy", source, target)
    assert types(target, "t") == [row[1 + engines.index(target.engine)] for row in rows]


def test_constraints_and_defaults_work_on_the_target(lockstep, pair):
    source, target = pair
    exact = "COLLATE utf8mb4_%s_bin" % ("nopad" if source.is_mariadb else "0900") \
        if source.engine == "mysql" else ""
    source.each(f"""
        CREATE TABLE maker (id {COUNTER[source.engine]} PRIMARY KEY, mail varchar(50) UNIQUE,
            note varchar(20) {exact} NOT NULL DEFAULT 'it''s', n int DEFAULT -5,
            state varchar(9) {exact} CHECK (state IN ('on', 'off')),
            made timestamp NULL DEFAULT CURRENT_TIMESTAMP, low int, high int,
            span int GENERATED ALWAYS AS (high - low * 2) STORED,
            CONSTRAINT ordered CHECK (low IS NULL OR (low BETWEEN 0 AND 9 AND NOT low > high)),
            CONSTRAINT halved CHECK (n / 2 < 100))""", """
        CREATE TABLE part (a int, b int, maker int, PRIMARY KEY (b, a),
            FOREIGN KEY (maker) REFERENCES maker (id) ON DELETE CASCADE)""",
                "CREATE INDEX by_a ON part (a DESC, maker)", "CREATE VIEW seen AS SELECT 1 AS one",
                "INSERT INTO maker (mail, low, high) VALUES ('a', 1, 5), ('b', 2, 9)",
                "INSERT INTO part VALUES (1, 1, 2)")
    said = lockstep("copy", source, target).text
    assert_mentions(said, "check halved on", r"view \S*seen")
    assert not re.search("ordered|default of|foreign key|generated column ", said)
    target.each("INSERT INTO maker (mail, state, low, high) VALUES ('A', 'on', 3, 7)")
    assert target.sql("SELECT id, note, n, span FROM maker WHERE made IS NOT NULL ORDER BY id") \
        == [(1, "it's", -5, 3), (2, "it's", -5, 5), (3, "it's", -5, 1)]
    refuses(target, *(f"INSERT INTO maker {row}" for row in (
        "(mail) VALUES ('a')", "(note) VALUES (NULL)", "(state) VALUES ('ON')",
        "(low, high) VALUES (10, 20)", "(low, high) VALUES (5, 4)")),
        "INSERT INTO part VALUES (1, 1, 1)")
    assert foreign_keys(target) == [("part", "maker", True)]
    assert target.value({
        "postgres": "SELECT pg_get_indexdef('by_a'::regclass) LIKE '%(a DESC, maker)'",
        "mysql": """SELECT collation = 'D' FROM information_schema.statistics
                    WHERE index_name = 'by_a' AND column_name = 'a'""",
        "sqlite": "SELECT desc FROM pragma_index_xinfo('by_a') WHERE name = 'a'"}[target.engine])


def test_counters_are_set_from_fresh_values(lockstep, pair):
    source, target = pair
    source.each(f"""CREATE TABLE t (id {COUNTER[source.engine]} PRIMARY KEY
                    {'AUTOINCREMENT' * (source.engine == 'sqlite')}, n int)""")
    lockstep("copy", source, target, "--schema-only")
    burn = *(f"INSERT INTO t (n) VALUES ({n})" for n in (1, 2)), "DELETE FROM t WHERE n = 2"
    source.each(*burn)
    lockstep("copy", source, target, "--data-only")
    target.each("INSERT INTO t (n) VALUES (9)")
    assert target.value("SELECT id FROM t WHERE n = 9") == 3
    lockstep.catch_up(source, target, "--if-exists", "replace")
    source.each(*burn)
    lockstep.catch_up()
    target.each("INSERT INTO t (n) VALUES (9)")
    assert target.value("SELECT id FROM t WHERE n = 9") == 5


def test_the_printed_ddl_runs(lockstep, pair):
    source, target = pair
    source.each("CREATE TABLE z (k varchar(9) PRIMARY KEY, s varchar(2000) DEFAULT 'x')",
                "CREATE TABLE a (k varchar(9), FOREIGN KEY (k) REFERENCES z (k))",
                "CREATE UNIQUE INDEX wide ON z (s%s)" % ("(9)" * (source.engine == "mysql")))
    script = lockstep("ddl", source, "--dialect", target.engine).out
    (target.script if target.engine == "mysql" else target.each)(script)
    target.each("INSERT INTO z VALUES ('k', 'a'), ('K', 'A'), ('k ', 'a ')")
    refuses(target, "INSERT INTO z VALUES ('other', 'a')")
    assert foreign_keys(target) == [("a", "z", False)]


def test_postgres_features_reach_mysql(lockstep, source, mysql_target):
    source.each("""
        CREATE SEQUENCE loose START 70;
        CREATE DOMAIN positive AS int NOT NULL DEFAULT 1 CHECK (VALUE > 0);
        CREATE TABLE tag (a text, b bytea, url text UNIQUE, body text DEFAULT E'a\\\\' || 'b',
            p positive,
            n bigint NOT NULL DEFAULT nextval('loose'), u uuid DEFAULT gen_random_uuid(),
            never date DEFAULT 'infinity', ok bool DEFAULT true CHECK (ok), PRIMARY KEY (a, b));
        CREATE INDEX ON tag (body); COMMENT ON TABLE tag IS 'it''s'; COMMENT ON COLUMN tag.a IS 'A';
        CREATE TABLE land (id int PRIMARY KEY, code text UNIQUE);
        CREATE TABLE town (id serial PRIMARY KEY CHECK (id > 0), code text REFERENCES land (code),
                           land bigint REFERENCES land ON UPDATE CASCADE CHECK (land > 0));
        CREATE TABLE log (day int) PARTITION BY LIST (day);
        CREATE TABLE log_1 PARTITION OF log FOR VALUES IN (1);
        CREATE TABLE log_2 PARTITION OF log DEFAULT; INSERT INTO log VALUES (1), (2);
        INSERT INTO tag (a, b, url, never) SELECT a, '', repeat('x', 2000) || a, NULL
            FROM unnest(ARRAY['ann', 'Ann', 'ann ']) a; SELECT setval('loose', 500, false)""")
    said = lockstep("copy", source, mysql_target).text
    assert_mentions(said, "default of public.tag.never", "check town_id_check", "town_land_check")
    assert_same(source, mysql_target)
    assert types(mysql_target, "tag")[:4] == ["varchar(384)", "varbinary(1536)", "longtext",
                                              "longtext"]
    assert types(mysql_target, "land") == ["bigint", "varchar(768)"]
    assert foreign_keys(mysql_target) == [("town", "land", False)] * 2
    mysql_target.each("INSERT INTO tag (a, b) VALUES ('new', '')")
    assert mysql_target.sql("SELECT body, p, n, length(u), ok FROM tag WHERE a = 'new'") \
        == [("a\\b", 1, 500, 36, 1)]
    refuses(mysql_target, "UPDATE tag SET p = 0", "UPDATE tag SET p = NULL",
            "UPDATE tag SET ok = 0", "UPDATE tag SET url = repeat('y', 2000)")
    assert_mentions(mysql_target.sql("SHOW CREATE TABLE tag")[0][1], "COMMENT 'A'", "='it''s'")
    assert mysql_target.column("SELECT day FROM log ORDER BY 1") == [1, 2]


def test_long_unique_values_move_between_rows(lockstep, source, mysql_target):
    source.sql("""CREATE TABLE t (id int PRIMARY KEY, url text UNIQUE);
                  INSERT INTO t SELECT i, repeat('x', 1000) || i FROM generate_series(1, 200) i""")
    lockstep.catch_up(source, mysql_target)
    for changes in (["UPDATE t SET url = url || '-'", "DELETE FROM t WHERE id > 150"],
                    ["UPDATE t SET url = NULL WHERE id % 2 = 0",
                     "UPDATE t SET url = repeat('x', 1000) || id + 1 || '-' WHERE id % 2 = 1",
                     "INSERT INTO t SELECT id + 200, url || '+' FROM t"]):
        source.each(*changes)
        lockstep.catch_up()
        assert_same(source, mysql_target)


@pytest.mark.parametrize("kind, count, value", [
    ("varchar(5000)", 20, "repeat('😀', 5000)"), ("varchar(60)", 100, "repeat('😀', 60)"),
    ("text", 300, "'x'")])
def test_a_wide_table_fits_mysql(lockstep, source, mysql_target, kind, count, value):
    if count == 300 and not mysql_target.is_mariadb:  # for innodb_strict_mode
        mysql_target.admin.sql("GRANT SESSION_VARIABLES_ADMIN ON *.* TO app")
    columns = ", ".join(f"c{i} {kind} DEFAULT {value}" for i in range(count))
    source.sql(f"""CREATE TABLE t (id int PRIMARY KEY, {columns});
                   CREATE INDEX ON t (c0, c1); INSERT INTO t (id) VALUES (1)""")
    lockstep("copy", source, mysql_target)
    assert_same(source, mysql_target)


def test_mysql_features_reach_postgres(lockstep, mysql_source, pg_target):
    long = "i" * 63
    mysql_source.each(f"""
        CREATE TABLE a (id bigint unsigned AUTO_INCREMENT PRIMARY KEY COMMENT 'it''s',
            e enum('x', 'y') NOT NULL DEFAULT 'y', d date DEFAULT '2020-02-29', k varchar(5) UNIQUE,
            at timestamp NULL DEFAULT NULL ON UPDATE CURRENT_TIMESTAMP,
            KEY ix (e), KEY {long}1 (d), KEY {long}2 (at), KEY b (id, e)) AUTO_INCREMENT = 40;
        CREATE TABLE b (k varchar(5), KEY ix (k), CONSTRAINT fk FOREIGN KEY (k) REFERENCES a (k));
        SET sql_mode = ''; INSERT INTO a (e, k) VALUES ('unknown', 'ann');
        INSERT INTO b VALUES ('ANN')""")
    pg_target.sql("CREATE TABLE other (n int); CREATE INDEX k ON other (n)")
    for _ in range(2):
        said = lockstep("copy", mysql_source, pg_target, "--if-exists", "replace").text
    assert_mentions(said, "validation of foreign key fk", "ON UPDATE CURRENT_TIMESTAMP of a.at",
                    "collations .* a.k")
    assert set(pg_target.column("SELECT indexname FROM pg_indexes WHERE tablename IN ('a', 'b')")) \
        == {"a_pkey", "a_k_idx", "ix", "ix_2", "b_2", long, long[:61] + "_2"}
    assert pg_target.column("SELECT convalidated FROM pg_constraint WHERE contype = 'f'") == [False]
    pg_target.sql("INSERT INTO a DEFAULT VALUES")
    assert pg_target.sql("SELECT id::int, e, d::text FROM a ORDER BY 1") \
        == [(40, "", "2020-02-29"), (41, "y", "2020-02-29")]
    assert pg_target.value("SELECT col_description('a'::regclass, 1)") == "it's"


def test_sqlite_definitions_are_read_as_people_write_them(lockstep, sqlite_source, pg_target):
    sqlite_source.each("""
        CREATE TABLE [a (b] (/* a, b */ [Id] INTEGER PRIMARY KEY, -- CHECK (0)
            "check" TEXT DEFAULT "x" CHECK (length("check") < 3), f BOOLEAN DEFAULT 1,
            at TEXT DEFAULT (datetime('now')), CONSTRAINT flag CHECK (F IN (0, 1)));
        CREATE TABLE c (p CONSTRAINT up REFERENCES "A (B" DEFERRABLE INITIALLY DEFERRED,
                        q TEXT REFERENCES "a (b" ("check"), r REFERENCES absent (id));
        INSERT INTO [a (b] (id) VALUES (7); INSERT INTO c (p) VALUES (7)""")
    said = lockstep("copy", sqlite_source, pg_target).text
    assert_mentions(said, "c_q_fkey on c: its parent columns are not unique", "c_r_fkey")
    assert pg_target.sql("""SELECT conname, condeferred FROM pg_constraint
                            WHERE contype IN ('c', 'f') AND connamespace = 'public'::regnamespace
                            ORDER BY 1""") \
        == [("a (b_check_check", False), ("flag", False), ("up", True)]
    assert pg_target.sql("""INSERT INTO "a (b" DEFAULT VALUES
                            RETURNING "Id", "check", f, length(at)""") == [(8, "x", True, 19)]


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_sqlite_booleans_may_be_spelt_as_text(lockstep, request, sqlite_source, engine):
    target = request.getfixturevalue(TARGETS[engine])
    sqlite_source.each("""
        CREATE TABLE t (id INTEGER PRIMARY KEY ON CONFLICT REPLACE, a boolean DEFAULT 't',
            b boolean DEFAULT '1', c boolean DEFAULT 'f', d boolean DEFAULT 'maybe', s text);
        CREATE INDEX folded ON t (s\nCOLLATE NOCASE); INSERT INTO t (id, d) VALUES (1, NULL)""")
    assert_mentions(lockstep.catch_up(sqlite_source, target).text, "default of t.d",
                    "ON CONFLICT clauses of t", "collation of index folded")
    sqlite_source.each("INSERT INTO t (id, d) VALUES (2, NULL)")
    lockstep.catch_up()
    lockstep("verify")
    target.each("INSERT INTO t (id) VALUES (3)")
    assert target.sql("SELECT a, b, c, d FROM t") == [(1, 1, 0, None)] * 3


def test_what_postgres_alone_has_is_listed(lockstep, source, mysql_target):
    recent = source.value("SELECT current_setting('server_version_num')::int >= 150000")
    source.each(f"""
        CREATE SEQUENCE invoice;
        CREATE TABLE p (id int GENERATED ALWAYS AS IDENTITY (INCREMENT 10 CYCLE) PRIMARY KEY,
            t int, code char(3) UNIQUE {'NULLS NOT DISTINCT' * recent}, UNIQUE (t, id),
            made timestamp DEFAULT (now() AT TIME ZONE 'utc'),
            seen timestamp DEFAULT timezone('UTC', now()));
        CREATE TABLE c (id serial, t int, p int, code varchar(3) REFERENCES p (code),
            n int NOT NULL CONSTRAINT needed REFERENCES p ON DELETE SET NULL DEFERRABLE,
            CONSTRAINT tenant FOREIGN KEY (t, p) REFERENCES p (t, id) MATCH FULL
                {'ON DELETE SET NULL (p)' * recent})""")
    said = lockstep("copy", source, mysql_target).text
    assert_mentions(said, "sequence public.invoice", "INCREMENT BY 10 of sequence public.p_id_seq",
                    "CYCLE of", "SET NULL of foreign key needed on public.c: n is NOT NULL",
                    "DEFERRABLE of foreign key needed", "MATCH FULL of foreign key tenant",
                    "c_code_fkey on public.c: its ends would differ",
                    *["NULLS NOT DISTINCT", "SET NULL of foreign key tenant"] * recent)
    assert not re.search("c_id_seq|default of", said)
    mysql_target.each("INSERT INTO p (id, t) VALUES (1, 7), (2, 7)",
                      "INSERT INTO c (t, p, n) VALUES (7, 1, 2)")
    refuses(mysql_target, "DELETE FROM p WHERE id = 1")
    assert mysql_target.column("""SELECT abs(timestampdiff(MINUTE, made, utc_timestamp())) < 9
                                  AND made = seen FROM p""") == [1, 1]


def test_a_unique_prefix_is_listed(lockstep, mysql_source):
    mysql_source.each("CREATE TABLE t (s text, UNIQUE KEY head (s(5)))")
    assert_mentions(lockstep("ddl", mysql_source, "--dialect", "sqlite").err,
                    "prefix of unique index head on t")


def test_a_deeply_nested_check_is_listed(lockstep, sqlite_source):
    sqlite_source.each(f"CREATE TABLE t (n INT CHECK ({'(' * 50}n > 0{')' * 50}))")
    assert_mentions(lockstep("ddl", sqlite_source, "--dialect", "mysql").err, "check t_n_check")


@pytest.mark.parametrize("columns, target, cause", [
    ("xmin int", "pg_target", "xmin.*keeps that name"),
    ('"é" int, "É" int', "mysql_target", "case"),
    (f"{'c' * 63}1 int, {'c' * 63}2 int", "pg_target", "63 bytes")])
def test_impossible_names_are_reported_first(lockstep, request, sqlite_source, columns, target,
                                             cause):
    target = request.getfixturevalue(target)
    sqlite_source.each("CREATE TABLE a (n int)", f"CREATE TABLE t ({columns})")
    assert_mentions(lockstep.fails("sync", sqlite_source, target), cause, "--exclude-column")
    assert target.tables() == [] == sqlite_source.own_tables()


@pytest.mark.parametrize("dialect, good", [
    ("postgres", "timestamp(3) with time zone"), ("postgres", "public.geometry(Point, 4326)[]"),
    ("mysql", "varchar(9) character set latin1"), ("mysql", "ENUM('a', 'b')"),
    ("sqlite", "DECIMAL(5, 2)")])
def test_a_chosen_type_is_only_a_type(lockstep, sqlite_source, dialect, good):
    sqlite_source.each("CREATE TABLE t (c TEXT)")
    ddl = "ddl", sqlite_source, "--dialect", dialect, "--column-type"
    assert good in lockstep(*ddl, f"t.c={good}").out
    for extra in " NOT NULL", ", d int", "); DROP TABLE t", " -- ", " /* */", " DEFAULT 5":
        assert_mentions(lockstep(*ddl, f"t.c={good}{extra}", status=2).err, "type")


def test_sakila_keeps_its_foreign_keys(lockstep, sakila, mysql_target, pg_target):
    lockstep("copy", sakila, mysql_target, "--schema-only")
    lockstep("copy", mysql_target, pg_target, "--schema-only")
    assert len(foreign_keys(sakila)) == 40
    assert foreign_keys(sakila) == foreign_keys(mysql_target) == foreign_keys(pg_target)
    assert "enum('G','PG','PG-13','R','NC-17')" in types(mysql_target, "film")


def test_chinook_gets_real_types(lockstep, sample_data, sqlite_source, mysql_target):
    script = (sample_data / "chinook/Chinook_Sqlite.sql").read_text(encoding="utf-8-sig")
    sqlite_source.each(script[:script.index("INSERT INTO")])
    assert "not carried" not in lockstep("copy", sqlite_source, mysql_target).text.lower()
    assert types(mysql_target, "Invoice") == ["bigint", "bigint", "datetime(6)", *["longtext"] * 5,
                                              "decimal(21,2)"]
    assert foreign_keys(mysql_target) == foreign_keys(sqlite_source)
