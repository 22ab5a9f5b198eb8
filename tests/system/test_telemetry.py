"""Metrics, traces and logs, as an operator's tools receive them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.collector import Collector
from support.fleet import TOKEN
from support.model import Failure, Reply, ScriptedModel, call
from support.service import service
from support.waiting import until

AUTOSCALE = Path(__file__).parents[2] / "examples" / "autoscaling" / "autoscale.py"
KEY, SECRET = "sk-of-the-model", "hunter2-of-the-worker"
LEAKY = '''
import logging, os
from seams import tool

@tool
async def leak() -> str:
    """Log what should not be logged."""
    error = ValueError(os.environ["SEAMS_SECRET_DEPLOY"])
    logging.getLogger("leaky").warning("Two\\nlines, postgresql://ada:pa55word@db/x", exc_info=error)
    return "Logged."
'''


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def fleet(request, tmp_path_factory, model, collector):
    folder = tmp_path_factory.mktemp("fleet")
    (folder / "leaky.py").write_text(LEAKY)
    environ = {"SEAMS_LOG_FORMAT": "json", "SEAMS_LOG_LEVEL": "debug", "SEAMS_MODEL_KEY": KEY, "no_proxy": "127.0.0.1"}
    environ |= {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
    with service(request, folder, model=model, composition="[{id: leaky, plugin: ./leaky.py}]", **environ) as fleet:
        fleet.worker("one", "--job-slots", 1, SEAMS_SECRET_DEPLOY=SECRET)
        yield fleet


def metric(fleet, name, **labels):
    families = text_string_to_metric_families(fleet.http.get(f"{fleet.url}/metrics").raise_for_status().text)
    samples = [sample for family in families for sample in family.samples if sample.name == f"seams_{name}"]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def test_gauges_show_each_routes_queue_and_each_workers_slots(fleet):
    plain, special = '{"kind":"job"}', '{"kind":"job","labels":{"gpu":"h100"}}'
    busy = fleet.reach(fleet.job("sleep 99"), "running")
    others = [fleet.job("true"), fleet.job("true"), fleet.job("true", labels={"gpu": "h100"})]
    others.append(fleet.job("true", after=[busy["id"]]))
    assert [metric(fleet, "queue_depth", route=route) for route in (plain, special)] == [2, 1]
    assert 0 < metric(fleet, "queue_age_seconds", route=plain) < metric(fleet, "queue_age_seconds", route=plain)
    until(lambda: [metric(fleet, "queue_served", route=route) for route in (plain, special)] == [1, 0])
    assert metric(fleet, "runs_waiting", reason="dependency") == 1
    assert [metric(fleet, name, worker="one", kind="job") for name in ("slots", "slots_busy")] == [1, 1]
    until(lambda: metric(fleet, "workers") == metric(fleet, "schedulers") == 1)

    for run in [*others, busy]:
        fleet.finish(fleet.post(f"/runs/{run['id']}/cancel"))
    assert metric(fleet, "queue_depth") == metric(fleet, "slots_busy") == 0
    until(lambda: metric(fleet, "runs_finished_total", kind="job", state="cancelled") == 5)


def test_a_scheduler_that_was_stopped_is_no_longer_counted(fleet):
    second = fleet.scheduler("second", SEAMS_LEASE="600")
    until(lambda: metric(fleet, "schedulers") == 2)
    second.stop()
    until(lambda: metric(fleet, "schedulers") == 1)


def test_one_trace_goes_from_the_caller_through_the_worker_to_model_tools_and_their_jobs(fleet, model, collector):
    trace, caller = "ab" * 16, "cd" * 8
    calls = [call("bash", command="echo private-command", background=True), call("sleep", seconds=0.05)]
    model.script("private-prompt", Reply(calls, usage=(700, 30)), Reply("private-answer", usage=(800, 20)))
    headers = {"traceparent": f"00-{trace}-{caller}-01"}
    turn = fleet.finish(fleet.call("POST", "/turns", json={"text": "private-prompt"}, headers=headers))

    def paths():
        spans = {span.id: span for span in collector.trace(trace)}

        def path(id):
            return [*path(spans[id].parent), spans[id].name] if id in spans else ["caller" if id == caller else "?"]

        return {" > ".join(path(id)) for id in spans}

    run = "caller > POST /api/v1/turns > turn"
    below = ["chat scripted", "execute_tool sleep", "execute_tool bash", "execute_tool bash > job"]
    expected = {"caller > POST /api/v1/turns", run, *(f"{run} > {each}" for each in below)}
    until(lambda: paths() >= expected and not any("?" in each for each in paths()))
    spans = collector.trace(trace)
    assert {span.service for span in spans} == {"seams-api", "seams-worker"}
    assert turn["id"] in [span.attributes.get("seams.run.id") for span in spans]
    assert 700 in [span.attributes.get("gen_ai.usage.input_tokens") for span in spans]
    assert not any(part.encode() in b"".join(collector.bodies) for part in ("private-", TOKEN, KEY))

    def used():
        return sum(session["usage"]["input_tokens"] for session in fleet.get("/sessions")["items"])

    until(lambda: metric(fleet, "model_tokens_total", direction="input") == used() >= 1500)
    until(lambda: metric(fleet, "tool_seconds_count", tool="bash") == 1)
    until(lambda: metric(fleet, "model_seconds_bucket", model="scripted", le="+Inf") >= 2)
    until(lambda: metric(fleet, "run_start_seconds_sum", kind="turn") and metric(fleet, "run_seconds_sum", kind="turn"))


def test_every_line_of_a_log_is_json_names_its_run_and_holds_no_secret(fleet, model):
    failures = iter([Failure(500, f"No such key as {KEY}", {"retry-after": "0"})])
    model.script("Leak", lambda _: next(failures, call("leak")), "Done.")
    turn = fleet.finish(fleet.ask("Leak"))
    logs = [role.log.read_text() for role in fleet.roles]
    lines = [json.loads(line) for log in logs for line in log.splitlines()]
    about = {line["logger"]: line for line in lines if line.get("run_id") == turn["id"]}
    assert "No such key as" in about["seams.llm.retry"]["message"]
    assert (about["leaky"]["level"], about["leaky"]["role"]) == ("warning", "worker")
    assert about["leaky"]["message"] == "Two\nlines, postgresql://ada:***@db/x\nValueError: ***"
    assert not any(secret in "".join(logs) for secret in (KEY, SECRET, TOKEN, "pa55word"))


def test_the_example_autoscaler_follows_the_queue_up_to_its_bound_and_down_to_no_worker(fleet, tmp_path):
    def pool():
        return {worker["name"] for worker in fleet.get("/workers")["items"]} - {"one"}

    gate, environ = tmp_path / "gate", {"SEAMS_URL": fleet.url, "SEAMS_HOME": str(fleet.folder / "pool")}
    environ |= {"PYTHONDONTWRITEBYTECODE": "", "OTEL_EXPORTER_OTLP_ENDPOINT": ""}
    jobs = [fleet.job(f"until [ -e {gate} ]; do sleep .05; done", labels={"gpu": "a100"}) for _ in range(3)]
    flags = "--label gpu=a100 --slots 2 --most 1 --every 0.2 --linger 0.3"
    with subprocess.Popen([sys.executable, AUTOSCALE, *flags.split()], env=fleet.environ | environ) as scaler:
        try:
            until(lambda: metric(fleet, "slots_busy", kind="job") == 2, timeout=60)
            assert pool() == {"pool-1"} and metric(fleet, "queue_depth") == 1
            gate.touch()
            assert [fleet.finish(job)["state"] for job in jobs] == ["succeeded"] * 3
            until(lambda: not pool())
        finally:
            gate.touch()
            scaler.terminate()
    assert scaler.returncode == 0
