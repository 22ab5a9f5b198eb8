"""The `ask_user` tool. Its question is an approval, which is allowed with an answer."""

from typing import Annotated

from pydantic import Field

from seams.kernel import Config, Context
from seams.records.sessions import ASK_USER
from seams.tools.decorator import tool, tool_of
from seams.tools.definition import ToolCall, Tools

inject = (Tools,)

MAX_QUESTION = 10_000
MAX_CHOICES = 20
MAX_CHOICE = 500

Choice = Annotated[str, Field(pattern=r"\S", max_length=MAX_CHOICE)]


@tool(name=ASK_USER, repeatable=True, asks=lambda call: call.arguments["question"])
async def ask_user(
    call: ToolCall,
    question: Annotated[str, Field(pattern=r"\S", max_length=MAX_QUESTION)],
    choices: Annotated[
        list[Choice] | None, Field(max_length=MAX_CHOICES, description="Answers to offer. They may give another")
    ] = None,
) -> str:
    """Ask a person a question, and wait for the answer, which may take days.

    Ask only what you cannot find out or decide yourself. They may see nothing but the question, so make it complete.
    """
    return call.answer or "The person saw the question, and gave no answer."


def apply(ctx: Context, config: Config) -> None:
    ctx[Tools].register(ctx, tool_of(ask_user))
