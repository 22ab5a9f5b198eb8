"""The jobs seam. A session sees the runs of its own lineage and those attached to it, and kills only its own."""

from abc import ABC, abstractmethod
from typing import Any

from seams.kernel import Service
from seams.records.ids import RunId
from seams.records.runs import Run
from seams.tools.definition import ToolCall, Turn


class Jobs(Service, ABC, name="jobs"):
    @abstractmethod
    async def start(self, call: ToolCall, options: dict[str, Any]) -> RunId:
        """At most once for a call. The job has the turn's folder and options, unless `options` say otherwise."""

    @abstractmethod
    async def get(self, turn: Turn, run_id: str) -> Run:
        """A job or a subagent's turn. Once the session has seen it ended, it gets no message about that."""

    @abstractmethod
    async def started_by(self, turn: Turn) -> list[Run]:
        """The latest that its session started."""

    @abstractmethod
    async def kill(self, turn: Turn, run_id: str) -> Run: ...
