import asyncio
import os
import socket

import pytest

from seams.errors import Unavailable
from seams.spill import deadline
from seams.spill.providers.folder import FolderStore
from seams.spill.providers.s3 import S3Store

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(deadline, "SLOW", 0.02)
    monkeypatch.setattr(deadline, "PROBE_WITHIN", 0.1)


async def test_each_call_to_an_s3_that_says_nothing_fails():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        environ = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key", "AWS_REGION": "us-east-1"}
        store = S3Store("s3://bucket", environ | {"AWS_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}"})
        calls = [store.put("a", b"x"), store.get("a", 0, 1), store.has("a"), store.delete("a")]
        errors = await asyncio.gather(*calls, return_exceptions=True)
    assert all(isinstance(error, Unavailable) and "does not answer" in str(error) for error in errors)


async def test_a_slow_call_to_a_store_that_answers_goes_on():
    in_time = deadline.Deadline("store", lambda: asyncio.sleep(0))
    assert await in_time(asyncio.sleep(0.3, "whole")) == "whole"


async def test_a_file_that_never_opens_fails_at_the_last_deadline(tmp_path, monkeypatch):
    monkeypatch.setattr(deadline, "LONGEST", 0.1)
    os.mkfifo(tmp_path / "stuck")
    try:
        with pytest.raises(Unavailable, match="does not answer"):
            await FolderStore(tmp_path).get("stuck", 0, 1)
    finally:
        (tmp_path / "stuck").open("wb").close()
