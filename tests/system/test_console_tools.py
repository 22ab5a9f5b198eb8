"""What each built-in tool returned, as the console's chat shows it."""

import os
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect
from support.browser import Console, chromium
from support.model import ScriptedModel, call
from support.service import service


def on(pattern, tool, name, **arguments):
    """A call whose argument `name` is an id from an earlier result."""
    return lambda request: call(tool, **{name: re.search(pattern, "\n".join(request.tool_results))[1]}, **arguments)


JOB, TERMINAL = r"the job (\w+)\. You", r"Opened the terminal ([^.]+)"
CALLS = {
    "write": (call("write", path="a.txt", content="one\n"), "Wrote a.txt."),
    "edit": (call("edit", path="a.txt", old="one", new="<b>two</b>"), "Replaced 1 occurrence"),
    "read": (call("read", path="a.txt"), "1\t<b>two</b>"),
    "glob": (call("glob", pattern="*.txt"), "a.txt"),
    "grep": (call("grep", pattern="tw."), "a.txt:1:<b>two</b>"),
    "bash": (call("bash", command="echo Started the job run_none. $((6 * 7))"), "run_none. 42"),
    "bash, failing": (call("bash", command="cat absent"), "No such file"),
    "bash, spilled": (call("bash", command="seq 9000"), "8999\n9000"),
    "spill_read": (on(r"(spill://\w+)", "spill_read", "locator", lines="4500:4501"), "4500\n4501"),
    "bash, in the background": (call("bash", command="sleep 99", background=True), "You will be told when it ends"),
    "job_list": (call("job_list"), "sleep 99"),
    "job_kill": (on(JOB, "job_kill", "job_id"), "run_"),
    "job_output": (on(JOB, "job_output", "job_id", wait=True), "cancelled"),
    "pwsh": (call("pwsh", command="6 * 9"), "54"),
    "sleep": (call("sleep", seconds=0), "Slept for 0 seconds."),
    "schedule_create": (call("schedule_create", prompt="Wake", every="1h"), "Scheduled sch_"),
    "schedule_list": (call("schedule_list"), "every 3600s: Wake"),
    "schedule_delete": (on(r"(sch_\w+)", "schedule_delete", "schedule_id"), "Deleted."),
    "subagent": (call("subagent", prompt="Lend a hand"), "Glad to"),
    "session_search": (call("session_search", query="Lend hand"), "user-message"),
    "skill": (call("skill", name="fold"), "Fold twice."),
    "sql_query": (call("sql_query", sql="select 6 * 8 as product"), "| 48 |"),
    "terminal_open": (call("terminal_open"), "Opened the terminal"),
    "terminal_send": (on(TERMINAL, "terminal_send", "terminal_id", text="echo $((9 * 9))x", expect="81x"), "81x"),
    "terminal_read": (on(TERMINAL, "terminal_read", "terminal_id", wait=0), ""),
    "terminal_list": (call("terminal_list"), "running"),
    "terminal_signal": (on(TERMINAL, "terminal_signal", "terminal_id"), ""),
    "terminal_close": (on(TERMINAL, "terminal_close", "terminal_id"), "Closed the terminal"),
}


@pytest.fixture(scope="module")
def chat(request, tmp_path_factory):
    """The page of a session that has made each call, with the calls' results and the tools that it was offered."""
    if not shutil.which("pwsh"):
        pytest.skip("pwsh is not on the PATH")
    folder = tmp_path_factory.mktemp("fleet")
    (folder / "fold").mkdir()
    (folder / "fold/SKILL.md").write_text("---\ndescription: Folding\n---\nFold twice.")
    with closing(sqlite3.connect(folder / "shop.db")) as shop:
        shop.execute("create table orders (id)")
    rows = "[{id: shop, plugin: database-sqlite, config: {path: shop.db}}, {id: skills-folder, config: {path: fold}}]"
    with (
        chromium() as browser,
        ScriptedModel() as model,
        service(request, folder, model=model, composition=rows) as fleet,
        Console(browser, fleet) as console,
    ):
        fleet.worker(PATH=os.environ["PATH"])
        model.script("Use each tool", *(reply for reply, _ in CALLS.values()), "Done.")
        model.script("Lend a hand", "Glad to")
        turn = fleet.ask("Use each tool")
        console.follow_link()
        assert fleet.finish(turn)["state"] == "succeeded"
        console.visit(f"sessions/{turn['session_id']}")
        expect(console.page.locator(".call")).to_have_count(len(CALLS))
        console.page.locator(".call > [aria-expanded=false]").evaluate_all("all => all.forEach((one) => one.click())")
        results = [event["data"] for event in fleet.events(turn, "tool-result")]
        yield console.page, dict(zip(CALLS, results, strict=True)), model.requests("Use each tool")[0].tool_names


@pytest.mark.parametrize("name", CALLS)
def test_an_opened_call_shows_its_result(chat, name):
    page, results, _ = chat
    card = page.locator(".call").nth(list(CALLS).index(name))
    assert CALLS[name][1] in results[name]["text"]
    expect(card.locator(".terminal, .markdown")).to_have_text(results[name]["text"])
    assert card.get_by_role("link", name=re.compile("run_")).count() == ("background" in name)


def test_no_built_in_tool_is_left_untried(chat):
    _, results, offered = chat
    assert {result["tool"] for result in results.values()} == set(offered)
