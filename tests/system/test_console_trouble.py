"""What the console says of outages, of full and draining workers, and of lost ones."""

import re
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect
from support.command_line import ForkedCommandLine
from support.desk import Desk
from support.fleet import TOKEN, Fleet
from support.servers import EmbeddedBroker
from support.waiting import until

from seams.ledger import fleet as workers
from seams.ledger import monitoring, runs
from seams.records.fleet import WorkerFacts
from seams.records.runs import Reason


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """The ledger of a service that was stopped before it had counted its last failures: 7 old ones, and 5 recent."""
    desk = Desk(f"sqlite:///{tmp_path_factory.mktemp('ledger')}/ledger.db")
    with closing(desk.ledger):
        desk.ledger.migrate()
        desk.write(workers.join, desk.worker, WorkerFacts(), time.time() + 60)
        for name, count, ago in (("old", 7, 3 * 3600), ("recent", 5, 60)):
            desk.now = time.time() - ago
            for _ in range(count):
                desk.job(name)
            for run in desk.take():
                desk.finish(run, Reason.EXIT)
        desk.write(workers.remove_holder, desk.worker.holder)
        yield desk


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, browser, desk):
    with EmbeddedBroker() as broker, Fleet(tmp_path_factory.mktemp("fleet"), desk.ledger.url, broker.url) as fleet:
        fleet.api()
        yield fleet
        assert "Traceback" not in fleet.logs(), fleet.logs()


def test_failures_before_a_stop_are_counted_once_and_the_tile_opens_just_those(console, fleet, desk):
    def counted():
        for span, count in (("6h", 12), ("10m", 5)):
            console.visit(f"overview?span={span}")
            console.shows(re.compile(rf"^failed{count}100.0% in {span}"), ".tile")

    counted()
    fleet.scheduler()
    failed_at, desk.now = desk.now, time.time()
    until(lambda: desk.read(monitoring.counted_until) > failed_at)
    console.page.reload()
    counted()
    console.page.locator(".tile", has_text="failed").click()
    console.shows("ended since")
    expect(console.page.locator("tbody a.whole")).to_have_text(["recent"] * 5)


def test_the_overview_says_when_slots_are_full_or_workers_drain_and_a_lost_workers_job_may_still_run(
    console, fleet, desk, tmp_path
):
    worker = fleet.worker("only", "--job-slots", "2")
    console.visit("overview")
    console.shows("2 of 2 job slots free", ".tile")
    before, after = (fleet.reach(fleet.job("sleep 99"), "running") for _ in range(2))
    console.shows("Every job slot is taken")
    console.shows("0 of 2 job slots free", ".tile")
    fleet.post("/workers/only/drain")
    console.shows("Every worker is draining, so nothing new starts.")
    console.shows("0 of 0 job slots free, 1 worker draining", ".tile")

    worker.kill()
    fleet.post(f"/runs/{before['id']}/cancel")
    desk.now = time.time()  # what a scheduler does once the lease has run out
    desk.write(workers.remove_holder, desk.read(runs.get, after["id"]).holder)
    desk.write(runs.take_over)
    fleet.reach(after, "waiting", "worker-lost")
    console.visit(f"runs/{after['id']}")
    console.press("Cancel")
    console.press("Really cancel?")
    warning = "The worker only was lost before it could stop the command, which may still be running."
    console.shows(warning, ".notice.warn")
    console.press("Retry")
    console.shows("a retry could run beside it", "dialog")
    console.press("Go back")
    seams = ForkedCommandLine(tmp_path, SEAMS_URL=fleet.url, SEAMS_TOKEN=TOKEN)
    assert re.search(f"^warning +{warning}$", seams("show", after["id"]).stdout, re.MULTILINE)
    assert fleet.finish(before)["may_still_run"] and not fleet.get("/runs", limit=1)["items"][0]["retry_of"]

    worker.start()
    expect(console.page.locator(".notice")).to_have_text("It was cancelled by admin.")
