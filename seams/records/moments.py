"""A moment in the past, as a filter takes it: a time, or how long ago."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import PlainValidator, WithJsonSchema

from seams.errors import InvalidInput
from seams.records.durations import parse_duration


def parse_moment(text: str) -> datetime | timedelta | None:
    if not text:
        return None
    try:
        return datetime.fromisoformat(text.strip().upper()) if "-" in text else parse_duration(text)
    except ValueError:
        raise InvalidInput(
            f"{text!r:.60} is not a time. Write it like 2030-01-31 or 2030-01-31T08:00Z, or as how long ago, like 2h."
        ) from None


def seconds_of(moment: datetime | timedelta | None, now: float) -> float | None:
    """A time without an offset is in UTC."""
    if isinstance(moment, timedelta):
        return now - moment.total_seconds()
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


Moment = Annotated[
    datetime | timedelta | None,
    PlainValidator(parse_moment),
    WithJsonSchema({"type": "string", "examples": ["2030-01-31T08:00Z", "2h"]}),
]
