"""What a model's server says of it: above all its window, which a server of one's own often makes small."""

import asyncio
import math
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import httpx

from seams.llm import catalog
from seams.llm.assembly import tokens
from seams.llm.definition import ModelFacts
from seams.llm.endpoint import UNREACHABLE, Endpoint

FRESH_FOR = 600
ASK_AGAIN_AFTER = 30
"""Seconds, for a server that has answered and for one that had nothing to say, perhaps because it was starting."""

OLLAMA_REMEDY = "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more, or raise num_ctx in the model's Modelfile."
LLAMA_CPP_REMEDY = "Start llama.cpp with --ctx-size 32768 or more for each of its --parallel slots."
VLLM_REMEDY = "Start vLLM with --max-model-len 32768 or more."

_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")
_PRICE_FIELDS = ("prompt", "completion", "input_cache_read", "input_cache_write")
_ODD_SHAPE = (AttributeError, LookupError, TypeError, ValueError, StopIteration)


@dataclass(frozen=True)
class Served:
    """None is what the server did not say."""

    context: int | None = None
    images: bool | None = None
    prices: ModelFacts | None = None
    remedy: str = ""
    """How to widen the window. Only a server of one's own has one."""
    truncates: bool = False
    """It drops what does not fit of a prompt, and does not say so."""


class Discovery:
    def __init__(self, endpoint: Endpoint, base: httpx.URL) -> None:
        """`base` is the URL below which the server lists its models, which usually ends in /v1."""
        self._endpoint, self._base = endpoint, base
        self._served: dict[str, Served] = {}
        self._fresh_until: dict[str, float] = {}
        self._asking: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def of(self, model: str) -> Served:
        return self._served.get(model) or Served()

    def has_asked(self, model: str) -> bool:
        return model in self._fresh_until

    async def refresh(self, model: str) -> None:
        if self.of(model).truncates:
            # Any of its clients can make Ollama load the model again with another window.
            with suppress(*UNREACHABLE):
                self._served[model] = await self._ollama(model) or self.of(model)
        if self._stale(model):
            async with self._asking[model]:
                if self._stale(model):
                    self._fresh_until[model] = await self._update(model) + time.monotonic()

    async def _update(self, model: str) -> float:
        """Returns for how many seconds the server need not be asked again."""
        began = time.monotonic()
        try:
            served = await self._ask(model)
        except UNREACHABLE:
            return time.monotonic() - began  # so that those who waited for this attempt do not each make their own
        self._served[model] = served or self.of(model)
        return FRESH_FOR if served else ASK_AGAIN_AFTER

    def _stale(self, model: str) -> bool:
        return time.monotonic() >= self._fresh_until.get(model, -math.inf)

    async def _ask(self, model: str) -> Served | None:
        await asyncio.to_thread(catalog.find, self._endpoint.address, model)  # off the loop, since it loads the table
        own = (
            None if catalog.is_hosted(self._endpoint.address) else await self._ollama(model) or await self._llama_cpp()
        )
        return own or _listed(await self._endpoint.look_up(self._at("/models")), model)

    def _at(self, path: str, root: bool = False) -> httpx.URL:
        prefix = self._base.path.rstrip("/")
        return self._base.copy_with(path=(prefix.removesuffix("/v1") if root else prefix) + path)

    async def _ollama(self, model: str) -> Served | None:
        """It gives the window only of a model that is loaded, which a request for an answer brings about."""
        running = await self._endpoint.look_up(self._at("/api/ps", root=True))
        if not isinstance(running.get("models"), list):
            return None
        served = Served(images=self.of(model).images, remedy=OLLAMA_REMEDY, truncates=True)
        with suppress(*_ODD_SHAPE):
            names = (model.lower(), f"{model.lower()}:latest")
            loaded = next(each for each in running["models"] if (each.get("name") or each["model"]).lower() in names)
            served = replace(served, context=tokens(loaded["context_length"]) or None)
        if served.images is None:
            shown = await self._endpoint.look_up(self._at("/api/show", root=True), {"model": model})
            with suppress(*_ODD_SHAPE):
                served = replace(served, images="vision" in shown["capabilities"])
        return served

    async def _llama_cpp(self) -> Served | None:
        props = await self._endpoint.look_up(self._at("/props", root=True))
        with suppress(*_ODD_SHAPE):
            if context := tokens(props["default_generation_settings"]["n_ctx"]):
                return Served(context, (props.get("modalities") or {}).get("vision"), remedy=LLAMA_CPP_REMEDY)
        return None


def _listed(listing: dict[str, Any], model: str) -> Served | None:
    try:
        entries = {each["id"]: each for each in listing["data"]}
        # OpenRouter lists no entry for a variant that only chooses the route, such as `:nitro`.
        entry = entries.get(model) or entries[model.rpartition(":")[0]]
        context = next(filter(None, (tokens(entry.get(field)) for field in _WINDOW_FIELDS)), None)
        takes = (entry.get("architecture") or {}).get("input_modalities")
        remedy = VLLM_REMEDY if "max_model_len" in entry else ""
        return Served(context, "image" in takes if takes else None, _prices(entry.get("pricing")), remedy)
    except _ODD_SHAPE:
        return None


def _prices(pricing: Any) -> ModelFacts | None:
    """OpenRouter's, in US dollars a token. It gives -1 where the price depends on the route."""
    with suppress(*_ODD_SHAPE):
        fresh, output, cached, written = (float(pricing[f]) * 1e6 if pricing.get(f) else None for f in _PRICE_FIELDS)
        if all(price is not None and 0 <= price < 1e6 for price in (fresh, output)):
            return ModelFacts(input_price=fresh, output_price=output, cached_price=cached, cache_write_price=written)
    return None
