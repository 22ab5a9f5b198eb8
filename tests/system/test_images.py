"""Images, from a person or a tool, through the spill store to the model."""

import json
import shutil
import sys
import threading
from base64 import b64encode
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browser import Console, chromium
from support.command_line import ForkedCommandLine
from support.fleet import TOKEN
from support.images import png
from support.model import Failure, Reply, call
from support.service import on_both_ledgers, with_one_worker
from support.waiting import until

from seams import Client
from seams.ledger import Ledger, artifacts

SERVER = [
    str(Path(__file__).parents[1] / "support" / "mcp_script.py"),
    json.dumps([{"name": f"t{n}"} for n in range(130)]),
]
ROWS = f"""
- {{id: s, plugin: mcp, config: {json.dumps({"command": sys.executable, "args": SERVER})}}}
- {{id: default, config: {{tools: [read, sleep, mcp__s__t0]}}}}
- {{id: crowded, plugin: agent, config: {{tools: ["*"]}}}}
"""


@on_both_ledgers
def fleet(request, tmp_path_factory):
    with with_one_worker(request, tmp_path_factory, composition=ROWS) as fleet:
        yield fleet


def encoded(width):
    """Each width stands for another image."""
    return b64encode(png(width)).decode()


def widths(request):
    return [width for width in range(1, 60) if encoded(width) in request.raw]


def answered(fleet, turn):
    """The request that ended the turn."""
    assert (ended := fleet.finish(turn))["state"] == "succeeded", ended
    return fleet.model.requests(fleet.events(turn, "user-message")[0]["data"]["text"])[-1]


def objects(fleet):
    return {path.parent for path in (fleet.folder / "spills").glob("*/*")}


def test_images_of_a_message_of_read_and_of_an_mcp_tool_reach_the_model_and_stay_out_of_the_ledger(fleet, tmp_path):
    seams = ForkedCommandLine(tmp_path, SEAMS_URL=fleet.url, SEAMS_TOKEN=TOKEN)
    (tmp_path / "mine.png").write_bytes(png(1))
    (tmp_path / "theirs.png").write_bytes(png(2))
    shot = json.dumps({"result": {"content": [{"type": "image", "data": encoded(3), "mimeType": "image/png"}]}})
    calls = [call("read", path=str(tmp_path / "theirs.png")), call("mcp__s__t0", reply=shot)]
    fleet.model.script("Look thrice", calls, call("sleep", seconds=0.05), "Seen.")
    turn = fleet.show({"id": seams("ask", "-d", "--image", str(tmp_path / "mine.png"), "Look thrice").stdout.strip()})
    assert widths(answered(fleet, turn)) == [1, 2, 3]

    events = fleet.events(turn)
    images = [image for event in events for image in event["data"].get("images", ())]
    stored = [fleet.http.get(f"/spills/{image['locator'].removeprefix('spill://')}").content for image in images]
    assert stored == [png(1), png(2), png(3)] and images[0]["name"] == "mine.png"
    assert {png(1), png(2), png(3)} <= {file.read_bytes() for folder in objects(fleet) for file in folder.iterdir()}
    assert not [width for width in (1, 2) if encoded(width) in json.dumps([events, fleet.show(turn)])]
    assert f"[Image: mine.png, {images[0]['locator']}]" in seams("session", "show", turn["session_id"]).stdout
    assert "is not a PNG" in seams("ask", "--image", __file__, "Look", code=125).stderr
    assert "No such file" in seams("ask", "--image", "absent.png", "Look", code=125).stderr


def test_an_image_steers_is_retried_and_lasts_as_long_as_a_session_that_shows_it(fleet):
    fleet.model.script("Look later", Reply("Waiting.", hang=(go_on := threading.Event())), "Seen.")
    with Client(fleet.url, token=TOKEN) as client:
        turn = fleet.show({"id": client.ask("Look later", images=[png(4)]).id})
        until(lambda: fleet.model.requests("Look later"))
        [first] = fleet.events(turn, "user-message")[0]["data"]["images"]
        assert fleet.say(turn, "And", mode="steer", images=[f"data:image/png;base64,{encoded(5)}"])["id"] == turn["id"]
    go_on.set()
    assert widths(answered(fleet, turn)) == [4, 5]
    assert answered(fleet, fleet.post(f"/runs/{turn['id']}/retry")).raw.count(encoded(4)) == 2
    assert answered(fleet, fleet.say(turn, "Again", images=[first["locator"]])).raw.count(encoded(4)) == 3

    fork, spill = fleet.post(f"/sessions/{turn['session_id']}/fork"), f"/spills/{first['locator'][8:]}"
    fleet.call("DELETE", f"/sessions/{turn['session_id']}")
    assert widths(answered(fleet, fleet.say({"session_id": fork["id"]}, "Still?"))) == [4, 5]
    assert fleet.http.get(spill).content == png(4)
    fleet.call("DELETE", f"/sessions/{fork['id']}")
    assert fleet.http.get(spill).status_code == 410


def test_the_images_of_a_request_that_makes_nothing_new_are_left_to_the_garbage(fleet):
    fleet.model.script("Look once", "Seen.")
    keyed = {"json": {"text": "Look once", "images": [encoded(1)]}, "headers": {"Idempotency-Key": "look"}}
    turn, before = fleet.finish(fleet.call("POST", "/turns", **keyed)), objects(fleet)
    assert fleet.call("POST", "/turns", **keyed)["id"] == turn["id"]
    assert fleet.http.post("/sessions/ses_none/messages", json=keyed["json"]).status_code == 404
    with closing(Ledger(fleet.environ["SEAMS_LEDGER_URL"])) as ledger:
        garbage = set(ledger.read(artifacts.some_garbage, 100))
    assert {folder.name for folder in objects(fleet) - before} <= garbage
    assert widths(answered(fleet, fleet.say(turn, "Again"))) == [1]


def test_a_message_with_a_bad_image_is_refused_whole(fleet):
    before, large = objects(fleet), b64encode(png(padding=bytes(2**21 + 2**20 - 2**18))).decode()
    refusals = {
        "not in base64": ["shot.png"],
        "image 2 is not a PNG": [encoded(1), b64encode(b"<svg/>").decode()],
        "either data or a locator": [{"name": "a"}],
        "at most 20": [encoded(1)] * 21,
        "5 MiB in all": [large] * 2,
        "no spill": [f"spill://{'a' * 32}"],
    }
    for words, images in refusals.items():
        response = fleet.http.post("/turns", json={"text": "Look", "images": images})
        assert response.is_client_error and words in response.text
    assert objects(fleet) == before
    later = {"in": "1h", "turn": {"text": "Look", "images": [encoded(1)]}}
    assert "have the agent read them" in fleet.http.post("/schedules", json=later).text
    steps = {"look": {"ask": "Look", "images": [encoded(1)]}}
    assert "images" in fleet.http.put("/workflows/look", json={"steps": steps}).json()["detail"]


def test_a_session_goes_on_without_an_image_that_is_gone_or_one_too_many(fleet):
    fleet.model.script("Look at many", "Seen.")
    turn = fleet.ask("Look at many", images=[{"data": encoded(width), "name": f"w{width}"} for width in (6, 7)])
    assert widths(answered(fleet, turn)) == [6, 7]
    shutil.rmtree(fleet.folder / "spills" / fleet.events(turn, "user-message")[0]["data"]["images"][0]["locator"][8:])
    request = answered(fleet, fleet.say(turn, "Again"))
    assert widths(request) == [7] and "it is no longer in the spill store" in request.first
    request = answered(fleet, fleet.say(turn, "More", images=[encoded(width) for width in range(20, 40)]))
    assert widths(request) == list(range(20, 40)) and request.first.count("a request has room") == 2


def test_a_session_goes_on_without_an_image_that_the_provider_refuses(fleet):
    refusal = Failure(400, "Could not process image")
    fleet.model.respond("Look warily", lambda request: refusal if 9 in widths(request) else "Seen.")
    turn = fleet.ask("Look warily", images=[encoded(9)])
    assert "was left out" in answered(fleet, turn).first
    assert widths(answered(fleet, fleet.say(turn, "Another", images=[encoded(10)]))) == [10]


def test_a_tool_goes_on_without_the_images_past_its_limit(fleet):
    content = [{"type": "image", "data": encoded(width), "mimeType": "image/png"} for width in range(20, 42)]
    fleet.model.script("Look at all", call("mcp__s__t0", reply=json.dumps({"result": {"content": content}})), "Seen.")
    request = answered(fleet, fleet.ask("Look at all"))
    assert "Only the first 20 of 22" in request.tool_results[0]
    assert all(f"base64,{encoded(width)}" in request.raw for width in range(20, 40))


def test_a_store_that_fails_refuses_a_new_image_and_holds_up_no_session(fleet, tmp_path):
    (tmp_path / "a.png").write_bytes(png(14))
    fleet.model.script("Look in vain", "Seen.", call("read", path=str(tmp_path / "a.png")), "Not seen.")
    answered(fleet, turn := fleet.ask("Look in vain", images=[encoded(13)]))
    (store := fleet.folder / "spills").rename(tmp_path / "away")
    store.touch()
    try:
        assert fleet.http.post("/turns", json={"text": "Look", "images": [encoded(1)]}).status_code == 503
        request = answered(fleet, fleet.say(turn, "Again"))
    finally:
        store.unlink()
        (tmp_path / "away").rename(store)
    assert widths(request) == [] and "the spill store failed" in request.tool_results[0]
    assert widths(answered(fleet, fleet.say(turn, "And now?"))) == [13]


def test_a_refusal_of_too_many_tools_names_the_setting(fleet):
    fleet.model.script("Use them all", Failure(400, "Invalid 'tools': array too long."))
    ended = fleet.finish(fleet.ask("Use them all", agent="crowded"))
    assert ended["reason"] == "model" and "array too long" in ended["error"] and "`tools`" in ended["error"]


@pytest.mark.parametrize("fleet", ["sqlite"], indirect=True)
def test_the_console_shows_them(fleet, tmp_path):
    (tmp_path / "a.png").write_bytes(png(12))
    fleet.model.script("Look here", call("read", path=str(tmp_path / "a.png")), "Seen.")
    turn = fleet.finish(fleet.ask("Look here", images=[encoded(11)]))
    with chromium() as browser, Console(browser, fleet) as console:
        console.follow_link()
        console.visit(f"sessions/{turn['session_id']}")
        for place, width in ((".said", 11), (".call", 12)):
            expect(console.page.locator(f"{place} img")).to_have_js_property("naturalWidth", width)
