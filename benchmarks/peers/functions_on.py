"""A peer's functions that do nothing: `functions_on.py NAME`. Each is set up as its own script has it."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest.mock import patch

import work
from celery import Celery
from temporalio import activity, workflow

TASKS, CALLS = 1000, 200

app = Celery("functions_on", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])


@activity.defn
def nothing() -> int:
    return 0


queued = app.task(name="nothing")(nothing)


def celery() -> dict[str, float]:
    def run_many(count: int) -> None:
        with patch.object(app.backend, "on_task_call", lambda *_: None), app.producer_or_acquire() as producer:
            keys = [app.backend.get_key_for_task(queued.apply_async(producer=producer).id) for _ in range(count)]
        while not app.backend.client.exists(keys[-1]) or app.backend.client.exists(*keys) < count:
            time.sleep(0.02)

    flags = f"-q -A functions_on worker -P threads -c {work.SLOTS} --without-gossip --without-mingle"
    with subprocess.Popen([sys.executable, "-m", "celery", *flags.split()], cwd=sys.path[0]) as worker:
        try:
            return {"tasks_a_second": 1000 / work.ms_each(run_many, TASKS)}
        finally:
            worker.kill()


def dbos() -> dict[str, float]:
    from dbos import DBOS

    DBOS(config={"name": "peer", "system_database_url": os.environ["POSTGRES_URL"], "log_level": "ERROR"})

    @DBOS.workflow()
    def idle() -> int:
        return 0

    @DBOS.step()
    def step() -> int:
        return 0

    @DBOS.workflow()
    def steps(count: int) -> int:
        return sum(step() for _ in range(count))

    def run_many(count: int) -> None:
        with ThreadPoolExecutor(2) as threads:
            handles = list(threads.map(lambda _: queue.enqueue(idle), range(count)))
        assert handles[-1].get_result(polling_interval_sec=0.02) == 0
        while DBOS.list_workflows(status=["ENQUEUED", "PENDING"], limit=1):
            pass

    DBOS.launch()
    step_ms = work.ms_each(steps, TASKS)
    queue = DBOS.register_queue("tasks", worker_concurrency=work.SLOTS, polling_interval_sec=0.02)
    figures = {"step_ms": step_ms, "tasks_a_second": 1000 / work.ms_each(run_many, TASKS)}
    DBOS.destroy()
    return figures


@workflow.defn
class Calls:
    @workflow.run
    async def run(self, count: int) -> None:
        for _ in range(count):
            await workflow.execute_activity(nothing, start_to_close_timeout=timedelta(minutes=1))


async def _temporal(folder: str) -> dict[str, float]:
    from temporalio.testing import WorkflowEnvironment
    from temporalio.worker import UnsandboxedWorkflowRunner, Worker

    server = await WorkflowEnvironment.start_local(
        dev_server_existing_path=os.environ["TEMPORAL"],
        dev_server_database_filename=f"{folder}/temporal.db",
        dev_server_log_level="never",
    )
    running = {"activity_executor": ThreadPoolExecutor(work.SLOTS), "workflow_runner": UnsandboxedWorkflowRunner()}
    worker = Worker(server.client, task_queue="calls", workflows=[Calls], activities=[nothing], **running)
    loop = asyncio.get_running_loop()

    def calls(count: int) -> None:
        started = server.client.execute_workflow(Calls.run, count, id=uuid.uuid4().hex, task_queue="calls")
        asyncio.run_coroutine_threadsafe(started, loop).result()

    async with server, worker:
        return {"call_ms": await asyncio.to_thread(work.ms_each, calls, CALLS)}


def temporal() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_temporal(folder))


if __name__ == "__main__":
    work.report({"celery": celery, "dbos": dbos, "temporal": temporal}[sys.argv[1]]())
