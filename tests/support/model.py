"""A scripted model on loopback, which speaks OpenAI's chat completions and responses, and Anthropic's messages.

    with ScriptedModel() as model:
        model.script("marker", call("bash", command="ls"), "All done.")

A reply is text, a `call`, a list of those, a `Reply`, a `Failure`, raw bytes or a list of raw chunks, or a function
from the `Request` to one of these. Functions run in threads, so they may block.

With a `profile`, it refuses and answers as one provider does.
"""

import asyncio
import json
import socket
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from support.replies import Call, Failure, Reply, anthropic_stream, call, chunk, openai_stream, responses_stream, sse

__all__ = ["Call", "Failure", "Reply", "Request", "ScriptedModel", "call", "chunk", "sse"]


STREAMS = {"/v1/chat/completions": openai_stream, "/v1/responses": responses_stream, "/v1/messages": anthropic_stream}


def _text(content):
    if isinstance(content, list):
        return "\n".join(_text(part.get("text", part.get("content"))) for part in content if part["type"] != "tool_use")
    return content or ""


def _as_messages(items):
    """The items of the Responses API, with those of one answer as one message."""
    messages = []
    for item in items:
        if item.get("type") == "function_call_output":
            messages.append({"role": "tool", "content": item["output"]})
        elif item.get("role") == "user":
            messages.append(item)
        else:
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            messages[-1]["content"] += _text(item.get("content"))
    return messages


@dataclass
class Request:
    path: str
    headers: dict
    raw: str
    body: dict
    hanging: threading.Event = field(default_factory=threading.Event)
    """Set once its reply has come to the point where it hangs."""
    dropped: threading.Event = field(default_factory=threading.Event)
    """Set if the client went away while its reply hung."""

    @property
    def messages(self):
        """As they were sent, without the system prompt."""
        if "input" in self.body:
            return _as_messages(self.body["input"])
        return [message for message in self.body["messages"] if message["role"] != "system"]

    @property
    def system(self):
        sent = [message["content"] for message in self.body.get("messages", ()) if message["role"] == "system"]
        return _text(sent[0] if sent else self.body.get("system", self.body.get("instructions")))

    @property
    def first(self):
        """The text of the first user message."""
        return next((_text(message["content"]) for message in self.messages if message["role"] == "user"), "")

    @property
    def last(self):
        """The text of the last message."""
        return _text(self.messages[-1]["content"])

    @property
    def step(self):
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def tool_names(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]

    @property
    def tool_results(self):
        """The text of every tool result, oldest first."""
        results = []
        for message in self.messages:
            if message["role"] == "tool":
                results.append(_text(message["content"]))
            elif isinstance(message["content"], list):
                results += [_text(part.get("content")) for part in message["content"] if part["type"] == "tool_result"]
        return results


class ScriptedModel:
    def __init__(self, port=0, profile=None):
        self.profile = profile
        self._socket = socket.create_server(("127.0.0.1", port), backlog=2048)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/v1"
        self.connections = 0
        self._responders = {}
        self._requests = []

    def script(self, marker, *replies):
        """A request with n assistant messages gets reply number n. The last reply repeats."""
        self._responders[marker] = lambda request: replies[min(request.step, len(replies) - 1)]

    def respond(self, marker, function):
        self._responders[marker] = function

    def requests(self, marker=""):
        return [request for request in list(self._requests) if marker in request.first or marker in request.raw]

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._stopped = asyncio.Event()
        self._threads = ThreadPoolExecutor(256)
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._serve()], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join()
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._loop.close()

    async def _serve(self):
        server = await asyncio.start_server(self._connection, sock=self._socket, backlog=2048)
        await self._stopped.wait()
        server.close()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await asyncio.sleep(0)

    async def _connection(self, reader, writer):
        self.connections += 1
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while True:
                start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
                raw = (await reader.readexactly(int(headers.get("content-length", 0)))).decode()
                await self._answer(Request(start.split()[1], headers, raw, json.loads(raw or "{}")), reader, writer)
        writer.transport.abort()

    def _choose(self, request):
        if request.path.partition("?")[0] not in STREAMS:
            found = self.profile and self.profile.look_up(request)
            return Failure(200, found) if found else Failure(404, "Not found")
        self._requests.append(request)
        if refusal := self.profile and self.profile.refuse(request):
            return refusal
        markers, first = list(self._responders), request.first
        found = [marker for marker in markers if marker and marker in first]
        found = found or [marker for marker in markers if marker in request.raw]
        return self._responders[max(found, key=len)] if found else Failure(400, f"No script for {first[:200]!r}")

    async def _answer(self, request, reader, writer):
        reply = self._choose(request)
        try:
            while callable(reply):
                reply = await self._loop.run_in_executor(self._threads, reply, request)
        except ConnectionError:  # how a script hangs up without an answer
            raise
        except Exception:
            traceback.print_exc()
            reply = Failure(400, f"The script raised: {traceback.format_exc(-1)}")
        if isinstance(reply, Failure):
            body = {"error": {"message": reply.body}} if isinstance(reply.body, str) else reply.body
            self._begin(writer, reply.status, {"content-type": "application/json", **reply.headers})
            await self._send(writer, body if isinstance(body, bytes) else json.dumps(body).encode())
        elif isinstance(reply, bytes) or (isinstance(reply, list) and reply and isinstance(reply[0], bytes)):
            self._begin(writer)
            for data in reply if isinstance(reply, list) else [reply]:
                await self._send(writer, data)
        else:
            await self._stream(reply if isinstance(reply, Reply) else Reply(reply), request, reader, writer)
        writer.write(b"0\r\n\r\n")

    async def _stream(self, reply, request, reader, writer):
        render = STREAMS[request.path.partition("?")[0]]
        content, ending = self.profile.render(reply, request) if self.profile else render(reply, request.step)
        await asyncio.sleep(reply.delay)
        self._begin(writer)
        await self._send(writer, content)
        if reply.hang:
            request.hanging.set()
        while reply.hang and not reply.hang.is_set():
            if reader.at_eof() or writer.is_closing():
                request.dropped.set()
                raise ConnectionError
            await asyncio.sleep(0.02)
        await self._send(writer, ending)

    def _begin(self, writer, status=200, headers=None):
        headers = {"transfer-encoding": "chunked", **(headers or {"content-type": "text/event-stream"})}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        writer.write(f"HTTP/1.1 {status} Scripted\r\n{lines}\r\n".encode())

    async def _send(self, writer, data):
        if data:
            writer.write(b"%x\r\n%b\r\n" % (len(data), data))
            await writer.drain()
