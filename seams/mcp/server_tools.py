"""The tools that Seams offers to other agents. Each is its arguments, and a few calls of the client.

None answers an approval, since that is for a person.
"""

from abc import abstractmethod
from contextlib import aclosing
from typing import Annotated, Any, ClassVar

from pydantic import Field

from seams.client import AsyncClient, streams
from seams.client.connection import segment
from seams.domain.previews import INLINE_LIMIT
from seams.domain.summaries import headline
from seams.records.base import Record, Request
from seams.records.durations import Duration
from seams.records.runs import Kind, Run, State

INSTRUCTIONS = (
    "Seams runs shell jobs, agents and schedules on a fleet of workers, where they outlast this conversation. Starting "
    "one returns a run. If its state is waiting, queued or running, call get_run later. Large output comes as a "
    "preview and a spill:// locator: read more of it with read_spill."
)

MAX_WAIT = 50
"""Many clients give a call up after a minute."""

Fields = dict[str, Any]
Wait = Annotated[float, Field(ge=0, le=MAX_WAIT, description="Seconds to wait for the run to end. It goes on anyway.")]


class Offer(Request):
    reads: ClassVar[bool] = False

    @abstractmethod
    async def perform(self, client: AsyncClient) -> Fields | str: ...

    def options(self) -> Fields:
        return self.model_dump(mode="json", exclude={"wait"}, exclude_none=True)


def _brief(record: Record) -> Fields:
    return record.model_dump(mode="json", exclude_defaults=True)


async def _report(client: AsyncClient, run_id: str, wait: float) -> Fields:
    run = Run.model_validate(await streams.get_run(client.connection, run_id, round(wait, 3)))
    return _brief(run) | ({"why": (await client.why(run.id)).summary} if run.state is State.WAITING else {})


class _Work(Offer):
    name: str | None = None
    workspace: str | None = None
    """The name of a folder that lasts from run to run."""
    cwd: str | None = None
    labels: dict[str, str] | None = None
    """What the worker must have, such as {"gpu": "a100"}."""
    secrets: list[str] | None = None
    """Names of the worker's secrets, to be set as variables."""
    hosts: list[str] | None = None
    """All that it may reach over the network, such as docs.example.org, *.example.net or localhost:8080."""
    timeout: Duration | None = None
    key: str | None = None
    """A call that is repeated with the same key starts nothing new."""


class RunJob(_Work):
    """Run a shell command as a durable job, however long it takes. Returns the run, with previews of its output."""

    command: str
    env: dict[str, str] | None = None
    retries: int | None = None
    cpus: float | None = None
    memory: str | None = None
    """Such as 512M or 8G. The job is ended if it uses more."""
    gpus: int | None = None
    after: list[str] | None = None
    """Ids of runs that must succeed first."""
    wait: Wait = 10

    async def perform(self, client: AsyncClient) -> Fields:
        return await _report(client, (await client.run(**self.options())).id, self.wait)


class AskAgent(_Work):
    """Give a task to one of the fleet's agents. Returns the run, which has its answer once it has ended."""

    text: str
    agent: str | None = None
    session_id: str | None = None
    """To go on with an earlier conversation."""
    attach: list[str] | None = None
    """Ids of runs whose output the agent may read."""
    wait: Wait = 10

    async def perform(self, client: AsyncClient) -> Fields:
        return await _report(client, (await client.ask(**self.options())).id, self.wait)


class StartWorkflow(Offer):
    """Start a workflow that the service keeps by name. list_runs with its id as parent_id shows its steps."""

    name: str
    inputs: Fields = {}
    key: str | None = None
    wait: Wait = 10

    async def perform(self, client: AsyncClient) -> Fields:
        run = await client.connection.create(f"/workflows/{segment(self.name)}/runs", self.inputs, self.key)
        return await _report(client, run["id"], self.wait)


class GetRun(Offer):
    """A run's state, its output so far or its answer, and why it waits if it does."""

    reads = True
    run_id: str
    wait: Wait = 0

    async def perform(self, client: AsyncClient) -> Fields:
        return await _report(client, self.run_id, self.wait)


class ListRuns(Offer):
    """The newest runs, a line each."""

    reads = True
    state: State | None = None
    kind: Kind | None = None
    q: str | None = None
    """Part of a name, a command or a message."""
    parent_id: str | None = None
    schedule_id: str | None = None
    limit: int = Field(default=20, ge=1, le=100)

    async def perform(self, client: AsyncClient) -> str:
        return "\n".join(map(headline, (await client.runs(**self.options())).items)) or "No run matches."


class CancelRun(Offer):
    """Cancel a run. Its output so far is kept."""

    run_id: str
    wait: Wait = 5

    async def perform(self, client: AsyncClient) -> Fields:
        return await _report(client, (await client.cancel(self.run_id)).id, self.wait)


class ReadSpill(Offer):
    """Read part of a large output of which you have a preview. Give bytes, or lines, grep or both."""

    reads = True
    locator: str
    """spill://…"""
    bytes: str | None = None
    """A:B, from 0, B not included."""
    lines: str | None = None
    """A:B, from 1, both included."""
    grep: str | None = None
    """A regular expression. Matching lines come numbered."""

    async def perform(self, client: AsyncClient) -> str:
        found = bytearray()
        async with aclosing(client.spill(**self.options())) as chunks:
            async for chunk in chunks:
                if len(found := found + chunk) > INLINE_LIMIT:
                    start = found[:INLINE_LIMIT].decode(errors="replace")
                    return f"{start}\n[Cut after {INLINE_LIMIT:,} bytes. Ask for less, or for what follows.]"
        return found.decode(errors="replace") or f"[Nothing {'matches' if self.grep else 'is there'}.]"


class CreateSchedule(_Work):
    """Run a command, or ask an agent, later or again and again. Give one of in, at, every and cron."""

    run: str | None = None
    """A shell command. Give this or ask."""
    ask: str | None = None
    """A task for an agent."""
    agent: str | None = None
    in_: Duration | None = Field(default=None, alias="in")
    at: str | None = None
    """A time, such as 2027-03-01T09:00."""
    every: Duration | None = None
    cron: str | None = None
    tz: str | None = None
    """An IANA zone, for at and cron."""

    async def perform(self, client: AsyncClient) -> Fields:
        return _brief(await client.schedule(**self.options()))


class ListSchedules(Offer):
    """The newest schedules, with their coming times."""

    reads = True
    limit: int = Field(default=20, ge=1, le=100)

    async def perform(self, client: AsyncClient) -> Fields:
        return {"items": [_brief(each) for each in (await client.schedules(limit=self.limit)).items]}


class DeleteSchedule(Offer):
    """Delete a schedule. Its runs stay, and those under way go on."""

    schedule: str
    """Its id or its name."""

    async def perform(self, client: AsyncClient) -> str:
        await client.delete_schedule(self.schedule)
        return "Deleted."


OFFERS: dict[str, type[Offer]] = {
    "run_job": RunJob,
    "ask_agent": AskAgent,
    "start_workflow": StartWorkflow,
    "get_run": GetRun,
    "list_runs": ListRuns,
    "cancel_run": CancelRun,
    "read_spill": ReadSpill,
    "create_schedule": CreateSchedule,
    "list_schedules": ListSchedules,
    "delete_schedule": DeleteSchedule,
}
