"""Tries a model the way an agent uses it: a tool call, then an answer from the tool's result."""

import asyncio
import time
from contextlib import aclosing
from dataclasses import dataclass, replace
from datetime import timedelta

from seams.kernel import Context
from seams.llm.definition import BlockEnd, Llm, LlmError, LlmRequest, Llms, ModelFacts
from seams.llm.remote import DEFAULT_PROVIDER, NO_MODEL, replayable
from seams.records.durations import format_duration
from seams.records.messages import AssistantMessage, ToolMessage, ToolSchema, UserMessage

TIMEOUT = timedelta(minutes=2)
SMALL_WINDOW = 16_000
"""The default agent's instructions and tools take a quarter of this, and one tool's result may take as much again."""
USELESS_WINDOW = 8_000

WEATHER = ToolSchema(
    name="get_weather",
    description="Get the weather in a city.",
    parameters={"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
QUESTION = UserMessage(text="What is the weather in Paris? Use the get_weather tool.")


@dataclass(frozen=True)
class Probe:
    ok: bool
    detail: str
    """What happened, with the remedy if it is not `ok`."""
    answers: bool = False
    """The model answered, though perhaps without the call."""


async def probe(ctx: Context, provider: str = DEFAULT_PROVIDER, model: str | None = None) -> Probe:
    """Asks the adapter itself, so that no retry delays the verdict and no fallback hides it."""
    llm = llms.get(ctx, provider) if (llms := ctx.get(Llms)) else None
    if llm is None:
        return Probe(False, NO_MODEL if provider == DEFAULT_PROVIDER else f"No model provider is named '{provider}'.")
    if not (model := model or llm.default_model):
        return Probe(False, f"The provider '{provider}' has no model. Set one in the config of its row.")
    tried = await _try(llm, model)
    if not tried.answers:
        return tried
    await llm.discover(model)
    facts = llm.facts(model)
    return Probe(tried.ok and facts.context >= USELESS_WINDOW, f"{tried.detail} {_window(facts)}", True)


def _window(facts: ModelFacts) -> str:
    said = f"Its window is {', '.join(filter(None, [f'{facts.context:,} tokens', facts.context_source]))}."
    if facts.context >= SMALL_WINDOW:
        return said
    return f"{said} That is too small for most of an agent's work. {facts.context_remedy}".strip()


async def _try(llm: Llm, model: str) -> Probe:
    request, began, first = LlmRequest(model, [QUESTION], tools=[WEATHER]), time.monotonic(), None
    try:
        async with asyncio.timeout(TIMEOUT.total_seconds()):
            first = await _ask(llm, request)
            if not any(call.name == WEATHER.name and replayable(call)[1] is not None for call in first.calls):
                remedy = "Agents need a model that can, on a server that has tool calling switched on."
                return Probe(False, f"{model} answers, but did not call the tool that it was asked to. {remedy}", True)
            results = [ToolMessage(call_id=call.id, text="Sunny, 21 degrees.") for call in first.calls]
            await _ask(llm, replace(request, messages=[QUESTION, first, *results]))
    except LlmError as error:
        return Probe(False, str(error), first is not None)
    except TimeoutError:
        return Probe(False, f"{model} did not finish within {format_duration(TIMEOUT)}.", first is not None)
    took = format_duration(timedelta(seconds=time.monotonic() - began))
    return Probe(True, f"{model} called a tool and took its result in {took}.", True)


async def _ask(llm: Llm, request: LlmRequest) -> AssistantMessage:
    async with aclosing(llm.stream(request)) as chunks:
        return AssistantMessage(blocks=[chunk.block async for chunk in chunks if isinstance(chunk, BlockEnd)])
