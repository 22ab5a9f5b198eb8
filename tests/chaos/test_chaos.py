"""The short chaos run, and the proof that its judge would notice if fencing were gone. They run side by side."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import psutil
import pytest
from support.waiting import until

from chaos import disks, faults, unfenced
from chaos.judge import Judge
from chaos.stage import Stage
from chaos.trial import trial
from chaos.workload import Workload


def pause_two_workers_past_a_takeover(folder):
    """Only the first has no fencing. Returns the turns that each worker had, and what the judge says of the calls."""
    with Stage(folder, unfenced.row("worker-0")) as stage:
        workload, paused, numbers, hold = Workload(stage), stage.workers[:2], count(), folder / "hold"

        def held():
            return [{path.name.split()[0] for path in hold.glob(f"* {worker.name}")} for worker in paused]

        hold.mkdir()
        while not all(turns := held()):
            workload.submit("single", next(numbers))
            until(lambda: {path.name.split()[0] for path in hold.iterdir()} == workload.accepted.keys())
        for worker in paused:
            worker.pause()
        until(lambda: all(psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED for worker in paused))
        hold.rename(folder / "held")
        until(lambda: not stage.open_runs(), timeout=60)
        for worker in paused:
            worker.resume()
            stage.fleet.await_worker(worker)
        with suppress(TimeoutError):
            until(lambda: all(stage.marks.read_text().count(f"done {turn}") > 1 for turn in turns[0]))
        for worker in paused:
            worker.stop()
        return turns, list(Judge(stage, workload).calls())


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    folder, plan = tmp_path_factory.mktemp("chaos"), faults.plan(1, len(faults.OF_PROCESSES))
    with ThreadPoolExecutor() as pool:
        yield {
            "whole": pool.submit(trial, folder / "whole", 1, 80, plan, gap=0.6, settle=90),
            "disks": pool.submit(disks.trial, folder / "disks", 1, 9, 3, s3=True, gap=1),
            "unfenced": pool.submit(pause_two_workers_past_a_takeover, folder / "unfenced"),
        }


def test_one_fault_of_each_kind_loses_and_doubles_nothing(trials):
    verdict = trials["whole"].result()
    assert not verdict.broken, str(verdict)
    assert all(
        verdict.figures[each] for each in ("tool calls", "outputs compared", "workflows", "marks of their tasks")
    )


def test_a_paused_worker_repeats_a_tool_call_only_without_fencing(trials):
    (without_fencing, _), violations = trials["unfenced"].result()
    assert set(violations) & {f"the call {turn} 0 ran 2 times" for turn in without_fencing}
    assert all(any(turn in violation for turn in without_fencing) for violation in violations)


def test_folders_outlast_the_disks_that_held_them(trials):
    verdict = trials["disks"].result()
    assert not verdict.broken, str(verdict)
    assert verdict.figures["folders compared"] == 9 < verdict.figures["calls and jobs that wrote"]


def test_the_judge_of_folders_finds_what_is_missing_doubled_or_left_over():
    whole = "".join(f"{line}\n" for line in [*disks.written("s-0"), "path s-0/scrap f 644"])
    assert not list(disks.differences({"s-0": True}, whole))
    for wrong in (whole.replace("750", "644"), f"{whole}line journal:s-0", f"{whole}path s-1 d 755", ""):
        assert list(disks.differences({"s-0": True}, wrong))
