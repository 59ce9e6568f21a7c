"""The console's commands, and their layouts as monitoring scripts read them."""

import re
import stat

from databases import SqliteDatabase, assert_same
from product import BINARY, assert_mentions, wait_until
from terminal import Terminal

HEADINGS = ["Program", "Status", "Group", "Lag at Chkpt", "Time Since Chkpt"]
SECRET = "hunter2"


def info_all(text):
    """The rows under the headings, split on blanks."""
    lines = text[text.index("Program"):].split("GGSCI")[0].splitlines()
    assert re.split(r"\s{2,}", lines[0]) == HEADINGS
    rows = [line.split() for line in lines[1:] if line]
    for row in rows:
        assert len(row) == 2 or re.fullmatch(r"(\S+ ){3}\d\d:\d\d:\d\d \d\d+:\d\d:\d\d",
                                             " ".join(row))
    return [row[:3] for row in rows]


def test_defining_groups(new_home):
    home = new_home("a")
    (home.path / "setup.oby").write_bytes(
        b"\xef\xbb\xbf-- as saved on Windows\r\nADD EXTRACT ext INTEGRATED TRANLOG,BEGIN NOW;\r\n"
        b"add exttrail ./dirdat/aa , extract EXT, megabytes 7 -- small\r\n")
    assert_mentions(home(
        "obey setup.oby", "add extract a_long_pump_name, exttrailsource ./dirdat/aa, desc 'to b'",
        "add rmttrail ./dirdat/aa extract a_long_pump_name", "add extract load, sourceistable",
        "add replicat rep, exttrail dirdat/aa, checkpointtable x.y", "add replicat task specialrun",
        "alter replicat, rep, extseqno 53, extrba 17", "alter rep extrba 99",
        "alter ext, scn 4294967301", "alter rmttrail dirdat/aa, megabytes 9", "cleanup rep"),
        "EXTRACT added.\n.*EXTTRAIL added.\n.*RMTTRAIL added.\n.*REPLICAT added.\n.*CAT altered")
    assert info_all(home("info all")) == info_all(home("status all;")) == [
        ["MANAGER", "STOPPED"], ["EXTRACT", "STOPPED", "A_LONG_PUMP_NAME"],
        ["EXTRACT", "STOPPED", "EXT"], ["REPLICAT", "STOPPED", "REP"]]
    for command, *patterns in [
        ("info rep", r"\nREPLICAT   REP       Initialized   \d{4}-\d\d-\d\d \d\d:\d\d   Status "
         r"STOPPED\nCheckpoint Lag       00:00:00 \(updated 00:0\d:\d\d ago\)\n"
         r"Log Read Checkpoint  File dirdat/aa000000053\n {21}First Record  RBA 99\n"),
        ("info e* detail", r"SCN 1\.5 \(4294967301\)",
         r"Trail Name .*\n\n  ./dirdat/aa +0 +0 +7 EXT"),
        ("info a_long_pump_name, showch 2", "Description +to b", "Read Checkpoint #1.*Sequence #: 0"
         ".*Write Checkpoint #1.*RMTTRAIL"),
        ("info extract *, tasks", "LOAD .*\nCheckpoint Lag       Not Available\nLog Read Checkpoint"
         "  Not Available\n +First Record +Record 0\nTask                 SOURCEISTABLE\n\n$"),
        ("info task", "Task +SPECIALRUN"), ("info rmttrail *", "A_LONG_PUMP_NAME.*9M"),
        ("status er ?e?", "> status er \\?e\\?\nREPLICAT REP: STOPPED\n$"),
        ("send * getlag", "EXTRACT EXT not currently running"), ("info x*", "No groups match"),
        ("stop ext!", "already stopped"), ("info mgr", "Manager is DOWN!"),
        ("stop mgr\ny", "already stopped"), ("add heartbeattable, frequency 5", "lag is true"),
        ("sh printf 'a;%s\\n' \"$PWD\";", f"\na;{home.path}\n"), ("show", "dirprm"),
        ("set editor echo PORT 1 >\nedit param Ext\nview params EXT", "\nPORT 1\n"),
        ("status ext\nshow\n! -2\n!1\n!sta\n!\nhistory 5", "(EXT: STOPPED.*){5}2: show.*6: status"),
        ("help", "INFO ALL .*STATS .*DBLOGIN "), ("help start", "ATCSN n.*START MGR"),
        ("help parameters", "HANDLECOLLISIONS"), ("help reperror", "DEFAULT2"),
        ("view ggsevt", r"GGSCI command \(\S+\): alter rep extrba 99"),
    ]:
        assert_mentions(home(command), *patterns)

    errors = {
        "strat ext": r"did you mean START\?", "add extrct x": r"did you mean ADD EXTRACT\?",
        "info rap": r"did you mean REP\?", "stats ext, dialy": r"did you mean DAILY\?",
        "help handlecolisions": r"did you mean HANDLECOLLISIONS\?",
        "table hr.emp;": "is a parameter", "start replicat ext": "EXT is an Extract",
        "add extract ext, tranlog": "EXT", "add extract e2, specialrun": "needs TRANLOG",
        "add extract e2, tranlog, sourceistable": "does not go with",
        "alter ext, extrba 1": "trail",
        "add extract ../e2, tranlog": "name", "alter rep, begin yesterday": "a time such as",
        "add exttrail dirdat/aa, extract ext": "exists already", "add exttrail dirdat/b": "EXTRACT",
        "add exttrail dirdat/bb, extract rep": "REP is none", "alter load, begin now": "task",
        "start rep atcsn 1 skiptransaction": "does not go with", "shell exit 3": "exited with 3",
        "add trandata t": "DBLOGIN", "view report rep": "cannot open", "!99": "no such line",
        "delete *\nn": "nothing was done", "create wallet": "encrypt",
    }
    said = home.run(*errors, "status ext", status=1)
    assert "EXTRACT EXT: STOPPED" in said.out
    for message, pattern in zip(said.err.split("error: ")[1:], [*errors.values(), "24 errors"],
                                strict=True):
        assert_mentions(message, pattern)
    assert "REPLICAT REP not currently running" in home("lag rep", status=1)
    home("delete rmttrail dirdat/aa", "delete extract a*", "y", "delete replicat * !",
         "delete load")
    assert list(home.rows()) == ["EXT"]


def test_logins_keep_their_passwords(new_home, items):
    items.admin.sql(f"ALTER ROLE app PASSWORD '{SECRET}'")
    home = new_home("a", items.cluster.url("shop", "nobody"))
    url = items.url.replace("app@", f"app:{SECRET}@")
    good = home.run(
        f"DBLOGIN, USERID app, PASSWORD {SECRET}", "list tables public.i*", "versions",
        f"dblogin sourcedb {url}", f"dblogin userid app/{SECRET}@shop", "add credentialstore",
        f'alter credentialstore add user app@shop ,password "{SECRET} x" alias one domain d;',
        "alter credentialstore replace user app@shop alias one domain d", SECRET,
        "alter credentialstore add user gone nopassword", "alter credentialstore delete user gone",
        "info credentialstore", "dblogin useridalias one domain d", "add checkpointtable a.b",
        "info checkpointtable", "delete checkpointtable !", "history")
    assert_mentions(good.out, r"GGSCI \(\S+ as app@shop\) 2> ", "public.items\n\nFound 1 tables",
                    "PostgreSQL 1", "Domain: d\n\n  Alias: one\n  Userid: app@shop\n\nGGSCI",
                    "created checkpoint table.*holds 0.*deleted checkpoint table")
    assert not items.own_tables()

    home.params("ext", f"USERID app, PASSWORD {SECRET}", f"SOURCEDB {url}", "PASSWORD &", SECRET,
                f"TRANLOGOPTIONS ASMUSER a, ASMPASSWORD {SECRET}",
                f'SETENV (MYSQL_PWD = "{SECRET}")')
    home.params("lib", "MACRO #login PARAMS (#u, #p) BEGIN USERID #u, PASSWORD #p END;")
    home.params("one", "EXTRACT one", "NOLIST", "INCLUDE lib.prm", f"#login(app, {SECRET})")
    home.params("two", "EXTRACT two", "INCLUDE lost.prm", f"#login(app, '){SECRET}')")
    assert_mentions(home("view params one", "view params two"),
                    r"\nNOLIST\nINCLUDE lib.prm\n#login\(app, \*+\)\n.*\n#login\(\*+\)\n")
    bad = home.run("dblogin userid app", f"dblogin userid app pasword {SECRET}", "list tables",
                   f"dblogn userid app {SECRET}", f"dblogin userid app password a,{SECRET}",
                   f'dblogin userid app password "a {SECRET}', "!", f"{url}", "view params ext",
                   f"alter credentalstore add user a passwd {SECRET}",
                   "alter credentialstore add user a alais b", SECRET, "dblogin userid app", SECRET,
                   "alter credentalstore add user a", f"{SECRET} and more",
                   f"encrypt password {SECRET} encryptkey default", "history", status=1)
    assert_mentions(bad.err, r"did you mean PASSWORD\?.*not logged in", "password was not kept",
                    "(may be a password.*){3}")
    assert SECRET not in good.text + bad.text + home.events
    assert stat.S_IMODE((home.path / "dircrd/credentials").stat().st_mode) == 0o600


def test_a_terminal(new_home, sqlite_source):
    sqlite_source.sql("CREATE TABLE t (id int)")
    home = new_home("a", sqlite_source)
    home("add extract capture_one, tranlog, begin now", "start mgr")
    with Terminal([BINARY.with_name("ggsci")], home.path) as terminal:
        press = terminal.press
        press("", r"\nVersion .*GGSCI \(\S+\) 1> ")
        press("statu\tcap\t\n", "EXTRACT CAPTURE_ONE: STOPPED.* 2> ")
        press("help handlecol\t\n", "HANDLECOLLISIONS.* 3> ")
        press(f"dblogin userid me password {SECRET}\n", r"Successfully.*@shop\) 4> ")
        assert SECRET not in press("\x1b[A", r"password \*{8}")
        press("\x03", " 4> ")
        press("!1\n", "CAPTURE_ONE: STOPPED.* 5> ")
        press("dblogin userid me\n", "Password: ")
        assert SECRET not in press(f"{SECRET}\n", "Successfully.* 6> ")
        press("stop mgr\n", r"\(y/n\)")
        press("n\n", "nothing was done.* 7> ")
        press("stop mgr\n", r"\(y/n\)")
        press("y\n", "Manager stopped.* 8> ")
        press("exit\n", "")
        assert terminal.finish() == 0


def test_monitoring_running_groups(new_home, items, sqlite_target):
    sqlite_target.each("CREATE TABLE goods (id int PRIMARY KEY, name text)")
    home = new_home("a", items)
    home.params("ext", "EXTRACT ext", "EXTTRAIL ./dirdat/aa", "TABLE public.items;")
    home.params("rep", "REPLICAT rep", f"TARGETDB {sqlite_target.url}",
                "MAP public.items, TARGET goods;")
    assert_mentions(home(
        "dblogin", "add trandata public.items", "info trandata public.*",
        "add extract ext, tranlog, begin now", "register extract ext database",
        "add exttrail ./dirdat/aa, extract ext", "add replicat rep, exttrail ./dirdat/aa"),
        "public.items.*public.items.*EXT successfully registered")
    items.each("INSERT INTO items VALUES (10, 'a'), (11, 'b'), (12, 'c')",
               "UPDATE items SET name = 'd' WHERE id > 10", "DELETE FROM items WHERE id = 10")
    assert_mentions(home("start mgr", "start manager", "start er *", "start ext", "info mgr"),
                    "Manager started.\n.*MGR is already running.\n.*Sending START request to "
                    "MANAGER ...\nEXTRACT EXT starting\n.*REP starting.*EXT is already running",
                    rf"Manager is running \(IP port \S+\.{home.port}\)\.")
    counts = {"inserts": 3, "updates": 2, "deletes": 1, "discards": 0, "operations": 6}
    home.until(lambda: home.stats("rep") == counts)
    assert home.stats("ext", "table ITEMS, latest") == counts

    home.until(lambda: "First Record" not in home("info rep"))
    text = home("info all", "info * detail", "send * getlag", "lag rep", "stats rep, table goods")
    assert re.search(r"(?m)^Version \d", text)
    assert info_all(text)[1:] == [["EXTRACT", "RUNNING", "EXT"], ["REPLICAT", "RUNNING", "REP"]]
    assert re.findall(r"Last Started .* Status (\w+)", text) == ["RUNNING"] * 2
    lines = [line.split() for line in text.splitlines()]
    assert {int(line[2]) for line in lines if line[:2] == ["Process", "ID"]} < set(home.processes())
    scn = int(re.search(r"SCN \d+\.\d+ \((\d+)\)", text)[1])
    assert 0 < scn <= items.value("SELECT pg_current_wal_insert_lsn() - '0/0'") + 1
    block = (r" statistics since [-\d]+ [:\d]+ \*\*\*\n {8}Total inserts {32}3\.00\n.*?"
             r"Total operations {29}6\.00\n\n")
    assert_mentions(text, r"Trail Name [^\n]*\n\n +./dirdat/aa +0 +[1-9]\d+ +500 EXTTRAIL",
                    r"Sending GETLAG request to EXTRACT EXT \.\.\.\nLast record lag \d",
                    r"Start of Statistics at [-\d]+ [:\d]+\.\n\nReplicating from public.items to "
                    rf"goods:\n\n\*\*\* Total{block}.*Daily.*Hourly.*Latest{block}End of Stat")
    home.until(lambda: home("send * logend").count("\nYES\n") == 2)
    assert_mentions(home("lag rep", "send rep status"), "seconds.\nAt EOF.*status: At EOF")
    assert_mentions(home.fails("send ext showtrans", "send * skiptrans 1", "send ext forcetrans"),
                    "SHOWTRANS is not supported.*SKIPTRANS is not.*FORCETRANS is not")
    assert home.stats("rep", "latest, reset") == counts
    assert home.stats("rep", "latest")["operations"] == 0
    assert 0 < home.stats("rep", "total, reportrate sec")["inserts/second"] <= 3

    assert_mentions(home.fails("alter rep, extrba 0", "delete rep", "delete exttrail dirdat/aa",
                               "send rep, nonsense", "unregister extract ext",
                               f"dblogin sourcedb {sqlite_target.url}", "delete checkpointtable"),
                    r"\(REP\): Seqno 0", "is in use", "6 errors")
    home("send rep, report", "send mgr childstatus", "refresh mgr", "kill rep", "send ext, stop")
    assert [row.state for row in home.rows().values()] == ["STOPPED", "ABENDED"]
    assert home.stats("rep") == counts
    home("stop mgr !", "delete * !", "dblogin", "delete trandata public.items")
    assert not items.slots() and not sqlite_target.own_tables()
    assert items.value("SELECT relreplident FROM pg_class WHERE relname = 'items'") == "d"


def test_a_home_of_sync_under_manager(lockstep, new_home, sqlite_source, tmp_path):
    sqlite_source.each("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    mirror = SqliteDatabase(tmp_path / "mirror.db")
    lockstep.catch_up(sqlite_source, mirror)
    home = new_home(lockstep.home.name)
    assert info_all(home("info all"))[1:] == [["EXTRACT", "STOPPED", "EXTRACT"],
                                              ["REPLICAT", "STOPPED", "REPLICAT"]]
    home.params("mgr", f"PORT {home.port}, ADDRESS 127.0.0.1", "AUTOSTART ER *",
                "AUTORESTART ER *, WAITSECONDS 1")
    home("start mgr")
    home.wait_for("replicat", "RUNNING")
    sqlite_source.sql("INSERT INTO t VALUES (2), (3)")
    home.until(lambda: home.stats("replicat").get("inserts") == 2)
    assert_mentions(home("lag *", "info replicat replicat", "view report extract"), "record lag",
                    r"File dirdat/lt000000000\n.* RBA [1-9]")
    assert "sync" in home.fails("delete extract")
    assert set(re.findall(r"\*\*\* (\w+) statistics", home("stats replicat"))) == {"Total"}
    home("kill extract")
    sqlite_source.sql("DELETE FROM t WHERE id = 1")
    wait_until(lambda: home.stats("replicat")["deletes"] == 1)
    home("stop *")
    assert {row.state for row in home.rows().values()} == {"STOPPED"}
    assert_same(sqlite_source, mirror)


def test_logend_waits_for_what_is_not_delivered(new_home, sqlite_source):
    sqlite_source.sql("CREATE TABLE t (id int PRIMARY KEY)")
    a = new_home("a", sqlite_source)
    b = new_home("b", trusts=a)
    remote = f"RMTHOST 127.0.0.1, MGRPORT {b.port}"
    a.params("ext", "EXTRACT ext", "EXTTRAIL dirdat/aa", "TABLE t;", remote, "RMTTRAIL dirdat/bb",
             "TABLE t;")
    a.params("pump", "EXTRACT pump", remote, "RMTTRAIL dirdat/cc", "TABLE t;")
    a("add extract ext, tranlog", "add exttrail dirdat/aa, extract ext",
      "add rmttrail dirdat/bb, extract ext", "add extract pump, exttrailsource dirdat/aa",
      "add rmttrail dirdat/cc, extract pump")
    b.start("mgr")
    a.start("ext", "pump")
    a.until(lambda: a("send * logend").count("\nYES\n") == 2)
    b("stop mgr !")
    sqlite_source.sql("INSERT INTO t VALUES (1)")
    a.until(lambda: "\nNO\n" in a("send pump logend"))
    assert "\nNO\n" in a("send ext logend")
    b.start("mgr")
    a.until(lambda: a("send * logend").count("\nYES\n") == 2)


def test_sync_comes_and_goes_beside_what_the_console_added(lockstep, new_home, source, pg_target,
                                                           sqlite_target):
    source.each("CREATE TABLE t (id int PRIMARY KEY)")
    sqlite_target.sql("CREATE TABLE t (id int PRIMARY KEY)")
    source.admin.sql(f"ALTER ROLE app PASSWORD '{SECRET}'")
    source.allow_replica_role()
    home, url = new_home(lockstep.home.name), source.url.replace("app@", f"app:{SECRET}@")
    store = home.path / "dircrd/credentials"
    home("alter credentialstore add user mine password own alias source")
    mine = store.read_text()
    lockstep.catch_up(url, pg_target)
    plan = (home.path / "dirprm/extract.prm").read_text()
    home.params("extract", plan, "ROWFILTER t, 'id > 0';", "IGNOREDELETES")
    said = lockstep("check-params", *home.path.glob("dirprm/*.prm"), status=1).out
    assert "IGNOREDELETES is not supported in the files of" in said and "ROWFILTER" not in said
    home.params("extract", plan)

    home.params("rep", "REPLICAT rep", f"TARGETDB {sqlite_target.url}", "MAP public.t, TARGET t;")
    home("add replicat rep, exttrail dirdat/lt")
    sync = lockstep.follow("--trail-file-size", "4k")
    for first in 1, 1001, 2001:
        source.sql(f"INSERT INTO t SELECT generate_series({first}, {first + 999})")
        lockstep.wait()
    wait_until(lambda: "lt000000000" not in home("info replicat"))
    sync.stop()
    assert "REPLICAT REP needs it" in lockstep.fails("teardown", "--yes")
    home.start("rep")
    home.until(lambda: sqlite_target.count("t") == 3000)
    home("stop rep", "delete rep", "add replicat other, exttrail dirdat/aa")

    lockstep("cutover", "--reverse")
    assert mine[mine.index("[source]"):] in store.read_text() and SECRET in store.read_text()
    lockstep("teardown", "--yes")
    assert store.read_text() == mine and list(home.rows()) == ["OTHER"]
    assert "DELETE in `lockstep console`" in lockstep.fails("teardown", "--yes")
