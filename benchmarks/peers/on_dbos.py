"""DBOS on PostgreSQL. Client and worker are one process, so that it pays for no hop between them."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
import work
from dbos import DBOS

POLL = 0.02

DBOS(config={"name": "peer", "system_database_url": os.environ["POSTGRES_URL"], "log_level": "ERROR"})
model = httpx.Client(base_url=os.environ["MODEL_URL"], trust_env=False)


@DBOS.workflow()
def job() -> int:
    """With no step, which would be one more write."""
    return work.job()


@DBOS.step()
def ask(messages: list[dict[str, Any]]) -> dict[str, Any]:
    with model.stream("POST", "/chat/completions", json={"messages": messages, "stream": True}) as answer:
        chunks = [json.loads(line[5:]) for line in answer.iter_lines() if line.startswith("data: {")]
    calls = [call for chunk in chunks for each in chunk["choices"] for call in each["delta"].get("tool_calls", ())]
    return {"role": "assistant", "content": "", "tool_calls": calls[:1]}


@DBOS.step()
def instant() -> str:
    return "done"


@DBOS.workflow()
def turn() -> int:
    messages: list[dict[str, Any]] = [{"role": "user", "content": "steps"}]
    while (answer := ask(messages))["tool_calls"]:
        messages += [answer, {"role": "tool", "tool_call_id": answer["tool_calls"][0]["id"], "content": instant()}]
    return len(messages) // 2


def run_many(count: int) -> None:
    with ThreadPoolExecutor(2) as threads:
        handles = list(threads.map(lambda _: queue.enqueue(job), range(count)))
    assert handles[-1].get_result(polling_interval_sec=POLL) == 0
    while DBOS.list_workflows(status=["ENQUEUED", "PENDING"], limit=1):
        pass


def run_turn() -> None:
    assert queue.enqueue(turn).get_result(polling_interval_sec=POLL) == work.STEPS - 1


DBOS.launch()
queue = DBOS.register_queue("jobs", worker_concurrency=work.SLOTS, polling_interval_sec=POLL)
figures = work.measure(run_many, lambda: queue.enqueue(job).get_result(polling_interval_sec=0.002), int(sys.argv[1]))
work.report(figures | {"step_ms": work.step_ms(run_turn)})
assert not DBOS.list_workflows(status="ERROR", limit=1)
DBOS.destroy()
