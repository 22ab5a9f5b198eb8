import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seams.keeper.reports import Reports
from seams.keeper.spool import Output


@given(st.lists(st.sampled_from([b"\0", b"\0tok", b"\n", b"text"])).map(b"".join), st.integers(1, 30))
def test_a_relays_reports_are_taken_out_however_the_stream_is_split(own, size):
    stream, reports = b"banner\n\0token began\n" + own + b"\0token signal 9\n", Reports("token")
    kept = b"".join(reports.strip(stream[at : at + size]) for at in range(0, len(stream), size))
    assert (kept + reports.rest(), reports.status) == (own, {"signal": 9})


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="/dev/full is missing")
def test_a_full_disk_keeps_the_tail_in_memory():
    output = Output("/dev/full", cap=10**9)
    output.write(b"x" * 100_000 + b"END")
    output.close()
    assert b"No space left" in output.unwritten
    assert output.unwritten.endswith(b"xEND")
