"""A part of the chaos run: workers have disks of their own, and are destroyed together with them."""

import random
import re
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count

import psutil
from support.fleet import Fleet
from support.model import ScriptedModel
from support.replies import Reply, call
from support.scenarios import LEAN
from support.servers import S3, Postgres, Redis
from support.waiting import until

from chaos.faults import LEASE
from chaos.trial import Verdict
from seams.workspace.folders import remove_tree

GRACE = 1
CALLS = 5
KINDS = ("alone", "delegating", "waiting")
FAULTS = ("destroy", "pause past the grace", "destroy", "kill", "terminate")

_LIST = r"find . -mindepth 1 -printf 'path %P %y %m %l\n'; grep -rs '' journal */file | sed 's/^/line /'"


def _writing(name, place):
    """Appends to one file, makes a file, a link and an empty folder, and deletes what the call before has left."""
    tag = f"{name}-{place}"
    return (
        f"set -e; umask 022; echo {tag} >> journal; sleep 0.1; mkdir -p {tag}/empty; echo {tag} > {tag}/file; "
        f"chmod 750 {tag}/file; ln -s file {tag}/link; touch {tag}/scrap; rm -f {name}-{place - 1}/scrap; echo wrote"
    )


def written(tag):
    paths = {f"path {tag} d 755", f"path {tag}/empty d 755", f"path {tag}/file f 750", f"path {tag}/link l 777 file"}
    return paths | {f"line {tag}/file:{tag}", f"line journal:{tag}"}


def _reply(request):
    kind, name = request.first.split()[1:3]
    results = request.tool_results
    steps = [call("bash", command=_writing(name, place)) for place in range(2 if kind == "child" else CALLS)]
    if kind == "delegating":
        steps.insert(2, call("subagent", prompt=f"disks child {name}c"))
    if kind == "waiting":
        job = re.search(r"run_\w+", "".join(results))
        steps.insert(1, call("bash", command=f"sleep 0.3; {_writing(f'{name}j', 0)}", background=True))
        steps.insert(3, call("job_output", job_id=job[0], wait=True) if job else call("sleep", seconds=0.1))
    return Reply([*steps, "Finished"][min(len(results), len(steps))], delay=0.2)


class Workers:
    def __init__(self, fleet, number):
        self._fleet, self._names = fleet, (f"worker-{n}" for n in count())
        self.all = [self._new() for _ in range(number)]

    def _new(self):
        return self._fleet.worker(next(self._names), "--job-slots", 8, "--turn-slots", 8, wait=False)

    def destroy(self, place):
        """The worker, its keeper, its commands and its home. Another comes, with a volume of another name."""
        worker = self.all[place]
        worker.kill()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if f"{worker.home}/" in " ".join([*process.cmdline(), process.cwd()]):
                    process.kill()
        remove_tree(worker.home)
        self.all[place] = self._new()

    def suffer(self, fault, place):
        worker = self.all[place]
        if fault == "destroy":
            self.destroy(place)
        elif fault == "pause past the grace":
            worker.pause()
            time.sleep(LEASE + GRACE + 2)
            worker.resume()
        else:
            worker.kill() if fault == "kill" else worker.stop()
            worker.start()
        self._fleet.await_worker(self.all[place])


def _outcomes(fleet, runs):
    """By folder: for each call or job that began to write, whether the service says that it wrote."""
    found = defaultdict(dict)
    for run in runs.values():
        top = run
        while top["parent_id"]:
            top = runs[top["parent_id"]]
        outcomes = found[top["session_id"]]
        if run["kind"] == "job":
            outcomes[re.search(r"echo (\S+)", run["command"])[1]] = run["state"] == "succeeded"
            continue
        events = fleet.events(run)
        results = {each["data"]["call_id"]: each["data"]["text"] for each in events if each["type"] == "tool-result"}
        for data in (each["data"] for each in events if each["type"] == "tool-started"):
            if data["tool"] == "bash" and not data["arguments"].get("background"):
                tag = re.search(r"echo (\S+)", data["arguments"]["command"])[1]
                outcomes[tag] = results.get(data["call_id"], "").strip() == "wrote"
    return found


def differences(outcomes, listing):
    """A call whose outcome is unknown may have left any part of its work. Nothing else may be there or be missing."""
    found = Counter(line.strip() for line in listing.splitlines())
    must, may = set(), {"path journal f 644"}
    for tag, wrote in outcomes.items():
        name, place = tag.rsplit("-", 1)
        scrap, deleted = {f"path {tag}/scrap f 644"}, outcomes.get(f"{name}-{int(place) + 1}")
        must |= written(tag) | (scrap if deleted is None else set()) if wrote else set()
        may |= written(tag) | (set() if wrote and deleted else scrap)
        may |= set() if wrote else {f"path {tag}/file f 644"}
    yield from (f"lacks {line}" for line in sorted(must - found.keys()))
    yield from (f"has {line} {times} times" for line, times in found.items() if times > 1 or line not in may)


def _judge(fleet, workers, figures):
    runs = {run["id"]: run for run in fleet.everything("/runs")}
    failed = [run for run in runs.values() if run["state"] != "succeeded"]
    outcomes, wrong = _outcomes(fleet, runs), []
    for place in range(len(workers.all)):  # so that no folder can be read but from its snapshot
        workers.destroy(place)
    readers = {folder: fleet.job(_LIST, workspace=folder) for folder in outcomes}
    for folder, reader in readers.items():
        fleet.finish(reader, 90)
        wrong += [f"{folder} {each}" for each in differences(outcomes[folder], fleet.output(reader).decode())]
    calls = Counter(wrote for each in outcomes.values() for wrote in each.values())
    figures |= {"folders compared": len(outcomes), "calls and jobs that wrote": calls[True]}
    figures["calls and jobs with an unknown outcome"] = calls[False]
    return {
        "every turn succeeds, and a job fails only by being lost": [
            f"{run['id']} is {run['state']}, {run['reason']}: {run['error']}"
            for run in failed
            if (run["kind"], run["state"], run["reason"]) != ("job", "failed", "lost")
        ],
        "each folder holds what its logged calls wrote": wrong,
        "no role logs a traceback": [text[:3000] for text in fleet.logs().split("Traceback")[1:2]],
    }


def trial(folder, seed, sessions, faults, *, s3=False, gap=1.5):
    chance, plan = random.Random(f"disks {seed}"), [FAULTS[n % len(FAULTS)] for n in range(faults)]
    with ExitStack() as stack:
        postgres, redis, model = map(stack.enter_context, (Postgres(), Redis(), ScriptedModel()))
        settings = {"SEAMS_LEASE": str(LEASE), "SEAMS_GRACE": str(GRACE)}
        if s3:
            store = stack.enter_context(S3())
            settings |= store.environ | {"SEAMS_SPILL_URL": store.url}
        model.respond("disks", _reply)
        tools = "- {id: default, config: {tools: [bash, sleep, job_output, subagent]}}\n"
        fleet = stack.enter_context(Fleet(folder, postgres.new_database(), redis.url, model, LEAN + tools, **settings))
        fleet.api(), fleet.scheduler()
        workers, began = Workers(fleet, 3), time.monotonic()
        for worker in workers.all:
            fleet.await_worker(worker)
        free, suffering = [threading.Lock() for _ in workers.all], []

        def suffer(fault, place):
            with free[place]:
                workers.suffer(fault, place)
                time.sleep(gap)  # a turn that five workers in a row die under, with no result between, is failed

        with ThreadPoolExecutor(8) as pool:
            for turn, fault in enumerate(plan):
                for number in range(turn, sessions, faults):
                    fleet.ask(f"disks {chance.choice(KINDS)} s{number}")
                time.sleep(gap)
                suffering.append(pool.submit(suffer, fault, chance.randrange(len(free))))
        for each in suffering:
            each.result()
        with suppress(TimeoutError):  # the judge names what has not ended
            until(lambda: not sum(fleet.get("/status")["runs"].values()), timeout=120)
        figures = {"seconds": round(time.monotonic() - began), "faults": faults}
        figures |= {f"  {name}": number for name, number in sorted(Counter(plan).items())}
        violations = _judge(fleet, workers, figures)
        return Verdict(figures, violations)
