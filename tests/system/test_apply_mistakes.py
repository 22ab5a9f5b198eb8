"""Mistakes that `seams apply` finds before it sends a set."""

import asyncio

import pytest
from support.command_line import ForkedCommandLine

from seams.client import code, functions
from seams.client.connection import Connection
from seams.client.transport import AsyncTransport
from seams.errors import InvalidInput


@pytest.mark.parametrize("name", ["", "team/ops"])
def test_a_set_needs_a_proper_name(tmp_path, name):
    done = ForkedCommandLine(tmp_path)("apply", str(tmp_path), "--prune", "--set", name, code=1)
    assert "cannot name a set" in done.stderr


def test_a_wrongly_declared_workflow_is_named_with_its_file_and_line(tmp_path):
    (file := tmp_path / "misdeclared.py").write_text("from seams import workflow\n@workflow\ndef nightly(): ...\n")
    with pytest.raises(InvalidInput, match=r"misdeclared\.py:2: nightly: a workflow needs a first parameter"):
        code.load(file, "nightly")


@pytest.mark.parametrize(("option", "said"), [("gpu=1", "gpu: unknown field"), ("memory='8X'", "memory: '8X'")])
def test_a_wrong_option_of_a_task_is_found_before_the_workflow_is_kept(tmp_path, monkeypatch, option, said):
    monkeypatch.setenv("SEAMS_HOME", str(tmp_path / "home"))
    (file := tmp_path / f"wrong_{option[:3]}.py").write_text(
        f"from seams import task, workflow\n@task({option})\ndef train(): ...\n"
        "@workflow\ndef nightly(flow): flow.call(train)\n"
    )
    with pytest.raises(InvalidInput, match=f"{file.name}: the task train: {said}"):
        asyncio.run(functions.for_keeping(Connection(AsyncTransport), f"{file}:nightly"))
