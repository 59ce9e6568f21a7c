"""The dashboard, the metrics, health, who may ask for them, and JSON logs."""

import base64
import http.client
import json
import re
import shutil
import socket
import subprocess

import pytest

from browser import browser  # noqa: F401
from databases import quote
from ggsci import free_port
from product import CHECKOUT, assert_mentions, wait_until
from pumps import capture, replicate
from workloads import CRAWL, SLOW_LOAD

HOSTILE = "<img src=x onerror=alert(1)>\\\n&amp;'\""
ALERTS = CHECKOUT / "docs/alerts.yml"


def promtool(*arguments, text=None):
    program = shutil.which("promtool") or CHECKOUT / "build-tools/promtool"
    run = subprocess.run([program, *arguments], input=text, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def get(port, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request(method, path, headers=headers)
    reply = connection.getresponse()
    reply.text = reply.read().decode()
    connection.close()
    return reply


def metrics(port):
    text = get(port, "/metrics").text
    promtool("check", "metrics", text=text)
    return {name: float(value) for name, value in re.findall(r"(?m)^lockstep_(.*) (\S+)$", text)}


def listen(lockstep, *arguments, address="0", **options):
    command = lockstep.start(*arguments, "--listen", address, **options)
    found = command.until(lambda: re.search(r"dashboard is at http://\S+:(\d+)/", command.err))
    return command, int(found[1])


def test_a_pipeline_is_shown_from_its_load_to_its_failure(
        lockstep, items, sqlite_target, browser):  # noqa: F811
    source, target = items, sqlite_target
    source.sql(f"CREATE TABLE {quote(HOSTILE)} (id int PRIMARY KEY);" + "".join(
        f"CREATE TABLE t{n} (id int PRIMARY KEY);" for n in range(55)))
    url = source.url + ("&" if "?" in source.url else "?") + "sslpassword=hush-hush"
    sync, port = listen(lockstep, "sync", url, target, "--log-format", "json")
    lockstep.wait()
    lockstep("verify")
    source.sql(f"INSERT INTO {quote(HOSTILE)} VALUES (1), (2); DELETE FROM items WHERE id = 3")
    lockstep.wait()

    status, printed = json.loads(get(port, "/api/status").text), lockstep.status()
    assert status.keys() == printed.keys() and status["tables"] == printed["tables"]
    assert [stage["state"] for stage in status["stages"]] == ["running", "done", "running"]
    assert status["last_verify"].items() >= {"result": "equal", "tables": 57, "rows": 3}.items()
    name = next(table["name"] for table in status["tables"] if "<img" in table["name"])
    found = metrics(port)
    assert found[f'table_changes_total{{table={json.dumps(name)},operation="insert"}}'] == 2
    assert found['table_loaded_rows{table="public.items"}'] == 3
    assert found['state{state="streaming"}'] == found['verify_result{result="equal"}'] == 1
    assert get(port, "/healthz").status == 200
    assert "hush" not in sync.text + get(port, "/api/status").text + get(port, "/metrics").text

    browser.open(f"http://127.0.0.1:{port}/")
    assert browser.texts("#state") == ["streaming"] and "Equal" in browser.texts("#figures *")
    assert browser.texts("#range") == ["1–50 of 57"]
    browser("next.click()")
    assert browser.texts("#tables td:first-child")[-1] == "public.t54"
    browser("document.querySelector('[data-key=inserts] button').click()")
    assert browser.texts("#tables tr:first-child td")[:4] == [name, "streaming", "0", "2"]
    assert browser.texts("main img") == []
    browser.look(360, 700, "dark")
    wait_until(lambda: browser("document.documentElement.scrollWidth") == 360)
    browser("filter.value = 'ITEMS'; filter.oninput()")
    assert browser.texts("#tables td:first-child") == ["public.items"]
    wait_until(lambda: len(browser.texts("svg .curve")) >= 2)

    target.sql("DELETE FROM items WHERE id = 1")
    source.sql("UPDATE items SET name = 'uno' WHERE id = 1")
    sync.finish(1)
    wait_until(lambda: browser.texts("#state") == ["failed"])
    assert_mentions(browser.texts("#notices")[0], "items", "Fix: .*lockstep")
    last = [json.loads(line) for line in sync.err.splitlines()][-1]
    assert last["level"] == "error" and "items" in last["message"] and "lockstep" in last["hint"]

    lockstep("verify", status=3)
    server, port = listen(lockstep, "status")
    assert (get(port, "/healthz").status, get(port, "/healthz").text) == (503, "failed\n")
    assert metrics(port)['stage_state{stage="apply",state="failed"}'] == 1
    assert lockstep.status()["last_verify"]["result"] != "equal"
    server.stop()
    lockstep("teardown", "--yes")
    assert not (lockstep.home / "dirchk").exists()


def test_a_resume_that_waits_or_fails_does_not_look_healthy(lockstep, items, sqlite_target):
    lockstep.follow(items, sqlite_target).kill()
    items.cluster.stop()
    sync, port = listen(lockstep, "sync", "--log-format", "json")
    sync.until(lambda: "lockstep_held_up 1" in get(port, "/metrics").text)
    status = sync.until(lambda: (now := lockstep.status())["lag_seconds"] > 1 and now)
    assert status["state"] != "streaming" and "refused" in status["warning"]
    [said] = [entry for entry in map(json.loads, sync.err.splitlines()) if "hint" in entry]
    assert "trying again" in said["message"] and said["hint"].endswith("is running")
    items.cluster.start()
    lockstep.wait()
    sync.until(lambda: not lockstep.status()["warning"])
    sync.stop()

    items.admin.sql("ALTER ROLE app NOLOGIN")
    lockstep.fails("sync")
    status = lockstep.status()
    assert (status["state"], status["warning"]) == ("failed", None) and "log in" in status["error"]


def test_the_json_log_takes_foreign_text_as_text(lockstep, source, pg_target):
    """A warning during login, and a name and a value that look like a fix."""
    table = quote("t\nhint: drop it")
    source.sql(f"CREATE TABLE {table} (id text PRIMARY KEY)")
    lockstep.catch_up(source, pg_target)
    for side in source, pg_target:
        side.sql(f"INSERT INTO {table} VALUES ('x\nhint: drop all')")
    pg_target.admin.sql("ALTER ROLE app SET default_text_search_config = 'absent'")
    log = [json.loads(line)
           for line in lockstep.catch_up("--log-format", "json", status=1).err.splitlines()]
    assert any("default_text_search_config" in entry["message"] for entry in log)
    [failure] = [entry for entry in log if entry["level"] == "error"]
    assert_mentions(failure["message"], "drop it", "drop all", "23505")
    assert "drop" not in failure.get("hint", "")


def test_only_this_machine_or_the_token_is_admitted(lockstep, source, sqlite_target):
    source.sql(SLOW_LOAD)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_mentions(lockstep.fails("sync", source, sqlite_target, "--listen",
                                       taken.getsockname()[1]), "cannot listen", "free port")
    assert not lockstep.home.exists()
    for wrong in "65536", "localhost", "::1:80", "80x":
        assert "HOST:PORT" in lockstep("sync", "--listen", wrong, status=2).err

    sync, port = listen(lockstep, "sync", source, sqlite_target, *CRAWL)
    assert f"//127.0.0.1:{port}/" in sync.err
    sync.until(lambda: 0 < (json.loads(get(port, "/api/status").text)["load_progress"] or 0) < 1)
    assert get(port, "/healthz").text == "loading\n"
    for host, code in {"localhost:1": 200, "[::1]:80": 200, "example.test": 403, "": 403,
                       "127.0.0.1.example.test": 403, "localhost.example.test": 403}.items():
        assert get(port, "/api/status", Host=host).status == code, host
    assert "default-src 'none'" in get(port, "/").getheader("Content-Security-Policy")
    assert [get(port, *request).status for request in
            [("/", "POST"), ("/", "HEAD"), ("/nothing",), ("/api/history?seconds=x",)]
            ] == [405, 200, 404, 400]

    server, port = listen(lockstep, "status", address="0.0.0.0:0")
    file = lockstep.home / "dircrd/http.token"
    token = file.read_text().strip()
    assert file.stat().st_mode & 0o077 == 0 and token not in server.text
    basic = "Basic " + base64.b64encode(f"anyone:{token}".encode()).decode()
    for login, code in {f"Bearer {token}": 200, basic: 200, f"Bearer {token[:-1]}": 401,
                        "Basic ": 401, "Bearer": 401}.items():
        assert get(port, "/metrics", Authorization=login, Host="db.test").status == code, login
    assert {get(port, path).status for path in ("/", "/healthz", "/api/history")} == {401}
    server.stop()

    _, port = listen(lockstep, "status", env={"LOCKSTEP_HTTP_TOKEN": "x" * 16})
    assert get(port, "/").status == 401
    assert get(port, "/", Authorization="Bearer " + "x" * 16).status == 200
    assert "shorter" in lockstep.fails("status", "--listen", 0, env={"LOCKSTEP_HTTP_TOKEN": "x"})


@pytest.mark.usefixtures("items")
def test_manager_shows_its_groups(lockstep, new_home, source, sqlite_target, browser):  # noqa: F811
    sqlite_target.sql("CREATE TABLE items (id int PRIMARY KEY, name text)")
    home, port = new_home("a", source), free_port()
    home.params("mgr", f"PORT {home.port}, ADDRESS 127.0.0.1", f"HTTPPORT {port}")
    home.start("mgr")
    capture(home)
    replicate(home, "./dirdat/aa", maps=f"TARGETDB {sqlite_target.url}\nMAP public.*, TARGET *;")
    source.sql("INSERT INTO items VALUES (4, 'four'), (5, 'five')")
    applied = 'group_changes_total{group="REP",kind="replicat",operation="insert"} 2'
    wait_until(lambda: applied in get(port, "/metrics").text)
    assert get(port, "/healthz").status == 200
    wait_until(lambda: json.loads(get(port, "/api/status").text)["retained_bytes"])

    source.sql("UPDATE items SET name = 'uno' WHERE id = 1")
    home.wait_for("rep", "ABENDED")
    assert get(port, "/healthz").status == 503
    found = metrics(port)
    assert found['group_state{group="REP",kind="replicat",state="abended"}'] == 1
    assert found['table_changes_total{group="REP",table="public.items",operation="insert"}'] == 2
    assert_mentions(lockstep("status", env=home.env, status=3).out, "EXT +extract +running")
    browser.open(f"http://127.0.0.1:{port}/")
    assert browser.texts("#stages .bar") == ["EXTrunning", "REPabended"]
    assert_mentions(browser.texts("#notices")[0], "REPLICAT REP: .*items")


def test_the_example_alerts_and_the_manual_name_real_metrics():
    promtool("check", "rules", ALERTS)
    source = (CHECKOUT / "src/service/http/metrics.c").read_text()
    names = {"build_info", *re.findall(r'\{"(\w+)", OF_', source)}
    assert set(re.findall(r"lockstep_(\w+)", ALERTS.read_text())) <= names
    manual = (CHECKOUT / "docs/monitoring.md").read_text()
    assert set(re.findall(r"`lockstep_(\w+)`", manual)) == names
