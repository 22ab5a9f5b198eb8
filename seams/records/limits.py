"""Limits that hold across all workers."""

from datetime import timedelta
from typing import Self

from pydantic import Field, field_validator, model_validator

from seams.records.base import Count, Line, Record, Request
from seams.records.durations import parse_duration

MAX_RATE = 100_000


def parse_rate(rate: str) -> tuple[int, timedelta]:
    """`10/m` or `100/5m`, as a count and a period."""
    count, _, period = (part.strip() for part in rate.partition("/"))
    if not (count.isdecimal() and period and 1 <= int(count) <= MAX_RATE):
        raise ValueError(f"{rate!r} is not a rate. Write it like 10/m or 100/5m, with a count from 1 to {MAX_RATE}.")
    return int(count), parse_duration(period if period[0].isdecimal() else f"1{period}")


class LimitSpec(Request):
    concurrency: Count | None = None
    rate: Line | None = None
    """Starts in a period: `10/m`, `100/5m`."""
    tokens: int | None = Field(default=None, ge=0, le=10**15)
    spend: float | None = Field(default=None, ge=0, le=10**9)
    """In US dollars."""

    @field_validator("rate")
    @classmethod
    def _is_a_rate(cls, rate: str | None) -> str | None:
        if rate:
            parse_rate(rate)
        return rate

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if all(bound is None for bound in (self.concurrency, self.rate, self.tokens, self.spend)):
            raise ValueError("Give at least one of concurrency, rate, tokens and spend.")
        return self


class Limit(Record):
    name: str
    concurrency: int | None = None
    rate: str | None = None
    tokens: int | None = None
    spend: float | None = None
    running: int = 0
    """This and the figures below are summed over the names that a `*` matches."""
    waiting: int = 0
    tokens_used: int = 0
    spent: float = 0
