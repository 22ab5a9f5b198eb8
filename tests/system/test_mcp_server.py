"""Seams as an MCP server, used through the official client."""

import sys
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from support.fleet import TOKEN
from support.service import with_one_worker

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def fleet(request, tmp_path_factory):
    with with_one_worker(request, tmp_path_factory) as fleet:
        fleet.model.script("Greet", "Hello.", "Hello again.")
        yield fleet


@asynccontextmanager
async def over_http(fleet, token=TOKEN, **options):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(f"{fleet.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


def over_stdio(fleet):
    environ = {"SEAMS_URL": fleet.url, "SEAMS_TOKEN": TOKEN, "SEAMS_HOME": str(fleet.folder / "caller")}
    return Client(StdioServerParameters(command=sys.executable, args=["-m", "seams.cli", "mcp"], env=environ))


async def use(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content or result.content[0].text


async def refusal(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


@pytest.mark.parametrize("connect", [over_http, over_stdio])
async def test_a_harness_hands_over_a_long_job_and_reads_its_preview_and_its_spill(fleet, connect, tmp_path):
    gate = tmp_path / "gate"
    job = {"command": f"until [ -e {gate} ]; do sleep .05; done; seq 200000", "key": str(gate), "wait": 0}
    async with connect(fleet) as client:
        run = await use(client, "run_job", **job)
        assert run["state"] in ("queued", "running")
        assert (await use(client, "run_job", **job))["id"] == run["id"]
        gate.touch()
        run = await use(client, "get_run", run_id=run["id"], wait=50)
        assert (run["state"], run["exit_code"]) == ("succeeded", 0)
        assert run["stdout"]["preview"].endswith("\n200000\n") and len(run["stdout"]["preview"]) <= 16384

        locator = run["stdout"]["locator"]
        assert await use(client, "read_spill", locator=locator, lines="100000:100001") == "100000\n100001\n"
        assert "123456" in await use(client, "read_spill", locator=locator, grep="^123456$")
        assert "[Cut after 16,384 bytes" in await use(client, "read_spill", locator=locator)
        assert run["id"] in await use(client, "list_runs", state="succeeded")


async def test_schedules_agents_workflows_and_cancelling_work_for_a_client_of_the_older_handshake(fleet):
    fleet.call("PUT", "/workflows/greet", json={"inputs": {"who": "all"}, "steps": {"say": {"run": "echo $INPUT_WHO"}}})
    async with over_http(fleet, mode="legacy") as client:
        made = await use(client, "create_schedule", name="nightly", cron="0 2 * * *", tz="Asia/Tokyo", run="true")
        assert made["next"][0].endswith("T02:00:00+09:00")
        assert [each["id"] for each in (await use(client, "list_schedules"))["items"]] == [made["id"]]
        await use(client, "delete_schedule", schedule="nightly")
        assert fleet.get("/schedules")["items"] == []

        first = await use(client, "ask_agent", text="Greet", wait=50)
        second = await use(client, "ask_agent", text="Again", session_id=first["session_id"], wait=50)
        assert (first["answer"], second["answer"]) == ("Hello.", "Hello again.")

        flow = await use(client, "start_workflow", name="greet", inputs={"who": "Ada"}, wait=50)
        assert fleet.output(*fleet.get("/runs", parent_id=flow["id"])["items"]) == b"Ada\n"

        stuck = fleet.reach(await use(client, "run_job", command="true", labels={"gpu": "h100"}, wait=0), "waiting")
        assert "worker" in (await use(client, "get_run", run_id=stuck["id"]))["why"]
        assert (await use(client, "cancel_run", run_id=stuck["id"]))["state"] == "cancelled"


async def test_a_token_can_do_no_more_than_over_http_and_a_bad_call_is_an_error_that_a_model_can_read(fleet):
    reader = fleet.post("/tokens", name="reader", scopes=["read"])["token"]
    async with over_http(fleet, reader) as client:
        tools = (await client.list_tools()).tools
        reading = {tool.name for tool in tools if tool.annotations.read_only_hint}
        assert reading == {"get_run", "list_runs", "read_spill", "list_schedules"}
        assert "submit" in await refusal(client, "run_job", command="echo forbidden")
        assert await use(client, "list_runs", q="forbidden") == "No run matches."
        assert "There is no run" in await refusal(client, "get_run", run_id="run_none")
        assert "wait" in await refusal(client, "get_run", run_id="run_none", wait=3600)
        assert "colour" in await refusal(client, "list_runs", colour="red")
        assert "There is no tool 'approve'" in await refusal(client, "approve")
    assert fleet.http.post(f"{fleet.url}/mcp", json={}, headers={"Authorization": "Bearer guess"}).status_code == 401
