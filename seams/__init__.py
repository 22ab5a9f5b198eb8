"""Seams runs agents' turns, long shell jobs and schedules on a fleet of workers, and loses none of them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seams.client import AsyncClient, Client
    from seams.errors import SeamsError
    from seams.functions.decorators import task, workflow
    from seams.functions.flow import Flow
    from seams.tools.decorator import tool

__all__ = ["AsyncClient", "Client", "Flow", "SeamsError", "task", "tool", "workflow"]

# Resolved on first use: the keeper lives in this package and must load nothing beyond the standard library.
_HOMES = {
    "AsyncClient": "seams.client",
    "Client": "seams.client",
    "SeamsError": "seams.errors",
    "tool": "seams.tools.decorator",
    "Flow": "seams.functions.flow",
    "task": "seams.functions.decorators",
    "workflow": "seams.functions.decorators",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seams' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
