"""What a plugin's author starts with."""

import subprocess
import sys

import pytest
from support.command_line import ForkedCommandLine

from seams.composition.trial import trial


def test_each_kind_of_new_plugin_passes_its_own_test(tmp_path):
    seams = ForkedCommandLine(tmp_path)
    for kind in ("tool", "shell", "llm", "seam", "policy"):
        assert f"my_{kind}.py" in seams("new", kind, f"my-{kind}").stdout
    assert "\nguard = True" in (seams.folder / "my_policy.py").read_text()
    assert "overwritten" in seams("new", "llm", "my_tool", code=1).stderr
    assert "another name" in seams("new", "tool", "json", code=1).stderr
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", "-p", "anyio"]
    done = subprocess.run(command, cwd=seams.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.anyio
async def test_an_installed_packages_plugin_loads_by_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "waving.py").write_text("from seams import tool\n@tool\ndef wave() -> str:\n    return 'o/'\n")
    (tmp_path / "waving-1.dist-info").mkdir()
    (tmp_path / "waving-1.dist-info" / "METADATA").write_text("Name: waving\nVersion: 1\n")
    (tmp_path / "waving-1.dist-info" / "entry_points.txt").write_text("[seams.plugins]\nhello-wave = waving\n")
    monkeypatch.syspath_prepend(tmp_path)
    async with trial(tmp_path, {"id": "wave", "plugin": "hello-wave"}) as turn:
        assert await turn.call("wave") == "o/"
