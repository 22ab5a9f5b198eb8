"""What counts as an image, and which of a conversation's go with a request."""

from base64 import b64decode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.images import png

from seams.errors import InvalidInput
from seams.records.images import MAX_IMAGE_BYTES, MAX_IMAGES, MAX_REQUEST_BYTES, ImageFile, first_shown

SAMPLES = [
    ("png", png(301, 7)),
    ("jpeg", bytes.fromhex("ffd8 ffe10006ffc0ffc0 ffffc2000b08 0007012d 01011100 ffd9")),
    ("gif", b"GIF89a\x2d\x01\x07\x00\x00\x00\x00;"),
    ("webp", b64decode("UklGRjoAAABXRUJQVlA4IC4AAACwAwCdASotAQcAPm02mEkkIyKhIagAgA2JaQAADHThw4cOHDhugAD++5zAAAAA")),
    ("webp", b64decode("UklGRiAAAABXRUJQVlA4TBQAAAAvLIEBAAcQEf0PAAnh/3oxov8pAg==")),
    ("webp", b"RIFF\x16\0\0\0WEBPVP8X\x0a\0\0\0\x10\0\0\0\x2c\x01\0\x06\0\0"),
]


@pytest.mark.parametrize(("type", "data"), SAMPLES, ids=range(len(SAMPLES)))
def test_an_image_is_measured_and_one_that_is_cut_short_is_refused(type, data):
    assert ImageFile.of(data, "a").caption == f"[Image: a, image/{type}, 301x7 pixels]"
    for end in range(10 if type == "gif" else len(data) - 4):
        with pytest.raises(InvalidInput):
            ImageFile.of(data[:end])


@given(st.lists(st.integers(1, 1000) | st.integers(1, MAX_IMAGE_BYTES), min_size=1, max_size=60))
def test_a_request_keeps_to_the_limits_and_has_the_newest_image(sizes):
    shown = sizes[first_shown([sizes[at : at + 7] for at in range(0, len(sizes), 7)]) :]
    assert 0 < len(shown) <= MAX_IMAGES and sum(shown) <= MAX_REQUEST_BYTES


def test_older_images_go_many_at_a_time():
    assert [first_shown([[1]] * count) for count in (20, 21, 31, 32)] == [0, 11, 11, 22]
    assert first_shown([[1], [1] * 20]) == 1
