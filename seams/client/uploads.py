"""The option `upload`, apart from the transfer itself, which a command without it need not load."""

from typing import Any

from seams.client.connection import Connection, Fields


async def uploaded(api: Connection, options: Fields, key: str | None) -> dict[str, Any]:
    """A run's options, with the files of `upload` sent, and named in `fetch`."""
    others = {name: value for name, value in options.items() if name != "upload"}
    if not options.get("upload"):
        return others
    from seams.client.transfers import upload  # it loads pydantic

    # In the caller's own folder, the copies would replace the files that they were made from.
    return others | {
        "fetch": [*others.get("fetch", ()), await upload(api, options["upload"], key)],
        "scratch": True,
    }
