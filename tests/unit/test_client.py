"""The client against a server that fails on cue. Against the real service it is tested in tests/system."""

import inspect
import json
import os
import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, urlsplit

import pytest

from seams import AsyncClient, Client, errors
from seams.client import AsyncHandle, Handle, local
from seams.records.files import Upload
from seams.runtime.home import Home

RUN = {"id": "run_a", "kind": "job", "state": "succeeded", "attempt": 1, "created_at": "2030-01-01T00:00:00Z"}


def answer(body, status=200, *, cut=False, headers=""):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return (
        f"HTTP/1.1 {status} X\r\n{headers}Connection: close\r\nContent-Length: {len(body) + cut}\r\n\r\n".encode()
        + body
    )


def event(seq, type):
    data = json.dumps({"seq": seq, "type": type, "time": RUN["created_at"], "data": {}})
    return f": alive\r\n\r\nid: {seq}\r\nevent: {type}\r\ndata: {data}\r\n\r\n".encode()


@pytest.fixture
def server():
    """Gives its `answers` in order, and keeps the `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.query = {name: value for name, [value] in parse_qs(urlsplit(self.path).query).items()}
            made.requests.append(self)
            self.wfile.write(made.answers.pop(0))

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.url, made.answers, made.requests = f"http://127.0.0.1:{made.server_port}", [], []
        Thread(target=made.serve_forever, args=[0.005]).start()
        yield made
        made.shutdown()


@pytest.fixture
def client(server):
    with Client(server.url, "token") as made:
        yield made


@pytest.mark.parametrize("twins", [(Client, AsyncClient), (Handle, AsyncHandle)])
def test_both_clients_have_the_same_methods(twins):
    blocking, awaited = (
        {name: inspect.signature(method) for name, method in inspect.getmembers(twin, callable) if name[0] != "_"}
        for twin in twins
    )
    for name in blocking.keys() & awaited.keys() & {"call"}:  # each gives a typed handle of its own
        blocking[name] = blocking[name].replace(return_annotation=awaited[name].return_annotation)
    assert blocking == awaited


def test_a_submit_is_repeated_under_one_key_until_it_is_answered(server, client):
    server.answers += [b"", answer({"detail": "The ledger is away."}, 503), answer(RUN, cut=True), answer(RUN)]
    assert client.run("true").id == "run_a"
    server.answers += [answer(RUN)]
    client.run("true")
    *tries, another = [request.headers["Idempotency-Key"] for request in server.requests]
    assert len(tries) == 4 and len(set(tries)) == 1 and another not in tries


def test_a_decision_is_repeated_under_one_key_so_that_it_reaches_no_later_approval(server, client):
    approval = {"id": "apr_a", "run_id": "run_a", "prompt": "?", "state": "allowed", "created_at": RUN["created_at"]}
    server.answers += [b"", answer(approval)]
    assert client.approve("run_a").id == "apr_a"
    first, second = (request.headers["Idempotency-Key"] for request in server.requests)
    assert first and first == second


@pytest.mark.parametrize("paths", [["a", "a"], ["a/b/c", "a.txt", "a"]])
def test_an_uploads_entries_make_one_tree(paths):
    Upload.parse({"files": [{"path": path} for path in ["a/b", "a/b.txt", "a/bc/d", "a.txt"]]})
    with pytest.raises(errors.InvalidInput, match="listed twice, or lies under"):
        Upload.parse({"files": [{"path": path} for path in paths]})


def test_it_gives_up_with_the_services_words(server):
    server.answers += [answer({"detail": "The ledger is away."}, 503)] * 20
    with Client(server.url, "token", patience=0.1) as client, pytest.raises(errors.Unavailable, match="ledger is away"):
        client.status()


@pytest.mark.parametrize(
    "kind", [errors.Unauthorized, errors.Forbidden, errors.NotFound, errors.Conflict, errors.InvalidInput]
)
def test_a_problem_document_becomes_its_error(server, client, kind):
    server.answers += [answer({"title": "No", "detail": "The cause."}, kind.status)]
    with pytest.raises(kind, match="The cause"):
        client.get("run_a")


@pytest.mark.parametrize("status", [200, 302, 404])
def test_another_kind_of_server_is_named_as_such(server, client, status):
    server.answers += [answer(b"<html>", status)]
    with pytest.raises(errors.SeamsError, match="Check SEAMS_URL"):
        client.status()


def test_output_resumes_by_offset_and_goes_on_to_the_next_attempt(server, client):
    first = "Seams-Attempt: 1\r\n"
    server.answers += [answer(b"ab", cut=True, headers=first), b"", answer(b"cd", headers=first)]
    server.answers += [answer(RUN | {"attempt": 2}), answer(b"ef"), answer(RUN | {"attempt": 2})]
    assert b"".join(client.follow("run_a")) == b"abcdef"
    asked = [(each.query.get("attempt"), each.query["offset"]) for each in server.requests if "output" in each.path]
    assert asked == [(None, "0"), ("1", "2"), ("1", "2"), ("2", "0")]


def test_a_spill_that_breaks_off_repeats_no_byte(server, client):
    server.answers += [answer(b"abc", cut=True), answer(b"abcdef")]
    assert b"".join(client.spill("spill://x", bytes="10:16")) == b"abcdef"
    assert server.requests[0].headers["Range"] == "bytes=10-15"


@pytest.mark.anyio
async def test_events_resume_after_the_last_whole_one(server):
    server.answers += [answer(event(1, "turn-started") + event(2, "user-message")[:-9], cut=True)]
    server.answers += [answer(event(2, "user-message")), answer(RUN), answer(event(3, "turn-ended"))]
    async with AsyncClient(server.url, "token") as client:
        assert [item.seq async for item in client.watch("ses_a", run_id="run_a")] == [1, 2, 3]
    assert [each.headers["Last-Event-ID"] for each in server.requests if "events" in each.path] == ["0", "1", "2"]


def test_a_proxy_variable_does_not_capture_loopback(server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        server.answers += [answer(RUN)]
        assert Client(server.url, "token").get("run_a").id == "run_a"


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda client: client.run("true", timout="1s"), "timout: unknown field"),
        (lambda client: client.run("true", timeout="soon"), "not a duration"),
        (lambda client: client.run("true", cwd="/no/such/folder"), "no folder"),
        (lambda client: client.schedule(every="1h"), "Give a command"),
        (lambda client: client.schedule(run="true"), "exactly one of in, at"),
        (lambda client: client.spill("http://x/y"), "not a locator"),
        (lambda client: client.spill("spill://x", bytes="5:5"), "not a range"),
        (lambda client: Client("localhost:7326"), "SEAMS_URL"),
    ],
)
def test_a_mistake_is_refused_before_a_service_is_started(mistake, words):
    with pytest.raises(errors.InvalidInput, match=words):
        mistake(Client())
    assert not local.supervised(Home.find())


def test_only_a_run_meant_for_this_machine_is_tied_to_the_callers_folder(tmp_path):
    home, inherit = Home(tmp_path), {"A": "shell", "B": "shell", "BYTES": "\udcff"}
    here = {"cwd": os.getcwd(), "volume": home.volume()}
    assert local.localise({"env": {"B": "own"}}, home, inherit) == here | {"env": {"A": "shell", "B": "own"}}
    assert local.localise({"workspace": "w", "cwd": "src"}, home, {}) == {"workspace": "w", "cwd": "src"}
    assert local.localise({"labels": {"a": "b"}}, home, inherit) == {"labels": {"a": "b"}}
    assert local.localise({"provider": "p", "cwd": "."}, home, inherit) == here | {"provider": "p"}


def test_the_run_command_loads_no_heavy_library():
    program = "import sys, seams.cli.main, seams.cli.jobs; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "httpx", "rich", "celery", "sqlalchemy"} & set(loaded)
