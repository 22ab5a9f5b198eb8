"""A turn with no ledger behind it, for testing tools."""

from dataclasses import dataclass
from pathlib import Path

from seams.kernel import Plugin, Row
from seams.tools.definition import Folders, ToolCall, Tools, Turn

TOOLS = Row("tools", Plugin("tools", lambda ctx, config: ctx.provide(Tools, Tools()) and None))


@dataclass(kw_only=True)
class PlainTurn(Turn):
    folder: Path = Path()
    run_id: str = "turn_test"
    session_id: str = "session_test"
    agent: str = "default"

    async def folders(self):
        return Folders(self.folder, self.folder)

    def offered(self):
        tools = self.ctx[Tools].visible(self.ctx).items()
        return {name: fitted for name, tool in tools if (fitted := tool.fit(self) if tool.fit else tool)}

    async def call(self, name, /, **arguments):
        """The tool's own output. Its errors are raised."""
        tool = self.offered()[name]
        return await tool.run(ToolCall("call_test", name, arguments, self), tool.arguments(**arguments))
