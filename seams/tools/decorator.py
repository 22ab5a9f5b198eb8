"""`@tool` makes a tool of a function."""

import asyncio
import inspect
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar, get_type_hints, overload

from pydantic import BaseModel, ConfigDict, create_model

from seams.errors import InvalidInput
from seams.tools.definition import Tool, ToolCall, render

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "__seams_tool__"


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    repeatable: bool = False,
    parallel: bool = False,
    render: Callable[[Any], str] = render,
    asks: Callable[[ToolCall], str | None] | None = None,
    counts_as: str | None = None,
) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, *, name: str | None = None, **traits: Any) -> F | Callable[[F], F]:
    """The function's parameters are the tool's arguments, and its docstring is what the model reads.

    A parameter of type `ToolCall` gets the call instead. A plain function runs in a thread. The function itself is
    returned, so tests can call it.
    """

    def mark(function: F) -> F:
        setattr(function, _MARK, _describe(function, name or function.__name__, traits))
        return function

    return mark(function) if function else mark


def tool_of(function: Callable[..., Any]) -> Tool:
    described: Tool = getattr(function, _MARK)
    return described


def tools_in(module: ModuleType) -> list[Tool]:
    return [found for value in vars(module).values() if isinstance(found := getattr(value, _MARK, None), Tool)]


def _describe(function: Callable[..., Any], name: str, traits: dict[str, Any]) -> Tool:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise InvalidInput(f"Models refuse the tool name {name!r}. Use up to 64 ASCII letters, digits, '_' and '-'.")
    hints = get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters
    if any(each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) for each in parameters.values()):
        raise InvalidInput(f"The tool {name!r} must take named parameters only, so that a model can fill them in.")
    wants_call = [each for each in parameters if hints.get(each) is ToolCall]
    fields: dict[str, Any] = {
        each.name: (hints.get(each.name, Any), ... if each.default is each.empty else each.default)
        for each in parameters.values()
        if each.name not in wants_call
    }

    async def run(call: ToolCall, arguments: BaseModel) -> Any:
        named = dict(arguments) | dict.fromkeys(wants_call, call)
        if inspect.iscoroutinefunction(function):
            return await function(**named)
        return await asyncio.to_thread(function, **named)

    model = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
    return Tool(name, inspect.getdoc(function) or name, model, run, hints.get("return", Any), **traits)
