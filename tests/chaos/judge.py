"""Holding what the service says against the marks, once all is quiet."""

import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import accumulate, pairwise

import psutil
from support.fleet import FINAL
from support.waiting import until

from chaos.faults import SHORT_GRACE
from chaos.stage import SLOTS
from chaos.workload import CONCURRENCY, ENDINGS, EVERY, PRINTED


def _fetched(fetch, runs):
    with ThreadPoolExecutor(8) as pool:
        yield from zip(runs, pool.map(fetch, runs), strict=True)


def _findings(check):
    """A check that breaks fails the run, and does not take the others' findings with it."""
    try:
        return list(check())
    except Exception as error:
        return [f"its check broke: {error!r:.1000}"]


class Judge:
    def __init__(self, stage, workload):
        self._stage, self._fleet, self._workload = stage, stage.fleet, workload
        self._runs = {run["id"]: run for run in self._fleet.everything("/runs")}
        self._lines = stage.marks.read_text().splitlines()
        self._marks = Counter(self._lines)
        self._about, self._children = defaultdict(list), defaultdict(list)
        """By a run's id: its marks, each with its place in the file; and its children."""
        for place, line in enumerate(self._lines):
            self._about[line.split()[1]].append((place, line))
        for run in self._runs.values():
            self._children[run["parent_id"]].append(run)
        self._may_lose = stage.grace == SHORT_GRACE
        self.figures = Counter({"runs in all": len(self._runs), "marks": len(self._lines)})

    def violations(self):
        """By the promise that each breaks."""
        promises = {
            "every accepted run ends as its command dictates": self._endings,
            "no job starts twice unasked": self._starts,
            "output is exact": self._output,
            "no tool call repeats, and each has one result": self.calls,
            "each occurrence has one run": self._occurrences,
            "a workflow's steps run once, in order": self._workflows,
            "a Python workflow's tasks run once, in order": self._functions,
            "a limit holds": self._limit,
            "no process, file or slot leaks": self._leaks,
            "no role logs a traceback": self._logs,
        }
        return {promise: _findings(check) for promise, check in promises.items()}

    def _of(self, kind):
        return [run for run in self._runs.values() if run["kind"] == kind]

    def _kind(self, run):
        own = self._workload.accepted.get(run["id"], "").partition(" ")[0]
        if run["function"]:
            return "function"
        return own or ("printing" if run["kind"] == "job" and run["parent_id"] else "quick")

    def _lost(self, run):
        """Whether it is a job that was lost, and no sooner than the grace allows."""
        if not self._may_lose or (run["kind"], run["state"], run["reason"]) != ("job", "failed", "lost"):
            return False
        began, ended = (datetime.fromisoformat(run[each]) for each in ("started_at", "finished_at"))
        return (ended - began).total_seconds() > self._stage.grace

    def _follows_a_loss(self, run):
        """A workflow fails with its lost job, and what was to come after one does not start."""
        if run["kind"] == "workflow":
            return run["state"] == "failed" and any(map(self._lost, self._children[run["id"]]))
        parent, needs = self._runs.get(run["parent_id"]), self._workload.needs.get(run["id"], [])
        if parent and parent["kind"] == "workflow":
            return self._follows_a_loss(parent) and (run["state"] in ("skipped", "cancelled") or not run["started_at"])
        return run["reason"] == "dependency" and any(self._lost(self._runs[id]) for id in needs)

    def _excused(self, run):
        return self._lost(run) or self._follows_a_loss(run)

    def _endings(self):
        yield from (f"{id} has vanished" for id in self._workload.accepted.keys() - self._runs.keys())
        for id, run in self._runs.items():
            if not (id in self._workload.accepted or run["parent_id"] or run["schedule_id"]):
                yield f"{id} ({run['name']}) is a run that nobody was told of"
            if self._excused(run):
                self.figures["jobs lost past the grace" if self._lost(run) else "runs that ended for such a job"] += 1
            elif (run["state"], run["reason"]) != ENDINGS.get(self._kind(run), ("succeeded", None)):
                yield f"{id} ({run['name']}) is {run['state']}, {run['reason']}: {run['error']}"
            elif run["reason"] == "exit" and run["exit_code"] != 7:
                yield f"{id} has the exit code {run['exit_code']}"

    def _starts(self):
        starts = defaultdict(list)
        for _, id, attempt in (line.split() for line in self._lines if line.startswith("start ")):
            starts[id].append(int(attempt))
        for run in self._of("job"):
            allowed = {"flaky": [[1, 2]], "cancelled": [[], [1]]}.get(self._kind(run), [[1]])
            if self._may_lose and self._kind(run) == "flaky":  # a lost attempt may not have begun
                allowed = [sorted({each for each in starts[run["id"]] if each < run["attempt"]} | {run["attempt"]})]
            elif self._excused(run):
                allowed = [[], [1]]
            self.figures["starts of jobs"] += len(starts[run["id"]])
            if starts[run["id"]] not in allowed:
                yield f"{run['id']} ({run['name']}) started as the attempts {starts[run['id']]}"

    def _output(self):
        jobs = [each for each in self._of("job") if not self._excused(each)]
        for run, output in _fetched(self._fleet.output, [each for each in jobs if self._kind(each) == "printing"]):
            self.figures["outputs compared"] += 1
            if output != PRINTED:
                yield f"{run['id']} has {len(output)} other bytes"
        for run in jobs:
            if self._kind(run) in ("quick", "chain") and (run["stdout"] or {}).get("preview") != f"{run['id']}\n":
                yield f"{run['id']} printed {run['stdout']}"

    def calls(self):
        children = Counter(run["parent_id"] for run in self._runs.values())
        turns = [each for each in self._of("turn") if each["session_id"]]  # a step that never opened has none
        for turn, events in _fetched(self._fleet.events, turns):
            id, kind = turn["id"], self._kind(turn)
            answers = [event["data"] for event in events if event["type"] == "assistant-message"]
            calls = [block["id"] for answer in answers for block in answer["blocks"] if block["type"] == "tool-call"]
            results = [event["data"] for event in events if event["type"] == "tool-result"]
            if calls != [result["call_id"] for result in results]:
                yield f"{id} has the calls {calls} and the results {results}"
            if [event["seq"] for event in events] != list(range(1, len(events) + 1)):
                yield f"{id} has a gap in its log"
            if children[id] != (kind in ("waiting", "delegating")):
                yield f"{id} ({kind}) started {children[id]} runs"
            for place, result in enumerate(results):
                yield from self._call(f"{id} {place}", result, kind)

    def _call(self, tag, result, kind):
        self.figures["tool calls"] += 1
        began, ended, text = self._marks[f"call {tag}"], self._marks[f"done {tag}"], result["text"]
        if began > 1:
            yield f"the call {tag} ran {began} times"
        elif "Outcome unknown" in text and result["tool"] == "bash" and kind != "waiting":
            self.figures["tool calls with an unknown outcome"] += 1
        elif result["is_error"] or (text == "worked\n") != (began == ended == 1):
            yield f"the call {tag} began {began} and ended {ended} times, and its result is {text!r:.200}"
        if began and kind == "approved" and not self._about[tag.split()[0]][0][1].startswith("allowed "):
            yield f"the call {tag} ran before it was allowed"

    def _occurrences(self):
        for kind, schedule in self._workload.schedules.items():
            runs = [run for run in self._runs.values() if run["schedule_id"] == schedule["id"]]
            dues = sorted(datetime.fromisoformat(run["due_at"]) for run in runs)
            self.figures["occurrences of schedules"] += len(dues)
            if dues[:1] != [datetime.fromisoformat(schedule["next"][0])]:
                yield f"{schedule['id']} began at {dues[:1]}"
            if dues and (self._workload.ended - dues[-1]).total_seconds() > EVERY[kind] + 0.01:
                yield f"{schedule['id']} stopped at {dues[-1]}"
            for earlier, later in pairwise(dues):
                if abs((later - earlier).total_seconds() - EVERY[kind]) > 0.01:
                    yield f"{schedule['id']} went from {earlier} to {later}"

    def _workflows(self):
        for workflow in (each for each in self._of("workflow") if not each["function"]):
            steps = {run["id"]: run["name"] for run in self._children[workflow["id"]]}
            marks = (line.split() for _, line in sorted(mark for id in steps for mark in self._about[id]))
            seen = [steps[id] for what, id, *_ in marks if what in ("start", "end", "allowed", "call")]
            order = ["first", "each", "gate", "last"]
            # The last step's call may have an unknown outcome, and no mark.
            whole = sorted(steps.values()) == sorted([*order, "each"]) and set(seen) >= set(order[:-1])
            if not (whole or self._excused(workflow)) or seen != sorted(seen, key=order.index):
                yield f"{workflow['id']} has the steps {list(steps.values())}, which left marks in the order {seen}"
            self.figures["workflows"] += 1

    def _functions(self):
        for workflow in (each for each in self._of("workflow") if each["function"]):
            id = workflow["id"]
            seen = [int(line.split()[2]) for _, line in self._about[id] if line.startswith("task ")]
            self.figures["Python workflows"] += 1
            self.figures["marks of their tasks"] += len(seen)
            whole = seen in ([0, 1, 2, 3], [0, 2, 1, 3]) and workflow["output"] == [0, 1, 4, 9, True, id]
            if not whole and not (self._excused(workflow) and len(seen) == len(set(seen))):
                yield f"{id} has the output {workflow['output']}, and its tasks left the marks {seen}"

    def _limit(self):
        marks = (line.split() for line in self._lines if line.startswith(("enter ", "leave ")))
        steps = (1 if what == "enter" else -1 for what, id in marks if not self._lost(self._runs[id]))
        if (most := max(accumulate(steps), default=0)) > CONCURRENCY:
            yield f"{most} jobs ran at once under a limit of {CONCURRENCY}"

    def _leaks(self):
        try:
            until(lambda: not self._left_over())
            if all(run["state"] in FINAL for run in self._runs.values()):
                self._fill_every_slot()
        except TimeoutError:
            yield from self._left_over() or [f"a worker has lost a slot: {self._fleet.get('/status')['runs']}"]

    def _left_over(self):
        folder = self._stage.folder
        found = [*folder.glob("*/workers/*/keeper/spool/*"), *folder.glob("*/workers/*/scratch/*")]
        found += folder.glob("*/workers/*/functions/runs/*")
        found = [each for each in found if not each.name.startswith("fork-server.")]  # it stays warm for a while
        for process in psutil.process_iter(["cmdline"]):
            if str(self._stage.marks) in " ".join(process.info["cmdline"] or ()):
                found.append(process)
        with self._stage.ledger() as ledger:
            for rows in ("waits", "slots", "runs WHERE holder IS NOT NULL", "sessions WHERE turn_id IS NOT NULL"):
                found += [f"{rows}: {row!s:.200}" for row in ledger.execute(f"SELECT * FROM {rows}")]
        return list(map(str, found))

    def _fill_every_slot(self):
        slots, over = SLOTS * len(self._stage.workers), threading.Event()
        self._stage.model.respond("hold a slot", lambda request: over.wait(60) and "Held")
        try:
            for _ in range(slots):
                self._fleet.job(["sleep", "600"])
                self._fleet.ask("hold a slot")
            until(lambda: self._fleet.get("/status")["runs"]["running"] == 2 * slots)
        finally:
            over.set()

    def _logs(self):
        logs = self._fleet.logs()
        self.figures["adoptions"], self.figures["workers given up"] = logs.count("Adopted "), logs.count("is given up")
        for role in self._fleet.roles:
            if not role.alive:
                yield f"{role.name} has exited"
            before, *tracebacks = role.log.read_text().split("Traceback", 1)
            yield from (f"{role.name}: {before[-200:]}{text[:5000]}" for text in tracebacks)
