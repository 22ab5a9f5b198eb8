import pytest
from pydantic import BaseModel

from seams.errors import InvalidInput
from seams.runtime import yamlfile

BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


class Step(BaseModel, extra="forbid"):
    python: str | list[str] = ""
    share: float = 0


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "f.yml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return yamlfile.read(tmp_path / "f.yml")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(read, encoding):
    text = "on: no\r\n\r\n1: [2027-01-02, 010, true, ~, '1', é]\r\nb: &b {x: 1, y: 1}\r\nc: {<<: *b, y: 2}\r\n"
    expected = {"on": "no", "1": ["2027-01-02", 10, True, None, "1", "é"], "b": {"x": 1, "y": 1}, "c": {"x": 1, "y": 2}}
    assert read(text.encode(encoding)).plain() == expected


def test_a_number_stays_as_typed_where_text_is_meant(read):
    assert read("python: 3.10\nshare: 3.10").validate(Step) == Step(python="3.10", share=3.1)
    assert read("python: [3.10, 007, True]").validate(Step).python == ["3.10", "007", "True"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("share: 1\nshare: 2", ":2: the key 'share' is repeated from line 1"),
        ("python:\n\t- a", ":2: .*not tabs"),
        ("share: 1\n---\nshare: 2", ":3: a second document"),
        ("share:\u00a01\npython: a", "Line 1 has a no-break space"),
        ("python: &a [*a]", ":1: .*no anchor"),
        ("python: !!python/name:os.system x", ":1: tags"),
        ("python: {{ x }}", ":1: a key must be text"),
        (b"share: 1\npython: caf\xe9\n", ":2: .*UTF-8"),
        ("share: 1\n\nshar: 2", ":3: shar: unknown field"),
        ("python: a\nshare: much", ":2: share: "),
        pytest.param("[" * 5000, ":1: .*64 levels", id="deep"),
        pytest.param(BOMB, "aliases written out", id="aliases"),
        pytest.param("#" * 2**21, "larger than 1 MiB", id="large"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(read, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content).validate(Step)
