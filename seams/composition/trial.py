"""Trying plugins in a test, in the tree that a worker would give them.

async with trial(tmp_path, {"id": "greet", "plugin": "/path/to/greet.py"}) as turn:
    assert (await turn.result("greet", name="Ada")).text == "Hello, Ada!"
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

from seams.composition.tree import boot, load
from seams.errors import SeamsError
from seams.ledger import Ledger
from seams.runtime.home import Home
from seams.runtime.host import Host
from seams.runtime.settings import Settings
from seams.tools.conformance import PlainTurn


@asynccontextmanager
async def trial(folder: Path, *rows: dict[str, Any]) -> AsyncIterator[PlainTurn]:
    """The built-in rows and then `rows`, in a home of their own under `folder`. `turn.ctx` has every service."""
    settings = Settings(home=Home(folder / "home").create())
    settings.composition.write_text(json.dumps(rows, default=str))
    composition, work = load(settings), folder / "work"
    work.mkdir(exist_ok=True)
    with closing(Ledger(settings.ledger)) as ledger:
        ledger.migrate()
        async with boot(Host(settings, "trial", settings.home.path), composition, {Ledger: ledger}) as kernel:
            for facts in composition.describe(kernel):
                if facts.status == "failed" and facts.id in [row["id"] for row in rows]:
                    raise SeamsError(f"The plugin '{facts.id}' failed: {facts.reason}")
            yield PlainTurn(ctx=kernel.root, folder=work)
