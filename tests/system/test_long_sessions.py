"""What a session is charged for, and what it keeps, when the model fails or refuses on the way."""

import json

from support.model import Reply, ScriptedModel, call
from support.service import service


def test_a_failed_attempt_is_charged_but_fills_no_window_and_a_refusal_is_no_summary(request, tmp_path):
    replies = [
        Reply("", usage=(7000, 0)),
        Reply(call("bash", command="echo one"), usage=(7000, 10)),
        Reply(call("bash", command="seq 3000"), usage=(9000, 10)),
        Reply("I cannot help with that.", finish="content_filter"),
        "Done",
    ]
    rows = [{"id": "llm-retry", "config": {"first_delay": "1ms"}}, {"id": "model", "config": {"context": 10_000}}]
    with ScriptedModel() as model, service(request, tmp_path, model=model, composition=json.dumps(rows)) as fleet:
        model.respond("", lambda request: replies.pop(0))
        fleet.worker("one")
        turn = fleet.finish(fleet.ask("Count the sheep."))
        [compacted] = fleet.events(turn, "compacted")
    assert (turn["answer"], turn["usage"]["input_tokens"]) == ("Done", 23_020)
    assert "Count the sheep." in compacted["data"]["summary"]
