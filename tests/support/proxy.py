"""Proxies that fail as networks do."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class _Proxy:
    def __init__(self, url):
        self._server = ("127.0.0.1", urlsplit(url).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._server[1]}", f":{self._listener.getsockname()[1]}")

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


class SilentProxy(_Proxy):
    """Connections that it has forgotten stay open, and carry nothing. While it is `mute`, so do new ones."""

    def __init__(self, url):
        super().__init__(url)
        self.mute, self._era, self._ends = False, 0, []

    def forget(self):
        """As a NAT does after its timeout."""
        self._era += 1

    def __exit__(self, *_):
        super().__exit__()
        for end in self._ends:
            _hang_up(end)
            end.close()

    def _forward(self, client):
        era = None if self.mute else self._era
        self._ends += [client, server := socket.create_connection(self._server)]
        threading.Thread(target=self._carry, args=[server, client, era], daemon=True).start()
        self._carry(client, server, era)

    def _carry(self, source, target, era):
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                if era == self._era:
                    target.sendall(data)
        if era == self._era:
            _hang_up(target)


class CommitProxy(_Proxy):
    """It stands before PostgreSQL, and can let a COMMIT through and lose its answer.

    `loses` gets all that a transaction has sent, and says whether its connection breaks once it has committed.
    """

    def __init__(self, url):
        super().__init__(url)
        self.loses = lambda sent: False
        self.lost = 0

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
