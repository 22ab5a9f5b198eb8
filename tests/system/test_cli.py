"""The command line and the Python client, against one local service."""

import json
import os
import signal
import subprocess
from contextlib import closing
from itertools import islice

import pytest
from support.command_line import ForkedCommandLine
from support.model import ScriptedModel, call
from support.waiting import until

from seams import AsyncClient, Client, errors
from seams.client.transport import finish


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def seams(tmp_path_factory, model):
    with ForkedCommandLine(tmp_path_factory.mktemp("cli")) as command_line:
        command_line("config", "set", "model=scripted", f"model-url={model.url}", "sandbox=full-access")
        (command_line.home / "seams.yml").write_text("- {id: careful, plugin: agent, config: {approve: [bash]}}\n")
        command_line.up()
        yield command_line


@pytest.fixture
def client(seams, monkeypatch):
    monkeypatch.setenv("SEAMS_HOME", str(seams.home))
    monkeypatch.chdir(seams.folder)
    with Client() as made:
        yield made


def test_run_passes_on_both_streams_byte_for_byte_and_the_exit_code(seams):
    done = seams("run", "--", r"printf 'a\377\0b'; seq 100000; printf oops >&2; exit 7", code=7, text=False)
    assert done.stdout == b"a\xff\0b" + b"".join(b"%d\n" % number for number in range(1, 100001))
    assert done.stderr == b"oops"


def test_run_is_as_in_the_callers_shell(seams):
    line, env = 'echo "$PWD ${MINE-unset} ${SEAMS_MINE-unset}"', {"MINE": "1", "SEAMS_MINE": "2"}
    assert seams("run", line, env=env).stdout == f"{seams.folder} 1 unset\n"
    assert seams("run", "--clean-env", "--cwd", "..", line, env=env).stdout == f"{seams.folder.parent} unset unset\n"
    assert seams("run", "printf", "%s|", "-d", "$HOME", "a b").stdout == "-d|$HOME|a b|"


def test_run_exits_as_timeout_and_a_shell_would(seams):
    assert "timed out" in seams("run", "--timeout", "100ms", "--", "sleep 30", code=124).stderr
    assert seams("run", "--", "kill -9 $$", code=137).stderr == ""


def test_run_shows_every_attempt(seams):
    assert seams("run", "--retries", "1", "echo try; [ -e tried ] || { touch tried; exit 1; }").stdout == "try\ntry\n"


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--timeout", "soon"], "not a duration"), (["--cwd", "nowhere"], "no folder"), (["--after", "run_0"], "run_0")],
)
def test_bad_input_is_one_message(seams, flags, words):
    [message] = seams("run", *flags, "--", "true", code=125).stderr.splitlines()
    assert words in message


def test_ctrl_c_detaches_and_the_run_can_be_followed_and_cancelled(seams, client):
    with seams.start("run", "--name", "patient", "--", "echo begun; sleep 60") as run:
        assert run.stdout.readline() == "begun\n"
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130
        [job] = client.runs(name="patient").items
        assert f"seams logs -f {job.id}" in run.stderr.read() and job.state == "running"
    with seams.start("logs", "-f", job.id[:12]) as logs:
        assert logs.stdout.readline() == "begun\n"
        seams("cancel", job.id)
        assert logs.wait() == 0
    assert "cancelled" in seams("wait", job.id, code=125).stderr


def test_a_closed_pipe_ends_the_job_quietly(seams, client):
    with seams.start("run", "--name", "chatty", "--", "while :; do echo y; sleep 0.02; done") as run:
        assert run.stdout.readline() == "y\n"
        run.stdout.close()
        assert (run.wait(), run.stderr.read()) == (141, "")
    assert client.wait(client.runs(name="chatty").items[0].id).state == "cancelled"


def test_a_run_that_no_worker_can_take_says_why(seams, client):
    with seams.start("run", "--label", "gpu=a100", "--name", "picky", "--", "true") as run:
        until(lambda: "gpu" in run.stderr.readline())
        [job] = client.runs(name="picky").items
        assert "gpu" in seams("why", job.id).stdout
        client.cancel(job.id)
        assert run.wait() == 125


def test_a_run_is_listed_shown_read_in_parts_and_retried(seams, client):
    arguments = ["run", "-d", "--tag", "big", "--key", "clé 1", "--", "seq 100000 # \x1b[2J\n"]
    run_id = seams.id(*arguments)
    assert seams.id(*arguments) == run_id
    locator = client.wait(run_id).stdout.locator
    heading, row = seams("ls", "--tag", "big").stdout.splitlines()
    assert heading.startswith("ID") and row.startswith(run_id) and row.endswith(r"\x1b[2J")
    assert seams.json("ls", "--tag", "big")["items"] == [seams.json("show", run_id)]
    assert locator in seams("show", run_id).stdout
    assert seams("spill", locator, "--lines", "50000:50001").stdout == "50000\n50001\n"
    assert seams("spill", locator, "--bytes", "2:6").stdout == "2\n3\n"
    assert "77777" in seams("spill", locator, "--grep", "^7{5}$").stdout
    assert client.wait(seams.id("retry", run_id)).retry_of == run_id


@pytest.mark.parametrize(
    ("words", "other"),
    [
        (["run", "-d", "--env", "A=1", "true"], "A=2"),
        (["ask", "-d", "--env", "A=1", "--label", "far=away", "--cwd", ".", "Hello"], "A=2"),
        (["schedule", "add", "--at", "tomorrow 9:00", "true"], "tomorrow 9:01"),
        (["workflow", "start", "-d", "--input", "a=1", "--upload", "sent", "keyed.yml"], "a=2"),
    ],
    ids=["run", "ask", "schedule", "workflow"],
)
def test_a_key_is_for_what_was_typed_whatever_the_shell(seams, client, tmp_path, words, other):
    for folder in (seams.folder, tmp_path):
        (folder / "keyed.yml").write_text("inputs: {a: 0}\nsteps: {only: {run: 'true'}}")
        (folder / "sent").write_text("same")
    os.utime(tmp_path / "sent", (0, 0))
    at = next(n for n, word in enumerate(words) if word.startswith("--"))
    keyed = [*words[:at], "--key", words[0], *words[at:]]
    elsewhere = {"cwd": tmp_path, "env": {"PATH": f"{os.environ['PATH']}:/more", "TZ": "Asia/Tokyo"}}
    made = seams.id(*keyed)
    assert seams(*keyed, **elsewhere).stdout == made + "\n"
    if "--upload" in words:
        (tmp_path / "sent").write_text("else")
        assert "another request" in seams(*keyed, **elsewhere, code=None).stderr
    keyed[at + 3] = other
    assert "another request" in seams(*keyed, code=None).stderr
    (client.delete_schedule if words[0] == "schedule" else client.cancel)(made)


def test_every_filter_of_a_listing_narrows_it(seams, client):
    (seams.folder / "two.yml").write_text("steps: {a: {run: echo sought}, b: {run: 'false'}}")
    flow = seams.id("workflow", "start", "-d", "two.yml")
    client.wait(flow)

    def listed(*flags):
        return [run["name"] for run in seams.json("ls", "--parent", flow, *flags)["items"]]

    assert [listed("--state", "failed"), listed("--search", "sought"), listed("--reason", "exit")] == [
        ["b"],
        ["a"],
        ["b"],
    ]
    assert [sorted(listed("--kind", "job")), listed("--kind", "turn"), listed("--name", "a")] == [["a", "b"], [], ["a"]]
    cursor = seams.json("ls", "--parent", flow, "-n", "1")["cursor"]
    assert listed("--cursor", cursor) == listed()[1:]


ANY_RUN = "--sandbox read-only --no-network --start-timeout 1m --webhook http://127.0.0.1:9/ --webhook-on failed"
ANY_RUN += " --webhook-format slack"


@pytest.mark.parametrize(
    ("kind", "flags", "expected"),
    [
        (
            "job",
            "--shell pwsh --provider far --retry-on lost true",
            {"shell": "pwsh", "provider": "far", "retry_on": ["lost"]},
        ),
        ("turn", "--check true --output-schema {} --ask Hi", {"check": "true", "output_schema": {}}),
    ],
)
def test_the_rarer_flags_reach_the_service(seams, client, kind, flags, expected):
    timing = "--every 1d --until 2090-01-01 --count 3 --overlap queue --catch-up none"
    made = seams.id("schedule", "add", *f"{timing} {ANY_RUN} {flags}".split())
    shown = seams.json("schedule", "edit", made, "--clear", "until")
    client.delete_schedule(made)
    assert (shown["until"], shown["count"], shown["overlap"], shown["catch_up"]) == (None, 3, "queue", "none")
    expected = expected | {"sandbox": "read-only", "network": False, "start_timeout": 60}
    assert {name: shown[kind].get(name) for name in expected} == expected
    assert (shown[kind]["webhook"]["on"], shown[kind]["webhook"]["format"]) == (["failed"], "slack")


def test_a_stored_secret_reaches_a_job_and_is_masked(seams):
    seams("secret", "set", "DEPLOY", input="hunter2-hunter2\n")
    printed = seams("run", "--secret", "DEPLOY", "--", 'echo "${#DEPLOY} $DEPLOY"').stdout
    assert printed.startswith("15 ") and "hunter2" not in printed


def test_a_schedule_through_its_life(seams, client):
    added = seams(
        "schedule", "add", "--name", "collect_garbage", "--cron", "30 2 * * *", "--tz", "Asia/Tokyo", "--", "pwd"
    )
    assert "02:30:00 JST" in added.stderr and added.stdout == client.get_schedule("collect_garbage").id + "\n"
    assert client.wait(seams.id("schedule", "trigger", "collect_garbage")).stdout.preview == f"{seams.folder}\n"
    assert "04:00:00 JST" in seams("schedule", "edit", "collect_garbage", "--cron", "0 4 * * *").stdout
    assert "is paused" in seams("schedule", "pause", "collect_garbage").stdout
    assert "paused" in seams("schedule", "ls").stdout
    assert "runs next" in seams("schedule", "resume", "collect_garbage").stdout
    past = seams.json("schedule", "backfill", "collect_garbage", "--start", "2020-01-01", "--end", "2020-01-03")
    assert len(past["items"]) == 2
    assert past["items"][0]["id"] in seams("schedule", "show", "collect_garbage").stdout
    seams("schedule", "rm", "collect_garbage")
    assert not client.schedules().items


def test_a_time_without_an_offset_is_in_the_callers_zone(seams):
    printed = seams("schedule", "preview", "--at", "2090-07-01 09:00", "--json", env={"TZ": "Asia/Tokyo"}).stdout
    assert json.loads(printed)["next"] in (["2090-07-01T00:00:00Z"], ["2090-07-01T09:00:00+09:00"])


def test_a_limit_is_set_listed_and_removed(seams, client):
    seams("limit", "set", "repo:a/*", "--concurrency", "2")
    assert "0 of 2" in seams("limit", "ls").stdout
    seams("limit", "rm", "repo:a/*")
    assert not client.limits().items


def test_ask_prints_only_the_answer_and_the_session_goes_on(seams, client, model):
    model.script("where am I", call("bash", command="pwd"), lambda request: request.last, "Still there.")
    first = seams("ask", "where", "am", "I", env={"SEAMS_MODEL": "another"})
    assert str(seams.folder) in first.stdout and "bash" not in first.stdout
    assert "bash: pwd" in first.stderr and "the service uses scripted" in first.stderr
    session_id = until(lambda: client.search("where").items)[0].session_id
    assert seams("ask", "--session", session_id, "-", input="and now?").stdout == "Still there.\n"

    assert "user> and now?" in seams("session", "show", session_id).stdout
    events = [json.loads(line) for line in seams("session", "export", session_id).stdout.splitlines()]
    assert [event["seq"] for event in events] == list(range(1, client.session(session_id).seq + 1))
    copy = seams.id("session", "fork", session_id)
    assert copy in seams("session", "ls").stdout
    seams("session", "rm", copy)
    seams("session", "rebuild")
    found = seams("session", "search", "still").stdout
    assert session_id in found and copy not in found


def test_an_unknown_agent_is_refused_with_those_there_are(seams):
    assert "careful, default" in seams("ask", "--agent", "carful", "hello", code=125).stderr


def test_an_approval_is_asked_for_in_place_at_a_terminal(seams, model):
    model.script("in place", call("bash", command="touch allowed"), "It is made.")
    with seams.at_a_terminal("ask", "--agent", "careful", "in place") as terminal:
        terminal.expect("Allow it?")
        assert "touch allowed" in terminal.screen and not (seams.folder / "allowed").exists()
        terminal.type("y")
        assert terminal.process.wait() == 0
        terminal.expect("Go on with")
    assert terminal.screen.count("It is made.") == 1 and (seams.folder / "allowed").exists()


def test_an_approval_is_denied_by_its_runs_id(seams, client, model):
    model.script("from afar", call("bash", command="touch denied"), lambda request: request.last)
    run_id = seams.id("ask", "-d", "--agent", "careful", "from afar")
    until(lambda: client.approvals(run_id=run_id).items)
    assert "touch denied" in seams("approvals").stdout
    seams("deny", run_id, "--reason", "not today", env={"SEAMS_TOKEN": client.create_token("ada", ["approve"]).token})
    assert "not today" in client.wait(run_id).answer and not (seams.folder / "denied").exists()
    assert "denied by" in seams("logs", run_id).stdout


def test_a_turn_that_has_no_session_yet_has_no_log(seams, client):
    flow = client.workflow({"steps": {"nap": {"sleep": "1h"}, "think": {"ask": "Hello", "after": ["nap"]}}})
    assert "has not begun" in seams("logs", client.steps(flow.id).items[1].run_id).stderr
    flow.cancel()


def test_attach_is_a_live_chat(seams, client, model):
    model.script("chat", "Hello there.", call("bash", command="echo $((6 * 7))"), lambda request: request.last)
    turn = client.ask("chat", agent="careful").wait()
    with seams.start("session", "attach", turn.session_id, stdin=subprocess.PIPE, bufsize=1) as chat:
        until(lambda: "Hello there." in chat.stdout.readline())
        chat.stdin.write("work it out\n")
        until(lambda: "Type /allow" in chat.stdout.readline())
        chat.stdin.write("/allow\n")
        chat.stdin.close()
        assert "\n42" in chat.stdout.read()
        assert chat.wait() == 0


def test_status_doctor_and_config_show(seams, model):
    assert seams.service()["url"] in seams("status").stdout
    assert "bash-local" in seams("workers").stdout
    assert "careful" in seams("config", "show").stdout
    model.script("", "No tool for me.")
    report = seams("doctor", code=None).stdout.splitlines()
    assert {"service", "ledger", "spill"} <= {line.split()[1] for line in report if line.startswith("ok")}


def test_a_log_of_megabytes_comes_whole_through_short_pages_and_in_a_stream(client, model):
    model.script("At length", "." * 2_200_000, "." * 2_200_000)
    session = client.ask("At length").wait().session_id
    client.ask("Again", session_id=session).wait()
    every = list(range(1, client.session(session).seq + 1))
    first = finish(client.connection.call("GET", f"/sessions/{session}/events"))
    assert first["cursor"] and len(json.dumps(first)) < 4 << 20
    assert [len(run.answer) for run in client.runs(session_id=session).items] == [2_200_000] * 2
    assert [event.seq for event in client.events(session)] == every
    with closing(client.watch(session)) as stream:
        assert [event.seq for event in islice(stream, len(every))] == every


def test_a_wrong_token_is_refused(seams):
    assert "token" in seams("ls", env={"SEAMS_URL": seams.service()["url"], "SEAMS_TOKEN": "wrong"}, code=1).stderr


def test_the_python_client_works_in_the_callers_folder(seams, client):
    job = client.run("pwd; until [ -e release ]; do sleep 0.02; done", timeout="1m")
    assert next(job.follow()) == f"{seams.folder}\n".encode()
    with pytest.raises(TimeoutError):
        job.wait(0.01)
    (seams.folder / "release").touch()
    assert job.wait().stdout.preview.encode() == job.output()
    with pytest.raises(errors.NotFound):
        client.get("run_0")


def test_a_key_gives_the_same_run_from_another_shell(client, monkeypatch):
    first = client.run("true", key="once")
    monkeypatch.setenv("ANOTHER_SHELL", "yes")
    assert client.run("true", key="once").id == first.id


@pytest.mark.anyio
async def test_the_async_client_does_the_same(client):
    async with AsyncClient() as awaited:
        job = await awaited.run(["echo", "hi"])
        assert b"".join([chunk async for chunk in job.follow()]) == b"hi\n"
        assert (await job.wait()).exit_code == 0
