"""The index of spilled output: immutable segments in the store, then a short tail here."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, bindparam, delete, insert, select

from seams.domain.previews import spill_id_of
from seams.ledger import runs
from seams.ledger.artifacts.tables import garbage, segments, spills
from seams.ledger.db.compiled import Compiled, Upsert, upsert
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Claim
from seams.records.messages import Image
from seams.records.notices import Channel


@dataclass(frozen=True)
class Segment:
    spill_id: str
    start: int
    size: int
    lines_before: int
    """How many line ends come before it."""


@dataclass(frozen=True)
class SpillRow:
    id: str
    run_id: str
    attempt: int
    stream: str | None
    """Set for a job's output, and not for a tool's."""
    created_at: float = 0
    sealed: int = 0
    """How many bytes are in segments."""
    sealed_lines: int = 0
    tail: bytes = b""

    @property
    def size(self) -> int:
        return self.sealed + len(self.tail)


@dataclass(frozen=True)
class Growth:
    """A spill as it is now, with the segments that are new."""

    spill: SpillRow
    segments: tuple[Segment, ...] = ()


def _growing(dialect: str) -> Upsert:
    statement = upsert(dialect, spills)
    changed = {name: statement.excluded[name] for name in ("sealed", "sealed_lines", "tail")}
    no_shorter = spills.c.sealed <= statement.excluded.sealed
    return statement.on_conflict_do_update(index_elements=[spills.c.id], set_=changed, where=no_shorter)


_GROW = Compiled(_growing)
_OF_ATTEMPT = Compiled(
    select(spills)
    .where(spills.c.run_id == bindparam("run"), spills.c.attempt == bindparam("attempt"))
    .where(spills.c.stream.is_not(None))
)


def grow_spill(tx: Tx, growth: Growth) -> None:
    """Safe to repeat, and to run late: a spill never shrinks."""
    spill = growth.spill
    if growth.segments:
        tx(tx.insert(segments).on_conflict_do_nothing(), [vars(segment) for segment in growth.segments])
    tx(_GROW, vars(spill) | {"created_at": tx.now})


def add_images(tx: Tx, run_id: str, images: Sequence[Image]) -> None:
    """Those that have been put in the store. They then last as long as the run's other spills."""
    for image in images:
        id = spill_id_of(image.locator)
        grow_spill(tx, Growth(SpillRow(id, run_id, 1, None, sealed=image.size), (Segment(id, 0, image.size, 0),)))


def discard_unless_added(tx: Tx, images: Sequence[Image]) -> None:
    ids = [spill_id_of(image.locator) for image in images]
    if unused := [{"spill_id": id} for id in ids if not find_spill(tx, id)]:
        tx(tx.insert(garbage).on_conflict_do_nothing(), unused)


def find_spill(tx: Tx, id: str) -> SpillRow | None:
    row = tx(select(spills).where(spills.c.id == id)).first()
    return SpillRow(**row._mapping) if row else None


def output_of_attempt(tx: Tx, run_id: str, attempt: int) -> dict[str, SpillRow]:
    """A job's output, by stream."""
    return {row.stream: SpillRow(**row._asdict()) for row in tx(_OF_ATTEMPT, {"run": run_id, "attempt": attempt})}


def segments_from(tx: Tx, spill_id: str, offset: int, limit: int) -> list[Segment]:
    """In order, beginning with the one that holds the byte at `offset`."""
    mine = segments.c.spill_id == spill_id
    first = select(segments.c.start).where(mine, segments.c.start <= offset).order_by(segments.c.start.desc()).limit(1)
    query = select(segments).where(mine, segments.c.start >= first.correlate(None).scalar_subquery())
    return [Segment(**row._mapping) for row in tx(query.order_by(segments.c.start).limit(limit))]


def segment_before_line_end(tx: Tx, spill_id: str, line_ends: int) -> Segment | None:
    """The last segment that begins before the given line end."""
    query = select(segments).where(segments.c.spill_id == spill_id, segments.c.lines_before < line_ends)
    row = tx(query.order_by(segments.c.lines_before.desc(), segments.c.start.desc()).limit(1)).first()
    return Segment(**row._mapping) if row else None


def remove_spills(tx: Tx, *where: ColumnElement[bool]) -> None:
    """Forget spills. Their objects are noted as garbage, for a process that can reach the store."""
    tx(insert(garbage).from_select(["spill_id"], select(spills.c.id).where(*where, spills.c.sealed > 0)))
    tx(delete(segments).where(segments.c.spill_id.in_(select(spills.c.id).where(*where))))
    tx(delete(spills).where(*where))


def some_garbage(tx: Tx, limit: int) -> Sequence[str]:
    return tx(select(garbage.c.spill_id).limit(limit)).scalars().all()


def forget_garbage(tx: Tx, spill_ids: Sequence[str]) -> None:
    tx(delete(garbage).where(garbage.c.spill_id.in_(spill_ids)))


def record_output(tx: Tx, held: Claim | None, growth: Growth) -> None:
    """Without a claim, it is the output of an attempt that has ended, sent late."""
    if held:
        runs.fence(tx, held)
    grow_spill(tx, growth)
    tx.tell(Channel.OUTPUT, growth.spill.run_id)
