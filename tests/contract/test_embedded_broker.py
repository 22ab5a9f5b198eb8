"""What Celery and the live notices need of a broker holds for both embedded ones."""

import os
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import kombu
import pytest
import redis
import redis.asyncio
from support.servers import EmbeddedBroker, program


@pytest.fixture(scope="module", params=["fakeredis", "redis-server"])
def broker(request):
    if request.param == "redis-server":
        program("redis-server")
    with EmbeddedBroker(use_installed_redis=request.param == "redis-server") as server:
        yield server


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def client(request, broker):
    broker.flush()
    with redis.Redis(unix_socket_path=broker.address, protocol=request.param) as connection:
        yield connection


def blocked_pop(broker, key):
    """A connection that the broker has seen wait for `key`: it answers the PING that was sent in the same write."""
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(10)
    connection.connect(broker.address)
    connection.sendall(b"*1\r\n$4\r\nPING\r\n*3\r\n$5\r\nBRPOP\r\n$%d\r\n%s\r\n$1\r\n0\r\n" % (len(key), key))
    assert connection.recv(100) == b"+PONG\r\n"
    return connection


def test_only_its_user_can_reach_the_socket(broker):
    assert stat.S_IMODE(os.stat(broker.address).st_mode) == 0o700


def test_blocked_clients_are_served_in_the_order_they_came(broker, client):
    with blocked_pop(broker, b"work") as first, blocked_pop(broker, b"work") as second:
        client.lpush("work", "one", "two")
        assert b"one" in first.recv(100)
        assert b"two" in second.recv(100)


def test_a_blocked_pop_times_out_and_the_connection_goes_on(client):
    assert client.brpop(["work"], timeout=0.02) is None
    assert client.ping()


def test_a_client_that_left_while_blocked_swallows_nothing(broker, client):
    blocked_pop(broker, b"work").close()
    client.ping()
    client.lpush("work", b"\xff\r\n")
    assert list(client.brpop(["work"], timeout=5)) == [b"work", b"\xff\r\n"]


def test_scripts_run(client):
    with client.lock("mutex", timeout=5):
        assert not client.lock("mutex").acquire(blocking=False)
    assert not client.exists("mutex")


@pytest.mark.anyio
@pytest.mark.parametrize("protocol", [2, 3])
async def test_an_asyncio_subscriber_hears_what_is_published(broker, protocol):
    async with redis.asyncio.Redis(unix_socket_path=broker.address, protocol=protocol) as client:
        async with client.pubsub() as subscriber:
            await subscriber.subscribe("news")
            assert (await subscriber.get_message(timeout=10))["type"] == "subscribe"
            await client.publish("news", "hello")
            assert (await subscriber.get_message(timeout=10))["data"] == b"hello"
        assert await client.ping()


def test_kombu_delivers_acknowledges_and_restores(broker):
    def receive(acknowledge):
        with kombu.Connection(broker.url) as connection, connection.SimpleQueue("tasks") as queue:
            queue.channel.qos.restore_visible()
            message = queue.get(timeout=10)
            if acknowledge:
                message.ack()
            else:
                message.requeue()
            return message.payload

    with ThreadPoolExecutor() as pool, kombu.Connection(broker.url) as connection:
        received = pool.submit(receive, acknowledge=False)
        with connection.SimpleQueue("tasks") as queue:
            queue.put({"route": "a"})
            assert received.result() == {"route": "a"}
            assert receive(acknowledge=True) == {"route": "a"}
            assert queue.clear() == 0
