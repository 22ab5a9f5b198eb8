"""Webhooks, from a run's end to a receiver."""

import threading

import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from support.model import call
from support.receiver import Receiver
from support.scenarios import LEAN
from support.service import with_one_worker
from support.waiting import until

from seams.errors import InvalidInput


@pytest.fixture(scope="module", params=["postgres"])
def fleet(request, tmp_path_factory):
    rows = LEAN + "- {id: careful, plugin: agent, config: {approve: [bash]}}"
    with with_one_worker(request, tmp_path_factory, composition=rows, SEAMS_WEBHOOK_HOSTS="127.0.0.1") as fleet:
        yield fleet


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def settled(client, run):
    return until(lambda: [each for each in client.deliveries(run.id).items if each.state != "pending"])


def test_an_ending_is_signed_and_sent_again_under_one_id_until_it_is_taken(client, receiver):
    receiver.answers = {"/moved-s3cr": [307], "/gone": [410]}
    run, gone = [client.run("echo hi", webhook={"url": receiver.url + path}) for path in receiver.answers]
    first, second = receiver.expect("/moved-s3cr", 2)
    verifier = Webhook(client.webhook_secret())
    message = verifier.verify(second.raw, second.headers)
    assert (message["type"], message["data"]["run"]["stdout"]["preview"]) == ("run.succeeded", "hi\n")
    with pytest.raises(WebhookVerificationError):
        verifier.verify(second.raw.replace(b"hi", b"ho"), second.headers)
    [delivery] = settled(client, run)
    assert (delivery.state, delivery.tries) == ("delivered", 2) and not receiver.at("/redirected")
    assert delivery.id == first.headers["webhook-id"] == second.headers["webhook-id"]
    assert "s3cr" not in delivery.model_dump_json() + run.refresh().model_dump_json()
    assert [(each.state, each.tries) for each in settled(client, gone)] == [("failed", 1)]


def test_approvals_and_chosen_endings_are_told_and_slack_gets_no_markup(client, fleet, receiver):
    fleet.model.script("<careful>", call("bash", command="rm -r build"), "Done.")
    steps = {"gate": {"approve": "Ship <!channel> & all?"}, "turn": {"ask": "<careful>", "agent": "careful"}}
    run = client.workflow({"steps": steps, "webhook": {"url": f"{receiver.url}/slack", "format": "slack"}})
    asked = "".join(post.body["text"] for post in receiver.expect("/slack", 2))
    assert "Ship &lt;!channel&gt; &amp; all?" in asked and "rm -r build" in asked
    assert all(f"seams approve {each.id}" in asked for each in client.approvals(run_id=run.id).items)
    run.cancel()
    assert "cancelled" in receiver.expect("/slack", 3)[2].body["text"]
    quiet = client.run("true", webhook={"url": receiver.url, "on": ["failed"]}).wait(60)
    assert not client.deliveries(quiet.id).items


def test_a_receiver_that_hangs_holds_up_no_other(client, receiver):
    with Receiver() as stuck:
        stuck.answers["/"] = [release := threading.Event()] * 70
        step = {"run": "true", "for_each": list(range(70)), "labels": {"no": "worker"}, "webhook": {"url": stuck.url}}
        client.workflow({"steps": {"each": step}}).cancel()
        stuck.expect("/", 4)
        client.run("true", webhook={"url": f"{receiver.url}/live"})
        receiver.expect("/live")
        assert len(stuck.posts) == 4
        release.set()
        assert len({post.headers["webhook-id"] for post in stuck.expect("/", 70)}) == 70


def test_a_host_that_is_not_listed_is_refused_wherever_a_webhook_can_be_named(client, receiver):
    hook = {"webhook": {"url": receiver.url.replace("127.0.0.1", "localhost")}}
    flow = {"name": "hooked", "steps": {"a": {"run": "true"} | hook}}
    schedule, session = client.schedule(in_="1d", run="true"), client.create_session()
    for attempt in (
        lambda: client.run("true", **hook),
        lambda: client.ask("Hello", **hook),
        lambda: client.ask("Hello", session_id=session.id, **hook),
        lambda: client.workflow(flow),
        lambda: client.apply_workflow(flow),
        lambda: client.schedule(in_="1d", workflow=flow),
        lambda: client.edit_schedule(schedule.id, run="true", **hook),
    ):
        with pytest.raises(InvalidInput, match="may not go to localhost"):
            attempt()


def test_an_agent_can_neither_set_one_nor_pass_its_own_on(client, fleet, receiver):
    own = call("bash", command="true", background=True, webhook={"url": f"{receiver.url}/agents"})
    fleet.model.script("<hooks>", [own, call("bash", command="true", background=True)], "Done.")
    turn = client.ask("<hooks>", webhook={"url": f"{receiver.url}/owners"}).wait(60)
    [job] = client.runs(parent_id=turn.id).items
    assert "webhook" in fleet.model.requests("<hooks>")[1].tool_results[0]
    assert not client.deliveries(client.wait(job.id).id).items
    assert [post.body["data"]["run"]["id"] for post in receiver.expect("/owners")] == [turn.id]


def test_what_is_owed_outlasts_the_scheduler_whose_own_setting_decides(client, fleet, receiver):
    fleet.roles[0].stop()
    run = client.run("true", webhook={"url": receiver.url}).wait(60)
    assert [each.state for each in client.deliveries(run.id).items] == ["pending"]
    strict = fleet.scheduler("strict", SEAMS_WEBHOOK_HOSTS="none")
    assert "turned webhooks off" in settled(client, run)[0].error and not receiver.posts
    strict.stop()
    fleet.roles[0].start()
