"""An image in the ledger's index."""

from seams.domain.previews import locator_of, new_spill_id
from seams.ledger import Origin, artifacts, retention, runs, sessions
from seams.records.options import NewTurn


def test_an_image_needs_a_worker_that_knows_it_and_expires_with_its_session(ledger):
    image = {"locator": locator_of(id := new_spill_id()), "media_type": "image/png", "name": "a.png", "size": 70}
    turn = ledger.write(sessions.submit_turn, NewTurn(text="Look", images=[image]), Origin("test"))
    assert "option:images" in turn.route
    ledger.write(runs.cancel, turn.id, "test")
    assert (ledger.read(artifacts.find_spill, id).tail, ledger.read(artifacts.some_garbage, 9)) == (b"", [])
    for rule in retention.RULES:
        keys, _ = ledger.read(retention.find_expired, rule, ledger.now() + 1, retention.START)
        ledger.write(retention.expire, rule, ledger.now() + 1, keys)
    assert (ledger.read(artifacts.find_spill, id), ledger.read(artifacts.some_garbage, 9)) == (None, [id])
