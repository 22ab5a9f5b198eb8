import pytest
from support.fleet import TOKEN

from seams import Client


@pytest.fixture
def client(fleet):
    """Of the module's own `fleet`."""
    with Client(fleet.url, TOKEN) as client:
        yield client
