"""The tests that every provider of sessions passes. Subclass it as `Test...`, with the fixtures `sessions` and `call`.

`call` is a `ToolCall` of a running turn, whose message, and no other, holds the words "grey heron".
"""

from dataclasses import replace

import pytest

from seams.sessions.definition import Sessions
from seams.tools.definition import ToolCall


class SessionsConformance:
    pytestmark = pytest.mark.anyio

    async def test_a_call_starts_one_child_also_when_it_is_resumed(self, sessions: Sessions, call: ToolCall) -> None:
        calls = [call, call, replace(call, step=call.step + 1)]
        first, again, second = [await sessions.start_child(each, call.turn.agent, "Help") for each in calls]
        assert first == again != second

    async def test_a_search_needs_every_word_and_keeps_to_one_agent(self, sessions: Sessions, call: ToolCall) -> None:
        for agent in (call.turn.agent, None):
            assert [hit.session_id for hit in await sessions.search("Heron, grey", agent, 5)] == [call.turn.session_id]
        assert await sessions.search("blue heron", None, 5) == await sessions.search("heron", "another", 5) == []
