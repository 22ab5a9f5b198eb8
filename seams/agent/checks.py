"""Whether an agent's answer will do: its `output_schema`, its `check`, and what plugins have to say."""

import json
import re
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from seams.agent.definition import CLOSING, Closing
from seams.agent.turn import AgentTurn
from seams.records.runs import Reason
from seams.records.schemas import mismatch, parse_json
from seams.shell.definition import ShellError
from seams.spill.definition import Owner, Spill

MAX_CORRECTIONS = 3
CHECK_TIMEOUT = timedelta(hours=1)
CHECK_PREVIEW = 8 * 1024


@dataclass(frozen=True)
class Judgement:
    output: Any = None
    objection: str | None = None
    failure: Reason | None = None
    """What the turn fails as, if the objection stands after the last correction."""


def schema_note(schema: dict[str, Any]) -> str:
    return f"Your final answer must be nothing but JSON that matches this JSON Schema:\n{json.dumps(schema)}"


async def judge(turn: AgentTurn, answer: str, corrections: int) -> Judgement:
    output, schema = None, turn.spec.output_schema
    if schema is not None:
        fenced = re.fullmatch(r"[^`]*```(?:json)?(.*)```[^`]*", answer, re.DOTALL)
        try:
            output = parse_json(fenced[1] if fenced and not answer.lstrip().startswith(("{", "[", '"')) else answer)
            wrong = mismatch(schema, output)
        except ValueError as error:
            wrong = f"it is not JSON: {error}"
        if wrong:
            return Judgement(None, f"That answer will not do: {wrong}\n{schema_note(schema)}", Reason.OUTPUT)
    if turn.spec.check and (objection := await _check(turn, turn.spec.check)):
        return Judgement(output, objection, Reason.CHECK)
    if corrections < MAX_CORRECTIONS:
        return Judgement(output, await CLOSING(turn.ctx, Closing(turn, answer, corrections)))
    return Judgement(output)


async def _check(turn: AgentTurn, command: str) -> str | None:
    spec = replace(await turn.command(command), timeout=CHECK_TIMEOUT)
    writer = turn.ctx[Spill].writer(Owner(turn.run_id, turn.session_id), CHECK_PREVIEW)
    try:
        outcome = (await turn.shell().run(spec, lambda chunk: writer.write(chunk.data))).outcome
    except ShellError as error:
        return f"The check `{command}` could not be run: {error}"
    if outcome.exit_code == 0:
        return None
    how = "timed out" if outcome.timed_out else f"failed with exit code {outcome.exit_code or outcome.signal}"
    return f"The check `{command}` {how}. Make it pass, then answer again.\n{(await writer.close()).preview}"
