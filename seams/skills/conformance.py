"""The tests that every kind of skill passes. Subclass it as `Test...`, with a fixture `skill`.

Its instructions say "Fold twice", and its file `notes/paper.txt` says "A4".
"""

import pytest

from seams.errors import NotFound
from seams.skills.definition import Skill


class SkillConformance:
    pytestmark = pytest.mark.anyio

    async def test_it_is_described_in_a_line_and_read_on_demand(self, skill: Skill) -> None:
        assert len(skill.description.splitlines()) == 1
        assert "Fold twice" in await skill.read()
        assert await skill.read("notes/paper.txt") == "A4"

    @pytest.mark.parametrize("file", ["missing.txt", "notes", "../" * 20 + __file__, __file__], ids=range(4))
    async def test_it_gives_no_file_but_its_own(self, skill: Skill, file: str) -> None:
        with pytest.raises(NotFound):
            await skill.read(file)
