"""The warning for a policy that would fail open."""

import pytest
from support.composed import composed

POLICY = "from seams.tools.definition import BEFORE\ndef apply(ctx, config): BEFORE.on(ctx.child(priority=9), print)"


@pytest.mark.anyio
async def test_only_a_policy_that_says_nothing_of_guard_is_warned_of(tmp_path, caplog):
    modules = {"forgetful": POLICY, "careful": f"guard = True\n{POLICY}", "other": "def apply(ctx, config): pass"}
    for name, code in modules.items():
        (tmp_path / f"{name}.py").write_text(code)
    rows = [{"id": name, "plugin": f"./{name}.py"} for name in modules]
    async with composed(tmp_path, [*rows, {"id": "excused", "plugin": "./forgetful.py", "guard": False}]) as (_, facts):
        warned = {id: each.reason for id, each in facts.items() if each.status == "active" and each.reason}
    assert list(warned) == ["forgetful"] and "`guard = True`" in warned["forgetful"]
    assert caplog.messages == [f"The plugin 'forgetful': {warned['forgetful']}"]
