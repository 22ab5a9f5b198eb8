"""A proxy before PostgreSQL that can let a COMMIT through and lose its answer."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class CommitProxy:
    """`loses` gets all that a transaction has sent, and says whether its connection breaks once it has committed."""

    def __init__(self, url):
        self._server = ("127.0.0.1", urlsplit(url).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._server[1]}/", f":{self._listener.getsockname()[1]}/")
        self.loses = lambda sent: False
        self.lost = 0

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._forward, args=[self._listener.accept()[0]], daemon=True).start()

    def _forward(self, client):
        doomed, sent = threading.Event(), b""
        with suppress(OSError), client, socket.create_connection(self._server) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answering = threading.Thread(target=self._answer, args=[server, client, doomed], daemon=True)
            answering.start()
            with suppress(OSError):
                while data := client.recv(1 << 16):
                    sent = data if b"BEGIN\0" in data else sent[-100_000:] + data
                    if b"COMMIT\0" in data and self.loses(sent):
                        doomed.set()
                    server.sendall(data)
            _hang_up(server)
            answering.join()

    def _answer(self, server, client, doomed):
        with suppress(OSError):
            while data := server.recv(1 << 16):
                if doomed.is_set() and b"COMMIT\0" in data:
                    self.lost += 1
                    break
                client.sendall(data)
        _hang_up(client)


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
