"""Limits across the fleet. A run is measured against them when it is claimed, and holds a slot only while it runs."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from seams.errors import InvalidInput, NotFound
from seams.ledger import waits
from seams.ledger.db.transaction import Tx
from seams.ledger.limits import queries
from seams.records.ids import RunId
from seams.records.limits import Limit, LimitSpec, parse_rate
from seams.records.runs import Reason, Usage
from seams.records.waits import Wait, WaitKind

MAX_WOKEN = 500


class Limited(Protocol):
    """A run, as far as limits go."""

    id: RunId
    epoch: int

    @property
    def limit_names(self) -> list[str]: ...


def _governing(name: str, known: list[str]) -> str | None:
    """The limit of that very name, or else the longest pattern that matches it."""

    def matches(pattern: str) -> bool:
        head, star, tail = pattern.partition("*")
        return bool(star) and name.startswith(head) and name[len(head) :].endswith(tail)

    return name if name in known else max(sorted(filter(matches, known)), key=len, default=None)


def _spec(tx: Tx, name: str) -> LimitSpec | None:
    known = queries.candidates(tx, name)
    governing = _governing(name, list(known))
    return LimitSpec.lenient(known[governing]) if governing else None


def require(tx: Tx, names: Collection[str]) -> None:
    known = list(queries.every(tx)) if len(names) > 8 else None
    for name in sorted(names):
        if _governing(name, list(queries.candidates(tx, name)) if known is None else known) is None:
            raise InvalidInput(f"There is no limit {name!r}. Make it with: seams limit set NAME --concurrency N")


@dataclass(frozen=True)
class _Room:
    free: float = math.inf
    reason: Reason = Reason.LIMIT
    opens_at: float | None = None
    period: float | None = None


def _room(tx: Tx, name: str) -> _Room:
    """Locks the name's meter, which is what orders claims, endings and waits under one limit."""
    meter, spec = queries.lock_meter(tx, name), _spec(tx, name)
    if spec is None:
        return _Room()
    if any(
        bound is not None and used >= bound for used, bound in [(meter.tokens, spec.tokens), (meter.spend, spec.spend)]
    ):
        return _Room(0, Reason.BUDGET)
    free = spec.concurrency - queries.count_slots(tx, name) if spec.concurrency else math.inf
    if not spec.rate:
        return _Room(free)
    count, period = parse_rate(spec.rate)
    started, first = queries.starts_since(tx, name, tx.now - period.total_seconds())
    opens_at = first + period.total_seconds() if first and started >= count and free > 0 else None
    return _Room(min(free, count - started), opens_at=opens_at, period=period.total_seconds())


def narrowest(tx: Tx, names: Collection[str]) -> tuple[str, Reason] | None:
    """Of the limits that let only so many start, the one with the least room, and what to call waiting for it."""
    rooms = {name: _room(tx, name) for name in sorted(names)}
    name = min(rooms, key=lambda each: rooms[each].free, default=None)
    return (name, rooms[name].reason) if name and rooms[name].free < math.inf else None


def call_next(tx: Tx, name: str, most: int = 1) -> None:
    """Wake as many waiters as there is room for. A waiter that wakes and is claimed calls the next in its turn."""
    room = _room(tx, name)
    if room.free > 0:
        waits.wake_first(tx, WaitKind.LIMIT, name, int(min(room.free, most)))
    elif room.opens_at:
        waits.wake_first(tx, WaitKind.LIMIT, name, 1, at=room.opens_at)


def admit(tx: Tx, run: Limited) -> tuple[Reason, Wait] | None:
    """Take a slot under each of the run's limits, or none, and then say what to wait for."""
    rooms = {name: _room(tx, name) for name in run.limit_names}
    for name, room in rooms.items():
        if room.free <= 0:
            return room.reason, Wait(WaitKind.LIMIT, name)
    for name, room in rooms.items():
        queries.take_slot(tx, name, run.id)
        if room.period:
            queries.record_start(tx, name, f"{run.id}.{run.epoch}", tx.now - room.period)
    return None


def pass_on(tx: Tx, run: Limited) -> None:
    for name in run.limit_names:
        call_next(tx, name)


def vacate(tx: Tx, run: Limited) -> None:
    for name in run.limit_names:
        queries.free_slot(tx, name, run.id)
        call_next(tx, name)


def charge(tx: Tx, run: Limited, usage: Usage) -> None:
    for name in run.limit_names:
        queries.charge(tx, name, usage)
        if _room(tx, name).reason is Reason.BUDGET:
            queries.relabel(tx, name, Reason.BUDGET)


def spent(tx: Tx, run: Limited) -> bool:
    """Whether a limit on tokens or money leaves the run no further model request."""
    return any(_room(tx, name).reason is Reason.BUDGET for name in run.limit_names)


def on_spending(tx: Tx, run: Limited) -> list[str]:
    """The names of the run's limits that bound money."""
    return [name for name in run.limit_names if (spec := _spec(tx, name)) and spec.spend is not None]


def sweep_limits(tx: Tx, after: str, count: int = 50) -> str:
    """The safety net under `call_next`. Returns the name to go on after, or "" at the end."""
    for _ in range(count):
        if (name := waits.next_key(tx, WaitKind.LIMIT, after)) is None:
            return ""
        call_next(tx, after := name, MAX_WOKEN)
    return after


def forget_idle(tx: Tx, cutoff: float, after: str, count: int = 100) -> str:
    """Remove the meters that a fresh one would equal. Returns the name to go on after, or "" at the end."""
    names, specs = queries.lock_unspent(tx, after, count), queries.every(tx)
    # Asked only now that they are locked, since a slot or a wait is added under its meter's lock.
    for name, started in queries.idle(tx, names).items():
        spec = specs.get(_governing(name, list(specs)) or "")
        period = parse_rate(spec.rate)[1].total_seconds() if spec and spec.rate else 0
        if started is None or started < min(cutoff, tx.now - period):
            queries.remove_meter(tx, name)
    return names[-1] if len(names) == count else ""


def listing(tx: Tx) -> list[Limit]:
    specs, running = queries.every(tx), queries.slots_by_name(tx)
    waiting = waits.count_by_key(tx, WaitKind.LIMIT)
    shown = {name: Limit(name=name, **dict(spec)) for name, spec in specs.items()}
    for meter in queries.all_meters(tx):
        if limit := shown.get(_governing(meter.name, list(specs)) or ""):
            limit.running += running.get(meter.name, 0)
            limit.waiting += waiting.get(meter.name, 0)
            limit.tokens_used += meter.tokens
            limit.spent += meter.spend
    return list(shown.values())


def set_limit(tx: Tx, name: str, spec: LimitSpec) -> Limit:
    if not re.fullmatch(r"[^*\0]*\*?[^*\0]*", name) or not 0 < len(name) <= 200:
        raise InvalidInput("A limit's name is up to 200 characters, with at most one '*', as in repo:*.")
    queries.put(tx, name, spec)
    known = list(queries.every(tx))
    for waited in sorted(waits.count_by_key(tx, WaitKind.LIMIT))[:MAX_WOKEN]:
        if _governing(waited, known) == name:
            queries.relabel(tx, waited, _room(tx, waited).reason)
    sweep_limits(tx, name.partition("*")[0][:-1])
    return next(limit for limit in listing(tx) if limit.name == name)


def remove_limit(tx: Tx, name: str) -> None:
    """What it had counted is forgotten, and what waited for it goes ahead."""
    known = list(queries.every(tx))
    if name not in known:
        raise NotFound(f"There is no limit {name!r}.")
    for meter in queries.all_meters(tx):
        if _governing(meter.name, known) == name:
            queries.remove_meter(tx, meter.name)
    queries.remove(tx, name)
    sweep_limits(tx, name.partition("*")[0][:-1])
