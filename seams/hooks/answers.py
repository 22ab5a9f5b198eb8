"""What a hook has said, by its exit code and its output."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from seams.records.schemas import parse_json
from seams.shell.definition import COLLECT_LIMIT, ShellResult

BLOCKING_EXIT = 2
MAX_TEXT = 10_000
_NO_REASON = "a hook blocked it"
_DECIDING = frozenset({"hookSpecificOutput", "decision", "continue"})


@dataclass(frozen=True)
class Answer:
    block: str | None = None
    ask: str | None = None
    halt: str | None = None
    """Why the agent must stop altogether."""
    context: str | None = None
    plain: str | None = None
    """Output that is not JSON, which only some events pass on."""
    tool_input: dict[str, Any] | None = None


def _text(value: object, default: str | None = None) -> str | None:
    if not (text := value.strip() if isinstance(value, str) else ""):
        return default
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}\n[Cut after {MAX_TEXT:,} characters.]"


def answer_of(result: ShellResult, json_outlasts_failure: bool) -> Answer | None:
    """None for a hook that failed and decided nothing. In both protocols that blocks nothing."""
    code, stdout = result.outcome.exit_code, result.stdout.decode("utf-8-sig", "replace")
    said = _object_in(stdout) if code == 0 or (json_outlasts_failure and not result.outcome.timed_out) else None
    answer = None if said is None else _answer_in(said)
    if code == BLOCKING_EXIT:
        complaint = _text(result.stderr.decode(errors="replace"))
        return replace(answer or Answer(), block=complaint or (answer and answer.block) or _NO_REASON)
    if len(result.stdout) >= COLLECT_LIMIT and stdout.lstrip().startswith("{"):
        return Answer(block=f"a hook's answer is over {COLLECT_LIMIT >> 20} MiB, so its decision cannot be read")
    return answer or (Answer(plain=_text(stdout)) if code == 0 else None)


def _object_in(stdout: str) -> dict[str, Any] | None:
    """All of the output, or else a decision on its last line: a shell's profile or a script may print before that."""
    for text in (stdout, stdout.rstrip().rpartition("\n")[2]):
        with suppress(ValueError):
            if isinstance(said := parse_json(text), dict) and (text is stdout or said.keys() & _DECIDING):
                return said
    return None


def _answer_in(said: dict[str, Any]) -> Answer:
    specific = found if isinstance(found := said.get("hookSpecificOutput"), dict) else {}
    decisions = {str(each).lower() for each in (specific.get("permissionDecision"), said.get("decision"))}
    reason = specific.get("permissionDecisionReason") or said.get("reason")
    return Answer(
        block=_text(reason, _NO_REASON) if decisions & {"deny", "block"} else None,
        ask=_text(reason, "A hook asks for approval.") if decisions & {"ask", "defer"} else None,
        halt=_text(said.get("stopReason"), "no reason given") if said.get("continue") is False else None,
        context=_text(specific.get("additionalContext")),
        tool_input=changed if isinstance(changed := specific.get("updatedInput"), dict) else None,
    )
