"""The rules of the LLM seam, as a pytest suite. Subclass `LlmConformance` as `Test...`, and give it two fixtures.

- `llm`: the adapter, before a server that calls `get_weather` when it is offered and has no result yet, and that
  otherwise answers with text.
- `broken_llm`: the adapter, before a server that fails or breaks off.
"""

import json
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace

import pytest

from seams.llm.definition import BlockDelta, BlockEnd, BlockStart, Finished, Llm, LlmChunk, LlmError, LlmRequest, Used
from seams.llm.probe import QUESTION, WEATHER
from seams.records.messages import AssistantMessage, Block, CallBlock, Finish, ToolMessage, UserMessage


def check_stream(chunks: Sequence[LlmChunk]) -> AssistantMessage:
    """The message of a whole stream. Raises AssertionError if the stream breaks a rule."""
    assert chunks and isinstance(chunks[-1], Finished), "Finished must be last"
    assert sum(isinstance(chunk, Finished) for chunk in chunks) == 1, "Finished must come once"
    assert any(isinstance(chunk, Used) for chunk in chunks), "Used must come before Finished"
    kinds: list[str] = []
    unended: dict[int, list[str]] = {}
    blocks: list[Block] = []
    for chunk in chunks:
        if isinstance(chunk, BlockStart):
            assert chunk.index == len(kinds), "indexes must count from 0"
            kinds.append(chunk.type)
            unended[chunk.index] = []
        elif isinstance(chunk, BlockDelta):
            assert chunk.index in unended, "a delta must lie between its block's start and end"
            assert not any("\ud800" <= char <= "\udfff" for char in chunk.text), "text must have no lone surrogates"
            unended[chunk.index].append(chunk.text)
        elif isinstance(chunk, BlockEnd):
            block = chunk.block
            assert chunk.index in unended and chunk.index == len(blocks), "blocks must end once each, in order"
            assert block.type == kinds[chunk.index], "a block must end as the type that it began as"
            text = block.arguments if isinstance(block, CallBlock) else block.text
            assert "".join(unended.pop(chunk.index)) == text, "a block's deltas must add up to it"
            blocks.append(block)
    assert not unended, "every block must end"
    message = AssistantMessage(blocks=blocks)
    ids = [call.id for call in message.calls]
    assert all(ids) and len(set(ids)) == len(ids), "each call must have an id of its own"
    assert AssistantMessage.model_validate_json(message.model_dump_json()) == message, "a message must be storable"
    return message


class LlmConformance:
    pytestmark = pytest.mark.anyio

    def request(self, llm: Llm) -> LlmRequest:
        return LlmRequest(llm.default_model or "model", [UserMessage(text="Say hello.")], system="Be brief.")

    async def test_text_keeps_the_rules_of_the_stream(self, llm: Llm) -> None:
        chunks = [chunk async for chunk in llm.stream(self.request(llm))]
        assert check_stream(chunks).text
        assert chunks[-1] == Finished(Finish.STOP)

    async def test_a_call_has_raw_json_arguments_and_its_result_can_be_sent(self, llm: Llm) -> None:
        request = replace(self.request(llm), messages=[QUESTION], tools=[WEATHER])
        chunks = [chunk async for chunk in llm.stream(request)]
        message = check_stream(chunks)
        assert chunks[-1] == Finished(Finish.TOOL_CALLS)
        assert message.calls[0].name == WEATHER.name
        assert "city" in json.loads(message.calls[0].arguments)
        results = [ToolMessage(call_id=call.id, text="Sunny.") for call in message.calls]
        request = replace(request, messages=[QUESTION, message, *results])
        assert check_stream([chunk async for chunk in llm.stream(request)]).text

    async def test_a_stream_that_is_left_early_does_not_harm_the_next(self, llm: Llm) -> None:
        async with aclosing(llm.stream(self.request(llm))) as chunks:
            await anext(chunks)
        assert check_stream([chunk async for chunk in llm.stream(self.request(llm))]).text

    async def test_a_failure_raises_and_never_finishes(self, broken_llm: Llm) -> None:
        with pytest.raises(LlmError):
            async for chunk in broken_llm.stream(self.request(broken_llm)):
                assert not isinstance(chunk, Finished)

    async def test_facts_give_a_window(self, llm: Llm) -> None:
        assert llm.facts(self.request(llm).model).context > 0
