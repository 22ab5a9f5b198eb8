"""Going on with a spool that holds secrets, after the secrets have changed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seams.keeper.masking import Masker
from seams.spill.masking import Alignment

KEY = b"-----BEGIN-----\nMIIEvQ\n-----END-----"


def resumed(raw, cut, before, now, piece=50):
    """What is stored in the end, if the first `cut` bytes had been masked under `before`."""
    stored = Masker(before).feed(raw[:cut])
    alignment, given, whole = Alignment(now, len(stored)), 0, b""
    for at in range(0, len(raw) + piece, piece):
        whole += alignment.feed(raw[at : at + piece], last=at >= len(raw))
        while alignment.hungry:
            alignment.give(stored[given : given + piece])
            given += piece
            whole += alignment.feed(b"", last=at >= len(raw))
    return whole


def masked(raw, secrets):
    return Masker(secrets).feed(raw, last=True)


@given(st.sampled_from([b"old-value", KEY]), st.integers(120, 3000), st.integers(1, 700))
def test_a_secret_that_is_gone_stays_masked_and_each_line_comes_once(secret, cut, piece):
    raw = b"".join(b"%d *** is %s, says ****\n" % (number, secret) for number in range(100))
    assert resumed(raw, cut, [secret], [b"new-value"], piece) == masked(raw, [secret])


@given(st.lists(st.sampled_from([b"a", b"\n", b" ", b"***", b"hidden", KEY]), max_size=200), st.data())
def test_with_the_same_secrets_it_gives_what_one_pass_gives(parts, data):
    raw, secrets = b"".join(part + b"." for part in parts), [b"hidden", KEY]
    cut, piece = data.draw(st.integers(0, len(raw))), data.draw(st.integers(1, 300))
    assert resumed(raw, cut, secrets, secrets, piece) == masked(raw, secrets)


def test_a_word_that_has_become_a_secret_is_masked_from_where_the_stored_part_ends():
    raw = b"".join(b"%d banana\n" % number for number in range(1000))
    cut = raw.index(b"500 ")
    assert resumed(raw, cut, [], [b"banana"]) == raw[:cut] + masked(raw[cut:], [b"banana"])


@pytest.mark.parametrize("raw", [b"is old-value\nand old-value\n", b"is *old-value*\nand old-value\n"])
def test_a_mask_at_the_very_end_or_between_stars_gives_its_secret_away_to_the_masker(raw):
    assert resumed(raw, raw.index(b"\n"), [b"old-value"], []) == masked(raw, [b"old-value"])
