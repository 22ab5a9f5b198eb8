"""Running hooks at their points of a turn. They run as the agent's commands do, in its confinement."""

import asyncio
import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from seams import kernel
from seams.agent import rights
from seams.agent.definition import CLOSING, OPENING, Agents, Closing, Opening, Refused
from seams.hooks.answers import Answer, answer_of
from seams.hooks.conditions import may_hold
from seams.hooks.dialect import Dialect
from seams.hooks.file import Handler, read_hooks
from seams.kernel import Context, Next
from seams.tools.definition import AFTER, BEFORE, Ask, Deny, Ruling, ToolCall, ToolResult, Turn

log = logging.getLogger(__name__)

MAX_RESPONSE = 256 * 1024
"""How much of a tool's result a hook is shown."""
MAX_NOTES = 1000


class Config(kernel.Config):
    file: kernel.ConfigPath


def _joined(texts: Sequence[str | None]) -> str:
    return "\n".join(filter(None, texts))


class Bridge:
    def __init__(self, ctx: Context, config: Config, dialect: Dialect) -> None:
        self._ctx, self._dialect, self._hooks = ctx, dialect, read_hooks(config.file, ctx.warn)
        self._notes: dict[str, str] = {}
        """What PreToolUse hooks had for the model, by call, until the call has its result."""

    def listen(self) -> None:
        OPENING.on(self._ctx, self._open)
        BEFORE.on(self._ctx, self._before)
        AFTER.on(self._ctx, self._after)
        CLOSING.on(self._ctx, self._close)

    async def _open(self, opening: Opening, next: Next[Opening, Opening]) -> Opening:
        if (turn := opening.turn).depth:
            return await next(opening)
        started = await self._fire(turn, "SessionStart", {"source": "startup"}, ["startup"]) if opening.first else []
        submitted = await self._fire(turn, "UserPromptSubmit", {"prompt": opening.text})
        if refusal := _joined([turn.halt, *(each.block for each in submitted)]):
            raise Refused(f"A hook refused the message: {refusal}")
        opening.notes.extend(filter(None, (each.context or each.plain for each in (*started, *submitted))))
        return await next(opening)

    async def _before(self, call: ToolCall, next: Next[ToolCall, Ruling]) -> Ruling:
        answers = await self._fire_for(call, "PreToolUse")
        if refusal := _joined([call.turn.halt, *(each.block for each in answers)]):
            return Deny(refusal)
        for changed in (each.tool_input for each in answers if each.tool_input is not None):
            call = replace(call, arguments=self._dialect.arguments(call, changed))
        if note := _joined([each.context for each in answers]):
            self._notes = dict(list(self._notes.items())[-MAX_NOTES:]) | {call.key: note}
        ruling, prompt = await next(call), _joined([each.ask for each in answers])
        if not prompt or isinstance(ruling, Deny):
            return ruling
        return Ask(ruling.call, _joined([prompt, ruling.prompt if isinstance(ruling, Ask) else None]))

    async def _after(
        self, both: tuple[ToolCall, ToolResult], next: Next[tuple[ToolCall, ToolResult], ToolResult]
    ) -> ToolResult:
        call, result = both[0], await next(both)
        follows = self._dialect.after_failures or not result.is_error
        answers = await self._fire_for(call, "PostToolUse", result) if follows else []
        said = [self._notes.pop(call.key, None), *(text for each in answers for text in (each.block, each.context))]
        return replace(result, text=f"{result.text}\n[From a hook] {_joined(said)}") if any(said) else result

    async def _close(self, closing: Closing) -> str | None:
        turn, fields = (
            closing.turn,
            {"stop_hook_active": closing.corrections > 0, "last_assistant_message": closing.answer},
        )
        if turn.depth:
            answers = await self._fire(turn, "SubagentStop", fields | {"agent_type": turn.agent}, [turn.agent])
        else:
            answers = await self._fire(turn, "Stop", fields)
        return None if turn.halt else _joined([each.block for each in answers]) or None

    async def _fire_for(self, call: ToolCall, event: str, result: ToolResult | None = None) -> list[Answer]:
        names = (*self._dialect.names.get(call.name, ()), call.name)
        if not any(group.matches(names) for group in self._hooks.get(event, ())):
            return []
        tool_input = self._dialect.tool_input(call, (await call.turn.folders()).cwd)
        fields = {"tool_name": names[0], "tool_input": tool_input, "tool_use_id": call.id}
        if result:
            shown = replace(result, text=result.text[:MAX_RESPONSE])
            fields["tool_response"] = self._dialect.tool_response(call, shown, tool_input)
        return await self._fire(call.turn, event, fields, names)

    async def _fire(self, turn: Turn, event: str, fields: dict[str, Any], names: Sequence[str] = ()) -> list[Answer]:
        """All the hooks that match run at once, and each command once."""
        matching = [each for group in self._hooks.get(event, ()) if group.matches(names) for each in group.hooks]
        handlers = {
            (each.command, *(each.args or ())): each
            for each in matching
            if not each.condition or may_hold(each.condition, names, fields.get("tool_input", {}))
        }
        if not handlers:
            return []
        agent = turn.ctx[Agents].get(turn.agent)
        fields = fields | {
            "hook_event_name": event,
            "session_id": turn.session_id,
            "turn_id": turn.run_id,
            "cwd": str((await turn.folders()).cwd),
            "model": agent and rights.model_of(agent),
            "permission_mode": "default",
            "transcript_path": None,
        }
        for handler in (each for each in handlers.values() if each.background):
            self._ctx.spawn(self._run(turn, handler, fields))
        answers = await asyncio.gather(
            *(self._run(turn, each, fields) for each in handlers.values() if not each.background)
        )
        turn.halt = turn.halt or _joined([each.halt for each in answers]) or None
        return answers

    async def _run(self, turn: Turn, handler: Handler, fields: dict[str, Any]) -> Answer:
        variables = self._dialect.environment((await turn.folders()).cwd)
        argv = [handler.command, *(handler.args or ())]
        for name, value in variables.items():
            argv = [each.replace(f"${{{name}}}", value) for each in argv]
        spec = await turn.command(handler.command if handler.args is None else tuple(argv))
        stdin, timeout = json.dumps(fields).encode(), timedelta(seconds=handler.timeout)
        result = await turn.shell().run(replace(spec, env={**spec.env, **variables}, stdin=stdin, timeout=timeout))
        if (answer := answer_of(result, self._dialect.json_outlasts_failure)) is None:
            how = "timed out" if result.outcome.timed_out else f"exited with {result.outcome.exit_code}"
            log.warning("The %s hook `%s` %s, in %s", fields["hook_event_name"], handler.command, how, turn.run_id)
        return answer or Answer()
