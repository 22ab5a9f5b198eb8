"""The tests that every provider of storage passes. Subclass it as `Test...`, with a fixture `storage`."""

import pytest
from pydantic import JsonValue

from seams.errors import SeamsError
from seams.storage.definition import MAX_KEY, MAX_VALUE, Storage


class StorageConformance:
    pytestmark = pytest.mark.anyio

    async def test_a_record_comes_back_as_it_was_put_until_it_is_deleted(self, storage: Storage) -> None:
        domain = storage.domain("one")
        values: list[JsonValue] = [0, "", False, {"text": ["é\0", 1.5]}, None]
        for value in values:
            await domain.put("key", value)
            assert await domain.get("key") == value
        assert await domain.keys() == []

    async def test_domains_are_apart_and_keys_are_paged_in_order(self, storage: Storage) -> None:
        for key in "cab":
            await storage.domain("one").put(key, 1)
        assert await storage.domain("two").get("a") is None
        assert await storage.domain("one").keys(after="a", limit=1) == ["b"]

    async def test_what_is_too_large_is_refused(self, storage: Storage) -> None:
        for key, value in [("k" * (MAX_KEY + 1), ""), ("key", "v" * MAX_VALUE)]:
            with pytest.raises(SeamsError):
                await storage.domain("one").put(key, value)
