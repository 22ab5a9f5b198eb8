"""The items of a `for_each`, from the text of a file or of an earlier step's output."""

import csv
import io
import json
import re
from typing import Any

from seams.errors import InvalidInput
from seams.records.templates import variable

MAX_ITEMS = 10_000
MAX_COLUMNS = 500
MAX_LIST_BYTES = 4 * 2**20

_DELIMITERS = ",;\t"


class BadLine(InvalidInput):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line, self.problem = line, problem


def _json(text: str, line: int) -> Any:
    from seams.records.schemas import parse_json  # jsonschema is slow to import

    try:
        json.loads(text)  # for its line number
        return parse_json(text)
    except json.JSONDecodeError as error:
        raise BadLine(line + error.lineno - 1, f"this is not JSON: {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        raise BadLine(line, f"this is not usable JSON: {error}.") from None


def _lines(text: str) -> list[tuple[int, str]]:
    numbered = enumerate(re.split(r"\r\n?|\n", text), 1)
    return [(number, line.strip()) for number, line in numbered if line.strip()]


def from_json_lines(text: str) -> list[Any]:
    lines = _lines(text)
    return from_json(text) if lines and lines[0][1] == "[" else [_json(line, number) for number, line in lines]


def from_json(text: str) -> list[Any]:
    return from_value(_json(text, 1))


def from_value(value: Any) -> list[Any]:
    """An array, or an object that holds exactly one."""
    arrays = [each for each in (value.values() if isinstance(value, dict) else [value]) if isinstance(each, list)]
    if len(arrays) != 1:
        raise BadLine(1, "this is neither an array nor an object with one array in it.")
    return arrays[0]


def from_text(text: str) -> list[Any]:
    """A JSON array, a JSON object a line, or else an item a line."""
    lines = [line for _, line in _lines(text)]
    if lines and re.match(r'\[\s*([\[\]{"]|[-\d.]+\s*[,\]]|$)', lines[0]) and lines[-1].endswith("]"):
        return from_json(text)
    return from_json_lines(text) if lines and re.match(r'\{\s*"', lines[0]) else lines


def from_csv(text: str) -> list[dict[str, str]]:
    """An object a row, under the names in the first row that is not empty."""
    hint = re.match(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', text, re.IGNORECASE)  # Excel's own first line
    text = text[hint.end() :] if hint else text
    head = re.sub(r'"[^"]*"', "", next((line for _, line in _lines(text)), ""))
    delimiter = hint[1] if hint else max(_DELIMITERS, key=head.count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise BadLine(reader.line_num, f"this is not CSV: {error}. Check its quotes.") from None
    if not rows:
        return []
    (first, names), *rest = rows
    if any(any(cells[MAX_COLUMNS:]) for _, cells in rows):
        raise BadLine(first, f"there are more than {MAX_COLUMNS} columns. Keep only those that the step needs.")
    names = names[:MAX_COLUMNS]
    named = [variable("ITEM", name) for name in names if name]
    if repeated := next((name for name in names if name and named.count(variable("ITEM", name)) > 1), None):
        raise BadLine(first, f"two columns are named {repeated!r:.60}. The first row must give each its own name.")
    items = []
    for line, cells in rest:
        stray = [cell for cell, name in zip(cells, names + [""] * len(cells), strict=False) if cell and not name]
        if stray or (len(named) == 1 and not hint and re.search("[;\t]", "".join(cells))):
            raise BadLine(line, f"this row has more columns than line {first} names. Put the names in the first row.")
        if cells[: len(names)] != names:  # files that were joined repeat their heading
            items.append({name: cell for name, cell in zip(names, cells + [""] * len(names), strict=False) if name})
        if len(items) > MAX_ITEMS:
            raise BadLine(line, f"there are more than {MAX_ITEMS:,} items. Split the list.")
    return items
