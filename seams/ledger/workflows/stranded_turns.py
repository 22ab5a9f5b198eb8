"""Moving a workflow's turns off a volume that no worker mounts any more.

A step that names no folder was promised only a scratch one. Waiting for that to come back could hold its workflow up
for good, so the turn goes on in a new one, with its log.
"""

from seams.ledger import fleet, runs, sessions
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Claim
from seams.ledger.workflows import queries
from seams.records.events import UserSaid
from seams.records.routes import LaneName, Route
from seams.records.runs import State

CHUNK = 50

_NEWS = "The machine that held your folder is gone. You are in a new folder now, without what you had written there."


def stranded_routes(tx: Tx) -> set[str]:
    routes = {text: Route.parse(text) for text in runs.queued_routes(tx)}
    bound = {text for text, route in routes.items() if route.capacity.lane is LaneName.TURN and route.affinity.volume}
    return bound - fleet.served(tx, bound)


def move_stranded(tx: Tx, route: str) -> None:
    for run in filter(None, (runs.lock(tx, id) for id in queries.movable(tx, route, CHUNK))):
        if run.state is State.QUEUED and run.route == route and run.memo.movable and run.session_id:
            fleet.forget_workspace(tx, run.options.workspace or "")
            if run.memo.begun:
                runs.note(tx, run, moved=True)
                sessions.leave_message(tx, run.session_id, UserSaid(text=_NEWS, source="context"))
            run.route = Route.parse(route).on(None).text
            runs.enqueue(tx, run)


def move_in(tx: Tx, held: Claim) -> None:
    """Its files have been laid out again."""
    runs.note(tx, runs.fence(tx, held), moved=False)
