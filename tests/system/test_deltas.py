"""The pieces of an answer come by the broker, and the whole by the ledger, in either order."""

import asyncio
from contextlib import aclosing, closing
from itertools import islice

import pytest
from seams.api import session_stream
from seams.api.backend import Backend
from support.fleet import TOKEN
from support.model import ScriptedModel
from support.service import service

from seams import Client
from seams.broker.listener import Listener
from seams.broker.publisher import Publisher
from seams.errors import Unavailable
from seams.ledger import Ledger, sessions
from seams.ledger.sessions import log
from seams.records.events import Delta, UserSaid
from seams.records.notices import Channel, Notice


@pytest.fixture(scope="module")
def fleet(request, tmp_path_factory):
    with ScriptedModel() as model, service(request, tmp_path_factory.mktemp("deltas"), model=model) as fleet:
        model.script("", "Done.")
        fleet.worker()
        yield fleet


@pytest.fixture
def turn(fleet):
    return fleet.finish(fleet.ask("Go"))


@pytest.fixture
def stream(fleet, turn):
    with Client(fleet.url, TOKEN) as client, closing(client.watch(turn["session_id"])) as stream:
        yield stream


def send(fleet, turn, *pieces):
    deltas = [Delta(run_id=turn["id"], kind="text", text=text, after=after) for text, after in pieces]
    with closing(Publisher(fleet.environ["SEAMS_BROKER_URL"])) as announce:
        announce([Notice(Channel.DELTA, turn["session_id"], delta.model_dump_json()) for delta in deltas])


def log_unheard(ledger, turn, *texts):
    facts = [UserSaid(text=text) for text in texts]
    ledger.write(lambda tx: log.append(tx, sessions.get(tx, turn["session_id"]), None, facts))


def read_to(stream, type):
    return next(item for item in stream if getattr(item, "type", None) == type)


def test_a_piece_that_comes_after_its_answer_is_not_passed_on(fleet, turn, stream):
    answer = read_to(stream, "assistant-message")
    send(fleet, turn, ("late", answer.seq - 1), ("next", answer.seq))
    assert next(item for item in stream if isinstance(item, Delta)).text == "next"


@pytest.mark.parametrize("count", [2, 120])
def test_a_piece_that_comes_before_the_events_that_it_follows_waits_for_them(fleet, turn, stream, count):
    last, texts = read_to(stream, "turn-ended").seq, [str(number) for number in range(count)]
    with closing(Ledger(fleet.environ["SEAMS_LEDGER_URL"])) as unheard:
        log_unheard(unheard, turn, *texts)
    send(fleet, turn, ("piece", last + count))
    seen = [item.text if isinstance(item, Delta) else item.data["text"] for item in islice(stream, count + 1)]
    assert seen == [*texts, "piece"]


class Faltering(Ledger):
    failures = 0

    async def aread(self, *args):
        if self.failures:
            self.failures -= 1
            raise Unavailable("The ledger is away.")
        return await super().aread(*args)


def test_a_piece_waits_for_its_events_through_an_outage_of_the_ledger(fleet, turn, stream):
    last, id = read_to(stream, "turn-ended").seq, turn["session_id"]
    listener = Listener(fleet.environ["SEAMS_BROKER_URL"])

    async def watch(ledger):
        backend = Backend(None, ledger, listener, None, None, None)
        async with asyncio.timeout(30), aclosing(session_stream.stream(backend, id, last, None)) as parts:
            await anext(parts)
            log_unheard(ledger, turn, "before")
            piece = Delta(run_id=turn["id"], kind="text", text="piece", after=last + 1)
            listener._hand_out(Notice(Channel.DELTA, id, piece.model_dump_json()))
            ledger.failures = 1
            return await anext(parts)

    with closing(Faltering(fleet.environ["SEAMS_LEDGER_URL"])) as ledger:
        sent = asyncio.run(watch(ledger))
    assert [line for line in sent.splitlines() if line.startswith("event:")] == ["event: user-message", "event: delta"]
