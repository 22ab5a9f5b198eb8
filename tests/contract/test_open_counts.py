"""The counts of `seams status`, while runs move."""

from itertools import count

import pytest
from sqlalchemy import event

from seams.ledger import monitoring, runs
from seams.ledger.runs import Claim


@pytest.mark.parametrize("moment", range(3))
def test_a_run_that_goes_back_to_its_queue_while_it_is_counted_is_counted_once(desk, moment):
    desk.job()
    [run], statements = desk.take(), count()

    def move(*_):
        if next(statements) == moment:
            desk.write(runs.hand_back, Claim.of(run))

    def counts(tx):
        event.listen(tx.connection, "before_execute", move)
        return monitoring.open_counts(tx)

    assert sum(desk.read(counts).values()) == 1
