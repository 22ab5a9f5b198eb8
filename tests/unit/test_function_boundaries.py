"""What a function's process and its dependencies cannot do to their worker."""

import asyncio
import os
import zipfile
from contextlib import closing

import pytest

from seams.errors import TooLarge
from seams.functions import environments, exchange
from seams.runtime.pipes import Pipes


def test_a_worker_holds_only_so_much_of_what_a_workflow_sends(tmp_path):
    requests, replies = tmp_path / exchange.REQUESTS, tmp_path / exchange.REPLIES

    async def talk():
        with closing(Pipes(requests, replies, 100)) as ends, requests.open("wb", 0) as process:
            for _ in range(50):
                process.write(b"call\n")
                assert await ends.receive() == b"call\n"
            process.write(b"call" * 50)
            with pytest.raises(TooLarge):
                await ends.receive()

    asyncio.run(talk())


def test_a_wheel_for_a_sandbox_runs_nothing_while_it_is_installed(tmp_path, monkeypatch):
    with zipfile.ZipFile(file := tmp_path / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "ANSWER = 42")
        wheel.writestr("tiny.pth", f"import pathlib; pathlib.Path({str(tmp_path / 'ran')!r}).touch()\n")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    monkeypatch.setattr(os, "environ", os.environ | dict.fromkeys(("UV_OFFLINE", "UV_NO_CACHE", "UV_NO_CONFIG"), "1"))
    monkeypatch.setattr(environments, "_needed_by_seams", dict)
    environments.main(tmp_path / "built", environments.Environment([str(file)], "", wheels_only=True))
    assert list(tmp_path.glob("built/lib/*/site-packages/__pycache__/tiny.*.pyc"))
    assert not (tmp_path / "ran").exists()
