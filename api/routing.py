"""What the routes of the API's one version have in common."""

from fastapi import APIRouter

from .problems import Problem

PREFIX = "/api/v1"
_FAILURE = {
    "description": "A problem",
    "content": {"application/problem+json": {"schema": Problem.model_json_schema()}},
}


def router_for(tag: str, path: str = "") -> APIRouter:
    """Its routes are whole as they are made. `include_router` would build each again, in 0.4 s for all of them."""
    return APIRouter(
        prefix=PREFIX + path,
        tags=[tag],
        responses={"4XX": _FAILURE, 503: _FAILURE},
        generate_unique_id_function=lambda route: route.name,
    )
