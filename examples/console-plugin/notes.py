"""A note on a run, for the next person on call: two API operations, and a script that shows them in the console."""

from pathlib import Path
from typing import Annotated

from fastapi import Body
from pydantic import JsonValue

from seams.kernel import Config, Context
from seams.storage.definition import Storage
from seams.web.definition import Api, CallerName

inject = [Api, Storage]


def apply(ctx: Context, config: Config) -> None:
    notes = ctx[Storage].domain(ctx.id)

    async def get_note(run_id: str) -> JsonValue:
        return await notes.get(run_id)

    async def put_note(run_id: str, text: Annotated[str, Body(embed=True, max_length=2000)], by: CallerName) -> None:
        await notes.put(run_id, {"text": text, "by": by})

    ctx[Api].operation(ctx, "GET", "/{run_id}", get_note, scope="read")
    ctx[Api].operation(ctx, "PUT", "/{run_id}", put_note, scope="submit")
    ctx[Api].script(ctx, Path(__file__).with_name("notes.js"))
