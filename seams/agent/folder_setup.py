"""A session's own folder: filling it before the first request, and running its `setup` then and after each move."""

from collections.abc import Awaitable, Callable

from seams.agent.turn import AgentTurn
from seams.errors import SeamsError
from seams.kernel import Context
from seams.ledger import Fenced, Ledger, beginnings, snapshots
from seams.ledger.runs import Claim, RunRow
from seams.workspace.preparation import Preparation, run_setup


async def begin_folder(root: Context, run: RunRow, turn: AgentTurn, fetch: Callable[[], Awaitable[None]]) -> list[str]:
    """Returns what the model should be told. `fetch` lays files out over the clone or the copy.

    A turn that has begun comes here again only if its folder was lost.
    """
    spec, ledger = turn.spec, root[Ledger]
    row = await ledger.consult(beginnings.find, spec.workspace or "") if spec.prefilled else None
    if not row or not turn.own or (row.begun and not run.memo.begun):
        await fetch()
        return []
    preparation = Preparation(root, run, spec, (await turn.folders()).root)
    try:
        await preparation.fill(turn.shell())
    except OSError as error:
        raise SeamsError(f"Its folder could not be filled: {error}") from None
    await fetch()
    await preparation.record_start(await turn.own.folder.look())
    turn.env = {**turn.env, **run.variables()}
    news = await _set_up(root, turn, fresh=spec.clones and not spec.fetch)
    await ledger.insist(beginnings.finish, Claim.of(run))
    return [news] if news else []


async def set_up_after_move(root: Context, turn: AgentTurn) -> None:
    """A failure is the agent's to deal with, and goes into its inbox."""
    ledger, name = root[Ledger], turn.spec.workspace or ""
    if not turn.spec.setup or not turn.own or await ledger.consult(snapshots.find_folder, name) is None:
        return

    async def set_up() -> str | None:
        try:
            return await _set_up(root, turn, fresh=False)
        except Fenced:
            raise
        except SeamsError as error:
            return f"Your folder has moved, and what was not stored could not be brought back. {error}"

    await turn.folders()
    await turn.own.folder.set_up(set_up)


async def _set_up(root: Context, turn: AgentTurn, *, fresh: bool) -> str | None:
    if not (setup := turn.spec.setup):
        return None
    if turn.unconfined and not fresh:  # each of its commands needs approval, and this one may run what it wrote
        return f"The setup `{setup}` was not run, since no sandbox works here. Run it yourself if you need it."
    await run_setup(root, turn.shell(), await turn.command(setup), fresh=fresh)
    return None
