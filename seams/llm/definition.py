"""The LLM seam.

An adapter turns a neutral request into a stream of chunks, and promises:

- Every `BlockStart` has its `BlockEnd`, and indexes count from 0 in the order of the blocks.
- A call's arguments stay a raw JSON string from end to end.
- `Used` comes before `Finished`, which is last. A stream that breaks off raises, and never finishes.
- An option that the provider cannot honour raises `LlmError`, as does every other failure, with a neutral code.
- One call is one attempt. Retries are a listener of `GENERATE`. A refused request may be amended and sent again.
- An answer that was refused, or whose calls end for a reason that is not known, finishes with `REFUSAL`.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from datetime import timedelta
from enum import StrEnum
from typing import Any, Literal

from seams.domain.history import CHARACTERS_PER_TOKEN, size_of
from seams.errors import SeamsError
from seams.kernel import Context, Registry, Service, Waterfall
from seams.records.messages import (
    TAKES_NO_IMAGES,
    AssistantMessage,
    Block,
    Finish,
    Message,
    Reasoning,
    ToolSchema,
    without_images,
)
from seams.records.runs import ModelTrouble, Usage

CACHE_WRITE_FACTOR = 1.25


class ErrorCode(StrEnum):
    AUTH = "auth"
    QUOTA = "quota"
    RATE_LIMIT = "rate-limit"
    CONTEXT_OVERFLOW = "context-overflow"
    BAD_REQUEST = "bad-request"
    UNSUPPORTED = "unsupported"
    UNREACHABLE = "unreachable"
    SERVER = "server"
    BROKEN_STREAM = "broken-stream"

    @property
    def transient(self) -> bool:
        return self in (ErrorCode.RATE_LIMIT, ErrorCode.UNREACHABLE, ErrorCode.SERVER, ErrorCode.BROKEN_STREAM)


class LlmError(SeamsError):
    def __init__(self, code: ErrorCode, message: str, retry_after: timedelta | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.retry_after = retry_after
        self.should_retry: bool | None = None
        """The server's own word on it, which counts for more than the code."""
        self.body = ""
        """All that the server said."""


class RetryLater(Exception):
    """Raised by a retry policy for a delay too long to hold a slot for. The turn parks, then asks again."""

    def __init__(self, delay: timedelta, attempts: int, cause: LlmError) -> None:
        super().__init__(str(cause))
        self.delay = delay
        self.attempts = attempts
        self.cause = cause


@dataclass(frozen=True)
class LlmRequest:
    model: str
    messages: Sequence[Message]
    system: str = ""
    tools: Sequence[ToolSchema] = ()
    tool_choice: Literal["auto", "none", "required"] = "auto"
    max_tokens: int | None = None
    temperature: float | None = None
    reasoning: Reasoning | None = None

    @property
    def preamble(self) -> str:
        """What the model reads beside the messages."""
        tools = (f"{tool.name} {tool.description} {json.dumps(tool.parameters)}" for tool in self.tools)
        return "\n".join([self.system, *tools])


@dataclass(frozen=True)
class BlockStart:
    index: int
    type: Literal["text", "reasoning", "tool-call"]


@dataclass(frozen=True)
class BlockDelta:
    index: int
    text: str
    """More of the block's text, or of a call's arguments."""


@dataclass(frozen=True)
class BlockEnd:
    index: int
    block: Block


@dataclass(frozen=True)
class Used:
    usage: Usage
    cache_writes: int = 0
    """How many of the input tokens were written to the provider's cache, which may cost more."""
    cost: float | None = None
    """What the provider says that it charged, in US dollars."""
    besides: tuple[tuple[str | None, "Used"], ...] = ()
    """What its server billed apart from the answer, such as a compaction. Each names its model, if that is another."""


@dataclass(frozen=True)
class Finished:
    reason: Finish


LlmChunk = BlockStart | BlockDelta | BlockEnd | Used | Finished


@dataclass(frozen=True)
class ModelFacts:
    context: int = 128_000
    """The window, in tokens."""
    input_price: float | None = None
    """This and the other prices are in US dollars for a million tokens. None is unknown, and 0 is free."""
    output_price: float | None = None
    cached_price: float | None = None
    cache_write_price: float | None = None
    """By default, a quarter more than the input's."""
    images: bool = False
    """Whether it is sent images. If not, it is sent a note in the place of each."""
    tiers: tuple[tuple[int, "ModelFacts"], ...] = ()
    """The prices of a request whose prompt has more than so many tokens, in rising order."""
    context_source: str = ""
    """For people: how the window is known."""
    context_remedy: str = ""
    """For people: how to widen it."""

    def cost(self, usage: Usage, cache_writes: int = 0) -> float:
        if passed := [prices for start, prices in self.tiers if usage.input_tokens > start]:
            return passed[-1].cost(usage, cache_writes)
        input_price = self.input_price or 0
        cached_price = input_price if self.cached_price is None else self.cached_price
        prompt = (usage.input_tokens - usage.cached_tokens) * input_price + usage.cached_tokens * cached_price
        write_price = input_price * CACHE_WRITE_FACTOR if self.cache_write_price is None else self.cache_write_price
        prompt += cache_writes * (write_price - input_price)
        return (prompt + usage.output_tokens * (self.output_price or 0)) / 1e6


class Llm(ABC):
    default_model: str | None = None
    idle_timeout: timedelta | None = None
    """After how long a silence `stream` gives up, if it does."""

    @abstractmethod
    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmChunk, None]: ...

    def facts(self, model: str) -> ModelFacts:
        return ModelFacts()

    async def discover(self, model: str) -> None:
        """Bring `facts` up to date, if that takes asking a server. It comes before each request, and never raises."""
        return


@dataclass(frozen=True)
class Generation:
    """One answer that is wanted, as the listeners of `GENERATE` see it."""

    provider: str
    request: LlmRequest
    on_chunk: Callable[[LlmChunk], None] = lambda chunk: None
    """Sees the chunks of every attempt. A `BlockStart` with index 0 begins an attempt."""
    attempts: int = 0
    """How many had failed before the turn last parked."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """The run, session and agent that it is for."""
    cap: str | None = None
    """The budget or limit of money that it counts against. A model without prices is then not asked."""
    on_unanswered: Callable[[Usage], None] = lambda usage: None
    """Gets what its attempts were billed, if no answer comes to carry that."""
    on_trouble: Callable[[ModelTrouble | None], None] = lambda trouble: None
    """Tells people that an attempt has failed or is silent, and with None that the model answers after all."""


@dataclass(frozen=True)
class Answer:
    message: AssistantMessage
    finish: Finish
    usage: Usage
    model: str
    context_tokens: int | None = None
    """The size of the prompt and the answer, if `usage` counts more: attempts that failed, or the server's own work."""


GENERATE = Waterfall[Generation, Answer]("llm/generate")


class Llms(Registry[Llm], Service, name="llm"):
    """Adapters by name."""

    async def generate(self, ctx: Context, generation: Generation) -> Answer:
        besides: list[Usage] = []

        async def attempt(generation: Generation) -> Answer:
            llm = self.get(ctx, generation.provider)
            if llm is None:
                raise LlmError(ErrorCode.UNSUPPORTED, f"No model provider is named '{generation.provider}'.")
            await llm.discover(generation.request.model)
            _require_prices(llm, generation)
            return await _answer(llm, generation, besides)

        # Also before the listeners, or a fallback would stand in for good and hide the mistake.
        if generation.cap and (wanted := self.get(ctx, generation.provider)):
            await wanted.discover(generation.request.model)
            _require_prices(wanted, generation)
        try:
            answer = await GENERATE(ctx, generation, attempt)
        except BaseException:
            if besides:
                generation.on_unanswered(sum(besides, Usage()))
            raise
        if besides:
            return replace(answer, usage=sum(besides, answer.usage), context_tokens=answer.usage.tokens)
        return answer


async def _answer(llm: Llm, generation: Generation, besides: list[Usage]) -> Answer:
    """One attempt. What it is billed for, other than an answer that it returns, is added to `besides`."""
    request = generation.request
    if not llm.facts(request.model).images:
        request = replace(request, messages=[without_images(each, TAKES_NO_IMAGES) for each in request.messages])
    blocks, used, streamed = [], Used(Usage()), 0
    try:
        async with aclosing(llm.stream(request)) as chunks:
            async for chunk in chunks:
                generation.on_chunk(chunk)
                if isinstance(chunk, BlockDelta):
                    streamed += len(chunk.text)
                elif isinstance(chunk, BlockEnd):
                    blocks.append(chunk.block)
                elif isinstance(chunk, Used):
                    used = chunk
                elif isinstance(chunk, Finished):
                    besides += [_priced(each, llm.facts(model or request.model)) for model, each in used.besides]
                    message = AssistantMessage(blocks=blocks)
                    used = _counted(used, request, size_of(message) if blocks else 0)
                    usage = _priced(used, llm.facts(request.model))
                    return _not_empty(Answer(message, chunk.reason, usage, request.model))
        raise LlmError(ErrorCode.BROKEN_STREAM, "The model's stream ended before its answer did.")
    except LlmError:
        if streamed or used.usage.tokens:
            besides.append(_priced(_counted(used, request, streamed // CHARACTERS_PER_TOKEN), llm.facts(request.model)))
        raise


def _require_prices(llm: Llm, generation: Generation) -> None:
    model = generation.request.model
    facts = llm.facts(model)
    if generation.cap and None in (facts.input_price, facts.output_price):
        raise LlmError(
            ErrorCode.UNSUPPORTED,
            f"The model {model} has no prices, so {generation.cap} could never stop it. Set `prices` in the config of "
            f"the provider '{generation.provider}', like {{input: 3, output: 15}} in US dollars for a million tokens, "
            "or 0 for a free model. Or bound tokens instead.",
        )


def _counted(used: Used, request: LlmRequest, output: int) -> Used:
    """With an estimate for what the server did not count, since that would escape every cap."""
    missing: dict[str, int] = {}
    if not used.usage.input_tokens:
        missing["input_tokens"] = len(request.preamble) // CHARACTERS_PER_TOKEN + sum(map(size_of, request.messages))
    if not used.usage.output_tokens and output:
        missing["output_tokens"] = output
    return replace(used, usage=used.usage.model_copy(update={**missing, "estimated": True})) if missing else used


def _priced(used: Used, facts: ModelFacts) -> Usage:
    return used.usage.model_copy(update={"cost": used.cost or facts.cost(used.usage, used.cache_writes)})


def _not_empty(answer: Answer) -> Answer:
    if answer.finish in (Finish.STOP, Finish.TOOL_CALLS) and not (answer.message.text.strip() or answer.message.calls):
        raise LlmError(ErrorCode.BROKEN_STREAM, "The model's answer was empty.")
    return answer
