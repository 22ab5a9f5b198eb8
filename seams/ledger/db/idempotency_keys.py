"""Idempotency keys: the same request, sent again, makes nothing new."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256

from sqlalchemy import select, update

from seams.domain.canonical_options import ANOTHER_REQUEST
from seams.errors import InvalidInput
from seams.ledger.db.tables import requests
from seams.ledger.db.transaction import Tx
from seams.records.ids import new_id


@dataclass(frozen=True)
class Origin:
    """Who asks for something, and under which idempotency key."""

    by: str
    key: str | None = None
    request: str = ""
    """All that was asked for. The same key with another request is an error."""
    as_typed: str | None = None
    """The same before it was given its one spelling, which is how the first release has stored it."""
    admin: bool = False


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def once(tx: Tx, origin: Origin, kind: str, create: Callable[[str], str]) -> str:
    """Call `create` with a fresh id, unless the key has been used: then return what it returned that time."""
    fresh = new_id(kind)
    if origin.key is None:
        return create(fresh)
    key, digest = _digest(f"{origin.by}\n{origin.key}"), _digest(origin.request)
    if not tx.add(requests, key=key, digest=digest, result=fresh, created_at=tx.now):
        first = tx(select(requests).where(requests.c.key == key)).one()
        if first.digest not in (digest, origin.as_typed and _digest(origin.as_typed)):
            raise InvalidInput(f"The idempotency key {origin.key!r} {ANOTHER_REQUEST}. Use a new key.")
        return str(first.result)
    if (result := create(fresh)) != fresh:
        tx(update(requests).where(requests.c.key == key).values(result=result))
    return result
