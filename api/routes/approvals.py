"""What waits for a person."""

from seams.ledger import Tx, approvals, runs, sessions
from seams.records.base import Page
from seams.records.sessions import Approval, Decision

from ..backend import From, PageSize, Service, Word
from ..diffs import fill_shown
from ..routing import router_for

router = router_for("approvals", "/approvals")


@router.get("")
async def list_approvals(
    service: Service, run_id: Word = None, session_id: Word = None, limit: PageSize = 50, cursor: Word = None
) -> Page[Approval]:
    """Those that are pending. A run's or a session's include those of its descendants."""

    def pending(tx: Tx) -> Page[Approval]:
        run, session = run_id and runs.resolve(tx, run_id), session_id and sessions.resolve(tx, session_id)
        return approvals.pending(tx, run, session, limit, cursor)

    page = await service.ledger.aread(pending)
    await fill_shown(service, page.items)
    return page


@router.get("/{id}")
async def get_approval(id: str, service: Service) -> Approval:
    approval = await service.ledger.aread(approvals.find, id)
    await fill_shown(service, [approval])
    return approval


@router.post("/{id}")
async def decide_approval(id: str, decision: Decision, origin: From, service: Service) -> Approval:
    """The id is the approval's, or that of a run which waits for exactly one."""
    return await service.ledger.awrite(approvals.decide, id, decision, origin)
