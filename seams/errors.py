"""Errors that reach a user. Each message gives the cause and, where there is one, the remedy."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from pydantic import ValidationError

    from seams.records.runs import Run


class SeamsError(Exception):
    """The base of every error that Seams explains. `status` is its HTTP status."""

    status: ClassVar[int] = 500


class Unauthorized(SeamsError):
    status = 401


class Forbidden(SeamsError):
    status = 403


class NotFound(SeamsError):
    status = 404


class Conflict(SeamsError):
    status = 409


class Expired(SeamsError):
    status = 410


class TooLarge(SeamsError):
    status = 413


class InvalidInput(SeamsError, ValueError):
    status = 422


class Unavailable(SeamsError):
    """The service, its ledger or its spill store cannot be reached. Trying again later is safe."""

    status = 503


class RunFailed(SeamsError):
    """A run whose result was asked for did not succeed. Its text has the remote error and traceback."""

    def __init__(self, run: "Run") -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        run = self.run
        how = "was cancelled" if run.state == "cancelled" else f"{run.state} ({run.reason})"
        code = f"It exited with {run.exit_code}." if run.exit_code and not run.traceback else None
        details = run.traceback or (run.stderr.preview[-2000:] if run.stderr else "")
        said = " ".join(
            filter(None, [f"{run.id}{f' ({run.function})' if run.function else ''} {how}.", code, run.error])
        )
        return f"{said}\n{details}".rstrip()


_Place = tuple[str | int, ...]
_GENERIC = re.compile(r"(list|dict|tuple|set|literal|function-\w+)\[.*\]")
NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$"
_A_NAME = "it may have only letters, digits and _, and after the first also . and -"
_MAPPING = "this must be a mapping, of names and their values"
_PLAINLY = {"extra_forbidden": "unknown field", "dict_type": _MAPPING, "model_type": _MAPPING}


MAX_NAMED = 10


def some_of(names: Sequence[str]) -> str:
    """For a sentence, which a thousand names would swamp."""
    return ", ".join(names[:MAX_NAMED]) + (f" and {len(names) - MAX_NAMED:,} more" if names[MAX_NAMED:] else "")


def explain(error: "ValidationError") -> str:
    """One line that names each bad field. It never repeats a value, which may be a secret."""
    return explain_problems(error.errors(include_input=False, include_url=False))


def explain_problems(found: Sequence[Mapping[str, Any]]) -> str:
    places = [tuple(problem["loc"]) for problem in found[:10]]
    # Under a union, pydantic reports each member, with its type in the place: `str`, `list[str]`.
    unions = {place[:at] for place in places for at, part in enumerate(place) if _GENERIC.fullmatch(str(part))}
    # Where one member got further in, it is the one that was meant.
    entered = {
        union for union in unions for place in places if place[: len(union)] == union and place[len(union) + 1 :]
    }
    said: dict[_Place, list[str]] = {}
    for place, problem in zip(places, found, strict=False):
        what = _PLAINLY.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
        what = _A_NAME if what.endswith(f"'{NAME_PATTERN}'") else what
        if place[:-1] not in entered:
            said.setdefault(tuple(part for at, part in enumerate(place) if place[:at] not in unions), []).append(what)
    problems = []
    for place, (first, *others) in said.items():
        what = ", or ".join([first, *(re.sub("^(Input should|this must) be ", "", other) for other in others)])
        problems.append(f"{_spelled(place)}: {what}" if place else what)
    return "; ".join(problems)


def _spelled(place: _Place) -> str:
    """Like `files, item 2, path`. Items count from 1."""
    if place[-1] == "[key]" and len(place) > 2:
        return f"{_spelled(place[:-2])}: the name {place[-2]!r:.100}"
    text = ""
    for before, part in zip((None, *place), place, strict=False):
        mark = "" if before is None else ", " if isinstance(before, int) or isinstance(part, int) else "."
        text += mark + (f"item {part + 1}" if isinstance(part, int) else f"{part:.100}")
    return text
