"""Jobs that end in one commit, and the runs that their slots take next."""

from contextlib import closing
from dataclasses import replace

import pytest
from support.desk import Desk

from seams.ledger import Fenced, jobs, runs
from seams.records.routes import PLAIN_JOBS
from seams.records.runs import Result


@pytest.fixture
def desk(ledger, ledger_url):
    with closing((desk := Desk(ledger_url)).ledger):
        yield desk.clear()


def running(desk, count):
    for _ in range(count):
        desk.job()
    return [runs.Claim.of(run) for run in desk.take()]


def finish(desk, claims):
    ending = jobs.Ending(Result(exit_code=0))
    return desk.write(jobs.finish_jobs, [(claim, ending, desk.worker, [PLAIN_JOBS]) for claim in claims])


def test_each_slot_gets_another_run_in_the_order_of_the_queue(desk):
    claims = running(desk, 3)
    queued = [desk.job(name, priority=int(name == "d")) for name in "abcde"]
    first = finish(desk, claims)
    assert [(each.run.name, each.backlog[PLAIN_JOBS]) for each in first] == [("d", True), ("a", True), ("b", True)]
    second = finish(desk, [runs.Claim.of(each.run) for each in first])
    assert [each.run and each.run.name for each in second] == ["c", "e", None]
    assert not second[-1].backlog[PLAIN_JOBS]
    assert [desk.state(run) for run in queued] == ["succeeded", "succeeded", "running", "succeeded", "running"]


def test_one_stale_or_doubled_claim_undoes_the_whole_group(desk):
    one, other = running(desk, 2)
    for spoiled in (replace(other, epoch=0), one):
        with pytest.raises(Fenced):
            finish(desk, [one, spoiled])
    assert desk.read(runs.get, one.run_id).state == "running"
