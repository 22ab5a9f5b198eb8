"""The `skill` tool, and the section of the prompt that lists the skills."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from seams.agent.definition import Agents, Prompts
from seams.agent.rights import matches
from seams.kernel import Config, Context
from seams.skills.definition import Skill, Skills
from seams.tools.decorator import tool, tool_of
from seams.tools.definition import ToolCall, ToolError, Tools, Turn

inject = (Tools, Prompts, Agents, Skills)


def apply(ctx: Context, config: Config) -> None:
    ctx[Prompts].add(ctx, "skills", _listing)
    ctx[Tools].register(ctx, replace(tool_of(skill), fit=lambda turn: tool_of(skill) if _skills_of(turn) else None))


def _skills_of(turn: Turn) -> dict[str, Skill]:
    agent = turn.ctx[Agents].get(turn.agent)
    patterns = agent.config.skills if agent and matches("skill", agent.config.tools) else []
    return {name: each for name, each in turn.ctx[Skills].visible(turn.ctx).items() if matches(name, patterns)}


async def _listing(turn: Turn) -> str | None:
    lines = [f"- {name}: {each.description}" for name, each in _skills_of(turn).items()]
    return (
        "\n".join(["When a task fits one of these skills, first load it with the skill tool:", *lines])
        if lines
        else None
    )


@tool(repeatable=True, parallel=True)
async def skill(
    call: ToolCall, name: str, file: Annotated[str | None, Field(description="One of the skill's other files")] = None
) -> str:
    """Load a skill's instructions, or a file that comes with it."""
    if name not in (skills := _skills_of(call.turn)):
        raise ToolError(f"There is no skill {name!r:.100}. The skills are: {', '.join(skills)}.")
    return await skills[name].read(file)
