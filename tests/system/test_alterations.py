"""Schema changes that keep a table's rows are made on the target, and load nothing again."""

import random
import re
import time

import pytest

from databases import assert_same, quote
from mysql_databases import backquote
from portable import DATABASE_ERRORS, SEED, pairs, repeating
from product import assert_mentions

START = """
    CREATE TABLE owners (id int PRIMARY KEY, n int, name varchar(10) NOT NULL, mood {mood});
    CREATE TABLE items (id int PRIMARY KEY, n int, a varchar(10), b varchar(10), c int, gone int,
                        code int, owner int, CONSTRAINT small CHECK (c < 100),
                        CONSTRAINT old_owner FOREIGN KEY (owner) REFERENCES owners (id));
    CREATE INDEX by_a ON items (a); CREATE INDEX by_gone ON items (gone, c);
    CREATE UNIQUE INDEX one_code ON items (code); CREATE INDEX by_c ON items (c);
    CREATE TABLE notes (id int, n int, body varchar(20));
    CREATE TABLE old (id int PRIMARY KEY, owner int, FOREIGN KEY (owner) REFERENCES owners (id));
    CREATE TABLE x (id int PRIMARY KEY, was_x int);
    INSERT INTO owners VALUES (1, 0, 'ann', 'sad'), (2, 0, 'bob', 'glad'), (3, 0, 'cy', NULL);
    INSERT INTO items VALUES (1, 0, 'a1', 'b1', 1, 1, 1, 1), (2, 0, 'a2', 'b2', 2, 2, 2, 2);
    INSERT INTO old VALUES (1, 3); INSERT INTO x VALUES (1, 1);"""
BEGINNINGS = {
    "postgres": "CREATE TYPE mood AS ENUM ('sad', 'glad');" + START.format(mood="mood") + """
        CREATE TABLE sales (id int PRIMARY KEY, n int, note text) PARTITION BY RANGE (id);
        CREATE TABLE s1 PARTITION OF sales FOR VALUES FROM (0) TO (10);
        CREATE TABLE s2 PARTITION OF sales FOR VALUES FROM (10) TO (20);
        CREATE TABLE s3 PARTITION OF sales FOR VALUES FROM (20) TO (30);
        CREATE TABLE s4 (id int PRIMARY KEY, n int, note text);
        CREATE TABLE base (id int PRIMARY KEY, p int, q date);
        CREATE TABLE heir (own int, PRIMARY KEY (id)) INHERITS (base);
        INSERT INTO sales VALUES (1, 0, 'one'), (11, 0, 'eleven'), (21, 0, 'twenty-one');
        INSERT INTO s4 VALUES (31, 0, 'thirty-one');
        INSERT INTO base VALUES (1, 1, NULL); INSERT INTO heir VALUES (2, 2, '2024-02-29', 2)""",
    "mysql": START.format(mood="enum('sad', 'glad')"),
}
WRITES = """UPDATE items SET n = n + 1; UPDATE owners SET n = n + 1 WHERE id = 1;
            INSERT INTO notes (id, n) VALUES (1, 1)"""

# Each line is a transaction: for both engines, or PostgreSQL's and then MySQL's.
ACTS = [[
    "ALTER TABLE items ADD qty int NOT NULL DEFAULT 7",
    "ALTER TABLE items ADD label varchar(12) DEFAULT 'it''s é', ADD price decimal(6,2) DEFAULT 1.5",
    "ALTER TABLE notes ADD day date DEFAULT '2024-02-29'",
    "UPDATE notes SET n = 2",
    ("ALTER TABLE items ADD raw bytea DEFAULT '\\x00ff', ADD flag boolean DEFAULT true",
     "ALTER TABLE items ADD raw varbinary(4) DEFAULT 'ab' AFTER n, ADD flag bool DEFAULT true"),
    "ALTER TABLE items ADD late int",
    "INSERT INTO items (id, n, code) VALUES (3, 0, 3)",
    "UPDATE items SET late = id",
    ("ALTER TABLE items ALTER late SET NOT NULL", "ALTER TABLE items MODIFY late int NOT NULL"),
    "ALTER TABLE items ALTER late SET DEFAULT 0",
    ("ALTER TABLE sales ADD tax int DEFAULT 5; ALTER TABLE s4 ADD tax int DEFAULT 6", None),
    ("ALTER TABLE base ADD r int DEFAULT 3", None),
], [
    "ALTER TABLE items RENAME COLUMN a TO aa",
    "UPDATE items SET aa = 'new a' WHERE id = 1",
    "ALTER TABLE items DROP COLUMN gone",
    "ALTER TABLE items ALTER qty SET DEFAULT 8",
    ("ALTER TABLE owners ALTER name TYPE varchar(30), ALTER name DROP NOT NULL",
     "ALTER TABLE owners MODIFY name varchar(30)"),
    ("ALTER TYPE mood ADD VALUE 'meh' BEFORE 'glad'",
     "ALTER TABLE owners MODIFY mood enum('sad', 'glad', 'meh')"),
    "INSERT INTO owners VALUES (4, 0, 'a name that is much longer', 'meh'), (5, 0, NULL, NULL)",
    ("CREATE TYPE size AS ENUM ('s', 'm'); ALTER TABLE owners ADD size size DEFAULT 'm'",
     "ALTER TABLE owners ADD size enum('s', 'm') DEFAULT 'm'"),
    ("ALTER TABLE sales RENAME note TO remark; ALTER TABLE s4 RENAME note TO remark", None),
    ("ALTER TABLE ONLY base DROP q; ALTER TABLE base RENAME p TO pp", None),
], [
    ("DROP INDEX one_code", "DROP INDEX one_code ON items"),
    "ALTER TABLE items DROP CONSTRAINT small", "ALTER TABLE items DROP CONSTRAINT old_owner",
    "INSERT INTO items (id, n, c, code) VALUES (4, 0, 500, 1)",
    "UPDATE items SET late = id",
    "CREATE UNIQUE INDEX one_late ON items (late)",
    ("ALTER INDEX by_c RENAME TO c_index", "ALTER TABLE items RENAME INDEX by_c TO c_index"),
    "ALTER TABLE items ADD CONSTRAINT positive CHECK (qty > 0)",
    """ALTER TABLE items ADD CONSTRAINT new_owner FOREIGN KEY (owner) REFERENCES owners (id)
       ON DELETE RESTRICT""",
    (None, "ALTER TABLE items ADD twice int AS (qty * 2) VIRTUAL"),
    ("CREATE INDEX few ON items (lower(b)) WHERE c > 1", None),
    "DROP TABLE old", "DELETE FROM owners WHERE id = 3",
    "INSERT INTO x VALUES (3, 3)", "ALTER TABLE x RENAME TO z", "INSERT INTO z VALUES (4, 4)",
    ("ALTER TABLE sales DETACH PARTITION s2; DROP TABLE s3", None),
    ("ALTER TABLE sales ATTACH PARTITION s4 FOR VALUES FROM (30) TO (40)", None),
    ("CREATE INDEX by_tax ON sales (tax); ALTER TABLE sales ADD CHECK (tax > 0)", None),
    ("INSERT INTO sales VALUES (32, 0, 'new')", None),
]]

# The columns that may be NULL; each plain index's uniqueness and columns; foreign keys' columns.
SHAPE = {
    "postgres": [
        """SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0
           AND NOT attisdropped AND NOT attnotnull""",
        """SELECT indisunique::int || ' ' || string_agg(attname, ',') FROM pg_index
           JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
           WHERE indrelid = %s::regclass AND NOT indisprimary AND indpred IS NULL
           GROUP BY indexrelid, indisunique""",
        """SELECT confrelid::regclass::text FROM pg_constraint
           WHERE conrelid = %s::regclass AND contype = 'f'"""],
    "mysql": [
        """SELECT column_name FROM information_schema.columns WHERE table_schema = database()
           AND table_name = %s AND is_nullable = 'YES'""",
        """SELECT concat(1 - non_unique, ' ', group_concat(column_name))
           FROM information_schema.statistics WHERE table_schema = database() AND table_name = %s
           AND index_name <> 'PRIMARY' GROUP BY index_name, non_unique""",
        """SELECT referenced_table_name FROM information_schema.referential_constraints
           WHERE constraint_schema = database() AND table_name = %s"""],
    "sqlite": [
        'SELECT name FROM pragma_table_xinfo(?) WHERE NOT "notnull"',
        """SELECT "unique" || ' ' || (SELECT group_concat(name) FROM pragma_index_info(l.name))
           FROM pragma_index_list(?) l WHERE origin = 'c'""",
        'SELECT "table" FROM pragma_foreign_key_list(?)'],
}


def play(source, act):
    for line in act:
        if statement := line if isinstance(line, str) else line[source.engine == "mysql"]:
            source.sql(statement)


def shape(database, table):
    """Without the index that MySQL makes for a foreign key."""
    return [sorted(set(database.column(query, table)) - {"0 owner"})
            for query in SHAPE[database.engine]]


def definition(database, table):
    """The engine's own words, in no order."""
    text = (database.tool("pg_dump", "-s", "-t", table) if database.engine == "postgres"
            else database.sql(f"SHOW CREATE TABLE {table}")[0][1])
    return sorted(line.strip(" ,") for line in text.splitlines()
                  if not re.match(r"--|\\|$|.*REPLICA IDENTITY", line))


def cuts(target):
    own = "lockstep." if target.engine == "postgres" else "lockstep_"
    return sorted(target.sql(f"SELECT number, cut, edition FROM {own}tables"))


def refuses(database, statement):
    with pytest.raises(DATABASE_ERRORS):
        database.sql(statement)


def begin(lockstep, source, target):
    if target.engine == "postgres":
        target.allow_replica_role()
    source.sql(BEGINNINGS[source.engine])
    lockstep.catch_up(source, target)
    target.sql("CREATE INDEX mine ON notes (body)")
    target.sql("CREATE VIEW names AS SELECT id, name FROM owners")
    return cuts(target)


def check_ending(source, target, loaded):
    assert cuts(target) == loaded
    assert_same(source, target)
    assert shape(target, "notes")[1] == ["0 body"]
    assert target.value("SELECT name FROM names WHERE id = 4") == "a name that is much longer"
    assert target.sql("SELECT * FROM old") == [(1, 3)]
    assert shape(target, "old")[2] == []
    for table in {name.removeprefix("public.") for name in source.tables()} - {"notes"}:
        assert shape(target, table) == shape(source, table), table
        if source.engine == target.engine:
            assert definition(target, table) == definition(source, table)
    if source.engine == "postgres":
        assert target.sql("SELECT id, remark, tax FROM sales ORDER BY 1") == [
            (1, "one", 5), (31, "thirty-one", 6), (32, "new", 5)]
    if source.engine == "postgres" and target.engine != "sqlite":
        assert target.column("SELECT id FROM owners WHERE id <> 5 ORDER BY mood") == [1, 4, 2]
    target.sql("INSERT INTO items (id) VALUES (9)")
    assert target.sql("SELECT qty, label, late FROM items WHERE id = 9") == [(8, "it's é", 0)]
    refuses(target, "UPDATE items SET qty = 0")
    refuses(target, "UPDATE owners SET mood = 'mad'")


@pairs("postgres-postgres", "postgres-mysql", "postgres-sqlite", "mysql-mysql", "mysql-postgres")
def test_changes_are_followed_under_writes(lockstep, any_source, any_target):
    loaded = begin(lockstep, any_source, any_target)
    sync = lockstep.follow()
    with repeating(lambda: any_source.each(*WRITES.split(";")), pause=0.05):
        for act in ACTS:
            play(any_source, act)
            lockstep.wait()
    lockstep.wait()
    sync.stop()
    assert_mentions(sync.text, "items: added column qty", "renamed column a to aa",
                    "dropped index one_code", "added check positive")
    check_ending(any_source, any_target, loaded)


@pairs("postgres-postgres", "postgres-mysql", "postgres-sqlite", "mysql-mysql", "mysql-postgres")
def test_changes_made_while_stopped_are_followed_through_kills(lockstep, any_source, any_target):
    """Each run is killed when it tells of a change, or soon after it starts."""
    loaded, moments = begin(lockstep, any_source, any_target), random.Random(SEED)
    for act in ACTS:
        any_source.each(*WRITES.split(";"))
        play(any_source, act)
    for attempt in range(8):
        sync, deadline = lockstep.start("sync"), time.monotonic() + moments.uniform(0.1, 0.5)
        sync.until(lambda: re.search(": (added|dropped|renamed) ", sync.text)
                   or time.monotonic() > deadline)
        sync.kill()
    lockstep.catch_up()
    check_ending(any_source, any_target, loaded)


FILLS = {
    "postgres": [
        "int8 DEFAULT -9223372036854775807", "float8 DEFAULT 0.1234567890123457",
        "real DEFAULT 0.1", "numeric DEFAULT 1.50", r"text DEFAULT 'a''$1 \ @ 😀'",
        "varchar(9) DEFAULT '😀'", "char(4) DEFAULT 'a'", "bool DEFAULT false", "text DEFAULT ''",
        "timestamptz DEFAULT now()", "time DEFAULT '23:59:59.25'", "interval DEFAULT '1 day'",
        "jsonb DEFAULT '{\"a\": 1}'", "int[] DEFAULT '{1,NULL}'", 'text COLLATE "C"',
        "uuid DEFAULT 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"],
    "mysql": [
        "bigint unsigned DEFAULT 18446744073709551615", "double DEFAULT 0.1234567890123457",
        "float DEFAULT 0.1", r"varchar(20) DEFAULT 'a''$1 \\\\ @ é'", "char(4) NOT NULL",
        "text NOT NULL", "varchar(5) CHARSET latin1 DEFAULT 'é'", "set('a', 'b') DEFAULT 'a,b'",
        "timestamp(2) NULL DEFAULT '2024-02-29 23:59:59.25'", "year DEFAULT 2024", "json"],
}


@pairs("postgres-postgres", "postgres-mysql", "postgres-sqlite", "mysql-mysql", "mysql-postgres")
def test_old_rows_get_the_value_of_a_new_column_of_any_type(lockstep, any_source, any_target):
    """A column that follows the clock must not, and odd names stay names."""
    mysql = any_source.engine == "mysql"
    name = (backquote if mysql else quote)("it's \"a\" `$1` @")
    any_source.sql(f"""CREATE TABLE t (id int PRIMARY KEY, a int, at timestamp(6) NULL
                       {"ON UPDATE now(6)" if mysql else ""});
                       INSERT INTO t VALUES (1, 1, '2020-01-01')""")
    lockstep.catch_up(any_source, any_target)
    loaded = cuts(any_target)
    any_source.each("INSERT INTO t (id) VALUES (2)", f"ALTER TABLE t RENAME COLUMN a TO {name}",
                    *(f"ALTER TABLE t ADD c{n} {column}"
                      for n, column in enumerate(FILLS[any_source.engine])))
    lockstep.catch_up()
    assert cuts(any_target) == loaded
    assert_same(any_source, any_target)
    if any_source.engine == any_target.engine == "postgres":
        assert definition(any_target, "t") == definition(any_source, "t")


def test_a_kill_between_a_statement_and_its_record_repeats_nothing(lockstep, source, mysql_target):
    """The changes pile up behind a lock, and leave the table with the columns that it had. Then
    the journal's rows are held in turn, so that each statement has run but is still there."""
    source.sql("CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 2, 3)")
    sync = lockstep.follow(source, mysql_target)
    loaded, pipeline = cuts(mysql_target), mysql_target.value(
        "SELECT pipeline FROM lockstep_pipelines")
    with mysql_target.connect() as other:
        other.execute(f"DO GET_LOCK('{pipeline} alters', 60)")
        for done, change in enumerate(["DROP a", "RENAME b TO a", "ADD b int DEFAULT 4"]):
            source.sql(f"ALTER TABLE t {change}; UPDATE t SET id = 1")
            sync.until(lambda: sync.text.count("changed on the source") > done)
        sync.kill()
    source.sql("INSERT INTO t VALUES (5, 6, 7)")
    journal = "SELECT place FROM lockstep_journal ORDER BY 1"
    with mysql_target.connect(autocommit=False) as reader:
        reader.execute("SELECT * FROM t")
        sync = lockstep.start("sync")
        places = sync.until(lambda: "lockstep_journal" in mysql_target.own_tables()
                            and mysql_target.column(journal))
        sync.kill()
    assert len(places) == 4
    for place in places:
        with mysql_target.connect(autocommit=False) as holder:
            holder.execute(f"""SELECT * FROM lockstep_journal
                               WHERE place = {place} AND pipeline = '{pipeline}' FOR UPDATE""")
            striking = f"info LIKE 'DELETE FROM lockstep_journal%place = ''{place}'''"
            sync = lockstep.start("sync")
            sync.until(lambda: mysql_target.admin.sql(
                f"SELECT 1 FROM information_schema.processlist WHERE {striking}"))
            sync.kill()
        assert mysql_target.column(journal)[0] == place
    lockstep.catch_up()
    assert mysql_target.sql("SELECT id, a, b FROM t ORDER BY 1") == [(1, 3, 4), (5, 6, 7)]
    assert cuts(mysql_target) == loaded
    lockstep("teardown", "--yes")
    assert mysql_target.own_tables() == []


def test_choices_and_the_users_own_objects_outlast_changes(lockstep, source, pg_target):
    pg_target.allow_replica_role()
    source.sql("""
        CREATE TABLE made (id int PRIMARY KEY, a varchar(5), b int, secret text);
        CREATE INDEX by_a ON made (lower(a)); CREATE INDEX by_id ON made (id) WHERE b > 0;
        CREATE TABLE own (id int PRIMARY KEY, secret bytea, b date, a varchar(5), z text);
        CREATE TABLE named (id int PRIMARY KEY, a int); CREATE INDEX named_a ON named (a);
        INSERT INTO made VALUES (1, 'a', 1, 's'); INSERT INTO own VALUES (1, 's', NULL, 'a')""")
    pg_target.admin.sql("CREATE ROLE reader")
    pg_target.sql("""
        CREATE TABLE own (id int PRIMARY KEY, a varchar(5), b date, secret text, c int, z text);
        CREATE INDEX kept ON own (a)""")
    lockstep.catch_up(source, pg_target, "--exclude-column", "*.secret", "--rename", "named=called",
                      "--column-type", "made.*b=bigint")
    pg_target.sql("""
        CREATE VIEW inner_view AS SELECT a FROM own; GRANT SELECT ON inner_view TO reader;
        CREATE MATERIALIZED VIEW outer_view AS SELECT * FROM inner_view;
        CREATE VIEW doomed AS SELECT b FROM own""")
    files = "SELECT pg_relation_filenode(i) FROM unnest('{by_a,called_a}'::regclass[]) i"
    loaded, built = cuts(pg_target), pg_target.column(files)
    source.sql("""
        ALTER TABLE made RENAME a TO aa; ALTER TABLE made ADD bb int DEFAULT 2;
        DROP INDEX by_id; CREATE INDEX by_id ON made (id) WHERE b > 5;
        INSERT INTO made VALUES (2, 'b', 2, 's');
        CREATE SCHEMA other; ALTER TABLE made SET SCHEMA other;
        ALTER TABLE named RENAME a TO aa; CREATE INDEX named_id ON named (id);
        ALTER TABLE own ALTER a TYPE varchar(9), DROP b, DROP secret, ADD c int DEFAULT 3;
        CREATE INDEX not_wanted ON own (c); INSERT INTO own VALUES (2, 'long text')""")
    said = lockstep.catch_up().text
    assert cuts(pg_target) == loaded
    assert pg_target.column(files.replace("by_a", "other.by_a")) == built
    assert pg_target.sql("SELECT *, pg_typeof(bb)::text FROM other.made ORDER BY 1") == [
        (1, "a", 1, 2, "bigint"), (2, "b", 2, 2, "bigint")]
    assert "b > 5" in pg_target.value("SELECT pg_get_indexdef('other.by_id'::regclass)")
    assert shape(pg_target, "called")[1] == ["0 aa", "0 id"]
    assert pg_target.sql("SELECT * FROM own ORDER BY 1") == [(1, "a", None, 3, None),
                                                             (2, "long text", None, 3, None)]
    assert pg_target.value("SELECT has_table_privilege('reader', 'inner_view', 'SELECT')")
    assert pg_target.column("SELECT * FROM outer_view") == ["a"]
    assert_mentions(said, r"lost view public.doomed.*SELECT.*b\s+FROM public.own")

    source.sql("""ALTER TABLE own RENAME z TO y; ALTER TABLE own ADD r float DEFAULT random(),
                  ALTER a TYPE text USING a || ' and more'""")
    assert_mentions(lockstep.catch_up().text, "own will be loaded again")
    assert_same(source, pg_target, "public.own")
    assert pg_target.columns("public.own") == ["id", "a", "secret", "c", "y", "r"]
    assert shape(pg_target, "own")[1] == ["0 a"]


def test_types_are_followed_and_keys_come_back_to_a_reloaded_table(lockstep, source, pg_target):
    pg_target.allow_replica_role()
    source.sql("""
        CREATE DOMAIN level AS int CHECK (VALUE < 3); CREATE TYPE tag AS ENUM ('a');
        CREATE TYPE pair AS (x int, gone text, y int);
        CREATE TABLE typed (id int PRIMARY KEY, l level, tags tag[], p pair);
        CREATE TABLE child (id serial PRIMARY KEY, typed int);
        CREATE TABLE old (id int PRIMARY KEY); CREATE TABLE new (id int PRIMARY KEY);
        INSERT INTO typed VALUES (1, 1, '{a}', '(1,g,2)'); INSERT INTO old VALUES (1)""")
    pg_target.sql("""CREATE TYPE theirs AS (a int, b int); CREATE TABLE mine (t theirs);
                     INSERT INTO mine VALUES ('(1,2)')""")
    lockstep.catch_up(source, pg_target)
    source.each("CREATE TYPE theirs AS (a int)", "ALTER TYPE tag ADD VALUE 'b'", """
        ALTER DOMAIN level DROP CONSTRAINT level_check; ALTER TYPE pair RENAME ATTRIBUTE x TO xx;
        ALTER TYPE pair DROP ATTRIBUTE gone, ADD ATTRIBUTE z date;
        INSERT INTO typed VALUES (2, 9, '{b}', '(1,2,2024-02-29)'); DROP TABLE old;
        CREATE TABLE joined (id int PRIMARY KEY); INSERT INTO joined VALUES (1);
        CREATE FUNCTION half(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 / 2';
        ALTER TABLE child ADD joined int DEFAULT 1 REFERENCES joined,
            ADD FOREIGN KEY (typed) REFERENCES typed;
        CREATE INDEX halves ON child (half(id)); INSERT INTO child (typed) VALUES (2)""")
    lockstep.catch_up()
    assert_same(source, pg_target)
    assert pg_target.value("SELECT (p).xx FROM typed WHERE id = 2") == 1
    assert pg_target.value("SELECT t::text FROM mine") == "(1,2)"
    assert definition(pg_target, "child") == definition(source, "child")

    source.sql("ALTER TABLE new RENAME TO old; INSERT INTO old VALUES (2)")
    lockstep.catch_up()
    [retired] = [name for name in pg_target.tables() if "old_dropped" in name]
    assert [pg_target.column(f"SELECT * FROM {name}") for name in (retired, "old")] == [[1], [2]]


def test_a_replaced_enum_is_replaced(lockstep, source, pg_target):
    source.sql("""CREATE TYPE mood AS ENUM ('sad', 'meh', 'glad');
        CREATE TABLE t (id int PRIMARY KEY, m mood); CREATE TABLE u (id int PRIMARY KEY, m mood[]);
        INSERT INTO t VALUES (1, 'sad'), (2, 'glad')""")
    lockstep.catch_up(source, pg_target)
    pg_target.sql("CREATE VIEW mine AS SELECT id FROM t WHERE m = 'glad'")
    source.sql("""ALTER TYPE mood RENAME TO old; CREATE TYPE mood AS ENUM ('glad', 'new', 'sad');
        ALTER TABLE t ALTER m TYPE mood USING m::text::mood; INSERT INTO u VALUES (1, '{sad}')""")
    sync = lockstep.follow()
    lockstep.wait()
    source.sql("""ALTER TABLE u ALTER m TYPE mood[] USING m::text::mood[]; DROP TYPE old;
        INSERT INTO t VALUES (3, 'new'); INSERT INTO u VALUES (2, '{new}')""")
    lockstep.wait()
    assert_same(source, pg_target)
    assert pg_target.column("SELECT id FROM t ORDER BY m") == [2, 3, 1]
    assert pg_target.column("SELECT id FROM mine") == [2] and "not carried" not in sync.err
    assert pg_target.value("SELECT enum_range(m[1])::text FROM u LIMIT 1") == "{glad,new,sad}"
    sync.until(lambda: not pg_target.sql("SELECT 1 FROM pg_type WHERE typname ~ 'mood_lockstep'"))


def test_a_columns_own_check_goes_and_its_attributes_stay(lockstep, mysql_source, mysql_target):
    mysql_source.sql("""CREATE TABLE t (id int PRIMARY KEY, a int CHECK (a < 5), j json,
        h int INVISIBLE, v int, p point NOT NULL /*!80003 SRID 0 */)""")
    lockstep.catch_up(mysql_source, mysql_target)
    loaded = cuts(mysql_target)
    dropping = "MODIFY a int" if mysql_source.is_mariadb else "DROP CHECK t_chk_1"
    mysql_source.each(f"ALTER TABLE t {dropping}", "ALTER TABLE t RENAME COLUMN j TO k",
                      """ALTER TABLE t MODIFY h bigint INVISIBLE, MODIFY v int INVISIBLE,
                         MODIFY p point /*!80003 SRID 0 */, ADD i int DEFAULT 2 INVISIBLE,
                         ADD q point /*!80003 SRID 4326 */""",
                      "INSERT INTO t (id, a, k) VALUES (1, 9, '[]')")
    lockstep.catch_up()
    assert cuts(mysql_target) == loaded
    assert_same(mysql_source, mysql_target)
    assert definition(mysql_target, "t") == definition(mysql_source, "t")


def test_a_sqlite_source_is_followed_in_its_own_words(lockstep, sqlite_source, sqlite_target):
    sqlite_source.each("""CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, -- the key, (a)
                          a TEXT DEFAULT 'x' CHECK (a <> ''), b INT)""",
                       "CREATE INDEX by_a ON t (a)", "INSERT INTO t VALUES (1, 'a', 1)")
    lockstep.catch_up(sqlite_source, sqlite_target)
    loaded = cuts(sqlite_target)
    sqlite_source.each("ALTER TABLE t RENAME a TO aa", "CREATE INDEX few ON t (b + 1) WHERE b > 0")
    lockstep.catch_up()
    sqlite_source.each("INSERT INTO t (b) VALUES (2)")
    lockstep.catch_up()
    assert cuts(sqlite_target) == loaded
    assert_same(sqlite_source, sqlite_target)
    indexes = """SELECT replace(sql, '"', '') FROM sqlite_master
                 WHERE type = 'index' AND tbl_name = 't' ORDER BY name"""
    assert sqlite_target.column(indexes) == sqlite_source.column(indexes)
    refuses(sqlite_target, "UPDATE t SET aa = ''")
