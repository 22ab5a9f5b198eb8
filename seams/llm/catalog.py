"""The windows and prices of well-known models, from the table that the package genai-prices keeps."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from seams.llm.definition import ModelFacts

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_ONLY_HOSTED = re.compile(r"gpt-(?!oss)|o\d|claude-|gemini-|grok-|deepseek-(chat|reasoner|flash|v[4-9])", re.IGNORECASE)
"""Whoever serves one of these passes it on from its maker. An open model's window and price depend on its server."""
_PRICES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


def _table() -> Any:
    """Loading it takes a tenth of a second, so it waits until a model may be in it."""
    return import_module("genai_prices.data_snapshot").get_snapshot()


@lru_cache(1000)
def is_hosted(url: str) -> bool:
    """Whether the URL is that of a provider in the table."""
    return url.startswith("https:") and any(re.match(each.api_pattern, url) for each in _table().providers)


@lru_cache(1000)
def find(url: str, model: str) -> "ModelInfo | None":
    if not (is_hosted(url) or _ONLY_HOSTED.match(model)):
        return None
    try:
        found: ModelInfo = _table().find_provider_model(model, None, None, url if is_hosted(url) else None)[1]
    except LookupError:
        return None
    return found


def prices_of(entry: "ModelInfo") -> ModelFacts:
    """As they are at this hour. A price in the table is a number, or a base and the tiers for longer prompts."""
    current = entry.get_prices(datetime.now(UTC))
    prices = [getattr(current, name, None) for name in _PRICES]

    def beyond(start: int) -> ModelFacts:
        return ModelFacts(ModelFacts.context, *(_price(each, start) for each in prices))  # type: ignore[arg-type]

    starts = sorted({tier.start for each in prices for tier in getattr(each, "tiers", ())})
    return replace(beyond(0), tiers=tuple((start, beyond(start)) for start in starts))


def _price(price: Any, start: int) -> float | None:
    if not hasattr(price, "tiers"):
        return None if price is None else float(price)
    return float([price.base, *(tier.price for tier in price.tiers if tier.start <= start)][-1])
