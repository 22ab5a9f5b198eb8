"""The messages that a session's agent has not read, and withdrawing one."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, delete, select

from seams.errors import Conflict
from seams.ledger import runs
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import RunRow
from seams.ledger.runs.tables import runs as runs_table
from seams.ledger.sessions import events, log, queries
from seams.ledger.sessions.tables import inbox
from seams.records.base import Page
from seams.records.events import Event, MessageDropped, MessageWithdrawn, steers
from seams.records.options import TurnSpec
from seams.records.runs import State
from seams.records.sessions import UnreadMessage

MAX_LISTED = 100
"""Of the turns that wait."""
MAX_SHOWN_CHARACTERS = 10_000


def _steering(tx: Tx, session_id: str) -> dict[str, Row[*tuple[Any, ...]]]:
    """By their ids. SQLite gives a row's number out again, so only the first release's messages go by that."""
    rows = queries.unread(tx, session_id)
    return {row.about or f"msg_{row.id}": row for row in rows if steers(row.message["source"])}


def _dropped(tx: Tx, session_id: str) -> dict[str, Event]:
    """Since the last turn only. So no worker is appending to the log when one is withdrawn."""
    latest = events.since_last_step(tx, session_id, (MessageDropped.type, MessageWithdrawn.type))
    withdrawn = {each.data["dropped"] for each in latest if each.type == MessageWithdrawn.type}
    kept = (each for each in latest if each.type == MessageDropped.type and each.seq not in withdrawn)
    return {f"evt_{each.seq}": each for each in kept}


def _waiting(tx: Tx, session_id: str) -> Sequence[RunRow]:
    query = select(runs_table).where(runs_table.c.session_id == session_id, runs_table.c.finished_at.is_(None))
    turns = map(RunRow.of, tx(query.order_by(runs_table.c.created_at, runs_table.c.id).limit(MAX_LISTED)))
    return [turn for turn in turns if not (turn.memo.begun or turn.cancelled_by) and steers(turn.memo.source)]


def _shown(id: str, state: str, said: dict[str, Any]) -> UnreadMessage:
    text = said["text"][:MAX_SHOWN_CHARACTERS] + "…" * (len(said["text"]) > MAX_SHOWN_CHARACTERS)
    return UnreadMessage(id=id, state=state, text=text, source=said["source"], images=said.get("images", []))


def _message_of(turn: RunRow) -> dict[str, Any]:
    spec = TurnSpec.lenient(turn.spec)
    return {"text": spec.text, "source": turn.memo.source, "images": [each.stored() for each in spec.images]}


def unread_messages(tx: Tx, given: str) -> Page[UnreadMessage]:
    id = queries.resolve(tx, given)
    dropped = [_shown(key, "dropped", event.data) for key, event in _dropped(tx, id).items()]
    steering = [_shown(key, "steering", row.message) for key, row in _steering(tx, id).items()]
    queued = [_shown(turn.id, "queued", _message_of(turn)) for turn in _waiting(tx, id)]
    return Page[UnreadMessage](items=[*dropped, *steering, *queued])


def _unclaimed(tx: Tx, session_id: str, turn_id: str) -> RunRow | None:
    """The worker that has claimed a turn logs its message, even if the turn is cancelled."""
    found = runs.find(tx, turn_id)
    turn = runs.lock(tx, turn_id, family=False) if found and found.session_id == session_id else None
    return turn if turn and turn.state in (State.WAITING, State.QUEUED) and not turn.memo.begun else None


def withdraw(tx: Tx, given: str, message_id: str, origin: Origin) -> None:
    def remove(_: str) -> str:
        session = queries.lock(tx, queries.resolve(tx, given))
        if row := _steering(tx, session.id).get(message_id):
            tx(delete(inbox).where(inbox.c.id == row.id))
        elif event := _dropped(tx, session.id).get(message_id):
            log.append(tx, session, None, [MessageWithdrawn(dropped=event.seq)])
        elif turn := _unclaimed(tx, session.id, message_id):
            runs.stop(tx, turn, origin.by)
        else:
            raise Conflict(
                f"The session has no unread message {message_id!r:.80}. The agent has read it or is about to, its turn "
                f"has ended, or it was withdrawn. `seams session unread {session.id}` lists those that are left."
            )
        return session.id

    once(tx, origin, "ses", remove)
