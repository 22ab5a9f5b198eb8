"""Forking and deleting sessions, and rebuilding what is derived from their logs."""

from seams.errors import Conflict, InvalidInput
from seams.ledger.tables import events, removal, sessions
from seams.ledger.tables.requests import Origin, once
from seams.ledger.tables.sessions import SessionRow
from seams.ledger.transitions import creation, log, messages
from seams.ledger.tx import Tx
from seams.records.events import Compacted, UserSaid
from seams.records.options import Place
from seams.records.runs import Usage

_CHUNK = 500


def fork(tx: Tx, given: str, seq: int | None, origin: Origin) -> SessionRow:
    """A new session with a copy of the log up to `seq`. It shares the workspace, whose files are not copied."""

    def create(id: str) -> str:
        source = sessions.get(tx, sessions.resolve(tx, given))
        if seq is not None and seq > source.seq:
            raise InvalidInput(f"The session has only {source.seq} events. Give a seq up to that.")
        place = Place(workspace=source.workspace, cwd=source.cwd, volume=source.volume)
        copy = messages.new_session(tx, place, source.agent, id, forked_from=source.id, bounds=source.bounds)
        events.copy(tx, source.id, copy.id, source.seq if seq is None else seq)
        sessions.inherit_grants(tx, copy.family, source.family)
        _project(tx, copy)
        log.append(tx, copy, None, log.missing_results(tx, copy, "The session was forked"))
        return id

    return sessions.get(tx, once(tx, origin, "ses", create))


def rebuild(tx: Tx, id: str) -> None:
    if sessions.find(tx, id):
        _project(tx, sessions.lock(tx, id))


def _project(tx: Tx, session: SessionRow) -> None:
    events.unindex(tx, session.id)
    seq, usage, history_from, title = 0, Usage(), 1, None
    while chunk := events.after(tx, session.id, seq, _CHUNK):
        events.index(tx, session.id, chunk)
        facts = [event.fact() for event in chunk]
        seq, usage = chunk[-1].seq, usage + log.usage_in(facts)
        for fact in facts:
            if isinstance(fact, Compacted):
                history_from = fact.keep_from
            elif isinstance(fact, UserSaid) and title is None:
                title = creation.title_of(fact.text)
    sessions.change(
        tx, session, seq=seq, usage=usage.model_dump(), history_from=history_from, title=title or session.title
    )


def remove_session(tx: Tx, given: str) -> None:
    """With its subagents' sessions, their turns, and the schedules that their agents made."""
    session = sessions.lock(tx, sessions.resolve(tx, given))
    doomed = [session.id]
    for each in sessions.family_of(tx, session.family):
        if each.parent_id in doomed:
            doomed.append(each.id)
    if busy := sessions.open_runs(tx, doomed):
        raise Conflict(f"The session still has work under way. Wait for it, or: seams cancel {' '.join(busy)}")
    removal.remove_turns(tx, doomed, session.family)
    removal.remove_sessions(tx, doomed)
