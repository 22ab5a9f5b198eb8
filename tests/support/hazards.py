"""A plugin with ways to bring a worker down, and a tool that is safe to repeat."""

import asyncio
import os
import signal
import threading
from pathlib import Path

from seams.shell.definition import ShellFacts
from seams.shell.executor import NEEDED, Executor
from seams.subprocess.definition import ProcessSpec
from seams.tools.decorator import tool, tool_of
from seams.tools.definition import Tools

ROW = f"- {{id: hazards, plugin: '{Path(__file__)}'}}\n"

inject = (Tools, *NEEDED)


@tool(repeatable=True)
async def crash() -> str:
    """Kill the worker."""
    os.kill(os.getpid(), signal.SIGKILL)


@tool
async def freeze() -> str:
    """Block the worker's event loop."""
    threading.Event().wait()


@tool(repeatable=True)
async def look(folder: str) -> str:
    """Leave a mark, and wait for the gate."""
    with Path(folder, "marks").open("a") as marks:
        marks.write("looked\n")
    while not Path(folder, "gate").exists():
        await asyncio.sleep(0.05)
    return "seen"


class Fatal(Executor):
    def declines(self, needs):
        return super().declines(needs) if needs.provider else "it takes only requests that name it"

    def prepare(self, spec):
        if spec.command == "raise":
            raise KeyError("a provider's bug")
        os.kill(os.getpid(), signal.SIGSTOP if spec.command.startswith("pause; ") else signal.SIGKILL)
        return ProcessSpec(("/bin/sh", "-c", spec.command.removeprefix("pause; ")), spec.cwd)


def apply(ctx, config):
    ctx[Tools].register(ctx, tool_of(crash), tool_of(freeze), tool_of(look))
    Fatal(ctx, ShellFacts("fatal")).offer()
