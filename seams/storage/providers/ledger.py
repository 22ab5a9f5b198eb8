"""`Storage`, in the ledger."""

import json

from pydantic import JsonValue

from seams.errors import InvalidInput, TooLarge
from seams.kernel import Config, Context
from seams.ledger import Ledger, storage
from seams.records.base import storable
from seams.storage.definition import MAX_KEY, MAX_VALUE, Domain, Storage

inject = (Ledger,)


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(Storage, LedgerStorage(ctx[Ledger]))


def _checked(key: str) -> str:
    if "\0" in key or storable(key) != key or len(key.encode()) > MAX_KEY:
        raise InvalidInput(f"A storage key is text of up to {MAX_KEY} bytes, without NUL.")
    return key


class LedgerStorage(Storage):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def domain(self, name: str) -> Domain:
        return _Domain(self._ledger, _checked(name))


class _Domain(Domain):
    def __init__(self, ledger: Ledger, name: str) -> None:
        self._ledger, self._name = ledger, name

    async def get(self, key: str) -> JsonValue:
        value: JsonValue = await self._ledger.consult(storage.get, self._name, _checked(key))
        return value

    async def put(self, key: str, value: JsonValue) -> None:
        if len(json.dumps(value)) > MAX_VALUE:
            raise TooLarge(
                f"A stored record may have {MAX_VALUE // 1024} KiB. Keep large data in a file or a database."
            )
        await self._ledger.insist(storage.put, self._name, _checked(key), value)

    async def keys(self, after: str = "", limit: int = 1000) -> list[str]:
        return await self._ledger.consult(storage.keys, self._name, _checked(after), limit)
