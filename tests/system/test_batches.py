"""Many jobs in one request: over HTTP, from Python and from a file."""

import json
from pathlib import Path

import httpx
import pytest
from support.command_line import ForkedCommandLine

from seams import Client
from seams.errors import InvalidInput, NotFound
from seams.records.batches import JobBatch


@pytest.fixture(scope="module")
def seams(tmp_path_factory):
    with ForkedCommandLine(tmp_path_factory.mktemp("batches")) as seams:
        seams.up()
        yield seams


@pytest.fixture
def client(seams, monkeypatch):
    monkeypatch.setenv("SEAMS_HOME", seams.environ["SEAMS_HOME"])
    monkeypatch.chdir(seams.folder)
    with Client() as client:
        yield client


def test_each_job_has_the_shared_options_under_its_own_and_a_key_makes_them_once(client):
    jobs = ["echo $A$B", ["echo", "$A"], {"command": "echo $A$B", "env": {"B": "own"}, "name": "third"}]
    made = client.run_many(jobs, env={"A": "a", "B": "b"}, name="shared", key="three")
    assert [job.result() for job in made] == ["ab\n", "$A\n", "aown\n"]
    assert [job.run.name for job in made] == ["shared", "shared", "third"]
    again = client.run_many(iter(jobs), env={"A": "a", "B": "b"}, name="shared", key="three")
    assert [(job.id, job.run.state) for job in again] == [(job.id, "succeeded") for job in made]
    with pytest.raises(InvalidInput, match="another request"):
        client.run_many(jobs[:2], key="three")
    assert client.run_many([]) == []


@pytest.mark.parametrize(
    ("last", "error", "words"),
    [
        ({"command": ""}, InvalidInput, "jobs, item 3, command: it is empty"),
        ({"command": "true", "limits": ["absent"]}, InvalidInput, "jobs, item 3: .*absent"),
        ({"command": "true", "after": ["run_absent"]}, NotFound, "jobs, item 3: .*run_absent"),
    ],
)
def test_one_bad_job_refuses_all(client, last, error, words):
    with pytest.raises(error, match=words):
        client.run_many(["true", "true", last], tags=["refused"])
    assert client.runs(tag="refused").items == []


def test_a_full_batch_keeps_its_order_and_fits_with_a_large_environment(client, monkeypatch):
    monkeypatch.setenv("LARGE", "x" * 10_000)
    gate = client.run("true", labels={"nobody": "has"})
    made = client.run_many((f"echo {number}" for number in range(1000)), tags=["full"], after=[gate.id])
    assert [run.id for run in client.runs(tag="full", limit=None).items] == [job.id for job in reversed(made)]
    with pytest.raises(InvalidInput, match="at most 1,000 jobs"):
        client.run_many(["true"] * 1001)


def test_a_file_gives_items_to_a_command(seams):
    (seams.folder / "rows.csv").write_bytes(b"\xef\xbb\xbfExits\r\nword;code\r\n$(id);0\r\ntwo;3\r\nthree;4\r\n")
    done = seams("run", "--each", "rows.csv", "--", 'echo "$ITEM_WORD"; exit $ITEM_CODE', code=3)
    assert done.stdout == "$(id)\ntwo\nthree\n"
    assert "Job 2 ('two'): " in done.stderr and "2 of 3 jobs did not succeed" in done.stderr


@pytest.mark.parametrize(
    ("name", "text", "command", "words"),
    [
        ("a.txt", "a", ["echo", "out/$ITEM"], "No shell fills in"),
        ("a.txt", "a", ["echo", "{}"], "Braces"),
        ("a.txt", "a", ["echo {{ item }}"], "Braces"),
        ("a.txt", "a", ["a.txt", "--", "echo $ITEM"], "takes one file"),
        ("a.txt", "a", ["echo $ITEM_old"], r"$ITEM_old would be empty"),
        ("a.csv", "Name,Id\na,1", ["echo $ITEM_NAEM"], "only $ITEM, $ITEM_ID, $ITEM_NAME."),
        ("a.csv", "Name,Id\na,1", [], "'echo $ITEM_NAME'"),
        ("a.yml", "- echo a", [], "no YAML"),
        ("a.sh", "echo a \\\n  b", [], "a.sh:1: "),
        ("a.sh", "# tidy\ncd build\necho *", [], "a.sh:2: 'cd build' is part of a script"),
    ],
)
def test_a_file_or_a_command_that_cannot_be_meant_starts_nothing(seams, client, name, text, command, words):
    (seams.folder / name).write_text(text)
    assert words in seams("run", "--tag", "unmeant", "--each", name, "--", *command, code=125).stderr
    assert client.runs(tag="unmeant").items == []


def test_a_command_may_read_its_item_in_other_ways(seams):
    (seams.folder / "one.txt").write_text("a")
    done = seams("run", "--each", "one.txt", "--", "sh", "-c", 'ITEM_X=x; echo "$ITEM$ITEM_X${ITEM_Y:-y}"')
    assert (done.stdout, done.stderr) == ("axy\n", "")
    assert "single quotes" in seams("run", "--each", "one.txt", "--", "echo ").stderr


def test_a_wrong_shape_is_named(client):
    with pytest.raises(InvalidInput, match="give a list"):
        client.run_many(Path("jobs.txt"))
    with pytest.raises(InvalidInput, match="item 1, command"):
        client.run_many([["echo", 1]])
    for body, words in (([], 'under "jobs"'), ({"jobs": ["true"]}, "item 1: a job is an object")):
        with pytest.raises(InvalidInput, match=words):
            JobBatch.parse(body)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("jobs.txt", '\ufeff# two jobs\r\n[ "a" ] && echo one\r\n\r\n{ echo two; }\r\n'),
        ("jobs", "\n".join(json.dumps({"command": ["echo", word]}) for word in ("one", "two"))),
        ("jobs.csv", "command,timeout\necho one,1m\necho two,\n"),
        ("jobs", 'Command,Start timeout,Tags\necho one,1m,"a, b"\necho two,,a\n'),
        ("jobs", '["echo one", "echo two"]'),
    ],
)
def test_a_file_gives_the_commands_themselves(seams, name, text):
    (seams.folder / name).write_text(text, newline="")
    assert seams("run", "--each", name).stdout == "one\ntwo\n"


def test_the_short_way_for_a_job_and_its_result_answers_as_the_ordinary_one(seams):
    headers = {"Authorization": f"Bearer {(seams.home / 'token').read_text().strip()}", "Idempotency-Key": "short"}
    with httpx.Client(base_url=f"{seams.service()['url']}/api/v1", headers=headers, trust_env=False) as http:
        job = {"command": "echo é", "tags": ["a"], "timeout": "1m"}
        ended = http.get(f"/runs/{http.post('/jobs', json=job).json()['id']}?wait=60")
        assert ended.json()["stdout"]["preview"] == "é\n"
        # A part of the id, and a parameter, are each too unusual for the short way.
        assert ended.content == http.get(f"/runs/{ended.json()['id'][:-1]}").content
        short, ordinary = http.post("/jobs", json=job), http.post("/jobs?unknown=1", json=job)
        assert (short.status_code, ordinary.status_code, short.content) == (201, 201, ended.content)
        for path in ("/jobs", "/jobs?unknown=1"):
            assert http.post(path, json={"command": "false"}).json()["detail"].startswith("The idempotency key")
