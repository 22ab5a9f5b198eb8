"""Temporal's development server, on a SQLite file. It is not a production set-up."""

import asyncio
import os
import sys
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import work
from temporalio import activity, workflow
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

job = activity.defn(work.job)


@workflow.defn
class Job:
    @workflow.run
    async def run(self) -> int:
        """A local activity, which saves a round trip through the server."""
        return await workflow.execute_local_activity(job, start_to_close_timeout=timedelta(minutes=1))


async def main(folder: str) -> None:
    server = await WorkflowEnvironment.start_local(
        dev_server_existing_path=os.environ["TEMPORAL"],
        dev_server_database_filename=f"{folder}/temporal.db",
        dev_server_log_level="never",
    )
    worker = Worker(
        server.client,
        task_queue="jobs",
        workflows=[Job],
        activities=[job],
        activity_executor=ThreadPoolExecutor(work.SLOTS),
        max_concurrent_activities=work.SLOTS,
        max_concurrent_local_activities=work.SLOTS,
        workflow_runner=UnsandboxedWorkflowRunner(),
    )
    loop, at_once = asyncio.get_running_loop(), asyncio.Semaphore(work.SLOTS * 2)

    async def one() -> None:
        async with at_once:
            start = {"id": uuid.uuid4().hex, "task_queue": "jobs", "request_eager_start": True}
            assert await server.client.execute_workflow(Job.run, **start) == 0

    async def many(count: int) -> None:
        await asyncio.gather(*(one() for _ in range(count)))

    def run_many(count: int) -> None:
        asyncio.run_coroutine_threadsafe(many(count), loop).result()

    async with server, worker:
        work.report(await asyncio.to_thread(work.measure, run_many, lambda: run_many(1), int(sys.argv[1])))


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(scratch))
