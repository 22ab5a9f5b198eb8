"""Input that could be dropped or misread without a word, typed at the real command line."""

import subprocess

import httpx
import pytest
from support.command_line import ForkedCommandLine

from seams.client.connection import _fingerprint

GIT = "git -c user.name=T -c user.email=t@localhost"


@pytest.fixture(scope="module")
def seams(tmp_path_factory):
    with ForkedCommandLine(tmp_path_factory.mktemp("misread")) as seams:
        seams.up()
        yield seams


@pytest.fixture(scope="module")
def http(seams):
    headers = {"Authorization": f"Bearer {(seams.home / 'token').read_text().strip()}"}
    with httpx.Client(base_url=f"{seams.service()['url']}/api/v1", headers=headers, trust_env=False) as http:
        yield http


def test_a_script_that_goes_on_after_a_failure_is_warned_of_and_strict_stops_it(seams):
    file, steps = seams.folder / "lines.yml", "steps:\n  build:\n    run: |\n      false | cat\n      echo after\n"
    file.write_text(steps)
    for command in ("start", "start --dry-run", "apply", "apply --dry-run"):
        assert (
            "warning: lines.yml:3: steps.build.run: it goes on"
            in seams("workflow", *command.split(), "lines.yml").stderr
        )
    for command in ("start", "start --dry-run"):
        assert "warning: steps.build.run" in seams("workflow", *command.split(), "lines").stderr
    file.write_text("defaults: {strict: true}\n" + steps)
    assert "warning" not in seams("workflow", "start", "lines.yml", code=1).stderr
    assert seams("run", "--strict", "--", "echo before\nfalse\necho after", code=1).stdout == "before\n"


def test_applying_a_file_without_its_schedule_says_that_it_goes(seams):
    (file := seams.folder / "timed.yml").write_text("schedule: {every: 1d}\nsteps: {a: {run: 'true'}}")
    seams("workflow", "apply", file)
    file.write_text("steps: {a: {run: 'true'}}")
    assert "is removed by this change" in seams("workflow", "apply", "--dry-run", file).stderr
    assert "is removed by this change" in seams("workflow", "apply", file).stderr


def test_the_logs_of_a_fan_out_are_whole_and_under_their_items(seams):
    (seams.folder / "each.yml").write_text("steps: {each: {run: 'seq $ITEM', for_each: [1, 9000]}}")
    seams("wait", id := seams.id("workflow", "start", "-d", "each.yml"))
    lines = [line.partition(" (")[0] for line in seams("logs", id).stdout.splitlines()]
    assert lines == ["== each: 1", "1", "== each: 9000", *map(str, range(1, 9001))]
    assert "nothing to do" in seams("retry", id, code=1).stderr


def test_every_list_names_a_parameter_that_it_ignores(http):
    document = http.get(http.base_url.join("/openapi.json")).json()
    lists = [path for path, each in document["paths"].items() if "{" not in path and "Page_" in str(each.get("get"))]
    assert len(lists) >= 9
    for path in lists:
        answer = http.get(http.base_url.join(path), params={"stat": "failed", "q": "word"}).raise_for_status().json()
        assert "'stat' is unknown" in answer["warnings"][0], path
    assert http.get("/runs?stat=failed").json()["warnings"][0].endswith("Did you mean 'state'?")
    assert len(http.get("/runs?tag=a&tag=b&name=").json()["warnings"]) == 2
    assert http.get("/runs?state=failed&state=queued").json()["warnings"] == []


def test_what_is_piped_into_a_job_is_not_dropped_in_silence(seams):
    with (
        subprocess.Popen(["echo", "data"], stdout=subprocess.PIPE) as echo,
        seams.start("run", "--", "cat", stdin=echo.stdout) as job,
    ):
        assert "standard input was not passed on" in job.stderr.read()
        assert echo.stdout.read() == b"data\n", "a loop around the command still needs it"
    assert "standard input" in seams("run", "-d", "--", "cat", input="data").stderr
    assert seams("run", "--", "cat").stderr == ""


def test_a_key_knows_its_request_in_another_spelling(seams, http):
    ids = {seams.id("run", "-d", "--key", "k", "--timeout", each, "--", "true") for each in ("60", "1m", "60s")}
    assert len(ids) == 1
    assert "another request" in seams("run", "-d", "--key", "k", "--timeout", "2m", "--", "true", code=125).stderr

    def post(key, timeout, **headers):
        body = {"command": "true", "timeout": timeout}
        return (
            http.post("/jobs", json=body, headers={"Idempotency-Key": key, **headers}).raise_for_status().json()["id"]
        )

    assert post("raw", 60) == post("raw", "1m")
    released = post(
        "old", 60, **{"Idempotency-Fingerprint": _fingerprint([{"timeout": "1m", "command": "true"}, False])}
    )
    assert seams.id("run", "-d", "--key", "old", "--timeout", "1m", "--", "true") == released


def test_a_glob_past_its_limit_starts_no_job(seams):
    assert "256 alternatives" in seams("run", "--save", "{a,b}" * 9, "--", "touch ran", code=125).stderr
    assert not (seams.folder / "ran").exists()


@pytest.mark.parametrize(
    ("script", "env", "code", "told"),
    [
        (f"{GIT} commit --amend --allow-empty", [], 1, "GIT_EDITOR=true"),
        (f"{GIT} commit --amend --allow-empty", ["-e", "GIT_EDITOR=true"], 0, ""),
        (f"{GIT} commit --amend --allow-empty", ["-e", "EDITOR=vi"], 1, "A job has no editor"),
        (f"GIT_SEQUENCE_EDITOR=: {GIT} rebase -qi --root && git log && git branch", [], 0, ""),
        (f"{GIT} -c core.editor=true commit --amend --allow-empty", [], 1, "core.editor"),
        ("yes | head -n 1", ["--strict"], 141, "set +o pipefail"),
        ("set +o pipefail; yes | head -n 1", ["--strict"], 0, ""),
        ("true\r\n", [], 127, "Windows line endings"),
        ("read -r answer </dev/tty", [], 1, "no terminal"),
        ("yes | head -n 1 >/dev/stderr; sleep 600 & echo done >/dev/stdout", [], 0, ""),
    ],
)
def test_a_script_from_a_terminal_works_or_is_told_why_not(seams, tmp_path, script, env, code, told):
    made = f"git init -q . && {GIT} commit -q --allow-empty -m first"
    assert told in seams("run", *env, "--", f"{made} && {script}", cwd=tmp_path, code=code).stderr
