"""Tokens and sign-ins, against an API with no worker."""

import re
import socket

import httpx
import pytest
from support.fleet import TOKEN
from support.service import on_both_ledgers, service
from support.waiting import until

from seams import Client, errors

SCOPES = ("read", "approve", "submit", "start:nightly", "admin")


@on_both_ledgers
def fleet(request, tmp_path_factory):
    with service(request, tmp_path_factory.mktemp("fleet"), SEAMS_WEBHOOK_HOSTS="none") as fleet:
        yield fleet


@pytest.fixture
def http(fleet):
    with httpx.Client(base_url=f"{fleet.url}/api/v1", trust_env=False) as client:
        yield client


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def token(fleet, name, *scopes, **fields):
    return fleet.post("/tokens", name=name, scopes=scopes, **fields)["token"]


def may(scope, method, path):
    """The rules of docs/tokens.md, stated apart from the API's own table."""
    path = path.removeprefix("/api/v1")
    if scope == "admin" or path.startswith(("/sign-in", "/identity", "/console")):
        return True
    if path.startswith("/approvals"):
        return scope == "approve" or (method == "GET" and scope in ("read", "submit"))
    if (method, path) == ("POST", "/workflows/{name}/runs"):
        return scope in ("submit", "start:nightly")
    if path.startswith(("/tokens", "/backup", "/webhooks/secret")):
        return False
    if method == "GET" or path == "/schedules/preview":
        return scope in ("read", "submit")
    for_admins = path.startswith(("/limits", "/sets", "/workers", "/workspaces", "/sessions/rebuild"))
    return scope == "submit" and not for_admins and (method, path) != ("DELETE", "/sessions/{id}")


@pytest.mark.parametrize("fleet", ["sqlite"], indirect=True)
def test_every_route_but_health_is_closed_to_all_but_its_scopes(fleet, http):
    paths = fleet.get(f"{fleet.url}/openapi.json")["paths"]
    held = {scope: bearer(token(fleet, f"walk-{scope[:5]}", scope)) for scope in SCOPES}
    routes = [(method.upper(), path) for path in paths.keys() - {"/healthz", "/readyz"} for method in paths[path]]
    assert len(routes) > 40
    wrong = []
    for method, path in routes:
        url = fleet.url + re.sub(r"\{\w+\}", "nightly", path)
        for stranger in ({}, bearer("seams_guess")):
            assert http.request(method, url, headers=stranger).status_code == 401, (method, path)
        for scope, headers in held.items():
            status = http.request(method, url, headers=headers).status_code
            if "/triggers/" in path:  # no token opens one
                assert status == 401
            elif status in (401, 500) or (status != 403) != may(scope, method, path):
                wrong.append((scope, method, path, status))
    assert wrong == []


def test_a_token_acts_under_its_name_until_it_is_revoked(fleet):
    with Client(fleet.url, "test-token") as admin:
        made = admin.create_token("ci", ["submit"])
        with Client(fleet.url, made.token) as ci:
            run = ci.run("true").cancel()
            assert (run.submitted_by, run.cancelled_by) == ("ci", "ci")
            with pytest.raises(errors.Forbidden, match="needs the scope admin"):
                ci.create_token("stronger", ["admin"])
            with pytest.raises(errors.Conflict, match="There is a token named 'ci'"):
                admin.create_token("ci", ["read"])
            assert made.token not in fleet.http.get("/tokens").text
            assert not [file for file in fleet.folder.glob("ledger.db*") if made.token.encode() in file.read_bytes()]
            admin.revoke_token("ci")
            with pytest.raises(errors.Unauthorized):
                ci.runs()


def test_a_token_expires(fleet, http):
    brief = bearer(token(fleet, "brief", "read", expires_in=0.2))
    until(lambda: http.get("/runs", headers=brief).status_code == 401)
    assert http.get("/runs", headers=bearer(token(fleet, "long", "read", expires_in="1h"))).is_success


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "Admin", "scopes": ["read"]}, "service's own token"),
        ({"name": "x", "scopes": ["write"]}, "a scope is read, approve"),
        ({"name": "x", "scopes": []}, "scopes"),
    ],
)
def test_a_bad_token_is_refused(fleet, fields, message):
    refused = fleet.http.post("/tokens", json=fields)
    assert refused.status_code == 422 and message in refused.json()["detail"]


def test_a_repeated_request_makes_one_token_and_shows_it_once(fleet):
    request = {"json": {"name": "twice", "scopes": ["read"]}, "headers": {"Idempotency-Key": "twice"}}
    first, second = (fleet.call("POST", "/tokens", **request) for _ in range(2))
    assert first["token"] and second == first | {"token": None}


def test_a_link_signs_in_once_and_neither_half_of_a_sign_in_is_enough(fleet, http):
    link = http.post("/sign-in-links", headers=bearer(token(fleet, "ada", "read"))).json()["path"]
    code = bearer(link.removeprefix("/#"))
    assert http.get("/runs", headers=code).status_code == 401
    signed_in = http.post("/sign-in", headers=code)
    assert {"HttpOnly", "SameSite=strict"} <= set(signed_in.headers["set-cookie"].split("; "))
    assert "has been used" in http.post("/sign-in", headers=code).json()["detail"]

    proof = {"Seams-Proof": signed_in.json()["proof"]}
    assert http.get("/identity", headers=proof).json() == {"name": "ada", "scopes": ["read"]}
    assert http.get("/identity").status_code == 401
    assert httpx.get(f"{fleet.url}/api/v1/identity", headers=proof, trust_env=False).status_code == 401
    assert http.post("/jobs", headers=proof, json={"command": "true"}).status_code == 403
    assert http.post("/sign-in-links", headers=proof).status_code == 403

    fleet.call("DELETE", "/tokens/ada")
    assert http.get("/identity", headers=proof).status_code == 401


def test_a_request_whose_sender_hangs_up_before_its_body_does_nothing(fleet, http):
    headers = bearer(TOKEN) | {"Idempotency-Key": "broken off"}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection(("127.0.0.1", http.base_url.port)) as sender:
        sender.sendall(f"POST /api/v1/sessions HTTP/1.1\r\nHost: here\r\n{lines}Content-Length: 20\r\n\r\n".encode())
        sender.shutdown(socket.SHUT_WR)
        assert sender.recv(1) == b""
    fleet.post("/sessions")  # a write that follows whatever became of the other
    assert http.post("/sessions", headers=headers, json={"agent": "careful"}).json().get("agent") == "careful"
