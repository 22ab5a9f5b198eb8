"""What the adapters for models behind HTTP share: their config, their mounting and the life of one stream."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import timedelta
from typing import Annotated, Any, ClassVar

import httpx
from pydantic import Field, StringConstraints

from seams.errors import InvalidInput, SeamsError
from seams.host import Host
from seams.kernel import Config, Context, Unconfigured
from seams.llm.assembly import Assembly
from seams.llm.definition import ErrorCode, Llm, LlmChunk, LlmError, LlmRequest, Llms, ModelFacts, Used
from seams.llm.endpoint import Endpoint, Remedies
from seams.records.base import Count, HeaderValue, Name
from seams.records.durations import Duration
from seams.records.messages import CallBlock, Finish
from seams.records.runs import Usage
from seams.records.schemas import parse_json

DEFAULT_PROVIDER = "model"
"""The provider of this name takes from the `SEAMS_MODEL*` settings what its row does not say."""
NO_MODEL = (
    "No model is set. Set one with `seams config set SEAMS_MODEL=NAME SEAMS_MODEL_URL=URL` (an OpenAI-compatible "
    "base URL, such as http://localhost:11434/v1). Add SEAMS_MODEL_KEY=KEY if it needs a key."
)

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

    @abstractmethod
    def read(self, event: dict[str, Any]) -> None: ...

    def close(self) -> None:
        assert self.finish
        self.assembly.finish(self.finish, self.used)


class RemoteLlm(Llm):
    path: ClassVar[str]
    last_event: ClassVar[str]
    default_url: ClassVar[str | None] = None

    def __init__(self, config: RemoteConfig, remedies: Remedies) -> None:
        self.config = config
        self.default_model = config.model
        key = (config.key or "").strip() or None
        if key and not (key.isascii() and key.isprintable()):
            raise InvalidInput(f"Check {remedies.key}: it holds a character that no key has. Copy the key again.")
        headers = httpx.Headers(self.headers(key))
        headers.update(config.headers)
        url = self._locate(config.url or self.default_url or "", remedies.url)
        timeouts = config.connect_timeout, config.idle_timeout, config.timeout
        self.endpoint = Endpoint(url, headers, key, remedies, *timeouts)

    @abstractmethod
    def headers(self, key: str | None) -> dict[str, str]: ...

    @abstractmethod
    def body(self, request: LlmRequest) -> dict[str, Any]: ...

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

    def facts(self, model: str) -> ModelFacts:
        own = self.config.models.get(model, self.config)
        context = own.context or self.config.context or ModelFacts.context
        if not (prices := own.prices or self.config.prices):
            return ModelFacts(context)
        return ModelFacts(context, prices.input, prices.output, prices.cached, prices.cache_write)

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmChunk, None]:
        if request.tool_choice == "required" and not request.tools:
            raise LlmError(ErrorCode.UNSUPPORTED, "A tool call is required, but no tool is offered.")
        body = {key: value for key, value in (self.body(request) | self.config.body).items() if value is not None}
        reader = self.reader()
        async with aclosing(self.endpoint.events(body, self.last_event)) as events:
            async for event in events:
                try:
                    reader.read(event)
                except (AttributeError, LookupError, TypeError, ValueError) as error:
                    problem = f"sent an event of an unexpected shape ({error!r:.200})."
                    raise LlmError(ErrorCode.BROKEN_STREAM, f"{self.endpoint.name} {problem}") from None
                for chunk in reader.assembly.take():
                    yield chunk
        if reader.finish is None:
            raise LlmError(ErrorCode.BROKEN_STREAM, f"{self.endpoint.name} stopped before its answer was complete.")
        reader.close()
        for chunk in reader.assembly.take():
            yield chunk

    def _locate(self, base: str, setting: str) -> httpx.URL:
        try:
            url = httpx.URL(base.strip())
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) <= 65535:
            raise InvalidInput(f"Set {setting} to the model's base URL, such as http://localhost:11434/v1.")
        prefix = url.path.rstrip("/")
        for segment in reversed(self.path.split("/")[1:]):
            prefix = prefix.removesuffix(f"/{segment}")
        return url.copy_with(path=prefix + self.path)


def replayable(call: CallBlock) -> tuple[str, dict[str, Any] | None]:
    """A call's name and arguments, the latter None if they are no JSON object.

    Providers refuse a whole history for one malformed call in it, even one that their own model made.
    """
    try:
        arguments = parse_json(call.arguments)
    except ValueError:
        arguments = None
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"
    return name, arguments if isinstance(arguments, dict) else None
