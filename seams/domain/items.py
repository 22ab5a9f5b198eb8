"""The items of a `for_each`, from the text of a file or of an earlier step's output."""

import csv
import io
import json
import re
from typing import Any

from seams.domain.templates import variable
from seams.errors import InvalidInput

MAX_ITEMS = 10_000
MAX_COLUMNS = 500
MAX_TITLE_ROWS = 5
MAX_LIST_BYTES = 4 * 2**20

_DELIMITERS = ",;\t"
_DECODER, _VALUE = json.JSONDecoder(), re.compile(r"\S")
_QUOTED = re.compile(r'"(?:[^"\\]|\\["\\/bfnrtu])*"')
_SCALAR = re.compile(r"null|true|false|-?\d+(\.\d+)?")
_FIGURE = re.compile(r"[-+\s]*\d[\d\s.,:/-]*")
_NOTE = re.compile(r":( |$)|\d{1,4}[-./]\d\d?[-./]\d{1,4}")
"""A label or a date, as in the rows above a report's table."""
_STRUCTURE = re.compile(r'\[?\s*\{\s*"[^"]*"\s*:|\[\s*(true|false|null|-?[\d.]+)\s*,.*\]$')
_PART_OF_A_STRUCTURE = re.compile(r"""[\[\]{}],?$|\[\s*["'{].*\]$|\{\s*'.*':|```""")
_PART_OF_A_SCRIPT = re.compile(r"^(?!#).*(\s\\|&&|\s\|\|?)$|^(do|done|then|else|fi|esac|\}|cd\s+[^\s;&|]+)$")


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
    """One value after another, each on a line or, as jq prints them, on several."""
    if (lines := _lines(text)) and lines[0][1] == "[":
        return from_json(text)
    text, found, at, line = re.sub(r"\r\n?", "\n", text), [], 0, 1
    while start := _VALUE.search(text, at):
        line += text.count("\n", at, start.start())
        try:
            at = _DECODER.raw_decode(text, start.start())[1]
        except (ValueError, RecursionError):
            at = len(text.rstrip())  # reading the rest says what is wrong with it
        found.append(_json(value := text[start.start() : at], line))
        line += value.count("\n")
        if len(found) > MAX_ITEMS:
            raise BadLine(line, f"there are more than {MAX_ITEMS:,} items. Split the list.")
    return found


def from_json(text: str) -> list[Any]:
    return from_value(_json(text, 1))


def from_value(value: Any) -> list[Any]:
    """An array, or an object that holds exactly one."""
    arrays = [each for each in (value.values() if isinstance(value, dict) else [value]) if isinstance(each, list)]
    if len(arrays) != 1:
        raise BadLine(1, "this is neither an array nor an object with one array in it.")
    return arrays[0]


def from_text(text: str) -> list[Any]:
    """A JSON array, JSON objects one after another, or else an item a line."""
    lines = [line for _, line in _lines(text)]
    if (
        lines
        and re.match(r'\[\s*([\[\]{"]|[-\d.]+\s*[,\]]|(true|false|null)\s*,|$)', lines[0])
        and lines[-1].endswith("]")
    ):
        return from_json(text)
    if lines and re.match(r'\{\s*("|$)', lines[0]):
        return from_json_lines(text)
    for number, line in _lines(text):
        if "\x1b[" in line:
            raise BadLine(number, "this holds a terminal's colours. Turn them off, as with `jq -M` or `--color=never`.")
        if _PART_OF_A_STRUCTURE.match(line):
            raise _mixed(number, line)
    return lines


def from_commands(text: str) -> list[Any]:
    """A shell line a line, less comments; or JSON or CSV, for jobs with options."""
    if re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*"[^"]*"[,\]\r\n]', text):
        return from_text(text)
    if re.match(r'\s*"?command"?[,;\t]', text, re.IGNORECASE):
        return from_csv(text)
    for number, line in _lines(text):
        if _PART_OF_A_SCRIPT.search(line):
            remedy = "Put each job on one line, or run the script as one job, without --each."
            raise BadLine(number, f"{line!r:.60} is part of a script, but each line would be a job. {remedy}")
    return [line for _, line in _lines(text) if not line.startswith("#")]


def unfenced(text: str) -> str:
    """A model's one block of code, without the remarks around it. Its lines keep their numbers."""
    parts = re.split(r"(?m)^ *```\w*[ \r]*$", text)
    return "\n" * parts[0].count("\n") + parts[1] if len(parts) == 3 else text


def from_output(text: str) -> list[Any]:
    """As `from_text`. It also reads the strings that jq prints without -r, and a model's one block of code."""
    text = unfenced(text.removeprefix("\ufeff"))
    if "\0" in text:
        raise BadLine(1, "this holds NUL characters. Print an item a line, without `-print0` or `-z`.")
    lines = _lines(text)
    # jq prints null for a field that one of its inputs lacks.
    strings = [line for _, line in lines if not _SCALAR.fullmatch(line)]
    if strings and all(map(_QUOTED.fullmatch, strings)):
        return from_json_lines(text)
    if (found := from_text(text)) == [line for _, line in lines]:
        for number, line in lines:
            if _STRUCTURE.match(line):
                raise _mixed(number, line)
    return found


def _mixed(number: int, line: str) -> BadLine:
    remedy = "Give JSON and nothing else, or an item a line."
    return BadLine(number, f"{line!r:.60} is no item, but the whole is not JSON either. {remedy}")


def from_csv(text: str) -> list[dict[str, str]]:
    """An object a row, under the names in the first row that is neither empty nor a title."""
    hint = re.match(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', text, re.IGNORECASE)  # Excel's own first line
    text, stated = (text[hint.end() :], hint[1]) if hint else (text, None)
    try:
        return _table(text, stated)
    except BadLine:
        if not (untitled := _untitled(text, stated)):
            raise
        return _table(untitled, stated)


def _delimiter(line: str) -> str:
    return max(_DELIMITERS, key=re.sub(r'"[^"]*"', "", line).count)


def _untitled(text: str, hint: str | None) -> str | None:
    """The text with its title rows blanked, if it has some above a row of several names.

    A title is a row of one cell. It may have more, as a date beside its label, if an empty row sets the names apart.
    """
    rows = [(number, line) for number, line in _lines(text) if line.strip(f" {_DELIMITERS}")][: MAX_TITLE_ROWS + 2]
    found = None
    for at, (number, line) in enumerate(rows[1:-1], 1):
        reader = csv.reader((each for _, each in rows[: at + 1]), delimiter=hint or _delimiter(line))
        try:
            *titles, names = ([cell for cell in row if cell.strip()] for row in reader)
        except csv.Error:
            break
        if len(names) < 2 or len(titles) != at:
            continue
        widest, lowercase = max(map(len, titles)), re.fullmatch(r"[a-z_]+", titles[0][0])
        if widest > 1:
            after_a_gap = rows[at - 1][0] + 1 < number == rows[at + 1][0] - 1
            narrow = all(len(title) < len(names) or _NOTE.search(" ".join(title)) for title in titles)
            if after_a_gap and narrow and not lowercase and not any(_FIGURE.fullmatch(name) for name in names):
                found = number
                break
            continue
        # The name of a single column, above values with commas in them, looks much the same.
        set_apart = at > 1 or number > rows[0][0] + 1 or rows[0][1][-1] in _DELIMITERS
        if _SCALAR.fullmatch(names[0].strip()) or ((lowercase or names[1].startswith(" ")) and not set_apart):
            break
        found = number  # unless it is the title's second row, and the names come after a gap
    return "\n" * (found - 1) + re.split(r"\r\n?|\n", text, maxsplit=found - 1)[-1] if found else None


def _table(text: str, hint: str | None) -> list[dict[str, str]]:
    delimiter = hint or _delimiter(next((line for _, line in _lines(text)), ""))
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
            remedy = "Quote a value that holds a separator, or leave an empty row below a title."
            raise BadLine(line, f"this row has more columns than line {first} names. {remedy}")
        if cells[: len(names)] != names:  # files that were joined repeat their heading
            items.append({name: cell for name, cell in zip(names, cells + [""] * len(names), strict=False) if name})
        if len(items) > MAX_ITEMS:
            raise BadLine(line, f"there are more than {MAX_ITEMS:,} items. Split the list.")
    return items
