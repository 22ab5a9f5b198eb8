"""Regular expressions from users and models. Match with a `timeout`, since any of them may backtrack."""

import regex

from seams.errors import InvalidInput

MAX_PATTERN = 1000
MAX_REPEATS = 100_000


def compile_pattern(pattern: str, flags: int = 0) -> regex.Pattern[str]:
    if len(pattern) > MAX_PATTERN or _unrolled_size(pattern) > MAX_REPEATS:
        raise InvalidInput(f"The pattern is too large. Keep it to {MAX_PATTERN} characters, with small repeat counts.")
    try:
        return regex.compile(pattern, flags, cache_pattern=False)
    except (regex.error, RecursionError, OverflowError, ValueError) as error:
        raise InvalidInput(f"The pattern is not a regular expression: {error}.") from None


def from_javascript(pattern: str) -> str:
    """The same in the spelling of `regex`, which reads `\\p{L}` and `(?<name>…)` as they are."""

    def respelled(token: regex.Match[str]) -> str:
        if token["code"] or token["control"]:
            return f"\\U{int(token['code'], 16) if token['code'] else ord(token['control']) % 32:08x}"
        return f"(?P={token['name']})" if token["name"] else {"[^]": r"[\s\S]"}.get(token[0], token[0])

    escapes = r"u\{(?<code>[0-9a-fA-F]{1,6})\}|c(?<control>[A-Za-z])|k<(?<name>\w+)>|."
    return regex.sub(rf"\\(?:{escapes})|\[\^\](?![^\[]*\])", respelled, pattern)


def _unrolled_size(pattern: str) -> int:
    """The compiler unrolls `{n}`, and no timeout covers it."""
    groups, last = [1], 1
    for token in regex.finditer(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\s*(\d+)|.", pattern, regex.DOTALL):
        if token[1]:
            groups[-1] += last * int(token[1])
            last *= max(1, int(token[1]))
        elif token[0] == "(":
            groups.append(1)
            last = 1
        elif token[0] == ")" and len(groups) > 1:
            groups[-2] += (last := groups[-1])
            groups.pop()
        elif token[0].strip() not in ("", "}"):
            last = 1
    return sum(groups)
