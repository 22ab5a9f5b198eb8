"""The pieces of an answer come by the broker, and the whole by the ledger, in either order."""

from contextlib import closing

from support.fleet import TOKEN
from support.model import ScriptedModel
from support.service import service

from seams import Client
from seams.broker.publisher import Publisher
from seams.records.events import Delta
from seams.records.notices import Channel, Notice


def test_a_piece_that_comes_after_its_answer_is_not_passed_on(request, tmp_path):
    with (
        ScriptedModel() as model,
        service(request, tmp_path, model=model) as fleet,
        Client(fleet.url, TOKEN) as client,
        closing(Publisher(fleet.environ["SEAMS_BROKER_URL"])) as announce,
    ):
        model.script("", "Done.")
        fleet.worker()
        turn = fleet.finish(fleet.ask("Go"))
        with closing(client.watch(turn["session_id"])) as stream:
            answer = next(item for item in stream if getattr(item, "type", None) == "assistant-message")
            pieces = [("late", answer.seq - 1), ("next", answer.seq)]
            deltas = [Delta(run_id=turn["id"], kind="text", text=text, after=after) for text, after in pieces]
            announce([Notice(Channel.DELTA, turn["session_id"], delta.model_dump_json()) for delta in deltas])
            assert next(item for item in stream if isinstance(item, Delta)).text == "next"
