"""Workflows in `seams.testing`, and with that the parts of a `Flow` that need no service."""

import subprocess
import sys
from dataclasses import dataclass
from datetime import date, timedelta

import pytest

from seams import Flow, task, workflow
from seams.errors import InvalidInput, RunFailed
from seams.functions import environments, source
from seams.testing import Simulation


@dataclass
class Due:
    day: date


@task
async def later(due: Due, days: int = 1) -> Due:
    return Due(due.day + timedelta(days))


def broken() -> None:
    raise KeyError("nothing")


@workflow
def nap(flow: Flow, hours: int) -> int:
    flow.sleep(f"{hours}h")
    return hours


@workflow
def repair(flow: Flow, tries: int = 3) -> str:
    for number in range(tries):
        if flow.run(["pytest", "-x"], timeout="1h").wait().state == "succeeded":
            return f"fixed after {number}"
        flow.ask("Fix it").result()
    return "approved" if flow.approve("Give up?", timeout="1d") else "nobody"


def test_results_are_used_in_turn_and_time_is_skipped():
    simulation = Simulation()
    simulation.on_run("pytest *", exit_code=1)
    simulation.on_run("pytest *", takes="2h")
    simulation.on_run("pytest *")
    simulation.on_ask("Fix it", "Done", takes="30m")
    assert simulation.run(repair) == "fixed after 2"
    assert simulation.elapsed == timedelta(hours=2)
    assert [each.state for each in simulation.started if each.verb == "run"] == ["failed", "failed", "succeeded"]
    simulation.on_approve("*", None)
    assert simulation.run(repair, {"tries": "0"}) == "nobody"


def test_what_the_test_has_not_given_fails_it():
    @workflow
    def swallowing(flow: Flow, wait: bool) -> None:
        try:
            flow.receive("never") if wait else flow.run("make")
        except Exception:
            return

    with pytest.raises(AssertionError, match=r"test_simulation.py:\d+: the test gives no result for run\('make'\)"):
        Simulation().run(swallowing, {"wait": False})
    with pytest.raises(AssertionError, match=r"wait for ever for receive\('never'\)"):
        Simulation().run(swallowing, {"wait": True})


def test_calls_race_fail_and_rebuild_their_values():
    @workflow
    def everything(flow: Flow, start: Due) -> Due:
        naps = [flow.workflow(nap, {"hours": hours}) for hours in (5, 2)]
        with pytest.raises(TimeoutError):
            flow.first(naps, "1h")
        assert flow.first(naps).result() == 2
        with pytest.raises(RunFailed, match=r"(?s)KeyError: 'nothing'.*in broken"):
            flow.call(broken).result()
        with pytest.raises(KeyError, match="nothing"):
            flow.step(broken)
        with pytest.raises(InvalidInput, match="retrys: unknown field"):
            flow.run("true", retrys=1)
        with pytest.raises(InvalidInput, match="later: days"):
            flow.call(later, start, "many")
        with pytest.raises(InvalidInput, match="top level"):
            flow.call(lambda: 1)
        with pytest.raises(InvalidInput, match="outside its steps"):
            flow.step(flow.sleep, 1)
        assert isinstance(flow.step(date.today), date) and flow.step(divmod, 7, 2) == (3, 1)
        return flow.call(later, start, days=2).result()

    simulation = Simulation()
    assert simulation.run(everything, {"start": {"day": "2030-01-31"}}) == Due(date(2030, 2, 2))
    assert [each.state for each in simulation.started[:2]] == ["cancelled", "succeeded"]


def test_only_the_modules_that_are_imported_travel(tmp_path):
    files = {"pyproject.toml": "", "unused.py": "", "src/lib/__init__.py": "from .a import b", "src/lib/a.py": ""}
    files |= {
        "src/lib/other.py": "",
        "flows/near.py": "import json",
        "flows/main.py": "import lib\ndef f(): import near",
    }
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert sorted(source.files_of(tmp_path / "flows", "main")) == ["lib/__init__.py", "lib/a.py", "main.py", "near.py"]


def test_a_script_block_is_read_as_people_save_it(tmp_path):
    (file := tmp_path / "a.py").write_bytes(
        b'\xef\xbb\xbf# /// script\r\n# dependencies = ["seams-fleet>=0", "seamstress"]\r\n# ///\r\n'
    )
    assert environments.Environment.of(environments.block_of(file)).dependencies == ["seamstress"]
    file.write_text("# /// script\n# dependencies = [\n# ///\n")
    with pytest.raises(InvalidInput, match=r"a.py: Its PEP 723 block is not TOML"):
        environments.block_of(file)


def test_the_decorators_load_no_more_than_the_standard_library():
    probe = "import sys; from seams import task, workflow; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-P", "-c", probe]).returncode == 0
