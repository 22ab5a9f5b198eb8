"""The tests that every provider of jobs passes. Subclass it as `Test...`, with the fixtures `jobs`, `call` and `other`.

The last two are `ToolCall`s, of running turns in sessions that have nothing to do with each other.
"""

from dataclasses import replace

import pytest

from seams.errors import NotFound
from seams.jobs.definition import Jobs
from seams.records.runs import State
from seams.tools.definition import ToolCall


class JobsConformance:
    pytestmark = pytest.mark.anyio

    async def test_a_call_starts_one_job_however_often_it_is_resumed(self, jobs: Jobs, call: ToolCall) -> None:
        first, again = [await jobs.start(call, {"command": "sleep 60"}) for _ in range(2)]
        second = await jobs.start(replace(call, step=call.step + 1), {"command": "sleep 60"})
        assert first == again
        assert [run.id for run in await jobs.started_by(call.turn)] == [second, first]

    async def test_only_its_own_session_sees_and_kills_a_job(self, jobs: Jobs, call: ToolCall, other: ToolCall) -> None:
        id = await jobs.start(call, {"command": "sleep 60"})
        assert await jobs.started_by(other.turn) == []
        for attempt in (jobs.get, jobs.kill):
            with pytest.raises(NotFound):
                await attempt(other.turn, id)
        assert not (await jobs.get(call.turn, id)).state.final
        assert (await jobs.kill(call.turn, id)).state in (State.CANCELLED, State.RUNNING)
