"""The HTTP application."""

import warnings
from importlib.metadata import version

from fastapi import FastAPI
from pydantic.warnings import UnsupportedFieldAttributeWarning
from starlette.routing import Route

from seams.runtime import tracing

from .access import SCOPES, documented
from .backend import Backend, with_origin_headers
from .extensions import Extensions
from .gate import Gate
from .parameters import IgnoredParameters
from .problems import explain_errors
from .routes import (
    approvals,
    console,
    files,
    fleet,
    functions,
    health,
    limits,
    mcp,
    metrics,
    output,
    runs,
    schedules,
    sessions,
    sets,
    tokens,
    triggers,
    webhooks,
    workflows,
)
from .shortcut import Shortcut


def make_app(backend: Backend) -> FastAPI:
    # FastAPI silences this itself while it builds a body's validator, but ours are built on first use.
    warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)
    app = FastAPI(
        title="Seams",
        version=version("seams-fleet"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={
            "tracer_provider": tracing.provider(),
            "operation_spans": False,
            "exclude": lambda request: request.get("method") != "POST",
        },
    )
    app.state.backend = backend
    scopes = dict(SCOPES)
    app.state.extensions = Extensions(app, scopes)
    app.add_middleware(IgnoredParameters)
    if not tracing.provider():  # FastAPI's way is the one that makes spans
        app.add_middleware(Shortcut, backend=backend)
    app.add_middleware(Gate, backend=backend, routes=app.routes, scopes=scopes)
    undocumented = app.openapi
    app.openapi = lambda: documented(with_origin_headers(undocumented(), app.routes), scopes)  # type: ignore[method-assign]
    explain_errors(app)
    for subject in (
        runs,
        output,
        sessions,
        approvals,
        schedules,
        workflows,
        triggers,
        sets,
        functions,
        files,
        webhooks,
        limits,
        fleet,
        tokens,
        console,
    ):
        app.routes.extend(subject.router.routes)
    app.include_router(health.router)
    app.include_router(metrics.router)
    app.routes.append(Route("/mcp", mcp.Endpoint(), include_in_schema=False))
    app.include_router(console.files)
    return app
