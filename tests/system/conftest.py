import pytest
from support.browser import Console, chromium
from support.fleet import TOKEN

from seams import Client


@pytest.fixture
def client(fleet):
    """Of the module's own `fleet`."""
    with Client(fleet.url, TOKEN) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    """Not of the session: while Playwright runs, no other test can run an event loop in this thread."""
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def signed_in(browser, fleet):
    with Console(browser, fleet) as console:
        console.link = console.follow_link()
        yield console


@pytest.fixture
def console(signed_in):
    """An admin's page on the module's own `fleet`, which the module's tests share."""
    yield signed_in
    signed_in.page.unroute_all()
    signed_in.settle()
    signed_in.refusals.clear()
