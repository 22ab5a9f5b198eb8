"""`Sessions`, in the ledger."""

from seams.kernel import Config, Context
from seams.ledger import Ledger, sessions
from seams.ledger.runs import Claim
from seams.records.ids import RunId
from seams.records.sessions import Hit
from seams.sessions.definition import Sessions
from seams.tools.definition import ToolCall

inject = (Ledger,)


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(Sessions, LedgerSessions(ctx[Ledger]))


class LedgerSessions(Sessions):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def start_child(self, call: ToolCall, agent: str, prompt: str) -> RunId:
        claim, rights = Claim(call.turn.run_id, call.turn.epoch), call.turn.rights()
        return RunId(await self._ledger.insist(sessions.start_child, claim, call.key, agent, {"text": prompt}, rights))

    async def search(self, words: str, agent: str | None, limit: int) -> list[Hit]:
        return (await self._ledger.consult(sessions.search, words, limit, None, agent)).items
