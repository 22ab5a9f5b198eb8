"""What the fleet is asked to do. Every command appends a line to one file of marks, which the service never sees."""

import re
import shlex
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from support.fleet import TOKEN
from support.replies import Reply, call
from support.waiting import until

from seams import Client

LIMIT, CONCURRENCY = "narrow", 2
EVERY = {"job": 1, "turn": 2}
PRINTED = "".join(f"{number}\n" for number in range(1, 12_001)).encode()

JOBS = {"quick": 30, "failing": 6, "printing": 10, "flaky": 6, "overdue": 3, "cancelled": 4, "limited": 5, "chain": 6}
TURNS = {"single": 2, "working": 10, "sleeping": 4, "waiting": 5, "approved": 4, "delegating": 5}
SHARES = JOBS | TURNS | {"workflow": 3, "function": 5}
"""Each kind with its share."""

ENDINGS = {"failing": ("failed", "exit"), "overdue": ("failed", "timeout"), "cancelled": ("cancelled", None)}
"""The other kinds succeed."""


class Workload:
    def __init__(self, stage):
        self._stage = stage
        self.accepted = {}
        """The name of each run that an API has answered for, by its id."""
        self.needs, self._last_quick = {}, None
        stage.model.respond("chaos", self._reply)

    def begin(self):
        (code := self._stage.folder / "code").mkdir()
        shutil.copy(Path(__file__).with_name("pipeline.py"), code)
        self._stage.await_apis()
        with Client(self._stage.fleet.url, TOKEN) as client:
            self._code = client.upload(code)
        self.accepted[self._code] = "upload"
        self._stage.call("PUT", f"/limits/{LIMIT}", json={"concurrency": CONCURRENCY})
        targets = {"job": {"command": self._command("quick")}, "turn": {"text": "chaos scheduled 0"}}
        policy = {"overlap": "allow", "catch_up": "all"}
        self.schedules = {
            kind: self._stage.call("POST", "/schedules", kind, json={"every": EVERY[kind], kind: target} | policy)
            for kind, target in targets.items()
        }

    def end(self):
        """The schedules first get time to catch up. The judge names one that has not."""
        self.ended = datetime.now(UTC)

        def caught_up(schedule):
            coming = self._stage.call("GET", f"/schedules/{schedule['id']}")["next"]
            return coming and datetime.fromisoformat(coming[0]) > self.ended

        with suppress(TimeoutError):
            until(lambda: all(map(caught_up, self.schedules.values())), timeout=60)
        for schedule in self.schedules.values():
            self._stage.call("POST", f"/schedules/{schedule['id']}/pause")

    def submit(self, kind, number):
        name = f"{kind} {number}"
        if kind in TURNS:
            path, body = "/turns", {"text": f"chaos {name}", "agent": "careful" if kind == "approved" else None}
        elif kind == "workflow":
            path, body = "/workflows", {"steps": self._steps(number)}
        elif kind == "function":
            called = {"module": "pipeline", "name": "pipeline", "arguments": {"marks": str(self._stage.marks)}}
            path, body = "/python-workflows", {"function": called | {"code": self._code}}
        else:
            path, body = "/jobs", {"command": self._command(kind)} | self._options(kind)
        run = self._stage.call("POST", path, name, json=body | {"name": name.replace(" ", "-")})
        self.accepted[run["id"]] = name
        self.needs[run["id"]] = body.get("after", [])
        if kind == "quick":
            self._last_quick = run["id"]
        if kind == "function":
            self._stage.call("POST", f"/runs/{run['id']}/signals/go", f"go {number}", json=run["id"])
        if kind == "cancelled":
            self._stage.call("POST", f"/runs/{run['id']}/cancel")

    def approve(self):
        for approval in self._stage.call("GET", "/approvals")["items"]:
            with self._stage.marks.open("a") as marks:
                marks.write(f"allowed {approval['run_id']}\n")
            self._stage.call("POST", f"/approvals/{approval['id']}", json={"decision": "allow"})

    def _mark(self, what):
        return f'echo "{what}" >> {shlex.quote(str(self._stage.marks))}'

    def _command(self, kind):
        body = {
            "failing": "sleep 0.2; exit 7",
            "printing": "for n in 0 1 2 3; do seq $((n * 3000 + 1)) $((n * 3000 + 3000)); sleep 0.3; done",
            "flaky": '[ "$SEAMS_ATTEMPT" -ge 2 ]',
            "overdue": "sleep 600",
            "cancelled": "sleep 600",
            "limited": f"{self._mark('enter $SEAMS_RUN_ID')}; sleep 0.1; {self._mark('leave $SEAMS_RUN_ID')}",
        }.get(kind, "echo $SEAMS_RUN_ID")
        return f"{self._mark('start $SEAMS_RUN_ID $SEAMS_ATTEMPT')}; {body}"

    def _steps(self, number):
        command = f"{self._command('printing')}; {self._mark('end $SEAMS_RUN_ID')}"
        return {
            "first": {"run": command},
            "each": {"run": command, "for_each": ["a", "b"], "after": ["first"]},
            "gate": {"approve": "Go on?", "after": ["each"]},
            "last": {"ask": f"chaos step {number}", "after": ["gate"]},
        }

    def _options(self, kind):
        return {
            "flaky": {"retries": 3},
            "overdue": {"timeout": 1},
            "limited": {"limits": [LIMIT]},
            "chain": {"after": [self._last_quick] if self._last_quick else []},
        }.get(kind, {})

    def _reply(self, request):
        kind, number = request.first.split()[1:3]
        results = request.tool_results
        tag = f"$SEAMS_RUN_ID {len(results)}"
        work = call("bash", command=f"{self._mark(f'call {tag}')}; sleep 0.1; {self._mark(f'done {tag}')}; echo worked")
        job = re.search(r"run_\w+", "".join(results))
        steps = {
            "working": [work, work, work],
            "sleeping": [work, call("sleep", seconds=0.5), work],
            "waiting": [
                call("bash", command=self._command("printing"), background=True),
                call("job_output", job_id=job and job[0], wait=True),
            ],
            "delegating": [call("subagent", prompt=f"chaos child {number}"), work],
        }.get(kind, [work])
        return Reply([*steps, "Finished"][min(len(results), len(steps))], delay=0.05)
