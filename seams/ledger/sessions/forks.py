"""Forking a session, and rebuilding what is derived from its log."""

from seams.errors import InvalidInput
from seams.ledger import runs
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.ledger.sessions import events, log, messages, queries
from seams.ledger.sessions.queries import SessionRow
from seams.records.events import Compacted, UserSaid
from seams.records.options import Place
from seams.records.runs import Usage

_CHUNK = 500


def fork(tx: Tx, given: str, seq: int | None, origin: Origin) -> SessionRow:
    """A new session with a copy of the log up to `seq`. It shares the workspace, whose files are not copied."""

    def create(id: str) -> str:
        source = queries.get(tx, queries.resolve(tx, given))
        if seq is not None and seq > source.seq:
            raise InvalidInput(f"The session has only {source.seq} events. Give a seq up to that.")
        place = Place(workspace=source.workspace, cwd=source.cwd, volume=source.volume)
        copy = messages.new_session(tx, place, source.agent, id, forked_from=source.id, bounds=source.bounds)
        events.copy(tx, source.id, copy.id, source.seq if seq is None else seq)
        queries.inherit_grants(tx, copy.family, source.family)
        _project(tx, copy)
        log.append(tx, copy, None, log.missing_results(tx, copy, "The session was forked"))
        return id

    return queries.get(tx, once(tx, origin, "ses", create))


def rebuild(tx: Tx, id: str) -> None:
    if queries.find(tx, id):
        _project(tx, queries.lock(tx, id))


def _project(tx: Tx, session: SessionRow) -> None:
    events.unindex(tx, session.id)
    seq, usage, history_from, title = 0, Usage(), 1, None
    while chunk := events.events_after(tx, session.id, seq, _CHUNK):
        events.index(tx, session.id, chunk)
        facts = [event.fact() for event in chunk]
        seq, usage = chunk[-1].seq, usage + log.usage_in(facts)
        for fact in facts:
            if isinstance(fact, Compacted):
                history_from = fact.keep_from
            elif isinstance(fact, UserSaid) and title is None:
                title = runs.title_of(fact.text)
    queries.change(
        tx, session, seq=seq, usage=usage.model_dump(), history_from=history_from, title=title or session.title
    )
