"""`import FILE.csv`: files as people save them, and no guesses."""

import json

import pytest
from product import assert_mentions

TABLE = """CREATE TABLE t (id int PRIMARY KEY, full_name varchar(20), price decimal(8,2), day date,
                           kind varchar(5) NOT NULL DEFAULT 'plain')"""
CLEAN = "id,full_name,price,day,kind\n1,Zoë,1234.5,2024-02-01,plain\n2,,-3,,plain\n"
ROWS = [("1", "Zoë", 1234.5, "2024-02-01", "plain"), ("2", None, -3, "None", "plain")]
BARE = CLEAN.split("\n", 1)[1]
SEMI = CLEAN.replace(",", ";")
ORDINARY = [
    CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), CLEAN.replace(",", "\t").encode("utf-16"),
    ("\ufeff" + SEMI).encode("utf-16-be"), "sep=~\r\n" + CLEAN.replace(",", "~"), BARE.rstrip(),
    BARE.replace(",", ";"), CLEAN.replace(",", ", "), CLEAN.replace("\n", ",\r") + ",,,,,\r",
    "\n" + CLEAN.replace("\n", "\n\n  \n"), CLEAN.replace("\n", ",note\n"),
    "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    CLEAN.replace("-3", "\u22123"),
    ' DAY ;Price;"Full Name";ID\n1 Feb 2024;1.2345E3; "Zoë" ;01\n"";" -3.00 ";;2.0\n']
# A file, the start of its message, and the flags that settle it.
DOUBTFUL = [
    (CLEAN.encode("cp1252"), "2: field 2.*encoding", "--encoding windows-1252"),
    (CLEAN.encode("utf-16-le"), "1: .*UTF-16", "--encoding UTF-16LE"),
    (SEMI.replace("1234.5", "1.234,5"), "2: '1.234,5' in column price", "--decimal-mark comma"),
    (CLEAN.replace("1234.5", '"1,234.50"'), "2: .*thousands", "--decimal-mark point"),
    (SEMI.replace("1234.5", "1234,5").replace("-3", "-3,0"), "2: ", "--decimal-mark comma"),
    (CLEAN.replace("2024-02-01", "01.02.2024"), "2: .*month", "--date-order dmy"),
    (CLEAN.replace("2024-02-01", "2/1/2024 12:00 AM"), "2: .*month", "--date-order mdy"),
    (CLEAN.replace("2,,", "2,\\N,"), "3: .*NULL", "--null-as \\N"),
    ("Report;;;;\n\n" + SEMI, "1: .*line 3 is the header", "--skip-lines 2"),
    ("nr,nom,prix,jour,type\n" + BARE, "1: .*header or a row", "--skip-lines 1 --no-header"),
    (CLEAN.replace("kind", "knid"), "1: .*no column 'knid'", "--exclude-column knid"),
    (CLEAN.replace(",", ":"), "1: it has 1 field", "--delimiter :"),
    (CLEAN + "Total,,1231.5,,\n", "4: .*total", "--total-rows skip")]
BROKEN = [
    (CLEAN + '3,"a\nb",1,,x\n4,c\n', "line 6: it has 2 fields"),
    (CLEAN + '3,"open,1,,x\n', "line 4: .*never closed"),
    (CLEAN + "3,a,1,5,,x\n", "line 4: it has 6 fields"),
    (CLEAN + "3,a,n/a,,x\n", "line 4: 'n/a' in column price.*not a number"),
    (CLEAN + "3,a,0.001,,x\n", "line 4: .*digits after the point"),
    (CLEAN + "3,a,1,2023-02-29,x\n", "line 4: .*no such date"),
    (CLEAN + "3.5,a,1,,x\n", "line 4: .*whole number"),
    (CLEAN + "2,a,1,,x\n", "refuses a row"), ("", "is empty"), ("PK\3\4", "workbook")]


@pytest.fixture
def load(lockstep):
    def run(target, content, *flags, status=0, name="t.csv"):
        (lockstep.folder / name).write_bytes(
            content if isinstance(content, bytes) else content.encode())
        return lockstep("import", name, target, *flags, status=status).err
    return run


def rows(target):
    return [(str(n), name, float(price), str(day), kind)
            for n, name, price, day, kind in target.sql("SELECT * FROM t ORDER BY 1")]


def test_saved_files_read_alike_and_doubts_name_their_flag(load, sqlite_target):
    target = sqlite_target
    target.each(TABLE)
    for content in ORDINARY:
        load(target, content, "--if-exists", "truncate")
        assert rows(target) == ROWS, content
    for content, message, flags in DOUBTFUL:
        target.each("DELETE FROM t")
        assert_mentions(load(target, content, status=1), "t.csv, line " + message, flags.split()[0])
        assert not rows(target)
        load(target, content, *flags.split())
        assert rows(target) == ROWS, content


def test_what_only_the_whole_file_shows(load, sqlite_target):
    target = sqlite_target
    target.each("CREATE TABLE t (s text, n numeric)", "CREATE TABLE words (a text, b text)")
    for content, flags, wanted in [
            ("s;n\na;1.234\n", "--decimal-mark comma", [("a", 1234)]),
            ("s;n\na;1.234\nb;1.5\n", "", [("a", 1.234), ("b", 1.5)]),
            ("s,n\n,\n a ,1\n", "--empty-rows keep", [(None, None), (" a ", 1)]),
            ('"s","n"\n"","1"\n,"2"\n', "--null-as=", [("", 1), (None, 2)]),
            ("s,n\na,123456789012345678\n", "", [("a", 123456789012345678)]),
            ("s,1\nb,2\n", "--no-header", [("s", 1), ("b", 2)]),
            ('s,n\nNULL,1\n"\\N",2\n', "--null-as=", [("NULL", 1), ("\\N", 2)])]:
        if flags:
            assert_mentions(load(target, content, status=1), "line", flags.split()[0].strip("="))
        load(target, content, *flags.split())
        assert target.sql("SELECT * FROM t") == wanted
        target.each("DELETE FROM t")
    assert_mentions(load(target, "x,y\n", "--table", "words", status=1), "header or a row")
    assert_mentions(load(target, "x,y;z\n", "--table", "words", status=1), "--delimiter")
    # Characters and records lie across the blocks in which it is read.
    texts = [(f"{n}😀", "é" * (n % 50) + "\n") for n in range(9000)]
    load(target, ("a,b\n" + "".join(f'{a},"{b}"\n' for a, b in texts)).encode("utf-16"),
         name="Words.CSV")
    assert target.sql("SELECT * FROM words") == texts


def test_all_or_nothing(load, lockstep, any_target):
    target = any_target
    target.each(TABLE)
    load(target, CLEAN, name="public.t.csv")
    assert_mentions(load(target, CLEAN, status=1), "holds rows", "append")
    many = "".join(f"{n},a,1,,x\n" for n in range(10, 30000))
    for content, message in [*BROKEN, (CLEAN + many + "x,,,,\n", "line 29994"),
                             (CLEAN + many + "1,a,1,,x\n", "refuses a row")]:
        assert_mentions(load(target, content, "--if-exists", "truncate", status=1), message)
        assert rows(target) == ROWS
    (lockstep.folder / "more").write_text("price,id\n1,3\n")
    with open(lockstep.folder / "more") as file:
        lockstep("import", "-", target, "--table", "T", "--if-exists", "append", stdin=file)
    assert rows(target) == [*ROWS, ("3", None, 1, "None", "plain")]
    assert_mentions(load(target, CLEAN, name="old.t.csv", status=1), "no table", "--table")
    load(target, CLEAN, "--jobs", 2, status=2)
    lockstep("copy", target, target, "--if-exists", "append", status=2)
    assert not target.own_tables()


def test_the_table_guards_itself(load, any_target):
    target = any_target
    trigger = "CREATE TRIGGER noted AFTER INSERT ON t FOR EACH ROW "
    note = "BEGIN INSERT INTO seen VALUES (NEW.id); END"
    if target.engine == "postgres":
        target.sql(f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$"
                   f"{note.replace('END', 'RETURN NULL; END')}$$")
        note = "EXECUTE FUNCTION f()"
    (target.admin if target.engine == "mysql" else target).each(
        "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)",
        "CREATE TABLE seen (id int, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)",
        trigger + note)
    load(target, "id,twice\n4,0\n")
    assert (target.sql("SELECT * FROM t"), target.column("SELECT id FROM seen")) == ([(4, 8)], [4])
    assert_mentions(load(target, "id\n5\n", "--if-exists", "truncate", status=1), "also change")
    if target.engine != "sqlite":
        assert_mentions(load(target, "id\n5\n", "--if-exists=append", name="seen.csv", status=1),
                        "foreign key")
    if target.engine == "mysql":
        target.sql("CREATE TABLE loose (id int) ENGINE = MyISAM")
        assert_mentions(load(target, "id\n5\n", name="loose.csv", status=1), "no transactions")


def test_csv_spectrum(load, sample_data, sqlite_target):
    files = sorted((sample_data / "csv-spectrum").glob("*.csv"))
    if not files:
        pytest.skip("the sample data has no csv-spectrum/")
    for file in files:
        wanted = json.loads(file.with_suffix(".json").read_text())
        sqlite_target.each(f"CREATE TABLE {file.stem} ({', '.join(map(repr, wanted[0]))})")
        content = file.read_bytes()
        if "crlf" in file.stem and b"\r" not in content:  # A checkout may have converted it.
            content = content.replace(b"\n", b"\r\n")
        load(sqlite_target, content, name=file.name)
        assert sqlite_target.sql(f"SELECT * FROM {file.stem}") == [
            tuple(row.values()) for row in wanted], file.name
