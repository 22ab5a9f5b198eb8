"""Skills as people write them."""

import pytest
from support.composed import composed

from seams.skills.definition import Skills

pytestmark = pytest.mark.anyio

SKILLS = {
    "colon": b"---\nname: colon\ndescription: Use when: the user asks\n  or hints\nargument-hint: [a] [b]\n---\nBody",
    "bare": b"# Folding\n\nMake a\ncrane.\n\nBody",
    "empty-header": b"---\n---\nBody",
    "windows": b'\xef\xbb\xbf---\r\ndescription: "Say \\"hi\\""\r\nwhen_to_use: >\r\n  At\r\n\r\n  dawn\r\n---\r\nBody',
    "brackets": b"---\ndescription: [Beta]\nmetadata:\n  name: other\n---\nBody",
    "hidden": b"---\ndescription: Deploy: now\ndisable-model-invocation: true # people only\n---\nBody",
    "twin": b"---\nname: colon\ndescription: Another\n---\nBody",
    "latin": b"---\ndescription: caf\xe9\n---\nBody",
    "unended": b"---\ndisable-model-invocation: true\nBody",
    "blank": b"",
}


async def test_each_skill_loads_or_is_left_out_alone(tmp_path, caplog):
    for name, data in SKILLS.items():
        (tmp_path / "skills" / name).mkdir(parents=True)
        (tmp_path / "skills" / name / "SKILL.md").write_bytes(data)
    for number in range(101):
        (tmp_path / "skills" / "bare" / f"{number}.txt").touch()
    async with composed(tmp_path, base=["skills", "skills-folder"]) as (ctx, facts):
        skills = ctx[Skills].visible(ctx)
        assert {name: each.description for name, each in skills.items()} == {
            "bare": "Folding Make a crane.",
            "brackets": "[Beta]",
            "colon": "Use when: the user asks or hints",
            "empty-header": "Body",
            "windows": 'Say "hi" At dawn',
        }
        assert await skills["colon"].read() == await skills["windows"].read() == "Body"
        assert (await skills["bare"].read()).endswith(".txt, and more]")
    left_out = [name for name in SKILLS if f"/{name} is left out" in caplog.text]
    assert left_out == ["twin", "latin", "unended", "blank"]
    assert len(facts["skills-folder"].reason.splitlines()) == len(left_out)
