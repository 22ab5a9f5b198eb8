import gzip
import json
import re
import socket
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
from support.composed import composed
from support.servers import Server, free_port
from support.waiting import until_async

from seams.mcp.tool import tool_names
from seams.tools.conformance import PlainTurn
from seams.tools.definition import ToolCall, ToolError, Tools

pytestmark = pytest.mark.anyio

OWN = str(Path(__file__).parents[1] / "support" / "mcp_server.py")


class HttpServer(Server):
    def __init__(self):
        super().__init__()
        self.port = free_port()

    def command(self):
        return [sys.executable, OWN, str(self.port)]

    def ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


class Talker(BaseHTTPRequestHandler):
    """An MCP server whose one tool answers with so much text, in the form that it is asked for."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        arguments = asked.get("params", {}).get("arguments", {})
        form, tool = arguments.get("form"), {"name": "say", "inputSchema": {"type": "object"}}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": tool | {"version": "1"}},
            "tools/list": {"tools": [tool]},
            "tools/call": {"content": [{"type": "text", "text": "x" * arguments.get("size", 0)}]},
        }.get(asked["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        body = json.dumps({"jsonrpc": "2.0", "id": asked.get("id")} | reply).encode()
        self.send_response(500 if form == "error" else 200 if "id" in asked else 202)
        self.send_header("Content-Type", "text/event-stream" if form == "event" else "application/json")
        self.send_header("Content-Encoding", "gzip" if form == "gzip" else "identity")
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(
                gzip.compress(body, 1) if form == "gzip" else b"data: " * (form == "event") + body + b"\n\n"
            )

    def log_message(self, *_):
        pass


def row(id, **config):
    return {"id": id, "plugin": "mcp", "config": config}


async def use(ctx, name, **arguments):
    return await ctx[Tools].get(ctx, name).run(ToolCall("call", name, arguments, PlainTurn(ctx=ctx)), arguments)


async def test_a_server_that_dies_is_restarted_and_harms_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("SEAMS_MODEL_KEY", "s3cret")
    rows = [
        row("time", command=sys.executable, args=["-m", "mcp_server_time", "--local-timezone", "UTC"]),
        row("own", command=sys.executable, args=[OWN], env={"GIVEN": "1"}, timeout=3),
    ]
    async with composed(tmp_path, rows) as (ctx, _):
        variables = (await use(ctx, "mcp__own__environment")).text
        assert "GIVEN" in variables
        assert "SEAMS" not in variables
        first = (await use(ctx, "mcp__own__pid")).text
        with pytest.raises(ToolError, match=r"out of luck.*outcome is unknown"):
            await use(ctx, "mcp__own__die")
        zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
        assert "T21:00" in (await use(ctx, "mcp__time__convert_time", time="12:00", **zones)).text
        assert (await use(ctx, "mcp__time__get_current_time", timezone="Nowhere")).is_error
        with pytest.raises(ToolError, match="did not answer within"):
            await use(ctx, "mcp__own__hang")
        for _ in range(2):  # the limit is on each reply
            assert len((await use(ctx, "mcp__own__say", size=9 << 20)).text) == 9 << 20
        with pytest.raises(ToolError, match="sent a reply of more than 16 MiB"):
            await use(ctx, "mcp__own__say", size=16 << 20)
        second = (await use(ctx, "mcp__own__pid")).text
        assert second != first
        await use(ctx, "mcp__own__grow")
        await until_async(lambda: ctx[Tools].get(ctx, "mcp__own__grown"), 10)
    assert not psutil.pid_exists(int(second))


async def test_a_server_over_http_is_reached_again_after_it_was_away(tmp_path):
    with HttpServer() as server:
        rows = [row("web", url=f"http://127.0.0.1:{server.port}/mcp", tools=["pid", "die"])]
        async with composed(tmp_path, rows) as (ctx, _):
            assert list(ctx[Tools].visible(ctx)) == ["mcp__web__die", "mcp__web__pid"]
            first = (await use(ctx, "mcp__web__pid")).text
            with pytest.raises(ToolError, match="went away"):
                await use(ctx, "mcp__web__die")
            with pytest.raises(ToolError, match="cannot be reached"):
                await use(ctx, "mcp__web__pid")
            server.restart()
            assert (await use(ctx, "mcp__web__pid")).text != first


async def test_a_reply_over_http_that_is_too_large_fails_its_call_alone(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Talker) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            async with composed(tmp_path, [row("web", url=f"http://127.0.0.1:{server.server_port}")]) as (ctx, _):
                with pytest.raises(ToolError, match="refused the call: Server returned an error"):
                    await use(ctx, "mcp__web__say", form="error", size=16 << 20)
                for form in ("json", "gzip", "event"):
                    with pytest.raises(ToolError, match="sent a reply of more than 16 MiB"):
                        await use(ctx, "mcp__web__say", form=form, size=16 << 20)
                    assert (await use(ctx, "mcp__web__say", form=form, size=3)).text == "xxx"
        finally:
            server.shutdown()


async def test_a_server_that_cannot_start_is_failed_with_its_cause(tmp_path):
    rows = [
        row("missing", command="./no-such-program"),
        row("exits", command="sh", args=["-c", "echo no token >&2"]),
        row("silent", command="sh", args=["-c", "cat >/dev/null; true"], start_timeout=0.2),
        row("babbles", command="head", args=["-c", "100000000", "/dev/zero"]),
        row("far", url=f"http://127.0.0.1:{free_port()}/mcp"),
    ]
    async with composed(tmp_path, rows) as (_, facts):
        assert str(tmp_path / "no-such-program") in facts["missing"].reason
        assert "no token" in facts["exits"].reason
        assert "start_timeout" in facts["silent"].reason
        assert "more than 16 MiB" in facts["babbles"].reason
        assert "Check the url" in facts["far"].reason


def test_names_are_distinct_and_fit_what_models_accept():
    names = tool_names("s", ["a_b", "a.b", "c/d", "x" * 80, "x" * 81])
    assert (names["a_b"], names["c/d"], len(set(names.values()))) == ("mcp__s__a_b", "mcp__s__c_d", 5)
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in names.values())
