"""Exceptions as JSON: that of a step, which a replay raises again, and that which ends a run."""

import json
import os
import sys
import traceback
from contextlib import suppress
from functools import reduce
from typing import Any

MAX_ERROR = 2000
MAX_TRACEBACK = 16_000
MARGIN = 128 * 1024
"""The worker makes the last cut, once it has masked secrets, none of which is longer than this."""

_OURS = os.path.dirname(__file__) + os.sep
_INCLUDE = "Only what is imported travels with the code. List the rest in pyproject.toml: include, under [tool.seams]."


def _is_plain(value: Any) -> bool:
    try:
        return len(json.dumps(value, allow_nan=False)) <= MAX_ERROR
    except (ValueError, TypeError, RecursionError):
        return False


def recorded(error: Exception) -> dict[str, Any]:
    fields = dict(vars(error))
    if isinstance(error, OSError):
        fields |= {name: value for name in ("errno", "strerror", "filename") if (value := getattr(error, name))}
    return {
        "types": [[each.__module__, each.__qualname__] for each in type(error).__mro__],
        "args": list(error.args) if _is_plain(error.args) else [str(error)[:MAX_ERROR]],
        "fields": {name: value for name, value in fields.items() if _is_plain(value)},
    }


def rebuilt(record: dict[str, Any]) -> Exception:
    """Of its own class or the nearest that can be named, without a call of its `__init__`."""
    for module, name in record["types"]:
        with suppress(AttributeError, ImportError, TypeError):
            __import__(module)
            kind: Any = reduce(getattr, name.split("."), sys.modules[module])
            error: Exception = kind.__new__(kind)
            error.args = tuple(record["args"])
            for field, value in record["fields"].items():
                setattr(error, field, value)
            return error
    return Exception(*record["args"])


def _stayed_behind(error: BaseException, root: str) -> bool:
    """Whether it is about a file beside the code, or a module of one of the code's packages."""
    if isinstance(error, ModuleNotFoundError):
        return bool(error.name) and os.path.isdir(os.path.join(root, str(error.name).partition(".")[0]))
    return isinstance(error, FileNotFoundError) and str(error.filename).startswith(root + os.sep)


def described(error: BaseException, root: str) -> dict[str, str]:
    """Its `error` and `traceback`, with the user's frames alone and their paths as the user knows them."""
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link:
        link.stack[:] = [each for each in link.stack if not each.filename.startswith((_OURS, "<frozen "))]
        link = link.__cause__ or link.__context__
    said = f"{type(error).__name__}: {error}".removesuffix(": ").partition("\nTraceback (")[0][: MAX_ERROR + MARGIN]
    if _stayed_behind(error, root):
        said = f"{said.replace(root + os.sep, '')}. {_INCLUDE}"
    elif isinstance(error, ModuleNotFoundError):
        said += ". This import is missing on the worker. Name its package in a PEP 723 block, or install it there."
    text = "".join(report.format()).replace(root + os.sep, "")
    return {"error": said, "traceback": text[-MAX_TRACEBACK - MARGIN :]}
