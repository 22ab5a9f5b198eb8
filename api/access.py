"""Which scope opens which route. A route that is not named here needs `admin`."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi.routing import RouteContext
from starlette.routing import Match
from starlette.types import Scope

from seams.errors import Forbidden
from seams.records.tokens import opens

from .callers import Caller

ANY = "any"

# By the name of the route's function. A parameter of its path may fill in a scope.
_ROUTES = {
    ANY: "openapi sign_in sign_out get_identity create_sign_in_link list_console_scripts",
    "read": """
        list_runs get_run explain_run list_attempts get_output get_spill list_files list_steps list_deliveries
        list_sessions search_sessions get_session list_events list_unread get_run_diff get_session_diff
        list_schedules get_schedule preview_schedule list_workflows get_workflow get_workflow_schema
        get_inputs list_calls list_step_files
        get_options list_limits list_workers list_workspaces get_status get_stats
    """,
    "read approve": "list_approvals get_approval",
    "approve": "decide_approval",
    "submit": """
        create_job create_jobs create_turn cancel_run retry_run rerun_job create_session fork_session send_message
        create_schedule edit_schedule delete_schedule pause_schedule resume_schedule trigger_schedule backfill_schedule
        start_workflow keep_workflow delete_workflow begin_upload send_piece
        start_python_workflow keep_python_workflow retry_with_code send_signal withdraw_message
    """,
    "start:{name}": "start_kept_workflow",
}
SCOPES = {route: scopes.split() for scopes, routes in _ROUTES.items() for route in routes.split()}
"""For each route, the scopes of which a token needs one."""

_READ_BY_PATH = ("/metrics", "/mcp")


def is_open(path: str) -> bool:
    """Health and the console's files, which hold no data; and triggers, which check a signature in place of a token."""
    return path in ("/", "/healthz", "/readyz") or path.startswith(("/console/", "/api/v1/triggers/"))


def _needed(routes: Sequence[RouteContext], scopes: Mapping[str, list[str]], request: Scope) -> list[str]:
    if request["path"] in _READ_BY_PATH:
        return ["read"]
    for route in routes:
        match, found = route.matches(request)
        if match is Match.FULL:
            return [scope.format_map(found["path_params"]) for scope in scopes.get(route.name or "", ["admin"])]
    return [ANY]  # all that is left to learn is that there is no such route


def authorize(caller: Caller, routes: Sequence[RouteContext], scopes: Mapping[str, list[str]], request: Scope) -> None:
    if "admin" in caller.scopes:
        return
    needed = _needed(routes, scopes, request)
    if not any(scope == ANY or opens(caller.scopes, scope) for scope in needed):
        raise Forbidden(
            f"This needs the scope {' or '.join(needed):.200}, and the token {caller.name!r} has only "
            f"{', '.join(caller.scopes)}. An admin can make another: seams token create"
        )


def documented(document: dict[str, Any], scopes: Mapping[str, list[str]]) -> dict[str, Any]:
    """The OpenAPI document, with each operation's scopes as its security requirements."""
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            needed = [] if is_open(path) else scopes.get(operation["operationId"], ["admin"])
            operation["security"] = [{"token": [] if scope == ANY else [scope]} for scope in needed]
    return document
