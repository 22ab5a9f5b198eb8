"""A job's output stays whole and masked while secrets change, workers restart or drain, and the store is away."""

import pytest
from support.fleet import Fleet
from support.scenarios import LEAN, command_line, left_by, own_fleet, scenario
from support.servers import Redis
from support.waiting import until

UNMASKED = """
from dataclasses import replace

from seams.shell.executor import NEEDED
from seams.shell.providers.bash_local import BashLocal

inject = NEEDED


class Unmasked(BashLocal):
    async def start(self, spec):
        return await super().start(replace(spec, masked=False))


def apply(ctx, config):
    Unmasked(ctx).offer()
"""
"""A provider whose spool holds the secrets, as that of the first release's keeper does."""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("output")
    with Redis() as redis, Fleet(folder, f"sqlite:///{folder / 'ledger.db'}", redis.url, composition=LEAN) as fleet:
        fleet.scheduler()
        fleet.api()
        yield fleet
        assert "Traceback" not in fleet.logs(), fleet.logs()


def keep(worker, name, value):
    (worker.home / "secrets").mkdir(parents=True, exist_ok=True)
    (worker.home / "secrets" / name).write_text(value)


def lines(first, last, text):
    return "".join(f"{number} {text}\n" for number in range(first, last + 1)).encode()


def printing(first, last, text):
    return f'seq -f "%g {text}" {first} {last}'


@scenario(each=["masking", "unmasked"])
def test_output_is_whole_and_masked_though_secrets_change_and_the_worker_restarts(fleet, case, keeper):
    (case.folder / "unmasked.py").write_text(UNMASKED)
    (patch := case.folder / "patch.yml").write_text("- {id: unmasked, plugin: ./unmasked.py}")
    worker = case.worker("one", "--patch", patch, SEAMS_LEASE="4s")
    keep(worker, "ROTATED", "the-old-value")
    keep(worker, "REMOVED", "first line\nsecond line")
    options = {"provider": "unmasked" if keeper == "unmasked" else "bash-local"}

    def job(first, second, **more):
        return case.job(f"{first}; {case.mark('half')}; {case.gate()}; {second}", **options, **more)

    secret = job(printing(1, 3000, "$ROTATED"), printing(3001, 6000, "$ROTATED"), secrets=["ROTATED"])
    key = job(*['echo "<$REMOVED>" >&2'] * 2, secrets=["REMOVED"])
    word = job(printing(1, 3000, "a-plain-word"), printing(3001, 6000, "and-more"))
    # It prints its secret for the first time after the restart, and is still running then.
    late = job("true", f"echo $ROTATED; {case.gate('end')}", secrets=["ROTATED"])
    case.await_marks(4)
    until(lambda: fleet.output(secret) == lines(1, 3000, "***") and fleet.output(key, stream="stderr"))
    until(lambda: fleet.output(word) == lines(1, 3000, "a-plain-word"))
    worker.kill()
    keep(worker, "ROTATED", "the-new-and-longer-value")
    keep(worker, "WORD", "a-plain-word")
    (worker.home / "secrets/REMOVED").unlink()
    if keeper == "masking":
        assert not [path for path in left_by(worker) if path.is_file() and b"the-old-value" in path.read_bytes()]
    fleet.await_worker(worker.start())
    case.open()
    ended = [fleet.finish(each) for each in (secret, key, word)]
    assert (fleet.output(secret), fleet.output(key, stream="stderr")) == (lines(1, 6000, "***"), b"<***>\n" * 2)
    assert fleet.output(word) == lines(1, 3000, "a-plain-word") + lines(3001, 6000, "and-more")
    assert "old-value" not in str(ended) and "line" not in ended[1]["stderr"]["preview"]
    assert until(lambda: fleet.output(late)) == b"***\n"
    case.open("end")


@scenario
def test_a_new_secret_is_masked_in_a_job_that_runs_already(fleet, case):
    worker = case.worker(SEAMS_LEASE="4s")
    job = case.job(f"until [ -e {case.folder}/gate ]; do echo a-plain-word; sleep 0.1; done")
    until(lambda: fleet.output(job))
    keep(worker, "WORD", "a-plain-word")
    until(lambda: fleet.output(job).endswith(b"\n***\n"))
    case.open()


@scenario
def test_a_drain_waits_for_output_that_the_store_lacks_and_no_run_blames_the_store_afterwards(_, case):
    with own_fleet(case, SEAMS_LEASE="2s", SEAMS_OUTPUT_CAP="200kB") as fleet:
        worker, spills, seams = case.worker(), fleet.folder / "spills", command_line(fleet, case)
        spills.rename(kept := fleet.folder / "kept")
        spills.touch()
        failed, cut = case.job("seq 20000; exit 3"), case.job("seq 100000")
        retried = case.job('[ "$SEAMS_ATTEMPT" = 2 ] || { seq 20000; exit 1; }', retries=1)
        steps = {"steps": {"only": {"run": "seq 20000; sleep 600", "timeout": 1, "labels": case.labels}}}
        (file := case.folder / "flow.yml").write_text(str(steps).replace("'", '"'))
        workflow = {"id": seams("workflow", "start", file, "--detach").stdout.strip()}
        assert [fleet.finish(run)["unsent"] for run in (failed, cut, retried)] == [True, True, False]
        fleet.finish(workflow)
        with seams.start("workers", "drain", worker.name, "--wait") as draining:
            assert "the output of 4 jobs" in draining.stderr.readline()
            worker.pause()
            assert (draining.wait(30), "the only copy" in draining.stderr.read()) == (1, True)
        worker.resume()
        fleet.await_worker(worker)
        with seams.start("workers", "drain", worker.name, "--wait") as draining:
            assert "the output of 4 jobs" in draining.stderr.readline()
            spills.unlink()
            kept.rename(spills)
            assert draining.wait(30) == 0
        worker.kill()
        assert fleet.output(failed) == fleet.output(retried, attempt=1) != b""
        [attempt] = fleet.get(f"/runs/{retried['id']}/attempts")["items"]
        assert (fleet.show(failed)["error"], attempt["error"]) == (None, None)
        assert fleet.show(cut)["error"].startswith("Its output passed the cap")
