"""The console in a real browser, on a real fleet."""

import re
import sys
import threading
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from support.browser import Console
from support.fleet import TOKEN
from support.model import Reply, ScriptedModel, call
from support.receiver import Receiver
from support.repositories import repository
from support.service import service
from support.waiting import until

from seams import Client

EXAMPLE = Path(__file__).parents[2] / "examples" / "console-plugin" / "notes.py"
COMPOSITION = f"""
- {{id: careful, plugin: agent, config: {{approve: [bash]}}}}
- {{id: notes, plugin: '{EXAMPLE}', role: api}}
- {{id: theirs, plugin: database-sqlite, config: {{path: "${{ONLY_WORKERS_HAVE_THIS}}"}}}}
"""
HOSTILE = "<script>document.title='hacked'</script><img src=x onerror=\"document.title='hacked'\">"


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def fleet(request, tmp_path_factory, browser, model):
    folder = tmp_path_factory.mktemp("fleet")
    with service(request, folder, model=model, composition=COMPOSITION, SEAMS_WEBHOOK_HOSTS="127.0.0.1") as fleet:
        fleet.worker("one", ONLY_WORKERS_HAVE_THIS=str(folder / "theirs.db"))
        fleet.job("true")  # for the charts, which lag by some seconds
        yield fleet


def test_a_running_job_is_followed_in_colour_and_what_it_prints_stays_text(console, fleet, tmp_path):
    gate = tmp_path / "gate"
    command = (
        rf'printf "\033[31mred\033[0m\n10%%\r99%%\n"; until [ -e {gate} ]; do sleep .05; done; echo "$X"; sleep 99'
    )
    job = fleet.job(command, name="painter", env={"X": HOSTILE})
    console.visit("runs")
    console.page.get_by_role("searchbox", name="Search").fill("paint")
    expect(console.page.locator("tbody tr")).to_have_count(1)
    console.press("painter", "link")
    output = console.page.get_by_role("region", name="Output")
    expect(output).to_have_text("red\n99%\n")
    expect(output.get_by_text("red")).to_have_css("color", "rgb(255, 123, 130)")

    gate.touch()
    expect(output).to_contain_text(HOSTILE)
    assert output.locator("script, img").count() == 0 and console.page.title() == "painter · Seams"

    console.press("Cancel")
    console.press("Really cancel?")
    assert fleet.finish(job)["cancelled_by"] == "admin"
    console.press("Retry")
    console.shows("Retry of")
    assert fleet.post(f"/runs/{console.page.url.rpartition('/')[2]}/cancel")["retry_of"] == job["id"]


def test_large_output_is_paged_without_a_gap_and_searched(console, fleet):
    job = fleet.finish(fleet.job("seq 1 2000000"))
    console.visit(f"runs/{job['id']}")
    output = console.page.get_by_role("region", name="Output")
    console.shows(re.compile(r"\n2000000\n$"), ".terminal")
    assert len(output.text_content()) < 70_000
    console.press("Start")
    console.shows(re.compile(r"^1\n2\n"), ".terminal")
    last = int(output.text_content().split()[-1])
    console.press("Later")
    console.shows(re.compile(rf"^{last + 1}\n"), ".terminal")

    console.page.get_by_role("searchbox").fill("^1.*0$")
    console.press("Search on", "link")
    console.shows(re.compile(r"^\s*18890"), ".lines")
    console.page.get_by_role("searchbox").fill("^1234567$")
    console.press("1234567", "link")
    console.shows("1234568", ".lines")
    with console.page.expect_download() as download:
        console.press("Download", "link")
    assert download.value.path().stat().st_size == job["stdout"]["bytes"]


def test_an_agent_is_watched_steered_and_approved_and_its_spill_opened(console, fleet, model):
    streaming = threading.Event()
    answer = f"**Counted.** {HOSTILE} [click](javascript:alert(1)) ![pixel](http://127.0.0.1:9/p.png)"
    model.script(
        "Count far", Reply(["Let me count.", call("bash", command="seq 50000 #\u202e")], hang=streaming), answer
    )
    session = fleet.post("/sessions", agent="careful")
    console.visit(f"sessions/{session['id']}")
    message = console.page.get_by_role("textbox", name="Message")
    message.fill("Count far")
    message.press("Enter")
    console.shows("Let me count.", ".draft")

    message.fill("Say it in bold")
    console.press("Steer")
    console.shows("Say it in bold", ".unread")
    streaming.set()
    console.shows(r"seq 50000 #\u{202e}", ".asking")
    console.press("Approve")
    console.shows("approved by admin")
    console.shows("Counted.", ".markdown strong")
    assert "Say it in bold" in model.requests("Count far")[-1].raw
    console.shows(HOSTILE, ".markdown")
    assert console.page.locator(".chat :is(script, img, [href^=javascript])").count() == 0

    console.press("Open all output", "link")
    console.press("End")
    console.shows(re.compile(r"\n45000\n"), ".terminal")


def test_on_a_phone_a_token_for_approving_signs_in_denies_and_is_revoked(browser, fleet, model):
    model.script("Tidy up", call("bash", command="rm -r build"), "As you wish.")
    turn, token = fleet.ask("Tidy up", agent="careful"), fleet.post("/tokens", name="ada", scopes=["approve"])["token"]
    with Console(browser, fleet) as phone:
        phone.allow("401")
        phone.page.set_viewport_size({"width": 360, "height": 740})
        phone.page.goto(fleet.url)
        for attempt, outcome in [("guess", "does not know this token"), (token, "rm -r build")]:
            phone.page.get_by_label("Token").fill(attempt)
            phone.press("Sign in")
            phone.shows(outcome)
        assert phone.page.evaluate("document.cookie") == "" and token not in str(phone.page.context.storage_state())
        phone.page.get_by_label("Reason").fill("Not today")
        phone.press("Deny")
        phone.shows("Nothing needs you")
        [decided] = until(lambda: fleet.events(turn, "approval-decided"))
        assert (decided["data"]["allowed"], decided["data"]["by"], decided["data"]["reason"]) == (
            False,
            "ada",
            "Not today",
        )
        fleet.call("DELETE", "/tokens/ada")
        phone.shows("Sign in to Seams")


def test_a_link_leaves_the_address_bar_and_signs_in_only_once(console, browser, fleet):
    code = console.link.partition("#")[2]
    assert code not in console.page.url + fleet.logs()
    with Console(browser, fleet) as second:
        second.allow("401")
        second.page.goto(console.link)
        second.shows("This link has been used")
        assert code not in second.page.url


def test_a_workflow_is_a_live_graph_with_its_fan_out_folded(console, fleet):
    steps = {
        "build": {"run": "echo made > app.txt", "save": ["app.txt"]},
        "test": {"run": 'test "$ITEM" != b', "for_each": ["a", "b", "c"], "after": ["build"], "allow_failure": True},
        "gate": {"approve": "Ship it?", "after": ["build", "test"]},
    }
    fleet.call("PUT", "/workflows/ship", json={"steps": steps})
    console.visit("workflows")
    console.press("ship", "link")
    console.press("Start")
    fan_out = console.page.locator(".node", has_text="×3")  # noqa: RUF001
    expect(fan_out.get_by_label("2 succeeded")).to_be_visible()
    fan_out.click()
    console.shows("exit 1", "tbody")
    console.press("Approve")
    console.shows(re.compile("gate.*succeeded"), ".node")
    console.page.locator(".node", has_text="build").click()
    console.press("app.txt", "link")
    console.shows(re.compile("^made"), ".terminal")


def test_a_python_workflow_shows_its_line_its_calls_and_its_value(console, fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    lines = ["from seams import workflow", "@workflow", "def greet(flow, n: int):", "    print('printed')"]
    lines.append("    return [n, flow.run('echo called').result(), flow.approve('Greet?')]")
    (tmp_path / "greeting.py").write_text("\n".join(lines))
    with Client(fleet.url, TOKEN) as client:
        client.apply_workflow(f"{tmp_path}/greeting.py:greet")
    console.visit("workflows/greet")
    console.page.get_by_label("n", exact=True).fill("41")
    console.press("Start")
    console.shows(re.compile("greeting.py:5, for approve"), "main")
    console.shows(re.compile("^printed"), ".terminal")
    console.shows(re.compile("echo called"), "tbody")
    console.press("Approve")
    console.shows(re.compile(r"41,\s+.called"), "pre")


def test_a_run_shows_what_became_of_its_webhook(console, fleet):
    with Receiver() as receiver:
        job = fleet.job("true", webhook={"url": receiver.url, "on": ["succeeded"]})
        console.visit(f"runs/{job['id']}")
        console.shows(re.compile(r"delivered.*run\.succeeded to .*127\.0\.0\.1"), "tbody")


def test_the_example_plugin_adds_operations_and_fills_a_slot_of_each_kind(console, fleet, model):
    model.script("Rest", call("sleep", seconds=0), "Rested.")
    turn = fleet.finish(fleet.ask("Rest"))
    console.visit(f"sessions/{turn['session_id']}")
    console.shows("On call", ".brand")
    console.page.locator(".call > button").click()
    console.shows(re.compile("A nap of 0 s.*Awake again"), ".call")
    console.visit(f"runs/{turn['id']}")
    console.page.get_by_label("Note").fill("Known to be slow")
    console.press("Save")
    console.shows("Known to be slow by admin")

    url = f"{fleet.url}/api/v1/plugins/notes/{turn['id']}"
    reader = {"Authorization": f"Bearer {fleet.post('/tokens', name='reader', scopes=['read'])['token']}"}
    with httpx.Client(trust_env=False) as http:
        assert http.get(url).status_code == 401
        assert http.get(url, headers=reader).json() == {"text": "Known to be slow", "by": "admin"}
        assert http.put(url, headers=reader, json={"text": "Mine"}).status_code == 403


def test_every_view_draws_at_its_url_fits_a_phone_and_says_what_is_missing(console, fleet):
    schedule = fleet.post("/schedules", name="backup", cron="30 2 * * *", job={"command": "true"})
    stuck = fleet.job("true", name="stuck", labels={"gpu": "h100"})
    console.allow("404")
    console.page.set_viewport_size({"width": 360, "height": 740})
    views = {
        "overview": "for a capable worker",
        "runs?state=waiting&reason=no-worker": "stuck",
        f"runs/{stuck['id']}": "it lacks the label gpu=h100",
        "runs?q=nothing-like-it": "No run matches",
        "runs/run_none": "There is no run",
        "workflows": "Latest runs",
        "workflows/none": "Not found",
        "sessions?q=nothinglikeit": "Nothing that was said matches",
        "sessions/ses_none": "There is no session",
        "schedules": "backup",
        f"schedules/{schedule['id']}": "It has not run yet",
        "workers": "0 / 64",
        "workers/one": "it is mounted by the api role",
        f"spills/{'a' * 32}": "Not found",
        "limits": "No limits",
        "tokens": "New token",
        "job-form": "More options",
        "job-form/run_none": "There is no run",
        f"schedule-form/{schedule['id']}": "2:30:00",
        "limit-form": "Concurrency",
        "token-form": "Scopes",
        "nowhere": "There is no such page",
    }
    for place, text in views.items():
        console.visit(place)
        console.shows(text)
        assert console.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), place
    console.page.set_viewport_size({"width": 1280, "height": 720})


def test_the_keyboard_reaches_a_run_and_the_charts_count_what_ended(console, fleet):
    run = fleet.finish(fleet.job("true", name="latest"))
    console.visit("approvals")
    console.shows("Approvals", "h1")
    console.page.keyboard.type("gr")
    console.shows("latest", "tbody")
    console.page.keyboard.press("j")
    console.page.keyboard.press("Enter")
    console.shows(run["id"], ".crumbs")
    console.page.keyboard.type("go")
    console.shows(re.compile(r"^[1-9]\d* succeeded"), ".legend li")


def test_a_run_shows_its_commit_and_its_changes_as_text(console, fleet, tmp_path):
    job = fleet.finish(fleet.job('echo "$X" > page', repo=str(repository(tmp_path)), env={"X": HOSTILE}))
    console.visit(f"runs/{job['id']}")
    console.shows(job["commit"][:12])
    console.press("Show the changes")
    console.shows(f"+{HOSTILE}")
    with console.page.expect_download() as download:
        console.press("Download the patch", "link")
    assert Path(download.value.path()).read_bytes() == fleet.http.get(f"/runs/{job['id']}/diff").content
