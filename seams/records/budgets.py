"""What one turn may use, its children included."""

from datetime import timedelta

from pydantic import Field

from seams.records.base import Count, Request
from seams.records.durations import Duration, format_duration
from seams.records.runs import Usage


class Budget(Request):
    steps: Count | None = None
    tokens: int | None = Field(default=None, ge=1)
    spend: float | None = Field(default=None, gt=0)
    """In US dollars, by the model's configured prices."""
    time: Duration | None = None
    """From the turn's start, time spent parked included."""

    def exhausted(self, steps: int, usage: Usage, elapsed: timedelta) -> str | None:
        """Which part leaves no room for another model request."""
        if self.steps and steps >= self.steps:
            return f"{self.steps} steps"
        if self.tokens and usage.tokens >= self.tokens:
            return f"{self.tokens:,} tokens"
        if self.spend and usage.cost >= self.spend:
            return f"${self.spend:g}"
        if self.time and elapsed >= self.time:
            return format_duration(self.time)
        return None
