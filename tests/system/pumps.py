"""The groups and the table that the tests of Manager and the pump share."""

# With no key, a repeated row would show.
VISITS = "CREATE TABLE visits (n serial, body text)"
VISIT = "INSERT INTO visits (body) VALUES (md5(random()::text))"
NOISE = "(SELECT string_agg(md5(g::text || random()), '') FROM generate_series(1, %d) g)"


def capture(home, megabytes=1):
    home.params("ext", "EXTRACT ext", "EXTTRAIL ./dirdat/aa", "TABLE public.*;")
    home("add extract ext, tranlog, begin now",
         f"add exttrail ./dirdat/aa, extract ext, megabytes {megabytes}")
    home.start("ext")


def add_pump(home, to, name="pump", trail="./dirdat/rt", host="127.0.0.1", options="",
             tables="public.*"):
    home.params(name, f"EXTRACT {name}", f"RMTHOST {host}, MGRPORT {to.port}{options}",
                f"RMTTRAIL {trail}", "PASSTHRU", f"TABLE {tables};")
    home(f"add extract {name}, exttrailsource ./dirdat/aa",
         f"add rmttrail {trail}, extract {name}, megabytes 1")


def replicate(home, trail="./dirdat/rt", name="rep", maps="MAP public.*, TARGET *;"):
    home.params(name, f"REPLICAT {name}", maps)
    home(f"add replicat {name}, exttrail {trail}")
    home.start(name)
