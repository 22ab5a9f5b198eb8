"""Pages of runs, and writes that share a commit."""

import asyncio

import pytest

from seams.errors import InvalidInput
from seams.ledger import Origin, approvals, jobs, runs
from seams.ledger.db import paging
from seams.ledger.db.columns import Document
from seams.records.options import JobSpec
from seams.records.runs import State
from seams.records.sessions import Approval

ME = Origin("test")


def submit(ledger, command, **options):
    return ledger.write(jobs.submit_job, JobSpec(command=command, **options), ME).id


def pages(ledger, limit, **wanted):
    found, cursor = [], None
    while not found or cursor:
        page = ledger.read(runs.page, runs.Filter(**wanted), limit, cursor)
        found.append([run.id for run in page.items])
        cursor = page.cursor
    return found


def test_runs_in_several_states_come_in_one_order(ledger):
    first = submit(ledger, "true")
    ids = [first] + [submit(ledger, "true", after=[first] * (n % 2)) for n in range(6)]
    for id in ids[2:4]:
        ledger.write(runs.cancel, id, "test")
    newest = ids[::-1]
    assert pages(ledger, 3, state=[State.CANCELLED, State.WAITING]) == [newest[:3], newest[3:6], newest[6:]]
    assert pages(ledger, 3, state=[State.QUEUED]) == [[]]  # no worker is there to take them


def test_a_search_looks_through_a_bounded_stretch_at_a_time_and_misses_nothing(ledger, monkeypatch):
    monkeypatch.setattr(runs.views, "MAX_SEARCHED", 3)
    words = ["rare", *"abcd", "rare", "rare", "rare", "e"]
    ids = [submit(ledger, f"echo {word}", tags=["all"]) for word in words]
    assert pages(ledger, 5, q="RARE") == [[ids[7], ids[6]], [ids[5]], [ids[0]], []]
    filtered = pages(ledger, 1, q="rare", tag="all", state=[State.WAITING])
    assert [id for page in filtered for id in page] == [ids[7], ids[6], ids[5], ids[0]]


def test_a_page_ends_early_where_its_items_are_large_and_loads_no_others(desk, monkeypatch):
    monkeypatch.setattr(paging, "MAX_PAGE_BYTES", 50_000)
    sizes = [1, 20_000, 20_000, 20_000, 60_000, 1, 1, 1, 1]
    ids = []
    for size in reversed(sizes):
        desk.now += 1
        ids.insert(0, submit(desk.ledger, "x" * size, tags=["all"]))
    desk.write(runs.cancel, ids[1], "test")
    for wanted in ({}, {"tag": "all", "q": "x", "state": [State.CANCELLED, State.WAITING, State.QUEUED]}):
        assert pages(desk.ledger, 3, **wanted) == [ids[:3], ids[3:4], ids[4:5], ids[5:8], ids[8:]]
    loaded, read = [], Document.read
    monkeypatch.setattr(Document, "read", staticmethod(lambda text: loaded.append(len(text or "")) or read(text)))
    page = desk.read(runs.page, runs.Filter(), 500, None)
    assert [run.command for run in page.items] == ["x" * size for size in sizes[:3]]
    assert 40_000 < sum(loaded) < 50_000


def test_a_runs_id_stands_for_no_approval_when_a_short_page_hides_a_second(desk, monkeypatch):
    monkeypatch.setattr(paging, "MAX_PAGE_BYTES", 1)
    run = desk.job()
    for id in ("apr_a", "apr_b"):
        asked = Approval(id=id, run_id=run.id, state="pending", prompt="May I?", created_at=desk.now)
        desk.write(approvals.add, asked)
    with pytest.raises(InvalidInput, match="several approvals"):
        desk.read(approvals.find, run.id)


def test_one_refused_write_takes_nothing_from_those_that_shared_its_commit(ledger):
    async def together():
        specs = [JobSpec(command="true", limits=["missing"] * (n == 2)) for n in range(5)]
        writes = (ledger.group_commit.awrite(jobs.submit_job, spec, ME) for spec in specs)
        return await asyncio.gather(*writes, return_exceptions=True)

    made = asyncio.run(together())
    assert isinstance(made.pop(2), InvalidInput)
    assert sorted(*pages(ledger, 10)) == sorted(run.id for run in made)


def test_a_worker_a_submitter_and_an_end_are_looked_for_a_stretch_at_a_time(desk, monkeypatch):
    monkeypatch.setattr(runs.views, "MAX_SEARCHED", 3)
    slow = desk.job()
    [held] = desk.take()
    others = [desk.job() for _ in range(4)]
    desk.cancel(others[0])
    desk.now += 100
    desk.finish(held)
    assert pages(desk.ledger, 5, worker="one") == [[], [slow.id]]
    assert pages(desk.ledger, 5, submitted_by="nobody") == [[], []]
    assert pages(desk.ledger, 5, ended_since=desk.now - 1) == [[], [slow.id]]
    assert pages(desk.ledger, 5, ended_since=desk.now + 1) == [[]]
    assert pages(desk.ledger, 5, since=others[1].created_at, until=others[3].created_at) == [
        [others[2].id, others[1].id]
    ]
