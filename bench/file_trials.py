"""Export and import, beside the engine's own client writing and loading the same rows."""

import workloads
from digests import compare_postgres
from engine_trials import Pair, client, shell
from engines import POSTGRES, TABLES, compare, source_on
from rig import Database, Rig
from trials import Outcome

EXPORT, IMPORT = "lockstep export", "lockstep import"
EXPORT_CSV, IMPORT_CSV = "lockstep export, CSV", "lockstep import, CSV"
CLIENT_OUT, CLIENT_IN = "the client writing files", "the client loading files"
ROUND_TRIPS = [(EXPORT, IMPORT), (EXPORT_CSV, IMPORT_CSV), (CLIENT_OUT, CLIENT_IN)]


def client_commands(pair: Pair) -> tuple[list[str], list[str]]:
    """The schema is written beforehand, untimed. PostgreSQL builds its indexes after the load."""
    rig, source, target, folder = pair.rig, pair.source, pair.target, pair.folder
    if isinstance(source, Database):
        tables = [name for name, in source.sql("SELECT relname FROM pg_stat_user_tables")]
        for part in "pre", "post":
            rig.run(["pg_dump", f"--section={part}-data", f"--file={folder}/{part}", source.url])
        psql = ["psql", "-Xq", "-vON_ERROR_STOP=1"]
        return ([*psql, source.url, *(rf"-c\copy {t} TO {folder}/{t}" for t in tables)],
                [*psql, target.url, f"-f{folder}/pre",
                 *(rf"-c\copy public.{t} FROM {folder}/{t}" for t in tables), f"-f{folder}/post"])
    reading, loading = (client(end, "mariadb", "mysql") for end in pair.mysql_ends())
    rig.run(shell(f"{client(source, 'mariadb-dump', 'mysqldump')} --no-data >{folder}/schema"))
    return (shell(";".join(f"{reading} --quick --batch -Ne 'SELECT * FROM {t}' >{folder}/{t}"
                           for t in TABLES)),
            shell(f"{loading} <{folder}/schema" + "".join(
                f"; {loading} --local-infile -e \"LOAD DATA LOCAL INFILE '{folder}/{t}'"
                f" INTO TABLE {t}\"" for t in TABLES)))


def lockstep_commands(pair: Pair) -> tuple[list[str], list[str]]:
    binary, folder = pair.rig.options.binary, str(pair.folder / "export")
    form = "csv" if pair.name == EXPORT_CSV else "dump"
    return ([binary, "export", pair.source.url, folder, "--format", form],
            [binary, "import", folder, pair.target.url])


def round_trip(engine: str, rig: Rig, names: list[str]) -> Outcome:
    outcome = {}
    for out, back in (trip for trip in ROUND_TRIPS if trip[0] in names):
        with rig.trial():
            source = (workloads.fresh_source(rig, workloads.mixed) if engine == POSTGRES
                      else source_on(rig, engine))
            pair = Pair(rig, out, source, engine)
            commands = (client_commands if out == CLIENT_OUT else lockstep_commands)(pair)
            for pair.name, command in zip((out, back), commands):
                outcome[pair.name] = pair.time(command)
            if isinstance(source, Database) and isinstance(pair.target, Database):
                compare_postgres(source, pair.target)
            else:
                compare(source, pair.target)
    return outcome
