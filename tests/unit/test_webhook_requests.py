"""What a webhook's request carries, and the way that it takes."""

import os

import pytest
from seams.scheduler.webhooks import _post
from support.receiver import Receiver

pytestmark = pytest.mark.anyio


@pytest.fixture
def proxy(monkeypatch):
    with Receiver() as proxy:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:p%40ss@"))
        yield proxy


async def test_credentials_go_in_a_header_and_loopback_needs_no_proxy(proxy):
    with Receiver() as receiver:
        assert await _post(receiver.url.replace("//", "//me:p%40ss@") + "/hook?a=%2F", {}, b"{}") == 200
    [post] = receiver.at("/hook?a=%2F")
    assert (post.headers["authorization"], post.headers["user-agent"]) == ("Basic bWU6cEBzcw==", "seams")
    assert not proxy.posts


async def test_any_other_host_is_reached_through_the_proxy(proxy, monkeypatch):
    monkeypatch.setattr("seams.client.transport.is_loopback", lambda url: False)
    with Receiver() as receiver:
        assert await _post(f"{receiver.url}/hook", {}, b"{}") == 200
    [post] = proxy.at(f"{receiver.url}/hook")
    assert (post.headers["proxy-authorization"], receiver.posts) == ("Basic bWU6cEBzcw==", [])
