"""The count of tokens and money, as servers of either of OpenAI's protocols report it."""

from typing import Any

from seams.llm.assembly import tokens
from seams.llm.definition import Used
from seams.records.runs import Usage

MAX_COST = 10**6


def used_of(usage: dict[str, Any]) -> Used:
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    counts = usage | {name: count for name, count in details.items() if count}

    def count(*names: str) -> int:
        return next(filter(None, (tokens(counts.get(name)) for name in names)), 0)

    prompt = count("prompt_tokens", "input_tokens")
    # Gemini and Grok count their thinking only in the total.
    output = max(count("completion_tokens", "output_tokens"), count("total_tokens") - prompt if prompt else 0)
    cached = min(count("cached_tokens", "prompt_cache_hit_tokens"), prompt)
    written = min(count("cache_write_tokens", "cache_creation_input_tokens"), prompt - cached)
    return Used(Usage(input_tokens=prompt, output_tokens=output, cached_tokens=cached), written, cost_of(usage))


def cost_of(usage: dict[str, Any]) -> float | None:
    """With the user's own key to the provider behind it, OpenRouter's `cost` is only its fee."""
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else None
    parts = [each for each in (usage.get("cost"), upstream) if isinstance(each, int | float) and 0 <= each < MAX_COST]
    return sum(parts) if parts else None
