"""A tree booted from rows, with only the named rows of the base left on."""

import json
from contextlib import asynccontextmanager

from seams.composition import boot, load
from seams.composition.tree import BASE
from seams.runtime import yamlfile
from seams.runtime.home import Home
from seams.runtime.host import Host
from seams.runtime.settings import Settings
from seams.tools.definition import Tools

BASE_IDS = [row["id"] for row in yamlfile.read(BASE).plain()]


@asynccontextmanager
async def composed(folder, rows=(), base=(), **settings):
    """The root context, and the facts of each row by id."""
    off = [{"id": id, "disabled": True} for id in BASE_IDS if id not in base]
    (folder / "off.yml").write_text(json.dumps(off))
    (folder / "rows.yml").write_text(rows if isinstance(rows, str) else json.dumps(list(rows)))
    settings = Settings(home=Home(folder), **settings)
    composition = load(settings, [folder / "off.yml", folder / "rows.yml"])
    async with boot(Host(settings, "test", folder), composition, {Tools: Tools()}) as kernel:
        yield kernel.root, {facts.id: facts for facts in composition.describe(kernel)}
