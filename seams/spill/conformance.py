"""The tests that every spill store passes. Subclass it as `Test...`, with a fixture `store`."""

import pytest

from seams.errors import NotFound
from seams.records.ids import new_id
from seams.spill.definition import SpillStore


class SpillStoreConformance:
    pytestmark = pytest.mark.anyio

    async def test_any_range_of_an_object_comes_back_exactly(self, store: SpillStore) -> None:
        key, data = f"{new_id('test')}/object", bytes(range(256)) * 100
        for _ in range(2):
            await store.put(key, data)
        for start, end in [(0, len(data)), (0, 1), (300, 9000), (len(data) - 1, len(data))]:
            assert await store.get(key, start, end) == data[start:end]

    async def test_a_missing_object_is_told_from_a_failure(self, store: SpillStore) -> None:
        key = new_id("test")
        assert not await store.has(key)
        with pytest.raises(NotFound):
            await store.get(key, 0, 1)

    async def test_deleting_a_folder_leaves_those_whose_names_begin_alike(self, store: SpillStore) -> None:
        folder = new_id("test")
        keys = [f"{folder}/a", f"{folder}/b", f"{folder}x/a"]
        for key in keys:
            await store.put(key, b"data")
        for _ in range(2):
            await store.delete(folder)
        assert [await store.has(key) for key in keys] == [False, False, True]
