"""An image in the ledger's index."""

from seams.ledger.tables import spills
from seams.ledger.tables.requests import Origin
from seams.ledger.transitions import expiring, messages, submitting
from seams.records.options import NewTurn
from seams.records.previews import locator_of, new_spill_id


def test_an_image_needs_a_worker_that_knows_it_and_expires_with_its_session(ledger):
    image = {"locator": locator_of(id := new_spill_id()), "media_type": "image/png", "name": "a.png", "size": 70}
    turn = ledger.write(messages.submit_turn, NewTurn(text="Look", images=[image]), Origin("test"))
    assert "option:images" in turn.route
    ledger.write(submitting.cancel, turn.id, "test")
    assert (ledger.read(spills.find, id).tail, ledger.read(spills.some_garbage, 9)) == (b"", [])
    for rule in expiring.RULES:
        keys, _ = ledger.read(expiring.find_expired, rule, ledger.now() + 1, expiring.START)
        ledger.write(expiring.expire, rule, ledger.now() + 1, keys)
    assert (ledger.read(spills.find, id), ledger.read(spills.some_garbage, 9)) == (None, [id])
