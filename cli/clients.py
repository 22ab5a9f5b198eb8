"""How a command reaches the service."""

from typing import TYPE_CHECKING

from seams.client.connection import Connection
from seams.client.transport import BlockingTransport, finish

from . import terminal

if TYPE_CHECKING:
    from seams.client import Client


def client() -> "Client":
    from seams.client import Client

    made = Client()
    made.connection.tell = terminal.note
    return made


def connection() -> Connection:
    """Plain JSON, for the commands that stand in for a shell's and must start in a blink: it loads no pydantic."""
    made = Connection(BlockingTransport)
    made.tell = terminal.note
    return made


def ensure_service(client: "Client") -> None:
    finish(client.connection.ensure_service())
