"""The Debian package of the build under test, and the commands that the docs give a newcomer."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from product import BINARY, BUG_REPORT, CHECKOUT, assert_mentions
from servers import client_environment

TOOLS = {"ggsci": "console", "logdump": "logdump", "defgen": "defgen", "csv_exp": "csv_exp"}
# scripts/test, which runs this file, begins with the first three.
BUILDING = {"scripts/test", "scripts/install build",
            "cmake --preset release && cmake --build --preset release",
            "sudo cmake --install build"}


def run(*words, **options):
    done = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, timeout=200, **options)
    assert done.returncode == 0 and not BUG_REPORT.search(done.stdout), done.stdout
    return done.stdout


def shell_blocks(page):
    return "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", (CHECKOUT / page).read_text()))


@pytest.fixture
def folder():
    """Unlike tmp_path, another user can enter it."""
    with tempfile.TemporaryDirectory(prefix="lockstep-package-", dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)


def check_manuals(usr):
    overview = run(usr / "bin/lockstep", "--help")
    commands = re.findall(r"(?m)^  ([a-z_-]+) ", overview.split("Example")[0])
    pages = {page.name.removesuffix(".1.gz") for page in (usr / "share/man/man1").iterdir()}
    assert pages == {"lockstep", *TOOLS, *(f"lockstep-{name}" for name in commands)}
    text = run("sh", "-c", "zcat *.gz | groff -man -ww -Tascii -P-cbou -rLL=200n",
               cwd=usr / "share/man/man1")
    assert "warning" not in text
    assert_mentions(text, r"lockstep-sync - load a live", r"--where 'TABLE: CONDITION'\s+take only",
                    r"--null-as '\\N'", r"--on-bad-value \[TABLE.COLUMN=\]RULE\s+for values")
    for tool, command in TOOLS.items():
        assert command in run(usr / "bin" / tool, "--help").splitlines()[0]

    for line, expected in {"lockstep ver": "verify", "lockstep sync --unt": "--until-caught-up",
                           "lockstep --home x status --j": "--json", "ggsci --ho": "--home",
                           "lockstep copy --if-exists t": "truncate",
                           "lockstep export --format = c": "csv", "csv_exp --cr": "--crlf"}.items():
        assert run("bash", "-c", """. "$0/$1"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
                   _lockstep "$1"; echo "${COMPREPLY[*]}" """,
                   usr / "share/bash-completion/completions", *line.split()) == expected + "\n"
    assert "*--format=[dump (default; compressed) or csv]:FORMAT:(dump csv)\n" in run(
        "zsh", "-fc", """fpath=($0); autoload _lockstep; _arguments() { print -rl -- $@ }
        service=lockstep words=(lockstep export -) CURRENT=3; _lockstep""",
        usr / "share/zsh/vendor-completions")


def follow_tutorial(usr, work):
    work.mkdir()
    user = {}
    if os.geteuid() == 0:
        shutil.chown(work, "nobody")
        user = {"user": "nobody", "group": "nogroup", "extra_groups": []}
    path = f"{usr}/bin:{client_environment()['PATH']}"
    script = "trap 'jobs -p | xargs -r kill' EXIT\n" + shell_blocks("docs/tutorial.md")
    try:
        return run("bash", "-ec", script, cwd=work, env={"PATH": path, "HOME": str(work)}, **user)
    finally:
        with suppress(FileNotFoundError):
            server = (work / "practice/server/postmaster.pid").read_text().split()[0]
            os.kill(int(server), signal.SIGQUIT)


def test_the_package_takes_a_user_through_the_tutorial(folder):
    build = BINARY.parent
    if not (build / "CPackConfig.cmake").exists():
        pytest.skip("LOCKSTEP_BIN is not in a build folder")
    run("cmake", "--build", build, "--target", "manuals")
    manifest = build / "install_manifest.txt"  # root's, after `sudo cmake --install`
    installed = manifest.exists() and manifest.stat().st_mtime
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", folder)
    assert (manifest.exists() and manifest.stat().st_mtime) == installed
    [package] = folder.glob("lockstep_*.deb")
    assert_mentions(run("dpkg-deb", "--field", package, "Depends"),
                    r"libpq5 \(>=", "libmariadb3", "libsqlite3-0", "libodbc2", "librdkafka1")
    run("dpkg-deb", "--extract", package, folder / "root")
    usr = folder / "root/usr"
    units = list((usr / "lib/systemd/system").iterdir())
    assert len(units) == 2 and all("\nUser=lockstep\n" in unit.read_text() for unit in units)
    check_manuals(usr)
    assert_mentions(follow_tutorial(usr, folder / "work"),
                    r"1001 \| +7 \| 19.99 \| gift wrap.*exit status 3.*customer_fkey.* 1002\n")


def test_the_commands_of_the_readme_work(lockstep, items, pg_target):
    lines = [line.split("#")[0].strip() for line in shell_blocks("README.md").splitlines()]
    urls = {"postgres://app@old/shop": items, "postgres://app@new/shop": pg_target}
    for line in filter(None, lines):
        program, *words = [urls.get(word, word) for word in shlex.split(line)]
        if program == "scripts/demo":
            assert "The copy matched" in run(
                CHECKOUT / program, *words, env={**os.environ, "LOCKSTEP_BIN": str(BINARY)})
        elif program != "lockstep":
            assert line in BUILDING
        elif words[0] == "sync":
            sync = lockstep.follow(*words[1:])
        else:
            lockstep(*words, *["--yes"] * (words == ["teardown"]))  # it would ask
    sync.finish()
    assert pg_target.sql("TABLE items ORDER BY 1") == items.sql("TABLE items ORDER BY 1") != []
    assert not items.sql("TABLE pg_replication_slots")


def test_no_link_in_the_docs_leads_nowhere():
    pages = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]
    anchors = {page: {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
                      for title in re.findall(r"(?m)^#+ (.*)", page.read_text())} for page in pages}
    broken, linked = [], set()
    for page in pages:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            linked |= {target} if page.name == "README.md" else set()
            if not target.exists() or (anchor and anchor not in anchors[target]):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
    assert not set(CHECKOUT.glob("docs/*.md")) - linked, "the README must list each page"
