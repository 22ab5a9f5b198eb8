"""A hook's `if`, such as `Bash(git push *)`. It only spares the hook a run, so in doubt it holds."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

MAX_WRAPPED_WORDS = 200

_KEYWORDS = re.compile(r"!|[{}]|if|then|elif|else|while|until|do|coproc|\w+(\[.*\])?\+?=.*|\d*[<>]+[^<>]+", re.DOTALL)
"""What may stand before a command's name: those words, assignments and redirections."""
_SHELLS = re.compile(r"(ba|da|z|k|fi)?sh|pwsh|source|\.")
_WRAPPERS = re.compile(
    r"time|timeout|nice|ionice|nohup|setsid|stdbuf|env|command|builtin|exec|eval|trap|function|sudo|doas|su|runuser|"
    r"xargs|parallel|find|fd|watch|flock|chroot|unshare|taskset|chrt|strace|script|busybox|ssh|docker|podman|kubectl|"
    r"npx|bunx|uvx|uv|poetry|pipenv|conda|bundle|direnv|mise|noglob|\d*[<>]+"
)
"""What runs some of its arguments as a command."""
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)")
_WORD = re.compile(r"""(?:\\.|"[^"]*"|'[^']*'|\S)+""")


def may_hold(condition: str, names: Sequence[str], tool_input: dict[str, Any]) -> bool:
    tool, _, pattern = condition.strip().removesuffix(")").partition("(")
    if not any(fnmatchcase(name, tool) or name.startswith(f"{tool}__") for name in names):
        return False
    if not pattern:
        return True
    if "Bash" in names or "PowerShell" in names:
        line = str(tool_input.get("command", ""))
        return _may_run(pattern, line) if "Bash" in names else _may_run(pattern.lower(), line.lower())
    if path := tool_input.get("file_path"):
        wanted = "*" + os.path.expanduser(pattern).lstrip("./").replace("**/", "*").rstrip("/")
        return any(_fits(each, wanted + end) for each in {path, os.path.realpath(path)} for end in ("", "/*"))
    name = tool_input.get("subagent_type") or tool_input.get("skill")
    return not name or _fits(f"{name} ", pattern) or _fits(str(name), pattern)


def _fits(text: str, pattern: str) -> bool:
    return fnmatchcase(text, pattern) or fnmatchcase(text, pattern.replace("[", "[[]"))


def _may_run(pattern: str, line: str) -> bool:
    pattern = pattern.replace(":*", " *")
    line = re.sub(r"`([^`]*)`", r"$(\1)", line.replace("\\\n", ""))
    if "$" in line and " " in pattern.removesuffix("*").strip():
        return True  # the pattern names arguments, and any of them may come from an expansion
    # A substitution is a command of its own, and a word of the one around it.
    parts = ";".join([_SUBSTITUTION.sub("$_", line), *_SUBSTITUTION.findall(line)])
    # Split without regard to quotes, which finds too many commands rather than too few.
    commands = (each for part in re.split(r"[;&|\n()`]+", parts) for each in _commands(part))
    # `git push *` also stands for `git push` alone.
    return _fits(line, pattern) or any(
        each is None or _fits(each, pattern) or _fits(f"{each} ", pattern) for each in commands
    )


def _commands(part: str) -> Iterator[str | None]:
    """The ways to read a simple command. None stands for one that cannot be told."""
    typed = _WORD.findall(part)
    typed = typed[next((at for at, word in enumerate(typed) if not _KEYWORDS.fullmatch(word)), len(typed)) :]
    yield from (part.strip(), " ".join(typed))
    if not (words := re.sub(r"""["'\\]""", "", " ".join(typed)).split()):
        return
    name, *arguments = words
    program = os.path.basename(name)
    yield " ".join([program, *arguments])
    shell = _SHELLS.fullmatch(program)
    if re.search(r"[$*?{]", program) or (shell and all(each[0] in "-<" for each in arguments)):
        yield None
    elif shell or _WRAPPERS.fullmatch(program):
        if len(arguments) > MAX_WRAPPED_WORDS or (program != "find" and "$" in "".join(arguments[:2])):
            yield None
        yield from (" ".join([os.path.basename(word), *words[at + 1 :]]) for at, word in enumerate(words) if at)
    elif arguments and arguments[0].startswith("-"):  # as in `git -C folder push`
        yield from (" ".join([program, *arguments[at:]]) for at in range(1, min(len(arguments), 8)))
