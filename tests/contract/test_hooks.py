"""Hooks as real commands, and the conditions under which they run."""

import json
from pathlib import Path

import pytest

from seams.composition.trial import trial
from seams.hooks.conditions import may_hold
from seams.tools import executor
from seams.tools.definition import Allow, Ask, Deny, ToolCall

pytestmark = pytest.mark.anyio


def says(decision, /, **more):
    specific = {"permissionDecision": decision, "permissionDecisionReason": "Because"}
    return f"echo '{json.dumps({'hookSpecificOutput': specific, **more})}'"


async def rulings(folder, plugin, commands):
    """Of a call of bash for each hook, which runs on that call alone."""
    hooks = [{"command": command, "if": f"Bash(case{number})"} for number, command in enumerate(commands)]
    (folder / "hooks.json").write_text(json.dumps({"hooks": {"PreToolUse": [{"hooks": hooks}]}}))
    lean = [{"id": id, "disabled": True} for id in ("pwsh-local", "bubblewrap", "bash-sandbox")]
    async with trial(
        folder, {"id": "hooks", "plugin": plugin, "config": {"file": folder / "hooks.json"}}, *lean
    ) as turn:
        calls = [ToolCall("call", "bash", {"command": f"case{number}"}, turn) for number in range(len(commands))]
        return [await executor.rule(turn.offered()["bash"], call, None) for call in calls]


async def test_a_decision_of_a_claude_code_hook_counts_whatever_else_it_does(tmp_path):
    expected = {
        f"{says('deny')}; exit 1": Deny,
        f"{says('deny')}; exit 2": Deny,
        f"echo Welcome; {says('deny')}": Deny,
        says("allow", decision="block"): Deny,
        says("defer"): Ask,
        f"{says('ask')}; exit 1": Ask,
        "echo Oops; exit 1": Allow,
    }
    found = await rulings(tmp_path, "hooks-claude", [*expected, f"{says('allow')}; echo No >&2; exit 2"])
    assert [type(each) for each in found[:-1]] == list(expected.values())
    assert {each.reason for each in found[:4]} == {"Because"} and found[-1] == Deny("No")


async def test_a_codex_hook_that_fails_decides_nothing(tmp_path):
    found = await rulings(tmp_path, "hooks-codex", [f"{says('deny')}; exit 1", says("deny")])
    assert [type(each) for each in found] == [Allow, Deny]


def test_a_condition_holds_wherever_its_command_may_run():
    lines = [
        *("rm", "a && rm x", "for f in a; do rm $f; done", "if a; then rm x; fi", "while a; do\n\trm\tx\ndone"),
        *("timeout 5 rm x", "sudo -u me rm x", "ls | xargs -n1 rm", r"find . -exec /bin/rm {} \;", "env A=1 rm x"),
        *("{ rm x; }", "! rm x", "A='b c' rm x", "2>/dev/null rm x", "> log rm x", "/bin/rm x", r"\rm x", "'r'm x"),
        *("bash -lc 'rm x'", "eval 'rm x'", "echo rm x | sh", "echo $(rm x)", "echo `rm x`", "r\\\nm x"),
        *("$TOOL x", "$(which rm) x", "`which rm` x", "sudo $TOOL x", "case a in a) rm x;; esac", "trap 'rm x' EXIT"),
    ]
    assert [line for line in lines if not may_hold("Bash(rm *)", ["Bash"], {"command": line})] == []
    for line in ("git push", "git -C sub push origin", "git $ACTION", 'git "push" -f'):
        assert may_hold("Bash(git push:*)", ["Bash"], {"command": line}), line


def test_a_condition_spares_the_hook_where_its_command_plainly_does_not_run():
    lines = [
        "",
        "ls",
        "echo rm x",
        "git rm x",
        "rmdir x",
        "echo $(date) $HOME",
        "timeout 5 ls",
        "[ -e x ] && bash x.sh",
    ]
    assert [line for line in lines if may_hold("Bash(rm *)", ["Bash"], {"command": line})] == []


@pytest.mark.parametrize(
    ("condition", "name", "given", "holds"),
    [
        ("Read(~/.ssh/**)", "Read", {"file_path": f"{Path.home()}/.ssh/id"}, True),
        ("Edit(secrets)", "Edit", {"file_path": "/app/secrets/key"}, True),
        ("Edit(app/[id]/*)", "Edit", {"file_path": "/web/app/[id]/page.tsx"}, True),
        ("Edit(*.ts)", "Edit", {"file_path": "/app/a.py"}, False),
        ("Edit(*.ts)", "Read", {"file_path": "/app/a.ts"}, False),
        ("Grep(src/**)", "Grep", {"pattern": "x"}, True),
        ("Agent(reviewer)", "Agent", {"subagent_type": "reviewer"}, True),
        ("Agent(reviewer)", "Agent", {"subagent_type": "writer"}, False),
        ("mcp__wiki", "mcp__wiki__delete", {}, True),
        ("PowerShell(Remove-Item *)", "PowerShell", {"command": "remove-item x"}, True),
    ],
)
def test_conditions_on_other_tools(condition, name, given, holds):
    assert may_hold(condition, [name], given) is holds
