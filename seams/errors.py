"""Errors that reach a user. Each message gives the cause and, where there is one, the remedy."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from pydantic import ValidationError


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


_MAPPING = "this must be a mapping, of names and their values"
_PLAINLY = {"extra_forbidden": "unknown field", "dict_type": _MAPPING, "model_type": _MAPPING}


def explain(error: "ValidationError") -> str:
    """One line that names each bad field. It never repeats a value, which may be a secret."""
    return explain_problems(error.errors(include_input=False, include_url=False))


def explain_problems(found: Sequence[Mapping[str, Any]]) -> str:
    problems = []
    for problem in found[:10]:
        where = ".".join(f"{part!s:.100}" for part in problem["loc"])
        what = _PLAINLY.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
        problems.append(f"{where}: {what}" if where else what)
    return "; ".join(problems)
