"""Cron lines as people type them: their plain spelling, and where one will not do what it seems to say."""

import re
from calendar import monthrange
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

from cronsim import CronSim, CronSimError

from seams.errors import InvalidInput

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_HELP = "Write five fields (minute hour day month weekday), like '30 2 * * MON-FRI', or a word like @daily."
_REMEDIES = {
    r"^@every\b": "For an interval, use `every`.",
    r"^@reboot\b": "A schedule goes by the clock, and cannot run at a start.",
    r"^(CRON_)?TZ=": "Give the zone as `tz`.",
    r"^(cron|rate)\(": "Leave out what is around the fields. For an interval, use `every`.",
    r"[\"'`]": "Leave out the quotes.",
    r",\s|\s,": "A list has no spaces.",
    r"^(\S+\s+){5}[\d*?,/-]*(SUN|MON|TUE|WED|THU|FRI|SAT|$)": "There is no field for seconds, and none for the year.",
    r"^(\S+\s+){5}\S": "The command is no part of it.",
}
_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
_WEEKDAYS = "SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY"
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class _Field:
    noun: str
    values: range
    within: str
    """The period with which its count starts again."""
    forms: str
    names: tuple[str, ...] = ()

    @property
    def highest(self) -> int:
        return 7 if self.noun == "weekday" else self.values[-1]

    def number(self, word: str) -> int | None:
        if word.isascii() and word.isdigit():
            return int(word)
        return next((number for number, name in enumerate(self.names, self.values[0]) if name[:3] == word), None)


_FIELDS = (
    _Field("minute", range(60), "hour", "0 to 59"),
    _Field("hour", range(24), "day", "0 to 23, where 0 is midnight"),
    _Field("day", range(1, 32), "month", "1 to 31, L for the last, or LW for the last weekday"),
    _Field("month", range(1, 13), "year", "1 to 12, or JAN to DEC", tuple(_MONTHS.split())),
    _Field("weekday", range(7), "week", "0 to 7, SUN to SAT, MON#2 or FRIL", tuple(_WEEKDAYS.split())),
)


def five_fields(cron: str) -> list[str]:
    """As cronsim takes them, of a line that is `plainly_spelled`."""
    fields = _MACROS.get(cron.strip().lower(), cron).upper().split()
    if len(fields) != 5:
        remedy = next((f" {text}" for sign, text in _REMEDIES.items() if re.search(sign, cron.strip(), re.I)), "")
        raise InvalidInput(f"cron: {cron!r} is not a cron line.{remedy} {_HELP}")
    # cronsim reads SUN as 0 also where it ends a range, as in FRI-SUN.
    terms = fields[4].split(",")
    return [*fields[:4], ",".join(each if each == "SUN-SUN" else re.sub(r"-SUN\b", "-7", each) for each in terms)]


def plainly_spelled(cron: str) -> str:
    """The line itself, or the same times without `?`, long names and ranges that wrap. Every release reads those."""
    typed = five_fields(cron)
    plain = [
        ",".join(_plain_term(field, term) for term in text.split(","))
        for field, text in zip(_FIELDS, typed, strict=True)
    ]
    for index, field in enumerate(_FIELDS):
        try:
            CronSim(" ".join(text if at == index else "*" for at, text in enumerate(plain)), _ANY_TIME)
        except (CronSimError, ValueError, TypeError, AssertionError):  # the last three for a step on L or #
            raise InvalidInput(
                f"cron: {cron!r} has the {field.noun} {typed[index]!r}. That field takes {field.forms}. "
                "It also takes *, a list like 1,3, a range like 1-5 and a step like */2."
            ) from None
    return cron if plain == typed else " ".join(plain)


def _plain_term(field: _Field, term: str) -> str:
    if term == "?" and field.noun in ("day", "weekday"):
        return "*"
    term = re.sub(r"[A-Z]{4,}", lambda word: _short_name(field, word[0]), term.replace("\N{EN DASH}", "-"))
    if field.noun == "weekday" and term.endswith("L") and term.isalpha():
        return term if (last := field.number(term[:-1])) is None else f"{last}L"
    if not (span := re.fullmatch(r"([A-Z0-9]+)-([A-Z0-9]+)(?:/0*([1-9][0-9]*))?", term)):
        return term
    start, end, values = field.number(span[1]), field.number(span[2]), list(field.values)
    if start is None or end is None or start <= end or start > field.highest or end not in values:
        return term
    around = (values * 2)[start - values[0] :]
    return ",".join(map(str, around[: around.index(end) + 1 : int(span[3] or 1)]))


def _short_name(field: _Field, word: str) -> str:
    return word[:3] if any(name.startswith(word) for name in field.names) else word


def cron_warnings(cron: str | None) -> list[str]:
    """Where a line will not do what it seems to say. A line that is refused has its error, and no warnings."""
    try:
        typed, plain = five_fields(cron or ""), five_fields(plainly_spelled(cron or ""))
        line = CronSim(" ".join(plain), _ANY_TIME)
    except (InvalidInput, CronSimError):
        return []
    steps = (_uneven_step(field, text) for field, text in zip(_FIELDS, typed, strict=True))
    found = [*filter(None, steps), *_stars(plain), *_days(typed, plain, line)]
    return [f"The cron line {cron!r} {each}" for each in found]


def _uneven_step(field: _Field, text: str) -> str | None:
    for term in text.split(","):
        span, _, digits = term.partition("/")
        if not digits.isdigit() or (step := int(digits)) == 1:
            continue
        if span.startswith("L"):
            return f"fires on {span} of every month: a step after that is ignored. Put the step in the month."
        if field.noun == "weekday":
            if "-" in span:
                continue
            return f"counts {term} through the days of each week, and skips no weeks. List the days, or use `every`."
        first, dash, last = span.partition("-")
        start, size = field.number(first) or field.values[0], len(field.values)
        if dash:
            end = field.number(last) or 0
            if 0 <= end - start < step:
                return f"takes only the {field.noun} {start} from {term}, since the step is longer than the range."
            if (start, end) != (field.values[0], field.values[-1]):
                continue
        taken = list(range(start, field.values.stop, step))
        gaps = {later - earlier for earlier, later in pairwise([*taken, taken[0] + size])}
        if field.noun == "day" or gaps != {step}:
            shown = ", ".join(map(str, taken if len(taken) < 6 else [*taken[:2], "…", taken[-1]]))
            return (
                f"does not fire every {step} {field.noun}s: {term} starts again each {field.within}, and means the "
                f"{field.noun}{'s' * (len(taken) > 1)} {shown}. For an even interval, use `every`."
            )
    return None


def _stars(fields: list[str]) -> Iterator[str]:
    """A star before a field that picks single values is usually meant as "once"."""
    minute, hour, day, month, weekday = fields
    single = [text != "*" and ("/" in text or "-" not in text) and text != "*/1" for text in fields]
    if minute in ("*", "*/1") and single[1]:
        yield f"fires every minute of the hours {hour}, 60 times each. For once, write 0 as the minute."
    if hour == "*" and single[2]:
        starred = "the minute and the hour" if minute.startswith("*") else "the hour"
        yield f"fires in every hour of the days {day}. For once a day, write 0 as {starred}."
    if day == weekday == "*" and single[3]:
        yield f"fires on every day of the months {month}. For once a month, write 1 as the day."
    for field, text in zip(_FIELDS, fields, strict=True):
        if "," in text and "*" in text.split(","):
            yield f"takes every {field.noun}, because the list {text} holds a *."


def _days(typed: list[str], plain: list[str], line: CronSim) -> Iterator[str]:
    day, weekday = plain[2], plain[4]
    if not {day, weekday} & {"*", "*/1"}:
        if line.day_and:
            yield (
                f"fires only on a date that matches both the day {typed[2]} and the weekday {typed[4]}, because one of "
                "them begins with *. For either, write a range such as 1-31 in place of the *."
            )
        else:
            yield (
                f"fires on the day {typed[2]} and also on every weekday {typed[4]}, not only where both match. For one "
                "weekday of a month, write * as the day, and a weekday like MON#1."
            )
    if "?" in (typed[2], typed[4]) and re.search(r"(?<![#/])\d", typed[4].replace("-7", "")):
        yield "counts weekdays from Sunday as 0, where Quartz and AWS count it as 1. Write names, such as MON."
    if line.day_and and (first := min(line.days)) > 28:
        lacking = [each for each in sorted(line.months) if monthrange(2001, each)[1] < first]
        if short := [_FIELDS[3].names[each - 1].title() for each in lacking]:
            leap = ", except in leap years" * (first == 29)
            yield f"does not fire in {', '.join(short)}{leap}, for lack of a day {first}. For the last day, write L."
    if "#5" in weekday:
        yield "fires only in the months that have that weekday five times. For the last one, write it like FRIL."
