"""Mistakes that `seams apply` finds before it sends a set."""

import pytest
from support.command_line import ForkedCommandLine

from seams.client import code
from seams.errors import InvalidInput


@pytest.mark.parametrize("name", ["", "team/ops"])
def test_a_set_needs_a_proper_name(tmp_path, name):
    done = ForkedCommandLine(tmp_path)("apply", str(tmp_path), "--prune", "--set", name, code=2)
    assert "cannot name a set" in done.stderr


def test_a_wrongly_declared_workflow_is_named_with_its_file_and_line(tmp_path):
    (file := tmp_path / "misdeclared.py").write_text("from seams import workflow\n@workflow\ndef nightly(): ...\n")
    with pytest.raises(InvalidInput, match=r"misdeclared\.py:2: nightly: a workflow needs a first parameter"):
        code.load(file, "nightly")
