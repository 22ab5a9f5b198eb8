"""Signals: values that are sent to a Python workflow, and kept in order until it receives them."""

import json
import re
from typing import Any

from seams.errors import NAME_PATTERN, Conflict, InvalidInput, TooLarge
from seams.ledger import runs, waits
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.ledger.functions import creation, queries
from seams.ledger.runs import RunRow
from seams.records.notices import Channel
from seams.records.python_workflows import MAX_SIGNAL_BYTES, MAX_UNREAD_SIGNALS
from seams.records.waits import Wait, WaitKind


def checked_name(name: str) -> str:
    if len(name) > 100 or not re.fullmatch(NAME_PATTERN, name):
        raise InvalidInput(f"{name!r:.110} cannot name a signal. Use up to 100 letters, digits, '_', '.' and '-'.")
    return name


def wait_for(run: RunRow, name: str) -> Wait:
    """Of a kind that every release knows, since the sweep of the first one dies on any other."""
    return Wait(WaitKind.STEP, f"{run.id}/{name}")


def send_signal(tx: Tx, given: str, name: str, value: Any, origin: Origin) -> RunRow:
    def send(_: str) -> str:
        run = runs.lock_given(tx, given)
        if run.kind is not creation.WORKFLOW or not run.memo.function:
            raise InvalidInput(f"{run.id} is no Python workflow, and only those receive signals.")
        if run.state.final:
            raise Conflict(f"{run.id} has ended as {run.state}, so it receives no more signals.")
        if queries.count_unread(tx, run.id) >= MAX_UNREAD_SIGNALS:
            raise Conflict(f"{run.id} has {MAX_UNREAD_SIGNALS:,} signals that it has not received. Send this later.")
        queries.add_signal(tx, run.id, checked_name(name), value)
        waits.wake(tx, wait_for(run, name).key, WaitKind.STEP)
        if run.worker_id:
            tx.tell(Channel.WORKER, run.worker_id, run.id)
        return run.id

    if len(json.dumps(value, ensure_ascii=False).encode()) > MAX_SIGNAL_BYTES:
        raise TooLarge(f"A signal may have {MAX_SIGNAL_BYTES // 1024} KiB. Upload the rest, and send the upload's id.")
    return runs.current(tx, once(tx, origin, "run", send))
