"""What a plugin is, and a row that mounts one."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel, ConfigDict

from seams.errors import SeamsError
from seams.kernel.context import Context, Service


class Config(BaseModel):
    """A base for a plugin's configuration, which refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Unconfigured(SeamsError):
    """Raised by an `apply` whose optional settings are absent. Its row shows as disabled, and not as failed."""


@dataclass(frozen=True)
class Plugin:
    name: str
    apply: Callable[[Context, Any], Awaitable[None] | None]
    inject: tuple[type[Service], ...] = ()
    config: type[BaseModel] = Config
    scoped: bool = False
    """Whether it opens a scope, with rows of its own below it, as an agent does."""
    guard: bool | None = None
    """Whether it keeps agents in check. If so, those in its scope take no work while it is pending or has failed.

    With None, its failure stops only an agent that has it among its own plugins.
    """

    @classmethod
    def of(cls, module: ModuleType, name: str | None = None) -> Plugin:
        """The plugin that a module spells out as `apply`, and optionally `inject`, `Config`, `scoped`, `guard`."""
        return cls(
            name or module.__name__,
            module.apply,
            tuple(getattr(module, "inject", ())),
            getattr(module, "Config", Config),
            getattr(module, "scoped", False),
            getattr(module, "guard", None),
        )


@dataclass(frozen=True)
class Row:
    id: str
    plugin: Plugin
    config: BaseModel | None = None
    """None stands for the plugin's defaults."""
    priority: int = 0
    isolate: tuple[str, ...] = ()
    children: tuple[Row, ...] = ()
    folder: Path = field(default_factory=Path)
    """The folder of the file that named the row."""
