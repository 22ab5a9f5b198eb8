"""Making runs and sessions, and delivering messages. These are the parts that submitting and scheduling share."""

import shlex
from typing import Any

from seams.errors import Conflict, InvalidInput
from seams.ledger.tables import runs, sessions, waits, workers
from seams.ledger.tables.runs import Memo, RunRow
from seams.ledger.tables.sessions import SessionRow
from seams.ledger.transitions import lifecycle, limits
from seams.ledger.tx import Tx
from seams.records.events import Source, UserSaid, wakes
from seams.records.files import check_globs
from seams.records.ids import RunId, SessionId, new_id
from seams.records.notices import Channel
from seams.records.options import JobSpec, Mode, Place, RunOptions, TurnSpec
from seams.records.routes import Route
from seams.records.runs import Kind, Reason, State
from seams.records.sessions import DEFAULT_AGENT
from seams.records.waits import Wait, WaitKind

MAX_TITLE = 500
MAX_UNREAD = 100


def title_of(text: str) -> str:
    return text[:MAX_TITLE].replace("\0", " ")


def draft(tx: Tx, id: str, spec: JobSpec | TurnSpec, **fields: Any) -> RunRow:
    """A run that is not in the ledger yet."""
    if isinstance(spec, JobSpec):
        line = spec.command if isinstance(spec.command, str) else shlex.join(spec.command)
        fields |= {"kind": Kind.JOB, "title": title_of(line), "command": spec.command}
    else:
        fields |= {"kind": Kind.TURN, "title": title_of(spec.text)}
    route = fields.pop("route", None) or Route.of(spec, fields.get("agent"), spec.volume).checked().text
    shown: dict[str, Any] = {"name": spec.name, "tags": spec.tags, "priority": spec.priority, "created_at": tx.now}
    return RunRow(RunId(id), spec=spec.stored(), route=route, **shown | fields)


def source(tx: Tx, given: str) -> str:
    """An entry of `fetch`, spelled out: a run, or a workflow's step as `RUN/STEP`."""
    id, slash, step = given.partition("/")
    run = runs.get(tx, id)
    if slash and step not in run.spec.get("workflow", {}).get("steps", ()):
        raise InvalidInput(f"fetch: {run.id} has no step {step!r}.")
    if run.kind in (Kind.JOB, Kind.TURN) and run.route and not run.spec.get("save"):
        raise InvalidInput(f"fetch: {run.id} keeps no files. Run it with `save`.")
    return f"{run.id}{slash}{step}"


def check(tx: Tx, spec: RunOptions) -> None:
    """Refuse what names something that is not there, and spell out the ids of runs in full."""
    limits.require(tx, spec.limits)
    check_globs(spec.save)
    spec.after = [runs.resolve(tx, given) for given in spec.after]
    spec.fetch = [source(tx, given) for given in spec.fetch]
    if isinstance(spec, TurnSpec):
        spec.attach = [runs.resolve(tx, given) for given in spec.attach]
    if spec.workspace and spec.volume and (bound := workers.volume_of(tx, spec.workspace)) not in (None, spec.volume):
        raise InvalidInput(f"The workspace {spec.workspace!r} is on the volume {bound!r}. Leave out the volume.")


def launch(tx: Tx, run: RunRow, spec: RunOptions, delay: float = 0) -> RunRow:
    until = [Wait(WaitKind.RUN, id) for id in spec.after]
    if not run.parent_id:  # a workflow's step has already waited for the steps whose files it fetches
        until += [Wait(WaitKind.OVER, each.partition("/")[0]) for each in spec.fetch]
    if delay:
        until.append(Wait(WaitKind.TIMER, deadline=tx.now + delay))
    if run.kind is Kind.JOB and not until and not run.memo.get("serial"):
        run.state, run.route = State.QUEUED, lifecycle.routed(tx, run)
        runs.add(tx, run)
        tx.tell(Channel.ROUTE, run.route)
    else:
        run.reason = Reason.DEPENDENCY if spec.after or spec.fetch else Reason.SLEEP
        runs.add(tx, run)
        lifecycle.watch(tx, run, *until)
        if not until:
            lifecycle.release(tx, run)
    if spec.start_timeout:
        waits.add(tx, run, Wait(WaitKind.START, deadline=tx.now + delay + spec.start_timeout.total_seconds()))
    return run


def new_job(tx: Tx, id: str, spec: JobSpec, delay: float = 0, **fields: Any) -> RunRow:
    check(tx, spec)
    return launch(tx, draft(tx, id, spec, **fields), spec, delay)


def draft_session(tx: Tx, place: Place, agent: str | None, id: str | None = None, **fields: Any) -> SessionRow:
    """It gets a workspace of its own, unless it names a folder."""
    own = SessionId(id or new_id("ses"))
    fields |= {"workspace": place.workspace if place.placed else own, "cwd": place.cwd, "volume": place.volume}
    return SessionRow(own, fields.pop("family", own), agent or DEFAULT_AGENT, tx.now, tx.now, **fields)


def new_session(tx: Tx, place: Place, agent: str | None, id: str | None = None, **fields: Any) -> SessionRow:
    """With a `key` that is taken, it is that session."""
    if sessions.add(tx, session := draft_session(tx, place, agent, id, **fields)):
        return session
    return sessions.lock(tx, sessions.find_by_key(tx, fields["key"]) or "")


def turn_in(tx: Tx, id: str, session: SessionRow, spec: TurnSpec, source: Source, **fields: Any) -> RunRow:
    """A draft of a turn, which works where its session does unless it names a folder of its own."""
    options = {name: getattr(spec, name) for name in TurnSpec.model_fields}
    if not spec.placed:
        options |= {"workspace": session.workspace, "cwd": spec.cwd or session.cwd, "volume": session.volume}
        if spec.cwd and not session.workspace:
            options["cwd"] = f"{session.cwd}/{spec.cwd}"
    memo = fields.pop("memo", Memo()) | Memo(source=source)
    links = {"session_id": session.id, "family": session.family, "agent": session.agent, "memo": memo}
    return draft(tx, id, TurnSpec.model_construct(**options), **links, **fields)


def deliver(
    tx: Tx, id: str, session: SessionRow, spec: TurnSpec, source: Source, delay: float = 0, **fields: Any
) -> RunId:
    """Put a message in a locked session's way, and return the turn that will read it."""
    check(tx, spec)
    sessions.grant(tx, session.family, [*spec.attach, *spec.after])
    if source == "user" or session.title is None:
        sessions.change(tx, session, wakeups=0, title=session.title or title_of(spec.text))
    if busy := session.turn_id and runs.lock(tx, session.turn_id, family=False):
        match spec.mode:
            case Mode.REJECT:
                raise Conflict(f"The session is busy with {busy.id}. Wait for it, or use the mode queue or steer.")
            case Mode.INTERRUPT:
                run = launch(tx, turn_in(tx, id, session, spec, source, **fields), spec, delay)
                lifecycle.stop(tx, busy, fields.get("submitted_by") or source)
                return run.id
            case Mode.STEER if not (busy.cancelled_by or spec.after or spec.fetch or spec.save or spec.webhook):
                if len(sessions.unread(tx, session.id)) >= MAX_UNREAD:
                    raise Conflict(f"The session has {MAX_UNREAD} unread messages. Wait until its turn reads them.")
                steer(tx, busy, UserSaid(text=spec.text, source=source, images=[each.stored() for each in spec.images]))
                return busy.id
    return launch(tx, turn_in(tx, id, session, spec, source, **fields), spec, delay).id


def steer(tx: Tx, turn: RunRow, message: UserSaid, about: str | None = None) -> None:
    assert turn.session_id
    sessions.leave_message(tx, turn.session_id, message, about)
    if turn.state is State.WAITING and wakes(message.source, turn.reason):
        waits.wake_run(tx, turn.id)
