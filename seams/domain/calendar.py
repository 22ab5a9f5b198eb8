"""When a schedule is due. Instants are seconds since the epoch."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from heapq import merge
from itertools import groupby, islice, takewhile, tee
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from seams.domain.cron import five_fields, plainly_spelled
from seams.errors import InvalidInput
from seams.records.schedules import CatchUp, Timing

SHORTEST_INTERVAL = 1.0
MAX_CATCH_UP = 100
ON_TIME = 60.0
"""An occurrence that is fired within this many seconds was not missed."""
LAST_YEAR = 2999
_LAST_INSTANT = datetime(LAST_YEAR + 1, 1, 2, tzinfo=UTC).timestamp()

_LEAD = 3 * 3600
"""Longer than any change of the clocks."""


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def zone_name(name: str) -> str:
    if known := "UTC" if name == "UTC" else _zone_names().get(name.strip().lower()):
        return known
    raise InvalidInput(f"tz: {name!r} is not a time zone. Use an IANA name, like Europe/Berlin or UTC.")


def instant(time: datetime, tz: str) -> float:
    """A time without an offset is in `tz`. One that the clocks skip means the end of the gap, as in cron."""
    if not 1971 <= time.year <= LAST_YEAR:
        raise InvalidInput(f"{time.isoformat()} is out of range. Use a year from 1971 to {LAST_YEAR}.")
    return time.timestamp() if time.tzinfo else _first_reached(time, ZoneInfo(tz))


def _first_reached(wall: datetime, zone: ZoneInfo) -> float:
    late, early = wall.replace(tzinfo=zone).timestamp(), wall.replace(tzinfo=zone, fold=1).timestamp()
    offset = datetime.fromtimestamp(late, zone).utcoffset()
    minutes = range(math.ceil(early / 60) * 60, int(late), 60)
    return next((each for each in minutes if datetime.fromtimestamp(each, zone).utcoffset() == offset), late)


def _showing(walls: Iterable[datetime], zone: ZoneInfo, fold: int) -> Iterator[float]:
    """When the clocks show each of these times, for the first or for the second time."""
    for wall in walls:
        time = wall.replace(tzinfo=zone, fold=fold).timestamp()
        if datetime.fromtimestamp(time, zone).replace(tzinfo=None) == wall:
            yield time


def _by_cron(cron: str, zone: ZoneInfo, time: float, direction: int) -> Iterator[float]:
    """In order, with repeats. cronsim is given no zone: it can loop for ever where clocks change off the hour."""
    changing = len({datetime.fromtimestamp(time + shift, zone).utcoffset() for shift in (-_LEAD, _LEAD)}) > 1
    start = datetime.fromtimestamp(time - direction * (_LEAD if changing else 1), zone).replace(tzinfo=None, fold=0)
    line = CronSim(" ".join(five_fields(cron)), start, reverse=direction < 0)
    walls = takewhile(lambda wall: wall.year <= LAST_YEAR, line)
    if len(line.hours) < 24:
        return (_first_reached(wall, zone) for wall in walls)
    # A line for every hour keeps its pace through a change.
    return iter(merge(*(_showing(each, zone, fold) for fold, each in enumerate(tee(walls))), reverse=direction < 0))


@dataclass(frozen=True)
class Calendar:
    """A timing with nothing left relative: `at` alone, `every` from the anchor `at`, or `cron`."""

    at: float | None = None
    every: float | None = None
    cron: str | None = None
    tz: str = "UTC"
    until: float | None = None

    @classmethod
    def of(cls, timing: Timing, now: float) -> "Calendar":
        tz = zone_name(timing.tz)
        until = instant(timing.until, tz) if timing.until else None
        if timing.cron:
            cron = plainly_spelled(timing.cron)
            try:
                next(CronSim(" ".join(five_fields(cron)), datetime.fromtimestamp(now, UTC)))
            except (CronSimError, StopIteration):
                raise InvalidInput(f"cron: {timing.cron!r} can never fire. Check its day, month and weekday.") from None
            return cls(cron=cron, tz=tz, until=until)
        if timing.every:
            if timing.every.total_seconds() < SHORTEST_INTERVAL:
                raise InvalidInput(f"every: the shortest interval is {SHORTEST_INTERVAL:g}s.")
            # An anchor that was rounded up would itself be the first occurrence.
            anchor = round(now, 3) if round(now, 3) <= now else round(now - 0.001, 3)
            return cls(anchor, timing.every.total_seconds(), tz=tz, until=until)
        at = instant(timing.at, tz) if timing.at else now + (timing.in_.total_seconds() if timing.in_ else 0)
        return cls(round(at, 3), tz=tz, until=until)

    def after(self, time: float) -> Iterator[float]:
        """The occurrences later than `time`, in order."""
        coming = (each for each in self._walk(time, 1) if each > time)
        return takewhile(lambda each: each <= (self.until or _LAST_INSTANT), coming)

    def back_from(self, time: float) -> Iterator[float]:
        """The occurrences up to and including `time`, latest first."""
        time = min(time, self.until or time)
        return (each for each in self._walk(time, -1) if each <= time)

    def _walk(self, time: float, direction: int) -> Iterator[float]:
        """Starts a little before `time`, as seen in the walk's direction."""
        if self.cron:
            yield from (each for each, _ in groupby(_by_cron(self.cron, ZoneInfo(self.tz), time, direction)))
        elif self.every and self.at is not None:
            step = math.floor((time - self.at) / self.every) - direction
            while True:
                yield round(self.at + step * self.every, 3)
                step += direction
        elif self.at is not None:
            yield self.at


@dataclass(frozen=True)
class Firing:
    due: list[float]
    missed: tuple[float, float] | None
    """The first and the last of the occurrences that get no run."""
    next_at: float | None


def firing(calendar: Calendar, first: float, now: float, catch_up: CatchUp) -> Firing:
    """What becomes of the occurrences from `first` to `now`."""
    keep = MAX_CATCH_UP if catch_up is CatchUp.ALL else 1
    passed = list(islice(takewhile(lambda each: each >= first, calendar.back_from(now)), keep + 1)) or [first]
    if catch_up is CatchUp.NONE and now - passed[0] > ON_TIME:
        keep = 0
    missed = (first, passed[keep]) if len(passed) > keep else None
    return Firing(passed[:keep][::-1], missed, next(calendar.after(now), None))


def spoken(time: float, tz: str) -> str:
    return f"{datetime.fromtimestamp(time, ZoneInfo(tz)):%Y-%m-%d %H:%M:%S} {tz}"
