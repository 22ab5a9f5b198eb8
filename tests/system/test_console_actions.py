"""The console's buttons and forms: each acts once, says what came of it, and loses nothing that was typed."""

import re

import httpx
import pytest
from playwright.sync_api import expect
from support.browser import Console
from support.service import with_one_worker
from support.waiting import until


@pytest.fixture(scope="module")
def fleet(request, tmp_path_factory, browser):
    with with_one_worker(request, tmp_path_factory) as fleet:
        yield fleet


def named(fleet, name):
    return fleet.get("/runs", name=name)["items"]


def as_holder(fleet, name, scope, path, **body):
    """A POST with a new token."""
    token = fleet.post("/tokens", name=name, scopes=[scope])["token"]
    return fleet.call("POST", path, json=body, headers={"Authorization": f"Bearer {token}"})


def pressed_twice(console, button, path, then):
    """A double click; and after `then`, two single ones, of which the first loses its answer."""
    console.double_click(button)
    then()
    console.lose_the_answer(path)
    console.press(button)
    console.shows("it is still done only once")
    console.press(button)
    expect(console.page.get_by_text("it is still done only once")).to_have_count(0)


def test_start_makes_one_run_of_a_double_click_and_one_of_a_lost_answer(console, fleet):
    fleet.call("PUT", "/workflows/once", json={"inputs": {"n": 1}, "steps": {"only": {"run": "true"}}})

    def again():
        console.shows("Submitted by")
        assert len(named(fleet, "once")) == 1
        console.visit("workflows/once")

    console.visit("workflows/once")
    pressed_twice(console, "Start", "/workflows/once/runs", again)
    console.shows("Submitted by")
    assert len(named(fleet, "once")) == 2


def test_retry_does_too_and_its_second_click_cancels_nothing(console, fleet):
    job = fleet.job("sleep 99", name="twice", labels={"on": "no-worker"})
    fleet.post(f"/runs/{job['id']}/cancel")

    def again():
        console.shows("Retry of")
        assert [run["state"] for run in named(fleet, "twice")] == ["waiting", "cancelled"]
        expect(console.page.get_by_role("dialog")).to_have_count(0)
        console.visit(f"runs/{job['id']}")
        console.shows("Cancelled by")

    console.visit(f"runs/{job['id']}")
    pressed_twice(console, "Retry", "/runs/*/retry", again)
    console.shows("Retry of")
    assert len(named(fleet, "twice")) == 3


def test_run_now_does_too(console, fleet):
    schedule = fleet.post("/schedules", every="1h", overlap="allow", job={"command": "true", "name": "now"})
    console.visit(f"schedules/{schedule['id']}")
    pressed_twice(console, "Run now", "/schedules/*/trigger", lambda: console.shows("Started run_"))
    console.shows("Started run_")
    assert len(named(fleet, "now")) == 2


def test_send_does_too_even_though_it_has_become_steer(console, fleet):
    session = fleet.post("/sessions", agent="absent")
    console.visit(f"sessions/{session['id']}")
    console.lose_the_answer("/sessions/*/messages")
    console.field("Message").fill("Only once")
    console.double_click("Send")
    console.shows("it is still done only once")
    console.press("Steer")
    expect(console.field("Message")).to_have_value("")
    [turn] = fleet.get("/runs", session_id=session["id"])["items"]
    fleet.post(f"/runs/{turn['id']}/cancel")
    assert len(fleet.events(turn, "message-dropped")) == len(fleet.events(turn, "user-message")) == 0
    console.field("Message").fill("Only once")
    console.double_click("Send")
    expect(console.field("Message")).to_have_value("")
    assert len(fleet.get("/runs", session_id=session["id"])["items"]) == 2


def test_the_confirmation_of_a_cancel_holds_through_a_double_click_and_the_end_of_the_run(console, fleet, tmp_path):
    job = fleet.job(f"until [ -e {tmp_path}/go ]; do sleep .05; done", name="ending")
    console.visit(f"runs/{job['id']}")
    console.shows("running", ".heading")
    cancel = console.page.get_by_role("button", name="Cancel", exact=True)
    place = cancel.bounding_box()
    console.double_click("Cancel")
    console.shows("This ends “ending”", "dialog")
    assert fleet.show(job)["cancelled_by"] is None

    (tmp_path / "go").touch()
    console.shows("succeeded", ".heading")
    console.press("Really cancel?")
    console.shows("It had already ended: succeeded.")
    expect(cancel).to_be_disabled()
    assert cancel.bounding_box() == place and len(named(fleet, "ending")) == 1


@pytest.mark.parametrize("answer", ["Deny", "Approve"])
def test_an_answer_that_comes_second_says_who_was_first_after_its_card_has_gone(console, fleet, answer):
    run = fleet.post("/workflows", steps={"gate": {"approve": "Go on?"}})

    def overtake(route):
        if route.request.method == "POST":
            as_holder(fleet, f"ada-{answer}", "approve", f"/approvals/{run['id']}", decision="allow")
        route.fallback()

    console.allow("409")
    console.page.route("**/api/v1/approvals/*", overtake)
    console.visit("approvals")
    console.press(answer)
    console.shows("Nothing needs you")
    console.shows(f"It was already allowed, by ada-{answer}. Your answer changed nothing.")


def test_a_page_that_loads_during_an_outage_says_so_and_goes_on_to_a_place_that_is_set_at_once(browser, fleet):
    def refuse(route):
        route.fulfill(status=503, json={"detail": "The ledger is unavailable."})

    with Console(browser, fleet) as console:
        console.allow("503")
        for load in (lambda: console.page.goto(fleet.url + fleet.post("/sign-in-links")["path"]), console.page.reload):
            console.page.route("**/api/v1/**", refuse)
            load()
            console.shows(re.compile("The ledger is unavailable.*tries again"))
            expect(console.field("Token")).to_have_count(0)
            console.page.unroute("**/api/v1/**")
            console.shows("Overview", "h1")

        # In the moment after the frame is first drawn, before anything that waits for the next paint.
        console.page.add_init_script("""
            new MutationObserver((_, observer) => {
              if (!document.querySelector("nav")) return;
              observer.disconnect();
              location.hash = "#/workers";
            }).observe(document, { childList: true, subtree: true });
            requestAnimationFrame = () => 0;
            setTimeout = ((wait) => (act, time) => wait(act, time + 500))(setTimeout);
        """)
        console.page.reload()
        console.shows("Workers", "h1")


def test_a_tab_follows_the_sign_in_and_the_sign_out_of_another(browser, fleet):
    job = fleet.job("true", labels={"on": "no-worker"})
    with Console(browser, fleet) as first:
        first.allow("401")
        first.follow_link()
        first.visit(f"runs/{job['id']}")
        cancel = first.page.get_by_role("button", name="Cancel")
        expect(cancel).to_be_visible()
        second = first.context.new_page()
        second.goto(fleet.url + as_holder(fleet, "onlooker", "read", "/sign-in-links")["path"])
        first.shows("onlooker", "aside")
        first.shows("Submitted by")
        expect(cancel).to_have_count(0)
        expect(first.page.get_by_role("link", name="Tokens")).to_have_count(0)
        second.get_by_role("button", name="Sign out").click()
        first.shows("Sign in to Seams")


def test_a_jobs_form_names_each_wrong_field_and_keeps_what_was_typed(console, fleet):
    console.allow("422")
    console.visit("runs")
    console.press("New job", "link")
    console.fill({"Retries": "twice", "Variables": "WHO"})
    console.press("Start")
    for label, text in {"Command": "Fill this in", "Retries": "a number", "Variables": "NAME=value"}.items():
        console.blames(label, text)

    console.fill({"Command": 'echo "hello $WHO"', "Retries": "", "Variables": "WHO=a=b", "Name": "made"})
    console.fill({"Timeout": "soon", "Memory": "8", "Limits": "absent"})
    console.page.get_by_text("More options").click()
    console.press("Start")
    console.blames("Timeout", "is not a duration")
    console.blames("Memory", "A bare number counts bytes")
    expect(console.field("Memory")).to_be_visible()
    console.fill({"Timeout": "5m", "Memory": "64M"})
    console.press("Start")
    console.blames("Limits", "There is no limit 'absent'")

    console.visit("workers")
    console.shows("Workers", "h1")
    console.visit("job-form")
    expect(console.field("Timeout")).to_have_value("5m")
    console.fill({"Limits": ""})
    console.press("Start")
    console.shows("hello a=b", ".terminal")
    assert len(named(fleet, "made")) == 1
    console.visit("job-form")
    expect(console.field("Command")).to_have_value("")


def test_a_job_is_edited_and_run_again_with_all_that_was_not_touched(console, fleet):
    env = {"KEPT": "hush", "DROPPED": "x", "CHANGED": "old"}
    job = fleet.finish(fleet.job(["sh", "-c", "exit 3"], env=env, timeout="90m", tags=["a,b"], retry_on=["lost"]))
    console.visit(f"runs/{job['id']}")
    console.press("Edit and run again", "link")
    expect(console.field("Command")).to_have_value("sh -c 'exit 3'")
    expect(console.field("Timeout")).to_have_value("90m")
    expect(console.field("Variables")).to_have_value("CHANGED\nDROPPED\nKEPT")
    console.fill({"Command": "echo $KEPT $DROPPED $CHANGED", "Timeout": "", "Variables": "CHANGED=new\nKEPT"})
    console.press("Start")
    console.shows(re.compile("^hush new\n$"), ".terminal")
    [run] = fleet.get("/runs", tag="a,b", limit=1)["items"]
    assert run["retry_of"] == job["id"]
    assert fleet.get(f"/runs/{run['id']}/options")["options"].keys() == {"command", "tags", "retry_on"}


def test_a_schedule_is_previewed_as_it_is_typed_made_and_edited(console, fleet):
    console.allow("422")
    console.visit("schedules")
    console.press("New schedule", "link")
    expect(console.field("Time zone")).to_have_value("Europe/Berlin")
    console.fill({"Cron line": "30 2 * * mon", "Time zone": "Asia/Tokyo"})
    times = console.page.locator(".coming li")
    expect(times).to_have_text([re.compile(r"^Mon, .* 2:30:00")] * 5)
    console.fill({"Cron line": "30 25 * * *", "Name": "nightly", "Command": "echo $X", "Variables": "X=hush"})
    console.shows("No times yet")
    console.press("Create")
    console.blames("Cron line", "30 25")
    console.fill({"Cron line": "30 2 * * *", "Timeout": "never"})
    console.press("Create")
    console.blames("Timeout", "is not a duration")
    console.fill({"Timeout": "1m"})
    console.press("Create")
    console.shows("30 2 * * * Asia/Tokyo")

    console.press("Edit", "link")
    console.fill({"When": "Once", "At": "2090-01-31T09:00", "Command": "echo again $X"})
    expect(times).to_have_text([re.compile(r"Jan 31, 2090, 9:00:00")])
    console.press("Save")
    console.shows("echo again $X", ".prompt")
    schedule = fleet.get("/schedules/nightly")
    assert (schedule["next"], schedule["job"]["timeout"]) == (["2090-01-31T09:00:00+09:00"], 60)
    assert fleet.finish(fleet.post("/schedules/nightly/trigger"))["stdout"]["preview"] == "again hush\n"

    fleet.call("PUT", "/workflows/greet", json={"inputs": {"who": None, "by": {}}, "steps": {"only": {"run": "true"}}})
    console.press("Edit", "link")
    expect(console.field("At")).to_have_value("2090-01-31T09:00")
    console.fill({"What it runs": "A kept workflow", "Workflow": "greet", "who": "1.10", "Time zone": "UTC"})
    console.press("Save")
    console.shows("workflow greet")
    schedule = fleet.get("/schedules/nightly")
    assert (schedule["next"], schedule["job"]) == (["2090-01-31T09:00:00Z"], None)
    assert schedule["workflow"] == {"name": "greet", "inputs": {"who": "1.10"}}

    fleet.call(
        "PATCH", "/schedules/nightly", json={"workflow": {"name": "greet", "inputs": {"who": 7, "by": {"a": 1}}}}
    )
    console.press("Edit", "link")
    console.fill({"by": '{"b": null}'})
    console.press("Save")
    console.shows("What it runs", "h2")
    assert fleet.get("/schedules/nightly")["workflow"]["inputs"] == {"who": 7, "by": {"b": None}}


def test_a_limit_is_made_changed_and_deleted(console, fleet):
    console.allow("422")
    fleet.call("PUT", "/limits/taken", json={"concurrency": 1})
    console.visit("limit-form")
    console.fill({"Name": "taken", "Concurrency": "2", "Rate": "often"})
    console.press("Create")
    console.blames("Name", "exists")
    console.fill({"Name": "repo/a:*"})
    console.press("Create")
    console.blames("Rate", "is not a rate")
    console.fill({"Rate": "10/m"})
    console.press("Create")
    console.shows(re.compile(r"repo/a:\*0 / 2.*10/m"), "tr")
    console.press("repo/a:*", "link")
    console.fill({"Rate": "", "Spend": "12.5"})
    console.press("Save")
    console.shows(re.compile(r"0 / 2[^m]*\$0.00 / \$12.50"), "tr")
    console.press("repo/a:*", "link")
    console.press("Delete")
    console.press("Really delete?")
    expect(console.page.locator("tbody tr")).to_have_text([re.compile("^taken0 / 1")])


def test_a_token_is_shown_once_works_and_is_revoked(console, fleet):
    console.allow("422")
    console.visit("tokens")
    console.press("New token", "link")
    console.fill({"Name": "grace", "Scopes": "read, write", "Expires in": "2d"})
    console.press("Create")
    console.blames("Scopes", "item 2: a scope is read")
    console.fill({"Scopes": "read, approve"})
    console.press("Create")
    token = console.field("The new token").text_content()

    def identity():
        return httpx.get(
            f"{fleet.url}/api/v1/identity", headers={"Authorization": f"Bearer {token}"}, trust_env=False, verify=False
        )

    assert identity().json() == {"name": "grace", "scopes": ["approve", "read"]}
    console.press("Done", "link")
    row = console.page.locator("tr", has_text="grace")
    expect(row).to_contain_text(re.compile("in [12]d"))
    assert token not in console.page.content()
    row.get_by_role("button", name="Revoke").click()
    console.press("Really revoke?")
    expect(row).to_have_count(0)
    until(lambda: identity().status_code == 401)
