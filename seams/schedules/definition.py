"""The schedules seam. An agent's schedules come back to its own session, and it sees no others."""

from abc import ABC, abstractmethod
from typing import Any

from seams.kernel import Service
from seams.records.schedules import Schedule
from seams.tools.definition import ToolCall, Turn


class Schedules(Service, ABC, name="schedules"):
    @abstractmethod
    async def create(self, call: ToolCall, timing: dict[str, Any], prompt: str) -> Schedule:
        """At most once for a call. Its turns have the options, and so the confinement, of the one that made it."""

    @abstractmethod
    async def made_by(self, turn: Turn) -> list[Schedule]: ...

    @abstractmethod
    async def delete(self, turn: Turn, schedule_id: str) -> None: ...
