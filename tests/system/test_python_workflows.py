"""Python workflows and tasks, on a real worker."""

import os
import signal
import subprocess
import sys
import zipfile
from datetime import date
from itertools import count
from textwrap import dedent

import psutil
import pytest
from support.model import ScriptedModel, call
from support.service import on_both_ledgers, service
from support.waiting import until

from seams.errors import Conflict, InvalidInput, RunFailed
from seams.functions import modules

HEAD = """import os, sys, time
from datetime import date
from pathlib import Path
from seams import Flow, task, workflow
"""
NUMBERS = count()
postgres_only = pytest.mark.parametrize("fleet", ["postgres"], indirect=True)


@on_both_ledgers
def fleet(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("functions")
    (folder / "wheels").mkdir()
    uv = {"UV_FIND_LINKS": str(folder / "wheels"), "UV_OFFLINE": "1", "UV_NO_CACHE": "1", "UV_NO_CONFIG": "1"}
    with ScriptedModel() as model, service(request, folder, model=model, **uv) as fleet:
        fleet.one = fleet.worker("one", "--job-slots", 4, "--workflow-slots", 2, SEAMS_SECRET_KEY="hush-hush-hush")
        yield fleet


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Saves a file of functions, whose `mark` leaves a line that Seams never reads."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    mark = f"def mark(word):\n    with open({str(tmp_path / 'marks')!r}, 'a') as file: print(word, file=file)\n"

    def write(text, top=""):
        (file := tmp_path / f"flow{next(NUMBERS)}.py").write_text(top + HEAD + mark + dedent(text))
        return file

    write.marks = lambda: (tmp_path / "marks").read_text().split() if (tmp_path / "marks").exists() else []
    return write


def function(file, name):
    return modules.load(file.parent, file.stem, name)


def suspended(fleet, run, reason):
    return fleet.reach({"id": run.id}, "waiting", reason)


def test_a_workflow_waits_without_a_process_and_goes_on_with_its_own_code(fleet, client, write, tmp_path):
    (tmp_path / "helper_of_flows.py").write_text("def double(n): return 2 * n")
    file = write("""
        @task
        async def twice(n: int, day: date) -> tuple[int, date]:
            from helper_of_flows import double
            mark("task")
            return double(n), day

        @workflow(secrets=["KEY"])
        def main(flow: Flow, n: int, day: date) -> dict:
            print("before", os.environ["KEY"], [name for name in os.environ if "TOKEN" in name or "URL" in name])
            try:
                doubled, same = flow.call(twice, n, day).result()
                flow.step(mark, "step"), flow.step(date.today).year
                for word in {"a", "b", "c", "d", "e"}:
                    flow.step(str, word)
                early = [flow.receive("early"), flow.receive("early")]
                print("waiting")
                flow.sleep(1.5)
                approved = flow.approve("Go?")
            finally:
                mark("finally")
            print("after")
            said = flow.run("echo $0 é").result()
            return {"n": doubled, "year": same.year, "early": early, "approved": approved, "said": said}
    """)
    with pytest.raises(InvalidInput, match="main: n: Input should be a valid integer"):
        client.workflow(f"{file}:main", {"n": "many", "day": "2030-01-02"})
    run = client.workflow(f"{file}:main", {"n": "21", "day": date(2030, 1, 2)})
    file.unlink(), (tmp_path / "helper_of_flows.py").unlink()
    assert (run.run.kind, run.run.function) == ("workflow", f"{file.name}:main")
    assert client.signal(run.id, "early", {"ok": True}).id == run.id
    fleet.http.post(f"/runs/{run.id}/signals/early", content="2").raise_for_status()
    assert suspended(fleet, run, "approval")["waits_at"] == f"{file.name}:25, for approve('Go?')"
    assert f"{file.name}:25" in run.why().summary
    assert run.id in [each.id for each in client.runs(state="waiting").items]
    assert run.id not in [each.id for each in client.runs(state="running").items]
    client.deny(run.id)
    expected = {"n": 42, "year": 2030, "early": [{"ok": True}, 2], "approved": False, "said": "bash é\n"}
    assert run.result(60) == run.run.output == expected
    assert write.marks() == ["task", "step", "finally"]
    printed = run.output().decode().splitlines()
    assert printed[1:] == ["waiting", "after"] and "hush" not in printed[0] and printed[0].endswith(" []")
    with pytest.raises(Conflict, match="has ended"):
        client.signal(run.id, "early")


def test_a_replay_that_differs_fails_and_corrected_code_keeps_what_matches(fleet, client, write):
    text = """
        @workflow
        def main(flow: Flow) -> list:
            first = flow.call(mark, "first")
            first.result()
            %s
            flow.receive("go")
            return [first.id, flow.step(mark, "last")]
    """
    file = write(text % 'flow.run(f"echo {time.time()}")')
    run = client.workflow(f"{file}:main")
    suspended(fleet, run, "signal")
    client.signal(run.id, "go")
    with pytest.raises(RunFailed, match=r"At flow\d+.py:12 it called run\('echo .*recorded call is run\('echo .*py:12"):
        run.result(60)
    again = client.retry(run.id, code=write(text % "flow.call(mark, 'new').wait()"))
    kept, _ = again.result(60)
    assert client.get(kept).parent_id == run.id
    assert write.marks() == ["first", "new", "last"]


@postgres_only
def test_a_lost_process_or_worker_repeats_nothing_that_had_finished(fleet, client, write, tmp_path):
    run = client.workflow(
        function(
            write(f"""
                def slow() -> int:
                    mark("slow")
                    print("working")
                    while not Path({str(tmp_path / "go")!r}).exists(): time.sleep(0.02)
                    return 7

                def stall():
                    Path({str(tmp_path / "pid")!r}).write_text(str(os.getpid()))
                    while not Path({str(tmp_path / "go")!r}).exists(): time.sleep(0.02)

                @workflow
                def main(flow: Flow) -> int:
                    flow.step(mark, "step")
                    print("once")
                    working = flow.call(slow)
                    flow.step(stall)
                    return working.result()
            """),
            "main",
        )
    )
    pid = tmp_path / "pid"
    first = int(until(lambda: "slow" in write.marks() and run.output() and pid.exists() and pid.read_text()))
    os.kill(first, signal.SIGKILL)
    second = int(until(lambda: pid.read_text() != str(first) and pid.read_text()))
    fleet.one.kill()
    until(lambda: not psutil.pid_exists(second))
    (tmp_path / "go").touch()
    fleet.await_worker(fleet.one.start())
    assert run.result(60) == 7
    assert (write.marks(), run.output()) == (["step", "slow"], b"once\n")
    [adopted] = client.runs(parent_id=run.id).items
    assert (adopted.kind, adopted.attempt, adopted.stdout.preview) == ("job", 1, "working\n")


@postgres_only
def test_a_restarted_worker_clears_away_the_folder_of_a_workflow_that_has_gone_on_elsewhere(fleet):
    fleet.one.kill()
    (left := fleet.one.home / "workers/one/functions/runs/run_elsewhere.epoch-1").mkdir(parents=True)
    fleet.await_worker(fleet.one.start())
    until(lambda: not left.exists())


@postgres_only
def test_races_timeouts_and_the_end_of_a_workflow(fleet, client, write):
    file = write("""
        @workflow
        def child(flow: Flow, n: int) -> int:
            return n + len({flow.run("true", key="same", clean_env=True).id for _ in range(2)})

        @workflow(limits=["alone"])
        def main(flow: Flow) -> list:
            seen, slow, dropped = [], flow.run("sleep 100"), flow.run("sleep 100")
            for wait in (lambda: flow.receive("late", 0.05), lambda: flow.first([slow], 0.05), lambda: slow.wait(0)):
                try: wait()
                except TimeoutError: seen.append("timeout")
            dropped.cancel()
            quick = flow.workflow(child, {"n": 1}, limits=["alone"])
            seen += [flow.first([slow, quick]).result(), dropped.wait().state, flow.approve("Anyone?", timeout=0.05)]
            return [*seen, flow.receive("late"), slow.id]

        @workflow(timeout=0.3)
        def endless(flow: Flow) -> None:
            flow.sleep("1d")
    """)
    client.set_limit("alone", concurrency=1)
    run, endless = client.workflow(f"{file}:main"), client.workflow(f"{file}:endless")
    until(lambda: ":21," in (run.refresh().waits_at or "") or run.run.state.final)
    client.signal(run.id, "late", "now")
    *seen, slow = run.result(60)
    assert seen == ["timeout"] * 3 + [2, "cancelled", False, "now"]
    assert client.wait(slow, 30).state == "cancelled"
    assert endless.wait(30).reason == "timeout"


@postgres_only
def test_a_task_has_all_that_a_job_has(fleet, client, write, tmp_path):
    file = write("""
        @task(retries=1, secrets=["KEY"])
        def failing() -> None:
            raise ValueError(os.environ["KEY"] + os.environ["SEAMS_ATTEMPT"])

        def stubborn(path: str) -> None:
            import subprocess
            Path(path).write_text(f"{os.getpid()} {subprocess.Popen(['setsid', 'sleep', '100']).pid}")
            time.sleep(100)

        def dying() -> None:
            os.kill(os.getpid(), 9)

        def lacking() -> None:
            import not_installed

        def echo(text: str) -> str:
            return text

        @workflow
        def large(flow: Flow, text: str) -> str:
            text = flow.step(echo, flow.call(echo, text).result())
            printed = flow.run("seq 100000").result()
            flow.sleep(1.2)
            return text + printed[-7:]

        @task(secrets=["KEY"])
        def wordy() -> None:
            raise ValueError("x" * 1980 + os.environ["KEY"] + "y" * 50)
    """)
    assert client.call(function(file, "wordy")).wait(60).error.endswith("x***yyyyy")
    failing, dying, lacking = (client.call(function(file, name)) for name in ("failing", "dying", "lacking"))
    large = client.workflow(function(file, "large"), {"text": "é" * 100_000})
    stubborn = client.call(function(file, "stubborn"), str(pids := tmp_path / "pids"))
    started = until(lambda: pids.exists() and pids.read_text()).split()
    assert stubborn.cancel() and stubborn.wait(30).state == "cancelled"
    until(lambda: not any(psutil.pid_exists(int(pid)) for pid in started))
    with pytest.raises(RunFailed, match=rf'(?s)ValueError: \S+2\nTraceback.*File "{file.name}", line 10') as raised:
        failing.result(60)
    assert "hush" not in raised.value.run.model_dump_json() and raised.value.run.attempt == 2
    assert dying.wait(30).signal == 9
    assert "'not_installed'. This import is missing on the worker" in lacking.wait(30).error
    assert large.result(60) == "é" * 100_000 + "100000\n" and large.run.output_locator


@postgres_only
def test_a_sandbox_holds_a_workflow_and_its_calls(fleet, client, write):
    if any(each["unavailable"] for each in fleet.get("/workers")["items"][0]["providers"] if each["sandbox_mode"]):
        pytest.skip("bubblewrap does not work here")
    file = write("""
        def sees(path: str) -> bool:
            return os.path.exists(path)

        @workflow(sandbox="read-only")
        def main(flow: Flow, path: str) -> list:
            return [sees(path), flow.call(task(sees, sandbox="full-access"), path).result()]
    """)
    assert (private := fleet.one.home / "workers" / "one" / "id").exists()
    assert client.workflow(f"{file}:main", {"path": str(private)}).result(60) == [False, False]


@postgres_only
def test_a_script_block_is_built_once(fleet, client, write, tmp_path, monkeypatch):
    with zipfile.ZipFile(fleet.folder / "wheels" / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "ANSWER = 42")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    for name, value in fleet.environ.items():  # the client lacks it too, and builds its own
        if name.startswith("UV_"):
            monkeypatch.setenv(name, value)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    text = """
        from seams import Client

        def answer() -> int:
            return tiny.ANSWER

        @workflow
        def main(flow: Flow, more: int) -> int:
            return flow.call(answer).result() + more
    """
    file = write(text, '# /// script\n# requires-python = ">=3.11"\n# dependencies = ["tiny"]\n# ///\nimport tiny\n')
    assert client.workflow(f"{file}:main", {"more": "1"}).result(60) == 43
    assert len(list(fleet.one.home.glob("workers/one/functions/environments/*/built"))) == 1
    absent = write(text, '# /// script\n# dependencies = ["not-there"]\n# ///\n')
    assert "could not be installed" in client.workflow(f"{absent}:main", {"more": 1}).wait(60).error


@postgres_only
def test_a_kept_workflow_checks_its_inputs_and_follows_its_schedule(fleet, client, write):
    file = write("""
        @workflow(name="kept", schedule={"cron": "0 0 1 1 *"})
        def main(flow: Flow, n: int = 1) -> int:
            "Adds one."
            return n + 1
    """)
    kept = client.apply_workflow(f"{file}:main")
    assert (kept.change, kept.inputs, kept.description) == ("created", {"n": 1}, "Adds one.")
    assert client.apply_workflow(f"{file}:main").change == "unchanged"
    with pytest.raises(InvalidInput, match=r"inputs.n: .*integer"):
        client.workflow("kept", {"n": "many"})
    assert [client.workflow("kept", {"n": "3"}).result(60), client.trigger("kept").result(60)] == [4, 2]


@postgres_only
def test_the_release_of_the_readme(fleet, client, write, tmp_path):
    repo, git = tmp_path / "repo", ["git", "-c", "user.name=A", "-c", "user.email=a@example.com"]
    repo.mkdir()
    (repo / "Makefile").write_text("")
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        subprocess.run([*git, *words], cwd=repo, check=True)
    fleet.model.script("Fix core", call("bash", command="echo mended > core"), "Fixed.")
    file = write("""
        @task(retries=2, timeout="5m")
        def changed(repo: str) -> list[str]:
            return ["built", "core"]

        @workflow
        def release(flow: Flow, repo: str) -> dict:
            packages = flow.call(changed, repo).result()
            work = flow.run("sleep 0.2; touch built", repo=repo)
            tests = {name: flow.run(["test", "-f", name], start_from=work.id) for name in packages}
            for name, test in tests.items():
                if test.wait().state != "succeeded":
                    work = flow.ask(f"Fix {name}", start_from=work.id, attach=[test.id], check=f"test -f {name}")
            if not flow.approve("Ship it?", show=[work.id]):
                return {"shipped": False}
            shipped = flow.run("cat core Makefile built", start_from=work.id, secrets=["KEY"]).result()
            plain = flow.run("echo carried > file")
            carried = flow.run("cat file", start_from=plain).result()
            return {"shipped": shipped + carried, "canary": flow.receive("canary", timeout="1d")}
    """)
    run = client.workflow(f"{file}:release", {"repo": str(repo)})
    [approval] = until(lambda: client.approvals(run_id=run.id).items or (run.refresh().state.final and run.result()))
    [shown] = client.approval(approval.id).show
    assert shown.output == "Fixed." and "+mended" in shown.diff
    client.approve(run.id), client.signal(run.id, "canary", {"ok": True})
    assert run.result(60) == {"shipped": "mended\ncarried\n", "canary": {"ok": True}}
    assert run.run.usage.tokens


@postgres_only
def test_forks_keep_their_own_output_and_outlive_their_server(fleet, client, write, tmp_path):
    file = write("""
        def say(n: int) -> int:
            print(n)
            return os.getppid()

        def hold(path: str) -> str:
            mark("held")
            while not Path(path).exists(): time.sleep(0.02)
            return "done"
    """)
    held = client.call(function(file, "hold"), str(tmp_path / "go"))
    said = [client.call(function(file, "say"), n) for n in range(30)]
    assert [each.wait(60).stdout.preview for each in said] == [f"{n}\n" for n in range(30)]
    [server] = {each.result() for each in said}
    until(write.marks)
    os.kill(server, signal.SIGKILL)
    (tmp_path / "go").touch()
    assert held.result(60) == "done"
    assert client.call(function(file, "say"), 0).result(60) != server


@postgres_only
def test_a_suspended_workflow_counts_as_waiting_and_fails_at_once_if_it_diverges(fleet, client, write):
    file = write("""
        @workflow
        def main(flow: Flow) -> None:
            flow.step(str, time.time())
            flow.receive("go")
    """)
    run = client.workflow(function(file, "main"))
    suspended(fleet, run, "signal")
    counts = client.status().runs
    assert (counts["running"], counts["waiting"] > 0) == (len(client.runs(state="running").items), True)
    client.signal(run.id, "go", None)
    with pytest.raises(RunFailed, match=r"failed \(exit\).* another way .* recorded call is step"):
        run.result()


@postgres_only
def test_a_task_ends_once_its_threads_have(fleet, client, write):
    file = write("""
        import threading
        def main() -> None:
            threading.Thread(target=lambda: (threading.main_thread().join(), mark("late"))).start()
    """)
    client.call(function(file, "main")).result()
    assert write.marks() == ["late"]
