"""The console's files, and the two things that only it asks for."""

from functools import cache
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from seams.errors import NotFound
from seams.ledger import monitoring
from seams.records.base import Page
from seams.records.durations import parse_duration
from seams.records.stats import Stats

from ..backend import Service, Word
from ..routing import router_for

FOLDER = Path(__file__).parent.parent / "console"

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}

router = router_for("console")
files = APIRouter(include_in_schema=False)


@router.get("/stats")
async def get_stats(service: Service, span: Word = None) -> Stats:
    """Sixty steps that cover `span`, which is 1h by default and at most 7d, and what is open now."""
    return await service.ledger.aread(monitoring.stats, parse_duration(span or "1h").total_seconds())


@router.get("/console/scripts")
async def list_console_scripts(request: Request) -> Page[str]:
    """The paths of the modules that plugins add to the console."""
    return Page[str](items=[quote(f"/console/{name}") for name in request.app.state.extensions.scripts()])


@cache
def _own_files() -> dict[str, bytes]:
    found = [file for file in FOLDER.rglob("*") if file.suffix in _TYPES]
    return {file.relative_to(FOLDER).as_posix(): file.read_bytes() for file in found}


@files.get("/console/{name:path}")
async def get_console_file(name: str, request: Request) -> Response:
    content = _own_files().get(name) or request.app.state.extensions.scripts().get(name)
    if content is None:
        raise NotFound("The console has no such file.")
    headers = _HEADERS | {"ETag": f'"{sha256(content).hexdigest()[:24]}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(None, 304, headers)
    return Response(content, 200, headers, _TYPES[Path(name).suffix])


@files.get("/")
async def get_console(request: Request) -> Response:
    return await get_console_file("index.html", request)
