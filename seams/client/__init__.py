"""The Python client. It loads no server library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seams.client.asynchronous import AsyncClient, AsyncHandle
    from seams.client.blocking import Client, Handle

__all__ = ["AsyncClient", "AsyncHandle", "Client", "Handle"]


def __getattr__(name: str) -> Any:
    # Resolved on first use: `seams run` needs only the connection, and pydantic would double its start-up time.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'asynchronous' if name.startswith('Async') else 'blocking'}"), name)
