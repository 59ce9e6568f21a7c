"""`csv_exp`: its command line, and its files in the databases' own loaders."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from databases import assert_same
from product import BINARY, CHECKOUT, assert_mentions

COPY, OLD_COPY, LOAD_DATA = re.findall(r"```sql\n(.*?)```", (CHECKOUT / "docs/csv.md").read_text(),
                                       re.S)
TEXTS = ["a\\b\\", "\\N", "NULL", "", None, "two\nlines\r\n\\.\n", "\\.", 'say "so", ü😀', " a\t"]
BYTES = [b"\0\xff\xe2\",\n\\", b"", None, b"\\N", b"NULL", b"\xf0", b"\r", b"\x1a", b"\\"]


def fill(source):
    postgres = source.engine == "postgres"
    source.sql(f"""
        CREATE TABLE t (id int PRIMARY KEY, s text, b {"bytea" if postgres else "blob"}, ok boolean,
                        at {"timestamptz" if postgres else "timestamp(6) NULL"},
                        n {"real" if postgres else "bit(12)"}, secret int);
        CREATE TABLE lone (s text); CREATE TABLE other (n int)""")
    for n, (text, data) in enumerate(zip(TEXTS, BYTES)):
        source.sql("INSERT INTO t VALUES (%s, %s, %s, %s, '2024-02-29 23:59:59.25', %s, 7)",
                   n, text, data, n % 2 == 0, n / 10 if postgres else n * 300)
        source.sql("INSERT INTO lone VALUES (%s)", text)


def load(target, statement, table, file):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # The server may run as another user.
        statement = statement.replace("/data/custmer.csv", shutil.copy(file, folder + "/f.csv"))
        statement = statement.replace("custmer", table)
        if target.engine == "postgres":
            return target.admin.sql(statement)
        target.admin.sql("SET GLOBAL local_infile = 1")
        with target.connect(local_infile=True) as session:
            assert not session.execute(
                statement if target.is_mariadb else statement.replace("utf8mb4", "binary"))


@pytest.mark.parametrize("origin", ["source", "mysql_source"])
def test_the_documented_statements_load_awkward_values(lockstep, request, origin, pg_target,
                                                       mysql_target):
    source = request.getfixturevalue(origin)
    fill(source)
    for target, statement, flags in [
            (pg_target, COPY, []), (pg_target, OLD_COPY, ["--null-as", "\\N", "--no-header"]),
            (mysql_target, LOAD_DATA, ["--null-as", "\\N"]),
            (mysql_target, LOAD_DATA.replace("IGNORE", r"LINES TERMINATED BY '\r\n' IGNORE"),
             ["--crlf"])]:
        lockstep("copy", source, target, "--schema-only", "--if-exists", "replace")
        lockstep("csv_exp", "-t", "t", "--table", "lone", "--for", target.engine, *flags, source)
        for table in "t", "lone":
            load(target, statement, table, lockstep.folder / f"{table}.csv")
        assert_same(source, target)
    # lockstep reads its own standard CSV, too.
    lockstep("csv_exp", "-t", "t", "-t", "lone", source)
    for target in pg_target, mysql_target:
        for table in "t", "lone":
            lockstep("import", f"{table}.csv", target, "--if-exists=truncate", "--empty-rows=keep")
        assert_same(source, target)


def test_a_home_gives_the_login_the_selection_and_the_values(lockstep, source, mysql_target):
    source.sql(r"""
        CREATE TABLE t (id int PRIMARY KEY, day date, ok bool, s text, secret int, wide int);
        INSERT INTO t VALUES (1, 'infinity', true, 'a\b', 7, 8), (2, '2024-02-29', false, '', 7, 8),
                             (3, NULL, NULL, NULL, 7, 8);
        CREATE TABLE other (n int); ALTER TABLE t REPLICA IDENTITY FULL""")
    lockstep.catch_up(source, mysql_target, "--table", "t", "--exclude-column", "t.secret",
                      "--where", "t: id < 3", "--on-bad-value", "t.day=null")
    scn = lockstep.status()["captured_csn"]
    run = lockstep("csv_exp", "-s", "public", "app/hunter2@shop", "--xc", "public.t.wide")
    assert_mentions(run.err, "left out.*public.other", "EXPORTING: public.t", "1 value")
    wanted = "id,day,ok,s\n1,\\N,1,a\\\\b\n2,2024-02-29,0,\n"
    assert (lockstep.folder / "public.t.csv").read_text() == wanted
    source.sql("DELETE FROM t WHERE id = 1")
    lockstep("csv_exp", "-t", "t", "-xc", "wide", "--scn", scn, "/")
    assert sorted((lockstep.folder / "t.csv").read_text().split()) == sorted(wanted.split())
    lockstep("csv_exp", "-t", "t", "--for", "standard", "-xc", "t.id", "app")
    assert (lockstep.folder / "t.csv").read_text() == (
        'day,ok,s,secret,wide\n2024-02-29,false,"",7,8\n,,,7,8\n')
    for status, *words in [(1, "-t", "t", "app/hunter2@none"), (1, "-t", "t", "no/hunter@2@shop"),
                           (2, "-t", "t", "a/hunter2@shop", "b/hunter2@shop"),
                           (2, "-t", "t", "-app/hunter2@shop"), (2, "-t", "app/hunter2@shop")]:
        assert "hunter" not in lockstep("csv_exp", *words, status=status).text


def test_queries_only_read(lockstep, any_source):
    source = any_source
    source.each("CREATE TABLE t (id int, s text)", "INSERT INTO t VALUES (1, 'a,b'), (2, NULL)")
    query = "SELECT id AS \"N\", s FROM t ORDER BY 1; -- all\n"
    assert lockstep("csv_exp", "--sql", query, "--null-as", "\\N", source).out == (
        'N,s\n1,"a,b"\n2,\\N\n')
    (lockstep.folder / "q.sql").write_text("SELECT s FROM t WHERE id > 5", encoding="utf-16")
    with open(lockstep.folder / "q.sql") as file:
        assert lockstep("csv_exp", "-f", "-", source, stdin=file).out == "s\n"
    for sql in ("DELETE FROM t", "DELETE FROM t RETURNING id", "SELECT 1; COMMIT; DROP TABLE t",
                "WITH d AS (DELETE FROM t RETURNING id) SELECT * FROM d", "DROP TABLE t", ";",
                "SELECT nonsense FROM t", "SELECT 1 INTO OUTFILE 'f'"):
        assert not lockstep("csv_exp", "--sql", sql, source, status=1).out
    assert source.count("t") == 2


def test_names_and_usage(lockstep, sqlite_source):
    names = {"../a/b": "%2E.%2Fa%2Fb", "it's\n": "it%27s%0A", "É": "É", "é": "é@2",
             "x" * 300: "x" * 200}
    sqlite_source.each(*(f'CREATE TABLE "{name}" (c, d)' for name in [*names, "t", "t2"]))
    (lockstep.folder / "list").write_bytes(b"\xef\xbb\xbfT\r\n\r\n main.t2 \r\n")
    subprocess.run([BINARY.with_name("csv_exp"), "-l", "list", "-xc", "t2.c", sqlite_source.url],
                   cwd=lockstep.folder, check=True)
    assert {path.name: path.read_text() for path in lockstep.folder.glob("*.csv")} == {
        "T.csv": "c,d\n", "main.t2.csv": "d\n"}
    lockstep("csv_exp", *(f'-t"{name}"' for name in names), sqlite_source)
    before = {path.name for path in lockstep.folder.iterdir()}
    assert before == {"list", "T.csv", "main.t2.csv", *(f"{name}.csv" for name in names.values())}
    for status, words, message in [
            (2, "", "needs one of"), (2, "-s main -t t", "only one of"),
            (2, "--sql x --scn 5", "as of an SCN"), (2, "--sql x -xc c", "for tables"),
            (2, "-t t --for oracle", "--for takes"), (2, "-t t --null-as a,b", "comma"),
            (2, "-t t --for mysql --null-as N", "LOAD DATA"), (1, "-t t -t t3", "t3 matches no"),
            (1, "-s other", "schema is the database"), (1, "-t t -xc t.e", "no column"),
            (1, "-t t --scn 5", "SCN")]:
        assert_mentions(lockstep("csv_exp", *words.split(), sqlite_source, status=status).err,
                        message)
    assert before == {path.name for path in lockstep.folder.iterdir()}
    assert "--table-list" in lockstep("csv_exp", "-h").out


def test_files_appear_only_when_all_are_whole(lockstep, source):
    source.admin.sql("CREATE TABLE hidden (n int)")
    source.sql("CREATE TABLE a AS SELECT generate_series(1, 9) n")
    (lockstep.folder / "a.csv").write_text("old")
    assert_mentions(lockstep.fails("csv_exp", "-t", "a", "-t", "hidden", source), "denied")
    source.admin.sql("""GRANT SELECT ON hidden TO app;
                        ALTER TABLE hidden ENABLE ROW LEVEL SECURITY""")  # Fails only when read.
    assert_mentions(lockstep.fails("csv_exp", "-t", "a", "-t", "hidden", source), "EXPORTING")
    assert {path.name: path.read_text() for path in lockstep.folder.iterdir()} == {"a.csv": "old"}


def test_load_data_is_told_the_columns_around_a_generated_one(lockstep, mysql_source):
    mysql_source.sql("CREATE TABLE t (a int, g int AS (a * 2), `b``` int)")
    assert "LOAD DATA with (`a`, `b```)" in lockstep(
        "csv_exp", "-t", "t", "--for", "mysql", mysql_source).err
