"""What a hook has said, by its exit code and its output."""

from dataclasses import dataclass
from typing import Any

from seams.records.schemas import parse_json
from seams.shell.definition import ShellResult

BLOCKING_EXIT = 2
MAX_TEXT = 10_000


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
    return value.strip()[:MAX_TEXT] if isinstance(value, str) and value.strip() else default


def answer_of(result: ShellResult) -> Answer | None:
    """None for a hook that failed. In both protocols that blocks nothing."""
    if result.outcome.exit_code == BLOCKING_EXIT:
        return Answer(block=_text(result.stderr.decode(errors="replace"), "a hook blocked it"))
    if result.outcome.exit_code != 0:
        return None
    stdout = result.stdout.decode("utf-8-sig", "replace")
    try:
        said = parse_json(stdout)
    except ValueError:
        said = None
    if not isinstance(said, dict):
        return Answer(plain=_text(stdout))
    specific = found if isinstance(found := said.get("hookSpecificOutput"), dict) else {}
    decision = specific.get("permissionDecision") or said.get("decision")
    reason = specific.get("permissionDecisionReason") or said.get("reason")
    return Answer(
        block=_text(reason, "a hook blocked it") if decision in ("deny", "block") else None,
        ask=_text(reason, "A hook asks for approval.") if decision == "ask" else None,
        halt=_text(said.get("stopReason"), "no reason given") if said.get("continue") is False else None,
        context=_text(specific.get("additionalContext")),
        tool_input=changed if isinstance(changed := specific.get("updatedInput"), dict) else None,
    )
