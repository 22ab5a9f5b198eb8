from contextlib import closing

import pytest
from support.desk import Desk
from support.service import on_both_ledgers


@on_both_ledgers
def shared_desk(request, tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('desk') / 'ledger.db'}"
    desk = Desk(request.getfixturevalue("postgres").new_database() if request.param == "postgres" else url)
    with closing(desk.ledger):
        desk.ledger.migrate()
        yield desk


@pytest.fixture
def desk(shared_desk):
    return shared_desk.clear()
