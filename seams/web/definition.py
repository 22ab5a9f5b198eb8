"""The API as a service, for rows with `role: api`. It owns `/api` and its tokens, so plugins register with it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Depends, Request

from seams.kernel import Context, Disposer, Service


async def _caller_name(request: Request) -> str:
    name: str = request.state.caller.name
    return name


CallerName = Annotated[str, Depends(_caller_name)]
"""A parameter of this type gets the name of the request's token."""


class Api(Service, ABC, name="api"):
    @abstractmethod
    def operation(
        self,
        ctx: Context,
        method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"],
        path: str,
        function: Callable[..., Any],
        *,
        scope: Literal["read", "approve", "submit", "admin"] = "admin",
    ) -> Disposer:
        """Serve a FastAPI endpoint at `/api/v1/plugins/ROW_ID` + `path`, to tokens with `scope`."""

    @abstractmethod
    def script(self, ctx: Context, file: Path) -> Disposer:
        """Add a JavaScript module to the console. Like the console's own files it is public, so it holds no secret."""
