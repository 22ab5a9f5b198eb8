"""The tests that every provider of schedules passes. Subclass it as `Test...`, with a fixture `schedules`.

It also needs `call` and `other`, as the suite of jobs does.
"""

import pytest

from seams.errors import NotFound
from seams.schedules.definition import Schedules
from seams.tools.definition import ToolCall


class SchedulesConformance:
    pytestmark = pytest.mark.anyio

    async def test_a_call_makes_one_schedule_which_only_its_own_session_sees_and_deletes(
        self, schedules: Schedules, call: ToolCall, other: ToolCall
    ) -> None:
        made, again = [await schedules.create(call, {"every": "1h"}, "Look again") for _ in range(2)]
        assert [each.id for each in await schedules.made_by(call.turn)] == [made.id] == [again.id]
        assert await schedules.made_by(other.turn) == []
        with pytest.raises(NotFound):
            await schedules.delete(other.turn, made.id)
        await schedules.delete(call.turn, made.id)
        assert await schedules.made_by(call.turn) == []
