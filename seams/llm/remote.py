"""What the adapters for models behind HTTP share: their config, their mounting and the life of one stream."""

import base64
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from datetime import timedelta
from functools import lru_cache
from hashlib import sha256
from typing import Annotated, Any, ClassVar

import httpx
from pydantic import Field, StringConstraints

from seams.errors import InvalidInput, SeamsError
from seams.kernel import Config, Context, Unconfigured
from seams.llm import catalog
from seams.llm.assembly import Assembly
from seams.llm.definition import ErrorCode, Llm, LlmChunk, LlmError, LlmRequest, Llms, ModelFacts, Used
from seams.llm.discovery import Discovery
from seams.llm.endpoint import Endpoint, Remedies
from seams.llm.prompt_size import PromptSizer
from seams.llm.recovery import Attempt, Quirk, Recovery
from seams.records.base import Count, HeaderValue, Name
from seams.records.durations import Duration
from seams.records.messages import CallBlock, Finish, Image
from seams.records.runs import Usage
from seams.records.schemas import parse_json
from seams.runtime.host import Host

DEFAULT_PROVIDER = "model"
"""The provider of this name takes from the `SEAMS_MODEL*` settings what its row does not say."""
NO_MODEL = (
    "No model is set. Set one with `seams config set SEAMS_MODEL=NAME SEAMS_MODEL_URL=URL` (the provider's "
    "base URL, such as http://localhost:11434/v1). Add SEAMS_MODEL_KEY=KEY if it needs a key."
)
MOST_TOOLS = 128
"""What most servers of chat completions take."""

Price = Annotated[float, Field(ge=0, le=10**6)]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]+$")]


class Prices(Config):
    """In US dollars for a million tokens."""

    input: Price = 0
    output: Price = 0
    cached: Price | None = None
    cache_write: Price | None = None


class ModelConfig(Config):
    context: int | None = Field(default=None, ge=1000)
    prices: Prices | None = None
    images: bool | None = None
    """Whether it takes images. By default, unless its server says that it does not."""


class RemoteConfig(ModelConfig):
    name: Name | None = None
    url: str | None = Field(default=None, repr=False)
    key: str | None = Field(default=None, repr=False)
    model: str | None = None
    models: dict[str, ModelConfig] = {}
    """Other models of the same provider, where their window or prices differ."""
    max_tokens: Count | None = None
    body: dict[str, Any] = {}
    headers: dict[HeaderName, HeaderValue] = Field(default={}, repr=False)
    connect_timeout: Duration = timedelta(seconds=5)
    idle_timeout: Duration = timedelta(minutes=10)
    timeout: Duration = timedelta(hours=1)


class Reader(ABC):
    """Reads the events of one answer."""

    def __init__(self, assembly: Assembly) -> None:
        self.assembly = assembly
        self.finish: Finish | None = None
        """Set once the answer is known to be whole."""
        self.used = Used(Usage())
        self.sent: dict[str, Any] = {}
        """The body of the request."""
        self.error: Any = None
        """An error that an event holds in a place of the protocol's own."""

    @abstractmethod
    def read(self, event: dict[str, Any]) -> None: ...

    def unknown_finish(self) -> Finish:
        """For a reason to stop that is not known. Text can still be read, but calls are not safe to run."""
        return Finish.REFUSAL if any(draft.kind == "tool-call" for draft in self.assembly.drafts) else Finish.STOP

    def close(self) -> None:
        assert self.finish
        self.assembly.finish(self.finish, self.used)


class RemoteLlm(Llm):
    path: ClassVar[str]
    last_event: ClassVar[str]
    default_url: ClassVar[str | None] = None
    quirks: ClassVar[tuple[Quirk, ...]] = ()

    def __init__(self, config: RemoteConfig, remedies: Remedies) -> None:
        self.config = config
        self.default_model, self.idle_timeout = config.model, config.idle_timeout
        key = (config.key or "").strip() or None
        if key and not (key.isascii() and key.isprintable()):
            raise InvalidInput(f"Check {remedies.key}: it holds a character that no key has. Copy the key again.")
        headers = httpx.Headers(self.headers(key))
        headers.update(config.headers)
        url = self._locate(config.url or self.default_url or "", remedies.url)
        timeouts = config.connect_timeout, config.idle_timeout, config.timeout
        self.endpoint = Endpoint(url, headers, key, remedies, *timeouts)
        base = url.copy_with(path=url.path.removesuffix(self.path.removeprefix("/v1")) or "/")
        self._discovery = Discovery(self.endpoint, base)
        self._recovery = Recovery(self.endpoint.address, self.quirks)
        self._sizers: dict[str, PromptSizer] = defaultdict(PromptSizer)

    @abstractmethod
    def headers(self, key: str | None) -> dict[str, str]: ...

    @abstractmethod
    def body(self, request: Attempt) -> dict[str, Any]: ...

    @abstractmethod
    def reader(self) -> Reader: ...

    @classmethod
    def mount(cls, ctx: Context, config: RemoteConfig) -> None:
        name = config.name or ctx.id
        remedies = {field: f"the {field} in the config of the row '{ctx.id}'" for field in ("url", "key", "model")}
        if name == DEFAULT_PROVIDER:
            settings = ctx[Host].settings
            names = {"model": "model", "url": "model_url", "key": "model_key", "context": "model_context"}
            unset = {field: setting for field, setting in names.items() if not getattr(config, field)}
            config = config.model_copy(update={field: getattr(settings, setting) for field, setting in unset.items()})
            remedies |= {field: f"SEAMS_{unset[field].upper()}" for field in unset.keys() & remedies.keys()}
            if not (config.model or config.url):
                raise Unconfigured(NO_MODEL)
            if not config.model or not (config.url or cls.default_url):
                raise SeamsError(f"SEAMS_MODEL_URL is missing. {NO_MODEL}" if config.model else NO_MODEL)
        llm = cls(config, Remedies(**remedies))
        ctx.effect(llm.endpoint.close)
        ctx[Llms].add(ctx, name, llm)

    async def discover(self, model: str) -> None:
        await self._discovery.refresh(model)

    def facts(self, model: str) -> ModelFacts:
        """From the row, else from the server, else from the table. A window is never wider than the server's."""
        own, served = self.config.models.get(model, self.config), self._discovery.of(model)
        listed = None if served.remedy else catalog.find(self.endpoint.address, model)
        if prices := own.prices or self.config.prices:
            facts = ModelFacts(ModelFacts.context, prices.input, prices.output, prices.cached, prices.cache_write)
        else:
            facts = served.prices or (catalog.prices_of(listed) if listed else ModelFacts())
        remedy = "Choose a model with a larger one."
        if (context := own.context or self.config.context) and context < (served.context or context + 1):
            source, remedy = "as configured", "Raise SEAMS_MODEL_CONTEXT, or `context` on the model's row."
        elif context := served.context:
            source, remedy = "as its server says", served.remedy or remedy
        elif context := listed.context_window if listed else None:
            source = "as published"
        else:
            context, source = (
                ModelFacts.context,
                "assumed: if it is not, set SEAMS_MODEL_CONTEXT or its row's `context`",
            )
        told = (own.images, self.config.images, served.images, True)
        images = next(each for each in told if each is not None) and model not in self._recovery.text_only
        return replace(facts, context=context, images=images, context_source=source, context_remedy=remedy)

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmChunk, None]:
        if request.tool_choice == "required" and not request.tools:
            raise LlmError(ErrorCode.UNSUPPORTED, "A tool call is required, but no tool is offered.")
        if not self._discovery.has_asked(request.model):
            await self.discover(request.model)
        attempt = self._recovery.first(request, self.facts(request.model).images)
        self._require_room(attempt)
        while True:
            reader = self.reader()
            reader.assembly.maker = attempt.maker
            try:
                async with aclosing(self._read(attempt, reader)) as chunks:
                    async for chunk in chunks:
                        yield chunk
                break
            except LlmError as error:
                if reader.assembly.drafts or not (amended := self._recovery.after(attempt, error)):
                    raise _with_remedy(error, request) from None
                attempt = amended
        self._recovery.accepted(attempt)
        if self._discovery.of(request.model).truncates:
            await self.discover(request.model)  # only now is the model sure to be loaded
            self._require_room(attempt, reader.used.usage.input_tokens)
            self._sizers[request.model].learn(attempt, reader.used.usage.input_tokens)
        reader.close()
        for chunk in reader.assembly.take():
            yield chunk

    async def _read(self, attempt: Attempt, reader: Reader) -> AsyncGenerator[LlmChunk, None]:
        body = {key: value for key, value in (self.body(attempt) | self.config.body).items() if value is not None}
        reader.sent = body
        async with aclosing(self.endpoint.events(body, self.last_event)) as events:
            async for event in events:
                # OpenRouter follows an answer that reached its length limit with an error that says so again.
                if event.get("error") and reader.finish is not Finish.LENGTH:
                    raise self.endpoint.failure(event["error"])
                try:
                    reader.read(event)
                except (AttributeError, LookupError, TypeError, ValueError) as error:
                    problem = f"sent an event of an unexpected shape ({error!r:.200})."
                    raise LlmError(ErrorCode.BROKEN_STREAM, f"{self.endpoint.name} {problem}") from None
                if reader.error:
                    raise self.endpoint.failure(reader.error)
                for chunk in reader.assembly.take():
                    yield chunk
        if reader.finish is None:
            raise LlmError(ErrorCode.BROKEN_STREAM, f"{self.endpoint.name} stopped before its answer was complete.")

    def _require_room(self, request: LlmRequest, counted: int = 0) -> None:
        """Report the overflow that a server would hide."""
        served = self._discovery.of(request.model)
        if not (served.truncates and served.context):
            return
        if (size := max(self._sizers[request.model].estimate(request), counted)) >= served.context:
            raise LlmError(
                ErrorCode.CONTEXT_OVERFLOW,
                f"{self.endpoint.name} has a window of {served.context:,} tokens, and would drop part of this prompt "
                f"of about {size:,}. {served.remedy}",
            )

    def _locate(self, base: str, setting: str) -> httpx.URL:
        try:
            url = httpx.URL(base.strip())
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) <= 65535:
            raise InvalidInput(f"Set {setting} to the model's base URL, such as http://localhost:11434/v1.")
        prefix = url.path.rstrip("/") or ("/v1" if url.host.endswith("api.openai.com") else "")
        for segment in reversed(self.path.split("/")[1:]):
            prefix = prefix.removesuffix(f"/{segment}")
        return url.copy_with(path=prefix + self.path)


def _with_remedy(error: LlmError, request: LlmRequest) -> LlmError:
    if error.code is not ErrorCode.BAD_REQUEST:
        return error
    if len(request.tools) > MOST_TOOLS:
        many = f"It was offered {len(request.tools)} tools, and many servers take {MOST_TOOLS}."
        return LlmError(error.code, f"{error} {many} Choose fewer with the agent's `tools` setting.")
    if "/v1/responses" in error.body:
        remedy = "Set SEAMS_MODEL_PROTOCOL=openai-responses, or use the plugin llm-openai-responses."
        return LlmError(error.code, f"{error} {remedy}")
    if request.reasoning and "effort" in error.body:
        return LlmError(error.code, f"{error} The agent's `reasoning` is {request.reasoning}: choose another level.")
    return error


def encoded(image: Image) -> str:
    return base64.b64encode(image.data or b"").decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{encoded(image)}"


def short_id(id: str) -> str:
    """A call's id as nine letters and digits, which every server takes and Mistral insists on."""
    if re.fullmatch(r"[A-Za-z0-9]{9}", id):
        return id
    return base64.b32encode(sha256(ascii(id).encode()).digest()).decode()[:9]


def replayable(call: CallBlock) -> tuple[str, dict[str, Any] | None]:
    """A call's name and arguments, the latter None if they are no JSON object.

    Providers refuse a whole history for one malformed call in it, even one that their own model made.
    """
    short = len(call.name) + len(call.arguments) <= 2000
    return (_remembered if short else _replayable)(call.name, call.arguments)


def _replayable(name: str, text: str) -> tuple[str, dict[str, Any] | None]:
    try:
        arguments = parse_json(text)
    except ValueError:
        arguments = None
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed", arguments if isinstance(arguments, dict) else None


_remembered = lru_cache(maxsize=4096)(_replayable)
"""Every request holds all of its session's calls again."""
