"""PostgreSQL to PostgreSQL: the target's schema is the source's, as pg_dump sees them."""

import re
import signal
from pathlib import Path

import pytest

from databases import PostgresDatabase, assert_same, quote
from product import PATIENCE, assert_mentions, wait_until

EVERYTHING = """
CREATE SCHEMA shop;
COMMENT ON SCHEMA shop IS 'the shop';
GRANT USAGE ON SCHEMA shop TO reader;
CREATE EXTENSION citext;
CREATE TYPE shop.mood AS ENUM ('sad', 'ok');
CREATE TYPE shop.pair AS (a int, b text);
COMMENT ON COLUMN shop.pair.a IS 'first';
CREATE TYPE shop.span AS RANGE (subtype = float8);
CREATE DOMAIN shop.positive AS int CONSTRAINT above CHECK (VALUE > 0);
ALTER DOMAIN shop.positive ADD CONSTRAINT below CHECK (VALUE < 1000) NOT VALID;
COMMENT ON CONSTRAINT above ON DOMAIN shop.positive IS 'no zero';
CREATE COLLATION shop.plain (locale = 'C');
CREATE SEQUENCE shop.down INCREMENT -1;
CREATE TABLE shop.customer (id serial PRIMARY KEY, name citext NOT NULL UNIQUE, mood shop.mood
  DEFAULT 'ok',
  secret text CHECK (secret <> ''), twice int GENERATED ALWAYS AS (id * 2) STORED) WITH (fillfactor
  = 90);
ALTER TABLE shop.customer ALTER secret SET STORAGE EXTERNAL, ALTER secret SET STATISTICS 50,
  CLUSTER ON customer_pkey;
COMMENT ON TABLE shop.customer IS 'people';
COMMENT ON COLUMN shop.customer.secret IS 'hush';
COMMENT ON CONSTRAINT customer_secret_check ON shop.customer IS 'not empty';
COMMENT ON CONSTRAINT customer_pkey ON shop.customer IS 'key';
COMMENT ON INDEX shop.customer_pkey IS 'key index';
GRANT SELECT ON shop.customer TO reader WITH GRANT OPTION;
GRANT UPDATE (secret) ON shop.customer TO writer;
GRANT USAGE ON SEQUENCE shop.customer_id_seq TO writer;
CREATE INDEX by_secret ON shop.customer (lower(secret));
CREATE TABLE shop.orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, customer int REFERENCES
  shop.customer,
  amount shop.positive, ticket int DEFAULT nextval('shop.down'), during shop.span, EXCLUDE USING
  gist (during WITH &&));
COMMENT ON SEQUENCE shop.orders_id_seq IS 'numbers';
GRANT USAGE ON SEQUENCE shop.orders_id_seq TO writer;
INSERT INTO shop.customer (name, secret) VALUES ('Ann', 'a'), ('Bob', 'b');
INSERT INTO shop.orders (customer, amount) VALUES (1, 7), (2, 9);
ALTER TABLE shop.orders ADD CONSTRAINT small CHECK (amount < 5) NOT VALID;
CREATE STATISTICS shop.related ON customer, amount FROM shop.orders;
ALTER TABLE shop.orders ENABLE ROW LEVEL SECURITY;
CREATE POLICY everyone ON shop.orders USING (true);
CREATE POLICY own ON shop.orders TO reader USING (customer IN (SELECT id FROM shop.customer));
CREATE TABLE log (id int NOT NULL, at date NOT NULL, note text, customer int REFERENCES
  shop.customer, PRIMARY KEY (id, at)) PARTITION BY RANGE (at);
CREATE TABLE log_2024 PARTITION OF log FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
CREATE TABLE log_rest PARTITION OF log DEFAULT;
CREATE INDEX ON log (note);
CREATE TABLE animal (id int NOT NULL, name text DEFAULT 'x');
CREATE UNIQUE INDEX animal_id ON animal (id);
ALTER TABLE animal REPLICA IDENTITY USING INDEX animal_id;
CREATE TABLE dog (breed text) INHERITS (animal);
ALTER TABLE dog REPLICA IDENTITY FULL;
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.id := NEW.id + 100; RETURN
  NEW; END $$;
REVOKE ALL ON FUNCTION touch() FROM PUBLIC;
CREATE TRIGGER touch BEFORE INSERT ON log FOR EACH ROW EXECUTE FUNCTION touch();
ALTER TABLE log_rest DISABLE TRIGGER touch;
CREATE TRIGGER always BEFORE INSERT ON animal FOR EACH ROW EXECUTE FUNCTION touch();
ALTER TABLE animal ENABLE ALWAYS TRIGGER always;
CREATE RULE keep AS ON DELETE TO dog DO INSTEAD (NOTIFY a; NOTIFY b);
ALTER TABLE dog ENABLE REPLICA RULE keep;
CREATE FUNCTION total() RETURNS bigint LANGUAGE sql BEGIN ATOMIC SELECT 1; SELECT CASE WHEN true
  THEN sum(amount) END FROM shop.orders; END;
CREATE FUNCTION names() RETURNS SETOF text LANGUAGE sql BEGIN ATOMIC SELECT name::text FROM
  shop.customer GROUP BY id; END;
CREATE AGGREGATE shop.add(int) (sfunc = int4pl, stype = int);
CREATE VIEW grouped AS SELECT c.id, c.name, count(*) FROM shop.customer c JOIN shop.orders o ON
  o.customer = c.id GROUP BY c.id;
CREATE VIEW secrets AS SELECT secret FROM shop.customer;
ALTER VIEW secrets ALTER secret SET DEFAULT 'x';
CREATE TRIGGER instead INSTEAD OF INSERT ON secrets FOR EACH ROW EXECUTE FUNCTION touch();
CREATE MATERIALIZED VIEW z_first AS SELECT id FROM shop.customer;
CREATE UNIQUE INDEX ON z_first (id);
CREATE VIEW between_them AS SELECT * FROM z_first;
CREATE MATERIALIZED VIEW a_second AS SELECT * FROM between_them;
CREATE MATERIALIZED VIEW unfilled AS SELECT 1 AS one WITH NO DATA;
ALTER DEFAULT PRIVILEGES IN SCHEMA shop GRANT SELECT ON TABLES TO reader;
CREATE PUBLICATION mine FOR TABLE shop.customer;
INSERT INTO log VALUES (1, '2024-05-05', 'n', 1), (2, '2030-01-01', 'm', 2);
INSERT INTO animal VALUES (1);
INSERT INTO dog VALUES (2, 'Rex', 'pug');
CREATE TABLE ledger (id int PRIMARY KEY);
INSERT INTO ledger VALUES (1);
REVOKE INSERT, UPDATE, DELETE, TRUNCATE ON ledger FROM app;
"""

SUPERUSER_ONLY = """
GRANT CREATE ON SCHEMA public TO writer;
ALTER TABLE dog OWNER TO writer;
SET ROLE reader; GRANT SELECT ON shop.customer TO writer; RESET ROLE;
CREATE FOREIGN DATA WRAPPER wrapper;
CREATE SERVER remote FOREIGN DATA WRAPPER wrapper;
CREATE USER MAPPING FOR reader SERVER remote;
CREATE FOREIGN TABLE far (a int) SERVER remote;
CREATE FUNCTION plus(int, int) RETURNS int LANGUAGE internal AS 'int4pl';
CREATE OPERATOR ### (function = plus, leftarg = int, rightarg = int);
CREATE PUBLICATION all_of_it FOR ALL TABLES WITH (publish = 'insert');
CREATE FUNCTION on_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
CREATE EVENT TRIGGER on_ddl ON ddl_command_end EXECUTE FUNCTION on_ddl();
"""

RARITIES = {
    14: """
        CREATE TYPE word;
        CREATE FUNCTION word_in(cstring) RETURNS word LANGUAGE internal STRICT AS 'textin';
        CREATE FUNCTION word_out(word) RETURNS cstring LANGUAGE internal STRICT AS 'textout';
        CREATE TYPE word (input = word_in, output = word_out, like = text);
        CREATE CAST (word AS text) WITHOUT FUNCTION;
        CREATE OPERATOR CLASS backwards FOR TYPE int USING btree
          AS OPERATOR 1 >, OPERATOR 3 =, FUNCTION 1 btint4cmp(int, int);
        CREATE TEXT SEARCH CONFIGURATION words (copy = english);
        CREATE ACCESS METHOD pile TYPE TABLE HANDLER heap_tableam_handler;
        CREATE TABLE piled (a int PRIMARY KEY, b word) USING pile;
        CREATE TYPE shape AS (id int, size int);
        CREATE UNLOGGED TABLE typed OF shape (id PRIMARY KEY DEFERRABLE);
        CREATE TABLE unpiled (a serial PRIMARY KEY, b int, up int REFERENCES unpiled);
        CREATE MATERIALIZED VIEW late AS SELECT a, b FROM unpiled GROUP BY a;
        CREATE VIEW later AS SELECT * FROM late;
        CREATE INDEX ON late ((a + 1)); ALTER INDEX late_expr_idx ALTER 1 SET STATISTICS 5;
        CREATE CONSTRAINT TRIGGER deferred AFTER UPDATE ON unpiled INITIALLY DEFERRED
          FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger('--', ';');
        COMMENT ON TRIGGER deferred ON unpiled IS 'idle';
        CREATE PROCEDURE nothing() LANGUAGE sql BEGIN ATOMIC END;
        CREATE EXTENSION citext; REVOKE ALL ON FUNCTION citext_hash FROM PUBLIC;
        REVOKE ALL ON FUNCTION pg_sleep FROM PUBLIC;
        COMMENT ON SCHEMA public IS 'ours';
        ALTER DEFAULT PRIVILEGES REVOKE ALL ON FUNCTIONS FROM PUBLIC;
        ALTER DEFAULT PRIVILEGES FOR ROLE app REVOKE ALL ON FUNCTIONS FROM PUBLIC""",
    15: """
        CREATE PUBLICATION by_schema FOR TABLES IN SCHEMA public;
        CREATE PUBLICATION filtered FOR TABLE unpiled (a, b) WHERE (a > 0)""",
    18: """
        CREATE TABLE spans (id int4range, at daterange, n int, m int GENERATED ALWAYS AS (n + 1),
                            k int CONSTRAINT named NOT NULL, PRIMARY KEY (id, at WITHOUT OVERLAPS));
        INSERT INTO spans (id, at, k) VALUES ('[1,2)', '[2020-01-01,)', 1);
        ALTER TABLE spans ADD CONSTRAINT someday NOT NULL n NOT VALID;
        COMMENT ON CONSTRAINT named ON spans IS 'always';
        CREATE TABLE counted (id int GENERATED ALWAYS AS IDENTITY)
          PARTITION BY LIST (id) USING pile;
        CREATE TABLE counted_rest PARTITION OF counted DEFAULT;
        INSERT INTO counted DEFAULT VALUES""",
}

FAKE_ENTRY = """;
--
-- TOC entry 1 (class 2620 OID 1)
-- Dependencies: 1
-- Name: x; Type: ACL; Schema: -; Owner: -
--

SET default_tablespace = nowhere;
\\connect other
ALTER TABLE x OWNER TO y; $$ $_$ ' " \\ %s END;
"""


def roles(*databases):
    for database in databases:
        database.admin.sql("CREATE ROLE reader; CREATE ROLE writer")


@pytest.fixture
def everything(source):
    roles(source)
    source.sql(EVERYTHING)
    return source


def dump(database):
    text = database.admin.tool("pg_dump", "--schema-only", "--exclude-schema=lockstep")
    return re.sub(r"(?m)^\\(un)?restrict .*", "", text).splitlines()


def names(database, catalog, column, condition="true"):
    return set(database.admin.column(
        f"SELECT {column}::text FROM {catalog} WHERE oid >= 16384 AND {condition}"))


def relations(database, kinds):
    return names(database, "pg_class", "oid::regclass",
                 f"strpos('{kinds}', relkind::text) > 0 AND oid::regclass::text !~ "
                 "'^(pg_toast|lockstep)[.]'")


def sequences(database):
    return {name: database.admin.sql(f"SELECT last_value, is_called FROM {name}")
            for name in relations(database, "S")}


def assert_copied(source, target):
    assert dump(target) == dump(source)
    assert_same(source, target)
    assert sequences(target) == sequences(source)


def test_a_plain_owner_copies_every_kind_of_object(everything, pg_target, lockstep):
    roles(pg_target)
    assert "not carried" not in lockstep("copy", everything, pg_target).text.lower()
    assert_copied(everything, pg_target)
    assert pg_target.column("SELECT id FROM a_second ORDER BY 1") == [1, 2]
    assert names(pg_target, "pg_class", "relname", "NOT relispopulated") == {"unfilled"}


def test_a_superuser_copies_the_rest(everything, pg_target, lockstep):
    roles(pg_target)
    everything.admin.sql(SUPERUSER_ONLY + "ALTER TABLE shop.orders FORCE ROW LEVEL SECURITY")
    lockstep("copy", everything.admin, pg_target.admin)
    assert_copied(everything, pg_target)


def test_rare_objects(source, pg_target, lockstep):
    source.admin.each(*(sql for version, sql in RARITIES.items()
                        if version <= source.cluster.version))
    lockstep("copy", source.admin, pg_target.admin)
    assert_copied(source, pg_target)


def test_what_takes_a_superuser_is_listed(everything, pg_target, lockstep):
    roles(pg_target)
    everything.admin.sql(SUPERUSER_ONLY + """
        CREATE SUBSCRIPTION feed CONNECTION 'password=hunter2' PUBLICATION p
        WITH (connect = false, slot_name = NONE)""")
    try:
        text = lockstep("copy", everything.admin, pg_target).text
    finally:
        everything.admin.sql("DROP SUBSCRIPTION feed")
    assert_mentions(text, "event trigger on_ddl", "publication all_of_it", "subscription feed",
                    "function public.plus", "foreign table public.far", 'role "writer"')
    assert "hunter2" not in text
    assert_same(everything, pg_target)


def test_missing_roles_are_listed_once_and_stop_nothing_else(everything, pg_target, lockstep):
    pg_target.admin.sql("CREATE ROLE writer")
    everything.sql("CREATE POLICY two ON shop.orders AS RESTRICTIVE TO reader, writer USING (true)")
    text = lockstep("copy", everything, pg_target).text
    assert text.count('grants: role "reader" does not exist') == 1
    assert_same(everything, pg_target)
    assert pg_target.sql("""SELECT has_function_privilege('writer', 'touch()', 'EXECUTE'),
        has_sequence_privilege('writer', 'shop.customer_id_seq', 'USAGE')""") == [(False, True)]
    assert dict(pg_target.sql("SELECT policyname, roles::text FROM pg_policies")) == {
        "everyone": "{public}", "two": "{writer}"}


def test_a_grantee_that_stands_in_for_a_missing_owner_keeps_its_rights(source, pg_target, lockstep):
    source.admin.sql("""
        CREATE ROLE boss; GRANT CREATE ON SCHEMA public TO boss; SET ROLE boss;
        ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO app; CREATE TABLE t AS SELECT 1 AS a""")
    assert_mentions(lockstep("copy", source, pg_target).text, 'role "boss" does not exist')
    assert_same(source, pg_target)
    assert pg_target.value("SELECT has_table_privilege('t', 'UPDATE')")


def test_sakila(sakila, pg_target, lockstep):
    lockstep("copy", sakila, pg_target)
    assert_copied(sakila, pg_target)


def test_ddl_runs_in_psql(everything, pg_target, lockstep):
    roles(pg_target)
    everything.admin.sql(SUPERUSER_ONLY)
    script = lockstep("ddl", everything.admin, "--dialect", "postgres").out
    pg_target.admin.tool("psql", "-qX", "-vON_ERROR_STOP=1", "-f", "-", script=script)
    assert dump(pg_target) == dump(everything)


def test_schema_only_then_data_only(everything, pg_target, lockstep):
    roles(pg_target)
    everything.sql("ALTER TABLE animal ENABLE TRIGGER always; ALTER TABLE dog ENABLE RULE keep;"
                   "ALTER TABLE shop.orders DROP CONSTRAINT small")
    lockstep("copy", everything, pg_target.admin, "--schema-only")
    assert dump(pg_target) == dump(everything)
    assert pg_target.count("shop.customer") == 0
    lockstep("copy", everything, pg_target.admin, "--data-only")
    assert_copied(everything, pg_target)


def test_replacing_twice_gives_the_same_schema(everything, pg_target, lockstep):
    roles(pg_target)
    for _ in range(3):
        lockstep("copy", everything, pg_target, "--if-exists", "replace")
        assert_copied(everything, pg_target)


def test_sync_holds_back_what_would_disturb_apply(everything, pg_target, lockstep):
    roles(pg_target)
    pg_target.allow_replica_role()
    everything.sql("CREATE TABLE bare (a int); CREATE TABLE mute (a int);"
                   "ALTER TABLE mute REPLICA IDENTITY NOTHING")
    lockstep.catch_up(everything, pg_target)
    everything.sql("INSERT INTO animal VALUES (5); INSERT INTO log VALUES (3, '2024-06-06')")
    lockstep.catch_up()
    assert_same(everything, pg_target)
    assert names(pg_target, "pg_publication", "pubname") == set()
    assert pg_target.sql("""SELECT relreplident FROM pg_class
        WHERE relname IN ('bare', 'dog', 'mute') ORDER BY relname""") == [("d",), ("f",), ("n",)]


def test_a_copy_has_no_trace_of_a_pipeline(source, pg_target, sqlite_target, lockstep):
    source.sql("CREATE TABLE bare (a int); CREATE TABLE coded (a int NOT NULL);"
               "CREATE UNIQUE INDEX ON coded (a)")
    before = dump(source)
    lockstep.catch_up(source, sqlite_target)
    assert dump(source) != before
    lockstep("copy", source, pg_target)
    assert dump(pg_target) == before


def test_forced_row_security_does_not_lock_out_apply(items, pg_target, lockstep):
    items.sql("ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    lockstep.catch_up(items.admin, pg_target)
    items.admin.sql("DELETE FROM items")
    lockstep.catch_up()
    assert pg_target.admin.count("items") == 0
    assert "items" in names(pg_target, "pg_class", "relname", "relrowsecurity")


def test_what_needs_an_unselected_table_is_listed(everything, pg_target, lockstep):
    roles(pg_target)
    everything.sql("CREATE TABLE guest (id int DEFAULT nextval('shop.customer_id_seq'))")
    everything.admin.sql("CREATE TABLE \"Not * mine\" (a int)")
    text = lockstep("copy", everything, pg_target, "--exclude-table", "shop.customer",
                    "--exclude-table", "Not*", "--exclude-table", "log_rest").text
    assert_mentions(text, "view public.grouped", "materialized view public.a_second",
                    "orders_customer_fkey", r"function public.names\(\)", "policy own")
    assert relations(pg_target, "rpvm") == {
        "shop.orders", "log", "log_2024", "animal", "dog", "ledger", "guest", "unfilled"}
    assert_same(everything, pg_target, *pg_target.tables())
    assert pg_target.value("INSERT INTO guest DEFAULT VALUES RETURNING id") == 3


def test_excluded_columns_take_their_dependents_along(everything, pg_target, lockstep):
    roles(pg_target)
    everything.sql("CREATE POLICY hide ON shop.orders AS RESTRICTIVE USING (ticket < 0)")
    columns = "shop.customer.secret", "log.note", "shop.orders.ticket"
    text = lockstep("copy", everything, pg_target,
                    *(f"--exclude-column={column}" for column in columns)).text
    assert_mentions(text, "view public.secrets", "index shop.by_secret", "customer_secret_check",
                    "policy hide", "policy everyone")
    everything.sql("DROP POLICY everyone ON shop.orders; DROP POLICY own ON shop.orders")
    everything.each(*("ALTER TABLE {} DROP {} CASCADE".format(*column.rsplit(".", 1))
                      for column in columns))
    assert_copied(everything, pg_target)


def test_a_column_that_a_table_cannot_lose_is_refused(source, pg_target, lockstep):
    source.sql("CREATE TABLE part (a int, b int) PARTITION BY LIST (b);"
               "CREATE TABLE part_1 PARTITION OF part DEFAULT")
    assert_mentions(lockstep.fails("copy", source, pg_target, "--exclude-column", "part.b"),
                    "public.part", "partition key")
    assert pg_target.tables() == []


def test_a_renamed_table_can_stand_beside_its_namesake(everything, pg_target, lockstep):
    roles(pg_target)
    lockstep("copy", everything, pg_target)
    lockstep("copy", everything, pg_target, "--table", "shop.customer", "--table", "shop.orders",
             "--rename", "shop.customer=shop.client", "--rename", "shop.orders=shop.sale")
    assert {"shop.client_pkey", "shop.client_by_secret", "shop.client_id_seq",
            "shop.sale_id_seq"} <= relations(pg_target, "iS")
    assert pg_target.value("INSERT INTO shop.client (name) VALUES ('Cy') RETURNING id") == 3
    assert pg_target.value("INSERT INTO shop.sale (customer) VALUES (3) RETURNING id") == 3
    assert_same(everything, pg_target)


def test_views_and_policies_follow_a_renamed_table(source, pg_target, lockstep):
    source.sql("""
        CREATE TABLE t (id int PRIMARY KEY, note text DEFAULT 'public.t');
        CREATE TABLE u (id int REFERENCES t);
        CREATE FUNCTION t(int) RETURNS int LANGUAGE sql AS 'SELECT 1';
        CREATE VIEW joined AS SELECT t.id, public.t(u.id) FROM u JOIN t ON t.id = u.id, t other;
        CREATE POLICY used ON t USING (EXISTS (SELECT FROM u WHERE u.id = t.id));
        CREATE RULE wipe AS ON DELETE TO u DO DELETE FROM t WHERE t.id = old.id;
        INSERT INTO t VALUES (7); INSERT INTO u VALUES (7)""")
    assert_mentions(lockstep("copy", source, pg_target, "--rename", "t=t2").text, "rule wipe")
    assert pg_target.sql("SELECT * FROM joined") == [(7, 1)]
    assert "u.id = t2.id" in pg_target.value("SELECT qual FROM pg_policies")
    assert pg_target.value("INSERT INTO t2 VALUES (8) RETURNING note") == "public.t"


def test_moving_a_schema_is_like_moving_its_tables(everything, pg_target, lockstep):
    roles(pg_target)
    everything.sql("DROP STATISTICS shop.related")
    lockstep("copy", everything, pg_target, "--rename", "shop.*=store.*")
    everything.sql("CREATE SCHEMA store; ALTER TABLE shop.customer SET SCHEMA store;"
                   "ALTER TABLE shop.orders SET SCHEMA store")
    assert_copied(everything, pg_target)


def test_names_and_bodies_stay_text(source, pg_target, lockstep):
    odd = ["a; Type: ACL; Schema: x", "line\n-- TOC entry 9 (class 0 OID 0)", "\\q 'é' $$ %s \"",
           "OWNER TO", "END"]
    literal = "'" + FAKE_ENTRY.replace("'", "''") + "'"
    for name in odd:
        schema, table = quote(name), quote(name, name)
        source.sql(f"""
            CREATE SCHEMA {schema};
            CREATE TABLE {table} ({schema} serial PRIMARY KEY, "CASE" text DEFAULT {literal});
            COMMENT ON TABLE {table} IS {literal};
            CREATE FUNCTION {table}() RETURNS text LANGUAGE sql AS $x$ SELECT {literal} $x$;
            CREATE FUNCTION {table}(begin int) RETURNS text LANGUAGE sql
              BEGIN ATOMIC SELECT {literal} AS "END"; SELECT "CASE" AS end FROM {table}; END;
            CREATE POLICY {schema} ON {table} TO app USING ("CASE" SIMILAR TO 'a');
            INSERT INTO {table} DEFAULT VALUES""")
    source.admin.sql("ALTER DATABASE shop SET standard_conforming_strings = off")
    lockstep("copy", source, pg_target)
    source.admin.sql("ALTER DATABASE shop RESET standard_conforming_strings")
    assert_copied(source, pg_target)


def test_objects_that_exist_are_left_as_they_are(everything, pg_target, lockstep):
    roles(pg_target)
    pg_target.sql("CREATE VIEW grouped AS SELECT 1 AS mine; CREATE SCHEMA shop;"
                  "CREATE SEQUENCE shop.down INCREMENT -1; SELECT setval('shop.down', -50)")
    lockstep("copy", everything, pg_target)
    assert pg_target.sql("SELECT * FROM grouped") == [(1,)]
    assert pg_target.value("SELECT nextval('shop.down')") == -51
    assert not pg_target.value("SELECT has_schema_privilege('reader', 'shop', 'USAGE')")


def test_sequences_in_every_state(source, pg_target, lockstep):
    source.sql("""
        CREATE TABLE t (id int GENERATED BY DEFAULT AS IDENTITY); ALTER TABLE t ALTER id RESTART 70;
        CREATE SEQUENCE unused;
        CREATE SEQUENCE last; SELECT setval('last', 9223372036854775807);
        CREATE SEQUENCE wrapped START 9 MAXVALUE 9 CYCLE; SELECT setval('wrapped', 2)""")
    source.sql(";".join(f"CREATE SEQUENCE s{i}; SELECT setval('s{i}', {i})" for i in range(1, 220)))
    source.admin.sql("CREATE SEQUENCE private")
    assert_mentions(lockstep("copy", source, pg_target).text, "sequence public.private")
    state = "SELECT sequencename, last_value FROM pg_sequences ORDER BY 1"
    assert pg_target.admin.sql(state) == source.admin.sql(state)
    assert pg_target.value("INSERT INTO t DEFAULT VALUES RETURNING id") == 70


@pytest.mark.parametrize("present", [True, False])
def test_tablespaces(new_cluster, lockstep, present):
    source, target = (PostgresDatabase.create(new_cluster(allow_in_place_tablespaces="on"), name)
                      for name in ("shop", "mirror"))
    for database in [source] + [target] * present:
        database.admin.sql("CREATE TABLESPACE fast OWNER app LOCATION ''")
    source.sql("CREATE TABLE a (id int PRIMARY KEY) TABLESPACE fast; CREATE TABLE b (id int);"
               "CREATE INDEX b_id ON b (id) TABLESPACE fast; CREATE INDEX ON b ((id + 1))")
    assert ('"fast"' in lockstep("copy", source, target).text) != present
    assert names(target, "pg_class", "relname", "reltablespace <> 0") == (
        {"a", "b_id"} if present else set())


def test_a_failure_names_the_object(items, pg_target, lockstep):
    pg_target.sql("CREATE SEQUENCE items_pkey")
    assert_mentions(lockstep.fails("copy", items, pg_target),
                    "constraint public.items items_pkey", "already exists", "hint")


def test_pg_dump_gets_the_password_and_the_options(items, pg_target, lockstep):
    items.admin.sql("CREATE ROLE guarded LOGIN NOINHERIT PASSWORD 'it''s' IN ROLE app")
    url = items.as_user("guarded:it%27s").url + "?options=-crole%3Dapp"
    lockstep("copy", url, pg_target, env={"PGPORT": str(pg_target.cluster.port)})
    assert_copied(items, pg_target)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_pg_dump_ends_with_lockstep(items, lockstep, how):
    with items.admin.connect(autocommit=False) as session:
        session.execute("LOCK pg_transform")  # Only pg_dump reads it.
        ddl = lockstep.start("ddl", items, "--dialect", "postgres")
        ddl.until(lambda: items.admin.sql(
            "SELECT 1 FROM pg_locks WHERE relation = 'pg_transform'::regclass AND NOT granted"))
        [child] = "".join(thread.read_text() for thread in
                          Path(f"/proc/{ddl.process.pid}/task").glob("*/children")).split()
        ddl.process.send_signal(how)
        assert ddl.process.wait(PATIENCE) != 0
        wait_until(lambda: not Path(f"/proc/{child}/cwd").exists())
