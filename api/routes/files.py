"""The files that runs keep, and uploads."""

from typing import Annotated

from fastapi import Path, Request

from seams.errors import TooLarge
from seams.ledger import artifacts, runs
from seams.records.base import Page
from seams.records.files import KeptFile, Upload
from seams.records.runs import Run
from seams.workspace.kept_files import add_piece

from ..backend import From, PageSize, Service, Word
from ..routing import router_for

router = router_for("files")

_BYTES = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}


@router.get("/runs/{id}/files")
async def list_files(id: str, service: Service, limit: PageSize = 500, cursor: Word = None) -> Page[KeptFile]:
    """Each one's bytes are at its locator."""
    return await service.ledger.aread(artifacts.list_files, id, limit, cursor)


@router.post("/uploads", status_code=201)
async def begin_upload(upload: Upload, origin: From, service: Service) -> Run:
    """A run that succeeds once the files' bytes have all been sent. Other runs name it in `fetch`."""
    if sum(entry.bytes for entry in upload.files) > (cap := service.settings.output_cap):
        raise TooLarge(f"An upload may have {cap.human_readable()}. The operator sets that in SEAMS_OUTPUT_CAP.")
    return runs.present(await service.ledger.awrite(artifacts.begin_upload, upload, origin))


@router.put("/uploads/{id}/{offset}", openapi_extra=_BYTES)
async def send_piece(id: str, offset: Annotated[int, Path(ge=0, le=2**62)], request: Request, service: Service) -> Run:
    """The next piece, of up to 8 MiB, of the files' bytes laid end to end. Sending one again is harmless."""
    piece = await request.body()
    return runs.present(await add_piece(service.ledger, service.store, id, offset, piece))
