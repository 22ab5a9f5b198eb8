"""The sessions seam."""

from abc import ABC, abstractmethod

from seams.kernel import Service
from seams.records.ids import RunId
from seams.records.sessions import Hit
from seams.tools.definition import ToolCall


class Sessions(Service, ABC, name="sessions"):
    @abstractmethod
    async def start_child(self, call: ToolCall, agent: str, prompt: str) -> RunId:
        """A session of its own, at most once for a call, that works in the same folder with no more rights."""

    @abstractmethod
    async def search(self, words: str, agent: str | None, limit: int) -> list[Hit]:
        """Latest first, in the sessions of one agent or of all."""
