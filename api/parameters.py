"""Naming, under `warnings` in the answer, the parameters of a query that had no effect.

They are not refused, since a program that has always sent one must go on working.
"""

import json
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from typing import get_origin

from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders, QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_NAMED = 10


def _declared(dependant: Dependant) -> Iterator[tuple[str, bool]]:
    """Each parameter's name, and whether it may be repeated."""
    yield from ((each.alias, get_origin(each.field_info.annotation) is list) for each in dependant.query_params)
    for inner in dependant.dependencies:
        yield from _declared(inner)


def _ignored(route: APIRoute, query: QueryParams) -> Iterator[str]:
    declared = dict(_declared(route.dependant))
    for name, count in Counter(name for name, _ in query.multi_items()).most_common(MAX_NAMED):
        if name not in declared:
            close = get_close_matches(name[:100], declared, n=1)
            remedy = f"Did you mean {close[0]!r}?" if close else f"This route takes: {', '.join(declared) or 'none'}."
            yield f"The parameter {name!r:.100} is unknown, and was ignored. {remedy}"
        elif count > 1 and not declared[name]:
            yield f"The parameter {name!r} takes one value, so all but the last were ignored."
        elif not query[name] and name != "cursor":
            yield f"The parameter {name!r} is empty, and was ignored."


class IgnoredParameters:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope.get("query_string"):
            return await self._app(scope, receive, send)
        start: Message = {}
        warnings: list[str] = []

        async def warning(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = scope.get("route")
                # A plugin's route may read parameters that it does not declare.
                own = isinstance(route, APIRoute) and route.endpoint.__module__.startswith(f"{__package__}.")
                if route and own and (b"content-type", b"application/json") in message["headers"]:
                    warnings.extend(_ignored(route, QueryParams(scope["query_string"])))
                if warnings:
                    return start.update(message)
            elif warnings and message["body"]:
                answer = json.loads(message["body"])
                message["body"] = json.dumps(answer | {"warnings": [*warnings, *answer.get("warnings", ())]}).encode()
                MutableHeaders(scope=start)["content-length"] = str(len(message["body"]))
            if start:
                await send(start)
            return await send(message)

        return await self._app(scope, receive, warning)
