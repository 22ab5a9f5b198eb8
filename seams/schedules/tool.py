"""The `schedule_*` tools."""

from pydantic import BaseModel, ConfigDict, Field

from seams.kernel import Config, Context
from seams.records.schedules import Schedule
from seams.schedules.definition import Schedules
from seams.tools.decorator import tool, tool_of
from seams.tools.definition import Tool, ToolCall, Tools

inject = (Tools, Schedules)


class Creation(BaseModel):
    model_config = ConfigDict(extra="forbid")

    prompt: str = Field(description="The message that you will be sent")
    in_: str | float | None = Field(default=None, alias="in", description="Once, after a time like 90s, 15m or 2d")
    at: str | None = Field(default=None, description="Once, at a time like 2030-01-31T09:00")
    every: str | float | None = Field(default=None, description="At an interval like 1h")
    cron: str | None = Field(default=None, description="Five fields, like 0 9 * * MON-FRI")
    tz: str | None = Field(default=None, description="An IANA zone, for at and cron. By default UTC")
    until: str | None = Field(default=None, description="No occurrence after this time")
    count: int | None = Field(default=None, description="It ends after this many")


def apply(ctx: Context, config: Config) -> None:
    description = "Have a message sent to this session later, once or regularly. Give one of in, at, every and cron."
    create = Tool("schedule_create", description, Creation, _create, repeatable=True)
    ctx[Tools].register(ctx, create, tool_of(schedule_list), tool_of(schedule_delete))


def _described(schedule: Schedule) -> str:
    when = f"next at {schedule.next[0].isoformat(timespec='seconds')}" if schedule.next else schedule.state
    repeats = f", every {schedule.every:g}s" if schedule.every else f", cron {schedule.cron}" if schedule.cron else ""
    return f"{schedule.id}: {when}{repeats}: {(schedule.turn or {}).get('text', ''):.200}"


async def _create(call: ToolCall, creation: Creation) -> str:
    timing = creation.model_dump(by_alias=True, exclude_none=True, exclude={"prompt"})
    made = await call.turn.ctx[Schedules].create(call, timing, creation.prompt)
    return "\n".join([f"Scheduled {_described(made)}", *(f"Warning: {each}" for each in made.warnings)])


@tool(repeatable=True, parallel=True)
async def schedule_list(call: ToolCall) -> str:
    """The schedules that this session has made."""
    return "\n".join(map(_described, await call.turn.ctx[Schedules].made_by(call.turn))) or "There are none."


@tool(repeatable=True)
async def schedule_delete(call: ToolCall, schedule_id: str) -> str:
    """Delete a schedule that this session has made."""
    await call.turn.ctx[Schedules].delete(call.turn, schedule_id)
    return "Deleted."
