"""Forking a session, and rebuilding what is derived from its log."""

from seams.errors import Conflict, InvalidInput
from seams.ledger import beginnings, fleet, runs, snapshots
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.ledger.sessions import events, log, messages, moves, queries, search_index
from seams.ledger.sessions.queries import SessionRow
from seams.records.events import Compacted, UserSaid
from seams.records.options import Place
from seams.records.routes import ADRIFT
from seams.records.runs import Usage

_CHUNK = 500


def fork(tx: Tx, given: str, seq: int | None, origin: Origin, files: bool = False) -> SessionRow:
    """A new session with a copy of the log up to `seq`. It shares the folder, or with `files` gets a copy of that."""

    def create(id: str) -> str:
        source = queries.get(tx, queries.resolve(tx, given))
        if seq is not None and seq > source.seq:
            raise InvalidInput(f"The session has only {source.seq} events. Give a seq up to that.")
        if files:
            _copy_folder(tx, source, id, seq)
        place = Place(workspace=id if files else source.workspace, cwd=source.cwd, volume=source.volume)
        copy = messages.new_session(tx, place, source.agent, id, forked_from=source.id, bounds=source.bounds)
        events.copy(tx, source.id, copy.id, source.seq if seq is None else seq)
        queries.inherit_grants(tx, copy.family, source.family)
        _project(tx, copy)
        log.append(tx, copy, None, log.missing_results(tx, copy, "The session was forked"))
        return id

    return queries.get(tx, once(tx, origin, "ses", create))


def _copy_folder(tx: Tx, source: SessionRow, target: str, seq: int | None) -> None:
    """Only in the ledger. The first worker that needs the copy restores it."""
    if not (name := source.workspace) or not snapshots.is_own(name):
        raise InvalidInput("That session works in a folder of yours, which has no snapshots. Fork it without files.")
    folder = snapshots.find_folder(tx, name, locked=True)
    filled = seq != 0 and bool(folder or fleet.volume_of(tx, name))
    beginnings.copy(tx, name, target, filled=filled)
    if not filled:
        return
    if seq is None:
        time, snapshot = tx.now, folder.snapshot if folder and moves.is_current(tx, folder) else None
    else:
        [event] = events.events_after(tx, source.id, seq - 1, 1)
        time, run = event.time.timestamp(), runs.find(tx, event.run_id or "")
        unwatched = run and (run.epoch != run.memo.watched or run.memo.unwatched_at > time)
        snapshot = snapshots.folder_at(tx, name, time) if folder and not unwatched else None
    if not snapshot:
        raise Conflict(
            "The folder has no snapshot from that point: it was too large, or on a worker of the first release. "
            "Give another seq, or fork without files."
        )
    snapshots.copy_history(tx, name, target, time)
    snapshots.record(tx, None, snapshots.Sighting(target, tx.now, snapshot))
    fleet.bind(tx, target, ADRIFT)


def rebuild(tx: Tx, id: str) -> None:
    if queries.find(tx, id):
        _project(tx, queries.lock(tx, id))


def _project(tx: Tx, session: SessionRow) -> None:
    search_index.unindex(tx, session.id)
    seq, usage, history_from, title = 0, Usage(), 1, None
    while chunk := events.events_after(tx, session.id, seq, _CHUNK):
        search_index.index(tx, session.id, chunk)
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
