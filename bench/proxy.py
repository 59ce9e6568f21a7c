"""A TCP proxy on the loopback interface that adds delay, as a distant network does."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Queue
from threading import Thread

CHUNK = 256 * 1024
CHUNKS_IN_FLIGHT = 256


def forward(sender: socket.socket, receiver: socket.socket, delay: float) -> None:
    """Passes each chunk on `delay` seconds after it came, without holding up the next."""
    chunks: Queue[tuple[float, bytes]] = Queue(CHUNKS_IN_FLIGHT)

    def receive() -> None:
        with suppress(OSError):
            while data := sender.recv(CHUNK):
                chunks.put((time.monotonic() + delay, data))
        chunks.put((0, b""))

    Thread(target=receive, daemon=True).start()
    for due, data in iter(chunks.get, (0, b"")):
        if (early := due - time.monotonic()) > 0:
            time.sleep(early)
        with suppress(OSError):
            receiver.sendall(data)
    with suppress(OSError):
        receiver.shutdown(socket.SHUT_WR)


@contextmanager
def delaying_proxy(port: int, round_trip: float) -> Iterator[int]:
    """Yields a port that leads to `port`."""
    def accept() -> None:
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for one, other in (ends, ends[::-1]):
                    one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    Thread(target=forward, args=(one, other, round_trip / 2), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
