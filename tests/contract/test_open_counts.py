"""The counts of `seams status`, while runs move."""

from sqlalchemy import event

from seams.ledger import monitoring, runs
from seams.ledger.runs import Claim


def test_a_run_that_moves_while_it_is_counted_is_counted_once(desk):
    desk.job()
    held = []

    def move(*_):
        if held:
            desk.write(runs.hand_back, Claim.of(held.pop()))
        else:
            held.extend(desk.take())

    def count(tx):
        event.listen(tx.connection, "before_execute", move)
        return monitoring.open_counts(tx)

    assert [sum(desk.read(count).values()) for _ in range(4)] == [1] * 4
