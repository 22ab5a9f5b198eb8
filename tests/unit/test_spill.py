import asyncio
import random
import re
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seams.domain.previews import preview
from seams.errors import InvalidInput
from seams.keeper.masking import MASK, Masker
from seams.ledger import Ledger
from seams.spill import capture, grep, reader
from seams.spill.definition import Owner
from seams.spill.providers.folder import FolderStore
from seams.spill.providers.ledger import LedgerSpill
from seams.spill.ranges import byte_range, line_range


def words(**sizes):
    return st.text("ab\n", **sizes).map(str.encode)


@given(st.lists(words(min_size=2, max_size=5), min_size=1, max_size=3), st.lists(words(max_size=6), max_size=8))
def test_masking_does_not_depend_on_where_the_stream_is_cut(secrets, chunks):
    masker = Masker(secrets)
    masked = b"".join(map(masker.feed, chunks)) + masker.feed(b"", last=True)
    longest_first = b"|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
    assert masked == re.sub(longest_first, MASK, b"".join(chunks))


@given(st.one_of(st.binary(min_size=1, max_size=40), st.text(min_size=1, max_size=20).map(str.encode)))
def test_a_preview_stays_within_its_limit_and_cuts_no_character(unit):
    data = unit * 2000
    text = preview(data[:1000], data[-1000:], len(data), data.count(b"\n"), "More: spill://x", 1000)
    assert len(text.encode()) <= 1000
    assert "\ufffd" in data.decode(errors="replace") or "\ufffd" not in text


def test_a_preview_names_the_lines_that_it_leaves_out():
    data = b"".join(b"%d\n" % number for number in range(1, 10_001))
    head, note, tail = re.split(r"\n(\[.*\])\n", preview(data[:1000], data[-1000:], len(data), 10_000, "More.", 1000))
    assert f"lines {int(head.split()[-1]) + 1} to {int(tail.split()[0]) - 1} of 10000" in note


def test_any_range_of_bytes_or_lines_comes_back_across_segments(tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "SEGMENT_SIZE", 20_000)
    monkeypatch.setattr(reader, "PIECE", 7000)
    chance = random.Random(1)
    lines = [b"x" * chance.choice([0, 3, 50, 50, 30_000]) + b"\n" for _ in range(60)] + [b"no end"]
    whole = b"".join(lines)

    async def joined(pieces):
        return b"".join([piece async for piece in pieces])

    async def check(spill):
        writer = spill.writer(Owner("run", "session"))
        for start in range(0, len(whole), 9000):
            await writer.write(whole[start : start + 9000])
        opened = await spill.open((await writer.close()).locator)
        for first in range(1, len(lines) + 2):
            last = first + chance.randrange(4)
            assert await joined(opened.lines(first, last)) == b"".join(lines[first - 1 : last])
            start, end = sorted(chance.randrange(len(whole) + 100) for _ in range(2))
            assert await joined(opened.read(start, end)) == whole[start:end]
        assert await opened.grep("^no") == b"61:no end\n"

    with closing(Ledger(f"sqlite:///{tmp_path}/ledger.db")) as ledger:
        ledger.migrate()
        asyncio.run(check(LedgerSpill(ledger, FolderStore(tmp_path))))


def search(pattern, *pieces):
    searching = grep.Grep(pattern)
    for piece in pieces:
        searching.feed(piece)
    return searching.finish().decode()


@given(st.sampled_from(["a", "^$", r"a\sb", "b$", "^a*$", ""]), st.lists(words(max_size=6), max_size=6))
def test_grep_finds_what_a_search_of_each_line_finds(pattern, pieces):
    lines = b"".join(pieces).decode().splitlines()
    assert search(pattern, *pieces) == "".join(
        f"{n}:{line}\n" for n, line in enumerate(lines, 1) if re.search(pattern, line)
    )


def test_grep_is_bounded_in_time_matches_and_line_length(monkeypatch):
    stopped = "1000:y\n[The search stopped at 1000 matches. Narrow the pattern, or search on in the lines 1001:]\n"
    assert search("y", b"y\n" * 5000).endswith(stopped)
    found = search("needle", b"x" * 3_000_000, b"needle\n")
    assert (len(found) < 1100, "needle" in found) == (True, True)
    with pytest.raises(InvalidInput, match="too large"):
        search("((a{1000}){1000}){1000}")
    monkeypatch.setattr(grep, "MAX_SECONDS", 0.05)
    assert "Simplify the pattern" in search(r"^(a|aa)+\1$", b"a" * 200 + b"b\n")


def test_ranges_are_read_as_people_write_them():
    assert [line_range(text) for text in ("3:5", "3-5", " 3 : 5 ", "3:", ":5", "7")] == [(3, 5)] * 3 + [
        (3, None),
        (1, 5),
        (7, 7),
    ]
    assert byte_range("0:10") == (0, 10)
    for text in ("", "0:5", "5:3", "a:b", "-5", "1:2:3"):
        with pytest.raises(InvalidInput):
            line_range(text)
