"""The console's main paths as a team would have them: in Firefox, behind nginx with TLS, on PostgreSQL and S3."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from support.certificates import Authority
from support.firefox import Firefox
from support.fleet import TOKEN
from support.model import Reply, ScriptedModel, call
from support.nginx import Nginx
from support.service import service
from support.waiting import until


@pytest.fixture(scope="module")
def launched():
    """It takes seconds to start, and does that beside the servers."""
    firefox = Firefox()
    with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        yield thread.submit(stack.enter_context, firefox)


@pytest.fixture(scope="module", params=["postgres"])
def fleet(request, tmp_path_factory, launched, s3):
    folder, store = tmp_path_factory.mktemp("fleet"), s3.environ | {"SEAMS_SPILL_URL": s3.url}
    with ScriptedModel() as model, service(request, folder, model=model, **store) as fleet:
        fleet.worker(wait=False)
        yield fleet


@pytest.fixture(scope="module")
def proxy(fleet, tmp_path_factory):
    with Nginx(Authority(tmp_path_factory.mktemp("authority")).issue(), fleet.url) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def signed_in(launched, fleet, proxy):
    firefox = launched.result()
    firefox.open(proxy.url + fleet.post("/sign-in-links")["path"])
    firefox.shows("Overview", "h1")
    return firefox


@pytest.fixture
def firefox(signed_in):
    yield signed_in
    assert signed_in.complaints() == []


def test_a_job_is_started_followed_searched_downloaded_and_cancelled(firefox, fleet, tmp_path):
    firefox.visit("job-form")
    firefox.fill("Command", f"echo first; until [ -e {tmp_path}/go ]; do sleep .05; done; seq 300000; sleep 99")
    firefox.press("Start")
    firefox.shows("first", ".terminal")
    (tmp_path / "go").touch()
    firefox.shows("\n300000", ".terminal")
    firefox.press("Cancel")
    firefox.press("Really cancel?")
    firefox.shows("It was cancelled by admin.")
    firefox.press("Download")
    whole = fleet.output(fleet.get("/runs")["items"][0])
    until(lambda: [file for file in firefox.downloads.glob("*.log") if file.read_bytes() == whole])
    firefox.fill("Find lines by pattern", "^123456$")
    firefox.press("123457")
    firefox.shows("123458", ".lines")


def test_an_answer_streams_through_the_proxy(firefox, fleet):
    streaming = threading.Event()
    fleet.model.script("Count", Reply(["Let me count.", call("bash", command="seq 3")], hang=streaming), "**Three.**")
    firefox.visit(f"sessions/{fleet.post('/sessions')['id']}")
    firefox.fill("Message", "Count")
    firefox.press("Send")
    firefox.shows("Let me count.", ".draft")
    streaming.set()
    firefox.shows("Three.", ".markdown strong")


def test_a_workflow_gets_its_inputs_as_typed_and_is_approved(firefox, fleet):
    steps = {
        "make": {"run": "echo $INPUT_ID > id.txt", "save": ["id.txt"]},
        "gate": {"approve": "Go?", "after": ["make"]},
    }
    fleet.call("PUT", "/workflows/ship", json={"inputs": {"id": 1}, "steps": steps})
    firefox.visit("workflows/ship")
    firefox.fill("id", "12345678901234567891")
    firefox.press("Start")
    firefox.shows("12345678901234567891", ".facts")
    firefox.press("Approve")
    firefox.shows("succeeded", ".heading")
    firefox.press("id.txt")
    firefox.shows("12345678901234567891", ".terminal")


def test_a_schedule_is_previewed_made_and_run(firefox):
    firefox.visit("schedule-form")
    firefox.fill("Cron line", "30 2 * * *")
    firefox.shows("2:30:00", ".next-times")
    firefox.fill("Command", "echo no disk >&2; exit 3")
    firefox.press("Create")
    firefox.press("Run now")
    firefox.shows("The last run failed (exit 3): no disk")


def test_each_list_is_drawn_and_a_token_signs_in_again(firefox):
    for page in (
        "Runs",
        "Workflows",
        "Sessions",
        "Schedules",
        "Workers",
        "Approvals",
        "Workspaces",
        "Limits",
        "Tokens",
    ):
        firefox.visit(page.lower())
        firefox.shows(page, "h1")
        until(lambda: firefox.run("return !document.querySelector('.loading')"))
        assert not firefox.text("[role=alert]")
    firefox.press("Sign out")
    firefox.fill("Token", TOKEN)
    firefox.press("Sign in")
    firefox.shows("Tokens", "h1")
