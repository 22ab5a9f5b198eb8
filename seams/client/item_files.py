"""A file that lists the items of a fan-out, or of a batch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from seams.domain import items
from seams.errors import InvalidInput

_READERS = {".csv": items.from_csv, ".tsv": items.from_csv, ".json": items.from_json}
_READERS |= dict.fromkeys((".jsonl", ".ndjson"), items.from_json_lines)


def read_items(
    path: Path,
    otherwise: Callable[[str], list[Any]] = items.from_text,
    if_none: str = " If none are meant, write `for_each: []`.",
) -> list[Any]:
    """`otherwise` reads a file whose name does not give its format."""
    try:
        with path.open("rb") as file:
            data = file.read(items.MAX_LIST_BYTES + 1)
        if len(data) > items.MAX_LIST_BYTES:
            raise InvalidInput(f"{path} is larger than {items.MAX_LIST_BYTES >> 20} MiB. Split it.")
        if data.startswith(b"PK\x03\x04"):
            raise InvalidInput(f"{path} is a workbook or an archive. Save its sheet as CSV in UTF-8.")
        if "\0" in (text := data.decode("utf-8-sig")):
            raise InvalidInput(f"{path} holds NUL characters. Save it as UTF-8 text, without them.")
        if not (found := _READERS.get(path.suffix.lower(), otherwise)(text)):
            heading = " Its first row only names the columns." if text.strip() and "sv" in path.suffix.lower() else ""
            raise InvalidInput(f"{path} has no items.{heading}{if_none}")
        return found
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except items.BadLine as error:
        raise InvalidInput(f"{path}:{error.line}: {error.problem}") from None
