"""Bytes: a job's output, live or finished, diffs, and any spill by its locator."""

import re
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Header, Query, Response
from fastapi.responses import StreamingResponse

from seams.errors import InvalidInput, NotFound, Unavailable
from seams.ledger import Tx, artifacts, beginnings, runs, sessions, snapshots
from seams.records.notices import Channel
from seams.records.runs import Kind, Stream
from seams.spill.definition import SpillReader
from seams.spill.ranges import line_range
from seams.spill.reader import Reader

from ..backend import Backend, Service, Word
from ..diffs import patch
from ..problems import problem
from ..routing import router_for

router = router_for("output")

BYTES = "application/octet-stream"
_HEADERS = {"X-Content-Type-Options": "nosniff", "X-Accel-Buffering": "no"}
_DOCUMENTED: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {BYTES: {}}}}}

Condition = Annotated[str | None, Header()]


async def _begun(pieces: AsyncIterator[bytes], status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Reads the first piece before answering, so that a store that is down gives a problem and not a broken stream."""
    first = [await anext(pieces, b"")]

    async def whole() -> AsyncIterator[bytes]:
        yield first.pop()
        async for piece in pieces:
            yield piece

    return StreamingResponse(whole(), status, _HEADERS | (headers or {}), BYTES)


async def _searched(spill: SpillReader, lines: str | None, grep: str | None) -> Response:
    if grep:
        return Response(await spill.grep(grep, *line_range(lines or "1:")), 200, _HEADERS, BYTES)
    return await _begun(spill.lines(*line_range(lines or "1:")))


async def _ranged(spill: SpillReader, version: str, range: str | None, if_range: str | None) -> Response:
    """A browser resumes a download only if it has a tag. A spill only grows, so its size tells its states apart."""
    headers = {"Accept-Ranges": "bytes", "ETag": f'"{version}{spill.size}"'}
    if not range or if_range not in (None, headers["ETag"]):
        return await _begun(spill.read(), 200, headers | {"Content-Length": str(spill.size)})
    match = re.fullmatch(r"bytes=([0-9]{0,18})-([0-9]{0,18})", range.strip())
    if not match or not any(match.groups()):
        raise InvalidInput("Write one range, like `Range: bytes=0-999`, `bytes=1000-` or `bytes=-500`.")
    start = int(match[1]) if match[1] else max(0, spill.size - int(match[2]))
    end = min(spill.size, int(match[2]) + 1) if match[1] and match[2] else spill.size
    if start >= end:
        return problem(416, f"The spill has {spill.size} bytes.", {"Content-Range": f"bytes */{spill.size}"})
    headers |= {"Content-Range": f"bytes {start}-{end - 1}/{spill.size}", "Content-Length": str(end - start)}
    return await _begun(spill.read(start, end), 206, headers)


def _progress(tx: Tx, run_id: str, attempt: int, stream: Stream) -> tuple[bool, artifacts.SpillRow | None]:
    # In this order: an attempt that is seen to be over has all its output recorded.
    run = runs.get(tx, run_id)
    return run.state.final or run.attempt > attempt, artifacts.output_of_attempt(tx, run_id, attempt).get(stream)


async def _output(
    service: Backend, run_id: str, attempt: int, stream: Stream, offset: int, follow: bool
) -> AsyncIterator[bytes]:
    if follow:
        yield b""
    with service.bell(run_id, Channel.RUN, Channel.OUTPUT) as bell:
        while True:
            try:
                over, spill = await service.ledger.aread(_progress, run_id, attempt, stream)
                if spill:
                    async for piece in Reader(service.ledger, service.store, spill, service.ahead).read(offset):
                        offset += len(piece)
                        yield piece
                if over or not follow:
                    return
            except Unavailable:
                if not follow:
                    raise
            await bell.wait()


@router.get("/runs/{id}/output", **_DOCUMENTED)
async def get_output(
    id: str,
    service: Service,
    stream: Stream = Stream.STDOUT,
    attempt: Annotated[int | None, Query(ge=1, le=10**6)] = None,
    offset: Annotated[int, Query(ge=0, le=2**62)] = 0,
    follow: bool = False,
    lines: Word = None,
    grep: Word = None,
    range: Condition = None,
    if_range: Condition = None,
) -> Response:
    """With `follow`, it ends when the attempt has. The header `Seams-Attempt` names the attempt.

    Without `offset` and `follow`, it takes a `Range`, `lines` and `grep`, as a spill does.
    """
    if (lines or grep) and (offset or follow or range):
        raise InvalidInput("Give lines and grep without offset, follow or a Range header.")
    run = await service.ledger.aread(runs.get, id)
    if run.kind is not Kind.JOB and not run.memo.function:
        raise InvalidInput(f"{run.id} is a {run.kind}, and only a job has output. Try `seams show {run.id}`.")
    if (attempt := attempt or run.attempt) > run.attempt:
        raise NotFound(f"{run.id} has had only {run.attempt} attempt(s).")
    if attempt == run.attempt and (run.result or {}).get("unsent"):
        raise Unavailable(
            f"The spill store failed, so part of the output of {run.id} is still on the worker {run.worker}, "
            f"which sends it once the store is back. `seams show {run.id}` has its start and its end."
        )
    if offset or follow:
        response = await _begun(_output(service, run.maker_id, attempt, stream, offset, follow))
    else:
        stored = await service.ledger.aread(artifacts.output_of_attempt, run.maker_id, attempt)
        empty = artifacts.SpillRow("", run.id, attempt, stream)
        spill = Reader(service.ledger, service.store, stored.get(stream, empty), service.ahead)
        response = await (
            _searched(spill, lines, grep) if lines or grep else _ranged(spill, f"{attempt}-", range, if_range)
        )
    response.headers["Seams-Attempt"] = str(attempt)
    return response


@router.get("/runs/{id}/diff", **_DOCUMENTED)
async def get_run_diff(id: str, service: Service, stat: bool = False) -> Response:
    """What it changed in its folder, as a patch that `git apply` takes. With `stat`, a line for each file."""
    return await _begun(patch(service, await service.ledger.aread(beginnings.span_of_run, id), stat))


@router.get("/sessions/{id}/diff", **_DOCUMENTED)
async def get_session_diff(id: str, service: Service, stat: bool = False) -> Response:
    """What has changed in the session's own folder since that began."""

    def span(tx: Tx) -> tuple[str, str]:
        session = sessions.get(tx, sessions.resolve(tx, id))
        if not (session.workspace and snapshots.is_own(session.workspace)):
            raise InvalidInput(f"{session.id} works in a folder of yours, of which no snapshots are taken.")
        return beginnings.span_of_folder(tx, session.workspace)

    return await _begun(patch(service, await service.ledger.aread(span), stat))


@router.get("/spills/{id}", **_DOCUMENTED)
async def get_spill(
    id: str,
    service: Service,
    lines: Word = None,
    grep: Word = None,
    range: Condition = None,
    if_range: Condition = None,
) -> Response:
    """All of it, a `Range` of bytes, `lines=A:B` (from 1, with B), or those of the lines that match `grep`."""
    if range and (lines or grep):
        raise InvalidInput("Give a Range header alone, without lines or grep.")
    spill = await service.spill.open(id)
    return await (_searched(spill, lines, grep) if lines or grep else _ranged(spill, "", range, if_range))
