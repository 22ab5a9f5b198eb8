"""Workflows that are started by signed deliveries, with no token."""

import hmac
import json
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import httpx
import pytest
from standardwebhooks import Webhook
from support.service import service

WHSEC = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
PUSH = json.dumps({"type": "push", "ref": "main", "by": "Zoë"}, ensure_ascii=False).encode()


@pytest.fixture(scope="module")
def fleet(request, tmp_path_factory):
    secrets = {"SEAMS_SECRET_PLAIN": "It's a Secret to Everybody", "SEAMS_SECRET_WHSEC": WHSEC}
    with service(request, tmp_path_factory.mktemp("triggers"), **secrets) as fleet:
        yield fleet


def keep(fleet, name, **trigger):
    steps = {"it": {"approve": "{{ inputs.by }} on {{ inputs.ref }}"}}
    return fleet.call("PUT", f"/workflows/{name}", json={"steps": steps} | ({"trigger": trigger} if trigger else {}))


def deliver(fleet, name, body, headers):
    return httpx.post(
        f"{fleet.url}/api/v1/triggers/{name}", content=body, headers=headers, trust_env=False, verify=False
    )


def github(id, body, event="push", secret="It's a Secret to Everybody"):
    signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
    return {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Event": event, "X-GitHub-Delivery": id}


def gitlab(id, body, secret="It's a Secret to Everybody"):
    return {"X-Gitlab-Token": secret, "X-Gitlab-Event": "push", "Idempotency-Key": id}


def standard(id, body, secret=WHSEC, age=timedelta()):
    now = datetime.now(UTC) - age
    signature = Webhook(secret).sign(id, now, body.decode())
    return {
        "webhook-id": id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": f"v1,b2xk {signature}",
    }


@pytest.mark.parametrize(("sign", "secret"), [(github, "PLAIN"), (gitlab, "PLAIN"), (standard, "WHSEC")])
def test_a_signed_delivery_starts_one_run_and_no_other_does(fleet, sign, secret):
    name, other = sign.__name__, PUSH.replace(b"main", b"fork")
    assert (
        keep(fleet, name, verify=name, secret=secret, when="event == 'push' && inputs.ref == 'main'")["warnings"] == []
    )
    first, again, second = (deliver(fleet, name, PUSH, sign(id, PUSH)) for id in ("a", "a", "b"))
    assert (first.status_code, first.json()["submitted_by"]) == (201, f"trigger:{name}")
    assert first.json()["id"] == again.json()["id"] != second.json()["id"]
    assert fleet.get("/approvals", run_id=first.json()["id"])["items"][0]["prompt"] == "Zoë on main"
    filtered = deliver(fleet, name, other, sign("c", other))
    assert (filtered.status_code, list(filtered.json())) == (200, ["ignored"])
    forged = [{}, sign("d", PUSH, secret="whsec_" + "A" * 32), dict.fromkeys(sign("d", PUSH), b"\xff")]
    for headers in forged + ([] if sign is gitlab else [sign("d", other)]):
        assert deliver(fleet, name, PUSH, headers).status_code == 401
    assert len(fleet.get("/runs", name=name)["items"]) == 2


def test_githubs_own_example_a_ping_and_a_form(fleet):
    keep(fleet, "forms", verify="github", secret="PLAIN")
    example = {"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
    assert "not usable JSON" in deliver(fleet, "forms", b"Hello, World!", example).json()["detail"]
    assert deliver(fleet, "forms", b"{}", github("p", b"{}", "ping")).status_code == 200
    form = urlencode({"payload": PUSH}).encode()
    assert deliver(fleet, "forms", form, github("f", form)).status_code == 201


def test_an_old_signature_a_missing_secret_and_a_missing_trigger_are_refused_alike(fleet):
    keep(fleet, "stale", verify="standard", secret="WHSEC"), keep(fleet, "plain")
    assert "holds no ABSENT" in keep(fleet, "keyless", verify="gitlab", secret="ABSENT")["warnings"][0]
    answers = [
        deliver(fleet, "stale", PUSH, standard("a", PUSH, age=timedelta(minutes=6))),
        *(deliver(fleet, name, PUSH, gitlab("a", PUSH, "")) for name in ("keyless", "plain", "unknown")),
    ]
    assert {(each.status_code, each.text) for each in answers} == {(401, answers[0].text)}


def test_a_mistake_in_a_triggers_condition_is_refused_when_it_is_kept(fleet):
    body = {"steps": {"it": {"run": "true"}}, "trigger": {"verify": "github", "secret": "PLAIN", "when": "evnt == 'a'"}}
    assert "trigger.when: it sees event, inputs" in fleet.http.put("/workflows/bad", json=body).json()["detail"]
