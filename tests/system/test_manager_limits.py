"""Manager's port under pressure: peers that say nothing, and a disk that is full."""

import socket
from contextlib import ExitStack

from databases import assert_same
from product import PATIENCE
from pumps import NOISE, VISIT, VISITS, add_pump, capture, replicate


def test_silent_peers_and_a_full_disk_only_delay_a_pump(
        new_home, source, sqlite_target, small_disk):
    def knock(address):
        return stack.enter_context(
            socket.create_connection(("127.0.0.1", b.port), PATIENCE, (address, 0)))
    source.sql(VISITS)
    sqlite_target.sql("CREATE TABLE visits (n integer, body text)")
    small_disk.leave(32 << 20)  # An eighth is the reserve.
    a = new_home("a", source)
    b = new_home(small_disk.folder / "b", sqlite_target, trusts=a)
    capture(a)
    add_pump(a, b)
    b.start("mgr")
    replicate(b)
    b("stop rep")
    with ExitStack() as stack:
        silent = [knock("127.0.0.1") for _ in range(32)]
        a.start("pump")
        a.until(lambda: "tried again" in a.events)
        assert "refused 127.0.0.1: too many connections" in b.events
        silent += [knock(f"127.0.0.{2 + i // 32}") for i in range(96)]
        assert knock("127.0.0.9").recv(1) == b""
        assert "refused 127.0.0.9: too many connections" in b.events
        for peer in silent[1:]:
            peer.close()
        a.until(lambda: "is writing the trail" in b.events)

        small_disk.fill("ballast", but=5 << 20)
        source.sql(f"INSERT INTO visits (body) VALUES ({NOISE % 80000})")
        a.until(lambda: "nearly full" in a("info pump"))
        a("stop pump")
        small_disk.fill("more", but=0)
        source.sql(VISIT)
        a.start("pump")
        a.until(lambda: "tried again" in a.report("pump"))
        (small_disk.folder / "ballast").unlink()
        b.start("rep")
        a.until(lambda: sqlite_target.count("visits") >= 2)
        assert_same(source, sqlite_target)
        assert silent[0].recv(1) == b""
        b.until(lambda: "handshake took too long" in b.events)
