"""The keeper's end of a client's socket."""

import socket
from math import inf

from seams.keeper.command import Command
from seams.keeper.protocol import Decoder, Message, encode


class Connection:
    def __init__(self, peer: socket.socket) -> None:
        peer.setblocking(False)
        self.socket = peer
        self.limits: Message = {}
        self.confirmed_at = inf
        """A client that has never confirmed holds no lease that could lapse."""
        self.watched: set[Command] = set()
        self.changed: set[Command] = set()
        self.blocked = False
        self._decoder = Decoder()
        self._unsent = bytearray()

    def receive(self) -> list[Message] | None:
        """None once the client is gone."""
        try:
            data = self.socket.recv(1 << 16)
            return self._decoder.feed(data) if data else None
        except BlockingIOError:
            return []
        except (OSError, ValueError):
            return None

    def send(self, message: Message) -> None:
        self._unsent += encode(message)

    def flush(self) -> None:
        """States are encoded only when the socket has room, so a stopped client costs no memory."""
        while self._unsent or self.changed:
            if not self._unsent:
                self._unsent += b"".join(encode({"state": each.state()}) for each in self.changed)
                self.changed.clear()
            try:
                del self._unsent[: self.socket.send(self._unsent)]
            except BlockingIOError:
                break
            except OSError:
                self._unsent.clear()
        self.blocked = bool(self._unsent)
