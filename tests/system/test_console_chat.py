"""The console's chat, and what the API and the command line say of the same things. It runs on PostgreSQL."""

import json
import re
import threading
from contextlib import closing

import pytest
from playwright.sync_api import expect
from sqlalchemy import insert
from support.command_line import ForkedCommandLine
from support.fleet import TOKEN
from support.images import png
from support.model import Failure, Reply, call
from support.outside_agents import row
from support.service import with_one_worker
from support.waiting import until

from seams.errors import Conflict
from seams.ledger import Ledger, sessions
from seams.ledger.schema import passages
from seams.ledger.sessions import log
from seams.records.events import UserSaid

COMPOSITION = """
- {id: llm-retry, config: {report_silence_after: 500ms}}
- {id: model, config: {prices: {input: 1000, output: 2000}, images: true}}
- {id: careful, plugin: agent, config: {approve: [edit]}}
- {id: ask-user, plugin: ask-user}
"""
COMPOSITION += f"- {json.dumps(row('small', secrets=[]))}\n"
PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 720}


@pytest.fixture(scope="module", params=["postgres"])
def fleet(request, tmp_path_factory, browser):
    with with_one_worker(request, tmp_path_factory, composition=COMPOSITION) as fleet:
        # As the first release stores it. The scheduler has until the test of searches to complete it.
        old = {"session_id": fleet.post("/sessions")["id"], "seq": 1, "type": "user-message", "time": 1}
        write(fleet, lambda tx: tx(insert(passages).values(**old, text="Das alte Gemüse, 旧的会话")))
        yield fleet


@pytest.fixture(scope="module")
def seams(fleet, tmp_path_factory):
    return ForkedCommandLine(tmp_path_factory.mktemp("cli"), SEAMS_URL=fleet.url, SEAMS_TOKEN=TOKEN)


@pytest.fixture
def phone(console):
    console.page.set_viewport_size(PHONE)
    yield console
    assert console.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    console.page.set_viewport_size(DESKTOP)


def write(fleet, transition):
    with closing(Ledger(fleet.environ["SEAMS_LEDGER_URL"])) as ledger:
        ledger.write(transition)


def opened(console, text, *replies, **options):
    console.fleet.model.script(text, *replies)
    turn = console.fleet.ask(text, **options)
    console.visit(f"sessions/{turn['session_id']}")
    console.shows(text, "h1")
    return turn


def send(console, text, button):
    console.field("Message").fill(text)
    console.press(button)
    expect(console.field("Message")).to_have_value("")


def unread(console, text):
    return console.page.locator(".unread").filter(has_text=text)


def test_a_model_that_fails_or_hangs_is_explained_while_it_lasts(console, fleet, seams):
    released, later = threading.Event(), {"retry-after": "3600"}
    replies = [Failure(500, "The GPU fell over", later), lambda _: released.wait(60) and Failure(429, "Slow", later)]
    fleet.model.respond("Flaky", lambda _: replies.pop(0) if replies else "At last")
    session = fleet.post("/sessions")["id"]
    console.visit(f"sessions/{session}")

    def all_say(pattern):
        console.shows(re.compile(pattern), ".holdup")
        assert any(re.search(pattern, line) for line in ask.stderr)
        turn = fleet.get(f"/sessions/{session}")["turn_id"]
        assert re.search(pattern, fleet.get(f"/runs/{turn}/why")["summary"])
        return {"id": turn}

    with seams.start("ask", "--session", session, "Flaky") as ask:
        all_say(r"500: The GPU fell over\. That was attempt 1 of 10\. The next try is in (1h|59m)")
        send(console, "Try now", "Steer")
        all_say(r"sent nothing for over 500ms\. This is attempt 2 of 3\. If it stays silent, the next try is in \d+m")
        released.set()
        turn = all_say(r"429: Slow\. That was attempt 2 of 10\. The next try is in (1h|59m)")
        assert "attempt 2 of 10" in seams("show", turn["id"]).stdout
        send(console, "And now", "Steer")
        console.shows("At last")
        expect(console.page.locator(".holdup")).to_have_count(0)
        assert (ask.wait(60), fleet.show(turn)["model_trouble"]) == (0, None)


def test_the_trouble_of_a_subagent_s_model_is_told_once_as_its_parent_s(console, fleet):
    fleet.model.script("Ask for help", Failure(500, "The fan broke", {"retry-after": "3600"}))
    turn = opened(console, "Pass it on", call("subagent", prompt="Ask for help"))
    pattern = re.compile(r"The subagent ses_\w+: .*The fan broke\. That was attempt 1 of 10")
    until(lambda: pattern.search(fleet.get(f"/runs/{turn['id']}/why")["summary"]))
    console.shows("waiting", ".children")
    console.shows("child", ".composer")
    expect(console.page.locator(".holdup")).to_have_text([pattern])
    fleet.post(f"/runs/{turn['id']}/cancel")


def test_an_answer_is_whole_when_opened_half_way_and_is_marked_when_stopped(console, fleet):
    fleet.model.script("Tell a tale", Reply("Once upon a time, far away", hang=threading.Event()))
    turn = fleet.ask("Tell a tale")
    console.visit(f"sessions/{turn['session_id']}")
    console.shows("far away", ".draft")
    console.page.reload()
    expect(console.page.locator(".draft")).to_have_text("Once upon a time, far away")
    console.press("Stop")
    console.shows(re.compile(r"Once upon a time, far away\s*This answer was cut short"), ".chat")
    expect(console.page.locator(".draft")).to_have_count(0)


def test_unread_messages_stay_through_a_reload_and_a_stop_and_can_be_withdrawn(console, fleet):
    turn = opened(console, "Keep busy", Reply("Working", hang=threading.Event()))
    console.shows("Working", ".draft")
    for text in ("Go left", "Go right", "Go back"):
        fleet.say(turn, text, mode="steer")
    send(console, "Afterwards, rest", "Queue")
    console.page.reload()
    expect(unread(console, "Go left")).to_contain_text("Unread. The agent reads it at its next step.")
    expect(unread(console, "Afterwards, rest")).to_contain_text("Unread. It waits for its turn.")
    for text in ("Go left", "Afterwards, rest"):
        unread(console, text).get_by_role("button", name="Withdraw").click()
        expect(unread(console, text)).to_have_count(0)

    console.press("Stop")
    expect(unread(console, "Go right")).to_contain_text("Unread. Its turn ended first.")
    unread(console, "Go right").get_by_role("button", name="Withdraw").click()
    expect(unread(console, "Go right")).to_have_count(0)
    console.page.reload()
    expect(console.page.locator(".unread p")).to_have_text(["Go back"])
    fleet.model.script("Keep busy", "Going back")
    console.press("Send again")
    console.shows("Going back")
    sent = fleet.model.requests("Keep busy")[-1].raw
    assert "Go back" in sent and not re.search("Go left|Go right|Afterwards", sent)


def test_a_message_stays_when_its_turn_fails_before_it_begins(console, tmp_path):
    opened(console, "Work over there", "Never said", cwd=str(tmp_path / "missing"))
    console.shows("Work over there", ".unread")
    console.shows("does not exist on the worker", ".chat")


def test_the_client_and_the_command_line_list_and_withdraw_them_too(fleet, client, seams):
    turn = fleet.ask("Nobody reads this", agent="absent")
    session = turn["session_id"]
    fleet.say(turn, "Nor this", mode="steer")
    steering, queued = client.unread(session).items
    assert [(each.state, each.text) for each in (steering, queued)] == [
        ("steering", "Nor this"),
        ("queued", "Nobody reads this"),
    ]
    assert re.search(f"{steering.id} +steering +Nor this", seams("session", "unread", session).stdout)
    seams("session", "withdraw", session, steering.id)
    for elsewhere, gone in [(session, steering.id), (fleet.post("/sessions")["id"], queued.id)]:
        with pytest.raises(Conflict, match="no unread message"):
            client.withdraw(elsewhere, gone)
    client.withdraw(session, queued.id)
    assert (fleet.show(turn)["state"], client.unread(session).items) == ("cancelled", [])


def test_a_hit_opens_at_its_match_and_showing_more_keeps_the_place(console, fleet):
    session = fleet.post("/sessions")["id"]
    said = [UserSaid(text=f"Line {number}.") for number in range(1, 1301)]
    said[649] = UserSaid(text="Much is said.\n" * 100 + "The pélican lands.\n" + "More is said.\n" * 100)
    write(fleet, lambda tx: log.append(tx, sessions.lock(tx, session), None, said))
    console.visit("sessions")
    console.field("Search what was said").fill("pelic")
    console.page.get_by_role("link", name="pélican lands").click()
    console.shows("pélican", ".match")
    assert console.page.evaluate("""() => {
        const [word] = CSS.highlights.get("match"), {x, y, height} = word.getBoundingClientRect();
        return [String(word), document.elementFromPoint(x + 1, y + height / 2) === word.startContainer.parentElement];
    }""") == ["pélic", True]

    first, earlier = console.page.get_by_text("Line 551."), console.page.get_by_role("button", name="Show earlier")
    earlier.click(trial=True)
    place = first.bounding_box()["y"]
    earlier.click()
    expect(console.page.get_by_text("Line 51.")).to_be_attached()
    assert first.bounding_box()["y"] == pytest.approx(place, abs=1)

    console.page.get_by_text("Show later").click()
    expect(console.page.locator(".said")).to_have_count(1250)
    expect(console.page.get_by_text("Line 1051.")).to_be_in_viewport()


def test_the_last_active_session_is_listed_first_with_the_cost_of_its_subagents(console, fleet):
    fleet.model.script("Lead the work", call("subagent", prompt="Second in line"), "Led")
    fleet.model.script("Second in line", call("subagent", prompt="Third in line"), "Passed on")
    fleet.model.script("Third in line", "Did it")
    session = fleet.finish(fleet.ask("Lead the work"))["session_id"]
    console.visit(f"sessions/{session}")
    expect(console.fact("Cost")).to_have_text("$0.10")
    expect(console.fact("Of that, subagents")).to_have_text("$0.0600")
    console.visit("sessions")
    expect(console.page.locator("tbody tr").first).to_contain_text(re.compile(r"Lead the work.*\$0\.10"))

    def paged(**query):
        page = fleet.get("/sessions", limit=2, **query)
        return page["items"] + (paged(**query | {"cursor": page["cursor"]}) if page["cursor"] else [])

    newest, active = paged(), paged(order="active")
    assert newest[0]["title"] == "Third in line"
    # Sessions that one transaction ended have the same time, and come in either order.
    assert [each["updated_at"] for each in active] == sorted((each["updated_at"] for each in newest), reverse=True)
    assert {each["id"] for each in active} == {each["id"] for each in newest}


def test_an_image_is_pasted_or_dropped_anywhere_on_the_page(console, fleet):
    opened(console, "Catch", "Ready", "Caught")
    console.shows("Ready")
    give = """(target, [type, name, bytes, text]) => {
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], name, { type: "image/png" }));
        if (text) data.setData("text/plain", text);
        const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
        return !target.dispatchEvent(new (type === "paste" ? ClipboardEvent : DragEvent)(type, options));
    }"""

    def taken(target, type, name, text=""):
        return console.page.locator(target).evaluate(give, [type, name, list(png()), text])

    attached = console.page.locator(".attachments .clip")
    assert not taken("textarea", "paste", "cells.png", "1\t2")
    assert taken("textarea", "paste", "pasted.png")
    expect(attached).to_have_text(["pasted.png"])
    assert taken("h1", "dragover", "dropped.png") and taken("h1", "drop", "dropped.png")
    expect(attached).to_have_text(["pasted.png", "dropped.png"])
    send(console, "These two", "Send")
    console.shows("Caught")
    assert fleet.model.requests("Catch")[-1].raw.count("data:image/png") == 2


def test_the_overview_gives_an_approval_one_line_until_it_is_opened(console, fleet):
    fleet.model.script("Colour", call("ask_user", question="Which colour?", choices=["teal"]), "Painted")
    turn = fleet.ask("Colour")
    console.visit("overview")
    card = console.page.locator(".approval", has_text="Which colour?")
    expect(card.get_by_role("button")).to_have_text(["Review"])
    card.get_by_role("button", name="Review").click()
    console.press("teal")
    assert fleet.finish(turn)["answer"] == "Painted"


def test_a_draft_stays_until_it_is_sent_with_its_image(console, fleet):
    turn = opened(console, "Look closely", "At what?", "A black box")
    console.shows("At what?")
    console.field("Message").fill("At this")
    console.page.reload()
    files = [
        {"name": name, "mimeType": "image/png", "buffer": data}
        for name, data in [("box.png", png(40, 30)), ("other.png", png()), ("torn.png", b"no picture")]
    ]
    with console.page.expect_file_chooser() as chooser:
        console.press("Attach an image")
    chooser.value.set_files(files)
    console.shows("torn.png is damaged.")
    console.press("Remove other.png")
    console.visit("sessions")
    expect(console.page.get_by_placeholder("Give an agent a task")).to_have_value("")
    console.visit(f"sessions/{turn['session_id']}")
    expect(console.field("Message")).to_have_value("At this")
    console.press("Send")
    console.shows("A black box")
    expect(console.page.locator(".said").get_by_alt_text("box.png")).to_have_js_property("naturalWidth", 40)
    assert fleet.model.requests("Look closely")[-1].raw.count("data:image/png") == 1
    expect(console.page.locator(".attachments")).to_have_count(0)
    console.page.reload()
    expect(console.field("Message")).to_have_value("")


def test_an_edit_is_reviewed_by_lines_and_the_session_s_changes_file_by_file(phone, fleet):
    old = "def total(items):\n    tax = 0\n    return sum(items) + tax\n"
    write_more = call("bash", command=f"seq 1500 > many; printf '\\0' > 'ré sumé.bin'; echo {'x' * 200} > wide")
    edit = call("edit", path="sum.py", old=old, new=old.replace("= 0", "= 7"))
    turn = opened(phone, "Add tax", call("write", path="sum.py", content=old), edit, write_more, "Ok", agent="careful")
    lines = [" def total(items):", "-    tax = 0", "+    tax = 7", "     return sum(items) + tax"]
    expect(phone.page.locator(".asking .diff > *")).to_have_text(lines)
    phone.press("Approve")
    fleet.finish(turn)

    phone.press("Changes", "link")
    files = phone.page.locator(".file")
    names = [r"many new\s*\+1,500 −0", r"ré sumé.bin new, binary", r"sum.py new\s*\+3 −0", r"wide new\s*\+1 −0"]  # noqa: RUF001
    expect(files.locator("summary")).to_have_text([*map(re.compile, names)])
    expect(files.nth(2).locator("ins")).to_have_text([f"+{line[1:]}" for line in lines if line[0] != "-"])
    expect(files.first.locator("ins")).to_have_count(0)
    files.first.locator("summary").click()
    phone.press("Show more: 501 lines left")
    expect(files.first.locator("ins").last).to_have_text("+1500")


def test_an_outside_agent_s_diff_is_reviewed_by_lines_and_is_then_its_result(phone, fleet):
    turn = opened(phone, "do write a.txt; say Edited", agent="small")
    lines = ["--- a.txt", "+++ a.txt", "@@ -1 +1 @@", "-old", "+new"]
    expect(phone.page.locator(".asking .diff > *")).to_have_text(lines)
    expect(phone.page.locator(".asking .diff > :is(del, ins)")).to_have_text(lines[3:])
    phone.press("Approve")
    fleet.finish(turn)
    phone.page.locator(".call > [aria-expanded=false]").click()
    expect(phone.page.locator(".call .diff > *")).to_have_text(lines)


def test_an_approval_shows_a_step_s_diff_file_by_file(phone, fleet):
    steps = {
        "first": {"run": "seq 20 > a; seq 50 > b; echo gone > c"},
        "second": {"run": "sed -i s/^9$/nine/ a; mv b d; rm c; chmod +x a", "start_from": "first", "after": ["first"]},
        "review": {"approve": "Ship it?", "show": ["second"], "after": ["second"]},
    }
    fleet.call("PUT", "/workflows/shipping", json={"steps": steps})
    fleet.post("/workflows/shipping/runs")
    phone.visit("approvals")
    files = phone.page.locator(".approval .file")
    expect(files.locator("summary .grow")).to_have_text(["a now executable", "c deleted", "d was b"])
    expect(files.first.locator("del, ins")).to_have_text(["-9", "+nine"])
    expect(files.first.locator("ins")).to_have_attribute("data-line", "9")
    phone.press("Approve")
    phone.shows("Nothing needs you")


def test_a_question_is_answered_by_a_choice_in_other_words_or_not_at_all(console, fleet):
    questions = [call("ask_user", question=f"Which {each}?", choices=["Red", "Blue"]) for each in ("hat", "car", "pen")]
    turn = opened(console, "Go shopping", *questions, "Bought")
    console.shows("Which hat?", ".question")
    console.press("Blue")
    console.shows("Answered by admin: Blue", ".question")

    console.visit("approvals")
    console.shows("Which car?", ".approval")
    expect(console.page.get_by_role("group", name="Choices").get_by_role("button")).to_have_text(["Red", "Blue"])
    console.field("Your answer").fill("A green one")
    console.field("Your answer").press("Enter")
    console.shows("Which pen?", ".approval")
    console.press("Decline")
    fleet.finish(turn)
    assert [each["data"].get("answer") for each in fleet.events(turn, "approval-decided")] == [
        "Blue",
        "A green one",
        None,
    ]


def test_a_search_finds_a_word_s_start_without_accents_and_chinese_also_from_the_first_release(console, fleet):
    fleet.model.script("Übersetze", "请检查数据库连接")
    fleet.finish(fleet.ask("Übersetze das"))
    until(lambda: fleet.get("/sessions/search", q="gemuse")["items"])
    console.visit("sessions")
    old = "Das alte Gemüse, 旧的会话"
    for words, found in [("gemu", old), ("ubers", "Übersetze das"), ("会话", old), ("数据库", "请检查数据库连接")]:
        console.field("Search what was said").fill(words)
        expect(console.page.locator("tbody .whole")).to_have_text([found])
