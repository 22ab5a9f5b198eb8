"""The protocol's content, as the text that a log holds."""

import difflib
import json
from collections.abc import Iterable
from typing import Any

from acp import schema

MAX_COMPARED_LINES = 5000
_MARKS = {"pending": "[ ]", "in_progress": "[~]", "completed": "[x]"}


def text_of(block: object) -> str:
    match block:
        case schema.TextContentBlock():
            return block.text
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
            return f"{resource.uri}:\n{resource.text}"
        case schema.EmbeddedResourceContentBlock():
            return f"[{block.resource.uri}]"
        case schema.ResourceContentBlock():
            return f"[{block.name}]({block.uri})"
        case schema.ImageContentBlock() | schema.AudioContentBlock():
            return f"[Content of the type {block.mime_type}, which is not kept.]"
        case schema.ContentToolCallContent():
            return text_of(block.content)
        case schema.FileEditToolCallContent():
            return _diff(block)
    return ""


def joined(blocks: Iterable[object]) -> str:
    return "\n".join(filter(None, map(text_of, blocks)))


def raw_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def checklist(entries: Iterable[schema.PlanEntry]) -> str:
    return "\n".join(f"{_MARKS[entry.status]} {entry.content}" for entry in entries)


def _diff(edit: schema.FileEditToolCallContent) -> str:
    old, new = _lines(edit.old_text or ""), _lines(edit.new_text)
    if len(old) + len(new) > MAX_COMPARED_LINES:  # comparing takes quadratic time
        hunks = [f"@@ -1,{len(old)} +1,{len(new)} @@\n", *(f"-{each}" for each in old), *(f"+{each}" for each in new)]
    else:
        hunks = list(difflib.unified_diff(old, new))[2:]
    lines = [f"--- {'/dev/null' if edit.old_text is None else edit.path}\n", f"+++ {edit.path}\n", *hunks]
    return "".join(line if line.endswith("\n") else f"{line}\n" for line in lines).removesuffix("\n")


def _lines(text: str) -> list[str]:
    *whole, last = text.split("\n")
    return [f"{line}\n" for line in whole] + [last] * bool(last)
