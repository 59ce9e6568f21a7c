"""Publishing to Kafka, read back by kcat, and `tail`."""

import json
import signal
import socketserver
import threading
from collections import Counter, defaultdict

import pytest

from kafka_servers import ADD_PARTITIONS, END_TRANSACTION, INIT_PRODUCER, PRODUCE, Kafka
from product import assert_mentions, wait_until
from test_past import server_scn
from workloads import ITEMS, writing

UNAVAILABLE = "__debezium_unavailable_value"


@pytest.fixture
def kafka():
    with Kafka() as cluster:
        yield cluster


@pytest.fixture
def mock():
    with Kafka(mock=True) as cluster:
        yield cluster


def murmur2(data):
    """As in the Java client, for whose tests "foobar" gives -790332482."""
    def mix(number):
        return number * 0x5bd1e995 & 0xffffffff
    whole, h = len(data) & ~3, 0x9747b28c ^ len(data)
    for i in range(0, whole, 4):
        k = mix(int.from_bytes(data[i:i + 4], "little"))
        h = mix(h) ^ mix(k ^ k >> 24)
    h = mix(h ^ int.from_bytes(data[whole:], "little")) if data[whole:] else h
    h = mix(h ^ h >> 13)
    return h ^ h >> 15


def stories(messages):
    """What each key was told: (op, before, after), or None for a tombstone."""
    told = defaultdict(list)
    for m in messages:
        told[m["key"] and m["key"]["id"]].append(
            m["value"] and (m["value"]["op"], m["value"]["before"], m["value"]["after"]))
    return told


def replay(messages):
    """The table that a consumer ends with. A truncation empties its own partition."""
    partitions = defaultdict(dict)
    for m in messages:
        rows = partitions[m["partition"]]
        if m["value"] is None:
            rows.pop(m["raw_key"], None)
        elif m["value"]["op"] == "t":
            rows.clear()
        elif m["value"]["after"]:
            rows[m["raw_key"]] = tuple(m["value"]["after"].values())
    return sorted(row for rows in partitions.values() for row in rows.values())


def test_rows_and_changes_reach_their_topics(source, kafka, lockstep):
    source.sql("""
        CREATE TABLE docs (id int PRIMARY KEY, n int, body text);
        ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
        INSERT INTO docs VALUES (1, 0, repeat('x', 3000)), (2, 0, NULL);
        CREATE TABLE log (line text);
        CREATE TABLE "a b" (id int PRIMARY KEY); CREATE TABLE "a?b" (id int PRIMARY KEY);
        INSERT INTO "a b" SELECT generate_series(1, 50)""")
    assert_mentions(lockstep("check", source, kafka).out, "No problems")
    assert kafka.topics() == {}
    sync = lockstep.follow(source, kafka)
    source.each("UPDATE docs SET n = 1 WHERE id = 1; UPDATE docs SET n = 2 WHERE id = 1",
                "UPDATE docs SET id = 3 WHERE id = 1", "DELETE FROM docs WHERE id = 2",
                "INSERT INTO log VALUES ('a'), ('b'); UPDATE log SET line = 'c' WHERE line = 'a'",
                "DELETE FROM log WHERE line = 'b'", "TRUNCATE log",
                "INSERT INTO docs VALUES (4, 0, 'old')", "ALTER TABLE docs ADD tag text",
                "INSERT INTO docs VALUES (5, 0, 'new', 'é\"\n')")
    lockstep.wait()

    docs, topics = kafka.read("public.docs"), kafka.topics()
    assert stories(docs) == {
        1: [("r", None, {"id": 1, "n": 0, "body": "x" * 3000}),
            *(("u", None, {"id": 1, "n": n, "body": UNAVAILABLE}) for n in (1, 2)),
            ("d", {"id": 1}, None), None],
        2: [("r", None, {"id": 2, "n": 0, "body": None}), ("d", {"id": 2}, None), None],
        3: [("c", None, {"id": 3, "n": 2, "body": UNAVAILABLE})],
        4: [("c", None, {"id": 4, "n": 0, "body": "old"})],
        5: [("c", None, {"id": 5, "n": 0, "body": "new", "tag": 'é"\n'})]}
    assert {m["key"]["id"]: m["headers"] for m in docs if "headers" in m} == {
        1: ["__debezium.newkey", '{"id":3}'], 3: ["__debezium.oldkey", '{"id":1}']}
    [last] = (m["value"] for m in docs if m["key"] == {"id": 5})
    assert " ".join(last) == "before after source transaction op ts_ms ts_us ts_ns"
    assert last["source"].items() >= {
        "connector": "postgresql", "name": kafka.prefix, "db": "shop", "schema": "public",
        "table": "docs", "snapshot": "false",
        "txId": source.value("SELECT xmin::text::int FROM docs WHERE id = 5")}.items()
    assert 0 <= last["ts_ms"] - last["source"]["ts_ms"] < 60000
    assert stories(kafka.read("public.log")) == {None: [
        ("c", None, {"line": "a"}), ("c", None, {"line": "b"}), ("u", {"line": "a"}, {"line": "c"}),
        ("d", {"line": "b"}, None), *[("t", None, None)] * topics["public.log"]]}

    odd = [name for name in topics if name.startswith("public.a_b-")]
    messages = [(m, topics[name]) for name in odd for m in kafka.read(name)]
    assert len(odd) == 2 and len(messages) == 50 and murmur2(b"foobar") == 2**32 - 790332482
    for m, partitions in messages:
        assert m["partition"] == (murmur2(m["raw_key"].encode()) & 0x7fffffff) % partitions
    counts = lockstep.tables()["public.docs"]
    assert [counts[key] for key in ("state", "rows_loaded", "inserts", "updates", "deletes")] == [
        "streaming", 2, 2, 3, 1]

    lines = [json.loads(line) for line in lockstep("tail").out.splitlines()]
    assert "".join(line["op"] for line in lines) == "uudcdccudtcc"
    assert (lines[-1]["after"], lines[-1]["source"]["sequence"]) == (
        last["after"], last["source"]["sequence"])
    for command in ["verify"], ["verify", source, kafka], ["cutover"], ["copy", kafka, source]:
        assert_mentions(lockstep.fails(*command), "Kafka has no tables")
    assert_mentions(lockstep.fails("sync", source, kafka, "--home", "other"), "another pipeline")
    sync.stop()
    lockstep("teardown", "--yes")
    assert not source.count("pg_replication_slots")
    assert_mentions(lockstep.fails("check", source, kafka), "already holds messages.*public.docs")


# A column's type and value, then its JSON without schemas, and with them if that differs.
VALUES = [
    ("boolean", "true", True), ("bigint", "-9223372036854775808", -2**63), ("real", "0.1", 0.1),
    ("float8", "1e300", 1e300), ("float8", "-Infinity", "-Infinity"),
    ("bytea", r"\x00ff", "AP8="), ("text", "\x01\\\t😀", "\x01\\\t😀"),
    ("jsonb", '{"a":1}', '{"a": 1}'), ("inet", "10.0.0.1", "10.0.0.1"),
    ("numeric(10,2)", "-12.5", "-12.50", "+x4="), ("numeric(10,2)", "1.28", "1.28", "AIA="),
    ("numeric(10,2)", "-1.28", "-1.28", "gA=="), ("numeric(10,2)", "0", "0.00", "AA=="),
    ("numeric", "18446744073709551.616", "18446744073709551.616",
     {"scale": 3, "value": "AQAAAAAAAAAA"}),
    ("date", "2024-02-29", 19782), ("date", "0001-12-31 BC", -719163),
    ("time", "23:59:59.25", 86399250000), ("time(3)", "01:02:03.5", 3723500),
    ("timestamp", "2018-06-20 15:13:16.945104", 1529507596945104),
    ("timestamp(3)", "1969-12-31 23:59:59.5", -500),
    ("timestamp", "infinity", 9223372036825200000),
    ("timestamptz", "2024-02-29 23:59:59.25-01", "2024-03-01T00:59:59.25Z"),
    ("timestamptz", "0044-03-15 12:00+00 BC", "-0043-03-15T12:00:00Z"),
    ("interval", "1 year 2 mons 3 days 04:05:06.78", "P1Y2M3DT4H5M6.78S", 37091106780000),
    ("int[]", "{1,NULL,-3}", [1, None, -3]), ("bool[]", "{}", []),
    ("text[]", r'{a,"b, \"c\"","NULL",""}', ["a", 'b, "c"', "NULL", ""]),
]


def test_values_are_written_as_debezium_writes_them(source, kafka, lockstep):
    columns = ", ".join(f"c{i} {value[0]}" for i, value in enumerate(VALUES))
    source.sql(f"CREATE TABLE t (id int PRIMARY KEY, {columns});"
               "CREATE TABLE odd (d date, a int[]);"
               "INSERT INTO odd VALUES ('infinity', '{{1},{2}}')")
    source.sql(f"INSERT INTO t VALUES (1{', %s' * len(VALUES)})", *(value[1] for value in VALUES))
    with_schemas = f"{kafka.url}.s?schemas.enable=true"
    lockstep("copy", source, kafka)
    lockstep("copy", source, with_schemas, "--table", "t")
    [plain], [full] = kafka.read("public.t"), kafka.read("s.public.t")
    assert list(plain["value"]["after"].values()) == [1, *(value[2] for value in VALUES)]
    assert list(full["value"]["payload"]["after"].values()) == [1, *(value[-1] for value in VALUES)]
    assert full["key"] == {"payload": {"id": 1}, "schema": {
        "type": "struct", "optional": False, "name": f"{kafka.prefix}.s.public.t.Key",
        "fields": [{"type": "int32", "optional": False, "field": "id"}]}}
    members = {member["field"]: member for member in full["value"]["schema"]["fields"]}
    assert list(members) == list(full["value"]["payload"])
    assert {f["field"] for f in members["source"]["fields"]} == set(plain["value"]["source"])
    assert members["after"]["fields"][10] == {
        "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "version": 1,
        "parameters": {"scale": "2", "connect.decimal.precision": "10"}, "optional": True,
        "field": "c9"}
    assert kafka.read("public.odd")[0]["value"]["after"] == {"d": "infinity", "a": "{{1},{2}}"}
    assert_mentions(lockstep.fails("copy", source, with_schemas, "--table", "odd"),
                    "public.odd.*column d is 'infinity'", "isostring")


def test_kills_and_broker_errors_lose_and_repeat_nothing_committed(items, kafka, lockstep):
    def sequences():
        return Counter((*map(int, json.loads(m["value"]["source"]["sequence"])),)
                       for m in kafka.read("public.items") if m["value"]["op"] != "r")
    items.sql("UPDATE items SET name = 0")
    sync, committed = lockstep.follow(items, kafka), {}
    with writing(items, "UPDATE items SET name = name::int + 1;\n\\sleep 5 ms"):
        # Not the leader; too few replicas; out of sequence; fenced; the coordinator is busy.
        for faults in [], [(PRODUCE, 6, 19, 45), (END_TRANSACTION, 90), (INIT_PRODUCER, 14),
                           (ADD_PARTITIONS, 51)]:
            for fault in [] if kafka.real else faults:
                kafka.refuse(*fault)
            lockstep.wait()
            sync.kill()
            csn = kafka.position()["csn"]
            committed = {**{at: n for at, n in sequences().items() if at[0] <= csn}, **committed}
            sync = lockstep.follow()
        if not kafka.real:
            kafka.switch("down")
            sync.until(lambda: lockstep.status()["warning"])
            kafka.switch("up")
    lockstep.wait()
    seen, total = sequences(), int(items.value("SELECT max(name) FROM items"))
    assert committed and committed.items() <= seen.items()
    assert len(seen) == 3 * total == lockstep.tables()["public.items"]["updates"]
    for story in stories(kafka.read("public.items")).values():
        names = [int(after["name"]) for _, _, after in story]
        assert (names if kafka.real else list(dict.fromkeys(names))) == list(range(total + 1))


def test_a_killed_load_leaves_no_stale_row(source, kafka, lockstep):
    source.sql("""
        CREATE TABLE slow (id int PRIMARY KEY, body text);
        INSERT INTO slow SELECT g, repeat('x', 5000) FROM generate_series(1, 400) g;""")
    sync = lockstep.start("sync", source, f"{kafka.url}?transaction.timeout.ms=3000",
                          "--max-rate", "200k")
    sync.until(lambda: "public.slow" in kafka.topics() and kafka.read("public.slow"))
    sync.kill()
    source.each("DELETE FROM slow WHERE id > 1", "UPDATE slow SET id = 0, body = 'moved'")
    lockstep.catch_up(source, kafka)
    assert replay(kafka.read("public.slow")) == [(0, "moved")]


def test_tables_are_added_reloaded_and_recovered(items, kafka, lockstep):
    items.sql("CREATE TABLE more (id int PRIMARY KEY); INSERT INTO more VALUES (7)")
    sync = lockstep.follow(items, kafka, "--table", "items")
    lockstep("add-table", "more")
    items.each("INSERT INTO more VALUES (8)")
    lockstep("reload", "items")
    lockstep.wait()
    assert replay(kafka.read("public.more")) == [(7,), (8,)]
    assert [op for op, _, _ in stories(kafka.read("public.items"))[1]] == ["r", "r"]
    items.each("ALTER TABLE more ALTER id TYPE text USING id + 10",
               "ALTER TABLE items RENAME TO parts")
    lockstep.wait()
    assert replay(kafka.read("public.more")) == [("17",), ("18",)]
    lockstep("remove-table", "more")
    items.sql("DELETE FROM more WHERE id = '17'")
    lockstep.wait()
    assert replay(kafka.read("public.more")) == [("17",), ("18",)]
    lockstep("add-table", "more")
    lockstep.wait()
    assert replay(kafka.read("public.more")) == [("18",)]
    sync.stop()
    wait_until(lambda: not items.value("SELECT active FROM pg_replication_slots"))
    items.each("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots",
               "DELETE FROM parts WHERE id = 2")
    lockstep.catch_up("--recover")
    assert replay(kafka.read("public.parts")) == [(1, "one"), (3, "three")]


def test_other_tables_do_not_wait_for_an_added_one(items, kafka, lockstep):
    def stream_during_load(key):
        sync.until(lambda: "public.slow" in kafka.topics() and reads() > before)
        items.each("DELETE FROM slow WHERE id = (SELECT min(id) FROM slow)",
                   f"UPDATE slow SET body = 'new' WHERE id = {400 - key}",
                   f"INSERT INTO items VALUES ({key}, 'meanwhile')")
        sync.until(lambda: key in stories(kafka.read("public.items")))
        assert reads() < before + 399

    def reads():
        return sum(m["value"]["op"] == "r" for m in kafka.read("public.slow") if m["value"])
    items.sql("CREATE TABLE slow (id int PRIMARY KEY, body text);"
              "INSERT INTO slow SELECT g, repeat('x', 5000) FROM generate_series(1, 400) g")
    flags, before = ("--trail-file-size", "4k", "--max-rate"), 0
    sync = lockstep.follow(items, kafka, "--table", "items", *flags, "100k")
    lockstep("add-table", "slow")
    stream_during_load(4)
    sync.kill()
    before = reads()
    sync = lockstep.start("sync", *flags, "500k")
    stream_during_load(5)
    lockstep.wait()
    assert replay(kafka.read("public.slow")) == items.sql("SELECT * FROM slow ORDER BY id")
    assert [len(story) for story in stories(kafka.read("public.items")).values()] == [1] * 5
    counts = lockstep.tables()["public.slow"]
    assert [counts[key] for key in ("rows_loaded", "updates", "deletes")] == [399, 1, 1]


def test_a_copy_can_be_of_the_past_and_skip_truncations(mysql_source, kafka, lockstep):
    mysql_source.each(*ITEMS.split(";")[:2])
    scn = server_scn(mysql_source)
    mysql_source.each("DELETE FROM items WHERE id = 1", "UPDATE items SET name = 'later'")
    for _ in range(2):
        said = lockstep("copy", mysql_source, f"{kafka.url}?skipped.operations=t", "--scn", scn,
                        "--if-exists", "truncate").err
    assert_mentions(said, "truncation of items is skipped")
    messages = kafka.read(f"{mysql_source.name}.items")
    assert replay(messages) == [(1, "one"), (2, "two"), (3, "three")]
    assert [(m["value"]["op"], m["value"]["source"]["lsn"]) for m in messages] == [("r", scn)] * 6


def test_a_large_transaction_resumes_where_it_was_committed(items, mock, lockstep):
    lockstep.catch_up(items, mock)
    items.sql("INSERT INTO items SELECT g, 'x' FROM generate_series(4, 20003) g")
    sync = lockstep.start("sync", items, f"{mock.url}?queue.buffering.max.messages=20&linger.ms=5")
    sync.until(lambda: mock.position()["done"])
    sync.kill()
    done = mock.position()["done"]
    lockstep.catch_up(items, mock)
    told = stories(mock.read("public.items"))
    assert 0 < done < 20000 and len(told) == 20003
    assert all(len(told[key]) == 1 for key in range(1, done + 4))


def test_bad_settings_and_refusals_say_what_to_do(items, mock, lockstep):
    for url, status, *words in [
            (f"kafka://{mock.brokers}", 2, "prefix"), (f"{mock.url}?lingr.ms=1", 2, "lingr.ms"),
            (f"{mock.url}?acks=1", 2, "needs acks=all"),
            (f"{mock.url}?decimal.handling.mode=exact", 2, "string, precise, double"),
            (f"{mock.url}?ssl.keystore.password=hunter2", 2, "config=FILE"),
            (f"{mock.url}?sasl.username=u&sasl.password=hunter2&ssl.ca.location=no", 1, "ssl.ca")]:
        text = lockstep("check", items, url, status=status).text
        assert_mentions(text, *words)
        assert "hunter2" not in text
    (lockstep.folder / "kafka.conf").write_text("# small\r\nmessage.max.bytes = 2000\r\n")
    items.sql("UPDATE items SET name = repeat('x', 3000) WHERE id = 2")
    url = f"{mock.url}?config=kafka.conf&sasl.password=hunter2"
    assert_mentions(lockstep.fails("sync", items, url),
                    r"public.items \(id = 2\).*too large", "message.max.bytes")
    assert not [path for path in lockstep.home.rglob("*") if path.is_file()
                and path.parent.name != "dircrd" and b"hunter2" in path.read_bytes()]
    lockstep.catch_up(items, mock)
    items.sql("INSERT INTO items VALUES (4, 'four')")
    # A broker checks a topic's ACL first when it joins the transaction.
    for request, code, *words in [(ADD_PARTITIONS, 29, "Topic authorization", "allow Create"),
                                  (PRODUCE, 29, "Topic authorization", "allow Create, Write"),
                                  (PRODUCE, 76, "compression.codec"),
                                  (INIT_PRODUCER, 53, "Id authorization", "PREFIX.lockstep"),
                                  (INIT_PRODUCER, 50, "transaction.max.timeout.ms")]:
        mock.refuse(request, code)
        assert_mentions(lockstep.fails("sync"), *words)
    lockstep.catch_up()
    assert len(replay(mock.read("public.items"))) == 4


def test_a_broker_that_hangs_up_has_refused_no_login(items, lockstep):
    """A proxy does so while its broker restarts, and a refusal would stop a pipeline."""
    class HangUp(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(1 << 16)

    with socketserver.TCPServer(("127.0.0.1", 0), HangUp) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        url = f"kafka://127.0.0.1:{proxy.server_address[1]}/shop?security.protocol=SSL"
        told = lockstep.fails("check", items, url)
        proxy.shutdown()
    assert_mentions(told, "no broker answers")
    assert "check the login" not in told


def test_cascades_that_the_binlog_omits_are_never_lost(mysql_source, kafka, lockstep):
    if not mysql_source.value("SELECT version() LIKE '%%MariaDB%%' OR version() LIKE '8%%'"):
        pytest.skip("this server logs cascades")
    for statement in (
            "CREATE TABLE parent (id int PRIMARY KEY, t time, d datetime)",
            "CREATE TABLE child (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES parent (id) "
            "ON UPDATE CASCADE)",
            "CREATE TABLE doomed (p int, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE)",
            "INSERT INTO parent VALUES (1, '-30:00:00', '1970-01-02')",
            "INSERT INTO child VALUES (5, 1)"):
        mysql_source.sql(statement)
    assert_mentions(lockstep.fails("check", mysql_source, kafka), "omits.*doomed on a delete")
    lockstep.catch_up(mysql_source, kafka, "--exclude-table", "doomed")
    mysql_source.sql("UPDATE parent SET id = 2")
    assert_mentions(lockstep.fails("sync", "--until-caught-up"), "lockstep reload child")
    lockstep("reload", "child")
    lockstep.catch_up()
    assert replay(kafka.read(f"{mysql_source.name}.child")) == [(5, 2)]
    assert replay(kafka.read(f"{mysql_source.name}.parent")) == [(2, -108000000000, 86400000)]


def test_tail_follows_a_source_and_leaves_nothing(any_source, lockstep):
    for statement in ITEMS.split(";")[:2]:
        any_source.sql(statement)
    assert_mentions(lockstep("tail", any_source, status=2).text, "--follow")
    tail = lockstep.start("tail", any_source, "--follow", "--where", "items: id < 9")
    tail.until(lambda: "following" in tail.err)
    for statement in ("INSERT INTO items VALUES (9, 'no'), (4, 'four')",
                      "DELETE FROM items WHERE id = 1"):
        any_source.sql(statement)
    tail.until(lambda: tail.out.count("\n") == 2)
    if any_source.engine == "postgres":
        assert any_source.column("SELECT temporary FROM pg_replication_slots") == [True]
    lines = [json.loads(line) for line in tail.stop(signal.SIGINT).out.splitlines()]
    assert [(line["op"], line["after"]) for line in lines] == [
        ("c", {"id": 4, "name": "four"}), ("d", None)]
    assert_mentions(lockstep("teardown", any_source, "--yes").out, "nothing to remove")
    if any_source.engine == "mysql":
        past = lockstep("tail", any_source, "--scn", lines[0]["source"]["lsn"]).json
        assert past["before"] == {"id": 1, "name": "one"}
