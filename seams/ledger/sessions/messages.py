"""Opening a session, and putting a message in its way: as a turn, or to steer the one under way."""

from dataclasses import replace
from typing import Any

from seams.errors import Conflict, InvalidInput
from seams.ledger import artifacts, beginnings, runs, snapshots, waits
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Memo, RunRow
from seams.ledger.sessions import queries
from seams.ledger.sessions.queries import SessionRow
from seams.records.events import Source, UserSaid, wakes
from seams.records.ids import RunId, SessionId, new_id
from seams.records.options import Mode, NewTurn, Place, SessionSpec, TurnSpec
from seams.records.routes import LaneName
from seams.records.runs import Kind, State
from seams.records.sessions import DEFAULT_AGENT

MAX_UNREAD = 100


def draft_session(tx: Tx, place: Place, agent: str | None, id: str | None = None, **fields: Any) -> SessionRow:
    """It gets a workspace of its own, unless it names a folder."""
    own = SessionId(id or new_id("ses"))
    fields |= {"workspace": place.workspace if place.placed else own, "cwd": place.cwd, "volume": place.volume}
    return SessionRow(own, fields.pop("family", own), agent or DEFAULT_AGENT, tx.now, tx.now, **fields)


def new_session(tx: Tx, place: Place, agent: str | None, id: str | None = None, **fields: Any) -> SessionRow:
    """With a `key` that is taken, it is that session."""
    if queries.add(tx, session := draft_session(tx, place, agent, id, **fields)):
        return session
    return queries.lock(tx, queries.find_by_key(tx, fields["key"]) or "")


def check_turn(tx: Tx, spec: TurnSpec) -> None:
    runs.check_options(tx, spec)
    spec.attach = [runs.resolve(tx, given) for given in spec.attach]


def draft_turn(tx: Tx, id: str, spec: TurnSpec, route: str | None = None, **fields: Any) -> RunRow:
    route = route or runs.route_of(LaneName.TURN, spec, agent=fields.get("agent"))
    return runs.draft(tx, id, Kind.TURN, spec, spec.text, route=route, **fields)


def turn_in(tx: Tx, id: str, session: SessionRow, spec: TurnSpec, source: Source, **fields: Any) -> RunRow:
    """A draft of a turn, which works where its session does unless it names a folder of its own."""
    options = {name: getattr(spec, name) for name in TurnSpec.model_fields}
    if not spec.placed:
        options |= {"workspace": session.workspace, "cwd": spec.cwd or session.cwd, "volume": session.volume}
        if spec.cwd and not session.workspace:
            options["cwd"] = f"{session.cwd}/{spec.cwd}"
    memo = fields.pop("memo", Memo()).but(source=source)
    if beginning := _beginning(tx, id, session, spec):
        options |= beginnings.for_turn(beginning)
        memo = memo.but(origin=beginning.origin, commit=beginning.commit_id)
    links = {"session_id": session.id, "family": session.family, "agent": session.agent, "memo": memo}
    return draft_turn(tx, id, TurnSpec.model_construct(**options), **links, **fields)


def _beginning(tx: Tx, id: str, session: SessionRow, spec: TurnSpec) -> beginnings.BeginningRow | None:
    folder, asks = session.workspace or "", spec.prefilled or spec.setup
    if not snapshots.is_own(folder) or (spec.placed and spec.workspace != folder):
        if asks:
            raise InvalidInput("repo, setup and start_from need a session that works in a folder of its own.")
        return None
    if not asks and folder == session.id and session.created_at == tx.now:
        return None
    untouched = folder == session.id and not session.seq and session.turn_id in (None, id)
    row = beginnings.plan(tx, folder, spec, untouched=untouched)
    # An API of the first release may have sent it a message, and what the agent then wrote is not to be replaced.
    return replace(row, begun=True) if row and session.seq and not session.forked_from else row


def deliver(
    tx: Tx, id: str, session: SessionRow, spec: TurnSpec, source: Source, delay: float = 0, **fields: Any
) -> RunId:
    """Put a message in a locked session's way, and return the turn that will read it."""
    check_turn(tx, spec)
    queries.grant(tx, session.family, [*spec.attach, *spec.after])
    if source == "user" or session.title is None:
        queries.change(tx, session, wakeups=0, title=session.title or runs.title_of(spec.text))
    if busy := session.turn_id and runs.lock(tx, session.turn_id, family=False):
        match spec.mode:
            case Mode.REJECT:
                raise Conflict(f"The session is busy with {busy.id}. Wait for it, or use the mode queue or steer.")
            case Mode.INTERRUPT:
                run = runs.launch(tx, turn_in(tx, id, session, spec, source, **fields), spec, delay)
                runs.stop(tx, busy, fields.get("submitted_by") or source)
                return run.id
            case Mode.STEER if not (busy.cancelled_by or spec.after or spec.fetch or spec.save or spec.webhook):
                if len(queries.unread(tx, session.id)) >= MAX_UNREAD:
                    raise Conflict(f"The session has {MAX_UNREAD} unread messages. Wait until its turn reads them.")
                if spec.prefilled or spec.setup:
                    _beginning(tx, id, session, spec)
                said = UserSaid(text=spec.text, source=source, images=[each.stored() for each in spec.images])
                steer(tx, busy, said, new_id("msg"))
                return busy.id
    return runs.launch(tx, turn_in(tx, id, session, spec, source, **fields), spec, delay).id


def steer(tx: Tx, turn: RunRow, message: UserSaid, about: str | None = None) -> None:
    """It can be taken back by `about`: the run that it is news of, or else an id of its own."""
    assert turn.session_id
    queries.leave_message(tx, turn.session_id, message, about)
    if turn.state is State.WAITING and wakes(message.source, turn.reason):
        waits.wake_run(tx, turn.id)


def open_session(tx: Tx, spec: SessionSpec, origin: Origin) -> SessionRow:
    def create(id: str) -> str:
        new_session(tx, spec, spec.agent, id)
        if spec.prefilled or spec.setup:
            spec.start_from = spec.start_from and runs.start_source(tx, spec.start_from)
            runs.pin(tx, id, {"start_from": spec.start_from})
            beginnings.plan(tx, id, spec, untouched=True)
        return id

    return queries.get(tx, once(tx, origin, "ses", create))


def submit_turn(tx: Tx, spec: NewTurn, origin: Origin) -> RunRow:
    def create(id: str) -> str:
        session = new_session(tx, spec, spec.agent)
        return _deliver(tx, id, session, spec, origin)

    return runs.current(tx, once(tx, origin, "run", create))


def send_message(tx: Tx, session_id: str, spec: TurnSpec, origin: Origin) -> RunRow:
    def create(id: str) -> str:
        session = queries.lock(tx, queries.resolve(tx, session_id))
        return _deliver(tx, id, session, spec, origin)

    return runs.current(tx, once(tx, origin, "run", create))


def _deliver(tx: Tx, id: str, session: SessionRow, spec: TurnSpec, origin: Origin) -> str:
    """Its images are in the store already, and from here on belong to the turn that reads it."""
    turn_id = deliver(tx, id, session, spec, "user", submitted_by=origin.by)
    artifacts.add_images(tx, turn_id, [each.stored() for each in spec.images])
    return turn_id
