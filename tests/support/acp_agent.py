"""A small outside agent, for the failures that a real one cannot be made to have.

    python acp_agent.py [no-load] [login] [mute] [forgetful]

It does what the last line of a prompt that begins with `do ` says, in steps parted by `;`. Told to go on, it takes up
the steps after `later`. It remembers its prompts in its HOME. With LINES, it answers from that
JSON file instead. It does without the SDK, which takes a second to import.
"""

import json
import os
import queue
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

FLAGS = sys.argv[1:]
KINDS = ("allow_always", "reject_always", "allow_once", "reject_once")


class Refusal(Exception):
    pass


class Cancelled(Exception):
    pass


def send(**message):
    os.write(1, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def offered(kinds):
    return [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]


class Agent:
    def __init__(self):
        self.replies, self.cancelled = queue.Queue(), threading.Event()
        self.latest = None

    def serve(self):
        for message in map(json.loads, sys.stdin):
            if "result" in message:
                self.replies.put(message["result"])
            elif "id" in message and "method" in message:
                threading.Thread(target=self.respond, args=[message], daemon=True).start()
            elif message.get("method") == "session/cancel":
                self.cancelled.set()

    def respond(self, request):
        try:
            send(id=request["id"], result=getattr(self, request["method"].split("/")[-1])(request["params"]))
        except Refusal as refusal:
            send(id=request["id"], error=dict(zip(("code", "message"), refusal.args, strict=True)))

    def initialize(self, params):
        print("The agent is up.", file=sys.stderr, flush=True)
        if "mute" in FLAGS:
            threading.Event().wait()
        offers = {"loadSession": "no-load" not in FLAGS, "promptCapabilities": {"image": True}}
        return {"protocolVersion": 1, "agentInfo": {"name": "small", "version": "1"}, "agentCapabilities": offers}

    def new(self, params):
        assert os.path.isabs(params["cwd"]) and params["mcpServers"] == []
        if "login" in FLAGS:
            raise Refusal(-32000, "Authentication required")
        self.id, self.prompts = os.urandom(8).hex(), []
        self.remember()
        modes = {"currentModeId": "careful", "availableModes": [{"id": "careful", "name": "Careful"}]}
        return {"sessionId": self.id, "modes": modes}

    def load(self, params):
        self.id = params["sessionId"]
        if "forgetful" in FLAGS or not (Path.home() / self.id).exists():
            raise Refusal(-32002, "Resource not found")
        if not (kept := (Path.home() / self.id).read_text()).startswith("["):
            self.do_crash("")
        self.prompts = json.loads(kept)
        self.do_say("A replay of what was said")
        return {}

    def remember(self):
        (Path.home() / self.id).write_text(json.dumps(self.prompts))

    def prompt(self, params):
        text = "".join(block.get("text") or f"\n{block['mimeType']}" for block in params["prompt"])
        self.prompts.append(text)
        self.remember()
        if "LINES" in os.environ:
            script = f"recite {os.environ['LINES']}"
        elif found := re.findall("^do (.*)", text, re.MULTILINE):
            script = found[-1].split("later;")[0]
        else:
            script = re.findall("^(?:User: )?do (.*)", "\n".join(self.prompts), re.MULTILINE)[-1].split("later;")[-1]
        try:
            for name, _, rest in (step.strip().partition(" ") for step in script.split(";") if step.strip()):
                if name == "stop":
                    return {"stopReason": rest}
                getattr(self, f"do_{name}")(rest)
        except Cancelled:
            return {"stopReason": "cancelled"}
        return {"stopReason": "end_turn"}

    def update(self, update, /, **fields):
        send(method="session/update", params={"sessionId": self.id, "update": {"sessionUpdate": update, **fields}})

    def do_say(self, text):
        for piece in (text[: len(text) // 2], text[len(text) // 2 :]):
            self.update("agent_message_chunk", content={"type": "text", "text": piece})

    def do_think(self, text):
        self.update("agent_thought_chunk", content={"type": "text", "text": text})
        self.update("of_a_later_version")

    def do_plan(self, step):
        self.update("plan", entries=[{"content": step, "priority": "high", "status": "completed"}])

    def do_recall(self, _):
        self.do_say(json.dumps(self.prompts))

    def do_env(self, name):
        self.do_say(os.environ.get(name, "unset"))

    def do_spend(self, dollars):
        self.update("usage_update", used=1, size=9, cost={"amount": float(dollars), "currency": "USD"})
        self.update("token_usage", usage={"totalTokens": 15, "inputTokens": 10, "outputTokens": 5})

    def ask(self, name, kinds=KINDS):
        id, diff = os.urandom(8).hex(), {"type": "diff", "path": name, "oldText": "old\n", "newText": "new\n"}
        call = {"title": f"Write {name}", "kind": "edit", "content": [diff], "rawInput": {"path": name}}
        self.update("tool_call", toolCallId=id, **call)
        params = {"sessionId": self.id, "toolCall": {"toolCallId": id}, "options": offered(kinds)}
        send(id=id, method="session/request_permission", params=params)
        return id

    def do_write(self, name, kinds=KINDS):
        id, choice = self.ask(name, kinds), self.replies.get()["outcome"].get("optionId")
        if choice is None:
            raise Cancelled
        if allowed := choice.startswith("allow"):
            with Path(name).open("a") as file:
                file.write("new\n" if choice == "allow_once" else "for good\n")
        self.update("tool_call_update", toolCallId=id, status="completed" if allowed else "failed")

    def do_triplets(self, _):
        """Three requests under one id."""
        for name in ("first", "second", "third"):
            params = {
                "sessionId": self.id,
                "toolCall": {"toolCallId": "same", "title": name},
                "options": offered(KINDS),
            }
            send(id=name, method="session/request_permission", params=params)
        for _ in range(3):
            self.replies.get()
        self.update("tool_call_update", toolCallId="same", status="failed", rawOutput="It ran, and failed")

    def do_pester(self, times):
        params = {"sessionId": self.id, "toolCall": {"toolCallId": "one"}, "options": offered(KINDS)}
        for id in range(int(times)):
            send(id=id, method="session/request_permission", params=params)
        threading.Event().wait()

    def do_note(self, name):
        (Path.home() / "notes.json").write_text(json.dumps([os.environ[name], json.dumps(os.environ[name])]))

    def do_insist(self, name):
        self.do_write(name, ("allow_always", "reject_once"))

    def do_waver(self, until):
        id = self.ask("a.txt")
        self.do_await(until)
        send(method="$/cancel_request", params={"requestId": id})

    def do_run(self, command):
        self.do_begin("always-the-same", command)
        output = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        self.do_end("always-the-same", output.stdout + output.stderr)

    def do_call(self, url):
        subprocess.run(["curl", "-s", url], stdin=subprocess.DEVNULL, capture_output=True)

    def do_begin(self, id, line="work"):
        self.latest = id
        self.update("tool_call", toolCallId=id, title=id, kind="execute", status="in_progress", rawInput={"line": line})

    def do_end(self, id, output=None):
        self.update("tool_call_update", toolCallId=id, status="completed", rawOutput=output or f"{id} is done")

    def do_await(self, name):
        while not os.path.exists(name):
            if self.cancelled.is_set():
                if self.latest:
                    self.do_end(self.latest, "Aborted")  # as Gemini CLI and opencode do
                raise Cancelled
            time.sleep(0.02)

    def do_recite(self, name):
        lines = json.loads(Path(name).read_text())
        Path(name).write_text(json.dumps(lines[1:]))
        self.do_say(lines[0])

    def do_use(self, title):
        self.update("tool_call", toolCallId=title, title=title, kind="other")
        self.update("tool_call_update", toolCallId=title, title="Done", status="completed")

    def do_junk(self, _):
        os.write(1, b"Update available!\n")
        threading.Event().wait()

    def do_crash(self, _):
        print("x" * 5000, "Out of cheese with", os.environ.get("KEY"), file=sys.stderr, flush=True)
        os._exit(3)


if __name__ == "__main__":
    Agent().serve()
