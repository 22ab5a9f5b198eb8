"""What keeps the cost of a run, and of the rounds that tidy up, the same in a fleet of any size."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
import redis
from seams.cli.foreground import refusals
from seams.scheduler.retention import MAX_REVISITED, Expiry
from seams.workers.garbage_collection import _shared
from sqlalchemy import delete, text
from support.desk import FOREVER, ME, Desk
from support.servers import Redis
from support.waiting import until

from seams.broker import publisher
from seams.errors import Conflict, Unavailable
from seams.ledger import Origin, artifacts, fleet, jobs, limits, monitoring, retention, runs, schema, take_turn
from seams.records.fleet import PluginFacts, WorkerFacts
from seams.records.limits import LimitSpec
from seams.records.notices import Channel, Notice
from seams.records.options import JobSpec
from seams.records.routes import PLAIN_JOBS, Route, queue_of


@pytest.fixture
def desk(ledger_url):
    with closing((desk := Desk(ledger_url)).ledger):
        desk.ledger.migrate()
        yield desk


def join(desk, name, *, released=False):
    worker = fleet.Claimant(f"wrk_{name}", name, name, name)
    desk.write(fleet.join, worker, WorkerFacts(volume=name, snapshots=not released), FOREVER)
    return worker


def test_a_worker_need_not_decline_another_volume_unless_it_is_of_the_first_release(desk):
    near, _, old = join(desk, "near"), join(desk, "far"), join(desk, "old", released=True)
    run = desk.job(volume="near")
    desk.write(fleet.set_declines, old.id, {run.route: ["it says so itself"]})
    why = desk.read(runs.why, run.id)
    assert why.run.state == "queued"
    assert {each.worker: each.reasons for each in why.workers} == {
        "far": ["it mounts the volume 'far', not 'near'"],
        "near": [],
        "old": ["it says so itself"],
    }
    desk.write(runs.leave, near)
    assert "volume near, which has no live worker" in desk.read(runs.why, run.id).summary


@pytest.mark.parametrize("ledger_url", ["postgres"], indirect=True)
def test_a_worker_that_a_released_scheduler_gave_up_keeps_its_volume_when_it_joins_as_another_leaves(desk):
    back, leaving = join(desk, "back"), join(desk, "leaving")
    desk.write(lambda tx: tx(delete(schema.workers).where(schema.workers.c.id == back.id)))

    def join_meanwhile(tx):
        fleet.join(tx, back, WorkerFacts(volume="back", snapshots=True), FOREVER)
        with ThreadPoolExecutor() as other:
            other.submit(desk.write, runs.leave, leaving).result()

    desk.write(join_meanwhile)
    assert desk.read(fleet.all_take_snapshots)
    assert not desk.read(fleet.served, {Route.parse(PLAIN_JOBS).on("leaving").text})


@pytest.mark.parametrize("ledger_url", ["postgres"], indirect=True)
def test_a_worker_writes_only_the_declines_that_have_changed(desk):
    def said():
        return desk.read(lambda tx: {row[0]: row[1:] for row in tx(text(rows))})

    rows = "SELECT route, reasons::json, xmin::text FROM declines"
    desk.write(fleet.set_declines, desk.worker.id, {"kept": ["a"], "changed": ["b"], "dropped": ["c"]})
    before = said()
    desk.write(fleet.set_declines, desk.worker.id, reasons := {"kept": ["a"], "changed": ["d"], "new": ["e"]})
    assert {route: row[0] for route, row in said().items()} == reasons
    assert said()["kept"] == before["kept"]


def test_why_names_a_few_of_many_workers(desk):
    for number in range(13):
        join(desk, f"w{number:02}")
    why = desk.read(runs.why, desk.job().id)
    assert why.summary.endswith("w08, w09 and 3 more.")
    [line] = refusals(why.model_dump(), ["can"])
    assert line.endswith("w09 and 3 more: can")


def test_a_brief_list_of_workers_keeps_the_plugins_that_failed(desk):
    broken = PluginFacts(id="broken", plugin="x", status="failed")
    facts = WorkerFacts(plugins=[PluginFacts(id="agent", plugin="agent", status="active", children=[broken])])
    desk.write(fleet.join, desk.worker, facts, FOREVER), join(desk, "other")
    assert [each.plugins for each in desk.read(monitoring.live_workers, brief=True)] == [[broken], []]
    assert [each.plugins for each in desk.read(monitoring.live_workers, "one")] == [facts.plugins]


def test_a_large_fleet_hears_of_a_route_now_and_then_and_of_a_volume_only_where_it_is_mounted(monkeypatch):
    monkeypatch.setattr(publisher, "QUIET_MS", 60_000)
    labelled, on_a_volume = '{"kind":"job","labels":{"a":"b"}}', Route.parse(PLAIN_JOBS).on("near").text
    with Redis() as server, redis.from_url(server.url) as client, ExitStack() as stack:
        workers = [stack.enter_context(client.pubsub()) for _ in range(publisher.FEW_WORKERS + 1)]
        for number, worker in enumerate(workers):
            worker.subscribe("seams:route", publisher.volume_channel("far" if number else "near"), "seams:clock")
        until(lambda: client.pubsub_numsub("seams:clock")[0][1] == len(workers))
        with closing(publisher.Publisher(server.url)) as announce:
            for sent, route in enumerate([labelled] * 6 + [on_a_volume], 1):
                announce([Notice(Channel.ROUTE, route)])
                until(lambda: client.llen(queue_of(labelled)) + client.llen(queue_of(on_a_volume)) == sent)  # noqa: B023
        client.publish("seams:clock", "last")

        def heard(worker):
            messages = (each["channel"] for each in worker.listen() if each["type"] == "message")
            return list(iter(messages.__next__, b"seams:clock"))

        # The first notice is the one that finds out how many listen.
        assert heard(workers[0]) == [b"seams:route"] * 2 + [b"seams:route:near"]
        assert heard(workers[1]) == [b"seams:route"] * 2


def test_one_of_all_who_ask_gets_the_turn(desk):
    assert [desk.write(take_turn, "duty", 60) for _ in range(3)] == [True, False, False]
    desk.now += 61
    assert [desk.write(take_turn, "duty", 60) for _ in range(2)] == [True, False]


@pytest.mark.anyio
async def test_a_worker_that_cannot_delete_from_the_store_leaves_the_turn_to_the_next(desk):
    class Refusing:
        async def delete(self, spill_id):
            raise Unavailable("Access denied")

    class Willing:
        async def delete(self, spill_id): ...

    desk.write(lambda tx: tx.add(schema.garbage, spill_id="spill_old"))
    with pytest.raises(Unavailable):
        await _shared(desk.ledger, Refusing(), 600)
    await _shared(desk.ledger, Willing(), 600)
    assert not desk.read(artifacts.some_garbage, 1)


def expiry_of(desk, noun, **changes):
    return Expiry(desk.ledger, replace(next(rule for rule in retention.RULES if rule.noun == noun), **changes))


@pytest.mark.anyio
async def test_retention_comes_back_to_a_run_although_it_keeps_more_in_each_pass_than_it_revisits(desk, monkeypatch):
    monkeypatch.setattr("seams.scheduler.retention.MAX_REVISITED", 1)
    monkeypatch.setattr("seams.scheduler.retention._rest", lambda _: asyncio.sleep(0))
    expiry, first, expired = expiry_of(desk, "runs", chunk=1), desk.job(), 0
    for number in range(6):
        desk.job(), desk.job()
        if number == 2:
            desk.cancel(first)
        expired += await expiry.run(desk.now + 1)
    assert expired == 1


@pytest.mark.anyio
async def test_the_key_of_a_batch_lasts_as_long_as_any_of_its_jobs(desk):
    def submit():
        return desk.write(jobs.submit_jobs, [JobSpec(command="true")] * 2, Origin("test", "batch"))

    async def expire():
        desk.now += 10
        return [await expiry_of(desk, noun).run(desk.now - 1) for noun in ("idempotency keys", "runs")]

    first, last = submit()
    desk.cancel(first)
    assert await expire() == [0, 1]
    with pytest.raises(Conflict, match="some of them have expired"):
        submit()
    desk.cancel(last)
    assert await expire() == [1, 1] and len(submit()) == 2


@pytest.mark.anyio
async def test_retention_looks_at_a_part_of_what_it_has_kept_and_in_time_at_all(desk, monkeypatch):
    kept, looked_at, find = [desk.job() for _ in range(3 * MAX_REVISITED)], [], retention.find_expired
    monkeypatch.setattr(retention, "find_expired", lambda *given: looked_at.append(given[-1]) or find(*given))
    monkeypatch.setattr("seams.scheduler.retention._rest", lambda _: asyncio.sleep(0))
    expiry = expiry_of(desk, "runs", chunk=1)
    assert await expiry.run(desk.now + 1) == 0

    fresh = desk.job()
    desk.cancel(fresh), desk.cancel(kept[-2])
    looked_at.clear()
    assert await expiry.run(desk.now + 1) == 1 and not desk.read(runs.find, fresh.id)
    assert len(looked_at) == MAX_REVISITED + 2
    assert [await expiry.run(desk.now + 1) for _ in range(3)] == [0, 1, 0]


def test_the_answer_for_many_runs_lists_all_and_is_bounded(desk):
    made = desk.write(jobs.submit_jobs, [JobSpec(command="#" * 100_000)] * 100, ME)
    page = desk.read(runs.present_made, made)
    assert [run.id for run in page.items] == [run.id for run in made]
    assert page.items[0].command and page.warnings and len(page.model_dump_json()) < 4.2 * 2**20


def test_one_message_claims_several_runs_in_order_and_leaves_one_with_other_limits(desk):
    desk.clear()
    desk.write(limits.set_limit, "one", LimitSpec(concurrency=1))
    made = [desk.job(), desk.job(), desk.job(), desk.job(limits=["one"])]

    def claim(most):
        return [each.run.id for each in desk.write(runs.claim_several, desk.worker, PLAIN_JOBS, most) if each.run]

    assert [claim(2), claim(8), claim(8), claim(8)] == [[made[0].id, made[1].id], [made[2].id], [made[3].id], []]
