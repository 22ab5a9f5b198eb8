"""The HTTP proxy of one command: it tunnels `CONNECT`, and passes on plain requests, to the listed hosts alone.

It follows no redirect. The client does, with a new request that is judged like the first.
"""

import os
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import BufferedReader
from urllib.parse import urlsplit

from seams.network.addresses import HostRefused, allowed_addresses
from seams.records.hosts import address_in, authority, matching, plain_name

PORT = 61080
"""On the sandbox's own loopback. It lies above the ports that Linux hands out."""
MAX_CONNECTIONS = 256
MAX_HEAD_BYTES = 64 * 1024
MAX_TOLD = 20
CONNECT_SECONDS = 30
LINGER_SECONDS = 5
"""How long a client may go on sending once its server has finished."""

_OF_ONE_HOP = (b"connection:", b"keep-alive:", b"proxy-")


class Proxy:
    def __init__(self, hosts: Sequence[str], inner_socket: Callable[[socket.AddressFamily], socket.socket]) -> None:
        """`inner_socket` makes a socket in the sandbox's network."""
        self._hosts, self._inner_socket = hosts, inner_socket
        self._room = threading.Semaphore(MAX_CONNECTIONS)
        self._told: set[str] = set()
        self._listener = inner_socket(socket.AF_INET)
        self._listener.bind(("127.0.0.1", PORT))
        self._listener.listen(socket.SOMAXCONN)

    def serve(self) -> None:
        while self._room.acquire():
            client, _ = self._listener.accept()
            threading.Thread(target=self._attend, args=(client,), daemon=True).start()

    def _attend(self, client: socket.socket) -> None:
        try:
            with suppress(OSError), client, client.makefile("rb") as sent:
                try:
                    name, port, head = _request(_read_head(sent))
                    server = self._connect(name, port)
                except ValueError as error:
                    _answer(client, 400, f"The proxy cannot read the request: {error}.")
                except HostRefused as refusal:
                    self._tell(str(refusal))
                    _answer(client, 403, str(refusal))
                except OSError as error:
                    _answer(client, 502, str(error))
                else:
                    with server:
                        _exchange(client, sent, server, head)
        finally:
            self._room.release()

    def _connect(self, name: str, port: int) -> socket.socket:
        if not matching(self._hosts, name, port) and (own := self._own_server(name, port)):
            return own
        try:
            *others, last = allowed_addresses(self._hosts, name, port)
            for address in others:
                with suppress(OSError):
                    return socket.create_connection((address, port), CONNECT_SECONDS)
            return socket.create_connection((last, port), CONNECT_SECONDS)
        except OSError as error:
            raise OSError(f"The proxy cannot reach {authority(name, port)}: {error.strerror or error}.") from None

    def _own_server(self, name: str, port: int) -> socket.socket | None:
        """What the command itself serves on the sandbox's loopback, as a test suite does. Clients ask the proxy."""
        for address in ("127.0.0.1", "::1") if name == "localhost" else (name,):
            if port != PORT and (ip := address_in(address)) and ip.is_loopback:
                with (
                    suppress(OSError),
                    self._inner_socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as own,
                ):
                    own.settimeout(CONNECT_SECONDS)
                    own.connect((address, port))
                    return own.dup()
        return None

    def _tell(self, refusal: str) -> None:
        """On the command's stderr, since most clients show only the status with which a tunnel was refused."""
        if refusal not in self._told and len(self._told) < MAX_TOLD:
            self._told.add(refusal)
            os.write(2, f"seams: {refusal}\n".encode())


def _read_head(stream: BufferedReader) -> list[bytes]:
    lines, room = list[bytes](), MAX_HEAD_BYTES
    while (line := stream.readline(room)) not in (b"\r\n", b"\n") or not lines:
        if not line.endswith(b"\n"):
            raise ValueError(f"its head is cut short, or longer than {MAX_HEAD_BYTES // 1024} KiB")
        lines.append(line.rstrip(b"\r\n"))
        room -= len(line)
    return lines


def _request(lines: list[bytes]) -> tuple[str, int, bytes | None]:
    """The host, the port, and the head to send there. A tunnel has none."""
    words = lines[0].decode("latin-1").split(" ")
    if len(words) != 3:
        raise ValueError("it is not HTTP")
    method, target, version = words
    if method == "CONNECT":
        url = urlsplit(f"//{target}")
        return plain_name(url.hostname or ""), url.port or 443, None
    if (url := urlsplit(target)).scheme != "http":
        raise ValueError("it takes a whole http:// URL, and CONNECT for anything else")
    name, path = plain_name(url.hostname or ""), "/" + target.partition(url.netloc)[2].removeprefix("/")
    first = [f"{method} {path} {version}".encode("latin-1"), f"Host: {authority(name, url.port)}".encode()]
    return name, url.port or 80, _last_head(first + [each for each in lines[1:] if each[:5].lower() != b"host:"])


def _last_head(lines: list[bytes]) -> bytes:
    """It closes its connection, on which the client's next request may be meant for another host."""
    kept = [line for line in lines if not line.lower().startswith(_OF_ONE_HOP)]
    return b"\r\n".join([*kept, b"Connection: close", b"", b""])


def _answer(client: socket.socket, status: int, message: str) -> None:
    text = message.encode("ascii", "replace")
    head = [b"HTTP/1.1 %d %b" % (status, text), b"Content-Type: text/plain", b"Content-Length: %d" % (len(text) + 1)]
    client.sendall(_last_head(head) + text + b"\n")
    client.shutdown(socket.SHUT_WR)
    client.settimeout(LINGER_SECONDS)
    while client.recv(1 << 16):  # closing with a body unread would reset the connection, and lose the answer
        pass


def _exchange(client: socket.socket, sent: BufferedReader, server: socket.socket, head: bytes | None) -> None:
    server.settimeout(None)
    for each in (client, server):
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if head:
        server.sendall(head)
    else:
        client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
    upward = threading.Thread(target=_copy, args=(sent, server), daemon=True)
    upward.start()
    with suppress(OSError, ValueError), server.makefile("rb") as received:
        if head:
            while (lines := _read_head(received))[0].partition(b" ")[2].startswith(b"1"):  # such as 100 Continue
                client.sendall(b"\r\n".join([*lines, b"", b""]))
            client.sendall(_last_head(lines))
        _copy(received, client)
    _end_writing(client)
    upward.join(LINGER_SECONDS)
    for each in (client, server):
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
    upward.join()


def _copy(source: BufferedReader, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.read1(1 << 18):
            sink.sendall(data)
    _end_writing(sink)


def _end_writing(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_WR)
