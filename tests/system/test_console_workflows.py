"""Workflows, schedules and workspaces in the console, and whose variables a change may keep."""

import re
import sys
import time
from contextlib import closing
from textwrap import dedent

import pytest
from playwright.sync_api import expect
from support.command_line import ForkedCommandLine
from support.desk import ME, Desk
from support.fleet import TOKEN
from support.service import service
from support.waiting import until

from seams import Client
from seams.errors import Forbidden
from seams.ledger import fleet as workers
from seams.ledger import runs, schedules
from seams.records.schedules import ScheduleSpec

LONG_ID = "12345678901234567891"


@pytest.fixture(scope="module", params=["postgres"])
def fleet(request, tmp_path_factory, browser):
    with service(request, tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.worker()
        yield fleet


@pytest.fixture
def desk(fleet):
    desk = Desk(fleet.environ["SEAMS_LEDGER_URL"])
    desk.now = time.time()
    with closing(desk.ledger):
        yield desk


@pytest.fixture
def seams(fleet, tmp_path):
    return ForkedCommandLine(tmp_path, SEAMS_URL=fleet.url, SEAMS_TOKEN=TOKEN)


@pytest.fixture
def function(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(name, text):
        (tmp_path / f"{name}.py").write_text(dedent(text).lstrip())
        return f"{tmp_path}/{name}.py:{name}"

    return write


def card(console, title):
    return console.page.locator(f"section.card:has(> header h2:text-is('{title}'))")


def test_a_schedule_whose_runs_all_fail_says_so_in_the_list(console, fleet, seams):
    fleet.post("/schedules", name="backup", every="1h", job={"command": "echo starting; echo disk full >&2; exit 3"})
    for run in [fleet.post("/schedules/backup/trigger") for _ in range(6)]:
        fleet.finish(run)
    console.visit("schedules")
    row = console.page.locator("tr", has_text="backup")
    expect(row).to_contain_text("The last 5 runs failed (exit 3): disk full")
    expect(row.locator(".status")).to_have_text("failing")
    expect(row.get_by_label("failed (exit 3)")).to_have_count(5)
    assert re.search(r"backup.*failed \(exit 3\)", seams("schedule", "ls").stdout)


def test_a_history_has_every_run_skip_and_pause_in_order(console, fleet, desk):
    def four_hours(tx):
        """In one transaction, so that the fleet's scheduler never finds it due."""
        tx.now = hour = desk.now // 3600 * 3600 - 4 * 3600
        spec = {"name": "sync", "cron": "0 * * * *", "job": {"command": "true", "labels": {"on": "none"}}}
        schedules.create_schedule(tx, ScheduleSpec.parse(spec), ME)
        for tx.now in (hour + 3 * 3600, hour + 4 * 3600):
            schedules.fire_due(tx)
        tx.now += 0.001
        schedules.pause_schedule(tx, "sync")

    desk.write(four_hours)
    console.visit("schedules/sync")
    rows = card(console, "History").locator("tbody tr")
    expect(rows).to_have_text(
        [
            re.compile("paused.*Nothing runs until it is resumed", re.S),
            re.compile(r"skipped\s*overlap.*An earlier run, run_\w+, had not ended", re.S),
            re.compile(r"waiting\s*no-worker"),
            re.compile(r"skipped\s*missed.*:00:00.* to .*:00:00.*Nothing fired the schedule", re.S),
        ]
    )
    console.press("Resume")
    expect(rows.filter(has_text="paused")).to_contain_text("Nothing ran until it was resumed.")


def test_inputs_reach_the_command_and_are_shown_as_typed(console, fleet, seams):
    inputs = {"version": 1.0, "id": 1, "ids": [1], "code": 7, "name": "x", "usual": int(LONG_ID)}
    command = "echo $INPUT_VERSION $INPUT_ID $INPUT_IDS $INPUT_CODE $INPUT_NAME"
    fleet.call("PUT", "/workflows/typed", json={"inputs": inputs, "steps": {"say": {"run": command}}})
    console.visit("workflows/typed")
    expect(console.field("version")).to_have_attribute("placeholder", "1.0")
    typed = {"version": "1.10", "id": LONG_ID, "ids": f"[{LONG_ID}]", "code": "007", "name": "2.50"}
    console.fill(typed)
    console.press("Start")
    for name, text in (typed | {"usual": LONG_ID}).items():
        expect(console.fact(name)).to_have_text(text)
    assert "version=1.10" in seams("show", console.page.url.rpartition("/")[2]).stdout
    console.page.locator(".node").click()
    console.shows(" ".join(typed.values()), ".terminal")


def test_a_run_and_its_gate_show_the_inputs_the_failed_step_and_the_files(console, fleet, client):
    steps = {
        "build": {"run": "echo $ITEM > a.txt; touch b.txt", "save": ["*.txt"], "for_each": ["arm", "x86"]},
        "lint": {"run": "echo line 7 is too long >&2; exit 2", "allow_failure": True},
        "gate": {"approve": "Ship it?", "after": ["build", "lint"]},
    }
    flow = fleet.post("/workflows", name="ship", inputs={"branch": "fix-7"}, steps=steps)
    [approval] = until(lambda: fleet.get("/approvals", run_id=flow["id"])["items"])
    for place in (f"runs/{flow['id']}", "approvals", f"runs/{approval['run_id']}"):
        console.visit(place)
        console.shows(place.partition("/")[2] or "Approvals", ".heading")
        expect(console.fact("branch")).to_have_text("fix-7")
        expect(card(console, "What failed")).to_contain_text(re.compile("lint It exited with 2.*7 is too long", re.S))
        expect(card(console, "Files").locator("tbody tr")).to_have_count(4)
    card(console, "Files").locator("tr", has_text="build (x86)").get_by_role("link", name="a.txt").click()
    console.shows("x86", ".terminal")
    client.cancel(flow["id"])

    paged, page = [], {"cursor": ""}
    while page["cursor"] is not None:
        paged += (page := fleet.get(f"/runs/{flow['id']}/step-files", limit=1, cursor=page["cursor"]))["items"]
    assert [(each["item"], each["path"]) for each in paged] == [
        (a, b) for a in ("arm", "x86") for b in ("a.txt", "b.txt")
    ]
    assert len(client.step_files(flow["id"]).items) == 4


def test_four_failed_rows_of_300_are_named_by_their_values_and_retried_in_their_workflow(
    console, fleet, client, seams, tmp_path
):
    rows = "".join(f"{'The same long note. ' * 9},Zürich {number},{number % 75}\n" for number in range(300))
    (tmp_path / "shops.csv").write_text(f"note,shop,rest\n{rows}")
    (tmp_path / "shops.yml").write_text(f"""steps:
      load:
        for_each: shops.csv
        when: item.rest < `2`
        run: test $ITEM_REST = 0 -o -e {tmp_path}/mended || {{ echo "no till" >&2; exit 1; }}
      report: {{run: 'grep -c succeeded "$SEAMS_RESULTS"', after: load}}
    """)
    first = client.workflow(tmp_path / "shops.yml").wait(60)
    console.visit(f"runs/{first.id}")
    failed = card(console, "What failed").locator("tbody tr")
    expect(failed).to_have_text([re.compile(f"shop Zürich {n} .*no till", re.S) for n in (226, 151, 76, 1)])
    console.page.locator(".node", has_text="load").click()
    console.field("Search the items").fill("Zürich 151")
    expect(card(console, "Items of load").locator("tbody tr")).to_have_count(1)

    (tmp_path / "mended").touch()
    card(console, "Items of load").get_by_role("button", name="Retry").click()
    console.press("Retry in the workflow")
    console.shows("Retry of")
    console.shows("3 of its 300 items did not succeed.")
    expect(failed).to_have_text([re.compile(f"Zürich {n} ") for n in (226, 76, 1)])

    failed.last.get_by_role("link").click()
    console.shows("Zürich 1, 1", "h1")
    console.press("Retry")
    console.press("Retry in the workflow")
    console.shows("succeeded", ".heading")
    last, second, *_ = client.runs(parent_id=first.id, name="load", state="failed").items[::2]
    client.retry(second.id).wait(60)
    retried = seams("retry", "--in-workflow", last.id)
    final = client.wait(client.get(retried.stdout.strip()).parent_id, 60)
    assert f"The workflow {final.id} takes up its result." in retried.stderr
    assert (client.get(first.id).state, final.state) == ("failed", "succeeded")
    assert client.get(client.steps(final.id).items[1].run_id).stdout.preview == "8\n"


def test_the_graph_follows_a_cancel_until_its_last_job_has_stopped(console, fleet, tmp_path):
    slow = f"trap 'until [ -e {tmp_path}/go ]; do sleep .05; done' TERM; touch {tmp_path}/up; sleep 99 & wait"
    flow = fleet.post("/workflows", steps={"slow": {"run": slow}, "next": {"run": "true", "after": ["slow"]}})
    until((tmp_path / "up").exists)
    console.visit(f"runs/{flow['id']}")
    console.press("Cancel")
    console.press("Really cancel?")
    console.shows("It was cancelled by admin.")
    (tmp_path / "go").touch()
    # Sooner than the 30 s after which an ended workflow is read again.
    expect(console.page.locator(".node")).to_have_text([re.compile("cancelled")] * 2, timeout=20_000)


def test_a_python_workflow_is_a_timeline_that_takes_a_signal_and_shows_its_traceback(console, client, function):
    file = function(
        "rollout",
        """
        from seams import workflow
        def pick(): return "db1"
        @workflow
        def rollout(flow, build: int):
            flow.step(pick)
            flow.run("exit 4").wait()
            verdict = flow.receive("canary", timeout="1h")
            raise ValueError(f"bad canary {verdict}")
        """,
    )
    run = client.workflow(file, {"build": int(LONG_ID)})
    console.visit(f"runs/{run.id}")
    calls = card(console, "Calls")
    expect(calls).to_contain_text("Waits at rollout.py:7, for receive('canary')")
    rows = [r'succeeded.*step\(pick\).*rollout.py:5 → "db1"', r"failed\s*exit 4.*run\(", "waiting.*canary.*ends in"]
    expect(calls.locator("tbody tr")).to_have_text([re.compile(each, re.S) for each in rows])
    expect(console.fact("build")).to_have_text(LONG_ID)
    expect(console.field("Name of the signal")).to_have_value("canary")
    console.fill({"Value": "{oops"})
    console.press("Send")
    console.blames("Value", "JSON")
    console.fill({"Value": f'{{"id": {LONG_ID}}}'})
    console.press("Send")
    expect(card(console, "Traceback")).to_contain_text(re.compile(f"line 8, in rollout.*bad canary.*{LONG_ID}", re.S))
    expect(calls.locator("tbody tr").last).to_contain_text(LONG_ID)
    assert [call.number for call in client.calls(run.id, limit=2).items] == [2, 1]


def test_only_whoever_gave_variables_or_an_admin_keeps_them_through_a_change(fleet, client, function):
    tokens = {name: fleet.post("/tokens", name=name, scopes=["submit"])["token"] for name in ("ada", "bob")}

    def status(name, method, path, /, **body):
        return fleet.http.request(
            method, path, json=body, headers={"Authorization": f"Bearer {tokens[name]}"}
        ).status_code

    with Client(fleet.url, tokens["ada"]) as ada, Client(fleet.url, tokens["bob"]) as bob:
        job = ada.run("true", env={"KEY": "hush"})
        job.wait(60)
        for id, changes in [(job.id, {}), (job.id, {"env": {"OTHER": "1"}}), (bob.retry(job.id).id, {})]:
            with pytest.raises(Forbidden, match="variables that bob did not give: KEY"):
                bob.rerun(id, command="echo $KEY", **changes)
        own = bob.rerun(job.id, env={"KEY": "mine"})
        allowed = [(ada, job, {}), (client, job, {}), (bob, job, {"env": None}), (bob, own, {})]
        again = [who.rerun(run.id, command="echo $KEY", **changes) for who, run, changes in allowed]
        assert [run.result(60).strip() for run in again] == ["hush", "hush", "", "mine"]

        file = function("kept", "from seams import workflow\n@workflow(env={'KEY': 'hush'})\ndef kept(flow): 1 / 0")
        ada.apply_workflow(file)
        started = bob.workflow("kept").wait(60)
        assert status("bob", "POST", f"/runs/{started.id}/corrections", code="run_x", module="kept") == 403

    secret = {"env": {"KEY": "hush"}}
    status("ada", "POST", "/schedules", name="job", every="1d", job={"command": "true"} | secret)
    status("ada", "POST", "/schedules", name="steps", every="1d", workflow={"steps": {"one": {"run": "true"} | secret}})
    for name, path, changes, expected in [
        ("bob", "job", {"job": {"command": "echo $KEY"}}, 403),
        ("bob", "steps", {"workflow": {"steps": {"one": {"run": "echo $KEY"}}}}, 403),
        ("bob", "job", {"every": "2d"}, 200),
        ("ada", "job", {"job": {"command": "echo $KEY"}}, 200),
        ("bob", "job", {"job": {"command": "env", "env": {"KEY": None}}}, 200),
    ]:
        assert status(name, "PATCH", f"/schedules/{path}?merge=true", **changes) == expected, (name, changes)


def test_a_lost_worker_leaves_a_warning_on_its_cancelled_workflow_and_a_workspace_to_release(
    console, fleet, desk, seams
):
    lost = fleet.worker("lost", "--label", "on=lost")
    fleet.finish(fleet.job("true", workspace="site", labels={"on": "lost"}))
    fleet.finish(fleet.job("true", workspace="cache", labels={"on": "lost"}))
    flow = fleet.post("/workflows", steps={"slow": {"run": "sleep 99", "labels": {"on": "lost"}}})
    job = fleet.reach(fleet.get("/runs", parent_id=flow["id"])["items"][0], "running")
    console.visit("workspaces")
    site, cache = (console.page.locator("tr", has_text=name) for name in ("site", "cache"))
    expect(site).to_contain_text("with lost")
    expect(site.get_by_role("button", name="Release")).to_be_disabled()
    cache.get_by_role("button", name="Remove").click()
    console.press("Really remove?")
    expect(cache).to_have_count(0)

    lost.kill()
    desk.now = time.time()  # what a scheduler does once the lease has run out
    desk.write(workers.remove_holder, desk.read(runs.get, job["id"]).holder)
    desk.write(runs.take_over)
    expect(site).to_contain_text("has no live worker")
    site.get_by_role("button", name="Release").click()
    console.press("Really release?")
    console.shows("No workspaces")

    console.visit(f"runs/{flow['id']}")
    console.press("Cancel")
    console.press("Really cancel?")
    warning = f"A worker was lost before it could stop {job['id']}, which may still be running."
    console.shows(warning, ".notice.warn")
    assert re.search(f"^warning +{warning}$", seams("show", flow["id"]).stdout, re.MULTILINE)
