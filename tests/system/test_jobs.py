"""Jobs, through the API, on two workers with separate homes."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.service import on_both_ledgers, service
from support.waiting import until

SECRET = "hunter2-hunter2"


@on_both_ledgers
def fleet(request, tmp_path_factory):
    with service(request, tmp_path_factory.mktemp("jobs")) as fleet:
        fleet.worker("one", "--job-slots", 4, SEAMS_SECRET_DEPLOY=SECRET, AWS_SECRET_ACCESS_KEY="cloud")
        fleet.worker("two", "--job-slots", 4)
        yield fleet


def run(fleet, command, **options):
    return fleet.finish(fleet.job(command, **options))


def spill(fleet, output, headers=None, **query):
    return fleet.http.get(f"/spills/{output['locator'].removeprefix('spill://')}", params=query, headers=headers)


def gate(path):
    return f"until [ -e {path} ]; do sleep 0.02; done"


def test_exit_codes_and_signals_are_results(fleet):
    ended = [run(fleet, command) for command in ("true", "exit 1", "kill -9 $$", ["no-such-program"])]
    assert [(each["state"], each["reason"], each["exit_code"], each["signal"]) for each in ended] == [
        ("succeeded", None, 0, None),
        ("failed", "exit", 1, None),
        ("failed", "exit", None, 9),
        ("failed", "exit", 127, None),
    ]
    assert ended[0]["stdout"] == {"preview": "", "bytes": 0, "locator": None}
    assert ended[0]["provider"] == "bash-local"


def test_an_argv_is_not_interpreted(fleet):
    assert run(fleet, ["echo", "$HOME; *"])["stdout"]["preview"] == "$HOME; *\n"


def test_bytes_are_stored_exactly_and_previews_are_text(fleet):
    job = run(fleet, r"printf 'a\377b\0c\n\342\202'; sleep 0.2; printf '\254'; printf oops >&2")
    assert fleet.output(job) == b"a\xffb\0c\n\xe2\x82\xac"
    assert job["stdout"]["preview"] == "a\ufffdb\0c\n€"
    assert fleet.output(job, stream="stderr", offset=2) == b"ps"


def test_a_background_child_does_not_hold_up_the_result(fleet):
    job = run(fleet, "(while :; do echo x; sleep 0.1; done) & echo done")
    assert job["exit_code"] == 0
    assert "done" in job["stdout"]["preview"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_commands_that_want_input_end_at_once(fleet):
    commit = "git init -q . && touch a && git add a && git -c user.name=A -c user.email=a@example.com commit"
    assert [run(fleet, command)["exit_code"] for command in ("cat", "read x", commit)] == [0, 1, 1]


def test_a_flood_keeps_memory_flat_and_its_end_in_the_preview(fleet):
    processes = [psutil.Process(role.pid) for role in fleet.roles]
    before, peak = [each.memory_info().rss for each in processes], 0
    job = fleet.job("yes | head -c 200000000; echo END")
    with fleet.http.stream("GET", f"/runs/{job['id']}/output", params={"follow": True}) as response:
        size = 0
        for piece in response.iter_bytes(4 << 20):
            size += len(piece)
            peak = max(peak, *(each.memory_info().rss - was for each, was in zip(processes, before, strict=True)))
    stdout = fleet.finish(job)["stdout"]
    assert size == stdout["bytes"] == 200_000_004
    assert stdout["preview"].endswith("y\nEND\n")
    assert len(stdout["preview"].encode()) <= 16 * 1024
    assert peak < 100 << 20


def test_a_spill_is_read_by_bytes_lines_and_pattern(fleet):
    stdout, whole = run(fleet, "seq 1 2000000")["stdout"], subprocess.check_output(["seq", "1", "2000000"])
    assert spill(fleet, stdout).content == whole
    assert spill(fleet, stdout, lines="1500000:1500002").content == b"1500000\n1500001\n1500002\n"
    assert spill(fleet, stdout, lines="2000000:").content == b"2000000\n"
    assert spill(fleet, stdout, grep="^123456[12]$").text == "1234561:1234561\n1234562:1234562\n"
    assert spill(fleet, stdout, grep="^123456.$", lines="1234568:1300000").text == "1234568:1234568\n1234569:1234569\n"
    part = spill(fleet, stdout, {"Range": "bytes=8388600-8388620"})
    assert (part.status_code, part.content) == (206, whole[8388600:8388621])
    assert spill(fleet, stdout, {"Range": "bytes=-3"}).content == b"00\n"
    assert spill(fleet, stdout, {"Range": "bytes=99999999-"}).status_code == 416
    assert "not a range" in spill(fleet, stdout, lines="9:3").json()["detail"]
    assert "not a regular expression" in spill(fleet, stdout, grep="(").json()["detail"]


def test_output_can_be_followed_while_the_job_runs(fleet, tmp_path):
    job = fleet.job(f"echo first; {gate(tmp_path / 'go')}; echo second")
    with fleet.http.stream("GET", f"/runs/{job['id']}/output", params={"follow": True}) as response:
        lines = response.iter_lines()
        assert next(lines) == "first"
        assert fleet.show(job)["stdout"]["preview"] == "first\n"
        (tmp_path / "go").touch()
        assert list(lines) == ["second"]


def test_timeout_and_cancel_leave_no_descendant_and_keep_the_output(fleet):
    command = "trap '' TERM; sleep 60 & echo $!; sleep 60"
    timed, cancelled = fleet.job(command, timeout=1), fleet.job(command)
    until(lambda: fleet.output(cancelled))
    assert fleet.post(f"/runs/{cancelled['id']}/cancel")["cancelled_by"] == "admin"
    ended = [fleet.finish(timed), fleet.finish(cancelled)]
    assert [(each["state"], each["reason"]) for each in ended] == [("failed", "timeout"), ("cancelled", None)]
    assert not any(psutil.pid_exists(int(each["stdout"]["preview"])) for each in ended)


def test_a_retry_keeps_the_id_and_each_attempts_output(fleet):
    job = run(fleet, 'echo "try $SEAMS_ATTEMPT"; [ "$SEAMS_ATTEMPT" = 2 ]', retries=3)
    assert (job["state"], job["attempt"], job["stdout"]["preview"]) == ("succeeded", 2, "try 2\n")
    assert fleet.output(job, attempt=1) == b"try 1\n"
    [first] = fleet.get(f"/runs/{job['id']}/attempts")["items"]
    assert (first["attempt"], first["reason"], first["exit_code"]) == (1, "exit", 1)
    assert run(fleet, "exit 3", retries=2, retry_on=["timeout"])["attempt"] == 1


def test_a_run_waits_for_those_before_it_and_a_retry_by_hand_is_a_new_run(fleet, tmp_path):
    first = fleet.job(f"{gate(tmp_path / 'go')}; test -e {tmp_path}/fixed")
    second = fleet.job("echo after", after=[first["id"][:12]])
    assert (second["state"], second["reason"]) == ("waiting", "dependency")
    assert fleet.http.post(f"/runs/{second['id']}/retry").status_code == 409
    (tmp_path / "go").touch()
    assert fleet.finish(second)["reason"] == "dependency"
    (tmp_path / "fixed").touch()
    fleet.post(f"/runs/{first['id']}/retry")
    again = fleet.finish(fleet.post(f"/runs/{second['id']}/retry"))
    assert (again["state"], again["retry_of"]) == ("succeeded", second["id"])


def test_jobs_spread_over_both_workers(fleet, tmp_path):
    jobs = [fleet.job(gate(tmp_path / "go")) for _ in range(8)]
    assert sorted(fleet.reach(job, "running")["worker"] for job in jobs) == ["one"] * 4 + ["two"] * 4
    assert [worker["jobs"] for worker in fleet.get("/workers")["items"]] == [4, 4]
    queued = fleet.job("true")
    assert "free slot on one, two" in fleet.get(f"/runs/{queued['id']}/why")["summary"]
    assert fleet.post(f"/runs/{queued['id']}/cancel")["state"] == "cancelled"
    (tmp_path / "go").touch()
    assert {fleet.finish(job)["state"] for job in jobs} == {"succeeded"}


def test_a_workspace_keeps_its_files_and_its_jobs_on_one_volume(fleet):
    with ThreadPoolExecutor(6) as pool:
        ended = list(pool.map(lambda n: run(fleet, f"mkdir -p sub; touch sub/{n}", workspace="shared"), range(6)))
    assert len({job["worker"] for job in ended}) == 1
    assert run(fleet, "ls | wc -l", workspace="shared", cwd="sub")["stdout"]["preview"].strip() == "6"


def test_a_scratch_folder_is_removed_and_a_missing_folder_is_named(fleet):
    folder = run(fleet, "mkdir -p a/b; chmod 500 a; pwd")["stdout"]["preview"].strip()
    until(lambda: not os.path.exists(folder))
    missing = run(fleet, "true", cwd="/no/such/folder")
    assert (missing["reason"], "/no/such/folder" in missing["error"]) == ("error", True)


def test_a_secret_routes_its_job_and_is_masked_across_writes(fleet):
    job = run(
        fleet, 'printf "<%s" "${DEPLOY:0:5}"; sleep 0.2; echo "${DEPLOY:5}>"; env', secrets=["DEPLOY"], env={"A": "zq9"}
    )
    text = fleet.output(job).decode()
    assert (job["worker"], text.splitlines()[0]) == ("one", "<***>")
    assert "A=zq9\n" in text
    assert not any(word in text for word in (SECRET, "cloud", "LEDGER", "test-token"))
    assert "zq9" not in str(fleet.show(fleet.job("true", env={"A": "zq9"})))


def test_a_job_that_needs_a_label_says_why_it_waits_and_starts_when_a_worker_joins(fleet):
    job, hurried = fleet.job("echo here", labels={"gpu": "a100"}), fleet.job("true", shell="fish", start_timeout=0.3)
    fleet.reach(job, "waiting", "no-worker")
    why = fleet.get(f"/runs/{job['id']}/why")
    assert [each["worker"] for each in why["workers"]] == ["one", "two"]
    assert why["workers"][0]["reasons"] == ["bash-local: it lacks the label gpu=a100"]
    assert job["id"] in [each["id"] for each in fleet.everything("/runs", state="waiting")]
    assert job["id"] not in [each["id"] for each in fleet.everything("/runs", state="queued")]
    assert fleet.finish(hurried)["reason"] == "timeout"
    gpu = fleet.worker("gpu", "--label", "gpu=a100", "--job-slots", 1)
    assert fleet.finish(job)["worker"] == "gpu"
    gpu.stop()
    fleet.roles.remove(gpu)


def test_an_idempotency_key_makes_one_run(fleet):
    def post(body):
        return fleet.http.post("/jobs", json=body, headers={"Idempotency-Key": "deploy-1"})

    with ThreadPoolExecutor(4) as pool:
        assert len({each.json()["id"] for each in pool.map(post, [{"command": "true", "name": "once"}] * 4)}) == 1
    assert len(fleet.everything("/runs", name="once")) == 1
    refused = post({"command": "false"})
    assert (refused.status_code, "deploy-1" in refused.json()["detail"]) == (422, True)


def test_runs_are_paged_newest_first_and_found_by_tag_text_and_prefix(fleet):
    ids = [fleet.job(f"echo 100%_{n}", tags=["paged"])["id"] for n in range(5)]
    seen, query = [], {}
    while query is not None:
        page = fleet.get("/runs", tag="paged", limit=2, **query)
        seen += [each["id"] for each in page["items"]]
        query = {"cursor": page["cursor"]} if page["cursor"] else None
    assert seen == ids[::-1]
    assert [each["id"] for each in fleet.everything("/runs", q="100%_3")] == [ids[3]]
    assert fleet.get(f"/runs/{ids[0][4:12].upper()}")["id"] == ids[0]


def test_every_route_but_health_needs_the_token(fleet):
    for path, status in [("/api/v1/runs", 401), ("/openapi.json", 401), ("/healthz", 200), ("/readyz", 200)]:
        assert fleet.http.get(fleet.url + path, headers={"Authorization": "Bearer wrong"}).status_code == status
    assert "/api/v1/jobs" in fleet.http.get(f"{fleet.url}/openapi.json").json()["paths"]


BAD_REQUESTS = [
    ("POST", "/jobs", {"command": "true", "timeuot": 1}, 422, "timeuot: unknown field"),
    ("POST", "/jobs", {}, 422, "command"),
    ("POST", "/jobs", {"command": " "}, 422, "empty"),
    ("POST", "/jobs", {"command": 7}, 422, "command"),
    ("POST", "/jobs", {"command": "a\0b"}, 422, "NUL"),
    ("POST", "/jobs", {"command": "x" * 200_000}, 422, "KiB"),
    ("POST", "/jobs", {"command": "true", "timeout": "soon"}, 422, "not a duration"),
    ("POST", "/jobs", {"command": "true", "workspace": "../up"}, 422, "workspace"),
    ("POST", "/jobs", {"command": "true", "cwd": "../up"}, 422, "cannot leave"),
    ("POST", "/jobs", {"command": "true", "after": ["run_000"]}, 404, "no run"),
    ("POST", "/jobs", {"command": "true", "limits": ["nope"]}, 422, "no limit"),
    ("POST", "/jobs", b'{"command": "\\ud800"}', 422, "not usable JSON"),
    ("POST", "/jobs", b"[" * 100_000, 422, "not usable JSON"),
    ("POST", "/jobs", b" " * (9 << 20), 413, "8 MiB"),
    ("POST", "/turns", {"text": "x" * 1_000_001}, 422, "text"),
    ("POST", "/turns", {"text": "x", "output_schema": {"type": "nothing"}}, 422, "not a JSON Schema"),
    ("POST", "/turns", {"text": "x", "attach": ["run_000"]}, 404, "no run"),
    ("POST", "/schedules", {"cron": "61 * * * *", "job": {"command": "true"}}, 422, "cron"),
    ("POST", "/schedules", {"in": 5, "tz": "Mars/Base", "job": {"command": "true"}}, 422, "not a time zone"),
    ("GET", "/spills/nonsense", None, 422, "not a locator"),
    ("GET", f"/spills/{'a' * 32}", None, 404, "no spill"),
    ("GET", "/runs/%00", None, 404, "no run"),
    ("GET", "/runs?state=sleepy", None, 422, "state: Input should be 'waiting'"),
    ("GET", "/runs?cursor=x", None, 422, "cursor"),
    ("GET", "/runs?tag=%00", None, 422, "NUL"),
    ("GET", "/nothing", None, 404, "/openapi.json"),
]


def test_bad_input_gets_a_problem_that_names_the_cause_and_makes_nothing(fleet):
    before = [len(fleet.everything(path)) for path in ("/runs", "/sessions", "/schedules")]
    for method, path, body, status, words in BAD_REQUESTS:
        response = fleet.http.request(method, path, **{"content" if isinstance(body, bytes) else "json": body})
        assert response.headers["content-type"] == "application/problem+json"
        assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text
    assert [len(fleet.everything(path)) for path in ("/runs", "/sessions", "/schedules")] == before


def test_a_worker_with_another_spill_store_refuses_to_start(fleet, tmp_path):
    stray = fleet.worker("stray", wait=False, SEAMS_SPILL_URL=str(tmp_path))
    stray.process.join(30)
    assert stray.process.exitcode
    assert "SEAMS_SPILL_URL" in stray.log.read_text()
    fleet.roles.remove(stray)
