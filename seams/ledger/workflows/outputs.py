"""Reading what earlier steps gave, as items or by name. Nothing here ever takes a preview for the output."""

from typing import Any

from seams.domain import items
from seams.domain.step_outputs import StepOutput
from seams.errors import InvalidInput
from seams.ledger import runs
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import RunRow
from seams.ledger.workflows import queries
from seams.ledger.workflows.queries import StepRow

_AT_ONCE = 200
_TOO_LONG = f"it is longer than {items.MAX_LIST_BYTES >> 20} MiB"


def items_from(tx: Tx, step: StepRow) -> list[Any]:
    run = _maker(tx, runs.get(tx, step.member_id or ""))
    value = (run.result or {}).get("output")
    return items.from_output(_text(run) or "") if value is None else items.from_value(value)


def output_of(tx: Tx, step: StepRow) -> StepOutput:
    """That of a fan-out is the list of its items' outputs."""
    try:
        if step.member_id:
            return _output(_maker(tx, runs.get(tx, step.member_id)))
        values, room, after = [], items.MAX_LIST_BYTES, 0.0
        while some := queries.step_runs_after(tx, step.run_id, step.name, after, _AT_ONCE):
            for output in (_output(_maker(tx, run)) for run in some):
                if (room := room - len(output.text)) < 0:
                    raise InvalidInput(f"{_TOO_LONG}. Read it from $SEAMS_RESULTS.")
                values.append(output.value)
            after = some[-1].created_at
        return StepOutput.of_value(step.state, values)
    except InvalidInput as error:
        raise InvalidInput(f"The output of {step.name} cannot be used: {error}") from None


def _maker(tx: Tx, run: RunRow) -> RunRow:
    return run if run.maker_id == run.id else runs.get(tx, run.maker_id)


def _output(run: RunRow) -> StepOutput:
    result = run.result or {}
    if result.get("output") is not None or (text := _text(run)) is None:
        return StepOutput.of_value(run.state, result.get("output"))
    return StepOutput.printed(run.state, result.get("exit_code"), text)


def _text(run: RunRow) -> str | None:
    """A job's stdout or a turn's answer. None if it never ran, or is of a kind that gives none."""
    result = run.result or {}
    if not (run.command and run.started_at):
        answer: str | None = result.get("answer")
        return answer
    if (stdout := result.get("stdout")) is None or result.get("cut"):
        raise InvalidInput(f"some or all of it was lost. See `seams why {run.id}`.")
    if not stdout.get("locator"):
        return str(stdout.get("preview", ""))
    if run.memo.listed is None:
        raise InvalidInput(f"{_TOO_LONG}, or was not stored.")
    return run.memo.listed
