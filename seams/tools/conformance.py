"""A turn with no model and no ledger behind it, for testing tools."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seams.records.ids import RunId, SessionId
from seams.tools import executor
from seams.tools.definition import Folders, ToolCall, ToolResult, Turn

_RUN, _SESSION = RunId("run_test"), SessionId("ses_test")


@dataclass(kw_only=True)
class PlainTurn(Turn):
    folder: Path = Path()
    run_id: RunId = _RUN
    session_id: SessionId = _SESSION
    agent: str = "default"

    async def folders(self) -> Folders:
        return Folders(self.folder, self.folder)

    async def call(self, name: str, /, **arguments: Any) -> Any:
        """The tool's own output. Its errors are raised."""
        tool = self.offered()[name]
        return await tool.run(ToolCall("call_test", name, arguments, self), executor.validated(tool, arguments))

    async def result(self, name: str, /, **arguments: Any) -> ToolResult:
        """What the model would read."""
        call = ToolCall("call_test", name, arguments, self)
        return await executor.conclude(call, await executor.execute(self.offered()[name], call))
