"""From a caller's keywords to the API's requests. A mistake is refused here, before any service is started."""

import os
import re
import warnings
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from pydantic_core import to_jsonable_python

from seams.client import local
from seams.client.connection import NONE, Connection, Fields, segment
from seams.client.uploads import uploaded
from seams.errors import InvalidInput
from seams.records.base import Page, Request
from seams.records.durations import parse_duration
from seams.records.options import JobSpec
from seams.records.runs import Run
from seams.records.schedules import TARGETS, Backfill, Schedule, ScheduledTurn, ScheduleSpec


def given(options: Fields) -> dict[str, Any]:
    """The options that are set, under the API's names, with paths as text."""
    return {
        name.removesuffix("_"): os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in options.items()
        if value is not None
    }


def body(kind: type[Request], options: Fields) -> dict[str, Any]:
    return kind.parse(given(options)).model_dump(mode="json", exclude_unset=True)


def local_zone() -> str:
    from tzlocal import get_localzone_name

    try:
        with warnings.catch_warnings(action="ignore"):
            return get_localzone_name() or "UTC"
    except (LookupError, ValueError):
        raise InvalidInput("This machine's time zone has no name. Give a tz, such as Europe/Berlin.") from None


def zoned(timing: Fields) -> dict[str, Any]:
    return {**timing, "tz": timing.get("tz") or local_zone()}


async def add_schedule(api: Connection, fields: Fields, key: str | None, instants: Fields = NONE) -> Schedule:
    """`instants` are what fields such as `at="17:30"` mean now. Tomorrow that is another, and the request the same."""
    asked = given(await uploaded(api, fields, key))
    own = with_target(api, zoned({**asked, **instants}))
    if not own.keys() & TARGETS:
        raise InvalidInput("Give a command to run, a prompt to ask, or a workflow to start.")
    return Schedule.model_validate(await api.create("/schedules", body(ScheduleSpec, own), key, asked))


async def backfill(api: Connection, schedule: str, span: Fields, key: str | None, instants: Fields = NONE) -> Page[Run]:
    path = f"/schedules/{segment(schedule)}/backfill"
    return Page[Run].model_validate(await api.create(path, body(Backfill, {**span, **instants}), key, span))


def job_changes(changes: Fields) -> dict[str, Any]:
    seconds = {name: value.total_seconds() for name, value in changes.items() if isinstance(value, timedelta)}
    return dict(to_jsonable_python({**changes, **seconds}))


def schedule_changes(api: Connection, fields: Fields) -> dict[str, Any]:
    changes = with_target(api, given(fields)) | {name: None for name, value in fields.items() if value is None}
    if not changes:
        raise InvalidInput("Give at least one field to change.")
    for name in {"in", "every", "jitter"} & changes.keys():
        changes[name] = changes[name] and parse_duration(changes[name]).total_seconds()
    return dict(to_jsonable_python(changes))


def with_target(api: Connection, fields: Fields) -> dict[str, Any]:
    """The schedule's own fields, with `run` or `ask` and the remaining options gathered into `job` or `turn`."""
    names = {name.removesuffix("_") for name in ScheduleSpec.model_fields}
    own = {name: value for name, value in fields.items() if name in names}
    options = {name: value for name, value in fields.items() if name not in names}
    if isinstance(own.get("workflow"), str) and "inputs" in options:
        own["workflow"] = {"name": own["workflow"], "inputs": options.pop("inputs")}
    if "run" in options and "ask" in options:
        raise InvalidInput("Give a command to run or a prompt to ask, not both.")
    if "run" in options and (others := (options.keys() & ScheduledTurn.model_fields) - JobSpec.model_fields.keys()):
        raise InvalidInput(f"{', '.join(sorted(others))}: only for a prompt to ask, not for a command.")
    if "run" in options:
        options["command"] = options.pop("run")
        own["job"] = body(JobSpec, api.placed(options, local.callers_path()))
    elif "ask" in options:
        options["text"] = options.pop("ask")
        own["turn"] = body(ScheduledTurn, api.placed(options, local.callers_path()))
    elif options:
        raise InvalidInput(
            f"{', '.join(options)}: not a field of a schedule. A run's options need a command or a prompt."
        )
    return own


def spill(locator: str, span: str | None, lines: str | None, grep: str | None) -> tuple[str, Fields, Mapping[str, str]]:
    """The path, query and headers of a read."""
    if not (match := re.fullmatch(r"(?:spill://)?([\w-]+)", locator.strip(), re.ASCII)):
        raise InvalidInput(f"{locator!r:.80} is not a locator. One looks like spill://ID, and `seams show RUN` has it.")
    if span is not None and (lines, grep) != (None, None):
        raise InvalidInput("Give bytes alone, without lines or grep.")
    headers = {}
    if span is not None:
        ends = re.fullmatch(r"([0-9]{0,18}):([0-9]{0,18})", span.strip())
        if not ends or (ends[2] and int(ends[2]) <= int(ends[1] or 0)):
            raise InvalidInput(f"{span!r:.60} is not a range of bytes. Write it like 0:1000 for the first thousand.")
        headers["Range"] = f"bytes={ends[1] or 0}-{int(ends[2]) - 1 if ends[2] else ''}"
    return f"/spills/{match[1]}", {"lines": lines, "grep": grep}, headers
