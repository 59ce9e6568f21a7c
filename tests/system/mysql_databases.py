"""A database on a MySQL or MariaDB server, as tests read and write it."""

import subprocess
from contextlib import suppress

import pymysql
from pymysql.constants import CLIENT

from databases import Database, SqliteDatabase

SYSTEM_DATABASES = "mysql", "sys", "information_schema", "performance_schema"


def backquote(*names):
    return ".".join("`" + name.replace("`", "``") + "`" for name in names)


class Session(pymysql.Connection):
    def execute(self, script, parameters=None):
        """Runs every statement of `script`, and returns the rows of the first that has any."""
        with self.cursor() as cursor:
            cursor.execute(script, parameters or None)
            results = [list(cursor)] if cursor.description else []
            while cursor.nextset():
                results += [list(cursor)] if cursor.description else []
        return results[0] if results else None


class MysqlDatabase(Database):
    engine = "mysql"
    name_of = staticmethod(SqliteDatabase.name_of)

    def __init__(self, cluster, name, user="app"):
        self.cluster, self.name, self.user = cluster, name, user
        self.url = cluster.url(name, user)
        self.is_mariadb = cluster.is_mariadb

    @classmethod
    def create(cls, cluster, name, options="CHARACTER SET utf8mb4", replication=True):
        """A new database. `app` has every right in it, and outside it at most the binlog's two."""
        cls(cluster, "mysql", "root").each(
            f"CREATE DATABASE {name} {options}", "CREATE USER IF NOT EXISTS app",
            f"GRANT ALL ON {name}.* TO app",
            *["GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO app"] * replication)
        return cls(cluster, name)

    def as_user(self, user):
        return MysqlDatabase(self.cluster, self.name, user)

    @property
    def admin(self):
        return self.as_user("root")

    @property
    def logs_cascades(self):
        return self.sql("SHOW VARIABLES LIKE 'innodb_native_foreign_keys'") == [
            ("innodb_native_foreign_keys", "OFF")]

    def connect(self, autocommit=True, **options):
        """A session in UTC, in the server's own sql_mode."""
        return Session(unix_socket=str(self.cluster.socket), user=self.user, database=self.name,
                       charset="utf8mb4", autocommit=autocommit, max_allowed_packet=1 << 30,
                       client_flag=CLIENT.MULTI_STATEMENTS,
                       init_command="SET time_zone = '+00:00'", **options)

    def sql(self, query, *parameters):
        """Runs `query` as one transaction, unless it has DDL, and returns its first rows."""
        with self.connect(autocommit=False) as session:
            rows = session.execute(query, parameters)
            session.commit()
            return rows

    def each(self, *transactions):
        """Runs them in one session, which commits after each."""
        with self.connect(autocommit=False) as session:
            for transaction in transactions:
                session.execute(transaction)
                session.commit()

    def script(self, text):
        """Runs `text` through the server's own client, which knows DELIMITER."""
        done = subprocess.run([*self.cluster.client("mariadb", "mysql", user=self.user),
                               "--default-character-set=utf8mb4", self.name],
                              input=text, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def all_tables(self):
        return self.column("""SELECT table_name FROM information_schema.tables WHERE table_schema
                              = database() AND table_type NOT IN ('VIEW', 'SEQUENCE') ORDER BY 1""")

    tables = SqliteDatabase.tables
    own_tables = SqliteDatabase.own_tables

    def types(self, table):
        """Each column's type as the server names it, such as "decimal(5,2)", in their order."""
        return {name: kind for name, kind, *_ in
                self.sql(f"SHOW COLUMNS FROM {backquote(self.name_of(table))}")}

    def columns(self, table):
        return list(self.types(table))

    def rows(self, table, columns):
        """The table's rows as the server prints them: bytes for binary types, else text."""
        types = self.types(table)
        # The server prints six digits of a FLOAT, and a BIT as bytes.
        exact = {"float": " + 0e0", "bit": " + 0"}
        listed = ", ".join(backquote(name) + exact.get(types[name].split("(")[0].split()[0], "")
                           for name in columns)
        with self.admin.connect(conv=pymysql.converters.encoders) as session:
            return session.execute(f"SELECT {listed} FROM {backquote(self.name_of(table))}")

    def end_sessions(self, condition="TRUE"):
        """Kills the other sessions that meet `condition`, and returns how many there were."""
        with self.admin.connect() as session:
            found = session.execute(f"""
                SELECT id FROM information_schema.processlist WHERE id <> connection_id()
                AND user NOT IN ('system user', 'event_scheduler') AND {condition}""")
            for number, in found:
                with suppress(pymysql.OperationalError):  # It has ended by itself.
                    session.execute(f"KILL {number}")
        return len(found)


def global_variables(cluster):
    """The settings that a test may have changed."""
    return {name: value for name, value
            in MysqlDatabase(cluster, "mysql", "root").sql("SHOW GLOBAL VARIABLES")
            if not name.startswith(("gtid_binlog", "gtid_current", "gtid_executed", "gtid_owned",
                                    "gtid_purged", "gtid_slave"))}


def empty(cluster, variables):
    """Drops every session, database and account that a test made, and restores `variables`."""
    if not cluster.process:
        cluster.start()
    server = MysqlDatabase(cluster, "mysql", "root")
    server.end_sessions()
    with server.connect() as session:
        for name, value in global_variables(cluster).items():
            if (first := variables.get(name, value)) != value:
                session.execute(f"SET GLOBAL {name} = %s",
                                [int(first) if first.isdigit() else first])
        for number, length, _, name in session.execute("XA RECOVER"):
            name = name if isinstance(name, bytes) else name.encode()
            with suppress(pymysql.OperationalError):  # One that wrote nothing reports an error.
                session.execute(
                    f"XA ROLLBACK x'{name[:length].hex()}', x'{name[length:].hex()}', {number}")
        session.execute("SET foreign_key_checks = 0")
        for name, in session.execute("SHOW DATABASES"):
            if name not in SYSTEM_DATABASES:
                session.execute(f"DROP DATABASE {backquote(name)}")
        for account in session.execute("""SELECT user, host FROM mysql.user WHERE host <> ''
                                          AND user NOT REGEXP '^(root$|mysql[.]|mariadb[.])'"""):
            session.execute("DROP USER %s@%s", account)
