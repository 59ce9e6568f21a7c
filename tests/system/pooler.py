"""A stand-in for a PostgreSQL connection pooler. Like a real one, it hides the server's process."""

import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer


def read_message(stream, tag_size=1):
    head = stream.read(tag_size + 4)
    return head and head + stream.read(int.from_bytes(head[tag_size:], "big") - 4)


class Backend:
    def __init__(self, port, startup):
        self.socket, self.lock = socket.create_connection(("127.0.0.1", port)), threading.Lock()
        self.stream = self.socket.makefile("rb")
        self.greeting = self.ask(startup)

    def ask(self, request):
        with self.lock:
            self.socket.sendall(request)
            answers = [read_message(self.stream)]
            while answers[-1][0] != ord("Z"):
                answers.append(read_message(self.stream))
        return b"".join(b"K\0\0\0\x0c" + bytes(8) if a[0] == ord("K") else a for a in answers)


def relay(stream, to):
    with suppress(OSError):
        while data := stream.read1():
            to.sendall(data)
        to.shutdown(socket.SHUT_RDWR)


@contextmanager
def pooler(database, shares):
    """Gives its URL and its Backends. If it `shares`, one of those runs all simple queries."""
    backends = []

    class Client(StreamRequestHandler):
        def handle(self):
            startup = read_message(self.rfile, 0)
            if not shares or not backends:
                backends.append(backend := Backend(database.cluster.port, startup))
            backend = backends[0] if shares else backend
            self.wfile.write(backend.greeting)
            if shares:
                while (query := read_message(self.rfile))[:1] == b"Q":
                    self.wfile.write(backend.ask(query))
            else:
                threading.Thread(target=relay, args=(backend.stream, self.request)).start()
                relay(self.rfile, backend.socket)

    with ThreadingTCPServer(("127.0.0.1", 0), Client) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield (f"postgres://app@127.0.0.1:{server.server_address[1]}/{database.name}"
                   "?sslmode=disable&gssencmode=disable"), backends
        finally:
            server.shutdown()
            for backend in backends:
                backend.stream.close()
                backend.socket.close()
