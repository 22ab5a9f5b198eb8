from contextlib import closing

import pytest
from support.desk import Desk
from support.service import on_both_ledgers


@on_both_ledgers
def shared_desk(request, tmp_path_factory, new_ledger):
    desk = Desk(new_ledger(request.param, tmp_path_factory.mktemp("desk")))
    with closing(desk.ledger):
        yield desk


@pytest.fixture
def desk(shared_desk):
    return shared_desk.clear()
