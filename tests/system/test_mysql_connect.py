"""Logging in to MySQL and MariaDB."""

import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from mysql_databases import MysqlDatabase
from mysql_fixtures import SETTINGS
from mysql_servers import Mysql
from product import assert_mentions

pytestmark = pytest.mark.mysql
PASSWORD = "p#ss w'rd"


def certify(folder, name, *options):
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={name}", "-keyout",
                    f"{name}.key", "-out", f"{name}.pem", *options],
                   cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def secure():
    """A database on a server whose certificate is for "localhost", and the certificates' folder."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for authority in "ca", "stranger":
            certify(folder, authority)
        for holder in "localhost", "client":
            certify(folder, holder, "-CA", "ca.pem", "-CAkey", "ca.key")
        with Mysql({**SETTINGS, "ssl_ca": folder / "ca.pem", "ssl_cert": folder / "localhost.pem",
                    "ssl_key": folder / "localhost.key"}) as server:
            database = MysqlDatabase.create(server, "shop")
            database.admin.sql("""CREATE TABLE t (id int); CREATE USER tls REQUIRE SSL;
                CREATE USER x509 REQUIRE X509; GRANT SELECT ON shop.* TO tls, x509""")
            yield database, folder


def connect(lockstep, url, **options):
    return lockstep("ddl", url, "--dialect", "sqlite", **options).text


@pytest.mark.parametrize("user, host, options, complaint", [
    ("tls", "127.0.0.1", "", None),
    ("tls", "127.0.0.1", "ssl-mode=required", None),
    ("tls", "127.0.0.1", "ssl-mode=DISABLED", "access denied"),
    ("tls", "127.0.0.1", "ssl-ca={}/ca.pem", None),
    ("tls", "127.0.0.1", "ssl-ca={}/stranger.pem", "certificate"),
    ("tls", "localhost", "ssl-mode=VERIFY_IDENTITY&ssl-ca={}/ca.pem", None),
    ("tls", "127.0.0.1", "ssl-mode=VERIFY_IDENTITY&ssl-ca={}/ca.pem", "certificate"),
    ("tls", "localhost", "ssl-mode=VERIFY_IDENTITY", "certificate"),
    ("x509", "127.0.0.1", "", "access denied"),
    ("x509", "127.0.0.1", "ssl-cert={0}/client.pem&ssl-key={0}/client.key", None),
    ("tls", "127.0.0.1", "ssl-ca={}/none.pem", "cannot read .*none.pem"),
])
def test_tls(lockstep, secure, user, host, options, complaint):
    database, folder = secure
    url = f"mysql://{user}@{host}:{database.cluster.port}/shop?{options.format(folder)}"
    assert_mentions(connect(lockstep, url, status=1 if complaint else 0),
                    complaint or "CREATE TABLE")


def test_the_option_file_is_not_half_obeyed(lockstep, secure):
    database, folder = secure
    for lines, status, complaint in [
            (f"host = 127.0.0.1\nloose_ssl_ca = {folder}/ca.pem\nssl-verify-server-cert # on", 1,
             "certificate"),
            ("host = 127.0.0.1\nssl-verify-server-cert = off", 0, "CREATE TABLE"),
            (f"socket = {folder}/gone", 1, "socket.*gone"),
            (f"port = {database.cluster.port}x", 2, "port")]:
        (lockstep.folder / ".my.cnf").write_text(
            f"[client]\nuser = tls\nport = {database.cluster.port}\n{lines}")
        assert_mentions(connect(lockstep, "mysql:///shop", status=status), complaint)


def test_required_tls_is_not_given_up(lockstep, mysql_source, secure):
    if not mysql_source.is_mariadb or mysql_source.cluster.version >= (11, 4):
        pytest.skip("this server makes itself a certificate")
    for options in "ssl-mode=REQUIRED", f"ssl-ca={secure[1]}/ca.pem":
        assert_mentions(connect(lockstep, f"{mysql_source.url}?{options}", status=1),
                        "does not offer TLS")


def test_passwords(lockstep, mysql_source):
    """On MySQL these use caching_sha2_password, whose first login needs TLS or the server's key."""
    server = mysql_source.cluster
    mysql_source.admin.sql("CREATE TABLE t (id int); CREATE USER guest IDENTIFIED BY %s;"
                           "GRANT SELECT ON shop.* TO guest", PASSWORD)
    url = mysql_source.as_user("guest").url
    key = [] if server.is_mariadb else [
        f"ssl-mode=DISABLED&server-public-key={server.data}/public_key.pem"]
    for options in "", "ssl-mode=DISABLED", f"socket={server.socket}", *key:
        mysql_source.admin.sql("FLUSH PRIVILEGES")
        connect(lockstep, f"{url}?{options}", env={"MYSQL_PWD": PASSWORD})
    assert_mentions(connect(lockstep, url, status=1), "access denied", "MYSQL_PWD")
    (lockstep.folder / ".my.cnf").write_text(
        f'[mysqld]\nport = 1\n[client]\r\nuser=guest # me\npassword = "{PASSWORD}"\ncompress\n'
        f"host = 127.0.0.1\nport={server.port}\n")
    connect(lockstep, "mariadb:///shop", env={"MYSQL_PWD": "wrong"})
    assert "s3cret" not in connect(lockstep, url.replace("@", ":s3cret@"), status=1)


def test_mistakes_in_the_url(lockstep, mysql_source, mysql_target):
    for url, status, *words in [
            (mysql_source.url + "?sslmode=require", 2, 'unknown option "sslmode"', "ssl-mode"),
            (mysql_source.url + "?ssl-mode=on", 2, "VERIFY_IDENTITY"),
            (mysql_source.url + "?ssl-mode=VERIFY_CA", 2, "ssl-ca=FILE"),
            (mysql_source.cluster.url(""), 2, "names no database")]:
        assert_mentions(connect(lockstep, url, status=status), *words)
    assert_mentions(lockstep.fails("copy", mysql_source, mysql_target.cluster.url("new")),
                    "CREATE DATABASE `new`")
    assert_mentions(lockstep.fails("copy", mysql_source, mysql_source.admin), "the same database")


def test_a_signal_ends_the_wait_for_a_silent_server(lockstep):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        command = lockstep.start("ddl", f"mysql://app@127.0.0.1:{silent.getsockname()[1]}/shop",
                                 "--dialect", "sqlite")
        with silent.accept()[0]:
            time.sleep(0.1)
            command.process.terminate()
            assert "lost the connection" not in command.finish(None).text
