"""Finding runs, and reading one and its log, in the console and on the command line. On PostgreSQL."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect
from support.browser import Console
from support.command_line import ForkedCommandLine
from support.fleet import TOKEN
from support.service import service


@pytest.fixture(scope="module", params=["postgres"])
def fleet(request, tmp_path_factory, browser):
    with service(request, tmp_path_factory.mktemp("fleet")) as fleet:
        workers = [fleet.worker(name, "--label", f"on={name}", wait=False) for name in ("one", "two")]
        for worker in workers:
            fleet.await_worker(worker)
        yield fleet


@pytest.fixture
def seams(fleet, tmp_path):
    return ForkedCommandLine(tmp_path / "cli", SEAMS_URL=fleet.url, SEAMS_TOKEN=TOKEN)


def gated(folder, *parts):
    """A command that runs each part after the first once the file 1, 2, … is there."""
    waits = (f"until [ -e {folder}/{number} ]; do sleep .05; done; {part}" for number, part in enumerate(parts[1:], 1))
    return "; ".join([parts[0], *waits])


def listed(console, *names):
    expect(console.page.locator("tbody a.whole")).to_have_text(list(names))


def test_runs_are_found_by_tag_worker_submitter_and_time(console, fleet, client, seams):
    ada = {"Authorization": f"Bearer {fleet.post('/tokens', name='ada', scopes=['submit'])['token']}"}
    fleet.finish(fleet.job("true", name="first", tags=["found"], labels={"on": "one"}))
    job = {"command": "true", "name": "second", "tags": ["found"], "labels": {"on": "two"}}
    second = fleet.finish(fleet.call("POST", "/jobs", json=job, headers=ada))
    fleet.finish(fleet.job("true", name="untagged", labels={"on": "two"}))
    now = datetime.now(ZoneInfo("Europe/Berlin"))
    soon, earlier = (f"{now + timedelta(minutes=minutes):%Y-%m-%dT%H:%M}" for minutes in (5, -5))

    console.visit("runs")
    for texts, names in [
        ({"Tag": "found"}, ["second", "first"]),
        ({"Worker": "one"}, ["first"]),
        ({"Worker": "", "Submitted by": "ada"}, ["second"]),
        ({"Created from": soon}, []),
        ({"Created from": earlier, "Created before": soon}, ["second"]),
        ({"Created before": earlier}, []),
    ]:
        console.fill(texts)
        listed(console, *names)
    console.press("Clear the filters", "link")
    expect(console.field("Created from")).to_have_value("")
    console.visit("workers/two")
    listed(console, "untagged", "second")

    def names(**filters):
        return [run.name for run in client.runs(tag="found", **filters).items]

    moment = datetime.fromisoformat(second["created_at"]) - timedelta(microseconds=1)
    assert (names(since=moment), names(until=moment)) == (["second"], ["first"])
    assert names(since=timedelta(hours=1), ended_since=moment.astimezone(UTC).replace(tzinfo=None)) == ["second"]
    flags = ["--worker", "two", "--submitted-by", "ada", "--since", "1h", "--until", "2999-01-01"]
    assert re.fullmatch(r"ID.*\n.*second: true\n", seams("ls", *flags).stdout)
    assert "'yesterday' is not a time" in seams("ls", "--since", "yesterday", code=None).stderr
    assert fleet.http.get("/runs?until=2030-13-01").json()["detail"].startswith("until: '2030-13-01' is not a time")


def test_a_search_follows_a_run_to_its_end(console, fleet, tmp_path):
    fleet.job(gated(tmp_path, "true", "true"), name="watched")
    console.visit("runs?q=watched")
    console.shows("running", "tbody")
    (tmp_path / "1").touch()
    expect(console.page.locator("tbody")).to_contain_text("succeeded", timeout=20_000)


def test_a_selection_is_cancelled_and_retried_and_each_refusal_is_named(console, fleet):
    jobs = [fleet.job("true", name=name, tags=["picked"], labels={"on": "none"}) for name in "abc"]
    console.visit("runs?tag=picked")
    for name in "ac":
        console.field(f"Select {name}").check()
    console.press("Cancel")
    console.press("Cancel 2 runs")
    console.shows("Cancelled 2 runs.")
    assert [fleet.show(job)["state"] for job in jobs] == ["cancelled", "waiting", "cancelled"]

    expect(console.page.locator("tbody tr", has_text="cancelled")).to_have_count(2)
    console.field("Select all on this page").check()
    console.lose_the_answer(f"/runs/{jobs[2]['id']}/retry")
    console.press("Retry")
    console.press("Retry 2 runs")
    console.shows(f"Retried 1 of 2 runs. {jobs[2]['id'][:12]}: The service cannot be reached.")
    console.press("Retry")
    console.press("Retry 1 run")
    console.shows("Retried 1 run.")
    listed(console, *"cacba")


def test_a_search_of_a_live_log_finds_what_is_printed_later_up_to_its_last_line(console, fleet, tmp_path):
    job = fleet.job(gated(tmp_path, "echo start", "echo 'ERROR one'", "echo 'ERROR two'; exit 1"))
    console.visit(f"runs/{job['id']}")
    console.field("Find lines by pattern").fill("^ERR")
    console.shows("No line matches yet.")
    (tmp_path / "1").touch()
    console.shows(re.compile("^2ERROR one$"), ".lines")
    (tmp_path / "2").touch()
    console.shows("failed", ".heading")
    console.shows(re.compile("^2ERROR one3ERROR two$"), ".lines")


def test_a_match_among_long_lines_is_opened_in_view(console, fleet):
    job = fleet.finish(fleet.job("printf '%0280d\\n' $(seq 500)"))
    console.visit(f"runs/{job['id']}?grep=0250$")
    console.press("250", "link")
    expect(console.page.locator(".marked")).to_contain_text("0250")
    expect(console.page.locator(".marked")).to_be_in_viewport(ratio=0.99)


def test_a_reader_keeps_the_place_and_the_stream_when_the_job_ends(console, fleet, tmp_path):
    job = fleet.job(gated(tmp_path, "seq 500 >&2", "echo out; seq 501 30000 >&2"))
    console.visit(f"runs/{job['id']}")
    output = console.page.get_by_role("region", name="Output")
    expect(output).to_contain_text("\n500\n")
    output.evaluate("pane => pane.scrollTop = 300")
    expect(console.page.get_by_role("button", name="Follow")).to_be_visible()
    (tmp_path / "1").touch()
    console.shows("succeeded", ".heading")
    expect(console.page.get_by_role("button", name="Go to the end")).to_be_visible()
    expect(output).to_have_text(re.compile(r"^1\n.*\n500\n$", re.DOTALL))
    expect(output).to_have_js_property("scrollTop", 300)
    console.shows("stderr", "[aria-current]")
    console.press("Go to the end")
    expect(output).to_contain_text("\n30000\n")


def test_coloured_text_is_readable_on_any_ground(console, fleet):
    codes = {"light": "38;5;231;48;5;17", "plain": "48;5;232", "pale": "48;5;230", "dark": "38;2;0;0;60"}
    job = fleet.finish(fleet.job("; ".join(rf"printf '\033[{code}m{word}\033[0m\n'" for word, code in codes.items())))
    console.visit(f"runs/{job['id']}")
    output = console.page.get_by_role("region", name="Output")
    expect(output.get_by_text("light")).to_have_css("color", "rgb(255, 255, 255)")
    expect(output.get_by_text("light")).to_have_css("background-color", "rgb(0, 0, 95)")

    def brightness(word):
        colour = output.get_by_text(word).evaluate("text => getComputedStyle(text).color")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    assert brightness("plain") > 200 and brightness("pale") < 120 and brightness("dark") > 120


def test_a_run_shows_what_it_asked_for_and_used_and_its_download_resumes(console, fleet, client, seams):
    options = {"workspace": "site", "cwd": ".", "labels": {"on": "one"}, "timeout": "90m", "env": {"KEY": "hush"}}
    job = fleet.finish(fleet.job("seq 100000", cpus=0.5, memory="64M", **options))
    console.visit(f"runs/{job['id']}")
    for name, text in {
        "Folder": "The workspace site, in .",
        "Labels": "on=one",
        "Timeout": "1h 30m",
        "Variables": "KEY",
        "Processors": re.compile(r"^\d+\.\d\ds of time used, 0.5 asked for$"),
        "Memory": re.compile(r"iB used, 64.0 MiB asked for$"),
    }.items():
        expect(console.fact(name)).to_have_text(text)
    assert "hush" not in fleet.http.get(f"/runs/{job['id']}/options").text
    shown = seams("show", job["id"]).stdout
    for line in ("workspace +site", "labels +on=one", "timeout +1h30m", "cpus asked +0.5", "memory asked +64M"):
        assert re.search(f"^{line}$", shown, re.MULTILINE), shown

    url = fleet.url + console.page.get_by_role("link", name="Download").get_attribute("href")
    whole = console.page.request.get(url)
    assert (whole.headers["accept-ranges"], int(whole.headers["content-length"])) == ("bytes", job["stdout"]["bytes"])
    rest = console.page.request.get(url, headers={"Range": "bytes=500000-", "If-Range": whole.headers["etag"]})
    assert (rest.status, rest.body()) == (206, whole.body()[500_000:])
    assert console.page.request.get(url, headers={"Range": "bytes=9-", "If-Range": '"other"'}).body() == whole.body()

    again = seams.id("retry", "--command", "echo $KEY $X", job["id"])
    latest = client.rerun(again, env={"X": "too"}, timeout=timedelta(minutes=1)).wait(60)
    assert client.wait(again, 60).stdout.preview == "hush\n"
    assert (latest.stdout.preview, client.options(latest.id).options["timeout"]) == ("hush too\n", 60)


def test_a_workflow_that_is_selected_with_its_retry_and_their_failed_item_runs_that_once(console, fleet, tmp_path):
    step = {"run": f"echo $ITEM >> {tmp_path}/ran; test $ITEM = 1", "for_each": [1, 2], "tags": ["both"]}
    flow = fleet.finish(fleet.post("/workflows", name="both", tags=["both"], steps={"each": step}))
    flow = fleet.finish(fleet.post(f"/runs/{flow['id']}/retry"))
    console.visit("runs?tag=both&state=failed")
    listed(console, *["each (2)", "both"] * 2)
    console.field("Select all on this page").check()
    console.press("Retry")
    console.press("Retry 1 run")
    console.shows("Retried 1 run.")
    expect(console.page.locator(".selection")).to_have_count(0)
    [again, *_] = fleet.get("/runs", name="both")["items"]
    assert fleet.finish(again)["retry_of"] == flow["id"]
    assert sorted((tmp_path / "ran").read_text().split()) == ["1", "2", "2", "2"]


def test_going_back_returns_to_the_row_that_was_opened_and_a_link_begins_at_the_top(console, fleet):
    tags = ["long-list", "x" * 60, "y" * 60]
    waiting = [fleet.job("true", name=f"row {number:02}", tags=tags, labels={"on": "none"}) for number in range(24)]
    console.visit("runs?tag=long-list")
    row = console.page.get_by_role("link", name="row 01")
    assert row.evaluate("name => name.scrollWidth <= name.clientWidth"), "the tags leave no room for the name"
    row.click()
    console.shows("row 01", "h1")
    console.page.go_back()
    expect(row).to_be_focused()
    expect(row).to_be_in_viewport()
    console.page.keyboard.press("j")
    console.page.keyboard.press("Enter")
    console.shows("row 00", "h1")
    console.visit("runs?tag=long-list")
    expect(console.page.get_by_role("link", name="row 23")).to_be_in_viewport()
    for run in waiting:
        fleet.post(f"/runs/{run['id']}/cancel")


def test_a_click_on_the_text_of_a_match_opens_it(console, fleet):
    console.visit(f"runs/{fleet.finish(fleet.job('echo before; echo needle; echo after'))['id']}?grep=needle")
    console.page.locator(".lines").get_by_text("needle").click()
    console.shows(re.compile("before.*needle.*after", re.S), ".lines")


def test_a_form_that_would_be_refused_is_not_offered(browser, fleet):
    reader = {"Authorization": f"Bearer {fleet.post('/tokens', name='reader', scopes=['read'])['token']}"}
    with Console(browser, fleet) as console:
        console.page.goto(fleet.url + fleet.call("POST", "/sign-in-links", headers=reader)["path"])
        console.shows("reader", "aside")
        for page, scope in {"job-form": "submit", "tokens": "admin", "schedule-form": "submit"}.items():
            console.visit(page)
            console.shows(re.compile(f"needs the scope {scope}.*reader has only read", re.S))
            expect(console.page.locator("main :is(button, a, input)")).to_have_count(0)
